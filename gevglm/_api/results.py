"""The results of one fit."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from statsmodels.base.wrapper import ResultsWrapper

from .._common.alerts import warn
from .._common.arguments import flag
from .._fitting.steps import with_covariance
from .._inference import terms
from .._inference.covariance_choice import choose_covariance
from .._inference.fit import Fit
from .._saving.files import File, Saveable, load
from .._saving.rows import without_rows
from .checks import Checks
from .estimates import Estimates
from .profile import Profile
from .resampling import Refits
from .tables import Tables


class Results(Estimates, Tables, Checks, Refits, Saveable, ResultsWrapper):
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

    @property
    def smooths(self) -> pd.DataFrame:
        """A row a smooth, with its effective degrees of freedom ``edf`` out of ``most``.

        ``statistic``, ``df`` and ``pvalue`` test that the curve is flat.
        """
        return terms.smooth_table(self._fit)

    @property
    def random_sd(self) -> pd.DataFrame:
        """A row a random term: its standard deviation's ``estimate``, ``lower`` and ``upper``.

        They are on the link's scale, and the 95% limits allow for an estimated ξ.
        """
        return terms.random_sd(self._fit)

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each random term, a row a level: ``estimate``, ``std_err``, ``lower``, ``upper``.

        They are on the link's scale, given ξ and the coefficients.
        """
        return terms.random_effects(self._fit)

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """For each absorbed factor, its levels' effects; infinite for a level with one outcome.

        In each factor but the first, the first level with an estimate is the reference.
        """
        return terms.fixed_effects(self._fit)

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
        if use_t is None:  # t does not carry over from a covariance that forced it
            use_t = self.use_t and not self._fit.choice.recipe.method.uses_t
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
