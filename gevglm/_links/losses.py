"""An estimator is a loss for each row, over a distribution with CDF F and density f."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import special

from .._common.arrays import Array
from .distributions import Distribution, Logistic, Terms
from .exposure import exposed

#: A row this close to a sharp end of the support counts as sitting on it.
ON_THE_END = 1e-6
#: Below the first, a ratio of two risks may underflow; below the second, f/F - g/G loses more
#: digits than its limit does.
_TINY_RISK, _CANCELLING_RISK = 1e-200, 1e-8


class Outcomes(Protocol):
    """What a loss reads of some rows."""

    @property
    def y(self) -> Array: ...
    @property
    def events(self) -> Array: ...
    @property
    def exposure(self) -> Array | None: ...


class RowLoss(NamedTuple):
    """What Newton's method needs of each row."""

    value: Array | None
    slope: Array
    curvature: Array
    patched: int = 0


class RowScore(NamedTuple):
    """What a covariance needs of each row: the estimating equation is sum x * score = 0."""

    score: Array
    curvature: Array  # minus the score's derivative in t
    information: Array  # its expectation
    variance: Array  # of the score, if the model is right


def _among(distribution: Distribution, block: Outcomes, rows: Array) -> Distribution:
    return exposed(distribution, None if block.exposure is None else block.exposure[rows])


def log_loss(distribution: Distribution, t: Array, block: Outcomes) -> Terms:
    """Return minus the log-probability of each row's outcome, and its two derivatives.

    The rows lie along the last axis of t.
    """
    events = block.events
    terms = exposed(distribution, block.exposure).log_loss(t, event=False)
    of_events = _among(distribution, block, events).log_loss(t.take(events, axis=-1), event=True)
    for whole, part in zip(terms, of_events, strict=True):
        whole[..., events] = part
    return terms


def sharp_ends(distribution: Distribution) -> list[tuple[bool, float]]:
    """List (outcome, t) for the sharp ends of the support.

    An end is sharp if the outcome that is certain beyond it has a log-probability whose
    curvature is unbounded there. For the GEV that is the upper end, when xi < -0.5.
    """
    ends = []
    for event, end in zip((False, True), distribution.support, strict=True):
        if np.isfinite(end):
            gap = 1e-4
            value, slope, _ = distribution.log_loss(np.array([end - gap * _sign(event)]), event)
            # The loss goes like a power of the distance, and below 2 it is sharp.
            if value[0] > 0 and abs(slope[0]) * gap / value[0] < 1.999:
                ends.append((event, end))
    return ends


def _sign(event: bool) -> float:
    return 1.0 if event else -1.0


def _multiplier(exposure: Array, unit_risk: Array, risk: Array) -> Array:
    return np.where(risk > _TINY_RISK, exposure * unit_risk / risk, 1.0)


@dataclass(frozen=True)
class FenchelYoungRows:
    """The convex loss of Bao and Sugiyama (2021), with slope F - y and curvature f.

    The solver never needs its value.

    With an effort e, a row has the risk G = 1 - (1 - F)^e, and its equation is m (y - G) with
    m = e F / G. That is the expected sum of y - F over the units of effort at risk, so it does not
    matter how the units without an event are pooled into rows; plain y - G is biased when they
    are. It is y - F at e = 1, and the likelihood's score under the logit.
    """

    distribution: Distribution

    def loss(self, t: Array, block: Outcomes) -> RowLoss:
        if block.exposure is not None:
            terms = self.score(t, block)
            return RowLoss(None, -terms.score, terms.curvature)
        cdf, pdf = self.distribution.cdf_pdf(t)
        return RowLoss(None, cdf - block.y, pdf)

    def score(self, t: Array, block: Outcomes) -> RowScore:
        cdf, pdf = self.distribution.cdf_pdf(t)
        if block.exposure is None:
            return RowScore(block.y - cdf, pdf, pdf, cdf * (1 - cdf))
        risk, density = exposed(self.distribution, block.exposure).cdf_pdf(t)
        multiplier = _multiplier(block.exposure, cdf, risk)
        rise = multiplier * self.multiplier_slope(t, block)
        return RowScore(
            multiplier * (block.y - risk),
            np.maximum(block.exposure * pdf - block.y * rise, 0.0),  # it is, but for rounding
            multiplier * density,
            multiplier**2 * risk * (1 - risk),
        )

    def multiplier(self, t: Array, block: Outcomes) -> Array:
        """Return m = e F / G, which tends to 1 as the risk vanishes."""
        if block.exposure is None:
            return np.ones(len(t))
        risk = exposed(self.distribution, block.exposure).cdf(t)
        return _multiplier(block.exposure, self.distribution.cdf(t), risk)

    def multiplier_slope(self, t: Array, block: Outcomes) -> Array:
        """Return m'/m = f/F - g/G, which tends to (e - 1) f / 2 as the risk vanishes."""
        if block.exposure is None:
            return np.zeros(len(t))
        cdf, pdf = self.distribution.cdf_pdf(t)
        risk, density = exposed(self.distribution, block.exposure).cdf_pdf(t)
        small = np.maximum(cdf, risk) < _CANCELLING_RISK
        return np.where(small, (block.exposure - 1) * pdf / 2, pdf / cdf - density / risk)


class _Patch(NamedTuple):
    """A parabola that stands in for one outcome's loss on a range of t.

    Under an exposure, its numbers are arrays with an entry for each row.
    """

    event: bool
    low: Any
    high: Any
    anchor: Any
    value: Any
    slope: Any
    curvature: Any


@dataclass(frozen=True)
class LikelihoodRows:
    """Minus the log-likelihood, optionally with its hard spots patched by parabolas.

    Where an outcome becomes impossible the loss rises to infinity; a parabola continues it, so
    that every start is feasible. A sharp end, where it becomes certain, is rounded. Both patches
    shrink with `width`, and a solution with no row on a patch is exact.
    """

    distribution: Distribution
    width: float = 0.0
    #: Patch where outcomes become impossible, as well as the sharp ends.
    continued: bool = True
    #: Apply the rounded ends to the rows within this wider width, to carry them inwards.
    reach: float = 0.0
    #: The rows have an exposure, and a small effort makes any upper end sharp.
    has_exposure: bool = False

    @cached_property
    def ends(self) -> list[tuple[bool, float]]:
        return sharp_ends(
            exposed(self.distribution, np.array([0.01]) if self.has_exposure else None)
        )

    @property
    def concave(self) -> bool:
        """Whether the log-likelihood is known to have one maximum."""
        return self.distribution.log_concave and not (self.has_exposure and self.ends)

    def _continuation(self, link: Distribution, event: bool) -> _Patch:
        rare = np.array([np.exp(-min(self.width**-0.5, 600.0))])
        lower, upper = link.support
        if event:
            anchor = np.maximum(link.ppf(rare), lower + self.width)
        else:
            anchor = np.minimum(link.isf(rare), upper - self.width)
        value, slope, curvature = link.log_loss(anchor, event)
        # Where the curvature is not positive, the loss is nowhere near its rise to infinity.
        start = np.where((curvature > 0) & np.isfinite(value), anchor, -np.inf * _sign(event))
        low, high = (np.array(-np.inf), start) if event else (start, np.array(np.inf))
        return _Patch(event, low, high, anchor, value, slope, curvature)

    def _rounded(self, link: Distribution, event: bool, end: float, width: float) -> _Patch:
        anchor = np.array([end - width * _sign(event)])
        value, slope, _ = link.log_loss(anchor, event)
        flat = np.where(value > 0, anchor - 2 * value / slope, anchor)
        low, high = np.minimum(anchor, flat), np.maximum(anchor, flat)
        return _Patch(event, low, high, anchor, value, slope, slope * slope / (2 * value))

    def _patches_of(self, link: Distribution) -> list[_Patch]:
        if not self.width:
            return []
        patches = [self._continuation(link, event) for event in (False, True) if self.continued]
        for event, end in self.ends:
            wide = self._rounded(link, event, end, self.reach or self.width)
            narrow = self._rounded(link, event, end, self.width)
            patches.append(narrow._replace(low=wide.low, high=wide.high))
        return patches

    @cached_property
    def _patches(self) -> list[_Patch]:
        return self._patches_of(self.distribution)

    def loss(self, t: Array, block: Outcomes) -> RowLoss:
        value, slope, curvature = log_loss(self.distribution, t, block)
        patched, link = 0, exposed(self.distribution, block.exposure)
        lowest, highest = t.min(initial=np.inf), t.max(initial=-np.inf)
        for patch in self._patches if block.exposure is None else self._patches_of(link):
            if (highest <= patch.low).all() or (lowest >= patch.high).all():
                continue
            rows = np.flatnonzero((t > patch.low) & (t < patch.high))
            if len(rows := rows[block.y[rows] == patch.event]):
                anchor, height, pull, bend = (v[rows] if len(v) > 1 else v for v in patch[3:])
                gap = t[rows] - anchor
                value[rows] = height + gap * (pull + gap * bend / 2)
                slope[rows], curvature[rows] = pull + gap * bend, bend
                patched += len(rows)
        return RowLoss(value, slope, curvature, patched)

    @cached_property
    def _troughs(self) -> Array:
        """For each outcome, the t at which its loss is the most concave."""
        t = self.distribution.ppf(special.expit(np.linspace(-20, 20, 161)))
        bends = (self.distribution.log_loss(t, event)[2] for event in (False, True))
        return np.array([t[np.argmin(np.nan_to_num(bend))] for bend in bends])

    def concavity(self, t: Array, reach: Array, block: Outcomes) -> Array:
        """Return how far below zero each row's curvature falls within `reach` of t."""
        worst = np.clip(self._troughs[block.y.astype(int)], t - reach, t + reach)
        return np.fmax(-log_loss(self.distribution, worst, block)[2], 0.0)

    def score(self, t: Array, block: Outcomes) -> RowScore:
        """The score is f (y - F) / (F (1 - F)), and the information f^2 / (F (1 - F))."""
        for event, end in self.ends:
            # Information on the end itself is unbounded; such a row counts as just past it.
            on_end = (np.abs(t - end) < ON_THE_END) & (block.y == event)
            t = np.where(on_end, end + ON_THE_END * _sign(event), t)
        link = exposed(self.distribution, block.exposure)
        _, hazard, curvature = link.log_loss(t, event=False)
        _, event_slope, event_curvature = link.log_loss(t, event=True)
        information = -hazard * event_slope
        score = -hazard
        score[block.events] = -event_slope[block.events]
        curvature[block.events] = event_curvature[block.events]
        return RowScore(score, curvature, information, information)


@dataclass(frozen=True)
class FeasibilityRows:
    """A convex loss that is zero once every outcome is possible, with `margin` to spare."""

    distribution: Distribution
    margin: float

    def loss(self, t: Array, block: Outcomes) -> RowLoss:
        lower, upper = self.distribution.support
        below, above = t - lower - self.margin, t - upper + self.margin
        excess = np.where(block.y == 1, np.minimum(below, 0), np.maximum(above, 0)) / self.margin
        return RowLoss(excess**2 / 2, excess / self.margin, (excess != 0) / self.margin**2)


Estimator = FenchelYoungRows | LikelihoodRows


def estimator_for(
    distribution: Distribution, likelihood: bool, has_exposure: bool = False
) -> Estimator:
    # For the plain logit the two losses are one, and the convex form is the cheaper.
    if likelihood and (has_exposure or not isinstance(distribution, Logistic)):
        return LikelihoodRows(distribution, has_exposure=has_exposure)
    return FenchelYoungRows(distribution)
