"""Partitions as a source of blocks. The design is built a block at a time, in every pass."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._common.arrays import Array
from ..._formula.design import Design
from ..._solver.blocks import Block, Item, MemoryRows, Result, Rows, Sums, Totals, block_rows
from .. import assemble
from ..response import Response
from ..sample import Cells, Part
from .keys import cells_of
from .partitions import Partitions, changed, together
from .reading import FrameReader, Usable

#: The pilot holds about this many numbers of the design at most.
PILOT_NUMBERS = 6_000_000
_PILOT_ROWS = 20_000
_CHUNK_NUMBERS = 2_000_000


@dataclass(frozen=True)
class Chunk:
    """Consecutive usable rows of one partition."""

    part: Part
    rows: Usable
    places: slice

    @property
    def variables(self) -> dict[str, pd.Series]:
        columns = self.rows.columns.items()
        return {name: column.iloc[self.places].reset_index(drop=True) for name, column in columns}


def _mark(part: Part, encoded: Iterable[Array]) -> Array:
    """Sum each input, over all rows and over the events, with its squares for a scale."""
    extras = part.offset, part.effort, part.count, part.importance
    given = [values for values in extras if values is not None]
    columns = [np.ones(len(part.y)), *given]
    columns += [column for values in encoded for column in values.reshape(len(values), -1).T]
    floats = (np.asarray(column, dtype=float) for column in columns)
    return np.array([(column.sum(), column @ part.y, column @ column) for column in floats])


def same_mark(first: Array, second: Array) -> bool:
    """Compare up to rounding, since a shuffle may give the same rows in another order."""
    room = 1e-12 * np.sqrt(first[0, 0] * first[:, 2:])
    return first.shape == second.shape and bool((np.abs(first - second)[:, :2] <= room).all())


@dataclass(frozen=True)
class ChunkReader:
    frames: FrameReader
    design: Design
    response: Response
    outcome_factors: tuple[float, float] | None = None

    def chunks(self, rows: Usable, size: int) -> tuple[Array | None, Iterator[Chunk]]:
        count, design = len(rows.source), self.design
        if not count:
            return None, iter(())
        encoded = {code: f.encode(rows.values[code]) for code, f in design.factors.items()}
        blank = np.empty((count, 0))
        whole = assemble.make_part(blank, rows.left, self.response, rows.extras, rows.source)

        def chunk(places: slice) -> Chunk:
            y = whole.y[places]
            x = design.fill({code: v[places] for code, v in encoded.items()}, len(y), design.terms)
            part = replace(whole.take(places), x=x, outcome_factors=self.outcome_factors)
            return Chunk(part, rows, places)

        pieces = (chunk(slice(start, start + size)) for start in range(0, count, size))
        return _mark(whole, encoded.values()), pieces

    def read(self, frame: pd.DataFrame, number: int) -> tuple[Array | None, Iterator[Chunk]]:
        size = max(2048, _CHUNK_NUMBERS // len(self.design.names))
        return self.chunks(self.frames.usable(frame, number), size)


@dataclass(frozen=True)
class BlockReader:
    chunks: ChunkReader
    #: The position in the sample of the first row of each partition that has any.
    starts: Mapping[int, int]
    cells: Cells | None = None
    steps: tuple[Callable[[Block], Block], ...] = ()

    def read(self, frame: pd.DataFrame, number: int) -> tuple[Array | None, Iterator[Block]]:
        rows, cell = self.chunks.frames.usable(frame, number), None
        if len(rows.source) and number not in self.starts:
            raise changed()
        if len(rows.source) and self.cells is not None:
            cell = cells_of(rows.source, self.cells.keys, self.cells.codes)
        size = block_rows(len(self.chunks.design.names))
        mark, chunks = self.chunks.chunks(rows, size)

        def block(chunk: Chunk) -> Block:
            first_row = self.starts[number] + chunk.places.start
            made = chunk.part.block(None if cell is None else cell[chunk.places], first_row)
            for step in self.steps:
                made = step(made)
            return made

        return mark, map(block, chunks)


def checked_sum(
    partitions: Partitions, reader: Any, function: Callable[[Any], Sums], mark: Array
) -> Sums:
    """Make a pass, and refuse its sums unless it saw the rows that were checked."""
    found, *sums = partitions.sum(reader, function)
    if not same_mark(mark, found):
        raise changed()
    return tuple(sums)


@dataclass(eq=False)
class PartitionRows(Rows):
    partitions: Partitions
    reader: BlockReader
    mark: Array
    #: The rows from which these were derived, and by which function, if any.
    parent: "PartitionRows | None" = field(default=None, repr=False)
    step: Callable[[Block], Block] | None = None
    known_totals: Totals | None = None
    event_rows: int = 0

    shares_passes = True

    def sum(self, function: Callable[[Block], Sums]) -> Sums:
        return checked_sum(self.partitions, self.reader, function, self.mark)

    def map(self, function: Callable[[Block], Block]) -> "PartitionRows":
        reader = replace(self.reader, steps=(*self.reader.steps, function))
        return PartitionRows(self.partitions, reader, self.mark, self, function)

    def each(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return together(task, items)

    @cached_property
    def totals(self) -> Totals:
        return self.known_totals or super().totals

    @cached_property
    def pilot(self) -> Rows | None:
        """A subsample of bounded size, held by the client. No estimate is taken from it."""
        if self.parent is not None:
            pilot = self.parent.pilot
            return pilot if pilot is None or self.step is None else pilot.map(self.step)
        rows, width = self.totals.rows, len(self.reader.chunks.design.names)
        wanted = max(_PILOT_ROWS, 100 * width)
        size = min(max(wanted, rows // 25), PILOT_NUMBERS / 1.5 / width)
        if rows < 4 * min(wanted, size) or size < 10 * width:
            return None
        counts = np.maximum([rows - self.event_rows, self.event_rows], 1)
        shares = np.minimum(np.array([size, size / 2]) / counts, 1.0)

        def thin(block: Block) -> Sums:
            share = shares[block.y.astype(int)]
            kept = np.flatnonzero(np.random.default_rng(block.row[:1]).random(len(share)) < share)
            block = block.take(kept)
            return ([block.replace(importance=block.weighted(1 / share[kept]), count=None)],)

        pilot = MemoryRows.of(MemoryRows(self.sum(thin)[0]).gathered())
        pilot.pilot = None
        return pilot
