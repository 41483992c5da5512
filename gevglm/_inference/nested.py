"""Tests of a smaller model against a larger one."""

from typing import Any

import numpy as np
from scipy import linalg, stats

from .._common.arguments import one_of
from .._common.arrays import Array, smallest_eigenvalue
from .._common.errors import DataError
from .._common.threads import numerics
from .._tuning.estimate import Estimate
from .covariance import effective_units
from .criteria import measures, withheld
from .fit import Fit
from .hypotheses import HypothesisTest, row_identity
from .over_shapes import trace
from .profile import is_flat
from .wald import check_semidefinite, joint_test

_NULL = "the restricted model holds"


def _aligned_design(full: Fit, restricted: Fit) -> tuple[Array, Array]:
    large, small = (fit.in_memory("A test of nested models") for fit in (full, restricted))
    if row_identity(full) != row_identity(restricted) or not (
        large.source.index.equals(small.source.index)
    ):
        raise DataError(
            f"The two fits must have the same rows in the same order, but differ "
            f"({full.about.rows:,} and {restricted.about.rows:,} rows). Drop incomplete rows first."
        )
    if not np.array_equal(np.asarray(large.part.offset), np.asarray(small.part.offset)):
        raise DataError("The two fits must have the same offset.")
    pairs = ((full, large), (restricted, small))
    x, z = (fit.estimate.layout.full_basis.apply(sample.part.x) for fit, sample in pairs)
    return x, z


def _restriction(x: Array, z: Array) -> Array:
    """Return R such that R b = 0 just when x b lies in the span of z."""
    lengths = np.linalg.norm(x, axis=0)
    z = z[:, z.any(axis=0)]
    z = z / np.linalg.norm(z, axis=0)
    weights = np.linalg.lstsq(x / lengths, z, rcond=None)[0]
    if np.linalg.norm(x / lengths @ weights - z, axis=0).max() > 1e-6:
        raise DataError(
            "The models are not nested: the restricted one has a term that the other cannot "
            "express. Call nested_test on the larger model."
        )
    return linalg.null_space(weights.T, rcond=1e-9).T * lengths


def _no_likelihood_ratio(fit: Fit) -> str | None:
    if fit.choice.dependent:
        return "the rows are dependent"
    if fit.settings.bias_reduction or fit.settings.xi_criterion:
        return "the fit does not maximise the plain likelihood"
    return withheld(fit.about, fit.settings, "aic")


def _clusters(fit: Fit) -> float:
    """Count the clusters or dyad members; a lagged or spatial sum does not rest on a count."""
    return min(fit.sandwich.units) if fit.choice.recipe.method.clustered else np.inf


def _reference(fit: Fit, matrix: Array, df: int, counted: bool) -> tuple[Any, float | None]:
    """Return the Wald statistic's distribution, and its second degrees of freedom if it is an F."""
    if counted and _clusters(fit) < np.inf and fit.choice.keywords.get("df_correction", True):
        count = effective_units(fit.problem, fit.estimator, fit.beta, fit.choice.recipe, matrix)
        # The count is itself noisy, and F on under 3 degrees of freedom would accept anything.
        count = min(max(count, df + 2), _clusters(fit) - 1)
        left = count - df + 1
        return stats.f(df, left, scale=df * count / left), left  # Hotelling's T-squared
    if fit.use_t:
        return stats.f(df, fit.df_inference, scale=df), fit.df_inference
    return stats.chi2(df), None


def _check_testable(fit: Fit, covariance: Array) -> None:
    check_semidefinite(covariance)
    if (df := len(covariance)) >= (clusters := _clusters(fit)):
        raise DataError(
            f"{clusters:,} clusters cannot test {df:,} restrictions at once. Test fewer terms, "
            "or take a covariance with more clusters."
        )
    if smallest_eigenvalue(covariance) < 1e-12:
        raise DataError(
            "The added terms have a singular covariance, so there is no test. Their scores may "
            "cancel, as those of fixed effects for the clusters themselves do."
        )


def _wald_test(fit: Fit, matrix: Array, profiled: bool) -> HypothesisTest:
    covariance = matrix @ fit.sandwich.given_shape @ matrix.T
    if profiled:
        _check_testable(fit, covariance)
    test = joint_test(fit, matrix @ fit.beta, covariance)
    df = int(test.df_num if fit.use_t else test.df_denom)
    statistic = float(test.statistic) * (df if fit.use_t else 1)
    reference, df_denom = _reference(fit, matrix, df, counted=profiled)
    if not (profiled and fit.shape_estimated):
        pvalue = float(reference.sf(statistic))
        return HypothesisTest("Wald test", _NULL, statistic, df, pvalue, df_denom)

    def uncorrelated(found: Estimate, covariance: Array) -> tuple[Array, Array]:
        covariance = matrix @ covariance @ matrix.T
        if smallest_eigenvalue(covariance) < 1e-12:
            return np.full(len(matrix), np.nan), np.ones(len(matrix))
        root = np.linalg.cholesky(covariance)
        return np.linalg.solve(
            root / root.diagonal(), matrix @ found.solution.beta
        ), root.diagonal()

    def as_chi_squared(wald: Any) -> Any:
        """Only the Wald statistic has heavy tails, so remove them before the shape's is added."""
        return np.minimum(wald, stats.chi2.isf(reference.sf(wald), df))

    given = as_chi_squared(statistic)
    path = trace(fit, uncorrelated, horizon=given)
    least = float(np.fmin(given, path.least(as_chi_squared((path.z**2).sum(axis=1))[:, None])[0]))
    return HypothesisTest("Profile Wald test", _NULL, least, df, float(stats.chi2.sf(least, df)))


@numerics()
def nested_test(full: Fit, restricted: Fit, method: str | None) -> HypothesisTest:
    x, z = _aligned_design(full, restricted)
    extra = len(_restriction(x, z))
    links = [(fit.label, fit.settings.distribution) for fit in (full, restricted)]
    frees_shape = full.shape_estimated and not restricted.shape_estimated
    if links[0] != links[1] and not (frees_shape and full.label == restricted.label):
        raise DataError("Nested models must share their estimator and their link.")
    obstacle = _no_likelihood_ratio(full) or _no_likelihood_ratio(restricted)
    method = method or ("profile" if obstacle else "lr")
    method = one_of("method", method, ("lr", "profile", "wald"))
    if method == "lr":
        if obstacle:
            raise ValueError(f"There is no likelihood ratio test: {obstacle}. Leave method out.")
        free = [fit.shape_estimated and not is_flat(fit) for fit in (full, restricted)]
        if (df := extra + free[0] - free[1]) < 1:
            raise DataError("The two models are the same, so there is nothing to test.")
        statistic = max(2 * (measures(full).loglike - measures(restricted).loglike), 0.0)
        pvalue = float(stats.chi2.sf(statistic, df))
        return HypothesisTest("Likelihood ratio test", _NULL, statistic, df, pvalue)
    if frees_shape or not extra:
        raise DataError("A Wald test compares terms alone; to test a shape, use shape_test(xi).")
    layout = full.estimate.layout
    design = full.in_memory("A test of nested models").part.x
    rows = slice(None) if layout.separation is None else layout.separation.side(design) == 0
    matrix = _restriction(layout.basis.apply(design[rows]), z[rows])
    if len(matrix) != extra:
        raise DataError(
            "An added term separates the outcomes, so there is no Wald test. Use the likelihood "
            "ratio, or fit with bias_reduction=True."
        )
    return _wald_test(full, matrix, profiled=method == "profile")
