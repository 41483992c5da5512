"""The bootstrap, by row or by cluster."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common.arguments import checked_seed, whole_number
from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Finding, Kind
from .._inference.fit import Fit
from .draws import Resampler, bootstrap_draws
from .grouping import resampling_groups
from .parallel import run_tasks

MAX_DRAWS = 1_000_000

_REST = "The results rest on the other draws. With many, fit with bias_reduction=True."
_FAILED = Kind(
    "bootstrap", "warning", "{failed:,} of {draws:count draw} failed: {causes:list}.", _REST
)
_LACKING = Kind(
    "bootstrap",
    "warning",
    "Separation or a missing level left no estimate in some draws: {terms:list}.",
    _REST,
)
_ROWS_DEPEND = Kind(
    "bootstrap",
    "warning",
    "The draws take rows as independent, but the fit is {covariance}.",
    "Give one column as groups= to draw its clusters.",
)
_GROUPS_DEPEND = Kind(
    "bootstrap",
    "warning",
    "The draws take each combination of {groups} as independent, but the fit is {covariance}.",
    "There is no multi-way bootstrap; report the fit's own standard errors.",
)


@dataclass(frozen=True)
class Draws:
    #: A row a draw: the coefficients and then the shape; NaN throughout a failed draw.
    values: Array
    failures: dict[str, int]
    description: str
    seed: int
    findings: tuple[Finding, ...]


def _findings(fit: Fit, values: Array, failures: dict[str, int]) -> Iterator[Finding]:
    if failed := sum(failures.values()):
        causes = [f"{cause} in {count:,}" for cause, count in failures.items()]
        yield _FAILED(failed=failed, draws=len(values), causes=causes)
    lacking = (np.isnan(values[:, :-1]).sum(axis=0) - failed) * fit.estimate.layout.estimable
    if lacking.any():
        names = zip(fit.about.design.names, lacking, strict=True)
        yield _LACKING(terms=[f"{name} in {count:,}" for name, count in names if count])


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
    parts = run_tasks(bootstrap_draws, tasks, n_jobs, "Bootstrap", progress)
    found = [draw for part in parts for draw in part]
    blank = np.full(len(fit.about.design.names) + 1, np.nan)
    values = np.array([blank if isinstance(draw, str) else draw for draw in found])
    values[:, :-1][:, ~fit.estimate.layout.estimable] = np.nan
    failures = dict(Counter(draw for draw in found if isinstance(draw, str)))
    findings = list(_findings(fit, values, failures))
    if groups is None and codes is None and fit.choice.dependent:
        findings.append(_ROWS_DEPEND(covariance=fit.choice.description))
    elif " × " in name and (len(fit.sandwich.units) > 1 or fit.choice.recipe.kind == "dyadic"):
        findings.append(_GROUPS_DEPEND(groups=name, covariance=fit.choice.description))
    description = "rows, within each outcome" if resampler.case_control else "rows"
    description = description if codes is None else f"{codes.max() + 1:,} clusters of {name}"
    return Draws(values, failures, description, seed, tuple(findings))
