"""Tests of nested models, against their definitions and brute force."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import gevglm
from by_definition import CLUSTERED, DATA, Y, both, cdf, close, fit
from gevglm import FenchelYoung, MaximumLikelihood

TWO_MORE = "y ~ x + d + z + I(z**2)"
BINOMIAL = {"cov_type": "nonrobust"}
SQUARE = "y ~ x + d + I(x**2)"


def wald(results, last):
    results = results.given_xi()
    gaps = results.params.to_numpy()[-last:]
    return gaps @ np.linalg.solve(results.cov_params().to_numpy()[-last:, -last:], gaps)


def hotelling(statistic, df, count):
    return stats.f.sf(statistic * (count - df + 1) / (df * count), df, count - df + 1)


def test_nested_likelihood_ratio_matches_statsmodels():
    formulas = ("y ~ x + d + z", "y ~ I(x + z)")
    large, small = (fit(MaximumLikelihood, 0.0, formula) for formula in formulas)
    family = sm.families.Binomial(sm.families.links.LogLog())
    first, second = (smf.glm(formula, DATA, family=family).fit().llf for formula in formulas)
    test = large.nested_test(small)
    assert (test.method, test.df) == ("Likelihood ratio test", 2)
    close(test.statistic, 2 * (first - second))
    close(test.pvalue, stats.chi2.sf(2 * (first - second), 2), 1e-4)
    assert fit(MaximumLikelihood, None, formulas[0]).nested_test(small).df == 3


@both
@pytest.mark.parametrize("use_t", [False, True])
def test_nested_wald_test_under_clusters(model, use_t):
    large = fit(model, -0.2, "y ~ x + d + z + I(z**2)", use_t=use_t, **CLUSTERED)
    test = large.nested_test(fit(model, -0.2), "wald")
    gaps = large.params.to_numpy()[3:]
    statistic = gaps @ np.linalg.solve(large.cov_params().to_numpy()[3:, 3:], gaps)
    assert (test.method, test.df) == ("Wald test", 2)
    close(test.statistic, statistic)
    close(test.pvalue, stats.f.sf(statistic / 2, 2, 59) if use_t else stats.chi2.sf(statistic, 2))


@pytest.mark.parametrize("dyadic", [False, True])
def test_the_default_counts_the_clusters_that_carry_the_added_terms(dyadic):
    data = DATA.assign(partner=60 + DATA["a"])
    groups = ["unit", "partner"] if dyadic else ["unit"]
    options = {"cov_type": "dyadic", "cov_kwds": {"groups": groups}} if dyadic else CLUSTERED
    large = fit(FenchelYoung, -0.2, TWO_MORE, data, **options)
    x = large.model.exog
    t = x @ large.params.to_numpy()
    information = x.T @ (x * stats.genextreme.pdf(t, 0.2)[:, None])
    moves = np.linalg.solve(information, x.T * (Y - cdf(t, -0.2)))[3:].T
    members = sum(np.eye(90)[data[name]] for name in groups)
    sums, pairs = members.T @ moves, members @ members.T > 0
    shares = (np.linalg.qr(sums)[0] ** 2).sum(axis=1)
    size = min(np.trace(np.linalg.solve(sums.T @ sums, moves.T @ pairs @ moves)), 2)
    count = size**2 / (shares @ shares)
    assert 4 < count < 59  # so that neither bound is at work
    test = large.nested_test(fit(FenchelYoung, -0.2))
    close([test.statistic, test.df_denom], [wald(large, 2) * (count - 1) / count, count - 1])
    close(test.pvalue, hotelling(wald(large, 2), 2, count))
    assert f"from F on 2 and {count - 1:.1f} degrees of freedom" in str(test)


@pytest.mark.parametrize(
    ("cov_type", "keywords", "count"),
    [
        ("cluster", {"groups": DATA["unit"] % 4}, 3),
        ("cluster", {"groups": np.where(DATA["unit"] < 57, DATA["unit"] % 2, DATA.index)}, 4),
        ("hac-panel", {"groups": "unit", "maxlags": 2}, None),
        ("cluster", {"groups": "unit", "df_correction": False}, None),
        ("conley", {"coords": ["lat", "lon"], "cutoff": 200}, None),
        ("HC0", {}, None),
    ],
)
@pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")
def test_the_count_has_bounds_and_needs_clusters(cov_type, keywords, count):
    large = fit(FenchelYoung, -0.2, TWO_MORE, cov_type=cov_type, cov_kwds=keywords)
    test, statistic = large.nested_test(fit(FenchelYoung, -0.2)), wald(large, 2)
    close(test.pvalue, hotelling(statistic, 2, count) if count else stats.chi2.sf(statistic, 2))


def misleading_rows():
    """Rows under the log-log link, in which a square that is not in the truth seems to matter."""
    random = np.random.default_rng(28)
    x, d = random.normal(size=4000), random.integers(2, size=4000)
    y = random.random(4000) < cdf(-1.25 + 0.23 * x + 0.14 * d, 0.0)
    return pd.DataFrame({"y": y, "x": x, "d": d, "z": random.normal(size=4000), "unit": x // 0.05})


@both
@pytest.mark.parametrize("options", [{}, CLUSTERED, {"bias_reduction": True}, {"ridge": 2.0}])
@pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")
def test_the_profile_test_takes_the_shape_that_suits_the_null_best(model, options):
    formula, data = "y ~ x + d + z + I(x**2)", misleading_rows()
    large = fit(model, None, formula, data, **options)
    test = large.nested_test(fit(model, data=data, **options), "profile")
    table = large.profile.table
    given = [wald(fit(model, xi, formula, data, **options), 2) for xi in table["xi"]]
    if options == CLUSTERED:
        fixed = (fit(model, large.xi, terms, data, **options) for terms in (formula, "y ~ x + d"))
        count = gevglm.Results.nested_test(*fixed).df_denom + 1
        given = stats.chi2.isf(hotelling(np.array(given), 2, count), 2)
    own = table["statistic"] - table.set_index("xi").loc[large.xi, "statistic"]
    least = min(np.maximum(own, 0) + given)
    assert (test.method, test.df) == ("Profile Wald test", 2)
    # The test fits the shapes of the grid, and interpolates the table's others.
    on_grid = min((np.maximum(own, 0) + given)[(table["xi"] % 0.25 == 0) | (own == 0)])
    assert 0.98 * least < stats.chi2.isf(test.pvalue, 2) < min(1.0001 * on_grid, 1.001 * least)
    assert least < 0.7 * wald(large, 2)


@both
def test_a_square_that_only_offsets_the_shape_is_not_significant(model):
    data = misleading_rows()
    large = fit(model, None, SQUARE, data)
    assert large.given_xi().pvalues.iloc[-1] < 0.01
    test = large.nested_test(fit(model, data=data), "profile")
    assert test.pvalue > 0.05
    limits = large.conf_int(test.pvalue, method="profile").iloc[-1]
    assert limits.abs().min() < 0.005 * np.ptp(limits)
    close(large.wald_test("I(x ** 2) = 0").pvalue, test.pvalue, 1e-3)
    large.remove_data()
    for scale in ("link", "log-odds"):
        assert large.coefficients(scale)["pvalue"].iloc[-1] > 0.05
    close(large.pvalues.iloc[-1], test.pvalue, 1e-3)


@pytest.mark.parametrize("events", [(10, 40, 40, 110), (10, 40, 40, 390)])
def test_an_interaction_in_a_saturated_model_must_hold_at_every_shape(events):
    cells = pd.DataFrame({"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "y": events})
    data = cells.assign(n=400 - cells["y"])
    large, small = (fit(FenchelYoung, None, f"y + n ~ a {op} b", data, **BINOMIAL) for op in "*+")
    shapes = np.linspace(-1.5, 1.5, 121)
    given = [wald(fit(FenchelYoung, xi, "y + n ~ a * b", data, **BINOMIAL), 1) for xi in shapes]
    np.testing.assert_allclose(large.nested_test(small).statistic, min(given), 0.01, 0.01)


def test_main_effects_of_a_saturated_model_do_not_turn_on_the_shape():
    data = pd.DataFrame({"a": [0, 1], "y": [157, 4], "n": [611, 42]})
    ours, logit = (
        fit(FenchelYoung, None, "y + n ~ a", data, given, cov_type="robust").coefficients()
        for given in ({}, {"link": "logit"})
    )
    np.testing.assert_allclose(ours, logit, atol=1e-3)


@both
@pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")
def test_what_the_clusters_cannot_test_is_refused(model):
    data = DATA.assign(few=DATA["unit"] % 4, month=DATA["time"] % 7)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "few"}}
    small, months, own = (
        fit(model, -0.2, f"y ~ x{term}", data, **options) for term in ("", "+C(month)", "+C(few)")
    )
    with pytest.raises(gevglm.DataError, match="4 clusters cannot test 6 restrictions"):
        months.nested_test(small)
    with pytest.raises(gevglm.DataError, match="singular covariance"):
        own.nested_test(small)
    with pytest.raises(gevglm.DataError, match="as many restrictions as clusters"):
        months.wald_test(np.eye(8)[1:7])
    assert months.wald_test_terms().table["pvalue"].isna().tolist() == [False, True, False]


@pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")
def test_a_spike_in_the_standard_errors_does_not_hide_a_strong_term(outside_data):
    data, given = pd.read_csv(outside_data / "king_zeng_mid.csv"), {"prevalence": 1042 / 303772}
    formula = "conflict ~ major + contig + power + years"
    large, small = (
        fit(MaximumLikelihood, None, formula + term, data, given) for term in ("+I(years**2)", "")
    )
    assert large.conf_int(0.001, method="profile").iloc[-1, 0] > 0
    assert large.nested_test(small).pvalue < 0.001


@pytest.mark.filterwarnings("ignore:Dropped as collinear")
def test_a_smaller_model_whose_only_term_the_absorbed_levels_explain():
    portal = gevglm.datasets.load_portal().eval("decade = year / 10")
    full, restricted = (
        MaximumLikelihood.from_formula(f"woodrat ~ {terms} | year", portal, link="logit").fit()
        for terms in ("decade + kangaroo_rats", "decade")
    )
    assert full.nested_test(restricted).statistic == pytest.approx(
        full.tvalues["kangaroo_rats"] ** 2
    )
