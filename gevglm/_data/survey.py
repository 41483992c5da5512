"""What must be known of all partitions before any can be encoded: levels, above all."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from .._common.errors import DataError
from .._formula.columns import joined, level_counts, merged_levels
from .._formula.expression import (
    Columns,
    Expression,
    Levels,
    Value,
    take_columns,
    take_value,
    undefined,
)
from .._formula.limits import MAX_COLUMNS
from .._formula.rowwise import agrees, follows_order, is_rowwise, telling_rows
from .._solver.blocks import Sums
from .assemble import check_infinite
from .usable import Usable

_MOST_PROBES = 64


class ByName(dict[Any, Any]):
    """Adds entry by entry, over the names of either side."""

    def __add__(self, other: "ByName") -> "ByName":
        both = {name: self[name] + value for name, value in other.items() if name in self}
        return ByName({**self, **other, **both})


@dataclass(frozen=True)
class RowLabels:
    """The first few labels of some rows, and how many they are: all that `named_rows` reads."""

    first: list[Any]
    count: int

    def __add__(self, other: "RowLabels") -> "RowLabels":
        return RowLabels((self.first + other.first)[:6], self.count + other.count)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, places: slice) -> list[Any]:
        return self.first[places]


def losses(rows: Usable) -> Sums:
    """Count a frame's rows and its usable ones, with the gaps and the undefined values."""
    labels = {code: RowLabels(list(own[:6]), len(own)) for code, own in rows.undefined.items()}
    return len(rows.source.frame), len(rows), rows.gaps, ByName(labels)


@dataclass(frozen=True)
class Tally:
    """Counts of values. Their sum stops growing where no design could hold them."""

    counts: dict[Any, int]
    #: All the categories, used or not, in their order.
    levels: list[Any]
    overflowed: bool = False

    def __add__(self, other: "Tally") -> "Tally":
        counts = Counter(self.counts) + Counter(other.counts)
        if self.overflowed or other.overflowed or len(counts) > MAX_COLUMNS:
            return Tally(dict(counts.most_common(MAX_COLUMNS)), [], True)
        levels = merged_levels(self.levels, other.levels)
        return Tally({level: counts[level] for level in levels if level in counts}, levels)


@dataclass(frozen=True)
class Seen:
    """One factor: its width as numbers, or its levels as labels."""

    expression: Expression
    width: int
    rowwise: bool
    #: A few rows of some partitions, with the values that the factor had there.
    probes: list[tuple[Columns, Value]]
    tally: Tally | None = None
    #: What ``C()`` was told.
    contrast: Any = None
    #: Whether it reads neighbouring rows, as ``x.shift()`` does.
    sequential: bool = False

    @classmethod
    def of(cls, expression: Expression, rows: Usable) -> "Seen":
        code, value, probes = expression.code, rows.value(expression), []
        if expression.stateful and undefined(value).any():
            raise DataError(
                f"{code} is undefined in {rows.source.named(undefined(value))}. Its argument is "
                "constant, or is missing or infinite in some row."
            )
        if not expression.elementwise:
            own = {name: rows.columns[name] for name in expression.columns}
            some = telling_rows(own)
            probes = [(take_columns(own, some), take_value(value, some))]
        rowwise = is_rowwise(expression, rows.columns, value)
        sequential = not rowwise and follows_order(expression, rows.columns)
        if isinstance(value, Levels):
            tally = Tally(level_counts(value.values), value.values.categories.tolist())
            return cls(expression, 1, rowwise, probes, tally, value.contrast, sequential)
        check_infinite(code, value, rows.source)
        return cls(expression, value.shape[1], rowwise, probes, sequential=sequential)

    def __add__(self, other: "Seen") -> "Seen":
        if (self.tally is None) != (other.tally is None):
            raise DataError(
                f"{self.expression.code} is numeric in some partitions and holds labels in "
                "others. Give it one type, with astype."
            )
        probes = self.probes + other.probes
        return replace(
            self,
            rowwise=self.rowwise and other.rowwise and self.width == other.width,
            probes=probes if len(probes) <= _MOST_PROBES else probes[::2],
            tally=self.tally and other.tally and self.tally + other.tally,
        )

    @property
    def size(self) -> int:
        return self.width if self.tally is None else len(self.tally.counts)

    def holds_across_partitions(self) -> bool:
        """Pool the probes: within a partition of one year, ``year - year.mean()`` looks rowwise."""
        if not (self.rowwise and self.probes):
            return self.rowwise
        columns, values = zip(*self.probes, strict=True)
        pooled = {name: reduce(joined, (own[name] for own in columns)) for name in columns[0]}
        if self.tally is None:
            return agrees(self.expression, pooled, np.vstack(values))
        labels = reduce(joined, (pd.Series(value.values) for value in values))
        return agrees(self.expression, pooled, Levels(labels.array))
