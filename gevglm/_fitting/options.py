"""The user's choices of link and of fitting method, checked."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from .._common.arguments import flag, one_of, whole_number
from .._formula.design import Design
from .._links.adapter import as_distribution, checked_shape
from .._links.distributions import gev
from .._tuning.estimate import Settings
from .._tuning.scores import ROW_SCORES


def link_settings(likelihood: bool, xi: Any, reflect: Any, link: Any = None) -> Settings:
    reflect = flag("reflect", reflect)
    if link is None:
        return Settings(
            likelihood, None if xi is None else gev(checked_shape(xi), reflect), reflect
        )
    if xi is not None or reflect:
        raise ValueError("Give either link=, or xi= and reflect=, which describe a GEV link.")
    return Settings(likelihood, as_distribution(link))


def _bounds(xi_bounds: Any) -> tuple[float, float]:
    try:
        low, high = map(checked_shape, xi_bounds)
    except (TypeError, ValueError):
        low = high = 0.0
    if not -5 <= low < high <= 5:
        raise ValueError(
            f"xi_bounds must be (low, high) with -5 <= low < high <= 5; got {xi_bounds!r}."
        )
    return low, high


def _ridges(ridge: Any) -> tuple[float, ...]:
    values = list(ridge) if np.ndim(ridge) == 1 else [0.0 if ridge is None else ridge]
    if not values or not all(isinstance(v, Real) and 0 <= float(v) < np.inf for v in values):
        raise ValueError(
            f"ridge must be a number of at least 0, or several to choose among; got {ridge!r}."
        )
    return tuple(map(float, values))


def fit_settings(
    link: Settings,
    design: Design,
    xi_bounds: Any = (-1.5, 1.5),
    bias_reduction: Any = False,
    ridge: Any = 0.0,
    xi_criterion: Any = None,
    maxiter: Any = 200,
) -> Settings:
    ridges = _ridges(ridge)
    if flag("bias_reduction", bias_reduction) and any(ridges):
        raise ValueError("Choose bias_reduction or ridge: one removes bias and the other adds it.")
    if xi_criterion is not None:
        xi_criterion = one_of("xi_criterion", xi_criterion, ROW_SCORES)
        if link.distribution is not None:
            raise ValueError("xi_criterion chooses the shape, so it needs xi=None and no link=.")
    penalised = np.array([j != design.intercept for j in range(len(design.names))], dtype=float)
    return replace(
        link,
        xi_bounds=_bounds(xi_bounds),
        bias_reduction=bool(bias_reduction),
        ridge=ridges,
        penalised=penalised if any(ridges) else None,
        xi_criterion=xi_criterion,
        maxiter=whole_number("maxiter", maxiter, 1),
    )
