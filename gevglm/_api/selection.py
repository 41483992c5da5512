"""Model selection."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from .._common.alerts import warn
from .._common.arguments import flag, one_of
from .._common.errors import DataError
from .._common.findings import Finding
from .._data.read import read_samples
from .._data.source import as_frame
from .._data.weights import Extras
from .._fitting import comparison
from .._fitting.steps import prepared
from .._formula.expression import Formula
from .._formula.limits import design_bytes_allowed
from .._formula.subsets import MAX_SUBSETS, all_subsets
from .._inference.covariance_choice import choose_covariance
from .._inference.fit import Fit
from .._report.report import selection_report
from .._report.tables.resampling import selection_table
from .._report.writers.summary import Summary
from .._resampling import selection
from .._resampling.folds import Scheme
from .._resampling.selection import Candidate, Ranking
from .._saving.files import Saveable
from .comparison import check_can_report, validation_for_report
from .model_base import caller_namespace
from .models import results_of
from .outputs import Printable
from .resampling import CrossValidation, Validatable
from .results import Results


class Selection(Printable, Validatable, Saveable):
    """Candidate models, ranked; from `select`.

    Attributes
    ----------
    results : dict
        The `Results` of each candidate, the best first, under the labels of `table`.
    """

    _saved = ("_ranking", "results")

    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking
        self.results = {label: results_of(fit) for label, fit in ranking.fits.items()}

    def __repr__(self) -> str:
        return f"<gevglm.Selection of {len(self.table)} candidates by {self._ranking.criterion}>"

    def _fits_to_validate(self) -> Mapping[str, Fit]:
        return self._ranking.fits

    @property
    def table(self) -> pd.DataFrame:
        """A row a candidate, the best first.

        The columns are ``model``, ``estimator``, ``parameters``, ``xi``, ``llf``, the criterion,
        ``delta``, ``weight`` and ``rank``. Weights are Akaike's or, for a cross-validated score,
        those of the mixture with the least held-out Brier score.
        """
        return self._ranking.table.copy()

    @property
    def best(self) -> Results:
        """The results of the best candidate."""
        return next(iter(self.results.values()))

    def predict(self, exog: Any = None, *, offset: Any = None) -> Any:
        """Return the candidates' predicted probabilities, averaged by their weights."""
        weights = self._ranking.table["weight"]
        return sum(
            weight * self.results[label].predict(exog, offset=offset)
            for label, weight in weights[weights > 0].items()
        )

    def summary(self, top: int | None = 20) -> Summary:
        """Return the ranking of the best `top` candidates, or of all if None."""
        return Summary([selection_table(self._ranking, top)])

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        cv: Any = 10,
        title: str | None = None,
        **keywords: Any,
    ) -> Path:
        """Write a report, as `Comparison.report` does.

        Given folds, it cross-validates the five best candidates and the best logit and GEV
        among the rest. By default, a selection by a cross-validated score reports its own folds.
        """
        check_can_report(path)
        ranking = self._ranking
        if ranking.validation is not None and cv == 10 and not keywords:
            cv = CrossValidation(ranking.validation)
        leaders = self if isinstance(cv, CrossValidation) else _Leaders(ranking)
        return selection_report(ranking, validation_for_report(leaders, cv, keywords), title).save(
            path
        )


class _Leaders(Validatable):
    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking

    def _fits_to_validate(self) -> Mapping[str, Fit]:
        return selection.leaders(self._ranking)


def _named_formulas(formulas: Any, subsets: bool) -> dict[str, str]:
    if subsets and not isinstance(formulas, str):
        raise TypeError("subsets=True takes one formula, the full model.")
    if subsets:
        return all_subsets(formulas)
    if not isinstance(formulas, Mapping):
        texts = [formulas] if isinstance(formulas, str) else formulas
        whole = {Formula.parse(text).text: text for text in texts}
        short = {name.partition("~")[2].strip(): text for name, text in whole.items()}
        formulas = short if len(short) == len(whole) else whole
    if not 0 < len(formulas) <= MAX_SUBSETS:
        raise ValueError(f"select takes from 1 to {MAX_SUBSETS:,} formulas, not {len(formulas):,}.")
    return {str(name): text for name, text in formulas.items()}


def select(
    formulas: Mapping[str, str] | Sequence[str] | str,
    data: Any,
    *,
    criterion: str = "aicc",
    estimators: str | Iterable[str] | None = None,
    subsets: bool = False,
    xi: float | None = None,
    reflect: bool = False,
    offset: Any = None,
    freq_weights: Any = None,
    var_weights: Any = None,
    sample_weights: Any = None,
    prevalence: float | None = None,
    event: Any = None,
    missing: str = "drop",
    cov_type: str = "HC0",
    cov_kwds: Mapping[str, Any] | None = None,
    use_t: bool = False,
    xi_bounds: tuple[float, float] = (-1.5, 1.5),
    xi_criterion: str | None = None,
    bias_reduction: bool = False,
    ridge: Any = 0.0,
    maxiter: int = 200,
    cv: Any = 10,
    groups: Any = None,
    coords: Any = None,
    block_size: float | None = None,
    time: Any = None,
    seed: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Selection:
    """Rank formulas crossed with estimators, all on the rows that every formula can use.

    Keywords not listed here are those of `compare` and of ``cross_validate``.

    Parameters
    ----------
    formulas : dict, list or str
        With one response. A dict names them; `all_subsets` makes one.
    data : pandas or polars frame, or dict
    criterion : str
        "aic", "aicc", "bic" or "gic"; or, cross-validated, "brier", "stratified_brier",
        "log_score", "roc_auc" or "pr_auc". An estimated ξ counts as a parameter.
    estimators : list of str, optional
        By default "Logit", "GEV-MLE" and, unless the criterion needs a likelihood, "GEV-FY".
    subsets : bool
        Take `all_subsets` of one formula.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import gevglm
    >>> portal = gevglm.datasets.load_portal()
    >>> formulas = {"season": "deer_mouse ~ season_sin", "trend": "deer_mouse ~ poly(year, 2)"}
    >>> gevglm.select(formulas, portal, progress=False).table["model"].iloc[0]
    'trend'
    """
    criterion = one_of("criterion", criterion, selection.CRITERIA)
    named, notes = _named_formulas(formulas, flag("subsets", subsets)), []
    if estimators is None:
        estimators = comparison.DEFAULT_ESTIMATORS
        if criterion in selection.LIKELIHOOD_CRITERIA:
            estimators = [name for name in estimators if name != "GEV-FY"]
            message = f"GEV-FY has no {criterion} and is left out; 'gic' or 'brier' can rank it."
            notes.append(Finding.worded("selection", "note", message))
    names, frame = comparison.estimator_names(estimators), as_frame(data)
    terms = sum(len(Formula.parse(text).terms) for text in named.values())
    if 8 * terms * len(frame) > design_bytes_allowed():
        raise DataError(
            f"The designs of {len(named):,} formulas on {len(frame):,} rows would together pass "
            f"the limit of {design_bytes_allowed() / 2**30:.1f} GiB. Select among fewer."
        )
    extras = Extras.of(
        offset, freq_weights, var_weights, sample_weights, prevalence, event, missing
    )
    read = read_samples(list(named.values()), frame, extras, caller_namespace())
    samples = [prepared(sample, bias_reduction, ridge) for sample in read]
    fitting = xi_bounds, bias_reduction, ridge, xi_criterion, maxiter
    candidates = [
        Candidate(
            model,
            name,
            sample,
            comparison.estimator_settings(name, sample.about.design, xi, reflect, fitting),
        )
        for model, sample in zip(named, samples, strict=True)
        for name in names
    ]
    scheme = Scheme(cv, groups, coords, block_size, time, seed)
    selection.check_criterion(criterion, candidates, scheme)
    choice = choose_covariance(cov_type, cov_kwds, samples[0])
    ranking = selection.rank_candidates(
        candidates, choice, flag("use_t", use_t), criterion, scheme, n_jobs, progress, notes
    )
    warn(ranking.findings)
    return Selection(ranking)
