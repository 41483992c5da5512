"""Measure how often gevglm's 95% intervals cover and its 5% tests reject.

    python vignettes/studies/coverage.py --jobs 2    # writes results/coverage.md
    python vignettes/studies/coverage.py --quick     # a few draws, printed

The numbers depend on the seed and the draws, and not on the number of jobs.
"""

import argparse
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from coverage_causes import explanation
from coverage_designs import PREDICT_AT, Cell
from coverage_page import page
from joblib import Parallel, delayed
from tqdm import tqdm

import gevglm

SEED = 1979
DRAWS = 1000
ALPHA = 0.05
RESULTS = Path(__file__).parent / "results" / "coverage.md"
CELLS = [
    *(Cell("independent", xi, 200) for xi in (-1, -0.5, 0, 0.4)),
    Cell("clustered", -1, 200),
    Cell("clustered", 0, 200),
    Cell("dyadic", -0.5, 200),
    Cell("case-control", 0.4, 200),
    Cell("independent", -1, 50),
    Cell("independent", 0.4, 50),
    Cell("clustered", -0.5, 50),
    *(Cell(kind, None, 200) for kind in ("independent", "clustered", "dyadic", "case-control")),
    Cell("independent", None, 50),
]

Entries = Iterator[tuple[str, float]]


def covers(limits: Any, truth: float) -> float:
    lower, upper = np.asarray(limits, dtype=float)
    return np.nan if np.isnan([lower, upper]).any() else float(lower <= truth <= upper)


def rejects(pvalue: float) -> float:
    return np.nan if np.isnan(pvalue) else float(pvalue < ALPHA)


@dataclass
class Analysis:
    """One way to analyse one sample."""

    cell: Cell
    data: pd.DataFrame
    label: str
    #: The same analysis with the default degrees of freedom, whose fits this one shares.
    default: "Analysis | None" = None

    def fit(self, formula: str) -> Any:
        link = {"link": sm.families.links.Logit()} if self.label == "Logit" else {}
        model = gevglm.FenchelYoung if self.label == "FY" else gevglm.MaximumLikelihood
        model = model.from_formula(formula, self.data, **link, **self.cell.model_keywords)
        return model.fit(**self.cell.fit_keywords)

    @cached_property
    def results(self) -> Any:
        if self.default is None:
            return self.fit("y ~ x + d + z")
        switch = self.default.results.get_robustcov_results
        return switch(**self.cell.fit_keywords, use_t=True, df_correction="effective")

    @cached_property
    def without_z(self) -> Any:
        return self.fit("y ~ x + d") if self.default is None else self.default.without_z

    def intervals(self) -> Entries:
        for method in ("profile", "wald"):
            limits = self.results.conf_int(method=method)
            for name, value in zip(("Intercept", "x", "d"), self.cell.beta, strict=True):
                yield f"{method.title()} {name}", covers(limits.loc[name], value)
        shapes = self.results.profile.conf_int()
        yield "ξ", covers(shapes, self.cell.xi)
        yield "ξ closed", float(np.isfinite(shapes).all())

    def effects(self) -> Entries:
        truth, ends = self.cell.truth(self.data), ["lower", "upper"]
        for name, limits in self.results.marginal_effects(["x", "d"])[ends].iterrows():
            yield f"AME {name}", covers(limits, truth[f"AME {name}"])
        ratio = self.results.risk_ratio({"d": (0, 1)})
        yield "Risk ratio", covers(ratio[ends].iloc[0], truth["Risk ratio"])
        prediction = self.results.get_prediction(pd.DataFrame([PREDICT_AT]))
        yield "Prediction", covers(prediction.conf_int()[0], truth["Prediction"])

    def term_tests(self) -> Entries:
        yield "Wald test", rejects(self.results.pvalues["z"])
        if self.cell.fit_keywords and self.default is None:
            yield "Wald test, HC0", rejects(self.results.get_robustcov_results("HC0").pvalues["z"])
        yield "nested_test", rejects(self.results.nested_test(self.without_z).pvalue)

    def square_tests(self) -> Entries:
        """Test a term that has no effect, but can bend the curve as the shape does."""
        results = self.fit("y ~ x + d + z + I(x**2)")
        yield "nested_test of x²", rejects(results.nested_test(self.results).pvalue)
        yield "nested_test of x² and z", rejects(results.nested_test(self.without_z).pvalue)
        rejected = rejects(results.pvalues.iloc[-1])
        yield "Wald test of x²", rejected
        noted = rejected == 1 and covers(results.conf_int(method="profile").iloc[-1], 0.0) == 1
        yield "Wald test of x², with no note", 0.0 if noted else rejected

    def shape_test(self) -> Entries:
        yield "shape_test", rejects(self.results.shape_test(self.cell.xi).pvalue)

    def logit_test(self) -> Entries:
        yield "logit_test", rejects(self.results.logit_test().pvalue)

    def record(self) -> dict[str, Any]:
        """Return what the analysis measured, with its errors and warnings."""
        record: dict[str, Any] = {"cell": str(self.cell), "estimator": self.label}
        steps = [self.intervals, self.effects, self.term_tests, self.shape_test]
        if self.default is None:
            steps.append(self.square_tests)
        problems = set()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for step in [self.logit_test] if self.label == "Logit" else steps:
                try:
                    record.update(step())
                except gevglm.DataError as error:
                    stage = "Error" if "results" in vars(self) else "Failed fit"
                    problems.add(f"{stage}: {kind_of(error)}")
        lines = (line for warning in caught for line in str(warning.message).splitlines())
        problems |= {kind_of(line) for line in lines}
        return record | {"events": self.data["y"].sum(), "problems": sorted(problems)}


def kind_of(problem: object) -> str:
    """Shorten a message to its opening words, which name no rows or values."""
    return re.split(r"[,.:;]| falls on | reaches ", str(problem))[0]


def one_draw(cell: Cell, seed: int, draw: int) -> list[dict[str, Any]]:
    data = cell.draw(seed, draw)
    analyses = [] if cell.xi is None else [Analysis(cell, data, name) for name in ("MLE", "FY")]
    if cell.fit_keywords:
        analyses += [Analysis(cell, data, f"{plain.label}, t", plain) for plain in analyses]
    # logit_test fits the logit itself, so it is the same from every estimator.
    return [analysis.record() for analysis in (*analyses, Analysis(cell, data, "Logit"))]


def run(cells: list[Cell], draws: int, seed: int, jobs: int) -> pd.DataFrame:
    tasks = [delayed(one_draw)(cell, seed, draw) for cell in cells for draw in range(draws)]
    done = tqdm(Parallel(jobs, return_as="generator")(tasks), total=len(tasks), disable=None)
    return pd.DataFrame([record for records in done for record in records])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="print two draws a cell")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    draws = 2 if options.quick else DRAWS
    records = run(CELLS, draws, SEED, options.jobs)
    text = page(records, CELLS, draws, SEED, explanation(CELLS, draws, SEED))
    if options.quick:
        print(text)
    else:
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
