import pickle
import warnings

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.genmod.families import links

from gevglm import GEVLink
from gevglm._links.adapter import as_distribution, as_link
from gevglm._links.distributions import GEV, Foreign, Logistic, Normal, Reflected, gev, shape_of

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = [-1.5, -1, -0.4, -1e-9, 0, 1e-9, 0.3, 1, 1.5]
METHODS = ["__call__", "deriv", "deriv2", "inverse", "inverse_deriv", "inverse_deriv2"]
# statsmodels 0.14 needs the least positive float in place of a probability of zero.
ZERO = np.finfo(float).tiny if sm.__version__.startswith("0.14") else 0.0
BODY = np.array([0.001, 0.03, 0.2, 0.45, 0.7, 0.95])


def slope_of(function, at, step):
    """Five-point central difference."""
    near, far = (function(at + k * step) - function(at - k * step) for k in (1, 2))
    return (8 * near - far) / (12 * step)


def jacobian(function, at):
    return np.column_stack(
        [slope_of(lambda s, e=e: function(at + s * e), 0.0, 1e-5) for e in np.eye(len(at))]
    )


def exact_z(xi, t):
    return mp.exp(-mp.log1p(mp.mpf(xi) * t) / xi if xi else -mp.mpf(t))


@pytest.mark.parametrize("xi", SHAPES)
def test_both_tails_match_mpmath(xi):
    link, mirror = GEVLink(xi), GEVLink(xi, reflect=True)
    with mp.workdps(60):
        for p in (1e-200, 1e-30, 1e-5, 0.2, 0.9, 1 - 1e-12):
            for z, actual in ((-mp.log(p), link(p)), (-mp.log1p(-p), -mirror(p))):
                exact = mp.expm1(-xi * mp.log(z)) / xi if xi else -mp.log(z)
                assert_allclose(actual, float(exact), rtol=1e-12)
        for t in (-1e4, -600, -20, -6, -3, -0.9, -0.65, 0, 0.66, 2.4, 30, 600, 1e12):
            if 1 + xi * t <= 0 or exact_z(xi, t) > 700:
                assert link.inverse(t) == (1 if t > 0 else ZERO) and link.inverse_deriv(t) == 0
                continue
            z = exact_z(xi, t)
            density = z ** (1 + mp.mpf(xi)) * mp.exp(-z)
            assert_allclose(link.inverse(t), float(mp.exp(-z)), rtol=1e-11)
            assert_allclose(mirror.inverse(-t), max(float(-mp.expm1(-z)), ZERO), rtol=1e-11)
            assert_allclose(link.inverse_deriv(t), float(density), rtol=1e-11)
            bend = density * z**xi * (z - 1 - xi)
            assert_allclose(link.inverse_deriv2(t), float(bend), rtol=1e-11)


@pytest.mark.parametrize("xi", SHAPES)
def test_matches_scipy(xi):
    link, frozen, t = GEVLink(xi), stats.genextreme(-xi), np.linspace(-5.01, 5, 41)
    assert_allclose(link.inverse(t), np.maximum(frozen.cdf(t), ZERO), rtol=1e-11)
    assert_allclose(link.inverse_deriv(t), frozen.pdf(t), rtol=1e-11)
    assert_allclose(link(BODY), frozen.ppf(BODY), rtol=1e-12)


@pytest.mark.parametrize("xi", [1e-12, -1e-12, 1e-99, -1e-101, 5e-324])
@pytest.mark.parametrize("method", METHODS)
def test_continuous_through_zero(method, xi):
    at = np.linspace(-3.1, 9, 13) if "inverse" in method else BODY
    for reflect, stock in ((False, links.LogLog()), (True, links.CLogLog())):
        points = -at if reflect and "inverse" in method else at
        at_zero = getattr(GEVLink(0, reflect), method)(points)
        assert_allclose(getattr(GEVLink(xi, reflect), method)(points), at_zero, rtol=1e-9)
        if method != "inverse_deriv2":  # statsmodels clips on the way to this one.
            assert_allclose(getattr(stock, method)(points), at_zero, rtol=1e-9)


@pytest.mark.parametrize("reflect", [False, True])
@pytest.mark.parametrize("xi", SHAPES)
def test_derivatives_and_complex_steps(xi, reflect):
    link = GEVLink(xi, reflect)
    step = 1e-3 * BODY * (1 - BODY)
    for chain, at, h in (
        ([link, link.deriv, link.deriv2], BODY, step),
        (
            [link.inverse, link.inverse_deriv, link.inverse_deriv2],
            link(BODY),
            step * link.deriv(BODY),
        ),
    ):
        for order, function in enumerate(chain):
            numerical = slope_of(function, at, h)
            if order < 2:
                assert_allclose(chain[order + 1](at), numerical, rtol=1e-7)
            stepped = function(at + 1e-20j)
            assert_array_equal(stepped.real, function(at))
            assert_allclose(stepped.imag / 1e-20, numerical, rtol=1e-7 if order < 2 else 1e-2)


@pytest.mark.parametrize("xi", SHAPES)
def test_reflection_swaps_the_outcomes(xi):
    link, mirror, t = GEVLink(xi), GEVLink(xi, reflect=True), np.linspace(-5, 5, 21)
    assert_allclose(mirror.inverse(t), 1 - link.inverse(-t), atol=1e-15)
    assert_allclose(mirror(BODY), -link(1 - BODY), rtol=1e-11)


@pytest.mark.parametrize("reflect", [False, True])
@pytest.mark.parametrize("xi", SHAPES)
def test_only_nan_gives_nan(xi, reflect):
    for name in METHODS:
        method = getattr(GEVLink(xi, reflect), name)
        ends = [-np.inf, -1e300, -50, 50, 1e300, np.inf] if "inverse" in name else [0, 1e-20, 1]
        assert np.isfinite(method(ends)).all()
        assert_array_equal(np.isnan(method([[0.3, np.nan]])), [[False, True]])
        assert isinstance(method(0.3), float)


def test_pickle_and_repr():
    link = pickle.loads(pickle.dumps(GEVLink(0.25, reflect=True)))
    assert repr(link) == "GEVLink(0.25, reflect=True)"
    assert link.inverse(1.0) == GEVLink(0.25, reflect=True).inverse(1.0)


@pytest.mark.parametrize("xi", [np.nan, np.inf, None, "0.5", True, [0.5], 1j])
def test_bad_shapes_are_refused(xi):
    with pytest.raises(ValueError, match="finite number"):
        GEVLink(xi)


def simulate(link):
    """Return data from the link, with rows below the support when it is bounded there."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(-2, 2, 1500), "w": rng.uniform(-1, 1, 1500)})
    t = -1.4 + 0.7 * data["x"] + 0.2 * data["w"]
    data["y"] = (rng.random(1500) < link.inverse(t)).astype(int)
    data["group"] = np.arange(1500) // 30
    return data, sm.families.Binomial(link=link)


@pytest.fixture(params=[(-0.3, False), (0, False), (0.5, False), (-0.4, True)], ids=str)
def problem(request):
    return simulate(GEVLink(*request.param))


@pytest.mark.parametrize("xi", [-1, -0.6, 0.5])
def test_rows_outside_the_support_have_no_weight(xi):
    family = sm.families.Binomial(link=GEVLink(xi))
    assert (family.weights(np.array([0.0, ZERO, 1.0])) < 1e-11).all()


def test_glm_reaches_the_maximum_without_a_warning(problem):
    data, family = problem
    fit = smf.glm("y ~ x + w", data, family=family).fit(tol=1e-12)
    fit.summary()
    x, y, link = fit.model.exog, fit.model.endog, family.link
    outside = x @ fit.params < as_distribution(link).support[0]
    assert outside.any() == (link.xi > 0 or link.reflect)
    assert (fit.fittedvalues[outside] == ZERO).all()

    def loglike(params):
        p = link.inverse(x @ params)
        return np.log(np.where(y == 1, p, 1 - p)).sum()

    params = fit.params.to_numpy()
    assert_allclose(fit.llf, loglike(params), rtol=1e-12)
    assert_allclose(jacobian(loglike, params) * fit.bse.to_numpy(), 0, atol=1e-5)
    assert_allclose(fit.model.hessian(params), jacobian(fit.model.score, params), rtol=1e-5)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(data), fit.predict(data))


def test_prediction_and_marginal_effects_have_delta_method_errors(problem):
    data, family = problem
    fit = smf.glm("y ~ x + w", data, family=family).fit()
    x, params, link = fit.model.exog, fit.params.to_numpy(), family.link

    def errors(function):
        slopes = jacobian(function, params)
        return np.sqrt(np.diag(slopes @ fit.cov_params().to_numpy() @ slopes.T))

    table = fit.get_prediction(data[:40]).summary_frame()
    assert_allclose(table["mean"], link.inverse(x[:40] @ params))
    assert_allclose(table["mean_se"], errors(lambda b: link.inverse(x[:40] @ b)), atol=1e-8)

    def effects(b):
        return link.inverse_deriv(x @ b).mean() * b[1:]

    margins = fit.get_margeff()
    assert_allclose(margins.margeff, effects(params), rtol=1e-10)
    assert_allclose(margins.margeff_se, errors(effects), rtol=1e-6)


def test_gee_agrees_with_glm(problem):
    data, family = problem
    glm = smf.glm("y ~ x + w", data, family=family).fit(tol=1e-12)
    gee = smf.gee("y ~ x + w", "group", data, family=family).fit()
    assert_allclose(gee.params, glm.params, atol=1e-5)
    assert np.isfinite(gee.bse).all()


@pytest.mark.parametrize("link", [GEVLink(-0.3), GEVLink(0.2), GEVLink(-0.4, True)], ids=repr)
def test_gam_agrees_with_glm(link):
    data, family = simulate(link)
    spline = BSplines(data[["w"]], df=[5], degree=[3])
    gam = GLMGam.from_formula("y ~ x", data, smoother=spline, alpha=0, family=family).fit()
    unpenalised = sm.GLM(data["y"], gam.model.exog, family=family).fit(tol=1e-12)
    assert_allclose(gam.params, unpenalised.params, atol=1e-4)
    smooth = GLMGam.from_formula("y ~ x", data, smoother=spline, alpha=10, family=family).fit()
    assert smooth.converged and np.isfinite(smooth.bse).all()


@pytest.mark.parametrize("link", [GEVLink(0.5), links.Cauchy()], ids=["gev", "cauchy"])
def test_gam_loses_only_its_degrees_of_freedom_to_a_row_that_curves_upwards(link):
    data, family = simulate(link)
    spline = BSplines(data[["w"]], df=[5], degree=[3])
    with np.errstate(invalid="ignore"):
        gam = GLMGam.from_formula("y ~ x", data, smoother=spline, alpha=0, family=family).fit()
    glm = sm.GLM(data["y"], gam.model.exog, family=family).fit(tol=1e-12)
    assert_allclose(gam.params, glm.params, atol=1e-4)
    assert_allclose(gam.bse, glm.bse, rtol=1e-3)


class SlowLogit(links.CDFLink):
    """Overrides the methods, so the normal distribution that it inherits must be ignored."""

    def __call__(self, p):
        return 2 * special.logit(p)

    def inverse(self, z):
        return special.expit(z / 2)

    def inverse_deriv(self, z):
        return special.expit(z / 2) * special.expit(-z / 2) / 2


class Scobit(links.Link):
    def __call__(self, p):
        return special.logit(np.sqrt(p))

    def inverse(self, z):
        return special.expit(z) ** 2

    def deriv(self, p):
        return 1 / (2 * p * (1 - np.sqrt(p)))


def altered(**methods):
    return type("Altered", (SlowLogit,), methods)()


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        (links.Logit(), Logistic()),
        (links.Probit(), Normal()),
        (links.CDFLink(), Normal()),
        (links.CDFLink(stats.logistic), Logistic()),
        (links.LogLog(), GEV(0)),
        (links.CLogLog(), Reflected(GEV(0))),
        (GEVLink(0.5), GEV(0.5)),
        (GEVLink(-1, reflect=True), Reflected(GEV(-1))),
        (stats.norm(), Normal()),
        (stats.logistic, Logistic()),
    ],
)
def test_known_links_get_their_closed_form(link, expected):
    assert as_distribution(link) == expected
    assert as_distribution(as_link(expected)) == expected


@pytest.mark.parametrize(
    ("link", "name", "cdf"),
    [
        (links.Cauchy(), "cauchy()", stats.cauchy.cdf),
        (links.CDFLink(stats.t(4)), "t(4)", stats.t(4).cdf),
        (stats.norm(scale=2), "norm(scale=2)", stats.norm(0, 2).cdf),
        (stats.logistic(1), "logistic(1)", stats.logistic(1).cdf),
        (SlowLogit(), "SlowLogit", stats.logistic(0, 2).cdf),
        (Scobit(), "Scobit", stats.genlogistic(2).cdf),
    ],
)
def test_other_links_keep_their_own_curve(link, name, cdf):
    distribution, t = as_distribution(link), np.linspace(-4, 4, 9)
    assert distribution.name == name
    assert_allclose(distribution.cdf(t), cdf(t))
    assert_allclose(as_link(distribution).inverse(t), cdf(t))


@pytest.mark.parametrize(
    "name",
    [name for name, value in vars(links).items() if links.Link in getattr(value, "__mro__", ())],
)
def test_every_statsmodels_link_is_matched_or_refused(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # The lower-case names are deprecated.
        link = getattr(links, name)()
    if name.lower() in ("logit", "probit", "cauchy", "cloglog", "loglog", "cdflink"):
        t = np.linspace(-3, 3, 7)
        assert_allclose(as_distribution(link).cdf(t), link.inverse(t))
    else:
        with pytest.raises(ValueError, match=f"The {name} link is not a CDF"):
            as_distribution(link)


@pytest.mark.parametrize(
    ("link", "reason"),
    [
        (links.Log(), r"leaves the range from 0 to 1\. GEVLink\(-1\)"),
        (altered(inverse=lambda _, z: special.expit(-z)), "not increasing"),
        (altered(inverse=lambda _, z: special.expit(z) / 2), "does not run from 0 to 1"),
        (altered(inverse=lambda _, z: special.expit(z)), "do not undo each other"),
        (altered(inverse_deriv=lambda _, z: stats.norm.pdf(z)), "not the derivative"),
        (type("Bare", (links.Link,), {})(), "lacks __call__, inverse, inverse_deriv"),
        (links.Probit, r"instance of the link, Probit\(\)"),
        ("porbit", "Did you mean 'probit'"),
        (3, "must be a statsmodels link"),
        (stats.poisson(3), "continuous"),
        (stats.t, "its shape: df"),
        (stats.t(-1), "not one valid distribution"),
        (stats.norm([0, 1]), "not one valid distribution"),
    ],
)
def test_refusals_give_the_reason(link, reason):
    with pytest.raises(ValueError, match=reason):
        as_distribution(link)


SHAPED = [gev(xi, reflect) for xi in SHAPES for reflect in (False, True)]
OTHERS = [
    Logistic(),
    Normal(),
    Foreign(stats.t(3), "t"),
    Foreign(stats.gamma(3, loc=-2), "gamma"),
    Reflected(Foreign(stats.beta(2, 3), "beta")),
    as_distribution(SlowLogit()),
    as_distribution(Scobit()),
]


def label(distribution):
    return f"{distribution.name}{shape_of(distribution) or ''}"


def body_of(distribution):
    """Return points across a distribution, and steps to difference by at each."""
    t = distribution.ppf(BODY)
    return t, 1e-3 * BODY * (1 - BODY) / distribution.pdf(t)


@pytest.mark.parametrize("distribution", SHAPED + OTHERS, ids=label)
class TestEveryDistribution:
    @pytest.fixture(autouse=True)
    def quiet_tails(self):
        with np.errstate(all="ignore"):
            yield

    def test_quantiles_undo_probabilities(self, distribution):
        assert_allclose(distribution.cdf(distribution.ppf(BODY)), BODY, rtol=1e-10)
        assert_allclose(distribution.sf(distribution.isf(BODY)), BODY, rtol=1e-10)
        assert_allclose(distribution.ppf(np.array([0.0, 1.0])), distribution.support)
        assert_allclose(distribution.isf(np.array([1.0, 0.0])), distribution.support)

    def test_density_and_its_slope(self, distribution):
        t, step = body_of(distribution)
        assert_allclose(distribution.cdf_pdf(t), [BODY, distribution.pdf(t)], rtol=1e-10)
        assert_allclose(distribution.pdf(t), slope_of(distribution.cdf, t, step), rtol=1e-7)
        assert_allclose(distribution.pdf_slope(t), slope_of(distribution.pdf, t, step), rtol=1e-6)

    @pytest.mark.parametrize("event", [False, True])
    def test_log_loss_and_its_derivatives(self, distribution, event):
        t, step = body_of(distribution)
        terms = np.array(distribution.log_loss(t, event))
        numerical = slope_of(lambda at: np.array(distribution.log_loss(at, event)), t, step)
        assert_allclose(terms[0], -np.log(BODY if event else 1 - BODY), rtol=1e-10)
        assert_allclose(terms[1], numerical[0], rtol=1e-7)
        assert_allclose(terms[2], numerical[1], rtol=1e-6, atol=1e-9)
        if distribution.log_concave:
            assert (terms[2] >= -1e-12).all()

    def test_outside_the_support_outcomes_are_certain(self, distribution):
        for end, event in zip(distribution.support, (False, True), strict=True):
            if np.isfinite(end):
                t = np.array([end + (1 if event else -1)])
                assert distribution.cdf(t) == event
                assert distribution.pdf(t) == distribution.pdf_slope(t) == 0
                assert_allclose(distribution.log_loss(t, event), 0, atol=1e-280)
                assert distribution.log_loss(t, not event)[0] == np.inf

    def test_nan_is_kept_and_input_is_not_changed(self, distribution):
        t = np.array([np.nan, -50.0, 0.3, 50.0])
        values = [getattr(distribution, name)(t) for name in ("cdf", "sf", "pdf", "pdf_slope")]
        values += [*distribution.log_loss(t, False), *distribution.log_loss(t, True)]
        assert_array_equal(np.isnan(values), np.tile(np.isnan(t), (10, 1)))
        assert_array_equal(t, [np.nan, -50.0, 0.3, 50.0])


@pytest.mark.parametrize("distribution", [*SHAPED, GEV(4e-3), GEV(-0.02)], ids=label)
def test_shape_shift_matches_mpmath(distribution):
    xi, reflect = shape_of(distribution)
    t, sign = distribution.ppf(BODY), -1 if reflect else 1
    with mp.workdps(40), np.errstate(all="ignore"):
        exact = [
            sign * mp.diff(lambda shape, at=at: mp.exp(-exact_z(shape, sign * at)), xi)
            for at in t.tolist()
        ]
        actual = distribution.shape_shift(t) * distribution.pdf(t)
    assert_allclose(actual, np.array(exact, dtype=float), rtol=1e-10)


@pytest.mark.parametrize("distribution", OTHERS, ids=label)
def test_other_distributions_have_no_shape(distribution):
    with pytest.raises(TypeError, match="no shape"):
        distribution.shape_shift(BODY)
