"""A sample whose rows stay in the partitions of a Dask frame."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from ..._common.arrays import Array
from ..._common.errors import DataError
from ..._common.words import listing, shown
from ..._formula.design import Design
from ..._formula.expression import Columns
from ..._solver.blocks import Sums, Totals, block_totals
from ..._solver.outliers import column_range
from .. import assemble
from ..sample import About, Cells, MemorySample, Part, Sample, row_digest
from ..source import Source
from .keys import KeyTable
from .partitions import Partitions, changed
from .progress import progress
from .reading import Usable
from .rows import BlockReader, Chunk, ChunkReader, PartitionRows, checked_sum

#: The scores of each cell are summed, and these sums may hold this many numbers.
MAX_CELL_NUMBERS = 5_000_000


@dataclass(frozen=True)
class _Extent:
    limits: Array

    def __add__(self, other: "_Extent") -> "_Extent":
        return _Extent(column_range(np.vstack([self.limits, other.limits])))


def _starts(sizes: Iterable[tuple[int, int]]) -> dict[int, int]:
    numbers, counts = zip(*sizes, strict=True)
    return dict(zip(numbers, accumulate(counts, initial=0), strict=False))


@dataclass(frozen=True)
class Census:
    """What one pass over the coded rows tells, before any scaling of sampling weights."""

    mark: Array
    starts: dict[int, int]
    extent: Array
    totals: Totals
    event_rows: int
    fractional: int


def take_census(partitions: Partitions, reader: ChunkReader) -> Census:
    def count(chunk: Chunk) -> Sums:
        part, rows, design = chunk.part, chunk.rows, reader.design
        extent, block = column_range(part.x), part.block()
        kept = np.arange(len(rows.source)) if rows.source.kept is None else rows.source.kept
        own = Source(rows.source.frame, kept[chunk.places])
        assemble.check_finite(part.x, extent, design.names, own)
        return (
            [] if chunk.places.start else [(rows.number, len(rows.source))],
            _Extent(extent),
            len(block.events),
            assemble.fractional_counts(part),
            *block_totals(block),
        )

    mark, sizes, extent, event_rows, fractional, *totals = partitions.sum(reader, count)
    return Census(mark, _starts(sizes), extent.limits, Totals(*totals), event_rows, fractional)


def header(data: Any) -> Source:
    """Return the frame's columns, dtypes and index, without rows."""
    return Source(make_meta(data))


@dataclass
class PartitionSample(Sample):
    about: About
    extent: Array
    partitions: Partitions
    reader: ChunkReader
    census: Census
    #: For each choice of keys: partitions that hold them too, their starts and the table.
    _keyed: dict[tuple[str, ...], tuple[Partitions, dict[int, int], KeyTable]] = field(
        default_factory=dict
    )

    def progress(self, label: str) -> AbstractContextManager[object]:
        return progress(label)

    @cached_property
    def _rows(self) -> PartitionRows:
        census, totals = self.census, self.census.totals
        if (factors := self.reader.outcome_factors) is not None:
            events = totals.event_weight * factors[1]
            others = (totals.weight - totals.event_weight) * factors[0]
            totals = replace(totals, weight=events + others, event_weight=events)
        reader = BlockReader(self.reader, census.starts)
        return PartitionRows(
            self.partitions, reader, census.mark, known_totals=totals, event_rows=census.event_rows
        )

    def rows(self, cells: Cells | None = None) -> PartitionRows:
        if cells is None:
            return self._rows
        assert cells.keys is not None
        partitions, starts, _ = self._keyed_by(tuple(cells.keys.columns), "keys")
        reader = BlockReader(self.reader, starts, cells)
        return PartitionRows(
            partitions, reader, self.census.mark, self._rows, known_totals=self._rows.totals
        )

    def _sum(self, function: Callable[[Chunk], Sums]) -> Sums:
        return checked_sum(self.partitions, self.reader, function, self.census.mark)

    def sum(self, function: Callable[[Part, Columns], Sums]) -> Sums:
        return self._sum(lambda chunk: function(chunk.part, chunk.variables))

    def _keyed_by(
        self, names: tuple[str, ...], role: str
    ) -> tuple[Partitions, dict[int, int], KeyTable]:
        if names in self._keyed:
            return self._keyed[names]
        partitions = self.partitions.with_columns(names)
        limit = MAX_CELL_NUMBERS // (len(self.about.design.names) + 1)

        def distinct(rows: Usable) -> Sums:
            return [(rows.number, len(rows.source))], KeyTable.of(rows.source, names, role, limit)

        count, sizes, table = partitions.sum(self.reader.frames, distinct)
        if count != self.about.rows:
            raise changed()
        if table.keys is None:
            what = "combinations" if len(names) > 1 else "values"
            raise DataError(
                f"There are over {limit:,} distinct {what} of {listing(names)}. A sum for each "
                "comes close to needing all rows in one place, so with this design a Dask frame "
                f"allows no more. Use coarser {role}, or pass a pandas frame."
            )
        self._keyed[names] = partitions, _starts(sizes), table
        return self._keyed[names]

    def keys(self, given: Any, role: str) -> list[tuple[str, pd.Series]]:
        names = tuple(given) if isinstance(given, list | tuple) else (given,)
        if not all(isinstance(name, str) for name in names):
            raise DataError(
                f"With a Dask frame, give {role} by the names of columns: a value for each row "
                "would need all rows in one place."
            )
        if not names:
            return []
        for name in names:
            header(self.partitions.data).column(name, f" for {role}")
        table = self._keyed_by(names, role)[2]
        return [(name, table.column(j, name)) for j, name in enumerate(names)]

    def cells(self, keys: list[tuple[str, pd.Series]], codes: Array) -> Cells:
        names = tuple(name for name, _ in keys)
        table = self._keyed[names][2].keys
        assert table is not None
        return Cells(codes, table.set_axis(list(names), axis=1))

    def named(self, rows: Any) -> str:
        positions = np.array(list(dict.fromkeys(rows)), dtype=np.int64)
        numbers, starts = np.array(list(self.census.starts.items())).T
        which = np.searchsorted(starts, positions[:6], side="right") - 1
        homes, places = numbers[which].tolist(), (positions[:6] - starts[which]).tolist()
        wanted = sorted(set(homes))

        def labels(usable: Usable) -> Sums:
            own = [i for i, home in enumerate(homes) if home == wanted[usable.number]]
            if max(places[i] for i in own) >= len(usable.source):
                raise changed()
            return ([(i, usable.source.index[places[i]]) for i in own],)

        found = dict(self.partitions.only(wanted).sum(self.reader.frames, labels)[1])
        # Without known divisions, as from files, labels start again in each partition.
        unique = self.partitions.data.known_divisions
        names = [
            shown(found[i]) + ("" if unique else f" of partition {home}")
            for i, home in enumerate(homes)
        ]
        names += [""] * (len(positions) - len(names))
        return f"row{'' if len(names) == 1 else 's'} {listing(names)}"

    def with_design(self, design: Design) -> "PartitionSample":
        reader = replace(self.reader, design=design)
        (extent,) = checked_sum(
            self.partitions,
            reader,
            lambda chunk: (_Extent(column_range(chunk.part.x)),),
            self.census.mark,
        )
        about = replace(self.about, design=design)
        return replace(self, about=about, extent=extent.limits, reader=reader)

    @cached_property
    def _identity(self) -> str:
        (digest,) = self._sum(
            lambda chunk: (row_digest(chunk.rows.source.index[chunk.places], chunk.part),)
        )
        return f"{digest % 2**64:x}"

    def identity(self) -> str:
        return self._identity

    def in_memory(self, purpose: str) -> MemorySample:
        raise DataError(
            f"{purpose} needs all rows in one place, and those of a Dask frame are never "
            "collected. If they fit in memory, make the model from data.compute()."
        )
