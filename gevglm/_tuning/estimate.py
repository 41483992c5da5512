"""From rows and settings to coefficients: what a fit, a fold and a bootstrap draw all run."""

from dataclasses import dataclass, replace

import numpy as np

from .._common.arrays import Array
from .._common.errors import DataError, SeparationError
from .._links.distributions import Distribution, gev
from .._links.exposure import exposed
from .._links.losses import Estimator
from .._solver.bias import less_sampling_bias, reduce_bias
from .._solver.blocks import Covariates, MemoryRows, Rows
from .._solver.newton import Solution
from .._solver.problem import Layout, Problem, identify, under_ridge
from .._solver.rivals import find_maxima
from .._solver.separation import Separation
from .._solver.solve import Solver
from .folds import (
    INNER_FOLDS,  # noqa
    inner_folds,
)
from .scores import ROW_SCORES
from .settings import Settings
from .shape_search import ShapeSearch, shape_grid


@dataclass(frozen=True)
class Estimate:
    layout: Layout
    distribution: Distribution
    solution: Solution
    ridge: float = 0.0
    #: Values of the objective at other local optima.
    rivals: tuple[float, ...] = ()
    #: Separation that bias reduction or the ridge kept finite.
    tamed: Separation | None = None
    #: Cross-validated scores, as rows of shape, ridge and score.
    tuning: Array | None = None

    @property
    def coefficients(self) -> Array:
        """By design column, with NaN where there is no finite, unique estimate."""
        values = self.layout.basis.matrix @ self.solution.beta
        return np.where(self.layout.estimable, values, np.nan)

    def predictor(self, rows: Covariates) -> Array:
        t = self.layout.basis.apply(rows.x) @ self.solution.beta
        return t if rows.offset is None else t + rows.offset

    def link(self, rows: Covariates) -> Distribution:
        """Return the distribution that turns these rows' predictors into their risks."""
        return exposed(self.distribution, rows.effort)

    def probability(self, rows: Covariates) -> Array:
        return self.layout.probability(self.link(rows), rows.x, self.predictor(rows))

    def forecast(self, rows: Covariates) -> Array:
        """Return the probabilities of new rows, with NaN where the fit does not settle one."""
        return np.where(self.layout.undetermined(rows.x), np.nan, self.probability(rows))


class CompleteSeparation(SeparationError):
    """Carries the direction up to the layer that knows the columns' names."""

    def __init__(self, separation: Separation) -> None:
        super().__init__("The covariates separate events from non-events completely.")
        self.separation = separation


def _at_link(
    problem: Problem, estimator: Estimator, settings: Settings, start: Array | None
) -> list[Solution]:
    solver = Solver(problem, settings.maxiter)
    if settings.bias_reduction and settings.weights_vary:
        totals = problem.source.totals
        of_events = totals.event_weight / totals.event_count
        by_outcome = of_events if settings.weights_vary == "outcome" else None
        return [less_sampling_bias(problem.rows, solver.solve(estimator, start), by_outcome)]
    if settings.bias_reduction:
        return [reduce_bias(solver, estimator, start)]
    maxima = find_maxima(solver, estimator, solver.solve(estimator, start))
    if maxima[0].value == np.inf:
        raise DataError(
            "No coefficients give every observed outcome a positive probability at this shape, "
            "so the likelihood is zero everywhere. Add an intercept, check the offset, take a "
            "shape nearer to 0, or use FenchelYoung, which always has a solution."
        )
    return maxima


def estimate(
    rows: Rows, settings: Settings, like: Estimate | None = None
) -> tuple[Estimate, ShapeSearch | None]:
    """Fit, starting from `like` where that is a fit of the same model to similar rows."""
    totals = rows.totals
    if totals.event_count in (0, totals.count):
        raise DataError("The rows hold only one of the two outcomes.")
    found = identify(settings.fitted_rows(rows), like.layout if like else None)
    xi, ridge, tuning = None, settings.ridge[0], None
    if len(settings.ridge) > 1 or settings.xi_criterion:
        tuning = cross_validated_scores(rows, settings)
        xi, ridge, _ = tuning[np.argmin(tuning[:, 2])].tolist()
        xi = xi if settings.xi_criterion else None

    layout, tamed = found, None
    if ridge:
        layout, tamed = under_ridge(rows, found, *settings.ridge_penalties(ridge)), found.separation
    elif found.separation is not None and settings.bias_reduction and not settings.weights_vary:
        layout, tamed = Layout(found.full_basis), found.separation
    elif found.separation is not None and not found.estimable.any():
        raise CompleteSeparation(found.separation)
    problem = settings.problem(rows, layout, ridge)

    search, distribution, start = None, settings.distribution, None
    if distribution is None:
        # Bias reduction has no criterion of its own, so the plain fit chooses the shape.
        searched = problem if ridge or tamed is None else settings.problem(rows, found, 0.0)
        if searched.layout.width:
            search = settings.search(searched)
            xi = search.estimate() if xi is None else xi
            start = search.at(xi).solution.beta if searched is problem else None
        distribution = gev(np.clip(0, *settings.xi_bounds) if xi is None else xi, settings.reflect)
    elif like is not None and like.layout.basis.is_identity and layout.basis.is_identity:
        start = like.solution.beta

    estimator = settings.estimator(distribution)
    if search is not None and xi is not None and not settings.bias_reduction:
        maxima = search.maxima(xi)
    else:
        maxima = _at_link(problem, estimator, settings, start)
    rivals = tuple(run.value for run in maxima[1:])
    return Estimate(layout, distribution, maxima[0], ridge, rivals, tamed, tuning), search


def cross_validated_scores(rows: Rows, settings: Settings) -> Array:
    """Score each candidate shape and ridge on rows that took no part in its fit."""
    if not isinstance(rows, MemoryRows):
        raise DataError(
            "Choosing the ridge or the shape by cross-validation needs all rows in one place. "
            "Give one ridge and leave xi_criterion out, or pass a pandas frame."
        )
    score = ROW_SCORES[settings.xi_criterion or "brier"]
    shapes = shape_grid(settings.xi_bounds) if settings.xi_criterion else [np.nan]
    table = np.array([(xi, ridge, 0.0) for ridge in settings.ridge for xi in shapes])
    rate = rows.totals.event_weight / rows.totals.weight
    for kept, test in inner_folds(rows.gathered()):
        train, fit = MemoryRows.of(kept), None
        for entry in table:
            distribution = gev(entry[0], settings.reflect) if settings.xi_criterion else None
            candidate = replace(
                settings,
                distribution=distribution or settings.distribution,
                ridge=(entry[1],),
                xi_criterion=None,
            )
            try:
                fit, _ = estimate(train, candidate, fit)
                losses = score(test.y, fit.probability(test), rate)
                entry[2] += test.weighted(losses).sum() if fit.solution.converged else np.inf
            except DataError:
                entry[2] = np.inf
    if np.isinf(table[:, 2]).all():
        raise DataError(
            "No candidate shape or ridge has a finite cross-validated score: there are too few "
            "events for five folds, or every candidate calls some held-out outcome impossible."
        )
    table[:, 2] /= rows.totals.weight
    return table
