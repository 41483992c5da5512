"""Starting values for a model with random terms, from the joint mode of the convex loss."""

from dataclasses import replace

import numpy as np

from ..._common.arrays import Array
from ..._links.losses import FenchelYoungRows, log_loss
from ..._rows.blocks import Block, Sums
from ..._solver.correlated import level_blocks
from ..._solver.solve import Solver
from ..expected import Expected
from ..smooths import FLEXIBLE, working_model
from ..working_model import VarianceScale
from .evaluation import Evaluation
from .model import MixedModel
from .nodes import COUNTS, GaussHermite, Rule
from .update import Update

#: The first guess at a standard deviation, in log-odds.
_FIRST_SD = 0.7
#: Each round may take a standard deviation to three times what it was.
_ROUNDS, _MOST_GROWTH = 2, 3.0
#: An outcome with this loss has a chance of 2 in a billion.
_HOPELESS_LOSS = 20.0
#: By then a standard deviation is under a thousandth of what it was.
_MOST_NARROWINGS = 7
#: From so many rows it is the nodes that cost. The rough rule has a third of them, and about this
#: error in each group.
_MANY_ROWS, _ROUGH_RULE, _ROUGH_ERROR = 10_000, GaussHermite(5, 2), 1e-3
#: After an update of so many standard errors, what is left is about as large as that rule's bias.
_ROUGHLY_THERE, _MOST_ROUGH_UPDATES = 1.5, 5
#: The variances of expectation propagation may be off by this share at a start.
_ROUGHLY = 0.05


def starting_point(model: MixedModel, solver: Solver) -> Evaluation:
    """Take a few steps of penalised quasi-likelihood, which need no nodes.

    That does well for large groups. It takes the spread of small ones far too low, so a variance
    stays at the first guess unless a single level could show that it is less.
    """
    problem, terms = model.problem, model.penalties.terms
    convex = FenchelYoungRows(model.estimator.distribution)
    random, held = np.array([(term.random, term.held) for term in terms]).T
    squares = np.array([(own.sum(), own.max()) for own in model.squared_loadings]).T
    guessed = squares[0] / problem.rows.totals.weight / (_FIRST_SD * model.unit) ** 2
    informed = squares[1] * model.typical_information
    heaviest = np.where(random, np.maximum(guessed, informed), np.inf)

    # The convex loss is the log-likelihood times about `unit`, and so are its weights.
    weights = np.where(held, model.heaviest, np.where(random, guessed, FLEXIBLE * informed))
    weighted = replace(solver, problem=problem.weighted(weights * model.unit))
    theta = weighted.cold_start(convex.distribution)
    for _ in range(_ROUNDS):
        weighted = replace(solver, problem=problem.weighted(weights * model.unit))
        theta = weighted.rough(problem.rows, convex, theta).beta
        expected = Expected.at(problem, convex, theta)._replace(dispersion=model.unit)
        working = working_model(problem, expected, theta, weights * model.unit)
        scale = VarianceScale(working)
        asked = scale.scoring_step()
        if np.isfinite(asked).all():
            chosen = np.minimum(scale.weights(asked, asked) / model.unit, heaviest)
            chosen = np.where(random, np.maximum(chosen, weights / _MOST_GROWTH**2), chosen)
            weights = np.where(held, weights, chosen)
            working = working.under(weights * model.unit)
        theta = working.theta
    blocks = level_blocks(model.groups, working.information.levels.parts, model.groups.inner)
    blocks, rule = blocks / model.unit, Rule(COUNTS[0], len(model.inner))
    if rule.dimensions < 2 or problem.rows.totals.rows < _MANY_ROWS:
        levels = working.hessian.levels * (1 / model.unit)
        return Evaluation.near(model, theta, weights, blocks, rule, levels=levels)
    return _advanced(Evaluation.near(model, theta, weights, blocks, _ROUGH_RULE)).by_rule(rule)


def _advanced(here: Evaluation) -> Evaluation:
    """Take the first, long updates of a double integral, which need only a rough rule."""
    for _ in range(_MOST_ROUGH_UPDATES):
        update = Update(here, here.mixing, exact=False, late=False)
        noise = _ROUGH_ERROR * len(here.posterior.loglikes)
        if (
            not np.isfinite(update.distance)
            or (there := update.advance(update.target, noise)) is None
        ):
            break
        here = there
        if update.distance < _ROUGHLY_THERE:
            break
    return here


def mended_start(here: Evaluation, solver: Solver) -> Evaluation:
    """Return a start from which Laplace's method can proceed, with narrower terms if need be."""
    here = _within_support(here, solver).settled(_ROUGHLY)
    for _ in range(_MOST_NARROWINGS):
        if here.is_concave:
            break
        weights = here.weights.copy()
        weights[here.model.outer] *= _MOST_GROWTH**2
        here = _at_joint_mode(here, weights, solver)
    return here


def _within_support(here: Evaluation, solver: Solver) -> Evaluation:
    """Leave a point at which some outcome is as good as impossible.

    Quadrature finds some node at which every outcome is possible, but expectation propagation
    holds each row to the mean of its predictor.
    """
    groups, link, theta = here.groups, here.model.estimator.distribution, here.theta

    def hopeless(block: Block) -> Sums:
        return (np.sum(log_loss(link, groups.predictor(block, theta), block)[0] > _HOPELESS_LOSS),)

    if groups.linked and here.posterior.is_rounded and here.model.problem.rows.sum(hopeless)[0]:
        return _at_joint_mode(here, here.weights, solver)
    return here


def _at_joint_mode(here: Evaluation, weights: Array, solver: Solver) -> Evaluation:
    """Evaluate where the penalised likelihood is highest, with nothing integrated out."""
    problem = here.model.problem
    if here.groups.pairs:
        problem = replace(problem, layout=replace(problem.layout, groups=here.groups))
    weighted = replace(solver, problem=problem.weighted(weights))
    theta = weighted.rough(problem.rows, here.model.estimator, here.theta).beta
    return here.tried(theta, weights).settled(_ROUGHLY)
