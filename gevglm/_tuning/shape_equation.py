"""How a fit moves with the shape, and how each row moves the estimate of the shape."""

from dataclasses import dataclass

import numpy as np

from .._common.arrays import Array, inverse
from .._links.losses import Estimator, FenchelYoungRows, RowScore
from .._solver.blocks import Block, Sums
from .._solver.problem import Problem


@dataclass(frozen=True)
class ShapeInfluence:
    """The shape's estimating equation once the coefficients are profiled out.

    With k = (dF/dxi) / f, the predictor moves along the profile by e = k + x'tangent. The
    likelihood's equation sums e * score. The Brier score's sums f e * (y - F), less its
    projection x'nuisance on the coefficients' own equations.
    """

    tangent: Array  # d beta / d xi
    nuisance: Array | None
    score: float  # the equation's value; positive when a larger shape fits better
    slope: float  # minus its expected derivative
    #: No shape fits better than another, as in a saturated model.
    flat: bool
    squared_error: float

    def row_score(self, estimator: Estimator, t: Array, block: Block, terms: RowScore) -> Array:
        """Return what multiplies each row's score in the shape's equation."""
        moved = estimator.distribution.shape_shift(t) + block.times(self.tangent)
        if self.nuisance is None:
            return moved
        return terms.information * moved - block.times(self.nuisance)


def shape_influence(problem: Problem, estimator: Estimator, beta: Array) -> ShapeInfluence:
    by_brier = isinstance(estimator, FenchelYoungRows)

    def sums(block: Block) -> Sums:
        t = block.predictor(beta)
        terms = estimator.score(t, block)
        shift = estimator.distribution.shape_shift(t)
        shift[terms.information == 0] = 0.0
        score, weight = block.weighted(terms.score), block.weighted(terms.information)

        def moments(weight: Array) -> Sums:
            return block.gram(weight), block.total(weight * shift), weight @ (shift * shift)

        first = moments(weight)
        second = moments(weight * terms.information) if by_brier else first
        pull = score * terms.information if by_brier else score
        return *first[:2], *second, block.total(pull), pull @ shift, score @ terms.score

    information, drift, xx, xk, kk, pull_x, pull_k, squared_error = problem.rows.sum(sums)
    if problem.penalty is not None:
        information = information + problem.penalty
    bread = inverse(information)
    tangent = -bread @ drift
    # The likelihood's own score for beta is zero, or balances the penalty.
    score = pull_k + pull_x @ tangent if by_brier else pull_k
    slope = kk + xk @ tangent + (tangent @ (xk + xx @ tangent) if by_brier else 0.0)
    nuisance = bread @ (xk + xx @ tangent) if by_brier else None
    flat = bool(np.abs(slope) <= 1e-10 * kk)
    return ShapeInfluence(tangent, nuisance, float(score), float(slope), flat, squared_error)
