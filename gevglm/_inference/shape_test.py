"""Tests of a given shape, and the intervals that invert them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .._common.arrays import Array
from .._links.losses import Estimator, LikelihoodRows
from .._solver.blocks import Block, Sums
from .._solver.problem import Problem
from .._tuning.shape_search import ShapeSearch, find_root
from .covariance import Recipe, ShapeVariances, shape_variances

_NEAR_THE_END = 1e-3
#: With fewer cases of the rarer outcome, a handful of rows decide the sum of squared scores.
_FEW_EVENTS = 100


def rows_on_the_end(problem: Problem, estimator: Estimator, beta: Array) -> list[int]:
    """Return rows at which the likelihood has a kink or unbounded curvature."""
    if not isinstance(estimator, LikelihoodRows) or not estimator.ends:
        return []
    ends = np.array([end for _, end in estimator.ends])

    def sums(block: Block) -> Sums:
        near = (np.abs(block.predictor(beta)[:, None] - ends) < _NEAR_THE_END).any(axis=1)
        return (block.row[near][:1000].tolist(),)

    return list(problem.rows.sum(sums)[0])


@dataclass(frozen=True)
class CoefficientLimits:
    """Arrays with a row a coefficient, and columns for the lower and the upper limit."""

    limits: Array
    #: The limit was still moving outwards where the search range ended.
    cut_short: Array


@dataclass
class ShapeTest:
    search: ShapeSearch
    #: The search's problem, with rows that know their cells.
    problem: Problem
    recipe: Recipe
    #: The shape at which the search's criterion is best.
    best: float
    #: How much sampling weights inflate the likelihood ratio of independent rows.
    weights_effect: float = 1.0
    #: The best fit has a row on the end of the support, which inflates likelihood ratios.
    irregular: bool = field(init=False)
    _known: dict[float, ShapeVariances] = field(default_factory=dict)

    def __post_init__(self) -> None:
        beta = self.search.at(self.best).solution.beta
        self.irregular = bool(rows_on_the_end(self.problem, self.search.estimator(self.best), beta))

    def _variances(self, xi: float) -> ShapeVariances:
        if xi not in self._known:
            search = self.search
            self._known[xi] = shape_variances(
                self.problem,
                search.estimator(xi),
                search.at(xi).solution.beta,
                self.recipe,
                search.influence(xi),
            )
        return self._known[xi]

    @property
    def _trusts_squares(self) -> bool:
        if self.search.likelihood or self.recipe.dependence is not None:
            return False
        totals = self.problem.source.totals
        return min(totals.event_count, totals.count - totals.event_count) >= _FEW_EVENTS

    @property
    def flat(self) -> bool:
        return self.search.influence(self.best).flat

    def score_statistic(self, xi: float) -> float:
        influence = self.search.influence(xi)
        if influence.flat:
            return 0.0
        found = self._variances(xi)
        variance = found.observed if self._trusts_squares else found.null
        return float(np.divide(influence.score**2, variance))

    def _likelihood_ratio(self, xi: float) -> float:
        """Return the ratio as if the rows were independent."""
        excess = self.search.at(xi).criterion - self.search.at(self.best).criterion
        return max(2 * excess / self.weights_effect, 0.0)

    def statistic(self, xi: float) -> float:
        """Return the statistic for this shape, which is chi-squared on 1 degree of freedom."""
        if self.flat:
            return 0.0
        if not self.search.likelihood:
            return self.score_statistic(xi)
        ratio = self._likelihood_ratio(xi)
        if self.recipe.dependence is not None and 0 < ratio < np.inf:
            # At the estimate the clusters' scores are made to cancel, which hides their variance.
            ratio /= self._variances(xi).design_effect
        return float(np.fmin(ratio, self.score_statistic(xi))) if self.irregular else ratio

    def _limit(self, side: int, critical: float) -> float:
        def gap(xi: float) -> float:
            statistic = np.nan_to_num(self.statistic(xi), nan=1e6, posinf=1e6)
            return float(np.sqrt(statistic) - np.sqrt(critical))

        beyond = [xi for xi in self.search.grid[::side] if side * (xi - self.best) > 0]
        inside = self.best
        if self.search.likelihood:
            # A likelihood with two humps gets one interval over both.
            known = [xi for xi in beyond if xi in self.search.points]
            accepted = [xi for xi in known if self._likelihood_ratio(xi) <= critical]
            inside = accepted[-1] if accepted else inside
        for xi in beyond:
            if side * (xi - inside) <= 0:
                continue
            if gap(xi) > 0:
                return inside if gap(inside) >= 0 else find_root(gap, inside, xi, 2e-4)
            inside = xi
        return side * np.inf

    def interval(self, critical: float) -> tuple[float, float]:
        """Return the piece around the estimate that the test accepts; infinite if open."""
        lower, upper = self.problem.rows.each(lambda side: self._limit(side, critical), (-1, 1))
        return lower, upper

    def entry_level(self, xi: float) -> float:
        """Return the least critical value whose interval holds this shape."""
        if xi == self.best:
            return 0.0
        low, high = sorted((xi, self.best))
        path = [*(other for other in self.search.grid if low < other < high), xi]
        level = np.nan_to_num([self.statistic(other) for other in path], nan=np.inf).max()
        return float(min(level, self._likelihood_ratio(xi)) if self.search.likelihood else level)

    def _knots(self, interval: tuple[float, float]) -> list[float]:
        low, high = np.clip(interval, *self.search.bounds).tolist()
        knots = sorted({low, self.best, high})
        for xi in self.search.grid:
            if low < xi < high and min(abs(xi - knot) for knot in knots) > 0.05:
                knots = sorted([*knots, xi])
        while len(knots) < 5 and high - low > 1e-6:
            widest = int(np.argmax(np.diff(knots)))
            knots.insert(widest + 1, (knots[widest] + knots[widest + 1]) / 2)
        return knots

    def projected(
        self,
        interval: tuple[float, float],
        critical: float,
        given: Callable[[float], tuple[Array, Array]],
    ) -> CoefficientLimits:
        """Hold every b that some shape accepts: S(xi) + ((estimate - b) / se)^2 <= critical.

        `given` returns the estimates and their standard errors at a shape.
        """
        from scipy.interpolate import CubicSpline, PchipInterpolator

        knots = self._knots(interval)
        fits = self.problem.rows.each(lambda xi: (self.statistic(xi), *given(xi)), knots)
        statistic, estimate, error = (np.array(part) for part in zip(*fits, strict=True))
        # On the edge of the range the score statistic is not zero; do not let that narrow us.
        root = np.sqrt(np.maximum(statistic - statistic[knots.index(self.best)], 0.0))
        root = np.nan_to_num(root, nan=np.sqrt(critical), posinf=1e3)
        unknown = ~np.isfinite(estimate + error).all(axis=0)
        estimate[:, unknown] = error[:, unknown] = 0.0
        if len(knots) > 1:
            mesh = np.linspace(knots[0], knots[-1], 601)
            root = PchipInterpolator(knots, root * np.sign(np.array(knots) - self.best))(mesh)
            estimate = CubicSpline(knots, estimate)(mesh)
            error = PchipInterpolator(knots, error)(mesh)
        room = critical - root[:, None] ** 2
        reach = np.where(room >= 0, error * np.sqrt(np.maximum(room, 0.0)), -np.inf)
        outwards = np.array([reach - estimate, reach + estimate])
        limits = (outwards.max(axis=1) * [[-1], [1]]).T
        place = outwards.argmax(axis=1).T
        cut_short = ((place == 0) & np.isinf(interval[0])) | (
            (place == len(root) - 1) & np.isinf(interval[1])
        )
        limits[unknown], cut_short[unknown] = np.nan, False
        return CoefficientLimits(limits, cut_short)
