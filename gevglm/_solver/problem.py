"""Rows reduced to what they can identify."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._common.arrays import Array, smallest_eigenvalue
from .._common.errors import DataError
from .._links.distributions import Distribution
from .basis import WELL_CONDITIONED, Basis, find_basis
from .blocks import Rows
from .newton import Solution
from .penalty import Penalty, total_penalty
from .separation import Separation, find_separation, overlap


@dataclass(frozen=True)
class Layout:
    """The rows and columns on which a fit works."""

    basis: Basis
    #: Rows that are set aside, with a fitted probability of exactly 0 or 1.
    separation: Separation | None = None
    #: A rough logit fit, from which any link can start.
    guide: Array | None = None
    pilot_is_sound: bool = False

    @property
    def width(self) -> int:
        return len(self.basis.kept)

    @property
    def full_basis(self) -> Basis:
        return self.basis if self.separation is None else self.separation.basis

    @cached_property
    def estimable(self) -> Array:
        """Which design columns have a finite, unique coefficient."""
        estimable = np.zeros(len(self.basis.null), dtype=bool)
        estimable[self.basis.kept] = True
        lost = np.isin(self.basis.dropped, self.full_basis.kept)
        return estimable & ~self.basis.null[:, lost].any(axis=1)

    def probability(self, distribution: Distribution, x: Array, t: Array) -> Array:
        """Return F(t), or its limit for rows of the design x that are separated."""
        if self.separation is None:
            return distribution.cdf(t)
        side = self.separation.side(x)
        return np.where(np.abs(side) == 1, (side > 0) + 0 * t, distribution.cdf(t))

    def undetermined(self, x: Array) -> Array:
        """Mark new rows whose probability turns on a coefficient that has no estimate."""
        unknown = np.zeros(len(x), dtype=bool)
        if self.full_basis.null.shape[1]:
            unknown |= (np.abs(self.full_basis.along(x, self.full_basis.null)) > 0).any(axis=1)
        if self.separation is not None:
            loose = (np.abs(self.basis.along(x, self.basis.null)) > 0).any(axis=1)
            unknown |= loose & (self.separation.side(x) == 0)
        return unknown


@dataclass(frozen=True)
class Problem:
    source: Rows
    layout: Layout
    penalties: tuple[Penalty, ...] = ()

    @cached_property
    def rows(self) -> Rows:
        separation = self.layout.separation
        return self.layout.basis.rows(
            self.source if separation is None else self.source.map(separation.remaining)
        )

    @cached_property
    def pilot(self) -> Rows | None:
        pilot = self.source.pilot if self.layout.pilot_is_sound else None
        return None if pilot is None else self.layout.basis.rows(pilot)

    @cached_property
    def penalty(self) -> Array | None:
        return total_penalty(self.penalties, self.layout.basis.matrix)

    def at(self, solution: Solution) -> "Problem":
        """Return the problem that inference sees at one of its solutions."""
        return self


def _from_pilot(pilot: Rows) -> Layout | None:
    """A subsample of full rank that is not separated proves the same of the whole."""
    basis = find_basis(pilot)
    if basis.null.shape[1]:
        return None
    overlaps, guide = overlap(basis.rows(pilot))
    return Layout(basis, None, guide, pilot_is_sound=True) if overlaps else None


def identify(rows: Rows, like: Layout | None = None) -> Layout:
    """Drop collinear columns and set separated rows aside; `like` only speeds that up."""
    pilot = rows.pilot
    if pilot is not None and (layout := _from_pilot(pilot)):
        return layout
    basis = find_basis(rows)
    if not len(basis.kept):
        raise DataError("Every column of the design is zero, so there is nothing to estimate.")
    if pilot is not None and basis.null.shape[1]:
        working = basis.rows(pilot)
        if smallest_eigenvalue(working.sum(lambda block: (block.gram(),))[0]) > WELL_CONDITIONED:
            overlaps, guide = overlap(working)
            if overlaps:
                return Layout(basis, None, guide, pilot_is_sound=True)
    same = like is not None and like.basis.is_identity and basis.is_identity
    overlaps, guide = overlap(basis.rows(rows), like.guide if like and same else None)
    separation = None if overlaps else find_separation(rows, basis, guide)
    if separation is None:
        return Layout(basis, None, guide)
    remaining = rows.map(separation.remaining)
    rest = find_basis(remaining)
    if len(rest.kept) == len(basis.kept):
        # A spline fades out, so rows beside a knot leave a trace of the separating direction.
        rest = find_basis(remaining, tolerance=1e-8)
    if len(rest.kept) == len(basis.kept):
        # Real separation costs a direction. Here wild values made the other rows look like zero.
        return Layout(basis, None, guide)
    return Layout(rest, separation, overlap(rest.rows(remaining))[1] if len(rest.kept) else None)


def under_ridge(rows: Rows, plain: Layout, ridge: Penalty) -> Layout:
    """Return the layout in which a ridge keeps separated and collinear columns."""
    basis = plain.full_basis
    if basis.is_identity:
        return plain if plain.separation is None else Layout(basis)
    weights = np.zeros(len(basis.null))
    weights[ridge.columns] = ridge.weight
    # A column that the intercept alone explains would be shrunk to exactly zero.
    weights[basis.dropped[np.count_nonzero(basis.null[ridge.columns], axis=0) < 2]] = 0.0
    return Layout(find_basis(rows, weights))
