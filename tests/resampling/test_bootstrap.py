import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gevglm import FenchelYoung, GevglmWarning, MaximumLikelihood

FORMULA = "y ~ x + flag"


def test_the_numbers_do_not_depend_on_n_jobs(panel):
    results = FenchelYoung.from_formula(FORMULA, panel).fit()
    one, two = (results.bootstrap(8, groups="group", seed=5, n_jobs=jobs) for jobs in (1, 2))
    assert_array_equal(one.params, two.params)
    assert_array_equal(one.xi, two.xi)
    assert one.xi.nunique() > 4
    assert not np.allclose(one.params, results.bootstrap(8, groups="group", seed=6).params)


def test_a_draw_is_a_fit_to_resampled_clusters(panel):
    draws = FenchelYoung.from_formula(FORMULA, panel).fit().bootstrap(2, groups="group", seed=5)
    chosen = np.random.default_rng([5, 1]).integers(50, size=50)
    refit = FenchelYoung.from_formula(FORMULA, panel.set_index("group").loc[chosen]).fit()
    assert_allclose([*draws.params.loc[1], draws.xi[1]], [*refit.params, refit.xi], rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "fitting"),
    [
        ({}, {}),
        ({"freq_weights": "copies"}, {}),
        ({}, {"cov_type": "cluster", "cov_kwds": {"groups": "row"}}),
    ],
)
def test_standard_errors_agree_with_the_sandwich(model, fitting, panel):
    doubled = panel.loc[panel.index.repeat(2)].rename_axis("row").reset_index()
    results = FenchelYoung.from_formula(FORMULA, doubled, xi=0.2, **model).fit(**fitting)
    # 400 draws leave a relative error of about 3.5%.
    assert_allclose(results.bootstrap(400, seed=0).bse, results.bse, rtol=0.12)


def test_case_control_draws_keep_the_event_rate(panel):
    results = FenchelYoung.from_formula("y ~ 1", panel, xi=0, prevalence=0.01).fit()
    assert_allclose(results.bootstrap(5, seed=0).params, results.params.iloc[0])


def test_failed_draws_are_counted():
    data = {"x": np.arange(12.0), "y": [0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1]}
    with pytest.warns(GevglmWarning, match="draws failed: complete separation"):
        draws = FenchelYoung.from_formula("y ~ x", data, xi=0).fit().bootstrap(30, seed=0)
    assert draws.failed == draws.params.x.isna().sum() > 0
    assert f"{draws.failed} failed" in str(draws.summary())


def test_progress_bar(panel, capsys):
    results = FenchelYoung.from_formula(FORMULA, panel, xi=0).fit()
    results.bootstrap(3, progress=False)
    assert not capsys.readouterr().err
    results.bootstrap(3)
    assert "Bootstrap" in capsys.readouterr().err


def test_each_draw_has_its_own_log_odds(panel):
    results = FenchelYoung.from_formula(FORMULA, panel).fit(
        cov_type="jackknife", cov_kwds={"groups": "group"}
    )
    draws, refits = results.bootstrap(2, seed=5), []
    for number in range(2):
        rows = panel.set_index("group").loc[
            np.random.default_rng([5, number]).integers(50, size=50)
        ]
        refits.append(FenchelYoung.from_formula(FORMULA, rows).fit().coefficients("log-odds"))
    found = draws.coefficients("log-odds")
    assert_allclose(found.estimate, results.coefficients("log-odds").estimate)
    assert_allclose(found.std_err, np.std([r.estimate for r in refits], axis=0, ddof=1), rtol=1e-3)
    assert_allclose(draws.coefficients("odds").upper, np.exp(found.upper))
    assert "Flagged" in str(draws.summary(scale="odds", labels={"flag": "Flagged"}))


def test_prior_correction_is_made_again_in_each_draw_of_clusters(panel):
    def fit(rows):
        options = {"link": "logit", "prevalence": 0.01, "case_control": "prior"}
        return MaximumLikelihood.from_formula(FORMULA, rows, **options).fit()

    rows = panel.set_index("group").loc[np.random.default_rng([5, 0]).integers(50, size=50)]
    assert_allclose(fit(panel).bootstrap(2, groups="group", seed=5).params.loc[0], fit(rows).params)


def test_a_survey_is_resampled_by_its_clusters(panel):
    design = {"groups": "plot", "strata": "region"}
    panel["region"], panel["plot"] = np.divmod(panel.group, 10)
    results = FenchelYoung.from_formula(FORMULA, panel, xi=0).fit(
        cov_type="cluster", cov_kwds=design
    )
    with pytest.warns(GevglmWarning, match="ignore the survey's strata"):
        assert "50 clusters of plot" in str(results.bootstrap(2))
    assert results.cross_validate(3).fold.groupby(panel.group).nunique().max() == 1
