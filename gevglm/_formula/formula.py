"""A formula's response and terms, before any data are seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._common.errors import DataError
from . import engine, syntax


@dataclass(frozen=True)
class Formula:
    text: str
    left: tuple[str, ...]
    #: The factors of each term; the intercept has none.
    terms: engine.Terms

    @classmethod
    def parse(cls, text: str) -> "Formula":
        if not isinstance(text, str):
            raise TypeError(f"formula must be a string such as 'y ~ x', not {type(text).__name__}.")
        left, terms = engine.expand(syntax.with_quotes(text), text)
        if len(left) not in (1, 2) or any(len(factors) != 1 for factors in left):
            raise DataError(
                f"The formula {text!r} needs one response, 'y ~ x', or counts, "
                "'successes + failures ~ x'."
            )
        if not terms:
            raise DataError(f"The formula {text!r} has no terms to estimate.")
        return cls(text, tuple(factors[0] for factors in left), terms)

    @property
    def codes(self) -> list[str]:
        """The distinct factors on the right."""
        return list(dict.fromkeys(code for term in self.terms for code in term))

    def caller_arrays(self, caller: Mapping[str, Any], rows: int) -> dict[str, Any]:
        """Find the caller's own variables that the formula uses as if they were columns."""
        arrays = {}
        for code in (*self.left, *self.codes):
            for name in syntax.names_in(syntax.tree_of(code))[0]:
                value = caller.get(name)
                if isinstance(value, list | np.ndarray | pd.Series):
                    shape = (len(value),) if isinstance(value, list) else value.shape
                    aligned = isinstance(value, pd.Series) and name in syntax.operands(code)
                    if shape == (rows,) or aligned:
                        arrays[name] = value
        return arrays
