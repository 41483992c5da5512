"""``poly(x, degree)`` for formulas: orthogonal polynomials, as in R."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from .._common.arrays import Array, triangle

MAX_DEGREE = 25


class Polynomial:
    """A patsy stateful transform. It keeps the R of the powers' QR decomposition."""

    centre: float
    spread: float
    triangle: Array

    def _powers(self, x: Any, degree: int) -> Array:
        return np.vander((np.asarray(x, dtype=float) - self.centre) / self.spread, degree + 1, True)

    def memorize_chunk(self, x: Any, degree: int = 1, raw: bool = False) -> None:
        if not isinstance(degree, Integral) or not 1 <= degree <= MAX_DEGREE:
            raise ValueError(f"it takes one variable, and a whole degree from 1 to {MAX_DEGREE}")
        if not len(x):
            return
        if not hasattr(self, "triangle"):
            self.centre, self.spread = float(np.mean(x)), float(np.std(x)) or 1.0
            self.triangle = np.empty((0, degree + 1))
        self.triangle = triangle(np.vstack([self.triangle, self._powers(x, degree)]))

    def memorize_finish(self) -> None:
        self.triangle = self.triangle * np.where(self.triangle.diagonal() < 0, -1, 1)[:, None]

    def transform(self, x: Any, degree: int = 1, raw: bool = False) -> Array:
        if raw:
            return np.vander(np.asarray(x, dtype=float), degree + 1, True)[:, 1:]
        sizes = self.triangle.diagonal()
        if len(sizes) <= degree or sizes.min() < 1e-12 * sizes[0]:
            raise ValueError("the degree must be below the number of distinct values")
        powers = self._powers(x, degree).T
        return solve_triangular(self.triangle, powers, trans="T", check_finite=False).T[:, 1:]
