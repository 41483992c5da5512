"""Tests of a smaller model against a larger one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from .._common.arguments import one_of
from .._common.arrays import Array, gram
from .._common.errors import DataError
from .._common.threads import numerics
from .._common.words import listing
from .._formula.design import Design
from .covariances.effective import effective_units
from .covariances.scores import weight_moments
from .criteria import log_likelihood, withheld
from .fit import Fit
from .hypotheses import row_identity
from .joint_tests import (
    ONE_CLUSTER,
    SINGULAR,
    TOO_FEW_CLUSTERS,
    HypothesisTest,
    Reference,
    joint_test,
    ratio_test,
)
from .likelihood import has_profile_likelihood, likelihood_ratio
from .random_tests import random_gains, random_term_test
from .smooth_tests import root_of_squares, smooth_test

_NULL = "the restricted model holds"
#: A smaller entry in a restriction of length 1 is rounding.
_ROUNDING = 1e-7


def _aligned_design(full: Fit, restricted: Fit) -> tuple[Array, Array]:
    large, small = (fit.in_memory("A test of nested models") for fit in (full, restricted))
    if row_identity(full) != row_identity(restricted) or not (
        large.source.index.equals(small.source.index)
    ):
        raise DataError(
            f"The two fits must have the same rows in the same order, but differ "
            f"({full.metadata.rows:,} and {restricted.metadata.rows:,} rows). Drop "
            "incomplete rows first."
        )
    for role in ("offset", "exposure"):
        if not np.array_equal(getattr(large.encoded, role), getattr(small.encoded, role)):
            raise DataError(f"The two fits must have the same {role}.")
    pairs = ((full, large), (restricted, small))
    x, z = (fit.estimate.layout.full_basis.apply(sample.encoded.x) for fit, sample in pairs)
    return np.asarray(x), np.asarray(z)


def _require_same(full: Fit, restricted: Fit, what: str, labels: Callable[[Design], Any]) -> None:
    first, second = (set(labels(fit.metadata.design)) for fit in (full, restricted))
    if first != second:
        raise DataError(
            f"The two fits must have the same {what}, but differ in "
            f"{listing(sorted(first ^ second))}. To compare such models, use select."
        )


def _absorbed_labels(design: Design) -> list[str]:
    return [grouping.label for grouping in design.groupings if not grouping.random]


def _restriction(x: Array, z: Array) -> Array:
    """Return R such that R b = 0 just when x b lies in the span of z."""
    lengths = np.linalg.norm(x, axis=0)
    z = z[:, z.any(axis=0)]
    if not z.size:  # absorbed effects are all that the smaller model has
        return np.diag(lengths)
    z = z / np.linalg.norm(z, axis=0)
    weights = np.linalg.lstsq(x / lengths, z, rcond=None)[0]
    if np.linalg.norm(x / lengths @ weights - z, axis=0).max() > 1e-6:
        raise DataError(
            "The models are not nested: the restricted one has a term that the other cannot "
            "express. Call nested_test on the larger model."
        )
    return linalg.null_space(weights.T, rcond=1e-9).T * lengths


def _require_withheld_in_both(full: Fit, z: Array) -> None:
    """A withheld column may be a control. It is tested if it lies outside the span of z."""
    if not full.withheld:
        return
    x = np.asarray(full.in_memory("A test of nested models").encoded.x)[:, list(full.withheld)]
    # Smooths are centred, and the units' fixed effects hold the constant that this takes.
    z = np.column_stack([np.ones(len(z)), z[:, z.any(axis=0)]])
    z = z / np.linalg.norm(z, axis=0)
    left = x - z @ np.linalg.lstsq(z, x, rcond=None)[0]
    if (np.linalg.norm(left, axis=0) > 1e-6 * np.linalg.norm(x, axis=0)).any():
        raise DataError(ONE_CLUSTER)


def _no_likelihood_ratio(fit: Fit) -> str | None:
    if fit.choice.dependent:
        return "the rows are dependent"
    if fit.settings.bias_reduction or fit.settings.xi_criterion or fit.estimate.shape_from_twin:
        return "the fit does not maximise the plain likelihood"
    if fit.metadata.design.smooths:
        return "the fit has smooths, which are penalised"
    metadata = fit.metadata
    if metadata.weighted:
        (moments,) = fit.rows.sum(lambda block: (weight_moments(block),))
        if np.allclose(moments[0], moments[1:], rtol=1e-12):  # every weight is one
            metadata = replace(metadata, extras={}, prevalence=None)
    return withheld(metadata, fit.settings, "aic")


def _hotelling(fit: Fit, matrix: Array) -> Reference | None:
    """Return Hotelling's T-squared on the effective count, for a plain clustered covariance."""
    method, df = fit.choice.spec.method, len(matrix)
    if not method.clustered or method.jackknife:
        return None
    if df >= (clusters := min(fit.sandwich.units)):
        raise DataError(TOO_FEW_CLUSTERS.format(clusters, df))
    if not fit.choice.keywords.get("df_correction", True):
        return None
    count = effective_units(fit.problem, fit.estimator, fit.beta, fit.choice.spec, matrix)
    # The count is itself noisy, and F on under 3 degrees of freedom would accept anything.
    count = min(max(count, df + 2), clusters - 1)
    return Reference(df * count / (count - df + 1), df, count - df + 1)


def _wald_test(fit: Fit, matrix: Array, few_clusters: bool) -> HypothesisTest:
    reference = _hotelling(fit, matrix) if few_clusters else None
    by_column = matrix @ np.linalg.pinv(fit.estimate.layout.basis.matrix)
    by_column[np.abs(by_column) < 1e-7 * np.abs(by_column).max(axis=1, keepdims=True)] = 0.0
    if fit.untestable(by_column).any():
        raise DataError(ONE_CLUSTER)
    test = joint_test(fit, lambda known: (matrix @ known.beta, matrix), _NULL, reference)
    if np.isnan(test.statistic):
        raise DataError(SINGULAR)
    return test


def _working_restriction(full: Fit, z: Array) -> Array:
    """Return the restrictions in the working basis, on the rows that separation has left."""
    layout = full.estimate.layout
    encoded = full.in_memory("A test of nested models").encoded
    rows = slice(None) if layout.is_complete else np.abs(layout.side(encoded)) != 1
    return _restriction(np.asarray(layout.basis.apply(encoded.x[rows])), z[rows])


def _added_smooths(full: Fit, restricted: Fit) -> list[int]:
    """Return the places of the smooths that only the larger fit has. The others must be alike."""
    smooths = full.metadata.design.smooths
    larger = {smooth.label: smooth for smooth in smooths}
    for smooth in restricted.metadata.design.smooths:
        if (own := larger.pop(smooth.label, None)) is None:
            raise DataError(
                f"The models are not nested: only the restricted one has {smooth.label}. Call "
                "nested_test on a model that has all its smooths, as s(x) + s(z) + te(x, z) has "
                "those of s(x) + s(z)."
            )
        if (own.k, len(own.penalised)) != (smooth.k, len(smooth.penalised)):
            raise DataError(
                f"The two fits give {smooth.label} different bases, which no test compares. Give "
                "it the same k and bs in both, or use select."
            )
    return [j for j, smooth in enumerate(smooths) if smooth.label in larger]


def _test_of_smooths(full: Fit, added: list[int], z: Array) -> HypothesisTest:
    """Test that the `added` smooths do not bend, and that what is left lies in the span of z."""
    layout = full.estimate.layout
    if len(layout.basis.kept) < len(layout.full_basis.kept):
        columns = [j for place in added for j in full.metadata.design.smooths[place].columns]
        if not layout.estimable[np.intersect1d(columns, layout.full_basis.kept)].all():
            raise DataError("An added smooth separates the outcomes, so there is no test.")
    encoded, kept = full.in_memory("A test of nested models").encoded, layout.basis.kept
    rows = slice(None) if layout.is_complete else np.abs(layout.side(encoded)) != 1
    x, z = np.asarray(encoded.x[rows])[:, kept], z[rows]
    bends = np.isin(kept, [column for j in added for column in layout.smooths[j].columns])
    # A smooth's line is centred, and absorbed effects hold the constant that this takes.
    constant = np.ones((len(x), 0 if layout.absorbed is None else 1))
    try:
        lines = _restriction(np.hstack([constant, x[:, ~bends]]), np.hstack([constant, z]))
    except DataError:
        raise DataError(
            "The models are not nested: the restricted one has a term that the other cannot "
            "express. A smooth stands in only for a straight line, so keep any other term, such "
            "as a square, in both."
        ) from None
    # With the columns scaled to length 1, the tested directions are orthonormal.
    lengths = np.linalg.norm(x, axis=0)
    tested = np.zeros((len(lines), len(kept)))
    tested[:, ~bends] = lines[:, constant.shape[1] :] / lengths[~bends]
    tested = np.vstack([tested, np.eye(len(kept))[bends]])
    root = root_of_squares(gram(x / lengths @ tested.T, encoded.weights[rows]))
    by_column = np.zeros((len(lines), len(layout.estimable)))
    by_column[:, kept] = np.where(np.abs(tested[: len(lines)]) > _ROUNDING, tested[: len(lines)], 0)
    if full.untestable(by_column).any():
        raise DataError(ONE_CLUSTER)
    values = root @ (tested * lengths) @ layout.basis.matrix[kept]
    test = smooth_test(full, added, values, len(lines), _NULL)
    if np.isnan(test.pvalue):
        labels = listing(full.metadata.design.smooths[j].label for j in added)
        raise DataError(
            f"There is no test of {labels}: other terms explain it, as the dummies of its own "
            "variable do, or the clusters are too few for its covariance."
        )
    return test


@numerics()
def nested_test(full: Fit, restricted: Fit, method: str | None) -> HypothesisTest:
    """Test smooths by `smooth_test`, random terms by `random_term_test`, and all else here."""
    x, z = _aligned_design(full, restricted)
    _require_same(full, restricted, "absorbed factors", _absorbed_labels)
    added = _added_smooths(full, restricted)
    extra = 0 if added else len(_restriction(x, z))
    _require_withheld_in_both(full, z)
    links = [(fit.label, fit.settings.distribution) for fit in (full, restricted)]
    frees_shape = full.shape_estimated and not restricted.shape_estimated
    if links[0] != links[1] and not (frees_shape and full.label == restricted.label):
        raise DataError("Nested models must share their estimator and their link.")
    if not (full.estimate.solution.converged and restricted.estimate.solution.converged):
        raise DataError("One of the two fits did not converge, so there is no test.")
    gains = random_gains(full, restricted)
    if added:
        if gains or frees_shape:
            raise DataError(
                "A smooth cannot be tested together with a random term or the shape. Fit a model "
                "between the two, and test one step at a time."
            )
        if method is not None:
            raise ValueError(
                "A smooth has one test, which allows for its penalty. Leave method out."
            )
        return _test_of_smooths(full, added, z)
    if gains:
        if method not in (None, "lr"):
            raise ValueError("A random term has only a likelihood ratio test. Leave method out.")
        return random_term_test(full, restricted, gains, extra + frees_shape)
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
        matrix = (
            _working_restriction(full, z) if full.choice.by_row or full.sandwich.shares else None
        )
        return ratio_test(full, "Likelihood ratio test", _NULL, statistic, df, matrix)
    if frees_shape or not extra:
        raise DataError("A Wald test compares terms alone; to test a shape, use shape_test(xi).")
    matrix = _working_restriction(full, z)
    if len(matrix) != extra:
        raise DataError(
            "An added term separates the outcomes, so there is no Wald test. Use the likelihood "
            "ratio, or fit with bias_reduction=True."
        )
    if method == "lr":
        statistic = likelihood_ratio(full, matrix, np.zeros(extra)) * full.choice.spec.dispersion
        return ratio_test(full, "Penalised likelihood ratio test", _NULL, statistic, extra)
    return _wald_test(full, matrix, few_clusters=method == "profile")
