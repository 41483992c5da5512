"""The results of a bootstrap and of a cross-validation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.arguments import checked_alpha
from .._common.errors import DataError
from .._data.new_rows import read_outcomes
from .._fitting.comparison import logit_twin
from .._inference.fit import Fit
from .._report.tables.resampling import bootstrap_table, validation_tables
from .._report.writers.summary import Summary
from .._resampling.bootstrap import Draws, bootstrap
from .._resampling.folds import Scheme
from .._resampling.held_out import HeldOut, Threshold
from .._resampling.validation import Validation, cross_validate
from .._saving.files import Saveable
from .outputs import Printable
from .predictions import Predictions


class Bootstrap(Printable, Saveable):
    """Bootstrap draws of a fit; from `Results.bootstrap`.

    A draw that failed is a row of NaN, and so is a coefficient that a draw could not estimate.
    Standard errors and limits use the remaining draws; the summary counts them.
    """

    _saved = ("_draws", "_estimates", "_names", "_label", "_shape_estimated")

    def __init__(self, draws: Draws, fit: Fit) -> None:
        self._draws, self._label, self._names = draws, fit.label, fit.about.design.names
        self._estimates = np.r_[fit.estimate.coefficients, np.nan if fit.xi is None else fit.xi]
        self._shape_estimated = fit.shape_estimated

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, a row a draw."""
        return pd.DataFrame(self._draws.values[:, :-1], columns=self._names, copy=True)

    @property
    def xi(self) -> pd.Series:
        """The shape in each draw."""
        return pd.Series(self._draws.values[:, -1], name="xi", copy=True)

    @property
    def failed(self) -> int:
        """The number of draws without a fit."""
        return sum(self._draws.failures.values())

    @property
    def seed(self) -> int:
        """The seed that gives these draws again."""
        return self._draws.seed

    @property
    def bse(self) -> pd.Series:
        """The standard deviation of each coefficient over the draws."""
        return self.params.std()

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of the coefficients over the draws."""
        return self.params.cov()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return percentile limits, in columns 0 and 1."""
        return _percentiles(self.params, alpha)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return estimates, standard errors, limits and the count of failed draws."""
        shown = len(self._names) + self._shape_estimated
        draws = pd.DataFrame(self._draws.values, columns=[*self._names, "ξ"]).iloc[:, :shown]
        estimates = pd.Series(self._estimates[:shown], draws.columns)
        frame = pd.concat(
            [estimates, draws.std(), _percentiles(draws, alpha), draws.count()], axis=1
        )
        return Summary([bootstrap_table(self._draws, frame, self._label, alpha)])


def _percentiles(draws: pd.DataFrame, alpha: float) -> pd.DataFrame:
    tail = checked_alpha(alpha) / 2
    return draws.quantile([tail, 1 - tail]).T.set_axis([0, 1], axis=1)


class CrossValidation(Printable, Saveable):
    """Out-of-fold predictions and their scores; from ``cross_validate``.

    Scores are pooled over the folds, on the rows that every fit could predict.
    """

    _saved = ("_validation",)

    def __init__(self, validation: Validation) -> None:
        self._validation = validation

    @property
    def scores(self) -> pd.DataFrame:
        """A row a fit.

        The columns are ``brier``, ``stratified_brier`` (the mean of the two outcomes' Brier
        scores), ``log_score``, ``roc_auc``, ``pr_auc`` (average precision),
        ``calibration_intercept``, ``calibration_slope``, and ``impossible``, the number of
        outcomes that were given probability zero.
        """
        return self._validation.scores.copy()

    @property
    def differences(self) -> pd.DataFrame:
        """Each fit's score less its logit's: ``difference``, ``std_err``, ``pvalue``, ``baseline``.

        Standard errors are clustered by the groups or blocks. They take the fitted models as given.
        """
        table = self._validation.differences
        baselines = [self._validation.baselines[fit] for fit, _ in table.index]
        return table.assign(baseline=baselines)

    @property
    def predictions(self) -> pd.DataFrame:
        """The out-of-fold probabilities, a column a fit; NaN for a row that has none."""
        return self._validation.predictions.copy()

    @property
    def folds(self) -> pd.DataFrame:
        """For each fit and fold: its sizes, held-out events, chosen ξ and ridge, any failure."""
        return self._validation.folds.copy()

    def f_thresholds(self, beta: float = 1.0) -> dict[str, Threshold]:
        """Return, for each fit, the cut with the best F-measure on the held-out rows."""
        held_out, probabilities = self._validation.held_out, self._validation.probabilities
        return {name: held_out.best_threshold(p, beta) for name, p in probabilities.items()}

    def summary(self) -> Summary:
        """Return the scores and the paired differences."""
        return Summary(validation_tables(self._validation))


class Validatable:
    """Has fits that can be cross-validated together."""

    def _fits_to_validate(self) -> Mapping[str, Fit]:
        raise NotImplementedError

    def cross_validate(
        self,
        cv: Any = 10,
        *,
        groups: Any = None,
        coords: Any = None,
        block_size: float | None = None,
        time: Any = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> CrossValidation:
        """Score predictions on held-out rows, choosing ξ and the ridge again inside each fold.

        A single fit is joined by the logit of the same model, to compare with.

        Parameters
        ----------
        cv : int, scikit-learn splitter, or pairs of positions
            The number of folds, which are stratified by outcome. Positions count the rows
            that the fit used.
        groups : column or False, optional
            Keep each group in one fold. By default, a fit's own clusters if it has one way of them.
            With several columns, each combination of their values is a group.
        coords : two columns, optional
            Keep each square of the map in one fold.
        block_size : float, optional
            The squares' side, in the units of `coords`; by default a tenth of the map's length.
        time : column, optional
            Train on earlier periods and test on the next ones.
        seed : int
        n_jobs : int, optional
            As in joblib. The numbers do not depend on it.
        progress : bool

        Returns
        -------
        CrossValidation
        """
        scheme = Scheme(cv, groups, coords, block_size, time, seed)
        validation = cross_validate(self._fits_to_validate(), scheme, n_jobs, progress)
        warn(validation.findings)
        return CrossValidation(validation)


class Refits(Validatable, Predictions):
    def bootstrap(
        self,
        draws: int = 999,
        *,
        groups: Any = None,
        seed: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> Bootstrap:
        """Refit to resampled rows or clusters, choosing ξ again in each draw if it was estimated.

        Parameters
        ----------
        draws : int
        groups : column or False, optional
            Draw whole groups. By default, the fit's own clusters if it has one way of them.
            With several columns, each combination of their values is a group.
            Rows of a case-control sample are drawn within each outcome.
        seed : int, optional
            By default a new one, which the result states.
        n_jobs : int, optional
            As in joblib. The numbers do not depend on it.
        progress : bool
        """
        found = bootstrap(self._fit, draws, groups, seed, n_jobs, progress)
        warn(found.findings)
        return Bootstrap(found, self._fit)

    def _fits_to_validate(self) -> Mapping[str, Fit]:
        fit = self._fit
        fit.in_memory("Cross-validation")
        twin = fit if fit.is_logit else logit_twin(fit)
        return {twin.label: twin, fit.label: fit}

    def f_threshold(
        self,
        exog: Any = None,
        endog: Any = None,
        *,
        offset: Any = None,
        beta: float = 1.0,
        **validation: Any,
    ) -> Threshold:
        """Choose the cut on the probability that has the best F-measure on held-out rows.

        Parameters
        ----------
        exog : frame or array, optional
            Rows that the fit has not seen. Without them, out-of-fold predictions are used.
        endog : column or values, optional
            Their outcomes; by default the response's column in `exog`.
        offset : values, optional
            Their offset, as in `predict`.
        beta : float
            The weight of recall against precision.
        **validation
            Arguments of `cross_validate`, when there is no `exog`.
        """
        if exog is None and endog is None and offset is None:
            return self.cross_validate(**validation).f_thresholds(beta)[self._fit.label]
        if validation or exog is None:
            raise ValueError("Give either held-out rows as exog, or arguments of cross_validate.")
        if self._fit.about.sampling_weights:
            raise DataError("Held-out rows carry no sampling weights; leave exog out to use them.")
        p = np.asarray(self.predict(exog, offset=offset))
        y = read_outcomes(self._fit.about, exog, endog)
        known = ~np.isnan(p + y)
        return HeldOut(y[known], np.ones(known.sum())).best_threshold(p[known], beta)
