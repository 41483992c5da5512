"""The results of one fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.wrapper import ResultsWrapper

from .._checks.diagnostics import fit_findings
from .._common.alerts import warn
from .._common.arguments import flag
from .._common.errors import DataError
from .._data.new_rows import read_outcomes
from .._fitting.comparison import logit_twin
from .._inference.covariance_choice import choose_covariance
from .._inference.fit import Fit
from .._report.tables.fit import summary_tables
from .._report.writers.summary import Summary
from .._resampling.bootstrap import bootstrap
from .._resampling.held_out import HeldOut, Threshold
from .._saving.files import File, Saveable, load
from .._saving.state import without_rows
from .estimates import Estimates
from .outputs import Diagnosis, Influence
from .predictions import Predictions
from .profile import Profile
from .resampling import Bootstrap, Validatable


class Results(Estimates, Predictions, Validatable, Saveable, ResultsWrapper):
    """A fitted `FenchelYoung` or `MaximumLikelihood` model.

    Names follow statsmodels. Coefficients, standard errors and Wald tests are given ξ; effects,
    predictions and ``conf_int(method="profile")`` allow for estimating it. A statistic that the
    fit does not have, such as a Fenchel-Young fit's ``aic``, raises ``AttributeError``.

    Attributes
    ----------
    model : FenchelYoung or MaximumLikelihood

    Examples
    --------
    >>> import gevglm
    >>> portal = gevglm.datasets.load_portal()
    >>> model = gevglm.FenchelYoung.from_formula("woodrat ~ kangaroo_rats", portal, xi=0.25)
    >>> results = model.fit(cov_type="cluster", cov_kwds={"groups": "plot"})
    >>> round(float(results.fittedvalues.sum())) == int(portal["woodrat"].sum())
    True
    """

    _saved = ("_fit", "model")
    # Table packages recognise results by this base class. None of its delegation is wanted.
    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    def __init__(self, model: Any, fit: Fit) -> None:
        self.model, self._fit = model, fit

    def __repr__(self) -> str:
        return f"<gevglm.Results: {self._fit.label} of {self._fit.about.response.name}>"

    @property
    def profile(self) -> Profile | None:
        """The profile over ξ, or None if the link was fixed."""
        return Profile(self._fit) if self._fit.shape_estimated else None

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """Return the fit's tables, under other names for the response and columns if given."""
        fit, names = self._fit, self._fit.about.design.names
        if xname is not None and len(xname) != len(names):
            raise ValueError(f"xname has {len(xname)} names for {len(names)} coefficients.")
        with fit.progress("Summarising"):
            return Summary(
                summary_tables(fit, alpha, title, yname, names if xname is None else xname)
            )

    def summary2(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """Return `summary` with DataFrames as its ``tables``, laid out as in statsmodels."""
        summary, fit = self.summary(yname, xname, title, alpha), self._fit
        letter = "t" if fit.use_t else "z"
        columns = [
            "Coef.",
            "Std.Err.",
            letter,
            f"P>|{letter}|",
            f"[{alpha / 2:g}",
            f"{1 - alpha / 2:g}]",
        ]
        values = [
            fit.estimate.coefficients,
            fit.errors,
            fit.z,
            fit.pvalue(fit.z),
            fit.limits(alpha),
        ]
        names = [row[0] for row in summary.tables[1].rows]
        summary.tables = [
            summary.tables[0].to_frame(),
            pd.DataFrame(np.column_stack(values), names, columns),
        ]
        return summary

    def diagnose(self) -> Diagnosis:
        """Check the fit, and say what to do about each finding."""
        return Diagnosis(self._fit)

    def get_influence(self) -> Influence:
        """Return each row's leverage, Cook's distance and DFBETAS."""
        return Influence(self._fit)

    def get_robustcov_results(
        self,
        cov_type: str = "HC1",
        use_t: bool | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> "Results":
        """Return these estimates with another covariance, without fitting again.

        The covariance's keywords may be given in `cov_kwds` or, as in statsmodels, directly.
        """
        sample = self._fit.data("Another covariance")
        choice = choose_covariance(cov_type, {**(cov_kwds or {}), **keywords}, sample)
        fit = self._fit.with_covariance(
            choice, self.use_t if use_t is None else flag("use_t", use_t)
        )
        known = fit_findings(self._fit)
        warn(finding for finding in fit_findings(fit) if finding not in known)
        return Results(self.model, fit)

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
            Draw whole groups. By default, the fit's own clusters if it has one way of them.
            With several columns, each combination of their values is a group.
            Rows of a case-control sample are drawn within each outcome.
        seed : int, optional
            By default a new one, which the result states.
        n_jobs : int, optional
            As in joblib. The numbers do not depend on it.
        progress : bool
        """
        found = bootstrap(self._fit, draws, groups, seed, n_jobs, progress)
        warn(found.findings)
        return Bootstrap(found, self._fit)

    def _fits_to_validate(self) -> Mapping[str, Fit]:
        fit = self._fit
        fit.in_memory("Cross-validation")
        twin = fit if fit.is_logit else logit_twin(fit)
        return {twin.label: twin, fit.label: fit}

    def f_threshold(
        self,
        exog: Any = None,
        endog: Any = None,
        *,
        offset: Any = None,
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
        offset : values, optional
            Their offset, as in `predict`.
        beta : float
            The weight of recall against precision.
        **validation
            Arguments of `cross_validate`, when there is no `exog`.
        """
        if exog is None and endog is None and offset is None:
            return self.cross_validate(**validation).f_thresholds(beta)[self._fit.label]
        if validation or exog is None:
            raise ValueError("Give either held-out rows as exog, or arguments of cross_validate.")
        if self._fit.about.sampling_weights:
            raise DataError("Held-out rows carry no sampling weights; leave exog out to use them.")
        p = np.asarray(self.predict(exog, offset=offset))
        y = read_outcomes(self._fit.about, exog, endog)
        known = ~np.isnan(p + y)
        return HeldOut(y[known], np.ones(known.sum())).best_threshold(p[known], beta)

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
