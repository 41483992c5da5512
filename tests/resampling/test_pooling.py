import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gevglm
from gevglm import DataError, FenchelYoung, GevglmWarning, MaximumLikelihood
from gevglm._effects.joint import contrast_test
from gevglm._resampling.rubin import pooled_statistics

# summary(mice::pool(fits), conf.int = TRUE) of mice 3.19.0 for binomial glm fits, with df and fmi.
MICE = [
    [-1.2070648005, 0.263944307, 1.47883803e-5, -1.731207445, -0.682922156, 92.9790035, 0.08540891],
    [1.2698393574, 0.379010292, 4.28477763e-3, 0.463318350, 2.076360365, 15.2873003, 0.45817076],
    [0.0808833978, 0.250926634, 7.47916773e-1, -0.417382225, 0.579149020, 93.3545877, 0.08454323],
]


@pytest.fixture
def imputed():
    rng, rows = np.random.default_rng(3), 120
    frame = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    frame["y"] = 1 * (rng.logistic(size=rows) < frame.x + 0.5 * frame.z - 1)
    gaps = np.arange(rows) % 3 == 0
    return [frame.assign(x=frame.x.mask(gaps, rng.normal(frame.y - 0.3))) for _ in range(4)]


def logit(frame, formula="y ~ x + z", **options):
    return MaximumLikelihood.from_formula(formula, frame, link="logit").fit(**options)


def by_hand(frames, estimate="estimate", error="std_err"):
    values, errors = (np.array([frame[name] for frame in frames]) for name in (estimate, error))
    between = np.var(values, axis=0, ddof=1) * (len(frames) + 1) / len(frames)
    return np.column_stack([values.mean(axis=0), np.sqrt(np.mean(errors**2, axis=0) + between)])


def test_equals_mice(imputed):
    pooled = gevglm.pool(logit(frame, cov_type="nonrobust") for frame in imputed)
    assert_allclose(pooled.coefficients(), MICE, rtol=1e-6)
    odds = pooled.coefficients("odds")[["estimate", "lower", "upper"]]
    assert_allclose(odds, np.exp(MICE)[:, [0, 3, 4]], rtol=1e-6)
    assert "15.3" in str(pooled) and "0.458" in str(pooled)


def test_estimated_shapes_pool_on_the_log_odds_scale_and_in_risks(imputed):
    fits = [FenchelYoung.from_formula("y ~ x + z", frame).fit() for frame in imputed]
    pooled, new = gevglm.pool(fits), imputed[0].iloc[[1, 2]]
    expected = by_hand([fit.coefficients("log-odds") for fit in fits])
    assert_allclose(pooled.coefficients().iloc[:, :2], expected)
    with pytest.raises(ValueError, match="different scales"):
        pooled.coefficients("link")
    for call in (
        lambda one: one.marginal_effects(),
        lambda one: one.first_difference({"x": (0, 1)}, at={"z": [0, 1]}, contrast=True),
    ):
        found = call(pooled)
        assert_allclose(found.iloc[:, :2], by_hand(list(map(call, fits))))
        # Each fit's standard error is that of its farther limit.
        reach = stats.t.ppf(0.975, found.df) * found.std_err
        sides = np.array([found.estimate - found.lower, found.upper - found.estimate]) / [reach]
        assert sides.max(axis=0).min() > 0.9 and sides.max() < 1.01
    ratios = [fit.risk_ratio({"x": (0, 1)}).estimate.item() for fit in fits]
    assert_allclose(pooled.risk_ratio({"x": (0, 1)}).estimate, stats.gmean(ratios))
    risks = pooled.get_prediction(new).summary_frame()
    each = [fit.get_prediction(new).summary_frame() for fit in fits]
    assert_allclose(risks.iloc[:, :2], by_hand(each, "mean", "mean_se"))
    assert_allclose(pooled.predict(new), risks["mean"])
    assert risks.index.equals(new.index)
    # With no variation between imputations, the limits are each fit's own but for t's df.
    with pytest.warns(GevglmWarning, match="are the same"):
        alike = gevglm.pool([fits[0]] * 2).get_prediction(new).summary_frame()
    assert_allclose(alike, each[0], rtol=0.04)


def test_joint_tests_equal_mitml():
    stored = json.loads((Path(__file__).parents[1] / "effects/reference/means.json").read_text())
    frames = [pd.DataFrame(stored["trial"]).assign(mass=mass) for mass in stored["masses"]]
    fits = [logit(d, "k + f ~ shaded + block + mass", cov_type="nonrobust") for d in frames]
    hypothesis = "block = 0, mass = 0"
    own = [contrast_test(fit._fit, np.eye(4)[2:]) for fit in fits]
    tests = gevglm.pool(fits).wald_test(hypothesis), pooled_statistics(own)
    for test, name in zip(tests, ("d1", "d2"), strict=True):
        found = test.statistic / test.df, test.df, test.df_denom, test.pvalue
        assert_allclose(found, stored[name][:4], rtol=1e-5)


def test_means_and_tests_of_terms_pool(imputed):
    frames = [frame.assign(kind=np.resize(list("abc"), 120)) for frame in imputed]
    fits = [logit(frame, "y ~ x + kind") for frame in frames]
    pooled = gevglm.pool(fits)
    for call in (
        lambda one: one.marginal_means("kind"),
        lambda one: one.pairwise("kind", scale="log-odds"),
        lambda one: one.response_curve("x", [0.0, 1.0], by="kind"),
    ):
        assert_allclose(call(pooled).iloc[:, :2], by_hand(list(map(call, fits))))
    tests = pooled.joint_tests()
    assert_allclose(tests.pvalue["kind"], pooled.wald_test("kind[T.b], kind[T.c]").pvalue)
    slope = pooled.coefficients().loc["x"]
    assert_allclose(tests.statistic["x"], (slope.estimate / slope.std_err) ** 2)
    dose = pooled.effective_dose("x", 0.3).iloc[0]
    assert_allclose(pooled.response_curve("x", [dose.lower]).upper, 0.3)

    shaped = gevglm.pool([FenchelYoung.from_formula("y ~ x + kind", d).fit() for d in frames[:2]])
    assert "D2" in shaped.wald_test("x = 0").method
    with pytest.raises(DataError, match="no link in common"):
        shaped.pairwise("kind", scale="link")
    with pytest.raises(DataError, match="constant other than 0"):
        shaped.wald_test("x = 1")


@pytest.mark.filterwarnings("ignore:With only 8 clusters")
def test_clusters_limit_the_degrees_of_freedom(imputed):
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(120) % 8}}
    assert gevglm.pool([logit(frame, **clusters) for frame in imputed]).coefficients().df.max() < 7


def test_a_table_and_a_saved_copy(imputed):
    pooled = gevglm.pool([gevglm.compare("y ~ x + z", frame) for frame in imputed[:2]])
    text = str(gevglm.table(pooled, labels={"x": "Income"}, effects=True))
    slope = pooled["GEV-FY"].coefficients().estimate["x"]
    assert all(part in text for part in ("Income", "Imputations", "to log-odds", f"{slope:.3f}"))
    again = pickle.loads(pickle.dumps(pooled["GEV-FY"]))
    assert str(again.summary(scale="odds")) == str(pooled["GEV-FY"].summary(scale="odds"))
    assert again.marginal_effects().equals(pooled["GEV-FY"].marginal_effects())


def test_fits_without_rows_pool(imputed):
    fits = [FenchelYoung.from_formula("y ~ x", frame).fit() for frame in imputed[:2]]
    whole = str(gevglm.table([gevglm.pool(fits)], effects=True))
    for fit in fits:
        fit.remove_data()
    assert str(gevglm.table([gevglm.pool(fits)], effects=True)) == whole


def test_unlike_fits_are_refused_or_flagged(imputed):
    first, frame = logit(imputed[0]), imputed[1]
    for other, words in (
        (logit(frame, "y ~ x"), "one formula.*differ in z"),
        (logit(frame, "I(1 - y) ~ x + z"), "response"),
        (logit(frame, cov_type="HC1"), "cov_type"),
        (FenchelYoung.from_formula("y ~ x + z", frame, xi=0).fit(), "estimator"),
    ):
        with pytest.raises(DataError, match=words):
            gevglm.pool([first, other])
    with pytest.raises(ValueError, match="at least two"):
        gevglm.pool(first)
    with pytest.raises(TypeError, match="results or comparisons"):
        gevglm.pool(imputed)
    for fits, words in (
        ([first, first], "are the same"),
        ([first, logit(frame.iloc[5:])], "from 115 to 120 rows"),
        ([logit(d, "y ~ poly(x, 2) + center(z)") for d in imputed], r"^poly\(x, 2\) had a"),
    ):
        with pytest.warns(GevglmWarning, match=words):
            gevglm.pool(fits)
