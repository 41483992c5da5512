"""The solver on hard problems, judged by grids, linear programs and SciPy's distributions."""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, sparse, stats

import gevglm
from gevglm import FenchelYoung, MaximumLikelihood

pytestmark = pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")
MODELS = [FenchelYoung, MaximumLikelihood]


def read(name):
    folder = os.environ.get("GEVGLM_DATA")
    if not folder:
        pytest.skip("GEVGLM_DATA is unset")
    return pd.read_csv(Path(folder) / name)


def sample(seed, rows=200, events=15, width=1, heavy=False):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(2, (rows, width)) if heavy else rng.normal(size=(rows, width))
    latent = x.sum(axis=1) + rng.logistic(size=rows)
    return (stats.rankdata(-latent) <= events).astype(float), sm.add_constant(x)


def log_likelihood(t, y, xi, reflect=False):
    """Sum over the last axis of t."""
    link = stats.genextreme(-xi)
    t, y = (-t, 1 - y) if reflect else (t, y)
    with np.errstate(all="ignore"):
        return link.logcdf(t[..., y == 1]).sum(-1) + np.log(link.sf(t[..., y == 0])).sum(-1)


def separated_rows(y, x):
    signed, position = np.unique(x * (2 * y - 1)[:, None], axis=0, return_inverse=True)
    rows, width = signed.shape
    found = optimize.linprog(
        np.r_[np.zeros(width), -np.ones(rows)],
        sparse.hstack([-sparse.csr_matrix(signed), sparse.identity(rows)]),
        np.zeros(rows),
        bounds=[(None, None)] * width + [(0, 1)] * rows,
    )
    return (found.x[width:] > 0.5)[position.ravel()]


@pytest.mark.parametrize("xi", [-1.5, -1.0, -0.5, 0.0, 0.5, 1.5])
@pytest.mark.parametrize("trap", ["heavy tails", "stray", "no intercept", "offset"])
def test_fenchel_young_solves_its_score_equations(xi, trap):
    y, x = sample(1, width=2, heavy=trap == "heavy tails")
    offset = np.linspace(-8, 8, len(y)) * (trap == "offset")
    if trap == "stray":
        x[np.argmin(y), 1] = 999
    x = x[:, 1:] if trap == "no intercept" else x
    result = FenchelYoung(y, x, xi=xi, offset=offset).fit()
    residuals = y - stats.genextreme.cdf(x @ result.params + offset, -xi)
    assert result.converged
    np.testing.assert_allclose(residuals @ x, 0, atol=1e-6)


def test_last_step_is_checked_when_a_stray_lies_by_the_cusp():
    y, x = sample(10, width=3)
    x[:, 1] = np.random.default_rng(10).permutation(x[:, 1])
    x[np.argmax(y), 1] = 999
    result = FenchelYoung(y, x, xi=-1.4).fit()
    residuals = y - stats.genextreme.cdf(x @ result.params, 1.4)
    np.testing.assert_allclose(residuals @ x, 0, atol=1e-5)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("xi", [-1.25, -0.5, 0.5])
def test_scaling_leaves_the_fitted_values_alone(model, xi):
    y, x = sample(2, width=2)
    x = np.column_stack([x, x[:, 1] ** 2])
    year = x[:, 1] + 2000
    raw = np.column_stack([x[:, 0], year, x[:, 2] * 1e9, year**2])
    tidy, scaled = (model(y, design, xi=xi).fit() for design in (x, raw))
    assert scaled.converged
    np.testing.assert_allclose(scaled.fittedvalues, tidy.fittedvalues, atol=1e-5)


def offset_problem(seed):
    y, x = sample(seed, rows=80, events=6, heavy=True)
    return y, x[:, 1:], np.random.default_rng([seed, 1]).normal(2, 1, len(y))


@pytest.mark.parametrize("copies", [1, 1000])
@pytest.mark.parametrize("seed", [12, 30, 40])
def test_best_maximum_of_a_misspecified_model_matches_a_grid(seed, copies):
    y, x, offset = offset_problem(seed)
    best = log_likelihood(np.linspace(-10, 10, 4001)[:, None] * x.T + offset, y, 1.0).max()
    weights = np.full(len(y), copies)
    result = MaximumLikelihood(y, x, xi=1.0, offset=offset, freq_weights=weights).fit()
    assert log_likelihood(x @ result.params + offset, y, 1.0) >= best - 1e-6
    assert result.other_maxima
    assert max(result.other_maxima) < result.llf


@pytest.mark.parametrize(("xi", "reflect", "seed"), [(-1.5, False, 96), (-1.5, True, 35)])
def test_no_random_start_beats_the_fit(xi, reflect, seed):
    y, x = sample(seed, rows=100, events=10)
    with pytest.warns(gevglm.GevglmWarning, match="several maxima"):
        result = MaximumLikelihood(y, x, xi=xi, reflect=reflect).fit()
    reached = log_likelihood(x @ result.params, y, xi, reflect)
    assert reached == pytest.approx(result.llf, abs=1e-4)
    starts = result.params * np.exp(np.random.default_rng(0).normal(0, 1, (3000, 2)))
    values = log_likelihood(starts @ x.T, y, xi, reflect)
    polished = optimize.minimize(
        lambda beta: -log_likelihood(x @ beta, y, xi, reflect),
        starts[np.argmax(values)],
        method="Nelder-Mead",
    )
    assert reached >= -polished.fun - 1e-4


@pytest.mark.parametrize("xi", [-1.0, -0.5, 0.0, 0.25, 1.0])
def test_ordinary_problems_raise_no_warning(xi):
    rng = np.random.default_rng(3)
    x = sm.add_constant(rng.normal(size=(2000, 2)))
    y = rng.random(2000) < stats.logistic.cdf(x @ [-3, 0.4, -0.3])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert MaximumLikelihood(y, x, xi=xi).fit().converged


def test_maximum_is_found_when_the_data_pull_hard_against_a_wall():
    # Only slopes above 5 make the first row possible, and all other rows want them low.
    y, x = np.r_[0.0, np.ones(50)], np.r_[-1.0, np.full(50, -80.0)][:, None]
    offset = np.r_[9.0, np.zeros(50)]
    result = MaximumLikelihood(y, x, xi=-0.25, offset=offset).fit()
    best = log_likelihood(np.linspace(5, 6, 1001)[:, None] * x.T + offset, y, -0.25).max()
    assert result.converged
    assert log_likelihood(x @ result.params + offset, y, -0.25) >= best > -np.inf


def test_a_likelihood_that_is_zero_everywhere_is_refused():
    y, x = np.array([1.0, 1, 0, 0]), np.array([[1.0], [-1], [1], [-1]])
    with pytest.raises(gevglm.DataError, match="zero everywhere"):
        MaximumLikelihood(y, x, xi=0.5, offset=np.full(4, -3.0)).fit()


@pytest.mark.parametrize("model", MODELS)
def test_running_out_of_iterations_is_reported(model):
    with pytest.warns(gevglm.ConvergenceWarning):
        assert not model(*sample(4, heavy=True), xi=-0.3).fit(maxiter=1).converged


@pytest.mark.parametrize(
    ("name", "xi", "maxima"), [("a", 0.5, [-72.4712, -78.6193]), ("b", 0.25, [-70.8495, -77.0459])]
)
def test_known_rival_maxima(name, xi, maxima):
    data = read(f"hard/two_maxima_{name}.csv").to_numpy()
    y, x = data[:, 0], sm.add_constant(data[:, 1:])
    with pytest.warns(gevglm.GevglmWarning, match="several maxima"):
        result = MaximumLikelihood(y, x, xi=xi).fit()
    assert [result.llf, *result.other_maxima] == pytest.approx(maxima, abs=1e-4)
    # The profile comes to this shape from its neighbours, and must not stay on the lower hill.
    profiled = MaximumLikelihood(y, x).fit(xi_bounds=(-1.0, xi))
    assert profiled.llf >= maxima[0] - 1e-4


def test_wild_values_are_not_taken_for_separation():
    y, x = sample(0)
    x[:, 1] *= 1e-9
    x[np.flatnonzero(y == 0)[:2], 1] = 999, 1e7
    results = MaximumLikelihood(y, x, link=sm.families.links.Logit()).fit()
    assert "separation" not in str(results.diagnose().table.query("level == 'warning'")).lower()
    # The wild rows forbid a positive slope, which leaves the others with their mean.
    assert np.median(results.fittedvalues) == pytest.approx(y.sum() / (len(y) - 2), rel=1e-4)


def separated_sample(kind, seed):
    rng = np.random.default_rng(seed)
    y, x = sample(seed, rows=120, events=12, width=2)
    if kind == "levels":
        return y, np.column_stack([x, np.eye(10)[rng.integers(10, size=120)][:, 1:]])
    if kind == "crossed levels":
        factors = (np.eye(7)[rng.integers(7, size=120)][:, 1:] for _ in range(2))
        return y, np.column_stack([x, *factors])
    if kind == "complete":
        return (x[:, 1] + x[:, 2] > 1.5).astype(float), x
    x[:, 1] = np.round(x[:, 1])  # quasi-complete: the outcomes mix only where this is 1
    return np.where(x[:, 1] == 1, rng.random(120) < 0.5, x[:, 1] > 1).astype(float), x


@pytest.mark.parametrize("kind", ["levels", "crossed levels", "quasi-complete"])
@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_separated_rows_are_set_aside(kind, seed):
    y, x = separated_sample(kind, seed)
    expected = separated_rows(y, x)
    units = 10.0 ** np.random.default_rng(seed).integers(-5, 8, x.shape[1])
    # A logit probability is exactly 0 or 1 only in a row that was set aside.
    result = MaximumLikelihood(y, x * units, link=sm.families.links.Logit()).fit()
    np.testing.assert_array_equal(result.fittedvalues == y, expected)
    assert np.isnan(result.params).any() == expected.any()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("xi", [-1.5, 0.0, 0.5])
def test_complete_separation_is_refused(model, xi):
    with pytest.raises(gevglm.SeparationError):
        model(*separated_sample("complete", 0), xi=xi).fit()


def test_country_dummies_on_the_civil_war_data():
    data = read("fearon_laitin.csv.gz").dropna(subset=["onset", "gdpenl"])
    logit = sm.families.links.Logit()
    with pytest.warns(gevglm.GevglmWarning, match="Separation"):
        result = MaximumLikelihood.from_formula(
            "onset ~ gdpenl + C(country)", data, link=logit
        ).fit()
    x = np.column_stack([data.gdpenl, pd.get_dummies(data.country, dtype=float)])
    expected = separated_rows(data.onset.to_numpy(), x)
    np.testing.assert_array_equal(result.fittedvalues == data.onset, expected)
    rest = x[~expected][:, x[~expected].any(axis=0)]
    reference = sm.Logit(data.onset.to_numpy()[~expected], rest).fit(disp=False)
    assert result.params["gdpenl"] == pytest.approx(reference.params[0], rel=1e-6)


def test_empty_levels_in_large_data():
    rng = np.random.default_rng(5)
    level = rng.integers(6, size=200_000)
    y = (rng.random(len(level)) < 0.01) & (level != 2)
    # Two levels so small that a subsample misses them: one without events, one with.
    level[:6], y[:6] = [6, 6, 6, 7, 7, 7], [0, 0, 0, 0, 0, 1]
    result = FenchelYoung(y, sm.add_constant(np.eye(8)[level][:, 1:]), xi=0.5).fit()
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(result.params)), [2, 6])
    rates = np.bincount(level, y) / np.bincount(level)
    np.testing.assert_allclose(result.fittedvalues, rates[level], atol=1e-9)


def adjusted_score(beta, y, x, link, likelihood):
    """Return the bias-reducing equations, straight from their definition."""
    t = x @ beta
    with np.errstate(all="ignore"):
        p, f = link.cdf(t), link.pdf(t)
        bend = (link.pdf(t + 1e-7) - link.pdf(t - 1e-7)) / 2e-7
        variance = p * link.sf(t)
        weight = np.where(variance > 0, f / variance, 0.0) if likelihood else np.ones(len(y))
    bread = np.linalg.inv(x.T * (weight * f) @ x)
    covariance = bread @ (x.T * (weight**2 * variance) @ x) @ bread
    return (weight * (y - p + bend * ((x @ covariance) * x).sum(axis=1) / 2)) @ x


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kind", ["levels", "quasi-complete", "complete"])
@pytest.mark.parametrize("link", ["logit", "probit", -0.7, -0.3, 0.0, 0.5, 1.0])
def test_bias_reduction_solves_its_equations_under_separation(model, kind, link):
    y, x = separated_sample(kind, 0)
    assert separated_rows(y, x).any()
    if link == "logit":
        keywords, reference = {"link": sm.families.links.Logit()}, stats.logistic
    elif link == "probit":
        keywords, reference = {"link": sm.families.links.Probit()}, stats.norm
    else:
        keywords, reference = {"xi": link}, stats.genextreme(-link)
    result = model(y, x, **keywords).fit(bias_reduction=True)
    assert result.converged
    assert np.isfinite(result.bse).all()
    score = adjusted_score(result.params, y, x, reference, model is MaximumLikelihood)
    np.testing.assert_allclose(score, 0, atol=1e-5)


@pytest.mark.parametrize("seed", [42, 43, 48])
def test_bias_reduction_does_not_stall_by_a_sharp_end(seed):
    y, x = sample(seed, rows=80, events=6, width=2)
    result = MaximumLikelihood(y, x, xi=-0.7, reflect=True).fit(bias_reduction=True)
    assert result.converged
    score = adjusted_score(-result.params, 1 - y, x, stats.genextreme(0.7), likelihood=True)
    np.testing.assert_allclose(score, 0, atol=1e-4)
