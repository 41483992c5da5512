"""From what the survey saw of a formula's factors to its design."""

from collections.abc import Mapping
from typing import Any

from .._common.errors import DataError
from .._common.findings import Finding, Kind
from .._common.words import shown
from .._formula.columns import label_findings, looks_numeric, not_numbers
from .._formula.design import Design, Factor, code_terms
from .._formula.expression import take_columns  # noqa: F401
from .._formula.formula import Formula
from .._formula.limits import MAX_COLUMNS
from .survey import Seen

ONE_LEVEL = Kind(
    "levels",
    "warning",
    "{code} has only the level {level} in the rows used.",
    "It has no effect to estimate.",
)


def _refuse_identifier(code: str, counts: Mapping[Any, int], rows: int, text: bool) -> None:
    if rows <= 50 or len(counts) <= (rows // 2 if text else rows - 1):
        return
    if len(counts) == rows:
        many = f"a different level in each of the {rows:,} rows"
    else:
        many = f"{len(counts):,} levels in {rows:,} rows"
    hint = f" If it measures something, make it a number; if it is a factor, write C({code})."
    raise DataError(
        f"{code} has {many}, as an identifier does. Leave it out of the formula."
        + (f" It holds text such as {shown(next(iter(counts)))}.{hint}" if text else "")
    )


def make_factor(seen: Seen, dtypes: Any, trials: int) -> tuple[Factor, list[Finding]]:
    """Make a factor, given the columns' original types and the rows if each is a single trial."""
    expression, code = seen.expression, seen.expression.code
    if seen.tally is None:
        return Factor(expression, None, seen.width, seen.rowwise), []
    counts, dtype = seen.tally.counts, dtypes[expression.columns[0]]
    text = expression.bare and dtype != "category"
    if text and looks_numeric(counts):
        raise not_numbers(expression.columns[0], counts, f"; if it is a factor, write C({code})")
    if seen.tally.overflowed:
        raise DataError(
            f"{code} has over {MAX_COLUMNS:,} levels, as an identifier does. Leave it out of "
            "the formula."
        )
    _refuse_identifier(code, counts, trials, text)
    levels = tuple(counts)
    if dtype.kind in "iu" and expression.bare_factor:
        levels = tuple(map(int, levels))  # gaps made floats of them
    findings = label_findings(code, levels) if len(levels) <= MAX_COLUMNS else []
    if len(levels) == 1:
        findings.append(ONE_LEVEL(code=code, level=shown(levels[0])))
    return Factor(expression, levels, 1, seen.rowwise), findings


def make_design(formula: Formula, every: Mapping[str, Factor], seen: Mapping[str, Seen]) -> Design:
    factors = {code: every[code] for code in formula.codes}
    contrasts = {code: seen[code].contrast for code in factors}
    design = Design(factors, code_terms(formula.terms, factors, contrasts), formula.text)
    if not design.names:
        raise DataError(f"The formula {formula.text!r} has no terms to estimate.")
    return design
