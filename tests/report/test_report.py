"""The report: its verdict, its methods paragraph and its files."""

import html
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import gevglm
from gevglm import Comparison, FenchelYoung, MaximumLikelihood
from gevglm._report.methods import methods
from gevglm._report.report import comparison_report
from gevglm._report.verdict import comparison_verdict
from gevglm._report.writers.document import Picture

pyplot = pytest.importorskip("matplotlib.pyplot")
pytestmark = pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")

LOGIT = sm.families.links.Logit()
NAMES = ["R&D", "top 5%", "<b>", "=cost", "año", "$a$"]


def simulated(link, intercept, slope, rows=3000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    frame["g"] = rng.integers(50, size=rows)
    return frame.assign(y=(rng.random(rows) < link.cdf(intercept + slope * frame["x"])).astype(int))


@pytest.fixture(scope="module")
def symmetric():
    return simulated(stats.logistic, -3, 1)


@pytest.fixture(scope="module")
def skewed():
    return simulated(stats.genextreme(-0.5), -0.8, 1.2)


@pytest.fixture
def unrendered(monkeypatch):
    """Spare a test of the words the time that rendering takes."""
    monkeypatch.setattr(Picture, "render", lambda self, kind: b"")


def verdict(fits, cv=3):
    validation = fits.cross_validate(cv, progress=False)._validation if cv else None
    return comparison_verdict(fits._fits, validation)


def words(path):
    return html.unescape(re.sub(r"<[^>]*>", "", path.read_text("utf-8").partition("</head>")[2]))


def logit(formula, data):
    return MaximumLikelihood.from_formula(formula, data, link=LOGIT).fit()


def test_a_true_logit_does_as_well(symmetric):
    fits = gevglm.compare("y ~ x + z", symmetric)
    found = verdict(fits)
    assert found.headline.startswith("Logit does as well as GEV-MLE and GEV-FY on held-out rows.")
    pvalue = fits.results["Logit"].logit_test().pvalue
    assert any(
        f"does not reject the logit link for this model (p = {pvalue:.3f})" in r
        for r in found.reasons
    )


def test_a_false_logit_loses_by_the_stated_numbers(skewed):
    fits = gevglm.compare("y ~ x", skewed, xi=0.25, estimators=["Logit", "GEV-MLE"])
    validation = fits.cross_validate(3, progress=False)
    found = comparison_verdict(fits._fits, validation._validation)
    assert found.headline == "GEV-MLE does better than logit on held-out rows."
    difference, error = validation.differences.loc[("GEV-MLE", "brier")].iloc[:2]
    share = -100 * difference / validation.scores.loc["Logit", "brier"]
    gap = fits.results["Logit"].aic - fits.results["GEV-MLE"].aic
    assert (
        f"Brier score {share:.1f}% better ({-difference / error:.1f} standard" in found.reasons[0]
    )
    assert f"AIC {gap:.1f} better" in found.reasons[0]
    assert "rejects the logit link" in found.reasons[1]
    unchecked = verdict(fits, cv=None)
    assert unchecked.headline == "GEV-MLE does better than logit on the fitted rows."
    assert any("No rows were held out" in reason for reason in unchecked.reasons)


def test_a_wrong_shape_loses_to_logit():
    steep = simulated(stats.logistic, -3, 2.5)
    fits = gevglm.compare("y ~ x", steep, xi=1, estimators=["Logit", "GEV-MLE"])
    assert verdict(fits).headline.startswith("Logit does better than GEV-MLE on held-out rows.")


def test_a_rejected_logit_without_a_better_rival_is_mixed(skewed):
    fits = gevglm.compare("y ~ x", skewed, xi=-1, estimators=["Logit", "GEV-FY"])
    headline = verdict(fits).headline
    assert headline.startswith("The evidence is mixed: the score test rejects the logit link")
    assert "Logit does better than GEV-FY" in headline


def test_a_win_with_an_impossible_outcome_is_mixed(skewed):
    stray = skewed.assign(y=skewed["y"].mask(skewed["x"] == skewed["x"].min(), 1))
    found = verdict(gevglm.compare("y ~ x", stray, xi=0.5, estimators=["Logit", "GEV-FY"]))
    assert found.headline.startswith("The evidence is mixed for GEV-FY")
    assert "probability zero" in found.headline
    assert "log score infinite for GEV-FY; no finite GIC" in found.reasons[0]


def test_better_terms_are_not_credited_to_the_link(symmetric):
    gev = FenchelYoung.from_formula("y ~ x", symmetric, xi=-1).fit()
    found = verdict(Comparison({"small": logit("y ~ z", symmetric), "large": gev}))
    assert found.headline == "large has the best held-out Brier score, by a clear margin."
    assert any("no logit of the same terms" in reason for reason in found.reasons)


def test_dependent_rows_are_judged_by_gic_and_split_folds_are_flagged(symmetric):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}, "xi": -0.5}
    fits = gevglm.compare("y ~ x", symmetric, **options)
    validation = fits.cross_validate(2, groups=False, progress=False)._validation
    reasons = " ".join(comparison_verdict(fits._fits, validation).reasons)
    assert "GIC" in reasons and "AIC" not in reasons and "folds split rows" in reasons


def test_a_fit_that_stopped_early_cannot_win(skewed):
    stopped = MaximumLikelihood.from_formula("y ~ x", skewed, xi=0.25).fit(maxiter=1)
    found = verdict(Comparison({"Logit": logit("y ~ x", skewed), "GEV": stopped}), cv=None)
    assert found.headline == "There is no other fit to compare Logit with."
    assert "Left out of this verdict, for not converging: GEV." in found.reasons


def test_methods_say_what_was_done_and_cite_only_that(symmetric):
    plain, references = methods(gevglm.compare("y ~ x", symmetric, xi=0)._fits, None, False)
    assert "fixed at 0" in plain and "HC0" in plain
    assert not re.search("weight|cluster|Firth|cross-valid|score test", plain + str(references))
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}, "prevalence": 0.01}
    fits = gevglm.compare("y ~ x", symmetric, estimators="GEV-FY", firth=True, **options)
    text, references = methods(fits._fits, fits.cross_validate(2, progress=False)._validation, True)
    for phrase in (
        f"3,000 rows with {symmetric['y'].sum()} events",
        "population event rate of 0.01",
        "clustered by g, with 50 clusters",
        "For Firth logit, small-sample bias",
        "minimising the Brier score",
        "2 folds by g, seed 0",
    ):
        assert phrase in text
    cited = re.findall(r"\(([A-Z][a-z]+)[^()]* (\d{4})\)", text)
    assert sorted(set(cited)) == [
        re.match(r"(\w+).*?(\d{4})", work).groups() for work in references
    ]


def without_rows(data):
    fits = gevglm.compare("y ~ x", data, estimators=["Logit", "GEV-FY"])
    for results in fits.results.values():
        results.remove_data()
    return fits


def on_dask(data):
    frame = pytest.importorskip("dask.dataframe").from_pandas(data, 1)
    return gevglm.compare("y ~ x", frame, estimators="Logit")


def probit(data):
    model = MaximumLikelihood(data["y"].to_numpy(), sm.add_constant(data[["x"]]), link=stats.norm())
    return Comparison({"Probit": model.fit()})


@pytest.mark.usefixtures("unrendered")
@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (lambda data: gevglm.compare("y ~ 1", data), "Every link fits this model alike"),
        (lambda data: gevglm.compare("y ~ x + C(g)", data, estimators="Logit"), "C(g)yes"),
        (probit, "no other fit to compare Probit with"),
        (without_rows, "rows are not in memory"),
        (on_dask, "rows are not in memory"),
    ],
)
def test_any_comparison_has_a_report(symmetric, tmp_path, make, phrase):
    text = words(make(symmetric.iloc[:800]).report(tmp_path / "report.html", cv=None))
    assert phrase in text and "References" in text
    assert not re.search(r"\bnan\b", text, re.IGNORECASE)


@pytest.mark.usefixtures("unrendered")
def test_a_selection_names_its_winner_and_judges_the_link(skewed, tmp_path):
    formulas = {"noise": "y ~ z", "signal": "y ~ x"}
    selection = gevglm.select(formulas, skewed, xi=0.25, progress=False)
    text = words(selection.report(tmp_path / "report.html", cv=3, progress=False))
    assert "M1 (signal) with GEV-MLE ranks first of 4 candidates by AICc" in text
    assert "M1 GEV-MLE does better than logit on held-out rows" in text
    assert "M2y ~ z" in text and "Hurvich" in text


@pytest.mark.usefixtures("unrendered")
def test_a_selection_by_cross_validation_reports_only_its_leaders(skewed, tmp_path):
    options = {"xi": 0, "criterion": "brier", "cv": 2, "subsets": True, "progress": False}
    selection = gevglm.select("y ~ x + z", skewed.iloc[:600], **options)
    text = words(selection.report(tmp_path / "report.html"))
    assert "first of 12 candidates by cross-validated Brier score" in text
    scores = text.partition("Cross-validated scores")[2].partition("2 folds")[0]
    assert "M1 GEV" in scores and "M4" not in scores


@pytest.fixture(scope="module")
def awkward(symmetric):
    frame = symmetric.iloc[:600].assign(kind=np.resize(NAMES, 600)).rename(columns={"x": "$a$"})
    results = FenchelYoung.from_formula("y ~ Q('$a$') + kind", frame, xi=0).fit()
    before = pyplot.get_fignums()
    document = comparison_report(Comparison({"<b> & $^$": results})._fits, None, " ".join(NAMES))
    assert pyplot.get_fignums() == before
    # One picture shows that pictures are embedded.
    extra = [part for part in document.parts if isinstance(part, Picture)][1:]
    return type(document)(document.title, [part for part in document.parts if part not in extra])


def test_html_is_self_contained_and_starts_with_the_verdict(awkward, tmp_path):
    path = awkward.save(tmp_path / "report.html")
    source = path.read_text("utf-8")
    assert re.findall("<h2>(.*?)</h2>", source)[:2] == ["Verdict", "Data"]
    assert "<b>" not in source and re.findall(r'src="(.{14})', source) == ["data:image/png"]
    assert all(f"kind[T.{name}]" in words(path) for name in NAMES[:-1])


def test_word_keeps_names_and_a_bare_table_starts_at_its_caption(awkward, symmetric, tmp_path):
    docx = pytest.importorskip("docx")
    document = docx.Document(str(awkward.save(tmp_path / "report.docx")))
    assert document.paragraphs[0].text == " ".join(NAMES) and len(document.inline_shapes) == 1
    summary = Comparison([logit("y ~ x", symmetric)]).summary(title="R&D")
    assert docx.Document(str(summary.save(tmp_path / "table.docx"))).paragraphs[0].text == "R&D"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(awkward, tmp_path):
    awkward.save(tmp_path / "report.tex")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]
    assert "Overfull" not in run.stdout
