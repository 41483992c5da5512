"""How a fit moves with the shape, and how each row moves the estimate of the shape."""

from dataclasses import dataclass

import numpy as np

from .._common.arrays import Array, inverse
from .._links.losses import Estimator, FenchelYoungRows, RowScore, log_loss
from .._solver.blocks import Block, Sums
from .._solver.problem import Problem


@dataclass(frozen=True)
class ShapeInfluence:
    """The shape's estimating equation once the coefficients are profiled out.

    With k = (dF/dxi) / f, the predictor moves along the profile by e = k + x'tangent. A likelihood
    fit's equation sums e * score. A Fenchel-Young fit's sums m e (y - F), less its projection
    x'nuisance on the coefficients' own equations; m is f for the Brier score, and
    f / (F (1 - F)) for the log-likelihood.
    """

    tangent: Array  # d beta / d xi
    nuisance: Array | None
    score: float  # the equation's value; positive when a larger shape fits better
    slope: float  # minus its expected derivative
    #: No shape fits better than another, as in a saturated model.
    flat: bool
    #: What a Fenchel-Young fit's shape minimises: its squared error, or minus its log-likelihood.
    criterion: float

    def row_score(self, estimator: Estimator, t: Array, block: Block, terms: RowScore) -> Array:
        """Return what multiplies each row's score in the shape's equation."""
        moved = estimator.distribution.shape_shift(t) + block.times(self.tangent)
        if self.nuisance is None:
            return moved
        return _multiplier(estimator, terms) * moved - block.times(self.nuisance)


def _multiplier(estimator: Estimator, terms: RowScore) -> Array:
    if isinstance(estimator, FenchelYoungRows) and estimator.by_likelihood:
        return np.where(terms.variance > 0, terms.information / terms.variance, 0.0)
    return terms.information


def shape_influence(problem: Problem, estimator: Estimator, beta: Array) -> ShapeInfluence:
    convex = isinstance(estimator, FenchelYoungRows)
    by_likelihood = isinstance(estimator, FenchelYoungRows) and estimator.by_likelihood

    def sums(block: Block) -> Sums:
        t = block.predictor(beta)
        terms = estimator.score(t, block)
        shift = estimator.distribution.shape_shift(t)
        shift[terms.information == 0] = 0.0
        pull, weight = block.weighted(terms.score), block.weighted(terms.information)
        losses = log_loss(estimator.distribution, t, block)[0] if by_likelihood else terms.score**2

        def moments(weight: Array) -> Sums:
            return block.gram(weight), block.total(weight * shift), weight @ (shift * shift)

        first = second = moments(weight)
        if convex:
            multiplier = _multiplier(estimator, terms)
            second, pull = moments(weight * multiplier), pull * multiplier
        return *first[:2], *second, block.total(pull), pull @ shift, block.weighted(losses).sum()

    information, drift, xx, xk, kk, pull_x, pull_k, criterion = problem.rows.sum(sums)
    if problem.penalty is not None:
        information = information + problem.penalty
    bread = inverse(information)
    tangent = -bread @ drift
    # The likelihood's own score for beta is zero, or balances the penalty.
    score = pull_k + pull_x @ tangent if convex else pull_k
    slope = kk + xk @ tangent + (tangent @ (xk + xx @ tangent) if convex else 0.0)
    nuisance = bread @ (xk + xx @ tangent) if convex else None
    flat = bool(np.abs(slope) <= 1e-10 * kk)
    return ShapeInfluence(tangent, nuisance, float(score), float(slope), flat, criterion)
