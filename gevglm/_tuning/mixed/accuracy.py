"""Measure the error of the quadrature, and ask for more nodes where it is too large.

Let l_g be group g's log-likelihood by the rule in use, and l'_g that by one with about twice the
nodes. The trapezoid rule converges so fast that l'_g stands for the truth, and the error is

    max(|sum (l_g - l'_g)|, sqrt(sum (l_g - l'_g)^2)).

The rule will do if that is under `Accuracy.TOLERANCE`. The log-likelihood reported is sum l'_g.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..._common.arrays import Array
from .evaluation import Evaluation
from .nodes import COUNTS, Rule
from .posterior import Posterior

#: With fewer nodes or observations than these, nodes are cheap, and the rule must be more exact.
_MANY_NODES, _MANY_ROWS = 100, 2_000
#: Rounding an end of the support alters the estimates, and not the log-likelihood that is reported.
#: Its effect varies by about this share of itself over one standard error of the parameters.
_ROUNDING_COUNTS = 0.15
#: With a weight above this share of the heaviest, rounding is at its least whatever the nodes.
_NEAR_ZERO = 1e-5
#: The most nodes that all groups may have together, for the sake of memory, and that one may have.
_MOST_CELLS, _MOST_NODES = 10_000_000, 2_000
#: The most that a single row may have, for the sake of time.
_MOST_FOR_A_ROW = 33
#: Below this, a log-likelihood says that some outcome is impossible at every node.
_IMPOSSIBLE = -1e50
#: A group whose log-likelihood rounding changes by so much has a row that was forgiven.
_FORGIVEN = 5.0
#: A rule whose error is so many times too large is no use even far from the optimum.
_HOPELESS = 10.0
#: One step to a finer rule leaves about a quarter of the error, so a larger excess takes two.
_GAIN_OF_A_STEP = 4.0
#: The share of a log-likelihood that is lost to floating point.
_DIGITS = 1e-9
#: An error below the first stays harmless while the log-likelihood moves by less than the second.
_NEGLIGIBLE, _NEARBY = 2e-3, 10.0


@dataclass(frozen=True)
class Accuracy:
    """How far the log-likelihood by the rule in use is from that by a finer one."""

    #: For the whole log-likelihood.
    TOLERANCE: ClassVar[float] = 0.1

    #: What the finer rule adds, with no end rounded.
    correction: float
    error: float
    #: How much the log-likelihood in use may differ between nodes that lie a little apart.
    noise: float
    #: None if the rule in use will do, or no finer one can be afforded.
    better_rule: Rule | None
    is_hopeless: bool
    #: The log-likelihood in use, where all this was measured.
    measured_at: float

    def is_negligible_at(self, here: Evaluation) -> bool:
        """Whether the error is too small to be worth measuring again at a fit nearby."""
        is_nearby = abs(here.posterior.loglike - self.measured_at) < _NEARBY
        return is_nearby and self.better_rule is None and self.noise < _NEGLIGIBLE

    @classmethod
    def of(cls, here: Evaluation, stalled: bool = False) -> "Accuracy":
        """A search that has `stalled` needs a finer rule, as its derivatives are too rough."""
        posterior, rows, rule = here.posterior, here.model.problem.rows, here.rule
        in_use = posterior.loglikes
        if here.groups.linked:  # by pairs, and so integrated as in `propagation.py`
            return cls._of_rows(here, stalled)
        coarse = posterior.exact_loglikes(rows, rule) if posterior.is_rounded else in_use
        fine = posterior.exact_loglikes(rows, rule.finer(2 // rule.dimensions))
        sound = (fine > _IMPOSSIBLE) & (coarse > in_use - _FORGIVEN)
        error, rounding = _total((coarse - fine)[sound]), _total((in_use - coarse)[sound])
        noise = 2 * error + _DIGITS * abs(posterior.loglike)
        worst, inner = error, here.model.inner
        if np.any(here.weights[inner] < _NEAR_ZERO * here.model.heaviest[inner]):
            worst, noise = max(error, _ROUNDING_COUNTS * rounding), noise + rounding

        cheapness = min(rule.count / _MANY_NODES, 1.0) * min(rows.totals.count / _MANY_ROWS, 1.0)
        excess = worst / cls.TOLERANCE / (cheapness if rule.dimensions == 1 else 1.0)
        steps = 2 if excess > _GAIN_OF_A_STEP else 1
        better = _affordable(rule, steps, len(fine)) if excess > 1 or stalled else None
        correction = float((fine - in_use).sum()) if fine.min() > _IMPOSSIBLE else -np.inf
        is_hopeless = better is not None and excess > _HOPELESS
        return cls(correction, error, noise, better, is_hopeless, posterior.loglike)

    @classmethod
    def _of_rows(cls, here: Evaluation, stalled: bool) -> "Accuracy":
        """Under expectation propagation the ends stay rounded, but less so by a finer rule.

        Half the spacing leaves a quarter of their effect, which is a third of the difference. A
        large difference overstates it, as the fit would move to suit the finer rule.
        """
        posterior, finer = here.posterior, here.rule.finer(2)
        integrand = replace(
            posterior.integrand, nodes=replace(posterior.integrand.nodes, rule=finer)
        )
        difference = Posterior.at(here.model.problem.rows, integrand).loglike - posterior.loglike
        error, noise = abs(difference) / 3, _DIGITS * abs(posterior.loglike)
        wanted = error > cls.TOLERANCE or stalled
        better = finer if wanted and finer.count <= _MOST_FOR_A_ROW else None
        correction = float(np.clip(difference, -3 * cls.TOLERANCE, 3 * cls.TOLERANCE))
        return cls(correction, error, noise, better, False, posterior.loglike)


def _affordable(rule: Rule, steps: int, groups: int) -> Rule | None:
    """Return the finest rule within so many steps that leaves a finer one to measure it by."""
    most = min(_MOST_CELLS / groups, _MOST_NODES)
    for finer in map(rule.finer, range(steps if rule.dimensions == 1 else 1, 0, -1)):
        if len(finer.points) <= most and finer.count <= COUNTS[-3]:
            return finer
    return None


def _total(errors: Array) -> float:
    """The groups' errors may cancel by luck, but their root sum of squares does not."""
    return float(max(abs(errors.sum()), np.linalg.norm(errors)))
