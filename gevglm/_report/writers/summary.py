"""Tables that print, render in notebooks and export."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import to_csv, to_html, to_latex, to_text
from .document import Document
from .table import Table


class Summary:
    """Tables of results, as text, HTML, LaTeX or CSV.

    Printing a summary shows the text, and a notebook shows the HTML. Names and labels stay
    text in every format, whatever characters they hold.

    Parameters
    ----------
    tables : sequence of Table
        The tables, in the order in which they are shown.

    Attributes
    ----------
    tables : list of Table
        The same tables. Each has ``to_frame()``, which gives its cells as strings.

    Examples
    --------
    >>> from gevglm._report.writers.table import Section, Table
    >>> rows = [["Oil", "0.858**"], ["", "(0.279)"], ["ξ", "-0.25"]]
    >>> Summary([Table("Onset", ["", "GEV-FY"], [Section(rows)])])
    Onset
    ===============
            GEV-FY
    ---------------
    Oil     0.858**
           (0.279)
    xi     -0.25
    ===============
    """

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables = list(tables)
        self.tables: list[Any] = list(tables)

    def as_text(self) -> str:
        """Return plain text of at most 100 columns, with symbols such as ξ spelled in ASCII."""
        return "\n\n".join(map(to_text.render, self._tables))

    def as_html(self) -> str:
        """Return an HTML fragment, whose styles apply to its own tables alone."""
        return to_html.fragment(self._tables)

    def as_latex(self) -> str:
        r"""Return a fragment to ``\input``, which needs array, booktabs and longtable.

        The tables fit the text width and break across pages, so they belong outside floats.
        Save the fragment as UTF-8. pdfLaTeX shows a character that it cannot set by its code,
        as in ``[U+4E2D]``; XeLaTeX and LuaLaTeX keep the character.
        """
        return to_latex.fragment(self._tables)

    def as_csv(self) -> str:
        """Return CSV, with an empty line between tables.

        An apostrophe precedes any cell that a spreadsheet would take for a formula, such as
        ``=cost`` or ``-0.954***``, or for a negative amount, such as ``(0.314)``. Plain numbers
        stay numbers, without thousands separators.
        """
        return "\n".join(map(to_csv.render, self._tables))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the tables as a whole document: ``.docx``, ``.html`` or ``.tex``."""
        return Document("", self._tables).save(path)

    def __str__(self) -> str:
        return self.as_text()

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
