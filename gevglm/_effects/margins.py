"""Marginal effects under the arguments of statsmodels' ``get_margeff``."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.errors import DataError
from .._common.findings import Kind
from .._common.threads import numerics
from .._data.sample import Part
from .._formula.design import design_of_columns
from .._inference.fit import Fit
from .cases import CENTRES, Case, cases, weighted_centre
from .effects import estimates_in, explained, marginal_effects
from .scenario import Scenario, averages, in_memory
from .uncertainty import Quantity, estimates, units_absorbed
from .variables import Variable, checked_value, conditions, model_variables

PLACES = ("overall", "mean", "median", "zero", "all")

_OTHER_ROW = Kind(
    "effects",
    "warning",
    "at={centre!r} puts each number at its {centre} and each factor at its commonest level. "
    "statsmodels takes the {centre} of each column of the design, which for {terms:list} is "
    "another point.",
    "For its values, add atexog=results.model.exog.",
)


@numerics()
def margins(fit: Fit, at: str, method: str, atexog: Any, dummy: bool, count: bool) -> pd.DataFrame:
    """Return `estimates` of the effects or, for "all", a column of each row's effects for each.

    They are by variable, unless an argument speaks of the columns of the design.
    """
    names = fit.about.design.names
    if atexog is None or isinstance(atexog, Mapping):
        atexog = {
            names[key] if isinstance(key, int | np.integer) else key: value
            for key, value in (atexog or {}).items()
        }
    variables = {*fit.about.design.variables, *conditions(fit).values()}
    by_variable = isinstance(atexog, dict) and not any(
        np.ndim(value) or (name in names and name not in variables)
        for name, value in atexog.items()
    )
    if count or at in ("zero", "all") or not by_variable:
        return _by_column(fit, _with_columns(fit, atexog), at, method, dummy, count)
    case = cases(fit, None if at == "overall" else at)[0]
    if at in CENTRES and (terms := _apart_from_columns(fit, case, at)):
        warn([_OTHER_ROW(centre=at, terms=terms)])
    given = {name: checked_value(fit, name, value) for name, value in atexog.items()}
    case = replace(case, setting=case.setting | given)
    return explained(estimates_in(fit, marginal_effects(fit, None, dummy), [case], method=method))


def _apart_from_columns(fit: Fit, case: Case, centre: str) -> list[str]:
    """Name the terms in which the typical row is not the centre of the design's columns."""
    design, part, scenario = fit.about.design, fit.in_memory("This").part, in_memory(fit, case)
    typical = scenario.design.total(scenario.weight / scenario.weight.sum(), len(design.names))
    theirs = [weighted_centre(column, part.weights, centre) for column in part.x.T]
    apart = np.abs(typical - theirs) > 1e-9 * np.abs(fit.data().extent).max(axis=0)
    terms = zip(design.terms, design.term_columns, strict=True)
    return [term.name for term, columns in terms if apart[columns].any()]


def _with_columns(fit: Fit, atexog: Any) -> Fit:
    """Return the fit with each column as a variable at its values in `atexog`."""
    sample, design = fit.in_memory("get_margeff by column"), fit.about.design
    if design.smooths or design.groupings:
        raise DataError(
            "These arguments of get_margeff speak of the design's columns, which do not describe "
            "smooths or group effects. Use marginal_effects."
        )
    part, choice = sample.part, fit.choice
    if isinstance(atexog, dict):
        x = np.array(part.x)
        for name, value in atexog.items():
            if name not in design.names:
                raise DataError(f"With these arguments atexog names columns, and {name!r} is none.")
            x[:, design.names.index(name)] = value
    else:
        x = np.atleast_2d(np.asarray(atexog, dtype=float))
    if x.shape[1:] != (len(design.names),) or not np.isfinite(x).all():
        raise DataError(f"atexog needs finite values for the design's {len(design.names)} columns.")
    if len(x) != len(part.y):
        offset, effort = (
            None if v is None else np.full(len(x), weighted_centre(v, part.weights, "mean"))
            for v in (part.offset, part.effort)
        )
        part, choice = Part(x, np.zeros(len(x)), offset, effort=effort), replace(choice, cells=None)
    about = replace(fit.about, design=design_of_columns(design.names, design.intercept, 1.0))
    moved = replace(sample, about=about, part=replace(part, x=x), borrowed=None)
    known = {("units absorbed",): units_absorbed(fit)}
    return replace(fit, about=about, sample=moved, choice=choice, known=known)


def _by_column(
    fit: Fit, moved: Fit, at: str, method: str, dummy: bool, count: bool
) -> pd.DataFrame:
    """As in statsmodels, a dummy goes from 0 to 1 and a count has half the change over ± 1."""
    sample, design, fitted = moved.in_memory("This"), fit.about.design, fit.in_memory("This").part.x
    names, log = list(model_variables(moved)), method.startswith("ey")
    setting = dict.fromkeys(names, 0.0) if at == "zero" else {}
    if at in CENTRES:
        weight = sample.part.weights
        setting = {name: weighted_centre(sample.variables[name], weight, at) for name in names}

    def ends(name: str) -> tuple[Any, Any, float] | None:
        column = fitted[:, design.names.index(name)]
        value = setting.get(name, sample.variables[name])
        if np.isin(column, (0, 1)).all():
            return (0.0, 1.0, 1.0) if dummy else None
        return (
            (value - 1, value + 1, 0.5) if count and (abs(column).round() == column).all() else None
        )

    def effect(scenario: Scenario, name: str) -> Any:
        """Return the sum over the rows or, for "all", each row's value."""
        if (change := ends(name)) is None:
            column = Variable(name, "smooth", (0.0, 1.0), fineness=1.0)
            return (
                scenario.slopes(name, scenario.change(column), method)[0].value
                if at == "all"
                else scenario.slope(column, method)
            )
        sides = (scenario.at({name: value}) for value in change[:2])
        before, after = (
            s.risks(log).value if at == "all" else s.total(s.risks(log)) for s in sides
        )
        return (after - before) * change[2]

    def measure(scenario: Scenario) -> list[Quantity]:
        return [effect(scenario, name) for name in names]

    if at == "all":
        return pd.DataFrame(dict(zip(names, measure(in_memory(moved, Case({}, {}))), strict=True)))
    found = estimates(fit, averages(moved, measure, Case({}, setting)))
    return explained(found.set_axis(pd.Index(names, name="variable")))
