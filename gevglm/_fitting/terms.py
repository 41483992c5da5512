"""From a design's smooths and groups to settings, refusing what has no valid method."""

from dataclasses import replace

from .._common.errors import DataError
from .._data.sample import About
from .._links.adapter import NAMED_LINKS
from .._solver.groups import Groups
from .._tuning.settings import Settings

#: The levels of all groupings but the largest make one dense matrix.
MAX_OTHER_LEVELS = 5_000
#: With random terms, so do their pairs with the levels of the largest.
MAX_LEVEL_PAIRS = 50_000_000


def with_terms(settings: Settings, about: About) -> Settings:
    design = about.design
    if not (design.smooths or design.groupings):
        return settings
    groupings = design.groupings
    # The usual links are fitted by Laplace's method, so that they agree with lme4 and glmmTMB.
    quadrature = settings.distribution not in NAMED_LINKS.values()
    sizes = tuple(len(grouping.levels) for grouping in groupings)
    groups = Groups(sizes, tuple(grouping.random for grouping in groupings), quadrature)
    random = [g.label for g in groupings if g.random]
    _check_size(groups, about)
    if random and about.weighted:
        raise ValueError(
            f"{random[0]} cannot be fitted under sample_weights, var_weights or weighting to a "
            "prevalence: the weights would distort how much the groups seem to differ. Cluster "
            "the errors in its place or, for a case-control logit, use case_control='prior'."
        )
    if settings.bias_reduction and (random or not groups.absorbs or about.sampling_weights):
        raise ValueError(
            "With smooths or group effects, bias_reduction is for the slopes beside absorbed "
            "effects, without random terms or sampling weights. Penalties already keep smooths "
            "and random effects finite; leave it out."
        )
    return replace(
        settings,
        smooths=tuple(smooth.penalised for smooth in design.smooths),
        groups=groups,
        # A Brier score of the fitted rows would reward every parameter that a penalty frees.
        by_likelihood=settings.by_likelihood
        or (
            settings.distribution is None
            and not settings.likelihood
            and bool(design.smooths or random)
        ),
    )


def _check_size(groups: Groups, about: About) -> None:
    largest = max(groups.sizes, default=0)
    others = sum(groups.sizes) - largest
    most = min(
        MAX_OTHER_LEVELS, MAX_LEVEL_PAIRS // largest if any(groups.random) else MAX_OTHER_LEVELS
    )
    if others > most:
        sizes = ", ".join(f"{g.label} has {len(g.levels):,}" for g in about.design.groupings)
        raise DataError(
            f"Beside the grouping with the most levels, the others may have {most:,} in all, "
            f"but have {others:,} ({sizes}). Leave one out, or make it coarser."
        )
