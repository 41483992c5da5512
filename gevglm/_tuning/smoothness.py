"""Fit smooths and group effects at one link, choosing the weights of their penalties.

The Fenchel-Young loss counts as a quasi-likelihood with dispersion phi = sum F(1 - F) / sum f, so
a penalty of weight lambda stands for coefficients of variance phi / lambda.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._common.arrays import Array, inverse
from .._links.exposure import exposed
from .._links.losses import Estimator, LikelihoodRows, log_loss
from .._solver.blocks import Block, Sums
from .._solver.bordered import Bordered
from .._solver.groups import HELD, Groups
from .._solver.newton import Solution
from .._solver.problem import Problem
from .._solver.solve import Solver
from .._solver.terms import Terms

#: The search ends when an update moves nothing by more than this many standard errors.
_TOLERANCE = 1e-4
_MOST_UPDATES = 100
_MEMORY = 4
#: Weights stay within these multiples of the greatest information on one of a term's coefficients.
_LIGHTEST, _HEAVIEST = 1e-10, 1e9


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


@dataclass(frozen=True)
class _Quadratic:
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
    def _sums(self) -> Sums:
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
            return groups.gram(block, information), groups.total(block, variance, 2), *totals

        return self.problem.rows.sum(sums)

    @property
    def unpenalised(self) -> Bordered:
        return self._sums[0]

    @property
    def design_effect(self) -> float:
        return self._sums[5] / self._sums[4]

    @property
    def dispersion(self) -> float:
        return self._sums[3] / self._sums[2] * self.design_effect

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
    def _fixed_alone(self) -> Bordered:
        return self.unpenalised.plus(None, self.groups.weights(HELD)).levels

    def skews(self, hessians: list[Bordered]) -> list[Array]:
        """Return [X Z]'(w' q), the derivative of log det C, for each Hessian's C = Z'WZ + S.

        Here w' is the slope of a row's information, and q = z'C^-1 z less the fixed effects' part.
        """
        estimator, groups, theta = self.estimator, self.groups, self.theta
        levels = [hessian.levels for hessian in hessians]
        fixed = self._fixed_alone if groups.absorbs else None

        def sums(block: Block) -> Sums:
            t = groups.predictor(block, theta)
            slope = derivative(lambda at: bounded_information(estimator, at, block), t)
            base = 0.0 if fixed is None else groups.quadratic_forms(block, fixed)
            forms = (groups.quadratic_forms(block, each) - base for each in levels)
            return tuple(groups.gradient(block, slope * form) for form in forms)

        return list(self.problem.rows.sum(sums))

    @cached_property
    def skew(self) -> Array:
        return self.skews([self.hessian])[0] if any(self.groups.random) else 0 * self.theta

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
        variances = np.where(information > 0, self._sums[1] / information**2, 0.0)

        def sums(block: Block) -> Sums:
            t = groups.predictor(block, theta)
            slope = exposed(estimator.distribution, block.effort).log_pdf_slope(t)
            pull = bounded_information(estimator, t, block) * slope * groups.times(block, variances)
            return (groups.gradient(block, pull),)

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
        return (self.weights * fitted - edf) / squares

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
        for j, step, weights, hessian, skew in zip(
            random, steps, others, hessians, self.skews(hessians) if hessians else [], strict=True
        ):
            pull = np.zeros(len(self.theta))
            pull[self.places[j]] = (self.weights[j] - weights[j]) * self.theta[self.places[j]]
            pull[:width] = self.laplace_correction() - self.dispersion * self._halved(hessian, skew)
            paths.append(hessian.solve(pull)[:width] / (step * self.dispersion))
        return np.reshape(paths, (len(paths), width))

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
        if any(groups.random):
            held = np.log(HELD) * groups.by_level(groups.random).sum()
            charge += self.hessian.levels.log_determinant - self._fixed_alone.log_determinant + held
        return float(self.problem.rows.sum(sums)[0] + self.design_effect * charge / 2)

    def terms(self, correction: Array) -> Terms:
        hessian, width = self.hessian, self.hessian.width
        penalties = self.groups.weights(self.weights[len(self.problem.layout.smooths) :])
        variance = self._sums[1] * self.design_effect + self.dispersion * penalties
        return Terms(
            self.groups,
            self.theta[width:],
            self.weights,
            self.shares[0],
            self.shares[1],
            self.dispersion,
            variance / hessian.diagonal()[width:],
            replace(hessian.levels),
            hessian.projection,
            correction,
            self.marginal(),
            self.variance_paths(),
        )


class _Anderson:
    """Speeds up a fixed-point iteration by mixing its last few updates."""

    def __init__(self) -> None:
        self.history: list[tuple[Array, Array]] = []

    def next(self, point: Array, update: Array, metric: Array) -> Array:
        move = update - point
        if self.history and np.sum((metric @ move) ** 2) > np.sum(
            (metric @ self.history[-1][1]) ** 2
        ):
            self.history = self.history[-1:]
        past, self.history = self.history, [*self.history[1 - _MEMORY :], (update, move)]
        if not past:
            return update
        updates = np.array([update - old for old, _ in past]).T
        moves = np.array([move - old for _, old in past]).T
        mix = np.linalg.lstsq(metric @ moves, metric @ move, rcond=1e-6)[0]
        # Mixing with a weight of 1 or more on the past would head for a fixed point that repels.
        shift = -updates @ mix
        if (metric @ (move + shift)) @ (metric @ move) <= 0:
            self.history = self.history[-1:]
            return update
        return update + shift


def fit_terms(
    solver: Solver, estimator: Estimator, like: Solution | None = None, short_panel: bool = False
) -> Solution:
    """Alternate between the penalised fit and its weights, starting from a fit `like` it."""
    problem, width = solver.problem, solver.problem.layout.width
    theta, weights, correction = _start(solver, estimator, like)
    count, mixer, converged = len(weights), _Anderson(), not len(weights) and not short_panel

    def penalised() -> Solver:
        return replace(solver, problem=problem.weighted(weights, correction))

    for _ in range(0 if converged else _MOST_UPDATES):
        theta = penalised().rough(problem.rows, estimator, theta).beta
        here = _Quadratic(problem, estimator, theta, weights)
        if not np.isfinite(here.covariance.sum() + here.dispersion):
            break
        # On this scale a small variance moves in proportion, and can reach zero.
        floor, variances = 0.1 / here.scales, 1 / weights
        least, most = 1 / (_HEAVIEST * here.scales), 1 / (_LIGHTEST * here.scales)
        point = np.log(variances + floor)
        low = np.maximum(point - 2, np.log(least + floor))
        high = np.maximum(np.minimum(point + 3, np.log(most)), low)
        asked = np.log(np.maximum(variances * (1 + here.variance_steps()), least) + floor)
        pull = here.panel_correction() if short_panel else here.laplace_correction()
        point, update = np.r_[point, correction], np.r_[np.clip(asked, low, high), pull]
        metric = np.zeros((count + width,) * 2)
        metric[:count, :count] = np.diag(np.sqrt(here.shares[1] / 2) * (1 + floor * weights))
        metric[count:, count:] = np.linalg.cholesky(here.covariance / here.dispersion).T
        if converged := bool(np.linalg.norm(metric @ (update - point)) < _TOLERANCE):
            break
        logs, mixed = np.split(mixer.next(point, update, metric), [count])
        weights = 1 / np.maximum(np.exp(np.clip(logs, low, high)) - floor, least)
        correction = mixed
    run = penalised().solve(estimator, theta)
    terms = _Quadratic(problem, estimator, run.beta, weights).terms(correction)
    value = run.value - correction @ run.beta[:width]
    converged = converged and run.converged
    return Solution(run.beta[:width], value, converged, run.iterations, run.patched, terms=terms)


def _start(solver: Solver, estimator: Estimator, like: Solution | None) -> tuple[Array, ...]:
    if like is not None and like.terms is not None:
        return np.r_[like.beta, like.terms.effects], like.terms.weights, like.terms.correction
    problem, groups = solver.problem, solver.problem.layout.groups
    assert groups is not None
    ones = np.ones(len(problem.layout.smooths) + sum(groups.random))
    theta = replace(solver, problem=problem.weighted(ones)).cold_start(estimator.distribution)
    # A smooth starts out flexible, lest a straight line hide a curve that bends often.
    shares = np.where(np.arange(len(ones)) < len(problem.layout.smooths), 1e-3, 0.3)
    weights = shares * _Quadratic(problem, estimator, theta, ones).scales if len(ones) else ones
    return theta, weights, np.zeros(problem.layout.width)
