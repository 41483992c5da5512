"""The tables of one fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._checks.diagnostics import summary_findings
from ..._common.findings import Finding
from ..._common.words import number, p_value
from ..._inference.criteria import mean_loss, measures
from ..._inference.fit import Fit
from ..._inference.profile import (
    criterion_name,
    is_irregular,
    profile_limits,
    profile_table,
    shape_findings,
)
from ..notes import (
    NAMES,
    finding_notes,
    fixed,
    interval,
    level,
    sample_cells,
    shape_cells,
    statistic_cell,
)
from ..procedure import table_sentences
from ..writers.table import Section, Table


def link_name(fit: Fit) -> str:
    name = fit.distribution.name
    return name if fit.xi is None or fit.shape_estimated else f"{name}, ξ = {fit.xi:g}"


def fit_facts(fit: Fit, alpha: float = 0.05) -> dict[str, str]:
    facts = {
        "Event": fit.about.response.event,
        "Estimator": "maximum likelihood" if fit.settings.likelihood else "Fenchel-Young",
        "Link": link_name(fit),
    }
    if fit.shape_estimated:
        facts[f"ξ, {level(alpha)} interval"] = " ".join(shape_cells(fit, alpha))
    facts["Standard errors"] = fit.choice.description
    facts["Converged"] = "yes" if fit.estimate.solution.converged else "NO"
    facts |= sample_cells(fit)
    facts |= {NAMES[name]: statistic_cell(fit, name) for name in ("llf", "aic", "bic", "gic")}
    if not fit.settings.likelihood and np.isfinite(mean_loss(fit)):
        facts["Mean loss"] = number(mean_loss(fit), 5)
    facts[NAMES["brier"]] = statistic_cell(fit, "brier")
    if measures(fit).impossible:
        facts["Impossible outcomes"] = f"{measures(fit).impossible:,}"
    return {name: value for name, value in facts.items() if value}


def _two_columns(title: str, facts: dict[str, str]) -> Table:
    pairs, half = [list(pair) for pair in facts.items()], (len(facts) + 1) // 2
    rows = [left + right for left, right in zip(pairs[:half], [*pairs[half:], []], strict=False)]
    return Table(title, (), [Section(rows)], prose=True)


def fit_notes(fit: Fit, alpha: float) -> list[str]:
    return [" ".join(table_sentences(fit)), *finding_notes(summary_findings(fit, alpha))]


def summary_tables(
    fit: Fit, alpha: float, title: str | None, yname: str | None, names: Sequence[str]
) -> list[Table]:
    letter = "t" if fit.use_t else "z"
    header = ["", "coef", "std err", letter, f"P>|{letter}|", f"{level(alpha)} interval"]
    columns = (
        names,
        fit.estimate.coefficients,
        fit.errors,
        fit.z,
        fit.pvalue(fit.z),
        fit.limits(alpha),
    )
    rows = [
        [
            name,
            number(b, 4) or "omitted",
            number(error, 4),
            fixed(z, 2),
            p_value(p),
            interval(*ends),
        ]
        for name, b, error, z, p, ends in zip(*columns, strict=True)
    ]
    notes = fit_notes(fit, alpha)
    if fit.shape_estimated:
        header[-1:] = [f"{level(alpha)} given ξ", f"{level(alpha)} profile"]
        found = profile_limits(fit, alpha)
        for row, ends, cut in zip(rows, found.limits, found.cut_short, strict=True):
            lower, upper = (
                number(end) + "†" * c for end, c in zip(ends, cut.tolist(), strict=True)
            )
            row.append(f"[{lower}, {upper}]" if lower and upper else "")
        note = (
            "Standard errors, tests and the first interval are given ξ. The profile interval "
            "allows for estimating ξ: report it for the size of a coefficient."
        )
        if found.cut_short.any():
            note += " † The search range for ξ cut this limit short."
        notes.insert(0, note)
    title = title or f"{fit.label}: {yname or fit.about.response.name}"
    return [_two_columns(title, fit_facts(fit, alpha)), Table("", header, [Section(rows)], notes)]


def profile_summary(fit: Fit, alpha: float) -> Table:
    name = criterion_name(fit)
    label = "Weighted log-likelihood" if name == "llf" and fit.about.weighted else NAMES[name]
    header = ["ξ", label, "Statistic", "p-value", ""]
    rows = []
    for point in profile_table(fit).iloc[:, :5].itertuples(index=False):
        on_grid = (
            np.isclose(point.xi * 4, round(point.xi * 4)) or point.xi in fit.settings.xi_bounds
        )
        remark = "estimate" if point.xi == fit.xi else ""
        if on_grid or remark:
            criterion = fixed(point[1], 3 if name == "llf" else 7)
            remark = remark if point.converged else "not converged"
            cells = [fixed(point.statistic, 2), p_value(point.pvalue), remark]
            rows.append([fixed(point.xi, 3), criterion, *cells])
    test = "the score test of the Brier criterion"
    if fit.settings.likelihood:
        test = "the likelihood ratio"
        if fit.choice.dependent:
            test += " over the design effect"
        elif fit.design_effect != 1:
            test += f" over the design effect, {fit.design_effect:.2f}"
        if is_irregular(fit):
            test += ", or the score statistic if smaller, as a row is on the end of the support"
    estimate, limits = shape_cells(fit, alpha)
    notes = [
        f"ξ = {estimate}; {level(alpha)} interval: {limits}.",
        f"The statistic is {test}. Standard errors: {fit.choice.description}.",
        *(str(finding) for finding in shape_findings(fit, alpha) if finding.level != "ok"),
    ]
    return Table(f"Profile over ξ: {fit.label}", header, [Section(rows)], notes)


def findings_table(title: str, findings: Sequence[Finding]) -> Table:
    headings = {"warning": "Warnings", "note": "Notes", "ok": "Passed"}
    sections = [
        Section([[f.topic.capitalize(), str(f)] for f in findings if f.level == key], heading)
        for key, heading in headings.items()
    ]
    return Table(title, (), [section for section in sections if section.rows], prose=True)


def estimates_table(title: str, frame: pd.DataFrame, alpha: float, notes: Sequence[str]) -> Table:
    """Show a frame of effects."""
    rows = [
        [row_label(label), number(b, 4), number(error, 4), p_value(p), interval(lower, upper, 4)]
        for label, b, error, p, lower, upper in frame.itertuples()
    ]
    header = ["", "estimate", "std err", "p-value", f"{level(alpha)} interval"]
    return Table(title, header, [Section(rows)], notes)


def row_label(label: object) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
