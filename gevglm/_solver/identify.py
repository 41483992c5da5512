"""Find what the rows can identify: drop collinear columns, and set separated rows aside."""

from dataclasses import replace

import numpy as np

from .._common.arrays import Array, eigenvalues_exceed
from .._common.errors import DataError
from .._links.distributions import Logistic
from .._links.losses import FenchelYoungRows
from .basis import WELL_CONDITIONED, Basis, find_basis
from .blocks import Block, Rows, Sums
from .groups import HELD, Groups
from .matrices import WIDE
from .newton import AS_A_SUBSAMPLE, ROUGH, Objective, direction, minimize
from .penalty import Penalty
from .problem import Layout
from .separation import Separation, find_separation, lone_separation, overlap


def _from_subsample(subsample: Rows) -> Layout | None:
    """A subsample of full rank that is not separated proves the same of the whole."""
    basis = find_basis(subsample)
    if basis.null.shape[1]:
        return None
    overlaps, guide = overlap(basis.rows(subsample), enough=AS_A_SUBSAMPLE)
    return Layout(basis, None, guide, subsample_is_sound=True) if overlaps else None


def identify(rows: Rows, like: Layout | None = None) -> Layout:
    """Drop collinear columns and set separated rows aside; `like` only speeds that up."""
    layout = rows.shared.get("layout") or _identified(rows, like)
    return rows.shared.setdefault("layout", layout)


def _identified(rows: Rows, like: Layout | None) -> Layout:
    subsample = rows.subsample
    if subsample is not None and (layout := _from_subsample(subsample)):
        return layout
    basis = find_basis(rows)
    if not len(basis.kept):
        raise DataError("Every column of the design is zero, so there is nothing to estimate.")
    if subsample is not None and basis.null.shape[1]:
        working = basis.rows(subsample)
        if eigenvalues_exceed(working.sum(lambda block: (block.gram(),))[0], WELL_CONDITIONED):
            overlaps, guide = overlap(working, enough=AS_A_SUBSAMPLE)
            if overlaps:
                return Layout(basis, None, guide, subsample_is_sound=True)
    # Newton's steps are dear in a wide design, and take long to run off to infinity.
    if len(basis.kept) >= WIDE and (lone := lone_separation(rows, basis)):
        remaining = rows.map(lone.remaining)
        if 0 < len((rest := find_basis(remaining)).kept) < len(basis.kept):
            overlaps, guide = overlap(rest.rows(remaining))
            if overlaps:
                return Layout(rest, lone, guide)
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
    if plain.absorbed is not None or (basis.is_identity and plain.separation is None):
        return plain
    if basis.is_identity or plain.groups is not None:
        return replace(plain, basis=basis, separation=None, guide=None)
    weights = np.zeros(len(basis.null))
    weights[ridge.columns] = ridge.weight
    # A column that the intercept alone explains would be shrunk to exactly zero.
    weights[basis.dropped[np.count_nonzero(basis.null[ridge.columns], axis=0) < 2]] = 0.0
    return Layout(find_basis(rows, weights))


def identify_terms(rows: Rows, groups: Groups, smooths: tuple[tuple[int, ...], ...]) -> Layout:
    """Identify the columns and levels that have no penalty; a penalty settles the others."""

    def census(block: Block) -> Sums:
        return groups.level_total(block, np.ones(len(block.y)), power=0), [block.x.shape[1]]

    counts, (width, *_) = rows.sum(census)
    groups = replace(groups, seen=counts > 0)
    free = np.setdiff1d(np.arange(width), [j for own in smooths for j in own])

    def unpenalised(block: Block) -> Block:
        x = block.x if len(free) == width else block.x[:, free]
        return block.replace(x=x, offset=None, effort=None)

    def in_design(values: Array) -> Array:
        whole = np.zeros(width + len(values) - len(free))
        whole[free], whole[width:] = values[: len(free)], values[len(free) :]
        return whole

    plain = rows.map(unpenalised)
    if groups.absorbs:
        found = _absorbed(plain, groups)
        assert found.groups is not None and found.groups.probe is not None
        escapes, probe = map(in_design, found.groups.escapes), in_design(found.groups.probe)
        groups = replace(found.groups, escapes=tuple(escapes), probe=probe)
    else:
        if not groups.sizes:  # the fit will need the subsample of all columns
            plain.subsample = rows.subsample and rows.subsample.map(unpenalised)
        found = identify(plain) if len(free) else Layout(Basis(free, None, np.eye(0), np.ones(0)))
    basis, separation, guide = found.basis.among(free, width), found.separation, None
    if separation is not None:
        full = separation.basis.among(free, width)
        separation = Separation(in_design(separation.direction), full, separation.rows)
    if found.guide is not None:
        guide, dense = np.zeros(len(basis.kept) + sum(groups.sizes)), np.isin(basis.kept, free)
        guide[np.r_[np.flatnonzero(dense), len(dense) : len(guide)][: len(found.guide)]] = (
            found.guide
        )
    sound = found.subsample_is_sound and not groups.sizes  # a subsample misses whole levels
    return Layout(basis, separation, guide, sound, groups, smooths)


def _absorbed(rows: Rows, groups: Groups) -> Layout:
    """Set aside the rows that fixed effects settle, alone or with the columns, until none is."""
    first, ways_out, separated = None, [], 0
    while True:
        groups, remaining = _without_constant_levels(rows, groups)
        groups, basis = _within(remaining, groups)
        first = first or basis
        guide, escape = _overlap_within(basis.rows(remaining), groups, len(basis.kept))
        if escape is None:
            break
        dense, effects = np.split(escape, [len(basis.kept)])
        ways_out.append(basis.matrix @ dense)
        groups = replace(groups, escapes=(*groups.escapes, np.r_[ways_out[-1], effects]))
        left = rows.map(groups.remaining).totals.rows
        separated += remaining.totals.rows - left
    groups = replace(groups, settled=rows.totals.rows - remaining.totals.rows)
    lost = len(basis.kept) < len(first.kept)
    separation = Separation(np.sum(ways_out, axis=0), first, separated) if lost else None
    return Layout(basis, separation, guide, groups=groups)


def _without_constant_levels(rows: Rows, groups: Groups) -> tuple[Groups, Rows]:
    fixed = groups.by_level(groups.random) == 0
    while True:
        remaining, known = rows.map(groups.remaining), groups

        def outcomes(block: Block, known: Groups = known) -> Sums:
            both = (known.level_total(block, y, power=0) for y in (block.y, 1 - block.y))
            return *both, [block.x.shape[1]]

        events, others, (width, *_) = remaining.sum(outcomes)
        if not events.any() and not others.any():
            raise DataError(
                "No row is left: within the absorbed levels the outcome is constant, or the "
                "covariates predict it perfectly. Absorb fewer factors, or make them random."
            )
        side = fixed * ((events > 0) * 1.0 - (others > 0))
        if not side.any():
            return groups, remaining
        groups = replace(groups, escapes=(*groups.escapes, np.r_[np.zeros(width), side]))


def _within(rows: Rows, groups: Groups) -> tuple[Groups, Basis]:
    """Pin the redundant levels, and find the columns that vary within the others."""
    (cross,) = rows.sum(lambda block: (groups.gram(block, np.ones(len(block.y))),))
    width, fixed = cross.width, groups.by_level(groups.random) == 0
    pinned = fixed & (cross.diagonal()[width:] == 0)
    levels = cross.plus(None, HELD * (pinned | ~fixed)).levels
    pinned[: len(levels.corner)] |= levels.redundant()
    whole = cross.plus(None, HELD * (pinned | ~fixed))
    projection, norms = whole.projection, np.sqrt(cross.corner.diagonal()[:width])

    def centred(block: Block) -> Block:
        return block.replace(x=block.x - groups.times(block, projection))

    within = rows.map(centred)
    (squares,) = within.sum(lambda block: (np.einsum("ij,ij->j", block.x, block.x),))
    varies = np.sqrt(squares) > 1e-11 * norms
    if not varies.all():
        within = within.map(lambda block: block.replace(x=block.x * varies))
    basis = find_basis(within, tolerance=1e-10)
    basis = replace(basis, scale=norms / np.sqrt(rows.totals.rows))
    rng = np.random.default_rng(0)
    dropped = basis.dropped
    size = np.where(basis.scale[dropped] > 0, basis.scale[dropped], 1.0)
    dense = basis.null @ (rng.uniform(1, 2, len(dropped)) / size)
    loose = whole.levels.solve(HELD * pinned * rng.uniform(1, 2, len(pinned)))
    probe = np.r_[dense, loose - projection @ dense]
    return replace(groups, pinned=pinned, probe=probe), basis


def _overlap_within(rows: Rows, groups: Groups, width: int) -> tuple[Array, Array | None]:
    """Return a rough logit fit and, if it runs off without end, the direction in which it does.

    The proof of overlap is Stiemke's, as in `separation.overlap`. Where there is none, Newton's
    step tends to a direction that moves the separated rows by about 1, and no other.
    """
    weights = groups.weights(HELD)
    objective = Objective(rows, FenchelYoungRows(Logistic()), None, groups, weights)

    def moves(step: Array) -> Sums:
        def counts(block: Block) -> Sums:
            moved = groups.predictor(block, step) * (2 * block.y - 1)
            return np.count_nonzero(np.abs(moved) > 0.5), np.count_nonzero(moved < -1e-5)

        return rows.sum(counts)

    def nudge(theta: Array) -> Array:
        def sums(block: Block) -> Sums:
            residual = block.weighted(block.y - Logistic().cdf(groups.predictor(block, theta)))
            return groups.total(block, residual), groups.gram(block, np.abs(residual))

        imbalance, cross = rows.sum(sums)
        return direction(-imbalance, cross.plus(None, weights))

    def rates(block: Block) -> Sums:
        return tuple(
            groups.level_total(block, block.weighted(y), 0) for y in (block.y, 1 - block.y)
        )

    theta, (events, others) = np.zeros(width + len(weights)), rows.sum(rates)
    largest = max(
        (s for s, r in zip(groups.slices, groups.random, strict=True) if not r),
        key=lambda s: s.start,
    )
    theta[width:][largest] = (np.log((events + 0.1) / (others + 0.1)) * (weights == 0))[largest]
    for iterations, enough in ((30, ROUGH), (14, 0.0), (8, 0.0)):
        theta = minimize(objective, theta, iterations, enough).beta
        far, backwards = moves(step := nudge(theta))
        if not far:
            break
        if not enough and not backwards:
            return theta, step
    return theta, None
