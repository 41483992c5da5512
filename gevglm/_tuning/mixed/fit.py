"""Fit a model with random terms at one link.

Each update takes Newton's step in the coefficients and the inner effects' covariance, and a
scoring step in the weights of smooths and outer terms. Near the end Anderson's method mixes the
updates, since the Hessian is not exact.

The variances are always those of the likelihood's maximum. Fenchel-Young then solves its own
equations for the coefficients, given them. Solved together, the two sets can be nearly singular,
since with rare events a wider spread looks much like a higher intercept.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._links.losses import Estimator
from ..._solver.newton import Solution
from ..._solver.solve import Solver
from ..._solver.term_solution import Terms
from ..anderson import Anderson
from ..smoothness_df import smoothness_df
from ..working_model import LATE, VarianceScale, tolerance_after
from .accuracy import Accuracy
from .axes import on_principal_axes, towards_hidden_variance
from .evaluation import Evaluation
from .laplace_error import laplace_errors
from .model import MixedModel
from .newton import NewtonSystem
from .sandwich_parts import sandwich_parts
from .start import mended_start, starting_point
from .update import Update
from .variances import Uncertainty, variance_uncertainty

#: A fit takes about 6 updates, and one that goes through several rules about 30.
_MOST_UPDATES = 80
#: Within so many standard errors, updates are mixed and the rule's error is worth measuring.
_NEAR = 1.0
#: Within so many that error stays as it is, and within so many the equations count as solved.
_SAME_ERROR, _TOLERANCE = 0.1, 5e-4
#: After so many updates, too few nodes or the working Hessian may be what slows the search.
_PATIENCE, _STALLED = 5, 16
#: Updates that shrink by this factor are Newton's at its best, which mixing would only spoil.
_FAST = 0.1
#: Updates that shrink by this factor are not held back by the rule's error.
_QUICK = 0.25


def fit_mixed(
    solver: Solver, estimator: Estimator, like: Solution | None = None, short_panel: bool = False
) -> Solution:
    """Solve the equations of a model with random terms, starting from a fit `like` it."""
    model = MixedModel(solver.problem, estimator, short_panel)
    most = min(solver.maxiter, _MOST_UPDATES)
    if like is None or like.terms is None:
        start = starting_point(model.likelihood, solver)
    else:
        start = Evaluation.resumed(model.likelihood, like)
    run = _solved(mended_start(start, solver), most)
    run = run._replace(here=run.here.settled())
    uncertainty = variance_uncertainty(NewtonSystem(run.here, run.here.weights, exact=True))
    if model.convex is not None:
        own = _solved(replace(run.here, model=model), most, run.accuracy if run.converged else None)
        converged, updates = run.converged and own.converged, run.updates + own.updates
        run = own._replace(converged=converged, updates=updates)
    return _as_solution(run, uncertainty)


def fit_given_variances(
    solver: Solver, estimator: Estimator, maximum: Solution, like: Solution | None
) -> Solution:
    """Solve Fenchel-Young's equations, given the likelihood's `maximum` at the same link.

    The coefficients, the effects and the smooths' weights start from a Fenchel-Young fit `like` it.
    """
    model, given, start = MixedModel(solver.problem, estimator), maximum.terms, maximum
    assert given is not None
    smooths = model.penalties.smooths
    # Correlated effects lie along axes that the two fits need not share.
    if like is not None and like.terms is not None and given.groups.mixing is None:
        of_smooths = like.terms.weights[:smooths] / like.terms.dispersion
        weights = np.r_[of_smooths, given.weights[smooths:]]
        terms = replace(given, effects=like.terms.effects, weights=weights)
        start = replace(maximum, beta=like.beta, terms=terms)
    run = _solved(Evaluation.resumed(model, start), min(solver.maxiter, _MOST_UPDATES))
    return _as_solution(run, Uncertainty.of(given, smooths))


class _Run(NamedTuple):
    here: Evaluation
    accuracy: Accuracy
    converged: bool
    updates: int


def _solved(here: Evaluation, most: int, accuracy: Accuracy | None = None) -> _Run:
    """Iterate by ever finer rules, and then again from any start that may lead higher."""
    model, updates = here.model, 0
    may_turn = model.convex is None
    straightened = np.zeros(model.penalties.smooths, dtype=bool)
    while True:
        run = _iterate(here, updates, most, accuracy)
        here, updates, accuracy = run.here, run.updates, None
        if updates < most and run.accuracy.better_rule is not None:
            here = here.by_rule(run.accuracy.better_rule)
            continue
        if not (run.converged and updates < most):
            return run
        if may_turn and (turned := towards_hidden_variance(here)) is not None:
            here, may_turn = turned, False
            continue
        smooths = NewtonSystem(here, here.weights).smooths(here.theta)
        if not (doubtful := smooths.to_straighten(straightened)).any():
            return run
        # It stays a line if that is an optimum too.
        straightened |= doubtful
        weights = here.weights.copy()
        weights[np.flatnonzero(doubtful)] = 1 / VarianceScale(smooths).least[doubtful]
        step = NewtonSystem(here, weights).theta_step()
        here = here.moved(here.theta + step, weights)


def _iterate(here: Evaluation, done: int, most: int, accuracy: Accuracy | None) -> _Run:
    """Update by one rule, until the equations hold or the rule turns out too coarse.

    An `accuracy` that is given was measured nearby.
    """
    mixer, previous, total, origin = Anderson(), np.inf, done, here.mixing
    measured_at = np.inf if accuracy is None else _NEAR
    for total in range(done + 1, most + 1):
        updates = total - done
        update = Update(here, origin, exact=total > _PATIENCE, late=total > LATE)
        if not np.isfinite(distance := update.distance):
            break
        converged = distance < max(_TOLERANCE, tolerance_after(updates + done // 2 + 3))
        is_near, stalled = distance < _NEAR, not (converged or updates % _STALLED)
        # The line search must know from the start what rounding an end of the support does.
        is_first = accuracy is None and here.posterior.is_rounded
        # While updates shrink quickly the rule is good enough, and one measure at the end will do.
        is_due = is_near and not _SAME_ERROR < distance < _QUICK * previous
        is_stale = measured_at > _SAME_ERROR if converged else is_due and measured_at > _NEAR
        is_stale = is_stale and not (accuracy and accuracy.is_negligible_at(here))
        if is_first or is_stale or stalled:
            accuracy, measured_at = Accuracy.of(here, stalled and is_near), distance
            if accuracy.better_rule is not None and (is_near or stalled or accuracy.is_hopeless):
                return _Run(here, accuracy, False, total)
        if accuracy is not None and (converged or (stalled and updates > _STALLED and not is_near)):
            return _Run(here, accuracy, converged, total)

        if not (update.regular and is_near) or distance < _FAST * previous:
            mixer = Anderson()
        noise = Accuracy.TOLERANCE if accuracy is None else accuracy.noise
        mixed = mixer.next(update.point, update.target, update.metric)
        if (there := update.advance(mixed, noise)) is None:
            return _Run(here, Accuracy.of(here, stalled=True), False, total)
        here, previous = there if there.model.convex else on_principal_axes(there), distance
        if here is not there:
            mixer, origin = Anderson(), here.mixing
    return _Run(here, Accuracy.of(here), False, total)


def _as_solution(run: _Run, uncertainty: Uncertainty) -> Solution:
    """Report l + (the finer rule's correction) + (Laplace's measured error) - `outer_charge`."""
    here, accuracy, converged, updates = run
    model, working, theta = here.model, here.working, here.theta
    width, shift = model.penalties.width, model.problem.layout.level_shift
    system = NewtonSystem(here, here.weights)
    smooths, loglike = system.smooths(theta), here.posterior.loglike + accuracy.correction
    missed = laplace_errors(here)[model.penalties.smooths :]
    loglike += missed.sum() - here.outer_charge
    edf = np.r_[smooths.edf, uncertainty.edf]
    squares = np.r_[smooths.edf_squares, uncertainty.edf_squares]
    # `Terms` is on the scale of the estimator's own loss, as its rows' information is.
    phi = here.derivatives.dispersion
    terms = Terms(
        groups=here.groups,
        effects=theta[width:] - shift(theta[:width]),  # back to the design's own columns
        weights=phi * here.weights,
        edf=edf,
        edf_squares=squares,
        dispersion=phi,
        level_dispersion=np.full(len(theta) - width, phi),
        information=working.hessian.levels * phi,
        projection=working.hessian.projection + shift(np.eye(width)),
        correction=phi * here.panel_bias.slopes,
        marginal=smooths.smooths_charge() - loglike,
        variance_paths=uncertainty.paths,
        variance_information=uncertainty.information,
        variance_correlation=uncertainty.correlation,
        restricted_shares=uncertainty.restricted_shares,
        smooths_charge=smooths.smooths_charge(),
        smoothness_df=smoothness_df(smooths),
        column_edf=smooths.column_edf,
        nodes=here.rule.count,
        integration_error=accuracy.error,
        laplace_errors=missed,
        sandwich_parts=sandwich_parts(here) if model.convex is None else None,
    )
    return Solution(theta[:width], terms.marginal, converged, updates, terms=terms)
