"""Formulas as people type them, their slips, and the limits on a design's size."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import gevglm
from gevglm import DataError, MaximumLikelihood
from gevglm._formula import limits

pytestmark = pytest.mark.filterwarnings("error")

LOGIT, BINOMIAL = sm.families.links.Logit(), sm.families.Binomial()
SCORES = {"a": 1, "b": 2, "c": 5}


def cube(values):
    return values**3


@pytest.fixture
def data(panel):
    frame = panel.iloc[:450]
    grades = frame.kind.map({"a": "low", "b": "mid", "c": "high"})
    return frame.assign(
        wet=frame.flag == 1,
        before=np.roll(frame.kind.replace("c", "d"), 1),
        grade=pd.Categorical(grades, ["low", "mid", "high"], ordered=True),
        note=frame.kind.where(frame.kind != "c"),
        **{"top 5%": frame.effort, "gdp.pc": frame.effort, "\u00b5g": frame.effort},
    )


@pytest.fixture(params=["patsy", "formulaic"])
def engine(request):
    options = getattr(statsmodels.formula, "options", None)
    if request.param == "patsy" and options is None:
        yield
        return
    if options is None:
        pytest.skip("this statsmodels has one formula engine")
    pytest.importorskip(request.param)
    before, options.formula_engine = options.formula_engine, request.param
    yield
    options.formula_engine = before


def logit(formula, data):
    return MaximumLikelihood.from_formula(formula, data, link=LOGIT).fit(cov_type="nonrobust")


@pytest.mark.parametrize(
    "right",
    [
        "x * kind",
        "kind / x + kind:wet",
        "0 + kind + x",
        "(x + size + kind)**2 - x:size",
        "C(kind, Treatment('b')) * wet",
        "C(kind, Sum) + C(copies, Poly)",
        "C(kind, levels=['c', 'b', 'a'])",
        "C(year // 10 * 10)",
        "bs(size, df=4)",
        "cr(size, df=3, constraints='center')",
        "center(x) + I(center(size)**2) + standardize(year)",
        "np.log(size) + Q('top 5%')",
        "cube(size) + I(copies**3)",
        "I(kind == before) + I(wet * x)",
        "kind.map(SCORES)",
        "note.fillna('none')",
        "I(grade > 'low')",
        "grade.cat.codes",
        "pd.cut(size, [0, 2, 5])",
        "1",
    ],
)
def test_names_and_values_are_statsmodels(data, right):
    results, expected = logit(f"y ~ {right}", data), smf.glm(f"y ~ {right}", data, family=BINOMIAL)
    expected = expected.fit(tol=1e-12)
    pd.testing.assert_series_equal(results.params, expected.params, rtol=1e-6)
    assert_allclose(results.bse, expected.bse, rtol=1e-4)
    # A few new rows lack levels, and a categorical often comes back as text.
    new = data[data.kind != "a"].iloc[:3].astype({"grade": object})
    assert_allclose(results.predict(new), expected.fittedvalues[new.index], rtol=1e-6)


def test_either_engine_of_statsmodels(data, engine):
    formula = "y ~ x + kind + I(size**2)"
    results, expected = logit(formula, data), smf.glm(formula, data, family=BINOMIAL).fit(tol=1e-12)
    assert_allclose(results.predict(data), expected.fittedvalues, rtol=1e-6)
    table = results.wald_test_terms().table
    pairs = results.t_test_pairwise("kind").result_frame
    b, c = (np.array(expected.params.index == f"kind[T.{level}]", float) for level in "bc")
    difference, both = expected.t_test(b - c), expected.wald_test([b, c], scalar=True)
    assert_allclose(results.t_test("kind[T.b] = kind[T.c]").pvalue, difference.pvalue, rtol=1e-4)
    assert_allclose(pairs.loc["c-b", "P>|z|"], difference.pvalue, rtol=1e-4)
    assert_allclose(results.wald_test("kind[T.b], kind[T.c]").pvalue, both.pvalue, rtol=1e-4)
    assert_allclose(table.loc["kind", "pvalue"], both.pvalue, rtol=1e-4)


def test_poly_is_orthonormal_and_spans_the_powers(data):
    results, raw = (
        logit("y ~ poly(year, 3)", data),
        logit("y ~ year + I(year**2) + I(year**3)", data),
    )
    columns = results.model.exog[:, 1:]
    assert_allclose(columns.T @ columns, np.eye(3), atol=1e-10)
    assert_allclose(
        results.predict({"year": [1985, 2000]}), raw.predict({"year": [1985, 2000]}), 1e-5
    )


def test_backticks(data):
    results = logit("y ~ np.exp(`gdp.pc`) + `top 5%`:x", data)
    assert_allclose(results.params, logit("y ~ np.exp(effort) + effort:x", data).params)


@pytest.mark.parametrize("term", ["I(people**3)", "cube(people)"])
def test_powers_of_integers_do_not_overflow(data, term):
    data["people"] = (data["size"] * 1e8).astype(int)
    assert_allclose(logit(f"y ~ {term}", data).model.exog[:, 1], data.people.astype(float) ** 3)


def test_the_callers_own_variables(data):
    knots, shuffled = [1.5, 2.5], data.x.sample(frac=1, random_state=0)
    longer = pd.concat([pd.Series([5.0], [-1]), shuffled])  # noqa: F841

    def twice(values):
        return 2 * values

    formula = "y ~ bs(size, knots=knots, degree=1) + twice(effort) + I(longer * 1)"
    results = gevglm.compare(formula, data, estimators="Logit").results["Logit"]
    expected = logit("y ~ bs(size, knots=[1.5, 2.5], degree=1) + I(2 * effort) + x", data)
    knots[0] = 1.0
    assert_allclose(results.params, expected.params)
    assert_allclose(results.predict(data.assign(longer=data.x)), expected.fittedvalues)


def test_a_table_edited_after_the_fit(data):
    scores = dict(SCORES)
    results = MaximumLikelihood.from_formula("y ~ kind.map(scores)", data, link=LOGIT).fit()
    scores["a"] = 9
    assert_allclose(results.predict(data), results.fittedvalues)


def test_only_the_filled_column_may_be_missing(data):
    data.iloc[0, data.columns.get_loc("x")] = data.iloc[1, data.columns.get_loc("effort")] = np.nan
    rows = logit("y ~ I(x.fillna(0) > effort)", data).fittedvalues.index
    assert rows.equals(data.index.delete(1))


@pytest.mark.parametrize("term", ["I(x - x.mean())", "x.groupby(group).shift()", "pd.qcut(x, 3)"])
def test_terms_that_depend_on_other_rows_fit_but_do_not_predict(data, term):
    results = logit(f"y ~ {term}", data)
    assert_allclose(
        results.params, smf.glm(f"y ~ {term}", data, family=BINOMIAL).fit().params, 1e-6
    )
    with pytest.raises(DataError, match="depends on the other rows"):
        results.predict(data.iloc[:5])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ I(copies^2)", r"\^ is not a power"),
        ("y ~ x + x**2", r"write I\(x\*\*2\)"),
        ("y ~ x*x", r"write I\(x\*\*2\)"),
        ("y ~ x + (size + (1 | group))", r"Write y ~ x \+ \(1 \| group\)"),
        ("y ~ x - size", r"removes size.*I\(a - b\)"),
        ("flag + (copies - flag) ~ x", r"k \+ I\(n - k\)"),
        ("cbind(flag, copies) ~ x", r"successes \+ I\(trials - successes\)"),
        ("y ~ .", "Write out the terms"),
        ("y ~ np.log(gdp.pc)", "backticks: `gdp.pc`"),
        ("y ~ \u00b5g", "backticks: `\u00b5g`"),
        ("y ~ top 5%", "backticks"),
        ("y ~ I(x * range)", "no column 'range'"),
        ("y ~ factor(kind)", r"Use C\(\)"),
        ("y ~ x + offset(effort)", "keyword offset="),
        ("y ~ np.log(kind)", "needs numbers. kind holds labels"),
        ("y ~ C(kind, 'b')", r"must be a contrast"),
        ("y ~ C(kind, Treatment('d'))", "'d' not found.*'a', 'b' and 'c'"),
        ("y ~ poly(copies, 3)", "below the number of distinct values"),
        ("y ~ poly(x, 0)", "whole degree from 1"),
        ("y ~ center(np.log(x))", r"np.log\(x\) is undefined in rows"),
        ("x + size", "needs one response"),
    ],
)
def test_slips_in_a_formula(data, formula, message):
    with pytest.raises(DataError, match=message):
        logit(formula, data)


@pytest.fixture(scope="module")
def large():
    rows = np.arange(20_000)
    columns = {"y": rows % 7 == 0, "id": rows, "pair": rows // 2, "a": rows % 99, "b": rows % 101}
    return pd.DataFrame(columns).assign(name=lambda frame: "no. " + frame.id.astype(str))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("C(id)", r"C\(id\) has a different level in each of the 20,000 rows"),
        ("name", "name has a different level"),
        ("a + C(pair)", r"C\(pair\) makes 10,000"),
        ("C(a) * C(b)", r"C\(a\):C\(b\) makes 9,999"),
        ("bs(id, df=100000)", r"bs\(id, df=100000\) makes 100,000"),
        ("C(a):bs(id, df=2000)", r"C\(a\):bs\(id, df=2000\) makes 198,000"),
        ("te(cr(id, df=90), cr(a, df=90))", "makes 8,100"),
        ("poly(id, 5000)", "degree from 1 to 25"),
        ("*".join(f"v{j}" for j in range(30)), "crosses 30 variables"),
        (f"({'+'.join(f'v{j}' for j in range(200))})**4", "expands to about"),
    ],
    ids=lambda text: text[:30],
)
def test_a_huge_design_is_refused_before_it_is_allocated(large, right, message):
    compare = gevglm.compare  # imported now, and not while memory is traced
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=message):
            compare(f"y ~ {right}", large)
        assert tracemalloc.get_traced_memory()[1] < 30 * 2**20
    finally:
        tracemalloc.stop()


def test_the_limit_on_memory(large, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DESIGN_BYTES", 8 * len(large) * 150)
    assert MaximumLikelihood.from_formula("y ~ C(a)", large).exog.shape == (20_000, 99)
    with pytest.raises(DataError, match=r"199 columns, of which C\(b\) makes 100.*Dask"):
        MaximumLikelihood.from_formula("y ~ C(a) + C(b)", large)
    with pytest.raises(DataError, match="2 formulas would together take"):
        gevglm.select({"a": "y ~ C(a)", "b": "y ~ C(b)"}, large)


def test_the_limit_counts_the_columns_that_there_will_be(data, monkeypatch):
    formula = "y ~ kind * wet * C(copies) + kind:x"
    width = len(smf.glm(formula, data, family=BINOMIAL).exog_names)
    monkeypatch.setattr(limits, "MAX_COLUMNS", width)
    assert MaximumLikelihood.from_formula(formula, data).exog.shape[1] == width
    with pytest.raises(DataError, match=f"about {width + 1} columns"):
        MaximumLikelihood.from_formula(f"{formula} + size", data)


def test_a_wide_design_is_filled_in_slices(large):
    exog = MaximumLikelihood.from_formula("y ~ 0 + C(a) + C(b):id + C(a):pair", large).exog
    assert_allclose(exog[:, :99], np.eye(99)[large.a])
    assert_allclose(exog[:, 99:200], np.eye(101)[large.b] * large[["id"]].to_numpy())
