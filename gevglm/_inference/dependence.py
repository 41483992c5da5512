"""Ways for rows to depend on each other. Each turns sums of scores by cell into a meat."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from .._common.arrays import Array, _renumbered, combined_codes, gram, group_sums

EARTH_RADIUS_KM = 6371.0088
_PAIRS_AT_ONCE = 4_000_000
_PAIRS_TO_CACHE = 30_000_000


@dataclass(frozen=True)
class CellSums:
    """Scores summed by cell, in pieces that are merged once they repeat enough."""

    pieces: list[tuple[Array, Array]]
    size: int

    def __add__(self, other: "CellSums") -> "CellSums":
        both = CellSums(self.pieces + other.pieces, self.size)
        if sum(len(cells) for cells, _ in both.pieces) > 4 * self.size:
            return CellSums([both.merged()], self.size)
        return both

    def merged(self) -> tuple[Array, Array]:
        """Return the cells that have rows, in order, and their sums."""
        if len(self.pieces) == 1:
            return self.pieces[0]
        cells, sums = (np.concatenate(parts) for parts in zip(*self.pieces, strict=True))
        present = np.flatnonzero(np.bincount(cells))
        return present, group_sums(_renumbered(cells), sums, len(present))


class Dependence(ABC):
    @property
    @abstractmethod
    def size(self) -> int:
        """The number of cells."""

    @abstractmethod
    def meats(self, cells: Array, sums: Array, count: float, width: int) -> tuple[Array, Array]:
        """Return the meat without and with its small-sample factor."""

    def units(self, cells: Array) -> tuple[int, ...]:
        """Count the independent units in each way, where there is such a thing."""
        return ()

    def unit_sums(self, cells: Array, sums: Array) -> list[Array]:
        """Sum the scores by cluster or member, in each way."""
        return []


def _distinct(codes: Array) -> int:
    return int(np.count_nonzero(np.bincount(codes.ravel())))


def _cluster_factor(groups: int, count: float, width: int) -> float:
    if groups < 2 or count <= width:
        return np.nan
    return groups / (groups - 1) * (count - 1) / (count - width)


@dataclass(frozen=True)
class Clusters(Dependence):
    ways: Array  # the cluster of each cell, a column a way
    correction: bool

    @property
    def size(self) -> int:
        return len(self.ways)

    def units(self, cells: Array) -> tuple[int, ...]:
        return tuple(_distinct(way) for way in self.ways[cells].T)

    def unit_sums(self, cells: Array, sums: Array) -> list[Array]:
        return [group_sums(way, sums, way.max() + 1) for way in self.ways[cells].T]

    def meats(self, cells: Array, sums: Array, count: float, width: int) -> tuple[Array, Array]:
        ways = self.ways[cells]
        plain = corrected = np.zeros((sums.shape[1],) * 2)
        for order in range(1, ways.shape[1] + 1):
            for chosen in combinations(range(ways.shape[1]), order):
                totals, groups = sums, len(cells)
                if order < ways.shape[1]:
                    codes = combined_codes(ways[:, chosen])
                    totals, groups = group_sums(codes, sums, codes.max() + 1), _distinct(codes)
                meat = gram(totals) * (-1) ** (order + 1)
                plain = plain + meat
                corrected = corrected + meat * _cluster_factor(groups, count, width)
        return plain, corrected if self.correction else plain


@dataclass(frozen=True)
class Dyads(Dependence):
    members: Array  # of each unordered pair

    @property
    def size(self) -> int:
        return len(self.members)

    def units(self, cells: Array) -> tuple[int, ...]:
        return (_distinct(self.members[cells]),)

    def unit_sums(self, cells: Array, sums: Array) -> list[Array]:
        first, second = self.members[cells].T
        members = self.members.max() + 1
        two = first != second
        pairs = sums if two.all() else sums[two]
        return [group_sums(first, sums, members) + group_sums(second[two], pairs, members)]

    def meats(self, cells: Array, sums: Array, count: float, width: int) -> tuple[Array, Array]:
        two = np.not_equal(*self.members[cells].T)
        # Rows of one pair share both members, and would otherwise count twice.
        meat = gram(self.unit_sums(cells, sums)[0]) - gram(sums if two.all() else sums[two])
        return meat, meat


@dataclass(frozen=True)
class Neighbours(Dependence):
    """Conley's covariance. On the sphere, points are in three dimensions and kilometres."""

    points: Array
    cutoff: float
    bartlett: bool
    spherical: bool

    @property
    def size(self) -> int:
        return len(self.points)

    def __getstate__(self) -> dict[str, Any]:
        # The tree and the kernel can be far larger than the points, and are quick to rebuild.
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}

    @property
    def _radius(self) -> float:
        if not self.spherical:
            return self.cutoff
        return 2 * EARTH_RADIUS_KM * np.sin(min(self.cutoff / EARTH_RADIUS_KM, np.pi) / 2)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points)

    @cached_property
    def pairs(self) -> float:
        """Estimate the number of ordered pairs of points within the cutoff."""
        some = self.points[self._tree.indices[:: 1 + self.size // 500]]
        counts = self._tree.query_ball_point(some, self._radius, return_length=True)
        return float(counts.mean() * self.size)

    def _kernel(self, distance: Array) -> Array:
        if not self.bartlett:
            return np.ones(len(distance))
        if self.spherical:
            half_chord = np.minimum(distance / (2 * EARTH_RADIUS_KM), 1.0)
            distance = 2 * EARTH_RADIUS_KM * np.arcsin(half_chord)
        return 1 - distance / self.cutoff

    def _strips(self) -> Iterator[tuple[Array, Any]]:
        """Yield the kernel's rows for a few nearby points at a time."""
        tree = self._tree
        strips = min(self.size, 1 + int(self.pairs // _PAIRS_AT_ONCE))
        for rows in np.array_split(tree.indices, strips):
            near = type(tree)(self.points[rows]).sparse_distance_matrix(
                tree, self._radius, output_type="ndarray"
            )
            places = near["i"].astype(np.int32), near["j"].astype(np.int32)
            yield rows, sparse.coo_matrix((self._kernel(near["v"]), places), (len(rows), self.size))

    @cached_property
    def _cached_strips(self) -> list[tuple[Array, Any]] | None:
        return list(self._strips()) if self.pairs <= _PAIRS_TO_CACHE else None

    def meats(self, cells: Array, sums: Array, count: float, width: int) -> tuple[Array, Array]:
        every = np.zeros((self.size, sums.shape[1]))
        every[cells] = sums
        meat = np.zeros((sums.shape[1],) * 2)
        for rows, kernel in self._cached_strips or self._strips():
            meat += every[rows].T @ (kernel @ every)
        meat = (meat + meat.T) / 2
        return meat, meat


@dataclass(frozen=True)
class Lags(Dependence):
    """Newey and West's covariance, within each of one or more series."""

    series: Array
    period: Array
    weights: Array  # by lag, from 0
    correction: str  # "", "hac" or "cluster"
    counts_periods: bool = False  # with one series, whether its periods are the units

    @property
    def size(self) -> int:
        return len(self.period)

    def units(self, cells: Array) -> tuple[int, ...]:
        if self.counts_periods:
            return (len(cells),)
        return (_distinct(self.series[cells]),) if self.series.any() else ()

    def meats(self, cells: Array, sums: Array, count: float, width: int) -> tuple[Array, Array]:
        keys = self.series[cells] * (self.period.max() + len(self.weights)) + self.period[cells]
        order = np.argsort(keys)
        keys, sums = keys[order], sums[order]
        meat = self.weights[0] * gram(sums)
        for lag, weight in enumerate(self.weights[1:], start=1):
            later = np.minimum(np.searchsorted(keys, keys + lag), len(keys) - 1)
            paired = keys[later] == keys + lag
            cross = sums[paired].T @ sums[later[paired]]
            meat += weight * (cross + cross.T)
        if self.correction == "cluster":
            return meat, meat * _cluster_factor(max(self.units(cells), default=1), count, width)
        return meat, meat * np.divide(count, count - width) if self.correction else meat
