"""Cross-validation of several fits on the same folds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Finding, Kind, merged
from .._common.threads import numerics
from .._inference.fit import Fit
from .draws import FoldFit, fold_fit
from .folds import Folds, Scheme, make_folds
from .held_out import PAIRED_SCORES, HeldOut
from .parallel import run_tasks

_NO_FIT = Kind(
    "folds",
    "warning",
    "There is no fit to the training rows of {folds:list}.",
    "Those held-out rows are scored for no fit.",
)
_NO_PREDICTION = Kind(
    "folds",
    "warning",
    "There is no prediction for {rows}, which have a level or a column that their training rows "
    "lack.",
    "They are scored for no fit.",
)
_IMPOSSIBLE = Kind(
    "folds",
    "note",
    "The held-out outcome had probability zero in {rows}.",
    "That makes the log score infinite.",
)
_NO_EVENTS = Kind(
    "folds",
    "note",
    "No events are held out in {count:count fold} ({folds:list}).",
    "Scores are pooled over folds, so they stand.",
)
SPLITS_DEPENDENT = Kind(
    "folds",
    "note",
    "The fits are {covariance}, but the folds split dependent rows.",
    "That flatters the scores: give groups=, coords= or time=.",
)


@dataclass(frozen=True)
class Validation:
    description: str
    #: The outcomes that every fit predicted, and each fit's probabilities for them.
    held_out: HeldOut
    probabilities: dict[str, Array]
    #: A row a fit.
    scores: pd.DataFrame
    #: A row for each fit and score: its difference from the fit's baseline.
    differences: pd.DataFrame
    baselines: dict[str, str]
    #: A row for each row of the data, and a column a fit.
    predictions: pd.DataFrame
    #: A row for each fit and fold.
    folds: pd.DataFrame
    findings: tuple[Finding, ...]


def baselines_of(fits: Mapping[str, Fit]) -> dict[str, str]:
    """Set each fit against the logit of its own terms, else the first logit or the first fit."""
    logits = [name for name, fit in fits.items() if fit.is_logit]
    baselines = {}
    for name, fit in fits.items():
        twins = [o for o in logits if fits[o].about.design.names == fit.about.design.names]
        if name in twins[:1]:
            twins = []
        if (baseline := [*twins, *logits, *fits][0]) != name:
            baselines[name] = baseline
    return baselines


def _fit_findings(found: list[FoldFit], rows: Array, y: Array, named: Any) -> Iterator[Finding]:
    if failed := [f"fold {k + 1} ({fold.failure})" for k, fold in enumerate(found) if fold.failure]:
        yield _NO_FIT(folds=failed)
    p = np.concatenate([fold.probability for fold in found])
    fitted = np.concatenate([np.full(len(fold.probability), not fold.failure) for fold in found])
    if (unknown := np.isnan(p) & fitted).any():
        yield _NO_PREDICTION(rows=named(rows[unknown]))
    if (impossible := p == 1 - y).any():
        yield _IMPOSSIBLE(rows=named(rows[impossible]))


def _fold_findings(lead: Fit, folds: Folds, events: list[float]) -> Iterator[Finding]:
    if empty := [str(k + 1) for k, count in enumerate(events) if not count]:
        yield _NO_EVENTS(count=len(empty), folds=empty)
    if lead.choice.dependent and not folds.blocked:
        yield SPLITS_DEPENDENT(covariance=lead.choice.description)


def _differences(held_out: HeldOut, p: Mapping[str, Array], baselines: dict[str, str]) -> Any:
    from scipy import stats

    keys = [(name, score) for name in baselines for score in PAIRED_SCORES]
    values = [held_out.paired(score, p[name], p[baselines[name]]) for name, score in keys]
    index = pd.MultiIndex.from_tuples(keys, names=["fit", "score"])
    table = pd.DataFrame(values, index, ["difference", "std_err"], dtype=float)
    table["pvalue"] = 2 * stats.norm.sf(np.abs(table["difference"] / table["std_err"]))
    return table


def cross_validate(
    fits: Mapping[str, Fit], scheme: Scheme, n_jobs: int | None, progress: bool
) -> Validation:
    lead = next(iter(fits.values()))
    folds, sample = make_folds(lead, scheme), lead.in_memory("Cross-validation")
    index, base = sample.source.index, sample.part.block()
    samples = [fit.in_memory("Cross-validation") for fit in fits.values()]
    if not all(other.source.index.equals(index) for other in samples):
        raise DataError("To share folds, the fits must have their rows in the same order.")
    # A grouped row is two rows of the block, which stay together.
    splits = [[np.flatnonzero(np.isin(base.row, part)) for part in s] for s in folds.splits]
    cell = None if folds.units is None else folds.units[base.row]
    blocks = [other.part.block().replace(cell=cell) for other in samples]
    tasks = [
        (block, train, test, fit.settings)
        for block, fit in zip(blocks, fits.values(), strict=True)
        for train, test in splits
    ]
    done = iter(run_tasks(fold_fit, tasks, n_jobs, "Cross-validation", progress))
    found = {name: [next(done) for _ in splits] for name in fits}

    tested = base.take(np.concatenate([test for _, test in splits]))
    p = {name: np.concatenate([fold.probability for fold in found[name]]) for name in fits}
    events = [float(base.counted(base.y)[test].sum()) for _, test in splits]
    by_fit = {n: list(_fit_findings(found[n], tested.row, tested.y, sample.named)) for n in fits}
    findings = (*merged(by_fit), *_fold_findings(lead, folds, events))
    common = ~np.isnan(np.sum(list(p.values()), axis=0))
    scored = tested.take(common)
    if len(np.unique(scored.y)) < 2:
        raise DataError(" ".join(["Too few rows can be scored.", *(f.message for f in findings)]))
    units = None if folds.units is None else folds.units[scored.row]
    if units is None and len(tested.y) > len(np.unique(np.concatenate([t for _, t in splits]))):
        units = scored.row  # repeated splits hold a row out more than once
    held_out = HeldOut(scored.y, scored.weighted(np.ones(len(scored.y))), units, scored.count)
    probabilities = {name: values[common] for name, values in p.items()}
    baselines = baselines_of(fits)
    with numerics():
        scores = pd.DataFrame([held_out.scores(v) for v in probabilities.values()], list(fits))
        differences = _differences(held_out, probabilities, baselines)
    means = pd.DataFrame(p).groupby(tested.row).mean().reindex(range(len(index)))
    by_fold = pd.DataFrame(
        [
            (name, k + 1, len(train), len(test), events[k], fold.xi, fold.ridge, fold.failure)
            for name in fits
            for k, (fold, (train, test)) in enumerate(zip(found[name], folds.splits, strict=True))
        ],
        columns=["fit", "fold", "train", "test", "events", "xi", "ridge", "failure"],
    ).set_index(["fit", "fold"])
    return Validation(
        folds.description,
        held_out,
        probabilities,
        scores.rename_axis("fit"),
        differences,
        baselines,
        means.set_axis(index),
        by_fold,
        findings,
    )
