"""Limits for a comparison of two places s and t on the link's scale, from their joint Wald region.

The region is the ellipse of (s, t) whose Wald statistic is at most the critical value for one
degree of freedom. The extremes of a function over it are that function's profile limits, with a
quadratic in place of the log-likelihood. If the function has the sign of t - s, they hold zero
exactly if the limits of t - s do.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._inference.fit import Wald
from .._inference.over_shapes import Inference

#: Around the ellipse; at 0 and at π the difference is at its own limits.
_ANGLES = np.linspace(0, 2 * np.pi, 120, endpoint=False)


def extremes(
    compare: Callable[[Array, Array], Array], walds: tuple[Wald, Wald, Wald], radius: Array
) -> list[Array]:
    """Return the least and greatest `compare(s, t - s)`, from the `walds` of s, t and t - s.

    `compare` gets all the rows at one point of the ellipse, then all at the next, in one array.
    """
    first, second, gap = walds
    # The error of s has a part that goes with that of t - s, and an independent rest.
    covariance = (second.std_err**2 - first.std_err**2 - gap.std_err**2) / 2
    along = np.where(gap.std_err > 0, covariance / gap.std_err, 0.0)
    across = np.sqrt(np.maximum(first.std_err**2 - along**2, 0.0))
    cos, sin = np.cos(_ANGLES)[:, None], np.sin(_ANGLES)[:, None]
    s = first.estimate + radius * (along * cos + across * sin)
    difference = gap.estimate + radius * gap.std_err * cos
    values = compare(s.ravel(), difference.ravel()).reshape(s.shape)
    return [values.min(axis=0), values.max(axis=0)]


def agreeing_with(tests: Inference | pd.DataFrame, lower: Array, upper: Array) -> dict[str, Array]:
    """Return ``pvalue``, ``lower`` and ``upper``, with each limit on the tests' side of zero.

    The two can differ only by how they are interpolated between shapes, where the tests are finer.
    """
    lower = np.where(tests.lower > 0, np.maximum(lower, 0), np.minimum(lower, 0))
    upper = np.where(tests.upper < 0, np.minimum(upper, 0), np.maximum(upper, 0))
    return {"pvalue": tests.pvalue, "lower": lower, "upper": upper}
