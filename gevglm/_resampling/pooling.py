"""Fits to multiply imputed data, pooled by Rubin's rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from .._common.alerts import warn
from .._common.arguments import one_of
from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Finding, Kind
from .._common.threads import numerics
from .._common.words import listing
from .._effects.answers import (
    Inferred,
    exponentiated,
    inferred,
    risk_table,
    risks_of,
    tested_table,
    wald_frame,
)
from .._effects.effects import summary_effects
from .._effects.ellipse import agreeing_with
from .._effects.estimand import Question, share_a_known_link
from .._effects.forecasts import Predicted
from .._effects.joint import contrast_test, table_of_tests, term_contrasts
from .._effects.prediction import forecast, predicted
from .._effects.table import pooled_attrs
from .._effects.variables import model_variables, with_variables
from .._inference.coefficients import SCALES, coefficients
from .._inference.correlations import correlations
from .._inference.fit import Fit, Wald, t_quantile
from .._inference.joint_tests import ONE_CLUSTER, HypothesisTest, rests_on_few_units
from .._inference.term_estimates import random_sd, smooth_table
from .._inference.wald import restrictions
from .grouping import spelt
from .rubin import PooledRisks, pooled_statistics, pooled_wald, rubin

#: What the fits must have in common, and how to read it.
_SHARED: dict[str, Callable[[Fit], Any]] = {
    "response": lambda fit: fit.metadata.response.event,
    "estimator": lambda fit: fit.label,
    "reflect": lambda fit: fit.settings.reflect,
    "bias_reduction": lambda fit: fit.settings.bias_reduction,
    "ridge": lambda fit: fit.settings.ridge,
    "cov_type": lambda fit: fit.choice.description,
    "offset, exposure or weights": lambda fit: sorted(fit.metadata.extras),
    "prevalence": lambda fit: (fit.metadata.prevalence, fit.metadata.case_control),
    "group effects": lambda fit: [spelt(grouping) for grouping in fit.metadata.design.groupings],
    "smooths": lambda fit: [smooth.label for smooth in fit.metadata.design.smooths],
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
    "{terms:list} had a different centre, scale or basis in each imputation, so the pooled "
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
        return "link" if share_a_known_link(self.fits) else "log-odds"


def _check_alike(fits: Sequence[Fit]) -> None:
    if len(fits) < 2:
        raise ValueError(f"pool needs fits to at least two imputations; got {len(fits)}.")
    names = fits[0].metadata.design.ordinary_names
    for number, fit in enumerate(fits, start=1):
        for what, read in _SHARED.items():
            if read(fit) != read(fits[0]):
                raise DataError(
                    f"The fits must share their {what}, but fit 1 has {read(fits[0])} and fit "
                    f"{number} has {read(fit)}."
                )
        if (own := fit.metadata.design.ordinary_names) != names:
            odd = listing(sorted(set(own) ^ set(names))) or "the order of their terms"
            raise DataError(
                "The fits must share one formula, with the same levels and reference levels, but "
                f"fits 1 and {number} differ in {odd}."
            )
        if not fit.estimate.solution.converged:
            raise DataError(f"Fit {number} did not converge, so it cannot be pooled.")


def _findings(fits: Sequence[Fit]) -> Iterator[Finding]:
    design, rows = fits[0].metadata.design, [fit.metadata.rows for fit in fits]
    values = np.array([fit.estimate.coefficients[fit.metadata.design.ordinary] for fit in fits])
    if all(np.array_equal(own, values[0], equal_nan=True) for own in values):
        yield _IDENTICAL(count=len(fits))
    if min(rows) < max(rows):
        yield _ROWS_DIFFER(least=min(rows), most=max(rows))
    relearnt = {code for fit in fits[1:] for code in design.learnt_differently(fit.metadata.design)}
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


def _complete_df(pooling: Pooling, own_df: Sequence[Array]) -> Array:
    """Rows less parameters, or clusters less one, even where a single fit takes the normal."""
    return np.fmin(own_df, [[fit.df_inference] for fit in pooling.fits])


def _check_same_labels(indexes: Sequence[pd.Index]) -> None:
    if not all(index.equals(indexes[0]) for index in indexes):
        raise DataError(
            "The rows of this table differ between the imputations. Give at= numbers in place of "
            "'mean' or 'median' within a list, and by= groups that every imputation has."
        )


def _pooled(pooling: Pooling, frames: Sequence[pd.DataFrame]) -> tuple[Wald, Array]:
    """Apply `rubin` to frames of ``estimate``, ``std_err`` and ``df``."""
    columns = ["estimate", "std_err", "df"]
    estimate, error, df = np.array([f[columns].to_numpy(float) for f in frames]).transpose(2, 0, 1)
    return rubin(estimate, error, _complete_df(pooling, df))


def _pooled_frame(pooling: Pooling, frames: Sequence[pd.DataFrame], alpha: float) -> pd.DataFrame:
    _check_same_labels([frame.index for frame in frames])
    found, missing = _pooled(pooling, frames)
    return wald_frame(found, alpha).assign(fmi=missing).set_axis(frames[0].index)


def pooled_coefficients(pooling: Pooling, scale: str | None, alpha: float) -> pd.DataFrame:
    scale = pooling.scale if scale is None else one_of("scale", scale, SCALES)
    if scale == "link" != pooling.scale:
        raise ValueError(
            "The fits have different ξ, so their coefficients are on different scales and cannot "
            "be pooled on the link's. Use scale='log-odds' or 'odds', or fix one xi for all."
        )
    summed_on = "link" if scale == "link" else "log-odds"
    frame = _pooled_frame(pooling, [coefficients(fit, summed_on) for fit in pooling.fits], alpha)
    return exponentiated(frame) if scale == "odds" else frame


def mean_terms(pooling: Pooling, scale: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Average the smooths' sizes and the random terms' spreads, which get no test or interval."""
    smooths = pd.concat(smooth_table(fit) for fit in pooling.fits)
    spreads = pd.concat(random_sd(fit, scale, 0.05) for fit in pooling.fits)
    return (
        smooths.groupby(level=0, sort=False).mean().assign(pvalue=np.nan),
        spreads.groupby(level=0, sort=False).mean().assign(lower=np.nan, upper=np.nan),
    )


def mean_correlations(pooling: Pooling) -> pd.DataFrame:
    """Average the random effects' correlations, which get no interval either."""
    means = pd.DataFrame([correlations(fit) for fit in pooling.fits]).mean()
    return means.to_frame("estimate").assign(lower=np.nan, upper=np.nan)


def _pooled_risks(pooling: Pooling, parts: Sequence[Any]) -> PooledRisks:
    return PooledRisks(parts, _complete_df(pooling, [part.df for part in parts]))


@numerics()
def _pooled_inference(pooling: Pooling, each: Sequence[Inferred], alpha: float) -> pd.DataFrame:
    """Pool tests and intervals that need not be symmetric, as that of a first difference is not.

    The test and each limit are Wald's with an error of their own, which Rubin's rules then pool.
    """
    frames = [own(alpha) for own in each]

    def pooled(error_of: Callable[[pd.DataFrame], pd.Series]) -> pd.DataFrame:
        errors = (error_of(frame).abs() for frame in frames)
        with_errors = [
            frame.assign(std_err=own.where(np.isfinite(own * frame["std_err"]), frame["std_err"]))
            for frame, own in zip(frames, errors, strict=True)
        ]
        return wald_frame(_pooled(pooling, with_errors)[0], alpha)

    def reaching(limit: str, frame: pd.DataFrame) -> pd.Series:
        return (frame[limit] - frame["estimate"]) / t_quantile(alpha, frame["df"].to_numpy())

    tests = pooled(lambda frame: frame["estimate"] / frame["tvalue"])
    lower, upper = (pooled(partial(reaching, limit))[limit] for limit in ("lower", "upper"))
    return pooled(lambda frame: frame["std_err"]).assign(**agreeing_with(tests, lower, upper))


def pooled_answer(pooling: Pooling, question: Question, alpha: float) -> pd.DataFrame:
    """Return a pooled table. The first imputation's levels and ranges serve for all."""
    fits, variables = pooling.fits, model_variables(pooling.fits[0])
    estimands = [question(with_variables(fit, variables)) for fit in fits]
    _check_same_labels([own.index for own in estimands])
    shared = replace(estimands[0], attrs=pooled_attrs([own.attrs for own in estimands]))
    shared.check_combinable(fits)
    if shared.is_risk:
        risks = _pooled_risks(pooling, list(map(risks_of, fits, estimands)))
        return risk_table(shared, risks, alpha).assign(df=risks.df, fmi=risks.missing_information)
    each = list(map(inferred, fits, estimands))
    found, missing = _pooled(pooling, [own(0.05) for own in each])
    # The limits of `pairs` may be infinite, which no error reaches.
    at_level = (
        partial(wald_frame, found) if shared.pairs else partial(_pooled_inference, pooling, each)
    )
    return tested_table(shared, at_level, alpha).assign(fmi=missing)


def _pooled_test(
    pooling: Pooling, matrices: Sequence[Array], constants: Array | float = 0.0
) -> HypothesisTest:
    """Pool the contrasts where the fits' own tests are plain Wald tests on one scale.

    Tests that allow for a shape, or for few clusters, have only their statistics in common.
    """
    fits = pooling.fits
    tests = [contrast_test(fit, own, constants) for fit, own in zip(fits, matrices, strict=True)]
    if len({test.df for test in tests}) > 1 or np.isnan([test.pvalue for test in tests]).any():
        return replace(tests[0], statistic=np.nan, pvalue=np.nan)
    plain = len(matrices[0]) == 1 or not any(map(rests_on_few_units, fits))
    if not (plain and share_a_known_link(fits)):
        return pooled_statistics(tests)
    values, covariances = [], []
    for fit, matrix in zip(fits, matrices, strict=True):
        working = fit.estimate.layout.basis.apply(matrix)
        values.append(working @ fit.beta - constants)
        covariances.append(working @ fit.sandwich.given_shape @ working.T)
    return pooled_wald(np.array(values), np.array(covariances), tests[0])


def pooled_joint_tests(pooling: Pooling) -> pd.DataFrame:
    each, reduced = zip(*map(term_contrasts, pooling.fits), strict=True)
    tests = {term: _pooled_test(pooling, [own[term] for own in each]) for term in each[0]}
    return table_of_tests(tests, reduced[0])


def pooled_wald_test(pooling: Pooling, hypotheses: Any) -> HypothesisTest:
    matrices, constants = zip(*(restrictions(fit, hypotheses) for fit in pooling.fits), strict=True)
    if constants[0].any() and pooling.scale != "link":
        raise DataError(
            "The fits have different ξ, so a constant other than 0 means something else in each. "
            "Test that coefficients are zero or equal, or fix one xi for all."
        )
    if any(fit.untestable(own).any() for fit, own in zip(pooling.fits, matrices, strict=True)):
        raise DataError(ONE_CLUSTER)
    return _pooled_test(pooling, matrices, constants[0])


def pooled_summary_effects(pooling: Pooling, alpha: float) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Pool the effects that each fit's summary shows; these outlive the fits' rows."""
    frames, left_out = zip(*map(summary_effects, pooling.fits), strict=True)
    shared = [row for row in frames[0].index if all(row in frame.index for frame in frames)]
    frames = tuple(frame.reindex(shared, columns=["estimate", "std_err", "df"]) for frame in frames)
    return _pooled_frame(pooling, frames, alpha), left_out[0]


def pooled_prediction(pooling: Pooling, exog: Any, **conditions: Any) -> Any:
    _check_same_rows(pooling, exog)
    return sum(predicted(fit, exog, **conditions) for fit in pooling.fits) / len(pooling.fits)


def pooled_forecast(pooling: Pooling, exog: Any, **conditions: Any) -> Predicted:
    _check_same_rows(pooling, exog)
    each = [forecast(fit, exog, **conditions) for fit in pooling.fits]
    return replace(each[0], risks=_pooled_risks(pooling, [own.risks for own in each]))


def _check_same_rows(pooling: Pooling, exog: Any) -> None:
    if exog is None:
        first, *others = (fit.in_memory("Predicting without new data") for fit in pooling.fits)
        if not all(other.source.index.equals(first.source.index) for other in others):
            raise DataError("The fits label their rows differently, so give the rows as exog.")
