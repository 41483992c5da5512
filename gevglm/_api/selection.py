"""Model selection."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from .._data.weights import Extras
from .._effects import effects
from .._fitting.options import FitOptions
from .._inference.fit import Fit
from .._report.report import Request, selection_report
from .._report.tables.options import presented
from .._report.tables.resampling import selection_table
from .._report.writers.summary import Summary
from .._resampling import averaging, selection
from .._resampling.candidates import read_models
from .._resampling.folds import Scheme
from .._resampling.selection import Ranking
from .._saving.files import Saveable
from .comparison import check_can_report, validation_for_report
from .model_base import caller_namespace
from .models import results_of
from .outputs import Prediction, Printable
from .resampling import CrossValidation, Validatable
from .results import Results


class Selection(Printable, Validatable, Saveable):
    """Candidate models, ranked; from `select`.

    Attributes
    ----------
    results : dict
        The `Results` of each candidate, the best first, under the labels of `table`.
    """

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

    @property
    def importance(self) -> pd.Series:
        """For each term, the summed weight of the candidates that have it.

        The sums compare fairly if each term is in equally many candidates, as in `all_subsets`
        of a formula without interactions.
        """
        return averaging.importance(self._ranking)

    def predict(
        self, exog: Any = None, *, offset: Any = None, exposure: Any = None, random: bool = True
    ) -> Any:
        """Return the candidates' predicted probabilities, averaged by their weights.

        The arguments are those of `Results.predict`. Each candidate's are averaged over ξ if the
        selection was made with ``average_xi=True``.
        """
        return averaging.averaged_prediction(
            self._ranking, exog, offset=offset, exposure=exposure, random=random
        )

    def get_prediction(
        self, exog: Any = None, *, offset: Any = None, exposure: Any = None, random: bool = True
    ) -> Prediction:
        """Return `predict` with errors and intervals that include the variation between models.

        The interval is the model-averaged tail area interval of Turek and Fletcher (2012).
        """
        ranking = self._ranking
        return Prediction(
            averaging.averaged_forecast(
                ranking, exog, offset=offset, exposure=exposure, random=random
            )
        )

    def marginal_effects(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        at: Any = None,
        by: Any = None,
        contrast: bool = False,
        random: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return `Results.marginal_effects`, averaged over the candidates by their weights.

        A candidate without the variable counts with an effect of 0. Standard errors include the
        variation between the candidates.
        """
        wanted = partial(effects.marginal_effects, variables=variables)
        return averaging.averaged_effects(
            self._ranking, wanted, alpha, at=at, by=by, contrast=contrast, random=random
        )

    def first_difference(
        self,
        changes: Mapping[str, Any],
        *,
        at: Any = None,
        by: Any = None,
        together: bool = False,
        contrast: bool = False,
        random: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return `Results.first_difference`, averaged as in `marginal_effects`."""
        wanted = partial(effects.changes, given=changes, together=together)
        return averaging.averaged_effects(
            self._ranking, wanted, alpha, at=at, by=by, contrast=contrast, random=random
        )

    def summary(self, top: int | None = 20, **options: Any) -> Summary:
        """Return the ranking of the best `top` candidates, or of all if None.

        `title`, `labels` and `notes` are as in `gevglm.table`.
        """
        designs = [fit.about.design for fit in self._ranking.fits.values()]
        return presented([selection_table(self._ranking, top)], designs, **options)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        cv: Any = 10,
        title: str | None = None,
        labels: Mapping[Any, str] | None = None,
        groups: Any = None,
        coords: Any = None,
        **keywords: Any,
    ) -> Path:
        """Write a report, as `Comparison.report` does.

        Given folds, it cross-validates the five best candidates and the best logit and GEV
        among the rest. By default, a selection by a cross-validated score reports its own folds.
        """
        check_can_report(path)
        ranking = self._ranking
        if ranking.validation is not None and not (Scheme(cv, groups, coords).given or keywords):
            cv = CrossValidation(ranking.validation)
        leaders = self if isinstance(cv, CrossValidation) else _Leaders(ranking)
        validation = validation_for_report(leaders, cv, groups, coords, keywords)
        request = Request.of(title, labels, groups, coords)
        return selection_report(ranking, validation, request).save(path)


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
    exposure: Any = None,
    freq_weights: Any = None,
    var_weights: Any = None,
    sample_weights: Any = None,
    prevalence: float | None = None,
    case_control: str = "weights",
    event: Any = None,
    missing: str = "drop",
    cov_type: str | None = None,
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
    distance: str | None = None,
    time: Any = None,
    first_test: Any = None,
    horizon: int | None = None,
    average_xi: bool = False,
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
        "aic", "aicc", "bic", "gic" or, for overdispersed counts, "qaicc"; or, cross-validated,
        "brier", "stratified_brier", "log_score", "roc_auc", "pr_auc" or "tss". An estimated ξ
        counts as a parameter. "qaicc" takes one dispersion from the largest candidate.
    estimators : list of str, optional
        By default "Logit", "GEV-MLE" and, unless the criterion needs a likelihood, "GEV-FY".
        "Probit", "Cloglog" and "Firth logit" are the others.
    subsets : bool
        Take `all_subsets` of one formula.
    cov_type : str, optional
        By default "HC0", or "quasi" under "qaicc".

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
        offset,
        freq_weights,
        var_weights,
        sample_weights,
        prevalence,
        event,
        missing,
        exposure=exposure,
        case_control=case_control,
    )
    models = read_models(formulas, subsets, data, extras, caller_namespace())
    options = FitOptions(
        cov_type, cov_kwds, use_t, xi_bounds, xi_criterion, bias_reduction, ridge, maxiter
    )
    scheme = Scheme(
        cv, groups, coords, block_size, time, seed, distance, first_test, horizon, average_xi
    )
    return Selection(
        selection.select(
            models, estimators, xi, reflect, options, criterion, scheme, n_jobs, progress
        )
    )
