"""One partition, read by the rules for a frame in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ..._common.arrays import Array
from ..._formula.expression import Columns, Expression, Formula, Levels
from .. import assemble
from ..from_formula import Reading, Value, take_columns, undefined
from ..source import Source
from ..weights import Extras


def take_value(value: Value, rows: Array | slice) -> Value:
    return replace(value, values=value.values[rows]) if isinstance(value, Levels) else value[rows]


@dataclass(frozen=True)
class Usable:
    """The rows of a partition that every formula can use. There may be none."""

    number: int
    source: Source
    columns: Columns
    extras: dict[str, Array]
    #: Each factor but the transforms that are still to be learnt; empty if there are no rows.
    values: dict[str, Value] = field(default_factory=dict)
    left: list[pd.Series] = field(default_factory=list)
    #: Among all rows of the partition, how many lack each column.
    gaps: dict[str, int] = field(default_factory=dict)
    #: Labels of the rows on which a factor was undefined.
    undefined: dict[str, pd.Index] = field(default_factory=dict)

    def take(self, rows: Array | None) -> "Usable":
        if rows is None:
            return self
        kept = self.source.kept
        return replace(
            self,
            source=Source(self.source.frame, rows if kept is None else kept[rows]),
            columns=take_columns(self.columns, rows),
            extras={role: values[rows] for role, values in self.extras.items()},
            values={code: take_value(value, rows) for code, value in self.values.items()},
            left=[column.iloc[rows] for column in self.left],
        )

    def without(self, gaps: Mapping[str, Array], empty: Array, extras: Extras) -> "Usable":
        counts = {name: int(np.count_nonzero(mask)) for name, mask in gaps.items()}
        counted = replace(self, gaps=self.gaps | {name: n for name, n in counts.items() if n})
        refused = extras.missing == "raise" and any(counts.values())
        if not refused and np.logical_or.reduce([empty, *gaps.values()]).all():
            return counted.take(np.empty(0, dtype=int))  # an error only if true of every partition
        return counted.take(assemble.keep_rows(self.source, gaps, empty, extras))


@dataclass(frozen=True)
class FrameReader:
    #: Any one of the formulas, which share their response.
    formula: Formula
    expressions: dict[str, Expression]
    extras: Extras

    def complete(self, frame: pd.DataFrame, number: int) -> Usable:
        """Return the rows in which no column is missing, before any factor is evaluated."""
        reading = Reading(Source(frame), self.expressions, self.extras)
        rows = Usable(number, reading.source, reading.columns, reading.extra_values)
        return rows.without(reading.gaps, np.zeros(len(frame), dtype=bool), self.extras)

    def evaluated(self, rows: Usable) -> Usable:
        if not len(rows.source):
            return rows
        plain = {code: e for code, e in self.expressions.items() if not e.stateful}
        values = {code: expression.evaluate(rows.columns) for code, expression in plain.items()}
        gaps = {code: undefined(values[code]) for code, e in plain.items() if not e.bare}
        left = Reading(rows.source, self.expressions, self.extras).left(self.formula, values)
        labels = {code: rows.source.index[mask] for code, mask in gaps.items() if mask.any()}
        rows = replace(rows, values=values, left=left, undefined=labels)
        empty = assemble.empty_rows(left, rows.extras, self.extras.event, rows.source)
        rows = rows.without(gaps, empty, self.extras)
        if not len(rows.source):
            return replace(rows, values={})
        learnt = {code: e for code, e in self.expressions.items() if e.learnt}
        values = {code: expression.evaluate(rows.columns) for code, expression in learnt.items()}
        return replace(rows, values=rows.values | values)

    def usable(self, frame: pd.DataFrame, number: int) -> Usable:
        return self.evaluated(self.complete(frame, number))

    def read(self, frame: pd.DataFrame, number: int) -> tuple[int, list[Usable]]:
        rows = self.usable(frame, number)
        return len(rows.source), [rows] if len(rows.source) else []
