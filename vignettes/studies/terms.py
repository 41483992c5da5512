"""Do fits with smooths and group effects find the truth, and do their intervals cover it?

It writes results/terms.md; --quick runs a few draws.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import gevglm

sys.path.insert(0, str(Path(__file__).parent.parent))
from page import Page

#: Methods were tuned on seeds 1 and 2027, which are not reported.
SEED = 2912
#: Draws of each design, with the shape known and with it estimated.
DRAWS = {True: 300, False: 30}
SHAPES = (-0.5, 0.0, 0.5)
MODELS = {"GEV-MLE": gevglm.MaximumLikelihood, "GEV-FY": gevglm.FenchelYoung}
NODES = np.linspace(-4.5, 4.5, 19)
Row = dict[str, Any]


@dataclass(frozen=True)
class Truth:
    """A GEV link, and a unit of its predictor that is one of log-odds at the event rate."""

    xi: float
    rate: float

    @property
    def law(self) -> Any:
        return stats.genextreme(-self.xi)

    @property
    def unit(self) -> float:
        return self.rate * (1 - self.rate) / self.law.pdf(self.law.ppf(self.rate))

    def predictor(self, log_odds: np.ndarray) -> np.ndarray:
        return self.law.ppf(0.6 * self.rate) + self.unit * log_odds


def covers(table: pd.Series, value: float) -> bool:
    return bool(table["lower"] <= value <= table["upper"])


def groups(levels: int, size: int, rate: float) -> Callable[..., Any]:
    def design(rng: np.random.Generator, xi: float) -> tuple[str, Row, Callable[..., Row]]:
        truth, g = Truth(xi, rate), np.repeat(np.arange(levels), size)
        x = rng.normal(size=len(g))
        t = truth.predictor(0.5 * x + rng.normal(size=levels)[g])
        spread = truth.law.pdf(truth.predictor(0.5 * x[:, None] + NODES))
        effect = 0.5 * truth.unit * (spread @ special.softmax(-(NODES**2) / 2)).mean()

        def score(fit: gevglm.Results) -> Row:
            sd = fit.random_sd.iloc[0]
            return {
                "sd / truth": np.nan if fit.profile else sd["estimate"] / truth.unit,
                "sd": covers(sd, truth.unit),
                "slope": covers(fit.coefficients().loc["x"], 0.5 * truth.unit),
                "effect": covers(fit.marginal_effects("x").iloc[0], effect),
            }

        return (
            "y ~ x + (1 | g)",
            {"y": rng.random(len(g)) < truth.law.cdf(t), "x": x, "g": g},
            score,
        )

    return design


def smooths(rng: np.random.Generator, xi: float) -> tuple[str, Row, Callable[..., Row]]:
    truth, rows = Truth(xi, 0.06), 4000
    x, (w, noise, month) = rng.normal(size=rows), rng.random((3, rows))
    t = truth.predictor(0.5 * x + np.sin(2 * np.pi * w))
    grid = pd.DataFrame({"w": np.linspace(0.02, 0.98, 25), "x": 0.0, "noise": 0.5, "month": 0.5})
    curve = truth.law.cdf(truth.predictor(np.sin(2 * np.pi * grid.w)))
    effect = 0.5 * truth.unit * truth.law.pdf(t).mean()

    def score(fit: gevglm.Results) -> Row:
        lower, upper = fit.get_prediction(grid).conf_int().T
        return {
            "slope": covers(fit.coefficients().loc["x"], 0.5 * truth.unit),
            "effect": covers(fit.marginal_effects("x").iloc[0], effect),
            "across the curve": np.mean((lower <= curve) & (curve <= upper)),
            "a flat smooth is kept": fit.smooths.pvalue["s(noise)"] > 0.05,
            "a flat cycle is kept": fit.smooths.pvalue["s(month)"] > 0.05,
        }

    data = {
        "y": rng.random(rows) < truth.law.cdf(t),
        "x": x,
        "w": w,
        "noise": noise,
        "month": month,
    }
    return "y ~ x + s(w) + s(noise) + s(month, bs='cc', k=6, period=(0, 1))", data, score


def panel(rng: np.random.Generator, xi: float) -> tuple[str, Row, Callable[..., Row]]:
    truth, g = Truth(xi, 0.12), np.repeat(np.arange(100), 40)
    level = rng.normal(0, 0.6, 100)[g]
    x = rng.normal(size=len(g)) + 0.5 * level
    t = truth.predictor(0.5 * x + level)
    effect = 0.5 * truth.unit * truth.law.pdf(t).mean()

    def score(fit: gevglm.Results) -> Row:
        return {
            "slope": covers(fit.coefficients().loc["x"], 0.5 * truth.unit),
            "effect": covers(fit.marginal_effects("x").iloc[0], effect),
        }

    return "y ~ x | g", {"y": rng.random(len(g)) < truth.law.cdf(t), "x": x, "g": g}, score


DESIGNS = {
    "24 groups of 270, 8% events": groups(24, 270, 0.08),
    "160 groups of 40, 2%": groups(160, 40, 0.02),
    "600 groups of 10, 4%": groups(600, 10, 0.04),
    "Three smooths, 4,000 rows, 6%": smooths,
    "100 absorbed units of 40, 12%": panel,
}


def one_draw(design: int, draw: int, known: bool) -> list[Row]:
    (name, make), xi = list(DESIGNS.items())[design], SHAPES[draw % len(SHAPES)]
    formula, data, score = make(np.random.default_rng([SEED, design, draw, known]), xi)
    rows = []
    warnings.simplefilter("ignore", gevglm.GevglmWarning)
    for estimator, model in MODELS.items():
        options = {"bias_reduction": make is panel, "xi_criterion": None if known else "likelihood"}
        fit = model.from_formula(formula, data, xi=xi if known else None).fit(**options)
        row = {"Design": name, "Fit": estimator, "true": xi, "converged": fit.converged}
        if not known:
            lower, upper = fit.profile.conf_int()
            row["ξ"] = lower <= xi <= upper
        rows.append(row | score(fit))
    return rows


def shares(found: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    numbers = found.drop(columns=["Design", "Fit", "true", "sd / truth"]).astype(float)
    means = 100 * numbers.groupby([found[name] for name in by], sort=False).mean()
    return means.map(lambda value: "" if np.isnan(value) else f"{value:.1f}")


def write(page: Page, known: pd.DataFrame, free: pd.DataFrame) -> None:
    many, few = (found.groupby(["Design", "Fit"]).size().max() for found in (known, free))
    error = [100 * np.sqrt(0.95 * 0.05 / draws) for draws in (many, few)]
    page.text(f"""
        # Coverage with smooths and group effects

        The truth is a GEV link whose shape takes the values -0.5, 0 and 0.5 in turn (seed {SEED}).
        At the event rate, the slope is 0.5 on the log-odds scale, a random intercept has a standard
        deviation of 1, and the curve is a sine of amplitude 1. Two of the three smooths are of
        variables that do not matter. Absorbed effects are correlated with the covariate, and are
        fitted with `bias_reduction=True`. Errors are the default, HC0.

        Entries are percentages: of fits that converged, of 95% intervals that cover, and of 5%
        tests that keep a true null. An effect is the average over rows and over the groups'
        distribution.

        ## At the true shape

        {many} draws a design, so a coverage has a simulation error of {error[0]:.1f} points.
    """)
    page.table(shares(known, ["Design", "Fit"]))
    page.text("The mean estimate of the standard deviation over its true value, by the true shape:")
    ratios = known.pivot_table("sd / truth", ["Design", "Fit"], "true", sort=False).dropna()
    page.table(ratios.map("{:.2f}".format).rename(columns="ξ = {:g}".format))
    page.text(f"""
        ## With the shape estimated

        {few} draws a design, each fitted by both estimators, which are pooled. The simulation error
        is up to {error[1]:.1f} points, so these show only gross failures.
    """)
    page.table(shares(free, ["Design"]))
    page.text("""
        Absorbed levels with a few events each bias the estimate of ξ, and with it the link's scale.
        GEV-MLE warns of it, and GEV-FY adds a note. Report effects, or make the levels random.
    """)
    page.save()


def main() -> None:
    page, found = Page(__file__), []
    for known, draws in DRAWS.items():
        designs = range(len(DESIGNS)) if known or not page.quick else [0]
        numbers = range(1 if page.quick else draws)
        found.append(
            pd.DataFrame([row for d in designs for n in numbers for row in one_draw(d, n, known)])
        )
    write(page, *found)


if __name__ == "__main__":
    main()
