"""Checks of a fit's smooths, random terms and absorbed factors."""

from collections.abc import Iterator

import numpy as np

from .._common.findings import Finding, Kind
from .._data.sample import MemorySample
from .._inference.criteria import measures
from .._inference.fit import Fit
from .._inference.terms import absorbed
from .._links.distributions import shape_of
from .terms import distinct_points

#: A smooth that uses more than this share of its basis would use more if it could.
FULL = 0.85
#: Slopes are too large by about a tenth at these numbers of observations for each absorbed level,
#: by whether the link is a GEV and whether the bias is reduced.
_SHORT = {(False, False): 16, (False, True): 4, (True, False): 32, (True, True): 12}

SMALL_BASIS = Kind(
    "smooths",
    "note",
    "{label} uses {edf:.1f} of its {most} degrees of freedom, so its basis may be too small.",
    "Try k={k} in that term.",
)
ROOMY_BASES = Kind("smooths", "ok", "Every smooth has room to spare in its basis.")


def crowded_smooths(fit: Fit, full: float = FULL) -> Iterator[tuple[int, float, int]]:
    """Yield the place and edf of each smooth that fills its basis, and a larger k for it."""
    terms, sample = fit.estimate.solution.terms, fit.data()
    for j, smooth in enumerate(fit.about.design.smooths):
        assert terms is not None
        if terms.edf[j] > full * len(smooth.penalised):
            k = 2 * smooth.k
            if isinstance(sample, MemorySample):
                variables = (sample.variables[name].to_numpy() for name in smooth.variables)
                k = min(k, distinct_points(*variables))
            if k > smooth.k:
                yield j, float(len(smooth.columns) - len(smooth.penalised) + terms.edf[j]), k


def basis_sizes(fit: Fit) -> Iterator[Finding]:
    smooths, crowded = fit.about.design.smooths, list(crowded_smooths(fit))
    for j, edf, k in crowded:
        yield SMALL_BASIS(
            label=smooths[j].label, edf=round(edf, 1), most=len(smooths[j].columns), k=k
        )
    if smooths and not crowded:
        yield ROOMY_BASES()


NO_SPREAD = Kind(
    "random effects",
    "ok",
    "The standard deviation of {labels:list} is estimated as zero: the groups differ no more than "
    "chance would make them.",
    "That is a result, and the fit is sound. Report it with its interval.",
)


def zero_spreads(fit: Fit) -> Iterator[Finding]:
    labels = [grouping.label for grouping in fit.about.design.groupings if grouping.random]
    if (terms := fit.estimate.solution.terms) is not None and terms.at_zero.any():
        yield NO_SPREAD(labels=[labels[j] for j in np.flatnonzero(terms.at_zero)])


_SHORT_PANEL = (
    "The panel is short, with {length:.1f} observations for each absorbed level, so the slopes "
    "are too far from zero{even}."
)
SHORT_PANEL = Kind("fixed effects", "note", _SHORT_PANEL, "{remedy}")
TOO_SHORT_PANEL = Kind("fixed effects", "warning", _SHORT_PANEL, "{remedy}")


def panel_length(fit: Fit) -> Iterator[Finding]:
    """Each level's effect is estimated from its own few rows, and that noise inflates slopes."""
    if (groups := fit.estimate.layout.absorbed) is None:
        return
    length = fit.problem.rows.totals.count / groups.free_levels
    gev = fit.shape_estimated or shape_of(fit.distribution) not in (None, (0, True))
    reduced = fit.settings.bias_reduction
    if length >= _SHORT[gev, reduced]:
        return
    if any(groups.random) or fit.about.sampling_weights or length < _SHORT[False, True]:
        remedy = "Absorb fewer or coarser factors, or use random intercepts."
    elif length < _SHORT[gev, True]:
        remedy = "Fit the logit with bias_reduction=True, or use random intercepts."
    else:
        remedy = "Fit with bias_reduction=True."
    kind = TOO_SHORT_PANEL if reduced or length < 0.7 * _SHORT[gev, False] else SHORT_PANEL
    even = " even after bias reduction" * reduced
    yield kind(length=round(float(length), 1), even=even, remedy=remedy)


#: Simulation shows a biased shape at 4 events for each of 25 or 100 levels, and none at 14.
_MANY_LEVELS, _FEW_EVENTS_A_LEVEL = 20, 10
_BIASED_SHAPE = "With {events:.1f} events for each of {levels:,} fixed effects, ξ is estimated too "
SHAPE_TOO_HIGH = Kind(
    "fixed effects",
    "warning",
    _BIASED_SHAPE + "high, and no interval of this fit can be trusted.",
    "Fix xi, use random intercepts, or report GEV-FY on the log-odds scale.",
)
SHAPE_TOO_LOW = Kind(
    "fixed effects",
    "note",
    _BIASED_SHAPE + "low, so its interval and those on the link's scale are off.",
    "Report log-odds or effects. To learn about ξ, use random intercepts.",
)
#: At ξ = 0.5 and 4 events a level, intervals for an effect covered 88% in simulation; FY's, 93%.
SHORT_BESIDE_LEVELS = Kind(
    "fixed effects",
    "note",
    "With {events:.1f} events for each of {levels:,} fixed effects, maximum likelihood's intervals "
    "under this link tend to be too short, most of all those of effects.",
    "Report GEV-FY, or use random intercepts.",
)


def events_among_levels(fit: Fit) -> Iterator[Finding]:
    """A level's effect can move the end of the support to suit its few events."""
    if fit.free_shape:
        kind = SHAPE_TOO_HIGH if fit.settings.likelihood else SHAPE_TOO_LOW
    elif fit.settings.likelihood and np.isfinite(fit.distribution.support[0]):
        kind = SHORT_BESIDE_LEVELS
    else:
        return
    groups = fit.estimate.layout.absorbed
    dummies = max((len(f.levels or ()) for f in fit.about.design.factors.values()), default=0)
    levels = (groups.free_levels if groups else 0) + dummies * (not fit.estimate.ridge)
    if levels >= _MANY_LEVELS:
        events = float(fit.problem.rows.totals.rarer / levels)
        if events < _FEW_EVENTS_A_LEVEL:
            yield kind(events=round(events, 1), levels=levels)


DROPPED_LEVELS = Kind(
    "fixed effects",
    "note",
    "The outcome never varies in {levels:list}. Their {rows:count row} say nothing about the "
    "slopes, which come from the other {left:,}.",
    "To learn from every level, use random intercepts.",
)


def dropped_levels(fit: Fit) -> Iterator[Finding]:
    if (found := absorbed(fit)) is not None and any(found.levels_dropped.values()):
        levels = [
            f"{count:,} of the {count + found.levels[label]:,} levels of {label}"
            for label, count in found.levels_dropped.items()
            if count
        ]
        yield DROPPED_LEVELS(levels=levels, rows=found.rows_dropped, left=found.rows)


DOUBTFUL_SPREAD = Kind(
    "impossible outcomes",
    "warning",
    "The spread of random effects is estimated from the likelihood, which this link makes zero in "
    "{rows:count row}. It may be far off, and the coefficients with it.",
    "Estimate xi, or take a shape nearer to 0.",
)


def doubtful_spreads(fit: Fit) -> Iterator[Finding]:
    # A likelihood fit keeps every outcome possible.
    if fit.has_random_terms and not fit.settings.likelihood and measures(fit).impossible:
        yield DOUBTFUL_SPREAD(rows=measures(fit).impossible)
