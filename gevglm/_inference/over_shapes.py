"""Intervals and tests that allow for an estimated shape, for any function of the fit.

With S(xi) the statistic that tests a shape and W(xi) the Wald statistic for a value b at that
shape, b is accepted if some shape has S(xi) + W(xi) at most the critical value. Fits at a few
shapes are joined by interpolation: a free search would find the narrow spikes that a
likelihood's standard errors have where a row meets the end of the support.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._common.arrays import Array
from .._links.distributions import gev
from .._solver.problem import Problem
from .._tuning.estimate import Estimate, at_link
from .._tuning.settings import Settings
from .._tuning.shape_search import ShapeSearch, shape_grid
from .fit import Fit, t_pvalue, t_quantile, worked_out
from .infer import covariance_of
from .shape_test import CoefficientLimits, profile_test, shape_df, shape_interval

#: Gives estimates and their standard errors, from a fit at some shape and its covariance.
Quantity = Callable[[Estimate, Array], tuple[Array, Array]]

#: Shapes beyond a statistic of this size can only alter p-values below 0.0001.
_HORIZON = 15.2
#: A fit on the grid is of use unless another is this close.
_APART = 0.05


def estimate_at(
    xi: float, like: Estimate, search: ShapeSearch, problem: Problem, settings: Settings
) -> Estimate:
    """Fit at another shape, in the way that `like` was fitted."""
    if settings.bias_reduction:
        solution = at_link(problem, search.estimator(xi), settings)[0]
    else:
        solution = search.at(xi).solution
    return replace(like, distribution=gev(xi, settings.reflect), solution=solution, rivals=())


@worked_out
def refit(fit: Fit, xi: float) -> tuple[Estimate, Array]:
    """Return the fit at any shape, and its covariance in the working basis: NaN if it failed."""
    if xi == fit.xi:
        return fit.estimate, fit.sandwich.given_shape
    fit.data().check_unchanged()
    problem = fit.work.unsolved
    search = fit.search or fit.settings.search(problem)
    found = estimate_at(xi, fit.estimate, search, problem, fit.settings)
    if not found.solution.converged:
        return found, fit.sandwich.given_shape * np.nan
    return found, covariance_of(problem, found, fit.settings, fit.choice.recipe, False).given_shape


@dataclass(frozen=True)
class Trace:
    """Some quantities along a fine mesh of shapes, a row a shape."""

    #: The least critical value whose interval for the shape holds this one.
    entry: Array
    #: S, measured from its value at the estimate.
    statistic: Array
    z: Array
    #: The first rows of the mesh lie in the interval for the shape, and only they have these.
    estimate: Array
    error: Array
    open_ends: Array

    def least(self, wald: Array) -> Array:
        """Minimise S + W over the shapes, for each column of Wald statistics."""
        return np.maximum(self.entry, self.statistic + wald).min(axis=0)

    def pvalue(self, df_shape: float, df: Array) -> Array:
        """Return the level at which each interval just reaches zero."""
        if (df == df_shape).all():
            return t_pvalue(np.sqrt(self.least(self.z**2)), df_shape)
        low, high = np.full(len(df), -700.0), np.zeros(len(df))
        for _ in range(32):  # bisect the logarithm of the level
            middle = (low + high) / 2
            cut, own = t_quantile(np.exp(middle), df_shape), t_quantile(np.exp(middle), df)
            accepted = self.least((self.z * cut / own) ** 2) <= cut**2
            low, high = np.where(accepted, middle, low), np.where(accepted, high, middle)
        return np.where(np.isnan(self.z[0] + df), np.nan, np.exp(low))

    def limits(self, alpha: float, df_shape: float, df: Array) -> CoefficientLimits:
        """Hold every value that some shape accepts, with W on t if `df` says so."""
        room = 1 - self.statistic[: len(self.error)] / t_quantile(alpha, df_shape) ** 2
        reach = self.error * t_quantile(alpha, df) * np.sqrt(np.maximum(room, 0.0))
        reach = np.where(room >= 0, reach, -np.inf)
        outwards = np.array([reach - self.estimate, reach + self.estimate])
        limits, place = (outwards.max(axis=1) * [[-1], [1]]).T, outwards.argmax(axis=1).T
        at_an_end = np.isin(place, np.array([0, len(room) - 1])[self.open_ends])
        return CoefficientLimits(limits, at_an_end & ~np.isnan(limits), self.pvalue(df_shape, df))


def _knots(low: float, best: float, high: float, grid: list[float]) -> list[float]:
    knots = sorted({low, best, high})
    for xi in grid:
        if low < xi < high and min(abs(xi - knot) for knot in knots) > _APART:
            knots = sorted([*knots, xi])
    while len(knots) < 5 and high - low > 1e-6:
        widest = int(np.argmax(np.diff(knots)))
        knots.insert(widest + 1, (knots[widest] + knots[widest + 1]) / 2)
    return knots


def trace(fit: Fit, quantity: Quantity, alpha: float = 0.05, horizon: float = _HORIZON) -> Trace:
    """Follow a quantity through the interval for the shape, and on until S passes `horizon`."""
    test, grid = profile_test(fit), shape_grid(fit.settings.xi_bounds)
    interval, critical = shape_interval(fit, alpha), fit.quantile(alpha, shape_df(fit)) ** 2
    low, high = np.clip(interval, *fit.settings.xi_bounds).tolist()
    best = test.best if test else fit.estimate.xi
    shapes = _knots(low, best, high, grid)
    shapes += test.outwards(low - _APART, high + _APART, horizon) if test else []

    def point(xi: float) -> tuple[float, Array, Array, Array]:
        # On the edge of the range the score statistic is not zero; do not let that narrow us.
        own = [test.entry_level(xi), test.statistic(xi) - test.statistic(best)] if test else [0, 0]
        roots = np.sqrt(np.clip(np.nan_to_num(own, nan=critical), 0, 1e6)) * np.sign(xi - best)
        found, covariance = refit(fit, xi)
        # A failed fit has no covariance, and is left out for that.
        return xi, roots, *quantity(found if found.solution.converged else fit.estimate, covariance)

    points = zip(*fit.rows.each(point, sorted(shapes)), strict=True)
    knots, roots, estimate, error = map(np.array, points)
    return _joined(knots, roots, estimate, error, interval, (low, high), critical)


def _joined(
    knots: Array,
    roots: Array,
    estimate: Array,
    error: Array,
    interval: tuple[float, float],
    ends: tuple[float, float],
    critical: float,
) -> Trace:
    """Interpolate between shapes; one without a fit or a variance gives way to its neighbours."""
    from scipy.interpolate import CubicSpline, PchipInterpolator

    def through(spline: Any, used: Array, values: Array, mesh: Array) -> Array:
        return spline(knots[used], values[used])(mesh) if used.sum() > 1 else values[used]

    known = np.isfinite(estimate / error) & np.isfinite(error)
    inside = (ends[0] <= knots) & (knots <= ends[1])
    unknown = ~known[inside].any(axis=0)
    sound: Any = known.any(axis=1) | unknown.all()
    inside &= sound
    estimate[:, unknown], error[:, unknown] = 0.0, 1.0
    for j in np.flatnonzero(~unknown & ~known[sound].all(axis=0)):
        error[:, j] = np.interp(knots, knots[known[:, j]], error[known[:, j], j])
    low, high = knots[inside][[0, -1]]
    mesh = np.linspace(low, high, 601)
    near = through(PchipInterpolator, inside, np.column_stack([roots, error]), mesh)
    centre, spread = through(CubicSpline, inside, estimate, mesh), near[:, 2:]
    steps, (first, last) = np.linspace(0, 1, 150)[1:] ** 2, knots[sound][[0, -1]]
    mesh = np.r_[low + steps * (first - low), high + steps * (last - high)]
    values = np.nan_to_num(np.column_stack([roots, estimate / error]))
    far = through(PchipInterpolator, sound, values, mesh[(mesh < low) | (mesh > high)])
    # Exactly the shapes of the interval enter at its level, so tests and limits agree.
    within = np.minimum(near[:, 0] ** 2, critical)
    entry = np.r_[within, np.maximum(far[:, 0] ** 2, critical * 1.000001)]
    statistic, z = np.r_[near[:, 1], far[:, 1]] ** 2, np.r_[centre / spread, far[:, 2:]]
    centre[:, unknown] = z[:, unknown] = np.nan
    open_ends = np.isinf(interval) | np.not_equal((low, high), ends)
    return Trace(entry[:, None], statistic[:, None], z, centre, spread, open_ends)
