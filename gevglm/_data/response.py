"""Decide what counts as an event, and refuse a response that is not binary or binomial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from .._common.words import listing, plural, shown
from .._formula.columns import categorical, is_missing_mark, level_counts

_YES, _NO = {1.0, "yes", "true"}, {0.0, "no", "false"}


def _key(value: Any) -> Any:
    """Return one key for the ways of typing one value."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return " ".join(str(value).split()).casefold()


def value_counts(values: pd.Series) -> dict[Any, int]:
    if values.dtype.kind in "fi":
        numbers = values.to_numpy()
        counts = {value: int(np.count_nonzero(numbers == value)) for value in (0, 1)}
        if sum(counts.values()) == len(numbers):  # the usual case, without hashing
            return {value: count for value, count in counts.items() if count}
    return level_counts(categorical(values, "The response"))


@dataclass(frozen=True)
class Response:
    name: str
    #: "binary", "proportion" (of var_weights trials) or "counts" (successes and failures).
    kind: str
    #: The event as the summary names it.
    event: str
    event_keys: tuple[Any, ...] = ()
    other_keys: tuple[Any, ...] = ()

    def outcome(self, values: pd.Series) -> Array:
        """Return the share of events in each row, for a response in one column."""
        if self.kind == "proportion":
            return values.to_numpy(dtype=float, copy=True)
        if values.dtype.kind in "fib":
            return (values.to_numpy() == self.event_keys[0]).astype(float)
        levels = categorical(values, self.name)
        is_event = [_key(level) in self.event_keys for level in levels.categories]
        return np.array(is_event, dtype=float)[levels.codes]


def shows_events(left: Sequence[pd.Series], event: Any) -> Array:
    """Mark the rows with any event, before all the values of the response are known."""
    values = categorical(left[0], "The response")
    keys = [_key(level) for level in values.categories]
    if event is None or len(left) == 2:
        marks = [key in _YES or (isinstance(key, float) and key > 0) for key in keys]
    else:
        chosen = next((words for words in (_YES, _NO) if _key(event) in words), {_key(event)})
        marks = [key in chosen for key in keys]
    return np.array([*marks, False])[values.codes]


def is_no_and_yes(names: list[Any]) -> bool:
    """Whether two columns are named for a non-event and an event, in that order."""
    keys = [_key(str(name)) for name in names]
    return keys[0] in ("no", "false") and keys[1] in ("yes", "true")


def counts_response(names: Sequence[Any], event: Any) -> Response:
    if event is not None:
        raise DataError("event= does not apply to counts: the first column counts the events.")
    return Response(f"{names[0]} + {names[1]}", "counts", str(names[0]))


def read_response(name: str, counts: Mapping[Any, int], event: Any, has_trials: bool) -> Response:
    keys = {value: _key(value) for value in counts}
    distinct = set(keys.values())
    common = sorted(counts, key=lambda value: -counts[value])
    first = [f"{shown(value)} ({plural(counts[value], 'row')})" for value in common[:6]]
    holds = listing(first + [""] * (len(common) - len(first)))
    fractions = all(isinstance(value, int | float) and 0 <= value <= 1 for value in counts)
    if fractions and not distinct <= {0.0, 1.0} and event is None:
        if has_trials:
            return Response(name, "proportion", "successes")
        raise DataError(
            f"The response {name} holds proportions: {holds}. Give the number of trials as "
            "var_weights=, or write 'successes + failures ~ ...'."
        )
    if marks := [value for value in common if is_missing_mark(value) and event is None]:
        raise DataError(
            f"The response {name} holds {holds}. If {marks[0]!r} marks a missing value, read the "
            "file with na_values=; if it is an outcome, give event=."
        )
    plain_words = distinct <= _YES | _NO
    if len(distinct) == 1 or (plain_words and (distinct <= _YES or distinct <= _NO)):
        raise DataError(f"The response {name} never varies: it holds only {holds}.")
    if len(distinct) > 2 and not plain_words:
        test = f"== {common[1]!r}" if isinstance(common[1], str) else "> 0"
        raise DataError(
            f"The response {name} must have two values, but holds {holds}. Correct or drop the "
            f'others, or say what the event is, as in "I({name} {test}) ~ ...".'
        )
    if event is None and not plain_words:
        raise DataError(
            f"The response {name} holds {holds}. Say which is the event, as in "
            f"event={shown(common[-1])}."
        )
    chosen = _YES if event is None else {_key(event)}
    if plain_words and chosen <= _YES | _NO:
        chosen = _YES if chosen <= _YES else _NO
    events = [value for value in common if keys[value] in chosen]
    if not events:
        raise DataError(f"event={event!r} is not a value of {name}, which holds {holds}.")
    label = events[0].strip() if isinstance(events[0], str) else shown(events[0])
    own = tuple({keys[value]: 0 for value in events})
    others = tuple({key: 0 for key in keys.values() if key not in own})
    return Response(name, "binary", f"{name} = {label}", own, others)


def shares_as_fitted(fitted: Response, values: pd.Series, proportions: bool) -> Array:
    """Read more outcomes with the event that a fit had; NaN stays NaN."""
    levels, events = categorical(values, fitted.name), set(fitted.event_keys or _YES)
    keys, others = [_key(level) for level in levels.categories], set(fitted.other_keys)
    for words, opposites in (_YES, _NO), (_NO, _YES):
        if events <= words and others <= opposites:
            events, others = words, opposites
    others = others or set([key for key in keys if key not in events][:1])
    for level, key in zip(levels.categories, keys, strict=True):
        share = proportions and isinstance(key, float) and 0 <= key <= 1
        if not share and key not in events | others and (levels == level).any():
            raise DataError(f"{fitted.name} holds {shown(level)}, which is no outcome of the fit.")
    shares = [key if proportions and isinstance(key, float) else key in events for key in keys]
    return np.array([*shares, np.nan], dtype=float)[levels.codes]
