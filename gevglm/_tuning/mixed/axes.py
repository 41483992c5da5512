"""Correlated effects, as independent ones along axes that the fit moves.

A correlated term has the covariance M D M' (see `_solver/correlated.py`). A *shear* g_jk, for j
after k, adds g_jk times axis j to axis k: M becomes M (I + G). With the variances D, the shears
span every covariance nearby. Between two inner effects the shear is one of the spreads, and takes
Newton's step with them. Any other takes a step of Fisher scoring here, as outer variances do.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._common.arrays import Array
from ..._solver.correlated import level_blocks, recombined
from ..._solver.term_solution import ZERO_EDF_SQUARES
from .evaluation import Evaluation
from .newton import NewtonSystem

#: The axes are chosen again once a later one has so many times the sd of an earlier one, or the
#: longest direction among them is so many times the shortest. Shears then stay well conditioned.
_DISORDER, _SLANT = 2.0, 3.0


def _term_scores(system: NewtonSystem, theta: Array, term: list[int]) -> tuple[Array, Array]:
    """Return the score S of a correlated term's covariance, and its levels' smoothers E.

    In units of the present sds, let u be a level's effects, E = I - Var(u | y), and m the move in u
    that Laplace's determinant asks for. Then S = sum of u u' + u m' + m u' - E over the levels,
    and a change H in the covariance adds tr(S H) / 2 to the log-likelihood.
    """
    here, model = system.here, system.here.model
    roots = np.sqrt(here.weights[model.terms_of(term)])
    places = [model.penalties.terms[j].places for j in model.terms_of(term)]
    u = np.column_stack([theta[own] for own in places]) * roots
    m = np.column_stack([system.laplace_move[own] for own in places]) * roots
    variances = level_blocks(model.groups, here.working.random_levels.inverse_parts, term)
    smoothers = np.eye(len(term)) - variances * np.outer(roots, roots)
    return u.T @ u + u.T @ m + m.T @ u - smoothers.sum(axis=0), smoothers


@dataclass(frozen=True, eq=False)
class ShearScores:
    """By pair of correlated effects: the equations of e_jk = g_jk sd_k / sd_j.

    Its score is S_jk, and its expected information is the sum of E_jj E_kk + E_jk^2. A shear also
    widens effect j by e^2, so a variance that is pressed against zero adds -S_jj to that.
    """

    here: Evaluation
    value: Array
    information: Array

    @classmethod
    def of(cls, system: NewtonSystem, theta: Array) -> "ShearScores":
        groups = system.here.model.groups
        value, information = np.zeros((2, len(groups.pairs)))
        for term in groups.correlated_terms:
            score, smoothers = _term_scores(system, theta, term)
            for j, k in zip(*np.tril_indices(len(term), -1), strict=True):
                place = groups.pairs.index((term[j], term[k]))
                expected = smoothers[:, j, j] @ smoothers[:, k, k] + np.sum(smoothers[:, j, k] ** 2)
                value[place] = score[j, k]
                information[place] = max(expected + max(-score[j, j], 0.0), 1e-300)
        return cls(system.here, value, information)

    @cached_property
    def outer_step(self) -> Array:
        """The scoring step in each g that has an outer effect. An axis of no length stays."""
        here, model = self.here, self.here.model
        moves = here.working.edf_squares[model.pairs[1]] >= ZERO_EDF_SQUARES
        step = np.clip(self.value / self.information * here.sd_ratios, -1, 1)
        return np.where(moves & ~model.is_inner_pair, step, 0.0)


def shear_pull(here: Evaluation, shears: Array) -> Array:
    """Return what shears G add to the gradient in theta: G'Z's - [X Z]'diag(c) Z G b."""
    groups, width = here.model.groups, here.model.penalties.width
    likelihood, matrix = here.derivatives.likelihood, here.model.shear_matrix(shears)
    moved = np.r_[np.zeros(width), recombined(groups, matrix, here.theta[width:])]
    direct = np.r_[np.zeros(width), recombined(groups, matrix.T, likelihood.value[width:])]
    return np.asarray(direct - likelihood.information @ moved)


def on_principal_axes(here: Evaluation) -> Evaluation:
    """Return the same model on its covariances' principal axes, the longest first, if need be."""
    model, mixing, weights = here.model, here.mixing.copy(), here.weights.copy()
    for term in model.groups.correlated_terms:
        block, places = np.ix_(term, term), model.terms_of(term)
        axes = np.linalg.solve(model.standard_mixing[block], mixing[block])
        root = axes / np.sqrt(weights[places])
        lengths = np.linalg.norm(root, axis=0)
        is_disordered = np.any(lengths > _DISORDER * np.minimum.accumulate(lengths))
        # Among variances of zero the order means nothing.
        if here.working.edf_squares[places].max() < ZERO_EDF_SQUARES:
            continue
        if is_disordered or np.linalg.cond(axes) > _SLANT:
            directions, sds, _ = np.linalg.svd(root)
            mixing[block], weights[places] = model.standard_mixing[block] @ directions, sds**-2.0
    return here if np.array_equal(mixing, here.mixing) else here.on_axes(mixing, weights)


def towards_hidden_variance(here: Evaluation) -> Evaluation | None:
    """Turn axes without variance towards a direction between them that asks for some, if any does.

    Zero is a maximum only if the score S is negative in every direction that has no variance.
    """
    model, mixing = here.model, here.mixing.copy()
    for term in model.groups.correlated_terms:
        places = model.terms_of(term)
        zeros = np.flatnonzero(here.working.edf_squares[places] < ZERO_EDF_SQUARES)
        if len(zeros) < 2:
            continue
        roots = np.sqrt(here.weights[places])
        score = _term_scores(NewtonSystem(here, here.weights), here.theta, term)[0]
        sizes, directions = np.linalg.eigh((score * np.outer(roots, roots))[np.ix_(zeros, zeros)])
        if sizes[-1] > 0:
            columns = np.array(term)[zeros]
            mixing[:, columns] = mixing[:, columns] @ directions[:, ::-1]
    return None if np.array_equal(mixing, here.mixing) else here.on_axes(mixing, here.weights)
