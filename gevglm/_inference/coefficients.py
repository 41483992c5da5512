"""The coefficient table: on the link's scale or that of the odds, and allowing for the shape."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.arguments import checked_alpha, one_of
from .._common.arrays import Array, inverse, quadratic_forms
from .._common.errors import DataError
from .._common.findings import Kind
from .._common.threads import numerics
from .._links.distributions import Logistic
from .._links.losses import FenchelYoungRows
from .._solver.blocks import Block, Rows, Sums
from .._solver.newton import Objective, minimize
from .._tuning.estimate import Estimate
from .criteria import null_loglike, withheld
from .fit import Fit, remembered, square_root
from .likelihood import has_profile_likelihood, likelihood_limits
from .over_shapes import trace
from .profile import profile_limits, shape_covariances
from .shape_test import CoefficientLimits, shape_df

SCALES = ("link", "log-odds", "odds")
WALD_INSTEAD = Kind(
    "intervals",
    "warning",
    "These are Wald limits: the profile likelihood needs the rows, which were removed.",
    "Ask for it before removing them.",
)


def _nearest_logistic(rows: Rows, found: Estimate) -> tuple[Array, Array]:
    """Return (a, c) of the curve expit(a + ct) nearest to F(t), and their derivatives in beta.

    With B = [1, t] and p = expit(a + ct), they solve B'(F - p) = 0. So with W = p(1 - p),
    d(a, c)/d beta = (B'WB)^-1 [B' diag(f - cW) X + (0, X'(F - p))'].
    """
    link, beta, logistic = found.distribution, found.solution.beta, Logistic()

    def as_curve(block: Block) -> Block:
        t = block.predictor(beta)
        return Block(np.array([np.ones(len(t)), t]).T, link.cdf(t), block.row, count=block.weight)

    def regression(block: Block) -> Sums:
        risk = np.clip(block.y, 1e-300, 1 - 1e-16)
        weight = block.weighted(risk * (1 - risk))
        return block.gram(weight), block.total(weight * logistic.ppf(risk))

    curve = rows.map(as_curve)
    gram, moments = curve.sum(regression)
    if np.linalg.det(gram) <= 1e-12 * gram[0, 0] * gram.trace():
        # All rows have one risk, so the nearest curve is the tangent there.
        t = gram[0, 1:] / gram[0, 0]
        risk, density = link.cdf_pdf(t)
        slope = density / (risk * (1 - risk))
        return np.r_[logistic.ppf(risk) - slope * t, slope], np.zeros((2, len(beta)))
    curve.totals = rows.totals
    objective = Objective(curve, FenchelYoungRows(logistic))
    line = minimize(objective, np.linalg.solve(gram, moments), 100).beta

    def derivatives(block: Block) -> Sums:
        t = block.predictor(beta)
        (risk, density), (p, spread) = link.cdf_pdf(t), logistic.cdf_pdf(line[0] + line[1] * t)
        gap, spread = block.weighted(density - line[1] * spread), block.weighted(spread)
        moves = [block.total(gap), block.total(gap * t + block.weighted(risk - p))]
        return np.array([[spread.sum(), spread @ t], [spread @ t, spread @ t**2]]), np.array(moves)

    gram, moves = rows.sum(derivatives)
    return line, inverse(gram) @ moves


def _constant(rows: Rows, found: Estimate, intercept: int | None) -> Array:
    """Return the design coefficients that add one to every row's predictor."""
    matrix = found.layout.basis.matrix
    if intercept is not None or found.layout.absorbed:  # whose levels hold the constant
        return 1.0 * (np.arange(len(matrix)) == intercept)
    gram, totals, count = rows.sum(lambda b: (b.gram(), b.total(np.ones(len(b.y))), len(b.y)))
    constant = inverse(gram) @ totals  # as the dummies of all levels of a factor give
    if not constant @ totals > count * (1 - 1e-9):
        raise DataError(
            "The log-odds scale needs an intercept or absorbed effects, since the origin of the "
            "link's scale is not that of the logit's. Add an intercept, or use scale='link'."
        )
    return matrix @ constant


def log_odds(rows: Rows, found: Estimate, intercept: int | None) -> tuple[Array, Array]:
    """Return the coefficients of the nearest logistic curve, and their derivatives in beta.

    They are c beta, with a added to the intercept. `rows` are in the working basis.
    """
    matrix = found.layout.basis.matrix
    if isinstance(found.distribution, Logistic):
        return found.coefficients, matrix
    directions = np.column_stack([_constant(rows, found, intercept), matrix @ found.solution.beta])
    line, moves = _nearest_logistic(rows, found)
    values = np.where(found.layout.estimable, directions @ line, np.nan)
    return values, line[1] * matrix + directions @ moves


@remembered("log odds")
def _own_log_odds(fit: Fit) -> tuple[Array, Array]:
    fit.data("The log-odds scale")
    return log_odds(fit.problem.rows, fit.estimate, fit.about.design.intercept)


def given_shape(fit: Fit, scale: str) -> tuple[Array, Array, Array]:
    """Return the estimates, their standard errors given the shape, and degrees of freedom."""
    if scale == "link" or fit.is_logit:
        return fit.estimate.coefficients, fit.errors, fit.coefficient_df
    values, jacobian = _own_log_odds(fit)
    errors = square_root(quadratic_forms(jacobian, fit.sandwich.given_shape)) + 0 * values
    return values, errors, fit.degrees_of_freedom(jacobian)


@remembered("log-odds limits")
def _log_odds_limits(fit: Fit, alpha: float) -> CoefficientLimits:
    fit.data("The log-odds scale")
    df = given_shape(fit, "log-odds")[2]

    def given(found: Estimate, covariance: Array) -> tuple[Array, Array]:
        own, intercept = found is fit.estimate, fit.about.design.intercept
        rows = fit.work.unsolved.at(found.solution).rows
        values, jacobian = _own_log_odds(fit) if own else log_odds(rows, found, intercept)
        return values, square_root(quadratic_forms(jacobian, covariance))

    return trace(fit, given, alpha).limits(alpha, shape_df(fit), df)


def _quick_to_profile(fit: Fit) -> bool:
    """Each coefficient takes a dozen fits, which only a small model can spare unasked."""
    small = len(fit.beta) <= 40 and fit.about.count * len(fit.beta) <= 500_000
    return small and has_profile_likelihood(fit)


def _tables_use_likelihood(fit: Fit) -> bool:
    """Bias is reduced where events are few, and there Wald's test has little power."""
    return fit.settings.bias_reduction and _quick_to_profile(fit)


_given_shape = given_shape


def _can_profile(fit: Fit, alpha: float) -> bool:
    return fit.sample is not None or ("likelihood limits", alpha) in fit.known


def profile_interval(fit: Fit, alpha: float) -> Array:
    """Return the limits of ``conf_int(method="profile")``."""
    if fit.shape_estimated:
        return profile_limits(fit, alpha).limits
    if has_profile_likelihood(fit):
        if _can_profile(fit, checked_alpha(alpha)):
            return likelihood_limits(fit, alpha).limits
        warn([WALD_INSTEAD()])
    return fit.limits(alpha)


@numerics()
def table_limits(fit: Fit, scale: str, alpha: float) -> CoefficientLimits:
    """Return the limits and p-values of all design columns, before any exponential is taken."""
    scale, alpha = one_of("scale", scale, SCALES), checked_alpha(alpha)
    values, errors, df = given_shape(fit, scale)
    if fit.shape_estimated:
        found = profile_limits(fit, alpha) if scale == "link" else _log_odds_limits(fit, alpha)
        return replace(found, pvalue=values * np.nan) if found.pvalue is None else found
    if (
        _tables_use_likelihood(fit)
        and (scale == "link" or fit.is_logit)
        and _can_profile(fit, alpha)
    ):
        return likelihood_limits(fit, alpha)
    limits = values[:, None] + np.outer(fit.quantile(alpha, df) * errors, [-1, 1])
    pvalue = fit.pvalue(values / errors, df)
    return CoefficientLimits(limits, np.zeros(limits.shape, dtype=bool), pvalue, "wald")


def cut_short(fit: Fit, scale: str, alpha: float) -> Array:
    """Mark the limits of `coefficients` that the search range for the shape cut short."""
    return table_limits(fit, scale, alpha).cut_short[fit.about.design.ordinary]


@numerics()
def coefficients(fit: Fit, scale: str = "link", alpha: float = 0.05) -> pd.DataFrame:
    """Return the table of the ordinary coefficients.

    With an estimated shape, the standard error is the distance to the farther 95% limit over the
    critical value, so that a symmetric interval made from it holds the profile interval.
    """
    scale, design = one_of("scale", scale, SCALES), fit.about.design
    found, (values, errors, df) = table_limits(fit, scale, alpha), given_shape(fit, scale)
    lower, upper = found.limits.T
    if fit.shape_estimated:
        reach = np.abs(table_limits(fit, scale, 0.05).limits - values[:, None]).max(axis=1)
        errors = reach / fit.quantile(0.05, df)
    if scale == "odds":
        values, lower, upper = np.exp([values, lower, upper])
        errors = errors * values
    columns = {"estimate": values, "std_err": errors, "pvalue": found.pvalue}
    return pd.DataFrame(columns | {"lower": lower, "upper": upper}, design.names)[design.ordinary]


def remember_tables(fit: Fit) -> None:
    """Work out what tables at 95% and averages over the shape need of the rows."""
    profile_limits(fit, 0.05)
    with suppress(DataError):  # there may be no such scale
        table_limits(fit, "log-odds", 0.05)
    shape_covariances(fit)
    if _quick_to_profile(fit):
        likelihood_limits(fit, 0.05)
    if not withheld(fit.about, fit.settings, "llnull"):
        null_loglike(fit)
