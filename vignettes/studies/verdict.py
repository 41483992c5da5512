"""How often ``Comparison.verdict`` is right; writes results/verdict.md."""

import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, stats

import gevglm

sys.path.insert(0, str(Path(__file__).parents[1]))
from page import Page

DRAWS, SITES, SEED = 150, 40, 3031
ROWS = {100: 2000, 500: 4000}
ENDINGS = ["logit", "missing term", "skewed", "refused"]
#: The true distribution; the weight of x² and the sites' sd; the formula; whether sites are known.
TRUTHS = {
    "Logit": (stats.logistic(), 0, 0, "x + z + d", False),
    "Logit with a curve": (stats.logistic(), 0.4, 0, "x + z + d", False),
    "Logit with groups": (stats.logistic(), 0, 1, "x + z + d", True),
    "Logit with a curve in its only variable": (stats.logistic(), 0.4, 0, "x", False),
    "GEV, ξ = 0.5": (stats.genextreme(-0.5), 0, 0, "x + z + d", False),
}
#: With this slope the GEV has about the logit's AUC.
GEV_SLOPE = 0.3


def judged(rng: np.random.Generator, truth: str, events: int) -> tuple[bool, str]:
    """Return whether `logit_test` rejects the formula as it stands, and the verdict."""
    (law, curve, spread, terms, known), rows = TRUTHS[truth], ROWS[events]
    data = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"])
    data["d"], data["site"] = rng.integers(2, size=rows), rng.integers(SITES, size=rows)
    t = data.x + (0.7 * data.z + 0.6 * data.d) * (terms != "x") + curve * data.x**2
    t = (t + spread * rng.normal(size=SITES)[data.site]).to_numpy()
    t = t * (GEV_SLOPE if truth.startswith("GEV") else 1)
    risk = law.cdf(t + optimize.brentq(lambda a: law.cdf(a + t).sum() - events, -30, 5))
    data["y"] = (rng.random(rows) < risk).astype(int)
    errors = {"cov_type": "jackknife", "cov_kwds": {"groups": "site"}} if known else {}
    # The verdict fits a GEV itself when it needs one.
    fits = gevglm.compare(f"y ~ {terms}", data, estimators="Logit", **errors)
    rejected = fits.results["Logit"].logit_test().pvalue < 0.05
    try:
        return rejected, fits.verdict().conclusion
    except gevglm.DataError:
        return rejected, "refused"


def rates(truth: str, events: int, draws: int) -> dict[str, str]:
    seeds = ([SEED, events, draw, *truth.encode()] for draw in range(draws))
    rejected, endings = zip(
        *(judged(np.random.default_rng(s), truth, events) for s in seeds), strict=True
    )
    counts = {"`logit_test` rejects": sum(rejected)} | {e: Counter(endings)[e] for e in ENDINGS}
    row = {"Truth": truth, "Events": str(events)}
    for name, count in counts.items():
        share = count / draws
        row[name] = f"{100 * share:.1f} ({100 * np.sqrt(share * (1 - share) / draws):.1f})"
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore", gevglm.GevglmWarning)
    page = Page(__file__)
    draws = 1 if page.quick else DRAWS
    page.text(f"""
        # The verdict's error rates

        The index is x + 0.7 z + 0.6 d, with x and z normal and d 0 or 1; under the GEV it is
        multiplied by {GEV_SLOPE}. A curve adds 0.4 x², and groups add effects with a standard
        deviation of 1 for {SITES} sites, by which the errors are then jackknifed. The fitted
        formula has neither. Samples have {ROWS[100]:,} rows for 100 events and {ROWS[500]:,}
        for 500.

        Entries are percentages of {draws} samples, with their simulation errors. The aim is
        "skewed" in at most 10% of samples from a logit, and in at least 80% from the GEV with 500
        events. `logit_test` is that of the formula as it stands, at the 5% level.
    """)
    page.table(pd.DataFrame([rates(truth, events, draws) for truth in TRUTHS for events in ROWS]))
    page.save()
