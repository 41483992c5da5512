"""The jackknife, strata and overdispersion, against R and against their definitions."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.spatial.distance import cdist
from statsmodels.tools.numdiff import approx_fprime

from by_definition import DATA, X, Y, both, cdf, close, covariance, fit, multiplier, scores
from gevglm import DataError, FenchelYoung, MaximumLikelihood
from gevglm._inference.covariances import clusters as clustering
from gevglm._inference.covariances import nearby, sandwich

pytestmark = pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")

R = json.loads((Path(__file__).parent / "reference" / "designs.json").read_text())
RODENTS = "deer_mouse ~ kangaroo_rats + I(year - 1990)"
UNEVEN = DATA.assign(few=np.sqrt(DATA["unit"] * 3).astype(int))


def jackknifed(model, xi=-0.2, groups="few", data=UNEVEN, formula="y ~ x + d", **keywords):
    keywords = {"groups": groups, "information": "expected", **keywords}
    return fit(model, xi, formula, data, cov_type="jackknife", cov_kwds=keywords)


def moves(model, results, members):
    """Return one scoring step from the estimate without each of some sets of rows, scaled."""
    beta = results.params.to_numpy()
    own = scores(model, beta, results.xi)
    weight = multiplier(model, beta, results.xi) * stats.genextreme.pdf(X @ beta, -results.xi)
    steps = [np.linalg.solve(X.T @ (X * (weight * ~m)[:, None]), m @ own) for m in members]
    return np.array(steps) * np.sqrt(1 - 1 / len(steps))


def clusters(*names):
    codes = UNEVEN.groupby(list(names)).ngroup().to_numpy()
    return [codes == code for code in np.unique(codes)]


def count(moved):
    return np.sum(moved**2, axis=0) ** 2 / np.sum(moved**4, axis=0)


@both
def test_the_jackknife_follows_its_definition_into_every_test(model):
    results = jackknifed(model)
    moved = moves(model, results, clusters("few"))
    close(results.cov_params(), moved.T @ moved)
    close(results.pvalues, 2 * stats.t.sf(np.abs(results.tvalues), count(moved)))
    close(results.conf_int()[1] - results.params, stats.t.isf(0.025, count(moved)) * results.bse)
    gap = moved[:, 1] - moved[:, 2]
    pvalue = 2 * stats.t.sf(abs(np.diff(results.params)[1]) / np.sqrt(gap @ gap), count(gap))
    close([results.t_test("x = d").pvalue, results.wald_test("x = d").pvalue], pvalue)
    close(results.nested_test(fit(model, -0.2, "y ~ x")).pvalue, results.pvalues["d"])


def test_the_jackknife_is_near_that_of_real_refits():
    results = jackknifed(FenchelYoung, groups="unit")
    refits = [FenchelYoung(Y[~m], X[~m], -0.2).fit().params for m in clusters("unit")]
    gaps = np.array(refits) - results.params.to_numpy()
    close(results.bse, np.sqrt((gaps**2).sum(axis=0) * 59 / 60), 0.04)


def test_several_ways_combine_by_inclusion_and_exclusion_in_any_number_of_passes(monkeypatch):
    monkeypatch.setattr(clustering, "_NUMBERS_AT_ONCE", 500)
    results = jackknifed(FenchelYoung, groups=["few", "a"])
    ways = [["few"], ["a"], ["few", "a"]]
    one, other, joint = (moves(FenchelYoung, results, clusters(*way)) for way in ways)
    close(results.cov_params(), one.T @ one + other.T @ other - joint.T @ joint)
    df = np.minimum(count(one), count(other))
    close(results.pvalues, 2 * stats.t.sf(np.abs(results.tvalues), df))


@both
def test_the_dyadic_jackknife_leaves_out_one_member_at_a_time(model):
    keywords = {"groups": ["a", "b"], "information": "expected"}
    results = fit(model, -0.2, cov_type="dyadic-jackknife", cov_kwds=keywords)
    pairs = np.sort(DATA[["a", "b"]].to_numpy())
    moved = moves(model, results, [(pairs == member).any(axis=1) for member in range(30)])
    twice = results.get_robustcov_results(
        "cluster", groups=pairs @ [30, 1], use_correction=False, information="expected"
    )
    close(results.cov_params(), moved.T @ moved - twice.cov_params())


def test_a_term_that_lives_in_one_cluster_is_absorbed_first():
    dummies, absorbed = (
        jackknifed(FenchelYoung, formula=f"y ~ x + d {g}") for g in ("+ C(few)", "| few")
    )
    close(absorbed.bse, dummies.bse[["x", "d"]], 1e-5)
    close(absorbed.pvalues, dummies.pvalues[["x", "d"]], 1e-4)


@both
def test_the_jackknife_widens_the_table(model):
    results = jackknifed(model, None)
    plain = results.get_robustcov_results("cluster", groups="few", use_t=False)
    ours, theirs = (each.coefficients("log-odds") for each in (results, plain))
    assert (ours["upper"] - ours["lower"] > 1.1 * (theirs["upper"] - theirs["lower"])).all()


def test_the_jackknife_of_the_shape_is_near_a_step_in_the_stacked_equations():
    results = jackknifed(MaximumLikelihood, None)
    at = np.r_[results.params, results.xi]
    slopes = approx_fprime(at, lambda p: cdf(X @ p[:-1], p[-1]), centered=True)
    risk = cdf(X @ at[:-1], at[-1])
    scaled = slopes.T / (risk * (1 - risk))
    steps = [
        np.linalg.solve(scaled * ~m @ slopes, scaled * m @ (Y - risk)) for m in clusters("few")
    ]
    expected = np.sum(np.square(steps), axis=0) * (1 - 1 / len(steps))
    close(np.diag(results.cov_joint()) ** 0.5, expected**0.5, 0.03)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
@pytest.mark.parametrize("units", ["clusters", "rows"])
def test_strata_match_svyglm(portal, link, units):
    data = portal.assign(weight=1 + portal["plot"] % 3 + portal["month"] / 6)
    # Clusters are numbered afresh in each stratum, as surveys often publish them.
    data["psu"] = data.groupby("plot_type", observed=True)["plot"].rank(method="dense")
    keywords = {"strata": "plot_type"} | ({"groups": "psu"} if units == "clusters" else {})
    model = MaximumLikelihood.from_formula(RODENTS, data, link=link, sample_weights="weight")
    results, expected = model.fit(cov_type="cluster", cov_kwds=keywords), R["survey"][units][link]
    close(np.column_stack([results.params, results.bse]), np.array(expected["table"])[:, :2], 1e-5)
    close(results.pvalues, np.array(expected["table"])[:, 2], 5e-3)
    assert results.df_resid_inference == expected["df"]


def test_strata_count_the_rows_behind_a_weight_and_refuse_a_lone_unit():
    data, options = DATA.assign(n=1 + DATA["a"] % 3), {"cov_kwds": {"strata": "time"}}
    counted = fit(FenchelYoung, 0.0, data=data, given={"freq_weights": "n"}, **options)
    expanded = fit(FenchelYoung, 0.0, data=data.loc[data.index.repeat(data["n"])], **options)
    close(counted.conf_int(), expanded.conf_int())
    lone = {"strata": np.minimum(DATA["unit"], 1).rename("region"), "groups": "unit"}
    with pytest.raises(DataError, match="two clusters, but region has only one where it is 0"):
        fit(FenchelYoung, 0.0, cov_type="cluster", cov_kwds=lone)


@pytest.fixture
def years(portal):
    columns = portal.assign(n=1).groupby(["year", "plot_type"], observed=True)
    return columns[["deer_mouse", "n", "kangaroo_rats"]].sum().reset_index()


COUNTS = "deer_mouse + I(n - deer_mouse) ~ I(kangaroo_rats / n) + I(year - 1990)"


def test_quasi_matches_quasibinomial(years):
    def quasi(formula=COUNTS, data=years, **given):
        return fit(
            MaximumLikelihood, None, formula, data, {"link": "logit"} | given, cov_type="quasi"
        )

    results, smaller = quasi(), quasi(COUNTS.replace("I(kangaroo_rats / n) +", ""))
    close(
        np.column_stack([results.params, results.bse, results.pvalues]), R["quasi"]["table"], 1e-4
    )
    close(results.dispersion, R["quasi"]["dispersion"])
    close(results.nested_test(smaller).pvalue, R["quasi"]["pvalue"], 1e-5)
    twice = quasi(freq_weights=np.full(len(years), 2)), quasi(data=pd.concat([years] * 2))
    close(twice[0].conf_int(), twice[1].conf_int())
    with pytest.raises(DataError, match="more rows than parameters"):
        quasi(data=years[years["deer_mouse"] > 0].iloc[[0, 20, 40]])


@both
def test_the_dispersion_reaches_the_shape(model, years):
    plain = fit(model, None, COUNTS, years, cov_type="nonrobust")
    quasi = plain.get_robustcov_results("quasi")
    assert quasi.dispersion > 2 * plain.dispersion
    close(quasi.cov_joint(), plain.cov_joint() * quasi.dispersion)
    ratio = [each.profile.table.set_index("xi").loc[-0.5, "statistic"] for each in (plain, quasi)]
    close(ratio[0] / ratio[1], quasi.dispersion)


def test_a_repaired_covariance_ignores_units_and_origins():
    options = {"cov_type": "HAC", "cov_kwds": {"maxlags": 700, "kernel": "uniform", "fix": True}}
    one, other = (
        fit(FenchelYoung, 0.0, f, **options) for f in ("y ~ x + d", "y ~ I(9 + x / 500) + d")
    )
    close(one.tvalues[1:], other.tvalues[1:], 1e-5)
    with pytest.raises(DataError, match="a direction with no variance"):
        one.wald_test(np.eye(3))


@pytest.mark.parametrize("at_once", [7, 20_000])
def test_conley_is_the_same_in_whatever_pieces_its_kernel_is_made(monkeypatch, at_once):
    monkeypatch.setattr(nearby, "_NEAR_AT_ONCE", at_once)
    results = fit(
        FenchelYoung, 0.0, cov_type="conley", cov_kwds={"coords": ["z", "w"], "cutoff": 0.3}
    )
    pairs = np.maximum(1 - cdist(*[DATA[["z", "w"]]] * 2) / 0.3, 0)
    close(results.cov_params(), covariance(FenchelYoung, results, pairs))


def test_periods_and_dates_serve_as_time_and_few_of_them_are_pointed_out():
    def pooled(time, maxlags=2):
        keywords = {"time": time, "maxlags": maxlags}
        return fit(FenchelYoung, 0.0, cov_type="hac-groupsum", cov_kwds=keywords)

    year = 1950 + DATA["unit"]
    dates = pd.to_datetime(year.astype(str))
    close(pooled(dates.dt.date).bse, pooled(year).bse)
    close(
        pooled(dates.mask(year == 1960, dates[0]).dt.to_period("Y")).bse,
        pooled(year.replace(1960, 1950)).bse,
    )
    assert "about 20 independent runs" in " ".join(pooled(year).diagnose().table["message"])
    with pytest.raises(ValueError, match="from 0 to 1,199, one less than the number of rows"):
        pooled(year, 1200)


def test_pairwise_tests_match_statsmodels_in_little_memory():
    ours = fit(MaximumLikelihood, None, "y ~ x + C(time)", given={"link": "logit"})
    theirs = smf.logit("y ~ x + C(time)", DATA).fit(disp=0, cov_type="HC0")
    with np.errstate(divide="ignore"):
        expected = theirs.t_test_pairwise("C(time)")
    found = ours.t_test_pairwise("C(time)")
    pd.testing.assert_frame_equal(found.result_frame, expected.result_frame, atol=1e-6)
    close(found.contrasts, expected.contrasts)
    many = pd.DataFrame({"g": np.arange(120), "k": 5 + np.arange(120) % 7, "n": 50})
    results = fit(FenchelYoung, 0.0, "k + n ~ C(g)", many)
    tracemalloc.start()
    assert len(results.t_test_pairwise("C(g)").result_frame) == 7140
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 7140**2 / 20


@pytest.mark.parametrize(
    ("xi", "cov_type", "keywords"),
    [
        (0.0, "jackknife", {"groups": "unit"}),
        (0.0, "dyadic-jackknife", {"groups": ["a", "b"]}),
        (0.0, "cluster", {"strata": "time", "groups": "a"}),
        (0.0, "cluster", {"strata": "time"}),
        (0.0, "quasi", {}),
    ],
)
def test_partitions_give_the_same_table(xi, cov_type, keywords):
    parts = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2)
    options = {"cov_type": cov_type, "cov_kwds": keywords}
    tables = (fit(FenchelYoung, xi, data=d, **options).coefficients("odds") for d in (parts, DATA))
    close(*(table.drop(columns="pvalue") for table in tables), 1e-4)


def test_several_hypotheses_with_constants_match_statsmodels():
    ours = fit(MaximumLikelihood, given={"link": "logit"})
    theirs, text = smf.logit("y ~ x + d", DATA).fit(disp=0, cov_type="HC0"), "x = 1, d - x = -0.5"
    close(ours.t_test(text).summary_frame(), theirs.t_test(text).summary_frame(), 1e-5)
    close(ours.wald_test(text).pvalue, theirs.wald_test(text, scalar=True).pvalue, 1e-5)


def test_an_indefinite_meat_leaves_the_joint_covariance_valid():
    meat = np.array([[2.0, 0.5, 3.0], [0.5, 1.0, -2.0], [3.0, -2.0, 1.0]])
    mended = sandwich._with_valid_border(meat, np.eye(2))
    close(mended[:2], meat[:2])
    assert abs(np.linalg.eigvalsh(mended)[0]) < 1e-12
    meat[1, 1] = 0.125  # which leaves a direction with no variance
    mended = sandwich._with_valid_border(meat, np.eye(2))
    assert np.linalg.eigvalsh(mended)[0] > -1e-12
    moved = np.array([[1.0, 0, 0], [2000, 1, 0], [0, 0, 1]])
    bread = np.linalg.inv(moved @ moved.T)[:2, :2]
    close(sandwich._with_valid_border(moved @ meat @ moved.T, bread), moved @ mended @ moved.T)


def test_a_kernel_of_ones_own_and_a_cutoff_that_joins_everything():
    own = {"maxlags": 3, "kernel": lambda lags: 0.5 ** np.arange(lags + 1)}
    results = fit(FenchelYoung, 0.0, cov_type="HAC", cov_kwds=own)
    lags = np.abs(np.subtract.outer(*[np.arange(len(Y))] * 2))
    close(results.cov_params(), covariance(FenchelYoung, results, 0.5**lags * (lags <= 3)))
    with pytest.warns(UserWarning, match="joins most pairs"):
        fit(FenchelYoung, 0.0, cov_type="conley", cov_kwds={"coords": ["z", "w"], "cutoff": 9})
