"""Model selection."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from .._data.weights import Extras
from .._fitting.options import FitOptions
from .._inference.fit import Fit
from .._report.report import selection_report
from .._report.tables.resampling import selection_table
from .._report.writers.summary import Summary
from .._resampling import selection
from .._resampling.candidates import read_models
from .._resampling.folds import Scheme
from .._resampling.selection import Ranking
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
    extras = Extras.of(
        offset, freq_weights, var_weights, sample_weights, prevalence, event, missing
    )
    models = read_models(formulas, subsets, data, extras, caller_namespace())
    options = FitOptions(
        cov_type, cov_kwds, use_t, xi_bounds, xi_criterion, bias_reduction, ridge, maxiter
    )
    scheme = Scheme(cv, groups, coords, block_size, time, seed)
    return Selection(
        selection.select(
            models, estimators, xi, reflect, options, criterion, scheme, n_jobs, progress
        )
    )
