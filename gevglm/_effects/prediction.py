"""Predictions, their intervals, and residuals."""

from typing import Any

import numpy as np
from scipy.special import xlogy

from .._common.alerts import warn
from .._common.arrays import Array
from .._common.findings import Finding
from .._common.threads import numerics
from .._common.words import named_rows
from .._data.new_rows import NewRows, read_new_rows
from .._data.weights import read_numbers
from .._inference.fit import Fit


def rows_to_predict(fit: Fit, exog: Any, offset: Any, transform: bool = True) -> NewRows:
    if exog is not None:
        rows = read_new_rows(fit.about, exog, offset, transform)
        warn(rows.findings)
        return rows
    sample = fit.in_memory("Predicting without new data")
    part, source = sample.part, sample.source
    offset = part.offset if offset is None else read_numbers(source, offset, "offset")
    return NewRows(part.x, offset, source.index if fit.about.labelled else None)


@numerics()
def linear_predictor(fit: Fit, rows: NewRows) -> Array:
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
        message = (
            f"The prediction is NaN for {named_rows(labels)}: it depends on a coefficient that "
            "the fitted data could not identify."
        )
        warn([Finding.worded("prediction", "warning", message)])
    return np.where(unknown, np.nan, t)


@numerics()
def probability(fit: Fit, t: Array) -> Array:
    return np.where(np.isinf(t), t > 0, fit.distribution.cdf(np.where(np.isinf(t), 0.0, t)))


@numerics()
def prediction_errors(fit: Fit, rows: NewRows, t: Array) -> tuple[Array, Array]:
    """Return standard errors on the scales of t and of the probability, allowing for the shape."""
    t = np.where(np.isinf(t), np.nan, t)
    shift = fit.distribution.shape_shift(t) if fit.shape_estimated else 0 * t
    error = fit.delta_error(np.column_stack([fit.estimate.layout.basis.apply(rows.x), shift]))
    error[np.isnan(t)] = np.nan
    return error, error * fit.distribution.pdf(t)


def prediction_limits(fit: Fit, t: Array, error: Array, alpha: float) -> Array:
    reach = fit.quantile(alpha) * error
    return np.column_stack([probability(fit, t - reach), probability(fit, t + reach)])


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
