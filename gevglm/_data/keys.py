"""The distinct values of some columns, such as cluster labels, and each row's place among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from .._common.errors import DataError
from .._formula.columns import joined, plain
from .source import Source


def key_column(name: str, values: pd.Series, source: Source, role: str) -> pd.Series:
    if (values := plain(values, name)).hasnans:
        raise DataError(
            f"{name} is missing in {source.named(values.isna().to_numpy())}, which the model "
            f"uses. Every row needs its {role}: fill them in or drop the rows."
        )
    return values


@dataclass(frozen=True)
class Keys:
    #: The distinct rows, with columns by position; None once they are more than `limit`.
    table: pd.DataFrame | None
    limit: float

    @classmethod
    def of(cls, columns: Sequence[pd.Series], limit: float = float("inf")) -> "Keys":
        table = pd.DataFrame(dict(enumerate(columns))).drop_duplicates(ignore_index=True)
        return cls(table if len(table) <= limit else None, limit)

    def __add__(self, other: "Keys") -> "Keys":
        if self.table is None or other.table is None:
            return Keys(None, self.limit)
        return Keys.of([joined(self.table[j], other.table[j]) for j in self.table], self.limit)
