"""Samples from formulas, wherever the frame's rows are."""

from collections.abc import Mapping, Sequence
from typing import Any

from .from_formula import samples_from_formulas
from .sample import Sample
from .source import is_dask
from .weights import Extras


def read_samples(
    formulas: Sequence[str], data: Any, extras: Extras, caller: Mapping[str, Any]
) -> Sequence[Sample]:
    """Make a sample for each formula, all on the rows that every one of them can use."""
    if is_dask(data):
        from .dask.formula import samples_from_partitions

        return samples_from_partitions(formulas, data, extras, caller)
    return samples_from_formulas(formulas, data, extras, caller)
