import pickle
from functools import cache

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats
from statsmodels.genmod.families import links

from gevglm import FenchelYoungLoss, GEVLink

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = [-1.5, -1, -0.5, -1e-3, -1e-12, 0, 1e-9, 0.25, 0.5, 0.9, 1 - 1e-10, 1, 1 + 1e-10, 1.5]
SCORES = [-1e6, -200, -30, -6, -1.9, -1.1, -0.66, -0.3, 0, 0.6, 0.99, 1.9, 8, 40, 300, 1e6, 1e40]
SHARES = [1e-30, 1e-9, 0.02, 0.3, 0.5, 0.7, 0.999, 1 - 1e-14]
WITH_MEAN = {
    "gev-negative": GEVLink(-0.7),
    "gev-positive": GEVLink(0.4),
    "gev-reflected": GEVLink(0.4, reflect=True),
    "cloglog": links.CLogLog(),
    "logit": links.Logit(),
    "probit": links.Probit(),
    "uniform": stats.uniform(-1, 3),
    "student": stats.t(3),
    "gamma": stats.gamma(2.5, loc=-2),
}


@pytest.fixture(params=WITH_MEAN)
def loss(request):
    return FenchelYoungLoss(WITH_MEAN[request.param])


@pytest.fixture(autouse=True)
def many_digits():
    # The textbook formulas below cancel, so they get digits to lose.
    with mp.workdps(180):
        yield


def exact_conjugate(xi, t):
    xi, t = mp.mpf(xi), mp.mpf(t)
    if 1 + xi * t <= 0:
        return mp.mpf(0) if xi > 0 else t + mp.gamma(-xi) + 1 / xi
    log_z = -mp.log1p(xi * t) / xi if xi else -t
    if log_z > 8:
        return mp.mpf(0)
    if log_z < -1000:
        return t - exact_entropy(xi, 1)
    return mp.gammainc(-xi, mp.exp(log_z))


@cache
def exact_entropy(xi, p):
    xi, p = mp.mpf(xi), mp.mpf(p)
    if p == 0:
        return p
    if p == 1:
        return mp.inf if xi >= 1 else (mp.gamma(1 - xi) - 1) / xi if xi else +mp.euler
    z = -mp.log(p)
    return (mp.gammainc(1 - xi, z) - p) / xi if xi else mp.ei(-z) - p * mp.log(z)


def assert_exact(actual, expected):
    # The floor is where the reference has run out of digits.
    assert_allclose(actual, np.array(expected, dtype=float), rtol=1e-10, atol=1e-140)


@pytest.mark.parametrize("xi", SHAPES)
def test_gev_and_its_reflection_match_mpmath(xi):
    plain, mirror = (FenchelYoungLoss(GEVLink(xi, reflect)) for reflect in (False, True))
    scores = np.array(SCORES)
    conjugates = [exact_conjugate(xi, t) for t in SCORES]

    def losses(y):
        entropy = exact_entropy(xi, y)
        return [area + entropy - mp.mpf(y) * t for area, t in zip(conjugates, SCORES, strict=True)]

    assert_exact(plain.conjugate(scores), conjugates)
    for y in [0, *SHARES, 1]:
        assert_exact(plain(scores, y), losses(y))
        assert_exact(mirror(-scores, y), losses(1 - mp.mpf(y)))

    mean = exact_entropy(xi, 1)
    below = [exact_entropy(xi, p) for p in SHARES]
    above = [exact_entropy(xi, 1 - mp.mpf(p)) for p in SHARES]
    assert_exact(plain.entropy([*SHARES, 1]), [*below, mean])
    assert_exact(mirror.entropy([*SHARES, 1]), [*(value - mean for value in above), -mean])
    assert_exact(plain.bayes_risk(SHARES), np.array(SHARES) * mean - below)
    assert_exact(mirror.bayes_risk(SHARES), [mean * (1 - mp.mpf(p)) for p in SHARES] - np.r_[above])


@pytest.mark.parametrize("xi", [-8, -5, -3.3, 2, 2.5, 6])
def test_extreme_shapes(xi):
    scores = [-1e4, -30, -0.1, 0, 0.1, 3, 1e5]
    loss = FenchelYoungLoss(GEVLink(xi))
    areas = [exact_conjugate(xi, t) for t in scores]
    assert_exact(loss(scores, 0), areas)
    assert_exact(loss(scores, 1), np.array(areas) + exact_entropy(xi, 1) - scores)


def test_event_loss_at_the_edge_of_the_float_range():
    assert_allclose(FenchelYoungLoss(GEVLink(0))(700, 1), np.exp(-700), rtol=1e-12)
    assert_allclose(FenchelYoungLoss(GEVLink(0.5))(1e300, 1), 4e-300, rtol=1e-12)


@pytest.mark.parametrize("xi", [-1.5, 0, 0.5, 1.5])
def test_loss_does_not_cancel_next_to_its_minimum(xi):
    loss = FenchelYoungLoss(GEVLink(xi))
    for y in (0.03, 0.8):
        for t in loss.risk_minimizer(y) + np.array([-1e-5, 1e-5, 1e-2]):
            exact = exact_conjugate(xi, t) + exact_entropy(xi, y) - mp.mpf(y) * t
            assert_allclose(loss(t, y), float(exact), rtol=1e-8)


def test_logit_gives_the_log_loss_and_shannons_entropy():
    loss = FenchelYoungLoss(links.Logit())
    scores, p = np.array([-700, -40, -1, 0, 2, 40, 700]), np.array([0, *SHARES, 1])
    assert_allclose(loss(scores, 1), -special.log_expit(scores), rtol=1e-14)
    assert_allclose(loss.gradient(scores, 1), -special.expit(-scores), rtol=1e-14)
    shannon = special.entr(p) - special.xlog1py(1 - p, -p)
    assert_allclose(loss.entropy(p), -shannon, rtol=1e-12)
    assert_allclose(loss.bayes_risk(p), shannon, rtol=1e-12)


def test_probit_matches_mpmath():
    loss = FenchelYoungLoss(links.Probit())
    scores = np.array([-36, -20, -5, -0.5, 0, 3, 50])
    exact = [float(t * mp.ncdf(t) + mp.npdf(t)) for t in scores.tolist()]
    assert_allclose(loss(scores, 0), exact, rtol=1e-11)
    assert_allclose(loss(-scores, 1), exact, rtol=1e-11)
    assert_allclose(loss.entropy(SHARES), -stats.norm.pdf(stats.norm.ppf(SHARES)), rtol=1e-11)


def test_uniform_gives_the_modified_huber_loss():
    loss = FenchelYoungLoss(stats.uniform(-1, 2))
    scores = np.linspace(-3, 3, 25)
    huber = np.where(scores < -1, -4 * scores, np.maximum(1 - scores, 0) ** 2)
    assert_allclose(4 * loss(scores, 1), huber, rtol=1e-14)
    assert_allclose(4 * loss(-scores, 0), huber, rtol=1e-14)


@pytest.mark.parametrize("xi", [-1.5, -0.3, 0, 0.4, 0.95, 1, 1.3])
def test_quadrature_matches_the_closed_form(xi):
    numerical, closed = FenchelYoungLoss(stats.genextreme(-xi)), FenchelYoungLoss(GEVLink(xi))
    scores, y = np.array(SCORES)[:, None], [0, 0.02, 0.9, 1]
    assert_allclose(numerical(scores, y), closed(scores, y), rtol=1e-9)
    assert_allclose(numerical.entropy(SHARES), closed.entropy(SHARES), rtol=1e-9)


@pytest.mark.parametrize(
    "frozen",
    [
        stats.t(1.2),
        stats.lognorm(3),
        stats.norm(1e3, 1e-3),
        stats.laplace_asymmetric(2),
        stats.triang(0.3),
        stats.beta(0.4, 0.6),
    ],
    ids=lambda frozen: frozen.dist.name,
)
def test_entropy_at_one_is_the_mean(frozen):
    assert_allclose(FenchelYoungLoss(frozen).entropy(1), frozen.mean(), rtol=1e-10, atol=1e-12)


class Algebraic(links.Link):
    """Student's t on two degrees of freedom, with tails that rounding cuts short."""

    def __call__(self, p):
        return (2 * p - 1) / np.sqrt(2 * p * (1 - p))

    def inverse(self, z):
        return 0.5 + z / (2 * np.sqrt(2 + z * z))

    def deriv(self, p):
        return (2 * p * (1 - p)) ** -1.5


class Arctangent(links.Link):
    def __call__(self, p):
        return np.tan(np.pi * (p - 0.5))

    def inverse(self, z):
        return 0.5 + np.arctan(z) / np.pi

    def deriv(self, p):
        return np.pi * (1 + self(p) ** 2)


def test_custom_link_is_as_accurate_as_its_own_tails():
    scores = np.linspace(-5, 5, 11)
    exact = (scores + np.sqrt(2 + scores**2)) / 2
    # Beyond 1e8 this CDF rounds to zero, and the area out there is 5e-9.
    assert_allclose(FenchelYoungLoss(Algebraic())(scores, 0), exact, rtol=0, atol=2e-8)


@pytest.mark.parametrize("link", [links.Cauchy(), stats.t(0.5), Arctangent()])
def test_without_a_mean_only_shares_have_a_finite_loss(link):
    loss = FenchelYoungLoss(link)
    assert_array_equal(loss(0.5, [0, 1]), np.inf)
    assert_array_equal(loss.entropy([0, 0.3, 0.8, 1]), [0, -np.inf, -np.inf, np.nan])
    assert loss.conjugate(0) == loss.bayes_risk(0.3) == np.inf
    for y in (0.2, 0.9):
        exact = integrate.quad(loss.gradient, loss.risk_minimizer(y), 2, args=(y,), epsrel=1e-12)
        assert_allclose(loss(2, y), exact[0], rtol=1e-10)


def test_gradient_is_the_slope_of_the_loss(loss):
    scores, y, step = np.linspace(-4.03, 4, 17)[:, None], [0, 0.2, 0.7, 1], 1e-5
    slope = (loss(scores + step, y) - loss(scores - step, y)) / (2 * step)
    assert_allclose(loss.gradient(scores, y), slope, atol=1e-8)
    assert_allclose(loss.gradient(scores, y), loss.predict(scores) - y, atol=1e-15)


def test_identities_between_the_parts(loss):
    scores, p = np.linspace(-4, 4, 17)[:, None], np.linspace(0, 1, 11)
    assert_allclose(
        loss(scores, p), loss.conjugate(scores) + loss.entropy(p) - p * scores, atol=1e-12
    )
    risk = loss.conditional_risk(scores, p)
    assert_allclose(risk, p * loss(scores, 1) + (1 - p) * loss(scores, 0), atol=1e-12)
    assert_allclose(risk, loss(scores, p) + loss.bayes_risk(p), atol=1e-12)
    assert_allclose(loss.predict(loss.risk_minimizer(p)), p, atol=1e-12)
    assert_allclose(loss(loss.risk_minimizer(p), p), 0, atol=1e-15)
    assert_array_equal(loss.bayes_risk([0, 1]), 0)


@pytest.mark.parametrize("reflect", [False, True])
@pytest.mark.parametrize("xi", SHAPES)
def test_gev_is_never_nan_or_negative(xi, reflect):
    loss = FenchelYoungLoss(GEVLink(xi, reflect))
    far = np.array([0, 1e-300, 1, 2, 1e20, 1e200, 1.7e308, np.inf])
    scores, p = np.r_[-far, far][:, None], [0, 1e-300, 0.3, 0.9, 1]
    for method in (loss, loss.canonical, loss.conditional_risk):
        assert (method(scores, p) >= 0).all()
    assert (loss.bayes_risk(p) >= 0).all()
    assert not np.isnan(loss.entropy(p)).any()


def test_canonical_loss_is_flat_outside_the_support():
    loss = FenchelYoungLoss(GEVLink(0.5))
    assert_allclose(loss.canonical([-9, -2, 1], 1), loss([-2, -2, 1], 1))
    assert_allclose(loss(-9, 1) - loss.canonical(-9, 1), 7)
    loss = FenchelYoungLoss(GEVLink(-0.5))
    assert_allclose(loss.canonical([-9, 2, 5], 0), loss([-9, 2, 2], 0))


@pytest.mark.parametrize(
    ("link", "margin"),
    [
        (GEVLink(0.25), 4),
        (GEVLink(-0.5, reflect=True), 2),
        (stats.expon(-3), 3),
        (GEVLink(0), None),
        (GEVLink(-0.5), None),
        (GEVLink(0.5, reflect=True), None),
        (links.Logit(), None),
        (stats.uniform(-1, 2), None),
    ],
)
def test_margin(link, margin):
    loss = FenchelYoungLoss(link)
    assert loss.margin == margin
    if margin:
        assert loss(-margin, 0) == 0 < loss(1 - margin, 0)


def test_broadcasting_and_nan(loss):
    for method in (loss, loss.gradient, loss.conditional_risk, loss.canonical):
        assert isinstance(method(0, 1), float)
        assert method([], []).shape == (0,)
        values = method([[np.nan], [0.5]], [0, 0.3, 1, np.nan])
        assert_array_equal(np.isnan(values), [[1, 1, 1, 1], [0, 0, 0, 1]])
    for method in (loss.entropy, loss.conjugate, loss.predict, loss.bayes_risk):
        assert isinstance(method(1), float)
        assert_array_equal(np.isnan(method([[0.5, np.nan]])), [[0, 1]])


def test_long_input_gives_the_same_as_short(loss):
    scores, y = np.linspace(-3, 3, 7), np.array([0, 1, 0, 0.3, 0, 0, 1])
    long = loss(np.tile(scores, 3000), np.tile(y, 3000))
    assert_allclose(long, np.tile(loss(scores, y), 3000), rtol=1e-13)


@pytest.mark.parametrize("bad", [-0.1, 1.5, [0, np.inf]])
def test_probabilities_outside_the_unit_interval_are_refused(bad):
    loss = FenchelYoungLoss(GEVLink(0.5))
    for method in (loss, loss.gradient, loss.canonical, loss.conditional_risk):
        with pytest.raises(ValueError, match="between 0 and 1"):
            method(0, bad)
    for method in (loss.entropy, loss.bayes_risk, loss.risk_minimizer):
        with pytest.raises(ValueError, match="p must lie between 0 and 1"):
            method(bad)


def test_repr_pickle_and_refusal():
    loss = pickle.loads(pickle.dumps(FenchelYoungLoss(GEVLink(0.5))))
    assert repr(loss) == "FenchelYoungLoss(GEVLink(0.5))"
    assert repr(FenchelYoungLoss(stats.t(4))) == "FenchelYoungLoss(t(4))"
    with pytest.raises(ValueError, match="not a CDF"):
        FenchelYoungLoss(links.Identity())
