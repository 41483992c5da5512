"""Each derivative of the mixed model, against differences of what it differentiates."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from brute_force import differences, grouped
from numpy.testing import assert_allclose

from gevglm import FenchelYoung, MaximumLikelihood
from gevglm._links.distributions import GEV
from gevglm._links.losses import LikelihoodRows
from gevglm._tuning.mixed.evaluation import Evaluation
from gevglm._tuning.mixed.louis import louis
from gevglm._tuning.mixed.model import MixedModel
from gevglm._tuning.mixed.newton import NewtonSystem
from gevglm._tuning.mixed.nodes import COUNTS, Rule
from gevglm._tuning.mixed.shape import mixed_influence, shape_columns

DATA = grouped(48, 5, -1.0, 1.3, outer=1.0, slope_sd=0.8)
DATA = DATA.assign(effort=1 + DATA.other / 4, half=DATA.g // 24)
ONE, SLOPE, NESTED, CROSSED = "(1 | g)", "(x || g)", "(1 | top / g)", "(1 | g) + (1 | other)"
pytestmark = pytest.mark.filterwarnings("ignore::gevglm.GevglmWarning")


def evaluation(terms, xi=0.15, model=MaximumLikelihood, **keywords):
    """Return a model's evaluation, by a fine rule, at a point that is no optimum."""
    fit = model.from_formula(f"y ~ x + {terms}", DATA, xi=xi, **keywords).fit()._fit
    here = Evaluation.resumed(MixedModel(fit.cache.unsolved, fit.estimator), fit.estimate.solution)
    theta = here.theta + 0.05 * np.cos(np.arange(len(here.theta)))
    here = here.moved(theta, np.minimum(here.weights, 4.0) * 1.2)
    return here.by_rule(Rule(135 if here.rule.dimensions == 1 else 23, here.rule.dimensions))


@dataclass
class Around:
    """Evaluations at moves in the outer part of theta and then in the inner sds' logarithms."""

    here: object

    def __post_init__(self):
        self.places = np.setdiff1d(np.arange(len(self.here.theta)), self.here.model.inner_places)
        self.origin = np.zeros(len(self.places) + len(self.here.model.inner))

    def at(self, move):
        theta, weights = self.here.theta.copy(), self.here.weights.copy()
        theta[self.places] += move[: len(self.places)]
        weights[self.here.model.inner] *= np.exp(-2 * move[len(self.places) :])
        return self.here.moved(theta, weights)

    def slopes(self, function):
        return differences(lambda move: function(self.at(move)), self.origin, 1e-4)

    def gradient(self, there):
        found = there.derivatives
        return np.r_[found.likelihood.value[self.places], found.spreads.gradient]


@pytest.mark.parametrize("count", COUNTS[:5])
@pytest.mark.parametrize("dimensions", [1, 2])
def test_the_rule_integrates_a_normal_density(count, dimensions):
    rule = Rule(count, dimensions)
    masses = np.exp(rule.log_weights - (rule.points**2).sum(axis=1) / 2) / (2 * np.pi) ** (
        dimensions / 2
    )
    assert_allclose(
        [masses.sum(), *(masses @ rule.points**2)], 1, atol=1e-3 if count < 17 else 1e-6
    )


@pytest.mark.parametrize("xi", [-1.4, -0.6, 0.0, 1.2])
def test_the_rounded_loss(xi):
    here = evaluation(ONE, xi)
    integrand = here.posterior.integrand
    piece = next(iter(integrand.pieces(here.model.problem.rows.gathered())))[1]
    up, down = (replace(piece, t=piece.t + step).likelihood for step in (1e-6, -1e-6))
    own = piece.likelihood
    # Far outside the support the loss is huge, and the rounded predictor has few digits left.
    sound = (own.loss < 5) & (np.abs(piece.inside - piece.t) < 3 * piece.width)
    assert xi == 0 or (piece.inside != piece.t)[sound].any()
    assert_allclose((down.loss - up.loss)[sound] / 2e-6, own.score[sound], rtol=1e-4, atol=1e-6)
    assert_allclose(
        (down.score - up.score)[sound] / 2e-6, own.curvature[sound], rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize(
    ("terms", "keywords"), [(ONE, {}), (ONE, {"exposure": "effort"}), (SLOPE, {}), (CROSSED, {})]
)
def test_the_gradient_and_the_information_on_the_spreads(terms, keywords):
    around = Around(here := evaluation(terms, **keywords))
    assert_allclose(
        around.slopes(lambda at: at.posterior.loglike), around.gradient(here), atol=1e-4
    )
    found = here.derivatives
    by_spread = -around.slopes(around.gradient)[len(around.places) :]
    expected = np.hstack([found.cross[around.places].T, found.spread_information])
    assert_allclose(by_spread, expected, atol=2e-3)


@pytest.mark.parametrize("terms", [ONE, SLOPE])
def test_louis_information_on_the_coefficients(terms):
    around = Around(here := evaluation(terms))
    information = -around.slopes(around.gradient)[:2, :2]
    assert_allclose(here.exact_information, information, rtol=1e-4)
    if terms == ONE:  # the working model is exact for a column that is constant within groups
        assert_allclose(here.working.hessian.reduced[0], information[0], rtol=0.05, atol=0.5)


def test_fenchel_youngs_derivative():
    around = Around(here := evaluation(ONE, model=FenchelYoung))
    rows = here.model.problem.rows

    def equations(there):
        posterior = there.posterior
        columns = replace(here.columns, integrand=posterior.integrand, shares=posterior.shares)
        return louis(rows, posterior, columns).total

    slopes = -around.slopes(equations)[:2]
    # The derivative is taken along the projection, which moves the rows as a whole group.
    assert_allclose(here.exact_information, (slopes + slopes.T) / 2, rtol=1e-3)


@pytest.mark.parametrize("terms", [NESTED, CROSSED, "(x || g) + (1 | half)"])
def test_laplaces_determinant(terms):
    around = Around(here := evaluation(terms))
    found = np.r_[here.laplace.gradient[around.places], here.laplace.by_spread]
    assert_allclose(around.slopes(lambda at: at.laplace.value), found, atol=1e-4)


def test_the_score_of_an_outer_variance():
    here = evaluation(NESTED)
    (outer,) = here.model.outer

    def at_the_mode(move):
        weights = here.weights.copy()
        weights[outer] *= np.exp(-move[0])
        there = here.moved(here.theta, weights)
        for _ in range(12):
            there = there.moved(there.theta + NewtonSystem(there, weights).level_step(), weights)
        return there

    def marginal(move):
        there = at_the_mode(move)
        return there.posterior.loglike - there.outer_charge

    mode = at_the_mode([0.0])
    score = NewtonSystem(mode, mode.weights).variance_scores(mode.theta)[outer]
    assert_allclose(differences(marginal, np.zeros(1), 1e-3), score, rtol=0.02)


def test_the_score_of_the_shape():
    here = evaluation(ONE)

    def loglike(xi):
        model = replace(here.model, estimator=LikelihoodRows(GEV(xi[0])))
        return Evaluation.at(
            model, here.theta, here.weights, here.posterior.integrand.nodes
        ).posterior.loglike

    found = louis(here.model.problem.rows, here.posterior, shape_columns(here)).total[-1]
    assert_allclose(differences(loglike, np.array([0.15]), 1e-4), found, rtol=1e-4)


def test_the_efficient_score_is_the_slope_of_the_profile():
    def fit(xi):
        return MaximumLikelihood.from_formula(f"y ~ x + {ONE}", DATA, xi=xi).fit()

    own = fit(-0.2)._fit
    found = mixed_influence(own.cache.unsolved, own.distribution, own.estimate.solution)
    assert_allclose((fit(-0.15).llf - fit(-0.25).llf) / 0.1, found.score, rtol=0.02)
