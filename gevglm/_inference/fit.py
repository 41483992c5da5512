"""One fitted model, with its covariance. Everything else about it is worked out on demand."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np
from scipy import stats

from .._common.arguments import checked_alpha
from .._common.arrays import Array, quadratic_forms
from .._common.errors import DataError, SeparationError
from .._common.findings import Finding
from .._common.threads import numerics
from .._common.words import listing
from .._data.sample import About, MemorySample, Sample
from .._links.distributions import Distribution, Logistic, shape_of
from .._links.losses import Estimator, estimator_for
from .._solver.blocks import Block, Rows, Sums
from .._solver.problem import Problem
from .._solver.separation import Separation
from .._tuning.estimate import CompleteSeparation, Estimate, Settings, estimate
from .._tuning.shape_equation import ShapeInfluence, shape_influence
from .._tuning.shape_search import ShapeSearch
from .covariance import Sandwich, effective_units, importance, sandwich, shape_variances
from .covariance_choice import CovarianceChoice
from .shape_test import ShapeTest

Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(key: str) -> Callable[[Function], Function]:
    """Keep a function of a fit with the fit, so that it is saved and outlives the rows.

    The key is part of the saved format.
    """

    def decorate(function: Function) -> Function:
        @wraps(function)
        def recall(fit: "Fit", *arguments: Any) -> Any:
            entry = (key, *arguments)
            if entry not in fit.known:
                with numerics():
                    fit.known[entry] = function(fit, *arguments)
            return fit.known[entry]

        return cast(Function, recall)

    return decorate


@dataclass(eq=False)
class Fit:
    about: About
    settings: Settings
    estimate: Estimate
    choice: CovarianceChoice
    use_t: bool
    sample: Sample | None
    sandwich: Sandwich
    findings: tuple[Finding, ...] = ()
    known: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    def data(self, purpose: str = "This") -> Sample:
        if self.sample is None:
            raise DataError(f"{purpose} needs the rows, which were removed from these results.")
        return self.sample

    def progress(self, label: str) -> AbstractContextManager[object]:
        return nullcontext() if self.sample is None else self.sample.progress(label)

    def in_memory(self, purpose: str) -> MemorySample:
        return self.data(purpose).in_memory(purpose)

    @cached_property
    def rows(self) -> Rows:
        return self.data().rows(self.choice.cells)

    @cached_property
    def _problem(self) -> Problem:
        return self.settings.problem(self.rows, self.estimate.layout, self.estimate.ridge)

    @property
    def problem(self) -> Problem:
        self.data().check_unchanged()
        return self._problem

    @cached_property
    def search(self) -> ShapeSearch | None:
        """The search that chose the shape; run again if it was not kept."""
        with numerics():
            return estimate(self.problem.source, self.settings)[1]

    @cached_property
    def shape_test(self) -> ShapeTest | None:
        """The test behind the intervals; None if the data say nothing about the shape."""
        search = self.search
        if search is None or self.xi is None:
            return None
        with numerics():
            best = search.estimate() if self.settings.xi_criterion else self.xi
            problem = replace(search.solver.problem, source=self.problem.source)
            # For dependent rows the test takes the design effect at each shape.
            effect = 1.0 if self.choice.dependent else self.design_effect
            test = ShapeTest(search, problem, self.choice.recipe, best, effect)
            return None if test.flat else test

    @property
    def distribution(self) -> Distribution:
        return self.estimate.distribution

    @property
    def beta(self) -> Array:
        """The coefficients in the working basis."""
        return self.estimate.solution.beta

    @property
    def estimator(self) -> Estimator:
        return estimator_for(self.distribution, self.settings.likelihood)

    @property
    def is_logit(self) -> bool:
        return isinstance(self.distribution, Logistic)

    @property
    def shape_estimated(self) -> bool:
        return self.settings.distribution is None

    @property
    def xi(self) -> float | None:
        shape = shape_of(self.distribution)
        return None if shape is None else shape[0]

    @property
    def label(self) -> str:
        """The estimator's short name, as in "GEV-FY"."""
        link = self.distribution.name
        if self.is_logit:
            return "Firth logit" if self.settings.bias_reduction else "Logit"
        link = link if "(" in link else link[0].upper() + link[1:]
        return f"{link}-{'MLE' if self.settings.likelihood else 'FY'}"

    @property
    def rank(self) -> int:
        return len(self.estimate.layout.full_basis.kept)

    @property
    def parameters(self) -> int:
        return self.rank + self.shape_estimated

    @cached_property
    def influence(self) -> ShapeInfluence | None:
        """How the rows move an estimated shape; None if it is fixed or not identified."""
        if not self.shape_estimated:
            return None
        with numerics():
            influence = shape_influence(self._problem, self.estimator, self.beta)
        return None if influence.flat else influence

    def sandwich_at(self, estimator: Estimator, beta: Array) -> Sandwich:
        return _sandwich(self._problem, self.settings, self.estimate, self.choice, estimator, beta)

    @property
    @remembered("design effect")
    def design_effect(self) -> float:
        """How much dependence and sampling weights inflate the variance of the shape's score."""
        recipe = self.choice.recipe
        if (self.choice.cells is None and not self.about.weighted) or not self.influence:
            return 1.0
        found = shape_variances(self.problem, self.estimator, self.beta, recipe, self.influence)
        return found.design_effect

    def in_design_columns(self, covariance: Array) -> Array:
        """Map a covariance out of the working basis; a last row for the shape stays last."""
        layout = self.estimate.layout
        extra = len(covariance) - layout.width
        matrix = np.pad(layout.basis.matrix, (0, extra))
        matrix[len(layout.estimable) :, layout.width :] = 1.0
        known = np.r_[layout.estimable, np.ones(extra, dtype=bool)]
        return np.where(np.outer(known, known), matrix @ covariance @ matrix.T, np.nan)

    @cached_property
    def covariance(self) -> Array:
        return self.in_design_columns(self.sandwich.given_shape)

    @property
    def errors(self) -> Array:
        return square_root(self.covariance.diagonal())

    def delta_error(self, gradients: Array) -> Array:
        """Standard errors from rows of derivatives in the working basis and, last, the shape."""
        joint = self.sandwich.joint
        if joint is None:
            return square_root(quadratic_forms(gradients[:, :-1], self.sandwich.given_shape))
        return square_root(quadratic_forms(gradients, joint))

    @property
    @remembered("effective units")
    def effective_units(self) -> float:
        return effective_units(self.problem, self.estimator, self.beta, self.choice.recipe)

    @property
    def df_inference(self) -> float:
        units, correction = self.sandwich.units, self.choice.keywords.get("df_correction", True)
        if units and correction == "effective":
            return min(min(units) - 1, self.effective_units)
        if units and correction:
            return min(units) - 1
        return self.about.count - self.rank

    def quantile(self, alpha: float) -> float:
        tail = checked_alpha(alpha) / 2
        return float(stats.t.isf(tail, self.df_inference) if self.use_t else stats.norm.isf(tail))

    def limits(self, alpha: float) -> Array:
        """Return Wald limits given the shape."""
        reach = self.quantile(alpha) * self.errors
        return self.estimate.coefficients[:, None] + np.outer(reach, [-1, 1])

    @property
    def z(self) -> Array:
        with np.errstate(all="ignore"):
            return self.estimate.coefficients / self.errors

    def pvalue(self, z: Any) -> Any:
        return 2 * (stats.t.sf(abs(z), self.df_inference) if self.use_t else stats.norm.sf(abs(z)))


def infer(
    sample: Sample,
    rows: Rows,
    settings: Settings,
    found: Estimate,
    choice: CovarianceChoice,
    use_t: bool,
) -> Fit:
    """Give an estimate its covariance."""
    problem, beta = settings.problem(rows, found.layout, found.ridge), found.solution.beta
    estimator, influence = estimator_for(found.distribution, settings.likelihood), None
    if settings.distribution is None:
        influence = shape_influence(problem, estimator, beta)
    covariance = _sandwich(problem, settings, found, choice, estimator, beta, influence)
    use_t = use_t or choice.keywords.get("df_correction") == "effective"
    fit = Fit(sample.about, settings, found, choice, use_t, sample, covariance)
    fit.rows, fit._problem = rows, problem
    fit.influence = None if influence is None or influence.flat else influence
    return fit


def _sandwich(
    problem: Problem,
    settings: Settings,
    found: Estimate,
    choice: CovarianceChoice,
    estimator: Estimator,
    beta: Array,
    shape: ShapeInfluence | None = None,
) -> Sandwich:
    recipe, extra = choice.recipe, None
    if found.tamed is not None and settings.bias_reduction and recipe.kind != "nonrobust":
        extra = _separated_meat(problem, found.tamed, estimator, beta)
    return sandwich(problem, estimator, beta, recipe, shape, extra)


def square_root(variance: Array) -> Array:
    """Return NaN, without a warning, where a variance is negative."""
    return np.sqrt(np.where(variance >= 0, variance, np.nan))


def _separated_meat(
    problem: Problem, separation: Separation, estimator: Estimator, beta: Array
) -> Array:
    """Separated rows have residuals near zero, so their variance must come from the model."""
    basis = problem.layout.basis

    def sums(block: Block) -> Sums:
        block = block.take(separation.side(block.x) != 0)
        block = block.replace(x=basis.apply(block.x))
        variance = estimator.score(block.predictor(beta), block).variance
        return (block.gram(importance(block, block.weighted(variance))),)

    return problem.source.sum(sums)[0]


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
