"""Tests of a smaller model against a larger one."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, stats

from .._common.arguments import one_of
from .._common.arrays import Array, eigenvalues_exceed
from .._common.errors import DataError
from .._common.threads import numerics
from .._common.words import listing
from .._tuning.estimate import Estimate
from .covariances.sandwich import effective_units, weight_moments
from .criteria import log_likelihood, withheld
from .fit import Fit
from .hypotheses import HypothesisTest, row_identity
from .likelihood import has_profile_likelihood, likelihood_ratio
from .over_shapes import trace
from .wald import TOO_FEW_CLUSTERS, check_semidefinite, jackknife_count, joint_test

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
    for name, role in (("offset", "offset"), ("effort", "exposure")):
        if not np.array_equal(getattr(large.part, name), getattr(small.part, name)):
            raise DataError(f"The two fits must have the same {role}.")
    terms = [
        {smooth.label for smooth in d.smooths} | {grouping.label for grouping in d.groupings}
        for d in (large.about.design, small.about.design)
    ]
    if terms[0] != terms[1]:
        raise DataError(
            f"The two fits must have the same smooths and group effects, but differ in "
            f"{listing(sorted(terms[0] ^ terms[1]))}. Such a term has no whole number of "
            "restrictions, or too many for a test: see `smooths` and `random_sd`, or use select."
        )
    pairs = ((full, large), (restricted, small))
    x, z = (fit.estimate.layout.full_basis.apply(sample.part.x) for fit, sample in pairs)
    return np.asarray(x), np.asarray(z)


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
    if fit.about.design.smooths:
        return "the fit has smooths, which are penalised"
    about = fit.about
    if about.weighted:
        (moments,) = fit.rows.sum(lambda block: (weight_moments(block),))
        if np.allclose(moments[0], moments[1:], rtol=1e-12):  # every weight is one
            about = replace(about, extras={}, prevalence=None)
    return withheld(about, fit.settings, "aic")


def _clusters(fit: Fit) -> float:
    """Count the clusters or dyad members; a lagged or spatial sum does not rest on a count."""
    return min(fit.sandwich.units) if fit.choice.recipe.method.clustered else np.inf


def _reference(fit: Fit, matrix: Array, df: int, counted: bool) -> tuple[Any, float | None]:
    """Return the Wald statistic's distribution, and its second degrees of freedom if it is an F."""
    count = None
    if fit.sandwich.moves:
        count = jackknife_count(fit, matrix)
    elif counted and _clusters(fit) < np.inf and fit.choice.keywords.get("df_correction", True):
        count = effective_units(fit.problem, fit.estimator, fit.beta, fit.choice.recipe, matrix)
        # The count is itself noisy, and F on under 3 degrees of freedom would accept anything.
        count = min(max(count, df + 2), _clusters(fit) - 1)
    if count is not None:
        left = count - df + 1
        return stats.f(df, left, scale=df * count / left), left  # Hotelling's T-squared
    if fit.use_t:
        return stats.f(df, fit.df_inference, scale=df), fit.df_inference
    return stats.chi2(df), None


def _check_testable(fit: Fit, covariance: Array) -> None:
    check_semidefinite(covariance)
    if (df := len(covariance)) >= (clusters := _clusters(fit)):
        raise DataError(TOO_FEW_CLUSTERS.format(clusters, df))
    if not eigenvalues_exceed(covariance, 1e-12):
        raise DataError(
            "The added terms have a singular covariance, so there is no test. Their scores may "
            "cancel, as those of fixed effects for the clusters themselves do."
        )


def _wald_test(fit: Fit, matrix: Array, profiled: bool) -> HypothesisTest:
    covariance = matrix @ fit.sandwich.given_shape @ matrix.T
    if profiled:
        _check_testable(fit, covariance)
    test = joint_test(fit, matrix, matrix @ fit.beta, covariance, use_f=False)
    df, statistic = int(test.df_denom), float(test.statistic)
    reference, df_denom = _reference(fit, matrix, df, counted=profiled)
    if not (profiled and fit.shape_estimated):
        pvalue = float(reference.sf(statistic))
        return HypothesisTest("Wald test", _NULL, statistic, df, pvalue, df_denom)

    def uncorrelated(found: Estimate, covariance: Array) -> tuple[Array, Array]:
        covariance = matrix @ covariance @ matrix.T
        if not eigenvalues_exceed(covariance, 1e-12):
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


def _ratio_test(fit: Fit, kind: str, statistic: float, df: int) -> HypothesisTest:
    """An estimated dispersion makes it an F test, as in R's ``anova``."""
    left = fit.df_inference if fit.choice.recipe.method.dispersed else None
    reference = stats.chi2(df) if left is None else stats.f(df, left, scale=df)
    pvalue = float(reference.sf(statistic))
    return HypothesisTest(f"{kind} ratio test", _NULL, statistic, df, pvalue, left)


@numerics()
def nested_test(full: Fit, restricted: Fit, method: str | None) -> HypothesisTest:
    x, z = _aligned_design(full, restricted)
    extra = len(_restriction(x, z))
    links = [(fit.label, fit.settings.distribution) for fit in (full, restricted)]
    frees_shape = full.shape_estimated and not restricted.shape_estimated
    if links[0] != links[1] and not (frees_shape and full.label == restricted.label):
        raise DataError("Nested models must share their estimator and their link.")
    if not (full.estimate.solution.converged and restricted.estimate.solution.converged):
        raise DataError("One of the two fits did not converge, so there is no test.")
    obstacle = _no_likelihood_ratio(full) or _no_likelihood_ratio(restricted)
    penalised = full.settings.bias_reduction and has_profile_likelihood(full)
    method = method or ("profile" if obstacle and not penalised else "lr")
    method = one_of("method", method, ("lr", "profile", "wald"))
    if method == "lr" and not penalised:
        if obstacle:
            raise ValueError(f"There is no likelihood ratio test: {obstacle}. Leave method out.")
        if (df := extra + full.free_shape - restricted.free_shape) < 1:
            raise DataError("The two models are the same, so there is nothing to test.")
        statistic = max(2 * (log_likelihood(full) - log_likelihood(restricted)), 0.0)
        return _ratio_test(full, "Likelihood", statistic / full.choice.recipe.dispersion, df)
    if frees_shape or not extra:
        raise DataError("A Wald test compares terms alone; to test a shape, use shape_test(xi).")
    layout = full.estimate.layout
    part = full.in_memory("A test of nested models").part
    rows = slice(None) if layout.is_complete else np.abs(layout.side(part)) != 1
    matrix = _restriction(np.asarray(layout.basis.apply(part.x[rows])), z[rows])
    if len(matrix) != extra:
        raise DataError(
            "An added term separates the outcomes, so there is no Wald test. Use the likelihood "
            "ratio, or fit with bias_reduction=True."
        )
    if method == "lr":
        statistic = likelihood_ratio(full, matrix, np.zeros(extra))
        return _ratio_test(full, "Penalised likelihood", statistic, extra)
    return _wald_test(full, matrix, profiled=method == "profile")
