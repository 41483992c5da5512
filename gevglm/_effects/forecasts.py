"""Risks with their uncertainty, from one model or from a weighted mixture of several."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from .._common.arrays import Array
from .._common.threads import numerics
from .._links.averaged import Averaged
from .._links.distributions import Distribution
from .uncertainty import critical_value


@numerics()
def probability(link: Distribution, t: Array) -> Array:
    """Return F(t), where t is infinite for a separated row."""
    return np.where(np.isinf(t), t > 0, link.cdf(np.where(np.isinf(t), 0.0, t))) + 0.0


@dataclass(frozen=True)
class Forecast:
    """Risks F(t), with the limits F(t ± q error) for a quantile q of Student's t on `df`."""

    #: None for a forecast of t itself.
    link: Distribution | None
    t: Array
    error: Array
    df: Array
    index: pd.Index | None = None
    #: Marks the rows beyond the fitted range of some variable, if the ranges are known.
    outside: Array | None = None

    @classmethod
    def of_risks(cls, link: Distribution, found: pd.DataFrame) -> "Forecast":
        """Carry `estimates` of risks to the link's scale, where limits stay inside [0, 1]."""
        risk, error, df = found[["estimate", "std_err", "df"]].to_numpy().T
        t = link.ppf(risk)
        return cls(link, t, error / link.pdf(t), df)

    def _risk(self, t: Array) -> Array:
        return t if self.link is None else probability(self.link, t)

    @cached_property
    def mean(self) -> Array:
        return self._risk(self.t)

    @cached_property
    @numerics()
    def std_err(self) -> Array:
        finite = np.where(np.isinf(self.t), np.nan, self.t)
        return self.error if self.link is None else self.error * self.link.pdf(finite)

    def on_plain_link(self) -> "Forecast":
        """Carry risks averaged over groups to the link before that, which is quick to invert."""
        if not isinstance(link := self.link, Averaged):
            return self
        t = np.where(link.sd > 0, link.base.ppf(self.mean), self.t)
        error = np.where(link.sd > 0, np.nan_to_num(self.std_err / link.base.pdf(t)), self.error)
        return Forecast(link.base, t, error + 0 * self.error, self.df)

    def reach(self, alpha: float) -> Array:
        return critical_value(alpha, self.df) * self.error

    def limits(self, alpha: float) -> Array:
        reach = self.reach(alpha)
        return np.column_stack([self._risk(self.t - reach), self._risk(self.t + reach)])


@dataclass(frozen=True)
class Mixture:
    """Forecasts of the same risks, with weights w that add up to 1.

    The mean is p = Σ w p_k and the variance Σ w (se_k² + (p_k - p)²). Each limit is the risk at
    which the weighted mean of the forecasts' tail areas is alpha / 2: the model-averaged tail
    area interval of Turek and Fletcher (2012). It is widened, if need be, to hold the mean.
    """

    parts: Sequence[tuple[float, Forecast]]

    @property
    def index(self) -> pd.Index | None:
        return self.parts[0][1].index

    @property
    def outside(self) -> Array | None:
        flags = [part.outside for _, part in self.parts if part.outside is not None]
        return np.logical_or.reduce(flags) if flags else None

    @cached_property
    def mean(self) -> Array:
        return np.asarray(sum(weight * part.mean for weight, part in self.parts))

    @cached_property
    def std_err(self) -> Array:
        return np.sqrt(sum(w * (p.std_err**2 + (p.mean - self.mean) ** 2) for w, p in self.parts))

    @numerics()
    def limits(self, alpha: float) -> Array:
        # Each part counts as the normal that has its own limits.
        normal = critical_value(alpha, np.array([np.inf]))
        parts = [(weight, part.on_plain_link()) for weight, part in self.parts]
        spreads = [part.reach(alpha) / normal for _, part in parts]

        def area_below(risk: Array) -> Any:
            return sum(
                weight * ndtr((part.link.ppf(risk) - part.t) / spread)  # type: ignore[union-attr]
                for (weight, part), spread in zip(parts, spreads, strict=True)
            )

        def quantile(area: float) -> Array:
            log_odds = np.zeros(len(self.mean))
            for step in 20 * 0.5 ** np.arange(30):
                log_odds += step * np.sign(area - area_below(expit(log_odds)))
            return np.where(log_odds < -39.9, 0.0, expit(log_odds))

        lower, upper = quantile(alpha / 2), quantile(1 - alpha / 2)
        return np.column_stack([np.minimum(lower, self.mean), np.maximum(upper, self.mean)])
