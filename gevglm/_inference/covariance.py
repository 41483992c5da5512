"""Sandwich covariances: one bread from the estimator, one meat from the dependence."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._common.arrays import (
    Array,
    gram,
    inverse,
    quadratic_forms,
    scale_rows,
    smallest_eigenvalue,
    unit_diagonal,
)
from .._links.losses import Estimator, LikelihoodRows
from .._solver.blocks import Block, Sums
from .._solver.problem import Problem
from .._solver.separation import Separation
from .._tuning.shape_equation import ShapeInfluence
from .covariance_kinds import COVARIANCES, Covariance, Dependence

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
        count, width = problem.rows.totals.count, problem.layout.width
        if self.dependence is None:
            factor = np.divide(count, count - width) if self.kind == "HC1" else 1.0
            return collected, collected * factor, ()
        cells, sums = collected.merged()
        return *self.dependence.meats(cells, sums, count, width), self.dependence.units(cells)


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


def importance(block: Block, values: Array) -> Array:
    return values if block.importance is None else values * block.importance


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


def cancelled_share(dependent: Array, independent: Array) -> Array:
    """Return the projection of scores onto the directions in which their dependent sums vanish.

    The scores of a cluster's own fixed effect add up to zero in it, whatever their variance.
    """
    if not np.isfinite(dependent.sum() + independent.sum()):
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
    hat = bread(problem, estimator, beta, expected=True) if power else None
    shape = None if shape is None or shape.flat else shape

    def sums(block: Block) -> Sums:
        t = block.predictor(beta)
        terms = estimator.score(t, block)
        if model_based:
            score = np.sqrt(importance(block, terms.variance))
        else:
            score = importance(block, terms.score)
        if hat is not None:
            score = score / np.maximum(1 - leverage(block, terms.information, hat), 1e-8) ** power
        scores = scale_rows(block.x, score)
        if shape is not None:
            moved = np.where(score == 0, 0.0, shape.row_score(estimator, t, block, terms))
            scores = np.column_stack([scores, moved * score])
        weight = block.weighted(terms.information if expected else terms.curvature)
        alone = 0 if recipe.dependence is None else block.gram(block.counted(score * score))
        return block.gram(weight), recipe.collect(block, scores), alone

    information, collected, independent = problem.rows.sum(sums)
    inverted = _inverted(problem, information)
    if np.isnan(inverted).any() and not expected and isinstance(estimator, LikelihoodRows):
        steadier = replace(recipe, expected_information=True)
        return replace(
            sandwich(problem, estimator, beta, steadier, shape, separated), fell_back=True
        )
    plain, meat, units = recipe.meats(collected, problem)
    width, unseen = len(beta), None
    if recipe.dependence is not None:
        share = cancelled_share(plain[:width, :width], independent)
        unseen = inverted @ share @ independent @ inverted
    meat = meat * recipe.factor
    if separated is not None and not model_based:
        meat[:width, :width] += _separated_meat(problem, separated, estimator, beta)
    given = inverted @ meat[:width, :width] @ inverted
    indefinite = smallest_eigenvalue(meat[:width, :width]) < -1e-9
    if indefinite and recipe.fix:
        given = _repaired(given, problem.layout.basis.rotation)
        meat[:width, :width] = _meat_of(given, inverted)
    joint = None
    if shape is not None:
        if smallest_eigenvalue(meat) < -1e-9 and (recipe.fix or not indefinite):
            meat = _with_valid_border(meat)
        mixer = np.zeros((width + 1, width + 1))
        mixer[:width, :width] = inverted
        mixer[:, width] = np.r_[shape.tangent, 1.0] / shape.slope
        joint = mixer @ meat @ mixer.T
    return Sandwich((given + given.T) / 2, joint, units, indefinite, unseen=unseen)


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


def _meat_of(covariance: Array, inverted: Array) -> Array:
    return np.linalg.solve(inverted, np.linalg.solve(inverted, covariance).T)


def _repaired(covariance: Array, rotation: Array | None) -> Array:
    """Set negative eigenvalues to zero, in the user's own columns as R's sandwich does."""
    to_design = np.eye(len(covariance)) if rotation is None else rotation
    sizes, axes = np.linalg.eigh(to_design @ covariance @ to_design.T)
    negative = np.linalg.solve(to_design, axes[:, sizes < 0])
    return covariance - (negative * sizes[sizes < 0]) @ negative.T


def _with_valid_border(meat: Array) -> Array:
    """Raise the shape's variance to the least that its covariances allow."""
    scaled, scale = unit_diagonal(meat)
    border = scaled[:-1, -1]
    least = border @ np.linalg.pinv(scaled[:-1, :-1], rcond=1e-6, hermitian=True) @ border
    meat = meat.copy()
    meat[-1, -1] = max(least, 1.0) * scale[-1] ** 2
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
        return (recipe.collect(block, block.x * score[:, None]),)

    cells, by_cell = problem.rows.sum(sums)[0].merged()
    if contrasts is not None:
        by_cell = by_cell @ bread(problem, estimator, beta, expected=True) @ contrasts.T
    meat = recipe.dependence.meats(cells, by_cell, problem.rows.totals.count, len(beta))[0]
    counts = [np.inf]
    for totals in recipe.dependence.unit_sums(cells, by_cell):
        scaled, scale = unit_diagonal(gram(totals))
        metric = np.linalg.pinv(scaled, 1e-9, hermitian=True) / np.outer(scale, scale)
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
            int(block.importance is not None),
        )

    collected, independent, simple, expected, has_weights = problem.rows.sum(sums)
    # A test needs the low values of this noisy sum too, or it would reject too seldom.
    summed = max(_LEAST_DESIGN_EFFECT * independent, recipe.meats(collected, problem)[0].item())
    # The squares shrink just when the events that would raise the equation are missing, which
    # makes a test reject. The model cannot replace them if weights may depend on the outcome.
    null = summed if has_weights else expected * np.divide(summed, simple)
    return ShapeVariances(max(independent, summed), simple, null)
