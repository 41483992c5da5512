"""The profile of a fit over the shape, and the intervals that come from it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from .._common.arguments import checked_alpha
from .._common.arrays import Array, smallest_eigenvalue
from .._common.findings import Finding
from .._solver.bias import reduce_bias
from .._solver.newton import Solution
from .._solver.solve import Solver
from .._tuning.shape_search import shape_grid
from .fit import Fit, remembered, square_root
from .shape_test import CoefficientLimits

_FINE_TABLE_ROWS = 100_000


@remembered("flat")
def is_flat(fit: Fit) -> bool:
    return fit.shape_test is None


@remembered("irregular")
def is_irregular(fit: Fit) -> bool:
    return fit.shape_test is not None and fit.shape_test.irregular


def at_a_bound(fit: Fit) -> bool:
    bounds = np.array(fit.settings.xi_bounds)
    return fit.shape_estimated and bool(np.abs(bounds - fit.xi).min() < 2e-3)


def on_edge(fit: Fit) -> bool:
    return at_a_bound(fit) and not is_flat(fit)


def _follows_use_t(fit: Fit) -> bool:
    """A statistic whose variance is taken at the tested shape grows with it: no heavy tails."""
    return fit.settings.likelihood and not fit.choice.dependent


def shape_quantile(fit: Fit, alpha: float) -> float:
    """Return the root of the value at which the profile is cut."""
    if _follows_use_t(fit):
        return fit.quantile(alpha)
    return float(stats.norm.isf(checked_alpha(alpha) / 2))


@remembered("shape interval")
def shape_interval(fit: Fit, alpha: float) -> tuple[float, float]:
    fit.data().check_unchanged()
    critical, test = shape_quantile(fit, alpha) ** 2, fit.shape_test
    return (-np.inf, np.inf) if test is None else test.interval(critical)


@remembered("profile limits")
def profile_limits(fit: Fit, alpha: float) -> CoefficientLimits:
    """Return limits for the coefficients that allow for any estimate of the shape."""
    if not fit.shape_estimated:
        return CoefficientLimits(fit.limits(alpha), np.zeros((len(fit.errors), 2), dtype=bool))
    test = fit.shape_test
    if test is None:
        return _limits_over_range(fit, alpha)
    quantile = shape_quantile(fit, alpha)

    def given(xi: float) -> tuple[Array, Array]:
        coefficients, errors = _given(fit, xi)
        return coefficients, errors * fit.quantile(alpha) / quantile

    return test.projected(shape_interval(fit, alpha), quantile**2, given)


def _fit_at(fit: Fit, xi: float) -> tuple[Solution, Array]:
    """Return the solution and its covariance at any shape, in the working basis."""
    if xi == fit.xi:
        return fit.estimate.solution, fit.sandwich.given_shape
    search = fit.search or fit.settings.search(fit.problem)
    estimator = search.estimator(xi)
    if fit.settings.bias_reduction:
        solution = reduce_bias(Solver(fit.problem, fit.settings.maxiter), estimator)
    else:
        solution = search.at(xi).solution
    return solution, fit.sandwich_at(estimator, solution.beta).given_shape


def _given(fit: Fit, xi: float) -> tuple[Array, Array]:
    """Return the coefficients and their standard errors at any shape."""
    solution, covariance = _fit_at(fit, xi)
    coefficients = replace(fit.estimate, solution=solution).coefficients
    return coefficients, square_root(fit.in_design_columns(covariance).diagonal())


def least_over_shapes(fit: Fit, matrix: Array, rescale: Callable[[Array], Array]) -> float:
    """Minimise the shape's own statistic plus the rescaled Wald statistic for `matrix` b = 0.

    Like the interval, it joins fits on a grid. A free search would find the narrow spikes that a
    likelihood's standard errors have where a row meets the end of the support.
    """
    from scipy.interpolate import PchipInterpolator

    test, grid = fit.shape_test, shape_grid(fit.settings.xi_bounds)
    best = test.best if test else grid[0]
    apart = (grid[1] - grid[0]) / 5

    def roots(xi: float) -> Array:
        solution, covariance = _fit_at(fit, xi)
        covariance = matrix @ covariance @ matrix.T
        if smallest_eigenvalue(covariance) < 1e-12:
            return np.full(len(matrix) + 2, np.nan)
        own = [test.entry_level(xi), test.statistic(xi) - test.statistic(best)] if test else [0, 0]
        signed = np.sqrt(np.clip(own, 0, 1e12)) * np.sign(xi - best)
        return np.r_[
            signed, np.linalg.solve(np.linalg.cholesky(covariance), matrix @ solution.beta)
        ]

    knots = np.array(sorted([best, *(xi for xi in grid if abs(xi - best) > apart)]))
    found = np.array([roots(xi) for xi in knots.tolist()])
    sound = np.isfinite(found).all(axis=1)
    knots, found = knots[sound], found[sound]
    if len(knots) > 1:
        # Large samples have their minimum very near the estimate.
        near = np.geomspace(1e-4, 1, 200) * (knots[-1] - knots[0])
        mesh = np.r_[knots, best - near, best + near, np.linspace(knots[0], knots[-1], 601)]
        found = PchipInterpolator(knots, found)(np.clip(mesh, knots[0], knots[-1]))
    entry, own, *parts = found.T**2
    return float(np.maximum(entry, own + rescale(np.sum(parts, axis=0))).min(initial=np.inf))


def _limits_over_range(fit: Fit, alpha: float) -> CoefficientLimits:
    """A flat profile accepts every shape, so join the intervals at all of them."""
    shapes = np.linspace(*fit.settings.xi_bounds, 7).tolist()
    centre, error = np.array([_given(fit, xi) for xi in shapes]).transpose(1, 0, 2)
    reach = fit.quantile(alpha) * error
    outwards = np.array([reach - centre, reach + centre])
    limits = (outwards.max(axis=1) * [[-1], [1]]).T
    at_an_end = np.isin(outwards.argmax(axis=1).T, (0, len(shapes) - 1))
    return CoefficientLimits(limits, at_an_end & ~np.isnan(limits))


@remembered("profile table")
def profile_table(fit: Fit) -> pd.DataFrame:
    """Return a row a shape: the criterion and the test, then the coefficients by position."""
    test = fit.shape_test
    search = fit.search
    if search is None:  # every row is separated, so there is no plain fit to profile
        return pd.DataFrame(columns=["xi", criterion_name(fit), "statistic", "pvalue", "converged"])
    search.fill_grid()
    shapes = {*search.grid, float(fit.xi or 0), *filter(np.isfinite, shape_interval(fit, 0.05))}
    if fit.about.rows <= _FINE_TABLE_ROWS:
        shapes |= set(np.convolve(search.grid, [0.5, 0.5], "valid").tolist())
    plain = replace(fit.estimate, layout=search.solver.problem.layout)
    scale = -1.0 if fit.settings.likelihood else 1 / fit.rows.totals.weight

    def row(xi: float) -> list[float]:
        point, statistic = search.at(xi), test.statistic(xi) if test else 0.0
        with_t = _follows_use_t(fit)
        pvalue = fit.pvalue(np.sqrt(statistic)) if with_t else stats.chi2.sf(statistic, 1)
        coefficients = replace(plain, solution=point.solution).coefficients
        converged = point.solution.converged
        return [xi, point.criterion * scale, statistic, pvalue, converged, *coefficients]

    columns = ["xi", criterion_name(fit), "statistic", "pvalue", "converged"]
    rows = fit.rows.each(row, sorted(shapes))
    return pd.DataFrame(rows, columns=[*columns, *range(len(fit.about.design.names))])


def criterion_name(fit: Fit) -> str:
    return "llf" if fit.settings.likelihood else "brier"


def shape_findings(fit: Fit, alpha: float = 0.05) -> list[Finding]:
    """Say in plain words how well the data settle an estimated shape."""
    if not fit.shape_estimated:
        return []
    if is_flat(fit):
        message = (
            "The profile is flat: every shape fits alike, as in a saturated model, so ξ is not "
            f"identified and was set to {fit.xi:g}."
        )
        return [
            Finding.worded("shape", "note", message, "The link makes no difference; use logit.")
        ]
    low, high = fit.settings.xi_bounds
    lower, upper = shape_interval(fit, alpha)
    findings = []
    if on_edge(fit):
        message = (
            f"The estimate of ξ is on the edge of the search range [{low:g}, {high:g}], and the "
            "fit is still improving there."
        )
        advice = "Widen xi_bounds, or report it as a bound."
        findings.append(Finding.worded("shape", "note", message, advice))
    if lower == high or upper == low:
        message = (
            f"The test rejects every shape from {low:g} to {high:g}, the estimate included, so "
            "no interval that allows for ξ can be trusted."
        )
        advice = "Widen xi_bounds, try reflect=True, or look for a missing term."
        findings.append(Finding.worded("shape", "note", message, advice))
    elif np.isinf(lower) and np.isinf(upper):
        message = (
            f"The interval for ξ is open at both ends: the data rule out no shape from {low:g} "
            f"to {high:g}."
        )
        findings.append(Finding.worded("shape", "note", message, "Do not interpret ξ itself."))
    elif np.isinf(lower) or np.isinf(upper):
        side, end = ("below", low) if np.isinf(lower) else ("above", high)
        message = f"The interval for ξ is open {side}: the data do not rule out {end:g}."
        findings.append(Finding.worded("shape", "note", message, "Report it as one-sided."))
    message = f"ξ is {fit.xi:.2f}, with the interval [{lower:.2f}, {upper:.2f}]."
    return findings or [Finding.worded("shape", "ok", message)]
