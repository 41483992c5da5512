"""Fits with random terms, against lme4 and against brute force."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brute_force import differences, given_effects, grouped, joint, loglikes, normal_grid, risk
from numpy.testing import assert_allclose
from scipy import optimize, special

from gevglm import DataError, FenchelYoung, MaximumLikelihood
from gevglm._inference.mixed import drawn_effects, posterior_risks
from gevglm._solver import components

R = json.loads((Path(__file__).parent / "reference" / "terms.json").read_text())
MIXED = "y ~ x + (1 | g)"
RARE = grouped(150, 4, -3.0, 1.8)
pytestmark = pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")


def fit(formula, data, xi=None, model=MaximumLikelihood, **options):
    link = {"link": "logit"} if xi is None else {"xi": xi}
    return model.from_formula(formula, data, **link).fit(**options)


def parameters(results):
    return np.r_[results.params, results.random_sd.estimate]


def as_r_does(case, data):
    model = MaximumLikelihood.from_formula(case["formula"], data, link=case["link"])
    return model.fit(cov_type="nonrobust")


@pytest.mark.parametrize("case", R["quadrature"], ids=lambda case: case["link"])
def test_one_intercept_agrees_with_lme4s_quadrature(portal, case):
    results = as_r_does(case, portal)
    assert_allclose(parameters(results), [*case["params"], *case["sd"]], rtol=0.005)
    assert_allclose(results.bse, case["bse"], rtol=0.02)
    assert_allclose(results.llf, case["loglike"], atol=0.05)


@pytest.mark.parametrize("case", R["mixed"], ids=lambda case: case["formula"])
def test_well_filled_groups_agree_with_lme4s_laplace(portal, case):
    results = as_r_does(case, portal)
    assert (np.abs(results.params - case["params"]) < 0.1 * np.array(case["bse"])).all()
    assert_allclose(results.bse, case["bse"], rtol=0.05)
    assert_allclose(np.sort(results.random_sd.estimate), case["sd"], rtol=0.02)


@pytest.mark.parametrize("xi", [None, -1.5, -0.75, 0.0, 0.75, 1.5])
def test_the_fit_is_the_maximum_of_the_integral_that_it_reports(xi):
    results = fit(MIXED, RARE, xi)
    found = parameters(results)
    assert results.converged
    assert_allclose(results.llf, loglikes(RARE, xi, found, 2001).sum(), atol=0.03)
    options = {"xatol": 1e-2, "fatol": 2e-3}
    best = optimize.minimize(
        lambda at: -loglikes(RARE, xi, at, 401).sum(), found, method="Nelder-Mead", options=options
    )
    assert loglikes(RARE, xi, best.x, 2001).sum() < results.llf + 0.03


@pytest.mark.parametrize("xi", [None, 0.3])
def test_the_errors_are_those_of_the_integral(xi):
    model, robust = (fit(MIXED, RARE, xi, cov_type=kind) for kind in ("nonrobust", "HC0"))

    def scores(at):
        return differences(lambda own: loglikes(RARE, xi, own), at, 1e-4)

    found = parameters(model)
    information = -differences(lambda at: scores(at).sum(axis=1), found, 1e-3)
    assert_allclose(model.cov_params(), np.linalg.inv(information)[:2, :2], rtol=0.03)

    # Given the sd, the groups' scores add whatever they have beyond the model's variance.
    own, whiten = scores(found)[:2], np.linalg.inv(np.linalg.cholesky(information[:2, :2]))
    sizes, axes = np.linalg.eigh(whiten @ own @ own.T @ whiten.T)
    excess = whiten.T @ (axes * np.maximum(sizes - 1, 0)) @ axes.T @ whiten
    assert_allclose(robust.cov_params() - model.cov_params(), excess, rtol=0.03, atol=1e-5)


def test_clusters_that_are_the_groups_give_the_sandwich_of_groups():
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": "g", "use_correction": False}}
    for model in (MaximumLikelihood, FenchelYoung):
        plain, named = (
            fit(MIXED, RARE, 0.3, model, **own) for own in ({"cov_type": "HC0"}, clustered)
        )
        assert_allclose(named.cov_params(), plain.cov_params(), rtol=1e-3)


def test_the_jackknife_sees_a_dependence_between_groups():
    data = grouped(160, 10, -1.0, 0.3, outer=1.2)
    alone, clustered = fit(MIXED, data), fit(MIXED, data, cluster="top")
    nested = fit("y ~ x + (1 | top / g)", data)
    assert clustered.bse["Intercept"] > 1.4 * alone.bse["Intercept"]
    assert_allclose(clustered.bse["Intercept"], nested.bse["Intercept"], rtol=0.15)


def test_a_contrast_between_few_groups_has_few_degrees_of_freedom():
    data = grouped(10, 200, -1.0, 1.5).eval("z = g % 2")
    df = fit("y ~ x + z + (1 | g)", data).coefficients().df
    assert 10 - 2 <= df["z"] < 9 and df["x"] > 1000


def test_effects_are_posterior_means_with_their_spread():
    results = fit(MIXED, RARE, 0.5)
    u, mass = joint(RARE, 0.5, parameters(results))
    b, shares = u * parameters(results)[2], mass / mass.sum(axis=1, keepdims=True)
    effects = results.random_effects["g"]
    assert_allclose(effects.estimate, shares @ b, atol=3e-3)
    assert_allclose(effects.std_err**2, shares @ b**2 - (shares @ b) ** 2, rtol=0.02)

    inner = results._fit
    at = inner.cache.unsolved, inner.estimator, inner.estimate.solution
    t = results.params["Intercept"] + results.params["x"] * RARE.x.to_numpy()[:, None] + b
    expected = np.sum(risk(0.5)(t) * shares[RARE.g], axis=1)
    assert_allclose(posterior_risks(*at)(at[0].rows.gathered())[0], expected, atol=3e-3)
    rng = np.random.default_rng(0)
    z = np.array(
        [(drawn_effects(*at, rng) - effects.estimate) / effects.std_err for _ in range(10)]
    )
    assert abs(z.mean()) < 0.08 and abs(z.std() - 1) < 0.06


def test_nested_terms_are_near_the_double_integral():
    data = grouped(240, 4, -1.5, 1.2, outer=0.9)
    results, (u, mass) = fit("y ~ x + (1 | top / g)", data), normal_grid(27)

    def loglike(at):
        shifts = (at[2] * u[:, None] + at[3] * u).ravel()
        t = at[0] + at[1] * data.x.to_numpy()[:, None] + shifts
        by_group = given_effects(data, None, t).reshape(60, 4, 27, 27) @ mass
        return np.log(by_group.prod(axis=1) @ mass).sum()

    best = optimize.minimize(lambda at: -loglike(at), parameters(results))
    assert_allclose(parameters(results), best.x, rtol=0.03)
    assert_allclose(results.llf, -best.fun, atol=0.3)


def test_an_intercept_and_a_slope_are_integrated_together():
    data = grouped(100, 6, -1.5, 1.2, slope_sd=1.0)
    results, (u, mass) = fit("y ~ x + (x || g)", data), normal_grid(41)
    x = data.x.to_numpy()[:, None]

    def loglike(at):
        t = at[0] + at[2] * np.repeat(u, 41) + (at[1] + at[3] * np.tile(u, 41)) * x
        return np.log(given_effects(data, None, t) @ np.outer(mass, mass).ravel()).sum()

    found = parameters(results)
    assert_allclose(results.llf, loglike(found), atol=0.03)
    assert np.abs(differences(loglike, found, 1e-4)).max() < 0.1


def test_fenchel_young_is_consistent_in_pairs():
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(15_000), 2), rng.normal(size=30_000)
    y = rng.random(30_000) < risk(0.5)(-0.9 + 0.3 * x + rng.normal(0, 0.6, 15_000)[g])
    results = fit(MIXED, pd.DataFrame({"y": y, "x": x, "g": g}), 0.5, FenchelYoung)
    assert (np.abs(results.params - [-0.9, 0.3]) < 2.5 * results.bse).all()
    assert results.random_sd.lower.item() < 0.6 < results.random_sd.upper.item()


def test_fenchel_young_keeps_its_precision_between_large_groups():
    data = grouped(20, 600, -2.0, 1.5).eval("z = g % 2")
    convex, exact = (
        fit("y ~ x + z + (1 | g)", data, -0.5, m) for m in (FenchelYoung, MaximumLikelihood)
    )
    assert (np.abs(convex.params - exact.params) < 0.1 * exact.bse)[["Intercept", "z"]].all()
    assert_allclose(convex.bse, exact.bse, rtol=0.1)


@pytest.mark.parametrize("model", [FenchelYoung, MaximumLikelihood])
def test_groups_that_do_not_differ_give_the_plain_fit(panel, model):
    data = pd.concat([panel.head(400).assign(copy=j) for j in range(5)])
    mixed, plain = (
        fit(f"y ~ x{term}", data, 0.2, model, cov_type="nonrobust")
        for term in (" + (1 | copy)", "")
    )
    estimate, lower, upper = mixed.random_sd.iloc[0]
    assert mixed.converged and estimate == lower == 0 < upper < 0.5
    assert_allclose(mixed.params, plain.params, rtol=1e-3)
    # The plain fit has the expected information, and the mixed one the observed.
    assert_allclose(mixed.bse, plain.bse, rtol=1e-3 if model is FenchelYoung else 0.05)


def test_both_estimators_find_the_same_leverage_where_risks_are_alike():
    data = grouped(30, 100, -2.5, 0.5)
    convex, exact = (fit(MIXED, data, 0.0, m) for m in (FenchelYoung, MaximumLikelihood))
    assert_allclose(*(own.get_influence().leverage.sum() for own in (convex, exact)), rtol=0.1)
    assert_allclose(
        convex.random_effects["g"].std_err, exact.random_effects["g"].std_err, rtol=0.02
    )


def test_a_spread_of_zero_costs_two_points_of_aic_beside_a_smooth():
    rng = np.random.default_rng(0)
    x = rng.random(500)
    rows = pd.DataFrame({"x": x, "y": rng.random(500) < special.expit(1.5 * np.sin(12 * x))})
    data = pd.concat([rows.assign(copy=j) for j in range(4)])
    alone, beside = (fit(f"y ~ s(x, k=15){term}", data) for term in ("", " + (1 | copy)"))
    assert_allclose([beside.aic - alone.aic, beside.gic], [2, beside.aic], atol=0.01)


def test_counts_give_the_fit_of_their_trials():
    trials = RARE.assign(x=np.sign(RARE.x))
    counts = trials.groupby(["g", "x"]).y.agg(k="sum", n="size").reset_index().eval("f = n - k")
    single, pooled = fit(MIXED, trials, -0.7), fit("k + f ~ x + (1 | g)", counts, -0.7)
    assert_allclose(parameters(pooled), parameters(single), rtol=1e-6)


def test_a_row_of_counts_may_be_its_own_group():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    k = rng.binomial(40, special.expit(0.5 * x - 1 + rng.normal(size=300)))
    data = pd.DataFrame({"x": x, "k": k, "f": 40 - k, "g": np.arange(300)})
    assert_allclose(fit("k + f ~ x + (1 | g)", data).random_sd.estimate, 1, atol=0.1)


def test_absorbed_effects_beside_a_random_term_are_dummies():
    data = grouped(40, 30, -0.5, 0.8)
    absorbed, dummies = (
        fit(f"y ~ x + (1 | g) {term}", data, 0.2, bias_reduction=False, cov_type="nonrobust")
        for term in ("| other", "+ C(other)")
    )
    assert_allclose(absorbed.random_sd, dummies.random_sd, rtol=2e-3)
    assert_allclose(absorbed.params["x"], dummies.params["x"], rtol=1e-3)
    assert_allclose([absorbed.bse["x"], absorbed.aic], [dummies.bse["x"], dummies.aic], rtol=2e-3)


def test_a_short_panel_is_corrected_beside_a_random_term():
    data = grouped(3000, 6, -1.0, 0.8)
    plain, corrected = (
        fit("y ~ x + (1 | other) | g", data, bias_reduction=b) for b in (False, None)
    )
    assert abs(corrected.params["x"] - 0.5) < 2 * plain.bse["x"] < plain.params["x"] - 0.5


def test_a_short_panel_is_corrected_in_the_variances_too():
    rng, unit = np.random.default_rng(5), np.repeat(np.arange(4000), 8)
    data = pd.DataFrame({"unit": unit, "x": rng.normal(size=len(unit))})
    t, drawn = 0.5 * data.x + rng.normal(-1, 0.6, 4000)[unit], []
    for name, levels in {"observer": 300, "day": 100}.items():
        data[name], effects = rng.integers(levels, size=len(unit)), rng.normal(0, 0.7, levels)
        t, drawn = t + effects[data[name]], [*drawn, effects.std()]
    data["y"] = rng.logistic(size=len(t)) < t
    plain, corrected = (
        fit("y ~ x + (1 | observer) + (1 | day) | unit", data, bias_reduction=b).random_sd.estimate
        for b in (False, None)
    )
    assert_allclose(corrected, drawn, rtol=0.06)
    assert (plain / drawn > 1.1).all()


@pytest.mark.parametrize("seed", range(8))
def test_a_corrected_fit_converges_though_a_slope_does_not_vary(seed):
    rng, unit = np.random.default_rng(seed), np.repeat(np.arange(200), 8)
    data = pd.DataFrame(
        {"unit": unit, "x": rng.normal(size=1600), "o": rng.integers(40, size=1600)}
    )
    t = 0.5 * data.x + rng.normal(-1, 0.6, 200)[unit] + rng.normal(0, 0.7, 40)[data.o]
    assert fit("y ~ x + (x || o) | unit", data.assign(y=rng.logistic(size=1600) < t)).converged


def test_nested_terms_take_no_matrix_of_all_their_levels():
    data = grouped(24_000, 2, -0.5, 0.7, outer=0.7).eval("region = top // 5")
    tracemalloc.start()
    results = fit("y ~ x + (1 | region / top / g)", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results.converged and peak < 8 * data.top.nunique() ** 2
    assert_allclose(results.random_sd.estimate[1:], 0.7, atol=0.1)


def test_too_many_crossed_levels_are_refused(monkeypatch):
    monkeypatch.setattr(components, "MOST_LINKED", 100)
    data = grouped(2000, 3, 0.0, 1.0).assign(
        other=np.random.default_rng(0).integers(400, size=6000)
    )
    with pytest.raises(DataError, match="crossed groupings may have 100 levels in all"):
        fit("y ~ x + (1 | g) + (1 | other)", data)


@pytest.mark.parametrize("xi", [0.0, 0.5])
def test_an_sd_of_zero_with_rare_events_has_the_upper_limit_of_the_profile(xi):
    # No group has two events, which says far less than a linear model would make of it.
    data = grouped(600, 4, 0.0, 0.0)
    risky = data.x.gt(0.3).groupby(data.g).cumsum().eq(1) & data.x.gt(0.3)
    data["y"] = 1 * (risky & (data.g % 25 == 0) | (data.index % 400 == 50) & ~risky)
    assert data.groupby("g").y.sum().max() == 1
    results = fit(MIXED, data, xi)
    estimate, _, upper = results.random_sd.iloc[0]
    held = optimize.minimize(
        lambda beta: -loglikes(data, xi, [*beta, upper], 61).sum(),
        results.params,
        method="Nelder-Mead",
        options={"xatol": 1e-3, "fatol": 1e-2},
    )
    assert estimate == 0 and 3.5 < 2 * (results.llf + held.fun) < 5.5
