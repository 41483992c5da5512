"""The exact information on a few columns, by Louis's (1982) identity, and the groups' scores.

Each column m is taken less its projection Z P on the levels. That moves P'S b from the rows' scores
to the normal density's, which changes no integral and keeps the digits in large groups. Given the
effects b, a group then has the score S = sum (m - Z P) s + P'S b, and

    information = E[sum w (m - Z P)(m - Z P)'] + P'S P - sum over groups of Var(S).

Fenchel-Young has U, with psi / phi in place of s. Its derivative takes Cov(U, S), and its variance
takes F (1 - F) / phi^2 for w and Var(U).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._common.arrays import Array, gram, runs
from ..._links.losses import Estimator
from ..._rows.blocks import Block, Rows, Sums
from .derivatives import RowMoments
from .group_totals import GroupTotals
from .integrand import Equation, Integrand, Piece
from .posterior import Posterior

#: Groups times nodes times columns that are held at once; more groups take more passes.
_NUMBERS_AT_ONCE = 4_000_000


class Information(NamedTuple):
    #: Minus the derivative of the equations, and the variance that the model gives them. Neither
    #: has the penalties of smooths or outer terms.
    derivative: Array
    variance: Array
    #: The part of that variance that lies within the groups.
    within: Array
    #: The equations' value, and the sum of its products over the groups, or else over the rows.
    total: Array
    squares: Array


@dataclass(frozen=True, eq=False)
class Columns:
    """The design's columns and then any functions of the predictor, with their projection."""

    integrand: Integrand
    shares: Array
    #: By level and column.
    projection: Array
    #: Whose equations they are: None for the likelihood's.
    convex: Estimator | None = None
    dispersion: float = 1.0
    #: Gives the further columns, by column, node and row.
    functions: Callable[[Piece], Array] | None = None

    def equation(self, piece: Piece) -> Equation:
        if self.convex is None:
            return Equation(*piece.likelihood[1:], piece.likelihood.curvature)
        (score, curvature, variance), phi = piece.equation(self.convex), self.dispersion
        return Equation(score / phi, curvature / phi, variance / phi**2)

    def centred(self, piece: Piece) -> tuple[Array, Array]:
        """Return m - Z P: the design's by row and column, and the functions' as they come."""
        block, width = piece.block, piece.block.x.shape[1]
        explained = self.integrand.groups.times(block, self.projection)
        further = np.zeros((0, *piece.t.shape)) if self.functions is None else self.functions(piece)
        return np.asarray(block.x) - explained[:, :width], further - explained.T[width:, None]

    def row_scores(self, block: Block) -> Array:
        """Return each row's E[(m - Z P) s], its count included."""
        scores = np.empty((len(block.y), self.projection.shape[1]))
        for rows, piece in self.integrand.pieces(block):
            mean, score = RowMoments.of(piece, self.shares).mean, self.equation(piece).score
            x, further = self.centred(piece)
            scores[rows] = np.column_stack([x * mean(score)[:, None], *map(mean, further * score)])
        return scores

    def _row_sums(self, block: Block) -> Sums:
        """Sum the parts of `Information` where each row has a posterior of its own.

        The derivative is the working model's, sum c m m', with each function at its mean.
        """
        products = np.zeros((2, *(self.projection.shape[1],) * 2))
        for _, piece in self.integrand.pieces(block):
            row, own = RowMoments.of(piece, self.shares), self.equation(piece)
            x, further = self.centred(piece)
            columns, weight = np.column_stack([x, *map(row.mean, further)]), row.weight(own)
            variance = weight if self.convex is None else row.mean(own.variance)
            products += gram(columns, weight), gram(columns, variance)
        scores = self.row_scores(block)
        squares = gram(scores, None if block.count is None else 1 / block.count)
        return *products, scores.sum(axis=0), squares

    def _products(self, piece: Piece, x: Array, further: Array, weight: Array) -> Array:
        """Return E[sum weight m m']."""
        weight = weight * piece.of_rows(self.shares)
        border = np.einsum("jkn,kn->jn", further, weight) @ x
        corner = np.einsum("jkn,lkn->jl", further * weight, further)
        return np.block([[gram(x, weight.sum(axis=0)), border.T], [border, corner]])

    def _sums(self, batch: slice, block: Block) -> Sums:
        """Sum over the rows of a run of groups."""
        codes = self.integrand.codes(block)
        if not (chosen := (batch.start <= codes) & (codes < batch.stop)).all():
            block, codes = block.take(chosen), codes[chosen]
        kinds, size = 1 if self.convex is None else 2, self.projection.shape[1]
        scores = [GroupTotals.zeros(codes, len(self.shares), size) for _ in range(kinds)]
        products = np.zeros((kinds, size, size))
        for _, piece in self.integrand.pieces(block):
            own, (x, further) = self.equation(piece), self.centred(piece)
            for total, weight in zip(products, own[1:], strict=False):
                total += self._products(piece, x, further, weight)
            for totals, score in zip(scores, (own.score, piece.likelihood.score), strict=False):
                totals.add(piece.groups[0], _by_group_and_node(piece, score, x, further))
        return products, *scores


def _by_group_and_node(piece: Piece, score: Array, x: Array, further: Array) -> Array:
    """Return the sums of m s, with a row for each node of each of the piece's groups."""
    nodes, places = len(score), piece.groups[1]
    cells = (nodes * places[:, None] + np.arange(nodes)).ravel()
    starts, shape = nodes * np.arange(len(x) + 1), (nodes * (places.max() + 1), len(x))
    of_design = sparse.csc_array((score.T.ravel(), cells, starts), shape) @ x
    others = [np.bincount(cells, (each * score).T.ravel(), shape[0]) for each in further]
    return np.column_stack([of_design, *others])


def louis(rows: Rows, posterior: Posterior, columns: Columns) -> Information:
    """Evaluate the formulas at the head of this file, for a batch of groups at a time.

    `complete` is the information if the effects were known, and `lost` the sum of Var(S).
    """
    integrand, size = posterior.integrand, columns.projection.shape[1]
    if integrand.groups.linked:
        derivative, variance, total, squares = rows.sum(columns._row_sums)
        return Information(derivative, variance, variance, total, squares)
    count = len(posterior.loglikes)
    # By dimension, group and column: P / sd, so that P'S b is this times u.
    levels = (integrand.groups.slices[j] for j in integrand.inner)
    scaled = np.array(
        [columns.projection[own] / sd for own, sd in zip(levels, integrand.sd, strict=True)]
    )
    u, prior = integrand.nodes.values(), gram(scaled.reshape(len(scaled) * count, size))

    complete, lost = np.zeros((2, 2, size, size))
    total, squares = np.zeros(size), np.zeros((size, size))
    for batch in runs(count, max(_NUMBERS_AT_ONCE // (len(posterior.shares) * max(size, 1)), 1)):
        batch = slice(batch.start, min(batch.stop, count))
        products, *totals = rows.sum(partial(columns._sums, batch))
        scores = np.array([own.joined(batch) for own in totals])
        scores += np.einsum("jkg,jgc->gkc", u[:, :, batch], scaled[:, batch])
        shares = posterior.shares[:, batch].T
        means = np.einsum("gk,egkc->egc", shares, scores)
        scores -= means[:, :, None]
        scores *= np.sqrt(shares)[:, :, None]
        flat = scores.reshape(len(scores), shares.size, size)
        complete += products
        lost += flat[0].T @ flat[-1], flat[0].T @ flat[0]
        total, squares = total + means[0].sum(axis=0), squares + gram(means[0])
    derivative, variance = complete + prior - lost
    return Information((derivative + derivative.T) / 2, variance, complete[1], total, squares)
