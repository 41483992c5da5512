"""Why intervals miss their level: the same draws, fitted at the true shape."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from coverage_designs import PREDICT_AT, Cell
from coverage_page import table
from scipy import stats

import gevglm

CRITICAL = stats.chi2.isf(0.05, 1)
ESTIMATORS = {"MLE": gevglm.MaximumLikelihood, "FY": gevglm.FenchelYoung}


def fits(cell: Cell, estimator: str, draws: int, seed: int) -> Iterator[Any]:
    for draw in range(draws):
        model = ESTIMATORS[estimator].from_formula(
            "y ~ x + d + z", cell.draw(seed, draw), xi=cell.xi, **cell.model_keywords
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gevglm.GevglmWarning)
            yield model.fit(**cell.fit_keywords)


def dependent_rows(cell: Cell, estimator: str, draws: int, seed: int) -> dict[str, str]:
    """Compare the sandwich for z, whose coefficient is zero, with the spread of its estimates."""
    found = []
    for results in fits(cell, estimator, draws, seed):
        switch = results.get_robustcov_results
        effective = switch(**cell.fit_keywords, df_correction="effective").df_resid_inference
        noted = results.diagnose().table["message"].str.startswith("A few clusters carry").any()
        found.append((results.params["z"], results.bse["z"] ** 2, effective, noted))
    estimate, variance, effective, noted = np.array(found).T
    return {
        "Cell": str(cell),
        "Fit": estimator,
        "Mean variance over true": f"{variance.mean() / np.mean(estimate**2):.2f}",
        "Its degrees of freedom": f"{2 * variance.mean() ** 2 / variance.var():.0f}",
        "Median effective count": f"{np.median(effective):.0f}",
        "Noted in the summary": f"{noted.mean():.0%}",
    }


def stratified_coverage(cell: Cell, draws: int, seed: int) -> tuple[float, float]:
    """Return how often FY covers the prediction: by HC0, and with scores centred by outcome."""
    at, covered = np.r_[1.0, list(PREDICT_AT.values())], []
    prevalence = cell.model_keywords["prevalence"]
    for results in fits(cell, "FY", draws, seed):
        x, y, beta = results.model.exog, results.model.endog, results.params.to_numpy()
        weight = np.where(y, prevalence / y.mean(), (1 - prevalence) / (1 - y.mean()))
        lever = x @ np.linalg.solve(x.T @ (x * (weight * cell.link.pdf(x @ beta))[:, None]), at)
        moves = pd.Series(lever * weight * (y - cell.link.cdf(x @ beta)))
        centred = moves - moves.groupby(y).transform("mean")
        miss = at @ beta - cell.predictor(PREDICT_AT["x"], PREDICT_AT["d"])
        variances = np.array([at @ results.cov_params().to_numpy() @ at, centred @ centred])
        covered.append(miss**2 < CRITICAL * variances)
    plain, stratified = np.mean(covered, axis=0)
    return plain, stratified


def explanation(cells: Sequence[Cell], draws: int, seed: int) -> str:
    skewed = [cell for cell in cells if cell.xi is not None]
    rows = [
        dependent_rows(cell, estimator, draws, seed)
        for cell in skewed
        if cell.fit_keywords
        for estimator in ESTIMATORS
    ]
    (sampled,) = (cell for cell in skewed if cell.model_keywords)
    plain, stratified = stratified_coverage(sampled, draws, seed)
    return f"""\
**z tests and effects on dependent rows: a few clusters carry the variance.** Rare events gather in
the clusters at high risk, so the sandwich rests on far fewer clusters than there are. It is then a
little too small and very noisy, and normal critical values allow for neither. For the coefficient
of `z`, in the same draws fitted at the true ξ:

{table(list(rows[0]), (row.values() for row in rows))}

The degrees of freedom are those of a scaled χ² with the sandwich's mean and variance. The effective
count estimates them from one sample, and the rows marked "t" use it. **Use that option when the
summary says that the clusters are uneven.** It is not the default, so that `pvalues` and the
effects equal those of statsmodels and R. `nested_test` makes its own allowance by default.

**Tests of x² are cautious.** With x² in the model the data say almost nothing about ξ, so the test
rejects only if no shape in `xi_bounds` explains the square away. Under dyads the effective count is
also small, which raises the critical value.

**Case-control samples: predictions are covered too often.** HC0 treats the number of cases as
random, though the design fixes it. At the true ξ, FY covers the prediction in {plain:.1%} of draws,
and in {stratified:.1%} if the scores are centred within cases and within controls. The package
keeps HC0, which errs on the safe side and reproduces King and Zeng's errors.

**With fifty events the data seldom rule out any shape.** Hardly any interval for ξ is closed, and
profile intervals, which join the fits at so many shapes, can be too wide. Effects on clustered rows
cover too seldom, since a handful of clusters hold the events. With so few events,
[use logit](../../which_estimator.md)."""
