"""The user's frame, frozen, and everything else that is given row by row."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from .._common.words import named_rows
from .._formula.columns import no_such_column

#: Columns that say which rows belong together, each with its name.
KeyColumns = list[tuple[str, pd.Series]]


def is_dask(data: Any) -> bool:
    return "dask" in sys.modules and hasattr(data, "__dask_graph__")


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if is_dask(data):
        raise DataError("This needs all rows in one place, and so a pandas frame, not a Dask one.")
    if type(data).__module__.startswith("polars") and hasattr(data, "get_columns"):
        data = {column.name: _from_polars(column) for column in data.get_columns()}
    elif hasattr(data, "to_pandas"):
        return data.to_pandas()
    if isinstance(data, Mapping):
        if all(np.ndim(value) == 0 for value in data.values()):
            data = {name: [value] for name, value in data.items()}
        try:
            return pd.DataFrame(dict(data))
        except ValueError as error:
            raise DataError(f"The columns of the data do not make a table: {error}.") from error
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data)
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        return pd.DataFrame(data)
    kind = type(data).__name__
    hint = {"str": " Read a file with pandas first.", "LazyFrame": " Call collect() on it first."}
    raise TypeError(
        f"data must be a data frame or a dict of columns, not {kind}.{hint.get(kind, '')}"
    )


def _from_polars(column: Any) -> Any:
    """Convert labels through lists, so that pyarrow is not needed."""
    if column.dtype.is_integer() and column.null_count():
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if column.dtype.is_numeric():
        return column.to_numpy()
    if type(column.dtype).__name__ == "Enum":
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
    return column.to_list()


def frozen(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a copy that later edits cannot reach; pandas 3 copies only on an edit."""
    return frame.copy(deep=int(pd.__version__.split(".")[0]) < 3)


@dataclass(frozen=True)
class Source:
    frame: pd.DataFrame
    #: Positions of the rows in use; None for all.
    kept: Array | None = None
    #: False where the index only counts rows that came without one, so nothing can align to it.
    indexed: bool = True

    @classmethod
    def of(cls, data: Any) -> "Source":
        columns = data.values() if isinstance(data, Mapping) else [data]
        return cls(
            as_frame(data), None, any(isinstance(c, pd.Series | pd.DataFrame) for c in columns)
        )

    def taking(self, kept: Array | None) -> "Source":
        """Narrow to some of the rows in use."""
        if kept is None:
            return self
        return replace(self, kept=kept if self.kept is None else self.kept[kept])

    @property
    def index(self) -> pd.Index:
        return self.frame.index if self.kept is None else self.frame.index[self.kept]

    def __len__(self) -> int:
        return len(self.frame if self.kept is None else self.kept)

    def named(self, mask: Any) -> str:
        return named_rows(self.index[mask])

    def refuse_index_level(self, name: Any) -> None:
        if name is not None and name in self.frame.index.names:
            raise DataError(
                f"{name!r} is in the data's index. Make it a column with reset_index()."
            )

    def column(self, name: Any, role: str = "") -> pd.Series:
        if name not in self.frame.columns:
            self.refuse_index_level(name)
            raise no_such_column(name, self.frame.columns, role)
        column = self.frame[name]
        if isinstance(self.frame.columns, pd.MultiIndex) and column.ndim > 1:
            raise DataError(f"The columns under {name!r} have names of several levels; join them.")
        if column.ndim > 1:
            raise DataError(f"The data have {column.shape[1]} columns named {name!r}.")
        return column if self.kept is None else column.iloc[self.kept]

    def per_row(self, given: Any, role: str) -> pd.Series:
        """Return a value for each row in use, from a column's name, a Series or an array."""
        if isinstance(given, str):
            return self.column(given, f" for {role}")
        if is_dask(given):
            raise DataError(f"Give {role} as the name of a column, not as a Dask collection.")
        if isinstance(given, pd.DataFrame | np.ndarray) and given.shape[1:] == (1,):
            (given,) = split_columns(given, 0)
        by_label = self.indexed and isinstance(given, pd.Series)
        if by_label and not given.index.equals(self.frame.index):
            return self._aligned(given, role)
        if isinstance(given, pd.MultiIndex) or np.ndim(given) != 1:
            raise DataError(f"{role} must be the name of a column, or one value for each row.")
        values = pd.Series(given, copy=False)
        if len(values) == len(self.frame):
            return values if self.kept is None else values.iloc[self.kept]
        if len(values) != len(self):
            raise DataError(
                f"{role} has {len(values):,} values, but the data have {len(self.frame):,} rows."
            )
        return values

    def _aligned(self, given: pd.Series, role: str) -> pd.Series:
        if given.index.equals(self.index):
            return given
        if not (given.index.is_unique and self.frame.index.is_unique):
            raise DataError(
                f"{role} cannot be matched to the rows: its index differs from the data's, and "
                "labels repeat. Put it in the data and give the column's name."
            )
        places = given.index.get_indexer(self.index)
        if (places < 0).any():
            raise DataError(f"The index of {role} lacks {self.named(places < 0)} of the data.")
        return given.iloc[places]

    def several(self, given: Any, role: str) -> KeyColumns:
        """Return (name, values) for one or more columns, given in any of the usual ways."""
        listed = isinstance(given, list | tuple)
        names = listed and all(isinstance(n, str) and n in self.frame.columns for n in given)
        parts = given if names and len(given) < 10 else split_columns(given, len(self))
        return [(_name_of(part, role), self.per_row(part, role)) for part in parts]


def split_columns(given: Any, rows: int) -> list[Any]:
    given = as_frame(given) if hasattr(given, "get_columns") else given
    if isinstance(given, pd.DataFrame):
        return [given.iloc[:, j] for j in range(given.shape[1])]
    if isinstance(given, list | tuple) and len(given) < min(rows, 10):
        return list(given)
    if not isinstance(given, str) and np.ndim(given) == 2:
        return list(np.asanyarray(given).T)
    return [given]


def _name_of(given: Any, role: str) -> str:
    name = given if isinstance(given, str) else getattr(given, "name", None)
    return role if name is None else str(name)
