"""The predictions and effects of `Results`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._common.arguments import one_of
from .._common.arrays import Array
from .._effects import effects, prediction
from .._inference.fit import Fit
from .outputs import MARGIN_METHODS, Margins, Prediction


class Predictions:
    _fit: Fit

    def _by_row(self, values: Array) -> Any:
        index = self._fit.in_memory("This").source.index
        return pd.Series(values, index) if self._fit.about.labelled else values

    def predict(
        self, exog: Any = None, transform: bool = True, *, offset: Any = None, which: str = "mean"
    ) -> Any:
        """Predict one value for each row, with NaN where a covariate is missing.

        Parameters
        ----------
        exog : frame, dict or array, optional
            By default the fitted rows. Columns are matched by name. A Dask frame gives a lazy
            Dask Series.
        transform : bool
            False takes `exog` as a design matrix, not as the formula's columns.
        offset : column or values, optional
            An offset that the model had by name is read from `exog`; any other must be given.
        which : {"mean", "linear"}
            The probability, or the linear predictor.
        """
        which = one_of("which", which, ("mean", "linear"))
        return prediction.predicted(self._fit, exog, offset, transform, which)

    def get_prediction(
        self, exog: Any = None, transform: bool = True, *, offset: Any = None
    ) -> Prediction:
        """Predict probabilities with intervals; the arguments are those of `predict`."""
        return Prediction(prediction.forecast(self._fit, exog, offset, transform))

    @property
    def fittedvalues(self) -> Any:
        """The fitted probabilities."""
        return self.predict()

    @property
    def resid_response(self) -> Any:
        """The outcome less the fitted probability."""
        return self._by_row(prediction.residuals(self._fit, "response"))

    @property
    def resid_pearson(self) -> Any:
        """Pearson residuals, times the square root of any weight."""
        return self._by_row(prediction.residuals(self._fit, "pearson"))

    @property
    def resid_deviance(self) -> Any:
        """Deviance residuals, times the square root of any weight."""
        return self._by_row(prediction.residuals(self._fit, "deviance"))

    def marginal_effects(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        at: Any = None,
        by: Any = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the average effect of each variable on the probability of an event.

        A variable moves in all its terms at once. A number gets a slope, an indicator the
        change from 0 to 1, and a factor the change from its reference to each other level. A
        number that enters through a step, as in ``I(x > 3)``, gets the change from its least to
        its greatest value. Averages honour the weights; standard errors use the fit's
        covariance, allow for an estimated ξ, and take the covariates as fixed.

        Parameters
        ----------
        variables : str or list of str, optional
            Columns of the data; by default all in the formula.
        at : dict, "mean" or "median", optional
            Values to give variables in every row; a list gives a result for each value. "mean"
            and "median" set all numbers so, and each factor to its commonest level. They are taken
            within each group of `by`, and without rows that separation has settled.
        by : column or columns, optional
            Average within each group.
        alpha : float

        Returns
        -------
        pandas.DataFrame
            Columns ``estimate``, ``std_err``, ``pvalue``, ``lower`` and ``upper``.
        """
        wanted = effects.marginal_effects(self._fit, variables)
        return effects.explained(effects.effects_table(self._fit, wanted, at, by, alpha))

    def first_difference(
        self,
        changes: Mapping[str, Any],
        *,
        at: Any = None,
        by: Any = None,
        together: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the change in the average probability as a variable moves between two values.

        Parameters
        ----------
        changes : dict
            ``{"x": (from, to)}``. Each variable gets its own row, unless `together` is set.
        at, by, alpha
            As in `marginal_effects`, whose columns the result has.
        together : bool
            Make all the changes at once.
        """
        wanted = effects.changes(self._fit, changes, together)
        return effects.explained(effects.effects_table(self._fit, wanted, at, by, alpha))

    def risk_ratio(
        self,
        changes: Mapping[str, Any],
        *,
        at: Any = None,
        by: Any = None,
        together: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the ratio of the two average probabilities that `first_difference` subtracts.

        The interval, and the p-value for a ratio of 1, come from the log scale.
        """
        wanted = effects.changes(self._fit, changes, together)
        return effects.explained(
            effects.effects_table(self._fit, wanted, at, by, alpha, ratio=True)
        )

    def response_curve(
        self, variable: str, values: Any = None, *, at: Any = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Return the average probability with a variable set to each of some values.

        Parameters
        ----------
        variable : str
        values : list, optional
            By default a factor's levels, or 50 points over a number's range.
        at, alpha
            As in `marginal_effects`.

        Returns
        -------
        pandas.DataFrame
            A row a value: ``estimate``, ``std_err``, and ``lower`` and ``upper`` inside [0, 1].
        """
        return effects.average_risks(self._fit, variable, values, at, alpha)

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: Mapping[Any, Any] | None = None,
        dummy: bool = False,
    ) -> Margins:
        """Return marginal effects in statsmodels' form, but by variable and not by column.

        Parameters
        ----------
        at : {"overall", "mean", "median"}
        method : {"dydx", "dyex", "eydx", "eyex"}
        atexog : dict, optional
            Values for variables, by name or by the position of a plain column.
        dummy : bool
            Give 0/1 numbers a change in place of a slope. Factors always get changes.
        """
        fit, at = self._fit, one_of("at", at, ("overall", "mean", "median"))
        names = fit.about.design.names
        setting = {} if at == "overall" else effects.typical_values(fit, at)
        for key, value in (atexog or {}).items():
            setting[names[key] if isinstance(key, int | np.integer) else key] = value
        wanted = effects.marginal_effects(fit, None, dummy)
        return Margins(fit, wanted, setting, one_of("method", method, MARGIN_METHODS), at)
