"""Predictions for the fitted rows or for new ones, a part of the rows at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.arguments import flag, one_of
from .._common.arrays import Array, runs
from .._common.errors import DataError
from .._common.findings import Kind
from .._common.threads import numerics
from .._common.words import named_rows
from .._data.new_rows import NewRows, new_rows_in_parts
from .._data.source import is_dask
from .._data.weights import read_numbers
from .._formula.design import Design
from .._inference.covariances.sandwich import Sandwich
from .._inference.fit import Fit
from .._inference.profile import shape_covariances, shape_mixture
from .._solver.blocks import block_rows
from .._tuning.estimate import Estimate
from .curve import by_spread, in_unseen_groups, spreads
from .forecasts import Forecast, Mixture, probability
from .uncertainty import Quantity, estimates, standard_errors, with_terms
from .variables import FAR, OUTSIDE, beyond

_UNIDENTIFIED = Kind(
    "prediction",
    "warning",
    "The prediction is NaN for {rows}: it depends on a coefficient, or an absorbed level's "
    "effect, that the fitted data could not identify.",
)

Ranges = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Request:
    """What to predict for; see `Results.predict`."""

    exog: Any = None
    offset: Any = None
    exposure: Any = None
    transform: bool = True
    which: str = "mean"
    average_xi: bool = False
    random: bool = True
    #: Of the fitted variables. They are values of single rows, so they go when the rows go.
    ranges: Ranges | None = None

    @classmethod
    def of(cls, fit: Fit, exog: Any, keywords: Mapping[str, Any]) -> "Request":
        ranges = None if fit.sample is None else {} if exog is None else fit.sample.ranges
        return cls(exog, **keywords, ranges=ranges)

    def __post_init__(self) -> None:
        one_of("which", self.which, ("mean", "linear"))
        flag("random", self.random)
        if flag("average_xi", self.average_xi) and self.linear:
            raise ValueError(
                "average_xi=True averages probabilities. Linear predictors at different shapes "
                "are on different scales, so which='linear' cannot go with it."
            )

    @property
    def linear(self) -> bool:
        return self.which.casefold() == "linear"


def _parts(fit: Fit, request: Request) -> Iterator[NewRows]:
    if is_dask(request.exog):
        raise DataError(
            "Intervals for each row need the rows in one place. Use predict, which is lazy, or "
            "pass a pandas frame."
        )
    if request.exog is not None:
        offset, exposure, transform = request.offset, request.exposure, request.transform
        yield from new_rows_in_parts(
            fit.about, request.exog, offset, exposure, transform, request.random
        )
        return
    sample = fit.in_memory("Predicting without new data")
    part, source = sample.part, sample.source
    if request.offset is not None:
        part = replace(part, offset=read_numbers(source, request.offset, "offset"))
    if request.exposure is not None:
        part = replace(part, effort=read_numbers(source, request.exposure, "exposure"))
    if not request.random:
        part = in_unseen_groups(fit.about.design, part)
    for rows in runs(len(part.y), block_rows(part.x.shape[1])):
        some, index = part.take(rows), source.index[rows] if fit.about.labelled else None
        yield NewRows(some.x, some.offset, index, (), some.effort, some.codes, some.loadings)


def _linear_predictor(estimate: Estimate, rows: NewRows) -> Array:
    """Return t, infinite for separated rows and NaN where the fit does not settle it."""
    t = estimate.predictor(rows)
    if estimate.layout.is_complete:
        return t
    side = np.where(np.isnan(rows.x).any(axis=1) | np.isnan(t), np.nan, estimate.layout.side(rows))
    return np.where(side == 0, t, side * np.inf)


def _joined(parts: Sequence[NewRows]) -> NewRows:
    def join(name: str) -> Any:
        values = [getattr(part, name) for part in parts]
        return None if values[0] is None else np.concatenate(values)

    first, *others = (part.index for part in parts)
    index = first if first is None or not others else first.append(others)
    findings = tuple(finding for part in parts for finding in part.findings)
    return NewRows(
        join("x"), None, index, findings, join("effort"), join("codes"), join("loadings")
    )


def _beyond(design: Design, ranges: Ranges, rows: NewRows) -> Array:
    """Return how far each variable lies beyond its fitted range, as a share of that range."""
    columns = rows.variables if design.formula else dict(zip(design.names, rows.x.T, strict=True))
    shares = np.zeros((len(ranges), len(rows.x)))
    for share, (name, ends) in zip(shares, ranges.items(), strict=True):
        if name in columns and columns[name].dtype.kind in "if":
            share[:] = beyond(np.asarray(columns[name], dtype=float), *ends)
    return shares


@numerics()
def _by_row(
    fit: Fit, request: Request, measure: Callable[[NewRows], Array]
) -> tuple[Array, NewRows, Array | None]:
    """Join what `measure` gives for each part along its last axis; only one design is held.

    Also return the rows without their design, and which of them lie outside the fitted ranges.
    """
    ranges, found, seen, marks = request.ranges or {}, [], [], []
    for rows in _parts(fit, request):
        found.append(measure(rows))
        seen.append(replace(rows, x=np.empty((len(rows.x), 0)), variables={}))
        shares = _beyond(fit.about.design, ranges, rows)
        unknown = np.isnan(fit.estimate.layout.side(rows))
        unknown &= ~np.isnan(rows.x).any(axis=1)
        marks.append(np.vstack([unknown, (shares > 0).any(axis=0), shares > FAR]))
    rows, (unknown, outside, *far) = _joined(seen), np.hstack(marks)

    def named(marked: Array) -> str:
        return named_rows(np.flatnonzero(marked) if rows.index is None else rows.index[marked])

    findings = [*rows.findings, *([_UNIDENTIFIED(rows=named(unknown))] if unknown.any() else [])]
    for (name, (low, high)), marked in zip(ranges.items(), far, strict=True):
        if marked.any():
            findings.append(OUTSIDE(name=name, where=f"In {named(marked)}", low=low, high=high))
    warn(findings)
    as_matrix = fit.about.design.formula and request.exog is not None and not request.transform
    known = request.ranges is not None and not as_matrix
    return np.concatenate(found, axis=-1), rows, outside if known else None


def _predicted(fit: Fit, request: Request, mixture: Sequence[tuple[float, Estimate]]) -> Any:
    def measure(rows: NewRows) -> Any:
        if request.linear:
            return _linear_predictor(fit.estimate, rows)
        return sum(w * probability(e.link(rows), _linear_predictor(e, rows)) for w, e in mixture)

    values, rows, _ = _by_row(fit, request, measure)
    return values if rows.index is None else pd.Series(values, rows.index)


def predicted(fit: Fit, exog: Any = None, **keywords: Any) -> Any:
    """Return F(t), or its mean over the shapes of the profile with their weights."""
    request = Request.of(fit, exog, keywords)
    mixture = shape_mixture(fit) if request.average_xi else [(1.0, fit.estimate)]
    if not is_dask(exog):
        return _predicted(fit, request, mixture)
    # Only the coefficients and the formula travel to the workers.
    light = replace(fit, sample=None, choice=fit.choice.without_rows(), known={})
    request = replace(request, exog=None)
    return exog.map_partitions(
        lambda part: _predicted(light, replace(request, exog=part), mixture), meta=(None, float)
    )


def _along_profile(fit: Fit, request: Request) -> list[tuple[float, Fit]]:
    """Return the fit at each shape with its covariance given that shape, or else the fit itself."""
    if not (request.average_xi and fit.shape_estimated):
        return [(1.0, fit)]
    return [
        (weight, replace(fit, estimate=estimate, sandwich=_given(fit.sandwich, covariance)))
        for (weight, estimate), covariance in zip(
            shape_mixture(fit), shape_covariances(fit), strict=True
        )
    ]


def _given(sandwich: Sandwich, covariance: Array) -> Sandwich:
    return replace(sandwich, given_shape=covariance, joint=None, joint_moves=())


def forecast(fit: Fit, exog: Any = None, **keywords: Any) -> Forecast | Mixture:
    request = Request.of(fit, exog, keywords)
    fits = _along_profile(fit, request)

    def measure(rows: NewRows) -> Array:
        return np.array([_with_errors(each, rows, request.linear) for _, each in fits])

    found, rows, outside = _by_row(fit, request, measure)
    parts = []
    for (weight, each), (t, error, df) in zip(fits, found, strict=True):
        link = None if request.linear else each.estimate.link(rows)
        parts.append((weight, Forecast(link, t, error, df, rows.index, outside)))
    return Mixture(parts) if len(parts) > 1 else parts[0][1]


def _moves(fit: Fit, rows: NewRows, t: Array, linear: bool) -> tuple[Array, Array]:
    """Return the moves in t that change the risk as ξ does, and as each random variance does."""
    link = fit.estimate.link(rows)
    t = np.where(np.isinf(t), np.nan, t)
    terms = spreads(fit.estimate, rows)
    if linear:
        return np.zeros(len(t)), 0 * terms
    if terms.any():
        terms *= np.nan_to_num(
            by_spread(link, lambda own: own.cdf(t), link.cdf(t)) / link.pdf(t), posinf=0.0
        )[:, None]
    return np.zeros(len(t)) if fit.sandwich.joint is None else link.shape_shift(t), terms


def _with_errors(fit: Fit, rows: NewRows, linear: bool) -> list[Array]:
    """Return t, its standard error by the delta method, and the degrees of freedom."""
    t, terms = _linear_predictor(fit.estimate, rows), fit.estimate.solution.terms
    by_shape, by_variance = _moves(fit, rows, t, linear)
    gradients = np.column_stack([fit.estimate.layout.basis.apply(rows.x), by_shape])
    added = of_levels = np.zeros(len(t))
    if terms is not None and terms.groups.sizes:
        through_levels = partial(terms.groups.times, rows)
        gradients, added = with_terms(fit, gradients, by_variance, through_levels)
        of_levels = terms.row_variance(rows)
    error = np.where(np.isfinite(t), standard_errors(fit, gradients, added, of_levels), np.nan)
    return [t, error, fit.degrees_of_freedom(gradients)]


@numerics()
def average_forecast(fit: Fit, exog: Any, weights: Any, **keywords: Any) -> Forecast:
    """Forecast Σ a F(t) / n over the n rows, with any weights a, as statsmodels does."""
    request, terms = Request.of(fit, exog, keywords), fit.estimate.solution.terms
    if request.average_xi:
        raise ValueError("average=True allows for ξ by the delta method; leave out average_xi.")
    shares, totals, seen = np.ravel(1.0 if weights is None else weights), [], 0

    def measure(rows: NewRows) -> Array:
        nonlocal seen
        t, link = _linear_predictor(fit.estimate, rows), fit.estimate.link(rows)
        share, seen = shares.take(seen + np.arange(len(t)), mode="clip"), seen + len(t)
        pull = np.where(np.isfinite(t), share * (1 if request.linear else link.pdf(t)), 0.0)
        value = share @ (t if request.linear else probability(link, t))
        by_shape, by_variance = map(np.nan_to_num, _moves(fit, rows, t, request.linear))
        by_level = np.zeros(0) if terms is None else terms.groups.level_total(rows, pull)
        totals.append(Quantity(value, pull @ rows.x, pull @ by_shape, by_level, pull @ by_variance))
        return t

    _by_row(fit, request, measure)
    if weights is not None and len(shares) != seen:
        raise DataError(f"agg_weights has {len(shares):,} values, for {seen:,} rows.")
    found = estimates(fit, [sum(totals[1:], totals[0]) * np.divide(1, seen)])
    if request.linear or not 0 < found["estimate"][0] < 1:
        return Forecast(None, *found.to_numpy().T)
    return Forecast.of_risks(fit.distribution, found)
