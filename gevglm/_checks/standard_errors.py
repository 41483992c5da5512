"""Checks of whether the standard errors can be trusted."""

from collections.abc import Iterator

import numpy as np

from .._common.findings import Finding, Kind
from .._inference.fit import Fit
from .._inference.profile import is_flat, profile_limits
from .naming import named_columns

_FEW_CLUSTERS, _VERY_FEW_CLUSTERS = 40, 10

NO_ERRORS = Kind(
    "covariance",
    "warning",
    "There are no standard errors: the rows inside the link's support, or the clusters, are too "
    "few to identify every coefficient.",
    "Simplify the model or change the shape.",
)
INDEFINITE = Kind(
    "covariance",
    "warning",
    "The covariance is not positive semi-definite, so some standard errors and tests may be too "
    "small or missing.",
    "cov_kwds={{'fix': True}} repairs it.",
)
REPAIRED = Kind(
    "covariance",
    "note",
    "The covariance was not positive semi-definite; negative eigenvalues were zeroed.",
)
EXPECTED_INFORMATION = Kind(
    "covariance",
    "note",
    "The observed information is singular, so the expected information is used.",
)


def covariance(fit: Fit) -> Iterator[Finding]:
    found = fit.sandwich
    if np.isnan(found.given_shape).any():
        yield NO_ERRORS()
    elif found.indefinite:
        yield REPAIRED() if fit.choice.recipe.fix else INDEFINITE()
    if found.fell_back:
        yield EXPECTED_INFORMATION()


ENOUGH_CLUSTERS = Kind("clusters", "ok", "There are {units:,} clusters.")
_FEW = "With only {units} clusters, standard errors tend to be too small.", "{remedy}"
FEW_CLUSTERS, VERY_FEW_CLUSTERS = (
    Kind("clusters", "note", *_FEW),
    Kind("clusters", "warning", *_FEW),
)
UNEVEN_CLUSTERS = Kind(
    "clusters",
    "note",
    "A few clusters carry most of the variance, so intervals tend to be too short; "
    "cov_kwds={{'df_correction': 'effective'}} allows for that.",
)


def few_clusters(fit: Fit) -> Iterator[Finding]:
    if not fit.sandwich.units:
        return
    units = min(fit.sandwich.units)
    if units >= _FEW_CLUSTERS:
        yield ENOUGH_CLUSTERS(units=units)
        return
    lagged = fit.choice.recipe.kind.startswith("hac")
    option = "use_t=True" if lagged else "cov_kwds={'df_correction': 'effective'}"
    remedy = "Check them by bootstrap." if fit.use_t else f"Set {option}, or bootstrap."
    kind = VERY_FEW_CLUSTERS if units < _VERY_FEW_CLUSTERS else FEW_CLUSTERS
    yield kind(units=units, remedy=remedy)


def uneven_clusters(fit: Fit) -> Iterator[Finding]:
    """Rare events can leave many clusters worth only a few."""
    allowed_for = fit.choice.keywords.get("df_correction") == "effective"
    if fit.choice.recipe.kind not in ("cluster", "dyadic") or allowed_for:
        return
    if min(fit.sandwich.units) >= _FEW_CLUSTERS > fit.effective_units:
        yield UNEVEN_CLUSTERS()


CANCELLED = Kind(
    "covariance",
    "warning",
    "Standard errors are too small for {names:list}: their scores cancel among dependent rows, "
    "as those of fixed effects for the clusters themselves do.",
    "Do not report tests of those terms, or intervals for their effects.",
)


def cancelled_scores(fit: Fit) -> Iterator[Finding]:
    if fit.sandwich.unseen is None:
        return
    variances = fit.covariance.diagonal()
    blind = (fit.in_design_columns(fit.sandwich.unseen).diagonal() > variances) & (variances >= 0)
    if blind.any():
        yield CANCELLED(names=named_columns(fit, blind))


ONLY_GIVEN_SHAPE = Kind(
    "tests",
    "note",
    "Significant only if ξ is taken as known: {names:list}. The profile interval includes zero.",
    "Report that interval, or use nested_test.",
)


def significant_given_shape(fit: Fit, alpha: float = 0.05) -> Iterator[Finding]:
    """A square or an interaction can bend the curve as ξ does, and the two then trade off."""
    if not fit.shape_estimated or (fit.sample is None and alpha != 0.05):
        return
    design, doubtful = fit.about.design, fit.pvalue(fit.z) < alpha
    for term, columns in zip(design.terms, design.term_columns, strict=True):
        # A saturated model's main effects compare two rates, whatever the link.
        if design.intercept in columns or (len(term.factors) < 2 and is_flat(fit)):
            doubtful[columns] = False
    if not doubtful.any():
        return
    lower, upper = profile_limits(fit, alpha).limits.T
    doubtful &= (lower <= 0) & (upper >= 0)
    if doubtful.any():
        yield ONLY_GIVEN_SHAPE(names=named_columns(fit, doubtful))
