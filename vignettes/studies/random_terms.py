"""Do intervals cover, and tests keep their size, with random intercepts and correlated slopes?

It writes results/random_terms.md, in about 80 minutes of one core; --quick runs a few draws.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from terms import MASSES, MODELS, NODES, SHAPES, Truth, covers

import gevglm

sys.path.insert(0, str(Path(__file__).parent.parent))
from page import Page

#: Methods were tuned on other seeds, which are not reported.
SEED = 4021
SLOPE, LOGISTIC_VARIANCE = 0.5, np.pi**2 / 3
KINDS = ("logit", "known", "estimated", "tests")
Row = dict[str, Any]


@dataclass(frozen=True)
class Design:
    """Groups of one size. All standard deviations are in log-odds at the event rate."""

    groups: int
    size: int
    rate: float
    #: Of the intercept and then any slope of x, or else of each level of a factor.
    sds: tuple[float, ...]
    correlation: float = 0.0
    by_factor: bool = False
    #: Of a second intercept, which every four groups share.
    top: float = 0.0
    #: Covariates without an effect, which vary only between the groups.
    traits: int = 0
    #: Every four groups share an absorbed effect, which is zero.
    absorbed: bool = False

    @property
    def name(self) -> str:
        groups = f"{self.groups:,} groups of {self.size}"
        if self.top or self.absorbed:
            groups = f"{self.groups // 4} groups of 4 groups of {self.size}"
        sds = ", ".join(f"{sd:g}" for sd in ((self.top,) if self.top else ()) + self.sds)
        correlation = f"; correlation {self.correlation:g}" * (len(self.sds) > 1)
        traits = f"; {self.traits} trait{'s' * (self.traits > 1)}" * (self.traits > 0)
        return f"{groups}, {self.rate:.0%}, sd {sds}{correlation}{traits}"

    @property
    def term(self) -> str:
        if len(self.sds) > 1:
            return "(0 + kind | g)" if self.by_factor else "(x | g)"
        return "(1 | top / g)" if self.top else "(1 | g)" + " | top" * self.absorbed

    @property
    def covariance(self) -> np.ndarray:
        correlations = np.where(np.eye(len(self.sds)), 1.0, self.correlation)
        return correlations * np.outer(self.sds, self.sds)

    def loadings(self, data: pd.DataFrame) -> np.ndarray:
        if self.by_factor:
            return np.eye(len(self.sds))[data.kind.cat.codes]
        return data.x.to_numpy()[:, None] ** np.arange(len(self.sds))

    def variances(self, data: pd.DataFrame) -> np.ndarray:
        """Return what the groups add to the variance of each row's log-odds."""
        z = self.loadings(data)
        return np.sum(z @ self.covariance * z, axis=1)

    def draw(self, rng: np.random.Generator, xi: float | None) -> tuple[Truth, pd.DataFrame]:
        g = np.repeat(np.arange(self.groups), self.size)
        kind = pd.Categorical.from_codes(np.arange(len(g)) % 3, list("abc"))
        data = pd.DataFrame({"x": rng.normal(size=len(g)), "kind": kind, "g": g, "top": g // 4})
        spread = np.sqrt(SLOPE**2 + self.variances(data).mean() + self.top**2)
        truth = Truth(xi, self.rate, spread)
        effects = rng.multivariate_normal(np.zeros(len(self.sds)), self.covariance, self.groups)
        log_odds = SLOPE * data.x.to_numpy() + np.sum(self.loadings(data) * effects[g], axis=1)
        log_odds += rng.normal(0, self.top, self.groups)[g // 4]
        data["y"] = rng.random(len(g)) < truth.law.cdf(truth.predictor(log_odds))
        traits = {f"trait{j}": rng.normal(size=self.groups)[g] for j in range(self.traits)}
        return truth, data.assign(**traits)

    def effect(self, truth: Truth, data: pd.DataFrame, step: float = 0.01) -> float:
        """Return the mean effect of x on the risk, over the rows and the groups' distribution."""

        def risk(rows: pd.DataFrame) -> float:
            sd = np.sqrt(self.variances(rows) + self.top**2)
            log_odds = SLOPE * rows.x.to_numpy()[:, None] + sd[:, None] * NODES
            return (truth.law.cdf(truth.predictor(log_odds)) @ MASSES).mean()

        above, below = (risk(data.assign(x=data.x + own)) for own in (step, -step))
        return (above - below) / (2 * step)


#: Each with its draws: from a true logit, at the true shape, and with the shape estimated.
DESIGNS = {
    Design(500, 2, 0.5, (3.0,)): (500, 300, 120),
    Design(600, 3, 0.1, (2.0,)): (500, 300, 120),
    Design(400, 5, 0.05, (1.0,)): (500, 300, 120),
    Design(300, 5, 0.2, (3.0,)): (500, 300, 120),
    Design(1000, 5, 0.01, (1.5,)): (500, 300, 120),
    Design(12, 150, 0.08, (1.0,)): (500, 300, 120),
    Design(400, 3, 0.2, (1.0,), top=1.0): (500, 240, 36),
    Design(30, 40, 0.2, (1.0, 0.7), 0.5): (500, 240, 72),
    Design(200, 6, 0.3, (1.5, 1.0), -0.4): (300, 120, 0),
    Design(80, 30, 0.03, (1.0, 0.5), 0.3): (300, 120, 0),
    Design(25, 75, 0.25, (1.0, 1.0, 1.0), 0.5, by_factor=True): (200, 96, 0),
    Design(8, 100, 0.15, (1.0,), traits=1): (500, 300, 240),
    Design(20, 30, 0.15, (1.0,), traits=4): (500, 300, 240),
    Design(80, 20, 0.3, (1.0,), traits=1, absorbed=True): (500, 300, 120),
}
#: The design of a true null hypothesis, and the two models' random terms.
TESTS = (
    (Design(300, 5, 0.05, (0.0,)), "(1 | g)", ""),
    (Design(30, 50, 0.1, (0.0,)), "(1 | g)", ""),
    (Design(200, 4, 0.2, (1.0,)), "(1 | top / g)", "(1 | g)"),
    (Design(40, 25, 0.2, (1.0,)), "(x | g)", "(1 | g)"),
    (Design(40, 25, 0.2, (1.0, 0.8)), "(x | g)", "(x || g)"),
    (Design(60, 15, 0.2, (0.0,)), "(x | g)", ""),
    (Design(8, 100, 0.1, (0.0,)), "(1 | g)", ""),
    (Design(20, 30, 0.15, (0.0,), traits=4), "(1 | g)", ""),
    (Design(12, 60, 0.2, (1.0,)), "(x | g)", "(1 | g)"),
    (Design(8, 150, 0.3, (1.0, 0.8)), "(x | g)", "(x || g)"),
)
TEST_DRAWS = 900


def fitted(term: str, data: pd.DataFrame, xi: float | None, kind: str, draw: int) -> gevglm.Results:
    formula = "y ~ " + " + ".join(filter(None, ["x", *data.filter(like="trait"), term]))
    if xi is None:
        return gevglm.MaximumLikelihood.from_formula(formula, data, link="logit").fit()
    model = list(MODELS.values())[draw % len(MODELS)]
    return model.from_formula(formula, data, xi=None if kind == "estimated" else xi).fit()


def share_covered(table: pd.DataFrame, truths: Any) -> float:
    """Return the share of a table's intervals that cover. A row of NaN makes no claim."""
    covered = (table["lower"] <= truths) & (truths <= table["upper"])
    return covered[table["estimate"].notna()].mean()


def one_fit(place: int, draw: int, kind: str) -> Row:
    design, xi = list(DESIGNS)[place], None if kind == "logit" else SHAPES[draw % len(SHAPES)]
    truth, data = design.draw(np.random.default_rng([SEED, KINDS.index(kind), place, draw]), xi)
    row: Row = {"Design": f"`{design.term}`: {design.name}"}
    try:
        fit = fitted(design.term, data, xi, kind, draw)
    except gevglm.DataError:
        return row | {"refused": True}
    sds = truth.unit * np.array(((design.top,) if design.top else ()) + design.sds)
    row |= {
        "refused": False,
        "converged": fit.converged,
        "slope": covers(fit.coefficients("link").loc["x"], SLOPE * truth.unit),
        "effect": covers(fit.marginal_effects("x").iloc[0], design.effect(truth, data)),
        "sd": share_covered(fit.random_sd, sds),
        "correlation": share_covered(fit.random_corr, design.correlation),
    }
    if design.traits:
        row["trait"] = covers(fit.coefficients("link").loc["trait0"], 0.0)
    if kind == "logit":
        own, top = design.variances(data).mean(), design.top**2
        parts = np.array([top, own, top + own] if top else [own])
        row["icc"] = share_covered(fit.icc, parts / (own + top + LOGISTIC_VARIANCE))
        row["logit kept"] = fit.logit_test().pvalue > 0.05 if fit.converged else np.nan
    if kind == "estimated":
        lower, upper = fit.profile.conf_int()
        row["ξ"] = lower <= xi <= upper
    return row


def one_test(place: int, draw: int) -> Row:
    """Two of every three draws are from a logit."""
    design, larger, smaller = TESTS[place]
    xi = None if draw % 3 else SHAPES[draw // 3 % len(SHAPES)]
    _, data = design.draw(np.random.default_rng([SEED, KINDS.index("tests"), place, draw]), xi)
    name = f"`{larger}` against {f'`{smaller}`' if smaller else 'none'}: {design.name}"
    try:
        full, restricted = (fitted(term, data, xi, "known", draw) for term in (larger, smaller))
        pvalue = full.nested_test(restricted).pvalue
    except gevglm.DataError:
        return {"Design": name, "refused": True}
    return {"Design": name, "refused": False, "rejected": pvalue < 0.05}


def percentages(rows: list[Row]) -> pd.DataFrame:
    numbers = pd.DataFrame(rows).set_index("Design").astype(float).dropna(axis=1, how="all")
    by_design = numbers.groupby("Design", sort=False)
    means, draws = by_design.mean(), by_design.size()
    means.loc["All"], draws["All"] = numbers.mean(), len(numbers)
    table = means.apply(lambda own: own.map(lambda v: "" if np.isnan(v) else f"{100 * v:.1f}"))
    table.insert(0, "draws", draws.map("{:,}".format))
    return table


def quietly(work: Callable[..., Row], *arguments: Any) -> Row:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gevglm.GevglmWarning)
        return work(*arguments)


def simulated(kind: str, quick: bool) -> list[Row]:
    if kind == "tests":
        work, counts = one_test, [1 if quick else TEST_DRAWS] * len(TESTS)
    else:
        work, counts = partial(one_fit, kind=kind), [n[KINDS.index(kind)] for n in DESIGNS.values()]
        if quick:
            counts = [kind == "logit" or place == 2 for place in range(len(counts))]
    cells = ((place, draw) for place, n in enumerate(counts) for draw in range(n))
    return Parallel(1 if quick else -1)(delayed(quietly)(work, *cell) for cell in cells)


def main() -> None:
    page = Page(__file__)
    page.values(seed=SEED)
    for kind in KINDS:
        page.table(kind, percentages(simulated(kind, page.quick)))
    page.save()


if __name__ == "__main__":
    main()
