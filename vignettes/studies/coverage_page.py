"""Write the coverage study's records as a Markdown page."""

from collections.abc import Iterable, Iterator, Sequence

import coverage_designs as designs
import numpy as np
import pandas as pd
from coverage_designs import Cell

COVERAGE, SIZE = (92, 98), (2, 8)
PROFILE = ["Profile Intercept", "Profile x", "Profile d", "ξ"]
EFFECTS = ["AME x", "AME d", "Risk ratio", "Prediction"]
TESTS = ["shape_test", "nested_test", "Wald test"]
SQUARE_TESTS = ["nested_test of x²", "nested_test of x² and z"]
SQUARE_CONTRASTS = ["Wald test of x²", "Wald test of x², with no note"]


def table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 2) -> str:
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def percent(values: pd.Series, unanswered: float) -> float:
    return round(100 * values.fillna(unanswered).mean(), 1)


def shown(values: pd.Series, unanswered: float = 0.0) -> str:
    """Format a percentage with its Monte Carlo standard error."""
    rate = percent(values, unanswered)
    return f"{rate:.1f} ({np.sqrt(rate * (100 - rate) / len(values)):.1f})"


def tests_of(estimator: str) -> list[str]:
    return TESTS if estimator.endswith(", t") else TESTS + SQUARE_TESTS


class Page:
    def __init__(self, records: pd.DataFrame, cells: Sequence[Cell]) -> None:
        self.cells = {str(cell): cell for cell in cells}
        self.groups = dict(iter(records.groupby(["cell", "estimator"], sort=False)))

    def fits(self, logit: bool = False) -> Iterator[tuple[Cell, str, pd.DataFrame]]:
        for (name, estimator), draws in self.groups.items():
            if (estimator == "Logit") == logit:
                yield self.cells[name], estimator, draws

    def coverage(self, names: Sequence[str]) -> str:
        rows = ([c, e, *(shown(draws[n]) for n in names)] for c, e, draws in self.fits())
        return table(["Cell", "Fit", *(name.removeprefix("Profile ") for name in names)], rows)

    def sizes(self) -> str:
        rows = []
        for cell, estimator, draws in self.fits():
            contrast = draws["Wald test, HC0"]
            ignoring = shown(contrast, 1) if contrast.notna().any() else ""
            rows.append([cell, estimator, *(shown(draws[name], 1) for name in TESTS), ignoring])
        return table(["Cell", "Fit", *TESTS, "Wald test, HC0"], rows)

    def squares(self) -> str:
        names = SQUARE_TESTS + SQUARE_CONTRASTS
        rows = (
            [cell, estimator, *(shown(draws[name], 1) for name in names)]
            for cell, estimator, draws in self.fits()
            if names[0] in tests_of(estimator)
        )
        return table(["Cell", "Fit", *names], rows)

    def logit(self) -> str:
        rows = []
        for cell, _, draws in self.fits(logit=True):
            rate = shown(draws["logit_test"], cell.xi is None)
            rates = [rate, ""] if cell.xi is None else ["", rate]
            rows.append([cell, f"{draws['events'].mean():.0f}", *rates])
        return table(["Cell", "Mean events", "Size", "Power"], rows, labels=1)

    def judged(self) -> Iterator[tuple[Cell, str, dict[str, pd.Series], dict[str, pd.Series]]]:
        """Yield each fit's intervals and tests that should hold their level."""
        for cell, estimator, draws in self.fits():
            yield cell, estimator, dict(draws[PROFILE + EFFECTS]), dict(draws[tests_of(estimator)])
        for cell, estimator, draws in self.fits(logit=True):
            if cell.xi is None:
                yield cell, estimator, {}, dict(draws[["logit_test"]])

    def outside(self) -> str:
        rows, total, count = [], 0, 0
        for cell, estimator, intervals, tests in self.judged():
            found = [
                [
                    f"{name} {percent(values, unanswered):.1f}"
                    for name, values in entries.items()
                    if not low <= percent(values, unanswered) <= high
                ]
                for entries, (low, high), unanswered in ((intervals, COVERAGE, 0), (tests, SIZE, 1))
            ]
            total, count = total + len(intervals) + len(tests), count + sum(map(len, found))
            if any(found):
                rows.append([cell, estimator, *map("; ".join, found)])
        return (
            f"Of {total} entries, {count} are outside {COVERAGE[0]} to {COVERAGE[1]}% (coverage) "
            f"or {SIZE[0]} to {SIZE[1]}% (size). The contrasts are not judged: Wald intervals "
            "given ξ, Wald tests of x² given ξ, and HC0 tests on dependent rows.\n\n"
            + table(["Cell", "Fit", "Coverage", "Size"], rows, labels=4)
        )

    def problems(self) -> str:
        rows = []
        for cell, estimator, draws in (*self.fits(), *self.fits(logit=True)):
            names = PROFILE + EFFECTS + tests_of(estimator)
            names = ["logit_test"] if estimator == "Logit" else names
            counts = draws["problems"].explode().value_counts().sort_index()
            said = "; ".join(f"{problem} ({count})" for problem, count in counts.items())
            if (unanswered := draws[names].isna().any(axis=1).sum()) or said:
                rows.append([cell, estimator, said, unanswered])
        failed = sum(
            any(problem.startswith("Failed") for problem in problems)
            for draws in self.groups.values()
            for problems in draws["problems"]
        )
        return (
            f"{failed} of {sum(map(len, self.groups.values())):,} fits failed. An interval or test "
            "with no answer counts as a miss or a false rejection. Messages are cut to their "
            "opening words, and include those of the other fits in `nested_test`.\n\n"
            + table(["Cell", "Fit", "Messages (draws)", "Draws that lack an answer"], rows, 3)
        )


def design(draws: int, seed: int) -> str:
    x, d = designs.LOG_RISK_SLOPES
    at = ", ".join(f"{name} = {value:g}" for name, value in designs.PREDICT_AT.items())
    return f"""\
Written by `python vignettes/studies/coverage.py`, with {draws:,} draws a cell and seed {seed}.
Entries are percentages, with the Monte Carlo standard error in brackets. A cell is named by its
sampling, its true link and its expected events. [The methods](../../../docs/methods.md) define
the intervals and tests. In a hurry, read the [entries off target](#entries-off-target) and
[why they fall short](#why-they-fall-short).

## Design

Each draw fits `y ~ x + d + z` with ξ estimated and default options, apart from the covariance.
`x` and `z` are standard normal, `d` is 0 or 1 with equal odds, and `z` has no effect. At
`x = d = 0` the log risk has slopes {x:g} and {d:g} under every link. Effects are judged against
their true values for the rows drawn. The risk ratio is for `d`, and the prediction is at {at}.

| Sampling | Rows | Fitted with |
| --- | --- | --- |
| independent | {designs.ROWS:,} | HC0 |
| clustered | {designs.ROWS:,}, in {designs.CLUSTERS} equal clusters | `"cluster"` |
| dyadic | every pair of {designs.MEMBERS} members | `"dyadic"` |
| case-control | {designs.CONTROLS_PER_CASE} controls a case, from a population with \
{designs.PREVALENCE:.0%} events | `prevalence`, HC0 |

Dependent outcomes come from a Gaussian copula, which keeps each row's model true. A row's
cluster, or its two members, hold {designs.SHARED_BY_OUTCOMES:.0%} of the latent variance of \
its outcome and {designs.SHARED_BY_COVARIATES:.0%} of that of
each covariate. Rows marked "t" are the same fits with `use_t=True` and
`cov_kwds={{"df_correction": "effective"}}`."""


def page(records: pd.DataFrame, cells: Sequence[Cell], draws: int, seed: int, causes: str) -> str:
    found = Page(records, cells)
    parts = [
        "# Coverage of intervals and size of tests",
        design(draws, seed),
        "## Coefficients and shape",
        'Coverage of the 95% intervals from `conf_int(method="profile")` and `profile.conf_int()`. '
        'An open limit covers every ξ on its side; "ξ closed" is the share of intervals with two '
        "finite limits.",
        found.coverage([*PROFILE, "ξ closed"]),
        "For contrast, `conf_int()`, which takes the estimated ξ as known:",
        found.coverage(["Wald Intercept", "Wald x", "Wald d"]),
        "## Effects and predictions",
        "Coverage of 95% intervals. AME is the average marginal effect.",
        found.coverage(EFFECTS),
        "## Tests",
        "Size at the 5% level: of `shape_test` at the true ξ, and of the others for `z`. The last "
        "column ignores the dependence.",
        found.sizes(),
        "Size when x² is added to the model. It has no effect, but bends the curve as ξ does, so "
        "the Wald test given ξ fails. The last column counts its rejections in which the profile "
        "interval agrees; in the others the summary names the term in a note.",
        found.squares(),
        "`logit_test` is the same for both estimators.",
        found.logit(),
        "## Entries off target",
        found.outside(),
        "## Why they fall short",
        causes,
        "## Failures and warnings",
        found.problems(),
    ]
    return "\n\n".join(parts) + "\n"
