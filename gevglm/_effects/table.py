"""A frame of effects that prints the values at which they were taken."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from .._common.words import listing, shown
from .cases import Case

_MOST_LINES = 12


def _plain(value: Any) -> Any:
    """pandas writes `attrs` to Parquet as JSON."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"the average over {listing(map(shown, value), 4)}"
    return f"{value:.6g}" if isinstance(value, float) else shown(value)


def values_used(frame: pd.DataFrame) -> list[str]:
    """Word ``attrs["at"]``, leaving out the labels where all rows have the same other values."""
    records = frame.attrs.get("at", [])
    unlabelled = [{k: v for k, v in each.items() if k not in frame.index.names} for each in records]
    if all(each == unlabelled[0] for each in unlabelled):
        records = unlabelled[:1]
    lines = [", ".join(f"{k} = {_text(v)}" for k, v in each.items()) for each in records if each]
    more = ['And more, in attrs["at"].'] if len(lines) > _MOST_LINES else []
    return [f"At {line}." for line in lines[:_MOST_LINES]] + more


class EffectsAt(pd.DataFrame):
    """A DataFrame that prints the values in ``attrs["at"]`` below itself."""

    @property
    def _constructor(self) -> type["EffectsAt"]:
        return EffectsAt

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *values_used(self)])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and table + "".join(f"<p>{escape(line)}</p>" for line in values_used(self))


def with_values_used(frame: pd.DataFrame, cases: Sequence[Case]) -> pd.DataFrame:
    if not any(case.setting or case.ties for case in cases):
        return frame
    frame = EffectsAt(frame)
    frame.attrs["at"] = [
        {str(name): _plain(value) for name, value in (case.label | case.setting).items()}
        | {name: [*map(_plain, levels)] for name, levels in case.ties}
        for case in cases
    ]
    return frame
