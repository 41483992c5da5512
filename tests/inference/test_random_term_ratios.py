"""Tests of random terms with few groups, against the linear model that they come from."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gevglm import MaximumLikelihood
from gevglm._inference.few_groups import FewGroups

DRAWS = 40_000


def squares_and_products(groups, coefficients, sds):
    """Return those of the groups' means, once some covariates are fitted."""
    rng = np.random.default_rng(0)
    means, x = (
        rng.normal(size=(DRAWS, groups, len(sds))) * sds,
        rng.normal(size=(groups, coefficients)),
    )
    residuals = means - x @ np.linalg.pinv(x) @ means
    return residuals.transpose(0, 2, 1) @ residuals


def assert_size(pvalue, ratios):
    for level in (0.01, 0.05, 0.1):
        assert_allclose(pvalue(np.quantile(ratios, 1 - level)), level, rtol=0.1)


@pytest.mark.parametrize(("groups", "coefficients"), [(5, 1), (20, 5)])
@pytest.mark.parametrize("earlier", [0, 1, 2])
def test_the_ratio_of_one_effect(groups, coefficients, earlier):
    # The noise has a variance of 1, so a fitted covariance has no eigenvalue below that.
    def deviance(products):
        sizes = np.linalg.eigvalsh(products) / groups
        fitted = np.maximum(sizes, 1.0)
        return groups * np.sum(np.log(fitted) + sizes / fitted, axis=1)

    products = squares_and_products(groups, coefficients, [1e3] * earlier + [1.0])
    ratios = deviance(products[:, :-1, :-1]) + products[:, -1, -1] - deviance(products)
    assert_size(FewGroups(groups, groups - coefficients, earlier).pvalue_of_effect, ratios)


def test_the_ratio_of_an_effect_over_smaller_groups():
    means = np.random.default_rng(0).normal(size=(DRAWS, 8, 2))
    between, within = 2 * means.mean(axis=2).var(axis=1), 2 * means.var(axis=2).mean(axis=1)
    ratios = 16 * np.log(means.var(axis=(1, 2))) - 8 * np.log(between * within)
    assert_size(FewGroups(8, 7, 0, 8).pvalue_of_effect, ratios * (between > within))


@pytest.mark.parametrize(("groups", "coefficients"), [(8, 1), (20, 5)])
def test_the_ratio_of_a_correlation(groups, coefficients):
    products = squares_and_products(groups, coefficients, [3.0, 2.0])
    ratios = -groups * np.log1p(-(products[:, 0, 1] ** 2) / products[:, 0, 0] / products[:, 1, 1])
    factor = FewGroups(groups, groups - coefficients, 1).bartlett_factor
    assert_size(lambda ratio: stats.chi2.sf(factor * ratio, 1), ratios)


@pytest.mark.parametrize("ratio", [0.002, 3.0, 40.0])
def test_many_groups_give_the_mixture(ratio):
    tails = [0.0, *stats.chi2.sf(ratio, [1, 2])]
    for k in (0, 1):
        found = FewGroups(1e6, 1e6 - 1, k, 1e10).pvalue_of_effect(ratio)
        assert_allclose(found, (tails[k] + tails[k + 1]) / 2, rtol=0.01)


def test_a_huge_ratio_has_a_p_value_of_zero():
    found = [FewGroups(5, 4, k, n).pvalue_of_effect(1e5) for k in (0, 1) for n in (5, 1e8)]
    assert found == [0] * 4


def test_the_default_test_counts_the_groups_and_what_the_coefficients_use_up():
    rng = np.random.default_rng(3)
    g, x = np.repeat(np.arange(10), 200), rng.normal(size=2000)
    data = pd.DataFrame({"g": g, "x": x, "trait": rng.normal(size=10)[g]})
    data["y"] = rng.logistic(size=2000) < rng.normal(0, 0.4, 10)[g] + rng.normal(0, 0.4, 10)[g] * x

    def test(larger, smaller):
        full, restricted = (
            MaximumLikelihood.from_formula(f"y ~ x * trait{own}", data, link="logit").fit()
            for own in (larger, smaller)
        )
        return full.nested_test(restricted)

    found = test(" + (1 | g)", "")
    assert "10 effective groups" in found.method
    assert_allclose(found.pvalue, FewGroups(10, 8, 0).pvalue_of_effect(found.statistic), rtol=0.05)
    found = test(" + (x | g)", " + (1 | g)")
    assert_allclose(found.pvalue, FewGroups(10, 8, 1).pvalue_of_effect(found.statistic), rtol=0.05)
    found = test(" + (x | g)", " + (x || g)")
    assert_allclose(found.pvalue, stats.chi2.sf(found.statistic * 6.5 / 10, 1), rtol=0.01)
    data["half"] = np.arange(2000) // 100
    found = test(" + (1 | g / half)", " + (1 | half)")
    expected = FewGroups(10, 8, 0, 10).pvalue_of_effect(found.statistic)
    assert_allclose(found.pvalue, expected, rtol=0.05)
