"""Checks of the optimum: whether it was reached, is unique and finite, and allows every outcome."""

from collections.abc import Iterator

import numpy as np

from .._common.findings import Finding, Kind
from .._inference.criteria import measures
from .._inference.fit import Fit, separating_terms
from .._inference.shape_test import rows_on_the_end
from .naming import named_columns

_EVENTS_PER_PARAMETER = 10

CONVERGED = Kind("convergence", "ok", "The fit converged.")
NOT_CONVERGED = Kind(
    "convergence",
    "warning",
    "The fit did not converge.",
    "Do not report it. Raise maxiter, simplify the model or try another shape.",
)
SEVERAL_MAXIMA = Kind(
    "several maxima",
    "warning",
    "The likelihood has several maxima. The best found, at {best:.4f}, is reported; others are "
    "at {others:list}.",
    "Look for extreme rows, or use FenchelYoung, which has one optimum.",
)


def convergence(fit: Fit) -> Iterator[Finding]:
    solution, rivals = fit.estimate.solution, fit.estimate.rivals
    yield CONVERGED() if solution.converged else NOT_CONVERGED()
    if rivals:
        yield SEVERAL_MAXIMA(best=-float(solution.value), others=[f"{-v:.4f}" for v in rivals])


_REDUNDANT = "Leave out the redundant terms."
COLLINEAR = Kind(
    "collinearity",
    "warning",
    "Dropped as collinear with {partners:list}: {names:list}.",
    _REDUNDANT,
)
ALWAYS_ZERO = Kind("collinearity", "warning", "Dropped as always zero: {names:list}.", _REDUNDANT)


def collinearity(fit: Fit) -> Iterator[Finding]:
    basis = fit.estimate.layout.full_basis
    dropped = np.isin(np.arange(len(basis.null)), basis.dropped)
    if dropped.any():
        names = named_columns(fit, dropped)
        partners = named_columns(fit, basis.null.any(axis=1) & ~dropped)
        yield COLLINEAR(names=names, partners=partners) if partners else ALWAYS_ZERO(names=names)


NOT_SEPARATED = Kind("separation", "ok", "No rows are separated.")
SEPARATED = Kind(
    "separation",
    "warning",
    "Separation: {names:list} can predict the outcome of {rows:count row} perfectly, as a level "
    "without events does. Those coefficients have no finite estimate or standard error; the "
    "others are estimated from the remaining rows.",
    "For finite estimates, merge levels or fit with bias_reduction=True.",
)
_KEPT_FINITE = (
    "Separation by {terms} in {rows:count row}: only {remedy} keeps those coefficients finite.",
    "Their size and their standard errors are rough.",
)
FINITE_BY_BIAS_REDUCTION = Kind("separation", "note", *_KEPT_FINITE)
FINITE_BY_RIDGE = Kind("separation", "warning", *_KEPT_FINITE)


def separation(fit: Fit) -> Iterator[Finding]:
    layout, kept_finite = fit.estimate.layout, fit.estimate.tamed
    if layout.separation is not None:
        lost = ~layout.estimable
        lost[layout.full_basis.dropped] = False
        yield SEPARATED(names=named_columns(fit, lost), rows=int(layout.separation.rows))
    elif kept_finite is None:
        yield NOT_SEPARATED()
    else:
        facts = {"terms": separating_terms(fit.about, kept_finite), "rows": int(kept_finite.rows)}
        if fit.settings.bias_reduction:
            yield FINITE_BY_BIAS_REDUCTION(remedy="bias reduction", **facts)
        else:
            yield FINITE_BY_RIDGE(remedy="the ridge", **facts)


ON_THE_END = Kind(
    "support",
    "warning",
    "The end of the link's support falls on {rows}. The likelihood has a kink or unbounded "
    "curvature there, so standard errors are approximate.",
    "Check them by bootstrap, or use FenchelYoung.",
)


def end_of_support(fit: Fit) -> Iterator[Finding]:
    if rows := rows_on_the_end(fit.problem, fit.estimator, fit.beta):
        yield ON_THE_END(rows=fit.data().named(rows))


ALL_POSSIBLE = Kind("impossible outcomes", "ok", "Every observed outcome is possible.")
IMPOSSIBLE = Kind(
    "impossible outcomes",
    "note",
    "The observed outcome has probability zero in {rows}, so the GIC is infinite.",
    "Check those rows, and compare fits by Brier score.",
)
ALL_INSIDE = Kind("support", "ok", "No row is outside the link's support.")
OUTSIDE = Kind(
    "support",
    "ok",
    "The fitted probability is exactly 0 or 1 in {rows:count row} outside the link's support. "
    "That is a legitimate fit.",
    "Do not read it as certainty about new cases.",
)


def support(fit: Fit) -> Iterator[Finding]:
    found = measures(fit)
    yield IMPOSSIBLE(rows=found.impossible_rows) if found.impossible else ALL_POSSIBLE()
    yield OUTSIDE(rows=found.outside) if found.outside else ALL_INSIDE()


_RATIO = "There are {ratio:,.1f} cases of the rarer outcome for each parameter."
ENOUGH_EVENTS = Kind("events", "ok", _RATIO)
FEW_EVENTS = Kind(
    "events",
    "note",
    _RATIO,
    "Below 10, estimates are biased: try bias_reduction=True or fewer terms.",
)


def events_per_parameter(fit: Fit) -> Iterator[Finding]:
    rarer = min(fit.about.events, fit.about.count - fit.about.events)
    ratio = float(rarer / (fit.estimate.layout.width + fit.shape_estimated))
    enough = ratio >= _EVENTS_PER_PARAMETER or fit.settings.bias_reduction
    yield (ENOUGH_EVENTS if enough else FEW_EVENTS)(ratio=round(ratio, 1))
