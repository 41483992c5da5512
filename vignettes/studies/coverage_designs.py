"""The samples of the coverage study, and the true values behind them.

The links come from scipy, so that the truth owes nothing to the package under study.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, signal, special, stats

ROWS = {30: 1000, 100: 2000, 200: 2000, 500: 5000}
CONTROLS_PER_CASE = 5
PREVALENCE = 0.02
#: Slopes of the log risk at x = d = 0, so that effects are alike under every link.
LOG_RISK_SLOPES = np.array([0.8, 0.5])
#: The shares of latent variance that dependent rows have in common.
SHARED_BY_OUTCOMES = 0.3
SHARED_BY_COVARIATES = 0.5
#: The side of the patches that nearby places share, in a square of side 1.
PATCH = 0.1

JACKKNIFE = {"cov_type": "jackknife", "cov_kwds": {"groups": "a"}}
#: Each way of sampling: how it is fitted, and what it is.
SAMPLINGS: dict[str, tuple[dict[str, Any], str]] = {
    "independent": ({}, "Independent rows"),
    "case-control": ({}, f"{CONTROLS_PER_CASE} controls a case, with `prevalence={PREVALENCE}`"),
    "12 clusters": (JACKKNIFE, "The largest cluster is 7 times the smallest"),
    "30 clusters": (JACKKNIFE, "The same"),
    "100 clusters": (JACKKNIFE, "The same"),
    "two-way": (
        {"cov_type": "jackknife", "cov_kwds": {"groups": ["a", "b"]}},
        "30 uneven clusters, crossed with 20 even ones",
    ),
    "dyads": (
        {"cov_type": "dyadic-jackknife", "cov_kwds": {"groups": ["a", "b"]}},
        "Every pair of 64 members",
    ),
    "spatial": (
        {"cov_type": "conley", "cov_kwds": {"coords": ["a", "b"], "cutoff": 2.5 * PATCH}},
        f"Places in a unit square, whose correlation falls to zero at about {PATCH}",
    ),
    "panel": (
        {"cov_type": "hac-panel", "cov_kwds": {"groups": "a", "time": "b", "maxlags": 6}},
        "50 units in 40 periods; the shared part is autoregressive, with 0.6",
    ),
    "common shocks": (
        {"cov_type": "hac-groupsum", "cov_kwds": {"time": "b", "maxlags": 4}},
        "20 units in 100 periods; the shared part is the period's, autoregressive with 0.3",
    ),
}


def _uneven(clusters: int, rows: int) -> np.ndarray:
    ends = np.cumsum(np.exp(np.linspace(0, 2, clusters)))
    return np.searchsorted(ends / ends[-1], (np.arange(rows) + 0.5) / rows)


def _autoregressive(random: np.random.Generator, series: int, periods: int, rho: float) -> Any:
    shocks = random.normal(size=(series, periods + 50)) * np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], shocks)[:, 50:]


@dataclass(frozen=True)
class Cell:
    sampling: str
    xi: float | None  # None: the logit is true
    events: int
    #: The model also has a square and an interaction, neither of which has an effect.
    curved: bool = False

    def __str__(self) -> str:
        link = "logit" if self.xi is None else f"ξ = {self.xi:g}"
        return f"{self.sampling}, {link}, {self.events}{', curved' * self.curved}"

    @property
    def formula(self) -> str:
        return "y ~ x + d + z" + " + I(x**2) + x:d" * self.curved

    @cached_property
    def link(self) -> Any:
        return stats.logistic() if self.xi is None else stats.genextreme(-self.xi)

    @cached_property
    def beta(self) -> np.ndarray:
        """The intercept and the coefficients of x and d that give the cell's event rate."""
        rate = PREVALENCE if self.sampling == "case-control" else self.events / ROWS[self.events]
        x = special.ndtri((np.arange(2000) + 0.5) / 2000)

        def coefficients(baseline: float) -> np.ndarray:
            intercept = self.link.ppf(baseline)
            return np.r_[intercept, LOG_RISK_SLOPES * baseline / self.link.pdf(intercept)]

        def excess(baseline: float) -> float:
            a, b, c = coefficients(baseline)
            return self.link.cdf([a + b * x, a + b * x + c]).mean() - rate

        return coefficients(optimize.brentq(excess, rate / 20, rate))

    def predictor(self, x: Any, d: Any) -> Any:
        return self.beta[0] + self.beta[1] * np.asarray(x) + self.beta[2] * np.asarray(d)

    @property
    def model_keywords(self) -> dict[str, Any]:
        return {"prevalence": PREVALENCE} if self.sampling == "case-control" else {}

    def _keys(self, random: np.random.Generator, rows: int) -> tuple[Any, Any]:
        """Return the columns a and b, which say how rows depend on each other."""
        place = np.arange(rows)
        if self.sampling.endswith("clusters"):
            return _uneven(int(self.sampling.split()[0]), rows), 0 * place
        return {
            "two-way": (_uneven(30, rows), place % 20),
            "dyads": np.triu_indices(64, 1),
            "spatial": random.random((2, rows)),
            "panel": np.divmod(place, 40),
            "common shocks": np.divmod(place, 100),
        }.get(self.sampling, (place, place))

    def _shared(self, random: np.random.Generator, a: Any, b: Any) -> np.ndarray:
        """Return a standard normal for each row, which dependent rows have in common."""
        if self.sampling == "spatial":  # the sum over four shifted grids of patches
            grids = random.normal(size=(4, *[int(1 / PATCH) + 2] * 2))
            cells = (np.array([a, b]) / PATCH + random.random((4, 2, 1))).astype(int)
            return sum(grid[i, j] for grid, (i, j) in zip(grids, cells, strict=True)) / 2
        if self.sampling == "panel":
            return _autoregressive(random, 50, 40, 0.6)[a, b]
        if self.sampling == "common shocks":
            return _autoregressive(random, 1, 100, 0.3)[0, b]
        first, second = random.normal(size=(2, max(a.max(), b.max()) + 1))
        if self.sampling in ("two-way", "dyads"):
            return (first[a] + (first if self.sampling == "dyads" else second)[b]) / np.sqrt(2)
        return first[a]

    def _rows(self, random: np.random.Generator, rows: int) -> pd.DataFrame:
        a, b = self._keys(random, rows)

        def normal(share: float) -> np.ndarray:
            own = random.normal(size=len(a))
            return np.sqrt(share) * self._shared(random, a, b) + np.sqrt(1 - share) * own

        x, d, z = (normal(SHARED_BY_COVARIATES) for _ in range(3))
        d = (d > 0).astype(int)
        # A Gaussian copula: each row's uniform is still uniform, so its model stays true.
        y = special.ndtr(normal(SHARED_BY_OUTCOMES)) < self.link.cdf(self.predictor(x, d))
        return pd.DataFrame({"y": y.astype(int), "x": x, "d": d, "z": z, "a": a, "b": b})

    def draw(self, seed: int, number: int) -> pd.DataFrame:
        random = np.random.default_rng([seed, zlib.crc32(str(self).encode()), number])
        if self.sampling != "case-control":
            return self._rows(random, ROWS[self.events])
        population = self._rows(random, int(2 * self.events / PREVALENCE))
        cases, controls = (population[population["y"] == y] for y in (1, 0))
        chosen = [cases[: self.events], controls[: CONTROLS_PER_CASE * self.events]]
        return pd.concat(chosen, ignore_index=True)

    def truth(self, data: pd.DataFrame) -> dict[str, np.ndarray]:
        """Return the true values for x and d in these rows, which standard errors take as fixed."""
        weight = np.ones(len(data))
        if self.sampling == "case-control":
            weight = np.where(data["y"], PREVALENCE * CONTROLS_PER_CASE, 1 - PREVALENCE)
        t = self.predictor(data["x"], data["d"])
        risk, line = self.link.cdf(t), np.column_stack([np.ones(len(t)), (t - t.mean()) / t.std()])
        nearest = optimize.root(lambda c: weight * (risk - special.expit(line @ c)) @ line, [-3, 1])
        assert nearest.success
        change = self.link.cdf(self.predictor(data["x"], 1)) - self.link.cdf(
            self.predictor(data["x"], 0)
        )
        effects = np.average([self.beta[1] * self.link.pdf(t), change], axis=1, weights=weight)
        slopes = self.beta[1:]
        return {"link": slopes, "log-odds": slopes * nearest.x[1] / t.std(), "effects": effects}
