"""Whether the skew is real."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import gevglm
from gevglm import DataError
from gevglm._checks.terms import curve_term, rewritten

TWO = ["Logit", "GEV-FY"]


def draw(truth, rows=2500):
    rng = np.random.default_rng(11)
    data = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"])
    data["site"], data["d"] = rng.integers(25, size=rows), rng.integers(2, size=rows)
    index = data.x + 0.7 * data.z + 0.6 * data.d
    risk = {
        "logit": expit(index - 2.8),
        "curve": expit(index + 0.5 * data.x**2 - 3.4),
        "groups": expit(index - 2.8 + rng.normal(size=25)[data.site]),
        "gev": stats.genextreme(-0.5).cdf(0.5 * index - 1.1),
    }[truth]
    return data.assign(y=(rng.random(rows) < risk).astype(int))


def test_a_true_logit_keeps_its_formula_and_fits():
    fits = gevglm.compare("y ~ x + z + d", draw("logit"), estimators=TWO)
    verdict = fits.verdict(groups="site")
    assert (verdict.conclusion, verdict.formula) == ("logit", "y ~ x + z + d")
    pd.testing.assert_frame_equal(verdict.fits.params, fits.params)
    assert all(words in " ".join(str(verdict).split()) for words in ("(1 | site)", "interaction"))


def test_a_curve_that_fools_the_plain_test_is_a_missing_term():
    data = draw("curve")
    fits = gevglm.compare("y ~ x + z + d", data, estimators=TWO, xi=0)
    assert fits.results["Logit"].logit_test().pvalue < 0.01
    verdict = pickle.loads(pickle.dumps(fits.verdict()))
    assert (verdict.conclusion, verdict.formula) == ("missing term", "y ~ z + d + s(x)")
    typed = gevglm.compare(verdict.formula, data, estimators=TWO, xi=0)
    assert_allclose(verdict.fits.params, typed.params, rtol=1e-6)
    assert "s(x)" not in str(typed.results["Logit"].diagnose())


def test_groups_are_taken_from_the_covariance_or_given_as_values():
    data = draw("groups")
    data.loc[::9, "z"] = np.nan
    errors = {"cov_type": "jackknife", "cov_kwds": {"groups": "site"}}
    verdict = gevglm.compare("y ~ x + z + d", data, estimators="Logit", **errors).verdict()
    assert (verdict.conclusion, verdict.formula) == ("missing term", "y ~ x + z + d + (1 | site)")
    assert verdict.fits.results["Logit"].cov_type == "jackknife"
    plain = gevglm.compare("y ~ x + z + d", data.drop(columns="site"), estimators="Logit")
    other = plain.verdict(groups=data.site.to_numpy())
    assert other.formula.endswith("(1 | groups)")
    assert_allclose(other.fits.params, verdict.fits.params, rtol=1e-6)


@pytest.mark.parametrize("options", [{"estimators": "Logit"}, {"estimators": TWO, "xi": 0.5}])
def test_a_true_gev_is_skewed(options):
    verdict = gevglm.compare("y ~ x + z + d", draw("gev"), **options).verdict()
    assert (verdict.conclusion, verdict.formula) == ("skewed", "y ~ x + z + d")
    text = " ".join(str(verdict).split())
    assert all(words in text for words in ("ξ", "risks differ", "effects differ", "Not ruled out"))


def test_a_case_control_sample_gets_curves_but_no_random_term():
    data = draw("curve", 6000)
    sample = data[(data.y == 1) | (data.index % 4 == 0)]
    fits = gevglm.compare("y ~ x + z", sample, estimators="Logit", prevalence=data.y.mean())
    verdict = fits.verdict(groups="site")
    assert (verdict.conclusion, verdict.formula) == ("missing term", "y ~ z + s(x)")
    assert "(1 | site) could not be tried" in " ".join(str(verdict).split())


def test_the_rodents_skew_is_a_missing_curve(portal):
    terms = "plot_type + kangaroo_rats + poly(year, 2) + season_sin + season_cos"
    fits = gevglm.compare(f"deer_mouse ~ {terms}", portal, estimators="Logit")
    verdict = fits.verdict()
    assert verdict.conclusion == "missing term" and "s(year, k=20)" in verdict.formula


def test_the_formula_of_a_verdict_lacks_nothing_more(portal):
    formula = "deer_mouse ~ plot_type + kangaroo_rats + poly(year, 2)"
    errors = {"cov_type": "jackknife", "cov_kwds": {"groups": "plot"}}
    verdict = gevglm.compare(formula, portal, estimators="Logit", **errors).verdict()
    # The curve in kangaroo_rats shows only once year has its own.
    assert "s(kangaroo_rats)" in verdict.formula
    assert verdict.fits.verdict().conclusion == "logit"


def test_what_has_no_verdict_is_refused_with_the_reason():
    data = draw("logit", 400)
    matrix = gevglm.MaximumLikelihood(data.y, data[["x"]].assign(one=1), link="logit").fit()
    one, other = (gevglm.compare(f, data, xi=0).results["Logit"] for f in ("y ~ x", "y ~ z"))
    for results, reason in (([matrix], "from a formula"), ([one, other], "one formula")):
        with pytest.raises(DataError, match=reason):
            gevglm.Comparison(results).verdict()
    one.remove_data()
    with pytest.raises(DataError, match="removed"):
        gevglm.Comparison([one]).verdict()


@pytest.mark.parametrize(
    ("given", "name", "expected"),
    [
        ("np.log(size) + x | group", "size", "x + s(np.log(size)) | group"),
        ("0 + kind + x + I(x ** 2)", "x", "0 + kind + s(x)"),
        ("x * flag + (1 | group)", "x", "x + flag + x:flag + s(x) + (1 | group)"),
        ("Q('a b') + s(year, bs='cr')", "a b", "s(year, k=12, bs='cr') + s(Q('a b'), k=3)"),
    ],
)
def test_an_advised_curve_fits_without_a_warning(panel, given, name, expected, recwarn):
    panel["a b"] = panel.copies
    fit = gevglm.compare(f"y ~ {given}", panel, estimators="Logit").results["Logit"]._fit
    formula = rewritten(f"y ~ {given}", [curve_term(fit.sample, name)], {"s(year)": 12})
    assert formula == f"y ~ {expected}"
    gevglm.compare(formula, panel, estimators="Logit")
    assert not [one for one in recwarn if issubclass(one.category, gevglm.GevglmWarning)]
