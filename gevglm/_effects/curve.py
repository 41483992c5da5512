"""The fitted curve: the risk and its slope at any linear predictor, with their derivatives."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._common.arrays import Array
from .._formula.design import Design
from .._inference.fit import Fit
from .._links.distributions import Distribution, gev, shape_of
from .._links.losses import sharp_ends
from .._solver.basis import Basis
from .._tuning.estimate import Estimate
from .columns import Strips
from .variables import offset_name

#: Within this distance of a sharp end of the support, secants stand in for derivatives.
_SECANT = 0.02
_SHAPE_STEP = 1e-5


class Local(NamedTuple):
    """A number for each row, with its derivatives in the linear predictor t and in ξ."""

    value: Array
    by_t: Array
    by_shape: Array

    def times(self, factor: Array) -> "Local":
        return Local(*(part * factor for part in self))


@dataclass(frozen=True)
class Curve:
    """What averages need of a fit; small enough to send to where the rows are."""

    design: Design
    estimate: Estimate
    offset_name: str
    #: The arguments of `gev`, if the shape was estimated.
    shape: tuple[float, bool] | None

    @classmethod
    def of(cls, fit: Fit) -> "Curve":
        shape = None if fit.sandwich.joint is None else shape_of(fit.distribution)
        return cls(fit.about.design, fit.estimate, offset_name(fit), shape)

    @cached_property
    def coefficients(self) -> Array:
        return self.estimate.layout.basis.matrix @ self.estimate.solution.beta

    def risk(self, t: Array) -> Local:
        """Return F(t), f(t) and ∂F/∂ξ."""
        distribution = self.estimate.distribution
        risk, density = distribution.cdf_pdf(t)
        for near, below, above in _around_ends(distribution, t):
            density[near] = np.where(density[near] > 0, (above - below) / (2 * _SECANT), 0.0)
        return Local(risk, density, density * (distribution.shape_shift(t) if self.shape else 0))

    def density(self, t: Array) -> Local:
        """Return f(t), f'(t) and ∂f/∂ξ."""
        by_shape = np.zeros(len(t))
        if self.shape:
            xi, reflect = self.shape
            up, down = (_density(gev(xi + h, reflect), t)[0] for h in (_SHAPE_STEP, -_SHAPE_STEP))
            by_shape = (up - down) / (2 * _SHAPE_STEP)
        return Local(*_density(self.estimate.distribution, t), by_shape)

    @cached_property
    def _unidentified(self) -> Array:
        """Directions of the coefficients: of separation, of collinearity, and of either."""
        layout = self.estimate.layout
        scale = layout.full_basis.scale

        def mixed(basis: Basis) -> Array:
            # A row that meets any of the directions meets a generic mixture of them.
            size = scale @ np.abs(basis.null)
            shares = np.random.default_rng(0).uniform(1, 2, len(size))
            return basis.null @ (shares / np.where(size > 0, size, 1.0))

        away = 0 * scale if layout.separation is None else layout.separation.direction
        return np.column_stack([away, mixed(layout.full_basis), mixed(layout.basis)])

    def sides(self, x: Strips) -> Array | None:
        """Return 0 for an ordinary row, -1 or 1 for a separated one and NaN for an unknown one."""
        layout = self.estimate.layout
        if not layout.basis.null.shape[1]:
            return None
        moves = x.times(self._unidentified)
        moves[np.abs(moves) <= 1e-9 * layout.full_basis.scale @ np.abs(self._unidentified)] = 0.0
        away, collinear, either = moves.T
        return np.where((collinear != 0) | ((either != 0) & (away == 0)), np.nan, np.sign(away))

    def undetermined(self, change: Strips) -> Array:
        """Mark the rows for which a change of the columns meets a coefficient with no estimate."""
        either = self._unidentified[:, 2]
        sizes = Strips([(np.abs(values), places) for values, places in change.strips])
        return np.abs(change.times(either)) > 1e-6 * sizes.times(np.abs(either))


def _around_ends(distribution: Distribution, t: Array) -> list[tuple[Array, Array, Array]]:
    """List the rows near each sharp end, with the CDF a little to either side of them."""
    nears = (np.flatnonzero(np.abs(t - end) < _SECANT) for _, end in sharp_ends(distribution))
    return [
        (near, distribution.cdf(t[near] - _SECANT), distribution.cdf(t[near] + _SECANT))
        for near in nears
        if len(near)
    ]


def _density(distribution: Distribution, t: Array) -> tuple[Array, Array]:
    """Return f and f', smoothed where one row on a sharp end would swamp an average."""
    density, bend = distribution.pdf(t), distribution.pdf_slope(t)
    for near, below, above in _around_ends(distribution, t):
        density[near] = (above - below) / (2 * _SECANT)
        bend[near] = (above + below - 2 * distribution.cdf(t[near])) / _SECANT**2
    return density, bend
