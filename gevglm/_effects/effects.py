"""Marginal effects, first differences and risk ratios, by variable."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.arguments import one_of
from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Finding
from .._common.threads import numerics
from .._common.words import listing, shown
from .._data.from_formula import take_columns
from .._data.sample import Part
from .._formula.expression import Columns
from .._inference.fit import Fit, remembered
from .._links.distributions import shape_of
from .._solver.blocks import Sums
from .prediction import prediction_limits
from .scenario import Curve, Scenario
from .variables import (
    Variable,
    checked_value,
    model_variables,
    offset_name,
    typical_values,
    variable_named,
)

COLUMNS = ["estimate", "std_err", "pvalue", "lower", "upper"]
MOST_LEVELS_IN_SUMMARY = 12
_MOST_SETTINGS = 1000

Setting = Mapping[str, Any]
Measure = Callable[[Scenario], list[Array]]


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


def _averages(fit: Fit, measure: Measure, setting: Setting, rows: Array | None) -> Array:
    """Average what `measure` sums, over all rows or the given ones."""
    shape = shape_of(fit.distribution) if fit.sandwich.joint is not None else None
    curve = Curve(fit.about.design, fit.estimate, offset_name(fit), shape)

    def sums(part: Part, variables: Columns) -> Sums:
        weight = np.ones(len(part.y)) if part.weight is None else part.weight
        chosen = slice(None) if rows is None else rows
        offset = None if part.offset is None else part.offset[chosen]
        variables = take_columns(variables, rows)
        scenario = Scenario(curve, part.x[chosen], offset, variables, weight[chosen])
        return np.array(measure(scenario.at(setting))), scenario.weight.sum()

    sample = fit.data("Computing effects")
    sample.check_unchanged()
    total, weight = sample.sum(sums)
    return total / weight


def _table(fit: Fit, vectors: Array, alpha: float, log_scale: bool) -> pd.DataFrame:
    """Turn vectors, as `Scenario` lays them out, into estimates with intervals."""
    estimate, separated = vectors[:, 0], vectors[:, -1] != 0
    gradients = np.column_stack([fit.estimate.layout.basis.apply(vectors[:, 1:-2]), vectors[:, -2]])
    # A change that moves rows into or out of separation has an estimate but no standard error.
    error = np.where(separated | ~np.isfinite(estimate), np.nan, fit.delta_error(gradients))
    reach, pvalue = fit.quantile(alpha) * error, fit.pvalue(estimate / error)
    lower, upper = estimate - reach, estimate + reach
    if log_scale:
        estimate, lower, upper = np.exp([estimate, lower, upper])
        error = error * estimate
    return pd.DataFrame(np.column_stack([estimate, error, pvalue, lower, upper]), columns=COLUMNS)


@numerics()
def effects_table(
    fit: Fit,
    effects: Sequence[Effect],
    at: Any = None,
    by: Any = None,
    alpha: float = 0.05,
    ratio: bool = False,
    method: str = "dydx",
) -> pd.DataFrame:
    fit.quantile(alpha)
    if not effects:
        return pd.DataFrame(columns=COLUMNS, index=pd.Index([], name="variable"), dtype=float)
    slopes = [effect.slope for effect in effects if effect.slope]
    ends = [end for effect in effects if not effect.slope for end in (effect.before, effect.after)]
    ends = list(dict.fromkeys(ends))

    def measure(scenario: Scenario) -> list[Array]:
        risks = [scenario.risk(dict(end)) for end in ends]
        return risks + [scenario.slope(variable, method) for variable in slopes]

    labels, vectors = [], []
    groups = _groups(fit, by)
    cases = [(group, rows, *each) for group, rows in groups for each in _settings(fit, at, rows)]
    names = ["variable", *cases[0][0], *cases[0][2]]
    if len(set(names)) < len(names):
        raise ValueError(f"by and at would label the rows {listing(names)}; the names must differ.")
    for group, rows, place, setting in cases:
        found = dict(zip([*ends, *slopes], _averages(fit, measure, setting, rows), strict=True))
        if ratio or method.startswith("ey"):
            found |= {
                end: np.r_[np.log(found[end][0]), found[end][1:-1] / found[end][0], found[end][-1]]
                for end in ends
            }
        for effect in effects:
            labels.append({"variable": effect.label, **group, **place})
            slope = effect.slope
            vectors.append(found[slope] if slope else found[effect.after] - found[effect.before])
    table = _table(fit, np.array(vectors), alpha, ratio)
    table.index = pd.DataFrame(labels).set_index(names).index
    return table.iloc[np.argsort(np.arange(len(table)) % len(effects), kind="stable")]


def explained(table: pd.DataFrame) -> pd.DataFrame:
    """Warn of estimates that are missing."""
    if len(lost := table.index[table["estimate"].isna()].get_level_values(0).unique()):
        message = (
            f"There is no estimate for {listing(lost)}: collinearity or separation leaves it "
            "unknown, or it is a ratio of two risks of zero."
        )
        warn([Finding.worded("effects", "warning", message)])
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
    found = _averages(fit, lambda s: [s.risk({name: v}) for v in values], settings[0][1], None)
    found[:, -1] = np.isin(found[:, 0], (0, 1))
    table = _table(fit, found, alpha, log_scale=False).drop(columns="pvalue")
    t = fit.distribution.ppf(found[:, 0])
    error = table["std_err"].to_numpy() / fit.distribution.pdf(t)
    table[["lower", "upper"]] = prediction_limits(fit, t, error, alpha)
    return table.set_axis(pd.Index(values, name=name))


@remembered("summary effects")
def summary_effects(fit: Fit) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return the average effects that a summary shows, and the variables left out."""
    design, shown_here, left_out = fit.about.design, [], []
    for name, variable in model_variables(fit).items():
        codes = {factor.expression.code for factor in design.factors_of([name])}
        beside = {code for term in design.terms if term.factors & codes for code in term.factors}
        sound = all(design.factors[code].rowwise for code in beside)
        if sound and len(variable.values) <= MOST_LEVELS_IN_SUMMARY:
            shown_here.append(name)
        else:
            left_out.append(name)
    return effects_table(fit, marginal_effects(fit, shown_here)), tuple(left_out)
