"""The distributions whose CDF is an inverse link.

Every method takes and returns float arrays of at least one dimension, and keeps NaN. Tails
overflow on purpose, so callers silence NumPy's floating-point warnings.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._common.arrays import Array

Terms = tuple[Array, Array, Array]


class Distribution(ABC):
    """A continuous distribution on an interval."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @property
    def log_concave(self) -> bool:
        """Whether the binary log-likelihood is known to have one maximum."""
        return False

    @abstractmethod
    def cdf(self, t: Array) -> Array: ...

    @abstractmethod
    def sf(self, t: Array) -> Array: ...

    @abstractmethod
    def pdf(self, t: Array) -> Array: ...

    @abstractmethod
    def log_pdf_slope(self, t: Array) -> Array:
        """Return f'/f, or any finite number where f is zero."""

    @abstractmethod
    def ppf(self, p: Array) -> Array: ...

    @abstractmethod
    def isf(self, p: Array) -> Array: ...

    def cdf_pdf(self, t: Array) -> tuple[Array, Array]:
        return self.cdf(t), self.pdf(t)

    def pdf_slope(self, t: Array) -> Array:
        density = self.pdf(t)
        return np.where(density == 0, 0.0, density * self.log_pdf_slope(t))

    def log_loss(self, t: Array, event: bool) -> Terms:
        """Return minus the log-probability of one outcome, and its first two derivatives."""
        probability = self.cdf(t) if event else self.sf(t)
        hazard = np.where(probability == 0, 0.0, self.pdf(t) / probability)
        slope = -hazard if event else hazard
        return -np.log(probability), slope, slope * (slope + self.log_pdf_slope(t))

    def shape_shift(self, t: Array) -> Array:
        """Return (dF/dxi) / f: the move in t that does what a unit move in the shape does."""
        raise TypeError(f"The {self.name} link has no shape.")


@dataclass(frozen=True)
class GEV(Distribution):
    """The generalised extreme value distribution, F = exp(-z) with z = (1 + xi t)^(-1/xi)."""

    xi: float
    name = "GEV"
    # Below this the shape changes no digit, and xi * t would underflow.
    _ZERO: ClassVar[float] = 1e-100

    @property
    def support(self) -> tuple[float, float]:
        if abs(self.xi) < self._ZERO:
            return -np.inf, np.inf
        return (-1 / self.xi, np.inf) if self.xi > 0 else (-np.inf, -1 / self.xi)

    @property
    def log_concave(self) -> bool:
        return -1 <= self.xi <= 0

    def log_z(self, t: Array) -> tuple[Array, Array | float]:
        """Return log z, and 1/(1 + xi t) inside the support or 0 outside it."""
        if abs(self.xi) < self._ZERO:
            return -t, 1.0
        scaled = self.xi * t
        outside = scaled <= -1
        if is_cut := outside.any():
            scaled[outside] = 0.0
        log_z = np.log1p(scaled)
        log_z *= -1 / self.xi
        scaled += 1
        rate = np.reciprocal(scaled, out=scaled)
        if is_cut:
            log_z[outside] = np.inf if self.xi > 0 else -np.inf
            rate[outside] = 0.0
        return log_z, rate

    def _z(self, t: Array) -> tuple[Array, Array | float]:
        log_z, rate = self.log_z(t)
        # The cap leaves F at exactly 0 and keeps z * F from being inf * 0.
        return np.exp(log_z.clip(-np.inf, 300.0)), rate

    def cdf(self, t: Array) -> Array:
        return np.exp(-self._z(t)[0])

    def sf(self, t: Array) -> Array:
        return -np.expm1(-self._z(t)[0])

    def pdf(self, t: Array) -> Array:
        return self.cdf_pdf(t)[1]

    def cdf_pdf(self, t: Array) -> tuple[Array, Array]:
        z, rate = self._z(t)
        cdf = np.exp(-z)
        return cdf, cdf * z * rate

    def log_pdf_slope(self, t: Array) -> Array:
        log_z, rate = self.log_z(t)
        return (np.expm1(np.minimum(log_z, 300.0)) - self.xi) * rate

    def _quantile(self, z: Array) -> Array:
        if abs(self.xi) < self._ZERO:
            return -np.log(z)
        return np.expm1(-self.xi * np.log(z)) / self.xi

    def ppf(self, p: Array) -> Array:
        return self._quantile(np.abs(np.log(p)))

    def isf(self, p: Array) -> Array:
        return self._quantile(np.abs(np.log1p(-p)))

    def log_loss(self, t: Array, event: bool) -> Terms:
        log_z, rate = self.log_z(t)
        if event:
            z = np.exp(log_z)
            hazard = np.minimum(z, 1e130) * rate
            return z, -hazard, (1 + self.xi) * hazard * rate
        z = np.exp(log_z.clip(-300.0, 6.5))
        odds = 1 / np.expm1(z)
        hazard = z * odds * rate
        # The loss is at least -log z, and is just that where z is too tiny for the clip.
        loss = np.maximum(np.log1p(odds), -log_z)
        return loss, hazard, hazard * (hazard + (z - (1 + self.xi)) * rate)

    def shape_shift(self, t: Array) -> Array:
        s = np.maximum(self.xi * t, -1 + 1e-16)
        ratio = ((1 + s) * np.log1p(s) - s) / (s * s)
        small = np.abs(s) < 1e-2
        if small.any():
            s = s[small]
            ratio[small] = 1 / 2 - s * (1 / 6 - s * (1 / 12 - s * (1 / 20 - s * (1 / 30 - s / 42))))
        return -t * t * ratio


@dataclass(frozen=True)
class Reflected(Distribution):
    """The distribution of -T, with CDF 1 - F(-t)."""

    base: Distribution

    @property
    def name(self) -> str:
        return f"reflected {self.base.name}"

    @property
    def support(self) -> tuple[float, float]:
        lower, upper = self.base.support
        return -upper, -lower

    @property
    def log_concave(self) -> bool:
        return self.base.log_concave

    def cdf(self, t: Array) -> Array:
        return self.base.sf(-t)

    def sf(self, t: Array) -> Array:
        return self.base.cdf(-t)

    def pdf(self, t: Array) -> Array:
        return self.base.pdf(-t)

    def log_pdf_slope(self, t: Array) -> Array:
        return -self.base.log_pdf_slope(-t)

    def ppf(self, p: Array) -> Array:
        return -self.base.isf(p)

    def isf(self, p: Array) -> Array:
        return -self.base.ppf(p)

    def log_loss(self, t: Array, event: bool) -> Terms:
        loss, slope, curvature = self.base.log_loss(-t, not event)
        return loss, -slope, curvature

    def shape_shift(self, t: Array) -> Array:
        return -self.base.shape_shift(-t)


def gev(xi: float, reflect: bool) -> Distribution:
    return Reflected(GEV(float(xi))) if reflect else GEV(float(xi))


def shape_of(distribution: Distribution) -> tuple[float, bool] | None:
    """Return the arguments of `gev` that give this distribution, if any do."""
    base = distribution.base if isinstance(distribution, Reflected) else distribution
    return (base.xi, base is not distribution) if isinstance(base, GEV) else None


class _SymmetricLogConcave(Distribution):
    log_concave = True

    def sf(self, t: Array) -> Array:
        return self.cdf(-t)

    def isf(self, p: Array) -> Array:
        return -self.ppf(p)


@dataclass(frozen=True)
class Logistic(_SymmetricLogConcave):
    name = "logit"

    def cdf(self, t: Array) -> Array:
        return 1 / (1 + np.exp(-t))

    def pdf(self, t: Array) -> Array:
        return self.cdf_pdf(t)[1]

    def cdf_pdf(self, t: Array) -> tuple[Array, Array]:
        odds = np.exp(-t)
        cdf = 1 / (1 + odds)
        return cdf, np.minimum(odds, 1e300) * cdf * cdf

    def log_pdf_slope(self, t: Array) -> Array:
        return -np.tanh(t / 2)

    def ppf(self, p: Array) -> Array:
        return special.logit(p)

    def log_loss(self, t: Array, event: bool) -> Terms:
        wrong = -t if event else t
        odds = np.exp(wrong.clip(-np.inf, 700.0))  # beyond which the loss is `wrong` itself
        loss, total = np.log1p(odds), 1 + odds
        np.maximum(loss, wrong, out=loss)
        miss = np.divide(odds, total, out=odds)
        return loss, -miss if event else miss, np.divide(miss, total, out=total)


@dataclass(frozen=True)
class Normal(_SymmetricLogConcave):
    name = "probit"

    def cdf(self, t: Array) -> Array:
        return special.ndtr(t)

    def pdf(self, t: Array) -> Array:
        return np.exp(-t * t / 2) / np.sqrt(2 * np.pi)

    def log_pdf_slope(self, t: Array) -> Array:
        return -t

    def ppf(self, p: Array) -> Array:
        return special.ndtri(p)

    def log_loss(self, t: Array, event: bool) -> Terms:
        right = t if event else -t
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-right / np.sqrt(2))
        return -special.log_ndtr(right), -hazard if event else hazard, hazard * (hazard + right)


@dataclass(frozen=True)
class Foreign(Distribution):
    """Any object with the cdf, sf, pdf, ppf, isf and support of a frozen scipy distribution."""

    frozen: Any
    label: str

    @property
    def name(self) -> str:
        return self.label

    @cached_property
    def _quartiles(self) -> Array:
        return self.ppf(np.array([0.25, 0.5, 0.75]))

    @cached_property
    def support(self) -> tuple[float, float]:
        lower, upper = self.frozen.support()
        return float(lower), float(upper)

    def cdf(self, t: Array) -> Array:
        return self.frozen.cdf(t)

    def sf(self, t: Array) -> Array:
        return self.frozen.sf(t)

    def pdf(self, t: Array) -> Array:
        return self.frozen.pdf(t)

    def ppf(self, p: Array) -> Array:
        return self.frozen.ppf(p)

    def isf(self, p: Array) -> Array:
        return self.frozen.isf(p)

    def log_pdf_slope(self, t: Array) -> Array:
        lower, upper = self.support
        first, median, third = self._quartiles
        step = 1e-5 * (third - first + np.abs(t - median))
        step = np.minimum(step, 1e-3 * np.minimum(t - lower, upper - t))
        slope = np.log(self.pdf(t + step) / self.pdf(t - step)) / (2 * step)
        return np.where(np.isfinite(slope), slope, 0.0)
