"""The few products that a fit needs of a block's matrix, for each way of storing one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from .._common.arrays import Array, gram

#: Compression pays for at least this many columns, with under this share of entries not zero.
_SPARSE_COLUMNS, _SPARSE_SHARE = 48, 0.12
#: A column with a larger share is kept whole.
_FULL_SHARE = 0.25


class Matrix(Protocol):
    def times(self, coefficients: Array) -> Array:
        """Return X coefficients."""

    def total(self, values: Array) -> Array:
        """Return X' values."""

    def gram(self, weight: Array | None = None) -> Any:
        """Return X' diag(weight) X."""


@dataclass(frozen=True)
class Dense:
    x: Array

    def times(self, coefficients: Array) -> Array:
        return self.x @ coefficients

    def total(self, values: Array) -> Array:
        return values @ self.x

    def gram(self, weight: Array | None = None) -> Array:
        return gram(self.x, weight)


@dataclass(frozen=True)
class Compressed:
    """A few full columns beside many that are mostly zeros, as dummies are."""

    #: The places of the full columns, and their values.
    full: Array
    dense: Array
    #: All columns in compressed rows, with the full ones left empty.
    rest: Any

    def times(self, coefficients: Array) -> Array:
        return self.dense @ coefficients[self.full] + self.rest @ coefficients

    def total(self, values: Array) -> Array:
        total = self._transposed @ values
        total[self.full] = values @ self.dense
        return total

    @cached_property
    def _transposed(self) -> Any:
        return self.rest.T

    @cached_property
    def _pairs(self) -> tuple[Array, Array, Array]:
        """For each pair of entries in one row of `rest`: the row, their place and their product."""
        x = self.rest
        counts = np.diff(x.indptr)
        row = np.repeat(np.arange(len(counts)), counts)
        partners = counts[row]
        first = np.repeat(np.arange(x.nnz), partners)
        second = np.arange(len(first)) - (np.cumsum(partners) - partners - x.indptr[row])[first]
        place = x.indices[first].astype(np.intp) * x.shape[1] + x.indices[second]
        return row[first], place, x.data[first] * x.data[second]

    def gram(self, weight: Array | None = None) -> Array:
        weight = np.ones(len(self.dense)) if weight is None else weight
        (row, place, product), width = self._pairs, self.rest.shape[1]
        gram = np.bincount(place, product * weight[row], width**2).astype(float, copy=False)
        gram, weighted = gram.reshape(width, width), self.dense * weight[:, None]
        cross = self._transposed @ weighted
        cross[self.full] = self.dense.T @ weighted
        gram[:, self.full], gram[self.full] = cross, cross.T
        return gram


def as_quickest(x: Array) -> Matrix:
    some = x[:: 1 + len(x) // 50] != 0
    if x.shape[1] < _SPARSE_COLUMNS or some.sum() >= _SPARSE_SHARE * some.size:
        return Dense(x)
    full = np.flatnonzero(some.mean(axis=0) > _FULL_SHARE)
    entries = x != 0
    entries[:, full] = False
    if np.sum(entries.sum(axis=1) ** 2) > x.size:  # more pairs than the block has numbers
        return Dense(x)
    by_column = x.strides[0] < x.strides[1]
    places = np.nonzero(entries.T if by_column else entries)[:: -1 if by_column else 1]
    return Compressed(full, x[:, full], sparse.csr_matrix((x[places], places), x.shape))
