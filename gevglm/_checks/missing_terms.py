"""What a formula lacks: a curve in some number, an effect of groups, or a surface over places."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._common.findings import Finding, Kind
from .._common.words import p_equals
from .._data.sample import MemorySample
from .._inference.covariances.nearby import Neighbours
from .._inference.criteria import pearson_dispersion
from .._inference.fit import Fit
from .._solver.blocks import Block
from .score_tests import (
    Residuals,
    bounded_rows,
    curve_columns,
    gathered,
    group_test,
    pattern_test,
    surface_columns,
)
from .structure import Structure, known_structure
from .terms import Change, curve_term, group_term, spelt, surface_term

Lack = Literal["curves", "groups", "space"]

_LEVEL = 0.05
_FOUND = {
    "curves": Kind(
        "curves",
        "note",
        "The risk bends with {names:list} in a way that the model misses ({p}).",
        "{remedy} A missing curve can pass for a skewed link.",
    ),
    "groups": Kind(
        "groups",
        "note",
        "The risk varies with {names:list} more than the model explains ({p}).",
        "{remedy} Missing group effects can pass for a skewed link.",
    ),
    "space": Kind(
        "space",
        "note",
        "Places that are near in {names:list} have similar residuals ({p}).",
        "{remedy} A missing spatial trend can pass for a skewed link.",
    ),
}
_NOT_FOUND = {
    "curves": Kind("curves", "ok", "No curve was found missing for {names:list}."),
    "groups": Kind("groups", "ok", "No variation was found left between levels of {names:list}."),
    "space": Kind("space", "ok", "No residual correlation was found in {names:list}."),
}
NOT_TESTED = Kind(
    "curves",
    "note",
    "Missing curves, group effects and spatial trends were not looked for: that needs all rows at "
    "hand.",
    "Diagnose a fit to a sample that fits in memory, such as data.sample(frac=0.1).compute().",
)


@dataclass(frozen=True)
class TermTest:
    lack: Lack
    names: tuple[str, ...]
    #: Before any allowance for the other tests.
    pvalue: float


def term_tests(fit: Fit, structure: Structure) -> list[TermTest]:
    """Run every test that the model leaves something for.

    Curves and space are tested with room for any variation between the groups, and for the
    dependence that the covariance describes unless that is itself spatial.
    """
    design, choice, block = fit.about.design, fit.choice, gathered(fit.work.unsolved)

    def residuals_of(rows: Block) -> Residuals:
        found, trials = Residuals.of(fit, rows), fit.in_memory("This").part.trials
        if choice.recipe.kind != "quasi" or trials is None:
            return found
        return found.as_overdispersed(max(pearson_dispersion(fit), 1.0), trials)

    modelled = [one.variables for one in design.groupings if one.slope is None]
    groups = {name: codes for name, codes in structure.groups.items() if (name,) not in modelled}
    some = bounded_rows(block)
    residuals = residuals_of(some)
    tests, of_groups, effects = [], [], []
    if groups:
        every = residuals if some is block else residuals_of(block)
        for name, codes in groups.items():
            pvalue, variance = group_test(every, codes)
            of_groups.append(TermTest("groups", (name,), pvalue))
            effects.append((codes, variance))
    dependent = fit if choice.dependent else None
    smoothed = {name for smooth in design.smooths for name in smooth.variables}
    for name, values in structure.numbers.items():
        if name not in smoothed:
            pvalue = pattern_test(residuals, curve_columns(residuals, values), effects, dependent)
            tests.append(TermTest("curves", (name,), pvalue))
    if structure.coords:
        columns = surface_columns(residuals, *structure.coords.values())
        dependent = None if isinstance(choice.recipe.dependence, Neighbours) else dependent
        pvalue = pattern_test(residuals, columns, effects, dependent)
        tests.append(TermTest("space", tuple(structure.coords), pvalue))
    return [test for test in tests + of_groups if not np.isnan(test.pvalue)]


def holm(pvalues: list[float]) -> list[float]:
    """Adjust p-values so that the chance of any false finding is at most their level."""
    order = np.argsort(pvalues)
    adjusted = np.maximum.accumulate(np.take(pvalues, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)[np.argsort(order)].tolist()


def change_for(fit: Fit, structure: Structure, test: TermTest) -> Change:
    if test.lack == "groups":
        return group_term(test.names[0])
    if test.lack == "curves":
        return curve_term(fit.in_memory("This"), test.names[0])
    return surface_term(fit.about.design, structure.coords)


def _remedy(fit: Fit, structure: Structure, test: TermTest) -> str:
    design, change = fit.about.design, change_for(fit, structure, test)
    if test.lack == "groups" and fit.about.weighted:  # which random effects cannot be fitted under
        return f"Cluster the errors by it, or absorb it: 'y ~ x | {spelt(test.names[0])}'."
    if design.formula is None:
        return f"Make the model from a formula, with {change.term}."
    refused = fit.settings.bias_reduction and (test.lack == "groups" or not design.groupings)
    return f"{change}{' Then leave out bias_reduction.' * refused}"


def missing_terms(fit: Fit, groups: Any = None, coords: Any = None) -> Iterator[Finding]:
    if not isinstance(fit.data(), MemorySample):
        yield NOT_TESTED()
        return
    structure = known_structure(fit, groups, coords)
    tests = term_tests(fit, structure) if fit.estimate.solution.converged else []
    passed: dict[str, list[str]] = {}
    for test, pvalue in zip(tests, holm([test.pvalue for test in tests]), strict=True):
        if pvalue < _LEVEL:
            remedy = _remedy(fit, structure, test)
            allowing = f", allowing for {len(tests)} tests" * (len(tests) > 1)
            yield _FOUND[test.lack](names=test.names, p=p_equals(pvalue) + allowing, remedy=remedy)
        else:
            passed.setdefault(test.lack, []).extend(test.names)
    yield from (_NOT_FOUND[lack](names=names) for lack, names in passed.items())
