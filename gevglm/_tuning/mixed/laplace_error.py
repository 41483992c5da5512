"""Measure what Laplace's method misses of the outer terms' integral, one level at a time.

Laplace's method takes a level's effect to be normal around its mode, with the standard deviation s
that the working model gives it. Move the effect by z s, with the inner effects integrated. The
log-likelihood then exceeds that parabola by a remainder r(z), and its integral is too low by

    log E exp r(z),        for a standard normal z.

One pass gives r'(z) for all of a term's levels at once, as their scores less the parabola's. That
is done at the points of Gauss-Hermite's rule. A cubic spline integrates r', and the rule gives E.
Where r' is small in every level, it is close to a z^2 + b z^3, which two passes determine.

That is the whole error where levels share no inner group, as when the inner groups nest in them.
Crossed levels are moved with random signs, so that they disturb each other little.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import sparse, special

from ..._common.arrays import Array
from ..._rows.blocks import Block, Sums
from ..._solver.bordered import Bordered
from ..._solver.correlated import level_blocks
from ..._solver.term_solution import ZERO_EDF_SQUARES
from .derivatives import RowMoments
from .evaluation import Evaluation

#: Seven points overstated the error threefold for the skewed posteriors of rare events.
_POINTS, _WEIGHTS = hermegauss(9)
#: A score that makes an outcome impossible has no bound. It counts as at most so many times the
#: parabola's, so that it does not bend the spline at the other points.
_STEEPEST = 3.0
#: From r' at this z and at its negative, E r is exact whether the odd part of r' is z or z^3.
_PROBE = 1.5**0.5
#: With r' under this share of the parabola's slope there, nine points add only 1 to 3%.
_NEARLY_NORMAL = 0.1


@cache
def _integrals() -> Array:
    """Return the matrix that turns r' at the points into r there, given r(0) = 0."""
    from scipy.interpolate import CubicSpline

    integral = CubicSpline(_POINTS, np.eye(len(_POINTS))).antiderivative()
    return np.asarray(integral(_POINTS) - integral(0.0))


def _level_scores(here: Evaluation) -> Array:
    """Return Z' E s."""
    integrand, shares = here.posterior.integrand, here.posterior.shares

    def sums(block: Block) -> Sums:
        by_row = np.empty(len(block.y))
        for rows, piece in integrand.pieces(block):
            by_row[rows] = RowMoments.of(piece, shares).mean(piece.likelihood.score)
        return (integrand.groups.level_total(block, by_row),)

    return np.asarray(here.model.problem.rows.sum(sums)[0])


def _precisions(here: Evaluation, inner_levels: Bordered) -> Array:
    """Return 1 / s^2 for each level: the diagonal of C once the inner effects are eliminated."""
    groups, matrix = here.groups, here.working.random_levels
    precisions = matrix.diagonal()
    if groups.inner:
        every = matrix.as_sparse()
        inverses = level_blocks(groups, inner_levels.inverse_parts, groups.inner)
        crosses = [every[groups.slices[j]] for j in groups.inner]
        for j, k in np.ndindex(len(crosses), len(crosses)):
            scaled = sparse.diags_array(inverses[:, j, k]) @ crosses[k]
            precisions -= np.ravel(crosses[j].multiply(scaled).sum(axis=0))
    return precisions


def _remainder_slopes(here: Evaluation, unit: Array, linear: Array, own: slice, z: float) -> Array:
    """Return r'(z) for a term's `own` levels. In the parabola, `unit` costs the scores `linear`."""
    width = here.model.penalties.width
    if not z:
        return 0 * unit[own]
    there = here.moved(here.theta + np.r_[np.zeros(width), z * unit], here.weights)
    change = _level_scores(there) - here.derivatives.likelihood.value[width:]
    excess, most = ((change + z * linear) * unit)[own], _STEEPEST * abs(z)
    return np.asarray(np.clip(excess, -most, most))


def _at_points(slopes: Callable[[float], Array]) -> Array:
    """Return r', by point of the rule and level."""
    above, below = slopes(_PROBE), slopes(-_PROBE)
    if np.abs([above, below]).max() < _NEARLY_NORMAL * _PROBE:
        z = _POINTS[:, None] / _PROBE
        return np.asarray((above + below) / 2 * z**2 + (above - below) / 2 * z**3)
    return np.array([slopes(z) for z in _POINTS])


def laplace_errors(here: Evaluation) -> Array:
    """Return, for each term, how much the true log-likelihood exceeds Laplace's."""
    model, width = here.model, here.model.penalties.width
    errors, information = np.zeros(len(here.weights)), here.working.information.levels
    if model.groups.linked or not (model.outer and here.is_concave):
        return errors
    inner_levels = model.penalties.levels_of(model.inner, here.working.information, here.weights)
    precisions = _precisions(here, inner_levels)
    for j in model.outer:
        if here.working.edf_squares[j] < ZERO_EDF_SQUARES:
            continue
        term = model.penalties.terms[j]
        own, unit = term.levels(width), np.zeros(len(precisions))
        signs = np.random.default_rng(0).permutation(np.resize([-1.0, 1.0], term.size))
        # Negative curvature, which some links have, leaves a level no wider than its prior here.
        unit[own] = signs / np.sqrt(np.maximum(precisions[own], here.weights[j]))
        linear = information @ (unit - inner_levels.solve(information @ unit))
        slopes = _at_points(partial(_remainder_slopes, here, unit, linear, own))
        shares = (_WEIGHTS / _WEIGHTS.sum())[:, None]
        errors[j] = special.logsumexp(_integrals() @ slopes, axis=0, b=shares).sum()
    return errors
