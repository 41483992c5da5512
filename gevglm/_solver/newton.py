"""Damped Newton's method, on an objective that is a sum over blocks of rows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._common.arrays import Array, unit_diagonal
from .._links.losses import Estimator, FeasibilityRows
from .blocks import Block, Rows, Sums


class Evaluation(NamedTuple):
    value: float  # NaN for a convex loss that is minimised by its slope alone
    gradient: Array
    hessian: Array
    patched: int


@dataclass(frozen=True)
class Solution:
    beta: Array
    value: float
    converged: bool
    iterations: int
    patched: int = 0
    #: From the last pass, unless the run was cut short.
    hessian: Array | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Objective:
    rows: Rows
    estimator: Estimator | FeasibilityRows
    penalty: Array | None = None

    def __call__(self, beta: Array) -> Evaluation:
        estimator = self.estimator

        def sums(block: Block) -> Sums:
            loss = estimator.loss(block.predictor(beta), block)
            return (
                np.nan if loss.value is None else block.weighted(loss.value).sum(),
                block.total(block.weighted(loss.slope)),
                block.gram(block.weighted(loss.curvature)),
                loss.patched,
            )

        value, gradient, hessian, patched = self.rows.sum(sums)
        if self.penalty is not None:
            pull = self.penalty @ beta
            value, gradient = value + pull @ beta / 2, gradient + pull
            hessian = hessian + self.penalty
        return Evaluation(value, gradient, hessian, patched)


def direction(gradient: Array, hessian: Array) -> Array:
    """Return Newton's step, made a descent direction where the Hessian is not definite."""
    _, step, failed = lapack.dposv(hessian, -gradient)
    if not failed and np.abs(step).max() < 1e100:
        return step
    scaled, scale = unit_diagonal(hessian)
    sizes, axes = np.linalg.eigh(scaled)
    step = -(axes @ (axes.T @ (gradient / scale) / np.maximum(np.abs(sizes), 1e-10))) / scale
    return step if np.abs(step).max() < 1e100 else -gradient


def _finite(at: Evaluation) -> bool:
    return bool(np.isfinite(at.gradient.sum() + at.hessian.sum())) and at.value != np.inf


def _steady(before: Array, after: Array) -> bool:
    return bool((np.abs((after - before).diagonal()) <= 0.03 * np.abs(after.diagonal())).all())


def _line_search(
    objective: Objective, beta: Array, here: Evaluation, step: Array
) -> tuple[Array, Evaluation] | None:
    """Find a lower point along `step`, from slopes alone when the loss has no value."""
    descent = -(here.gradient @ step)
    low, high, size, shrink = 0.0, np.inf, 1.0, 2.0
    best = None
    for attempt in range(60):
        trial = objective(beta + size * step)
        slope, bend = trial.gradient @ step, step @ trial.hessian @ step
        if not _finite(trial):
            lower: Any = False
        elif np.isnan(here.value):
            # A small overshoot is progress only while the loss still looks like a parabola.
            lower = slope <= 0 or (slope <= descent / 4 and size * bend >= descent / 2)
        else:
            lower = trial.value <= here.value - 1e-4 * size * descent + 1e-13 * abs(here.value)
        if lower:
            low, best = size, (beta + size * step, trial)
            if attempt == 0 or slope >= -descent / 2 or high - low < 1e-4 * high:
                break
        else:
            high = size
        guess = size - slope / bend if bend > 0 else np.nan
        if attempt % 2 == 0 and low < guess < high:
            size = guess
        elif low == 0:
            size, shrink = high / shrink, min(shrink * 2, 1e6)
        else:
            size = np.sqrt(low * high)
    return best


def minimize(objective: Objective, start: Array, maxiter: int, rough: bool = False) -> Solution:
    """Minimise from `start`; a `rough` solution is only good enough to start from."""
    totals = objective.rows.totals
    unit = min(1.0, totals.weight / max(totals.rows, 1))
    beta, here = start, objective(start)
    if not _finite(here):
        return Solution(beta, np.inf, False, 0)
    previous, before, stalls = np.nan, here, 0
    for iteration in range(1, maxiter + 1):
        step = direction(here.gradient, here.hessian)
        # The squared distance to the optimum, in standard errors.
        decrement = -(here.gradient @ step) / unit
        # One far-out row can make the decrement small long before the optimum. It then falls
        # by a constant factor a step, so we also ask for the collapse of true convergence.
        collapsed = decrement < 1e-8 and decrement < 1e-4 * previous
        # The last step goes unchecked, which is safe only while the curvature holds still.
        collapsed = collapsed and _steady(before.hessian, here.hessian)
        if collapsed or decrement < 1e-17 or (rough and decrement < 1e-2):
            value = here.value - decrement * unit / 2
            return Solution(beta + step, value, True, iteration, here.patched, here.hessian)
        found = _line_search(objective, beta, here, step)
        stalls += decrement < 1e-13 and decrement > 0.9 * previous
        if found is None or stalls > 4:
            # Rounding has the last word.
            converged = bool(decrement < 1e-10)
            return Solution(beta, here.value, converged, iteration, here.patched, here.hessian)
        before, (beta, here), previous = here, found, decrement
    return Solution(beta, here.value, False, maxiter, here.patched)
