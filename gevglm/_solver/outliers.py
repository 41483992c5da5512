"""Covariate values far beyond the bulk of their column."""

from typing import NamedTuple

import numpy as np

from .._common.arrays import Array
from .blocks import Block, Rows, Sums


class Fence(NamedTuple):
    """One side of one column: a value is outlying when sign * (x - centre) exceeds reach."""

    column: int
    sign: float
    centre: float
    reach: float
    farthest: float  # in units of reach

    def distance(self, x: Array) -> Array:
        return self.sign * (x[:, self.column] - self.centre) / self.reach


def column_range(x: Array) -> Array:
    """Return the minimum and the maximum of each column; NaN if it has any."""
    rows, width = x.shape
    if x.flags.c_contiguous and rows % 64 == 0 and rows > 64:
        # Reducing long rows first is several times quicker.
        folded = x.reshape(-1, 64 * width)
        x = np.vstack([folded.min(axis=0), folded.max(axis=0)]).reshape(-1, width)
    return np.array([x.min(axis=0, initial=np.inf), x.max(axis=0, initial=-np.inf)])


def ranges(rows: Rows) -> Array:
    parts = np.array(rows.sum(lambda block: ([column_range(block.x)],))[0])
    return np.array([parts[:, 0].min(axis=0), parts[:, 1].max(axis=0)])


def crossed_fences(rows: Rows, extent: Array) -> list[Fence]:
    """List the sides of columns that hold outlying values, the worst first."""

    def quantiles(block: Block) -> Sums:
        if not len(block.y):
            return 0.0, 0
        ordered = np.sort(block.x[:: 1 + len(block.y) // 1000], axis=0)
        places = np.rint(np.array([0.01, 0.1, 0.5, 0.9, 0.99]) * (len(ordered) - 1))
        return ordered[places.astype(int)] * len(block.y), len(block.y)

    total, count = (rows.subsample or rows).sum(quantiles)
    lowest, low, centre, high, highest = total / count
    reach = 3 * np.where(high > low, high - low, highest - lowest)
    fences = [
        Fence(int(j), sign, centre[j], reach[j], sign * (extreme[j] - centre[j]) / reach[j])
        for sign, extreme in zip((-1.0, 1.0), extent, strict=True)
        for j in np.flatnonzero((reach > 0) & (sign * (extreme - centre) > reach))
    ]
    return sorted(fences, key=lambda fence: -fence.farthest)
