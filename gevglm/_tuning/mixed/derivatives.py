"""The derivatives of the integrated log-likelihood: a second pass over the rows.

A row with the predictor t has the score s and the curvature w, given its group's effects u. E and
Cov are over the posterior of u. For any parameter whose score given u is U, Fisher's and Louis's
(1982) identities are

    gradient = sum over groups of E U,        information = E(-dU) - Cov(U).

For theta, that covariance is taken through each score's regression on its own predictor. A row
then has the weight c = -Cov(s, t) / Var(t) in a linear mixed model, which the solver can invert
in time linear in the levels. That is exact for any column that is constant within the groups.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._common.arrays import Array
from ..._links.losses import Estimator
from ..._rows.blocks import Block, Rows, Sums
from ..._solver.bordered import Bordered
from .integrand import Equation, Likelihood, Piece
from .posterior import Posterior
from .spreads import SpreadScores


@dataclass(frozen=True, eq=False)
class RowMoments:
    """Posterior moments for the rows of one piece."""

    piece: Piece
    #: By node and row.
    shares: Array

    @classmethod
    def of(cls, piece: Piece, shares: Array) -> "RowMoments":
        """Give each row its group's `shares`, which are by node and group."""
        return cls(piece, piece.posterior(shares))

    def mean(self, values: Array) -> Array:
        """Return E[values] for each row."""
        return np.asarray(np.einsum("kn,kn->n", self.shares, values))

    def times_q(self, values: Array) -> Array:
        """Return E[values q], for the rule's q = (1, p)."""
        return np.asarray(self.piece.rule.affine @ (self.shares * values))

    @cached_property
    def _of_q(self) -> Array:
        return self.piece.rule.moments(self.shares)

    @cached_property
    def _deviation_on_q(self) -> Array:
        gradient = self.piece.gradient
        return np.vstack([-np.einsum("jn,jn->n", gradient, self._of_q[0, 1:]), gradient])

    @cached_property
    def deviation(self) -> Array:
        """t - E t, by node and row."""
        return np.asarray(self.piece.rule.affine.T @ self._deviation_on_q)

    @cached_property
    def variance(self) -> Array:
        """Var(t)."""
        own = self._deviation_on_q
        return np.asarray(np.einsum("jn,jn->n", own, np.einsum("jln,ln->jn", self._of_q, own)))

    def regression(self, terms: Likelihood | Equation) -> tuple[Array, Array]:
        """Return E s and the weight c = -Cov(s, t) / Var(t)."""
        moments = self.times_q(terms.score)
        return moments[0], -np.einsum("jn,jn->n", moments, self._deviation_on_q) / self.variance

    def weight(self, terms: Likelihood | Equation) -> Array:
        return self.regression(terms)[1]


class Equations(NamedTuple):
    """Estimating equations for theta, and minus their derivatives in the working model."""

    #: [X Z]' E s
    value: Array
    #: [X Z]' diag(c) [X Z]
    information: Bordered


class Derivatives(NamedTuple):
    likelihood: Equations
    spreads: SpreadScores
    #: The information on the spreads, and between theta and them.
    spread_information: Array
    cross: Array
    #: For Fenchel-Young: its equations, and sum F(1 - F) / sum f.
    own: Equations | None
    dispersion: float


def differentiate(rows: Rows, posterior: Posterior, convex: Estimator | None) -> Derivatives:
    """Differentiate the log-likelihood, and also the equations of a `convex` estimator.

    If spread a moves a row's predictor by m_a and has the score U_a, the rows add

        sum E[w m_a m_b]                          to the information on the spreads, and
        [X Z]' (E[w m_a] - Cov(s, U_a))           to that between theta and spread a.
    """
    integrand, shares, spreads = posterior.integrand, posterior.shares, SpreadScores.of(posterior)
    groups, rule, size = integrand.groups, integrand.nodes.rule, len(spreads.entries)

    places = len(integrand.theta)

    def sums(block: Block) -> Sums:
        equations = np.empty((1 if convex is None else 2, 2, len(block.y)))
        cross, among, moments = np.empty((size, len(block.y))), np.zeros((size, size)), np.zeros(2)
        for some, piece in integrand.pieces(block):
            row, (_, score, curvature) = RowMoments.of(piece, shares), piece.likelihood
            equations[0, :, some] = row.regression(piece.likelihood)
            if size:
                moves, deviations = spreads.moves(piece), piece.of_rows(spreads.deviations)
                bent = np.einsum("jln,aln->ajn", rule.moments(row.shares * curvature), moves)
                among += np.tensordot(bent, moves, ([1, 2], [1, 2]))
                cross[:, some] = bent[:, 0] - np.einsum(
                    "akn,kn->an", deviations, row.shares * score
                )
            if convex is not None:
                own = piece.equation(convex)
                equations[1, :, some] = row.regression(own)
                moments += np.vdot(row.shares, own.variance), np.vdot(row.shares, own.curvature)
        totals: list[object] = []
        for mean, weight in equations:
            totals += [groups.total(block, mean), groups.gram(block, weight)]
        by_spread = np.reshape([groups.total(block, each) for each in cross], (size, places)).T
        return among, by_spread, moments, *totals

    among, cross, (variance, density), *totals = rows.sum(sums)
    of_likelihood = Equations(*totals[:2]), spreads, spreads.information + among, cross
    if convex is None:
        return Derivatives(*of_likelihood, None, 1.0)
    return Derivatives(*of_likelihood, Equations(*totals[2:]), variance / density)
