"""Marginal effects, first differences, risk ratios and average risks, by variable."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.arguments import flag
from .._common.findings import Kind
from .._common.threads import numerics
from .._common.words import shown
from .._inference.fit import Fit, remembered, worked_out
from .._inference.infer import explained_estimate, infer
from .._links.exposure import exposed
from .cases import Case, cases
from .columns import terms_reading
from .forecasts import Forecast
from .scenario import Scenario, averages
from .table import with_values_used
from .uncertainty import Quantity, estimates, with_intervals
from .variables import (
    Variable,
    checked_value,
    conditions,
    model_variables,
    variable_named,
    warn_of_far_values,
)

MOST_LEVELS_IN_SUMMARY = 12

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


#: Lists the effects that a table is to have, for one fit.
Wanted = Callable[[Fit], list[Effect]]


def _versus(value: Any, reference: Any) -> str:
    return " vs ".join(
        each if isinstance(each, str) else shown(each) for each in (value, reference)
    )


def _effects_of(variable: Variable, dummy: bool) -> Iterator[Effect]:
    name, values = variable.name, variable.values
    if variable.has_slope and not (variable.kind == "binary" and dummy):
        yield Effect(name, variable)
        return
    for value in values[1:]:
        label = name if values == (0, 1) else f"{name}: {_versus(value, values[0])}"
        yield Effect(label, None, ((name, values[0]),), ((name, value),))


def marginal_effects(fit: Fit, variables: Any = None, dummy: bool = True) -> list[Effect]:
    if variables is None:
        variables = list(model_variables(fit))
    names = [variables] if isinstance(variables, str) else variables
    return [effect for name in names for effect in _effects_of(variable_named(fit, name), dummy)]


def changes_in(fit: Fit, given: Any, together: bool) -> list[Effect]:
    if not isinstance(given, Mapping) or {np.shape(pair) for pair in given.values()} != {(2,)}:
        raise ValueError("Give the changes as a dict of (from, to) pairs, such as {'x': (0, 1)}.")
    before, after = (
        tuple((name, checked_value(fit, name, list(pair)[end])) for name, pair in given.items())
        for end in (0, 1)
    )
    if together:
        return [Effect(", ".join(given), None, before, after)]
    return [Effect(old[0], None, (old,), (new,)) for old, new in zip(before, after, strict=True)]


@worked_out
def _uncorrected(fit: Fit) -> Fit:
    settings = replace(fit.settings, bias_reduction=False, ridge=(fit.estimate.ridge,))
    found, search = explained_estimate(fit.about, fit.rows, settings)
    return infer(fit.data(), fit.rows, settings, found, fit.choice, fit.use_t, search)


def for_averages(fit: Fit) -> Fit:
    """Leave out the correction of a short panel's slopes, which would make effects too small.

    In an average over the rows, the noise in the absorbed effects offsets the slopes' bias
    (Fernández-Val 2009).
    """
    corrected = fit.settings.bias_reduction and fit.estimate.layout.absorbed is not None
    return _uncorrected(fit) if corrected and fit.sample is not None else fit


def _in_case(
    fit: Fit, effects: Sequence[Effect], case: Case, ratio: bool, method: str
) -> list[Quantity]:
    slopes = [effect.slope for effect in effects if effect.slope]
    ends = list(dict.fromkeys(end for e in effects if not e.slope for end in (e.before, e.after)))

    def measure(scenario: Scenario) -> list[Quantity]:
        risks = [scenario.at(dict(end)).risk() for end in ends]
        return risks + [scenario.slope(variable, method) for variable in slopes]

    found = dict(zip([*ends, *slopes], averages(fit, measure, case), strict=True))
    if ratio or method.startswith("ey"):
        found |= {end: found[end].log() for end in ends}
    return [found[e.slope] if e.slope else found[e.after] - found[e.before] for e in effects]


Row = tuple[dict[str, Any], list[Quantity]]


def _second_differences(rows: Sequence[Row]) -> list[Row]:
    """Set each value of the last label against the first, within the other labels."""
    references: dict[tuple[Any, ...], Row] = {}
    differences = []
    for row in rows:
        label, found = row
        reference = references.setdefault(tuple(label.values())[:-1], row)
        if reference is not row:
            name = list(label)[-1]
            gaps = [a - b for a, b in zip(found, reference[1], strict=True)]
            differences.append((label | {name: _versus(label[name], reference[0][name])}, gaps))
    if not differences:
        raise ValueError(
            "contrast=True needs effects to compare: two or more groups in by=, or a list of two "
            "or more values last in at=."
        )
    return differences


@numerics()
def estimates_in(
    fit: Fit,
    effects: Sequence[Effect],
    wanted: Sequence[Case],
    ratio: bool = False,
    contrast: bool = False,
    method: str = "dydx",
) -> pd.DataFrame:
    """Return ``estimate``, ``std_err`` and ``df`` for each effect in each case.

    A slope is Σ w dF/dv / Σ w. A change is the difference of two average risks Σ w F / Σ w or,
    for a `ratio`, of their logarithms. A `contrast` is the difference of two such effects.
    """
    if not effects:
        return estimates(fit, []).set_axis(pd.Index([], name="variable"))
    settings = [*(case.setting.items() for case in wanted), *(e.before + e.after for e in effects)]
    warn_of_far_values(fit, chain(*settings))
    fit = for_averages(fit)
    rows = [(case.label, _in_case(fit, effects, case, ratio, method)) for case in wanted]
    if flag("contrast", contrast):
        rows = _second_differences(rows)
    labels = pd.DataFrame([{"variable": e.label, **label} for e in effects for label, _ in rows])
    found = estimates(fit, [each[j] for j in range(len(effects)) for _, each in rows])
    return with_values_used(found.set_axis(labels.set_index(list(labels)).index), wanted)


def effect_estimates(
    fit: Fit,
    effects: Sequence[Effect],
    at: Any = None,
    by: Any = None,
    ratio: bool = False,
    contrast: bool = False,
    random: bool = False,
) -> pd.DataFrame:
    return estimates_in(fit, effects, cases(fit, at, by, random), ratio, contrast)


def explained(table: pd.DataFrame) -> pd.DataFrame:
    """Warn of estimates that are missing."""
    if lost := table.index[table["estimate"].isna()].get_level_values(0).unique().tolist():
        warn([_NO_ESTIMATE(names=lost)])
    return table


def effect_over(
    fit: Fit, variable: str, over: str, values: Any = None, at: Any = None, alpha: float = 0.05
) -> pd.DataFrame:
    """Return a variable's effects with another set to each level, or to points of its range."""
    if isinstance(at, str):
        at = cases(fit, at)[0].setting
    grid = variable_named(fit, over).grid(30) if values is None else list(values)
    found = effect_estimates(fit, marginal_effects(fit, variable), {**(at or {}), over: grid})
    return with_intervals(found, alpha)


@numerics()
def average_risks(
    fit: Fit,
    name: str,
    values: Any = None,
    at: Any = None,
    alpha: float = 0.05,
    random: bool = False,
) -> pd.DataFrame:
    """Average the risk with a variable set to each value; the limits come from the link's scale."""
    variable = variable_named(fit, name)
    if values is None and variable.is_number and name not in model_variables(fit):
        raise ValueError(f"{name} is the offset or the exposure, so give the values to set it to.")
    values = [
        checked_value(fit, name, v) for v in (variable.grid(50) if values is None else values)
    ]
    case, *others = cases(fit, at, None, random)
    if others:
        raise ValueError("at must give each variable one value here.")
    case = replace(case, setting={n: value for n, value in case.setting.items() if n != name})
    warn_of_far_values(fit, [*case.setting.items(), *((name, value) for value in values)])
    fit = for_averages(fit)
    risks = averages(fit, lambda scenario: [scenario.at({name: v}).risk() for v in values], case)
    found = estimates(fit, [replace(risk, separated=risk.value in (0, 1)) for risk in risks])
    effort = {**case.setting, name: values}.get(conditions(fit).get("exposure", ""))
    effort = None if effort is None else effort * np.ones(len(values))
    lower, upper = Forecast.of_risks(exposed(fit.distribution, effort), found).limits(alpha).T
    table = found.drop(columns="df").assign(lower=lower, upper=upper)
    return with_values_used(table.set_axis(pd.Index(values, name=name)), [case])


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
