"""The efficient score for the shape, with the random effects integrated out.

The shape is one more column, k(t) = (dF/dxi) / f. Its score is regressed on those of the design's
columns and of t itself, which stands for rescaling every variance and smooth together. As in
Neyman's C(alpha) test, any consistent estimate then serves, and so Fenchel-Young's does.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._common.arrays import Array, pseudo_inverse
from ..._links.distributions import Distribution
from ..._links.losses import LikelihoodRows
from ..._rows.blocks import Block, Sums
from ..._solver.newton import Solution
from ..._solver.problem import Problem
from .derivatives import RowMoments
from .evaluation import Evaluation
from .integrand import Piece
from .louis import Columns, louis
from .model import MixedModel

#: The shape is not identified if the fit can undo all but this share of the information on it.
FLAT = 1e-10


@dataclass(frozen=True)
class MixedInfluence:
    #: The efficient score, and its variance if the model is right.
    score: float
    slope: float
    flat: bool
    #: The weights of the columns of `shape_columns` in that score.
    combination: Array
    #: For a test: `slope`, with a margin for its own error.
    variance: float = np.nan


def _scale_and_shift(link: Distribution, piece: Piece) -> Array:
    t, offset = piece.inside, piece.block.offset
    shift = link.shape_shift(t.ravel()).reshape(t.shape)
    return np.array([piece.t - (0.0 if offset is None else offset), shift])


def evaluated(problem: Problem, link: Distribution, solution: Solution) -> Evaluation:
    """Return the likelihood's evaluation at any estimator's solution."""
    return Evaluation.resumed(MixedModel(problem, LikelihoodRows(link)), solution)


def shape_columns(here: Evaluation) -> Columns:
    """Return the design's columns, t and k."""
    return _with_functions(here, partial(_scale_and_shift, here.posterior.integrand.link), 2)


def _with_functions(here: Evaluation, functions: Callable[[Piece], Array], count: int) -> Columns:
    """Return the design's columns, and after them some that may vary over the nodes."""
    integrand, shares = here.posterior.integrand, here.posterior.shares

    def sums(block: Block) -> Sums:
        by_row = np.empty((count, len(block.y)))
        for rows, piece in integrand.pieces(block):
            row = RowMoments.of(piece, shares)
            means = [row.mean(values) for values in functions(piece)]
            by_row[:, rows] = row.weight(piece.likelihood) * means
        return (np.column_stack([integrand.groups.level_total(block, own) for own in by_row]),)

    further = here.working.hessian.levels.solve(here.model.problem.rows.sum(sums)[0])
    projection = np.hstack([here.columns.projection, further])
    return replace(here.columns, projection=projection, functions=functions)


def _scores_and_information(
    problem: Problem, here: Evaluation, columns: Columns
) -> tuple[Array, tuple[Array, Array]]:
    """Return the columns' scores, and their information by curvature and by groups' squares."""
    model, width = here.model, problem.layout.width
    found = louis(problem.rows, here.posterior, columns)
    prior = here.prior_information(columns.projection, model.outer)
    prior[:width, :width] += here.dense_penalty
    scores = found.total + here.prior_scores(model.outer) @ columns.projection
    scores[:width] -= here.dense_penalty @ here.theta[:width]
    return scores, (found.derivative + prior, found.squares + prior)


def mixed_influence(problem: Problem, link: Distribution, solution: Solution) -> MixedInfluence:
    """Return Neyman's C(alpha) score a'U and its variance a'I a.

    U holds the scores of x, t and k, and I is their information. The `combination` a is 1 for k,
    and minus the coefficients of k's regression on the others.
    """
    here = evaluated(problem, link, solution)
    scores, both = _scores_and_information(problem, here, shape_columns(here))
    if not np.isfinite(both).all():
        return MixedInfluence(np.nan, np.nan, False, scores * np.nan)
    # The curvature is noisy in small groups, and the squares in few. Their mean gives the
    # regression. Either is too low just when the test would reject, so the larger variance counts.
    mean = np.mean(both, axis=0)
    combination = np.r_[-pseudo_inverse(mean[:-1, :-1], 1e-12) @ mean[:-1, -1], 1.0]
    smaller, slope = sorted(float(combination @ own @ combination) for own in both)
    # With few events the curvature may even be negative, which shows how noisy both are. With few
    # groups, the coefficients use up a share of them, and the scale one more. Without these two
    # margins a 5% test rejected 8 and 10% of the time.
    variance = slope + max(-smaller, 0.0) / 2
    if here.groups.inner:
        assert solution.terms is not None
        groups, first = len(here.posterior.loglikes), here.model.penalties.smooths
        share = solution.terms.shares_left[np.subtract(here.model.inner, first)].min()
        variance *= groups / max(share * groups - 1, 1)
    flat = bool(slope <= FLAT * abs(mean[-1, -1]))
    return MixedInfluence(float(scores @ combination), slope, flat, combination, variance)


def _with_group_column(link: Distribution, by_group: Array, piece: Piece) -> Array:
    column = np.broadcast_to(piece.of_rows(by_group), piece.t.shape)
    return np.concatenate([_scale_and_shift(link, piece), [column]])


def inflation_by_omitted(
    problem: Problem, link: Distribution, solution: Solution, by_group: Array
) -> float:
    """Return the shape's mean squared error over its variance, if a column may be missing.

    The column has one value for each inner group. Let r be the correlation of its score with the
    shape's, once the coefficients and the scale are profiled out, and z its score statistic. Adding
    it would move the shape by z r / sqrt(1 - r^2) standard errors, as for any omitted variable. If
    it is not needed, z^2 has a mean of 1. So this returns 1 + max(z^2, 1) r^2 / (1 - r^2).
    """
    here = evaluated(problem, link, solution)
    columns = _with_functions(here, partial(_with_group_column, link, by_group), 3)
    scores, (_, information) = _scores_and_information(problem, here, columns)
    if not np.isfinite(information).all():
        return 1.0
    regression = pseudo_inverse(information[:-2, :-2], 1e-12) @ information[:-2, -2:]
    profiled = information[-2:, -2:] - information[-2:, :-2] @ regression
    if (profiled.diagonal() <= FLAT * information.diagonal()[-2:]).any():
        return 1.0  # the model has that column already, or no shape to move
    errors = np.sqrt(profiled.diagonal())
    of_shape, of_column = (scores[-2:] - scores[:-2] @ regression) / errors
    r = profiled[0, 1] / errors.prod()
    unexplained = max(1 - r**2, FLAT)
    z_squared = (of_column - r * of_shape) ** 2 / unexplained
    return float(1 + max(z_squared, 1.0) * r**2 / unexplained)
