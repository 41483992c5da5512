"""Tables that print, render in notebooks and export."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..._common.files import write_whole
from . import to_csv, to_html, to_latex, to_text
from .document import Document, check_suffix
from .table import Table


class SummaryTable(Table):
    """One table of a summary, with the methods of statsmodels' ``SimpleTable``."""

    @property
    def data(self) -> list[list[str]]:
        """The header, if there is one, and the rows, as lists of strings."""
        return [self.pad(row) for row in (self.header, *self.rows) if row]

    def as_text(self) -> str:
        """Return the table and its notes as plain text."""
        return to_text.render(self)

    def as_html(self) -> str:
        """Return the cells as a bare table, which ``pandas.read_html`` reads."""
        with pd.option_context("display.max_colwidth", None):
            return str(self.to_frame().to_html(index=False, header=bool(self.header)))

    def as_csv(self) -> str:
        """Return the cells as CSV, guarded as in `Summary.as_csv`."""
        return to_csv.render(replace(self, title="", notes=()))

    def as_latex_tabular(self) -> str:
        """Return a ``tabular`` with the notes, to put in a float. It needs array and booktabs."""
        return to_latex.tabular(self)

    __str__ = as_text

    def _repr_html_(self) -> str:
        return to_html.fragment([self])


class Summary:
    """Tables of results, as text, HTML, LaTeX or CSV.

    Printing a summary shows the text, and a notebook shows the HTML. Names and labels stay
    text in every format, whatever characters they hold. Advice on what to type next is shown as
    text and in notebooks, and left out of LaTeX, CSV and saved files.

    Parameters
    ----------
    tables : sequence of Table
        The tables, in the order in which they are shown.

    Attributes
    ----------
    tables : list of Table
        The same tables. Each has ``data`` and ``to_frame()``, which give its cells as strings, and
        ``as_text``, ``as_html``, ``as_csv`` and ``as_latex_tabular``.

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
        self.tables: list[Any] = [SummaryTable(**vars(table)) for table in tables]

    def as_text(self) -> str:
        """Return plain text of at most 100 columns, with symbols such as ξ spelled in ASCII."""
        return "\n\n".join(map(to_text.render, self._tables))

    def as_html(self) -> str:
        """Return an HTML fragment, whose styles apply to its own tables alone."""
        return to_html.fragment(self._tables)

    def as_latex(self, label: str | None = None) -> str:
        r"""Return a fragment to ``\input``, which needs array, booktabs and longtable.

        The tables fit the text width and break across pages, so they belong outside floats.
        Save the fragment as UTF-8. pdfLaTeX shows a character that it cannot set by its code,
        as in ``[U+4E2D]``; XeLaTeX and LuaLaTeX keep the character. `label` is for ``\ref``; a
        second table gets it with ``-2`` added.
        """
        return to_latex.fragment(self._tables, label)

    def as_csv(self) -> str:
        """Return CSV, with an empty line between tables.

        An apostrophe precedes any cell that a spreadsheet would take for a formula, such as
        ``=cost`` or ``-0.954***``, or for a negative amount, such as ``(0.314)``. Plain numbers
        stay numbers, without thousands separators. A formula after a semicolon is guarded too.
        """
        return "\n".join(map(to_csv.render, self._tables))

    def save(
        self, path: str | os.PathLike[str], *, fragment: bool = False, label: str | None = None
    ) -> Path:
        r"""Write the tables as a whole document: ``.docx``, ``.html`` or ``.tex``.

        With `fragment`, write ``as_latex(label)`` instead, for a paper to ``\input``. An older
        file is replaced only by a complete one.
        """
        if not fragment and label is None:
            return Document("", self._tables).save(path)
        if not fragment or check_suffix(path) != ".tex":
            raise ValueError("A LaTeX fragment, and its label, need fragment=True and a .tex file.")
        target = Path(path).expanduser()
        write_whole(target, self.as_latex(label).encode())
        return target

    def __str__(self) -> str:
        return self.as_text()

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
