"""Whether a variable gets a slope or a change depends on what the formula does, not on its text."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gevglm import FenchelYoung


def hinge(values):
    return np.where(values > 0.3, values - 0.3, 0.0)


def nudged(values):
    return np.exp(values) + 0.01 * (values > 0.123)


@pytest.fixture
def rows(panel):
    rng = np.random.default_rng(3)
    return panel.assign(
        n=rng.poisson(2, len(panel)),
        rare=1 * (np.arange(len(panel)) % 97 == 5),
        wealth=np.exp(3 * rng.normal(size=len(panel))),
        round=panel.x,
    )


@pytest.mark.parametrize(
    ("terms", "name"),
    [
        ("x + I(x * (n == 1))", "x"),
        ("x + I(x * (size > 2) * (n % 2))", "x"),
        ("x + I(x * (x > 0))", "x"),
        ("I(x - 1):I(x > 1)", "x"),
        ("x + hinge(x)", "x"),
        ("np.maximum(x, size - 2)", "x"),
        ("np.abs(x)", "x"),
        ("round + np.square(round)", "round"),
        ("np.power(n, 2)", "n"),
        ("np.sqrt(n + 1)", "n"),
        ("np.log(wealth)", "wealth"),
        ("s(np.log(wealth))", "wealth"),
        ("I(x / size)", "size"),
        ("cr(x, df=4, constraints='center')", "x"),
    ],
)
def test_a_continuous_term_has_the_slope_of_its_predictions(rows, terms, name):
    fit = FenchelYoung.from_formula(f"y ~ {terms}", rows, xi=0).fit()
    step = 1e-6 * np.maximum(rows[name].abs(), 1e-3 if name == "wealth" else 0.01)
    up, down = (fit.predict(rows.assign(**{name: rows[name] + h})) for h in (step, -step))
    expected = ((up - down) / (2 * step)).mean()
    assert_allclose(fit.marginal_effects(name).estimate[name], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("terms", "name"),
    [
        ("x + I(x * (n == 1))", "n"),
        ("np.where(n == 3, 0, n)", "n"),
        ("x + I(x * (x > 1))", "x"),
        ("nudged(x)", "x"),
        ("I(x + rare * (x > 0.2))", "x"),
        ("I(np.log(wealth) + (wealth > 1))", "wealth"),
        ("np.round(x, 4)", "x"),
        ("I(year // 10)", "year"),
        ("I(year % 4)", "year"),
        ("C(np.floor(size))", "size"),
        ("I(n ** 0.5)", "n"),
        ("I((n * size) ** 0.9)", "n"),
        ("s(np.sqrt(n), k=4)", "n"),
        ("np.sqrt(2019 - year)", "year"),
        ("n.map({k: k * k for k in range(30)})", "n"),
    ],
)
def test_a_jump_or_an_infinite_slope_gives_a_change(rows, terms, name):
    fit = FenchelYoung.from_formula(f"y ~ {terms}", rows, xi=0).fit()
    low, high = (fit.predict(rows.assign(**{name: end})) for end in rows[name].agg(["min", "max"]))
    found = fit.marginal_effects(name).estimate
    assert " vs " in found.index[0]
    assert_allclose(found, (high - low).mean())


def test_the_step_shrinks_to_suit_a_steep_term(rows):
    rows["trade"] = rows.n * 1e11
    fit = FenchelYoung.from_formula("y ~ np.log1p(trade)", rows, xi=0).fit()
    risk = fit.fittedvalues
    slopes = -risk * np.log(risk) * fit.params.iloc[1] / (1 + rows.trade)
    assert_allclose(fit.marginal_effects().estimate["trade"], slopes.mean(), rtol=1e-3)


def test_a_root_that_no_row_meets_is_no_jump(rows):
    fit = FenchelYoung.from_formula("y ~ np.cbrt(x)", rows, xi=0).fit()
    assert fit.marginal_effects().index.tolist() == ["x"]


def test_an_indicator_in_a_condition_has_no_slope_of_zero(rows):
    fit = FenchelYoung.from_formula("y ~ x + I(1.0 * (flag == 1))", rows, xi=0).fit()
    assert_allclose(fit.get_margeff().margeff, fit.marginal_effects().estimate)
