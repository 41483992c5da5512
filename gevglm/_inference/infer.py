"""The steps that make a `Fit`: an estimate that explains its failure, and its covariance."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._common.errors import DataError, SeparationError
from .._common.threads import numerics
from .._common.words import listing
from .._data.sample import About, Part, Sample
from .._links.losses import LikelihoodRows
from .._solver.blocks import Rows, Sums
from .._solver.problem import Problem
from .._solver.separation import Separation
from .._tuning.estimate import CompleteSeparation, Estimate, estimate
from .._tuning.settings import Settings
from .._tuning.shape_equation import shape_influence
from .._tuning.shape_search import ShapeSearch
from .covariances.choice import CovarianceChoice
from .covariances.sandwich import Recipe, Sandwich, sandwich
from .fit import Fit, Workings, effective_rank


def separating_terms(about: About, separation: Separation) -> str:
    size = np.abs(separation.direction) * separation.basis.scale
    design = about.design
    involved = [
        (size[columns].max(initial=0), term.name)
        for term, columns in zip(design.terms, design.term_columns, strict=True)
        if term.factors
    ]
    return listing(name for s, name in sorted(involved, reverse=True) if s > 1e-6 * size.max())


def explained_estimate(
    about: About, rows: Rows, settings: Settings
) -> tuple[Estimate, ShapeSearch | None]:
    try:
        with numerics():
            return estimate(rows, settings)
    except CompleteSeparation as error:
        raise SeparationError(
            f"Events are completely separated from non-events by "
            f"{separating_terms(about, error.separation) or 'the design'}, so no coefficient "
            "has a finite estimate. Fit with bias_reduction=True, or leave out a term that "
            "gives the outcome away."
        ) from None


def pearson(sample: Sample, found: Estimate, free_shape: bool) -> tuple[float, float, float]:
    """Return the dispersion, its degrees of freedom, and the number of rows behind it.

    It is the sum of n (y - p)^2 / (p (1 - p)) over the rows less the parameters, where a row of n
    trials counts once. Rows beyond an end of the link's support have no variance, and no part.
    """

    def sums(part: Part, variables: Any) -> Sums:
        risk, t = found.probability(part), found.predictor(part)
        squares = np.where(risk * (1 - risk) > 0, (part.y - risk) ** 2 / (risk * (1 - risk)), 0.0)
        copies = part.copies
        lower, upper = found.distribution.support
        return squares @ part.weights, copies.sum(), copies @ ((t <= lower) | (t >= upper))

    total, rows, beyond = sample.sum(sums)
    df = float(rows - beyond - effective_rank(found) - free_shape)
    return float(total / df) if df > 0 else np.nan, df, float(rows)


def covariance_of(
    problem: Problem, found: Estimate, settings: Settings, recipe: Recipe, joint: bool
) -> Sandwich:
    """Return the covariance of a fit at any link, and jointly with the shape's if asked."""
    estimator, solution = settings.estimator(found.distribution), found.solution
    if solution.terms is not None and len(solution.terms.weights):
        recipe = replace(recipe, expected_information=True)  # on which the penalties were chosen
    expected = recipe.expected_information or recipe.method.model_based
    problem = problem.at(solution, None if expected else estimator)
    shape = shape_influence(problem, estimator, solution.beta) if joint else None
    separated = found.finite_separation if settings.bias_reduction else None
    covariance = sandwich(problem, estimator, solution.beta, recipe, shape, separated)
    if (
        np.isnan(covariance.given_shape).any()
        and not expected
        and isinstance(estimator, LikelihoodRows)
    ):
        steadier = replace(recipe, expected_information=True)
        return replace(covariance_of(problem, found, settings, steadier, joint), fell_back=True)
    return covariance


def infer(
    sample: Sample,
    rows: Rows,
    settings: Settings,
    found: Estimate,
    choice: CovarianceChoice,
    use_t: bool,
    search: ShapeSearch | None = None,
) -> Fit:
    """Give an estimate its covariance."""
    unsolved = settings.problem(rows, found.layout, found.ridge)
    problem = unsolved.at(found.solution)
    if settings.bias_reduction and found.layout.absorbed and "information" not in choice.keywords:
        # A level's effect is fitted to its few events, which overstates the observed information.
        choice = replace(choice, recipe=replace(choice.recipe, expected_information=True))
    method, joint, df = choice.recipe.method, settings.distribution is None, None
    if method.dispersed:
        at = problem, settings.estimator(found.distribution), found.solution.beta
        dispersion, df, _ = pearson(sample, found, joint and not shape_influence(*at).flat)
        if not dispersion > 0:
            raise DataError(
                "cov_type='quasi' needs more rows than parameters: a model that fits every row "
                "exactly leaves nothing to measure the dispersion by."
            )
        choice = replace(choice, recipe=replace(choice.recipe, dispersion=dispersion))
    covariance = covariance_of(problem, found, settings, choice.recipe, joint)
    covariance = covariance if df is None else replace(covariance, df=df)
    use_t = use_t or method.uses_t or choice.keywords.get("df_correction") == "effective"
    fit = Fit(sample.about, settings, found, choice, use_t, sample, covariance)
    fit.work = Workings(rows, unsolved, problem, search)
    return fit
