"""Variables that are constant within the levels of a fixed factor, as a region is within sites.

The levels' effects, absorbed or as dummies, hold any function h of such a variable v. So the model
is the same with a further term h(v), whose coefficient has no estimate, whether or not the formula
has one. A quantity is identified only if that coefficient cancels: if its *drift*, h(v) less h of
the value that v has in the level, is zero. A hash serves as an h that stands for all others.

A number that two factors add up to is treated as constant within their cells, since a multiple of
it is just as unknown.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from numbers import Real
from zlib import crc32

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._data.sample import EncodedRows
from .._formula.columns import is_labels, places_among
from .._formula.design import Design
from .._formula.expression import Columns
from .._inference.fit import Fit, worked_out
from .._rows.blocks import Sums
from .additive import is_additive

#: A drift is of the order of 1, unless it is only rounding.
NO_DRIFT = 1e-9
#: Most variables show within this many rows that they are not constant.
_FIRST_ROWS = 1000


def _hashed(column: pd.Series, salt: str) -> Array:
    """Return a number in [0, 1) for each value, the same for 1, 1.0 and True."""
    if column.dtype.kind in "biuf":
        keys = pd.util.hash_array(column.to_numpy(float) + 0.0)  # which makes -0 into 0
    else:
        codes, values = pd.factorize(column)
        numbers = [own if isinstance(own, Real) else crc32(str(own).encode()) for own in values]
        keys = pd.util.hash_array(np.array([*numbers, np.nan], dtype=float) + 0.0)[codes]
    return pd.util.hash_array(keys ^ np.uint64(crc32(salt.encode()))) / 2.0**64


@dataclass(frozen=True, eq=False)
class Nest:
    """The levels of a fixed factor, and the variables that have one value in each."""

    #: The factor or, for the cells of several, those factors.
    inner: tuple[str, ...]
    outer: tuple[str, ...]
    #: A row for each level, with a column for each of those variables.
    table: pd.DataFrame

    @property
    def label(self) -> str:
        return " × ".join(self.inner)

    @property
    def variables(self) -> tuple[str, ...]:
        return *self.inner, *self.outer

    def _places(self, columns: Columns) -> Array:
        levels = self.table.set_index(list(self.inner)).index
        return places_among(levels, [columns[name] for name in self.inner])

    def given(self, name: str, column: pd.Series) -> Array:
        """Return h of an outer variable's values."""
        return _hashed(column, f"{self.label} {name}")

    def implied(self, name: str, columns: Columns) -> Array:
        """Return h of the value that it has in each row's level; NaN in a level not in use."""
        return np.append(self.given(name, self.table[name]), np.nan)[self._places(columns)]

    def drift(self, columns: Columns) -> Array:
        """Return each row's drift. A level that is not in use has no effect to drift from."""
        gaps = [self.given(own, columns[own]) - self.implied(own, columns) for own in self.outer]
        return np.nan_to_num(np.sum(gaps, axis=0))


def _fixed_factors(design: Design) -> list[tuple[str, ...]]:
    """List the sets of variables whose cells each have an effect, single variables first."""
    found = [own.variables for own in design.groupings if not own.random and not own.paired]
    for term in design.terms:
        factors = [design.factors[code] for code in sorted(term.factors)]
        if factors and all(
            own.levels is not None and (own.expression.bare or own.expression.bare_factor)
            for own in factors
        ):
            found.append(tuple(own.expression.columns[0] for own in factors))
    single = [(name,) for names in found for name in names]
    return list(dict.fromkeys([*single, *(tuple(sorted(set(names))) for names in found)]))


def _numbered(columns: Sequence[pd.Series]) -> Array:
    """Number the distinct combinations of some columns from 0."""
    first, *others = (pd.factorize(column)[0] for column in columns)
    for codes in others:
        first = pd.factorize(first * (codes.max(initial=0) + 1) + codes)[0]
    return first


def _agrees(column: pd.Series, rows: Array, others: Array) -> bool:
    values = column.array.codes if is_labels(column) else column.to_numpy()
    if values.dtype == object:  # such as times with a zone, whose missing values numpy cannot match
        values = pd.factorize(column)[0]
    return all(
        np.array_equal(values[rows[some]], values[others[some]], equal_nan=True)
        for some in (slice(_FIRST_ROWS), slice(None))
    )


def _one_row_a_level(
    inner: tuple[str, ...], candidates: Sequence[str], columns: Columns, informative: Array
) -> pd.DataFrame:
    """Keep the candidates that are constant within the levels of one part of the rows.

    The index says whether the row is informative, as it is if any of its level is.
    """
    codes, rows = _numbered([columns[name] for name in inner]), np.flatnonzero(informative)
    chosen = np.zeros(codes.max(initial=-1) + 1, dtype=int)
    chosen[codes] = np.arange(len(codes))
    chosen[codes[rows]] = rows
    chosen_for_rows = chosen[codes[rows]]
    constant = [name for name in candidates if _agrees(columns[name], rows, chosen_for_rows)]
    found = {name: np.asarray(columns[name].iloc[chosen]) for name in (*inner, *constant)}
    return pd.DataFrame(found, index=informative[chosen])


def _nest(
    inner: tuple[str, ...], parts: Sequence[pd.DataFrame], absorbed: bool, known: Collection[str]
) -> Nest:
    """Join the parts, and keep the variables that differ between levels and never within one."""
    filled = [part for part in parts if len(part)]
    rows = pd.concat(filled, join="inner").sort_index(ascending=False, kind="stable")
    informative = rows[rows.index.to_numpy(bool)]
    levels = len(informative.drop_duplicates(list(inner)))
    outer = tuple(
        name
        for name in rows.columns
        if name not in (*inner, *known)
        and informative[name].nunique(dropna=False) > 1
        and len(informative.drop_duplicates([*inner, name])) == levels
    )
    # An absorbed level with one outcome is left out of the fit, but a dummy stays in it.
    table = (informative if absorbed else rows).drop_duplicates(list(inner))
    return Nest(inner, outer, table[[*inner, *outer]].reset_index(drop=True))


def _numbers_without_a_term(design: Design) -> list[str]:
    """One that has a term of its own is dropped as collinear, if factors add up to it."""
    alone = (design.factors[min(term.factors)] for term in design.terms if len(term.factors) == 1)
    with_terms = {own.expression.columns[0] for own in alone if own.expression.bare}
    factors = {name for own in _fixed_factors(design) for name in own}
    return [name for name in design.variables if name not in with_terms | factors]


def _added_up(
    pair: tuple[str, ...], candidates: Sequence[str], columns: Columns, informative: Array
) -> list[str]:
    """List the candidates that a pair of factors add up to."""
    numbers = [name for name in candidates if columns[name].dtype.kind in "iuf"]
    codes = [pd.factorize(columns[name])[0][informative] for name in pair if numbers]
    values = (columns[name].to_numpy(float, na_value=np.nan)[informative] for name in numbers)
    return [name for name, own in zip(numbers, values, strict=True) if is_additive(codes, own)]


def _cells_of_sums(
    pair: tuple[str, ...], candidates: Sequence[str], columns: Columns, informative: Array
) -> pd.DataFrame:
    """Return `_one_row_a_level` for those, or a single row if there is none: cells are many."""
    if sums := _added_up(pair, candidates, columns, informative):
        return _one_row_a_level(pair, sums, columns, informative)
    first = {name: np.asarray(columns[name].iloc[:1]) for name in pair}
    return pd.DataFrame(first, index=informative[:1])


def _nests(fit: Fit) -> Iterator[Nest]:
    design, layout = fit.metadata.design, fit.estimate.layout
    absorbed = [
        name for own in design.groupings if not (own.random or own.paired) for name in own.variables
    ]
    names = list(dict.fromkeys([*design.variables, *absorbed]))
    factors = [inner for inner in _fixed_factors(design) if len(inner) < len(names)]
    if not factors:
        return

    candidates = _numbers_without_a_term(design)
    single = [own[0] for own in factors if len(own) == 1]
    pairs = [own for own in combinations(sorted(single), 2) if candidates and own not in factors]

    def levels(encoded: EncodedRows, columns: Columns) -> Sums:
        # Rows that are settled at a risk of 0 or 1 say nothing about the coefficients.
        informative = np.abs(layout.side(encoded)) != 1
        tables = [_one_row_a_level(own, names, columns, informative) for own in factors]
        tables += [_cells_of_sums(own, candidates, columns, informative) for own in pairs]
        return tuple([table] for table in tables)

    explained: dict[tuple[str, ...], tuple[str, ...]] = {}
    by_factor = fit.data("Computing effects").sum(levels)
    for inner, parts in zip(factors + pairs, by_factor, strict=True):
        known = [name for own in inner for name in explained.get((own,), ())]
        nest = _nest(inner, parts, set(inner) <= set(absorbed), known)
        if inner in pairs:  # a sum in each part of the rows need not be one in all of them
            used = np.ones(len(nest.table), dtype=bool)
            outer = _added_up(inner, nest.outer, dict(nest.table.items()), used)
            nest = Nest(inner, tuple(outer), nest.table[[*inner, *outer]])
        explained[inner] = nest.outer
        if nest.outer:
            yield nest


@worked_out
def nests(fit: Fit) -> tuple[Nest, ...]:
    """Return the fixed factors within which some variable is constant, the finest first."""
    return tuple(sorted(_nests(fit), key=lambda nest: -len(nest.table)))


def tied_pairs(among: Sequence[Nest], moved: Collection[str]) -> list[list[str]]:
    """Name each outer variable with its factor, if either is among those `moved`."""
    return [
        [name, nest.label]
        for nest in among
        for name in nest.outer
        if any(own in moved for own in (name, *nest.inner))
    ]
