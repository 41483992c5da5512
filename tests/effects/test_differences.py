"""Tests and limits for a difference of two risks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

from gevglm import FenchelYoung, MaximumLikelihood, pool

CHANGE = {"exposed": (0, 1)}


def two_groups(events, rows):
    return pd.DataFrame(
        {
            "exposed": np.repeat([0, 1], rows),
            "y": np.concatenate([np.arange(n) < k for k, n in zip(events, rows, strict=True)]),
        }
    )


def logit(data):
    return MaximumLikelihood.from_formula("y ~ exposed", data, link="logit").fit()


def test_too_few_events_by_chance_are_no_clear_fall():
    data = two_groups([100, 2], [2000, 120])
    fit = logit(data)
    found = fit.first_difference(CHANGE).iloc[0]
    assert stats.fisher_exact(pd.crosstab(data.exposed, data.y)).pvalue > 0.1
    assert found.estimate + 1.96 * found.std_err < 0 < found.upper
    assert found.pvalue == pytest.approx(fit.pvalues["exposed"])


@pytest.mark.parametrize("alpha", [0.05, 0.2])
def test_the_limits_are_the_extremes_over_the_coefficients_wald_region(alpha):
    fit = logit(two_groups([100, 6], [2000, 150]))
    root = np.linalg.cholesky(fit.cov_params()) * stats.norm.isf(alpha / 2)

    def change(angle):
        intercept, slope = fit.params + root @ [np.cos(angle), np.sin(angle)]
        return expit(intercept + slope) - expit(intercept)

    lower = optimize.minimize_scalar(change, bounds=(np.pi, 2 * np.pi)).fun
    upper = -optimize.minimize_scalar(lambda angle: -change(angle), bounds=(0, np.pi)).fun
    found = fit.first_difference(CHANGE, alpha=alpha).iloc[0]
    assert_allclose([found.lower, found.upper], [lower, upper], rtol=1e-3)


def test_with_many_events_they_are_the_delta_methods():
    found = logit(two_groups([4000, 5000], [20000, 20000])).first_difference(CHANGE).iloc[0]
    reach = np.array([found.estimate - found.lower, found.upper - found.estimate])
    assert_allclose(reach, 1.96 * found.std_err, rtol=0.01)


@pytest.mark.parametrize("model", [MaximumLikelihood, FenchelYoung])
def test_under_an_estimated_shape_a_limit_is_zero_at_the_level_of_the_p_value(model, panel):
    fit = model.from_formula("y ~ x + kind", panel).fit()
    for label, row in fit.marginal_effects("kind").iterrows():
        below, above = (
            fit.marginal_effects("kind", alpha=factor * row.pvalue).loc[label]
            for factor in (0.9, 1.1)
        )
        assert below.lower < 0 < below.upper
        assert above.lower * above.upper > 0


def test_a_pairwise_difference_of_risks_is_the_first_difference():
    fit = logit(two_groups([100, 2], [2000, 120]))
    assert_allclose(fit.pairwise("exposed", scale="risk"), fit.first_difference(CHANGE))


@pytest.mark.filterwarnings("ignore:All 3 fits are the same")
@pytest.mark.parametrize("alpha", [0.05, 0.2])
def test_pooling_keeps_the_test_and_the_limits_of_a_single_fit(alpha):
    fit = logit(two_groups([100, 2], [2000, 120]))
    single = fit.first_difference(CHANGE, alpha=alpha)
    pooled = pool([fit] * 3).first_difference(CHANGE, alpha=alpha)
    assert_allclose(pooled[single.columns], single, rtol=5e-3)
