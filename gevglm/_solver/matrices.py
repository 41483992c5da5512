"""The few products that a fit needs of a block's matrix, for each way of storing one."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from .._common.arrays import Array, gram

#: Compression pays for at least this many columns, with under this share of entries not zero.
_SPARSE_COLUMNS, _SPARSE_SHARE = 48, 0.12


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
    """Mostly zeros, as dummies are, in compressed rows."""

    x: Any

    def times(self, coefficients: Array) -> Array:
        return self.x @ coefficients

    def total(self, values: Array) -> Array:
        return self.x.T @ values

    def gram(self, weight: Array | None = None) -> Array:
        x = self.x
        values = x.data if weight is None else x.data * np.repeat(weight, np.diff(x.indptr))
        return (x.T @ sparse.csr_matrix((values, x.indices, x.indptr), x.shape)).toarray()


def as_quickest(x: Array) -> Matrix:
    some = x[:: 1 + len(x) // 50]
    if x.shape[1] < _SPARSE_COLUMNS or np.count_nonzero(some) >= _SPARSE_SHARE * some.size:
        return Dense(x)
    by_column = x.strides[0] < x.strides[1]
    places = np.nonzero((x.T if by_column else x) != 0)[:: -1 if by_column else 1]
    return Compressed(sparse.csr_matrix((x[places], places), x.shape))
