"""The bootstrap, by row or by cluster."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common.arguments import checked_seed, whole_number
from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Finding
from .._common.words import listing, plural
from .._inference.fit import Fit
from .draws import Resampler, bootstrap_draws
from .grouping import resampling_groups
from .parallel import run_tasks

MAX_DRAWS = 1_000_000


@dataclass(frozen=True)
class Draws:
    #: A row a draw: the coefficients and then the shape; NaN throughout a failed draw.
    values: Array
    failures: dict[str, int]
    description: str
    seed: int
    findings: tuple[Finding, ...]


def _findings(fit: Fit, values: Array, failures: dict[str, int]) -> list[Finding]:
    findings, failed = [], sum(failures.values())
    advice = "The results rest on the other draws. With many, fit with bias_reduction=True."
    if failed:
        causes = listing(f"{cause} in {count:,}" for cause, count in failures.items())
        message = f"{failed:,} of {plural(len(values), 'draw')} failed: {causes}."
        findings.append(Finding.worded("bootstrap", "warning", message, advice))
    lacking = (np.isnan(values[:, :-1]).sum(axis=0) - failed) * fit.estimate.layout.estimable
    if lacking.any():
        names = fit.about.design.names
        which = listing(f"{names[j]} in {lacking[j]:,}" for j in np.flatnonzero(lacking).tolist())
        message = f"Separation or a missing level left no estimate in some draws: {which}."
        findings.append(Finding.worded("bootstrap", "warning", message, advice))
    return findings


def bootstrap(fit: Fit, draws: Any, groups: Any, seed: Any, n_jobs: Any, progress: bool) -> Draws:
    draws, seed = whole_number("draws", draws, 2), checked_seed(seed)
    if draws > MAX_DRAWS:
        raise ValueError(f"draws is {draws:,}, and the limit is {MAX_DRAWS:,}.")
    sample = fit.in_memory("The bootstrap")
    codes, name = resampling_groups(fit, sample, groups)
    if codes is not None and not codes.any():
        raise DataError(f"{name} makes a single cluster; the bootstrap needs at least two.")
    block = sample.part.block()
    # Copies of one row must share a fold if each draw tunes by cross-validation.
    row_groups = None if codes is None else codes[block.row]
    resampler = Resampler(block.replace(cell=row_groups), row_groups, bool(fit.about.prevalence))
    batches = np.array_split(np.arange(draws), min(draws, 40))
    tasks = [(resampler, fit.settings, fit.estimate, seed, batch.tolist()) for batch in batches]
    label = "Bootstrap" if progress else None
    parts = run_tasks(bootstrap_draws, tasks, n_jobs, label, [len(batch) for batch in batches])
    found = [draw for part in parts for draw in part]
    blank = np.full(len(fit.about.design.names) + 1, np.nan)
    values = np.array([blank if isinstance(draw, str) else draw for draw in found])
    values[:, :-1][:, ~fit.estimate.layout.estimable] = np.nan
    failures = dict(Counter(draw for draw in found if isinstance(draw, str)))
    findings = _findings(fit, values, failures)
    if groups is None and codes is None and fit.choice.dependent:
        message = f"The draws take rows as independent, but the fit is {fit.choice.description}."
        advice = "Give one column as groups= to draw its clusters."
        findings.append(Finding.worded("bootstrap", "warning", message, advice))
    elif " × " in name and (len(fit.sandwich.units) > 1 or fit.choice.recipe.kind == "dyadic"):
        message = (
            f"The draws take each combination of {name} as independent, but the fit is "
            f"{fit.choice.description}."
        )
        advice = "There is no multi-way bootstrap; report the fit's own standard errors."
        findings.append(Finding.worded("bootstrap", "warning", message, advice))
    description = "rows, within each outcome" if resampler.case_control else "rows"
    description = description if codes is None else f"{codes.max() + 1:,} clusters of {name}"
    return Draws(values, failures, description, seed, tuple(findings))
