"""The Hessian of a model with group effects, in memory that is linear in the levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._common.arrays import Array, inverse, solve_definite


@dataclass(frozen=True, eq=False)
class Bordered:
    """The symmetric matrix [[corner, border'], [border, diag(tail)]].

    The tail is the grouping with the most levels, which share no row. The corner holds `width`
    dense columns and then the other groupings. The border may be a sparse array.
    """

    corner: Array
    border: Any
    tail: Array
    width: int

    def __add__(self, other: "Bordered") -> "Bordered":
        parts = self.corner + other.corner, self.border + other.border, self.tail + other.tail
        return Bordered(*parts, self.width)

    def __matmul__(self, vector: Array) -> Array:
        head, tail = np.split(vector, [len(self.corner)])
        top = self.corner @ head + self.border.T @ tail
        return np.concatenate([top, self.border @ head + self.tail * tail])

    def diagonal(self) -> Array:
        return np.concatenate([self.corner.diagonal(), self.tail])

    def plus(self, dense: Array | None, by_level: Array) -> "Bordered":
        """Add a matrix to the dense columns, and a diagonal to the levels."""
        width, corner = self.width, self.corner.copy()
        others = np.arange(width, len(corner))
        corner[others, others] += by_level[: len(others)]
        corner[:width, :width] += 0.0 if dense is None else dense
        # The size of a curvature that is negative still makes a step downhill.
        tail = np.maximum(np.abs(self.tail + by_level[len(others) :]), 1e-100)
        return Bordered(corner, self.border, tail, width)

    @cached_property
    def _scaled(self) -> Any:
        scale = 1 / self.tail[:, None]
        sparse_kind = sparse.issparse(self.border)
        return self.border.multiply(scale).tocsr() if sparse_kind else self.border * scale

    @cached_property
    def _schur(self) -> Array:
        return self.corner - _dense(self.border.T @ self._scaled)

    def solve(self, right: Array) -> Array:
        """Eliminate the tail, and solve what is left: its Schur complement."""
        head, tail = np.split(right, [len(self.corner)])
        top = solve_definite(self._schur, head - self._scaled.T @ tail)
        return np.concatenate([top, (tail.T / self.tail).T - self._scaled @ top])

    @cached_property
    def levels(self) -> "Bordered":
        """The block of the levels alone, C."""
        width = self.width
        return Bordered(self.corner[width:, width:], self.border[:, width:], self.tail, 0)

    @cached_property
    def _cross(self) -> Array:
        width = self.width
        return np.vstack([self.corner[width:, :width], _dense(self.border[:, :width])])

    @cached_property
    def projection(self) -> Array:
        """C^-1 Z'WX: the effects of the levels that come nearest to each dense column."""
        return self.levels.solve(self._cross)

    @cached_property
    def reduced(self) -> Array:
        """The information on the dense columns once the levels are profiled out."""
        return self.corner[: self.width, : self.width] - self._cross.T @ self.projection

    @cached_property
    def inverse_parts(self) -> tuple[Array, Array, Array]:
        """The inverse's corner, its border and the diagonal of its tail."""
        corner = inverse(self._schur)
        border = -(self._scaled @ corner)
        both = self._scaled * border  # entry by entry, for sparse arrays too
        return corner, border, 1 / self.tail - np.asarray(both.sum(axis=1)).ravel()

    def redundant(self) -> Array:
        """Mark columns of the corner that the others and the tail explain."""
        redundant = np.ones(len(self.corner), dtype=bool)
        if len(redundant):
            scale = np.sqrt(self.corner.diagonal())
            scaled = self._schur / scale / scale[:, None]
            _, pivots, rank, _ = lapack.dpstrf(scaled, tol=1e-10)
            # LAPACK holds the first pivot to no tolerance.
            redundant[pivots[: rank if scaled.diagonal().max() > 1e-10 else 0] - 1] = False
        return redundant

    @property
    def log_determinant(self) -> float:
        return float(np.linalg.slogdet(self._schur)[1] + np.log(self.tail).sum())


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
