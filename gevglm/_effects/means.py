"""Marginal means on the reference grid, and the comparisons of each pair of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb, prod
from typing import Any

import numpy as np

from .._common.arguments import one_of
from .._common.arrays import Array
from .._common.errors import DataError
from .._common.words import listing
from .._inference.fit import Fit
from .._links.distributions import Distribution
from .._links.exposure import exposed
from .cases import MOST_CASES, Case, Where, at_values, check_distinct, given_values
from .differences import TwoRisks
from .effects import EVERYWHERE, check_proportional_hazards, level_text
from .estimand import Estimand
from .grid import Grid, MeanRow, reference_values
from .multiplicity import ADJUSTMENTS, Families
from .nesting import nests
from .odds import Pairs
from .table import about_cases, about_nests, labelled
from .uncertainty import Quantity, if_estimable, units_absorbed
from .variables import (
    conditions,
    group_variables,
    levels_in_order,
    model_variables,
    names_in,
    variable_named,
    warn_of_far_values,
)

#: The scales on which two means can be compared, and what that gives.
SCALES = {
    "odds": "odds ratio",
    "log-odds": "log odds ratio",
    "link": "link difference",
    "risk": "risk difference",
    "ratio": "risk ratio",
    "hazard": "hazard ratio",
}
_MOST_PAIRS = 5000


@dataclass(frozen=True)
class _Means:
    """The cells of a table of means. The variables to compare vary fastest."""

    names: list[str]
    cases: list[Case]
    rows: list[MeanRow]
    exposure: Array | None
    attrs: dict[str, Any]


def _levels(fit: Fit, name: str, at: Mapping[str, Any]) -> list[Any]:
    """Return the values at which a variable labels the rows."""
    variable = variable_named(fit, name)
    if name in at:
        return list(at[name]) if np.ndim(at[name]) else [at[name]]
    if variable.kind not in ("levels", "binary"):
        raise DataError(
            f"{name} is not a factor, so list its values, as in at={{{name!r}: [1, 2]}}, or use "
            "response_curve."
        )
    return levels_in_order(fit, variable)


def _notes(fit: Fit, averaged: Sequence[str]) -> list[str]:
    design, notes = fit.metadata.design, []
    if averaged:
        notes.append(f"Averaged on the link's scale over the levels of {listing(averaged)}.")
    for nest in nests(fit):
        notes.append(
            f"{nest.label} is nested in {listing(nest.outer)}, so each mean holds for its own "
            f"levels of {nest.label}."
        )
    if fit.estimate.layout.absorbed is not None and fit.estimate.layout.absorbed.settled:
        notes.append("Absorbed levels with only one outcome are left out.")
    if random := list(group_variables(design, random=True)):
        notes.append(f"For a typical {listing(random)}, with random effects of zero.")
    return notes


def _means(fit: Fit, variables: Any, where: Where) -> _Means:
    names, by, at = names_in(variables), names_in(where.by), given_values(fit, where)
    if not names:
        raise ValueError("Name the factor whose means are wanted, or a list of factors.")
    if isinstance(where.at, str):
        raise TypeError("Numbers are at their means already; at takes a dict such as {'x': 0}.")
    check_distinct([*by, *names])
    design = fit.metadata.design
    fixed = {*model_variables(fit), *group_variables(design, random=False)}
    if idle := {*group_variables(design, random=True)} & {*by, *names, *at} - fixed:
        raise DataError(
            f"{listing(sorted(idle))} is only a grouping for random effects, so it has no "
            "marginal means. Use response_curve with random=True."
        )
    others = {name: value for name, value in at.items() if name not in (*by, *names)}
    labels = [{name: _levels(fit, name, at) for name in own} for own in (by, names)]
    if (count := prod(len(own) for each in labels for own in each.values())) > MOST_CASES:
        raise DataError(f"That makes {count:,} means; the limit is {MOST_CASES:,}.")
    given = labels[0] | others | labels[1]
    values = reference_values(fit, given)
    single = {name: own[0] for name, own in values.items() if len(own) == 1}
    centre = Case({}, single, nests=nests(fit))
    wanted = at_values(fit, given, centre)
    warn_of_far_values(fit, (pair for case in wanted for pair in case.setting.items()))
    grid, column = Grid(fit, values), conditions(fit).get("exposure")
    if column in values and len(values[column]) > 1:
        raise DataError(f"{column} is a factor and the exposure, so give it a value.")
    exposure = None if column is None else np.array([1.0 * c.setting[column] for c in wanted])
    attrs = about_cases(fit, wanted) | about_nests(wanted, ())
    implied = {name for own in nests(fit) if given.keys() >= {*own.inner} for name in own.outer}
    averaged = [name for name, own in values.items() if len(own) > 1 and name not in implied]
    attrs["notes"] += _notes(fit, averaged)
    return _Means(names, wanted, [grid.mean(case.setting) for case in wanted], exposure, attrs)


def _linear(fit: Fit, row: MeanRow) -> Quantity:
    """Return the mean of t, whether or not the data identify it."""
    terms = fit.estimate.solution.terms
    value = fit.estimate.layout.basis.apply(row.x) @ fit.beta + row.offset
    if terms is None:
        return Quantity(value, row.x, row.by_level, np.zeros(0), drift=row.drift)
    by_variance = np.zeros(len(terms.variance_paths))
    value += row.by_level @ terms.effects
    return Quantity(value, row.x, row.by_level, by_variance, drift=row.drift)


def _placed(fit: Fit, row: MeanRow) -> Quantity:
    """Return the mean of t: infinite if separation settles its cells, and NaN if it is unknown."""
    mean = _linear(fit, row)
    return mean.through(row.side * np.inf, 0.0) if row.side else if_estimable(fit, mean)


def marginal_means(fit: Fit, variables: Any, where: Where = EVERYWHERE) -> Estimand:
    """Return F of the mean of t, at each combination of the levels."""
    means = _means(fit, variables, where)
    return Estimand(
        "marginal mean",
        labelled([case.label for case in means.cases]),
        lambda known: [_placed(known, row) for row in means.rows],
        [means.names] * len(means.rows),
        means.attrs,
        over_rows=False,
        exposure=means.exposure,
    )


def _rescaled(mean: Quantity, link: Distribution, scale: str) -> Quantity:
    """Carry a mean of t to the risk p, to log p, or to log(p / (1 - p))."""
    t = np.array([mean.value])
    if np.isinf(mean.value):
        settled = mean.through(float(mean.value > 0) if scale == "risk" else np.nan, 0.0)
        return replace(settled, separated=np.nan)  # which cancels in no difference
    if scale == "risk":
        return mean.through(link.cdf(t)[0], link.pdf(t)[0])
    event, event_slope, _ = link.log_loss(t, event=True)
    if scale == "ratio":
        return mean.through(-event[0], -event_slope[0])
    other, other_slope, _ = link.log_loss(t, event=False)
    return mean.through((other - event)[0], (other_slope - event_slope)[0])


def _is_linear(fit: Fit, means: _Means, scale: str) -> bool:
    """Whether a difference on this scale is one on the link's."""
    one_unit = means.exposure is None or bool((means.exposure == 1).all())
    return scale in ("link", "hazard") or (scale.endswith("odds") and fit.is_logit and one_unit)


def _odds_pairs(means: _Means, pairs: Sequence[tuple[int, int]]) -> Pairs:
    def places(known: Fit) -> list[tuple[Quantity, Quantity]]:
        placed = [_placed(known, row) for row in means.rows]
        return [(placed[i], placed[j]) for i, j in pairs]

    return Pairs(places, None if means.exposure is None else means.exposure[[i for i, _ in pairs]])


def _on_scale(fit: Fit, means: _Means, scale: str) -> list[Quantity]:
    rescaled = []
    for j, row in enumerate(means.rows):
        link = exposed(fit.distribution, None if means.exposure is None else means.exposure[[j]])
        rescaled.append(_rescaled(_placed(fit, row), link, scale))
    return rescaled


def _differences(
    fit: Fit, means: _Means, pairs: Sequence[tuple[int, int]], scale: str
) -> list[Quantity]:
    if _is_linear(fit, means, scale):
        # A difference may be known where the two means are not.
        linear = [_linear(fit, row) for row in means.rows]
        return [if_estimable(fit, linear[j] - linear[i]) for i, j in pairs]
    rescaled = _on_scale(fit, means, scale)
    return [rescaled[j] - rescaled[i] for i, j in pairs]


def _two_risks(fit: Fit, means: _Means, pairs: Sequence[tuple[int, int]]) -> list[TwoRisks]:
    risks = _on_scale(fit, means, "risk")
    return [TwoRisks(risks[i], risks[j]) for i, j in pairs]


def _between_clusters(fit: Fit, means: _Means, pairs: Sequence[tuple[int, int]]) -> Array:
    """Mark the comparisons of one set of clusters with another, if each has its own effect.

    Those effects hold all that varies between the clusters, so the errors would leave it out.
    """
    outer = {name for nest in nests(fit) for name in nest.outer} & set(means.names)
    values = [[case.label[name] for name in outer] for case in means.cases]
    apart = np.array([values[i] != values[j] for i, j in pairs])
    return apart & (apart.any() and units_absorbed(fit))


def pairwise(
    fit: Fit, variables: Any, where: Where = EVERYWHERE, adjust: Any = "tukey", scale: str = "odds"
) -> Estimand:
    """Compare each marginal mean with each earlier one, within each group of the other labels."""
    scale = one_of("scale", scale, SCALES)
    adjust = one_of("adjust", "none" if adjust is None else adjust, ADJUSTMENTS)
    if scale == "hazard":
        check_proportional_hazards(fit)
    means = _means(fit, variables, where)
    if conditions(fit).get("exposure") in means.names:
        raise DataError("To compare two exposures, use first_difference or risk_ratio.")
    at = given_values(fit, where)
    size = prod(len(_levels(fit, name, at)) for name in means.names)
    starts = range(0, len(means.cases), size)
    if not 0 < (count := comb(size, 2) * len(starts)) <= _MOST_PAIRS:
        raise DataError(f"That makes {count:,} pairs of means; there must be 1 to {_MOST_PAIRS:,}.")
    pairs = [pair for start in starts for pair in combinations(range(start, start + size), 2)]
    words = [", ".join(level_text(c.label[name]) for name in means.names) for c in means.cases]
    groups = [{k: v for k, v in c.label.items() if k not in means.names} for c in means.cases]
    check_distinct([*groups[0], "contrast"])
    families = Families(adjust, size)
    curved = scale.endswith("odds") and not _is_linear(fit, means, scale)
    # Errors that are asked for by name give what emmeans gives: the delta method throughout.
    by_places = scale == "risk" and fit.choice.spec.method.floored
    at_used = [
        {name: value for name, value in record.items() if name not in means.names}
        for record in means.attrs["at"][::size]
    ]
    notes, untested = means.attrs["notes"] + families.notes, _between_clusters(fit, means, pairs)
    if untested.any():
        notes.append("Each cluster has its own effect, so sets of clusters cannot be tested.")
    attrs = means.attrs | {"at": at_used, "notes": notes, "adjust": adjust}
    if len(means.names) == 1:
        attrs["variable"] = means.names[0]
    return Estimand(
        SCALES[scale],
        labelled([groups[i] | {"contrast": f"{words[j]} vs {words[i]}"} for i, j in pairs]),
        lambda known: _differences(known, means, pairs, scale),
        [means.names] * len(pairs),
        attrs,
        over_rows=False,
        families=families,
        with_risks=(lambda known: _two_risks(known, means, pairs)) if by_places else None,
        pairs=_odds_pairs(means, pairs) if curved else None,
        untested=untested,
    )
