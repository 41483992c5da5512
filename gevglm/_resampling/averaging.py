"""Predictions and effects averaged over the candidates of a selection."""

from typing import Any

import numpy as np
import pandas as pd

from .._common.errors import DataError
from .._common.words import listing
from .._effects.effects import Wanted, effect_estimates, explained
from .._effects.forecasts import Mixture
from .._effects.prediction import forecast, predicted
from .._effects.uncertainty import with_intervals
from .._effects.variables import Variable, model_variables, with_variables
from .._inference.fit import Fit
from .grouping import spelt
from .selection import Ranking

#: A lighter candidate changes no digit that is printed, and would cost as much as any other.
_LEAST_WEIGHT = 1e-12


def weighted_fits(ranking: Ranking) -> list[tuple[float, Fit]]:
    weights = ranking.table["weight"]
    return [(w, ranking.fits[label]) for label, w in weights.items() if w > _LEAST_WEIGHT]


def averaged_prediction(ranking: Ranking, exog: Any, **keywords: Any) -> Any:
    keywords["average_xi"] = ranking.average_xi
    return sum(w * predicted(fit, exog, **keywords) for w, fit in weighted_fits(ranking))


def averaged_forecast(ranking: Ranking, exog: Any, **keywords: Any) -> Mixture:
    parts = []
    for weight, fit in weighted_fits(ranking):
        own = forecast(fit, exog, average_xi=ranking.average_xi, **keywords)
        by_shape = own.parts if isinstance(own, Mixture) else [(1.0, own)]
        parts += [(weight * share, part) for share, part in by_shape]
    return Mixture(parts)


def averaged_effects(
    ranking: Ranking, wanted: Wanted, alpha: float, ratio: bool, **where: Any
) -> pd.DataFrame:
    """Average effects θ_k with the weights w_k; a candidate without the variable counts as 0.

    The variance, Σ w_k (se_k² + (θ_k - θ)²), is the unconditional one of Burnham and Anderson
    (2004). Ratios are averaged as logarithms.
    """
    variables: dict[str, Variable] = {}
    for fit in ranking.fits.values():
        variables = model_variables(fit) | variables
    weights, fits = zip(*weighted_fits(ranking), strict=True)
    fits = tuple(with_variables(fit, variables | model_variables(fit)) for fit in fits)
    frames = [effect_estimates(fit, wanted(fit), ratio=ratio, **where) for fit in fits]
    rows = [set(frame.index.get_level_values(0)) for frame in frames]
    if unlike := sorted(set.union(*rows) - set.intersection(*rows)):
        raise DataError(
            f"The candidates do not all have the effects {listing(map(repr, unlike))}: they take "
            "a variable as a factor and as a number, or have different reference levels. Use "
            "first_difference, or name the other variables."
        )
    estimate, error, df = np.array([frame.to_numpy() for frame in frames]).transpose(2, 0, 1)
    mean = np.array(weights) @ estimate
    spread = np.sqrt(np.array(weights) @ (error**2 + (estimate - mean) ** 2))
    least_df = np.fmin.reduce(np.where(error > 0, df, np.inf))
    found = frames[0].assign(estimate=mean, std_err=spread, df=least_df)
    return explained(with_intervals(found, alpha, ratio))


def importance(ranking: Ranking) -> pd.Series:
    """Add up the weights of the candidates that have each term, however they spell it."""
    names: dict[Any, str] = {}
    totals: dict[str, float] = {}
    for label, weight in ranking.table["weight"].dropna().items():
        design = ranking.fits[label].about.design
        terms: dict[Any, str] = {
            frozenset(term.factors): term.name for term in design.terms if term.factors
        }
        terms |= {name: name for name in map(spelt, design.groupings)}
        for key, name in terms.items():
            name = names.setdefault(key, name)
            totals[name] = totals.get(name, 0.0) + weight
    series = pd.Series(totals, name="importance", dtype=float).rename_axis("term")
    return series.sort_values(ascending=False, kind="stable")
