"""What a user should know about a fit, and what to do about it."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._common.findings import Finding
from .._common.words import listing, plural, shown
from .._data.sample import MemorySample
from .._inference.criteria import measures
from .._inference.fit import Fit, remembered, separating_terms
from .._inference.profile import is_flat, profile_limits, shape_findings
from .._inference.shape_test import rows_on_the_end
from .._solver.outliers import find_strays
from .influence import row_influence

_FEW_CLUSTERS, _VERY_FEW_CLUSTERS = 40, 10
_EVENTS_PER_PARAMETER = 10


def _columns(fit: Fit, chosen: np.ndarray) -> str:
    """Name design columns, with the many columns of one term counted rather than listed."""
    design = fit.about.design
    names: list[str] = []
    for term, columns in zip(design.terms, design.term_columns, strict=True):
        own = [design.names[j] for j in columns[chosen[columns]]]
        names += own if len(own) < 4 else [f"{len(own)} levels of {term.name} ({listing(own, 3)})"]
    return listing(names)


def _convergence(fit: Fit) -> Iterator[Finding]:
    solution, rivals = fit.estimate.solution, fit.estimate.rivals
    if solution.converged:
        yield Finding.worded("convergence", "ok", "The fit converged.")
    else:
        advice = "Do not report it. Raise maxiter, simplify the model or try another shape."
        yield Finding.worded("convergence", "warning", "The fit did not converge.", advice)
    if rivals:
        message = (
            f"The likelihood has several maxima. The best found, at {-solution.value:.4f}, is "
            f"reported; others are at {listing(f'{-value:.4f}' for value in rivals)}."
        )
        advice = "Look for extreme rows, or use FenchelYoung, which has one optimum."
        yield Finding.worded("several maxima", "warning", message, advice)


def _identification(fit: Fit) -> Iterator[Finding]:
    layout, tamed = fit.estimate.layout, fit.estimate.tamed
    collinear = np.isin(np.arange(len(layout.estimable)), layout.full_basis.dropped)
    if collinear.any():
        partners = layout.full_basis.null.any(axis=1) & ~collinear
        cause = f"collinear with {_columns(fit, partners)}" if partners.any() else "always zero"
        message = f"Dropped as {cause}: {_columns(fit, collinear)}."
        yield Finding.worded("collinearity", "warning", message, "Leave out the redundant terms.")
    if layout.separation is not None:
        message = (
            f"Separation: {_columns(fit, ~layout.estimable & ~collinear)} can predict the outcome "
            f"of {plural(layout.separation.rows, 'row')} perfectly, as a level without events "
            "does. Those coefficients have no finite estimate or standard error; the others "
            "are estimated from the remaining rows."
        )
        advice = "For finite estimates, merge levels or fit with bias_reduction=True."
        yield Finding.worded("separation", "warning", message, advice)
    elif tamed is not None:
        reduced = fit.settings.bias_reduction
        message = (
            f"Separation by {separating_terms(fit.about, tamed)} in {plural(tamed.rows, 'row')}: "
            f"only {'bias reduction' if reduced else 'the ridge'} keeps those coefficients finite."
        )
        advice = "Their size and their standard errors are rough."
        yield Finding.worded("separation", "note" if reduced else "warning", message, advice)
    else:
        yield Finding.worded("separation", "ok", "No rows are separated.")


def _sharp_end(fit: Fit) -> Iterator[Finding]:
    if rows := rows_on_the_end(fit.problem, fit.estimator, fit.beta):
        message = (
            f"The end of the link's support falls on {fit.data().named(rows)}. The likelihood "
            "has a kink or unbounded curvature there, so standard errors are approximate."
        )
        advice = "Check them by bootstrap, or use FenchelYoung."
        yield Finding.worded("support", "warning", message, advice)


def _strays(fit: Fit) -> Iterator[Finding]:
    sample, names = fit.data(), fit.about.design.names
    strays = find_strays(fit.rows, sample.extent)
    places: dict[str, str] = {}
    for column in dict.fromkeys(stray.column for stray in strays):
        own = [stray for stray in strays if stray.column == column]
        rows = sample.named([stray.row for stray in own])
        value = shown(float(f"{own[0].value:.4g}"))
        places.setdefault(rows, f"{names[column]} reaches {value} in {rows}")
    if places:
        message = f"High leverage: {listing(places.values(), 4)}, far beyond all other rows."
        advice = "Check for a typing error or a missing-value code, and refit without them."
        yield Finding.worded("leverage", "warning", message, advice)


def _covariance(fit: Fit) -> Iterator[Finding]:
    found = fit.sandwich
    if np.isnan(found.given_shape).any():
        message = (
            "There are no standard errors: the rows inside the link's support, or the clusters, "
            "are too few to identify every coefficient."
        )
        yield Finding.worded(
            "covariance", "warning", message, "Simplify the model or change the shape."
        )
    elif found.indefinite and fit.choice.recipe.fix:
        message = "The covariance was not positive semi-definite; negative eigenvalues were zeroed."
        yield Finding.worded("covariance", "note", message)
    elif found.indefinite:
        message = (
            "The covariance is not positive semi-definite, so some standard errors and tests may "
            "be too small or missing."
        )
        yield Finding.worded("covariance", "warning", message, "cov_kwds={'fix': True} repairs it.")
    if found.fell_back:
        message = "The observed information is singular, so the expected information is used."
        yield Finding.worded("covariance", "note", message)
    if found.units:
        units = min(found.units)
        if units >= _FEW_CLUSTERS:
            yield Finding.worded("clusters", "ok", f"There are {units:,} clusters.")
        else:
            message = f"With only {units} clusters, standard errors tend to be too small."
            advice = "Check them by bootstrap."
            if not fit.use_t:
                lagged = fit.choice.recipe.kind.startswith("hac")
                remedy = "use_t=True" if lagged else "cov_kwds={'df_correction': 'effective'}"
                advice = f"Set {remedy}, or bootstrap."
            few = units < _VERY_FEW_CLUSTERS
            yield Finding.worded("clusters", "warning" if few else "note", message, advice)


def _cancelled(fit: Fit) -> Iterator[Finding]:
    if fit.sandwich.unseen is None:
        return
    variances = fit.covariance.diagonal()
    blind = (fit.in_design_columns(fit.sandwich.unseen).diagonal() > variances) & (variances >= 0)
    if blind.any():
        message = (
            f"Standard errors are too small for {_columns(fit, blind)}: their scores cancel "
            "among dependent rows, as those of fixed effects for the clusters themselves do."
        )
        advice = "Do not report tests of those terms, or intervals for their effects."
        yield Finding.worded("covariance", "warning", message, advice)


def check(fit: Fit) -> tuple[Finding, ...]:
    """Return what is known as soon as a fit is made, which includes every warning."""
    checks = (_convergence, _identification, _sharp_end, _strays, _covariance, _cancelled)
    found = (finding for one in checks for finding in one(fit))
    return *fit.about.findings, *fit.choice.findings, *found


def _support(fit: Fit) -> Iterator[Finding]:
    found = measures(fit)
    if found.impossible:
        message = (
            f"The observed outcome has probability zero in {found.impossible_rows}, so the GIC "
            "is infinite."
        )
        advice = "Check those rows, and compare fits by Brier score."
        yield Finding.worded("impossible outcomes", "note", message, advice)
    else:
        yield Finding.worded("impossible outcomes", "ok", "Every observed outcome is possible.")
    if found.outside:
        message = (
            f"The fitted probability is exactly 0 or 1 in {plural(found.outside, 'row')} outside "
            "the link's support. That is a legitimate fit."
        )
        yield Finding.worded(
            "support", "ok", message, "Do not read it as certainty about new cases."
        )
    else:
        yield Finding.worded("support", "ok", "No row is outside the link's support.")


def _uneven_clusters(fit: Fit) -> Iterator[Finding]:
    """Rare events can leave many clusters worth only a few. Few clusters have their own note."""
    allowed_for = fit.choice.keywords.get("df_correction") == "effective"
    if fit.choice.recipe.kind not in ("cluster", "dyadic") or allowed_for:
        return
    if min(fit.sandwich.units) >= _FEW_CLUSTERS > fit.effective_units:
        message = (
            "A few clusters carry most of the variance, so intervals tend to be too short; "
            "cov_kwds={'df_correction': 'effective'} allows for that."
        )
        yield Finding.worded("clusters", "note", message)


def _significant_given_shape(fit: Fit, alpha: float = 0.05) -> Iterator[Finding]:
    """A square or an interaction can bend the curve as ξ does, and the two then trade off."""
    if not fit.shape_estimated or (fit.sample is None and alpha != 0.05):
        return
    design, doubtful = fit.about.design, fit.pvalue(fit.z) < alpha
    for term, columns in zip(design.terms, design.term_columns, strict=True):
        # A saturated model's main effects compare two rates, whatever the link.
        if design.intercept in columns or (len(term.factors) < 2 and is_flat(fit)):
            doubtful[columns] = False
    if not doubtful.any():
        return
    lower, upper = profile_limits(fit, alpha).limits.T
    doubtful &= (lower <= 0) & (upper >= 0)
    if doubtful.any():
        message = (
            f"Significant only if ξ is taken as known: {_columns(fit, doubtful)}. The profile "
            "interval includes zero."
        )
        yield Finding.worded("tests", "note", message, "Report that interval, or use nested_test.")


def summary_findings(fit: Fit, alpha: float = 0.05) -> list[Finding]:
    """Return the findings that belong under a table."""
    further = (
        *_significant_given_shape(fit, alpha),
        *_uneven_clusters(fit),
        *shape_findings(fit, alpha),
        *_support(fit),
    )
    return [finding for finding in (*fit.findings, *further) if finding.level != "ok"]


def _events(fit: Fit) -> Iterator[Finding]:
    rarer = min(fit.about.events, fit.about.count - fit.about.events)
    ratio = rarer / (fit.estimate.layout.width + fit.shape_estimated)
    message = f"There are {ratio:,.1f} cases of the rarer outcome for each parameter."
    if ratio >= _EVENTS_PER_PARAMETER or fit.settings.bias_reduction:
        yield Finding.worded("events", "ok", message)
    else:
        advice = "Below 10, estimates are biased: try bias_reduction=True or fewer terms."
        yield Finding.worded("events", "note", message, advice)


def _influential(fit: Fit) -> Iterator[Finding]:
    sample = fit.data()
    if not isinstance(sample, MemorySample):
        yield Finding.worded(
            "influence", "note", "Influence is not measured: it needs all rows at hand."
        )
        return
    found = row_influence(fit)
    # With rare events the usual 2k/n and 4/n would flag every event.
    checks = (
        ("leverage", "Leverage", found.leverage, max(0.2, 3 * found.leverage.mean())),
        ("influence", "The largest DFBETAS", np.fmax.reduce(np.abs(found.dfbetas), axis=1), 1.0),
    )
    for topic, name, values, cut in checks:
        order = np.argsort(-np.nan_to_num(values))
        if flagged := order[values[order] > cut].tolist():
            message = f"{name} is above {cut:.2g} in {sample.named(flagged)}."
            yield Finding.worded(topic, "note", message, "Check them, and refit without them.")
        elif not np.isnan(values).all():
            message = f"{name} is at most {values[order[0]]:.2g}, in {sample.named(order[:1])}."
            yield Finding.worded(topic, "ok", message)


@remembered("diagnosis")
def diagnosis(fit: Fit) -> tuple[Finding, ...]:
    """Return every finding, the most serious first."""
    checks: tuple[Callable[[Fit], Iterable[Finding]], ...] = (
        _significant_given_shape,
        _uneven_clusters,
        _support,
        _influential,
        _events,
        shape_findings,
    )
    further = [finding for one in checks for finding in one(fit)]
    levels = ("warning", "note", "ok")
    return tuple(sorted((*fit.findings, *further), key=lambda f: levels.index(f.level)))
