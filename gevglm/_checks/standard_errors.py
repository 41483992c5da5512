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
ALLOWED_FOR = Kind(
    "clusters", "ok", "There are {units:,} clusters, which the jackknife allows for."
)
_FEW = "With only {units} clusters, standard errors tend to be too small."
FEW_CLUSTERS = Kind("clusters", "note", _FEW, "Fit with {remedy}.")
VERY_FEW_CLUSTERS = Kind("clusters", "warning", _FEW, "Fit with {remedy}.")
ROUGH_WITH_FEW = Kind(
    "clusters",
    "note",
    "With only {units} clusters, tests and intervals are rough under any method.",
    "Read p-values near the level as undecided.",
)
UNEVEN_CLUSTERS = Kind(
    "clusters",
    "note",
    "A few clusters carry most of the variance, so intervals tend to be too short.",
    "Fit with {remedy}.",
)
_JACKKNIVES = {"cluster": "cov_type='jackknife'", "dyadic": "cov_type='dyadic-jackknife'"}


def few_clusters(fit: Fit) -> Iterator[Finding]:
    if not fit.sandwich.units:
        return
    units, recipe = min(fit.sandwich.units), fit.choice.recipe
    remedy = _JACKKNIVES.get(recipe.kind, None if fit.use_t else "use_t=True")
    if units >= _FEW_CLUSTERS:
        yield ENOUGH_CLUSTERS(units=units)
    elif recipe.method.jackknife and units >= _VERY_FEW_CLUSTERS:
        yield ALLOWED_FOR(units=units)
    elif recipe.method.jackknife or remedy is None:
        yield ROUGH_WITH_FEW(units=units)
    else:
        kind = VERY_FEW_CLUSTERS if units < _VERY_FEW_CLUSTERS else FEW_CLUSTERS
        yield kind(units=units, remedy=remedy)


def uneven_clusters(fit: Fit) -> Iterator[Finding]:
    """Rare events can leave many clusters worth only a few."""
    remedy = _JACKKNIVES.get(fit.choice.recipe.kind)
    if remedy is None or fit.choice.keywords.get("df_correction") == "effective":
        return
    if min(fit.sandwich.units) >= _FEW_CLUSTERS > fit.effective_units:
        yield UNEVEN_CLUSTERS(remedy=remedy)


CANCELLED = Kind(
    "covariance",
    "warning",
    "Standard errors are too small for {names:list}: their scores cancel among dependent rows, "
    "as those of fixed effects for the clusters themselves do.",
    "Do not report tests or intervals for those coefficients.",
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
    "Report summary() or coefficients(), which allow for ξ, and not pvalues or conf_int().",
)


def significant_given_shape(fit: Fit) -> Iterator[Finding]:
    """A square or an interaction can bend the curve as ξ does, and the two then trade off."""
    if not fit.shape_estimated:
        return
    design, doubtful = fit.about.design, fit.pvalues < 0.05
    for term, columns in zip(design.terms, design.term_columns, strict=True):
        # A saturated model's main effects compare two rates, whatever the link.
        if design.intercept in columns or (len(term.factors) < 2 and is_flat(fit)):
            doubtful[columns] = False
    for smooth in design.smooths:
        doubtful[list(smooth.columns)] = False
    if not doubtful.any():
        return
    lower, upper = profile_limits(fit, 0.05).limits.T
    doubtful &= (lower <= 0) & (upper >= 0)
    if doubtful.any():
        yield ONLY_GIVEN_SHAPE(names=named_columns(fit, doubtful))
