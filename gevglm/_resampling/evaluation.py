"""Scores of fitted models on a test set."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Finding, Kind
from .._data.new_rows import read_response_of
from .._data.sample import About, Part
from .._data.source import Source
from .._data.weights import Extras, product, read_numbers
from .._effects.prediction import predicted
from .._formula.columns import plain
from .._inference.fit import Fit, Fits
from .draws import FoldFit, Portion
from .grouping import joined_keys
from .held_out import Threshold
from .validation import Validation, averaging, scored

_UNWEIGHTED = Kind(
    "test rows",
    "warning",
    "The fit has {role}, but the test rows have none, so each counts once.",
    "Give {role}= if they have weights too.",
)
_ENRICHED = Kind(
    "test rows",
    "warning",
    "The predictions are for a population with an event rate of {prevalence:.3g}, but the test "
    "rows have {rate:.3g}.",
    "If they are a case-control sample too, give prevalence=.",
)
_INCOMPLETE = Kind(
    "test rows", "note", "Left out, for a missing value or no weight: {rows:count test row}."
)
_INDEPENDENT = Kind(
    "test rows",
    "note",
    "The fits are {covariance}, but standard errors here take the test rows as independent.",
    "Give groups=.",
)


@dataclass(frozen=True)
class NewSample:
    """The arguments of ``evaluate`` that describe the test rows."""

    data: Any
    endog: Any = None
    offset: Any = None
    exposure: Any = None
    freq_weights: Any = None
    sample_weights: Any = None
    prevalence: Any = None
    groups: Any = None


def _weights(
    about: About, test: NewSample, source: Source
) -> tuple[dict[str, Array], list[Finding]]:
    """Read the weights that are given, or else the columns that the fit had."""
    given = {"freq_weights": test.freq_weights, "sample_weights": test.sample_weights}
    if about.response.kind == "binary":
        given["var_weights"] = None  # those of a proportion come with its outcomes
    weights, findings = {}, []
    for role, value in given.items():
        if value is None and about.extras.get(role) in source.frame.columns:
            value = about.extras[role]
        if value is not None:
            weights[role] = read_numbers(source, value, role)
        elif role in about.extras:
            findings.append(_UNWEIGHTED(role=role.replace("var_", "sample_")))
    return weights, findings


def _units(fit: Fit, groups: Any, source: Source, usable: Array) -> Array | None:
    if groups is None and fit.choice.recipe.kind == "quasi":
        return np.arange(len(source))  # overdispersed trials depend on each other
    if groups is None and fit.choice.recipe.kind in ("cluster", "jackknife"):
        names = np.ravel(fit.choice.keywords.get("groups", [])).tolist()
        groups = names[0] if len(names) == 1 and names[0] in source.frame.columns else None
    if groups is None or groups is False:
        return None
    keys = [(name, plain(values, name)) for name, values in source.several(groups, "groups")]
    for name, values in keys:
        if (lacking := values.isna().to_numpy() & usable).any():
            raise DataError(f"{name} is missing in the test {source.named(lacking)}.")
    units = np.zeros(len(source), dtype=int)
    units[usable] = joined_keys([(name, values[usable]) for name, values in keys])[0]
    return units


def evaluate(fits: Fits, test: NewSample, average_xi: Any = False) -> Validation:
    lead, prevalence = next(iter(fits.values())), Extras.of(prevalence=test.prevalence).prevalence
    average, findings = averaging(fits, average_xi)
    if isinstance(test.data, np.ndarray | list) and not lead.about.design.formula:
        source = Source(pd.DataFrame(index=range(len(test.data))), None, False)
    else:
        source = Source.of(test.data)
    y, trials = read_response_of(lead.about, test.data, test.endog)
    conditions = {"offset": test.offset, "exposure": test.exposure, "average_xi": average}
    p = {name: np.asarray(predicted(fit, test.data, **conditions)) for name, fit in fits.items()}
    weights, lacking = _weights(lead.about, test, source)
    count = product(trials, weights.pop("freq_weights", None))
    importance = product(*weights.values())
    weight = product(count, importance)
    usable = np.isfinite(y + sum(p.values())) & (weight is None or weight > 0)

    part = Part(np.zeros((len(y), 0)), np.where(usable, y, 0), None, count, importance)
    block = part.block()
    block = block.take(usable[block.row])
    shares = np.bincount(block.y.astype(int), block.weight, 2)
    if not shares.all():
        lack = "no events" if shares[0] else "only events" if shares[1] else "no complete row"
        raise DataError(f"The test rows have {lack}; scores need both outcomes.")
    shares = shares / shares.sum()
    if prevalence is not None:
        factors = ([1 - prevalence, prevalence] / shares)[block.y.astype(int)]
        block = block.replace(importance=product(block.importance, factors))
    elif lead.about.prevalence and shares[1] > 2 * lead.about.prevalence:
        findings.append(_ENRICHED(prevalence=lead.about.prevalence, rate=float(shares[1])))
    units, rows = _units(lead, test.groups, source, usable), int(usable.sum())
    findings += lacking + [_INCOMPLETE(rows=len(y) - rows)] * (rows < len(y))
    if units is None and test.groups is None and lead.choice.dependent:
        findings.append(_INDEPENDENT(covariance=lead.choice.description))

    found = {
        name: [FoldFit(p[name][block.row], fit.estimate.xi, fit.estimate.ridge)]
        for name, fit in fits.items()
    }
    whole, sizes = [Portion(np.arange(len(block.y)))], [(lead.about.rows, rows)]
    description = f"{rows:,} new rows"
    validation = scored(
        fits, found, block, whole, sizes, source.index, units, description, findings
    )
    return replace(validation, new_rows=True, average_xi=average)


def held_out_threshold(fit: Fit, test: NewSample, beta: float) -> Threshold:
    if fit.about.sampling_weights or fit.about.prevalence:
        raise DataError(
            "Precision depends on how the held-out rows were sampled. Leave exog out to use the "
            "fit's sampling weights, or give theirs to evaluate and call f_thresholds on that."
        )
    found = evaluate({fit.label: fit}, test)
    warn(found.findings)
    return found.held_out.best_threshold(found.probabilities[fit.label], beta)
