"""The table of distinct keys, such as cluster labels, and each row's place in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._common.arrays import Array
from ..._common.errors import DataError
from ..._formula.columns import is_labels, plain
from ..source import Source
from .partitions import changed
from .survey import in_order, own_order


def _key_frame(source: Source, names: Sequence[str], role: str) -> pd.DataFrame:
    columns = [plain(source.column(name), name) for name in names]
    for name, values in zip(names, columns, strict=True):
        if values.hasnans:
            raise DataError(
                f"{name} is missing in {source.named(values.isna().to_numpy())}, which "
                f"the model uses. Every row needs its {role}: fill them in or drop the rows."
            )
    return pd.DataFrame(dict(enumerate(columns)))


def _distinct(keys: pd.DataFrame) -> pd.DataFrame:
    """Drop repeats, and the categories too, which differ from one partition to the next."""
    keys = keys.drop_duplicates(ignore_index=True)
    return keys.astype({j: object for j in keys if is_labels(keys[j])})


@dataclass(frozen=True)
class KeyTable:
    #: With a column for each name, by position; None once it has more rows than `limit`.
    keys: pd.DataFrame | None
    limit: int
    #: For each column of labels, the order of its categories; periods, for one, depend on it.
    orders: dict[int, tuple[Any, ...]]
    #: The columns that are ordered categoricals.
    ranked: frozenset[int] = frozenset()

    @classmethod
    def of(cls, source: Source, names: Sequence[str], role: str, limit: int) -> "KeyTable":
        every = _key_frame(source, names, role)
        if len(keys := _distinct(every)) > limit:
            return cls(None, limit, {})
        labels = {j: every[j].array for j in every if is_labels(every[j])}
        ranked = frozenset(j for j, values in labels.items() if values.ordered)
        return cls(keys, limit, {j: own_order(values) for j, values in labels.items()}, ranked)

    def __add__(self, other: "KeyTable") -> "KeyTable":
        if self.keys is None or other.keys is None:
            return KeyTable(None, self.limit, {})
        keys = _distinct(pd.concat([self.keys, other.keys]))
        orders = {
            j: tuple(dict.fromkeys(self.orders.get(j, ()) + other.orders.get(j, ())))
            for j in self.orders | other.orders
        }
        kept = keys if len(keys) <= self.limit else None
        return KeyTable(kept, self.limit, orders, self.ranked | other.ranked)

    def column(self, j: int, name: str) -> pd.Series:
        assert self.keys is not None
        values = self.keys[j]
        if j in self.orders:
            values = pd.Categorical(values, in_order(set(values), self.orders[j]), j in self.ranked)
        return plain(values, name)


def cells_of(source: Source, table: pd.DataFrame, codes: Array) -> Array:
    """Return each row's cell, given the cell of each row of a table of distinct keys."""
    keys = _key_frame(source, list(table.columns), "keys")
    local = keys.groupby(list(keys.columns), sort=False, observed=True).ngroup().to_numpy()
    example = np.empty(local.max() + 1, dtype=np.intp)
    example[local] = np.arange(len(local))
    own = pd.MultiIndex.from_frame(_distinct(keys.iloc[example]))
    places = pd.MultiIndex.from_frame(table).get_indexer(own)
    if (places < 0).any():
        raise changed()
    return codes[places][local]
