"""The covariance of a fit with random terms, and what else needs its posterior.

The independent units are the groups of the inner terms, or the rows if there is none. Given the
variances, the coefficients have the covariance A^-1 (M + prior) A^-1. A is the derivative of their
equations, M sums the products of the units' scores, and the prior is the model's word on what no
unit shows: the spread of the smooths and of the terms that cut across the units. The error in the
variances is added to that. By default so is their bias, as maximum likelihood takes them too small
where the coefficients use up some of a few groups.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._common.arrays import Array, gram, inverse
from .._links.exposure import exposed
from .._links.losses import Estimator
from .._rows.blocks import Block, Sums
from .._solver.newton import Solution
from .._solver.problem import Problem, Profiled
from .._solver.term_solution import Terms
from .._tuning.mixed.derivatives import RowMoments
from .._tuning.mixed.evaluation import Evaluation
from .._tuning.mixed.louis import Columns
from .._tuning.mixed.model import MixedModel
from .._tuning.mixed.sandwich_parts import sandwich_parts
from .._tuning.mixed.shape import MixedInfluence, evaluated, shape_columns
from .covariances.floor import at_least
from .covariances.jackknife import Jackknifed, jackknife_meat, row_information
from .covariances.kinds import Dependence
from .covariances.sandwich import Sandwich, sandwich, sandwich_covariance
from .covariances.shares import ClusterShares
from .covariances.spec import CovarianceSpec
from .covariances.variance_shares import VarianceShares


@dataclass(frozen=True, eq=False)
class _Dependent:
    """The scores of some columns by cell, for units other than the groups.

    A level's normal density has a score too, P'S b. If the level lies within one unit, its rows
    share that among them.
    """

    here: Evaluation
    columns: Columns
    dependence: Dependence

    @cached_property
    def _census(self) -> tuple[Array, Array]:
        """Each level's observations, and for each way whether they all lie in one unit."""
        groups, cells = self.here.model.groups, np.arange(self.dependence.size)
        single = [units[:, 0] for _, units in self.dependence.deletions() if units.shape[1] == 1]
        ways = np.array([cells, *single], dtype=float)

        def sums(block: Block) -> Sums:
            powers = (ways[:, block.cell] ** power for power in range(3))
            moments = [[groups.level_total(block, way, 0) for way in own] for own in powers]
            return groups.level_total(block, block.counted(np.ones(len(block.y))), 0), np.array(
                moments
            )

        observations, (count, total, squares) = self.here.model.problem.rows.sum(sums)
        return observations, np.isclose(total**2, count * squares, rtol=1e-14, atol=0)

    @cached_property
    def nested(self) -> list[int]:
        """The random terms whose every level lies within one unit."""
        model, within = self.here.model, self._census[1]
        levels = {j: model.penalties.terms[j].levels(model.penalties.width) for j in model.random}
        return [j for j, own in levels.items() if within[:, own].all(axis=1).any()]

    @property
    def prior(self) -> Array:
        """The variance of the scores of the other terms' densities."""
        others = [j for j in self.here.model.random if j not in self.nested]
        return self.here.prior_information(self.columns.projection, others)

    def _shared(self, factors: Array) -> list[Callable[[Block], Array]]:
        """Return functions that give a row `factors` times P, one for each of its nested levels."""
        model, groups = self.here.model, self.here.model.groups
        values = factors[:, None] * self.columns.projection

        def at_level(j: int, member: int, block: Block) -> Array:
            return np.asarray(values[groups.slices[j]][groups.columns(block, j)[member][0]])

        nested = [model.penalties.terms[j].grouping or 0 for j in self.nested]
        return [partial(at_level, j, k) for j in nested for k in range(groups.members(j))]

    def collected(self) -> Any:
        """Return the scores as `CovarianceSpec.collect` sums them."""
        factors = self.here.prior_scores(self.nested) / np.maximum(self._census[0], 1e-300)
        shares = self._shared(factors)
        columns, dependence = self.columns, self.dependence

        def sums(block: Block) -> Sums:
            scores = columns.row_scores(block) / block.counted(np.ones(len(block.y)))[:, None]
            return (dependence.collect(block, sum((own(block) for own in shares), scores)),)

        return self.here.model.problem.rows.sum(sums)[0]

    def jackknifed(self, collected: Any, prior: Array, with_shares: bool) -> Jackknifed:
        """Each unit's information is that of its rows in the working model, and of its levels."""
        here, rows = self.here, self.here.model.problem.rows
        weights = here.model.penalties.diagonal(here.weights)[here.model.penalties.width :]
        factors = np.sqrt(weights / np.maximum(self._census[0], 1e-300))
        of_levels = [partial(_counted, own) for own in self._shared(factors)]
        levers = [partial(_row_levers, self.columns), *of_levels]

        def sums(block: Block) -> Sums:
            return (sum(gram(own(block)) for own in levers),)

        information = rows.sum(sums)[0] + prior
        parts = [row_information(rows, own) for own in levers]

        def of_units(units: Array, batch: Array) -> Array:
            return np.sum([part(units, batch) for part in parts], axis=0)

        return jackknife_meat(self.dependence, collected, of_units, information, with_shares)


def _counted(levers: Callable[[Block], Array], block: Block) -> Array:
    return np.asarray(levers(block) * np.sqrt(block.counted(np.ones(len(block.y))))[:, None])


def _row_levers(columns: Columns, block: Block) -> Array:
    """Return (X - Z P) times the root of each row's weight c, which is taken as 0 if negative."""
    levers = np.empty(block.x.shape)
    for rows, piece in columns.integrand.pieces(block):
        row = RowMoments.of(piece, columns.shares)
        weight = np.maximum(row.weight(columns.equation(piece)), 0.0)
        levers[rows] = columns.centred(piece)[0] * np.sqrt(weight)[:, None]
    return levers


def mixed_sandwich(
    problem: Problem, estimator: Estimator, solution: Solution, spec: CovarianceSpec
) -> Sandwich:
    """Return the covariance of the dense coefficients.

    Every meat is held to at least the model's. The groups are often few, and no other tool has
    these sandwiches to agree with. A dispersion scales only the variance within the groups.
    """
    assert solution.terms is not None
    problem = problem.bare if isinstance(problem, Profiled) else problem
    parts, here = solution.terms.sandwich_parts, None
    # Rows of different cells must stay apart; otherwise identical ones are evaluated once.
    model = MixedModel(problem.merged if spec.dependence is None else problem, estimator)
    if parts is None or model.convex is not None or spec.dependence is not None:
        here = Evaluation.resumed(model, solution)
        parts = sandwich_parts(here)
    information, model_meat = parts.information, parts.model_meat
    counts = None if spec.row_dispersion is None else spec.overdispersion
    dispersion = spec.dispersion if counts is None else counts.ratio
    floor = model_meat + (dispersion - 1) * parts.within
    if counts is not None and spec.method.floored:
        of_rows = sandwich(information, _excess_of_rows(problem, estimator, solution, spec))
        floor = at_least(model_meat + of_rows, floor, information)

    meat, df = parts.meat, None
    units: tuple[int, ...] = ()
    shares: tuple[ClusterShares | VarianceShares, ...] = ()
    if spec.dependence is not None:
        assert here is not None
        dependent = _Dependent(here, here.columns, spec.dependence)
        collected, prior = dependent.collected(), parts.of_smooths + dependent.prior
        profiled = problem.at(solution)
        _, meat, units = spec.meats(collected, profiled)
        if spec.method.jackknife:
            penalties = prior + model.penalties.ridge
            meat, shares = dependent.jackknifed(collected, penalties, spec.with_shares)
        meat, df = meat + prior, spec.dependence.residual_df(profiled.parameters)
    meat = floor if spec.method.model_based else at_least(meat, floor, information)

    added, bread = solution.terms.added_covariance, inverse(information)
    if spec.method.floored and spec.dependence is None:
        terms, slopes = solution.terms, _slopes_in_variances(solution.terms, bread)
        shortfall = np.tensordot(terms.shortfalls, slopes, 1)
        added = added + shortfall
        by_term = (terms.variances + terms.shortfalls)[:, None, None] * slopes
        term_df, total = terms.variance_df, sandwich(bread, floor) + added
        if counts is not None:  # their dispersion is one more variance that is estimated
            within = sandwich(bread, floor - model_meat + parts.within)
            by_term, term_df = np.concatenate([by_term, [within]]), np.r_[term_df, counts.df]
        if np.isfinite(total).all():
            shares = (
                VarianceShares(by_term, term_df, total, shortfall, problem.rows.totals.count),
            )
    covariance = sandwich(bread, meat * spec.factor) + added
    return Sandwich(covariance, units, sandwich(bread, model_meat) + added, shares, df)


def _excess_of_rows(
    problem: Problem, estimator: Estimator, solution: Solution, spec: CovarianceSpec
) -> Array:
    """Return what HC3 by rows of counts adds to the covariance, in the linear working model.

    Unlike one dispersion, it sees where the overdispersed rows lie in the design.
    """
    by_row = replace(spec, factor=1.0)
    found = sandwich_covariance(problem.at(solution), estimator, solution.beta, by_row)
    return np.asarray(found.given_shape - found.model)


def _slopes_in_variances(terms: Terms, bread: Array) -> Array:
    """Return the derivative of the covariance A^-1 in each random term's variance v.

    It is A^-1 P'P A^-1 / v^2, over that term's rows of the projection P.
    """
    groups = terms.groups
    levels = [groups.slices[j] for j in np.flatnonzero(groups.random)]
    pairs = zip(levels, terms.variances, strict=True)
    return np.array([sandwich(bread, gram(terms.projection[own] / v)) for own, v in pairs])


def shape_design_effect(
    problem: Problem, estimator: Estimator, spec: CovarianceSpec, shape: MixedInfluence
) -> float:
    """Return how much dependence between groups inflates the variance of the shape's score.

    That is a'M a over the variance for independent groups, and at least 1. M is the meat of the
    columns' scores under the dependence, and a is the `combination` that makes the shape's.
    """
    if spec.dependence is None or not shape.slope > 0:
        return spec.dispersion
    assert isinstance(problem, Profiled)
    here = evaluated(problem.bare, estimator.distribution, problem.solution)
    dependent = _Dependent(here, shape_columns(here), spec.dependence)
    meat = spec.meats(dependent.collected(), problem)[0] + dependent.prior
    meat[:-2, :-2] += here.dense_penalty
    return float(max(shape.combination @ meat @ shape.combination / shape.slope, 1.0))


def drawn_effects(
    problem: Problem, estimator: Estimator, solution: Solution, rng: np.random.Generator
) -> Array:
    """Return `Terms.effects` with the random ones drawn once from their posterior.

    Unlike their means, such a draw has the effects' own distribution if the model is right. The
    outer effects come from Laplace's normal distribution, and the inner ones given those.
    """
    here = Evaluation.resumed(MixedModel(problem, estimator), solution)
    model, width = here.model, problem.layout.width
    if model.outer:
        theta = here.theta + np.r_[np.zeros(width), _normal_draw(here, rng)]
        if not model.inner:
            return np.asarray(theta[width:] - problem.layout.level_shift(theta[:width]))
        here = here.moved(theta, here.weights)
    # On a fine rule, a node stands for its cell well enough.
    posterior = here.by_rule(here.rule.finer(3 // here.rule.dimensions)).posterior
    integrand, shares = posterior.integrand, posterior.shares
    chosen = (shares.cumsum(axis=0)[:-1] < rng.random(shares.shape[1])).sum(axis=0)
    theta = integrand.theta.copy()
    theta[model.inner_places] = (
        integrand.nodes.values()[:, chosen, np.arange(len(chosen))].T * integrand.sd
    )
    return np.asarray(theta[width:] - problem.layout.level_shift(theta[:width]))


def _normal_draw(here: Evaluation, rng: np.random.Generator) -> Array:
    """Draw from N(0, C^-1) as C^-1 (Z' sqrt(c) e + sqrt(S) e'), which needs no root of C."""
    integrand, shares, model = here.posterior.integrand, here.posterior.shares, here.model
    seed = int(rng.integers(2**32))

    def sums(block: Block) -> Sums:
        weights = np.empty(len(block.y))
        for rows, piece in integrand.pieces(block):
            row = RowMoments.of(piece, shares)
            weights[rows] = np.maximum(row.weight(piece.likelihood), 0.0)
        noise = np.random.default_rng([seed, *block.row[:1]]).normal(size=len(weights))
        return (integrand.groups.level_total(block, np.sqrt(weights) * noise),)

    penalties = (
        model.penalties.diagonal(here.weights)[model.penalties.width :] - model.penalties.pins
    )
    noise = model.problem.rows.sum(sums)[0] + np.sqrt(penalties) * rng.normal(size=len(penalties))
    return here.working.random_levels.solve(noise)


def posterior_risks(
    problem: Problem, estimator: Estimator, solution: Solution
) -> Callable[[Block], tuple[Array, Array]]:
    """Return the function that gives E[F | y] and E[f | y] for a block of the problem's rows.

    In a small group y - E[F | y] has a mean of zero, while y - F at the mean effect has not.
    """
    posterior = Evaluation.resumed(MixedModel(problem, estimator), solution).posterior
    integrand, shares = posterior.integrand, posterior.shares

    def risks(block: Block) -> tuple[Array, Array]:
        found = np.empty((2, len(block.y)))
        for rows, piece in integrand.pieces(block):
            values = exposed(integrand.link, piece.block.exposure).cdf_pdf(piece.inside)
            found[:, rows] = [*map(RowMoments.of(piece, shares).mean, values)]
        return found[0], found[1]

    return risks
