"""statsmodels' arguments give statsmodels' values."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from gevglm import GevglmWarning, MaximumLikelihood

FORMULA = "y ~ kind + size + I(size**2) + copies + flag"


@pytest.fixture
def pair(panel):
    ours = MaximumLikelihood.from_formula(FORMULA, panel, link="logit").fit(cov_type="nonrobust")
    return ours, smf.logit(FORMULA, panel).fit(disp=0)


def test_effects_by_column(pair):
    ours, theirs = pair
    design = theirs.model.exog
    for keywords in (
        {"at": "zero"},
        {"count": True},
        {"count": True, "dummy": True, "at": "mean"},
        {"atexog": design, "at": "mean"},
        {"atexog": design, "at": "median", "method": "eydx"},
        {"atexog": design[:7], "method": "eyex"},
        {"atexog": {1: 0.5}},
        {"atexog": {3: design[::-1, 3]}},
    ):
        found, expected = ours.get_margeff(**keywords), theirs.get_margeff(**keywords)
        assert_allclose(found.margeff, expected.margeff, rtol=1e-5, err_msg=str(keywords))
        assert_allclose(found.margeff_se, expected.margeff_se, rtol=1e-5, err_msg=str(keywords))
    for keywords in ({}, {"dummy": True, "count": True, "method": "eydx"}):
        found, expected = (fit.get_margeff("all", **keywords) for fit in pair)
        assert_allclose(found.margeff, expected.margeff, rtol=1e-5)
    with pytest.raises(ValueError, match="only margeff"):
        found.summary()


def test_another_typical_row_than_statsmodels_is_named(pair, panel, recwarn):
    MaximumLikelihood.from_formula("y ~ size + flag", panel, xi=0).fit().get_margeff("mean")
    assert not recwarn
    with pytest.warns(GevglmWarning, match=r"statsmodels .* kind and I\(size \*\* 2\)"):
        pair[0].get_margeff("mean")


def test_predictions_and_residuals(pair, panel):
    new = panel.head(5)
    for keywords in (
        {"which": "linear"},
        {"average": True},
        {"average": True, "agg_weights": np.arange(5) / 2},
    ):
        found, expected = (fit.get_prediction(new, **keywords) for fit in pair)
        assert_allclose(found.predicted, expected.predicted, rtol=1e-5)
        assert_allclose(found.se, expected.se, rtol=1e-5)
    assert (
        "".join(pair[0].get_prediction(new, row_labels=[*"abcde"]).summary_frame().index) == "abcde"
    )
    for name in ("resid_dev", "resid_generalized", "resid_pearson"):
        assert_allclose(*(getattr(fit, name) for fit in pair), rtol=1e-5)
    assert_allclose(*(fit.pred_table(0.12) for fit in pair))


def test_the_frame_and_the_table(pair):
    ours, theirs = (fit.get_margeff("zero") for fit in pair)
    pd.testing.assert_frame_equal(
        ours.summary_frame(0.1), theirs.summary_frame(0.1), rtol=1e-4, check_names=False
    )
    row = next(row for row in ours.summary().tables[0].data if row[0] == "flag")
    assert row[1:3] == [f"{theirs.margeff[-1]:.4f}", f"{theirs.margeff_se[-1]:.4f}"]
