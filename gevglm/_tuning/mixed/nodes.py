"""The quadrature rule, and where it lies for each group.

A group's likelihood is the integral of n(u) L(u), where n is the standard normal density of its
standardised effects u and L is the probability of its outcomes given them. With u = m + A p, for
the posterior mean m and the root A of the posterior covariance, the trapezoid rule gives

    integral = sum over nodes k of |A| w_k n(u_k) L(u_k).

The points p_k = a sinh(z_k / a) stretch an even grid z of spacing h, and w_k = h cosh(z_k / a). In
two dimensions the grid is a square without its corners. For a smooth integrand the error falls
exponentially with the number of nodes. Unlike Gauss-Hermite's, the rule needs no mode and no
curvature, and loses little where a link's support ends.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ..._common.arrays import Array

#: The numbers of nodes along one axis. Each has about half the spacing of the last but one.
COUNTS = (9, 13, 17, 23, 33, 47, 67, 95, 135, 191, 271, 383, 541, 765)
#: The a above. Nodes are nearly even within so many standard deviations, and thin out beyond.
_STRETCH = 4.0
#: The grid ends at z = 4 with 11 nodes, which is 4.7 sds. A skewed posterior needs a longer reach
#: as well as a finer spacing, so the reach grows with this power of the count, up to 9 sds.
_REACH, _REACH_COUNT, _REACH_POWER, _LONGEST_REACH = 4.0, 11, 0.3, 6.2


def _stretched(z: Array | float) -> Array:
    return np.asarray(_STRETCH * np.sinh(z / _STRETCH))


@dataclass(frozen=True)
class Rule:
    """Points and weights for integrating over a space whose unit is one standard deviation."""

    count: int
    dimensions: int

    @property
    def _reach(self) -> float:
        return float(min(_REACH * (self.count / _REACH_COUNT) ** _REACH_POWER, _LONGEST_REACH))

    @property
    def spacing(self) -> float:
        return 2 * self._reach / (self.count - 1)

    @cached_property
    def _grid(self) -> Array:
        axis = np.linspace(-self._reach, self._reach, self.count)
        square = np.array(list(product(axis, repeat=self.dimensions)))
        radius = _stretched(self._reach + self.spacing / 2)
        return np.asarray(square[np.linalg.norm(_stretched(square), axis=1) < radius])

    @cached_property
    def points(self) -> Array:
        """p, with a row for each node."""
        return _stretched(self._grid)

    @cached_property
    def log_weights(self) -> Array:
        return np.asarray(np.log(self.spacing * np.cosh(self._grid / _STRETCH)).sum(axis=1))

    @cached_property
    def affine(self) -> Array:
        """q = (1, p), with a column for each node. Effects and predictors are linear in it."""
        return np.vstack([np.ones(len(self.points)), self.points.T])

    @cached_property
    def _products(self) -> Array:
        return (self.affine[:, None] * self.affine).reshape(-1, len(self.points))

    def moments(self, values: Array) -> Array:
        """Return the sum over nodes of values times q q', for each column of values."""
        size = len(self.affine)
        return np.asarray(self._products @ values).reshape(size, size, -1)

    def quadratic(self, forms: Array) -> Array:
        """Return q'M q at each node, for each matrix M along the last axis."""
        return np.dot(self._products.T, forms.reshape(len(self._products), -1))

    def finer(self, steps: int = 1) -> "Rule":
        place = min(COUNTS.index(self.count) + steps, len(COUNTS) - 1)
        return replace(self, count=COUNTS[place])


class GaussHermite(Rule):
    """On very few nodes this rule is the closer one, where the link is smooth. It gives starts."""

    @cached_property
    def points(self) -> Array:
        return np.array(list(product(hermegauss(self.count)[0], repeat=self.dimensions)))

    @cached_property
    def log_weights(self) -> Array:
        weights = np.array(list(product(hermegauss(self.count)[1], repeat=self.dimensions)))
        return np.asarray(np.sum(np.log(weights) + self.points**2 / 2, axis=1))


@dataclass(frozen=True, eq=False)
class Nodes:
    """Values of each group's standardised effects, u = centre + root @ point."""

    rule: Rule
    #: m and A: by group, and then by dimension.
    centre: Array
    root: Array

    @classmethod
    def around(cls, rule: Rule, mean: Array, covariance: Array) -> "Nodes":
        return cls(rule, mean, matrix_power(covariance, 0.5))

    @property
    def every_group(self) -> slice:
        return slice(0, len(self.centre))

    @cached_property
    def coefficients(self) -> Array:
        """Those of u on the rule's q: by dimension of u, entry of q and group."""
        both = np.concatenate([self.centre[:, :, None], self.root], axis=2)
        return np.ascontiguousarray(both.transpose(1, 2, 0))

    def values(self) -> Array:
        """Return u, by dimension, node and group."""
        return np.asarray(self.rule.affine.T @ self.coefficients)

    def log_masses(self) -> Array:
        """Return log(|A| w n(u)), by node and group."""
        rule, root = self.rule, self.root
        volume = root[:, 0, 0] if rule.dimensions == 1 else np.linalg.det(root)
        form = -np.einsum("jlg,jmg->lmg", self.coefficients, self.coefficients) / 2
        form[0, 0] += np.log(volume / (2 * np.pi) ** (rule.dimensions / 2))
        masses = rule.quadratic(form)
        masses += rule.log_weights[:, None]
        return masses


def matrix_power(stack: Array, power: float, least: float = 1e-300) -> Array:
    """Raise each symmetric matrix to a power, with its eigenvalues no less than `least`.

    The matrices have at most two rows. For two, a rotation by a known angle finds the eigenvalues
    ten times as fast as LAPACK does.
    """
    if stack.shape[-1] < 2:
        return np.asarray(np.maximum(stack, least) ** power)
    first, second, between = stack[:, 0, 0], stack[:, 1, 1], stack[:, 1, 0]
    middle, half_gap = (first + second) / 2, np.hypot((first - second) / 2, between)
    larger, smaller = np.maximum([middle + half_gap, middle - half_gap], least) ** power
    angle = np.arctan2(2 * between, first - second) / 2
    cos, sin = np.cos(angle), np.sin(angle)
    between = (larger - smaller) * cos * sin
    first, second = larger * cos**2 + smaller * sin**2, larger * sin**2 + smaller * cos**2
    return np.column_stack([first, between, between, second]).reshape(-1, 2, 2)
