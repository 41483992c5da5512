"""The likelihood ratio test of random terms, of random slopes and of their correlations.

A variance cannot be negative, so under the null hypothesis its estimate is zero half the time, and
the ratio is not chi-squared. It follows a mixture of them (Self and Liang 1987, Stram and Lee
1994). Let a term gain q effects. Their q by q covariance must be positive semidefinite, and adds j
degrees of freedom with the probability `_CONE_WEIGHTS[q][j]`. Each other new parameter, such as a
coefficient or a correlation with an effect that both models have, adds one for certain.

For q = 1 the weights are exactly a half and a half. For more effects, or several terms, they
assume that the estimates are uncorrelated and on a common scale.

With few groups the mixture is far too cautious for a variance, and chi-squared is too bold for a
correlation. The default errors therefore bring in `few_groups.py`.
"""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from .._common.arrays import Array, combined_codes
from .._common.errors import DataError
from .._links.losses import log_loss
from .._rows.blocks import Block, Sums
from .._tuning.estimate import estimate
from .few_groups import KNOWN_NOISE, FewGroups
from .fit import Fit
from .joint_tests import HypothesisTest
from .overdispersed import needs_row_effects, twin_estimate

_ROOT_2 = np.sqrt(2)
_OF_THREE = [1 / 4 - _ROOT_2 / (2 * np.pi), (_ROOT_2 - 1) / 4, _ROOT_2 / (2 * np.pi)]
#: The intrinsic volumes of the cones of positive semidefinite matrices with 0 to 3 rows.
_CONE_WEIGHTS = (
    [1.0],
    [1 / 2, 1 / 2],
    [1 / 2 - _ROOT_2 / 4, _ROOT_2 / 4, _ROOT_2 / 4, 1 / 2 - _ROOT_2 / 4],
    [*_OF_THREE, 1 - _ROOT_2 / 2, *reversed(_OF_THREE)],
)
#: A smaller ratio is the error of two fits that both have the variance at zero.
_ZERO_RATIO = 1e-3
#: Loadings lie in a span if no more than this share of their length is left outside it.
_OUTSIDE = 1e-6


class _Effects(NamedTuple):
    """Random effects with one free covariance matrix: a correlated term, or a single effect."""

    label: str
    #: Their positions among the fit's random terms.
    places: Array
    #: By row: its level, or its two members, and its loadings.
    codes: Array
    loadings: Array

    @property
    def size(self) -> int:
        return int(self.loadings.shape[1])

    def is_divided_by(self, other: "_Effects") -> bool:
        """Whether the other's groups are more than these, and each lies within one of these."""
        if self.codes.shape[1] > 1 or other.codes.shape[1] > 1:
            return False
        own, others, together = self._levels_with(other)
        return own < others == together

    def _levels_with(self, other: "_Effects") -> list[int]:
        """Count the levels of these, of the other's, and of their combinations."""
        both = np.column_stack([self.codes.ravel(), other.codes.ravel()]).astype(np.int64)
        return [len(np.unique(own)) for own in (*both.T, combined_codes(both))]

    def holds(self, other: "_Effects") -> bool:
        """Whether these have the other's groups, under any names, and span its loadings."""
        if self.codes.shape != other.codes.shape or len(set(self._levels_with(other))) > 1:
            return False
        own, others = (z / np.linalg.norm(z, axis=0) for z in (self.loadings, other.loadings))
        outside = others - own @ np.linalg.lstsq(own, others, rcond=None)[0]
        return bool(np.linalg.norm(outside, axis=0).max() < _OUTSIDE)


def _random_effects(fit: Fit) -> list[_Effects]:
    """List a fit's random effects, without those whose variance has no estimate."""
    design, groups = fit.metadata.design, fit.estimate.layout.groups
    rows = fit.in_memory("A test of nested models").encoded
    if groups is None or rows.codes is None:
        return []
    loadings = np.ones(rows.codes.shape) if rows.loadings is None else rows.loadings
    terms: dict[str, list[int]] = {}
    for j, grouping in enumerate(design.groupings):
        if grouping.random and not groups.is_held(j):
            terms.setdefault(grouping.term or grouping.label, []).append(j)
    places = np.cumsum(groups.random) - 1
    return [
        _Effects(label, places[own], rows.codes[:, design.code_owners == own[0]], loadings[:, own])
        for label, own in terms.items()
    ]


def _entries(size: int) -> int:
    """Count the variances and covariances of so many effects."""
    return size * (size + 1) // 2


def _cone_weights(size: int) -> Array:
    """Beyond three effects, return those of a larger cone, which make the test conservative."""
    weights = np.array(_CONE_WEIGHTS[min(size, 3)])
    for _ in range(3, size):
        weights = np.convolve(weights, _CONE_WEIGHTS[1])
    return np.r_[np.zeros(_entries(size) + 1 - len(weights)), weights]


class Gain(NamedTuple):
    """What a term of the larger model has beyond the smaller model."""

    term: _Effects
    effects: int
    #: The correlations with and among effects that both models have.
    correlations: int
    #: The number of the smaller model's terms that it holds.
    held: int


def random_gains(full: Fit, restricted: Fit) -> list[Gain]:
    """List none if both fits have the same random terms, however they are spelt."""
    gains, smaller = [], _random_effects(restricted)
    for term in _random_effects(full):
        held = [own for own in smaller if term.holds(own)]
        added = term.size - sum(own.size for own in held)
        if added < 0:
            break
        smaller = [own for own in smaller if not any(own is other for other in held)]
        free = _entries(term.size) - _entries(added) - sum(_entries(own.size) for own in held)
        if added or free:
            gains.append(Gain(term, added, free, len(held)))
    if smaller:
        raise DataError(
            f"The models are not nested: the restricted one has the random term "
            f"{smaller[0].label}, which no single term of the other holds. Call nested_test on "
            "the larger model, or compare the two by select."
        )
    return gains


def _mixture_weights(gains: list[Gain], others: int) -> Array:
    """Return the null probability of each number of degrees of freedom."""
    certain = others + sum(gain.correlations for gain in gains)
    cones = (_cone_weights(gain.effects) for gain in gains)
    return np.asarray(np.r_[np.zeros(certain), reduce(np.convolve, cones)])


def _few_groups(full: Fit, gain: Gain, by_row: bool) -> FewGroups:
    """Count the groups, for the effect of the term that has the fewest.

    If smaller groups or single rows have effects too, their number estimates the noise.
    """
    terms, places = full.estimate.solution.terms, gain.term.places
    assert terms is not None
    counts = terms.effective_groups
    place = places[np.argmin(counts[places])]
    finer = [own for own in _random_effects(full) if gain.term.is_divided_by(own)]
    parts = [counts[own.places].min() for own in finer] + [full.metadata.rows] * by_row
    noise_df = max(min(parts) - counts[place], 1.0) if parts else KNOWN_NOISE
    return FewGroups(counts[place], terms.variance_df[place], gain.correlations, noise_df)


def _pvalue(
    full: Fit, gains: list[Gain], others: int, ratio: float, by_row: bool
) -> tuple[float, float | None]:
    """Return the p-value, and the number of groups if it allows for that."""
    weights, groups = _mixture_weights(gains, others), None
    effects = sum(gain.effects for gain in gains)
    if full.choice.spec.method.floored:
        counts = [_few_groups(full, gain, by_row) for gain in gains]
        if effects == len(gains) == 1 and gains[0].held <= 1 and not others:
            return counts[0].pvalue_of_effect(ratio), counts[0].groups
        if not effects:
            fewest = min(counts, key=lambda own: own.bartlett_factor)
            ratio, groups = ratio * fewest.bartlett_factor, fewest.groups
    return float(weights[1:] @ special.chdtrc(np.arange(1, len(weights)), ratio)), groups


def _obstacle(fit: Fit) -> str | None:
    if fit.choice.dependent:
        return (
            "its errors say that rows are dependent. Refit both models without cluster=, dyads= "
            "or cov_type="
        )
    if fit.settings.xi_criterion or fit.estimate.shape_from_twin:
        return "its shape does not maximise its own likelihood. Fit both models with one xi"
    if any(fit.settings.ridge):
        return "a ridge shrinks its coefficients. Fit both models without one"
    return None


def _highest_loglike(fit: Fit, with_row_effects: bool) -> float:
    """Return the likelihood's maximum, with random terms and smooths integrated out.

    A Fenchel-Young fit takes its variances from that maximum too, so this tests the same ones.
    """
    settings, found = fit.settings, fit.estimate
    if with_row_effects:
        found = twin_estimate(fit)
    elif not (settings.likelihood or fit.is_logit) or settings.bias_reduction:
        found = estimate(fit.rows, replace(settings, likelihood=True, bias_reduction=False))[0]
    solution, link = found.solution, found.distribution
    if not solution.converged:
        raise DataError("The likelihood of one of the two models did not reach its maximum.")
    if solution.terms is not None:
        return -solution.terms.marginal

    def sums(block: Block) -> Sums:
        return (block.weighted(log_loss(link, block.predictor(solution.beta), block)[0]).sum(),)

    return -float(settings.problem(fit.rows, found.layout, 0.0).rows.sum(sums)[0])


def random_term_test(full: Fit, restricted: Fit, gains: list[Gain], others: int) -> HypothesisTest:
    """Test what the random terms gain, together with some `others` parameters.

    Rows of counts may vary more than either model says, so both get an effect for each row.
    """
    if obstacle := _obstacle(full) or _obstacle(restricted):
        raise DataError(f"A random term is tested by the likelihood of a fit, but {obstacle}.")
    by_row = needs_row_effects([full, restricted])
    ratio = 2 * (_highest_loglike(full, by_row) - _highest_loglike(restricted, by_row))
    ratio = 0.0 if ratio < _ZERO_RATIO else ratio
    pvalue, groups = _pvalue(full, gains, others, ratio, by_row) if ratio else (1.0, None)

    method, df = "Likelihood ratio test", np.flatnonzero(_mixture_weights(gains, others))
    if by_row:
        method += ", with a random effect for each row of counts in both models"
    notes = [f"variance on its bound: a mixture of chi2({df[0]}) to chi2({df[-1]})"] * (len(df) > 1)
    if groups is not None:
        notes.append(f"adjusted for {groups:,.0f} effective groups")
    if notes:
        method += f" ({', '.join(notes)})"
    return HypothesisTest(method, "the restricted model holds", ratio, int(df[-1]), pvalue)
