"""The predictions and effects of `Results`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from .._common.arrays import Array
from .._effects import effects, prediction
from .._effects.residuals import classified, residuals
from .._inference.fit import Fit
from .outputs import Margins, Prediction


class Predictions:
    _fit: Fit

    def predict(
        self,
        exog: Any = None,
        transform: bool = True,
        *,
        offset: Any = None,
        exposure: Any = None,
        which: str = "mean",
        average_xi: bool = False,
        random: bool = True,
    ) -> Any:
        """Predict one value for each row, with NaN where a covariate is missing.

        Parameters
        ----------
        exog : frame, dict or array, optional
            By default the fitted rows. Columns are matched by name. A Dask frame gives a lazy
            Dask Series.
        transform : bool
            False takes `exog` as a design matrix, not as the formula's columns.
        offset, exposure : column, values or number, optional
            One that the model had by name is read from `exog`; any other must be given.
            ``exposure=1`` gives the risk for one unit of effort.
        which : {"mean", "linear"}
            The probability, or the linear predictor.
        average_xi : bool
            Average the probabilities over the shapes of the profile, each weighted by its
            support in the data. They are then rarely exactly 0 or 1.
        random : bool
            True gives a row its group's fitted random effect. False averages the probability
            over the distribution of the effects, as is done anyway for a group that the fit
            never saw. An unseen level of an absorbed factor gives NaN.
        """
        return prediction.predicted(
            self._fit,
            exog,
            offset=offset,
            exposure=exposure,
            transform=transform,
            which=which,
            average_xi=average_xi,
            random=random,
        )

    def get_prediction(
        self,
        exog: Any = None,
        transform: bool = True,
        *,
        offset: Any = None,
        exposure: Any = None,
        which: str = "mean",
        average_xi: bool = False,
        random: bool = True,
        row_labels: Any = None,
        average: bool = False,
        agg_weights: Any = None,
    ) -> Prediction:
        """Predict probabilities with intervals; the other arguments are those of `predict`.

        Parameters
        ----------
        row_labels : list, optional
            The index of ``summary_frame()``.
        average : bool
            Give the mean over the rows, each times its `agg_weights`, as statsmodels does.
        """
        how = (
            partial(prediction.average_forecast, weights=agg_weights)
            if average
            else prediction.forecast
        )
        found = how(
            self._fit,
            exog,
            offset=offset,
            exposure=exposure,
            transform=transform,
            which=which,
            average_xi=average_xi,
            random=random,
        )
        return Prediction(found, row_labels)

    @property
    def fittedvalues(self) -> Any:
        """The fitted probabilities."""
        return self.predict()

    @property
    def resid_response(self) -> Any:
        """The outcome less the fitted probability."""
        return residuals(self._fit, "response")

    @property
    def resid_pearson(self) -> Any:
        """Pearson residuals, times the square root of any weight."""
        return residuals(self._fit, "pearson")

    @property
    def resid_deviance(self) -> Any:
        """Deviance residuals, times the square root of any weight; also ``resid_dev``."""
        return residuals(self._fit, "deviance")

    resid_dev = resid_deviance

    @property
    def resid_working(self) -> Any:
        """The response residuals over the slope of the fitted curve."""
        return residuals(self._fit, "working")

    @property
    def resid_generalized(self) -> Any:
        """The slope of an observation's log-likelihood in its linear predictor."""
        return residuals(self._fit, "generalized")

    def pred_table(self, threshold: float = 0.5) -> Array:
        """Count the outcomes (rows: 0, 1) by whether their probability exceeds `threshold`."""
        return classified(self._fit, threshold)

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
        """Return the average effect of each variable on the probability of an event.

        A variable moves in all its terms at once. A number gets a slope, an indicator the
        change from 0 to 1, and a factor the change from its reference to each other level. A
        number in which the risk jumps, as with ``I(x > 3)``, gets the change from its least to
        its greatest value. Averages honour the weights; standard errors use the fit's
        covariance, allow for an estimated ξ, and take the covariates as fixed. If each cluster has
        its own effect, they also hold the variation between the clusters' averages.

        Parameters
        ----------
        variables : str or list of str, optional
            Columns of the data; by default all in the formula.
        at : dict, "mean" or "median", optional
            Values to give variables in every row, as in ``{"x": [0, 1], "z": "mean"}``; a list
            gives a result for each value. "mean" or "median" alone sets every variable so. For a
            factor either means its commonest level; alone, they average over levels that tie.
            They are taken within each group of `by`, and without rows that separation has
            settled. The result prints the values used, and holds them in ``attrs["at"]``.
        by : column or columns, optional
            Average within each group.
        contrast : bool
            Give second differences: the effect in each group of `by`, or at each value of a list
            in `at`, less that in the first. With several, the last one named is compared.
        random : bool
            By default risks are averaged over the distribution of any random effects, as by
            ``predict(random=False)``. True gives each row its group's fitted effect; these are
            shrunk, so with few events a group they understate the risk.
        alpha : float

        Returns
        -------
        pandas.DataFrame
            Columns ``estimate``, ``std_err``, ``pvalue``, ``lower`` and ``upper``.
        """
        wanted = effects.marginal_effects(self._fit, variables)
        return effects.explained(
            effects.effects_table(
                self._fit, wanted, at, by, alpha, contrast=contrast, random=random
            )
        )

    def first_difference(
        self,
        changes: Mapping[str, Any],
        *,
        at: Any = None,
        by: Any = None,
        contrast: bool = False,
        random: bool = False,
        together: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the change in the average probability as a variable moves between two values.

        Parameters
        ----------
        changes : dict
            ``{"x": (from, to)}``. Each variable gets its own row, unless `together` is set.
        at, by, contrast, random, alpha
            As in `marginal_effects`, whose columns the result has.
        together : bool
            Make all the changes at once.
        """
        wanted = effects.changes(self._fit, changes, together)
        return effects.explained(
            effects.effects_table(
                self._fit, wanted, at, by, alpha, contrast=contrast, random=random
            )
        )

    def risk_ratio(
        self,
        changes: Mapping[str, Any],
        *,
        at: Any = None,
        by: Any = None,
        contrast: bool = False,
        random: bool = False,
        together: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the ratio of the two average probabilities that `first_difference` subtracts.

        The interval, and the p-value for a ratio of 1, come from the log scale.
        """
        wanted = effects.changes(self._fit, changes, together)
        return effects.explained(
            effects.effects_table(
                self._fit, wanted, at, by, alpha, ratio=True, contrast=contrast, random=random
            )
        )

    def response_curve(
        self,
        variable: str,
        values: Any = None,
        *,
        at: Any = None,
        random: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the average probability with a variable set to each of some values.

        Parameters
        ----------
        variable : str
        values : list, optional
            By default a factor's levels, or 50 points over a number's range.
        at, random, alpha
            As in `marginal_effects`.

        Returns
        -------
        pandas.DataFrame
            A row a value: ``estimate``, ``std_err``, and ``lower`` and ``upper`` inside [0, 1].
        """
        return effects.average_risks(self._fit, variable, values, at, alpha, random)

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: Any = None,
        dummy: bool = False,
        count: bool = False,
    ) -> Margins:
        """Return marginal effects in statsmodels' form.

        They are by variable, as in `marginal_effects`. The arguments that speak of the design's
        columns give statsmodels' own effects, by column: "zero", "all", `count`, and an array
        in or as `atexog`.

        Parameters
        ----------
        at : {"overall", "mean", "median", "zero", "all"}
        method : {"dydx", "dyex", "eydx", "eyex"}
        atexog : dict or array, optional
            Values for variables or columns, by name or by position; or rows of the design.
        dummy : bool
            Give 0/1 numbers a change in place of a slope. Factors always get changes.
        count : bool
            Give counts half the change from one less to one more.
        """
        return Margins(self._fit, at, method, atexog, dummy, count)
