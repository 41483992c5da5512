"""The results of one fit."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.wrapper import ResultsWrapper

from .._checks.residuals import quantile_residuals
from .._common.alerts import warn
from .._common.arguments import checked_seed, flag, one_of
from .._common.arrays import Array
from .._effects import prediction
from .._effects.residuals import classified, residuals
from .._fitting.comparison import logit_twin
from .._fitting.steps import with_covariance
from .._inference import criteria, hypotheses, nested, term_estimates, wald
from .._inference.coefficients import (
    coefficients,
    profile_interval,
    signed_roots,
    standard_errors,
    table_limits,
)
from .._inference.correlations import random_corr
from .._inference.covariances.choice import choose_covariance
from .._inference.fit import Fit, Fits
from .._inference.icc import icc
from .._inference.joint_tests import HypothesisTest
from .._inference.known_shapes import given_xi
from .._links.adapter import as_link
from .._resampling.bootstrap import bootstrap
from .._resampling.evaluation import NewSample, held_out_threshold
from .._resampling.held_out import Threshold
from .._saving.files import File, Saveable, load
from .._saving.rows import without_rows
from .checks import Diagnosis, Influence
from .effects import EffectsOfFit
from .outputs import Margins, Prediction
from .profile import Profile
from .reports import FitReport
from .resampling import Bootstrap
from .summaries import FitSummaries


def _likelihood(name: str, doc: str) -> Any:
    return property(lambda self: criteria.likelihood_statistic(self._fit, name), doc=doc)


class Results(FitSummaries, EffectsOfFit, FitReport, Saveable, ResultsWrapper):
    """A fitted `FenchelYoung` or `MaximumLikelihood` model.

    Names follow statsmodels. Every error, interval and test allows for an estimated ξ; `given_xi`
    has those that do not. A statistic that the fit does not have, such as a Fenchel-Young fit's
    ``aic``, raises ``AttributeError``.

    Attributes
    ----------
    model : FenchelYoung or MaximumLikelihood

    Examples
    --------
    >>> import gevglm
    >>> portal = gevglm.datasets.load_portal()
    >>> model = gevglm.FenchelYoung.from_formula("woodrat ~ kangaroo_rats", portal, xi=0.25)
    >>> results = model.fit(cluster="plot")
    >>> round(float(results.fittedvalues.sum())) == int(portal["woodrat"].sum())
    True
    """

    # Table packages recognise results by this base class. None of its delegation is wanted.
    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    def __init__(self, model: Any, fit: Fit) -> None:
        self.model, self._fit = model, fit

    def __repr__(self) -> str:
        return f"<gevglm.Results: {self._fit.label} of {self._fit.metadata.response.name}>"

    def _by_term(self, values: Any, columns: Any = None) -> Any:
        """Label the rows of the ordinary coefficients, and leave out those of smooths."""
        values = values[self._fit.metadata.design.ordinary]
        if not self._fit.metadata.labelled:
            return values
        return (
            pd.Series(values, self._names)
            if values.ndim == 1
            else pd.DataFrame(values, self._names, columns)
        )

    @property
    def _results(self) -> "Results":
        """What statsmodels' MICE takes out of a wrapper."""
        return self

    @property
    def _names(self) -> list[str]:
        return self._fit.metadata.design.ordinary_names

    @property
    def params(self) -> Any:
        """The coefficients, without ξ; NaN where collinearity or separation leaves none."""
        return self._by_term(self._fit.estimate.coefficients)

    @property
    def bse(self) -> Any:
        """Their standard errors, as in ``coefficients("link")``."""
        return self._by_term(standard_errors(self._fit))

    @property
    def tvalues(self) -> Any:
        """The signed values of t that have those p-values; at a fixed link, `params` over `bse`."""
        return self._by_term(signed_roots(self._fit))

    @property
    def pvalues(self) -> Any:
        """Two-sided p-values for a coefficient of zero."""
        return self._by_term(table_limits(self._fit, "link", 0.05).pvalue)

    def given_xi(self) -> "Results":
        """Return this fit with its estimated ξ taken as known; at a fixed link, the fit itself.

        Its errors are too small to publish. They suit tools that apply the delta method to
        `params` and `cov_params` with the link held fixed, as marginaleffects does.
        """
        if not self._fit.shape_estimated:
            return self
        return Results(self.model._at_fitted_link(), given_xi(self._fit))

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
        """The number of observations, counting each trial and each repeat of a row.

        As in fixest, absorbed levels whose outcome never varies are left out.
        """
        count = criteria.observations(self._fit)[0]
        return round(count) if np.isclose(count, round(count), rtol=1e-12) else count

    @property
    def df_model(self) -> float:
        """The independent columns and levels, less the intercept; effective, if penalised."""
        constant = (
            self._fit.metadata.design.intercept is not None or self._fit.estimate.layout.absorbed
        )
        return criteria.rank_in_use(self._fit) - bool(constant)

    @property
    def df_resid(self) -> float:
        """The rows less the independent columns. A row of counts is one, as for `deviance`."""
        return criteria.residual_df(self._fit)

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
        return self._fit.choice.spec.kind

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
    llr_pvalue = _likelihood("llr_pvalue", "Its p-value, allowing for dispersion and dependence.")

    @property
    def dispersion(self) -> float:
        """Pearson's statistic over its degrees of freedom under ``cov_type="quasi"``; else 1."""
        return self._fit.choice.spec.dispersion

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
        if self._fit.settings.has_exposure:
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
        """Return the covariance of all coefficients, of some columns, or of contrasts.

        Its diagonal is the square of `bse`. With an estimated ξ, use `t_test` for a contrast and
        not this matrix: the errors that ξ adds are far from normal.
        """
        fit = self._fit
        if r_matrix is not None:
            return wald.contrast_covariance(fit, wald.restrictions(fit, r_matrix)[0])
        covariance = wald.coefficient_covariance(fit)[:, fit.metadata.design.ordinary]
        if column is not None:
            own = np.asarray(self._by_term(covariance))
            return own[np.ix_(column, column) if np.ndim(column) else (column, column)]
        return self._by_term(covariance, self._names)

    def cov_joint(self) -> pd.DataFrame:
        """Return `cov_params` with a last row and column for an estimated ξ."""
        if not self._fit.free_shape:
            raise ValueError("There is no joint covariance: the shape is fixed or not identified.")
        shown, names = np.r_[self._fit.metadata.design.ordinary, True], [*self._names, "xi"]
        return pd.DataFrame(wald.covariance_with_shape(self._fit)[shown][:, shown], names, names)

    def conf_int(self, alpha: float = 0.05, *, method: str = "wald") -> Any:
        """Return limits for the coefficients, in columns 0 and 1.

        Parameters
        ----------
        alpha : float
        method : {"wald", "profile"}
            Both allow for an estimated ξ. They differ only for a likelihood fit at a fixed link
            under ``cov_type="nonrobust"`` or ``"quasi"``, where "profile" inverts the likelihood
            ratio, as R's ``confint`` does.
        """
        if one_of("method", method, ("wald", "profile")) == "wald":
            return self._by_term(table_limits(self._fit, "link", alpha).limits)
        return self._by_term(profile_interval(self._fit, alpha))

    def coefficients(self, scale: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``estimate``, ``std_err``, ``pvalue``, ``lower``, ``upper`` and t's ``df``.

        With an estimated ξ the limits are the profile interval, the p-value is the level at which
        it reaches zero, and the standard error is the farther 95% limit's distance over 1.96 (or
        over t's critical value).

        Parameters
        ----------
        scale : {"link", "log-odds", "odds"}, optional
            By default the link's own if that is fixed, and log-odds if ξ was estimated.
            "log-odds" gives the coefficients of the logistic curve that is nearest to the fitted
            one, so that any two fits can be compared; a logit's are its own. "odds" gives their
            exponentials, which are odds ratios averaged along the fitted curve.
        alpha : float
        """
        return coefficients(self._fit, scale, alpha)

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
        """Test linear hypotheses one by one, as in statsmodels: ``"a = b, c = 0"``."""
        return wald.t_test(self._fit, r_matrix, cov_p, use_t)

    def wald_test(
        self, r_matrix: Any, cov_p: Any = None, *, use_f: bool | None = None, scalar: bool = True
    ) -> Any:
        """Test linear hypotheses jointly. The statistic is always a scalar."""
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

    def nested_test(self, restricted: "Results", method: str | None = None) -> HypothesisTest:
        """Test a smaller model, fitted to the same rows, against this one.

        If it lacks a random term, a random slope or a correlation, the test is the likelihood
        ratio, for either estimator. Its p-value allows for a variance that cannot be negative,
        and by default for few groups. If it lacks a smooth, or has a straight line in its place,
        the test is that of `smooths`.

        Parameters
        ----------
        restricted : Results
        method : {"lr", "profile", "wald"}, optional
            By default the likelihood ratio where it is valid: for plain likelihood fits to
            independent rows. Otherwise "profile", the test of `wald_test`, which under
            ``cov_type="cluster"`` or ``"dyadic"`` also allows for the few clusters that may carry
            the variance. "wald" leaves that out.
        """
        if not isinstance(restricted, Results):
            raise TypeError("restricted must be the results of a gevglm fit.")
        return nested.nested_test(self._fit, restricted._fit, method)

    def predict(
        self,
        exog: Any = None,
        transform: bool = True,
        *,
        offset: Any = None,
        exposure: Any = None,
        which: str = "mean",
        average_xi: bool = False,
        random: bool = True,
    ) -> Any:
        """Predict one value for each row, with NaN where a covariate is missing.

        Parameters
        ----------
        exog : frame, dict or array, optional
            By default the fitted rows. Columns are matched by name. A Dask frame gives a lazy
            Dask Series.
        transform : bool
            False takes `exog` as a design matrix, not as the formula's columns.
        offset, exposure : column, values or number, optional
            One that the model had by name is read from `exog`; any other must be given.
            ``exposure=1`` gives the risk for one unit of effort.
        which : {"mean", "linear"}
            The probability, or the linear predictor.
        average_xi : bool
            Average the probabilities over the shapes of the profile, each weighted by its
            support in the data. They are then rarely exactly 0 or 1.
        random : bool
            True gives a row its group's fitted random effect. False averages the probability
            over the distribution of the effects, as is done anyway for a group that the fit
            never saw. An unseen level of an absorbed factor gives NaN.
        """
        return prediction.predicted(
            self._fit,
            exog,
            offset=offset,
            exposure=exposure,
            transform=transform,
            which=which,
            average_xi=average_xi,
            random=random,
        )

    def get_prediction(
        self,
        exog: Any = None,
        transform: bool = True,
        *,
        offset: Any = None,
        exposure: Any = None,
        which: str = "mean",
        average_xi: bool = False,
        random: bool = True,
        row_labels: Any = None,
        average: bool = False,
        agg_weights: Any = None,
    ) -> Prediction:
        """Predict probabilities with intervals; the other arguments are those of `predict`.

        Parameters
        ----------
        row_labels : list, optional
            The index of ``summary_frame()``.
        average : bool
            Give the mean over the rows, each times its `agg_weights`, as statsmodels does.
        """
        how = (
            partial(prediction.average_forecast, weights=agg_weights)
            if average
            else prediction.forecast
        )
        found = how(
            self._fit,
            exog,
            offset=offset,
            exposure=exposure,
            transform=transform,
            which=which,
            average_xi=average_xi,
            random=random,
        )
        return Prediction(found, row_labels)

    @property
    def fittedvalues(self) -> Any:
        """The fitted probabilities."""
        return self.predict()

    @property
    def resid_response(self) -> Any:
        """The outcome minus the fitted probability."""
        return residuals(self._fit, "response")

    @property
    def resid_pearson(self) -> Any:
        """Pearson residuals, times the square root of any weight."""
        return residuals(self._fit, "pearson")

    @property
    def resid_deviance(self) -> Any:
        """Deviance residuals, times the square root of any weight; also ``resid_dev``."""
        return residuals(self._fit, "deviance")

    resid_dev = resid_deviance

    @property
    def resid_working(self) -> Any:
        """The response residuals over the slope of the fitted curve."""
        return residuals(self._fit, "working")

    @property
    def resid_generalized(self) -> Any:
        """The slope of an observation's log-likelihood in its linear predictor."""
        return residuals(self._fit, "generalized")

    def pred_table(self, threshold: float = 0.5) -> Array:
        """Count the outcomes (rows: 0, 1) by whether their probability exceeds `threshold`."""
        return classified(self._fit, threshold)

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: Any = None,
        dummy: bool = False,
        count: bool = False,
    ) -> Margins:
        """Return marginal effects in statsmodels' form.

        They are by variable, as in `marginal_effects`. The arguments that refer to the design's
        columns give statsmodels' own effects, by column: "zero", "all", `count`, and an array in or
        as `atexog`.

        Parameters
        ----------
        at : {"overall", "mean", "median", "zero", "all"}
        method : {"dydx", "dyex", "eydx", "eyex"}
        atexog : dict or array, optional
            Values for variables or columns, by name or by position; or rows of the design.
        dummy : bool
            Give 0/1 numbers a change in place of a slope. Factors always get changes.
        count : bool
            Give counts half the change from one less to one more.
        """
        return Margins(self._fit, at, method, atexog, dummy, count)

    def diagnose(self, groups: Any = None, coords: Any = None) -> Diagnosis:
        """Check the fit, and say what to do about each finding.

        Beyond the fit's own warnings, score tests look for a curve or a jump at zero missing from
        each number, interactions of the strongest variables, variation left between groups, and a
        trend or correlation between neighbours in space. The chance that any of them is a false
        alarm is at most about 5%.

        Parameters
        ----------
        groups : str, list of str or array, optional
            One or more groupings to test. By default, those of the covariance and the formula.
        coords : list of two str, or array, optional
            Coordinates. By default, those of a Conley covariance or of the formula.
        """
        return Diagnosis(self._fit, groups, coords)

    def quantile_residuals(self, seed: int = 0) -> pd.Series:
        """Return randomised quantile residuals, which are standard normal if the model is right.

        Parameters
        ----------
        seed : int
            Fixes the random part, which spreads each discrete outcome over its range.
        """
        found = quantile_residuals(self._fit, checked_seed(seed))
        return pd.Series(found, self._fit.in_memory("This").source.index, name="residual")

    def get_influence(self) -> Influence:
        """Return each row's leverage, Cook's distance and DFBETAS."""
        return Influence(self._fit)

    def bootstrap(
        self,
        draws: int = 999,
        *,
        groups: Any = None,
        seed: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> Bootstrap:
        """Refit to resampled rows or clusters, choosing ξ again in each draw if it was estimated.

        Parameters
        ----------
        draws : int
        groups : column or False, optional
            Draw whole groups; with several columns, each combination of their values. By default,
            the units that the fit's errors take as independent: clusters in each way, the members
            of dyads, a survey's units, rows of counts, or the levels of a random or absorbed
            factor. False draws single observations. A case-control sample is drawn by outcome.
        seed : int, optional
            By default a new one, which the result states.
        n_jobs : int, optional
            As in joblib. The numbers do not depend on it.
        progress : bool
        """
        return Bootstrap(bootstrap(self._fit, draws, groups, seed, n_jobs, progress), self._fit)

    def _fits_to_validate(self) -> Fits:
        fit = self._fit
        twin = fit if fit.is_logit or fit.sample is None else logit_twin(fit)
        return {twin.label: twin, fit.label: fit}

    def f_threshold(
        self,
        exog: Any = None,
        endog: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        beta: float = 1.0,
        **validation: Any,
    ) -> Threshold:
        """Choose the cut on the probability that has the best F-measure on held-out rows.

        Parameters
        ----------
        exog : frame or array, optional
            Rows that the fit has not seen. Without them, out-of-fold predictions are used.
        endog : column or values, optional
            Their outcomes; by default the response's column in `exog`.
        offset, exposure : values, optional
            Theirs, as in `predict`.
        beta : float
            The weight of recall against precision.
        **validation
            Arguments of `cross_validate`, when there is no `exog`.
        """
        if all(given is None for given in (exog, endog, offset, exposure)):
            return self.cross_validate(**validation).f_thresholds(beta)[self._fit.label]
        if validation or exog is None:
            raise ValueError("Give either held-out rows as exog, or arguments of cross_validate.")
        return held_out_threshold(self._fit, NewSample(exog, endog, offset, exposure), beta)

    @property
    def profile(self) -> Profile | None:
        """The profile over ξ, or None if the link was fixed."""
        return Profile(self._fit) if self._fit.shape_estimated else None

    @property
    def smooths(self) -> pd.DataFrame:
        """A row a smooth, with its effective degrees of freedom ``edf`` out of ``most``.

        ``statistic``, ``df`` and ``pvalue`` test that the curve is flat.
        """
        return term_estimates.smooth_table(self._fit)

    @property
    def random_sd(self) -> pd.DataFrame:
        """A row a random term: its standard deviation's ``estimate``, ``lower`` and ``upper``.

        They are on the link's scale, and the 95% limits allow for an estimated ξ.
        """
        return term_estimates.random_sd(self._fit)

    @property
    def random_corr(self) -> pd.DataFrame:
        """The correlation of each two effects of a term such as ``(x | g)``, with a 95% interval.

        The columns are ``estimate``, ``lower`` and ``upper``. An estimate of 1 or -1 is a result.
        If one of the two effects has a standard deviation of zero, the row is NaN.
        """
        return random_corr(self._fit)

    @property
    def icc(self) -> pd.DataFrame:
        """A row a grouping: its intraclass correlation's ``estimate``, ``lower`` and ``upper``.

        That is its share of the latent variance, given the covariates. Under a GEV link other than
        the cloglog and the loglog, the latent scale is that of log-odds.
        """
        return icc(self._fit)

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each random term, a row a level: ``estimate``, ``std_err``, ``lower``, ``upper``.

        They are on the link's scale, given ξ and the coefficients.
        """
        return term_estimates.random_effects(self._fit)

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """For each absorbed factor, its levels' effects; infinite for a level with one outcome.

        In each factor but the first, the first level with an estimate is the reference.
        """
        return term_estimates.fixed_effects(self._fit)

    def get_robustcov_results(
        self,
        cov_type: str = "robust",
        use_t: bool | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        *,
        cluster: Any = None,
        dyads: Any = None,
        **keywords: Any,
    ) -> "Results":
        """Return these estimates with another covariance, without fitting again.

        The covariance's keywords may be given in `cov_kwds` or, as in statsmodels, directly.
        """
        sample = self._fit.data("Another covariance")
        keywords = {**(cov_kwds or {}), **keywords}
        choice = choose_covariance(cov_type, keywords, sample, cluster, dyads)
        if use_t is None:  # t does not carry over from a covariance that forced it
            forced = self._fit.choice.spec.method.uses_t or self._fit.sandwich.df is not None
            use_t = self.use_t and not forced
        fit = with_covariance(self._fit, choice, flag("use_t", use_t))
        known = self._fit.findings
        warn(finding for finding in fit.findings if finding not in known)
        return Results(self.model, fit)

    def remove_data(self) -> None:
        """Drop all row-level data. Summaries at 95% and predictions for new rows still work."""
        self._fit, self.model = without_rows(self._fit), self.model._without_rows()

    def save(self, fname: File, remove_data: bool = False) -> None:
        """Write to a path or a binary file, for `gevglm.load` or ``pickle.load``.

        Only the columns that the fit used are saved; with `remove_data`, no rows are, and these
        results keep theirs.
        """
        saved = Results(self.model, self._fit)
        if remove_data:
            saved.remove_data()
        Saveable.save(saved, fname)

    load = staticmethod(load)
