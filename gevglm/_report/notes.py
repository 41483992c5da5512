"""Words and cells that several tables share."""

from collections.abc import Iterable

import numpy as np

from .._common.findings import Finding
from .._common.words import count, number
from .._inference.criteria import statistic_or_nan
from .._inference.fit import Fit
from .._inference.profile import is_flat, shape_interval

STARS = "* p < 0.05, ** p < 0.01, *** p < 0.001."
NAMES = {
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


def method_sentences(fit: Fit) -> list[str]:
    """Say what was done beyond a plain fit."""
    about, settings, said = fit.about, fit.settings, []
    for role, column in about.extras.items():
        said.append(f"{role.replace('_', ' ').capitalize()}: {column or 'given as values'}.")
    if about.prevalence is not None:
        said.append(f"Weighted to a population event rate of {about.prevalence:.4g}.")
    if about.weighted and settings.likelihood:
        said.append("The weights leave no valid likelihood, AIC or BIC.")
    if settings.bias_reduction:
        plain = ", at the ξ that the plain fit chooses" if fit.shape_estimated else ""
        said.append(f"Coefficients are bias-reduced{plain}.")
    if any(settings.ridge):
        chosen = ", chosen by 5-fold cross-validation" if len(settings.ridge) > 1 else ""
        said.append(
            f"Ridge penalty {fit.estimate.ridge:g}{chosen}; intervals do not allow for its bias."
        )
    if settings.xi_criterion:
        said.append(
            f"ξ was chosen on a grid by cross-validation ({NAMES[settings.xi_criterion]}); its "
            "interval comes from the fitted rows."
        )
    if fit.use_t:
        said.append(f"Tests use t on {count(fit.df_inference)} degrees of freedom.")
    return said


def finding_notes(findings: Iterable[Finding], most: int = 12) -> list[str]:
    """Write warnings with their advice, then the notes without."""
    ordered = sorted((f for f in findings if f.level != "ok"), key=lambda f: f.level != "warning")
    notes = [f"Warning: {f}" if f.level == "warning" else f.message for f in ordered]
    if len(notes) > most:
        notes[most - 1 :] = [f"There are {len(notes) - most + 1} more findings; see diagnose()."]
    return notes
