"""A script written for statsmodels' Logit, with only the class changed."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

from gevglm import MaximumLikelihood
from gevglm._common import threads


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_the_likelihood_and_its_derivatives(panel, link):
    ours = MaximumLikelihood.from_formula("y ~ x + kind", panel, link=link)
    theirs, params = getattr(smf, link)("y ~ x + kind", panel), np.array([-1, 0.1, 0.2, 0.3])
    for name in ("loglike", "score", "hessian"):
        assert_allclose(getattr(ours, name)(params), getattr(theirs, name)(params))
    assert_allclose(ours.fit(params, "newton", disp=0).params, theirs.fit(disp=0).params)
    with pytest.raises(ValueError, match="each of 4"):
        ours.fit(params[:2])
    with pytest.raises(ValueError, match="shape is not known"):
        MaximumLikelihood.from_formula("y ~ x", panel).loglike([0, 0])


@pytest.mark.parametrize("call", [0, 1])
def test_an_interrupt_gives_blas_its_threads_back(monkeypatch, call):
    library, calls = threads._blas()[-1], []
    set_threads = library.set_num_threads

    def interrupted(count):
        calls.append(count)
        if len(calls) == call + 1:
            raise KeyboardInterrupt
        set_threads(count)

    with threadpool_limits(2):
        before = threadpool_info()
        monkeypatch.setattr(library, "set_num_threads", interrupted)
        with pytest.raises(KeyboardInterrupt), threads.numerics():
            pass
        assert threadpool_info() == before


def test_parts_of_the_covariance_and_predictions_of_the_model(panel):
    model = MaximumLikelihood.from_formula("y ~ x + kind", panel, link="logit", offset="effort")
    ours = model.fit(cov_type="nonrobust")
    theirs = smf.logit("y ~ x + kind", panel, offset=panel.effort).fit(disp=0)
    contrast, doubled = np.array([[0, 1.0, -1, 0], [0, 0, 1, 2]]), 2 * theirs.cov_params()
    full = theirs.cov_params().to_numpy()
    assert_allclose(ours.cov_params(contrast), contrast @ full @ contrast.T)
    assert_allclose(ours.cov_params(column=[3, 1]), full[np.ix_([3, 1], [3, 1])])
    assert_allclose(ours.cov_params(column=2), full[2, 2])
    assert_allclose(ours.t_test(contrast, doubled).sd, theirs.t_test(contrast, doubled).sd)
    for which in ("mean", "linear"):
        found = (fit.model.predict(theirs.params / 2, which=which) for fit in (ours, theirs))
        assert_allclose(*found)
