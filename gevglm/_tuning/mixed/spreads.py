"""The scores of the inner effects' covariance, which need the groups and no pass over the rows."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ..._common.arrays import Array, runs
from ..._rows.blocks import Sums, sum_on_threads
from .integrand import CELLS, Piece
from .posterior import Posterior

#: A posterior with more than this share of the prior's variance counts as not centred at all.
_UNINFORMED = 0.9


@dataclass(frozen=True, eq=False)
class SpreadScores:
    """The scores, given the effects, of the *spreads* e: the inner covariance's parameters.

    The effects are b = L u, and L becomes L A. The diagonal of A is exp(e_jj), so e_jj is the
    logarithm of a standard deviation. Correlated effects also have the *shear* A_21 = e_21.

    With r_j the derivative of a group's log-likelihood in u_j, the score of e_jk has two forms:

        u_k r_j,              if A moves the rows' predictors (non-centred), and
        u_j u_k - [j = k],    if A widens the normal density (centred).

    Their posterior means agree, but the first loses digits in a large group and the second in a
    small one. So each group takes a share h_j of the second, its *centring*, and 1 - h_j of the
    first. The share grows with the group's information on u_j.
    """

    #: The (j, k) of each spread.
    entries: list[tuple[int, int]]
    #: (1 - h_j) u_k, which the rows see as a move in u_j: by spread, entry of q and group.
    stretch: Array
    #: The score less its posterior mean: by spread, node and group.
    deviations: Array
    gradient: Array
    #: All of the information but for the rows' curvature.
    information: Array

    @classmethod
    def of(cls, posterior: Posterior) -> "SpreadScores":
        nodes, entries = posterior.integrand.nodes, posterior.integrand.spread_entries
        rule, u = nodes.rule, nodes.coefficients
        centring = np.clip(1 - np.einsum("gjj->jg", posterior.covariance) / _UNINFORMED, 0, 1)
        stretch = np.empty((len(entries), *u.shape[1:]))
        for place, (j, k) in enumerate(entries):
            stretch[place] = (1 - centring[j]) * u[k]
        deviations = np.empty((len(entries), *posterior.shares.shape))

        def sums(some: slice) -> Sums:
            shares = np.ascontiguousarray(posterior.shares[:, some])
            gradient, bend = np.zeros((2, len(entries)))
            for place, (j, k) in enumerate(entries):
                share = centring[j, some]
                of_rows = np.dot(rule.affine.T, stretch[place, :, some])
                of_rows *= posterior.scores[some, j].T
                score = rule.quadratic(share * u[j, :, None, some] * u[k, :, some])
                score += of_rows
                mean = np.einsum("kg,kg->g", shares, score)
                np.subtract(score, mean, out=deviations[place, :, some])
                gradient[place] = mean.sum() - (j == k) * share.sum()
                if j == k:  # the rows' own second derivative in the logarithm of an sd
                    bend[place] = np.einsum("kg,kg->g", shares, of_rows) @ (1 - share)
            own = deviations[:, :, some]
            return gradient, np.diag(bend) + np.einsum("akg,bkg->ab", own * shares, own)

        gradient, lost = sum_on_threads(sums, runs(u.shape[-1], max(CELLS // len(rule.points), 1)))
        information = _density_information(posterior, entries, centring) - lost
        return cls(entries, stretch, deviations, gradient, information)

    def moves(self, piece: Piece) -> Array:
        """Return dt / de, as coefficients on q: by spread, entry of q and row."""
        loadings = piece.loadings[[j for j, _ in self.entries]]
        return np.asarray(piece.of_rows(self.stretch) * loadings[:, None])


def _density_information(
    posterior: Posterior, entries: list[tuple[int, int]], centring: Array
) -> Array:
    """Return minus the second derivatives of the log normal density in the spreads.

    The density is that of R u, where R undoes the centred share of A. With E_a the matrix that has
    a 1 at the entry of spread a, its derivatives are R_a = -h_a E_a and R_ab = h_b E_a E_b +
    h_a E_b E_a, except that R_aa = h_a^2 E_a for a standard deviation. The result is the sum over
    groups of E[u'(R_a'R_b + R_ab) u].
    """
    mean = posterior.centre
    squares = posterior.covariance + mean[:, :, None] * mean[:, None, :]
    information = np.zeros((len(entries),) * 2)
    for (a, (j, k)), (b, (m, n)) in product(enumerate(entries), repeat=2):
        if j == m:
            information[a, b] += centring[j] ** 2 @ squares[:, k, n]
        if j == k == m == n:
            information[a, b] += centring[j] ** 2 @ squares[:, j, j]
        elif k == m:
            information[[a, b], [b, a]] += centring[m] @ squares[:, j, n]
    return information
