"""Time since the last event in a panel."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Kind

_GAPS = ("elapsed", "restart", "unknown")
#: What multiplies the year in each code, its name, and the most that can follow the year.
_CALENDARS = {
    10: ("yyyyq", 4),
    100: ("yyyymm or yyyyww", 53),
    1000: ("yyyyddd", 366),
    10_000: ("yyyymmdd", 1231),
}

WIDE_STEPS = Kind(
    "time",
    "warning",
    "The values of {name} are at least {step:,} apart, so every row counts as following a gap.",
    "If the rows are consecutive periods, number them 1, 2, 3 and so on.",
)


def _column(data: pd.DataFrame, name: Hashable, complete: bool = True) -> pd.Series:
    count = list(data.columns).count(name)
    if count != 1:
        raise ValueError(f"The data must have one column named {name!r}, but has {count}.")
    column = data[name]
    if complete and column.isna().any():
        raise ValueError(
            f"{name!r} is missing in {column.isna().sum()} of {len(column)} rows. "
            "Every row needs a unit and a time."
        )
    return column


def _outcomes(column: pd.Series) -> tuple[Array, Array]:
    """Return which rows are events, and which have no outcome."""
    codes, values = pd.factorize(column)
    strays = [value for value in values.tolist() if value not in (0, 1)]
    if strays:
        raise ValueError(
            f"{column.name!r} must be 0/1 or boolean, but holds {', '.join(map(repr, strays[:5]))}."
        )
    events = [code for code, value in enumerate(values) if value == 1]
    return np.isin(codes, events), codes < 0


def _check_steps(name: Hashable, times: Array) -> None:
    """Refuse a calendar's codes, whose differences are no numbers of periods."""
    for base, (spelling, most) in _CALENDARS.items():
        year, within = np.divmod(times, base)
        if (
            len(set(year)) > 1
            and year[0] >= 1000
            and year[-1] < 3000
            and within.min() >= 1
            and within.max() <= most
        ):
            turn = np.diff(year).argmax()
            raise DataError(
                f"{name!r} looks like {spelling}: from {times[turn]} to {times[turn + 1]} would "
                f"count as {times[turn + 1] - times[turn]:,} periods. Make it pandas periods, as "
                "pd.to_datetime(months.astype(str), format='%Y%m').dt.to_period('M') does for "
                "months. If it does count periods, subtract its minimum."
            )
    if len(times) > 2 and (step := int(np.diff(times).min())) > 1:
        warn([WIDE_STEPS(name=repr(name), step=step)])


def _periods(column: pd.Series) -> Array:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.array.asi8 // column.dtype.freq.n
    if isinstance(column.dtype, pd.CategoricalDtype):
        if column.cat.ordered and column.cat.categories.inferred_type == "string":
            return column.cat.codes.to_numpy(dtype=np.int64)
        return _periods(column.astype(object).infer_objects())
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=float)
        if np.isfinite(values).all() and (values == np.round(values)).all():
            _check_steps(column.name, np.unique(values).astype(np.int64))
            return column.to_numpy(dtype=np.int64)
    raise ValueError(
        f"{column.name!r} must hold whole numbers or pandas periods. "
        "Convert dates first, as with pd.to_datetime(dates).dt.to_period('M')."
    )


def time_since_event(
    data: pd.DataFrame,
    event: Hashable,
    unit: Hashable | list[Hashable],
    time: Hashable,
    *,
    gaps: Literal["elapsed", "restart", "unknown"] = "elapsed",
) -> pd.Series:
    """Count the periods since each unit's last event: the peace years of Beck, Katz and Tucker.

    The count is 0 in a unit's first period and in the period after an event. It never uses the
    row's own outcome, so it can be a covariate, usually as a cubic or a spline.

    Parameters
    ----------
    data : pandas.DataFrame
        A row for each unit and period, in any order.
    event : str
        A 0/1 or boolean column. It may have missing values.
    unit : str or list of str
        The columns that identify a unit. Dyads (A, B) and (B, A) are different units.
    time : str
        A column of pandas periods, of whole numbers that rise by 1 each period, or of ordered
        labels. Codes such as 200012 for a month are refused.
    gaps : {"elapsed", "restart", "unknown"}
        What follows a period that has no row, or a row with a missing outcome.

        - "elapsed" counts it as a period without an event.
        - "restart" counts from 0 again in the next row, as for a new unit.
        - "unknown" gives NaN up to and including the row of the next event.

    Returns
    -------
    pandas.Series
        Floats, with the index and the row order of `data`.

    Raises
    ------
    ValueError
        If a unit has two rows for a period, a unit or time is missing, or `event` is not binary.

    Examples
    --------
    >>> import pandas as pd
    >>> from gevglm import time_since_event
    >>> panel = pd.DataFrame(
    ...     {"state": "A", "year": [1990, 1991, 1992, 1995, 1996], "war": [0, 1, 0, 1, 0]}
    ... )
    >>> time_since_event(panel, "war", "state", "year").tolist()
    [0.0, 1.0, 0.0, 3.0, 0.0]
    >>> time_since_event(panel, "war", "state", "year", gaps="unknown").tolist()
    [0.0, 1.0, 0.0, nan, 0.0]
    """
    if gaps not in _GAPS:
        raise ValueError(f"gaps must be one of {', '.join(map(repr, _GAPS))}, not {gaps!r}.")
    keys = unit if isinstance(unit, list) else [unit]
    if not keys:
        raise ValueError("unit must name at least one column.")
    units = [pd.factorize(_column(data, key))[0] for key in keys]
    periods = _periods(_column(data, time))
    happened, missing = _outcomes(_column(data, event, complete=False))

    order = np.lexsort([periods, *units])
    periods = periods[order]
    first = np.any([np.diff(codes[order], prepend=-1) != 0 for codes in units], axis=0)
    previous = np.roll(periods, 1)
    repeated = ~first & (periods == previous)
    if repeated.any():
        example = data[[*keys, time]].iloc[[order[repeated.argmax()]]].to_dict("records")[0]
        raise ValueError(f"A unit can have one row a period, but {example} appears more than once.")

    after_event = ~first & np.roll(happened[order], 1)
    after_gap = ~first & ((periods - previous > 1) | np.roll(missing[order], 1))
    origin = np.where(after_event, previous + 1, periods).astype(float)
    resets = first | after_event
    if gaps != "elapsed":
        origin[after_gap] = periods[after_gap] if gaps == "restart" else np.nan
        resets |= after_gap
    last_reset = np.maximum.accumulate(np.where(resets, np.arange(len(order)), 0))
    counts = np.empty(len(order))
    counts[order] = periods - origin[last_reset]
    return pd.Series(counts, index=data.index, name=f"time_since_{event}")
