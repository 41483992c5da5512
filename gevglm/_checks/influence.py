"""How much each row moves a fit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._common.arrays import Array, group_sums, inverse, quadratic_forms
from .._common.findings import Finding, Kind
from .._common.threads import numerics
from .._data.sample import MemorySample
from .._inference.covariance import Recipe, bread, leverage, sandwich
from .._inference.fit import Fit, square_root


@dataclass(frozen=True)
class RowInfluence:
    leverage: Array
    cooks_distance: Array
    #: The one-step change in each coefficient that a row causes, and that in standard errors.
    dfbeta: Array
    dfbetas: Array


@numerics()
def row_influence(fit: Fit) -> RowInfluence:
    """Measure against the model-based covariance, which one wild row cannot inflate."""
    sample = fit.in_memory("Measuring the influence of rows")
    layout, estimator, beta, rows = fit.estimate.layout, fit.estimator, fit.beta, fit.about.rows
    block = sample.part.block()
    if layout.separation is not None:
        block = layout.separation.remaining(block)
    block = block.replace(x=layout.basis.apply(block.x))
    terms = estimator.score(block.predictor(beta), block)
    inverted = bread(fit.problem, estimator, beta, expected=True)
    hat = np.bincount(block.row, block.counted(leverage(block, terms.information, inverted)), rows)
    scores = group_sums(block.row, block.x * block.weighted(terms.score)[:, None], rows)
    change = scores @ inverted / np.maximum(1 - hat, 1e-8)[:, None]
    covariance = sandwich(fit.problem, estimator, beta, Recipe("nonrobust")).given_shape
    cooks = quadratic_forms(change, inverse(covariance)) / len(beta)
    errors = square_root(fit.in_design_columns(covariance).diagonal())
    dfbeta = np.where(layout.estimable, change @ layout.basis.matrix.T, np.nan)
    return RowInfluence(hat, cooks, dfbeta, dfbeta / errors)


NOT_MEASURED = Kind("influence", "note", "Influence is not measured: it needs all rows at hand.")
_ADVICE = "Check them, and refit without them."
HIGH_LEVERAGE = Kind("leverage", "note", "Leverage is above {cut} in {rows}.", _ADVICE)
LOW_LEVERAGE = Kind("leverage", "ok", "Leverage is at most {most}, in {rows}.")
HIGH_DFBETAS = Kind("influence", "note", "The largest DFBETAS is above {cut} in {rows}.", _ADVICE)
LOW_DFBETAS = Kind("influence", "ok", "The largest DFBETAS is at most {most}, in {rows}.")


def influential_rows(fit: Fit) -> Iterator[Finding]:
    sample = fit.data()
    if not isinstance(sample, MemorySample):
        yield NOT_MEASURED()
        return
    found = row_influence(fit)
    # With rare events the usual 2k/n and 4/n would flag every event.
    for high, low, values, cut in (
        (HIGH_LEVERAGE, LOW_LEVERAGE, found.leverage, max(0.2, 3 * found.leverage.mean())),
        (HIGH_DFBETAS, LOW_DFBETAS, np.fmax.reduce(np.abs(found.dfbetas), axis=1), 1.0),
    ):
        order = np.argsort(-np.nan_to_num(values))
        if flagged := order[values[order] > cut].tolist():
            yield high(cut=f"{cut:.2g}", rows=sample.named(flagged))
        elif not np.isnan(values).all():
            yield low(most=f"{values[order[0]]:.2g}", rows=sample.named(order[:1]))
