"""Fits to multiply imputed data, pooled by Rubin's rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.arguments import one_of
from .._common.errors import DataError
from .._common.findings import Finding, Kind
from .._common.threads import numerics
from .._common.words import listing
from .._effects.effects import Wanted, effect_estimates, explained, summary_effects
from .._effects.forecasts import Forecast
from .._effects.prediction import forecast, predicted
from .._effects.uncertainty import with_intervals
from .._inference.coefficients import SCALES, coefficients, given_shape
from .._inference.fit import Fit
from .._inference.terms import random_sd, smooth_table
from .._links.distributions import Logistic
from .grouping import spelt

#: What the fits must have in common, and how to read it.
_SHARED: dict[str, Callable[[Fit], Any]] = {
    "response": lambda fit: fit.about.response.event,
    "estimator": lambda fit: fit.label,
    "reflect": lambda fit: fit.settings.reflect,
    "bias_reduction": lambda fit: fit.settings.bias_reduction,
    "ridge": lambda fit: fit.settings.ridge,
    "cov_type": lambda fit: fit.choice.description,
    "offset, exposure or weights": lambda fit: sorted(fit.about.extras),
    "prevalence": lambda fit: (fit.about.prevalence, fit.about.case_control),
    "group effects": lambda fit: [spelt(grouping) for grouping in fit.about.design.groupings],
    "smooths": lambda fit: [smooth.label for smooth in fit.about.design.smooths],
}

_IDENTICAL = Kind(
    "pooling",
    "warning",
    "All {count} fits are the same, so pooling adds no uncertainty for missing values.",
    "Fit each to its own imputed frame.",
)
_ROWS_DIFFER = Kind(
    "pooling",
    "warning",
    "The fits have from {least:,} to {most:,} rows; the counts shown are the first one's.",
    "Rubin's rules assume the same rows, unless an imputed variable selects them.",
)
_RELEARNT = Kind(
    "pooling",
    "warning",
    "{terms:list} learnt another centre, scale or basis in each imputation, so the pooled "
    "coefficients mix different quantities. Effects and predictions are not affected.",
    "Write the centres or knots into the formula, as in I(x - 5).",
)
_NO_ESTIMATE = Kind(
    "pooling",
    "warning",
    "There is no pooled estimate for {terms:list}, which some imputations cannot estimate.",
    "For separation, fit each with bias_reduction=True.",
)


@dataclass(frozen=True)
class Pooling:
    fits: tuple[Fit, ...]
    findings: tuple[Finding, ...]

    @property
    def scale(self) -> str:
        """The link's scale if the fits share one, else the log-odds scale."""
        shared = all(not fit.shape_estimated and fit.xi == self.fits[0].xi for fit in self.fits)
        return "link" if shared else "log-odds"


def _check_alike(fits: Sequence[Fit]) -> None:
    if len(fits) < 2:
        raise ValueError(f"pool needs fits to at least two imputations; got {len(fits)}.")
    names = fits[0].about.design.ordinary_names
    for number, fit in enumerate(fits, start=1):
        for what, read in _SHARED.items():
            if read(fit) != read(fits[0]):
                raise DataError(
                    f"The fits must share their {what}, but fit 1 has {read(fits[0])} and fit "
                    f"{number} has {read(fit)}."
                )
        if (own := fit.about.design.ordinary_names) != names:
            odd = listing(sorted(set(own) ^ set(names))) or "the order of their terms"
            raise DataError(
                "The fits must share one formula, with the same levels and reference levels, but "
                f"fits 1 and {number} differ in {odd}."
            )
        if not fit.estimate.solution.converged:
            raise DataError(f"Fit {number} did not converge, so it cannot be pooled.")


def _findings(fits: Sequence[Fit]) -> Iterator[Finding]:
    design, rows = fits[0].about.design, [fit.about.rows for fit in fits]
    values = np.array([fit.estimate.coefficients[fit.about.design.ordinary] for fit in fits])
    if all(np.array_equal(own, values[0], equal_nan=True) for own in values):
        yield _IDENTICAL(count=len(fits))
    if min(rows) < max(rows):
        yield _ROWS_DIFFER(least=min(rows), most=max(rows))
    relearnt = {code for fit in fits[1:] for code in design.learnt_differently(fit.about.design)}
    shown = set(design.ordinary_names)
    relearnt &= {code for term in design.terms if shown & {*term.names} for code in term.factors}
    if relearnt:
        yield _RELEARNT(terms=sorted(relearnt))
    if (lost := np.isnan(values).any(axis=0) & ~np.isnan(values).all(axis=0)).any():
        yield _NO_ESTIMATE(terms=list(compress(design.ordinary_names, lost)))


def pool(fits: Sequence[Fit]) -> Pooling:
    _check_alike(fits)
    pooling = Pooling(tuple(fits), tuple(_findings(fits)))
    warn(pooling.findings)
    return pooling


@numerics()
def rubin(pooling: Pooling, frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Pool frames of ``estimate``, ``std_err`` and ``df``, one for each of m imputations.

    With W the mean squared standard error and B the variance of the estimates, the variance is
    T = W + (1 + 1/m) B (Rubin 1987). With λ = 1 - W/T and ν the degrees of freedom of complete
    data, 1/df = λ²/(m - 1) + (ν + 3)/(ν (ν + 1) (1 - λ)) (Barnard and Rubin 1999). The fraction
    of missing information, ``fmi``, is λ + 2 (1 - λ)/(df + 3).
    """
    if not all(frame.index.equals(frames[0].index) for frame in frames):
        raise DataError(
            "The rows of this table differ between the imputations. Give at= numbers in place of "
            "'mean' or 'median' within a list, and by= groups that every imputation has."
        )
    columns = ["estimate", "std_err", "df"]
    estimate, error, own_df = np.array([f[columns].to_numpy() for f in frames]).transpose(2, 0, 1)
    # Rows less parameters, or clusters less one, even where a single fit takes the normal.
    ceiling = np.array([[fit.df_inference] for fit in pooling.fits])
    m, complete = len(frames), np.fmin(own_df, ceiling).mean(axis=0)
    between = (1 + 1 / m) * estimate.var(axis=0, ddof=1)
    total = (error**2).mean(axis=0) + between
    share = np.where(total == 0, 0.0, between / total)
    df = 1 / (share**2 / (m - 1) + (complete + 3) / (complete * (complete + 1) * (1 - share)))
    missing = share + 2 * (1 - share) / (df + 3)
    pooled = {"estimate": estimate.mean(axis=0), "std_err": np.sqrt(total), "df": df}
    table = frames[0][columns].assign(**pooled, fmi=missing)
    if any(frame.attrs != table.attrs for frame in frames):
        table.attrs = {}  # each imputation has its own typical values
    return table


def _tested(found: pd.DataFrame, alpha: float, ratio: bool = False) -> pd.DataFrame:
    return with_intervals(found, alpha, ratio).assign(df=found["df"], fmi=found["fmi"])


def _with_df(fit: Fit, scale: str) -> pd.DataFrame:
    df = np.broadcast_to(given_shape(fit, scale)[2], len(fit.about.design.names))
    return coefficients(fit, scale).assign(df=df[fit.about.design.ordinary])


def pooled_coefficients(pooling: Pooling, scale: str | None, alpha: float) -> pd.DataFrame:
    scale = pooling.scale if scale is None else one_of("scale", scale, SCALES)
    if scale == "link" != pooling.scale:
        raise ValueError(
            "The fits have different ξ, so their coefficients are on different scales and cannot "
            "be pooled on the link's. Use scale='log-odds' or 'odds', or fix one xi for all."
        )
    summed_on = "link" if scale == "link" else "log-odds"
    frames = [_with_df(fit, summed_on) for fit in pooling.fits]
    return _tested(rubin(pooling, frames), alpha, ratio=scale == "odds")


def mean_terms(pooling: Pooling, scale: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Average the smooths' sizes and the random terms' spreads, which get no test or interval."""
    smooths = pd.concat(smooth_table(fit) for fit in pooling.fits)
    spreads = pd.concat(random_sd(fit, scale, 0.05) for fit in pooling.fits)
    return (
        smooths.groupby(level=0, sort=False).mean().assign(pvalue=np.nan),
        spreads.groupby(level=0, sort=False).mean().assign(lower=np.nan, upper=np.nan),
    )


def pooled_effects(
    pooling: Pooling, wanted: Wanted, alpha: float, ratio: bool, **where: Any
) -> pd.DataFrame:
    effects = wanted(pooling.fits[0])
    frames = [effect_estimates(fit, effects, ratio=ratio, **where) for fit in pooling.fits]
    return explained(_tested(rubin(pooling, frames), alpha, ratio))


def pooled_summary_effects(pooling: Pooling) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Pool the effects that each fit's summary shows; these outlive the fits' rows."""
    frames, left_out = zip(*map(summary_effects, pooling.fits), strict=True)
    shared = [row for row in frames[0].index if all(row in frame.index for frame in frames)]
    frames = tuple(frame.reindex(shared, columns=["estimate", "std_err", "df"]) for frame in frames)
    return _tested(rubin(pooling, frames), 0.05), left_out[0]


def pooled_prediction(pooling: Pooling, exog: Any, **conditions: Any) -> Any:
    _check_same_rows(pooling, exog)
    return sum(predicted(fit, exog, **conditions) for fit in pooling.fits) / len(pooling.fits)


def pooled_forecast(pooling: Pooling, exog: Any, **conditions: Any) -> Forecast:
    """Pool the risks, and make their limits on the logit's scale to stay inside [0, 1]."""
    _check_same_rows(pooling, exog)
    parts: list[Any] = [forecast(fit, exog, **conditions) for fit in pooling.fits]
    frames = [pd.DataFrame({"estimate": p.mean, "std_err": p.std_err, "df": p.df}) for p in parts]
    with numerics():
        pooled = Forecast.of_risks(Logistic(), rubin(pooling, frames))
    return replace(pooled, index=parts[0].index, outside=parts[0].outside)


def _check_same_rows(pooling: Pooling, exog: Any) -> None:
    if exog is None:
        first, *others = (fit.in_memory("Predicting without new data") for fit in pooling.fits)
        if not all(other.source.index.equals(first.source.index) for other in others):
            raise DataError("The fits label their rows differently, so give the rows as exog.")
