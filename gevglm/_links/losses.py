"""An estimator is a loss for each row, over a distribution."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from .._common.arrays import Array
from .distributions import Distribution, Logistic, Terms

#: A row this close to a sharp end of the support counts as sitting on it.
ON_THE_END = 1e-6


class Outcomes(Protocol):
    """What a loss reads of some rows."""

    @property
    def y(self) -> Array: ...

    @property
    def events(self) -> Array: ...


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


def log_loss(distribution: Distribution, t: Array, block: Outcomes) -> Terms:
    """Return minus the log-probability of each row's outcome, and its two derivatives."""
    terms = distribution.log_loss(t, event=False)
    of_events = distribution.log_loss(t[block.events], event=True)
    for whole, part in zip(terms, of_events, strict=True):
        whole[block.events] = part
    return terms


def sharp_ends(distribution: Distribution) -> list[tuple[bool, float]]:
    """List (outcome, t) where that outcome becomes certain with unbounded curvature."""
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


@dataclass(frozen=True)
class FenchelYoungRows:
    """The convex loss whose slope is F - y. The solver never needs its value."""

    distribution: Distribution

    def loss(self, t: Array, block: Outcomes) -> RowLoss:
        cdf, pdf = self.distribution.cdf_pdf(t)
        return RowLoss(None, cdf - block.y, pdf)

    def score(self, t: Array, block: Outcomes) -> RowScore:
        cdf, pdf = self.distribution.cdf_pdf(t)
        return RowScore(block.y - cdf, pdf, pdf, cdf * (1 - cdf))


class _Patch(NamedTuple):
    """A parabola that stands in for one outcome's loss on a range of t."""

    event: bool
    low: float
    high: float
    anchor: float
    value: float
    slope: float
    curvature: float


@dataclass(frozen=True)
class LikelihoodRows:
    """Minus the log-likelihood, optionally with its hard spots patched by parabolas.

    A wall, where an outcome becomes impossible, is continued so that every start is feasible.
    A sharp end, where it becomes certain, is rounded. Both patches shrink with `width`, and a
    solution with no row on a patch is exact.
    """

    distribution: Distribution
    width: float = 0.0
    walls: bool = True
    #: Apply the rounded ends to the rows within this wider width, to carry them inwards.
    reach: float = 0.0

    @cached_property
    def ends(self) -> list[tuple[bool, float]]:
        return sharp_ends(self.distribution)

    def _terms_at(self, t: float, event: bool) -> list[float]:
        return [float(term[0]) for term in self.distribution.log_loss(np.array([t]), event)]

    def _wall(self, event: bool) -> _Patch:
        rare = np.array([np.exp(-min(self.width**-0.5, 600.0))])
        lower, upper = self.distribution.support
        if event:
            anchor = max(self.distribution.ppf(rare)[0], lower + self.width)
        else:
            anchor = min(self.distribution.isf(rare)[0], upper - self.width)
        value, slope, curvature = self._terms_at(anchor, event)
        low, high = (-np.inf, anchor) if event else (anchor, np.inf)
        return _Patch(event, low, high, anchor, value, slope, max(curvature, 0.0))

    def _rounded(self, event: bool, end: float, width: float) -> _Patch:
        anchor = end - width * _sign(event)
        value, slope, _ = self._terms_at(anchor, event)
        low, high = sorted((anchor, anchor - 2 * value / slope))
        return _Patch(event, low, high, anchor, value, slope, slope * slope / (2 * value))

    @cached_property
    def _patches(self) -> list[_Patch]:
        if not self.width:
            return []
        patches = []
        if self.walls:
            # Where the curvature is not positive, no wall is near.
            walls = (self._wall(False), self._wall(True))
            patches = [wall for wall in walls if wall.curvature > 0 and np.isfinite(wall.value)]
        for event, end in self.ends:
            wide = self._rounded(event, end, self.reach or self.width)
            patches.append(
                self._rounded(event, end, self.width)._replace(low=wide.low, high=wide.high)
            )
        return patches

    def loss(self, t: Array, block: Outcomes) -> RowLoss:
        value, slope, curvature = log_loss(self.distribution, t, block)
        patched = 0
        lowest, highest = t.min(initial=np.inf), t.max(initial=-np.inf)
        for patch in self._patches:
            if highest <= patch.low or lowest >= patch.high:
                continue
            if patch.event:
                rows = block.events
                rows = rows[(t[rows] > patch.low) & (t[rows] < patch.high)]
            else:
                rows = np.flatnonzero((t > patch.low) & (t < patch.high))
                rows = rows[block.y[rows] == 0]
            if len(rows):
                gap = t[rows] - patch.anchor
                value[rows] = patch.value + gap * (patch.slope + gap * patch.curvature / 2)
                slope[rows] = patch.slope + gap * patch.curvature
                curvature[rows] = patch.curvature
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
        for event, end in self.ends:
            # Information on the end itself is unbounded; such a row counts as just past it.
            on_end = (np.abs(t - end) < ON_THE_END) & (block.y == event)
            t = np.where(on_end, end + ON_THE_END * _sign(event), t)
        _, hazard, curvature = self.distribution.log_loss(t, event=False)
        _, event_slope, event_curvature = self.distribution.log_loss(t, event=True)
        information = -hazard * event_slope
        score = -hazard
        score[block.events] = -event_slope[block.events]
        curvature[block.events] = event_curvature[block.events]
        return RowScore(score, curvature, information, information)


@dataclass(frozen=True)
class WallRows:
    """A convex loss that is zero once every outcome is possible, with `margin` to spare."""

    distribution: Distribution
    margin: float

    def loss(self, t: Array, block: Outcomes) -> RowLoss:
        lower, upper = self.distribution.support
        below, above = t - lower - self.margin, t - upper + self.margin
        excess = np.where(block.y == 1, np.minimum(below, 0), np.maximum(above, 0)) / self.margin
        return RowLoss(excess**2 / 2, excess / self.margin, (excess != 0) / self.margin**2)


Estimator = FenchelYoungRows | LikelihoodRows


def estimator_for(distribution: Distribution, likelihood: bool) -> Estimator:
    # For the logit the two losses are one, and the convex form is the cheaper.
    if likelihood and not isinstance(distribution, Logistic):
        return LikelihoodRows(distribution)
    return FenchelYoungRows(distribution)
