"""Integrate out the random term with the most levels, one level at a time.

Laplace's method takes a level's effect to be normal given its rows. With a few events in each, a
GEV link is far from that, and the error changes with the shape enough to drag its estimate to -1.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import logsumexp

from .._common.arrays import Array
from .._links.distributions import Distribution
from .._links.losses import log_loss
from .._solver.blocks import Block, Rows, Sums
from .._solver.groups import Groups

#: The fewer nodes do where no level's effect is less certain than this on the log-odds scale.
_NODES, _FEWER_NODES, _NARROW = hermegauss(15), hermegauss(7), 0.6
#: The loss of an impossible outcome, kept finite so that nodes can still be compared.
_IMPOSSIBLE = 1e4


def finest_term(groups: Groups) -> int:
    """Return the position of the random term with the most levels; the first, if they tie."""
    return int(np.argmax(np.multiply(groups.sizes, groups.random)))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The distribution of each level's effect given its rows and all other coefficients.

    It is held at the nodes of adaptive Gauss-Hermite quadrature (Liu and Pierce 1994).
    """

    groups: Groups
    nodes: Array
    #: The scale of each level's nodes, around its effect.
    spread: Array
    #: A row a node, and a column a level.
    shares: Array
    #: What stands, in Laplace's formula, for the log-likelihood at the modes.
    log_mass: float
    #: The sum over levels of the mean square of the effect, less the square of its mode.
    excess: float

    @property
    def shift(self) -> Array:
        """Each level's mean less its mode."""
        return self.spread * (self.nodes @ self.shares)

    @classmethod
    def of(
        cls,
        rows: Rows,
        groups: Groups,
        link: Distribution,
        theta: Array,
        spread: Array,
        variance: float,
    ) -> "Posterior":
        term, rate = finest_term(groups), rows.totals.rate
        log_odds = spread.max() * link.pdf(link.ppf(np.array([rate]))) / (rate * (1 - rate))
        nodes, weights = _FEWER_NODES if log_odds < _NARROW else _NODES

        def losses(block: Block) -> Sums:
            t, (codes, loading) = groups.predictor(block, theta), groups.column(block, term)
            step = spread[codes] * loading
            each = (
                np.minimum(log_loss(link, t + node * step, block)[0], _IMPOSSIBLE) for node in nodes
            )
            return (
                np.array([np.bincount(codes, block.weighted(own), len(spread)) for own in each]),
            )

        modes = theta[len(theta) - sum(groups.sizes) :][groups.slices[term]]
        gains = (modes + np.outer(nodes, spread)) ** 2 - modes**2
        logs = (
            (np.log(weights / weights.sum()) + nodes**2 / 2)[:, None]
            - rows.sum(losses)[0]
            - gains / (2 * variance)
        )
        totals = logsumexp(logs, axis=0)
        shares = np.exp(logs - totals)
        return cls(
            groups, nodes, spread, shares, float(totals.sum()), float((shares * gains).sum())
        )

    def variance_information(self, modes: Array, variance: float) -> float:
        """Return the observed information on the variance, with the effects' mean unknown.

        By Louis (1982), it is the information in the effects themselves less the variance of their
        scores given the rows. With rare events a wider spread looks much like a higher mean.
        """
        z = (modes + np.outer(self.nodes, self.spread)) / np.sqrt(variance)
        scores = np.array([z, z**2 / 2])  # for the mean and the variance, in units of the spread
        means = (scores * self.shares).sum(axis=1)
        centred = scores - means[:, None]
        lost = np.einsum("inl,jnl,nl->ij", centred, centred, self.shares)
        (first, half_square), levels = means.sum(axis=1), len(modes)
        own = np.array([[levels, first], [first, 2 * half_square - levels / 2]]) - lost
        shared = own[0, 1] ** 2 / own[0, 0] if own[0, 0] > 0 else np.inf
        return float((own[1, 1] - shared) / variance**2)

    def mean(self, function: Callable[[Array], Array], t: Array, block: Block) -> Array:
        """Average a function of each row's predictor over its level's effect."""
        codes, loading = self.groups.column(block, finest_term(self.groups))
        step, total = self.spread[codes] * loading, np.zeros(len(t))
        for node, shares in zip(self.nodes, self.shares, strict=True):
            share = shares[codes]
            total += np.where(share > 1e-100, share * function(t + node * step), 0.0)
        return total

    def own_variance(self, block: Block) -> Array:
        """Return the variance that Laplace's method gives each row's t through this term alone."""
        codes, loading = self.groups.column(block, finest_term(self.groups))
        return (self.spread[codes] * loading) ** 2
