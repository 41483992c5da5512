"""Tables of results."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._inference.fit import Fit
from .._report.tables.fit import summary_tables
from .._report.writers.summary import Summary


class Tables:
    _fit: Fit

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
