"""Predictions, their intervals, and residuals."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from .._common.alerts import warn
from .._common.arrays import Array
from .._common.findings import Kind
from .._common.threads import numerics
from .._common.words import named_rows
from .._data.new_rows import NewRows, read_new_rows
from .._data.source import is_dask
from .._data.weights import read_numbers
from .._inference.fit import Fit
from .._links.distributions import Distribution
from .uncertainty import critical_value

_UNIDENTIFIED = Kind(
    "prediction",
    "warning",
    "The prediction is NaN for {rows}: it depends on a coefficient that the fitted data could "
    "not identify.",
)


@dataclass(frozen=True)
class Forecast:
    """Risks F(t), with the limits F(t ± q error) for a quantile q of Student's t on `df`."""

    distribution: Distribution
    t: Array
    error: Array
    df: Array
    index: pd.Index | None = None

    @classmethod
    def of_risks(
        cls, distribution: Distribution, risk: Array, error: Array, df: Array
    ) -> "Forecast":
        t = distribution.ppf(risk)
        return cls(distribution, t, error / distribution.pdf(t), df)

    @cached_property
    def mean(self) -> Array:
        return _probability(self.distribution, self.t)

    @cached_property
    @numerics()
    def std_err(self) -> Array:
        return self.error * self.distribution.pdf(np.where(np.isinf(self.t), np.nan, self.t))

    @numerics()
    def limits(self, alpha: float) -> Array:
        reach = critical_value(alpha, self.df) * self.error
        return np.column_stack(
            [_probability(self.distribution, self.t + r) for r in (-reach, reach)]
        )


@numerics()
def _probability(distribution: Distribution, t: Array) -> Array:
    return np.where(np.isinf(t), t > 0, distribution.cdf(np.where(np.isinf(t), 0.0, t)))


def _rows(fit: Fit, exog: Any, offset: Any, transform: bool) -> NewRows:
    if exog is not None:
        rows = read_new_rows(fit.about, exog, offset, transform)
        warn(rows.findings)
        return rows
    sample = fit.in_memory("Predicting without new data")
    part, source = sample.part, sample.source
    offset = part.offset if offset is None else read_numbers(source, offset, "offset")
    return NewRows(part.x, offset, source.index if fit.about.labelled else None)


@numerics()
def _linear_predictor(fit: Fit, rows: NewRows) -> Array:
    """Return t, infinite for separated rows and NaN where the fit does not settle it."""
    layout = fit.estimate.layout
    t = fit.estimate.predictor(rows)
    if layout.basis.null.shape[1]:
        t[np.isnan(rows.x).any(axis=1)] = np.nan
    if layout.separation is not None:
        side = layout.separation.side(rows.x)
        t = np.where((np.abs(side) == 1) & ~np.isnan(t), side * np.inf, t)
    if (unknown := layout.undetermined(rows.x)).any():
        labels = np.flatnonzero(unknown) if rows.index is None else rows.index[unknown]
        warn([_UNIDENTIFIED(rows=named_rows(labels))])
    return np.where(unknown, np.nan, t)


def predicted(fit: Fit, exog: Any, offset: Any, transform: bool, which: str) -> Any:
    if is_dask(exog):
        # Only the coefficients and the formula travel to the workers.
        light = replace(fit, sample=None, choice=fit.choice.without_rows(), known={})
        return exog.map_partitions(
            lambda part: predicted(light, part, offset, transform, which), meta=(None, float)
        )
    rows = _rows(fit, exog, offset, transform)
    t = _linear_predictor(fit, rows)
    values = _probability(fit.distribution, t) if which == "mean" else t
    return values if rows.index is None else pd.Series(values, rows.index)


@numerics()
def forecast(fit: Fit, exog: Any, offset: Any = None, transform: bool = True) -> Forecast:
    """Predict with errors for t from its gradient (x, k), where k = (∂F/∂ξ) / f stands for ξ."""
    rows = _rows(fit, exog, offset, transform)
    t = _linear_predictor(fit, rows)
    finite = np.where(np.isinf(t), np.nan, t)
    shift = fit.distribution.shape_shift(finite) if fit.shape_estimated else 0 * finite
    error = fit.delta_error(np.column_stack([fit.estimate.layout.basis.apply(rows.x), shift]))
    df = np.full(len(t), fit.df_inference if fit.use_t else np.inf)
    return Forecast(fit.distribution, t, error + 0 * finite, df, rows.index)


@numerics()
def residuals(fit: Fit, kind: str) -> Array:
    part = fit.in_memory("Residuals").part
    y, p = part.y, fit.estimate.probability(part)
    if kind == "response":
        return y - p
    if kind == "pearson":
        squares = (y - p) ** 2 / (p * (1 - p))
    else:
        squares = 2 * (xlogy(y, y) - xlogy(y, p) + xlogy(1 - y, 1 - y) - xlogy(1 - y, 1 - p))
    weight = 1.0 if part.weight is None else part.weight
    return np.where(y == p, 0.0, np.sign(y - p) * np.sqrt(np.maximum(weight * squares, 0.0)))
