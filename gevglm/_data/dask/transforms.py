"""Learn stateful transforms over all partitions, from sums.

patsy's own way is to show one object every chunk in turn, and its splines keep every value.
Here each transform is left in the state that all rows in memory would have given it.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy
from patsy.mgcv_cubic_splines import CC, CR, TE
from patsy.splines import BS
from patsy.state import Center, Standardize

from ..._common.arrays import Array, triangle
from ..._common.errors import DataError
from ..._formula.expression import Expression
from ..._formula.polynomial import Polynomial
from ..._solver.blocks import Sums
from .. import assemble
from .partitions import Partitions
from .reading import FrameReader, Usable

MAX_DISTINCT = 100_000
_MOST_QUANTILES = 50  # each takes up to 1 MB of counts in a pass
_SIGN = np.uint64(1 << 63)


@dataclass(frozen=True)
class _Call:
    """The arguments that one partition gives a transform: the data, and the rest."""

    data: tuple[Array, ...]
    options: dict[str, Any]

    @property
    def x(self) -> Array:
        return self.data[0]


class _Recorder:
    def memorize_chunk(self, *args: Any, **kwargs: Any) -> None:
        self.arguments = args, kwargs


def _call(expression: Expression, name: str, rows: Usable) -> _Call:
    for column in expression.columns:
        values = rows.columns[column].to_numpy() if rows.columns[column].dtype.kind == "f" else None
        if values is not None and np.isinf(values).any():
            raise assemble.infinite(column, values, np.isinf(values), rows.source)
    factor, state, _ = expression.fresh_state()
    transforms = state["transforms"]
    for known, attributes in expression.learnt.items():
        transforms[known].__dict__ = dict(attributes)
    transform, transforms[name] = transforms[name], _Recorder()
    try:
        factor.memorize_chunk(state | {"pass_bins": [[name]]}, 0, expression.inputs(rows.columns))
        args, options = transforms[name].arguments
        if not isinstance(transform, TE):
            options = inspect.signature(transform.memorize_chunk).bind(*args, **options).arguments
            args = (options.pop("x"),)
        data = tuple(np.asarray(values, dtype=float) for values in args)
    except (patsy.PatsyError, ValueError, TypeError) as error:
        raise expression.failure(error, rows.columns) from error
    for values in data:
        if not (finite := np.isfinite(values).reshape(len(values), -1).all(axis=1)).all():
            raise DataError(
                f"{expression.code} is undefined: its argument is missing or infinite in "
                f"{rows.source.named(~finite)}."
            )
    return _Call(data, dict(options))


@dataclass(frozen=True)
class _Calls:
    """The calls of one transform in an expression, on every partition."""

    partitions: Partitions
    reader: FrameReader
    expression: Expression
    name: str

    def sum(self, function: Callable[[_Call], Sums]) -> Sums:
        expression, name = self.expression, self.name
        sums = self.partitions.sum(self.reader, lambda r: function(_call(expression, name, r)))
        return sums[1:]


@dataclass(frozen=True)
class _Summary:
    count: int
    mean: Array
    squares: Array  # about the mean
    low: Array
    high: Array
    example: _Call  # of one row

    @classmethod
    def of(cls, call: _Call) -> "_Summary":
        x = call.x.reshape(len(call.x), -1)
        mean, example = x.mean(axis=0), _Call(tuple(a[:1].copy() for a in call.data), call.options)
        return cls(len(x), mean, ((x - mean) ** 2).sum(axis=0), x.min(0), x.max(0), example)

    def __add__(self, other: "_Summary") -> "_Summary":
        count, gap = self.count + other.count, other.mean - self.mean
        return _Summary(
            count,
            self.mean + gap * other.count / count,
            self.squares + other.squares + gap**2 * (self.count * other.count / count),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.example,
        )

    @property
    def ends(self) -> Array:
        return np.array([self.low, self.high])


@dataclass(frozen=True)
class _Distinct:
    values: Array | None  # None: too many

    @classmethod
    def of(cls, values: Array) -> "_Distinct":
        values = np.unique(values)
        return cls(values if len(values) <= MAX_DISTINCT else None)

    def __add__(self, other: "_Distinct") -> "_Distinct":
        if self.values is None or other.values is None:
            return _Distinct(None)
        return _Distinct.of(np.r_[self.values, other.values])


def _sortable(x: Array) -> Array:
    """Map floats to unsigned integers of the same order."""
    bits = np.ascontiguousarray(x.ravel()).view(np.uint64)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _order_statistics(calls: _Calls, ranks: Array) -> Array:
    """Find the values at given ranks exactly, 16 bits a pass."""
    found, ranks = np.zeros(len(ranks), dtype=np.uint64), ranks.copy()
    for shift in np.array([48, 32, 16, 0], dtype=np.uint64):
        prefixes, which = np.unique(found, return_inverse=True)

        def histograms(call: _Call, shift: Any = shift, prefixes: Array = prefixes) -> Sums:
            keys = _sortable(call.x) >> shift
            heads, digits = keys >> np.uint64(16), (keys & np.uint64(0xFFFF)).astype(np.intp)
            return (np.array([np.bincount(digits[heads == p], minlength=2**16) for p in prefixes]),)

        counts = calls.sum(histograms)[0][which]
        below = counts.cumsum(axis=1) <= ranks[:, None]
        ranks -= (counts * below).sum(axis=1)
        found = (found << np.uint64(16)) | below.sum(axis=1).astype(np.uint64)
    return np.where(found >= _SIGN, found ^ _SIGN, ~found).view(float)


def _quantiles(calls: _Calls, count: int, shares: Array) -> Array:
    places = shares * (count - 1)
    ranks = np.r_[np.floor(places), np.ceil(places)].astype(np.int64)
    lower, upper = _order_statistics(calls, ranks).reshape(2, -1)
    return lower + (upper - lower) * (places - np.floor(places))


def _center(transform: Any, calls: _Calls, summary: _Summary) -> None:
    transform.memorize_chunk(summary.mean[None, :])


def _standardize(transform: Any, calls: _Calls, summary: _Summary) -> None:
    transform.current_n, transform.current_mean = summary.count, summary.mean
    transform.current_M2 = summary.squares


def _polynomial(transform: Any, calls: _Calls, summary: _Summary) -> None:
    transform.memorize_chunk([], **summary.example.options)  # checks the degree
    centre = summary.mean.item()
    spread = float(np.sqrt(summary.squares.item() / summary.count)) or 1.0
    powers = summary.example.options.get("degree", 1) + 1
    (triangles,) = calls.sum(
        lambda call: ([triangle(np.vander((call.x - centre) / spread, powers, True))],)
    )
    transform.centre, transform.spread = centre, spread
    transform.triangle = triangle(np.vstack(triangles))
    transform.memorize_finish()


def _b_spline(transform: Any, calls: _Calls, summary: _Summary) -> None:
    options = dict(summary.example.options)
    if options.get("knots") is None and options.get("df") is not None:
        inner = options["df"] - options.get("degree", 3) - bool(options.get("include_intercept"))
        if inner > _MOST_QUANTILES:
            raise ValueError(f"on a Dask frame, give knots= if there are over {_MOST_QUANTILES}")
        if inner > 0:
            options["knots"] = _quantiles(calls, summary.count, np.linspace(0, 1, inner + 2)[1:-1])
    transform.memorize_chunk(summary.ends, **options)
    transform.memorize_finish()


def _centred_if_asked(transform: Any, calls: _Calls, options: dict[str, Any]) -> None:
    if isinstance(options.get("constraints"), str):
        kind, free = type(transform), vars(transform) | {"_constraints": None}

        def totals(call: _Call) -> Sums:
            unconstrained = kind()  # patsy's transforms refuse to be pickled
            unconstrained.__dict__ = free
            return unconstrained.transform(*call.data).sum(axis=0), len(call.x)

        total, count = calls.sum(totals)
        transform._constraints = total[None, :] / count


def _cubic_spline(transform: Any, calls: _Calls, summary: _Summary) -> None:
    options, values = summary.example.options, summary.ends
    if options.get("knots") is None:
        # These knots are quantiles of the distinct values, which no sum gives.
        values = calls.sum(lambda call: (_Distinct.of(call.x),))[0].values
        if values is None:
            raise DataError(
                f"{calls.expression.code} places its knots among the distinct values, and with "
                f"over {MAX_DISTINCT:,} of them that needs all rows in one place. Give knots=, "
                "or use bs()."
            )
    transform.memorize_chunk(values, **options)
    transform.memorize_finish()
    _centred_if_asked(transform, calls, options)


def _tensor(transform: Any, calls: _Calls, summary: _Summary) -> None:
    transform.memorize_chunk(*summary.example.data, **summary.example.options)
    transform.memorize_finish()
    _centred_if_asked(transform, calls, summary.example.options)


_LEARNERS = {
    Center: _center,
    Standardize: _standardize,
    Polynomial: _polynomial,
    BS: _b_spline,
    CR: _cubic_spline,
    CC: _cubic_spline,
    TE: _tensor,
}


def learn(expression: Expression, partitions: Partitions, reader: FrameReader) -> Expression:
    """Return the expression with its transforms learnt, the innermost first."""
    _, state, _ = expression.fresh_state()
    transforms, learnt = state["transforms"], {}
    if any(type(transform) not in _LEARNERS for transform in transforms.values()):
        raise DataError(
            f"{expression.code} uses a stateful transform that needs all rows in one place. On a "
            "Dask frame use center, standardize, poly, bs, cr, cc or te, or compute the column."
        )
    for name in (name for names in state["pass_bins"] for name in sorted(names)):
        calls = _Calls(partitions, reader, expression, name)
        (summary,) = calls.sum(lambda call: (_Summary.of(call),))
        try:
            _LEARNERS[type(transforms[name])](transforms[name], calls, summary)
        except DataError:
            raise
        except (ValueError, TypeError) as error:
            raise DataError(f"Cannot evaluate {expression.code}: {error}.") from error
        learnt[name] = transforms[name]
        expression = expression.with_state({"transforms": learnt})
    return expression
