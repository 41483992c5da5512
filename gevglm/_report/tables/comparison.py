"""Fits side by side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._common.words import listing, number
from ..._effects.effects import MOST_LEVELS_IN_SUMMARY
from ..notes import NAMES, UNITS, at_level, interval, level
from ..writers.latex_escape import joined
from ..writers.summary import Summary
from ..writers.table import Section, Table
from .column import Column, column_notes, omitted_terms
from .labels import Labeller, aligned_names
from .options import Notes, Options, presented
from .terms import Pairs, term_pairs

Rows = list[list[str]]

_COUNTS = ("rows", "nobs", "events", "dropped", "remaining", *UNITS)
_CRITERIA = ("imputations", "llf", "aic", "bic", "gic", "brier", "dispersion", "impossible")


def paired_rows(columns: Sequence[Pairs]) -> Rows:
    """Write a row for each name, and a second where any column has a cell beneath."""
    rows = []
    for name in dict.fromkeys(name for column in columns for name in column):
        top, bottom = zip(*(column.get(name, ("", "")) for column in columns), strict=True)
        rows += [[name, *top]] * any(top) + [["", *bottom]] * any(bottom)
    return rows


def _pair(estimate: float, error: float, stars: str, digits: int) -> tuple[str, str]:
    below = "" if np.isnan(error) else f"({number(error, digits)})"
    return (number(estimate, digits) or "omitted") + stars, below


def _with_intervals(columns: Sequence[Column], options: Options) -> list[bool]:
    """Where ξ is estimated the interval is lopsided, and one standard error cannot convey it."""
    if options.intervals is not None:
        return [options.intervals] * len(columns)
    estimated = [column.lead.shape_estimated for column in columns]
    if options.scale == "link":
        return estimated
    return [options.scale == "odds" or any(estimated)] * len(columns)


def _coefficient_rows(columns: Sequence[Column], options: Options) -> Rows:
    designs = [column.design for column in columns]
    omitted, pairs = omitted_terms(designs, options.omit), []
    every = zip(columns, aligned_names(designs), _with_intervals(columns, options), strict=True)
    for place, (column, common, intervals) in enumerate(every):
        hidden = {n for terms in omitted.values() if (term := terms[place]) for n in term.names}
        own, limits = {}, column.intervals(options.digits)
        for row, ends in zip(column.coefficients.itertuples(), limits, strict=True):
            top, error = _pair(
                row.estimate, row.std_err, options.starred(row.pvalue), options.digits
            )
            if row.Index not in hidden:
                own[common[row.Index]] = top, ends if intervals else error
        pairs.append(own)
    included = [[name, *("yes" if t else "no" for t in terms)] for name, terms in omitted.items()]
    return paired_rows(pairs) + included


def worth_showing(key: str, cells: Sequence[Mapping[str, str]]) -> bool:
    if key == "nobs":
        return any(own["nobs"] != own["rows"] for own in cells)
    return key != "impossible" or any(own.get(key, "0") != "0" for own in cells)


def _statistic_sections(columns: Sequence[Column], options: Options) -> Iterator[Section]:
    cells = [column.cells for column in columns]
    estimated = any(c.lead.shape_estimated and "xi_interval" in c.statistics for c in columns)
    names = NAMES | {"xi": f"ξ [{level(options.alpha)} interval]" if estimated else "ξ"}
    groups = [[k for k in keys if worth_showing(k, cells)] for keys in (["xi"], _COUNTS, _CRITERIA)]
    for keys in groups if options.statistics is None else [list(options.statistics)]:
        pairs = [
            {names[key]: (own.get(key, ""), own.get(f"{key}_interval", "")) for key in keys}
            for own in cells
        ]
        yield Section(paired_rows(pairs))
    if not all(column.converged for column in columns):
        yield Section([["Converged", *("yes" if c.converged else "NO" for c in columns)]])


def _beneath(intervals: bool, options: Options) -> str:
    if intervals:
        return f"{level(options.alpha)} intervals in brackets"
    return "Standard errors in parentheses"


def _layout(columns: Sequence[Column], options: Options) -> str:
    kinds = sorted(set(_with_intervals(columns, options)))
    return "; ".join(_beneath(intervals, options) for intervals in kinds) + "."


def _cautions(columns: Sequence[Column], options: Options) -> Iterator[str]:
    fits = [column.lead for column in columns]
    chosen = options.statistics
    if chosen is not None and not {"llf", "aic", "aicc", "bic", "gic", "brier"} & set(chosen):
        return
    if len({(f.about.response.event, f.about.rows, f.about.events) for f in fits}) > 1:
        yield "The outcomes or rows differ, so measures of fit cannot be compared across columns."
    elif any(not c.lead.settings.likelihood and "gic" in c.statistics for c in columns):
        scale = "" if any(f.about.weighted for f in fits) else "; the GIC is on the AIC's scale"
        yield f"Fenchel-Young fits have no likelihood{scale}."


def coefficient_table(by_name: Mapping[str, Column], options: Options, label: Labeller) -> Table:
    columns = list(by_name.values())
    responses = [column.lead.about.response for column in columns]
    events = [r.event if label.word(r.name) == r.name else label.word(r.name) for r in responses]
    several = len(set(events)) > 1
    terms = [term_pairs(column, options) for column in columns]
    sections = [
        Section([["Event", *events]] * several),
        Section(_coefficient_rows(columns, options)),
        *(Section(paired_rows([own[kind] for own in terms]), kind) for kind in terms[0]),
        *_statistic_sections(columns, options),
    ]
    notes = column_notes(
        by_name, options, label, _layout(columns, options), _cautions(columns, options)
    )
    title = "Models" if several else joined(["Models of ", events[0]])
    return Table(title, ["", *by_name], [section for section in sections if section.rows], notes)


def effects_table(
    columns: Mapping[str, Column], options: Options, points: bool = False
) -> list[Table]:
    """Show the average marginal effects, if there are any, perhaps in percentage `points`."""
    found = [column.effects() for column in columns.values()]
    factor, digits = (100, options.digits) if points else (1, options.digits + 1)

    def pair(row: Any) -> tuple[str, str]:
        stars = options.starred(row.pvalue)
        top, error = _pair(factor * row.estimate, factor * row.std_err, stars, digits)
        limits = interval(factor * row.lower, factor * row.upper, digits)
        return top, limits if options.intervals else error

    frames = (at_level(frame, options.alpha) for frame, _ in found)
    pairs = [{row.Index: pair(row) for row in frame.itertuples()} for frame in frames]
    estimated = any(column.lead.shape_estimated for column in columns.values())
    notes = [
        f"The change in probability{', in percentage points,' * points} per unit of a number, from "
        "0 to 1 of an indicator, or between the values named, averaged over the rows. "
        f"{_beneath(bool(options.intervals), options)}{' allow for estimating ξ' * estimated}. "
        f"{options.star_note}".rstrip()
    ]
    if left_out := list(dict.fromkeys(name for _, names in found for name in names)):
        notes.append(
            f"Not shown: {listing(left_out)}, for having over {MOST_LEVELS_IN_SUMMARY} levels or "
            "a term that depends on other rows."
        )
    rows = paired_rows(pairs)
    return [Table("Average marginal effects", ["", *columns], [Section(rows)], notes)] * bool(rows)


def side_by_side(
    columns: Mapping[str, Column],
    options: Options,
    title: str | None,
    labels: Mapping[Any, str] | None,
    notes: Notes,
) -> Summary:
    label = Labeller(labels, [column.design for column in columns.values()])
    effects = effects_table(columns, options) if options.effects else []
    tables = [coefficient_table(columns, options, label), *effects]
    return presented(tables, label, title=title, notes=notes)
