"""Samples from formulas, in three steps: survey the columns, learn the transforms, encode.

Each step sees the rows only through sums over partitions, of which a pandas frame has one.
"""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import Kind
from .._common.words import named_rows
from .._formula import syntax
from .._formula.expression import Expression, read_expression
from .._formula.formula import Formula, GroupTerm
from .._formula.limits import MAX_COLUMNS, check_together, check_widths, term_widths
from .._solver.blocks import Sums
from .assemble import Plan, check_infinite
from .doubts import doubts
from .frames import Frames, OneFrame
from .from_formula import group_levels, make_design, make_factor
from .keys import Keys, key_column
from .response import Response, counts_response, read_response, value_counts
from .sample import MemorySample, Sample
from .source import Source, frozen, is_dask
from .survey import ByName, Seen, Tally
from .usable import Reader, Usable, no_rows_left
from .weights import Extras

UNDEFINED = Kind("missing values", "warning", "{code} is undefined in {rows}.", "They are dropped.")


def read_samples(
    texts: Sequence[str], data: Any, extras: Extras, caller: Mapping[str, Any]
) -> Sequence[Sample]:
    """Make a sample for each formula, all on the rows that every one of them can use."""
    formulas = [Formula.parse(text).with_smooths(caller) for text in texts]
    frames, dtypes = _open(formulas, data, extras, caller)
    codes = {code: 0 for formula in formulas for code in formula.codes}
    right = [frames.reader.expressions[code] for code in codes]
    left = tuple(frames.reader.expressions[code] for code in frames.reader.left)
    groups = [group for formula in formulas for group in formula.groups]
    with frames.progress():
        lost, seen, (keys, *outcomes) = _survey(
            frames, [e for e in right if not e.stateful], groups
        )
        all_rows, rows, _, undefined = lost
        response = _response(frames.reader, outcomes)
        binary, held = response.kind == "binary", rows if frames.whole else 1
        levels = {
            g.variables: group_levels(g, keys[g.variables], dtypes, rows, binary) for g in groups
        }
        if stateful := [expression for expression in right if expression.stateful]:
            _check_sizes(formulas, right, seen, held)  # a spline alone may take all the memory
            seen |= _survey(frames, frames.each(partial(_learn, frames, response), stateful))[1]

        factors = {code: make_factor(seen[code], dtypes, rows if binary else 0) for code in codes}
        _check_sizes(formulas, right, seen, held)
        dropped = [
            UNDEFINED(code=code, rows=named_rows(labels))
            for code, labels in undefined.items()
            if code not in seen or seen[code].rowwise  # a lag is meant to lose its first row
        ]

        def sample(formula: Formula) -> Sample:
            design = make_design(formula, factors, seen, levels)
            counted = not binary or "freq_weights" in extras.given
            found = [*dropped, *doubts(formula, design, seen, counted)]
            return frames.encode(Plan(design, response, extras, rows, all_rows - rows, found, left))

        return frames.each(sample, formulas)


def with_formula(
    sample: MemorySample, text: str, columns: Mapping[str, Array] | None = None
) -> MemorySample:
    """Return the same rows, response and weights under the right-hand side of another formula.

    It may use the functions that the sample's own formula knew, and `columns`, which have a
    value for each row in use.
    """
    part, source, old = sample.part, sample.source, sample.about.design
    kept = np.arange(len(source)) if source.kept is None else source.kept
    # Rows without this response are dropped, and yet a lag still sees them.
    count = 1.0 if part.count is None else part.count
    added = {**(columns or {}), "_events": count * part.y, "_others": count * (1 - part.y)}
    every, frame = pd.RangeIndex(len(source.frame)), source.frame.copy(deep=False)
    for name, values in added.items():
        frame[name] = pd.Series(values).set_axis(kept).reindex(every).array
    caller = ChainMap(*(factor.expression.namespace for factor in old.factors.values()))
    (new,) = read_samples(["_events + _others ~" + text.partition("~")[2]], frame, Extras(), caller)
    new = new.in_memory("Another formula")
    if new.about.rows != sample.about.rows:
        raise DataError(f"{text!r} cannot use all the rows of the fit.")
    design, coded = replace(new.about.design, formula=text), new.part
    return MemorySample(
        replace(sample.about, design=design),
        new.extent,
        replace(part, x=coded.x, codes=coded.codes, loadings=coded.loadings),
        replace(source, frame=frame.drop(columns=["_events", "_others"])),
        (*sample.used, *design.variables, *design.grouping_variables),
    )


def _open(
    formulas: Sequence[Formula], data: Any, extras: Extras, caller: Mapping[str, Any]
) -> tuple[Frames, Any]:
    """Match the formulas' names to columns. Return the frames, and the types of their columns."""
    if len({formula.left for formula in formulas}) > 1:
        raise DataError("Formulas can be compared only if they have the same response.")
    if is_dask(data):
        from .dask.frames import DaskFrames, header

        source = header(data)
    else:
        source = Source.of(data)
        source = replace(source, frame=frozen(source.frame))
        for formula in formulas:
            for name, values in formula.caller_arrays(caller, len(source)).items():
                if name not in source.frame.columns:
                    source.frame[name] = source.per_row(values, name).array.copy()
    codes = {code: 0 for formula in formulas for code in (*formula.left, *formula.codes)}
    expressions = {code: _expression(code, source, caller) for code in codes}
    keys = {n: g.text for formula in formulas for g in formula.groups for n in g.variables}
    for name, text in keys.items():
        source.column(name, f" for {text}")
    reader = Reader(formulas[0].left, expressions, extras, tuple(keys))
    if any(expressions[code].stateful for code in reader.left):
        raise DataError("The response cannot be centred, scaled or made into a spline.")
    frames = DaskFrames(data, reader) if is_dask(data) else OneFrame(reader, reader.usable(source))
    return frames, source.frame.dtypes


def _expression(code: str, source: Source, caller: Mapping[str, Any]) -> Expression:
    read, _, quoted = syntax.names_in(syntax.tree_of(code))
    for name in (*read, *quoted):
        if name not in source.frame.columns:
            source.refuse_index_level(name)
    expression = read_expression(code, source.frame.columns, caller)
    for name in expression.columns:
        source.column(name)  # refuses a name that several columns share
    return expression.with_categories(source.frame)


def _survey(
    frames: Frames, expressions: Sequence[Expression], groups: Sequence[GroupTerm] = ()
) -> tuple[Sums, ByName, Sums]:
    """Return the losses, what is `Seen` of each factor, and the groups' and response's values."""
    first = not any(expression.stateful for expression in expressions)
    left = [frames.reader.expressions[code] for code in frames.reader.left]
    # On partitions, a response that reads other rows must be found out too.
    tried = [*expressions, *(e for e in left if not (frames.whole or e.elementwise))]

    def look(rows: Usable) -> Sums:
        seen = ByName({expression.code: Seen.of(expression, rows) for expression in tried})
        keys = ByName()
        for names, text in {group.variables: group.text for group in groups}.items():
            role = f"group in {text}"
            keys[names] = Keys.of(
                [key_column(n, rows.columns[n], rows.source, role) for n in names]
            )
        if not first or len(rows.left) == 2:
            return seen, keys
        counts = value_counts(rows.left[0])
        strays = sum(not (isinstance(v, int | float) and 0 <= v <= 1) for v in counts)
        return seen, keys, Tally(counts, list(counts)), strays

    lost, sums = frames.sum(look)
    if not sums:
        raise no_rows_left(lost[0], lost[2])
    for code, seen in sums[0].items():
        if not (frames.whole or seen.holds_across_partitions()):
            raise DataError(
                f"{code} depends on the other rows of the data, so it needs all rows in one "
                "place: each partition would give it another meaning. Compute it as a column of "
                "the Dask frame first, or use center() or standardize(), which are learnt over "
                "all partitions."
            )
    return lost, sums[0], sums[1:]


def _response(reader: Reader, outcomes: Sequence[Any]) -> Response:
    event, trials = reader.extras.event, "var_weights" in reader.extras.given
    if len(reader.left) == 2:
        return counts_response(reader.left, event)
    (name,), (tally, strays) = reader.left, outcomes
    if tally.overflowed and (strays or not trials or event is not None):
        raise DataError(
            f"The response {name} must have two values, but holds over {MAX_COLUMNS:,}. Say what "
            f"the event is, as in 'I({name} > 0) ~ ...', or give a proportion's number of trials "
            "as var_weights=."
        )
    return read_response(name, tally.counts, event, trials)


def _check_sizes(
    formulas: Sequence[Formula], right: Sequence[Expression], seen: Mapping[str, Seen], rows: int
) -> None:
    """Refuse designs that are too large, before they are allocated."""
    sizes = {
        e.code: seen[e.code].size if e.code in seen else syntax.spline_width(e.code, e.namespace)
        for e in right
    }
    categorical = {code for code in seen if seen[code].tally is not None}
    widths = [term_widths(formula.all_terms, sizes, categorical) for formula in formulas]
    for own in widths:
        check_widths(own, rows)
    check_together([sum(own.values()) for own in widths], rows)


def _learn(frames: Frames, response: Response, expression: Expression) -> Expression:
    """Return the expression with its transforms learnt, the innermost first."""
    for key in expression.calls:
        total = partial(_total, frames, response, expression, key)
        try:
            moments, (call, *_) = total(lambda call: call.glance())
            state = call.learn(moments, total)
            with np.errstate(all="ignore"):
                call.apply(state)  # bad options are no fault of any one partition
        except DataError:
            raise
        except (ValueError, TypeError, IndexError) as error:
            reason = str(error).rstrip(".")
            raise DataError(f"Cannot evaluate {expression.code}: {reason}.") from error
        expression = replace(expression, learnt=expression.learnt | {key: state})
    return expression


def _total(
    frames: Frames,
    response: Response,
    expression: Expression,
    key: str,
    function: Callable[[Any], Sums],
) -> Sums:
    def on_partition(rows: Usable) -> Sums:
        call = expression.call(key, rows.columns)
        # One bad value spoils all that a transform learns, so find it while it has a row.
        if not np.isfinite(call.matrix).all():
            argument = expression.calls[key].argument
            check_infinite(argument, call.matrix, rows.source)
            raise DataError(
                f"In {expression.code}, {argument} is undefined in "
                f"{rows.source.named(np.isnan(call.matrix).any(1))}. Correct or drop them first."
            )
        call.count = rows.count(response)
        return function(call)

    return frames.sum(on_partition)[1]
