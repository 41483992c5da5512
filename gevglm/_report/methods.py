"""A methods paragraph that says what was done, and the works that it cites."""

from collections.abc import Iterator, Mapping
from importlib.metadata import PackageNotFoundError, version

from .._common.words import count, listing
from .._effects.effects import summary_effects
from .._inference.fit import Fit
from .._inference.profile import is_flat, is_irregular
from .._links.distributions import shape_of
from .._resampling.selection import Ranking
from .._resampling.validation import Validation
from .._tuning.estimate import INNER_FOLDS
from .notes import NAMES
from .procedure import Cite, adjustments, errors, holders, said_once, weights
from .references import WORKS

_CRITERIA = {
    "aic": "Akaike 1974",
    "aicc": "Hurvich and Tsai 1989",
    "bic": "Schwarz 1978",
    "gic": "Konishi and Kitagawa 1996",
}


def _sample(fit: Fit) -> Iterator[str]:
    about = fit.about
    grouped = f" ({count(about.count)} observations)" if about.count != about.rows else ""
    dropped = f", after dropping {count(about.dropped)} with a missing value or no weight"
    yield (
        f"We modelled the probability of the event ({about.response.event}) in "
        f"{count(about.rows)} rows{grouped} with {count(about.events)} events"
        f"{dropped if about.dropped else ''}."
    )


def _estimator(fit: Fit, cite: Cite) -> str:
    if fit.is_logit:
        return "logistic regression"
    link = f"the {fit.distribution.name} link"
    if shape := shape_of(fit.distribution):
        link = f"the {'reflected ' * shape[1]}GEV link"
    if fit.settings.likelihood:
        return f"maximum likelihood with {link}"
    return f"the convex Fenchel-Young loss of {link}{cite('Bao and Sugiyama 2021')}"


def _estimators(fits: Mapping[str, Fit], cite: Cite) -> Iterator[str]:
    for kind, names in holders((n, [_estimator(fit, cite)]) for n, fit in fits.items()).items():
        yield f"For {listing(names)} we used {kind}."
    if any(fit.xi is not None for fit in fits.values()):
        yield (
            "The generalised extreme value (GEV) link is skewed, with a shape parameter "
            f"ξ{cite('Wang and Dey 2010')}."
        )


def _shape(fit: Fit) -> Iterator[str]:
    if fit.xi is None:
        return
    if not fit.shape_estimated:
        yield f"The shape was fixed at {fit.xi:g}."
        return
    settings = fit.settings
    span = f"from {settings.xi_bounds[0]:g} to {settings.xi_bounds[1]:g}"
    if is_flat(fit):
        yield f"The data did not identify the shape, which was set to {fit.xi:g}."
        return
    how, test = "minimising the Brier score of the fitted rows", "a score test"
    if settings.by_likelihood:
        how = "maximising the likelihood of the Fenchel-Young fit at each shape"
    if settings.likelihood:
        how, test = "profile likelihood", "the likelihood ratio test"
        scaled = fit.choice.dependent or fit.design_effect != 1
        test += ", scaled by the design effect" if scaled else ""
        test += ", widened to the shapes that a score test accepts" if is_irregular(fit) else ""
    if settings.xi_criterion:
        how = f"{INNER_FOLDS}-fold cross-validation ({NAMES[settings.xi_criterion]}) on a grid"
    yield f"The shape was chosen in the range {span} by {how}, and its interval inverts {test}."


def _separation(fit: Fit) -> Iterator[str]:
    if (separation := fit.estimate.layout.separation) is not None:
        yield (
            f"Separation predicted {count(separation.rows)} of the rows perfectly; coefficients "
            "without a finite estimate are omitted, and the others rest on the remaining rows."
        )


def _inference(fits: Mapping[str, Fit], tested: bool, cite: Cite) -> Iterator[str]:
    estimated = any(fit.shape_estimated and not is_flat(fit) for fit in fits.values())
    if estimated:
        yield "The intervals and p-values of coefficients come from the profile over ξ."
    if any(len(summary_effects(fit)[0]) for fit in fits.values()):
        allowing = " that allow for estimating ξ" if estimated else ""
        yield (
            "Effects are changes in probability averaged over the rows, with delta-method "
            f"standard errors{allowing}."
        )
    if tested:
        yield "We checked the logit link with a score test."
    yield (
        f"The generalised information criterion, GIC{cite('Konishi and Kitagawa 1996')}, puts all "
        "estimators on the scale of the AIC."
    )


def _ranking(ranking: Ranking, cite: Cite) -> Iterator[str]:
    table, name = ranking.table, NAMES[ranking.criterion]
    work = _CRITERIA.get(ranking.criterion)
    measure = name + cite(work) if work else f"cross-validated {name}"
    if ranking.validation is not None:
        measure += f", from {ranking.validation.description}"
    elif any(fit.shape_estimated for fit in ranking.fits.values()):
        measure += ", counting an estimated ξ as a parameter"
    yield f"We ranked the candidates, {len(table):,} in all and on the same rows, by {measure}."
    yield "Standard errors do not allow for this selection."


def _validation(fits: Mapping[str, Fit], validation: Validation, cite: Cite) -> Iterator[str]:
    tuned = any(fit.shape_estimated or len(fit.settings.ridge) > 1 for fit in fits.values())
    yield (
        f"We assessed predictions by cross-validation ({validation.description})"
        f"{', choosing any shape or penalty anew in each training set' * tuned}, and pooled the "
        f"Brier score{cite('Brier 1950')} and the log score over "
        f"{validation.held_out.observations:,.0f} held-out predictions."
    )
    if len(validation.probabilities) > 1:
        grouped = validation.held_out.units is not None
        yield (
            "The standard errors of paired differences take the fitted models as given"
            f"{' and are clustered by the groups of rows that were held out' * grouped}."
        )


def _software() -> str:
    try:
        return f"We used the Python package gevglm, version {version('gevglm')}."
    except PackageNotFoundError:
        return "We used the Python package gevglm."


def methods(
    fits: Mapping[str, Fit],
    validation: Validation | None,
    tested: bool,
    ranking: Ranking | None = None,
) -> tuple[str, list[str]]:
    """Return the paragraph and its references; `tested` says whether the logit link was."""
    cited: set[str] = set()

    def cite(key: str) -> str:
        cited.add(WORKS[key])
        return f" ({key})"

    # Candidates of a selection share their settings, so their estimators name them.
    kinds = fits if ranking is None else {fit.label: fit for fit in ranking.fits.values()}
    sentences = [
        *_sample(next(iter(fits.values()))),
        *said_once({name: weights(fit, cite) for name, fit in kinds.items()}),
        *_estimators(kinds, cite),
        *said_once({name: _shape(fit) for name, fit in kinds.items() if fit.xi is not None}),
        *said_once({n: [*adjustments(fit, cite), *_separation(fit)] for n, fit in fits.items()}),
        *said_once({name: errors(fit, cite) for name, fit in kinds.items()}),
        *_inference(fits, tested, cite),
        *(_ranking(ranking, cite) if ranking else ()),
        *(_validation(fits, validation, cite) if validation else ()),
        _software(),
    ]
    return " ".join(sentences), sorted(cited)
