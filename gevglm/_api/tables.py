"""Tables of results."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
from statsmodels.base.wrapper import ResultsWrapper

from .._common.arguments import one_of
from .._inference.coefficients import coefficients
from .._report.tables.comparison import side_by_side
from .._report.tables.options import Notes, Options
from .._report.writers.summary import Summary


def numbered(results: Any) -> dict[str, Any]:
    """Name results by their keys, or a list of them "(1)", "(2)", ..."""
    if isinstance(results, Mapping):
        return {name if isinstance(name, str) else str(name): one for name, one in results.items()}
    return {f"({place + 1})": one for place, one in enumerate(results)}


def table(
    results: Any,
    alpha: float = 0.05,
    *,
    scale: str | None = None,
    title: str | None = None,
    labels: Mapping[Any, str] | None = None,
    omit: str | Sequence[str] = (),
    digits: int = 3,
    stars: bool | Sequence[float] = True,
    intervals: bool | None = None,
    statistics: str | Sequence[str] | None = None,
    notes: Notes = True,
    effects: bool = False,
) -> Summary:
    """Set any fits side by side, whatever their outcomes and rows, each with its own counts.

    Every star and interval allows for an estimated ξ.

    Parameters
    ----------
    results : dict or list of Results or Pooled
    alpha : float
        For the intervals.
    scale : {"link", "log-odds", "odds"}, optional
        As in `Results.coefficients`. By default "link", unless a pooled result has no such scale.
    title : str, optional
    labels : dict, optional
        Text to print for variables, levels, terms, coefficients, fits and statistics. A
        variable's label reaches its levels, curves and interactions. `Latex` marks one as LaTeX.
    omit : str or list of str, optional
        Terms, such as ``"C(country)"``, to show as "yes" in place of their coefficients.
    digits : int
    stars : bool or list of float
        True is ``[0.05, 0.01, 0.001]``.
    intervals : bool, optional
        Whether intervals or standard errors go under the estimates. By default intervals for
        odds ratios, and where ξ is estimated.
    statistics : list of str, optional
        The rows at the foot, in order, from "xi", "rows", "nobs", "events", "dropped",
        "remaining", "clusters", "imputations", "llf", "aic", "aicc", "bic", "gic", "loss",
        "brier", "dispersion" and "impossible". A fit that did not converge is always marked.
    notes : bool, str or list
        Your own notes, in place of the standard ones. ``True`` stands for those, so
        ``[True, "Source: ..."]`` adds to them.
    effects : bool
        Add a table of average marginal effects.

    Examples
    --------
    >>> import gevglm
    >>> portal = gevglm.datasets.load_portal()
    >>> fits = {
    ...     name: gevglm.FenchelYoung.from_formula(f"{name} ~ year", portal, xi=0).fit()
    ...     for name in ("woodrat", "deer_mouse")
    ... }
    >>> gevglm.table(fits, scale="odds", statistics=["events"]).tables[0].data[-1][0]
    'Events'
    """
    if isinstance(getattr(results, "results", None), Mapping):
        results = results.results
    named = numbered(results if isinstance(results, Iterable) else [results])
    if not named or not all(hasattr(one, "_column") for one in named.values()):
        raise TypeError("table takes a dict or a list of gevglm's fitted or pooled results.")
    if scale is None:
        scale = "link" if all(one._scale == "link" for one in named.values()) else "log-odds"
    options = Options.of(alpha, scale, omit, digits, stars, statistics, effects, intervals)
    columns = {name: one._column(options.scale, options.alpha) for name, one in named.items()}
    return side_by_side(columns, options, title, labels, notes)


class TableResults(ResultsWrapper):
    """Numbers that allow for an estimated ξ, under the names that table packages read.

    From `Results.for_tables`.

    Attributes
    ----------
    params, bse, pvalues, tvalues : pandas.Series
        The columns of `Results.coefficients`, and the first over the second.
    """

    _SHARED = (
        *("model", "nobs", "df_model", "df_resid", "use_t", "cov_type", "xi", "brier", "gic"),
        *("llf", "llnull", "prsquared", "aic", "aicc", "bic"),
    )
    # Table packages recognise results by the base class. None of its delegation is wanted.
    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    def __init__(self, results: Any, scale: str) -> None:
        self._source, self._scale = results, one_of("scale", scale, ("link", "log-odds"))
        frame = coefficients(results._fit, self._scale, 0.05)
        self.params, self.bse, self.pvalues = (frame[c] for c in ("estimate", "std_err", "pvalue"))
        self.tvalues = self.params / self.bse

    def __getattr__(self, name: str) -> Any:
        if name not in self._SHARED:
            raise AttributeError(f"{name} is not among the numbers for tables; see the Results.")
        return getattr(self._source, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return TableResults, (self._source, self._scale)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the limits, in columns 0 and 1."""
        frame = coefficients(self._source._fit, self._scale, alpha)
        return frame[["lower", "upper"]].set_axis([0, 1], axis=1)
