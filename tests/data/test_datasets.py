import numpy as np
import pandas as pd

from gevglm.datasets import load_portal

EVENTS = {
    "deer_mouse": 591,
    "cotton_rat": 122,
    "cactus_mouse": 877,
    "woodrat": 1009,
    "fulvous_harvest_mouse": 65,
}


def test_one_complete_row_for_each_plot_and_month():
    portal = load_portal()
    covariates = ["plot", "plot_type", "year", "month", "kangaroo_rats", "season_sin", "season_cos"]
    assert list(portal) == [*covariates, *EVENTS]
    assert len(portal) == 6640
    assert portal.notna().all(axis=None)
    keys = pd.MultiIndex.from_frame(portal[["plot", "year", "month"]])
    assert keys.is_unique and keys.is_monotonic_increasing
    assert portal["plot_type"].nunique() == 5
    assert (portal.groupby("plot")["plot_type"].nunique() == 1).all()


def test_counts_match_the_source():
    portal = load_portal()
    assert portal[list(EVENTS)].isin([0, 1]).all(axis=None)
    assert portal[list(EVENTS)].sum().to_dict() == EVENTS
    assert portal["kangaroo_rats"].sum() == 16127


def test_season_is_one_harmonic_of_the_month():
    portal = load_portal()
    season = portal["season_cos"] + 1j * portal["season_sin"]
    np.testing.assert_allclose(season, np.exp(2j * np.pi * portal["month"] / 12), atol=1e-10)


def test_absent_plot_months_are_as_documented():
    portal = load_portal()
    month = 12 * portal["year"] + portal["month"]
    assert (month.min(), month.max()) == (12 * 1977 + 7, 12 * 2002 + 12)
    assert month.max() - month.min() + 1 - month.nunique() == 22
    assert month[portal["plot"] == 24].min() == 12 * 1979 + 8
    before_plot_24 = month[month < 12 * 1979 + 8].nunique()
    assert 24 * month.nunique() - before_plot_24 - len(portal) == 152


def test_each_call_returns_a_fresh_frame():
    edited = load_portal()
    edited["deer_mouse"] = 0
    assert load_portal()["deer_mouse"].any()
