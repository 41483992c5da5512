"""A design that is mostly zeros, as dummies are, and the products that a fit needs of it.

A block's matrix is a NumPy array or a `Compressed` one. Both answer to ``@``, to indexing and to
the functions of `_common.arrays`, so no other code tells them apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse

from .._common import arrays
from .._common.arrays import Array

#: Compression pays for at least this many columns, with under this share of entries not zero.
WIDE, _SPARSE_SHARE = 48, 0.12
#: In cross-products, a column with a larger share is taken whole.
_FULL_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Compressed(NDArrayOperatorsMixin):
    """A matrix in compressed rows. For any work but that below, NumPy makes it dense."""

    entries: Any

    @classmethod
    def of(cls, places: Array, values: Array, width: int) -> "Compressed":
        """Make one from each row's columns and its values in them."""
        starts = np.arange(len(values) + 1) * values.shape[1]
        entries = sparse.csr_matrix((values.ravel(), places.ravel(), starts), (len(values), width))
        entries.eliminate_zeros()
        return cls(entries)

    @property
    def shape(self) -> tuple[int, int]:
        return self.entries.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.entries.toarray()

    @property
    def T(self) -> Array:
        return np.asarray(self).T

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if function is np.absolute:
            return Compressed(abs(self.entries))
        if function is np.matmul and inputs[0] is self:
            return self.entries @ np.asarray(inputs[1])
        if function is np.matmul:
            return (self.entries.T @ inputs[0].T).T
        dense = (np.asarray(own) if isinstance(own, Compressed) else own for own in inputs)
        return getattr(function, method)(*dense, **options)

    def __getitem__(self, key: Any) -> Any:
        """Take some rows, or else all rows of some columns."""
        if not isinstance(key, tuple):
            return Compressed(self.entries[key])
        if isinstance(columns := key[1], int | np.integer):
            return self[:, [columns]][:, 0]
        taken = self.entries[:, columns]
        return Compressed(taken) if taken.shape[1] >= WIDE else taken.toarray()

    @cached_property
    def _split(self) -> tuple[Array, Array, Any]:
        """The places of the few full columns, their values, and the matrix without them."""
        rest = self.entries.copy()
        is_full = np.bincount(rest.indices, minlength=self.shape[1]) > _FULL_SHARE * len(self)
        rest.data[is_full[rest.indices]] = 0.0
        rest.eliminate_zeros()
        return np.flatnonzero(is_full), self.entries[:, is_full].toarray(), rest

    @cached_property
    def _pairs(self) -> tuple[Array, Array, Array]:
        """For each pair of the other entries in one row: the row, their place and their product."""
        x = self._split[2]
        counts = np.diff(x.indptr)
        row = np.repeat(np.arange(len(counts)), counts)
        partners = counts[row]
        first = np.repeat(np.arange(x.nnz), partners)
        second = np.arange(len(first)) - (np.cumsum(partners) - partners - x.indptr[row])[first]
        place = x.indices[first].astype(np.intp) * x.shape[1] + x.indices[second]
        return row[first], place, x.data[first] * x.data[second]


@arrays.gram.register
def _gram(x: Compressed, weight: Array | None = None) -> Array:
    weight = np.ones(len(x)) if weight is None else weight
    (full, dense, rest), (row, place, product), width = x._split, x._pairs, x.shape[1]
    gram = np.bincount(place, product * weight[row], width**2).astype(float, copy=False)
    gram, weighted = gram.reshape(width, width), dense * weight[:, None]
    cross = rest.T @ weighted
    cross[full] = dense.T @ weighted
    gram[:, full], gram[full] = cross, cross.T
    return gram


@arrays.quadratic_forms.register
def _quadratic_forms(x: Compressed, matrix: Array) -> Array:
    (full, dense, rest), (row, place, product) = x._split, x._pairs
    with_full = x @ matrix[:, full] + rest @ matrix[full].T
    return np.bincount(row, product * matrix.ravel()[place], len(x)) + (with_full * dense).sum(1)


@arrays.scale_rows.register
def _scale_rows(x: Compressed, factors: Array) -> Compressed:
    scaled = x.entries.copy()
    scaled.data *= np.repeat(factors, np.diff(scaled.indptr))
    return Compressed(scaled)


@arrays.column_range.register
def _column_range(x: Compressed) -> Array:
    by_column = x.entries.tocsc()
    return np.vstack([by_column.min(axis=0).toarray(), by_column.max(axis=0).toarray()])


@arrays.group_sums.register
def _group_sums(values: Compressed, codes: Array, groups: int, weight: Any = None) -> Array:
    return arrays.group_sums(values.entries, codes, groups, weight).toarray()


def joined(parts: Sequence[Any], axis: int) -> Any:
    """Concatenate arrays; the result is compressed if any of them is."""
    if not any(isinstance(part, Compressed) for part in parts):
        return np.concatenate(parts, axis)
    entries = [sparse.csr_matrix(getattr(part, "entries", part)) for part in parts]
    return Compressed((sparse.hstack if axis else sparse.vstack)(entries, "csr"))


def worth_compressing(width: int, entries: float) -> bool:
    """Whether it is, for rows with this many entries. Their pairs are what a product costs."""
    return width >= WIDE and entries < _SPARSE_SHARE * width and entries**2 < 4 * width


def as_quickest(x: Any) -> Any:
    """Compress an array if that pays."""
    if isinstance(x, Compressed) or x.shape[1] < WIDE or not len(x):
        return x
    if not worth_compressing(x.shape[1], np.count_nonzero(x[:: 1 + len(x) // 50], axis=1).mean()):
        return x
    entries = x != 0
    if not worth_compressing(x.shape[1], np.sqrt(np.mean(entries.sum(axis=1) ** 2))):
        return x
    by_column = x.strides[0] < x.strides[1]
    places = np.nonzero(entries.T if by_column else entries)[:: -1 if by_column else 1]
    return Compressed(sparse.csr_matrix((x[places], places), x.shape))
