"""Newton's equations for the coefficients, the levels and the spreads of the inner effects.

With C the levels' own block of the Hessian, the levels are eliminated first. Moving the dense
coefficients by d moves them by -P d, and moving the spreads (see `SpreadScores`) by e moves the
outer ones by -Q e, where P and Q are C^-1 times the information between the levels and those
parameters. A small dense system is left.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._common.arrays import Array, solve_definite, square_root
from ..._solver.bordered import Bordered
from ..working_model import WorkingModel
from .evaluation import Evaluation

#: One step multiplies an sd by no less and no more than this, but to leave or to reach zero.
_LEAST_GROWTH, _MOST_GROWTH = 0.2, 2.5
#: Below so many effective degrees of freedom, a log-likelihood is a parabola in the sd.
_SMALL_EDF = 0.1
#: One step moves an absorbed level by about so many units of log-odds at most.
_LONGEST_STEP = 4.0
#: One step turns an axis by at most half a right angle.
_LONGEST_SHEAR = 1.0


class Reduced(NamedTuple):
    """The equations of some parameters, and minus their derivatives, with the levels eliminated."""

    value: Array
    by_beta: Array
    by_spread: Array


class Step(NamedTuple):
    theta: Array
    #: A - I at each spread's entry: the relative change of each inner sd, and then any shear.
    spreads: Array
    #: Whether that was Newton's own step, neither shortened nor turned.
    regular: bool


@dataclass(frozen=True, eq=False)
class NewtonSystem:
    """The equations at one evaluation, under any weights for the smooths and outer terms."""

    here: Evaluation
    weights: Array
    #: Spend a pass on the exact information of the dense coefficients.
    exact: bool = False

    @property
    def _width(self) -> int:
        return self.here.model.penalties.width

    @cached_property
    def _cross(self) -> Array:
        """The information between theta and the spreads. The inner effects are integrated out."""
        cross = self.here.derivatives.cross.copy()
        cross[self.here.model.inner_places] = 0.0
        return cross

    @cached_property
    def laplace_move(self) -> Array:
        """m = C^-1 k, for the gradient k of Laplace's determinant in the random levels.

        Those levels stay at their mode, so k reaches the other parameters as they move that mode.
        """
        here, move = self.here, np.zeros(len(self.here.theta))
        if here.model.outer:
            move[self._width :] = here.working.random_levels.solve(
                here.laplace.gradient[self._width :]
            )
        return move

    @cached_property
    def gradient(self) -> Array:
        """Of the penalised marginal log-likelihood in theta."""
        here, penalties = self.here, self.here.model.penalties
        gradient = here.derivatives.likelihood.value - penalties.gradient(here.theta, self.weights)
        if here.model.outer:
            gradient += here.laplace.gradient - here.working.hessian @ self.laplace_move
        widening = 1 / self.weights - 1 / here.weights
        if here.groups.linked and widening[here.model.outer].any():
            gradient += widening @ here.variance_pulls
        gradient[: self._width] -= here.panel_bias.slopes
        return np.asarray(gradient)

    @cached_property
    def spread_gradient(self) -> Array:
        here = self.here
        through_mode = self.laplace_move @ self._cross
        gradient = here.derivatives.spreads.gradient + here.laplace.by_spread - through_mode
        gradient[: len(here.model.inner)] -= 2 * here.panel_bias.variances[here.model.inner]
        return np.asarray(gradient)

    @cached_property
    def hessian(self) -> Bordered:
        here, model = self.here, self.here.model
        if self.weights is here.weights and not model.groups.absorbs:
            return here.working.hessian
        hessian = model.penalties.added_to(here.working.information, self.weights)
        if not model.groups.absorbs:
            return hessian
        # A level with all its rows outside the support has no curvature to limit its step.
        absorbed = model.groups.weights(1.0) == 0
        damping = np.abs(self.gradient[self._width :]) / (_LONGEST_STEP * model.unit)
        return hessian.plus(None, damping * absorbed)

    @cached_property
    def _level_step(self) -> Array:
        """The levels' own step, with all else held."""
        return self.hessian.levels.solve(self.gradient[self._width :])

    @cached_property
    def spread_projection(self) -> Array:
        """Q."""
        return self.hessian.levels.solve(self._cross[self._width :])

    def _eliminated(self, values: Array, projection: Array | None = None) -> Array:
        """Return (X - ZP)'v from [X Z]'v."""
        projection = self.hessian.projection if projection is None else projection
        return np.asarray(values[: self._width] - projection.T @ values[self._width :])

    @cached_property
    def likelihood_equations(self) -> Reduced:
        reduced = self.hessian.reduced + (self.here.missed_information if self.exact else 0.0)
        return Reduced(self._eliminated(self.gradient), reduced, self._eliminated(self._cross))

    @property
    def _panel_information(self) -> Array:
        """How the correction for a short panel in each sd's equation grows with its logarithm.

        It goes as the share r = tr(E^2) / tr(E) of an effect that its rows reveal, and the
        logarithm of r has the slope 2 (1 - r) in that of the sd.
        """
        here, slopes = self.here, np.zeros(self._cross.shape[1])
        if here.model.short_panel:
            inner, working = here.model.inner, here.working
            revealed = np.clip(np.nan_to_num(working.edf_squares / working.edf)[inner], 0.0, 1.0)
            slopes[: len(inner)] = 4 * here.panel_bias.variances[inner] * (1 - revealed)
        return np.diag(slopes)

    @cached_property
    def spread_equations(self) -> Reduced:
        by_level = self._cross[self._width :]
        information = self.here.derivatives.spread_information + self._panel_information
        return Reduced(
            self.spread_gradient - self._level_step @ by_level,
            self.likelihood_equations.by_spread.T,
            information - by_level.T @ self.spread_projection,
        )

    @cached_property
    def beta_equations(self) -> Reduced:
        """The likelihood's, or else Fenchel-Young's.

        Those add (X - Z P0)' E(psi / phi - s) for psi = y - F, so they are its own within groups
        and the likelihood's between them. In a large group psi alone would be mostly noise there.
        P0 ignores the group's outcomes, which keeps the mean of the sum at zero.
        """
        derivatives, model, width = self.here.derivatives, self.here.model, self._width
        likelihood, own, phi = derivatives.likelihood, derivatives.own, derivatives.dispersion
        if own is None:
            return self.likelihood_equations
        blind = model.penalties.added_to(
            self.here.blind_information * (1 / phi), self.weights
        ).projection
        columns = np.vstack([np.eye(width), -blind])
        slopes = own.information @ columns / phi - likelihood.information @ columns
        value = self._eliminated(own.value / phi - likelihood.value, blind)
        plain = self.likelihood_equations
        by_beta = plain.by_beta + self._eliminated(slopes).T
        return Reduced(
            plain.value + value - self._level_step @ slopes[width:],
            (by_beta + by_beta.T) / 2,
            plain.by_spread,
        )

    def level_step(self) -> Array:
        """Return the step in theta that moves the levels alone."""
        return np.r_[np.zeros(self._width), self._level_step]

    def smooths(self, theta: Array) -> WorkingModel:
        """Return the quadratic model of the dense coefficients, with the levels eliminated."""
        penalties = self.here.model.penalties.of_smooths()
        weights = self.weights[: len(penalties.terms)]
        information = self.beta_equations.by_beta - np.diag(penalties.diagonal(weights))
        root = square_root(information)  # drops any direction in which it is not concave
        information = Bordered.without_levels(root.T @ root)
        return WorkingModel(information, penalties, theta[: self._width], weights)

    def rise(self, move: Array, spreads: Array) -> float:
        """Return twice what the log-likelihood should fall short of its tangent along a step.

        For a likelihood that is the equations times the step, or its squared length in standard
        errors. Fenchel-Young's step may be longer than the likelihood's curvature would allow.
        """
        beta, plain, own = move[: self._width], self.likelihood_equations, self.beta_equations
        rise = self.gradient @ move + self.spread_gradient @ spreads
        rise += (own.value - plain.value) @ beta
        return float(abs(rise) + max(beta @ (plain.by_beta - own.by_beta) @ beta, 0.0))

    def variance_scores(self, theta: Array) -> Array:
        """Return the scores of the outer variances' logarithms, with the levels at `theta`.

        For a term's effects v, of weight lambda, that is (lambda v'(v + 2m) - edf) / 2: the score
        of a linear mixed model, and what the determinant gains as the mode moves by `laplace_move`.
        """
        here, scores = self.here, np.zeros(len(self.weights))
        for j in here.model.outer:
            own = here.model.penalties.terms[j].places
            squares = theta[own] @ (theta[own] + 2 * self.laplace_move[own])
            scores[j] = (self.weights[j] * squares - here.working.edf[j]) / 2
            scores[j] -= here.panel_bias.variances[j]
        if here.groups.linked:  # where edf moves with theta too
            scores += here.variance_pulls @ (theta - here.theta) / self.weights
        return scores

    def theta_step(self, spreads: Array | None = None) -> Array:
        """Return the step in theta that goes with a given step in the spreads, or with none."""
        equations = self.beta_equations
        spreads = np.zeros(self._cross.shape[1]) if spreads is None else spreads
        beta = solve_definite(equations.by_beta, equations.value - equations.by_spread @ spreads)
        following = self.hessian.projection @ beta + self.spread_projection @ spreads
        return np.r_[beta, self._level_step - following]

    @cached_property
    def spread_profile(self) -> tuple[Array, Array]:
        """The equations of the spreads once beta follows them, and their information.

        That is for the sds as shares of their present values, and not for their logarithms: the
        log-likelihood is even in an sd, so Newton's method finds a maximum at zero as any other.
        The change of scale adds each sd's score to its information.
        """
        beta, spread = self.likelihood_equations, self.spread_equations
        solved = solve_definite(beta.by_beta, np.column_stack([beta.value, beta.by_spread]))
        value = spread.value - spread.by_beta @ solved[:, 0]
        information = spread.by_spread - spread.by_beta @ solved[:, 1:]
        sds = np.arange(len(self.here.model.inner))
        information[sds, sds] += value[sds]
        return value, (information + information.T) / 2

    def step(self) -> Step:
        """Return Newton's step, kept to sds that are not negative and to moves that are short."""
        here, model = self.here, self.here.model
        if model.convex is not None:  # which takes the variances as given
            return Step(self.theta_step(), np.zeros(self._cross.shape[1]), True)
        value, information = self.spread_profile
        sds = len(model.inner)
        to_zero = np.sqrt(here.weights / model.heaviest)[model.inner]
        at_zero, edf = to_zero > 1 - 1e-9, here.working.edf[model.inner]
        held = np.array([model.penalties.terms[j].held for j in model.inner], dtype=bool)
        # A shear turns the first axis, and so needs that to have a length.
        free = (~at_zero & ~held)[[k for _, k in here.derivatives.spreads.entries]]

        newton = np.zeros(len(free))
        newton[free] = solve_definite(information[np.ix_(free, free)], value[free])
        concave, asked = information.diagonal() > 0, 1 + newton[:sds]
        vanishes = concave[:sds] & (edf < _SMALL_EDF) & (asked < _LEAST_GROWTH)
        growth = np.where(vanishes, to_zero, np.clip(asked, _LEAST_GROWTH, _MOST_GROWTH))
        # Zero is a stationary point even where it is a minimum, so it must be left by a leap.
        leaps = at_zero & (value[:sds] > 0) & ~held
        leap = np.sqrt(_SMALL_EDF / model.typical_information * here.weights[model.inner])
        leap /= np.sqrt([model.squared_loadings[j].sum() for j in model.inner])
        growth = np.where(leaps, np.maximum(leap, _MOST_GROWTH), np.maximum(growth, to_zero))
        regular = bool((growth == asked).all() and concave[free].all())

        spreads = np.r_[np.where(leaps, 0.0, growth - 1), newton[sds:]]
        if free[sds:].any():
            if not regular:  # the shear then goes with the sds' steps as they are taken
                pull = value[sds] - information[sds, :sds] @ spreads[:sds]
                spreads[sds] = 0.0 if vanishes[0] else pull / abs(information[sds, sds])
            most = _LONGEST_SHEAR * growth[0] / here.sd_ratios[model.is_inner_pair][0]
            regular = regular and abs(spreads[sds]) <= most
            spreads[sds] = np.clip(spreads[sds], -most, most)
        return Step(self.theta_step(spreads), np.r_[growth - 1, spreads[sds:]], regular)
