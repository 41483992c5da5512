"""Integrate the outer random terms by Laplace's method, with the inner ones integrated already.

That costs the log-likelihood D / 2, where D = log det C - log det C_inner - log det S_outer. Here
C = Z'diag(c)Z + S for all random terms, so that the first two terms give the determinant of the
information on the outer effects. D moves with every parameter through the rows' weights c.
"""

from typing import NamedTuple

import numpy as np

from ..._common.arrays import Array
from ..._rows.blocks import Block, Rows, Sums
from ..._solver.correlated import level_blocks
from ..._solver.groups import HELD
from ..working_model import WorkingModel
from .derivatives import RowMoments
from .group_totals import GroupTotals
from .posterior import Posterior
from .spreads import SpreadScores


class Laplace(NamedTuple):
    """-D / 2, and its derivatives in theta and in the spreads."""

    value: float
    gradient: Array
    by_spread: Array


def log_determinant(model: WorkingModel, inner: list[int]) -> float:
    """Return D, for the positions of the inner terms among the model's."""
    inner_levels = model.penalties.levels_of(inner, model.information, model.weights)
    total = model.random_levels.log_determinant - inner_levels.log_determinant
    for j, term in enumerate(model.penalties.terms):
        if term.random and j not in inner:  # which `inner_levels` holds
            total += term.size * np.log(HELD / model.weights[j])
    return float(total)


def laplace(
    rows: Rows, posterior: Posterior, spreads: SpreadScores, model: WorkingModel, inner: list[int]
) -> Laplace:
    """Differentiate D, in two passes. It moves by sum q dc, with q = z'C^-1 z - z'C_inner^-1 z.

    With c = -Cov(s, t) / Var(t), a move dt of the predictors changes c directly by

        E[(w (t - Et) - (s - Es) - 2 c (t - Et)) dt] / Var(t),

    and through the posterior by -Cov(r, S), for the move's score S and the remainder

        r = ((s - Es) + c (t - Et)) (t - Et) / Var(t).
    """
    integrand, shares = posterior.integrand, posterior.shares
    groups, penalties = integrand.groups, model.penalties
    all_levels = model.random_levels
    inner_levels = penalties.levels_of(inner, model.information, model.weights)

    def direct(block: Block) -> Sums:
        q = groups.quadratic_forms(block, all_levels) - groups.quadratic_forms(block, inner_levels)
        remainders = GroupTotals.zeros(integrand.codes(block), len(shares))
        by_row, by_spread = np.empty(len(block.y)), np.zeros(len(spreads.entries))
        for some, piece in integrand.pieces(block):
            row, (_, score, curvature) = RowMoments.of(piece, shares), piece.likelihood
            mean, weight = row.regression(piece.likelihood)
            scaled = q[some] / row.variance
            residual = score - mean + weight * row.deviation
            piece.add_by_group(remainders, residual * row.deviation * scaled)
            change = row.times_q((curvature - weight) * row.deviation - residual) * scaled
            by_row[some] = change[0]
            by_spread += np.tensordot(spreads.moves(piece), change)
        return groups.total(block, by_row), by_spread, remainders

    gradient, by_spread, remainders = rows.sum(direct)
    # Its sum over nodes is zero, as c is a regression's slope.
    weighted = shares * remainders.joined(integrand.nodes.every_group).T

    def through_posterior(block: Block) -> Sums:
        pieces = (piece for _, piece in integrand.pieces(block))
        by_row = [RowMoments.of(piece, weighted).mean(piece.likelihood.score) for piece in pieces]
        return (groups.total(block, np.concatenate([np.zeros(0), *by_row])),)

    gradient = gradient - rows.sum(through_posterior)[0]
    by_spread = by_spread - np.einsum("jkg,kg->j", spreads.deviations, weighted)

    # The inner terms' own penalty, the inverse of their covariance, is part of both matrices.
    gained = level_blocks(groups, all_levels.inverse_parts, groups.inner)
    gained -= level_blocks(groups, inner_levels.inverse_parts, groups.inner)
    for place, (j, k) in enumerate(spreads.entries):
        by_spread[place] -= 2 * gained[:, j, k].sum() / (integrand.sd[j] * integrand.sd[k])
    for j in inner:
        gradient[penalties.terms[j].places] = 0.0
    return Laplace(-log_determinant(model, inner) / 2, -gradient / 2, -by_spread / 2)
