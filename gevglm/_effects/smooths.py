"""The curve of a smooth, with its band."""

from itertools import product

import numpy as np
import pandas as pd

from .._common.arguments import checked_alpha, one_of
from .._common.arrays import Array, quadratic_forms
from .._common.threads import numerics
from .._formula.design import Smooth
from .._inference.coefficients import nearest_logistic
from .._inference.fit import Fit, standard_error
from .._inference.over_shapes import trace
from .._inference.shape_test import shape_df
from .._tuning.estimate import Estimate
from .columns import set_columns


def _grid(fit: Fit, smooth: Smooth) -> pd.DataFrame:
    ranges = fit.data("The curve of a smooth").ranges
    points = 100 if len(smooth.variables) == 1 else 40
    axes = [np.linspace(*ranges[name], points) for name in smooth.variables]
    return pd.DataFrame(product(*axes), columns=list(smooth.variables))


def _basis(fit: Fit, smooth: Smooth, grid: pd.DataFrame) -> Array:
    """Return the smooth's columns on the grid, in the working basis."""
    design = fit.about.design
    terms = [j for j, own in enumerate(design.term_columns) if np.isin(own, smooth.columns).any()]
    setting = dict([smooth.by] if smooth.by else [])
    x = np.zeros((len(grid), len(design.names)))
    for values, places in set_columns(design, terms, dict(grid.items()), setting).strips:
        x[:, places] = values * np.isin(places, smooth.columns)
    return fit.estimate.layout.basis.apply(x)


@numerics()
def smooth_curve(
    fit: Fit, smooth: Smooth, alpha: float = 0.05, scale: str = "link"
) -> pd.DataFrame:
    """Return a grid of the smooth's variables, with the centred curve Bβ and a pointwise band.

    The band comes from the Bayesian covariance, so it covers on average across the curve. On the
    "log-odds" scale the curve is c Bβ, for the slope c of the nearest logistic curve. With an
    estimated ξ the band holds every value that some shape accepts, as the coefficients' do.
    """
    as_fitted = one_of("scale", scale, ("link", "log-odds")) == "link" or fit.is_logit
    grid = _grid(fit, smooth)
    basis = _basis(fit, smooth, grid)

    def linearised(found: Estimate) -> tuple[Array, Array]:
        curve = basis @ found.solution.beta
        if as_fitted:
            return curve, basis
        line, moves = nearest_logistic(fit.problem.at(found.solution).rows, found)
        return line[1] * curve, line[1] * basis + np.outer(curve, moves[1])

    def given(found: Estimate, covariance: Array) -> tuple[Array, Array]:
        curve, jacobian = linearised(found)
        return curve, standard_error(quadratic_forms(jacobian, covariance))

    curve, jacobian = linearised(fit.estimate)
    df = fit.degrees_of_freedom(np.pad(jacobian, ((0, 0), (0, 1))))
    quantile = fit.quantile(checked_alpha(alpha), df)
    if fit.shape_estimated:
        lower, upper = trace(fit, given, alpha, 0.0).limits(alpha, shape_df(fit), df).limits.T
    else:
        reach = quantile * standard_error(quadratic_forms(jacobian, fit.sandwich.given_shape))
        lower, upper = curve - reach, curve + reach
    error = np.maximum(upper - curve, curve - lower) / quantile
    return grid.assign(estimate=curve, std_err=error, lower=lower, upper=upper)
