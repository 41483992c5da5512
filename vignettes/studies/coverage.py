"""Measure how often the intervals in gevglm's tables cover, and how often its stars are false.

    python vignettes/studies/coverage.py --jobs 2    # writes results/coverage.md
    python vignettes/studies/coverage.py --quick     # a few draws, printed

The numbers depend on the seed and the draws, and not on the number of jobs.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from coverage_designs import SAMPLINGS, Cell
from coverage_page import page
from joblib import Parallel, delayed
from tqdm import tqdm

import gevglm

#: Methods were tuned on seed 1, which is not reported.
SEED = 2406
DRAWS = 200
RESULTS = Path(__file__).parent / "results" / "coverage.md"
PLAIN = [(30, None), (30, 0), (100, None), (100, -1), (100, 0.5), (500, None), (500, -0.5)]
CURVED = [(30, -1), (30, 0.5), (100, None), (100, 0), (500, -1), (500, 0.5)]
CELLS = [
    *(Cell("independent", xi, events) for events, xi in PLAIN),
    *(Cell("independent", xi, events, curved=True) for events, xi in CURVED),
    Cell("case-control", 0, 200),
    Cell("12 clusters", None, 200),
    Cell("30 clusters", 0, 100, curved=True),
    Cell("100 clusters", -0.5, 200),
    Cell("two-way", None, 200),
    Cell("dyads", -0.5, 200),
    Cell("spatial", None, 200),
    Cell("panel", 0, 200),
    Cell("common shocks", None, 200),
]
#: The model, its keywords, and those of its fit.
FITS: dict[str, tuple[Any, dict[str, Any], dict[str, Any]]] = {
    "Logit": (gevglm.MaximumLikelihood, {"link": "logit"}, {}),
    "MLE": (gevglm.MaximumLikelihood, {}, {}),
    "FY": (gevglm.FenchelYoung, {}, {"xi_criterion": "likelihood"}),
    "FY, Brier": (gevglm.FenchelYoung, {}, {}),
}
ORDINARY, BENDS = ["x", "d"], ["I(x ** 2)", "x:d"]


def covers(table: pd.DataFrame, truth: Any) -> float:
    """Return the share of x and d that are covered; an interval that is missing covers nothing."""
    own = table.loc[ORDINARY]
    return float(((own["lower"] <= truth) & (truth <= own["upper"])).mean())


def starred(pvalues: Any) -> float:
    return float(np.mean(~(np.asarray(pvalues) >= 0.05)))


def entries(cell: Cell, results: Any, truth: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """Yield what can be judged of one fit: a true value exists only where its link can be true."""
    table, is_logit = results.coefficients("log-odds"), results.xi is None
    yield "width", float(np.log(table["upper"] - table["lower"])[ORDINARY].mean())
    yield "z", starred(table.loc["z", "pvalue"])
    if is_logit and cell.xi is None:
        yield "logit_test", starred(results.logit_test().pvalue)
    elif is_logit:
        return
    yield "log-odds", covers(table, truth["log-odds"])
    yield "effects", covers(results.marginal_effects(ORDINARY), truth["effects"])
    if cell.curved:
        yield "bends", starred(table.loc[BENDS, "pvalue"])
        yield "bends given ξ", starred(results.pvalues[BENDS])
    if cell.xi is not None:
        lower, upper = results.profile.conf_int()
        yield "ξ", float(lower <= cell.xi <= upper)
        yield "link", covers(results.coefficients("link"), truth["link"])
        given = results.conf_int().set_axis(["lower", "upper"], axis=1)
        yield "link given ξ", covers(given, truth["link"])


def one_draw(cell: Cell, seed: int, draw: int) -> list[dict[str, Any]]:
    data = cell.draw(seed, draw)
    truth, records = cell.truth(data), []
    for label, (model, link, options) in list(FITS.items())[
        : 4 if cell.sampling == "independent" else 3
    ]:
        record: dict[str, Any] = {"cell": str(cell), "fit": label, "draw": draw, "failed": 0}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gevglm.GevglmWarning)
            try:
                model = model.from_formula(cell.formula, data, **link, **cell.model_keywords)
                results = model.fit(**SAMPLINGS[cell.sampling][0], **options)
                record.update(entries(cell, results, truth))
            except gevglm.DataError:
                record["failed"] = 1
        records.append(record)
    return records


def run(draws: int, jobs: int) -> pd.DataFrame:
    tasks = [delayed(one_draw)(cell, SEED, draw) for draw in range(draws) for cell in CELLS]
    done = tqdm(Parallel(jobs, return_as="generator")(tasks), total=len(tasks), disable=None)
    return pd.DataFrame([record for records in done for record in records])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="print two draws a cell")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    text = page(run(2 if options.quick else DRAWS, options.jobs), SEED)
    if options.quick:
        print(text)
    else:
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
