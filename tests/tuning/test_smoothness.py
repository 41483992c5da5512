"""Smooths and group effects against mgcv, lme4, dummies and brute force."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from gevglm import DataError, FenchelYoung, GevglmWarning, MaximumLikelihood, SeparationError
from gevglm._solver import groups

R = json.loads((Path(__file__).parent / "reference" / "terms.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")


def as_r_does(case, data):
    model = MaximumLikelihood.from_formula(case["formula"], data, link=case["link"])
    return model.fit(cov_type="nonrobust")


@pytest.mark.parametrize("case", R["smooths"], ids=lambda case: case["formula"])
def test_smooths_agree_with_mgcv(portal, case):
    fit, rows = as_r_does(case, portal), portal.iloc[R["rows"]]
    assert (
        np.abs(fit.predict(rows, which="linear") - case["linear"]) < 0.5 * np.array(case["se"])
    ).all()
    assert_allclose(fit.smooths.edf, case["edf"], atol=0.25)
    ours, theirs = (np.maximum(p, 1e-3) for p in (fit.smooths.pvalue, case["pvalue"]))
    assert_allclose(stats.norm.isf(ours / 2), stats.norm.isf(theirs / 2), atol=0.4)


@pytest.mark.parametrize("case", R["mixed"], ids=lambda case: case["formula"])
def test_random_effects_agree_with_lme4(portal, case):
    fit = as_r_does(case, portal)
    assert (np.abs(fit.params - case["params"]) < 0.1 * np.array(case["bse"])).all()
    assert_allclose(fit.bse[1:], case["bse"][1:], rtol=0.05)
    assert_allclose(np.sort(fit.random_sd.estimate), case["sd"], rtol=0.02, atol=1e-3)
    effects = fit.random_effects["plot"]
    assert_allclose(effects.estimate, case["effects"], atol=0.02)
    assert_allclose(effects.std_err, case["effect_errors"], rtol=0.03, atol=1e-3)


def test_the_likelihood_agrees_with_lme4s_quadrature(portal):
    case = R["quadrature"]
    model = MaximumLikelihood.from_formula(case["formula"], portal, xi=1e-9, reflect=True)
    fit = model.fit()
    assert_allclose([*fit.params, *fit.random_sd.estimate], [*case["params"], *case["sd"]], 0.01)
    assert_allclose(fit.llf, case["loglike"], atol=0.2)


def sparse_groups(xi, levels=200, size=10, seed=0, sd=0.2):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(levels), size), rng.normal(size=levels * size)
    t = -0.95 + 0.15 * x + rng.normal(0, sd, levels)[g]
    return pd.DataFrame(
        {"g": g, "x": x, "y": 1 * (rng.random(len(g)) < stats.genextreme(-xi).cdf(t))}
    )


def test_a_gev_fit_maximises_the_marginal_likelihood():
    data, z = sparse_groups(0.5), np.linspace(-6, 6, 121)

    def loss(params):
        t = params[0] + params[1] * data.x.to_numpy()[:, None] + params[2] * z
        p = stats.genextreme(-0.5).cdf(t)
        given = np.where(data.y.to_numpy()[:, None], p, 1 - p).reshape(200, 10, -1).prod(axis=1)
        return -np.log(given @ special.softmax(-(z**2) / 2)).sum()

    fits = [
        m.from_formula("y ~ x + (1 | g)", data, xi=0.5).fit()
        for m in (MaximumLikelihood, FenchelYoung)
    ]
    exact, convex = ([*fit.params, *fit.random_sd.estimate] for fit in fits)
    best = optimize.minimize(loss, exact, method="Nelder-Mead", options={"xatol": 1e-4})
    assert_allclose([*exact, fits[0].llf], [*best.x, -best.fun], atol=2e-3)
    assert loss(convex) < best.fun + 0.5


def test_groups_that_do_not_differ_have_an_sd_of_zero(panel):
    data = pd.concat([panel.head(400).assign(copy=j) for j in range(5)])
    fit = FenchelYoung.from_formula("y ~ x + (1 | copy)", data, xi=0.2).fit()
    estimate, lower, upper = fit.random_sd.iloc[0]
    assert fit.converged and estimate == lower == 0 < upper < 0.5
    plain = FenchelYoung.from_formula("y ~ x", data, xi=0.2).fit()
    assert_allclose([*fit.params, *fit.bse], [*plain.params, *plain.bse], rtol=1e-3)


@pytest.mark.parametrize("model", [FenchelYoung, MaximumLikelihood])
@pytest.mark.parametrize("xi", [0.4, -0.3, None])
@pytest.mark.parametrize("covariance", [("HC3", None), ("cluster", {"groups": "year"})])
def test_absorbed_effects_equal_dummies(panel, model, xi, covariance):
    data = panel.assign(y=panel.y * (panel.group % 9 != 4), era=panel.year // 6)
    options = dict(zip(("cov_type", "cov_kwds"), covariance, strict=True))
    absorbed, dummies = (
        model.from_formula(formula, data, xi=xi, freq_weights="copies").fit(**options)
        for formula in (
            "y ~ x + flag | group + era + kind",
            "y ~ x + flag + C(group) + C(era) + kind",
        )
    )
    assert_allclose(absorbed.xi, dummies.xi, atol=2e-3)
    assert_allclose(absorbed.params, dummies.params[["x", "flag"]], rtol=2e-3)
    assert_allclose(absorbed.bse, dummies.bse[["x", "flag"]], rtol=2e-3)
    assert_allclose(absorbed.fittedvalues, dummies.fittedvalues, atol=1e-3)
    effects = absorbed.fixed_effects
    assert (effects["group"][4::9] == -np.inf).all()
    assert_allclose(effects["kind"][1:], dummies.params[["kind[T.b]", "kind[T.c]"]], atol=2e-3)


def test_sparse_tables_of_levels_give_the_same_fit(panel, monkeypatch):
    def numbers():
        fit = FenchelYoung.from_formula(
            "y ~ x + (1 | group) + (1 | year) | kind", panel, xi=0
        ).fit()
        return [*fit.params, *fit.bse, *fit.random_sd.to_numpy().ravel()]

    dense = numbers()
    monkeypatch.setattr(groups, "_DENSE_ENTRIES", 0)
    assert_allclose(numbers(), dense, rtol=1e-6, atol=1e-9)


def test_what_the_levels_explain_or_separate_has_no_estimate(panel):
    data = panel.assign(fixed=panel.group**2, never=1 * ((panel.y == 0) & (panel.year < 1993)))
    data["never"] += panel.group % 3  # it separates only within the groups
    with pytest.warns(GevglmWarning, match="(?s)fixed.*Separation.*never"):
        fit = FenchelYoung.from_formula("y ~ x + fixed + never | group", data, xi=0.2).fit()
    rest = data[data.never == panel.group % 3]
    assert_allclose(
        fit.params["x"], FenchelYoung.from_formula("y ~ x | group", rest, xi=0.2).fit().params
    )
    assert fit.params[["fixed", "never"]].isna().all()
    assert fit.predict(rest.head(1)).notna().all()
    assert fit.predict(rest.head(1).assign(fixed=77)).isna().all()


def test_bias_reduction_mends_the_slope_of_a_short_panel():
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(3000), 8), rng.normal(size=24_000)
    y = rng.random(24_000) < special.expit(rng.normal(-2.5, 0.5, 3000)[g] + 0.7 * x)
    model = MaximumLikelihood.from_formula("y ~ x | g", {"y": y, "x": x, "g": g}, link="logit")
    plain, corrected = model.fit(), model.fit(bias_reduction=True)
    assert abs(corrected.params["x"] - 0.7) < 2 * plain.bse["x"] < plain.params["x"] - 0.7
    assert_allclose(corrected.fittedvalues.sum(), y.sum())


@pytest.mark.parametrize(
    ("formula", "keywords", "options", "reason"),
    [
        ("y ~ x + (1 | group)", {"prevalence": 0.01}, {}, "group cannot be fitted under"),
        ("y ~ s(x)", {}, {"bias_reduction": True}, "beside absorbed effects"),
        ("y ~ x + (1 | year) | group", {}, {"bias_reduction": True}, "without random terms"),
    ],
)
def test_combinations_without_a_method_are_refused(panel, formula, keywords, options, reason):
    with pytest.raises(ValueError, match=reason):
        FenchelYoung.from_formula(formula, panel, xi=0, **keywords).fit(**options)


def test_levels_that_settle_every_row_or_are_too_many_are_refused(panel):
    with pytest.raises(DataError, match="No row is left"):
        FenchelYoung.from_formula("y ~ x | group", panel.assign(y=panel.group % 2), xi=0).fit()
    rows = np.arange(24_000)
    data = {"y": rows % 7 == 0, "x": np.sin(rows), "a": rows // 4, "b": rows % 5500}
    with pytest.raises(DataError, match="5,000 in all"):
        FenchelYoung.from_formula("y ~ x | a + b", data, xi=0).fit()


@pytest.mark.parametrize("terms", ["s(size)", "(1 | group)", "s(size) | group"])
def test_a_column_far_from_zero_changes_nothing_beside_terms(panel, terms):
    near, far = (
        FenchelYoung.from_formula(f"y ~ {x} + {terms}", panel, xi=0.2).fit()
        for x in ("x + I(x**2)", "I(x + 300) + I((x + 300)**2)")
    )
    assert_allclose(far.predict(), near.predict(), atol=1e-5)
    assert_allclose(far.bse.iloc[-1], near.bse.iloc[-1], rtol=1e-3)


@pytest.mark.parametrize("estimator", [FenchelYoung, MaximumLikelihood])
def test_a_cubic_in_the_year_beside_absorbed_effects(panel, estimator):
    trend = "y ~ x + year + I(year**2) + I(year**3)"
    panel.loc[panel.group == 3, "flag"] = panel.y  # which separates that level
    panel["odd"] = panel.flag * (panel.group == 3) + 500
    absorbed, dummies = (
        estimator.from_formula(f"{trend} + odd {group}", panel).fit(xi_bounds=(-0.45, 0.6))
        for group in ("| group", "+ C(group)")
    )
    assert absorbed.converged and np.isnan(absorbed.params["odd"])
    assert_allclose(absorbed.predict(), dummies.predict(), atol=1e-6)
    for name in ("params", "bse"):
        found = getattr(absorbed, name)
        assert_allclose(found, getattr(dummies, name)[found.index], rtol=1e-4)


def test_a_sparse_table_of_levels_is_saved(monkeypatch, panel):
    monkeypatch.setattr(groups, "_DENSE_ENTRIES", 0)
    fit = FenchelYoung.from_formula("y ~ x + (1 | group) + (1 | year)", panel, xi=0.2).fit()
    loaded = pickle.loads(pickle.dumps(fit))
    assert_allclose(*(each.get_prediction(panel).summary_frame() for each in (loaded, fit)))


@pytest.mark.parametrize("weights", [{}, {"prevalence": 0.01}, {"sample_weights": "size"}])
def test_the_gic_charges_absorbed_levels_as_it_does_dummies(panel, weights):
    absorbed, dummies = (
        FenchelYoung.from_formula(f"y ~ x {group}", panel, xi=-0.3, **weights).fit()
        for group in ("| group", "+ C(group)")
    )
    assert_allclose(absorbed.gic, dummies.gic, rtol=1e-7)


def test_complete_separation_beside_a_smooth_is_named(panel):
    with pytest.raises(SeparationError, match=r"completely separated.*leak"):
        FenchelYoung.from_formula("y ~ s(x) + leak", panel.assign(leak=panel.y), xi=0).fit()
