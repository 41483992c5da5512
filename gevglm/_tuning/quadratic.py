"""A penalised fit's quadratic approximation, and what it says of the penalties' weights.

The Fenchel-Young loss counts as a quasi-likelihood with dispersion phi = sum F(1 - F) / sum f, so
a penalty of weight lambda stands for coefficients of variance phi / lambda.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._common.arrays import Array, inverse
from .._links.exposure import exposed
from .._links.losses import Estimator, LikelihoodRows, log_loss
from .._solver.blocks import Block, Sums
from .._solver.bordered import Bordered
from .._solver.groups import HELD, Groups
from .._solver.problem import Problem
from .._solver.terms import Terms
from .quadrature import Posterior, finest_term

#: A curve must gain this much restricted log-likelihood over a line that is an optimum too.
_WORTH_A_CURVE = 0.5
#: Observed information on a variance is noise below this edf, or this share of the expected one.
_NEAR_ZERO, _LEAST_SEEN = 0.5, 0.1
#: Fits this close, in squared standard errors, have the same information.
_SAME_FIT = 1e-11


def derivative(function: Callable[[Array], Array], t: Array) -> Array:
    return (function(t + 1e-5) - function(t - 1e-5)) / 2e-5


def bounded_information(estimator: Estimator, t: Array, block: Block) -> Array:
    """Return each row's expected information, kept bounded at a sharp end of the support."""
    information = estimator.score(t, block).information
    if isinstance(estimator, LikelihoodRows):
        link = exposed(estimator.distribution, block.effort)
        for event, _ in estimator.ends:
            miss = link.sf(t) if event else link.cdf(t)
            information = information * miss**2 / (miss**2 + (0.1 * (1 - miss)) ** 2)
    return block.weighted(information)


class _RowSums(NamedTuple):
    cross: Bordered
    level_variance: Array
    information: float
    variance: float
    #: Of the scores: as in a simple sample, and with the sampling weights.
    squares: float
    inflated: float
    #: Only for a model without groups.
    scores: Array


@dataclass(frozen=True)
class Quadratic:
    """The model around one penalised fit, and the weights and the correction that it asks for."""

    problem: Problem
    estimator: Estimator
    theta: Array
    weights: Array

    @property
    def groups(self) -> Groups:
        assert self.problem.layout.groups is not None
        return self.problem.layout.groups

    @cached_property
    def _sums(self) -> _RowSums:
        estimator, groups, theta = self.estimator, self.groups, self.theta
        sharp = isinstance(estimator, LikelihoodRows) and estimator.ends

        def sums(block: Block) -> Sums:
            t = groups.predictor(block, theta)
            rows = estimator.score(t, block)
            information = block.weighted(rows.information)
            variance, squares = block.weighted(rows.variance), block.weighted(rows.score**2)
            if sharp:
                information = variance = bounded_information(estimator, t, block)
            inflated = squares if block.importance is None else squares * block.importance
            totals = [v.sum() for v in (information, variance, squares, inflated)]
            by_level = groups.level_total(block, variance, 2)
            scores = 0 if groups.sizes else block.total(block.weighted(rows.score))
            return groups.gram(block, information), by_level, *totals, scores

        return _RowSums(*self.problem.rows.sum(sums))

    @property
    def unpenalised(self) -> Bordered:
        return self._sums.cross

    @property
    def design_effect(self) -> float:
        return self._sums.inflated / self._sums.squares

    @property
    def dispersion(self) -> float:
        return self._sums.variance / self._sums.information * self.design_effect

    @cached_property
    def places(self) -> list[Array]:
        """The positions in theta of each term's penalised coefficients."""
        layout, groups = self.problem.layout, self.groups
        smooths = [np.searchsorted(layout.basis.kept, own) for own in layout.smooths]
        random = (
            own for own, is_random in zip(groups.slices, groups.random, strict=True) if is_random
        )
        return [*smooths, *(layout.width + np.arange(own.start, own.stop) for own in random)]

    @cached_property
    def scales(self) -> Array:
        """The greatest information on a coefficient of each term."""
        diagonal = self.unpenalised.diagonal()
        return np.array([max(diagonal[own].max(), 1e-12) for own in self.places])

    def hessian_at(self, weights: Array) -> Bordered:
        problem = self.problem.weighted(weights)
        assert problem.level_weights is not None
        return self.unpenalised.plus(problem.penalty, problem.level_weights)

    @cached_property
    def hessian(self) -> Bordered:
        return self.hessian_at(self.weights)

    @cached_property
    def covariance(self) -> Array:
        return inverse(self.hessian.reduced)

    @cached_property
    def _fixed_alone(self) -> Bordered | None:
        groups = self.groups
        return self.unpenalised.plus(None, groups.weights(HELD)).levels if groups.absorbs else None

    def skews(self, hessians: list[Bordered]) -> list[Array]:
        """Return [X Z]'(w' q), the derivative of log det C, for each Hessian's C = Z'WZ + S.

        Here w' is the slope of a row's information, and q = z'C^-1 z less the fixed effects' part.
        """
        estimator, groups, theta = self.estimator, self.groups, self.theta
        levels = [hessian.levels for hessian in hessians]
        fixed = self._fixed_alone

        def sums(block: Block) -> Sums:
            t = groups.predictor(block, theta)
            slope = derivative(lambda at: bounded_information(estimator, at, block), t)
            base = 0.0 if fixed is None else groups.quadratic_forms(block, fixed)
            forms = (groups.quadratic_forms(block, each) - base for each in levels)
            return tuple(groups.total(block, slope * form) for form in forms)

        return list(self.problem.rows.sum(sums))

    @cached_property
    def posterior(self) -> Posterior:
        groups, term = self.groups, finest_term(self.groups)
        own = self.hessian.diagonal()[self.hessian.width :][groups.slices[term]]
        variance = self.dispersion / self.weights[self._finest]
        link, spread = self.estimator.distribution, np.sqrt(self.dispersion / own)
        return Posterior.of(self.problem.rows, groups, link, self.theta, spread, variance)

    @property
    def _finest(self) -> int:
        """The place of `finest_term` among the terms."""
        before = self.groups.random[: finest_term(self.groups)]
        return len(self.problem.layout.smooths) + sum(before)

    @cached_property
    def skew(self) -> Array:
        """Return `skews` here. Under quadrature, mean scores replace the finest term's part."""
        estimator, groups, theta, phi = self.estimator, self.groups, self.theta, self.dispersion
        if not any(groups.random):
            return 0 * theta
        if not groups.quadrature:
            return self.skews([self.hessian])[0]
        posterior, levels, fixed = self.posterior, self.hessian.levels, self._fixed_alone

        def sums(block: Block) -> Sums:
            def slope(at: Array) -> Array:
                return estimator.loss(at, block).slope

            t = groups.predictor(block, theta)
            total = groups.total(
                block, block.weighted(posterior.mean(slope, t, block) - slope(t)) * 2 / phi
            )
            if len(groups.sizes) > 1:
                forms = groups.quadratic_forms(block, levels) - posterior.own_variance(block) / phi
                forms -= 0.0 if fixed is None else groups.quadratic_forms(block, fixed)
                bend = derivative(lambda at: bounded_information(estimator, at, block), t)
                total += groups.total(block, bend * forms)
            return (total,)

        # The levels' own equations hold only on average. Projecting them out removes their noise.
        (total,) = self.problem.rows.sum(sums)
        total[self.places[self._finest]] += 2 * self.weights[self._finest] * posterior.shift / phi
        return total

    def _halved(self, hessian: Bordered, total: Array) -> Array:
        """Return (X - ZP)'v / 2 from [X Z]'v."""
        dense, by_level = np.split(total, [hessian.width])
        return (dense - by_level @ hessian.projection) / 2

    def laplace_correction(self) -> Array:
        """The gradient of phi/2 log det C, which the joint mode of the effects leaves out."""
        return self.dispersion * self._halved(self.hessian, self.skew)

    def panel_correction(self) -> Array:
        """The slopes' bias from fixed effects on few rows (Fernández-Val and Weidner 2016).

        It is (X - ZP)'(w q f'/f) / 2, with q the variance of the row's fixed effects.
        """
        estimator, groups, theta = self.estimator, self.groups, self.theta
        information = self.unpenalised.diagonal()[self.hessian.width :]
        variances = np.where(information > 0, self._sums.level_variance / information**2, 0.0)

        def sums(block: Block) -> Sums:
            t = groups.predictor(block, theta)
            slope = exposed(estimator.distribution, block.effort).log_pdf_slope(t)
            pull = bounded_information(estimator, t, block) * slope * groups.times(block, variances)
            return (groups.total(block, pull),)

        return -self._halved(self.hessian, self.problem.rows.sum(sums)[0])

    @cached_property
    def shares(self) -> Array:
        """Return tr(E) and tr(E^2) by term, where E = I - lambda G on its coefficients.

        G is the whole inverse for a smooth, as in restricted likelihood and mgcv, and C^-1 for a
        random term, as in maximum likelihood and lme4. The largest grouping's E counts as diagonal.
        """
        found, width = np.zeros((2, len(self.weights))), self.hessian.width
        for j, (own, weight) in enumerate(zip(self.places, self.weights, strict=True)):
            if own[0] < width:
                left = np.eye(len(own)) - weight * self.covariance[np.ix_(own, own)]
            elif own[0] < len(self.hessian.corner):
                corner = self.hessian.levels.inverse_parts[0]
                left = np.eye(len(own)) - weight * corner[np.ix_(own - width, own - width)]
            else:
                left = 1 - weight * self.hessian.levels.inverse_parts[2]
            found[:, j] = left.sum() if left.ndim == 1 else left.trace(), np.sum(left**2)
        return np.maximum(found, 1e-30)

    def variance_steps(self) -> Array:
        """Return the Fisher scoring step in each term's variance, as a share of that variance.

        Its fixed point, lambda b'b = phi tr(E), is that of Fellner and Schall's update (Wood and
        Fasiolo 2017), which is slower. A random term adds how log det C moves with its effects.
        """
        width, (edf, squares) = self.hessian.width, self.shares
        moved = np.r_[np.zeros(width), self.hessian.levels.solve(self.skew[width:])]
        theta, phi = self.theta, self.dispersion
        fitted = np.array([theta[own] @ (theta[own] / phi - moved[own]) for own in self.places])
        if any(self.groups.random) and self.groups.quadrature:
            # Its step rests on the mean squares of its effects, as in the EM algorithm, so what
            # came into `moved` from its own levels' equations is taken out again.
            own, posterior = self.places[self._finest], self.posterior
            fitted[self._finest] += (posterior.excess - np.sum(posterior.spread**2)) / phi
            fitted[self._finest] += theta[own] @ (self.skew[own] / self.hessian.diagonal()[own])
        return (self.weights * fitted - edf) / squares

    def moved(self, weights: Array, added: Array) -> Array:
        """Predict the fit under other weights, with something `added` to the correction."""
        pull = np.r_[-added, np.zeros(len(self.theta) - len(added))]
        for own, change in zip(self.places, self.weights - weights, strict=True):
            pull[own] += change * self.theta[own]
        return self.theta + self.hessian_at(weights).solve(pull)

    def under(self, weights: Array) -> "Quadratic":
        """Return this model at its optimum under other weights, with no new pass."""
        return self._carried(self.moved(weights, np.zeros(self.problem.layout.width)), weights)

    def stepped(self) -> tuple["Quadratic", float]:
        """Return this model after a scoring step, and its decrement. There must be no groups."""
        penalty = self.problem.weighted(self.weights).penalty
        pull = self._sums.scores - (0 if penalty is None else penalty @ self.theta)
        step = self.hessian.solve(pull)
        return self._carried(self.theta + step, self.weights), pull @ step / self.dispersion

    def at(self, theta: Array, weights: Array) -> "Quadratic":
        """Return the model around another fit, with no new pass if that is as good as this one."""
        move = theta - self.theta
        if move @ (self.hessian @ move) < _SAME_FIT * self.dispersion:
            return self._carried(theta, weights)
        return replace(self, theta=theta, weights=weights)

    def _carried(self, theta: Array, weights: Array) -> "Quadratic":
        other = replace(self, theta=theta, weights=weights)
        vars(other).update(_sums=self._sums, places=self.places, scales=self.scales)
        return other

    def doubtful_curves(self) -> Array:
        """Mark the smooths that bend, yet gain next to nothing over a straight line."""
        doubtful = np.zeros(len(self.weights), dtype=bool)
        for j, own in enumerate(self.places[: len(self.problem.layout.smooths)]):
            covariance, beta = self.covariance[np.ix_(own, own)], self.theta[own]
            gain = beta @ inverse(covariance) @ beta / self.dispersion
            gain += np.linalg.slogdet(self.weights[j] * covariance)[1]
            doubtful[j] = gain / 2 < _WORTH_A_CURVE and self.shares[0, j] > 0.5
        return doubtful

    def variance_paths(self) -> Array:
        """Return how the dense coefficients move with each random term's variance."""
        random = range(len(self.problem.layout.smooths), len(self.weights))
        width, paths = self.hessian.width, []
        steps = [0.05 * (1 / self.weights[j] + 0.1 / self.scales[j]) for j in random]
        others = [
            1 / (1 / self.weights + h * np.eye(len(self.weights))[j])
            for j, h in zip(random, steps, strict=True)
        ]
        hessians = [self.hessian_at(weights) for weights in others]
        here, *skews = self.skews([self.hessian, *hessians]) if hessians else [self.skew]
        for step, weights, hessian, skew in zip(steps, others, hessians, skews, strict=True):
            added = self._halved(hessian, skew) - self._halved(self.hessian, here)
            moved = self.moved(weights, self.dispersion * added) - self.theta
            paths.append(moved[:width] / (step * self.dispersion))
        return np.reshape(paths, (len(paths), width))

    def variance_information(self) -> Array:
        """Return tr(E^2) / (2 variance^2) by term; for the finest, what is seen if that is less."""
        first, variances = len(self.problem.layout.smooths), self.dispersion / self.weights
        information = self.shares[1] / (2 * variances**2)
        if any(self.groups.random) and self.shares[0, j := self._finest] > _NEAR_ZERO:
            seen = self.posterior.variance_information(self.theta[self.places[j]], variances[j])
            information[j] = np.clip(seen, _LEAST_SEEN * information[j], information[j])
        return information[first:]

    def marginal(self) -> float:
        """Return -loglik + b'Sb / (2 phi) + log det(I + S^-1 A) / 2, for the penalised b."""
        distribution, groups, theta = self.estimator.distribution, self.groups, self.theta

        def sums(block: Block) -> Sums:
            losses = log_loss(distribution, groups.predictor(block, theta), block)[0]
            return (block.weighted(losses).sum(),)

        terms = list(zip(self.places, self.weights, strict=True))
        charge = sum(
            w * theta[own] @ theta[own] / self.dispersion - len(own) * np.log(w) for own, w in terms
        )
        dense = [j for own, _ in terms for j in own[own < self.hessian.width]]
        charge += np.linalg.slogdet(self.hessian.reduced[np.ix_(dense, dense)])[1]
        if not any(groups.random):
            return float(self.problem.rows.sum(sums)[0] + self.design_effect * charge / 2)
        charge += self.hessian.levels.log_determinant
        if self._fixed_alone is not None:
            held = np.log(HELD) * groups.by_level(groups.random).sum()
            charge -= self._fixed_alone.log_determinant - held
        return float(charge / 2 - self.posterior.log_mass)

    def terms(self, correction: Array) -> Terms:
        hessian, width = self.hessian, self.hessian.width
        penalties = self.groups.weights(self.weights[len(self.problem.layout.smooths) :])
        variance = self._sums.level_variance * self.design_effect + self.dispersion * penalties
        shift = self.problem.layout.level_shift  # back to the design's own columns
        return Terms(
            self.groups,
            self.theta[width:] - shift(self.theta[:width]),
            self.weights,
            self.shares[0],
            self.shares[1],
            self.dispersion,
            variance / hessian.diagonal()[width:],
            replace(hessian.levels),
            hessian.projection + shift(np.eye(width)),
            correction,
            self.marginal(),
            self.variance_paths(),
            self.variance_information(),
        )
