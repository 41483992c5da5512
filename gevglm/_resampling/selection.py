"""Rank formulas crossed with estimators."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Finding, merged
from .._common.threads import numerics
from .._common.words import listing
from .._data.sample import About, Sample
from .._fitting.steps import completed
from .._inference.covariance_choice import CovarianceChoice
from .._inference.criteria import criterion_unit, statistic_or_nan, withheld
from .._inference.fit import Fit, explained_estimate
from .._solver.blocks import Block, MemoryRows
from .._tuning.estimate import Estimate, Settings
from .folds import Scheme
from .held_out import LARGER_IS_BETTER
from .parallel import run_tasks
from .validation import Validation, cross_validate

LIKELIHOOD_CRITERIA = ("aic", "aicc", "bic")
CRITERIA = (*LIKELIHOOD_CRITERIA, "gic", *LARGER_IS_BETTER)


@dataclass(frozen=True)
class Candidate:
    model: str
    estimator: str
    sample: Sample
    settings: Settings

    @property
    def label(self) -> str:
        return f"{self.model}, {self.estimator}"


@dataclass(frozen=True)
class Ranking:
    criterion: str
    #: The fits, the best first.
    fits: dict[str, Fit]
    #: A row a candidate, the best first; the unranked come last.
    table: pd.DataFrame
    validation: Validation | None
    findings: tuple[Finding, ...]


def leaders(ranking: Ranking) -> dict[str, Fit]:
    """Return the five best fits, and the best logit and the best other link if they are not."""
    ranked = list(ranking.fits.items())
    firsts = {fit.is_logit: label for label, fit in reversed(ranked)}
    return {
        label: fit for i, (label, fit) in enumerate(ranked) if i < 5 or label in firsts.values()
    }


def check_criterion(criterion: str, candidates: list[Candidate], scheme: Scheme) -> None:
    folding = (scheme.groups, scheme.coords, scheme.block_size, scheme.time)
    asks_for_folds = any(given is not None for given in folding) or not np.array_equal(
        scheme.cv, 10
    )
    if asks_for_folds and criterion not in LARGER_IS_BETTER:
        raise ValueError(
            f"cv, groups, coords and time make folds, which criterion={criterion!r} does not use. "
            "Take a cross-validated score such as 'brier', or call cross_validate on the selection."
        )
    if criterion not in LIKELIHOOD_CRITERIA:
        return
    for candidate in candidates:
        if reason := withheld(candidate.sample.about, candidate.settings, criterion):
            raise ValueError(
                f"criterion={criterion!r} cannot rank {candidate.estimator}: {reason}. Use 'gic', "
                "or a cross-validated score such as 'brier'."
            )


def _estimate(about: About, block: Block, settings: Settings) -> Estimate | str:
    try:
        return explained_estimate(about, MemoryRows.of(block), settings)[0]
    except DataError as error:
        return str(error)


def _stacking_weights(validation: Validation) -> Array:
    """Find the mixture of the fits with the least held-out Brier score."""
    from scipy.optimize import nnls

    held_out = validation.held_out
    errors = np.array(list(validation.probabilities.values())) - held_out.y
    errors = (errors * np.sqrt(held_out.share)).T
    # With a row that asks for a sum of 1, rescaling the solution meets it exactly.
    matrix = np.vstack([errors / np.linalg.norm(errors, axis=0).mean(), np.ones(errors.shape[1])])
    weights = nnls(matrix, np.r_[np.zeros(len(errors)), 1.0], maxiter=100 * matrix.shape[1])[0]
    return weights / weights.sum()


def _ranked(
    table: pd.DataFrame, criterion: str, validation: Validation | None, unit: float
) -> pd.DataFrame:
    values = table[criterion] * (-1 if LARGER_IS_BETTER.get(criterion) else 1)
    if not np.isfinite(values).any():
        raise DataError(f"No candidate has a finite {criterion}. Try criterion='brier'.")
    table = table.assign(delta=values - values.min())
    if validation is None:
        support = np.exp(-table["delta"] / (2 * unit))
        table["weight"] = support / support.sum()
    else:
        table["weight"] = pd.Series(_stacking_weights(validation), list(validation.probabilities))
    table["rank"] = values.rank(method="min")
    return table.sort_values("delta", kind="stable")


def rank_candidates(
    candidates: list[Candidate],
    choice: CovarianceChoice,
    use_t: bool,
    criterion: str,
    scheme: Scheme,
    n_jobs: int | None,
    progress: bool,
    notes: list[Finding],
) -> Ranking:
    tasks = [
        (c.sample.about, c.sample.in_memory("Model selection").part.block(choice.codes), c.settings)
        for c in candidates
    ]
    found = run_tasks(_estimate, tasks, n_jobs, "Selection", progress)
    fits, findings = {}, list(notes)
    for candidate, result in zip(candidates, found, strict=True):
        if isinstance(result, str):
            findings.append(Finding.worded("selection", "warning", f"{candidate.label}: {result}"))
        else:
            sample = candidate.sample
            fits[candidate.label] = completed(sample, candidate.settings, result, choice, use_t)
    sound = {label: fit for label, fit in fits.items() if fit.estimate.solution.converged}
    findings += merged({label: fit.findings for label, fit in fits.items()})
    if not sound:
        raise DataError(" ".join(["No candidate could be fitted.", *map(str, findings[:2])]))
    if unranked := [c.label for c in candidates if c.label not in sound]:
        message = f"Not ranked, for want of a sound fit: {listing(map(repr, unranked))}."
        findings.append(Finding.worded("selection", "warning", message))

    validation = None
    if criterion in LARGER_IS_BETTER:
        validation = cross_validate(sound, scheme, n_jobs, progress)
        values: Mapping[str, float] = validation.scores[criterion]
        findings += validation.findings
    else:
        values = {label: statistic_or_nan(fit, criterion) for label, fit in sound.items()}

    def row(candidate: Candidate) -> dict[str, object]:
        fit = fits.get(candidate.label)
        return {
            "model": candidate.model,
            "estimator": candidate.estimator,
            "parameters": fit.parameters if fit else np.nan,
            "xi": fit.xi if fit and fit.xi is not None else np.nan,
            "llf": statistic_or_nan(fit, "llf") if fit else np.nan,
            criterion: values.get(candidate.label, np.nan),
        }

    table = pd.DataFrame(map(row, candidates), [candidate.label for candidate in candidates])
    unit = criterion_unit(sound.values()) if criterion == "gic" else 1.0
    with numerics():
        table = _ranked(table, criterion, validation, unit)
    if unit != 1:
        message = (
            f"The rows are weighted, so a difference of {unit:.3g} in GIC counts as one point of "
            "AIC. The models' weights allow for that."
        )
        findings.append(Finding.worded("selection", "note", message))
    if infinite := table.index[np.isinf(table[criterion])].tolist():
        message = f"The {criterion} is infinite for {listing(map(repr, infinite))}."
        advice = "That happens when a fit calls an outcome impossible; 'brier' still ranks it."
        findings.append(Finding.worded("selection", "note", message, advice))
    ordered = {label: fits[label] for label in table.index if label in fits}
    return Ranking(criterion, ordered, table, validation, tuple(findings))
