"""Fit smooths and group effects at one link, choosing the weights of their penalties."""

from dataclasses import replace

import numpy as np

from .._common.arrays import Array, square_root
from .._links.losses import Estimator, FenchelYoungRows
from .._solver.newton import Solution
from .._solver.solve import Solver
from .quadratic import Quadratic

#: The search ends when an update moves nothing by more than this many standard errors.
_TOLERANCE = 1e-4
#: Rows at a kink of the link keep updates from settling, so late ones may move this much.
_LATE_TOLERANCE, _LATE = 0.03, 10
_MOST_UPDATES, _STEPS_A_PASS = 50, 10
_MEMORY = 4
#: Decrements from which a step needs no line search, and at which it changes no information.
_NEAR, _ARRIVED = 100.0, 1e-8
#: Weights stay within these multiples of the greatest information on one of a term's coefficients.
_LIGHTEST, _HEAVIEST = 1e-10, 1e9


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


class _LogScale:
    """Variances as log(variance + floor): a small one moves in proportion, and can reach zero."""

    def __init__(self, here: Quadratic) -> None:
        self.here, self.floor = here, 0.1 / here.scales
        self.least, most = 1 / (_HEAVIEST * here.scales), 1 / (_LIGHTEST * here.scales)
        self.point = np.log(1 / here.weights + self.floor)
        #: The limits of one step.
        self.low = np.maximum(self.point - 2, np.log(self.least + self.floor))
        self.high = np.maximum(np.minimum(self.point + 3, np.log(most)), self.low)

    @property
    def metric(self) -> Array:
        """Turns a move into standard errors."""
        return np.diag(np.sqrt(self.here.shares[1] / 2) * (1 + self.floor * self.here.weights))

    def asked(self) -> Array:
        """Return where one step of Fisher scoring leads."""
        variances = np.maximum((1 + self.here.variance_steps()) / self.here.weights, self.least)
        return np.clip(np.log(variances + self.floor), self.low, self.high)

    def weights(self, point: Array, asked: Array) -> Array:
        """Return the weights at a point, kept within one step or else as far as was `asked`."""
        point = np.clip(point, np.minimum(self.low, asked), np.maximum(self.high, asked))
        return 1 / np.maximum(np.exp(point) - self.floor, self.least)


def _settled(scale: _LogScale) -> Array:
    """Take many steps on one quadratic model. For smooths alone they need no pass over the rows."""
    mixer, asked, first = _Anderson(), scale.asked(), None
    for _ in range(_STEPS_A_PASS):
        distance = np.linalg.norm(scale.metric @ (asked - scale.point))
        if not distance > max(_TOLERANCE / 4, 0.01 * (first := first or distance)):
            break
        weights = scale.weights(mixer.next(scale.point, asked, scale.metric), asked)
        scale = _LogScale(scale.here.under(weights))
        asked = scale.asked()
    return asked


def fit_terms(
    solver: Solver, estimator: Estimator, like: Solution | None = None, short_panel: bool = False
) -> Solution:
    """Alternate between the penalised fit and its weights, starting from a fit `like` it."""
    problem, width = solver.problem, solver.problem.layout.width
    theta, weights, correction = _start(solver, estimator, like)
    count, mixer, converged = len(weights), _Anderson(), not len(weights) and not short_panel

    straightened = np.zeros(count, dtype=bool)

    def penalised() -> Solver:
        return replace(solver, problem=problem.weighted(weights, correction))

    # With many rows and a convex loss, the pass that judges the weights gives Newton's step too.
    shares_pass = problem.thinned is not None and isinstance(estimator, FenchelYoungRows)
    here, decrement = None, _NEAR
    for updates in range(0 if converged else _MOST_UPDATES):
        if shares_pass:
            previous = decrement
            here, decrement = Quadratic(problem, estimator, theta, weights).stepped()
            shares_pass = decrement < max(previous, _ARRIVED)
        if here is None or not shares_pass:
            theta = penalised().rough(problem.rows, estimator, theta).beta
            here, decrement = Quadratic(problem, estimator, theta, weights), 0.0
        theta = here.theta
        if not np.isfinite(here.covariance.sum() + here.dispersion):
            break
        scale = _LogScale(here)
        asked = scale.asked() if here.groups.sizes or updates > _LATE else _settled(scale)
        pull = here.panel_correction() if short_panel else here.laplace_correction()
        point, update = np.r_[scale.point, correction], np.r_[asked, pull]
        if not np.isfinite(update).all():
            break
        metric = np.zeros((count + width,) * 2)
        metric[:count, :count] = scale.metric
        metric[count:, count:] = square_root(here.covariance / here.dispersion)
        tolerance = min(_TOLERANCE * 2.0 ** max(updates - _LATE, 0), _LATE_TOLERANCE)
        distance = np.linalg.norm(metric @ (update - point))
        if converged := bool(distance < tolerance and decrement < _ARRIVED):
            if not (doubtful := here.doubtful_curves() & ~straightened).any():
                break
            # Start it again from the line, where it stays if that is an optimum too.
            straightened[first := np.argmax(doubtful)] = True
            weights = np.where(np.arange(count) == first, 1 / scale.least, weights)
            mixer = _Anderson()
            continue
        logs, mixed = np.split(mixer.next(point, update, metric), [count])
        weights = scale.weights(logs, asked)
        theta, correction = here.moved(weights, mixed - correction), mixed
    run = penalised().solve(estimator, theta)
    last = here.at(run.beta, weights) if here else Quadratic(problem, estimator, run.beta, weights)
    terms = last.terms(correction)
    value = run.value - correction @ run.beta[:width]
    converged = converged and run.converged
    return Solution(run.beta[:width], value, converged, run.iterations, run.patched, terms=terms)


def _start(solver: Solver, estimator: Estimator, like: Solution | None) -> tuple[Array, ...]:
    if like is not None and like.terms is not None:
        return solver.problem.theta(like), like.terms.weights, like.terms.correction
    problem, groups = solver.problem, solver.problem.layout.groups
    assert groups is not None
    ones = np.ones(len(problem.layout.smooths) + sum(groups.random))
    theta = replace(solver, problem=problem.weighted(ones)).cold_start(estimator.distribution)
    # A smooth starts out flexible, lest a straight line hide a curve that bends often.
    shares = np.where(np.arange(len(ones)) < len(problem.layout.smooths), 1e-3, 0.3)
    small = problem.thinned or problem
    weights = shares * Quadratic(small, estimator, theta, ones).scales if len(ones) else ones
    solver = replace(solver, problem=problem.weighted(weights))
    if subsample := solver.problem.subsample:
        theta = solver.rough(subsample, estimator, theta).beta
    return theta, weights, np.zeros(problem.layout.width)
