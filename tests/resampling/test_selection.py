import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import gevglm
from gevglm import DataError, GevglmWarning, MaximumLikelihood

FORMULAS = {"small": "y ~ x + flag", "large": "y ~ x + flag + np.log(size)"}


def test_ranks_on_common_rows_with_akaike_weights(panel):
    panel.loc[panel.index[:200], "size"] = np.nan
    chosen = gevglm.select(FORMULAS, panel, criterion="aic")
    table, common = chosen.table, panel.dropna()
    for name, formula in FORMULAS.items():
        assert_allclose(table.aic[f"{name}, Logit"], smf.logit(formula, common).fit(disp=0).aic)
        free = MaximumLikelihood.from_formula(formula, common).fit()
        assert_allclose(table.aic[f"{name}, GEV-MLE"], -2 * free.llf + 2 * (len(free.params) + 1))
    assert table.aic.is_monotonic_increasing and chosen.best.aic == table.aic.min()
    support = np.exp((table.aic.min() - table.aic) / 2)
    assert_allclose(table.weight, support / support.sum())
    mixed = sum(table.weight[label] * fit.predict(common) for label, fit in chosen.results.items())
    assert_allclose(chosen.predict(common), mixed)
    assert "GEV-FY has no aic" in str(chosen)


def test_a_criterion_that_an_estimator_lacks_is_refused(panel):
    with pytest.raises(ValueError, match="cannot rank GEV-FY"):
        gevglm.select(FORMULAS, panel, estimators=["Logit", "GEV-FY"])
    with pytest.raises(ValueError, match="sampling weights"):
        gevglm.select(FORMULAS, panel, prevalence=0.01)
    with pytest.raises(ValueError, match="does not use"):
        gevglm.select(FORMULAS, panel, groups="group")
    assert gevglm.select(FORMULAS, panel, criterion="gic", xi=0).table["rank"].tolist() == [
        *range(1, 7)
    ]


@pytest.mark.parametrize("criterion", ["brier", "roc_auc"])
def test_ranks_by_a_held_out_score(criterion, panel):
    chosen = gevglm.select(FORMULAS, panel, criterion=criterion, xi=0.2, cv=3, groups="group")
    found = chosen.cross_validate(3, groups="group")
    scores = found.scores[criterion].sort_values(ascending=criterion == "brier")
    assert_allclose(chosen.table[criterion], scores)
    assert found.differences.loc["large, GEV-FY", "brier"].baseline == "large, Logit"
    # No step towards any one fit improves on the mixture.
    mixture = found.predictions @ chosen.table.weight
    slopes = (mixture - panel.y) @ found.predictions.sub(mixture, axis=0)
    assert (slopes > -1e-8).all() and np.isclose(chosen.table.weight.sum(), 1)


def test_a_candidate_without_a_fit_is_listed_but_not_ranked(panel):
    formulas = {"sound": "y ~ x", "leak": "y ~ leak"}
    with pytest.warns(GevglmWarning, match="Not ranked"):
        table = gevglm.select(formulas, panel.assign(leak=panel.y), estimators="Logit").table
    assert table.model.tolist() == ["sound", "leak"]
    assert table["rank"].isna().tolist() == [False, True]


def test_subsets_respect_marginality(panel):
    sides = list(gevglm.all_subsets("y ~ x * flag + I(x**2) + kind", keep="kind"))
    terms = [set(side.split(" + ")) for side in sides]
    assert len(sides) == len(set(sides)) == 8
    assert all("kind" in own for own in terms)
    assert all({"x", "flag"} <= own for own in terms if "x:flag" in own)
    assert all("x" in own for own in terms if "I(x ** 2)" in own)
    assert list(gevglm.all_subsets("y ~ 0 + a + b").values()) == [
        "y ~ a - 1",
        "y ~ b - 1",
        "y ~ a + b - 1",
    ]
    assert len(gevglm.select("y ~ x * flag", panel, subsets=True, estimators="Logit").table) == 5


def test_too_many_subsets_are_refused():
    assert len(gevglm.all_subsets("y ~ " + " + ".join(f"x{j}" for j in range(10)))) == 1024
    with pytest.raises(DataError, match="1,024"):
        gevglm.all_subsets("y ~ " + " + ".join(f"x{j}" for j in range(60)))


def test_the_summary_says_what_a_ranking_leaves_out(panel):
    def said(**options):
        chosen = gevglm.select(["y ~ x"], panel, **options)
        return " ".join(str(chosen.summary()).split())

    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": "group"}, "xi": 0}
    assert "AICc takes the rows as independent" in said(criterion="aicc", **clustered)
    assert "independent" not in said(criterion="gic", **clustered) + said(xi=0)
    assert "xi = 1.00 is on the edge" in said(xi_bounds=(1, 1.2))
    assert "edge" not in said(xi=1.5)
