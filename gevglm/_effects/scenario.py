"""Sums of risks and of slopes over rows, with some variables set to other values."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from .._common.words import listing, shown
from .._data.sample import Part
from .._formula.expression import Columns
from .columns import Setting, Strips, as_column, set_columns, split, terms_reading
from .curve import Curve, Local
from .uncertainty import Quantity
from .variables import Variable


@dataclass(frozen=True, eq=False)
class Scenario:
    """Some rows of the sample under a setting."""

    curve: Curve
    part: Part
    variables: Columns
    weight: Array
    setting: Setting = field(default_factory=dict)
    #: For each set of terms: the other columns, and the linear predictor without those terms.
    _rest: dict[tuple[int, ...], tuple[Strips, Array]] = field(default_factory=dict)

    def at(self, setting: Setting) -> "Scenario":
        return replace(self, setting={**self.setting, **setting}) if setting else self

    def _without(self, terms: tuple[int, ...]) -> tuple[Strips, Array]:
        if terms not in self._rest:
            curve = self.curve
            outside, inside = split(curve.design, self.part.x, terms)
            t = self._without(())[1] if terms else curve.estimate.predictor(self.part)
            self._rest[terms] = outside, t - inside.times(curve.coefficients)
        return self._rest[terms]

    @cached_property
    def _predictor(self) -> tuple[Strips, Array]:
        """The design and the linear predictor."""
        curve, setting = self.curve, self.setting
        terms = terms_reading(curve.design, setting)
        moved = set_columns(curve.design, terms, self.variables, setting)
        if not all(np.isfinite(values).all() for values, _ in moved.strips):
            settings = listing(f"{name} = {shown(value)}" for name, value in setting.items())
            raise DataError(f"The formula's terms are not finite at {settings}.")
        rest, t = self._without(terms)
        if curve.offset_name in setting:
            t = t - self.part.offset + np.asarray(setting[curve.offset_name])
        return rest + moved, t + moved.times(curve.coefficients)

    @cached_property
    def _sides(self) -> Array | None:
        return self.curve.sides(self._predictor[0])

    def _settled(self, local: Local) -> Local:
        """Separated rows do not move with the coefficients, and unknown ones spoil a sum."""
        return local if self._sides is None else local.times(1 - np.abs(self._sides))

    @cached_property
    def _risk(self) -> Local:
        risk = self._settled(self.curve.risk(self._predictor[1]))
        return risk if self._sides is None else risk._replace(value=risk.value + (self._sides > 0))

    @cached_property
    def _density(self) -> Local:
        return self._settled(self.curve.density(self._predictor[1]))

    def _sum(self, local: Local) -> Quantity:
        gradient = self._predictor[0].total(local.by_t * self.weight, len(self.curve.coefficients))
        return Quantity(local.value @ self.weight, gradient, local.by_shape @ self.weight)

    def risk(self) -> Quantity:
        """Return Σ w F(t), whose gradient is Σ w f(t) x."""
        sides = 0 if self._sides is None else self._sides
        separated = np.count_nonzero(np.broadcast_to(sides, len(self.weight)))
        return replace(self._sum(self._risk), separated=separated)

    def _values(self, name: str) -> Array:
        value = self.setting.get(name, self.variables.get(name))
        return as_column(value, name, len(self.weight)).to_numpy(float)

    def _change(self, variable: Variable) -> Strips:
        """Differentiate the design's columns, staying inside the range that splines know."""
        design, name = self.curve.design, variable.name
        terms = terms_reading(design, [name])
        codes = [code for term in terms for code in design.terms[term].factors]
        if len(codes) == 1 and design.factors[codes[0]].expression.bare:
            return Strips([(np.ones((1, 1)), design.term_columns[terms[0]])])
        if not terms:
            return Strips([])
        values = self._values(name)
        step, (low, high) = variable.step(values), variable.values
        inside = (low < high) & (values >= low) & (values <= high)
        centre = np.where(inside, np.clip(values, low + 1.01 * step, high - 1.01 * step), values)
        up, down = centre + step, centre - step
        sides = (
            set_columns(design, terms, self.variables, {**self.setting, name: pd.Series(side)})
            for side in (up, down, centre)
        )
        strips = []
        for (above, places), (below, _), (middle, _) in zip(
            *(s.strips for s in sides), strict=True
        ):
            # The slope of the parabola through the three points.
            bend = (above - 2 * middle + below) * ((values - centre) / step**2)[:, None]
            # A value that is missing, and that the formula fills in, has no slope.
            strips.append((np.nan_to_num((above - below) / (up - down)[:, None] + bend), places))
        return Strips(strips)

    @cached_property
    def _density_sum(self) -> Quantity:
        return self._sum(self._density)

    def slope(self, variable: Variable, method: str = "dydx") -> Quantity:
        """Return Σ w dF/dv for a variable v, or the sum of an elasticity.

        With r = dt/dv = β'dx/dv, a row's slope is f r and its gradient f' r x + f dx/dv. The
        methods "dyex" and "eyex" multiply it by v, and "eydx" and "eyex" divide it by F.
        """
        curve, density, change = self.curve, self._density, self._change(variable)
        if self._sides is not None and (curve.undetermined(change) & (density.value != 0)).any():
            return self._density_sum * np.nan
        rate = change.times(curve.coefficients) + (variable.name == curve.offset_name)
        if method.endswith("ex"):
            density = density.times(self._values(variable.name))
        if method.startswith("ey"):
            density = _over_risk(density, curve.risk(self._predictor[1]), method)
        # Plain columns share one sum, which makes their effects all but free.
        plain = len(rate) == 1 and method == "dydx"
        total = self._density_sum * rate[0] if plain else self._sum(density.times(rate))
        through_rate = change.total(density.value * self.weight, len(curve.coefficients))
        return replace(total, gradient=total.gradient + through_rate)


def _over_risk(local: Local, risk: Local, method: str) -> Local:
    if not risk.value.all():
        raise DataError(f"method={method!r} is undefined: some risks are exactly 0.")
    ratio = local.value / risk.value
    by_t, by_shape = local.by_t - ratio * risk.by_t, local.by_shape - ratio * risk.by_shape
    return Local(ratio, by_t / risk.value, by_shape / risk.value)
