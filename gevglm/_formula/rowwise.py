"""Whether a factor's value in a row depends on that row alone, unlike ``x - x.mean()``."""

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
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


def is_rowwise(expression: Expression, columns: Columns, value: Value) -> bool:
    """Evaluate every row again in other company, and some unrepresentative rows alone."""
    if expression.elementwise:
        return True
    own = {name: columns[name] for name in expression.columns}
    lead = own[expression.columns[0]]
    order = np.argsort(pd.factorize(lead[:1000], sort=lead.dtype.kind in "fi")[0], kind="stable")
    trials = [order[:30][::-1], order[-30:], order[len(order) // 2 :][:1]]
    trials += np.split(np.arange(len(lead)), [len(lead) // 3])
    return all(
        agrees(expression, take_columns(own, rows), take_value(value, rows))
        for rows in trials
        if len(rows)
    )
