"""A model with random terms at given parameters, and the moves to other parameters."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._common.arrays import Array, gram
from ..._links.exposure import exposed
from ..._rows.blocks import Block, Sums
from ..._solver.bordered import Bordered
from ..._solver.correlated import level_blocks, recombined
from ..._solver.groups import HELD, Groups
from ..._solver.newton import Solution
from ..expected import Expected, panel_bias
from ..working_model import WorkingModel
from .derivatives import Derivatives, differentiate
from .integrand import Integrand
from .laplace import Laplace, laplace, log_determinant
from .louis import Columns, Information, louis
from .model import MixedModel
from .nodes import COUNTS, Nodes, Rule, matrix_power
from .posterior import Posterior

#: The range of `blind_information` in standard deviations, and the least in the predictor.
_BLIND_REACH, _LEAST_REACH = 2.0, 1e-3
#: A first guess at a posterior has at most twice the prior's variance.
_LEAST_PRECISION = 1 / 2
#: The variances of expectation propagation are settled once they change by no more than this share.
_SETTLED = 1e-5
#: They take about five passes. One that does not bring them nearer halves the later steps.
_MOST_SETTLING = 30
#: A difference from a variance of zero is taken to this sd, in log-odds.
_LEAST_SD = 0.1


class ScoreBias(NamedTuple):
    slopes: Array
    #: By term, of the score of its log variance.
    variances: Array


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The model at given parameters. Each property makes its passes when it is first asked for."""

    model: MixedModel
    posterior: Posterior
    weights: Array

    @classmethod
    def at(
        cls,
        model: MixedModel,
        theta: Array,
        weights: Array,
        nodes: Nodes,
        mixing: Array | None = None,
        precision: Bordered | None = None,
    ) -> "Evaluation":
        """Evaluate, from nodes that need only be roughly right. The axes default to standard."""
        theta, groups = theta.copy(), model.groups
        theta[model.inner_places] = 0.0
        if groups.pairs and mixing is not None:
            groups = replace(groups, mixing=mixing)
        integrand = Integrand(
            groups=groups,
            link=model.estimator.distribution,
            theta=theta,
            sd=weights[model.inner] ** -0.5,
            nodes=nodes,
            rows=model.problem.rows.totals.rows,
            forgiving=model.convex is not None,
            precision=precision,
        )
        return cls(model, Posterior.adapted(model.problem.rows, integrand), weights)

    @classmethod
    def near(
        cls,
        model: MixedModel,
        theta: Array,
        weights: Array,
        blocks: Array,
        rule: Rule,
        mixing: Array | None = None,
        levels: Bordered | None = None,
    ) -> "Evaluation":
        """Evaluate, from guesses at the inner effects, in theta, and at their information.

        Expectation propagation needs a guess at C, the penalised information on all `levels`.
        """
        sd = weights[model.inner] ** -0.5
        precision = np.eye(len(sd)) + blocks * np.outer(sd, sd)
        covariance = matrix_power(precision, -1, _LEAST_PRECISION)
        centre = theta[model.inner_places] / sd
        centre[:, weights[model.inner] >= model.heaviest[model.inner]] = 0.0
        nodes = Nodes.around(rule, centre, covariance)
        if levels is None or not model.groups.linked:
            return cls.at(model, theta, weights, nodes, mixing)
        of_random = levels.plus(None, HELD * (model.groups.weights(1.0) == 0))
        return cls.at(model, theta, weights, nodes, mixing, of_random)

    @classmethod
    def resumed(cls, model: MixedModel, solution: Solution) -> "Evaluation":
        """Evaluate at the parameters of a fit."""
        terms = solution.terms
        assert terms is not None
        weights = terms.weights / terms.dispersion
        blocks = level_blocks(model.groups, terms.information.parts, model.groups.inner)
        blocks = blocks / terms.dispersion - np.diag(weights[model.inner])
        # A variance of zero stays so, though that is another number at each link.
        at_zero = np.r_[np.zeros(model.penalties.smooths, dtype=bool), terms.at_zero]
        inner = np.where(at_zero, model.heaviest, np.minimum(weights, model.heaviest))[model.inner]
        weights[model.inner] = inner
        theta = model.problem.theta(solution)
        rule = Rule(terms.nodes or COUNTS[0], len(model.inner))
        levels = terms.information * (1 / terms.dispersion)
        return cls.near(model, theta, weights, blocks, rule, terms.groups.mixing, levels)

    @property
    def rule(self) -> Rule:
        return self.posterior.integrand.nodes.rule

    @property
    def groups(self) -> Groups:
        """With the axes that the effects in theta lie along."""
        return self.posterior.integrand.groups

    @property
    def mixing(self) -> Array:
        return self.model.standard_mixing if self.groups.mixing is None else self.groups.mixing

    @property
    def sd_ratios(self) -> Array:
        """sd_j / sd_k, for each pair of correlated effects."""
        later, earlier = self.weights[self.model.pairs]
        return np.asarray(np.sqrt(earlier / later))

    @cached_property
    def theta(self) -> Array:
        """With the posterior means for the inner effects."""
        integrand = self.posterior.integrand
        theta = integrand.theta.copy()
        theta[self.model.inner_places] = self.posterior.centre * integrand.sd
        return theta

    @cached_property
    def derivatives(self) -> Derivatives:
        return differentiate(self.model.problem.rows, self.posterior, self.model.convex)

    @cached_property
    def working(self) -> WorkingModel:
        information = self.derivatives.likelihood.information
        return WorkingModel(information, self.model.penalties, self.theta, self.weights)

    @property
    def is_concave(self) -> bool:
        """Whether the log-posterior is so in the outer effects, as Laplace's method needs.

        It may not be in a link's heavy tail, where a row's curvature is negative.
        """
        return not self.model.outer or bool(np.isfinite(self.working.edf[self.model.outer]).all())

    @cached_property
    def laplace(self) -> Laplace:
        model = self.model
        if not model.outer:
            return Laplace(0.0, np.zeros(len(self.theta)), 0 * self.derivatives.spreads.gradient)
        if model.groups.linked:
            # Of the divergence from the prior, this is what `outer_charge` lacks: sum c q is tr E.
            value = (self.working.edf[model.outer].sum() - log_determinant(self.working, [])) / 2
            return Laplace(float(value), np.zeros(len(self.theta)), np.zeros(0))
        rows, spreads = model.problem.rows, self.derivatives.spreads
        return laplace(rows, self.posterior, spreads, self.working, model.inner)

    @cached_property
    def variance_pulls(self) -> Array:
        """The derivatives of [X Z]' E s in each term's variance, through the rows' variances q.

        Only expectation propagation has them: a wider q raises a rare event's mean risk. They steer
        the search and not its end, so a difference over half the variance will do.
        """
        model, pulls = self.model, np.zeros((len(self.weights), len(self.theta)))
        nodes, scores = self.posterior.integrand.nodes, self.derivatives.likelihood.value
        for j in model.outer if model.groups.linked else ():
            weights, step = (
                self.weights.copy(),
                0.5 / self.weights[j] + (_LEAST_SD * model.unit) ** 2,
            )
            weights[j] = 1 / (1 / weights[j] + step)
            precision = model.penalties.levels_of(model.outer, self.working.information, weights)
            wider = self.at(model, self.theta, weights, nodes, self.mixing, precision)
            pulls[j] = (wider.derivatives.likelihood.value - scores) / step
        return np.nan_to_num(pulls)

    @cached_property
    def blind_information(self) -> Bordered:
        """[X Z]' diag(f) [X Z], with f averaged over a range of inner effects fixed in advance.

        Under expectation propagation the range is that of all the random effects.
        """
        integrand, groups, theta = self.posterior.integrand, self.groups, self.theta.copy()
        variances = np.zeros(len(theta))
        for j in self.model.random if groups.linked else self.model.inner:
            places = self.model.penalties.terms[j].places
            theta[places], variances[places] = 0.0, 1 / self.weights[j]
        variances = variances[self.model.penalties.width :]

        def sums(block: Block) -> Sums:
            t, link = groups.predictor(block, theta), exposed(integrand.link, block.exposure)
            spread = np.sqrt(groups.times(block, variances, power=2))
            reach = np.maximum(_BLIND_REACH * spread, _LEAST_REACH)
            density = (link.cdf(t + reach) - link.cdf(t - reach)) / (2 * reach)
            return (groups.gram(block, block.weighted(density)),)

        return self.model.problem.rows.sum(sums)[0]

    @cached_property
    def _own_hessian(self) -> Bordered:
        """The working Hessian with the estimator's own weights."""
        own, phi = self.derivatives.own, self.derivatives.dispersion
        if own is None:
            return self.working.hessian
        return self.model.penalties.added_to(own.information * (1 / phi), self.weights)

    @cached_property
    def columns(self) -> Columns:
        """The design's columns in the estimator's equations, with the levels projected out."""
        posterior, phi = self.posterior, self.derivatives.dispersion
        projection = self._own_hessian.projection
        return Columns(posterior.integrand, posterior.shares, projection, self.model.convex, phi)

    @cached_property
    def information(self) -> Information:
        return louis(self.model.problem.rows, self.posterior, self.columns)

    @property
    def dense_penalty(self) -> Array:
        penalties = self.model.penalties
        return penalties.ridge + np.diag(penalties.diagonal(self.weights)[: penalties.width])

    def prior_scores(self, terms: Iterable[int]) -> Array:
        """Return S b over some random terms, with zero for all other levels."""
        scores, penalties = np.zeros(len(self.theta)), self.model.penalties
        for j in terms:
            places = penalties.terms[j].places
            scores[places] = self.weights[j] * self.theta[places]
        return scores[penalties.width :]

    def prior_information(self, projection: Array, terms: Iterable[int]) -> Array:
        """Return P'S P over some random terms."""
        total, width = np.zeros((projection.shape[1],) * 2), self.model.penalties.width
        for j in terms:
            own = self.model.penalties.terms[j].levels(width)
            total += self.weights[j] * gram(projection[own])
        return total

    @cached_property
    def exact_information(self) -> Array:
        """On the dense coefficients, given the variances, with the levels profiled out."""
        outer = self.prior_information(self.columns.projection, self.model.outer)
        return np.asarray(self.information.derivative + outer + self.dense_penalty)

    @cached_property
    def missed_information(self) -> Array:
        """What the working model lacks of that."""
        return np.asarray(self.exact_information - self._own_hessian.reduced)

    @cached_property
    def panel_bias(self) -> ScoreBias:
        """What absorbed effects on few rows add to the scores, on the scale of the likelihood's.

        They inflate a term's random effects b as they do the slopes, by d = C^-1 times the bias of
        the levels' equations. The score of its log variance, (lambda b'b - edf) / 2, gains
        lambda b'd.
        """
        model, problem = self.model, self.model.problem
        width, of_variances = problem.layout.width, np.zeros(len(self.weights))
        if not model.short_panel:
            return ScoreBias(np.zeros(width), of_variances)
        expected = Expected.at(problem, model.estimator, self.theta, self.groups)
        hessian = model.penalties.added_to(expected.information, self.weights * expected.dispersion)
        bias = panel_bias(problem, model.estimator, self.theta, expected)
        inflation = np.r_[np.zeros(width), hessian.levels.solve(bias.by_level)]
        for j in model.random:
            own = model.penalties.terms[j].places
            of_variances[j] = self.weights[j] * self.theta[own] @ inflation[own]
        of_slopes = bias.of_slopes(hessian.projection) / self.derivatives.dispersion
        return ScoreBias(of_slopes, of_variances)

    @property
    def outer_charge(self) -> float:
        """What integrating the outer effects v out costs the log-likelihood: (v'S v + D) / 2."""
        terms, weights = self.model.penalties.terms, self.weights
        squares = (weights[j] * np.sum(self.theta[terms[j].places] ** 2) for j in self.model.outer)
        return float(sum(squares)) / 2 - self.laplace.value

    def change_to(self, theta: Array, weights: Array, mixing: Array) -> tuple[Array, Array]:
        """Express other parameters on the present axes.

        The result is the move in theta, with none in the inner effects, and the matrix A that
        multiplies the root of the inner covariance.
        """
        model, width = self.model, self.model.penalties.width
        turn, theta = np.linalg.solve(self.mixing, mixing), theta.copy()
        if model.groups.pairs:
            theta[model.inner_places] = self.theta[model.inner_places]
            theta[width:] = recombined(model.groups, turn, theta[width:])
        change = theta - self.theta
        change[model.inner_places] = 0.0
        growth = turn[np.ix_(model.groups.inner, model.groups.inner)] * np.sqrt(
            self.weights[model.inner, None] / weights[model.inner]
        )
        return change, growth

    def moved(self, theta: Array, weights: Array, mixing: Array | None = None) -> "Evaluation":
        """Evaluate at other parameters."""
        return self.tried(theta, weights, mixing).settled()

    def tried(self, theta: Array, weights: Array, mixing: Array | None = None) -> "Evaluation":
        """Evaluate at other parameters, with the nodes where this evaluation expects them."""
        model, mixing = self.model, self.mixing if mixing is None else mixing
        change, growth = self.change_to(theta, weights, mixing)
        pull = -(self.working.information @ change)[model.inner_places]
        nodes = self.posterior.nodes_after(pull * self.posterior.integrand.sd, growth)
        return self.at(model, theta, weights, nodes, mixing, self.posterior.integrand.precision)

    def settled(self, tolerance: float = 0.0) -> "Evaluation":
        """Solve C = Z' diag(c) Z + S of `propagation.py`, where c depends on C, by iteration.

        It ends once no level's variance would change by more than the share `tolerance`.
        """
        here, integrand = self, self.posterior.integrand
        if (precision := integrand.precision) is None:
            return self
        share, previous = 1.0, np.inf
        for _ in range(_MOST_SETTLING):
            target = here.working.random_levels
            change = np.abs(np.log(target.inverse_diagonal() / precision.inverse_diagonal())).max()
            if change < max(tolerance, _SETTLED):
                break
            share = share if change < previous else share / 2
            moved = target * share + precision * (1 - share)
            if np.isfinite(moved.inverse_diagonal()).all():
                precision, previous = moved, change if np.isfinite(change) else previous
                here = self.at(
                    self.model, self.theta, self.weights, integrand.nodes, self.mixing, moved
                )
        return here

    def on_axes(self, mixing: Array, weights: Array) -> "Evaluation":
        """Evaluate the same effects along other axes, which have these weights."""
        model, width, inner = self.model, self.model.penalties.width, self.groups.inner
        turn, theta = np.linalg.solve(self.mixing, mixing), self.theta.copy()
        theta[width:] = recombined(model.groups, np.linalg.inv(turn), theta[width:])
        involved = np.flatnonzero(turn[:, inner].any(axis=1)).tolist()
        blocks = level_blocks(model.groups, self.working.information.levels.parts, involved)
        turn = turn[np.ix_(involved, inner)]
        weights = weights.copy()
        weights[model.inner] = np.minimum(weights, model.heaviest)[model.inner]
        blocks, levels = turn.T @ blocks @ turn, self.posterior.integrand.precision
        return self.near(model, theta, weights, blocks, self.rule, mixing, levels)

    def by_rule(self, rule: Rule) -> "Evaluation":
        nodes = replace(self.posterior.integrand.nodes, rule=rule)
        precision = self.posterior.integrand.precision
        return self.at(self.model, self.theta, self.weights, nodes, self.mixing, precision)
