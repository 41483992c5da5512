"""The recipes for table and effects packages give the fit's own numbers."""

import pytest
from numpy.testing import assert_allclose

import gevglm


@pytest.fixture
def fits(panel):
    data = panel.drop(columns="group").astype({"kind": "category"})
    return gevglm.compare("y ~ x + flag + kind", data, xi=0.2).results


def test_stargazer(fits):
    html = pytest.importorskip("stargazer.stargazer").Stargazer(list(fits.values())).render_html()
    assert all(f"({fit.bse['x']:.3f})" in html for fit in fits.values())


def test_maketables(fits):
    latex = (
        pytest.importorskip("maketables").ETable(list(fits.values()), model_stats=["N"]).make("tex")
    )
    assert all(f"{fit.params['x']:.3f}" in latex for fit in fits.values())


def test_marginaleffects(fits):
    pytest.importorskip("marginaleffects")
    from marginaleffects import avg_slopes
    from marginaleffects.statsmodels.model import ModelStatsmodels

    theirs = avg_slopes(ModelStatsmodels(fits["GEV-FY"]), variables="x")
    ours = fits["GEV-FY"].marginal_effects().loc["x"]
    assert_allclose([theirs["estimate"][0], theirs["std_error"][0]], ours.iloc[:2], rtol=1e-3)
