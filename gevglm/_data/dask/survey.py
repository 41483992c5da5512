"""What must be known of all partitions before any of them can be coded: levels, above all."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._common.errors import DataError
from ..._common.words import named_rows
from ..._formula.columns import categorical, level_counts, plain
from ..._formula.expression import Columns, Expression, Levels
from ..._formula.limits import MAX_COLUMNS
from ..._solver.blocks import Sums
from .. import assemble
from ..from_formula import Value, is_rowwise, take_columns, undefined
from ..response import value_counts
from .partitions import Partitions
from .reading import FrameReader, Usable, take_value

_MOST_PROBES = 64


@dataclass(frozen=True)
class RowLabels:
    """The first few labels of some rows, and how many they are: all that `named_rows` reads."""

    first: list[Any]
    count: int

    @classmethod
    def of(cls, index: pd.Index) -> "RowLabels":
        return cls(list(index[:6]), len(index))

    def __add__(self, other: "RowLabels") -> "RowLabels":
        return RowLabels((self.first + other.first)[:6], self.count + other.count)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, places: slice) -> list[Any]:
        return self.first[places]

    def __str__(self) -> str:
        return named_rows(self)


class ByName(dict[str, Any]):
    """Adds entry by entry, over the names of either side."""

    def __add__(self, other: "ByName") -> "ByName":
        both = {name: self[name] + value for name, value in other.items() if name in self}
        return ByName({**self, **other, **both})


def _sorted(levels: Sequence[Any]) -> list[Any]:
    values = pd.Series(np.fromiter(levels, object, len(levels)))
    return categorical(values, "A factor").categories.tolist()


def own_order(values: pd.Categorical) -> tuple[Any, ...]:
    """Return the categories, used or not, unless they are simply sorted."""
    categories = values.categories.tolist()
    return () if categories == _sorted(categories) else tuple(categories)


def in_order(levels: Collection[Any], order: Sequence[Any]) -> list[Any]:
    """Arrange levels by the partitions' `own_order`s in a row, and sort any others."""
    return [level for level in dict.fromkeys([*order, *_sorted(list(levels))]) if level in levels]


@dataclass(frozen=True)
class Tally:
    """Counts of values, which stop growing where no design could hold them."""

    counts: dict[Any, int]
    order: tuple[Any, ...] = ()
    overflowed: bool = False
    fractions: bool = False  # every value lies between 0 and 1

    @classmethod
    def of(cls, values: pd.Categorical) -> "Tally":
        return cls(level_counts(values), own_order(values)).capped()

    def capped(self) -> "Tally":
        if len(self.counts) <= MAX_COLUMNS:
            return self
        counts = dict(Counter(self.counts).most_common(MAX_COLUMNS))
        return replace(self, counts=counts, order=(), overflowed=True)

    def __add__(self, other: "Tally") -> "Tally":
        counts = Counter(self.counts)
        counts.update(other.counts)
        return Tally(
            dict(counts),
            tuple(dict.fromkeys(self.order + other.order)),
            self.overflowed or other.overflowed,
            self.fractions and other.fractions,
        ).capped()

    @property
    def ordered(self) -> dict[Any, int]:
        return {level: self.counts[level] for level in in_order(self.counts, self.order)}


@dataclass(frozen=True)
class Seen:
    """One factor: the widths that it has as numbers, and its levels as labels."""

    widths: frozenset[int] = frozenset()
    tally: Tally = field(default_factory=lambda: Tally({}))
    #: A value without rows, which carries what ``C()`` was told.
    declaration: Levels | None = None

    @classmethod
    def of(cls, value: Value) -> "Seen":
        if not isinstance(value, Levels):
            return cls(frozenset([value.shape[1]]))
        return cls(frozenset(), Tally.of(value.values), replace(value, values=pd.Categorical([])))

    def __add__(self, other: "Seen") -> "Seen":
        declaration = self.declaration or other.declaration
        return Seen(self.widths | other.widths, self.tally + other.tally, declaration)


def not_rowwise(code: str) -> DataError:
    return DataError(
        f"{code} depends on the other rows of the data, so it needs all rows in one place: "
        "each partition would give it another meaning. Compute it as a column of the Dask "
        "frame first, or use center() or standardize(), which are learnt over all partitions."
    )


def _entries(value: Value) -> Any:
    return np.asarray(value.values, dtype=object) if isinstance(value, Levels) else value


def _same(found: Value, expected: Value) -> bool:
    first, second = _entries(found), _entries(expected)
    if first.shape != second.shape:
        # Missing values alone do not show whether they are numbers or labels.
        return bool(pd.isna(first).all() and pd.isna(second).all())
    if isinstance(found, Levels):
        gaps = pd.isna(first)
        return bool((gaps == pd.isna(second)).all() and (first[~gaps] == second[~gaps]).all())
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-12, equal_nan=True))


def _agrees(expression: Expression, columns: Columns, expected: Value) -> bool:
    try:
        return _same(expression.evaluate(columns), expected)
    except DataError:
        return False


def _check_within(expression: Expression, columns: Columns, value: Value) -> None:
    """Refuse a factor whose value in any row changes with the rows that come with it."""
    own = {name: columns[name] for name in expression.columns}
    rows = np.arange(len(own[expression.columns[0]]))
    pieces = [piece for piece in np.split(rows, [len(rows) // 3]) if len(piece)]
    if not is_rowwise(expression, own, value) or not all(
        _agrees(expression, take_columns(own, piece), take_value(value, piece)) for piece in pieces
    ):
        raise not_rowwise(expression.code)


@dataclass(frozen=True)
class Probes:
    """A few rows of some partitions, with the values that a factor had there.

    Within a partition of one year, ``year - year.mean()`` looks like a function of the row.
    """

    probes: list[tuple[pd.DataFrame, Value]]

    @classmethod
    def of(cls, expression: Expression, rows: Usable, value: Value) -> "Probes":
        names = list(expression.columns)
        gaps = [int(rows.columns[name].isna().argmax()) for name in names]
        some = np.unique([0, len(rows.source) - 1, *gaps])
        raw = pd.DataFrame({name: rows.source.column(name).array[some] for name in names})
        value = take_value(value, some)
        if isinstance(value, Levels):
            value = Levels(value.values.remove_unused_categories())
        return cls([(raw, value)])

    def __add__(self, other: "Probes") -> "Probes":
        both = self.probes + other.probes
        return Probes(both if len(both) <= _MOST_PROBES else both[::2])

    def check(self, expression: Expression) -> None:
        frames = [frame for frame, _ in self.probes]
        pooled = {
            name: plain(pd.concat([frame[name] for frame in frames]), name)
            for name in expression.columns
        }
        value, start = expression.evaluate(pooled), 0
        for frame, own in self.probes:
            if not _same(take_value(value, slice(start, start + len(frame))), own):
                raise not_rowwise(expression.code)
            start += len(frame)


def _response_tally(left: Sequence[pd.Series]) -> Tally:
    if len(left) != 1:
        return Tally({})
    fractions = left[0].dtype.kind in "fi" and bool(left[0].between(0, 1).all())
    return Tally(value_counts(left[0]), fractions=fractions).capped()


@dataclass(frozen=True)
class _Surveyor:
    reader: FrameReader

    def read(self, frame: pd.DataFrame, number: int) -> tuple[int, list[tuple[Usable, Usable]]]:
        complete = self.reader.complete(frame, number)
        return len(frame), [(complete, self.reader.evaluated(complete))]

    def look(self, piece: tuple[Usable, Usable]) -> Sums:
        complete, rows = piece
        seen, probes = ByName(), ByName()
        for code, expression in self.reader.expressions.items():
            # Rows that a factor leaves undefined count too: a lag does that to the first.
            tested = rows if expression.stateful else complete
            known = expression.learnt or not expression.stateful
            if known and len(tested.source) and not _is_a_column(expression):
                value = expression.evaluate(tested.columns)
                _check_within(expression, tested.columns, value)
                probes[code] = Probes.of(expression, tested, value)
        for code, value in rows.values.items():
            _check_defined(self.reader.expressions[code], value, rows, self.reader)
            seen[code] = Seen.of(value)
        labels = ByName({code: RowLabels.of(index) for code, index in rows.undefined.items()})
        response = ByName(tally=_response_tally(rows.left)) if len(rows.source) else ByName()
        return len(rows.source), ByName(rows.gaps), labels, seen, response, probes


def _is_a_column(expression: Expression) -> bool:
    return expression.bare or expression.bare_factor


def _check_defined(expression: Expression, value: Value, rows: Usable, reader: FrameReader) -> None:
    code = expression.code
    if expression.learnt and undefined(value).any():
        raise DataError(
            f"{code} is undefined in {rows.source.named(undefined(value))}. Its argument is "
            "constant, or is missing or infinite in some row."
        )
    if code not in reader.formula.left and not isinstance(value, Levels) and np.isinf(value).any():
        raise assemble.infinite(code, value, np.isinf(value).max(axis=1), rows.source)


class _Unread:
    def read(self, frame: pd.DataFrame, number: int) -> tuple[int, list[pd.DataFrame]]:
        return len(frame), [frame]


def category_dtypes(partitions: Partitions, names: Sequence[str]) -> dict[str, Any]:
    """Find the categories that Dask does not know. Code such as ``size > 'low'`` relies on them."""

    def dtypes(frame: pd.DataFrame) -> Sums:
        columns = {name: categorical(frame[name], name) for name in names}
        tallies = {
            name: Tally(dict.fromkeys(column.categories.tolist(), 1), own_order(column)).capped()
            for name, column in columns.items()
        }
        orders = {n: [tuple(c.categories)] if c.ordered else [] for n, c in columns.items()}
        return ByName(tallies), ByName(orders)

    _, tallies, orders = partitions.sum(_Unread(), dtypes)
    found = {}
    for name in names:
        levels = list(tallies[name].ordered)
        distinct = {order for order in orders[name] if order}
        # Sorted categories merge in one way only; any others must be the same everywhere.
        if tallies[name].overflowed or (tallies[name].order and len(distinct) > 1):
            raise DataError(
                f"The categories of {name} are too many, or their order differs from one "
                "partition to another. Set them, with astype(pandas.CategoricalDtype(...))."
            )
        found[name] = pd.CategoricalDtype(pd.Index(levels, tupleize_cols=False), bool(distinct))
    return found


@dataclass(frozen=True)
class Survey:
    all_rows: int
    rows: int
    undefined: Mapping[str, RowLabels]
    factors: Mapping[str, Seen]
    response: Tally


def survey(partitions: Partitions, reader: FrameReader) -> Survey:
    surveyor = _Surveyor(reader)
    total, rows, gaps, labels, seen, response, probes = partitions.sum(surveyor, surveyor.look)
    for code, probe in probes.items():
        probe.check(reader.expressions[code])
    if not rows:
        raise assemble.no_rows_left(total, gaps)
    for code, factor in seen.items():
        if factor.widths and factor.declaration is not None:
            raise DataError(
                f"{code} is numeric in some partitions and holds labels in others. Give it one "
                "type, with astype."
            )
        if len(factor.widths) > 1:
            raise not_rowwise(code)
    return Survey(total, rows, labels, seen, response["tally"])
