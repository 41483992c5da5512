"""What was done to make a fit, for the notes of a table and for a methods paragraph."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from .._common.findings import holders
from .._common.words import count, listing
from .._inference.criteria import has_penalised_terms
from .._inference.fit import Fit
from .._inference.profile import is_irregular
from .._inference.terms import absorbed
from .._tuning.folds import INNER_FOLDS

#: Gives the citation of a key of `references.WORKS`, with a space before it.
Cite = Callable[[str], str]

_EXTRAS = {
    "offset": "The linear predictor included an offset",
    "exposure": "Risks are per unit of effort, and were compounded over each row's exposure",
    "freq_weights": "Rows were counted by frequency weights",
    "var_weights": "Rows had variance weights",
    "sample_weights": "Rows had sampling weights",
}


def weights(fit: Fit, cite: Cite) -> Iterator[str]:
    about = fit.about
    for role, column in about.extras.items():
        trials = role == "var_weights" and about.response.kind == "proportion"
        words = "Each proportion had its number of trials" if trials else _EXTRAS[role]
        yield f"{words} ({column})." if column else f"{words}."
    if about.prevalence is not None:
        how = "Events and non-events were weighted"
        if fit.settings.prior_shift is not None:
            how = "The fit was unweighted, and its intercept was corrected"
        rate = f"{about.prevalence:.4g}{cite('King and Zeng 2001')}"
        yield f"{how} to a population event rate of {rate}."


def _bias_reduction(fit: Fit, cite: Cite) -> str:
    settings = fit.settings
    if any(not grouping.random for grouping in fit.about.design.groupings):
        return (
            f"a correction of the slopes for short panels{cite('Fernández-Val and Weidner 2016')}"
        )
    if settings.weights_vary:
        form = "a general form of " * (settings.weights_vary == "row")
        return f"{form}King and Zeng's correction for weighted samples{cite('King and Zeng 2001')}"
    how = "Firth's adjusted score" if settings.likelihood else "an analogue of Firth's method"
    return how + cite("Firth 1993")


def adjustments(fit: Fit, cite: Cite) -> Iterator[str]:
    settings = fit.settings
    if settings.bias_reduction:
        at = ", at the shape that the unadjusted fit chose" if fit.shape_estimated else ""
        yield f"Small-sample bias was reduced by {_bias_reduction(fit, cite)}{at}."
    if any(settings.ridge):
        chosen = (
            f", chosen from {listing((f'{r:g}' for r in settings.ridge), 10)} by "
            f"{INNER_FOLDS}-fold cross-validation"
        )
        yield (
            f"Slopes had a ridge penalty of {fit.estimate.ridge:g}"
            f"{chosen if len(settings.ridge) > 1 else ''}; intervals do not allow for its bias."
        )


def groups(fit: Fit, _: Cite) -> Iterator[str]:
    if random := [g for g in fit.about.design.groupings if g.random]:
        counts = {":".join(g.variables): len(g.levels) for g in random}
        levels = listing(f"{count(n)} levels of {name}" for name, n in counts.items())
        yield f"There were normal random effects for {levels}."
    if (found := absorbed(fit)) is not None:
        dropped = (f"{count(n)} of {name}" for name, n in found.levels_dropped.items() if n)
        yield f"Fixed effects for {listing(found.levels)} were absorbed."
        if found.rows_dropped:
            yield (
                f"Levels with only one outcome ({listing(dropped)}) say nothing of the slopes; "
                f"without them {count(found.rows)} rows remain, with {count(found.events)} events."
            )


def errors(fit: Fit, cite: Cite) -> Iterator[str]:
    recipe, words = fit.choice.recipe, fit.choice.description
    work = recipe.method.citation
    if recipe.kind == "cluster":
        work = "Cameron, Gelbach and Miller 2011" if len(fit.sandwich.units) > 1 else work
        words += f", with {' and '.join(map(count, fit.sandwich.units))} clusters"
    elif recipe.kind.startswith("HC"):
        words = f"robust, of type {recipe.kind}"
    elif recipe.method.jackknife:
        words = f"by {words}"
    elif recipe.kind == "survey":
        words = f"those of a survey design, {words}"
    elif fit.choice.dependent:
        words = f"robust to dependence: {words}"
    yield f"Standard errors are {words}{cite(work) if work else ''}."
    if recipe.expected_information and fit.settings.likelihood and not fit.is_logit:
        yield "They use the expected information."
    if recipe.fix and fit.sandwich.indefinite:
        yield "Negative eigenvalues of the covariance were set to zero."
    if recipe.factor != 1:
        yield f"The covariance was multiplied by {recipe.factor:g}."
    if recipe.method.jackknife and fit.use_t:
        yield "Each test uses the t distribution on its own effective number of clusters."
    elif fit.use_t:
        yield f"Tests use the t distribution on {count(fit.df_inference)} degrees of freedom."


def by_ratio(fit: Fit) -> bool:
    """Whether shapes are tested by a likelihood ratio, and not by a score."""
    return fit.settings.likelihood or has_penalised_terms(fit)


def shape_statistic(fit: Fit) -> str:
    """Name the statistic behind the interval for an estimated shape."""
    if not by_ratio(fit):
        criterion = "likelihood" if fit.settings.by_likelihood else "Brier"
        return f"the score statistic of the {criterion} criterion"
    words = f"the {'marginal ' * has_penalised_terms(fit)}likelihood ratio"
    if fit.choice.dependent:
        words += " over the design effect"
    elif fit.design_effect != 1:
        words += f" over the design effect, {fit.design_effect:.2f}"
    if is_irregular(fit):
        words += ", or the score statistic if smaller, as a row is on the end of the support"
    return words


def table_sentences(fit: Fit) -> list[str]:
    """Say what was done beyond a plain fit, without citations."""
    said = [
        text for say in (errors, weights, groups, adjustments) for text in say(fit, lambda _: "")
    ]
    if fit.about.weighted and fit.settings.likelihood:
        said.append("The weights leave no valid likelihood, AIC or BIC.")
    if fit.settings.xi_criterion:
        said.append("ξ was chosen by cross-validation; its interval comes from the fitted rows.")
    return said


def named_columns(fit: Fit) -> list[str]:
    """Return the columns of the data that those sentences may name."""
    given = [*fit.about.extras.values(), *fit.choice.keywords.values()]
    given += [grouping.variables for grouping in fit.about.design.groupings]
    lists = (one if isinstance(one, list | tuple) else [one] for one in given)
    return [name for names in lists for name in names if isinstance(name, str)]


def said_once(by_fit: Mapping[str, Iterable[str]]) -> list[str]:
    """Say each sentence once, naming the fits that it holds for unless it holds for all."""
    return [
        text if len(own) == len(by_fit) else f"For {listing(own)}, {text[0].lower()}{text[1:]}"
        for text, own in holders(by_fit.items()).items()
    ]
