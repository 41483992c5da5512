"""The Fenchel-Young loss of a link, as a function on its own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._common.arrays import Array
from . import entropy as core
from .adapter import as_distribution
from .distributions import Distribution


def _probabilities(values: ArrayLike, name: str) -> Array:
    array = np.asarray(values, dtype=float)
    outside = (array < 0) | (array > 1)
    if outside.any():
        raise ValueError(f"{name} must lie between 0 and 1, but holds {float(array[outside][0])}.")
    return array


def _gradient(distribution: Distribution, t: Array, y: Array) -> Array:
    # F - 1 would round to zero in the right tail.
    return np.where(y > 0.5, (1 - y) - distribution.sf(t), distribution.cdf(t) - y)


class FenchelYoungLoss:
    """The convex loss whose prediction is the inverse of a given link.

    With ``F`` the link's CDF, the loss of a score ``theta`` for an outcome ``y`` is
    ``conjugate(theta) + entropy(y) - y * theta``, and its gradient is ``F(theta) - y``.
    The logit link gives the log loss, and a uniform distribution the modified Huber loss.

    Every method broadcasts its arguments, keeps NaN, and returns an array, or a float for
    scalars. An outcome or probability outside [0, 1] is a ``ValueError``.

    Parameters
    ----------
    link : statsmodels link or frozen continuous scipy distribution
        A link whose inverse is a CDF, or the distribution that has that CDF.

    Notes
    -----
    The GEV, logistic, normal and uniform distributions use closed forms. Others use quadrature,
    and their tails are as accurate as their own CDF is.

    A tail without a mean makes the loss of one outcome infinite at every score: of events for
    the right tail (the GEV with ``xi >= 1``), of non-events for the left, and of both for the
    Cauchy. The gradient stays finite, so such links can still be fitted. So does the loss for
    ``0 < y < 1``, which is the integral of ``F - y`` from ``risk_minimizer(y)`` to ``theta``.

    References
    ----------
    Bao, H. and Sugiyama, M. (2021). Fenchel-Young losses with skewed entropies for
    class-posterior probability estimation. AISTATS, PMLR 130.

    Examples
    --------
    >>> from gevglm import FenchelYoungLoss, GEVLink
    >>> loss = FenchelYoungLoss(GEVLink(0.5))
    >>> loss([-3.0, 0.0, 2.0], 0).round(3)
    array([0.   , 0.178, 1.415])
    >>> loss([-3.0, 0.0, 2.0], 1).round(3)
    array([4.545, 1.723, 0.96 ])
    >>> loss.margin
    2.0
    """

    def __init__(self, link: Any) -> None:
        self.link = link
        self._distribution = as_distribution(link)

    def __repr__(self) -> str:
        name = self._distribution.name
        return f"FenchelYoungLoss({repr(self.link) if name.endswith('GEV') else name})"

    def _apply(self, function: Callable[..., Array], *arguments: ArrayLike) -> Any:
        arrays = np.broadcast_arrays(*(np.asarray(values, dtype=float) for values in arguments))
        with np.errstate(all="ignore"):
            result = function(self._distribution, *(array.ravel() for array in arrays))
        return result.reshape(arrays[0].shape)[()]

    def __call__(self, theta: ArrayLike, y: ArrayLike) -> Any:
        """Return the loss of score `theta` for outcome `y`: zero where ``F(theta) = y``."""
        return self._apply(core.fenchel_young_loss, theta, _probabilities(y, "y"))

    def gradient(self, theta: ArrayLike, y: ArrayLike) -> Any:
        """Return the derivative of the loss in `theta`, ``F(theta) - y``."""
        return self._apply(_gradient, theta, _probabilities(y, "y"))

    def entropy(self, p: ArrayLike) -> Any:
        """Return the regulariser Omega, the integral of the quantile function from 0 to `p`.

        It is convex, so for the logit it is minus Shannon's entropy. At 1 it is the mean of the
        distribution, which is NaN if neither tail has one.
        """
        return self._apply(core.entropy, _probabilities(p, "p"))

    def conjugate(self, theta: ArrayLike) -> Any:
        """Return the convex conjugate of the entropy, the integral of ``F`` up to `theta`."""
        return self._apply(core.conjugate, theta)

    def predict(self, theta: ArrayLike) -> Any:
        """Return the regularised prediction ``F(theta)``, the probability of an event."""
        return self._apply(lambda distribution, t: distribution.cdf(t), theta)

    def conditional_risk(self, theta: ArrayLike, p: ArrayLike) -> Any:
        """Return the expected loss of score `theta` when an event has probability `p`."""
        return self._apply(core.conditional_risk, theta, _probabilities(p, "p"))

    def risk_minimizer(self, p: ArrayLike) -> Any:
        """Return the score of least conditional risk: at 0 and 1, an end of the support."""
        return self._apply(lambda distribution, at: distribution.ppf(at), _probabilities(p, "p"))

    def bayes_risk(self, p: ArrayLike) -> Any:
        """Return the least conditional risk, ``p * entropy(1) - entropy(p)``."""
        return self.conditional_risk(self.risk_minimizer(p), p)

    def canonical(self, theta: ArrayLike, y: ArrayLike) -> Any:
        """Return the canonical proper loss, with `theta` clipped to the support.

        Inside the support it equals this loss. Outside, it is flat where this one rises in a
        straight line, which is why it is not convex.
        """
        return self(np.clip(np.asarray(theta, dtype=float), *self._distribution.support), y)

    @property
    def margin(self) -> float | None:
        """The partial separation margin, or None if the loss has none.

        A non-event costs nothing once ``theta <= -margin``, while an event costs something at
        every score. That takes a support bounded on the left only, as the GEV's is for
        ``xi > 0``. The margin is minus that bound, so it is negative if the bound is positive.
        """
        lower, upper = self._distribution.support
        return 0.0 - lower if np.isfinite(lower) and upper == np.inf else None
