"""Squares of a map, as groups for spatial cross-validation."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..._common.arguments import one_of
from ..._common.arrays import Array
from ..._common.errors import DataError
from ..._common.findings import Finding, Kind
from ..._common.words import listing
from ..._data.sample import MemorySample
from ..._formula.columns import numbers
from ..._inference.covariances.nearby import EARTH_RADIUS_KM, read_places

_SQUARES_ACROSS = 10
_KM_PER_DEGREE = np.radians(EARTH_RADIUS_KM)

_IN_DEGREES = Kind(
    "folds",
    "warning",
    "block_size={size:g} is read in degrees, about {km:,.0f} km from south to north.",
    "Set distance='spherical' for kilometres, or distance='planar' to confirm degrees.",
)
_IN_KILOMETRES = Kind(
    "folds",
    "note",
    "block_size={size:g} is read in kilometres, since as degrees it would leave too few squares.",
)
_TOO_SMALL = Kind(
    "folds",
    "warning",
    "The {places:,} places fall into {squares:,} squares, so the folds hardly keep neighbours "
    "together.",
    "Raise block_size: the map is {length:,.4g} long in its units.",
)


@dataclass(frozen=True)
class Squares:
    codes: Array
    name: str
    findings: list[Finding]


def _unbroken(longitude: Array) -> Array:
    """Cut the circle of longitudes at its widest gap, which need not be the date line."""
    seen = np.unique(longitude % 360)
    west = seen[(np.argmax(np.diff(seen, append=seen[0] + 360)) + 1) % len(seen)]
    return (longitude % 360 - west) % 360


def _in_kilometres(degrees: Array, side: float) -> Array:
    """Measure each band of latitude along its own middle, so that its squares are square."""
    south = degrees[:, 0].min()
    north, east = (degrees - degrees.min(axis=0)).T * _KM_PER_DEGREE
    middle = south + (north // side + 0.5) * side / _KM_PER_DEGREE
    return np.column_stack([north, east * np.cos(np.radians(np.minimum(middle, 90)))])


def _codes(table: Array) -> Array:
    return pd.DataFrame(table).groupby([0, 1]).ngroup().to_numpy()


def map_squares(sample: MemorySample, coords: Any, size: Any, distance: Any, least: int) -> Squares:
    """Group the rows by squares of side `size`; `least` squares are needed."""
    keys = sample.keys(coords, "coords")
    if len(keys) != 2:
        raise ValueError(f"coords must be two columns; got {len(keys)}.")
    if size is not None and not (isinstance(size, Real) and 0 < float(size) < np.inf):
        raise ValueError(f"block_size must be a positive, finite length, not {size!r}.")
    distance = distance and one_of("distance", distance, ("planar", "spherical"))
    in_km, findings = distance == "spherical", []
    keys, on_globe = read_places(keys, distance if in_km else None)
    axes = listing(name for name, _ in keys)
    points = np.column_stack([numbers(values, name) for name, values in keys])
    if not np.isfinite(points).all() or not np.ptp(points, axis=0).any():
        raise DataError(f"{axes} must be finite, and must differ between rows.")
    on_globe = on_globe and (np.abs(points) <= (90, 360)).all()
    if in_km and not on_globe:
        raise DataError(f"{axes} are not a latitude and a longitude in degrees, in that order.")
    if on_globe:
        points[:, 1] = _unbroken(points[:, 1])
    flat = points - points.min(axis=0)
    if on_globe and size is not None and not distance:
        in_km = _codes(flat // size).max() + 1 < least
        kind = _IN_KILOMETRES if in_km else _IN_DEGREES
        findings.append(kind(size=float(size), km=float(size * _KM_PER_DEGREE)))
    length = float(flat.max() * (_KM_PER_DEGREE if in_km else 1))
    side = length * (1 + 1e-9) / _SQUARES_ACROSS if size is None else float(size)
    codes = _codes(np.floor((_in_kilometres(points, side) if in_km else flat) / side))
    squares, places = int(codes.max()) + 1, int(_codes(points).max()) + 1
    if squares > 0.8 * places:
        findings.append(_TOO_SMALL(places=places, squares=squares, length=length))
    unit = " km" if in_km else " degrees" if on_globe else ""
    name = f"squares of side {float(f'{side:.3g}'):,.10g}{unit} in {axes}"
    return Squares(codes, name, findings)
