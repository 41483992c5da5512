"""Folds that the user brings, matched to the rows that remain once some are dropped."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..._common.arrays import Array
from ..._common.errors import DataError
from ..._common.findings import Finding, Kind
from ..._data.sample import MemorySample
from ..._data.source import Source
from ..._formula.columns import codes_of

Splits = list[tuple[Array, Array]]

_FORMS = (
    "cv must be a number of folds, a scikit-learn splitter, a fold's label for each row or the "
    "name of such a column, or a list of (train, test) pairs"
)
_AMBIGUOUS = Kind(
    "folds",
    "warning",
    "The positions in cv are taken to count the {used:,} rows that the fit used, but they could "
    "count all {seen:,} rows of the data.",
    "Give cv as masks or as a column of fold labels, which leave no doubt.",
)


def splits_of(fold: Array) -> Splits:
    """Hold out each fold in turn; the rows of fold -1 are always trained on."""
    numbers = np.unique(fold[fold >= 0])
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in numbers]


def _from_labels(sample: MemorySample, cv: Any) -> tuple[Splits, str]:
    keys = sample.keys(cv, "cv")
    if len(keys) != 1:
        raise ValueError(f"{_FORMS}; got {len(keys)} columns.")
    ((name, labels),) = keys
    if labels.nunique() < 2:
        raise DataError(f"{name} puts every row in the same fold.")
    if labels.dtype.kind == "b":
        return splits_of(labels.to_numpy() - 1), f"holding out the rows where {name} is true"
    return splits_of(codes_of(labels)), f"from the labels in {name}"


def _is_mask(part: Any) -> bool:
    return pd.api.types.infer_dtype(part) == "boolean"


def _from_pairs(source: Source, pairs: list[Any]) -> tuple[Splits, list[Finding]]:
    """Read masks, index labels and positions, which may count all rows or the used ones."""
    if not all(isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2 for pair in pairs):
        raise ValueError(f"{_FORMS}.")
    parts = [part for pair in pairs for part in pair]
    seen, used = len(source.frame), len(source)
    rows, positions = {}, {}
    for place, part in enumerate(parts):
        if not isinstance(part, slice) and np.ndim(part) != 1:
            raise ValueError(f"{_FORMS}.")
        if isinstance(part, pd.Index) and part.isin(source.frame.index).all():
            rows[place] = np.flatnonzero(source.index.isin(part))
        elif not isinstance(part, slice) and _is_mask(part):
            rows[place] = np.flatnonzero(source.per_row(part, "A mask in cv"))
        else:
            try:
                positions[place] = np.arange(seen)[part]
            except IndexError as error:
                raise DataError(f"cv must give positions among {seen:,} rows: {error}.") from None
    reached = np.unique(np.concatenate([np.zeros(0, dtype=int), *positions.values()]))
    kept, findings = np.arange(seen) if source.kept is None else source.kept, []
    if reached.max(initial=0) >= used:
        positions = {place: np.flatnonzero(np.isin(kept, p)) for place, p in positions.items()}
    elif len(reached) < used and (kept[reached] != reached).any():
        findings.append(_AMBIGUOUS(used=used, seen=seen))
    rows |= positions
    return [(rows[place], rows[place + 1]) for place in range(0, len(parts), 2)], findings


def ready_splits(sample: MemorySample, cv: Any) -> tuple[Splits, str, list[Finding]]:
    """Return positions among the rows used, how they were given, and any doubt about them."""
    if hasattr(cv, "test_fold"):
        fold = sample.source.per_row(cv.test_fold, "PredefinedSplit").to_numpy()
        return splits_of(fold), "from PredefinedSplit", []
    if not isinstance(cv, Iterable):
        raise TypeError(f"{_FORMS}; got {cv!r}.")
    given = cv if isinstance(cv, str) or len(getattr(cv, "shape", ())) in (1, 2) else list(cv)
    if not isinstance(given, list) or any(map(pd.api.types.is_scalar, given[:1])):
        return *_from_labels(sample, given), []
    splits, findings = _from_pairs(sample.source, given)
    return splits, "from the given splits", findings
