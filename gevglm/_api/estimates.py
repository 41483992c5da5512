"""The estimates, statistics and tests of `Results`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._common.arguments import one_of
from .._common.arrays import Array
from .._inference import criteria, hypotheses, nested, wald
from .._inference.coefficients import coefficients, profile_interval
from .._inference.fit import Fit
from .._inference.hypotheses import HypothesisTest
from .._links.adapter import as_link


def _likelihood(name: str, doc: str) -> Any:
    return property(lambda self: criteria.likelihood_statistic(self._fit, name), doc=doc)


class Estimates:
    _fit: Fit

    def _by_term(self, values: Array, columns: Any = None) -> Any:
        """Label the rows of the ordinary coefficients, and leave out those of smooths."""
        values = values[self._fit.about.design.ordinary]
        if not self._fit.about.labelled:
            return values
        return (
            pd.Series(values, self._names)
            if values.ndim == 1
            else pd.DataFrame(values, self._names, columns)
        )

    @property
    def _results(self) -> "Estimates":
        """What statsmodels' MICE takes out of a wrapper."""
        return self

    @property
    def _names(self) -> list[str]:
        return wald.ordinary_names(self._fit)

    @property
    def params(self) -> Any:
        """The coefficients, without ξ; NaN where collinearity or separation leaves none."""
        return self._by_term(self._fit.estimate.coefficients)

    @property
    def bse(self) -> Any:
        """Their standard errors, given ξ."""
        return self._by_term(self._fit.errors)

    @property
    def tvalues(self) -> Any:
        """Each coefficient over its standard error."""
        return self._by_term(self._fit.z)

    @property
    def pvalues(self) -> Any:
        """Two-sided p-values for a coefficient of zero."""
        return self._by_term(self._fit.pvalues)

    @property
    def xi(self) -> float | None:
        """The GEV shape, fixed or estimated; None for other links."""
        return self._fit.xi

    @property
    def link(self) -> Any:
        """The fitted link, as a statsmodels link."""
        return as_link(self._fit.distribution)

    @property
    def ridge(self) -> float:
        """The ridge penalty that was used."""
        return self._fit.estimate.ridge

    @property
    def converged(self) -> bool:
        """Whether the fit reached an optimum."""
        return bool(self._fit.estimate.solution.converged)

    @property
    def other_maxima(self) -> list[float]:
        """The log-likelihoods of any lower local maxima that further starts found."""
        return [-float(value) for value in self._fit.estimate.rivals]

    @property
    def nobs(self) -> float:
        """The number of observations, counting each trial and each repeat of a row."""
        count = self._fit.about.count
        return round(count) if np.isclose(count, round(count), rtol=1e-12) else count

    @property
    def df_model(self) -> float:
        """The independent columns and levels, less the intercept; effective, if penalised."""
        constant = (
            self._fit.about.design.intercept is not None or self._fit.estimate.layout.absorbed
        )
        return self._fit.rank - bool(constant)

    @property
    def df_resid(self) -> float:
        """The observations less the independent columns."""
        return self.nobs - self._fit.rank

    @property
    def df_resid_inference(self) -> float:
        """The degrees of freedom under ``use_t``: with clusters, their number less one."""
        return self._fit.df_inference

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use the t distribution."""
        return self._fit.use_t

    @property
    def cov_type(self) -> str:
        """The kind of covariance."""
        return self._fit.choice.recipe.kind

    @property
    def cov_kwds(self) -> dict[str, Any]:
        """Its keywords, less any that held a value for each row, and a ``description``."""
        return self._fit.choice.keywords | {"description": self._fit.choice.description}

    llf = _likelihood("llf", "The log-likelihood of the single trials; likelihood fits only.")
    aic = _likelihood("aic", "Akaike's criterion, counting an estimated ξ; likelihood fits only.")
    aicc = _likelihood("aicc", "The AIC corrected for small samples; likelihood fits only.")
    bic = _likelihood("bic", "Schwarz's criterion, from the log-likelihood; likelihood fits only.")
    deviance = _likelihood(
        "deviance", "Against a saturated model of the rows; likelihood fits only."
    )
    llnull = _likelihood("llnull", "The log-likelihood of an intercept alone, with any offset.")
    null_deviance = _likelihood("null_deviance", "The deviance of that model.")
    prsquared = _likelihood("prsquared", "McFadden's pseudo R-squared, 1 - llf / llnull.")
    llr = _likelihood("llr", "The likelihood ratio statistic against an intercept alone.")
    llr_pvalue = _likelihood("llr_pvalue", "Its p-value, which takes the rows as independent.")

    @property
    def dispersion(self) -> float:
        """Pearson's statistic over its degrees of freedom under ``cov_type="quasi"``; else 1."""
        return self._fit.choice.recipe.dispersion

    @property
    def scale(self) -> float:
        """The dispersion, under statsmodels' name."""
        return self.dispersion

    @property
    def normalized_cov_params(self) -> Any:
        """The covariance over the dispersion."""
        return self.cov_params() / self.dispersion

    @property
    def loss(self) -> float:
        """The mean loss of a Fenchel-Young fit. It cannot compare fits at different shapes."""
        if self._fit.settings.likelihood:
            raise AttributeError("Only Fenchel-Young fits have a loss; this fit has llf.")
        if self._fit.settings.has_effort:
            raise AttributeError("The loss has no closed form under exposure. Use gic or brier.")
        return criteria.mean_loss(self._fit)

    @property
    def brier(self) -> float:
        """The mean squared error of the fitted probabilities."""
        return criteria.measures(self._fit).brier

    @property
    def gic(self) -> float:
        """The generalised information criterion; infinite if an outcome is impossible."""
        return criteria.gic(self._fit)

    def cov_params(self, r_matrix: Any = None, column: Any = None) -> Any:
        """Return the covariance given ξ: of all coefficients, some columns, or contrasts."""
        covariance = self._fit.covariance[:, self._fit.about.design.ordinary]
        if r_matrix is not None:
            return wald.contrasts(self._fit, wald.restrictions(self._fit, r_matrix)[0])
        if column is not None:
            own = np.asarray(self._by_term(covariance))
            return own[np.ix_(column, column) if np.ndim(column) else (column, column)]
        return self._by_term(covariance, self._names)

    def cov_joint(self) -> pd.DataFrame:
        """Return the joint covariance of the coefficients and an estimated ξ, which comes last.

        Effects and predictions use it. For a coefficient, ``conf_int(method="profile")`` holds its
        level better than this matrix does.
        """
        joint, names = self._fit.sandwich.joint, [*self._names, "xi"]
        if joint is None:
            raise ValueError("There is no joint covariance: the shape is fixed or not identified.")
        shown = np.r_[self._fit.about.design.ordinary, True]
        return pd.DataFrame(self._fit.in_design_columns(joint)[shown][:, shown], names, names)

    def conf_int(self, alpha: float = 0.05, *, method: str = "wald") -> Any:
        """Return limits for the coefficients, in columns 0 and 1.

        Parameters
        ----------
        alpha : float
        method : {"wald", "profile"}
            "wald" is given ξ. "profile" allows for estimating ξ within ``xi_bounds``, and is the
            same as "wald" where the link is fixed, with one exception: a likelihood fit under
            ``cov_type="nonrobust"`` or ``"quasi"`` gets the profile likelihood interval, which
            is penalised under ``bias_reduction``.
        """
        if one_of("method", method, ("wald", "profile")) == "wald":
            return self._by_term(self._fit.limits(alpha))
        return self._by_term(profile_interval(self._fit, alpha))

    def coefficients(self, scale: str = "link", alpha: float = 0.05) -> pd.DataFrame:
        """Return ``estimate``, ``std_err``, ``pvalue``, ``lower`` and ``upper``, allowing for ξ.

        With an estimated ξ the limits are the profile interval, the p-value is the level at which
        it reaches zero, and the standard error is the farther 95% limit's distance over 1.96 (or
        over t's critical value).

        Parameters
        ----------
        scale : {"link", "log-odds", "odds"}
            "log-odds" gives the coefficients of the logistic curve that is nearest to the fitted
            one, so that any two fits can be compared; a logit's are its own. "odds" gives their
            exponentials, which are odds ratios averaged along the fitted curve.
        alpha : float
        """
        return coefficients(self._fit, scale, alpha)

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
        """Test linear hypotheses one by one, given ξ, as in statsmodels: ``"a = b, c = 0"``."""
        return wald.t_test(self._fit, r_matrix, cov_p, use_t)

    def wald_test(
        self, r_matrix: Any, cov_p: Any = None, *, use_f: bool | None = None, scalar: bool = True
    ) -> Any:
        """Test linear hypotheses jointly, given ξ. The statistic is always a scalar."""
        return wald.wald_test(self._fit, r_matrix, cov_p, use_f)

    def f_test(self, r_matrix: Any, cov_p: Any = None) -> Any:
        """Return `wald_test` in its F form."""
        return wald.wald_test(self._fit, r_matrix, cov_p, use_f=True)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> Any:
        """Test each term of the formula, as in statsmodels; the result has a ``table``."""
        extra, combined = extra_constraints or (), combine_terms or ()
        return wald.wald_test_terms(self._fit, skip_single, extra, combined)

    def t_test_pairwise(self, term_name: str, method: Any = "hs", alpha: float = 0.05) -> Any:
        """Compare each pair of a factor's levels, as in statsmodels; see ``result_frame``."""
        return wald.t_test_pairwise(self._fit, term_name, method, alpha)

    def shape_test(self, xi: float | None = None) -> HypothesisTest:
        """Test that the shape is `xi`, by default the fixed one, with a robust score test.

        For a Fenchel-Young fit with an estimated ξ, it is the test that its interval inverts.
        """
        return hypotheses.shape_score_test(self._fit, xi)

    def logit_test(self, reflect: bool | None = None) -> HypothesisTest:
        """Test that the logit link is adequate for this model, with a robust score test.

        The alternative bends the logit towards the GEV, or with `reflect` its reflection; by
        default, the one that was fitted. A missing term can also make the test reject.
        """
        return hypotheses.logit_test(self._fit, reflect)

    def nested_test(self, restricted: "Estimates", method: str | None = None) -> HypothesisTest:
        """Test a smaller model, fitted to the same rows, against this one.

        Parameters
        ----------
        restricted : Results
        method : {"lr", "profile", "wald"}, optional
            By default the likelihood ratio where it is valid: for plain likelihood fits to
            independent rows. Otherwise "profile", a Wald test with this fit's covariance that
            allows for an estimated ξ, and for the few clusters that may carry the variance.
            "wald" allows for neither, as in `wald_test`, and can reject far too often.
        """
        if not isinstance(restricted, Estimates):
            raise TypeError("restricted must be the results of a gevglm fit.")
        return nested.nested_test(self._fit, restricted._fit, method)
