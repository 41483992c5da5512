"""Correlated random effects, against glmmTMB and against brute force."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brute_force import differences, given_effects, grouped, normal_grid, risk
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import gevglm
from gevglm import DataError, FenchelYoung, MaximumLikelihood

R = json.loads((Path(__file__).parent / "reference" / "slopes.json").read_text())
SLOPED = "y ~ x + (x | g)"
pytestmark = pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")


def correlated(groups, size, intercept, sds, correlation, seed=0):
    """A logit with a random intercept, and random slopes of x and then z."""
    rng, count = np.random.default_rng(seed), len(sds)
    g, (x, z) = np.repeat(np.arange(groups), size), rng.normal(size=(2, groups * size))
    covariance = np.where(np.eye(count), 1.0, correlation) * np.outer(sds, sds)
    effects = rng.normal(size=(groups, count)) @ np.linalg.cholesky(covariance + 1e-12).T
    t = intercept + 0.5 * x + np.sum(np.array([x**0, x, z])[:count].T * effects[g], axis=1)
    kind = np.array(list("abc"))[np.arange(len(g)) % 3]
    y = 1 * (rng.logistic(size=len(g)) < t)
    return pd.DataFrame({"y": y, "x": x, "z": z, "kind": kind, "g": g})


SMALL, FILLED = correlated(120, 8, -1.0, [1.3, 1.0], 0.5), correlated(30, 40, -1.0, [1.0, 0.7], 0.5)


def fit(formula, data, xi=None, model=MaximumLikelihood, **options):
    link = {"link": "logit"} if xi is None else {"xi": xi}
    return model.from_formula(formula, data, **link).fit(**options)


def parameters(results):
    """The coefficients, and the entries of the covariance's Cholesky factor."""
    (first, second), correlation = results.random_sd.estimate, results.random_corr.estimate.item()
    return np.r_[results.params, first, second * correlation, second * np.sqrt(1 - correlation**2)]


def on_a_grid(data, xi, at, points=31):
    """Return the two effects at each point, and each group's likelihood times the mass there."""
    u, mass = normal_grid(points)
    first, second = np.repeat(u, points), np.tile(u, points)
    effects = np.array([at[2] * first, at[3] * first + at[4] * second])
    t = at[0] + effects[0] + (at[1] + effects[1]) * data.x.to_numpy()[:, None]
    return effects, given_effects(data, xi, t) * np.outer(mass, mass).ravel()


def loglike(data, xi, at, points=31):
    return np.log(on_a_grid(data, xi, at, points)[1].sum(axis=1)).sum()


@pytest.mark.parametrize("case", R["fits"], ids=lambda case: case["formula"])
def test_well_filled_groups_agree_with_glmmtmb(portal, case):
    era = pd.cut(portal.year, [1976, 1985, 1994, 2002], labels=list("abc"))
    data = portal.assign(decade=(portal.year - 1990) / 10, era=era)
    results = fit(case["formula"], data, cov_type="nonrobust")
    errors = np.array([*case["bse"].values()])
    assert (np.abs(results.params - [*case["params"].values()]) < 0.05 * errors).all()
    assert_allclose(results.bse, errors, rtol=0.05)
    assert_allclose(results.random_sd.estimate, case["sd"], rtol=0.03)
    assert_allclose(results.random_corr.estimate, case["corr"], atol=0.025)
    # glmmTMB's log-likelihood is Laplace's.
    assert_allclose(results.llf, case["loglike"], atol=0.4)
    assert_allclose(results.aic + 2 * results.llf, 2 * case["parameters"])


@pytest.mark.parametrize("xi", [None, -0.7, 0.5])
def test_the_fit_is_the_maximum_of_the_double_integral(xi):
    results = fit(SLOPED, SMALL, xi)
    found = parameters(results)
    assert results.converged
    assert_allclose(results.llf, loglike(SMALL, xi, found, 81), atol=0.05)
    slopes = differences(lambda at: loglike(SMALL, xi, at, 51), found, 1e-2)
    # What a step could still gain. Rounding a sharp end of the support leaves a little.
    assert np.sum((slopes * results.bse.max()) ** 2) / 2 < (0.1 if xi == -0.7 else 0.002)


def test_errors_and_effects_are_those_of_the_double_integral():
    results = fit(SLOPED, SMALL, cov_type="nonrobust")
    found = parameters(results)

    def gradient(at):
        return differences(lambda own: loglike(SMALL, None, own, 21), at, 1e-3)

    covariance = np.linalg.inv(-differences(gradient, found, 1e-3))
    assert_allclose(results.cov_params(), covariance[:2, :2], rtol=0.03, atol=1e-4)

    effects, mass = on_a_grid(SMALL, None, found)
    shares = mass / mass.sum(axis=1, keepdims=True)
    for table, own in zip(results.random_effects.values(), effects, strict=True):
        assert_allclose(table.estimate, shares @ own, atol=5e-3)
        assert_allclose(table.std_err**2, shares @ own**2 - (shares @ own) ** 2, rtol=0.05)

    # An unseen group's risk, and its error by the delta method.
    u, weights = normal_grid(101)

    def unseen(at):
        sd = np.hypot(at[2] + 2 * at[3], 2 * at[4])
        return special.expit(at[0] + 2 * at[1] + sd * u) @ weights

    predicted = results.get_prediction(pd.DataFrame({"x": [2.0], "g": [-1]}))
    slopes = differences(unseen, found, 1e-5)
    assert_allclose(predicted.predicted, unseen(found), rtol=1e-4)
    assert_allclose(predicted.se, np.sqrt(slopes @ covariance @ slopes), rtol=0.03)


def test_the_correlations_limits_are_near_the_profile_likelihoods():
    data = correlated(60, 25, -0.5, [1.0, 1.0], 0.4)
    results = fit(SLOPED, data)
    start = np.r_[results.params, results.random_sd.estimate]
    for limit in results.random_corr.iloc[0, 1:]:

        def loss(at, limit=limit):
            return -loglike(data, None, [*at[:3], at[3] * limit, at[3] * np.sqrt(1 - limit**2)], 27)

        ratio = 2 * (results.llf + optimize.minimize(loss, start, tol=0.05).fun)
        assert 1.75 < np.sqrt(ratio) < 2.25


def test_the_origin_the_units_and_the_coding_do_not_matter():
    plain, year = fit(SLOPED, FILLED), fit("y ~ x + (I(2000 + 10 * x) | g)", FILLED)
    assert_allclose(
        [year.llf, *year.params, *year.bse], [plain.llf, *plain.params, *plain.bse], 1e-5
    )
    assert_allclose(10 * year.random_sd.iloc[1], plain.random_sd.iloc[1], rtol=1e-4)
    contrast, levels = (fit(f"y ~ x + ({zero}I(x > 0) | g)", FILLED) for zero in ("", "0 + "))
    assert_allclose(contrast.predict(), levels.predict(), atol=1e-3)
    assert levels.random_corr.index.tolist() == ["I(x > 0)[False], I(x > 0)[True] | g"]


@pytest.mark.parametrize("model", [MaximumLikelihood, FenchelYoung])
def test_a_correlation_of_one_is_a_result_and_is_named(model):
    data = correlated(40, 20, -1.0, [1.2, 0.6], 1.0, seed=1)
    results = fit(SLOPED, data, 0.0, model)
    estimate, lower, upper = results.random_corr.iloc[0]
    assert results.converged and estimate == upper == 1 and -1 < lower < 0.95
    assert "correlation of Intercept, x | g is estimated as 1" in str(results.diagnose())
    if model is MaximumLikelihood:
        found = parameters(results)
        assert loglike(data, 0.0, np.r_[found[:4], 0.1]) < loglike(data, 0.0, found)
        assert np.abs(differences(lambda at: loglike(data, 0.0, at, 61), found, 1e-3)).max() < 0.1


def test_effects_that_do_not_vary_have_no_correlation():
    data = pd.concat([FILLED.head(200).assign(g=j) for j in range(6)])
    results = fit(SLOPED, data)
    assert results.converged and (results.random_sd.estimate == 0).all()
    assert results.random_corr.isna().all(axis=None)
    assert_allclose(results.llf, fit("y ~ x", data).llf, atol=1e-3)


def test_a_variance_is_found_between_two_axes_that_have_none():
    # Half the groups have one excess of events at x = 1, and half the opposite; none at x = -1.
    rows = [
        (g, x, events + (3 if g % 2 else -3) * (x > 0), 20)
        for g in range(40)
        for x, events in [(-1, 10), (1, 10)]
    ]
    data = pd.DataFrame(rows, columns=["g", "x", "k", "n"]).eval("f = n - k")
    apart, together = (fit(f"k + f ~ x + (x {bar} g)", data) for bar in ("||", "|"))
    assert (apart.random_sd.estimate == 0).all()
    assert together.random_corr.estimate.item() == 1 and together.llf > apart.llf + 1


def triple_integral(data, results):
    sds, (a, b, c) = results.random_sd.estimate.to_numpy(), results.random_corr.estimate
    covariance = np.array([[1, a, b], [a, 1, c], [b, c, 1]]) * np.outer(sds, sds)
    u, mass = normal_grid(19)
    points = np.array(np.meshgrid(u, u, u)).reshape(3, -1)
    loadings = np.column_stack([np.ones(len(data)), data.x, data.z])
    t = loadings @ np.linalg.cholesky(covariance) @ points
    t += (loadings[:, :2] @ results.params.to_numpy())[:, None]
    masses = np.einsum("i,j,k->ijk", mass, mass, mass).ravel()
    return np.log(given_effects(data, None, t) @ masses).sum()


def test_three_effects_are_fitted_only_where_laplaces_method_is_accurate():
    data = correlated(60, 20, -0.5, [1.0, 0.8, 0.8], 0.2)
    results = fit("y ~ x + (x + z | g)", data)
    assert abs(results._fit.estimate.solution.terms.laplace_errors.sum()) > 0.1
    assert_allclose(results.llf, triple_integral(data, results), atol=0.03)
    with pytest.raises(DataError, match=r"\(x \+ z \| g\) has 3 effects.*Write \(x \| g\)"):
        fit("y ~ x + (x + z | g)", correlated(200, 12, -3.0, [1.5, 1.2, 1.2], 0.0))


def test_laplaces_error_is_added_for_nested_terms_and_named_if_large():
    data = grouped(600, 3, -3.0, 0.7, outer=2.0)
    results, (u, mass) = fit("y ~ x + (1 | top / g)", data), normal_grid(27)
    at = np.r_[results.params, results.random_sd.estimate]
    t = at[0] + at[1] * data.x.to_numpy()[:, None] + (at[2] * u[:, None] + at[3] * u).ravel()
    by_group = given_effects(data, None, t).reshape(150, 4, 27, 27) @ mass
    assert_allclose(results.llf, np.log(by_group.prod(axis=1) @ mass).sum(), atol=0.1)
    sparse = fit("y ~ x + (1 | top / g)", grouped(800, 2, -4.0, 0.5, outer=2.5))
    assert "levels of top have too few events each for Laplace" in str(sparse.diagnose())


def test_nested_variances_have_the_errors_of_the_double_integral():
    data = grouped(240, 3, -1.5, 0.9, outer=1.2)
    results, (u, mass) = fit("y ~ x + (1 | top / g)", data), normal_grid(15)

    def nested(at):
        shifts = (np.sqrt(at[2]) * u[:, None] + np.sqrt(at[3]) * u).ravel()
        t = at[0] + at[1] * data.x.to_numpy()[:, None] + shifts
        return np.log((given_effects(data, None, t).reshape(60, 4, 15, 15) @ mass).prod(1) @ mass)

    terms = results._fit.estimate.solution.terms
    found = np.r_[results.params, terms.variances]
    hessian = differences(lambda at: differences(nested, at, 1e-3).sum(axis=1), found, 1e-3)
    errors = np.sqrt(np.linalg.inv(-hessian).diagonal())
    assert_allclose(np.sqrt(terms.variance_covariance.diagonal()), errors[2:], rtol=0.08)


@pytest.mark.parametrize("seed", range(4))
def test_nested_variances_that_compete_converge(seed):
    assert fit("y ~ x + (1 | top / g)", grouped(200, 4, -1.5, 1.2, seed)).converged


@pytest.mark.parametrize(
    "term",
    ["(C(g % 2) | g)", "(I(g % 2) | g)", "(x + z + I(x + z) | g)", "(1 | g) + (0 + kind | g)"],
)
def test_a_covariance_that_the_rows_cannot_identify_is_refused(term):
    with pytest.raises(DataError, match=r"cannot identify.*\| g\).*Write \(1 \| g\)"):
        fit(f"y ~ x + {term}", FILLED)


def test_a_factor_between_groups_may_have_a_variance_for_each_level():
    data = FILLED.eval("half = g % 2")
    both = fit("y ~ C(half) + (0 + C(half) || g)", data)
    apart = [
        fit("y ~ 1 + (1 | g)", own).random_sd.estimate.item() for _, own in data.groupby("half")
    ]
    assert_allclose(both.random_sd.estimate, apart, rtol=2e-3)


def test_seen_groups_are_predicted_from_their_own_two_effects():
    results = fit(SLOPED, FILLED, -0.3, FenchelYoung)
    intercepts, slopes = (own.estimate.to_numpy() for own in results.random_effects.values())
    t = results.params["Intercept"] + intercepts[FILLED.g]
    t += (results.params["x"] + slopes[FILLED.g]) * FILLED.x
    assert_allclose(results.predict(FILLED), risk(-0.3)(t), atol=1e-10)


def test_an_estimated_shape_tables_and_saving(tmp_path):
    data = FILLED.head(600)
    results = FenchelYoung.from_formula(SLOPED, data).fit()
    own, given = results.random_corr.iloc[0], results.given_xi().random_corr.iloc[0]
    assert own.lower <= given.lower + 0.01 < own.estimate < given.upper - 0.01 <= own.upper
    text = str(gevglm.table(results, labels={"x": "Depth", "g": "Site"}))
    assert "Random effects: correlation" in text and "Site, Intercept with Depth" in text
    results.save(tmp_path / "fit", remove_data=True)
    loaded = gevglm.load(tmp_path / "fit")
    assert loaded.random_corr.equals(results.random_corr) and loaded.icc.equals(results.icc)
    assert_allclose(loaded.predict(data), results.predict(data))


def test_counts_give_the_fit_of_their_trials():
    trials = FILLED.assign(x=np.sign(FILLED.x))
    counts = trials.groupby(["g", "x"]).y.agg(k="sum", n="size").reset_index().eval("f = n - k")
    # The default limits would allow for overdispersion, which only the counts can have.
    single = fit(SLOPED, trials, cov_type="nonrobust")
    pooled = fit("k + f ~ x + (x | g)", counts, cov_type="nonrobust")
    assert_allclose(pooled.random_corr, single.random_corr, atol=1e-6)
    assert_allclose(pooled.icc, single.icc, atol=1e-6)


def mixture(statistic, weights):
    return sum(own * stats.chi2.sf(statistic, df) for df, own in weights.items())


@pytest.mark.parametrize(
    ("larger", "smaller", "weights"),
    [
        ("x + (1 | g)", "x", {1: 0.5}),
        ("x + z + (1 | g)", "x", {1: 0.5, 2: 0.5}),
        ("x + (x || g)", "x + (1 | g)", {1: 0.5}),
        ("x + (x | g)", "x + (1 | g)", {1: 0.5, 2: 0.5}),
        ("x + (x | g)", "x + (x || g)", {1: 1.0}),
        ("x + (0 + I(x > 0) | g)", "x + (1 | same)", {1: 0.5, 2: 0.5}),
        ("x + (x || g)", "x", {1: 0.5, 2: 0.25}),
        ("x + (x | g)", "x", {1: 0.35355, 2: 0.35355, 3: 0.14645}),
    ],
)
def test_random_terms_are_tested_by_a_mixture(larger, smaller, weights):
    data = correlated(25, 20, -1.0, [0.7, 0.7], 0.5, seed=1).eval("same = 100 - g")
    full, restricted = (fit(f"y ~ {own}", data, cov_type="nonrobust") for own in (larger, smaller))
    test = full.nested_test(restricted)
    assert test.df == max(weights)
    assert_allclose(test.statistic, 2 * (full.llf - restricted.llf), rtol=1e-8)
    assert_allclose(test.pvalue, mixture(test.statistic, weights), rtol=1e-4)


@pytest.mark.parametrize("size", [2, 3])
def test_the_cones_weights_are_those_of_a_projection(size):
    from gevglm._inference.random_tests import _cone_weights

    noise = np.random.default_rng(0).normal(size=(50_000, size, size))
    values = np.linalg.eigvalsh((noise + noise.transpose(0, 2, 1)) / 2)
    statistics = np.sum(np.maximum(values, 0) ** 2, axis=1)
    weights = dict(list(enumerate(_cone_weights(size)))[1:])
    for cut in (0.5, 2.0, 7.0):
        assert_allclose(np.mean(statistics > cut), mixture(cut, weights), atol=0.005)


def test_fenchel_young_tests_the_variances_of_the_likelihood():
    convex, exact = (
        fit(SLOPED, FILLED, 0.3, own).nested_test(fit("y ~ x", FILLED, 0.3, own))
        for own in (FenchelYoung, MaximumLikelihood)
    )
    assert_allclose(convex.statistic, exact.statistic, atol=1e-3)


def test_tests_of_random_terms_that_are_not_valid_are_refused():
    sloped, plain = fit(SLOPED, FILLED), fit("y ~ x + (1 | g)", FILLED)
    with pytest.raises(DataError, match=r"not nested.*\(x \| g\)"):
        plain.nested_test(sloped)
    with pytest.raises(ValueError, match="only a likelihood ratio"):
        sloped.nested_test(plain, "wald")
    with pytest.raises(DataError, match="rows are dependent"):
        fit(SLOPED, FILLED, cluster="g").nested_test(plain)


@pytest.mark.parametrize(
    ("link", "noise"), [("logit", np.pi**2 / 3), ("probit", 1.0), ("cloglog", np.pi**2 / 6)]
)
def test_one_intercepts_icc_follows_from_its_sd(link, noise):
    results = MaximumLikelihood.from_formula("y ~ x + (1 | g)", FILLED, link=link).fit()
    variances = results.random_sd.to_numpy() ** 2
    assert_allclose(results.icc, variances / (variances + noise))


def test_the_icc_of_slopes_of_several_groupings_and_of_a_gev():
    results = fit(SLOPED, FILLED)
    _, _, a, b, c = parameters(results)
    variance = np.mean((a + b * FILLED.x) ** 2 + (c * FILLED.x) ** 2)
    assert_allclose(results.icc.estimate, variance / (variance + np.pi**2 / 3))
    # The GEV's own variance is infinite at this shape.
    skewed = fit(SLOPED, FILLED, 0.6)
    _, slope, a, b, c = parameters(skewed)
    variance = np.mean((a + b * FILLED.x) ** 2 + (c * FILLED.x) ** 2)
    variance *= (skewed.coefficients("log-odds").estimate["x"] / slope) ** 2
    assert_allclose(skewed.icc.estimate, variance / (variance + np.pi**2 / 3), rtol=1e-3)

    nested = fit("y ~ x + (1 | top / g)", grouped(120, 10, -1.0, 0.8, outer=1.0))
    variances = nested.random_sd.estimate.to_numpy() ** 2
    shares = np.r_[variances, variances.sum()] / (variances.sum() + np.pi**2 / 3)
    assert nested.icc.index.tolist() == ["top", "top:g", "all groupings"]
    assert_allclose(nested.icc.estimate, shares)
    assert ((nested.icc.lower < shares) & (shares < nested.icc.upper)).all()


def test_two_points_measure_laplaces_error_where_the_levels_are_nearly_normal(monkeypatch):
    def measured():
        terms = fit("y ~ x + (1 | top / g)", data)._fit.estimate.solution.terms
        return terms.laplace_errors.sum()

    data = grouped(200, 25, -1.5, 0.5, outer=0.5)
    by_two = measured()
    monkeypatch.setattr("gevglm._tuning.mixed.laplace_error._NEARLY_NORMAL", 0.0)
    by_nine = measured()
    assert by_two != by_nine and abs(by_nine) > 0.01
    assert_allclose(by_two, by_nine, rtol=0.03)
