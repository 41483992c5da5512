"""Errors and intervals where the coefficients use up some of a random term's few groups."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from gevglm import FenchelYoung, MaximumLikelihood

pytestmark = pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")


def logit(formula, data, **options):
    return MaximumLikelihood.from_formula(formula, data, link="logit").fit(**options)


def full_groups(groups, trials=200_000):
    """Counts so large that each group's log-odds are as good as observed: a linear model."""
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(groups), 4)
    log_odds = rng.normal(0, 0.5, groups)
    events = np.round(trials * stats.logistic.cdf(log_odds))[g]
    data = pd.DataFrame({"g": g, "top": g // 3, "k": events, "f": trials - events})
    # One treatment has a single group.
    return data.assign(kind=np.where(g == 0, "c", np.where(g % 2, "a", "b"))), log_odds


def test_well_filled_groups_get_the_linear_models_t_f_and_chi_squared():
    data, log_odds = full_groups(9)
    linear = smf.ols("t ~ kind", data.drop_duplicates("g").assign(t=log_odds)).fit()
    results = logit("k + f ~ kind + (1 | g)", data)
    assert_allclose(results.coefficients().df, linear.df_resid, rtol=0.01)
    by_model = np.sqrt(results._fit.in_design_columns(results._fit.sandwich.model).diagonal())
    assert_allclose(by_model, linear.bse, rtol=0.01)
    assert (results.bse > by_model * (1 - 1e-9)).all()
    joint = results.wald_test(np.eye(3)[1:])
    assert_allclose(joint.df_denom, linear.df_resid, rtol=0.03)
    limits = np.sqrt(linear.ssr / stats.chi2.ppf([0.975, 0.025], linear.df_resid))
    assert_allclose(results.random_sd.iloc[0][["lower", "upper"]], limits, rtol=0.01)


def test_absorbed_effects_use_up_the_groups_that_nest_in_them():
    data, log_odds = full_groups(30)
    data["x"] = np.tile([0, 1], len(data) // 2)
    squares = np.sum(np.var(log_odds.reshape(10, 3), axis=1) * 3)
    limits = np.sqrt(squares / stats.chi2.ppf([0.975, 0.025], 20))
    sd = logit("k + f ~ x + (1 | g) | top", data).random_sd.iloc[0]
    assert_allclose(sd[["lower", "upper"]], limits, rtol=0.02)


def test_the_errors_are_near_those_of_restricted_likelihood(portal):
    """The values are from glmmTMB 1.1.5 with REML = TRUE."""
    data = portal[portal["plot"] <= 12].assign(decade=(portal.year - 1990) / 10)
    results = logit("woodrat ~ plot_type + decade + (1 | plot)", data)
    by_model = np.sqrt(results._fit.in_design_columns(results._fit.sandwich.model).diagonal())
    assert_allclose(by_model, [0.7328, 1.7801, 1.2135, 1.7927, 1.3650, 0.0756], rtol=0.02)


def test_fenchel_young_has_the_same_degrees_of_freedom():
    data, _ = full_groups(9, trials=2000)
    results = FenchelYoung.from_formula("k + f ~ kind + (1 | g)", data, xi=0.2).fit()
    assert_allclose(results.coefficients().df, 6, rtol=0.05)


def test_a_likelihood_ratio_between_groups_has_the_p_value_of_the_analysis_of_variance():
    counts, log_odds = full_groups(9, trials=5000)
    by_group = counts.drop_duplicates("g").assign(t=log_odds)
    data = counts.melt(["g", "kind"], ["k", "f"], value_name="n").eval("y = variable == 'k'")
    full, restricted = (
        MaximumLikelihood.from_formula(own, data, link="logit", freq_weights="n").fit()
        for own in ("y ~ kind + (1 | g)", "y ~ 1 + (1 | g)")
    )
    test = full.nested_test(restricted)
    assert_allclose(test.statistic, 2 * (full.llf - restricted.llf))
    assert_allclose(test.pvalue, smf.ols("t ~ kind", by_group).fit().f_pvalue, rtol=0.02)
