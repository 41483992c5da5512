"""New rows to predict for, read by the same rules as the fitted ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Finding, Kind
from .._common.words import listing, plural
from .._formula.columns import numbers, plain
from .._formula.design import Design
from .._formula.expression import take_columns
from .._solver.outliers import column_range
from .assemble import check_finite
from .from_arrays import as_matrix, with_names
from .response import outcomes_as_fitted
from .sample import About
from .source import Source
from .usable import column_gaps
from .weights import read_numbers

UNDEFINED = Kind("prediction", "warning", "The prediction is NaN for {rows}: {term} is undefined.")


@dataclass(frozen=True)
class NewRows:
    x: Array  # NaN throughout a row that lacks a covariate
    offset: Array | None
    index: pd.Index | None
    findings: tuple[Finding, ...] = ()
    effort: Array | None = None
    codes: Array | None = None
    loadings: Array | None = None


def _as_table(exog: Any, variables: list[str]) -> Any:
    if not isinstance(exog, pd.Series):
        return exog
    # A Series is one column if it is named as one, and otherwise one row.
    return exog.to_frame() if exog.name in variables else exog.to_frame().T.infer_objects()


def _from_variables(about: About, source: Source) -> tuple[Array, tuple[Finding, ...]]:
    design = about.design
    labels = {str(label): label for label in source.frame.columns}
    columns = {
        name: plain(source.column(labels.get(name, name)), name) for name in design.variables
    }
    gaps = column_gaps([factor.expression for factor in design.factors.values()], columns)
    missing = np.logical_or.reduce([np.zeros(len(source), dtype=bool), *gaps.values()])
    if missing.any():
        x = np.full((len(source), len(design.names)), np.nan)
        complete = np.flatnonzero(~missing)
        x[complete] = design.matrix(take_columns(columns, complete), len(complete))[0]
    else:
        x = design.matrix(columns, len(source))[0]
    if design.formula is None and design.intercept is not None:
        # What was constant in the fitted rows need not be so in these.
        name = design.names[design.intercept]
        if name in labels:
            x[:, design.intercept] = numbers(source.column(labels[name]), name)
        return x, ()
    findings = []
    for term, places in zip(design.terms, design.term_columns, strict=True):
        plain_column = len(term.factors) == 1 and design.factors[term.name].expression.bare
        if not plain_column and (undefined := np.isnan(x[:, places]).any(1) & ~missing).any():
            findings.append(UNDEFINED(rows=source.named(undefined), term=term.name))
            missing = missing | undefined
    return x, tuple(findings)


def _from_matrix(design: Design, exog: Any) -> Array:
    if isinstance(exog, pd.DataFrame):
        labels = [str(label) for label in exog.columns]
        lacking = [name for name in design.names if name not in labels]
        named = design.formula is not None and any(isinstance(c, str) for c in exog.columns)
        if not lacking:
            exog = exog.iloc[:, [labels.index(name) for name in design.names]]
        elif named:
            raise DataError(f"exog lacks the design's column {listing(map(repr, lacking))}.")
    x = as_matrix(exog)
    x = x.T if np.ndim(exog) == 1 and len(design.names) > 1 else x
    if x.shape[1] != len(design.names):
        raise DataError(
            f"exog has {plural(x.shape[1], 'column')}; the model has {len(design.names)}: "
            f"{listing(design.names, 10)}."
        )
    return x


def _condition(about: About, source: Source, role: str, given: Any) -> Array | None:
    """Read the offset or the exposure: as given, or else from the column that the fit used."""
    if given is None and role in about.extras:
        given = about.extras[role]
        if not given:
            raise DataError(f"The model has an {role}, so pass {role}= for the new rows too.")
    return None if given is None else read_numbers(source, given, role)


def read_new_rows(
    about: About, exog: Any, offset: Any, transform: bool = True, exposure: Any = None
) -> NewRows:
    design = about.design
    exog = _as_table(exog, design.variables)
    records = isinstance(exog, list) and bool(exog) and isinstance(exog[0], dict)
    is_table = records or isinstance(exog, pd.DataFrame | dict) or hasattr(exog, "to_pandas")
    source = Source.of(exog) if is_table else None
    exog = with_names(exog) if source is None else source.frame
    if source is None and isinstance(exog, pd.DataFrame):
        source = Source(exog, None, False)
    if design.formula is None:
        transform = source is not None and about.named
    findings: tuple[Finding, ...] = ()
    if not transform:
        x = _from_matrix(design, exog)
    elif source is None:
        raise DataError(
            "A model made from a formula predicts from a frame with the formula's columns. "
            "To pass a design matrix, add transform=False."
        )
    else:
        x, findings = _from_variables(about, source)
    if source is None:
        source = Source(pd.DataFrame(index=pd.RangeIndex(len(x))), None, False)
    check_finite(x, column_range(x), design.names, source)

    index = source.index if is_table or transform else None
    offset = _condition(about, source, "offset", offset)
    return NewRows(x, offset, index, findings, _condition(about, source, "exposure", exposure))


def read_outcomes(about: About, exog: Any, endog: Any) -> Array:
    """Return the 0/1 outcomes of new rows, with NaN where one is missing."""
    if about.response.kind != "binary" and endog is None:
        raise DataError(
            "The response is grouped. Give held-out rows of one trial each, with their 0/1 "
            "outcomes as endog, or leave exog out to use cross-validation."
        )
    is_table = not isinstance(exog, np.ndarray | list)
    blank = pd.DataFrame(index=pd.RangeIndex(0 if is_table else len(exog)))
    source = Source.of(exog) if is_table else Source(blank, None, False)
    given = about.response.name if endog is None else endog
    return outcomes_as_fitted(about.response, plain(source.per_row(given, "endog"), "endog"))
