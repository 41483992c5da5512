"""The bootstrap, by row or by cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.arguments import checked_alpha, checked_seed, one_of, whole_number
from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Finding, Kind
from .._common.threads import numerics
from .._data.sample import MemorySample
from .._inference.coefficients import SCALES
from .._inference.fit import Fit
from .grouping import groupings_of, nested_in, resampling_groups
from .parallel import run_tasks
from .resampler import Resampler, log_odds_or_nan, resampler_of

MAX_DRAWS = 1_000_000
#: With fewer rows a level, fixed effects bias the slopes by a few percent or more.
_SHORT_PANEL = 50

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
_STRATA_IGNORED = Kind(
    "bootstrap",
    "warning",
    "The draws ignore the survey's strata, so their errors tend to be too large.",
    "Report the fit's own standard errors.",
)
_SHORT_LEVELS = Kind(
    "bootstrap",
    "warning",
    "The levels of {label} have few rows, and drawing rows within them inflates the slopes.",
    "Give that factor as groups=, to draw its levels whole.",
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
    #: The coefficients on the log-odds scale, if there is one: the fit's, then a row a draw.
    log_odds: Array | None = None


def _findings(fit: Fit, values: Array, failures: dict[str, int]) -> Iterator[Finding]:
    if failed := sum(failures.values()):
        causes = [f"{cause} in {count:,}" for cause, count in failures.items()]
        yield _FAILED(failed=failed, draws=len(values), causes=causes)
    design = fit.about.design
    lacking = (np.isnan(values).sum(axis=0) - failed) * fit.estimate.layout.estimable
    if (lacking * design.ordinary).any():
        names = zip(design.names, lacking * design.ordinary, strict=True)
        yield _LACKING(terms=[f"{name} in {count:,}" for name, count in names if count])


def _drawn_groups(fit: Fit, sample: MemorySample, groups: Any) -> tuple[Array | None, str]:
    """Return the groups to draw. Random effects vary between draws only if drawn whole."""
    codes, name = resampling_groups(fit, sample, groups)
    random = [(grouping, own) for grouping, own in groupings_of(sample) if grouping.random]
    if random and groups is None and codes is None:
        widest, codes = min(random, key=lambda pair: len(pair[0].levels))
        name = ":".join(widest.variables)
    for grouping, own in random:
        if codes is None or not nested_in(own, codes):
            raise DataError(
                f"Drawing {name or 'rows'} would split the groups of {grouping.label}, which "
                "overstates their spread and hides their variation. Give groups= that hold them "
                "whole. Crossed random terms have none; report the fit's own intervals."
            )
    return codes, name


def bootstrap(fit: Fit, draws: Any, groups: Any, seed: Any, n_jobs: Any, progress: bool) -> Draws:
    draws, seed = whole_number("draws", draws, 2), checked_seed(seed)
    if draws > MAX_DRAWS:
        raise ValueError(f"draws is {draws:,}, and the limit is {MAX_DRAWS:,}.")
    sample, design = fit.in_memory("The bootstrap"), fit.about.design
    codes, name = _drawn_groups(fit, sample, groups)
    if codes is not None and not codes.any():
        raise DataError(f"{name} makes a single cluster; the bootstrap needs at least two.")
    resampler, width = resampler_of(fit, sample, codes), len(design.names)
    tasks = [(resampler, seed, part) for part in np.array_split(range(draws), min(draws, 40))]
    parts = run_tasks(Resampler.fit_each, tasks, n_jobs, "Bootstrap", progress)
    found = [draw for part in parts for draw in part]
    failures = dict(Counter(draw for draw in found if isinstance(draw, str)))
    values = np.array([np.full(2 * width + 1, np.nan) if isinstance(d, str) else d for d in found])
    on_link, rescaled, shapes = np.split(values, [width, 2 * width], axis=1)

    findings = list(_findings(fit, on_link, failures))
    several_ways = len(fit.sandwich.units) > 1 or fit.choice.recipe.kind.startswith("dyadic")
    if fit.choice.recipe.kind == "survey":
        findings.append(_STRATA_IGNORED())
    elif groups is None and codes is None and fit.choice.dependent:
        findings.append(_ROWS_DEPEND(covariance=fit.choice.description))
    elif " × " in name and several_ways:
        findings.append(_GROUPS_DEPEND(groups=name, covariance=fit.choice.description))
    for grouping in design.groupings if codes is None else ():
        if fit.about.count < _SHORT_PANEL * len(grouping.levels):
            findings.append(_SHORT_LEVELS(label=grouping.label))
    warn(findings)
    description = "rows, within each outcome" if resampler.case_control else "rows"
    description = description if codes is None else f"{codes.max() + 1:,} clusters of {name}"
    with numerics():
        own = log_odds_or_nan(fit.problem, fit.estimate, design.intercept)
    log_odds = None if np.isnan(own).all() else np.vstack([own, rescaled])[:, design.ordinary]
    values = np.hstack([on_link[:, design.ordinary], shapes])
    return Draws(values, failures, description, seed, tuple(findings), log_odds)


def percentile_table(
    draws: Draws, estimates: Array, names: Sequence[str], scale: str, alpha: float
) -> pd.DataFrame:
    """Summarise the draws, with the shape's last; `estimates` are those on the link's scale."""
    scale, tail = one_of("scale", scale, SCALES), checked_alpha(alpha) / 2
    values = np.vstack([estimates, draws.values])
    if scale != "link":
        if draws.log_odds is None:
            raise DataError(
                "These draws have no log-odds scale: the model has no intercept, or they were "
                "saved by an earlier gevglm."
            )
        values[:, :-1] = draws.log_odds
    drawn = pd.DataFrame(values[1:], columns=[*names, "ξ"])
    table = pd.DataFrame({"estimate": values[0], "std_err": drawn.std().to_numpy()}, drawn.columns)
    table[["lower", "upper"]] = drawn.quantile([tail, 1 - tail]).to_numpy().T
    if scale == "odds":
        with numerics():
            table.iloc[:-1, [0, 2, 3]] = np.exp(table.iloc[:-1, [0, 2, 3]])
        table.iloc[:-1, 1] *= table.iloc[:-1, 0]
    return table.assign(draws=drawn.count().to_numpy())
