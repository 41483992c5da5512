"""A sample from a formula and a frame in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Finding
from .._common.words import shown
from .._formula import syntax
from .._formula.columns import label_findings, level_counts, looks_numeric, not_numbers, plain
from .._formula.design import Design, Factor, check_size, code_terms
from .._formula.expression import Columns, Expression, Formula, Levels, read_expression
from .._formula.limits import MAX_COLUMNS, check_together, check_widths, term_widths
from .._solver.outliers import column_range
from . import assemble
from .response import Response
from .sample import MemorySample
from .source import Source, frozen
from .weights import Extras

Value = Array | Levels


def take_columns(columns: Columns, rows: Array | None) -> Columns:
    if rows is None:
        return columns
    return {name: column.iloc[rows].reset_index(drop=True) for name, column in columns.items()}


def _take(value: Value, rows: Array | None) -> Value:
    if rows is None:
        return value
    return replace(value, values=value.values[rows]) if isinstance(value, Levels) else value[rows]


def undefined(value: Value) -> Array:
    return np.asarray(value.values.isna() if isinstance(value, Levels) else np.isnan(value).any(1))


def _same(first: Value, second: Value) -> bool:
    if isinstance(first, Levels) and isinstance(second, Levels):
        return list(map(str, first.values)) == list(map(str, second.values))
    if isinstance(first, Levels) or isinstance(second, Levels) or first.shape != second.shape:
        return False
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-12, equal_nan=True))


def is_rowwise(expression: Expression, columns: Columns, value: Value) -> bool:
    """Test whether some unrepresentative rows get the same values when taken alone."""
    if expression.bare or expression.bare_factor:
        return True
    lead = columns[expression.columns[0]].iloc[:1000]
    order = np.argsort(pd.factorize(lead, sort=lead.dtype.kind in "fi")[0], kind="stable")
    own = {name: columns[name] for name in expression.columns}
    for rows in (order[:30][::-1], order[-30:], order[len(order) // 2 :][:1]):
        try:
            if not _same(expression.evaluate(take_columns(own, rows)), _take(value, rows)):
                return False
        except DataError:
            return False
    return True


def raw_gaps(expressions: Sequence[Expression], columns: Columns) -> dict[str, Array]:
    """Mark where each column is missing, unless the formula itself deals with that."""
    names = {name: 0 for expression in expressions for name in expression.needed}
    return {name: columns[name].isna().to_numpy() for name in names}


@dataclass
class Reading:
    """Formulas read against one frame, before any row is dropped."""

    source: Source
    expressions: dict[str, Expression]
    extras: Extras

    @cached_property
    def columns(self) -> Columns:
        names = {name: 0 for e in self.expressions.values() for name in e.columns}
        return {name: plain(self.source.column(name), name) for name in names}

    @cached_property
    def extra_values(self) -> dict[str, Array]:
        return self.extras.read(self.source)

    @cached_property
    def gaps(self) -> dict[str, Array]:
        gaps = raw_gaps(list(self.expressions.values()), self.columns)
        return gaps | self.extras.gaps(self.extra_values)

    def left(self, formula: Formula, values: Mapping[str, Value]) -> list[pd.Series]:
        series = []
        for code in formula.left:
            value = values[code]
            if not isinstance(value, Levels) and value.shape[1] > 1:
                raise DataError(f"The response {code} has several columns; write 'a + b ~ x'.")
            column = value.values if isinstance(value, Levels) else value[:, 0]
            series.append(pd.Series(column, name=code, copy=False))
        return series


@dataclass
class _Evaluated:
    source: Source
    values: dict[str, Value]
    expressions: dict[str, Expression]
    rowwise: dict[str, bool]
    extras: dict[str, Array]
    findings: list[Finding]


def _evaluate(reading: Reading, formulas: Sequence[Formula]) -> _Evaluated:
    """Evaluate every factor on the rows that all of them can use."""
    source, extras = reading.source, reading.extra_values
    nothing = np.zeros(len(source), dtype=bool)
    complete = assemble.keep_rows(source, reading.gaps, nothing, reading.extras)
    columns, rows = take_columns(reading.columns, complete), source.taking(complete)
    values, rowwise, gaps, findings = {}, {}, {}, []
    for code, expression in reading.expressions.items():
        if expression.stateful:
            continue
        value = expression.evaluate(columns)
        rowwise[code] = is_rowwise(expression, columns, value)
        if not rowwise[code]:  # a lag must see the rows that are about to be dropped
            value = _take(expression.evaluate(reading.columns), complete)
        values[code] = value
        if not expression.bare:
            gaps[code] = undefined(value)
            if rowwise[code] and gaps[code].any():
                message = f"{code} is undefined in {rows.named(gaps[code])}."
                findings.append(
                    Finding.worded("missing values", "warning", message, "They are dropped.")
                )
    extras = {role: v if complete is None else v[complete] for role, v in extras.items()}
    empty = assemble.empty_rows(
        reading.left(formulas[0], values), extras, reading.extras.event, rows
    )
    usable = assemble.keep_rows(rows, gaps, empty, reading.extras)
    if usable is not None:
        rows = rows.taking(usable)
        columns = take_columns(columns, usable)
        values = {code: _take(value, usable) for code, value in values.items()}
        extras = {role: value[usable] for role, value in extras.items()}
    expressions = dict(reading.expressions)
    if len(values) < len(expressions):
        _check_size_ahead(formulas, expressions, values, len(rows))
    for code in [code for code in expressions if code not in values]:
        _check_arguments(expressions[code], columns, rows)
        expressions[code] = expressions[code].learn(columns)
        values[code] = expressions[code].evaluate(columns)
        rowwise[code] = is_rowwise(expressions[code], columns, values[code])
        if undefined(values[code]).any():
            raise DataError(
                f"{code} is undefined in {rows.named(undefined(values[code]))}. Its argument is "
                "constant, or is missing or infinite in some row."
            )
    return _Evaluated(rows, values, expressions, rowwise, extras, findings)


def _check_size_ahead(
    formulas: Sequence[Formula],
    expressions: Mapping[str, Expression],
    values: Mapping[str, Value],
    rows: int,
) -> None:
    """Count the columns before any spline is built, since that alone may take the memory."""
    sizes, categorical = {}, set()
    for code, expression in expressions.items():
        if isinstance(value := values.get(code), Levels):
            sizes[code] = len(level_counts(value.values))
            categorical.add(code)
        elif value is None:
            sizes[code] = syntax.spline_width(code, expression.namespace)
        else:
            sizes[code] = value.shape[1]
    for formula in formulas:
        check_widths(term_widths(formula.terms, sizes, categorical), rows)


def _check_arguments(expression: Expression, columns: Columns, source: Source) -> None:
    """One bad value spoils all that a transform learns, so find it while it has a row."""
    for name in expression.columns:
        if columns[name].dtype.kind == "f":
            _check_value(name, columns[name].to_numpy()[:, None], source)
    for code in syntax.outer_arguments(expression.code)[:1]:
        argument = replace(expression, code=code)
        if not argument.stateful and not isinstance(value := argument.evaluate(columns), Levels):
            _check_value(code, value, source)
            if undefined(value).any():
                raise DataError(
                    f"In {expression.code}, {code} is undefined in "
                    f"{source.named(undefined(value))}. Correct or drop them first."
                )


def _check_value(code: str, value: Array, source: Source) -> None:
    if np.isinf(value).any():
        raise assemble.infinite(code, value, np.isinf(value).max(axis=1), source)


def categorical_factor(
    expression: Expression, counts: Mapping[Any, int], declared: bool, frame: Any
) -> tuple[Factor, list[Finding]]:
    """Make a factor from the counts of its levels; `frame` has the columns' original dtypes."""
    code, name = expression.code, expression.columns[0]
    dtype = frame.dtypes[name]
    if expression.bare and not declared and dtype != "category" and looks_numeric(counts):
        raise not_numbers(name, counts, f"; if it is a factor, write C({code})")
    levels = tuple(counts)
    if dtype.kind in "iu" and expression.bare_factor:
        levels = tuple(map(int, levels))  # gaps made floats of them
    findings = label_findings(code, levels) if len(levels) <= MAX_COLUMNS else []
    if len(levels) == 1:
        message = f"{code} has only the level {shown(levels[0])} in the rows used."
        findings.append(
            Finding.worded("levels", "warning", message, "It has no effect to estimate.")
        )
    return Factor(expression, levels), findings


def _refuse_identifier(expression: Expression, counts: Mapping[Any, int], source: Source) -> None:
    code, rows, frame = expression.code, len(source), source.frame
    as_read = expression.bare and frame.dtypes[expression.columns[0]] != "category"
    if rows <= 50 or len(counts) <= (rows // 2 if as_read else rows - 1):
        return
    if as_read and looks_numeric(counts):
        return  # the fault is another, and is reported next
    if len(counts) == rows:
        many = f"a different level in each of the {rows:,} rows"
    else:
        many = f"{len(counts):,} levels in {rows:,} rows"
    hint = f" If it measures something, make it a number; if it is a factor, write C({code})."
    raise DataError(
        f"{code} has {many}, as an identifier does. Leave it out of the formula."
        + (f" It holds text such as {shown(next(iter(counts)))}.{hint}" if as_read else "")
    )


def _factor(code: str, evaluated: _Evaluated, response: Response) -> tuple[Factor, list[Finding]]:
    expression, value, source = (
        evaluated.expressions[code],
        evaluated.values[code],
        evaluated.source,
    )
    if isinstance(value, Levels):
        counts = level_counts(value.values)
        if response.kind == "binary":
            _refuse_identifier(expression, counts, source)
        factor, findings = categorical_factor(expression, counts, value.declared, source.frame)
    else:
        _check_value(code, value, source)
        factor, findings = Factor(expression, None, value.shape[1]), []
    return replace(factor, rowwise=evaluated.rowwise[code]), findings


def _sample(
    formula: Formula,
    reading: Reading,
    evaluated: _Evaluated,
    response: Response,
    found: Mapping[str, tuple[Factor, list[Finding]]],
) -> MemorySample:
    source, values, rows = evaluated.source, evaluated.values, len(evaluated.source)
    left = reading.left(formula, values)
    factors = {code: found[code][0] for code in formula.codes}
    findings = [*evaluated.findings, *(one for code in factors for one in found[code][1])]
    contrasts = {code: getattr(values[code], "contrast", None) for code in factors}
    design = Design(factors, code_terms(formula.terms, factors, contrasts), formula.text)
    if not design.names:
        raise DataError(f"The formula {formula.text!r} has no terms to estimate.")
    encoded = {code: factor.encode(values[code]) for code, factor in factors.items()}
    x = design.fill(encoded, rows, design.terms)
    extent = column_range(x)
    assemble.check_finite(x, extent, design.names, source)

    part = assemble.make_part(x, left, response, evaluated.extras, source)
    sample = assemble.finish(design, response, part, extent, source, reading.extras, findings)
    used = [name for code in formula.left for name in evaluated.expressions[code].columns]
    sample.used = (*used, *design.variables)
    return sample


def _read(code: str, source: Source, caller: Mapping[str, Any]) -> Expression:
    read, _, quoted = syntax.names_in(syntax.tree_of(code))
    for name in (*read, *quoted):
        if name not in source.frame.columns:
            source.refuse_index_level(name)
    expression = read_expression(code, source.frame.columns, caller)
    for name in expression.columns:
        source.column(name)  # refuses a name that several columns share
    return expression.with_categories(source.frame)


def samples_from_formulas(
    texts: Sequence[str], data: Any, extras: Extras, caller: Mapping[str, Any]
) -> list[MemorySample]:
    """Make a sample for each formula, all on the rows that every one of them can use."""
    formulas = [Formula.parse(text) for text in texts]
    if len({formula.left for formula in formulas}) > 1:
        raise DataError("Formulas can be compared only if they have the same response.")
    source = Source.of(data)
    source = replace(source, frame=frozen(source.frame))
    for formula in formulas:
        for name, values in formula.caller_arrays(caller, len(source)).items():
            if name not in source.frame.columns:
                source.frame[name] = source.per_row(values, name).array.copy()
    codes = {code: 0 for formula in formulas for code in (*formula.left, *formula.codes)}
    reading = Reading(source, {code: _read(code, source, caller) for code in codes}, extras)
    if any(reading.expressions[code].stateful for code in formulas[0].left):
        raise DataError("The response cannot be centred, scaled or made into a spline.")
    evaluated = _evaluate(reading, formulas)
    response = assemble.response_of(reading.left(formulas[0], evaluated.values), extras)
    right = {code: 0 for formula in formulas for code in formula.codes}
    found = {code: _factor(code, evaluated, response) for code in right}
    factors, rows = {code: factor for code, (factor, _) in found.items()}, len(evaluated.source)
    check_together([check_size(formula.terms, factors, rows) for formula in formulas], rows)
    return [_sample(formula, reading, evaluated, response, found) for formula in formulas]
