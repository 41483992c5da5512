"""One update of all the parameters of a mixed model, and its line search.

The parameters make one vector: theta, a number for each term's variance, and a shear for each pair
of correlated effects. An inner term has its sd there, and any other the logarithm of
`VarianceScale`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._common.arrays import Array, solve_definite, square_root
from ..._solver.correlated import level_blocks
from ..working_model import VarianceScale
from .axes import ShearScores, shear_pull
from .evaluation import Evaluation
from .newton import NewtonSystem, Step

#: A step of under a two-thousandth of the update gains nothing that the rule could measure.
_MOST_HALVINGS = 12
#: The share of the tangent's rise that a step may lose. The rest is Armijo's constant.
_MOST_LOST = 0.9
#: The variances of expectation propagation may be off by this share for each standard error that an
#: update moves. That is less than the next update will move them.
_UNSETTLED = 0.02


@dataclass(frozen=True, eq=False)
class Metric:
    """A diagonal matrix, plus a `dense` block in its first rows and some `columns`."""

    diagonal: Array
    dense: Array
    columns: Array

    def __matmul__(self, moves: Array) -> Array:
        product = (self.diagonal * moves.T).T
        product[: len(self.dense)] += self.dense @ moves[self.columns]
        return np.asarray(product)


@dataclass(frozen=True, eq=False)
class Update:
    here: Evaluation
    #: The mixing matrix from which the vector's shears are measured.
    origin: Array
    #: As for `NewtonSystem`.
    exact: bool
    #: Take one scoring step for the smooths, and not many.
    late: bool

    @cached_property
    def _scale(self) -> VarianceScale:
        return VarianceScale(self.here.working)

    @cached_property
    def _present(self) -> NewtonSystem:
        return NewtonSystem(self.here, self.here.weights, self.exact)

    @cached_property
    def _at_present_spreads(self) -> Array:
        """Where theta would go if no variance moved."""
        return np.asarray(self.here.theta + self._present.theta_step())

    @cached_property
    def _reweighted(self) -> NewtonSystem:
        """The equations under the weights that the smooths and the outer terms ask for.

        The outer variances step with the inner ones held, which then follow. If each allowed for
        the other's step, both would overshoot where they compete, as nested terms do.
        """
        here, model, system = self.here, self.here.model, self._present
        outer = model.outer if model.convex is None else []
        if not (outer or model.penalties.smooths):
            return system
        weights = here.weights.copy()
        if outer:
            asked = self._scale.scoring_step(system.variance_scores(self._at_present_spreads))
            weights[outer] = self._scale.weights(asked, asked)[outer]
        if model.penalties.smooths:
            scale = VarianceScale(system.smooths(here.theta + system.step().theta))
            asked = scale.scoring_step() if self.late else scale.settled()
            weights[: len(asked)] = scale.weights(asked, asked)
        return NewtonSystem(here, weights, self.exact)

    @cached_property
    def _step(self) -> Step:
        return self._reweighted.step()

    @cached_property
    def _shear_scores(self) -> ShearScores:
        return ShearScores.of(self._present, self._at_present_spreads)

    @cached_property
    def _outer_shears(self) -> Array:
        model = self.here.model
        if model.convex is not None or model.is_inner_pair.all():
            return np.zeros(len(model.is_inner_pair))
        return self._shear_scores.outer_step

    @property
    def regular(self) -> bool:
        return self._step.regular

    def _vector(self, theta: Array, weights: Array, mixing: Array) -> Array:
        model, variances = self.here.model, self._scale.at(weights)
        variances[model.inner] = weights[model.inner] ** -0.5
        sheared = np.linalg.solve(self.origin, mixing)
        return np.r_[theta, variances, [sheared[pair] for pair in model.groups.pairs]]

    def _parameters(self, point: Array) -> tuple[Array, Array, Array]:
        """Return theta, the weights and the mixing at a point, not far beyond the target."""
        here, model = self.here, self.here.model
        variances = slice(len(here.theta), len(here.theta) + len(here.weights))
        weights = self._scale.weights(point[variances], self.target[variances])
        sd, *ends = (own[variances][model.inner] for own in (point, self.point, self.target))
        sd = np.clip(sd, np.minimum(*ends) / 2, np.maximum(*ends) * 2)
        weights[model.inner] = np.minimum(sd**-2.0, model.heaviest[model.inner])
        given = model.convex is not None
        held = [term.held or (given and term.random) for term in model.penalties.terms]
        mixing = self.origin + self.origin @ model.shear_matrix(point[variances.stop :])
        return point[: variances.start], np.where(held, here.weights, weights), mixing

    @cached_property
    def point(self) -> Array:
        return self._vector(self.here.theta, self.here.weights, self.here.mixing)

    @cached_property
    def target(self) -> Array:
        here, model, sds = self.here, self.here.model, len(self.here.model.inner)
        theta, weights = here.theta + self._step.theta, self._reweighted.weights.copy()
        growth, shears = 1 + self._step.spreads[:sds], self._outer_shears.copy()
        weights[model.inner] /= growth**2
        if shears.any():
            theta += self._reweighted.hessian.solve(shear_pull(here, shears))
        if model.is_inner_pair.any():
            ratio = here.sd_ratios[model.is_inner_pair] / growth[0]
            shears[model.is_inner_pair] = self._step.spreads[sds:] * ratio
        return self._vector(theta, weights, here.mixing + here.mixing @ model.shear_matrix(shears))

    @cached_property
    def metric(self) -> Metric:
        """The matrix that turns a move into standard errors."""
        here, model, system = self.here, self.here.model, self._present
        width, first = model.penalties.width, len(here.theta)
        on_shears = np.zeros(len(model.is_inner_pair))
        if not model.is_inner_pair.all():
            on_shears = np.sqrt(self._shear_scores.information) / here.sd_ratios
        on_theta = np.abs(system.hessian.diagonal()) ** 0.5
        diagonal = np.r_[on_theta, self._scale.metric.diagonal(), on_shears]
        diagonal[:width] = diagonal[model.inner_places] = 0.0
        diagonal[width + np.flatnonzero(model.penalties.pins)] = 0.0

        spreads = first + model.spread_places
        on_spreads = np.abs(system.spread_profile[1].diagonal())
        least = np.r_[here.working.edf_squares, np.zeros(len(on_shears))][model.spread_places]
        per_unit = np.r_[np.sqrt(here.weights), 1 / here.sd_ratios][model.spread_places]
        diagonal[spreads] = np.maximum(on_spreads, least) ** 0.5 * per_unit
        # The coefficients count by how far they move beyond following the spreads.
        equations = system.beta_equations
        following = solve_definite(equations.by_beta, equations.by_spread) * per_unit
        dense = square_root(equations.by_beta) @ np.hstack([np.eye(width), following])
        return Metric(diagonal, dense, np.r_[:width, spreads])

    @cached_property
    def distance(self) -> float:
        """The update's length in standard errors."""
        return float(np.linalg.norm(self.metric @ (self.target - self.point)))

    def _tangent(self, theta: Array, weights: Array, mixing: Array) -> float:
        """Return what a move adds to the integrated log-likelihood, to first order."""
        here, derivatives = self.here, self.here.derivatives
        change, growth = here.change_to(theta, weights, mixing)
        spreads = [growth[j, k] - (j == k) for j, k in derivatives.spreads.entries]
        tangent = derivatives.likelihood.value @ change + derivatives.spreads.gradient @ spreads
        turn = np.linalg.solve(here.mixing, mixing)
        return float(tangent + np.sum(turn[:, here.groups.inner] * self._inner_to_outer))

    @cached_property
    def _inner_to_outer(self) -> Array:
        """Sum Cov(U_j, b_k) over groups, for the score U_j of an outer effect and an inner b_k.

        An inner axis that turns towards an outer one moves the rows by b_k, and not by its mean.
        """
        here, groups, sd = self.here, self.here.groups, self.here.posterior.integrand.sd
        found, inner = np.zeros((len(groups.sizes), len(sd))), groups.inner
        for j in {j for j, k in groups.pairs if k in inner and j not in inner}:
            blocks = level_blocks(groups, here.working.information.levels.parts, [j, *inner])
            found[j] = (
                -np.einsum("gm,gmk->k", blocks[:, 0, 1:] * sd, here.posterior.covariance) * sd
            )
        return found

    def advance(self, mixed: Array, noise: float) -> Evaluation | None:
        """Go to a `mixed` update if it does well, and else by halves towards this one's target.

        The integrated log-likelihood must not fall far short of its tangent. For a likelihood that
        is Armijo's condition, and it also serves Fenchel-Young, which has no objective.
        """
        here = self.here
        rise = self._reweighted.rise(self._step.theta, self._step.spreads)
        if self._outer_shears.any():
            rise += float(self._shear_scores.value @ (self._outer_shears / here.sd_ratios))
        unsettled = _UNSETTLED * min(self.distance, 1.0)
        sizes = 0.5 ** np.arange(_MOST_HALVINGS)
        trials = [(self.point + size * (self.target - self.point), size) for size in sizes]
        if mixed is not self.target:
            longer = np.linalg.norm(self.metric @ (mixed - self.point)) / self.distance
            trials.insert(0, (mixed, max(longer, 1.0)))
        for point, size in trials:
            parameters = self._parameters(point)
            there = here.tried(*parameters)
            gain = there.posterior.loglike - here.posterior.loglike
            shortfall = self._tangent(*parameters) - gain
            rises = shortfall <= _MOST_LOST * size * rise + noise
            if rises and (there := there.settled(unsettled)).is_concave:
                return there
        return None
