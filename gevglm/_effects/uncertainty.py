"""Functions of a fit's parameters, and their standard errors by the delta method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from .._common.arguments import checked_alpha
from .._common.arrays import Array
from .._common.threads import numerics
from .._inference.fit import Fit

COLUMNS = ["estimate", "std_err", "pvalue", "lower", "upper"]


@dataclass(frozen=True)
class Quantity:
    """A number with its derivatives. Quantities add and scale as their numbers do."""

    value: float
    gradient: Array  # in the design's coefficients
    by_shape: float
    #: Rows with a risk of 0 or 1 by separation; they cancel in a difference that keeps them so.
    separated: int = 0

    def __add__(self, other: "Quantity") -> "Quantity":
        return Quantity(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __sub__(self, other: "Quantity") -> "Quantity":
        return self + replace(other * -1.0, separated=-other.separated)

    def __mul__(self, factor: float) -> "Quantity":
        scaled = (part * factor for part in vars(self).values())
        return replace(Quantity(*scaled), separated=self.separated)

    def log(self) -> "Quantity":
        return replace(self * (1 / self.value), value=np.log(self.value))


def estimates(fit: Fit, quantities: Sequence[Quantity]) -> pd.DataFrame:
    """Return ``estimate``, ``std_err`` and ``df``.

    The variance is g'Vg, for the gradient g and the joint covariance V of β and ξ. A change that
    moves rows into or out of separation has an estimate but no standard error.
    """
    value = np.array([each.value for each in quantities], dtype=float)
    basis = fit.estimate.layout.basis
    by_design = np.reshape([each.gradient for each in quantities], (len(value), len(basis.null)))
    gradients = np.column_stack([basis.apply(by_design), [each.by_shape for each in quantities]])
    sound = np.isfinite(value) & np.equal([each.separated for each in quantities], 0)
    error = np.where(sound, fit.delta_error(gradients), np.nan)
    df = fit.df_inference if fit.use_t else np.inf
    return pd.DataFrame({"estimate": value, "std_err": error, "df": df})


def critical_value(alpha: float, df: Array) -> Array:
    distinct, place = np.unique(df, return_inverse=True)
    return stats.t.isf(checked_alpha(alpha) / 2, distinct)[place]


@numerics()
def with_intervals(found: pd.DataFrame, alpha: float, ratio: bool = False) -> pd.DataFrame:
    """Give `estimates` their p-values and Wald limits; those of a `ratio` are of its logarithm."""
    estimate, error, df = found[["estimate", "std_err", "df"]].to_numpy(float).T
    reach, pvalue = critical_value(alpha, df) * error, 2 * stats.t.sf(np.abs(estimate / error), df)
    lower, upper = estimate - reach, estimate + reach
    if ratio:
        estimate, lower, upper = np.exp([estimate, lower, upper])
        error = error * estimate
    table = found.assign(estimate=estimate, std_err=error, pvalue=pvalue, lower=lower, upper=upper)
    return table[COLUMNS]
