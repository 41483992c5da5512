"""Variables that are constant within the levels of a fixed factor."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from gevglm import GevglmWarning, MaximumLikelihood, plots

pytestmark = pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")
SPELLINGS = ["temp + temp:oil | site", "temp + temp:oil + C(site)", "temp * oil | site"]


@pytest.fixture(scope="module")
def sites():
    """Three sites have oil and six do not; each has two or three plots."""
    rng = np.random.default_rng(1)
    site = np.repeat(np.arange(9), 120)
    rows = pd.DataFrame({"site": site, "oil": 1 * (site % 3 == 0), "rugged": np.sqrt(site)})
    rows["plot"] = 10 * site + rng.integers(2 + site % 2)
    rows["year"] = np.resize(np.arange(4), len(site))
    rows["temp"], rows["arm"] = rng.normal(20, 2, len(site)), rng.choice(["a", "b"], len(site))
    t = -1 + rng.normal(0, 0.3, 9)[site] + (0.1 + 0.2 * rows.oil) * (rows.temp - 20)
    return rows.assign(y=rng.binomial(1, expit(t)), late=rows.year > 1)


def fitted(terms, data, link="logit", **options):
    model = MaximumLikelihood.from_formula(f"y ~ {terms}", data, link=link)
    return model.fit(**{"bias_reduction": False} | options)


@pytest.mark.parametrize("terms", SPELLINGS)
def test_it_cannot_be_moved_with_the_levels_held(sites, terms):
    fit = fitted(terms, sites)
    for ask in (
        lambda: fit.marginal_effects("oil"),
        lambda: fit.marginal_effects("temp", at={"oil": [0, 1]}),
        lambda: fit.risk_ratio({"oil": (0, 1)}),
        lambda: fit.first_difference({"site": (0, 1)}),
        lambda: fit.response_curve("oil"),
    ):
        with pytest.warns(GevglmWarning, match="oil is constant within each level of site"):
            found = ask()
        assert found.isna().all(axis=None) and "oil is constant within" in str(found)


@pytest.mark.parametrize("terms", SPELLINGS)
def test_what_is_given_does_not_depend_on_another_variables_origin(sites, terms):
    fit, centred = fitted(terms, sites), fitted(terms, sites.assign(temp=sites.temp - 20))
    for ask in (
        lambda one: one.marginal_effects("temp", by="oil"),
        lambda one: one.marginal_effects("temp", at="mean"),
        lambda one: one.marginal_effects("temp", at={"site": 3, "oil": 1}),
        lambda one: one.marginal_means("oil"),
        lambda one: one.marginal_means("site"),
        lambda one: one.pairwise("oil"),
    ):
        assert_allclose(ask(fit), ask(centred), rtol=1e-5, equal_nan=False)
    risk = fit.predict(sites)
    slopes = risk * (1 - risk) * (fit.params["temp"] + fit.params["temp:oil"] * sites.oil)
    assert_allclose(
        fit.marginal_effects("temp", by="oil").estimate, slopes.groupby(sites.oil).mean()
    )


def test_numbers_periods_and_cells_are_held_alike(sites):
    for terms, name in (
        ("temp + temp:rugged | site", "rugged"),
        ("temp + temp:late | site + year", "late"),
        ("temp + I(temp * oil) | site^year", "oil"),
    ):
        found = fitted(terms, sites).marginal_effects().estimate
        assert found.isna().tolist() == [False, True] and found.index[1].startswith(name)
    assert fitted("temp + temp:oil + (1 | site)", sites).marginal_effects().notna().all(axis=None)


def test_a_change_within_a_level_with_one_outcome_identifies_nothing(sites):
    barren = sites.site == 1
    data = sites.assign(y=sites.y * ~barren, oil=sites.oil.mask(barren, 1 * sites.late))
    for terms in SPELLINGS[:2]:
        assert fitted(terms, data).marginal_effects("oil").isna().all(axis=None)
    data = data.assign(y=sites.y)
    assert fitted(SPELLINGS[0], data).marginal_effects("oil").notna().all(axis=None)


def test_partitions_must_agree_on_a_levels_value(sites):
    by_period = sites.sort_values("late", kind="stable", ignore_index=True)
    for data, constant in ((by_period, True), (by_period.eval("oil = oil * late"), False)):
        fit = fitted(SPELLINGS[0], dd.from_pandas(data, npartitions=2))
        assert np.isnan(fit.marginal_effects("oil").estimate.item()) == constant


def test_a_difference_on_the_links_scale_is_known_at_any_value(sites):
    fit = fitted("temp + temp:rugged | site", sites, "cloglog")
    slope = fit.params["temp"] + 1.5 * fit.params["temp:rugged"]
    assert_allclose(fit.hazard_ratio({"temp": (0, 1)}, at={"rugged": 1.5}).estimate, np.exp(slope))
    at = {"temp": [0, 1], "rugged": 1.5}
    assert_allclose(fit.pairwise("temp", at=at, scale="link").estimate, slope)
    assert fit.marginal_means("temp", at=at).isna().all(axis=None)
    assert fit.hazard_ratio({"rugged": (0, 1)}).isna().all(axis=None)


@pytest.mark.parametrize(
    "terms",
    ["arm * oil | plot + site", "arm * oil + C(site) + C(plot)", "arm * oil + C(site) | plot"],
)
def test_means_weigh_plots_within_sites_and_sites_within_regions(sites, terms):
    fit = fitted(terms, sites)
    cells = sites.drop_duplicates(["arm", "plot"])
    t = logit(fit.predict(cells)).groupby([cells.oil, cells.arm, cells.site]).mean()
    t = t.groupby(["oil", "arm"]).mean()
    assert_allclose(fit.marginal_means("arm", by="oil").estimate, expit(t))
    assert_allclose(fit.marginal_means("arm").estimate, expit(t.groupby("arm").mean()))


def test_sets_of_clusters_with_their_own_effects_are_not_tested(sites):
    plain, clustered = (fitted("arm * oil | site", sites, cluster=own) for own in (None, "site"))
    found = clustered.pairwise("oil")
    assert_allclose(found.estimate, plain.pairwise("oil").estimate)
    assert found.pvalue.isna().all() and "sets of clusters" in str(found)
    assert clustered.pairwise("arm", by="oil").notna().all(axis=None)


@pytest.mark.parametrize("outer", ["oil", "C(oil)", "rugged"])
def test_the_levels_are_tested_as_if_the_variable_had_its_own_term(sites, outer):
    expected = fitted(f"C(site) + temp * {outer}", sites).joint_tests().loc["C(site)"]
    found = fitted(f"C(site) + temp + temp:{outer}", sites).joint_tests().loc["C(site)"]
    assert found.df == 7
    assert_allclose(found, expected, rtol=1e-6)


def test_a_plot_that_would_move_it_says_why_it_is_empty(sites):
    pytest.importorskip("matplotlib")
    fit = fitted("temp + temp:rugged | site", sites)
    with pytest.warns(GevglmWarning, match="rugged is constant within"):
        plots.interaction(fit, "temp", "rugged")
    with pytest.warns(GevglmWarning, match="rugged is constant within"):
        plots.response(fit, "rugged")


@pytest.mark.parametrize("effects", ["| site + year", "+ C(year) | site", "+ C(site) + C(year)"])
def test_a_number_that_two_factors_add_up_to_cannot_be_moved(sites, effects):
    # Any origin of age gives the same fit, and would give another effect.
    aged = sites.assign(age=20 + 3 * sites.site + sites.year)
    fit = fitted(f"temp + arm + I(age**2) {effects}", aged)
    with pytest.warns(GevglmWarning, match="age is constant within each level of site × year"):
        found = fit.marginal_effects().estimate
    assert np.isnan(found["age"]) and set(found.dropna().index) == {"temp", "arm: b vs a"}
    assert fit.first_difference({"age": (30, 31)}).estimate.isna().all()
    moved = fitted(f"temp + arm + I((age - 30)**2) {effects}", aged)
    assert_allclose(fit.pairwise("arm"), moved.pairwise("arm"), rtol=1e-5, equal_nan=False)


@pytest.mark.parametrize("on_dask", [False, True])
def test_other_numbers_that_are_constant_within_cells_can_be_moved(sites, on_dask):
    # Within each partition, a single year, the product is a sum too.
    rows = sites.eval("age = 20 + 3 * site + year").eval("size = 1 + site * year")
    if on_dask:
        rows = dd.from_pandas(rows.sort_values("year", ignore_index=True), npartitions=4)
    found = fitted("np.log(size) + I(age**2) | site + year", rows).marginal_effects().estimate
    assert found.isna().to_dict() == {"size": False, "age": True}
