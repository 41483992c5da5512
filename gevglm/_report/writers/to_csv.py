"""Tables as CSV that a spreadsheet reads as it is written."""

import csv
import io
import re

from .cells import tidy
from .table import Table

_PLAIN = re.compile(r"-?\d+(,\d{3})*(\.\d+)?(e[-+]?\d+)?%?")
# Spreadsheets run the first kind as formulas, and read "(0.314)" as an accountant's -0.314.
_MISREAD = re.compile(r"\s*([=+\-@＝＋－＠]|\([-+]?[\d.,]+(e[-+]?\d+)?%?\)\s*$)")
# Where semicolons separate, a spreadsheet starts a cell after each. Tabs are gone by then.
_FORMULA_INSIDE = re.compile(r""";(?=[\s"]*[=+\-@＝＋－＠])""")


def render(table: Table) -> str:
    """Return the title, header, headings, rows and notes, as records of equal length."""
    table = tidy(table)
    rows = [[table.title]] if table.title else []
    if table.header:
        rows.append(list(table.header))
    for section in table.sections:
        if section.heading:
            rows.append([section.heading])
        rows += [[row[0], *map(_ungroup, row[1:])] for row in section.rows]
    rows += [[note] for note in table.notes]

    buffer, width = io.StringIO(), table.n_columns
    csv.writer(buffer, lineterminator="\n").writerows(
        [*map(_guard, row), *[""] * (width - len(row))] for row in rows
    )
    return buffer.getvalue()


def _ungroup(cell: str) -> str:
    # Much of the world reads "6,327" as a little over six.
    return cell.replace(",", "") if _PLAIN.fullmatch(cell) else cell


def _guard(cell: str) -> str:
    cell = _FORMULA_INSIDE.sub(";'", cell)
    return f"'{cell}" if _MISREAD.match(cell) and not _PLAIN.fullmatch(cell) else cell
