"""The GEV link for statsmodels, and the way from any link to its distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.genmod.families import Binomial, links

from .._common.arguments import one_of
from .._common.arrays import Array
from .distributions import Distribution, Foreign, Logistic, Normal, gev, shape_of

_EPS = np.finfo(float).eps
_STEEP = 0.01 / _EPS
NAMED_LINKS = {"logit": Logistic(), "probit": Normal(), "cloglog": gev(0.0, reflect=True)}


def _least_probability() -> float:
    """Return 0, or next to it where statsmodels' log-likelihood is NaN at 0, as in 0.14."""
    with np.errstate(all="ignore"):
        at_zero = Binomial().loglike_obs(np.zeros(1), np.zeros(1))
    return float(np.finfo(float).tiny) if np.isnan(at_zero).any() else 0.0


_LEAST = _least_probability()


def checked_shape(xi: Any) -> float:
    if isinstance(xi, bool) or not isinstance(xi, Real) or not np.isfinite(float(xi)):
        raise ValueError(f"xi must be a finite number, not {xi!r}.")
    return float(xi)


def _evaluate(
    function: Callable[[Array], Array], derivative: Callable[[Array], Array], at: ArrayLike
) -> Any:
    """Apply a real function, passing on the complex steps that statsmodels differentiates by."""
    values = np.asarray(at)
    real = np.atleast_1d(values.real).astype(float)
    with np.errstate(all="ignore"):
        result = function(real)
        if np.iscomplexobj(values):
            result = result + 1j * values.imag * derivative(real)
    return result.reshape(values.shape)[()]


def _central_difference(function: Callable[[Array], Array], at: Array, step: Any) -> Array:
    return (function(at + step) - function(at - step)) / (2 * step)


class GEVLink(links.CDFLink):
    """The generalised extreme value link, for statsmodels' GLM, GEE and GLMGam.

    The probability of an event is ``F(t) = exp(-(1 + xi t)^(-1/xi))``. Beyond ``t = -1/xi``
    it is exactly 0 (``xi > 0``) or 1 (``xi < 0``).

    Parameters
    ----------
    xi : float
        The shape. 0 gives the log-log link. -1 gives the log link, which for rare events is
        close to the logit. scipy's ``genextreme`` has ``c = -xi``.
    reflect : bool
        Use ``1 - F(-t)``, which at ``xi = 0`` is the complementary log-log link.

    Notes
    -----
    statsmodels 0.14 cannot take a probability of 0, so there the link returns 2e-308 instead.

    Outside ``-1 <= xi <= 0`` a row's log-likelihood can curve upwards. GLMGam takes the square
    root of that curvature, so it then warns and reports NaN degrees of freedom, as it does with
    statsmodels' Cauchy link. Its coefficients are not affected.

    Examples
    --------
    >>> from gevglm import GEVLink
    >>> GEVLink(0.5).inverse([-3.0, 0.0, 2.0]).round(3)
    array([0.   , 0.368, 0.779])
    """

    def __init__(self, xi: float, reflect: bool = False) -> None:
        self.xi = checked_shape(xi)
        self.reflect = bool(reflect)

    def __repr__(self) -> str:
        return f"GEVLink({self.xi!r}{', reflect=True' if self.reflect else ''})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.xi, self.reflect)

    @property
    def _distribution(self) -> Distribution:
        return gev(self.xi, self.reflect)

    def _quantile(self, p: Array) -> Array:
        # Only what would be infinite is clipped, so that the far lower tail stays accurate.
        inside = np.where(p <= 0, _EPS, np.minimum(p, 1 - _EPS / 2))
        return self._distribution.ppf(inside)

    def _log_terms(self, p: Array) -> tuple[Array, Array]:
        """Return the base distribution's F and z, from p clipped as the binomial variance is."""
        p = np.clip(p, _EPS, 1 - _EPS)
        return (1 - p, -np.log1p(-p)) if self.reflect else (p, -np.log(p))

    def _slope(self, p: Array) -> Array:
        cdf, z = self._log_terms(p)
        slope = z ** (-1 - self.xi) / cdf
        # Rows outside the support carry no information. Clipping alone would give them the weight
        # of the support's edge, which need not be small.
        return np.where((p <= _LEAST) | (p >= 1), np.maximum(slope, _STEEP), slope)

    def _bend(self, p: Array) -> Array:
        cdf, z = self._log_terms(p)
        bend = self._slope(p) * ((1 + self.xi) / z - 1) / cdf
        return -bend if self.reflect else bend

    def __call__(self, p: ArrayLike) -> Any:
        """Return the linear predictor that gives probability `p`."""
        return _evaluate(self._quantile, self._slope, p)

    def deriv(self, p: ArrayLike) -> Any:
        """Return the first derivative of the link."""
        return _evaluate(self._slope, self._bend, p)

    def deriv2(self, p: ArrayLike) -> Any:
        """Return the second derivative of the link."""
        return _evaluate(
            self._bend, lambda at: _central_difference(self._bend, at, 1e-5 * at * (1 - at)), p
        )

    def inverse(self, z: ArrayLike) -> Any:
        """Return the probability at linear predictor `z`."""
        distribution = self._distribution
        return _evaluate(lambda t: np.maximum(distribution.cdf(t), _LEAST), distribution.pdf, z)

    def inverse_deriv(self, z: ArrayLike) -> Any:
        """Return the density at linear predictor `z`."""
        return _evaluate(self._distribution.pdf, self._distribution.pdf_slope, z)

    def inverse_deriv2(self, z: ArrayLike) -> Any:
        """Return the slope of the density at linear predictor `z`."""
        slope = self._distribution.pdf_slope
        return _evaluate(slope, lambda at: _central_difference(slope, at, 1e-6), z)


GEVLink.__module__ = "gevglm"  # Pickles then name the public path, which never moves.


@dataclass(frozen=True)
class LinkAsFrozen:
    """A statsmodels link behind the methods of a frozen scipy distribution."""

    link: links.Link

    def cdf(self, t: Array) -> Array:
        return self.link.inverse(t)

    def sf(self, t: Array) -> Array:
        return 1 - self.link.inverse(t)

    def pdf(self, t: Array) -> Array:
        return self.link.inverse_deriv(t)

    def ppf(self, p: Array) -> Array:
        return self.link(p)

    def isf(self, p: Array) -> Array:
        return self.link(1 - p)

    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf


def _inherits_curve(link: links.Link, base: type) -> bool:
    # CDFLink derives from Logit, so isinstance alone would take every link for the logit.
    return isinstance(link, base) and type(link).inverse is base.inverse  # type: ignore[attr-defined]


def _is_stub(link: links.Link, method: str) -> bool:
    return getattr(type(link), method) is getattr(links.Link, method)


def _from_scipy(frozen: Any) -> Distribution:
    family = getattr(frozen, "dist", frozen)
    if not isinstance(family, stats.rv_continuous):
        raise ValueError(
            "link must be a statsmodels link, a name such as 'probit', or a frozen "
            f"continuous scipy distribution, such as scipy.stats.t(4); got {frozen!r}."
        )
    if frozen is family:
        if family.numargs:
            raise ValueError(f"Give the distribution {family.name} its shape: {family.shapes}.")
        frozen = family()
    if family.name in ("norm", "logistic") and frozen.args == () and not frozen.kwds:
        return Normal() if family.name == "norm" else Logistic()
    arguments = [f"{value}" for value in frozen.args]
    arguments += [f"{key}={value}" for key, value in frozen.kwds.items()]
    label = f"{family.name}({', '.join(arguments)})"
    if np.ndim(frozen.median()) or not np.isfinite(frozen.median()):
        raise ValueError(f"{label} is not one valid distribution; check its parameters.")
    return Foreign(frozen, label)


def _from_custom_link(link: links.Link) -> Distribution:
    name = type(link).__name__
    far = np.geomspace(1e-3, 1e12, 61)
    middle = np.array([0.1, 0.3, 0.6])
    missing = [m for m in ("__call__", "inverse") if _is_stub(link, m)]
    if _is_stub(link, "deriv") and _is_stub(link, "inverse_deriv"):
        missing.append("inverse_deriv")
    if missing:
        raise ValueError(f"The {name} link is not a CDF: it lacks {', '.join(missing)}.")
    with np.errstate(all="ignore"):
        curve = np.asarray(link.inverse(np.r_[-far[::-1], 0.0, far]), dtype=float)
        if not ((curve >= 0) & (curve <= 1)).all():
            reason = "its inverse leaves the range from 0 to 1"
        elif (np.diff(curve) < -1e-12).any():
            reason = "its inverse is not increasing"
        elif curve[0] > 1e-3 or curve[-1] < 1 - 1e-3:
            reason = "its inverse does not run from 0 to 1"
        elif not np.allclose(link.inverse(link(middle)), middle):
            reason = "the link and its inverse do not undo each other"
        elif not np.allclose(
            link.inverse_deriv(link(middle)),
            _central_difference(link.inverse, link(middle), 1e-6),
            rtol=1e-4,
        ):
            reason = "inverse_deriv is not the derivative of its inverse"
        else:
            return Foreign(LinkAsFrozen(link), name)
    hint = " GEVLink(-1) is the log link, capped at 1." if isinstance(link, links.Log) else ""
    raise ValueError(f"The {name} link is not a CDF: {reason}.{hint}")


def as_distribution(link: Any) -> Distribution:
    """Return the distribution whose CDF is the inverse of a user's link."""
    if isinstance(link, str):
        return NAMED_LINKS[one_of("link", link, NAMED_LINKS)]
    if isinstance(link, type) and issubclass(link, links.Link):
        raise ValueError(f"Pass an instance of the link, {link.__name__}(), not its class.")
    if not isinstance(link, links.Link):
        return _from_scipy(link)
    if _inherits_curve(link, GEVLink):
        return gev(link.xi, link.reflect)
    if _inherits_curve(link, links.Logit):
        return Logistic()
    if _inherits_curve(link, links.CLogLog):
        return gev(0.0, reflect=True)
    if _inherits_curve(link, links.LogLog):
        return gev(0.0, reflect=False)
    if _inherits_curve(link, links.CDFLink):
        return _from_scipy(link.dbn)
    return _from_custom_link(link)


def as_link(distribution: Distribution) -> links.Link:
    """Return the statsmodels link of a distribution."""
    if shape := shape_of(distribution):
        return GEVLink(*shape)
    if isinstance(distribution, Foreign):
        frozen = distribution.frozen
        return frozen.link if isinstance(frozen, LinkAsFrozen) else links.CDFLink(frozen)
    return links.Logit() if isinstance(distribution, Logistic) else links.Probit()
