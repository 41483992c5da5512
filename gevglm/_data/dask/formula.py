"""Samples from formulas and a Dask frame."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..._common.errors import DataError
from ..._common.findings import Finding
from ..._formula import syntax
from ..._formula.design import Design, Factor, check_size, code_terms
from ..._formula.expression import Expression, Formula
from ..._formula.limits import MAX_COLUMNS, check_widths
from .. import assemble
from ..from_formula import _read, _refuse_identifier, categorical_factor
from ..response import Response, read_response
from ..sample import About, Part
from ..source import Source
from ..weights import CONDITIONS, Extras
from .partitions import Partitions, changed, together
from .progress import progress
from .reading import FrameReader
from .rows import ChunkReader
from .sample import PartitionSample, header, take_census
from .survey import Survey, category_dtypes, survey
from .transforms import learn


def _response(formula: Formula, found: Survey, extras: Extras) -> Response:
    if len(formula.left) == 2:
        return assemble.response_of([pd.Series(name=code) for code in formula.left], extras)
    (name,), tally, trials = formula.left, found.response, "var_weights" in extras.given
    if tally.overflowed and not (tally.fractions and trials and extras.event is None):
        raise DataError(
            f"The response {name} must have two values, but holds over {MAX_COLUMNS:,}. Say what "
            f"the event is, as in 'I({name} > 0) ~ ...', or give a proportion's number of trials "
            "as var_weights=."
        )
    return read_response(name, tally.ordered, extras.event, trials)


def _design(
    formula: Formula, reader: FrameReader, found: Survey, response: Response, frame: pd.DataFrame
) -> tuple[Design, list[Finding]]:
    factors, contrasts = {}, {}
    findings: list[Finding] = []
    for code in formula.codes:
        expression, seen = reader.expressions[code], found.factors[code]
        if seen.declaration is None:
            factors[code] = Factor(expression, None, min(seen.widths))
            continue
        counts, declared = seen.tally.ordered, seen.declaration.declared
        if response.kind == "binary" and not seen.tally.overflowed:
            _refuse_identifier(expression, counts, Source(frame, np.broadcast_to(0, found.rows)))
        factors[code], more = categorical_factor(expression, counts, declared, frame)
        if seen.tally.overflowed:
            raise DataError(
                f"{code} has over {MAX_COLUMNS:,} levels, as an identifier does. Leave it out of "
                "the formula."
            )
        findings, contrasts[code] = findings + more, seen.declaration.contrast
    check_size(formula.terms, factors, 1)  # only its width can be too large
    design = Design(factors, code_terms(formula.terms, factors, contrasts), formula.text)
    if not design.names:
        raise DataError(f"The formula {formula.text!r} has no terms to estimate.")
    return design, findings


def _sample(
    formula: Formula, partitions: Partitions, frames: FrameReader, found: Survey
) -> PartitionSample:
    extras = frames.extras
    response = _response(formula, found, extras)
    design, findings = _design(formula, frames, found, response, header(partitions.data).frame)
    reader = ChunkReader(frames, design, response)
    census = take_census(partitions, reader)
    if census.mark[0, 0] != found.rows:
        raise changed()
    assemble.check_scale(census.extent, design.names)
    undefined = [
        Finding.worded(
            "missing values", "warning", f"{code} is undefined in {rows}.", "They are dropped."
        )
        for code, rows in found.undefined.items()
    ]
    about = About(
        design=design,
        response=response,
        rows=found.rows,
        count=float(census.totals.count),
        events=float(census.totals.event_count),
        dropped=found.all_rows - found.rows,
        extras=extras.sources,
        prevalence=extras.prevalence,
        findings=(*undefined, *findings, *assemble.count_findings(census.fractional)),
    )
    nothing = Part(np.empty((0, 0)), np.empty(0))
    scaled = assemble.weighted_to_population(nothing, census.totals, response, extras)
    reader = replace(reader, outcome_factors=scaled.outcome_factors)
    return PartitionSample(about, census.extent, partitions, reader, census)


def _extra_columns(data: Any, extras: Extras) -> list[str]:
    for role, given in extras.given.items():
        if isinstance(given, str):
            header(data).column(given, f" for {role}")
        elif not (role in CONDITIONS and isinstance(given, Real)):
            raise DataError(
                f"With a Dask frame, give {role} as the name of a column: a value for each row "
                "would need all rows in one place."
            )
    return [name for name in extras.sources.values() if name]


def _with_known_categories(
    expressions: dict[str, Expression], partitions: Partitions
) -> dict[str, Expression]:
    names = {name: 0 for expression in expressions.values() for name in expression.categories}
    unknown = [name for name in names if not partitions.data[name].cat.known]
    if not unknown:
        return expressions
    dtypes = category_dtypes(partitions, unknown)
    frame = header(partitions.data).frame.assign(
        **{name: pd.Categorical([], dtype=dtype) for name, dtype in dtypes.items()}
    )
    return {code: expression.with_categories(frame) for code, expression in expressions.items()}


def samples_from_partitions(
    texts: Sequence[str], data: Any, extras: Extras, caller: Mapping[str, Any]
) -> list[PartitionSample]:
    """Make a sample for each formula, all on the rows that every one of them can use."""
    if not (hasattr(data, "map_partitions") and hasattr(data, "columns")):
        raise TypeError(f"data must be a data frame, not a Dask {type(data).__name__}.")
    formulas = [Formula.parse(text) for text in texts]
    if len({formula.left for formula in formulas}) > 1:
        raise DataError("Formulas can be compared only if they have the same response.")
    codes = {code: 0 for formula in formulas for code in (*formula.left, *formula.codes)}
    expressions = {code: _read(code, header(data), caller) for code in codes}
    columns = [name for expression in expressions.values() for name in expression.columns]
    if any(expressions[code].stateful for code in formulas[0].left):
        raise DataError("The response cannot be centred, scaled or made into a spline.")
    for code, expression in expressions.items():
        if expression.stateful:  # before any spline is built
            check_widths({code: syntax.spline_width(code, expression.namespace)}, 1)
    # Assigning a column changes a Dask frame in place, but not its copies.
    partitions = Partitions(data.copy(), [*columns, *_extra_columns(data, extras)])
    with progress("Checking the data"):
        expressions = _with_known_categories(expressions, partitions)
        reader = FrameReader(formulas[0], expressions, extras)
        found = survey(partitions, reader)
        if stateful := [expression for expression in expressions.values() if expression.stateful]:
            learnt = together(lambda expression: learn(expression, partitions, reader), stateful)
            reader = replace(reader, expressions=expressions | {e.code: e for e in learnt})
            found = survey(partitions, reader)
        return together(lambda formula: _sample(formula, partitions, reader, found), formulas)
