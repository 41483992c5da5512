"""A model with random terms at one link: which terms are integrated how, and on what scales.

The parameters are theta, which holds the coefficients and then every level's effect, and a weight
for each term, which for a random one is 1 / variance. To follow the integration of one random
intercept, read `nodes.py`, `integrand.py` and `posterior.py`; `derivatives.py` and `newton.py` then
maximise it. `evaluation.py` holds all of that at given parameters, and `fit.py` is the loop.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._common.arrays import Array
from ..._links.distributions import Logistic
from ..._links.losses import Estimator, FenchelYoungRows, LikelihoodRows
from ..._solver.groups import Groups
from ..._solver.problem import Problem
from ..penalised import Penalties

#: A variance counts as zero once its term has so few effective degrees of freedom.
_ZERO_EDF = 1e-6
#: Or once it moves the predictor by so little, which is three times the rule's least spread.
_ZERO_SD = 3e-6


@dataclass(frozen=True, eq=False)
class MixedModel:
    """The inner terms are integrated by quadrature, and any outer ones by Laplace's method."""

    problem: Problem
    estimator: Estimator
    #: Correct the slopes and the variances for absorbed effects on few rows.
    short_panel: bool = False

    @property
    def groups(self) -> Groups:
        assert self.problem.layout.groups is not None
        return self.problem.layout.groups

    @cached_property
    def penalties(self) -> Penalties:
        return Penalties.of(self.problem)

    @property
    def convex(self) -> Estimator | None:
        """The estimator, if its equations are not the likelihood's."""
        is_logit = isinstance(self.estimator.distribution, Logistic)
        return (
            self.estimator
            if isinstance(self.estimator, FenchelYoungRows) and not is_logit
            else None
        )

    @property
    def likelihood(self) -> "MixedModel":
        """The same model, fitted by maximum likelihood."""
        own = LikelihoodRows(self.estimator.distribution)
        return self if self.convex is None else replace(self, estimator=own)

    def terms_of(self, groupings: Iterable[int]) -> list[int]:
        """Return the positions among the terms of some random groupings."""
        every = [term.grouping for term in self.penalties.terms]
        return [every.index(j) for j in groupings]

    @cached_property
    def inner(self) -> list[int]:
        return self.terms_of(self.groups.inner)

    @cached_property
    def outer(self) -> list[int]:
        free = [j for j, term in enumerate(self.penalties.terms) if term.random and not term.held]
        return [j for j in free if j not in self.inner]

    @property
    def random(self) -> list[int]:
        return self.inner + self.outer

    @cached_property
    def pairs(self) -> Array:
        """The terms j and k of each pair of correlated effects, as two rows."""
        return np.array([self.terms_of(pair) for pair in self.groups.pairs], int).reshape(-1, 2).T

    @cached_property
    def is_inner_pair(self) -> Array:
        return np.asarray(np.isin(self.pairs, self.inner).all(axis=0))

    @cached_property
    def spread_places(self) -> Array:
        """The positions of the spreads, in a list of the terms and then the pairs."""
        of_pairs = len(self.penalties.terms) + np.flatnonzero(self.is_inner_pair)
        return np.array([*self.inner, *of_pairs], dtype=int)

    @cached_property
    def standard_mixing(self) -> Array:
        """The axes from which a fit starts, along which the loadings are orthonormal."""
        mixing = self.groups.mixing
        return np.eye(len(self.groups.sizes)) if mixing is None else mixing

    def shear_matrix(self, shears: Array) -> Array:
        """Return G, over the groupings, from its entry at each pair."""
        matrix = np.zeros((len(self.groups.sizes),) * 2)
        for pair, shear in zip(self.groups.pairs, shears, strict=True):
            matrix[pair] = shear
        return matrix

    @cached_property
    def inner_places(self) -> Array:
        """The positions in theta of the inner effects, by group and dimension."""
        everywhere = np.arange(self.penalties.width + len(self.penalties.pins))
        places = [everywhere[self.penalties.terms[j].places] for j in self.inner]
        return np.column_stack(places) if places else np.zeros((1, 0), dtype=int)

    @cached_property
    def unit(self) -> float:
        """How far the predictor moves for one unit of log-odds, p (1 - p) / f, at the mean risk."""
        rate, link = self.problem.rows.totals.rate, self.estimator.distribution
        return float(rate * (1 - rate) / link.pdf(link.ppf(np.array([rate])))[0])

    @cached_property
    def typical_information(self) -> float:
        """That of one observation at the mean risk p: f^2 / (p (1 - p))."""
        rate = self.problem.rows.totals.rate
        return rate * (1 - rate) / self.unit**2

    @cached_property
    def squared_loadings(self) -> list[Array]:
        """For each term, the sum of squares of each of its columns."""
        diagonal = self.problem.counts.diagonal()
        return [np.maximum(diagonal[term.places], 1e-100) for term in self.penalties.terms]

    @cached_property
    def heaviest(self) -> Array:
        """For each term, the weight at which its variance counts as zero."""
        squares = np.array([own.sum() for own in self.squared_loadings])
        by_size = 1 / (_ZERO_SD**2 * self.problem.rows.totals.weight)
        return squares * min(self.typical_information / _ZERO_EDF, by_size)
