"""Quadratic penalties on the coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._common.arrays import Array


@dataclass(frozen=True)
class Penalty:
    """Adds ``weight / 2 * b' matrix b`` to the loss, with b the coefficients of `columns`."""

    columns: Array
    matrix: Array
    weight: float

    @classmethod
    def ridge(cls, columns: Array, weight: float) -> "Penalty":
        return cls(columns, np.eye(len(columns)), weight)

    def in_basis(self, to_design: Array) -> Array:
        """Return the weighted matrix for working coefficients, which `to_design` maps out."""
        own = to_design[self.columns]
        return self.weight * own.T @ self.matrix @ own


def total_penalty(penalties: Sequence[Penalty], to_design: Array) -> Array | None:
    return np.sum([p.in_basis(to_design) for p in penalties], axis=0) if penalties else None
