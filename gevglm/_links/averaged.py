"""The risk averaged over random effects that are not known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from .._common.arrays import Array
from .distributions import Distribution

_NODES, _WEIGHTS = hermegauss(32)
_NODES, _WEIGHTS = _NODES[_WEIGHTS > 1e-12], _WEIGHTS[_WEIGHTS > 1e-12]
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


@dataclass(frozen=True, eq=False)
class Averaged(Distribution):
    """E F(t + sd Z) for a standard normal Z and an sd for each row, by Gauss-Hermite quadrature."""

    base: Distribution
    sd: Array

    @property
    def name(self) -> str:
        return self.base.name

    def _mean(self, function: Callable[[Array], Array], t: Array) -> Array:
        pairs = zip(_NODES, _WEIGHTS, strict=True)
        return sum((weight * function(t + node * self.sd) for node, weight in pairs), 0 * t)

    def _by_density(self, function: Callable[[Array], Array], t: Array) -> Array:
        def weighted(at: Array) -> Array:
            density = self.base.pdf(at)
            return np.where(density == 0, 0.0, density * function(at))

        return self._mean(weighted, t) / np.maximum(self.pdf(t), 1e-300)

    def cdf(self, t: Array) -> Array:
        return self._mean(self.base.cdf, t)

    def sf(self, t: Array) -> Array:
        return self._mean(self.base.sf, t)

    def pdf(self, t: Array) -> Array:
        return self._mean(self.base.pdf, t)

    def log_pdf_slope(self, t: Array) -> Array:
        return self._by_density(self.base.log_pdf_slope, t)

    def shape_shift(self, t: Array) -> Array:
        return self._by_density(self.base.shape_shift, t)

    def ppf(self, p: Array) -> Array:
        centre = self.base.ppf(p)
        low, high = centre + _NODES[0] * self.sd, centre + _NODES[-1] * self.sd
        for _ in range(45):
            below = self.cdf(middle := (low + high) / 2) < p
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return (low + high) / 2

    def isf(self, p: Array) -> Array:
        return self.ppf(1 - p)
