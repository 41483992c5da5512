"""Marginal effects, first differences and risk ratios, by variable."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.arguments import one_of
from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Kind
from .._common.threads import numerics
from .._common.words import listing, shown
from .._data.from_formula import take_columns
from .._data.sample import Part
from .._formula.expression import Columns
from .._inference.fit import Fit, remembered
from .._solver.blocks import Sums
from .columns import Setting, terms_reading
from .curve import Curve
from .prediction import Forecast
from .scenario import Scenario
from .uncertainty import Quantity, estimates, with_intervals
from .variables import Variable, checked_value, model_variables, typical_values, variable_named

MOST_LEVELS_IN_SUMMARY = 12
_MOST_SETTINGS = 1000

_NO_ESTIMATE = Kind(
    "effects",
    "warning",
    "There is no estimate for {names:list}: collinearity or separation leaves it unknown, or it "
    "is a ratio of two risks of zero.",
)


@dataclass(frozen=True)
class Effect:
    """One row of a table: the slope in a variable, or the change between two settings."""

    label: str
    slope: Variable | None = None
    before: tuple[tuple[str, Any], ...] = ()
    after: tuple[tuple[str, Any], ...] = ()


def _text(value: Any) -> str:
    return value if isinstance(value, str) else shown(value)


def _effects_of(variable: Variable, dummy: bool) -> Iterator[Effect]:
    name, values = variable.name, variable.values
    if variable.kind == "smooth" or (variable.kind == "binary" and not dummy):
        yield Effect(name, variable)
        return
    for value in values[1:]:
        label = name if values == (0, 1) else f"{name}: {_text(value)} vs {_text(values[0])}"
        yield Effect(label, None, ((name, values[0]),), ((name, value),))


def _settings(fit: Fit, at: Any, rows: Array | None = None) -> list[tuple[dict[str, Any], Setting]]:
    """Expand `at` into settings, each with the values that label it."""
    if at is None:
        return [({}, {})]
    if isinstance(at, str):
        return [({}, typical_values(fit, one_of("at", at, ("mean", "median")), rows))]
    if not isinstance(at, Mapping):
        raise TypeError("at must be 'mean', 'median' or a dict such as {'x': [0, 1]}.")
    grids = {
        name: [
            checked_value(variable_named(fit, name), v)
            for v in (given if np.ndim(given) else [given])
        ]
        for name, given in at.items()
    }
    if not 0 < np.prod([len(grid) for grid in grids.values()]) <= _MOST_SETTINGS:
        raise ValueError(f"at must give from 1 to {_MOST_SETTINGS:,} combinations of values.")
    settings = [dict(zip(grids, values, strict=True)) for values in product(*grids.values())]
    return [({name: s[name] for name in at if np.ndim(at[name])}, s) for s in settings]


def _groups(fit: Fit, by: Any) -> list[tuple[dict[str, Any], Array | None]]:
    if by is None:
        return [({}, None)]
    keys = fit.in_memory("by=").keys(by, "by")
    frame = pd.DataFrame(dict(keys))
    groups = frame.groupby(list(frame.columns), observed=True, sort=True).indices
    if len(groups) > _MOST_SETTINGS:
        raise DataError(f"by= makes {len(groups):,} groups; the limit is {_MOST_SETTINGS:,}.")
    return [
        (dict(zip(frame.columns, key if len(keys) > 1 else (key,), strict=True)), rows)
        for key, rows in sorted(groups.items(), key=lambda item: frame.iloc[item[1][0]].tolist())
    ]


def _averages(
    fit: Fit, measure: Callable[[Scenario], list[Quantity]], setting: Setting, rows: Array | None
) -> list[Quantity]:
    """Average what `measure` sums, over all rows or the given ones, with their weights."""
    curve = Curve.of(fit)

    def sums(part: Part, variables: Columns) -> Sums:
        if rows is not None:
            part, variables = part.take(rows), take_columns(variables, rows)
        weight = np.ones(len(part.y)) if part.weight is None else part.weight
        return weight.sum(), *measure(Scenario(curve, part, variables, weight, setting))

    sample = fit.data("Computing effects")
    sample.check_unchanged()
    weight, *totals = sample.sum(sums)
    return [total * (1 / weight) for total in totals]


@numerics()
def effect_estimates(
    fit: Fit,
    effects: Sequence[Effect],
    at: Any = None,
    by: Any = None,
    ratio: bool = False,
    method: str = "dydx",
) -> pd.DataFrame:
    """Return ``estimate``, ``std_err`` and ``df`` for each effect, group and setting.

    A slope is Σ w dF/dv / Σ w. A change is the difference of two average risks Σ w F / Σ w or,
    for a `ratio`, of their logarithms.
    """
    if not effects:
        return estimates(fit, []).set_axis(pd.Index([], name="variable"))
    slopes = [effect.slope for effect in effects if effect.slope]
    ends = [end for effect in effects if not effect.slope for end in (effect.before, effect.after)]
    ends = list(dict.fromkeys(ends))

    def measure(scenario: Scenario) -> list[Quantity]:
        risks = [scenario.at(dict(end)).risk() for end in ends]
        return risks + [scenario.slope(variable, method) for variable in slopes]

    def effects_in(rows: Array | None, setting: Setting) -> list[Quantity]:
        found = dict(zip([*ends, *slopes], _averages(fit, measure, setting, rows), strict=True))
        if ratio or method.startswith("ey"):
            found |= {end: found[end].log() for end in ends}
        return [found[e.slope] if e.slope else found[e.after] - found[e.before] for e in effects]

    groups = _groups(fit, by)
    cases = [(group, rows, *each) for group, rows in groups for each in _settings(fit, at, rows)]
    names = ["variable", *cases[0][0], *cases[0][2]]
    if len(set(names)) < len(names):
        raise ValueError(f"by and at would label the rows {listing(names)}; the names must differ.")
    by_case = [effects_in(rows, setting) for _, rows, _, setting in cases]
    labels = [
        {"variable": e.label, **group, **place} for e in effects for group, _, place, _ in cases
    ]
    found = estimates(fit, [each for row in zip(*by_case, strict=True) for each in row])
    return found.set_axis(pd.DataFrame(labels).set_index(names).index)


def effects_table(
    fit: Fit,
    effects: Sequence[Effect],
    at: Any = None,
    by: Any = None,
    alpha: float = 0.05,
    ratio: bool = False,
) -> pd.DataFrame:
    return with_intervals(effect_estimates(fit, effects, at, by, ratio), alpha, ratio)


def explained(table: pd.DataFrame) -> pd.DataFrame:
    """Warn of estimates that are missing."""
    if lost := table.index[table["estimate"].isna()].get_level_values(0).unique().tolist():
        warn([_NO_ESTIMATE(names=lost)])
    return table


def marginal_effects(fit: Fit, variables: Any = None, dummy: bool = True) -> list[Effect]:
    if variables is None:
        variables = list(model_variables(fit))
    names = [variables] if isinstance(variables, str) else variables
    return [effect for name in names for effect in _effects_of(variable_named(fit, name), dummy)]


def changes(fit: Fit, given: Any, together: bool) -> list[Effect]:
    pairs = (
        isinstance(given, Mapping) and given and all(np.shape(p) == (2,) for p in given.values())
    )
    if not pairs:
        raise ValueError("Give the changes as a dict of (from, to) pairs, such as {'x': (0, 1)}.")
    before, after = (
        tuple((n, checked_value(variable_named(fit, n), list(p)[end])) for n, p in given.items())
        for end in (0, 1)
    )
    if together:
        return [Effect(", ".join(given), None, before, after)]
    return [Effect(old[0], None, (old,), (new,)) for old, new in zip(before, after, strict=True)]


@numerics()
def average_risks(
    fit: Fit, name: str, values: Any = None, at: Any = None, alpha: float = 0.05
) -> pd.DataFrame:
    """Average the risk with a variable set to each value; the limits come from the link's scale."""
    variable = variable_named(fit, name)
    if values is None and name not in model_variables(fit):
        raise ValueError(f"{name} is the offset, so give the values to set it to.")
    if values is None:
        spread = variable.kind in ("smooth", "stepped") and isinstance(variable.values[0], Real)
        values = (
            np.linspace(variable.values[0], variable.values[1], 50) if spread else variable.values
        )
    values = [checked_value(variable, value) for value in values]
    settings = _settings(fit, at)
    if len(settings) > 1:
        raise ValueError("at must give each variable one value here.")
    risks = _averages(fit, lambda s: [s.at({name: v}).risk() for v in values], settings[0][1], None)
    found = estimates(fit, [replace(risk, separated=risk.value in (0, 1)) for risk in risks])
    lower, upper = Forecast.of_risks(fit.distribution, *found.to_numpy().T).limits(alpha).T
    table = found.drop(columns="df").assign(lower=lower, upper=upper)
    return table.set_axis(pd.Index(values, name=name))


@remembered("summary effects")
def summary_effects(fit: Fit) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return the average effects that a summary shows, and the variables left out."""
    design, shown_here, left_out = fit.about.design, [], []
    for name, variable in model_variables(fit).items():
        beside = {code for j in terms_reading(design, [name]) for code in design.terms[j].factors}
        sound = all(design.factors[code].rowwise for code in beside)
        if sound and len(variable.values) <= MOST_LEVELS_IN_SUMMARY:
            shown_here.append(name)
        else:
            left_out.append(name)
    found = effect_estimates(fit, marginal_effects(fit, shown_here))
    return with_intervals(found, 0.05).assign(df=found["df"]), tuple(left_out)
