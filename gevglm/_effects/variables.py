"""The raw variables of a model: their kinds and ranges, and setting them to other values."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from .._common.words import listing, shown, suggestion
from .._data.from_formula import take_columns
from .._data.sample import Part
from .._formula.columns import is_labels, level_counts
from .._formula.design import Factor
from .._formula.expression import Columns
from .._inference.fit import Fit, remembered
from .._solver.blocks import Sums

_STEPS = re.compile(r"[<>%]|[=!]=|//|\b(floor|ceil|round|rint|sign|trunc|int|isin|digitize)\b")
_PROBES, _PROBED_ROWS = 101, 7
_ROOTS = re.compile(r"\b(sqrt|cbrt|power)\b|\*\*\s*\(?\s*(0?\.|1\s*/)")


@dataclass(frozen=True)
class Variable:
    name: str
    #: "levels" (the first is the reference), "binary", "smooth", or "stepped" (no derivative).
    kind: str
    #: The levels, or else the least and the greatest value.
    values: tuple[Any, ...]

    def step(self, values: Array) -> Array:
        """Return a step for differences at each value; a positive variable's stays positive."""
        low, high = self.values
        spread = (high - low) or 1.0
        step = 1e-5 * (np.clip(values, 1e-6 * spread, spread) if low >= 0 else spread)
        return np.minimum(step, 1e-5 * values) if low > 0 else step + 0 * values


def _survey(column: pd.Series) -> list[tuple[list[Any], bool]]:
    """Return a part's levels or extremes, and whether those are all its values."""
    column = column.dropna() if column.hasnans else column
    if is_labels(column) or not len(column):
        return [(list(level_counts(column.array)) if len(column) else [], True)]
    ends = column.iloc[[column.argmin(), column.argmax()]].tolist()
    return [(ends, bool(((column == ends[0]) | (column == ends[1])).all()))]


def _jumps(factor: Factor, name: str, variables: Columns) -> bool:
    """Whether the factor's steepest change in a variable survives ever closer inspection."""
    expression, column = factor.expression, variables[name]
    if expression.bare or not factor.rowwise or column.dtype.kind not in "if" or not len(column):
        return False
    low, high = column.min(), column.max()
    rows = np.repeat(np.linspace(0, len(column) - 1, _PROBED_ROWS).astype(int), _PROBES)
    others = take_columns({other: variables[other] for other in expression.columns}, rows)
    changes = []
    # A logarithm near zero is steep too, so go on until the numbers run out of digits.
    for _ in range(8):
        grid = np.linspace(low, high, _PROBES)
        probes = {**others, name: pd.Series(np.tile(grid, _PROBED_ROWS))}
        try:
            values = np.asarray(factor.encode(expression.evaluate(probes)), dtype=float)
        except DataError:
            return True  # it is not even defined between the values that it has seen
        steps = np.abs(np.diff(values.reshape(_PROBED_ROWS, _PROBES, -1), axis=1))
        steps = np.nan_to_num(steps, posinf=0.0).max(axis=(0, 2))
        changes.append(steps.max())
        low, high = grid[steps.argmax() :][:2]
        if changes[-1] <= changes[0] / 100:
            return False
    return True


def _variable(fit: Fit, name: str, surveys: list[tuple[list[Any], bool]], jumps: bool) -> Variable:
    design = fit.about.design
    factors: list[Factor] = design.factors_of([name])
    for factor in factors:
        expression = factor.expression
        if factor.levels is not None and (expression.bare or expression.bare_factor):
            levels = list(factor.levels)
            levels.insert(0, levels.pop(design.references().get(expression.code, 0)))
            return Variable(name, "levels", tuple(levels))
    values = list(dict.fromkeys(value for found, _ in surveys for value in found))
    if any(isinstance(value, str | bool) for value in values):
        return Variable(name, "levels", tuple(values))
    ends = min(values), max(values)
    if all(complete for _, complete in surveys) and len(values) == 2:
        return Variable(name, "binary", ends)
    codes = " ".join(f.expression.code for f in factors if not f.expression.bare)
    codes = re.sub(r"Q\((['\"]).*?\1\)", "", codes)
    stepped = (
        jumps
        or not isinstance(ends[0], Real)
        or any(factor.levels is not None for factor in factors)
        or _STEPS.search(codes)
        or (ends[0] == 0 and _ROOTS.search(codes))
    )
    return Variable(name, "stepped" if stepped else "smooth", ends)


@remembered("variables")
def model_variables(fit: Fit) -> dict[str, Variable]:
    design = fit.about.design
    names = design.variables

    def surveys(part: Part, variables: Columns) -> Sums:
        stepped = [
            name
            for name in names
            if any(
                f.levels is None and _jumps(f, name, variables) for f in design.factors_of([name])
            )
        ]
        return stepped, *(_survey(variables[name]) for name in names)

    stepped, *found = fit.data("Computing effects").sum(surveys)
    return {
        name: _variable(fit, name, survey, name in stepped)
        for name, survey in zip(names, found, strict=True)
    }


def variable_named(fit: Fit, name: str) -> Variable:
    variables = model_variables(fit)
    if name in variables:
        return variables[name]
    if name == fit.about.extras.get("offset"):
        return Variable(name, "smooth", (0.0, 1.0))
    raise DataError(
        f"The model has no variable {name!r}.{suggestion(name, variables)} "
        f"It has {listing(map(repr, variables), 12) or 'none'}."
    )


def checked_value(variable: Variable, value: Any) -> Any:
    if variable.kind == "levels":
        for level in variable.values:
            if np.ndim(value) == 0 and level == value:
                return level
        known = listing(map(shown, variable.values), 10)
        raise DataError(f"{variable.name} has no level {shown(value)}. It has {known}.")
    if not isinstance(variable.values[0], Real):
        return value
    if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
        raise DataError(f"{variable.name} must be set to a finite number, not {value!r}.")
    return value if isinstance(value, int) and not isinstance(value, bool) else float(value)


def typical_values(fit: Fit, centre: str, rows: Array | None = None) -> dict[str, Any]:
    """Return each number's mean or median, and each factor's commonest level, among some rows."""
    sample = fit.in_memory(f"at={centre!r}")
    weight = sample.part.weight
    weight = np.ones(fit.about.rows) if weight is None else weight
    if rows is not None:
        weight = weight * np.isin(np.arange(len(weight)), rows)
    if (separation := fit.estimate.layout.separation) is not None:
        # Any share of a separating dummy would make the typical row's outcome certain.
        remaining = weight * (separation.side(sample.part.x) == 0)
        weight = remaining if remaining.any() else weight

    def middle(values: Any) -> float:
        values = np.asarray(values, dtype=float)
        known = np.flatnonzero(~np.isnan(values) & (weight > 0))
        if not len(known):
            return np.nan
        if centre == "mean":
            return float(np.average(values[known], weights=weight[known]))
        order = known[np.argsort(values[known])]
        below = np.cumsum(weight[order])
        places = [np.searchsorted(below, below[-1] / 2, side) for side in ("left", "right")]
        return float(values[order[places]].mean())

    typical = {}
    for name, variable in model_variables(fit).items():
        column = sample.variables[name]
        if variable.kind == "levels" or not isinstance(variable.values[0], Real):
            typical[name] = pd.Series(weight).groupby(column, observed=True).sum().idxmax()
        else:
            typical[name] = middle(column)
    if sample.part.offset is not None:
        typical.setdefault(offset_name(fit), middle(sample.part.offset))
    return typical


def offset_name(fit: Fit) -> str:
    """The name under which the offset is set; an offset of bare values has the empty name."""
    return fit.about.extras.get("offset", "")
