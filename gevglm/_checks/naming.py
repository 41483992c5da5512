"""How findings name the parts of a model."""

from .._common.arrays import Array
from .._common.words import listing
from .._inference.fit import Fit


def named_columns(fit: Fit, chosen: Array) -> list[str]:
    """Name design columns, with the many columns of one term counted rather than listed."""
    design = fit.about.design
    names: list[str] = []
    for term, columns in zip(design.terms, design.term_columns, strict=True):
        own = [design.names[j] for j in columns[chosen[columns]]]
        names += own if len(own) < 4 else [f"{len(own)} levels of {term.name} ({listing(own, 3)})"]
    return names
