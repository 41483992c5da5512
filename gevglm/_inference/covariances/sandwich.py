"""Sandwich covariances: one bread from the estimator, one meat from the dependence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._common.arrays import (
    Array,
    eigenvalues_exceed,
    gram,
    inverse,
    pseudo_inverse,
    quadratic_forms,
    scale_rows,
    unit_diagonal,
)
from ..._links.losses import Estimator, RowScore
from ..._solver.blocks import Block, Sums
from ..._solver.matrices import joined
from ..._solver.problem import Problem, Profiled
from ..._solver.separation import Separation
from ..._tuning.shape_equation import ShapeInfluence
from .clusters import jackknife
from .kinds import COVARIANCES, Covariance, Dependence

#: A dependent variance below this share of the independent one has cancelled out.
_CANCELLED = 0.05
#: A few events decide a sum over dependent rows, which can come out near zero or negative.
_LEAST_DESIGN_EFFECT = 0.5


@dataclass(frozen=True)
class Recipe:
    """A choice of covariance."""

    kind: str = "HC0"
    dependence: Dependence | None = None
    expected_information: bool = False
    fix: bool = False
    factor: float = 1.0
    #: Pearson's, once it has been measured for a kind that uses it.
    dispersion: float = 1.0

    @property
    def method(self) -> type[Covariance]:
        return COVARIANCES[self.kind]

    def collect(self, block: Block, scores: Array) -> Any:
        """Sum one observation's scores for each row, weights included, into a block's share."""
        if self.dependence is None:
            return gram(scores, block.count)
        return self.dependence.collect(block, scores)

    def meats(self, collected: Any, problem: Problem) -> tuple[Array, Array, tuple[int, ...]]:
        """Return the plain meat, the meat with its small-sample factor, and the units."""
        count, width = problem.rows.totals.count, problem.parameters
        if self.dependence is None:
            factor = np.divide(count, count - width) if self.kind == "HC1" else 1.0
            return collected, collected * factor, ()
        cells, sums = collected.merged()
        plain, corrected = self.dependence.meats(cells, sums, count, width)
        return plain + collected.by_row, corrected + collected.by_row, self.dependence.units(cells)


@dataclass(frozen=True)
class Sandwich:
    """Covariances in the working basis."""

    given_shape: Array
    #: Of the coefficients and, last, the shape; None if the shape is fixed or not identified.
    joint: Array | None
    units: tuple[int, ...]
    #: The meat had negative eigenvalues, whether or not they were then repaired.
    indefinite: bool = False
    #: The observed information was not positive definite, so the expected stood in.
    fell_back: bool = False
    #: The variance that independent rows would have where the dependent meat has next to none.
    unseen: Array | None = None
    #: Under the jackknife, for each way: how leaving out each unit moves the estimates.
    moves: tuple[Array, ...] = ()
    joint_moves: tuple[Array, ...] = ()
    #: The degrees of freedom of t, where a design or a dispersion sets them.
    df: float | None = None


def importance(block: Block, values: Array) -> Array:
    return values if block.importance is None else values * block.importance


def weight_moments(block: Block) -> Array:
    """Sum the observations' sampling or precision weights to the powers 0, 1 and 2."""
    if block.importance is None:
        return np.zeros(3)
    return np.array([block.counted(block.importance**power).sum() for power in range(3)])


def bread(problem: Problem, estimator: Estimator, beta: Array, expected: bool) -> Array:
    def sums(block: Block) -> Sums:
        terms = estimator.score(block.predictor(beta), block)
        return (block.gram(block.weighted(terms.information if expected else terms.curvature)),)

    return _inverted(problem, problem.rows.sum(sums)[0])


def _inverted(problem: Problem, information: Array) -> Array:
    return inverse(information if problem.penalty is None else information + problem.penalty)


def leverage(block: Block, information: Array, expected_bread: Array) -> Array:
    """Return the hat value of one observation in each row."""
    return importance(block, information) * quadratic_forms(block.x, expected_bread)


def _hat_values(problem: Problem, estimator: Estimator, beta: Array) -> Callable[..., Array]:
    """Return `leverage` for the problem's blocks, with the part that any groups have in it."""
    if not isinstance(problem, Profiled):
        return partial(leverage, expected_bread=bread(problem, estimator, beta, expected=True))
    groups, expected = problem.terms.groups, problem.at(problem.solution)
    assert isinstance(expected, Profiled)
    inverted, gap = bread(expected, estimator, beta, True), problem.projection - expected.projection

    def with_groups(block: Block, information: Array) -> Array:
        x = block.x + groups.times(block, gap)
        own = quadratic_forms(x, inverted) + problem.level_leverage(block)
        return importance(block, information) * own

    return with_groups


def cancelled_share(dependent: Array, independent: Array) -> Array:
    """Return the projection of scores onto the directions in which their dependent sums vanish.

    The scores of a cluster's own fixed effect add up to zero in it, whatever their variance.
    """
    if not np.isfinite(dependent.sum() + independent.sum()):
        return np.zeros_like(independent)
    if eigenvalues_exceed(dependent - _CANCELLED * independent, 0.0):
        return np.zeros_like(independent)
    scaled, scale = unit_diagonal(independent)
    sizes, axes = np.linalg.eigh(scaled)
    white = axes[:, sizes > 1e-12] / np.sqrt(sizes[sizes > 1e-12]) / scale[:, None]
    ratios, axes = np.linalg.eigh(white.T @ dependent @ white)
    lost = white @ axes[:, ratios < _CANCELLED]
    return independent @ lost @ lost.T


def sandwich(
    problem: Problem,
    estimator: Estimator,
    beta: Array,
    recipe: Recipe,
    shape: ShapeInfluence | None = None,
    separated: Separation | None = None,
) -> Sandwich:
    """Return A^-1 M A^-1, where A is the information and M sums the products of rows' scores.

    With an estimated shape, the joint covariance is that of the stacked estimating equations.
    Rows that are `separated`, but were kept in the fit, have residuals near zero, so their
    variance comes from the model.
    """
    model_based, power = recipe.method.model_based, recipe.method.leverage_power
    expected = model_based or recipe.expected_information
    hat = _hat_values(problem, estimator, beta) if power else None
    shape, dependence = None if shape is None or shape.flat else shape, recipe.dependence
    stacks = dependence is not None or shape is not None  # else no matrix of scores is needed

    def stacked(block: Block, t: Array, terms: RowScore, factor: Array) -> Array:
        """Multiply each row's design, and its part in the shape's equation, by a factor."""
        own = scale_rows(block.x, factor)
        if shape is None:
            return own
        moved = np.where(factor == 0, 0.0, shape.row_score(estimator, t, block, terms))
        return joined([own, (moved * factor)[:, None]], 1)

    def sums(block: Block) -> Sums:
        t = block.predictor(beta)
        terms = estimator.score(t, block)
        if model_based:
            score = np.sqrt(importance(block, terms.variance))
        else:
            score = importance(block, terms.score)
        if hat is not None:
            score = score / np.maximum(1 - hat(block, terms.information), 1e-8) ** power
        weight = block.weighted(terms.information if expected else terms.curvature)
        alone = 0 if stacks and not dependence else block.gram(block.counted(score * score))
        collected = recipe.collect(block, stacked(block, t, terms, score)) if stacks else alone
        return block.gram(weight), collected, alone

    def levers(block: Block) -> Array:
        t = block.predictor(beta)
        terms = estimator.score(t, block)
        return stacked(block, t, terms, np.sqrt(block.weighted(terms.information)))

    information, collected, independent = problem.rows.sum(sums)
    inverted = _inverted(problem, information)
    plain, meat, units = recipe.meats(collected, problem)
    width, unseen = len(beta), None
    scores: list[Array] = []
    if dependence is not None:
        spread = problem.prior_meat(dependent=True)  # which no cancelling can hide
        share = cancelled_share(
            plain[:width, :width] + (0 if spread is None else spread), independent
        )
        unseen = inverted @ share @ independent @ inverted
    if dependence is not None and dependence.jackknife:
        (whole,) = problem.rows.sum(lambda block: (gram(levers(block)),))
        whole[:width, :width] += 0 if problem.penalty is None else problem.penalty
        gain = plain * np.nan
        if eigenvalues_exceed(whole, 1e-14):
            gain, scores = jackknife(problem.rows, dependence, collected, levers, whole, width)
        meat = plain + gain
    meat = meat * recipe.dispersion
    if (prior := problem.prior_meat(dependence is not None)) is not None:
        meat[:width, :width] += prior
        meat[width:, width:] += 0.0 if shape is None else shape.prior_variance
    meat *= recipe.factor
    if separated is not None and not model_based:
        meat[:width, :width] += _separated_meat(problem, separated, estimator, beta)
    indefinite = not eigenvalues_exceed(meat[:width, :width], -1e-9)
    if indefinite and recipe.fix and np.isfinite(inverted).all():
        meat[:width, :width] = _repaired(meat[:width, :width], inverted)
    added = problem.terms.added_covariance if isinstance(problem, Profiled) else 0 * inverted
    given = inverted @ meat[:width, :width] @ inverted + added
    moves = tuple(way[:, :width] @ inverted for way in scores)
    df = None if dependence is None else dependence.residual_df(problem.parameters)
    found = Sandwich((given + given.T) / 2, None, units, indefinite, False, unseen, moves, df=df)
    if shape is None:
        return found
    mendable = (recipe.fix or not indefinite) and np.isfinite(inverted.sum() + meat.sum())
    if mendable and not eigenvalues_exceed(meat, -1e-9):
        meat = _with_valid_border(meat, inverted)
    mixer = np.pad(inverted, (0, 1))
    mixer[:, width] = np.r_[shape.tangent, 1.0] / shape.slope
    joint_moves = tuple(way @ mixer.T for way in scores)
    return replace(
        found, joint=mixer @ meat @ mixer.T + np.pad(added, (0, 1)), joint_moves=joint_moves
    )


def _separated_meat(
    problem: Problem, separation: Separation, estimator: Estimator, beta: Array
) -> Array:
    basis = problem.layout.basis

    def sums(block: Block) -> Sums:
        block = block.take(separation.side(block.x) != 0)
        block = block.replace(x=basis.apply(block.x))
        variance = estimator.score(block.predictor(beta), block).variance
        return (block.gram(importance(block, block.weighted(variance))),)

    return problem.source.sum(sums)[0]


def _repaired(meat: Array, bread: Array) -> Array:
    """Set negative eigenvalues to zero, in the columns whose information is the identity.

    In the user's own columns, as R's sandwich does it, the result would depend on their units.
    """
    root = np.linalg.cholesky(bread)
    sizes, axes = np.linalg.eigh(root.T @ meat @ root)
    negative = np.linalg.solve(root.T, axes[:, sizes < 0])
    return meat - (negative * sizes[sizes < 0]) @ negative.T


def _with_valid_border(meat: Array, bread: Array) -> Array:
    """Make the shape's row agree with the coefficients' meat, in the columns that `_repaired` uses.

    It loses its covariance with directions that have no variance, and its variance is raised to
    the least that the rest allows.
    """
    root, meat = np.linalg.cholesky(bread), meat.copy()
    sizes, axes = np.linalg.eigh(root.T @ meat[:-1, :-1] @ root)
    sizes, axes = sizes[sizes > 1e-6 * sizes[-1]], axes[:, sizes > 1e-6 * sizes[-1]]
    border = meat[-1, :-1] @ root @ axes
    meat[-1, :-1] = meat[:-1, -1] = np.linalg.solve(root.T, axes @ border)
    meat[-1, -1] = max(border**2 @ (1 / sizes), abs(meat[-1, -1]))
    return meat


def effective_units(
    problem: Problem,
    estimator: Estimator,
    beta: Array,
    recipe: Recipe,
    contrasts: Array | None = None,
) -> float:
    """Count the clusters or members as Satterthwaite would, by their shares of the meat.

    When events are rare a few of them carry most of it, and it is as noisy as if the rest were
    not there. With `contrasts`, only the variance of those counts. The count is infinite for
    other kinds of dependence.
    """
    if recipe.dependence is None:
        return np.inf

    def sums(block: Block) -> Sums:
        score = importance(block, estimator.score(block.predictor(beta), block).score)
        return (recipe.collect(block, scale_rows(block.x, score)),)

    cells, by_cell = problem.rows.sum(sums)[0].merged()
    if contrasts is not None:
        by_cell = by_cell @ bread(problem, estimator, beta, expected=True) @ contrasts.T
    meat = recipe.dependence.meats(cells, by_cell, problem.rows.totals.count, len(beta))[0]
    return joint_count(recipe.dependence.unit_sums(cells, by_cell), meat)


def joint_count(ways: list[Array], meat: Array) -> float:
    """Return the least over ways of min(tr(B^-1 M), sum q)^2 / sum q^2.

    B sums S S' over the way's units, and q = S' B^-1 S.
    """
    counts = [np.inf]
    for totals in ways:
        metric = pseudo_inverse(gram(totals), 1e-9)
        shares = quadratic_forms(totals, metric)
        # A dyadic meat has all the noise of its members' sums, but only part of their size.
        size = np.clip(np.trace(metric @ meat), 0, shares.sum())
        counts.append(size**2 / (shares @ shares))
    return max(float(min(counts)), 1.0)


class ShapeVariances(NamedTuple):
    """Estimates of the variance of the shape's equation."""

    #: From the products of the rows' terms, summed as the dependence says, which never lowers it.
    observed: float
    #: From their squares, as if the rows were a simple sample.
    simple: float
    #: For testing this shape, under which the model gives each row's variance.
    null: float

    @property
    def design_effect(self) -> float:
        """How much dependence and sampling weights inflate the variance."""
        ratio = self.observed / self.simple if self.simple > 0 else 1.0
        return ratio if np.isfinite(ratio) else 1.0


def shape_variances(
    problem: Problem, estimator: Estimator, beta: Array, recipe: Recipe, shape: ShapeInfluence
) -> ShapeVariances:
    def sums(block: Block) -> Sums:
        t = block.predictor(beta)
        terms = estimator.score(t, block)
        moved = shape.row_score(estimator, t, block, terms)
        score = np.where(terms.score == 0, 0.0, moved * terms.score)
        weighted = importance(block, score)
        return (
            recipe.collect(block, weighted[:, None]),
            block.counted(weighted) @ weighted,
            block.weighted(score) @ score,
            block.weighted(np.where(terms.variance == 0, 0.0, moved**2 * terms.variance)).sum(),
            weight_moments(block),
        )

    collected, independent, simple, expected, weights = problem.rows.sum(sums)
    # A test needs the low values of this noisy sum too, or it would reject too seldom.
    summed = max(_LEAST_DESIGN_EFFECT * independent, recipe.meats(collected, problem)[0].item())
    # The squares shrink just when the events that would raise the equation are missing, which
    # makes a test reject. The model cannot replace them if weights may depend on the outcome.
    uneven = weights[0] * weights[2] > weights[1] ** 2 * (1 + 1e-12)
    null = summed if uneven else expected * np.divide(summed, simple)
    found = max(independent, summed) * recipe.dispersion, simple, null * recipe.dispersion
    return ShapeVariances(*(variance + shape.prior_variance for variance in found))
