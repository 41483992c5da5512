"""The value of the Fenchel-Young loss, its entropy and its conjugate.

Everything comes from two areas: under the CDF to the left of t, which is the loss of a
non-event, and over the CDF to the right of t, which is the loss of an event. Each is computed
on its own, because getting one from the other cancels in the tails.

The public functions take one-dimensional float arrays of one length, keep NaN and never warn.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.polynomial import legendre, polynomial
from scipy import special

from .._common.arrays import Array, runs
from .distributions import GEV, Distribution, Foreign, Logistic, Normal, Reflected

Function = Callable[[Array], Array]

_EPS = np.finfo(float).eps
_BLOCK = 8192  # Rows at a time, so that long recurrences stay in the cache.

# The GEV's areas are a series in z up to this point, and a continued fraction beyond it.
_SWITCH = 3.0
_TERMS = 30
_LOWEST_SHAPE = -5.0  # Below it the two lose digits, and quadrature takes over.

# Lobatto's rule includes the ends, so a panel cannot hide a step in a monotone function.
_BASIS = legendre.Legendre.basis(9)
_NODES = np.r_[-1.0, _BASIS.deriv().roots().real, 1.0]
_WEIGHTS = 1 / (90 * _BASIS(_NODES) ** 2)


def _in_blocks(function: Function, t: Array) -> Array:
    result = np.empty(len(t))
    for rows in runs(len(t), _BLOCK):
        result[rows] = function(t[rows])
    return result


def _upper_gamma(a: float, log_z: Array) -> Array:
    """Return Gamma(a, z) for z >= _SWITCH and either sign of a, by Legendre's fraction."""
    log_z = np.minimum(log_z, 10.0)
    z = np.exp(log_z)
    fraction = np.zeros_like(z)
    for k in range(_TERMS, 0, -1):
        fraction = k * (k - a) / (z + (2 * k + 1 - a) - fraction)
    return np.exp(a * log_z - z) / (z + (1 - a) - fraction)


def _series(xi: float, log_z: Array, first: int) -> Array:
    """Sum the area over the GEV's CDF, -(-z)^k z^-xi / (k! (k - xi)), from k = first."""
    k = np.arange(first, first + _TERMS)
    coefficients = -((-1.0) ** k) / (special.factorial(k) * (k - xi))
    return np.exp((first - xi) * log_z) * polynomial.polyval(np.exp(log_z), coefficients)


def _gev_area(gev: GEV, over: bool) -> Function:
    xi = gev.xi
    log_switch = np.log([_SWITCH])
    t_switch = gev.ppf(np.exp([-_SWITCH]))
    under_switch = _upper_gamma(-xi, log_switch)
    # Terms before this one are infinite at z = 0, or nearly so, and enter as differences.
    first = 1 if over else max(1, int(xi + 1.5))
    over_switch = _series(xi, log_switch, first)

    def left(t: Array, log_z: Array) -> Array:
        under = _upper_gamma(-xi, log_z)
        return over_switch + (t_switch - t) - (under_switch - under) if over else under

    def right(t: Array, log_z: Array) -> Array:
        if over:
            return _series(xi, log_z, first)
        under = under_switch + (t - t_switch) - (over_switch - _series(xi, log_z, first))
        span = log_z - log_switch
        for k in range(1, first):
            size = (-1) ** k * _SWITCH ** (k - xi) / special.factorial(k)
            under -= size * span * special.exprel((k - xi) * span)
        return under

    def area(t: Array) -> Array:
        log_z = gev.log_z(np.minimum(t, 1e306))[0]
        result = np.empty_like(t)
        is_left = log_z > log_switch
        for rows, side in ((is_left, left), (~is_left, right)):
            if rows.any():
                result[rows] = side(t[rows], log_z[rows])
        return result

    return _infinite if over and xi >= 1 else area


def _infinite(t: Array) -> Array:
    return np.full_like(t, np.inf)


def _normal_area(t: Array) -> Array:
    size = np.minimum(np.abs(t), 40.0)
    mills = np.sqrt(np.pi / 2) * special.erfcx(size / np.sqrt(2))
    return np.maximum(t, 0.0) + Normal().pdf(size) * (1 - size * mills)


def _uniform_area(lower: float, upper: float, t: Array) -> Array:
    inside = np.clip(t, lower, upper) - lower
    return inside**2 / (2 * (upper - lower)) + np.maximum(t - upper, 0.0)


def _lobatto(cdf: Function, a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Return the area under a CDF from a to b, and its heights at a and b."""
    points = a[:, None] + (b - a)[:, None] * (_NODES + 1) / 2
    heights = cdf(points.ravel()).reshape(points.shape)
    return (b - a) * (heights @ _WEIGHTS), heights[:, 0], heights[:, -1]


def _bisect(
    cdf: Function, a: Array, b: Array, depth: int, negligible: float = 0.0
) -> tuple[Array, Array, Array]:
    """Split intervals until each piece is accurate; return their intervals, starts and areas."""
    interval = np.arange(len(a))
    budget = 16 * len(a) + 4096  # A noisy CDF would otherwise double the pieces without end.
    pieces: list[tuple[Array, Array, Array]] = []
    while len(a):
        middle = a + (b - a) / 2
        whole, low, high = _lobatto(cdf, a, b)
        halves = _lobatto(cdf, a, middle)[0] + _lobatto(cdf, middle, b)[0]
        # A CDF computed as one minus something is only right to an absolute rounding error.
        coarse = (0.5 - (0.5 - high) == high) & (high <= 8 * low)
        rounding = np.where(coarse, 4 * _EPS, 1e-300) * (b - a)
        rounding += 4 * _EPS * np.abs(middle) * (high - low)
        split = np.abs(whole - halves) > 1e-13 * halves + rounding + negligible
        split &= len(pieces) < depth and len(a) < budget
        pieces.append((interval[~split], a[~split], halves[~split]))
        interval = np.tile(interval[split], 2)
        a, b = np.r_[a[split], middle[split]], np.r_[middle[split], b[split]]
    interval, starts, areas = (np.concatenate(part) for part in zip(*pieces, strict=True))
    return interval, starts, areas


def _left_tail(cdf: Function, median: float, scale: float) -> tuple[Array, float]:
    """Return knots at doubling distances to the left, and the power by which the CDF decays."""
    knots, heights = [median], [0.5]
    for distance in scale * 2.0 ** np.arange(330):
        height = cdf(np.array([median - distance]))[0]
        if not height < heights[-1] and heights[-1] < 1e-10:
            break  # The CDF has reached a floor of its own making.
        knots.append(median - distance)
        heights.append(height)
        if height < 1e-300:
            break
    else:
        return np.array(knots), np.log2(heights[-2] / heights[-1])
    # A heavy tail that ends at the rounding error of 1 was cut short, so judge it before that.
    last = np.flatnonzero(np.array(heights) > 1e-10)[-1]
    cut_short = heights[-2] > 1e-20 and last + 1 < len(heights)
    heavy = cut_short and heights[last + 1] > 0.4999 * heights[last]
    return np.array(knots), 1.0 if heavy else np.inf


def _numerical_area(distribution: Distribution, leftmost: float) -> Function:
    """Tabulate the area under the CDF, so that a row costs one short panel."""
    cdf = distribution.cdf
    lower, upper = distribution.support
    first, median, third = distribution.ppf(np.array([0.25, 0.5, 0.75]))
    if np.isfinite(lower):
        left, power = lower + (median - lower) * np.r_[0.0, 0.5 ** np.arange(330)], np.inf
    else:
        left, power = _left_tail(cdf, median, third - first)
    if not power > 1 + 1e-9:
        return _infinite
    if np.isfinite(upper):
        right = np.array([upper])
    else:
        right = -_left_tail(Reflected(distribution).cdf, -median, third - first)[0]
    knots = np.unique(np.r_[left, right])
    # Some CDFs are slow far out, so refine only as much of the tail as the rows can feel.
    leftmost = min(leftmost, median)
    reach = min(third - first, max(leftmost - lower, 0.0))
    negligible = 1e-15 * reach * cdf(np.array([leftmost]))[0]
    _, starts, areas = _bisect(cdf, knots[:-1], knots[1:], depth=60, negligible=negligible)
    order = np.argsort(starts)
    starts, totals = starts[order], np.r_[0.0, np.cumsum(areas[order])]

    def area(t: Array) -> Array:
        inside = np.clip(t, knots[0], knots[-1])
        piece = np.searchsorted(starts, inside, side="right") - 1
        result = totals[piece] + _lobatto(cdf, starts[piece], inside)[0]
        if np.isfinite(power):
            beyond = np.clip(t, -1e308, knots[0])
            result += cdf(beyond) * (median - beyond) / (power - 1)
        return result + np.maximum(t - knots[-1], 0.0)

    return area


def _is_uniform(distribution: Distribution) -> bool:
    family = isinstance(distribution, Foreign) and getattr(distribution.frozen, "dist", None)
    return getattr(family, "name", None) == "uniform"


def _under_curve(distribution: Distribution, leftmost: float) -> Function:
    """Return the function that gives the area under the CDF up to any t from `leftmost` on."""
    base, reflect = distribution, False
    while isinstance(base, Reflected):
        base, reflect = base.base, not reflect
    if isinstance(base, GEV) and base.xi >= _LOWEST_SHAPE:
        area = _gev_area(base, over=reflect)
        return (lambda t: area(-t)) if reflect and area is not _infinite else area
    if isinstance(base, Logistic):
        return partial(np.logaddexp, 0.0)
    if isinstance(base, Normal):
        return _normal_area
    if _is_uniform(base):
        return partial(_uniform_area, *distribution.support)
    return _numerical_area(distribution, leftmost)


def conjugate(distribution: Distribution, t: Array) -> Array:
    """Return the area under the CDF up to t: infinite if the left tail has no mean."""
    if not len(t):
        return np.empty(0)
    with np.errstate(all="ignore"):
        area = _under_curve(distribution, np.min(t, initial=1e300, where=np.isfinite(t)))
        result = _in_blocks(area, t)
    result[t == -np.inf] = np.inf if area is _infinite else 0.0
    result[t == np.inf] = np.inf
    result[np.isnan(t)] = np.nan
    return result


def conditional_risk(distribution: Distribution, t: Array, p: Array) -> Array:
    """Return the expected loss at t of an outcome that is 1 with probability p."""
    risk = np.where(np.isnan(p), np.nan, 0.0)
    # Each outcome is skipped where it cannot happen, as its loss may be infinite.
    rows = p < 1
    risk[rows] += (1 - p[rows]) * conjugate(distribution, t[rows])
    rows = p > 0
    risk[rows] += p[rows] * conjugate(Reflected(distribution), -t[rows])
    return risk


def _integrated_gap(distribution: Distribution, t: Array, best: Array, y: Array) -> Array:
    """Integrate F - y from `best` to t by quadrature."""
    gap = np.empty_like(t)
    for rows in runs(len(t), _BLOCK):
        a, b = np.minimum(t[rows], best[rows]), np.maximum(t[rows], best[rows])
        interval, _, areas = _bisect(distribution.cdf, a, b, depth=1100)
        gap[rows] = np.abs(np.bincount(interval, areas) - y[rows] * (b - a))
    return gap


def _loss_of_share(distribution: Distribution, t: Array, y: Array) -> Array:
    """Return the loss for 0 < y <= 1/2, as the integral of F - y from where it is zero."""
    best = distribution.ppf(y)
    here, there = np.split(conjugate(distribution, np.r_[t, best]), 2)
    line = y * (t - best)
    loss = here - there - line
    unbounded = np.isinf(t) | np.isinf(best)
    # The difference is useless next to the minimum, and where both areas are huge or infinite.
    redo = ~(loss > 1e-3 * (here + there + np.abs(line))) & ~unbounded
    loss[redo] = _integrated_gap(distribution, t[redo], best[redo], y[redo])
    loss[unbounded] = np.inf
    return loss


def fenchel_young_loss(distribution: Distribution, t: Array, y: Array) -> Array:
    """Return the loss of each row, which is zero where F(t) = y, for y from 0 to 1."""
    t, y = np.asarray(t, dtype=float), np.asarray(y, dtype=float)
    share = (y > 0) & (y < 1) & ~np.isnan(t)
    if not share.any():
        return conditional_risk(distribution, t, y)
    loss = np.empty_like(t)
    loss[~share] = conditional_risk(distribution, t[~share], y[~share])
    low, high = share & (y <= 0.5), share & (y > 0.5)
    with np.errstate(all="ignore"):
        loss[low] = _loss_of_share(distribution, t[low], y[low])
        loss[high] = _loss_of_share(Reflected(distribution), -t[high], 1 - y[high])
    return loss


def _left_entropy(distribution: Distribution, p: Array) -> Array:
    """Return the entropy for p up to 1/2, from the loss being zero at the quantile."""
    t = distribution.ppf(p)
    return np.where(p == 0, 0.0, p * t - conjugate(distribution, t))


def entropy(distribution: Distribution, p: Array) -> Array:
    """Return the integral of the quantile function from 0 to p."""
    result = np.empty_like(p)
    high = p > 0.5
    mirror = Reflected(distribution)
    with np.errstate(all="ignore"):
        result[~high] = _left_entropy(distribution, p[~high])
        p = p[high]
        median = distribution.ppf(np.array([0.5]))
        under, over = conjugate(distribution, median), conjugate(mirror, -median)
        if over < 100 * under < np.inf:
            mean = median - under + over
            # Rounding in a mean of zero would swamp the entropy near 1.
            mean[np.abs(mean) < 16 * _EPS * under] = 0.0
            result[high] = mean + _left_entropy(mirror, 1 - p)
        else:
            # The mean is huge or infinite, so start from the median instead.
            loss = fenchel_young_loss(distribution, np.repeat(median, len(p)), p)
            result[high] = p * median - under + loss
    return result
