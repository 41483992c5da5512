"""From ``cov_type`` and ``cov_kwds`` to a checked choice of covariance."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from .._common.arguments import one_of
from .._common.arrays import Array, combined_codes
from .._common.errors import DataError
from .._common.findings import Finding
from .._common.words import listing, suggestion
from .._data.sample import Cells, Sample
from .._formula.columns import (
    categorical,
    check_has_order,
    codes_of,
    is_labels,
    label_findings,
    numbers,
)
from .covariance import Recipe
from .dependence import EARTH_RADIUS_KM, Clusters, Dependence, Dyads, Lags, Neighbours

MAX_NEIGHBOUR_PAIRS = 2e9

_EVERYWHERE = ("information", "fix", "scaling_factor")
_LAGS = ("maxlags", "kernel", "weights_func", "use_correction")
_KEYWORDS = {
    **dict.fromkeys(("nonrobust", "HC0", "HC1", "HC2", "HC3"), ()),
    "cluster": ("groups", "use_correction", "df_correction"),
    "dyadic": ("groups", "df_correction"),
    "conley": ("coords", "cutoff", "kernel", "distance"),
    "HAC": _LAGS,
    "hac-panel": (*_LAGS, "groups", "time", "df_correction"),
    "hac-groupsum": (*_LAGS, "time", "df_correction"),
}
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LATITUDE = {"lat", "latitude", "decimallatitude"}
_LONGITUDE = {"lon", "long", "lng", "longitude", "decimallongitude"}

Keys = list[tuple[str, pd.Series]]


@dataclass(frozen=True)
class CovarianceChoice:
    recipe: Recipe
    #: In words, as in "clustered by country".
    description: str
    #: The keywords as given, less any that held a value for each row.
    keywords: dict[str, Any] = field(default_factory=dict)
    cells: Cells | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def codes(self) -> Array | None:
        return None if self.cells is None else self.cells.codes

    @property
    def dependent(self) -> bool:
        """Whether rows depend on each other, which is known even once they are removed."""
        return bool(_KEYWORDS[self.recipe.kind])

    def without_rows(self) -> "CovarianceChoice":
        return replace(self, recipe=replace(self.recipe, dependence=None), cells=None)


def _cells(table: Array) -> tuple[Array, Array]:
    """Return each row's cell, and one row from each cell."""
    cells = combined_codes(table)
    example = np.empty(cells.max() + 1, dtype=np.int64)
    example[cells] = np.arange(len(cells))
    return cells, example


def _names(keys: Keys) -> str:
    return listing(name for name, _ in keys)


@dataclass
class _Reader:
    kind: str
    keywords: Mapping[str, Any]
    sample: Sample
    keys_read: Keys = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def required(self, key: str) -> Any:
        if self.keywords.get(key) is None:
            raise ValueError(f"cov_type={self.kind!r} needs cov_kwds={{{key!r}: ...}}.")
        return self.keywords[key]

    def keys(self, role: str, count: int | None = None) -> Keys:
        keys = self.sample.keys(self.required(role), role)
        if not keys or (count is not None and len(keys) != count):
            raise ValueError(
                f"cov_type={self.kind!r} needs {count or 'one or more'} column(s) as {role}; "
                f"got {len(keys)}."
            )
        for name, values in keys:
            if is_labels(values):
                self.findings += label_findings(name, values.unique().tolist())
        self.keys_read += keys
        return keys

    def cluster(self) -> tuple[Dependence, Array, str]:
        keys = self.keys("groups")
        ways = np.column_stack([codes_of(values) for _, values in keys])
        for (name, _), way in zip(keys, ways.T, strict=True):
            if not way.any():
                raise DataError(f"{name} makes a single cluster; clustering needs at least two.")
        cells, example = _cells(ways)
        correction = bool(self.keywords.get("use_correction", True))
        return Clusters(ways[example], correction), cells, f"clustered by {_names(keys)}"

    def dyadic(self) -> tuple[Dependence, Array, str]:
        keys = self.keys("groups", 2)
        columns = [values for _, values in keys]
        if any(map(is_labels, columns)):
            # One member must have one code, in whichever column it stands.
            coded = [categorical(values, name) for name, values in keys]
            levels = [level for column in coded for level in column.categories]
            if len({isinstance(level, str) for level in levels}) > 1:
                raise DataError(f"{_names(keys)} must both be numbers or both be text.")
            self.findings += label_findings(_names(keys), list(dict.fromkeys(levels)))
            place = {level: code for code, level in enumerate(dict.fromkeys(levels))}
            columns = [np.array([place[v] for v in c.categories])[c.codes] for c in coded]
        first, second = pd.factorize(np.concatenate(columns))[0].reshape(2, -1)
        pairs = np.column_stack([np.minimum(first, second), np.maximum(first, second)])
        if pairs.max() < 3:
            raise DataError("Dyadic standard errors need at least four different members.")
        cells, example = _cells(pairs)
        return Dyads(pairs[example]), cells, f"dyadic in {_names(keys)}"

    def conley(self) -> tuple[Dependence, Array, str]:
        keys, cutoff = self.keys("coords", 2), self.required("cutoff")
        if not isinstance(cutoff, Real) or not 0 < float(cutoff) < np.inf:
            raise ValueError(f"cutoff must be a positive distance, not {cutoff!r}.")
        kernel = one_of("kernel", self.keywords.get("kernel", "bartlett"), ("bartlett", "uniform"))
        words = [set(map(str.casefold, _WORDS.findall(name))) for name, _ in keys]
        if words[0] & _LONGITUDE and words[1] & _LATITUDE:
            keys, words = keys[::-1], words[::-1]
        named = words[0] & _LATITUDE and words[1] & _LONGITUDE
        distance = self.keywords.get("distance", "spherical" if named else "planar")
        spherical = one_of("distance", distance, ("planar", "spherical")) == "spherical"
        if spherical and not named and "x" in words[0] and "y" in words[1]:
            keys = keys[::-1]
        cells, example = _cells(np.column_stack([codes_of(values) for _, values in keys]))
        points = np.column_stack([numbers(values, name)[example] for name, values in keys])
        if not np.isfinite(points).all():
            raise DataError(f"{_names(keys)} must be finite.")
        if spherical:
            points = _on_the_sphere(points, keys)
        neighbours = Neighbours(points, float(cutoff), kernel == "bartlett", spherical)
        if neighbours.pairs > MAX_NEIGHBOUR_PAIRS:
            raise DataError(
                f"The cutoff joins about {neighbours.pairs:.1e} pairs of places, and the limit is "
                f"{MAX_NEIGHBOUR_PAIRS:.0e}. Lower it, or round the coordinates to a grid."
            )
        if neighbours.pairs > 0.5 * len(points) ** 2:
            message = (
                "The cutoff joins most pairs of places, which makes standard errors too small."
            )
            advice = "Lower it. For degrees and kilometres, set 'distance': 'spherical'."
            self.findings.append(Finding.worded("covariance", "warning", message, advice))
        elif neighbours.pairs < 1.01 * len(points):
            message = "The cutoff joins hardly any two places, so it allows for no dependence."
            advice = f"Give it in {'kilometres' if spherical else 'the units of the coordinates'}."
            self.findings.append(Finding.worded("covariance", "warning", message, advice))
        within = f"{cutoff:,g} km" if spherical else f"{cutoff:,g}"
        axes = _names(keys)
        if spherical and not named:
            axes = f"latitude {keys[0][0]} and longitude {keys[1][0]}"
        return neighbours, cells, f"Conley in {axes}, {kernel.title()} kernel to {within}"

    def _lag_weights(self) -> Array:
        lags = self.required("maxlags")
        if not isinstance(lags, Integral) or not 0 <= int(lags) < self.sample.about.rows:
            raise ValueError(f"maxlags must be a whole number below the rows', not {lags!r}.")
        kernel = self.keywords.get("kernel", self.keywords.get("weights_func", "bartlett"))
        if callable(kernel):
            return np.asarray(kernel(lags), dtype=float)
        steps = np.arange(int(lags) + 1)
        bartlett = one_of("kernel", kernel, ("bartlett", "uniform")) == "bartlett"
        return 1 - steps / len(steps) if bartlett else np.ones(len(steps))

    def _periods(self) -> Array:
        """Count whole-numbered times as they are, so that gaps are gaps; rank any others."""
        ((name, time),) = self.keys("time", 1)
        check_has_order(name, time)
        if time.dtype.kind not in "if" or not (time == time.round()).all():
            return codes_of(time)
        steps = (time - time.min()).to_numpy(dtype=np.int64)
        steps = steps // max(np.gcd.reduce(steps), 1)
        if 2 * (seen := len(pd.unique(steps))) <= steps.max():
            message = (
                f"Only {seen:,} of the {steps.max() + 1:,} periods that {name} spans have rows, "
                "and the others count as gaps."
            )
            advice = "If it is a code such as 199712, make it a count of periods."
            self.findings.append(Finding.worded("covariance", "warning", message, advice))
        return steps

    def lags(self) -> tuple[Dependence, Array, str]:
        weights, rows = self._lag_weights(), self.sample.about.rows
        if self.kind == "hac-groupsum":
            period, default = self._periods(), "cluster"
            series = np.zeros_like(period)
        else:
            self.sample.in_memory(f"cov_type={self.kind!r}")
            series, period, default = np.zeros(rows, dtype=np.int64), np.arange(rows), ""
        if self.kind == "hac-panel":
            default, timed = "hac", self.keywords.get("time") is not None
            period = self._periods() if timed else period
            if timed and self.keywords.get("groups") is None:
                series = np.r_[0, np.cumsum(np.diff(period) < 0)]  # a unit starts as time falls
                if (np.diff(period) == 0).any():
                    raise DataError(
                        "Times repeat from one row to the next, so they do not show where a unit "
                        "starts. Give cov_kwds={'groups': ...} as well."
                    )
            else:
                series = codes_of(self.keys("groups", 1)[0][1])
            if not timed:
                period = pd.Series(series).groupby(series).cumcount().to_numpy()
        correction = self.keywords.get("use_correction", default) or ""
        if correction:
            correction = one_of(
                "use_correction", "hac" if correction is True else correction, ("hac", "cluster")
            )
        cells, example = _cells(np.column_stack([series, period]))
        lags = Lags(
            series[example], period[example], weights, correction, self.kind == "hac-groupsum"
        )
        name = {"HAC": "Newey-West", "hac-panel": "Newey-West within units"}
        return lags, cells, f"{name.get(self.kind, 'Driscoll-Kraay')}, to lag {len(weights) - 1}"


def _on_the_sphere(degrees: Array, keys: Keys) -> Array:
    if (np.abs(degrees) > (90, 360)).any():
        raise DataError(
            f"{_names(keys)} are not a latitude and a longitude in degrees, in that order. For "
            "projected coordinates, set 'distance': 'planar'."
        )
    latitude, longitude = np.radians(degrees).T
    ring = np.cos(latitude)
    return EARTH_RADIUS_KM * np.column_stack(
        [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
    )


def _is_setting(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) < 10 and all(isinstance(item, str) for item in value)
    return isinstance(value, str | int | float | np.bool_ | np.number)


def choose_covariance(
    cov_type: str, cov_kwds: Mapping[str, Any] | None, sample: Sample
) -> CovarianceChoice:
    if not isinstance(cov_kwds, Mapping | None):
        raise TypeError("cov_kwds must be a dict, such as {'groups': 'country'}.")
    kind, keywords = one_of("cov_type", cov_type, _KEYWORDS), dict(cov_kwds or {})
    keywords.pop("description", None)  # the results' own cov_kwds hold one
    allowed = (*_KEYWORDS[kind], *_EVERYWHERE)
    for key in keywords:
        if key not in allowed:
            users = [repr(other) for other, keys in _KEYWORDS.items() if key in keys]
            hint = (
                f" It belongs to cov_type {listing(users)}." if users else suggestion(key, allowed)
            )
            raise ValueError(
                f"cov_kwds has {key!r}, but cov_type={kind!r} takes {listing(allowed, 20)}.{hint}"
            )
    for key in ("fix", *(["use_correction"] if kind == "cluster" else [])):
        if keywords.get(key, True) not in (True, False):
            raise ValueError(f"{key} must be True or False, not {keywords[key]!r}.")
    correction = keywords.get("df_correction", True)
    if correction not in (True, False, "effective"):
        raise ValueError(f"df_correction must be True, False or 'effective', not {correction!r}.")
    if correction == "effective" and kind not in ("cluster", "dyadic"):
        raise ValueError("df_correction='effective' is for cov_type 'cluster' and 'dyadic'.")
    if kind == "nonrobust" and sample.about.sampling_weights:
        raise ValueError(
            "cov_type='nonrobust' is not valid with sample_weights or prevalence, which need a "
            "sandwich. Use 'HC0' or a cluster."
        )
    information = keywords.get("information", "observed")
    factor = keywords.get("scaling_factor", 1.0)
    if not isinstance(factor, Real) or not 0 < float(factor) < np.inf:
        raise ValueError(f"scaling_factor must be a positive number, not {factor!r}.")
    recipe = Recipe(
        kind,
        expected_information=one_of("information", information, ("observed", "expected"))
        == "expected",
        fix=bool(keywords.get("fix", False)),
        factor=float(factor),
    )
    settings = {key: value for key, value in keywords.items() if _is_setting(value)}
    if not _KEYWORDS[kind]:
        description = "model-based" if kind == "nonrobust" else f"robust ({kind})"
        return CovarianceChoice(recipe, description, settings)
    reader = _Reader(kind, keywords, sample)
    read = {"cluster": reader.cluster, "dyadic": reader.dyadic, "conley": reader.conley}
    dependence, codes, description = read.get(kind, reader.lags)()
    sample.used = (*sample.used, *(name for name, _ in reader.keys_read))
    return CovarianceChoice(
        replace(recipe, dependence=dependence),
        description,
        settings,
        sample.cells(reader.keys_read, codes),
        tuple(dict.fromkeys(reader.findings)),
    )
