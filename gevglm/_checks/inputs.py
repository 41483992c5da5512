"""Checks of whether the columns given mean what the model takes them to mean."""

from collections.abc import Iterator

from .._common.findings import Finding, Kind
from .._common.words import listing, shown
from .._inference.fit import Fit
from .._solver.outliers import find_strays

FAR_VALUES = Kind(
    "leverage",
    "warning",
    "High leverage: {places}, far beyond all other rows.",
    "Check for a typing error or a missing-value code, and refit without them.",
)


def far_values(fit: Fit) -> Iterator[Finding]:
    sample, names = fit.data(), fit.about.design.names
    strays = find_strays(fit.rows, sample.extent)
    places: dict[str, str] = {}
    for column in dict.fromkeys(stray.column for stray in strays):
        own = [stray for stray in strays if stray.column == column]
        rows = sample.named([stray.row for stray in own])
        value = shown(float(f"{own[0].value:.4g}"))
        places.setdefault(rows, f"{names[column]} reaches {value} in {rows}")
    if places:
        yield FAR_VALUES(places=listing(places.values(), 4))
