"""The options that summaries share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from ..._common.arguments import checked_alpha, flag, one_of, whole_number
from ..._formula.design import Design
from ..._inference.coefficients import SCALES
from ..notes import NAMES, UNITS
from ..writers.cells import is_numeric
from ..writers.summary import Summary
from ..writers.table import Section, Table
from ..writers.text import Advised
from .labels import Labeller

Notes = bool | str | Sequence[str | bool]

STATISTICS = (
    *("xi", "rows", "nobs", "events", "dropped", "remaining", "clusters", "imputations"),
    *("llf", "aic", "aicc", "bic", "gic", "loss", "brier", "dispersion", "impossible"),
)


@dataclass(frozen=True)
class Options:
    """What a table of coefficients shows, checked; `gevglm.table` describes each."""

    alpha: float = 0.05
    scale: str = "link"
    omit: tuple[str, ...] = ()
    digits: int = 3
    #: From the level of one star to that of the most.
    stars: tuple[float, ...] = (0.05, 0.01, 0.001)
    #: Keys of `NAMES`, and "xi"; None leaves the choice to the table.
    statistics: tuple[str, ...] | None = None
    effects: bool = True
    intervals: bool | None = None
    #: Whether the notes hold every finding, or only the warnings.
    findings: bool = True

    @classmethod
    def of(
        cls,
        alpha: Any,
        scale: Any,
        omit: Any,
        digits: Any,
        stars: Any,
        statistics: Any,
        effects: Any,
        intervals: Any = None,
    ) -> "Options":
        return cls(
            checked_alpha(alpha),
            one_of("scale", scale, SCALES),
            _several(omit),
            whole_number("digits", digits, 0),
            _star_levels(stars),
            None if statistics is None else _statistics(_several(statistics)),
            bool(effects),
            None if intervals is None else flag("intervals", intervals),
        )

    def starred(self, pvalue: float) -> str:
        return "*" * sum(bool(pvalue < level) for level in self.stars)

    @property
    def star_note(self) -> str:
        levels = (f"{'*' * (k + 1)} p < {level:g}" for k, level in enumerate(self.stars))
        return ", ".join(levels) + "." * bool(self.stars)


def _several(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _star_levels(stars: Any) -> tuple[float, ...]:
    if stars is None or (isinstance(stars, int | np.bool_) and stars in (0, 1)):
        return Options.stars if stars else ()
    levels = _several(stars)
    if not all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels):
        raise ValueError(
            f"stars must be True, False or levels between 0 and 1, such as [0.1, 0.05, 0.01]; got "
            f"{stars!r}."
        )
    return tuple(sorted(set(map(float, levels)), reverse=True))


def _statistics(names: Iterable[Any]) -> tuple[str, ...]:
    printed = {NAMES[key]: key for key in STATISTICS if key in NAMES} | {"N": "nobs", "ξ": "xi"}
    keys = (one_of("statistics", printed.get(name, name), STATISTICS) for name in names)
    return tuple({each: 0 for key in keys for each in (UNITS if key == "clusters" else [key])})


def relabelled(table: Table, label: Labeller) -> Table:
    def cells(row: Sequence[str]) -> list[str]:
        return [cell if k and is_numeric(cell) else label(cell) for k, cell in enumerate(row)]

    sections = [Section(list(map(cells, s.rows)), label(s.heading)) for s in table.sections]
    notes = [
        Advised(label.within(note.message), note.advice) if isinstance(note, Advised) else note
        for note in table.notes
    ]
    header = list(map(label, table.header))
    return Table(label(table.title), header, sections, notes, table.prose)


def presented(
    tables: Sequence[Table],
    designs: Sequence[Design] | Labeller = (),
    *,
    title: str | None = None,
    labels: Mapping[Any, Any] | None = None,
    notes: Notes = True,
) -> Summary:
    """Give tables the user's labels, and the first of them the user's title and notes."""
    label = designs if isinstance(designs, Labeller) else Labeller(labels, designs)
    wanted = _several(notes)
    if not all(isinstance(note, str | bool) for note in wanted):
        raise TypeError(f"notes must be True, False, a text or a list of texts, not {notes!r}.")

    shown: list[Table] = []
    for table in (relabelled(table, label) for table in tables):
        own: list[str] = []
        for note in wanted:
            own += table.notes if note is True else [note] if note and not shown else []
        shown.append(replace(table, title=title if title and not shown else table.title, notes=own))
    label.warn_of_typos()
    return Summary(shown)
