"""Fits side by side."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from ..._checks.diagnostics import summary_findings
from ..._common.findings import merged
from ..._common.words import count, listing, number
from ..._effects.effects import MOST_LEVELS_IN_SUMMARY, summary_effects
from ..._fitting.comparison import STATISTICS
from ..._inference.criteria import measures
from ..._inference.fit import Fit
from ..notes import (
    NAMES,
    STARS,
    finding_notes,
    level,
    sample_cells,
    shape_cells,
    stars,
    statistic_cell,
)
from ..procedure import said_once, table_sentences
from ..writers.table import Section, Table

Rows = list[list[str]]


def _estimate_rows(
    frames: Sequence[pd.DataFrame], labels: Mapping[str, str], digits: int, starred: bool
) -> Rows:
    """Write each estimate over its standard error, from frames with those and the p-value."""
    rows = []
    cells = [{name: values for name, *values in frame.itertuples()} for frame in frames]
    for name in dict.fromkeys(name for frame in frames for name in frame.index):
        top, bottom = [labels.get(name, name)], [""]
        for own in cells:
            estimate, error, pvalue = own.get(name, [np.nan] * 3)[:3]
            text = number(estimate, digits) or ("omitted" if name in own else "")
            top.append(text + stars(pvalue) * starred)
            bottom.append("" if np.isnan(error) else f"({number(error, digits)})")
        rows += [top, bottom] if any(bottom) else [top]
    return rows


def _coefficients(fit: Fit, omit: Sequence[str]) -> pd.DataFrame:
    design = fit.about.design
    values = np.column_stack([fit.estimate.coefficients, fit.errors, fit.pvalue(fit.z)])
    hidden = [name for term in design.terms if term.name in omit for name in term.names]
    return pd.DataFrame(values, design.names).drop(hidden)


def _fact_rows(fits: Mapping[str, Fit], facts: Callable[[Fit], dict[str, str]]) -> Rows:
    found = [facts(fit) for fit in fits.values()]
    rows = [
        [name, *(own.get(name, "") for own in found)] for name in {n: 0 for f in found for n in f}
    ]
    return [row for row in rows if any(row[1:])]


def _statistics(fit: Fit) -> dict[str, str]:
    cells = {NAMES[name]: statistic_cell(fit, name) for name in STATISTICS if name != "aicc"}
    return cells | {"Impossible outcomes": count(measures(fit).impossible)}


def _notes(fits: Mapping[str, Fit], alpha: float, starred: bool) -> list[str]:
    estimated = any(fit.shape_estimated for fit in fits.values())
    said = said_once({name: table_sentences(fit) for name, fit in fits.items()})
    notes = [" ".join(said), STARS * starred]
    cautions = []
    if estimated:
        cautions.append(
            "Standard errors, in parentheses, are given ξ, so they understate the uncertainty "
            "in a coefficient's size."
        )
    if len({fit.distribution.name + str(fit.xi) for fit in fits.values()}) > 1:
        cautions.append("Coefficients are on different scales: compare effects, not coefficients.")
    if not all(fit.settings.likelihood for fit in fits.values()):
        weighted = any(fit.about.weighted for fit in fits.values())
        scale = "" if weighted else "; the GIC is on the AIC's scale"
        cautions.append(f"Fenchel-Young fits have no likelihood{scale}.")
    findings = merged({name: summary_findings(fit, alpha) for name, fit in fits.items()})
    return [*notes, " ".join(cautions), *finding_notes(findings)]


def coefficient_table(
    fits: Mapping[str, Fit],
    alpha: float = 0.05,
    title: str | None = None,
    labels: Mapping[str, str] | None = None,
    omit: Sequence[str] = (),
    digits: int = 3,
    starred: bool = True,
) -> Table:
    labels, every = labels or {}, list(fits.values())
    frames = [_coefficients(fit, omit) for fit in every]
    shapes = [shape_cells(fit, alpha) for fit in every]
    shape_rows = [["ξ", *(cell for cell, _ in shapes)], ["", *(cell for _, cell in shapes)]]
    if any(fit.shape_estimated for fit in every):
        shape_rows[0][0] = f"ξ [{level(alpha)} interval]"
    included = [
        [labels.get(name, name)]
        + ["yes" if any(t.name == name for t in fit.about.design.terms) else "no" for fit in every]
        for name in omit
    ]
    statistics = _fact_rows(fits, _statistics)
    if not any(measures(fit).impossible for fit in every):
        statistics.pop()
    if not all(converged := [fit.estimate.solution.converged for fit in every]):
        statistics.append(["Converged", *("yes" if done else "NO" for done in converged)])
    sections = [
        Section(_estimate_rows(frames, labels, digits, starred) + included),
        Section(shape_rows if any(shape_rows[0][1:]) else []),
        Section(_fact_rows(fits, sample_cells)),
        Section(statistics),
    ]
    title = title or f"Models of {every[0].about.response.event}"
    return Table(title, ["", *fits], sections, _notes(fits, alpha, starred))


def effects_table(
    fits: Mapping[str, Fit],
    labels: Mapping[str, str] | None = None,
    digits: int = 3,
    starred: bool = True,
) -> Table | None:
    """Show the average marginal effects; None if the fits have no variables."""
    found = [summary_effects(fit) for fit in fits.values()]
    labels = dict(labels or {})
    for name in (name for frame, _ in found for name in frame.index):
        variable, colon, contrast = name.partition(": ")
        labels.setdefault(name, labels.get(variable, variable) + colon + contrast)
    rows = _estimate_rows([frame for frame, _ in found], labels, digits + 1, starred)
    if not rows:
        return None
    notes = [
        "The change in probability per unit of a number, from 0 to 1 of an indicator, or between "
        "the values named, averaged over the rows."
    ]
    if any(fit.shape_estimated for fit in fits.values()):
        notes[0] += " Standard errors allow for estimating ξ."
    if left_out := list(dict.fromkeys(name for _, names in found for name in names)):
        notes.append(
            f"Not shown: {listing(left_out)}, for having over {MOST_LEVELS_IN_SUMMARY} levels or "
            "a term that depends on other rows."
        )
    return Table("Average marginal effects", ["", *fits], [Section(rows)], notes)
