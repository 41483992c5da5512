"""Whether a factor's value in a row depends on that row alone, unlike ``x - x.mean()``."""

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from . import syntax
from .columns import is_labels
from .expression import Columns, Expression, Levels, Value, take_columns, take_value


def _entries(value: Value) -> Array:
    return np.asarray(value.values, dtype=object) if isinstance(value, Levels) else value


def agrees(expression: Expression, columns: Columns, expected: Value) -> bool:
    """Whether these rows, taken alone, get the values that they had among others."""
    try:
        found = expression.evaluate(columns)
    except DataError:
        return False
    first, second = _entries(found), _entries(expected)
    if first.shape != second.shape:
        # Missing values alone do not show whether they are numbers or labels.
        return bool(pd.isna(first).all() and pd.isna(second).all())
    if isinstance(found, Levels):
        gaps = pd.isna(first)
        return bool((gaps == pd.isna(second)).all() and (first[~gaps] == second[~gaps]).all())
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-12, equal_nan=True))


def telling_rows(columns: Columns) -> Array:
    """Find each column's extremes and first gap: the rows that no summary of it can pass for."""
    found = []
    for column in columns.values():
        ranks = column.cat.codes if is_labels(column) else column
        found += [
            column.isna().argmax(),
            *([ranks.argmin(), ranks.argmax()] if ranks.count() else []),
        ]
    return np.unique(found)


def follows_order(expression: Expression, columns: Columns) -> bool:
    """Whether values depend on the order of the rows, with nothing to keep units apart."""
    own_function = any(map(callable, expression.namespace.values()))
    if "groupby" in syntax.steps(expression.code) or (own_function and expression.columns[1:]):
        return False
    backwards = slice(None, None, -1)
    value = take_value(expression.evaluate(columns), backwards)
    return not agrees(expression, take_columns(columns, backwards), value)


def is_rowwise(expression: Expression, columns: Columns, value: Value) -> bool:
    """Evaluate every row again in other company, and some unrepresentative rows alone."""
    if expression.elementwise:
        return True
    own = {name: columns[name] for name in expression.columns}
    size = len(own[expression.columns[0]])
    trials = [np.arange(min(size, 30))[::-1], *np.split(np.arange(size), [size // 3])]
    trials += list(telling_rows(own)[:, None])
    return all(
        agrees(expression, take_columns(own, rows), take_value(value, rows))
        for rows in trials
        if len(rows)
    )
