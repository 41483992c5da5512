"""The last steps to a sample, which formulas and arrays share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Finding
from .._common.words import listing, plural
from .._formula.columns import numbers
from .._formula.design import Design
from .._formula.limits import LARGEST, SMALLEST
from .._solver.blocks import Totals, block_totals
from .response import Response, read_response, shows_events, value_counts
from .sample import About, MemorySample, Part
from .source import Source
from .weights import WEIGHTS, Extras, outcome_factors, product


def empty_rows(
    left: Sequence[pd.Series], extras: Mapping[str, Array], event: Any, source: Source
) -> Array:
    """Mark the rows that stand for no observation."""
    empty = np.zeros(len(left[0]), dtype=bool)
    for role in WEIGHTS:
        if role in extras:
            empty |= extras[role] == 0
    if len(left) == 2:
        successes, failures = (numbers(column, str(column.name)) for column in left)
        empty |= (successes == 0) & (failures == 0)
    if "exposure" in extras and (idle := (extras["exposure"] == 0) & ~empty).any():
        if (impossible := idle & shows_events(left, event)).any():
            raise DataError(
                f"The exposure is 0 in {source.named(impossible)}, where there is an event. "
                "No event can happen without exposure: correct one or the other."
            )
        empty |= idle
    return empty


def keep_rows(
    source: Source, gaps: Mapping[str, Array], empty: Array, extras: Extras
) -> Array | None:
    """Return the positions of the rows with nothing missing, or None if that is all of them."""
    gaps = {name: mask for name, mask in gaps.items() if mask.any()}
    if gaps and extras.missing == "raise":
        name, mask = next(iter(gaps.items()))
        raise DataError(f"{name} is missing in {source.named(mask)}.")
    drop = np.logical_or.reduce([empty, *gaps.values()])
    if drop.all():
        raise no_rows_left(len(drop), {name: int(mask.sum()) for name, mask in gaps.items()})
    return np.flatnonzero(~drop) if drop.any() else None


def no_rows_left(rows: int, gaps: Mapping[str, int]) -> DataError:
    if not rows:
        return DataError("The data have no rows.")
    worst = sorted(gaps, key=lambda name: -gaps[name])
    causes = [f"{name} is missing in {plural(gaps[name], 'row')}" for name in worst]
    return DataError(
        f"None of the {rows:,} rows can be used: {listing(causes) or 'every weight is zero'}."
    )


def response_of(left: Sequence[pd.Series], extras: Extras) -> Response:
    if len(left) == 1:
        trials = "var_weights" in extras.given
        return read_response(str(left[0].name), value_counts(left[0]), extras.event, trials)
    if extras.event is not None:
        raise DataError("event= does not apply to counts: the first column counts the events.")
    return Response(f"{left[0].name} + {left[1].name}", "counts", str(left[0].name))


def make_part(
    x: Array,
    left: Sequence[pd.Series],
    response: Response,
    extras: Mapping[str, Array],
    source: Source,
) -> Part:
    trials, precision = None, extras.get("var_weights")
    if response.kind == "counts":
        counts = np.array([numbers(column, str(column.name)) for column in left])
        wrong = np.logical_or(*~((counts >= 0) & (counts <= LARGEST)))
        if wrong.any():
            raise DataError(
                f"{response.name} must be counts of successes and of failures, but is negative "
                f"or infinite in {source.named(wrong)}."
            )
        trials = counts.sum(axis=0)
        y = counts[0] / trials
    else:
        y = response.outcome(left[0])
        if response.kind == "proportion":
            trials, precision = precision, None
    count = product(trials, extras.get("freq_weights"))
    importance = product(precision, extras.get("sample_weights"))
    return Part(x, y, extras.get("offset"), count, importance, effort=extras.get("exposure"))


def fractional_counts(part: Part) -> int:
    """Count the rows whose number of observations or of events is far from whole."""
    if part.count is None:
        return 0
    events = part.count * part.y
    # A proportion typed to two decimals may miss the whole number by this much.
    off = np.abs(events - np.rint(events)) > 0.005 * part.count + 1e-6
    return int(np.count_nonzero(off | (np.abs(part.count - np.rint(part.count)) > 1e-6)))


def count_findings(fractional: int) -> list[Finding]:
    message = (
        f"The counts of trials, events or repeats are not whole numbers in "
        f"{plural(fractional, 'row')}. The standard errors take them for numbers of observations."
    )
    advice = "For survey weights, use sample_weights=."
    return [Finding.worded("weights", "warning", message, advice)] if fractional else []


def weighted_to_population(part: Part, totals: Totals, response: Response, extras: Extras) -> Part:
    """Check that both outcomes occur, and scale any sampling weights."""
    if totals.event_count in (0, totals.count):
        which = "no" if totals.event_count == 0 else "only"
        raise DataError(f"The response {response.name} never varies: it holds {which} events.")
    if extras.prevalence is None and "sample_weights" not in extras.given:
        return part
    factors = outcome_factors(totals.count, totals.weight, totals.event_weight, extras.prevalence)
    return replace(part, outcome_factors=factors)


def check_finite(x: Array, extent: Array, names: Sequence[str], source: Source) -> None:
    """Refuse infinite values, given the range of each column."""
    for j in np.flatnonzero(~(np.abs(extent) <= LARGEST).all(axis=0)).tolist():
        if (wrong := np.abs(x[:, j]) > LARGEST).any():
            raise infinite(names[j], x[:, j], wrong, source)


def check_scale(extent: Array, names: Sequence[str]) -> None:
    """Refuse a column so small that its squares vanish, and it would pass for zero."""
    size = np.abs(extent).max(axis=0)
    for j in np.flatnonzero((size > 0) & (size < SMALLEST)).tolist():
        raise DataError(f"{names[j]} is nowhere larger than {size[j]:.3g}. Change its units.")


def infinite(name: str, values: Array, wrong: Array, source: Source) -> DataError:
    state = "infinite" if np.isinf(values).any() else f"beyond {LARGEST:g}"
    hint = " The log of 0 is infinite; np.log1p is the usual remedy." if "log" in name else ""
    return DataError(f"{name} is {state} in {source.named(wrong)}.{hint}")


def finish(
    design: Design,
    response: Response,
    part: Part,
    extent: Array,
    source: Source,
    extras: Extras,
    findings: Sequence[Finding],
) -> MemorySample:
    check_scale(extent, design.names)
    totals = Totals(*block_totals(part.block()))
    about = About(
        design=design,
        response=response,
        rows=len(source),
        count=float(totals.count),
        events=float(totals.event_count),
        dropped=len(source.frame) - len(source),
        extras=extras.sources,
        prevalence=extras.prevalence,
        findings=(*findings, *count_findings(fractional_counts(part))),
    )
    part = weighted_to_population(part, totals, response, extras)
    return MemorySample(about, extent, part, source)
