"""Small objects that the methods of results return."""

from abc import ABC, abstractmethod
from typing import Any

import pandas as pd

from .._common.arrays import Array
from .._effects.effects import Effect, effect_estimates, explained, with_intervals
from .._effects.prediction import Forecast
from .._inference.fit import Fit
from .._report.tables.fit import estimates_table
from .._report.writers.summary import Summary

MARGIN_METHODS = {
    "dydx": "dy/dx",
    "dyex": "dy/d(lnx)",
    "eydx": "d(lny)/dx",
    "eyex": "d(lny)/d(lnx)",
}


class Printable(ABC):
    """Prints, and shows in a notebook, as its summary."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def __str__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


class Prediction:
    """Predicted probabilities with intervals; from `Results.get_prediction`.

    The interval is made on the scale of the linear predictor and allows for an estimated ξ, so
    it stays inside [0, 1]. A separated row has no interval.

    Attributes
    ----------
    predicted_mean, se_mean : numpy.ndarray
        The probabilities and their standard errors; also named ``predicted`` and ``se``.
    """

    def __init__(self, forecast: Forecast) -> None:
        self._forecast, self._index = forecast, forecast.index
        self.predicted = self.predicted_mean = forecast.mean
        self.se = self.se_mean = forecast.std_err

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the lower and the upper limits, as two columns."""
        return self._forecast.limits(alpha)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``mean``, ``mean_se``, ``mean_ci_lower`` and ``mean_ci_upper``, as GLM does."""
        lower, upper = self.conf_int(alpha).T
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        return pd.DataFrame(columns | {"mean_ci_lower": lower, "mean_ci_upper": upper}, self._index)


class Margins(Printable):
    """Marginal effects in statsmodels' form; from `Results.get_margeff`.

    Attributes
    ----------
    margeff, margeff_se, tvalues, pvalues : numpy.ndarray
        An entry for each variable, or each contrast of a factor.
    """

    def __init__(self, fit: Fit, effects: list[Effect], setting: Any, method: str, at: str) -> None:
        self._fit, self._method, self._at = fit, method, at
        self._found = explained(effect_estimates(fit, effects, setting, method=method))
        self._table = with_intervals(self._found, 0.05)
        self.margeff, self.margeff_se, self.pvalues = self._table.iloc[:, :3].to_numpy().T.copy()
        self.tvalues = (self._table["estimate"] / self._table["std_err"]).to_numpy()

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the lower and the upper limits, as two columns."""
        return with_intervals(self._found, alpha)[["lower", "upper"]].to_numpy()

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the effects under the column names that statsmodels uses."""
        lower, upper = self.conf_int(alpha).T
        name = MARGIN_METHODS[self._method]
        columns = {name: self.margeff, "Std. Err.": self.margeff_se, "z": self.tvalues}
        columns |= {"Pr(>|z|)": self.pvalues, "Conf. Int. Low": lower, "Cont. Int. Hi.": upper}
        return pd.DataFrame(columns, self._table.index)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the effects as a table."""
        frame = with_intervals(self._found, alpha)
        notes = [f"Method: {self._method}. At: {self._at}."]
        return Summary(
            [estimates_table(f"Marginal effects: {self._fit.label}", frame, alpha, notes)]
        )
