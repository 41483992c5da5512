"""Sums of risks and of slopes over rows, with some variables set to other values.

Each sum is one vector: its value, its derivatives in the design's coefficients and in the shape,
and a count of the separated rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from .._common.words import listing, shown
from .._data.sample import Part
from .._formula.design import Design
from .._formula.expression import Columns
from .._links.distributions import Distribution, gev
from .._links.losses import sharp_ends
from .._solver.blocks import Sums
from .._tuning.estimate import Estimate
from .variables import Variable, constant

#: Within this distance of a sharp end of the support, secants stand in for derivatives.
_SECANT = 0.02
_SHAPE_STEP = 1e-5


@dataclass(frozen=True)
class Curve:
    """What a scenario needs of a fit; small enough to send to where the rows are."""

    design: Design
    estimate: Estimate
    offset_name: str
    #: The arguments of `gev`, if the shape was estimated.
    shape: tuple[float, bool] | None

    @cached_property
    def coefficients(self) -> Array:
        return self.estimate.layout.basis.matrix @ self.estimate.solution.beta


@dataclass(frozen=True, eq=False)
class Scenario:
    curve: Curve
    x: Array
    offset: Array | None
    variables: Columns
    weight: Array

    def _columns(self, changes: Columns) -> tuple[Array, Array]:
        design = self.curve.design
        if not design.factors_of(changes):
            return np.empty((len(self.x), 0)), np.empty(0, dtype=int)
        return design.matrix({**self.variables, **changes}, len(self.x), changes)

    def _set(self, values: Mapping[str, Any]) -> tuple[Columns, Array, Array, Array | None]:
        changes = {name: constant(value, name, len(self.x)) for name, value in values.items()}
        columns, places = self._columns(changes)
        if not np.isfinite(columns).all():
            settings = listing(f"{name} = {shown(value)}" for name, value in values.items())
            raise DataError(f"The formula's terms are not finite at {settings}.")
        moved = changes.get(self.curve.offset_name)
        return changes, columns, places, self.offset if moved is None else moved.to_numpy(float)

    def at(self, values: Mapping[str, Any]) -> "Scenario":
        if not values:
            return self
        changes, columns, places, offset = self._set(values)
        x = self.x.copy(order="K")
        x[:, places] = columns
        return replace(self, x=x, offset=offset, variables={**self.variables, **changes})

    @cached_property
    def _linear(self) -> Array:
        return self.curve.estimate.predictor(Part(self.x, self.weight))

    def _sides(self, x: Array) -> Array | float:
        """Return 0 for an ordinary row, -1 or 1 for a separated one and NaN for an unknown one."""
        layout = self.curve.estimate.layout
        side = 0.0 if layout.separation is None else layout.separation.side(x)
        return np.where(layout.undetermined(x), np.nan, side)

    def risk(self, values: Mapping[str, Any]) -> Array:
        curve, estimate = self.curve, self.curve.estimate
        _, columns, places, offset = self._set(values)
        t = self._linear + (columns - self.x[:, places]) @ curve.coefficients[places]
        t = t if offset is None else t + offset
        risk, density = estimate.distribution.cdf_pdf(t)
        separated = 0
        if estimate.layout.basis.null.shape[1]:
            side = self._sides(self.at(values).x)
            risk = np.where(side == 0, risk, (side + 1) / 2)
            density, separated = np.where(side == 0, density, 0.0), int(np.count_nonzero(side))
        for near, (below, above) in _around_ends(estimate.distribution, t):
            density[near] = np.where(density[near] > 0, (above - below) / (2 * _SECANT), 0.0)
        pull = density * self.weight
        gradient = pull @ self.x
        gradient[places] = pull @ columns
        by_shape = pull @ estimate.distribution.shape_shift(t) if curve.shape else 0.0
        return np.r_[risk @ self.weight, gradient, by_shape, separated]

    @cached_property
    def _densities(self) -> tuple[Array, Array, Array, Array]:
        """Return t, f, and the derivatives of f in t and in the shape."""
        t = self._linear if self.offset is None else self._linear + self.offset
        density, bend = _density(self.curve.estimate.distribution, t)
        by_shape = np.zeros(len(t))
        if self.curve.shape:
            xi, reflect = self.curve.shape
            up, down = (_density(gev(xi + h, reflect), t)[0] for h in (_SHAPE_STEP, -_SHAPE_STEP))
            by_shape = (up - down) / (2 * _SHAPE_STEP)
        if self.curve.estimate.layout.basis.null.shape[1]:
            ordinary = 1 - np.abs(self._sides(self.x))
            density, bend, by_shape = density * ordinary, bend * ordinary, by_shape * ordinary
        return t, density, bend, by_shape

    @cached_property
    def _plain_slope(self) -> Sums:
        _, density, bend, by_shape = self._densities
        return density @ self.weight, (bend * self.weight) @ self.x, by_shape @ self.weight

    def _derivative(self, variable: Variable, values: Array) -> tuple[Array, Array]:
        """Differentiate the design's columns, staying inside the range that splines know."""
        low, high = variable.values
        spread = (high - low) or 1.0
        step = 1e-5 * (np.clip(values, 1e-6 * spread, spread) if low >= 0 else spread)
        step = np.minimum(step, 1e-5 * values) if low > 0 else step
        centre = values
        if high > low:
            inside = (values >= low) & (values <= high)
            centre = np.where(
                inside, np.clip(values, low + 1.01 * step, high - 1.01 * step), values
            )
        up, down = centre + step, centre - step
        (above, places), (below, _), (middle, _) = (
            self._columns({variable.name: pd.Series(side)}) for side in (up, down, centre)
        )
        # The slope of the parabola through the three points.
        bend = (above - 2 * middle + below) * ((values - centre) / step**2)[:, None]
        # A value that is missing, and that the formula fills in, has no slope.
        return np.nan_to_num((above - below) / (up - down)[:, None] + bend), places

    def slope(self, variable: Variable, method: str = "dydx") -> Array:
        """Sum the derivative of the risk, or an elasticity: "dyex", "eydx" or "eyex"."""
        curve, name, layout = self.curve, variable.name, self.curve.estimate.layout
        design, is_offset = curve.design, name == curve.offset_name
        codes = {factor.expression.code for factor in design.factors_of([name])}
        terms = [j for j, term in enumerate(design.terms) if term.factors & codes]
        alone = len(terms) == 1 and len(factors := design.terms[terms[0]].factors) == 1
        if alone and design.factors[min(factors)].expression.bare and not is_offset:
            places = design.term_columns[terms[0]]
            change = np.ones((1, 1))
        else:
            values = self.variables[name].to_numpy(float) if codes else np.zeros(len(self.x))
            change, places = self._derivative(variable, values)
        if layout.basis.null[places].any():
            moved = np.zeros((len(change), len(curve.coefficients)))
            moved[:, places] = change
            loose = np.abs(moved @ layout.basis.null) > 1e-6 * (abs(moved) @ abs(layout.basis.null))
            if (loose.any(axis=1) & (self._densities[1] != 0)).any():
                return np.full(len(curve.coefficients) + 3, np.nan)
        rate = change @ curve.coefficients[places] + is_offset
        if len(change) == 1 and method == "dydx":
            density, bend, by_shape = self._plain_slope
            gradient = bend * rate
            gradient[places] += density * change[0]
            return np.r_[density * rate, gradient, by_shape * rate, 0]
        t, densities, bends, by_shapes = self._densities
        weight = self.weight
        if method.endswith("ex"):
            weight = weight * self.variables[name].to_numpy(float)
        if method.startswith("ey"):
            distribution = curve.estimate.distribution
            risk = distribution.cdf(t)
            if not risk.all():
                raise DataError(f"method={method!r} is undefined: some risks are exactly 0.")
            densities = densities / risk
            bends = bends / risk - densities**2
            shift = distribution.shape_shift(t) if curve.shape else 0.0
            by_shapes = by_shapes / risk - densities**2 * shift
        gradient = (bends * rate * weight) @ self.x
        gradient[places] += ((densities * weight)[:, None] * change).sum(axis=0)
        return np.r_[densities * rate @ weight, gradient, by_shapes * rate @ weight, 0]


def _around_ends(distribution: Distribution, t: Array) -> list[tuple[Array, tuple[Array, Array]]]:
    """List the rows near each sharp end, with the CDF a little to either side of them."""
    found = []
    for _, end in sharp_ends(distribution):
        if len(near := np.flatnonzero(np.abs(t - end) < _SECANT)):
            below, above = (distribution.cdf(t[near] + step) for step in (-_SECANT, _SECANT))
            found.append((near, (below, above)))
    return found


def _density(distribution: Distribution, t: Array) -> tuple[Array, Array]:
    """Return f and f', smoothed where one row on a sharp end would swamp an average."""
    density, bend = distribution.pdf(t), distribution.pdf_slope(t)
    for near, (below, above) in _around_ends(distribution, t):
        density[near] = (above - below) / (2 * _SECANT)
        bend[near] = (above + below - 2 * distribution.cdf(t[near])) / _SECANT**2
    return density, bend
