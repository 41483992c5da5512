"""The terms that let a model bend or vary, spelt for its formula."""

import keyword
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._common.arrays import Array
from .._common.words import listing
from .._formula.design import Design

_CURVE_BASIS, _SURFACE_BASIS = 10, 30
#: With fewer distinct values than this, a level for each is as simple as a smooth.
_FEWEST_FOR_A_SMOOTH = 5


class Change(NamedTuple):
    """A term to add, and the terms that it makes redundant."""

    term: str
    replaces: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.replaces:
            return f"Write {self.term} in place of {listing(self.replaces)}."
        return f"Add {self.term} to the formula."


def spelt(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"Q({name!r})"


def _redundant(design: Design, names: set[str]) -> tuple[str, ...]:
    """List the terms in these numbers alone, but for any that an interaction is coded against."""

    def reads_only_them(code: str) -> bool:
        factor = design.factors[code]
        return factor.levels is None and factor.rowwise and set(factor.expression.columns) <= names

    own = [
        term for term in design.terms if term.factors and all(map(reads_only_them, term.factors))
    ]
    needed = {code for term in design.terms if term not in own for code in term.factors}
    return tuple(term.name for term in own if not term.factors & needed)


def curve_term(design: Design, name: str, values: Array, k: int = _CURVE_BASIS) -> Change:
    distinct, redundant = len(np.unique(values)), _redundant(design, {name})
    if distinct < _FEWEST_FOR_A_SMOOTH:
        return Change(f"C({spelt(name)})", redundant)
    k = min(k, distinct)
    return Change(f"s({spelt(name)}{f', k={k}' * (k != _CURVE_BASIS)})", redundant)


def group_term(name: str) -> Change:
    return Change(f"(1 | {spelt(name)})")


def surface_term(design: Design, coords: Mapping[str, Array]) -> Change:
    present = [smooth.k for smooth in design.smooths if set(smooth.variables) == set(coords)]
    places = len(np.unique(np.column_stack(list(coords.values())), axis=0))
    k = min(2 * max(present) if present else _SURFACE_BASIS, places)
    term = f"s({', '.join(map(spelt, coords))}{f', k={k}' * (k != _SURFACE_BASIS)})"
    return Change(term, _redundant(design, set(coords)))
