"""Smooths, random terms and absorbed factors, as tables show them."""

from collections.abc import Iterator

from ..._common.words import count, number, p_equals, p_value
from ..._inference.terms import absorbed
from ..notes import fixed, interval, level
from ..writers.table import Section, Table
from .column import Column
from .options import Options

#: For each name, a cell and the one beneath it.
Pairs = dict[str, tuple[str, str]]


def _sd_heading(options: Options) -> str:
    return "Random effects: SD" + " in log-odds" * (options.scale != "link")


def term_pairs(column: Column, options: Options) -> dict[str, Pairs]:
    """Return a column's cells under each heading; "yes" for a term of which it holds no more."""
    design, digits, yes = column.design, options.digits, ("yes", "")
    smooths = dict.fromkeys((smooth.label for smooth in design.smooths), yes)
    if column.smooths is not None:
        smooths = {
            r.Index: (fixed(r.edf, 1), p_equals(r.pvalue)) for r in column.smooths.itertuples()
        }
    random = dict.fromkeys((g.label for g in design.groupings if g.random), yes)
    if column.random_sd is not None:
        random = {
            row.Index: (number(row.estimate, digits), interval(row.lower, row.upper, digits))
            for row in column.random_sd.itertuples()
        }
    return {
        "Smooths: effective df": smooths,
        f"{_sd_heading(options)} [{level(options.alpha)} interval]": random,
        "Fixed effects": dict.fromkeys((g.label for g in design.groupings if not g.random), yes),
    }


def term_tables(column: Column, options: Options) -> Iterator[Table]:
    """Yield a table for each kind of term that one fit has."""
    digits = min(options.digits, max(options.digits - 1, 3))
    if column.smooths is not None and len(column.smooths):
        rows = [
            [row.Index, fixed(row.edf, 2), count(row.most), p_value(row.pvalue)]
            for row in column.smooths.itertuples()
        ]
        header = ["", "effective df", "at most", "p-value"]
        yield Table("Smooths", header, [Section(rows)], ["The test is that the curve is flat."])
    if column.random_sd is not None and len(column.random_sd):
        levels = {
            grouping.label: count(len(grouping.levels)) for grouping in column.design.groupings
        }
        rows = [
            [
                r.Index,
                levels[r.Index],
                number(r.estimate, digits),
                interval(r.lower, r.upper, digits),
            ]
            for r in column.random_sd.itertuples()
        ]
        header = ["", "levels", "SD", f"{level(options.alpha)} interval"]
        yield Table(_sd_heading(options), header, [Section(rows)])
    if found := absorbed(column.lead):
        rows = [
            [n, count(used), count(found.levels_dropped[n])] for n, used in found.levels.items()
        ]
        yield Table("Absorbed fixed effects", ["", "levels used", "dropped"], [Section(rows)])
