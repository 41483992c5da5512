"""Rows of a problem, seen only through sums over blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, reduce
from math import ceil, prod
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from .._common.arrays import Array, column_range, gram, runs
from .._common.progress import count_pass
from .._common.threads import numerics, on_threads
from .matrices import Compressed, as_quickest, joined

Item = TypeVar("Item")
Result = TypeVar("Result")
Sums = tuple[Any, ...]

_EAGER_CELLS = 4_000_000
_EAGER_SPARSE_CELLS = 2**27
_COMPRESSED_CELLS = 2**24
SUBSAMPLE_ROWS = 20_000


class Covariates(Protocol):
    """What a prediction reads of some rows; see `Block`."""

    @property
    def x(self) -> Array: ...
    @property
    def offset(self) -> Array | None: ...
    @property
    def exposure(self) -> Array | None: ...
    @property
    def codes(self) -> Array | None: ...
    @property
    def loadings(self) -> Array | None: ...


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows with a 0/1 outcome. None stands for the neutral value of a field."""

    x: Array
    y: Array
    row: Array  # position in the sample
    offset: Array | None = None
    count: Array | None = None  # identical, independent observations that a row stands for
    importance: Array | None = None  # sampling or precision weight of each of them
    cell: Array | None = None  # rows of one cell are dependent in the same way
    exposure: Array | None = None
    codes: Array | None = None  # its levels, in the columns of `code_owners`; -1 if unseen
    loadings: Array | None = None  # what multiplies its effect, a column for each grouping
    trials: Array | None = None  # in the row of counts that it was split from
    share: Array | None = None  # of events among those trials

    @cached_property
    def events(self) -> Array:
        return np.flatnonzero(self.y == 1)

    @cached_property
    def weight(self) -> Array | None:
        if self.count is None or self.importance is None:
            return self.importance if self.count is None else self.count
        return self.count * self.importance

    @cached_property
    def cell_index(self) -> tuple[Array, Array]:
        """The cells present, and each row's position among them."""
        assert self.cell is not None
        cells, position = np.unique(self.cell, return_inverse=True)
        return cells, position

    @cached_property
    def code_columns(self) -> Array:
        """The codes, a row a grouping, in the form that indexing and counting need no copy of."""
        return np.ascontiguousarray(np.transpose(self.codes), dtype=np.intp)  # type: ignore[arg-type]

    @cached_property
    def matrix(self) -> Array:
        """`x`, compressed if it came dense and that pays."""
        return as_quickest(self.x)

    def gram(self, weight: Array | None = None) -> Array:
        return gram(self.matrix, weight)

    def total(self, values: Array) -> Array:
        x = self.matrix
        # np.dot lets other threads run meanwhile, but copies an array with gaps.
        return np.dot(values, x) if isinstance(x, np.ndarray) and x.flags.forc else values @ x

    def times(self, coefficients: Array) -> Array:
        return self.matrix @ coefficients

    def predictor(self, beta: Array) -> Array:
        t = self.times(beta)
        return t if self.offset is None else t + self.offset

    def weighted(self, values: Array) -> Array:
        return values if self.weight is None else values * self.weight

    def counted(self, values: Array) -> Array:
        return values if self.count is None else values * self.count

    def take(self, rows: Array | slice) -> "Block":
        parts = (getattr(self, field.name) for field in fields(self))
        return Block(*(None if part is None else part[rows] for part in parts))  # type: ignore[arg-type]

    def thinned(self, shares: Array, seed: Any) -> "Block":
        """Keep a random share of the non-events and of the events, weighted to stand for all."""
        draws = np.random.default_rng(seed).random(len(self.y))
        keep = draws < shares[0]
        keep[self.events] = draws[self.events] < shares[1]
        kept = self.take(np.flatnonzero(keep))
        return kept.replace(importance=kept.weighted(1 / shares[kept.y.astype(int)]), count=None)

    def replace(self, **changes: Any) -> "Block":
        block = Block(**{field.name: getattr(self, field.name) for field in fields(self)} | changes)
        if block.x is self.x and "matrix" in vars(self):
            vars(block)["matrix"] = self.matrix
        return block


@dataclass(frozen=True)
class Totals:
    rows: int
    count: float
    event_count: float
    weight: float
    event_weight: float

    @property
    def rate(self) -> float:
        return self.event_weight / self.weight

    @property
    def rarer(self) -> float:
        """The observations that have the rarer outcome."""
        return min(self.event_count, self.count - self.event_count)


def code_owners(groupings: int, paired: Sequence[int]) -> list[int]:
    """Return the grouping of each column of `Block.codes`.

    Each grouping has one column, in order. Then come the second members of the paired ones.
    """
    return [*range(groupings), *paired]


def block_rows(width: int) -> int:
    """Return how many rows of this width make a block that stays in the cache."""
    return max(2048, min(16_384, 1_000_000 // max(width, 1)))


def block_totals(block: Block) -> Sums:
    rows, events = len(block.y), len(block.events)
    sums = [
        (rows, events) if values is None else (values.sum(), values[block.events].sum())
        for values in (block.count, block.weight)
    ]
    return rows, *sums[0], *sums[1]


def add(left: Sums, right: Sums) -> Sums:
    """Add two blocks' results item by item; lists are thereby joined."""
    return tuple(a + b for a, b in zip(left, right, strict=True))


def sum_on_threads(function: Callable[[Item], Sums], items: Sequence[Item]) -> Sums:
    """Add up what `function` returns for each item, with float warnings off."""

    def run(item: Item) -> Sums:
        with np.errstate(all="ignore"):
            return function(item)

    if len(items) == 1:
        return run(items[0])
    with numerics():
        # Adding in order makes the digits independent of the thread count.
        return reduce(add, on_threads(run, items))


class Rows(ABC):
    """A source of blocks."""

    #: Whether `each` makes its tasks share passes over the data.
    shares_passes = False

    @abstractmethod
    def sum(self, function: Callable[[Block], Sums]) -> Sums:
        """Make one pass, adding up what `function` returns for each block."""

    @abstractmethod
    def map(self, function: Callable[[Block], Block]) -> "Rows":
        """Return these rows with `function` applied to each block."""

    @cached_property
    def subsample(self) -> "Rows | None":
        """A reweighted subsample that gives starting values, if the data are large."""
        return None

    @cached_property
    def shared(self) -> WeakValueDictionary[str, Any]:
        """What the fits to these rows have in common, for as long as one of them holds it."""
        return WeakValueDictionary()

    def each(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Run independent tasks that each make passes over these rows."""
        return [task(item) for item in items]

    @cached_property
    def totals(self) -> Totals:
        return Totals(*self.sum(block_totals))

    @cached_property
    def extent(self) -> Array:
        """The minimum and the maximum of each column."""
        parts = np.array(self.sum(lambda block: ([column_range(block.x)],))[0])
        return np.array([parts[:, 0].min(axis=0), parts[:, 1].max(axis=0)])


class MemoryRows(Rows):
    """Blocks that are views of arrays in memory, summed on threads."""

    def __init__(
        self, blocks: Sequence[Block], steps: Sequence[Callable[[Block], Block]] = ()
    ) -> None:
        self._blocks = blocks
        self._steps = steps

    @classmethod
    def of(cls, block: Block) -> "MemoryRows":
        rows = len(block.y)
        size = block_rows(block.x.shape[1])
        if rows > 4 * size or block.codes is not None:  # fewer turns at the interpreter
            size *= 2
        if isinstance(block.x, Compressed):  # as many as may be made dense at once
            size = max(size, min(32_768, _COMPRESSED_CELLS // block.x.shape[1]))
        if block.codes is not None:  # each block's sums have an entry for every level
            size = max(size, int(block.codes.max(initial=0)))
        if rows <= size:
            return cls([block])
        size = 64 * ceil(rows / 64 / (2 * ceil(rows / size / 2)))  # equal pairs keep threads busy
        return cls([block.take(some) for some in runs(rows, size)])

    def _prepared(self, block: Block) -> Block:
        for step in self._steps:
            block = step(block)
        return block

    def sum(self, function: Callable[[Block], Sums]) -> Sums:
        count_pass()
        return sum_on_threads(lambda block: function(self._prepared(block)), self._blocks)

    def map(self, function: Callable[[Block], Block]) -> "MemoryRows":
        # Compressing a block again in every pass would cost more than compression saves.
        compressed = isinstance(self._blocks[0].matrix, Compressed)
        cells = sum(prod(block.x.shape) for block in self._blocks)
        if cells > (_EAGER_SPARSE_CELLS if compressed else _EAGER_CELLS):
            return MemoryRows(self._blocks, (*self._steps, function))  # no second design
        return MemoryRows(self.sum(lambda block: ([function(block)],))[0])

    def gathered(self) -> Block:
        """Return all rows as one block."""
        (blocks,) = self.sum(lambda block: ([block],))
        return _join(blocks)

    @cached_property
    def subsample(self) -> "MemoryRows | None":
        size = max(SUBSAMPLE_ROWS, 100 * self._blocks[0].x.shape[1])
        if sum(len(block.y) for block in self._blocks) < 4 * size:
            return None
        (events,) = self.sum(lambda block: (len(block.events),))
        size = max(size, self.totals.rows // 25)
        return thin(self.sum, size, self.totals.rows, events)


def thin(add_up: Callable[..., Sums], size: float, rows: int, events: int) -> MemoryRows:
    """Return a subsample of about `size` non-events and half as many events, in one pass."""
    shares = np.minimum([size / max(rows - events, 1), size / 2 / max(events, 1)], 1.0)
    (kept,) = add_up(lambda block: ([block.thinned(shares, block.row[:1]).replace(cell=None)],))
    subsample = MemoryRows.of(_join(kept))
    subsample.subsample = None
    return subsample


def _join(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    parts = ([getattr(block, field.name) for block in blocks] for field in fields(Block))
    return Block(*(None if part[0] is None else joined(part, 0) for part in parts))  # type: ignore[arg-type]
