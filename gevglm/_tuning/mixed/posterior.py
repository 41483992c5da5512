"""Integrate each group's effects out, given all other parameters: one pass over the rows.

A group's node k has the term T_k = mass_k exp(-sum of its rows' losses at u_k), with the mass of
`Nodes.log_masses`. The group's log-likelihood is log sum_k T_k, and T_k / sum T is the node's
*share* of the posterior.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._common.arrays import Array
from ..._rows.blocks import Block, Rows, Sums
from .group_totals import GroupTotals
from .integrand import Integrand
from .nodes import Nodes, Rule, matrix_power

#: Nodes suit a posterior whose mean is within so many of their units, and its variance within
#: this factor of theirs.
_NEAR_MEAN, _NEAR_VARIANCE = 0.75, 2.0
#: Nodes narrow about threefold each time, so this many reach any posterior.
_MOST_PLACEMENTS = 25
#: The loss of an impossible outcome, kept finite so that nodes can still be compared.
_IMPOSSIBLE = 1e100
#: A mean beyond so many units rests on the last nodes, so the posterior may lie further out.
_LAST_NODES = 3.0
#: A posterior that fell between nodes is taken to be at least this share of their spacing wide.
_NARROWEST = 1 / 3
#: Nodes are never placed more than twice as wide as the prior.
_LEAST_PRECISION = 1 / 4


@dataclass(frozen=True, eq=False)
class Posterior:
    """The distribution of each group's standardised effects u, given its rows."""

    integrand: Integrand
    #: By node and group. Each group's add up to 1.
    shares: Array
    #: Each group's log-likelihood, with its effects integrated out.
    loglikes: Array
    #: The derivative in u of each group's log-likelihood, by group, dimension and node.
    scores: Array
    #: Whether any row came near enough to an end of the support to be rounded.
    is_rounded: bool

    @classmethod
    def at(cls, rows: Rows, integrand: Integrand, with_scores: bool = True) -> "Posterior":
        """Sum the losses by group and node, and normalise T_k = mass_k exp(-loss_k)."""
        nodes = integrand.nodes
        count, dimensions = len(nodes.rule.points), nodes.rule.dimensions * with_scores

        def sums(block: Block) -> Sums:
            codes = integrand.codes(block)
            losses = GroupTotals.zeros(codes, count)
            scores = GroupTotals.zeros(codes, dimensions, count)
            rounded = 0
            for _, piece in integrand.pieces(block):
                rounded += piece.inside is not piece.t
                piece.add_by_group(losses, piece.group_losses)
                if dimensions:
                    piece.add_by_group(scores, piece.likelihood.score, piece.loadings)
            return losses, scores, rounded

        *totals, rounded = rows.sum(sums)
        losses, scores = (own.joined(nodes.every_group) for own in totals)
        shares = nodes.log_masses()
        shares -= np.clip(losses, -np.inf, _IMPOSSIBLE, out=losses).T
        shares -= (top := shares.max(axis=0))
        np.exp(shares, out=shares)
        shares /= (total := shares.sum(axis=0))
        return cls(integrand, shares, top + np.log(total), scores, rounded > 0)

    @classmethod
    def adapted(cls, rows: Rows, integrand: Integrand) -> "Posterior":
        """Integrate, moving the nodes until they suit every group."""
        for _ in range(_MOST_PLACEMENTS):
            posterior = cls.at(rows, integrand)
            if not np.isfinite(posterior.loglike) or posterior._is_resolved:
                break
            integrand = replace(integrand, nodes=posterior._better_nodes())
        return posterior

    @property
    def loglike(self) -> float:
        return float(self.loglikes.sum())

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """Each group's mean and covariance, in the units of its nodes."""
        moments = self.integrand.nodes.rule.moments(self.shares).T
        mean, squares = moments[:, 0, 1:], moments[:, 1:, 1:]
        return mean, squares - mean[:, :, None] * mean[:, None, :]

    @cached_property
    def centre(self) -> Array:
        """E u, by group and dimension."""
        nodes = self.integrand.nodes
        return np.asarray(nodes.centre + np.einsum("gjl,gl->gj", nodes.root, self._moments[0]))

    @cached_property
    def covariance(self) -> Array:
        """Cov(u), by group."""
        root = self.integrand.nodes.root
        return np.asarray(root @ self._moments[1] @ root)

    @property
    def _is_resolved(self) -> bool:
        if not self.integrand.inner:
            return True
        mean, covariance = self._moments
        variances = np.einsum("gjj->gj", covariance)
        narrowest = 1 / np.einsum("gjj->gj", matrix_power(covariance, -1, 1e-6))
        fits = variances.max() < _NEAR_VARIANCE and narrowest.min() > 1 / _NEAR_VARIANCE
        return bool(fits and np.abs(mean).max() < _NEAR_MEAN)

    def _better_nodes(self) -> Nodes:
        """Close in on a posterior that fell between nodes, and reach for one beyond them all."""
        nodes, (mean, covariance) = self.integrand.nodes, self._moments
        outside = np.maximum(np.abs(mean) - _LAST_NODES, 0.0) ** 2
        covariance = matrix_power(covariance, 1, (_NARROWEST * nodes.rule.spacing) ** 2)
        covariance = covariance + outside[:, :, None] * np.eye(nodes.rule.dimensions)
        return Nodes.around(nodes.rule, self.centre, nodes.root @ covariance @ nodes.root)

    def nodes_after(self, pull: Array, growth: Array) -> Nodes:
        """Predict the nodes after a step, as if each group's log-likelihood were a parabola.

        With the posterior's mean m and precision P, that parabola has the slope P m at zero and the
        curvature P - I. The step adds `pull` to the slope, and turns b = L u into b = L `growth` u.
        """
        rule = self.integrand.nodes.rule
        precision, identity = matrix_power(self.covariance, -1, 1e-30), np.eye(rule.dimensions)
        natural = (np.einsum("gjl,gl->gj", precision, self.centre) + pull) @ growth
        curvature = np.einsum("gjl,jm,ln->gmn", precision - identity, growth, growth)
        covariance = matrix_power(identity + curvature, -1, _LEAST_PRECISION)
        return Nodes.around(rule, np.einsum("gjl,gl->gj", covariance, natural), covariance)

    def exact_loglikes(self, rows: Rows, rule: Rule) -> Array:
        """Integrate by any rule, under the link as it is: with no end rounded."""
        nodes = replace(self.integrand.nodes, rule=rule)
        integrand = replace(self.integrand, nodes=nodes, rounded=False, forgiving=False)
        return Posterior.at(rows, integrand, with_scores=False).loglikes
