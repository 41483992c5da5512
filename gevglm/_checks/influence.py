"""How much each row moves a fit."""

from dataclasses import dataclass

import numpy as np

from .._common.arrays import Array, group_sums, inverse, quadratic_forms
from .._common.threads import numerics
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
