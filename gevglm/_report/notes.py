"""Words and cells that several tables share."""

from collections.abc import Iterable

import numpy as np

from .._common.findings import Finding
from .._common.words import count, number
from .._inference.criteria import statistic_or_nan
from .._inference.fit import Fit
from .._inference.profile import is_flat, shape_interval
from .writers.text import Advised

STARS = "* p < 0.05, ** p < 0.01, *** p < 0.001."
NAMES = {
    "rows": "Rows",
    "nobs": "Observations",
    "events": "Events",
    "dropped": "Rows dropped",
    "clusters": "Clusters",
    "members": "Members",
    "units": "Units",
    "periods": "Periods",
    "imputations": "Imputations",
    "impossible": "Impossible outcomes",
    "loss": "Mean loss",
    "dispersion": "Dispersion",
    "qaicc": "QAICc",
    "tss": "True skill statistic",
    "llf": "Log-likelihood",
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "gic": "GIC",
    "brier": "Brier score",
    "stratified_brier": "Stratified Brier score",
    "log_score": "Log score",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
}
UNITS = {
    **dict.fromkeys(("dyadic", "dyadic-jackknife"), "members"),
    "hac-panel": "units",
    "hac-groupsum": "periods",
}
_UNITS = {"dyadic": "Members", "hac-panel": "Units", "hac-groupsum": "Periods"}


def stars(pvalue: float) -> str:
    return "*" * int(np.sum(pvalue < np.array([0.05, 0.01, 0.001])))


def level(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


def fixed(value: float, digits: int) -> str:
    if not np.isfinite(value):
        return number(value)
    return f"{round(value, digits) + 0.0:.{digits}f}"


def interval(lower: float, upper: float, digits: int = 3) -> str:
    return (
        ""
        if np.isnan([lower, upper]).any()
        else f"[{number(lower, digits)}, {number(upper, digits)}]"
    )


def shape_cells(fit: Fit, alpha: float) -> tuple[str, str]:
    """Return the shape, and under it its interval or why it has none."""
    if fit.xi is None:
        return "", ""
    if not fit.shape_estimated:
        return f"{fit.xi:g}", "fixed"
    if is_flat(fit):
        return fixed(fit.xi, 2), "not identified"
    lower, upper = shape_interval(fit, alpha)
    return fixed(fit.xi, 2), f"[{fixed(lower, 2)}, {fixed(upper, 2)}]"


def statistic_cell(fit: Fit, name: str) -> str:
    value = statistic_or_nan(fit, name)
    return number(value, 5) if name == "brier" else fixed(value, 2)


def sample_cells(fit: Fit) -> dict[str, str]:
    about, units = fit.about, fit.sandwich.units
    cells = {"Rows": count(about.rows)}
    if about.count != about.rows:
        cells["Observations"] = count(about.count)
    cells |= {"Events": count(about.events), "Rows dropped": count(about.dropped)}
    if units:
        cells[_UNITS.get(fit.choice.recipe.kind, "Clusters")] = " and ".join(map(count, units))
    return cells


def finding_notes(findings: Iterable[Finding], most: int = 12) -> list[str]:
    """Write the warnings, then the notes. Their advice is for the console alone."""
    ordered = sorted((f for f in findings if f.level != "ok"), key=lambda f: f.level != "warning")
    notes: list[str] = [
        Advised("Warning: " * (f.level == "warning") + f.message, f.advice) for f in ordered
    ]
    if len(notes) > most:
        more = f"There are {len(notes) - most + 1} more findings."
        notes[most - 1 :] = [Advised(more, "See diagnose().")]
    return notes
