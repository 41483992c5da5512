"""Stateful transforms give patsy's numbers, on the observations that the rows stand for."""

import numpy as np
import patsy
import pytest
from numpy.testing import assert_allclose

from dask_frames import simulate, split
from gevglm import DataError
from gevglm._data.read import read_samples
from gevglm._data.weights import Extras

TERMS = [
    "center(x) + standardize(z, ddof=1) + scale(w, rescale=False)",
    "bs(x, df=6) + bs(year, df=4, degree=1, include_intercept=True, lower_bound=1990)",
    "cr(x, df=4, constraints='center') + cr(z, knots=[1, 2]) + cc(w, df=3, upper_bound=1.9)",
    "te(cr(x, df=3), cc(z, df=3), constraints='center')",
    "bs(center(x).abs(), df=4) + center(bs(z, df=3))",
]


@pytest.fixture(scope="module")
def frame():
    return simulate(300).assign(n=lambda own: own.n**2 + 1)


def design(formula, data, caller=None, **extras):
    (sample,) = read_samples([formula], data, Extras.of(**extras), caller or {})
    return np.vstack(sample.sum(lambda part, _: ([part.x],))[0])


@pytest.mark.parametrize("terms", TERMS)
def test_the_numbers_are_patsys(frame, terms):
    assert_allclose(design(f"y ~ {terms}", frame), patsy.dmatrix(terms, frame), atol=1e-12)


@pytest.mark.parametrize("terms", [*TERMS, "poly(x, 3)"])
def test_frequencies_and_trials_count_as_rows(frame, terms):
    expanded = design(f"y ~ {terms}", frame.loc[frame.index.repeat(frame.n)])
    expected = expanded[frame.n.cumsum() - 1]
    assert_allclose(design(f"y ~ {terms}", frame, freq_weights="n"), expected, atol=1e-11)
    assert_allclose(design(f"y + I(n - y) ~ {terms}", split(frame, 2)), expected, atol=1e-11)


@pytest.mark.parametrize("scale", [1, 1e-4])
def test_quantiles_of_many_values_on_partitions(frame, monkeypatch, scale):
    monkeypatch.setattr("gevglm._formula.summaries.MAX_DISTINCT", 200)
    frame = frame.assign(n=frame.n * scale)
    found, expected = (
        design("y ~ bs(x, df=6)", d, freq_weights="n") for d in (split(frame), frame)
    )
    assert_allclose(found, expected, atol=1e-12)
    assert np.linalg.matrix_rank(found) == 7


def test_patsys_own_names_and_a_users_transform(frame):
    class FromFirst:
        def memorize_chunk(self, x):
            self.first = x.iloc[0]

        def memorize_finish(self):
            pass

        def transform(self, x):
            return x - self.first

    caller = {"spline": patsy.bs, "since": patsy.stateful_transform(FromFirst)}
    found = design("y ~ spline(x, df=4) + since(z)", frame, caller, freq_weights="n")
    assert_allclose(found[:, :-1], design("y ~ bs(x, df=4)", frame, freq_weights="n"))
    assert_allclose(found[:, -1], frame.z - frame.z[0])
    with pytest.raises(DataError, match="all rows in one place"):
        design("y ~ since(z)", split(frame), caller)
