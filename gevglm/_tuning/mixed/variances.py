"""How well the variances of the random terms are known, and how the coefficients follow them.

The parameters v are each term's variance and then, for each pair of correlated effects, their
covariance along the fit's own axes, where it is zero. With the information A on the coefficients,
B between them and v, and D on v,

    d beta / dv = -A^-1 B,        Cov(v) = (D - B'A^-1 B)^-1.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._common.arrays import Array, inverse, solve_definite, unit_diagonal
from ..._solver.term_solution import ZERO_EDF_SQUARES, Terms
from .axes import ShearScores, shear_pull
from .evaluation import Evaluation
from .newton import NewtonSystem

#: Observed information on a variance is noise below this edf, or this share of the expected one.
_NEAR_ZERO, _LEAST_SEEN = 0.5, 0.02
#: A derivative in a variance is a difference over this share of its standard error.
_STEP = 0.02
#: The level of the limit that is checked, and the Newton steps by which theta follows it there.
_ALPHA, _FOLLOWING_STEPS = 0.05, 3


class Uncertainty(NamedTuple):
    #: A row for each of v: the derivatives of the dense coefficients in it.
    paths: Array
    #: One over the variance of each estimate, with all other parameters unknown.
    information: Array
    correlation: Array
    #: As in `Terms`.
    edf: Array
    edf_squares: Array
    restricted_shares: Array

    @classmethod
    def of(cls, terms: Terms, smooths: int) -> "Uncertainty":
        """Read it back from a fit, whose smooths have so many penalties."""
        assert terms.variance_correlation is not None
        variances = terms.variance_paths, terms.variance_information, terms.variance_correlation
        return cls(*variances, terms.edf[smooths:], terms.edf_squares[smooths:], terms.shares_left)


def _per_unit(system: NewtonSystem) -> Array:
    """Return the derivative in each of v of its spread: of log sd, or of the shear e."""
    weights = system.here.weights
    return np.r_[weights / 2, np.sqrt(weights[system.here.model.pairs].prod(axis=0))]


def _scores(system: NewtonSystem) -> Array:
    """Return the dense coefficients' scores and then those of v, with the levels solved."""
    here = system.here
    theta = here.theta + system.level_step()
    scores = np.r_[2 * system.variance_scores(theta), ShearScores.of(system, theta).value]
    scores[here.model.spread_places] = system.spread_equations.value
    return np.r_[system.likelihood_equations.value, scores * _per_unit(system)]


def _nudged(system: NewtonSystem, place: int, step: float) -> NewtonSystem:
    """Add a step to one of v, and let the levels follow."""
    here, model = system.here, system.here.model
    weights, shears = here.weights.copy(), np.zeros(model.pairs.shape[1])
    if place < len(weights):
        weights[place] = 1 / (1 / weights[place] + step)
    else:
        pair = place - len(weights)
        shears[pair] = step * weights[model.pairs[1, pair]]
    width, is_spread = model.penalties.width, model.spread_places == place
    move = (system if is_spread.any() else NewtonSystem(here, weights)).level_step()
    if is_spread.any():
        move[width:] -= system.spread_projection @ (is_spread * step * _per_unit(system)[place])
    elif shears.any():
        move[width:] += system.hessian.levels.solve(shear_pull(here, shears)[width:])
    mixing = here.mixing + here.mixing @ model.shear_matrix(shears)
    return NewtonSystem(here.moved(here.theta + move, weights, mixing), weights)


def _information(system: NewtonSystem, expected: Array) -> tuple[Array, Array]:
    """Return B and D.

    With outer terms they are differences of scores, as the second derivatives of Laplace's
    determinant are not worked out. Near zero an inner variance keeps its own, without those.
    """
    here, model = system.here, system.here.model
    inner, width = model.spread_places, model.penalties.width
    cross, among = np.zeros((width, len(expected))), np.zeros((len(expected),) * 2)

    per_unit, spread = _per_unit(system)[inner], system.spread_equations
    cross[:, inner] = system.likelihood_equations.by_spread * per_unit
    # A variance is exp(2 log sd), whose bend adds twice the score.
    curvature = spread.by_spread + 2 * np.diag(spread.value * (inner < len(here.weights)))
    among[np.ix_(inner, inner)] = curvature * np.outer(per_unit, per_unit)

    has_axis = here.working.edf_squares[model.pairs[1]] >= ZERO_EDF_SQUARES
    outer = [*model.outer, *(len(here.weights) + np.flatnonzero(has_axis & ~model.is_inner_pair))]
    is_clear = here.working.edf > _NEAR_ZERO
    clear = inner[np.r_[is_clear, is_clear[model.pairs[1]]][inner]]
    scores = _scores(system) if outer else None
    for place in [*clear, *outer] if outer else []:
        step = _STEP / np.sqrt(expected[place])
        difference = (scores - _scores(_nudged(system, place, step))) / step
        cross[:, place], among[:, place] = np.split(difference, [width])
        among[place, inner] = among[inner, place]
    return cross, (among + among.T) / 2


def _penalised_loglike(here: Evaluation) -> float:
    beta = here.theta[: here.model.penalties.width]
    return here.posterior.loglike - here.outer_charge - float(beta @ here.dense_penalty @ beta) / 2


def _share_borne_out(here: Evaluation, j: int, information: float) -> float:
    """Check the linear model's information on a variance near zero, at the limit that it gives.

    With rare events the likelihood may fall much more slowly than it says, and about in proportion
    to the variance. The limit goes as one over the root of the information, so this share of the
    information puts it where the likelihood ratio reaches its critical value.
    """
    weights, working = here.weights.copy(), here.working
    total = working.edf[j] / working.edf_squares[j] / weights[j]  # the variance plus its noise
    df = max(2 * total**2 * information, 1.0)
    weights[j] = 1 / (1 / weights[j] + total * (df / special.chdtri(df, 1 - _ALPHA / 2) - 1))
    there = here.moved(here.theta, weights)
    for _ in range(_FOLLOWING_STEPS):
        step = NewtonSystem(there, weights).theta_step()
        if not (np.isfinite(step).all() and there.is_concave):
            return 1.0
        there = there.moved(there.theta + step, weights)
    ratio = 2 * (_penalised_loglike(here) - _penalised_loglike(there))
    reached = ratio / special.chdtri(1, _ALPHA)
    return max(max(reached, 0.0) ** 2, _LEAST_SEEN) if reached < 1 else 1.0


def variance_uncertainty(system: NewtonSystem) -> Uncertainty:
    """Invert the observed information on v, with the coefficients profiled out.

    With rare events it is far below that of a linear model, tr(E^2) / (2 variance^2), since a
    wider spread looks much like a higher intercept. That stands in only near zero, and for an
    inner term only as far as the likelihood bears it out.
    """
    here, model, first = system.here, system.here.model, system.here.model.penalties.smooths
    of_spreads = np.r_[2 * here.working.edf_squares, ShearScores.of(system, here.theta).information]
    information = of_spreads * _per_unit(system) ** 2
    cross, among = _information(system, information)
    paths = -solve_definite(system.likelihood_equations.by_beta, cross).T
    observed = among + paths @ cross

    seen = (here.working.edf > _NEAR_ZERO) & (np.arange(len(here.weights)) >= first)
    seen = np.r_[seen, seen[model.pairs[1]]]
    correlation, covariance = np.eye(len(seen)), inverse(observed[np.ix_(seen, seen)])
    if seen.any() and np.isfinite(covariance).all():
        least = _LEAST_SEEN * information[seen]
        information[seen] = np.maximum(1 / covariance.diagonal(), least)
        correlation[np.ix_(seen, seen)] = unit_diagonal(covariance)[0]
    for j in model.inner:
        if not (seen[j] or model.penalties.terms[j].held) and information[j] > 0:
            information[j] *= _share_borne_out(here, j, information[j])
    traces = (
        here.working.edf[first:],
        here.working.edf_squares[first:],
        here.working.restricted_shares(),
    )
    return Uncertainty(paths[first:], information[first:], correlation[first:, first:], *traces)
