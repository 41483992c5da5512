"""Tables of a fit's smooths, random terms and absorbed factors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from .._common.arguments import checked_alpha, one_of
from .._common.arrays import Array
from .._links.distributions import Logistic
from .._solver.blocks import Block, Sums
from .._solver.terms import Terms
from .._tuning.estimate import Estimate
from .coefficients import SCALES, nearest_logistic
from .fit import Fit, remembered
from .over_shapes import refit
from .shape_test import profile_test, shape_interval


def _terms(found: Estimate) -> Terms:
    assert found.solution.terms is not None
    return found.solution.terms


def _test_of_smooth(fit: Fit, j: int, values: Array, free: int) -> tuple[float, float, float]:
    """Return the statistic, its degrees of freedom and the p-value, for `values` @ beta = 0."""
    terms, covariance = _terms(fit.estimate), values @ fit.sandwich.given_shape @ values.T
    edf, squares = terms.edf[j], terms.edf_squares[j]
    if not np.isfinite(edf + squares):
        return np.nan, np.nan, np.nan
    rank = np.ceil(free + 2 * edf - squares - 0.05) if free else len(values)
    rank = int(np.clip(rank, 1, len(values)))
    if not np.isfinite(covariance).all():
        return np.nan, rank, np.nan
    sizes, axes = (part[..., -rank:] for part in np.linalg.eigh(covariance))
    statistic = np.sum((values @ fit.beta @ axes) ** 2 / np.where(sizes > 0, sizes, np.nan))
    df = float(rank)
    if not free:
        statistic, df = statistic * edf / squares, edf**2 / squares
    clusters = float(np.min(fit.degrees_of_freedom(np.pad(axes.T @ values, ((0, 0), (0, 1))))))
    return statistic, df, stats.f.sf(statistic / df, df, min(clusters, 1e12))


@remembered("smooth table")
def _smooth_rows(fit: Fit) -> Array:
    layout, terms, rows = fit.estimate.layout, _terms(fit.estimate), []
    (cross,) = fit.rows.sum(lambda block: (block.gram(block.weight),))
    for j, smooth in enumerate(fit.about.design.smooths):
        kept = np.intersect1d(smooth.columns, layout.basis.kept)
        free = len(kept) - len(smooth.penalised)
        sizes, axes = np.linalg.eigh(cross[np.ix_(kept, kept)])
        values = (axes * np.sqrt(np.maximum(sizes, 0))).T @ layout.basis.matrix[kept]
        test = (
            _test_of_smooth(fit, j, values, free) if layout.estimable[kept].all() else [np.nan] * 3
        )
        rows.append([free + terms.edf[j], len(kept), *test])
    return np.array(rows)


def smooth_table(fit: Fit) -> pd.DataFrame:
    """Return each smooth's effective degrees of freedom, their most, and a test that it is flat.

    The test is Wood's (2013): a Wald statistic for the curve's values at the rows, in as many of
    its covariance's leading directions as the curve has degrees of freedom, rounded up. A curve
    with no straight part, as a cyclic one, takes all directions: each then adds its share of a
    degree of freedom times a chi-squared, and Satterthwaite's rule gives the sum's distribution.
    """
    labels = pd.Index([smooth.label for smooth in fit.about.design.smooths], name="smooth")
    values = _smooth_rows(fit) if len(labels) else np.empty((0, 5))
    return pd.DataFrame(values, labels, ["edf", "most", "statistic", "df", "pvalue"], copy=True)


@remembered("random sd")
def _sd_rows(fit: Fit, on_link: bool, alpha: float) -> Array:
    def scale(found: Estimate) -> float:
        if on_link or isinstance(found.distribution, Logistic):
            return 1.0
        return nearest_logistic(fit.problem.at(found.solution).rows, found)[0][1]

    terms = _terms(fit.estimate)
    limits = [terms.sd_limits(alpha) * scale(fit.estimate)]
    if fit.shape_estimated and (test := profile_test(fit)) is not None:
        critical = stats.chi2.isf(alpha, 1)
        ends = np.clip(shape_interval(fit, alpha), *fit.settings.xi_bounds)
        shapes = test.best + np.outer(ends - test.best, [0.45, 0.75, 0.93]).ravel()

        def at(xi: float) -> Array:
            room, found = max(critical - test.statistic(xi), 0.0), refit(fit, xi)[0]
            return _terms(found).sd_limits(stats.chi2.sf(room, 1)) * scale(found)

        limits += fit.rows.each(at, np.unique(shapes).tolist())
    estimate = np.where(terms.at_zero, 0.0, np.sqrt(terms.variances) * scale(fit.estimate))
    lower, upper = np.min(limits, axis=0)[:, 0], np.max(limits, axis=0)[:, 1]
    return np.column_stack([estimate, np.minimum(lower, estimate), upper])


def random_sd(fit: Fit, scale: str = "link", alpha: float = 0.05) -> pd.DataFrame:
    """Return each random term's standard deviation, on the link's scale or that of log-odds.

    With an estimated shape, the interval holds every value that some shape accepts.
    """
    on_link = one_of("scale", scale, SCALES) == "link" or fit.is_logit
    labels = pd.Index([g.label for g in fit.about.design.groupings if g.random], name="term")
    values = _sd_rows(fit, on_link, checked_alpha(alpha)) if len(labels) else np.empty((0, 3))
    return pd.DataFrame(values, labels, ["estimate", "lower", "upper"], copy=True)


def random_effects(fit: Fit, alpha: float = 0.05) -> dict[str, pd.DataFrame]:
    """Return each level's effect, with its standard error given the coefficients, as lme4 does."""
    groupings, tables = fit.about.design.groupings, {}
    for j, grouping in enumerate(groupings):
        if grouping.random:
            terms = _terms(fit.estimate)
            corner, _, tail = terms.information.inverse_parts
            own = terms.groups.slices[j]
            error = np.sqrt(terms.level_dispersion * np.r_[corner.diagonal(), tail])[own]
            effect, reach = terms.effects[own], stats.norm.isf(checked_alpha(alpha) / 2) * error
            columns = {
                "estimate": effect,
                "std_err": error,
                "lower": effect - reach,
                "upper": effect + reach,
            }
            tables[grouping.label] = pd.DataFrame(columns, grouping.levels, copy=True)
    return tables


@remembered("levels in use")
def _levels_in_use(fit: Fit) -> tuple[Array, int, float]:
    groups = _terms(fit.estimate).groups

    def sums(block: Block) -> Sums:
        # A row of counts is two rows of a block, which lie side by side.
        rows = np.count_nonzero(np.diff(block.row, prepend=-1))
        return (
            groups.level_total(block, np.ones(len(block.y)), 0),
            rows,
            block.counted(block.y).sum(),
        )

    counts, rows, events = fit.problem.rows.sum(sums)
    return counts > 0, min(rows, fit.about.rows), events


def fixed_effects(fit: Fit) -> dict[str, pd.Series]:
    """Return each absorbed level's effect: -inf without events, and inf with nothing else.

    In each factor but the first, the first level with an estimate is the reference, at zero.
    """
    groupings, width = fit.about.design.groupings, len(fit.about.design.names)
    if not (fixed := [j for j, grouping in enumerate(groupings) if not grouping.random]):
        return {}
    terms, in_use = _terms(fit.estimate), _levels_in_use(fit)[0]
    effects = np.where(in_use, terms.effects, np.nan)
    for direction in reversed(terms.groups.escapes):
        if not direction[:width].any():
            effects = np.where(
                in_use | (direction[width:] == 0), effects, np.copysign(np.inf, direction[width:])
            )
    slices = terms.groups.slices
    for j in fixed[1:]:
        reference = effects[slices[j]][in_use[slices[j]]][0]
        effects[slices[j]] -= reference
        effects[slices[fixed[0]]] += reference
    return {groupings[j].label: pd.Series(effects[slices[j]], groupings[j].levels) for j in fixed}


@dataclass(frozen=True)
class Absorbed:
    """What is left once the absorbed levels with one outcome are dropped."""

    rows: int
    events: float
    rows_dropped: int
    #: By absorbed factor.
    levels: dict[str, int]
    levels_dropped: dict[str, int]


def absorbed(fit: Fit) -> Absorbed | None:
    if (groups := fit.estimate.layout.absorbed) is None:
        return None
    in_use, rows, events = _levels_in_use(fit)
    pairs = zip(fit.about.design.groupings, groups.slices, strict=True)
    fixed = {grouping.label: in_use[own] for grouping, own in pairs if not grouping.random}
    kept = {label: int(used.sum()) for label, used in fixed.items()}
    dropped = {label: len(fixed[label]) - count for label, count in kept.items()}
    return Absorbed(int(rows), float(events), fit.about.rows - int(rows), kept, dropped)


def remember_terms(fit: Fit) -> None:
    """Work out what these tables need of the rows."""
    smooth_table(fit), random_sd(fit), random_sd(fit, "log-odds"), absorbed(fit)
