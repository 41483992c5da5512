"""Numbers that two factors add up to, as a person and a year do to an age."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr

from .._common.arrays import Array

#: Most numbers show within this many rows that they are no such sum.
_FIRST_ROWS = 5000
#: A residual under this share of a number's spread is rounding, even in single precision.
_ROUNDING = 1e-5


def _is_explained(first: Array, second: Array, values: Array) -> bool:
    """Regress the values on both sets of dummies, each scaled to length 1."""
    first, second = (pd.factorize(own)[0] for own in (first, second))
    levels = np.column_stack([first, first.max() + 1 + second]).ravel()
    entries = np.bincount(levels)[levels] ** -0.5, levels, np.arange(0, len(levels) + 1, 2)
    centred = values - values.mean()
    residual = lsqr(sparse.csr_array(entries), centred, atol=1e-9, btol=1e-9)[3]
    return bool(residual <= _ROUNDING * np.linalg.norm(centred))


def is_additive(codes: Sequence[Array], values: Array) -> bool:
    """Whether values = a[first] + b[second] for some a and b, given two factors' codes."""
    first, second = codes
    if not len(values) or not np.isfinite(values).all():
        return not len(values)
    rows = slice(_FIRST_ROWS), slice(None)
    return all(_is_explained(first[some], second[some], values[some]) for some in rows)
