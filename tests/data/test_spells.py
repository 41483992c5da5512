import numpy as np
import pandas as pd
import pytest

from gevglm import time_since_event

POLICIES = ["elapsed", "restart", "unknown"]


def brute_force(data, keys, gaps):
    """Walk through every period of the row's unit, from its first up to the row's own."""
    history = {}
    for row in data.to_dict("records"):
        history.setdefault(tuple(row[key] for key in keys), {})[row["year"]] = row["war"]
    counts = []
    for row in data.to_dict("records"):
        outcomes = history[tuple(row[key] for key in keys)]
        count = 0
        for year in range(min(outcomes), row["year"]):
            outcome = outcomes.get(year, np.nan)
            if np.isnan(outcome) and gaps != "elapsed":
                count = 0 if gaps == "restart" else np.nan
            else:
                count = 0 if outcome == 1 else count + 1
        counts.append(count)
    return counts


def dyads(seed):
    rng = np.random.default_rng(seed)
    grid = pd.MultiIndex.from_product([list("ABC"), range(4), range(1950, 1985)])
    data = grid.to_frame(index=False, name=["a", "b", "year"]).sample(frac=0.85, random_state=seed)
    data["war"] = rng.choice([0, 1, np.nan], len(data), p=[0.75, 0.18, 0.07])
    return data.set_axis(rng.integers(0, 20, len(data)))


@pytest.fixture
def panel():
    years = [1990, 1991, 1992, 1995, 1996, 1997, 1998, 1999]
    return pd.DataFrame({"state": "A", "year": years, "war": [0, 1, 0, 0, 1, 0, np.nan, 0]})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("gaps", POLICIES)
def test_matches_a_loop_on_shuffled_dyads_with_a_duplicated_index(gaps, seed):
    data = dyads(seed)
    before = data.copy()
    result = time_since_event(data, "war", ["a", "b"], "year", gaps=gaps)
    np.testing.assert_array_equal(result, brute_force(data, ["a", "b"], gaps))
    assert result.index.equals(data.index)
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 1, 0, 3, 4, 0, 1, 2]),
        ({"gaps": "restart"}, [0, 1, 0, 0, 1, 0, 1, 0]),
        ({"gaps": "unknown"}, [0, 1, 0, np.nan, np.nan, 0, 1, np.nan]),
    ],
)
def test_worked_example(panel, options, expected):
    result = time_since_event(panel, "war", "state", "year", **options)
    pd.testing.assert_series_equal(result, pd.Series(expected, dtype=float, name="time_since_war"))


@pytest.mark.parametrize("gaps", POLICIES)
def test_a_row_never_uses_its_own_outcome(panel, gaps):
    expected = time_since_event(panel, "war", "state", "year", gaps=gaps)
    for row in panel.index:
        for outcome in (0, 1, np.nan):
            changed = panel.assign(war=panel["war"].mask(panel.index == row, outcome))
            result = time_since_event(changed, "war", "state", "year", gaps=gaps)
            np.testing.assert_array_equal(result[: row + 1], expected[: row + 1])


@pytest.mark.parametrize(
    "convert",
    [
        lambda data: data.convert_dtypes(),
        lambda data: data.astype("category"),
        lambda data: data.astype({"war": "boolean", "year": float}),
        lambda data: data.astype({"war": object, "year": "uint16"}),
        lambda data: data.assign(year=[pd.Period("2000-01", "M") + n for n in data["year"]]),
        lambda data: data.assign(year=[pd.Period("2000-01", "2M") + n for n in data["year"]]),
    ],
)
def test_dtypes_do_not_matter(panel, convert):
    pd.testing.assert_series_equal(
        time_since_event(convert(panel), "war", "state", "year", gaps="unknown"),
        time_since_event(panel, "war", "state", "year", gaps="unknown"),
    )


@pytest.mark.parametrize("rows", [0, 1])
def test_tiny_panels(panel, rows):
    assert time_since_event(panel[:rows], "war", "state", "year").tolist() == [0.0] * rows


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"year": 1990}, "'state': 'A', 'year': 1990} appears more than once"),
        ({"war": [0, 1, 4, 0, 0, 0, 0, 0]}, "'war' must be 0/1 or boolean, but holds 4"),
        ({"war": "yes"}, "holds 'yes'"),
        ({"state": ["A"] * 7 + [None]}, "'state' is missing in 1 of 8 rows"),
        ({"year": [*range(7), np.nan]}, "'year' is missing in 1 of 8 rows"),
        ({"year": np.arange(8) / 2}, "whole numbers"),
        ({"year": [*range(7), np.inf]}, "whole numbers"),
        ({"year": pd.date_range("2000", periods=8)}, "to_period"),
    ],
)
def test_bad_data_is_refused(panel, change, message):
    with pytest.raises(ValueError, match=message):
        time_since_event(panel.assign(**change), "war", "state", "year")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"gaps": "skip"}, "gaps must be"), ({"unit": "stat"}, "'stat'"), ({"unit": []}, "at least")],
)
def test_bad_arguments_are_refused(panel, change, message):
    with pytest.raises(ValueError, match=message):
        time_since_event(panel, **{"event": "war", "unit": "state", "time": "year", **change})
