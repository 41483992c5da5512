"""Ways to split rows for cross-validation."""

import warnings
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from .._common.arguments import checked_seed, whole_number
from .._common.arrays import Array, combined_codes
from .._common.errors import DataError
from .._common.words import listing
from .._data.sample import MemorySample
from .._formula.columns import check_has_order, codes_of, numbers
from .._inference.fit import Fit
from .grouping import resampling_groups

_BLOCKS_ACROSS = 10


@dataclass(frozen=True)
class Scheme:
    """The arguments of ``cross_validate`` that choose the folds."""

    cv: Any = 10
    groups: Any = None
    coords: Any = None
    block_size: Any = None
    time: Any = None
    seed: Any = 0


@dataclass(frozen=True)
class Folds:
    #: Positions of the training and of the held-out rows.
    splits: list[tuple[Array, Array]]
    #: The group or block of each row, by which standard errors are clustered.
    units: Array | None
    description: str
    #: Whether dependent rows are kept on one side of each split.
    blocked: bool


def _blocks(sample: MemorySample, coords: Any, size: Any) -> tuple[Array, str]:
    keys = sample.keys(coords, "coords")
    if len(keys) != 2:
        raise ValueError(f"coords must be two columns; got {len(keys)}.")
    points = np.column_stack([numbers(values, name) for name, values in keys])
    points = points - points.min(axis=0)
    if size is None:
        size = float(points.max()) * (1 + 1e-9) / _BLOCKS_ACROSS
    if not isinstance(size, Real) or not 0 < float(size) < np.inf:
        raise ValueError(f"block_size must be a positive, finite length, not {size!r}.")
    places = [codes_of(pd.Series(column)) for column in np.floor(points / float(size)).T]
    side = f"{float(f'{size:.3g}'):,.10g}"
    name = f"squares of side {side} in {listing(name for name, _ in keys)}"
    return combined_codes(np.column_stack(places)), name


def _forward(sample: MemorySample, time: Any, count: int) -> tuple[list[Any], str]:
    from sklearn.model_selection import TimeSeriesSplit

    keys = sample.keys(time, "time")
    if len(keys) != 1:
        raise ValueError(f"time must be one column; got {len(keys)}.")
    ((name, values),) = keys
    check_has_order(name, values)
    period = codes_of(values)
    if period.max() < count:
        raise DataError(
            f"{count} folds forward in time need {count + 1} different values of {name}."
        )
    splits = TimeSeriesSplit(count).split(np.arange(period.max() + 1))
    return [[np.flatnonzero(np.isin(period, part)) for part in split] for split in splits], name


def _dealt(count: int, seed: int, has_event: Array, groups: Array | None) -> list[Any]:
    from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold

    units = len(has_event) if groups is None else int(groups.max()) + 1
    if units < count:
        kind = "rows" if groups is None else "groups or blocks"
        raise DataError(f"{count} folds need as many {kind}, and there are only {units}. Lower cv.")
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    if np.bincount(has_event).max() < count:
        splitter, has_event = (KFold, has_event) if groups is None else (splitter, 0 * has_event)
    with warnings.catch_warnings():
        # Folds without events are reported with the results.
        warnings.filterwarnings("ignore", "The least populated class")
        return list(
            splitter(count, shuffle=True, random_state=seed).split(has_event, has_event, groups)
        )


def _checked(splits: Any, rows: int) -> list[tuple[Array, Array]]:
    checked = [(np.arange(rows)[train], np.arange(rows)[test]) for train, test in splits]
    if any(np.intersect1d(train, test).size for train, test in checked):
        raise ValueError("A fold holds out rows that it also trains on.")
    if not any(len(test) for _, test in checked):
        raise ValueError("cv holds out no rows.")
    return checked


def make_folds(fit: Fit, scheme: Scheme) -> Folds:
    sample = fit.in_memory("Cross-validation")
    cv, rows, has_event = scheme.cv, fit.about.rows, (sample.part.y > 0).astype(int)
    given_groups = scheme.groups is not None and scheme.groups is not False
    if scheme.coords is not None and (given_groups or scheme.time is not None):
        raise ValueError("coords makes the groups itself, so give neither groups nor time with it.")
    if scheme.block_size is not None and scheme.coords is None:
        raise ValueError("block_size needs coords=.")
    if scheme.coords is not None:
        groups, name = _blocks(sample, scheme.coords, scheme.block_size)
    else:
        groups, name = resampling_groups(fit, sample, scheme.groups)  # type: ignore[assignment]
    blocked = groups is not None or scheme.time is not None
    if isinstance(cv, Integral | float | str):
        count, seed = whole_number("cv", cv, 2), checked_seed(scheme.seed)
        if scheme.time is not None:
            splits, name = _forward(sample, scheme.time, count)
            how = f"forward in {name}"
        else:
            splits = _dealt(count, seed, has_event, groups)
            how = "stratified by outcome" if groups is None else f"by {name}"
            how += f", seed {seed}"
        return Folds(_checked(splits, rows), groups, f"{count} folds {how}", blocked)
    if scheme.time is not None:
        raise ValueError("time= needs a number of folds as cv.")
    if hasattr(cv, "split"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            splits, how = list(cv.split(sample.part.x, has_event, groups)), type(cv).__name__
    else:
        splits, how = list(cv), "the given splits"
    return Folds(_checked(splits, rows), groups, f"{len(splits)} folds from {how}", True)
