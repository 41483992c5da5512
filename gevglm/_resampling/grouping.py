"""The units that resampling keeps together."""

from typing import Any

import numpy as np
import pandas as pd

from .._common.arrays import Array, combined_codes
from .._data.sample import MemorySample
from .._data.source import KeyColumns
from .._formula.columns import codes_of
from .._formula.design import Grouping
from .._inference.fit import Fit


def joined_keys(keys: KeyColumns) -> tuple[Array, str]:
    """Make a group of each combination of the columns' values."""
    codes = combined_codes(np.column_stack([codes_of(values) for _, values in keys]))
    return codes, " × ".join(name for name, _ in keys)


def resampling_groups(fit: Fit, sample: MemorySample, groups: Any) -> tuple[Array | None, str]:
    """Return each row's group and the groups' name: by default what the fit takes as dependent."""
    if groups is False:
        return None, ""
    if groups is not None:
        return joined_keys(sample.keys(groups, "groups"))
    if fit.choice.recipe.kind == "quasi" and sample.about.response.kind != "binary":
        return np.arange(sample.about.rows), "row"  # overdispersed trials depend on each other
    if fit.choice.recipe.kind == "survey" and fit.sandwich.units:
        return fit.choice.codes, str(fit.choice.keywords.get("groups", "groups"))
    return fit.choice.clusters or (None, "")


def nested_in(codes: Array, groups: Array) -> bool:
    """Whether each level of `codes` lies within one group."""
    return bool((pd.Series(groups).groupby(codes).nunique() == 1).all())


def groupings_of(sample: MemorySample) -> list[tuple[Grouping, Array]]:
    """Return each random term and absorbed factor with its rows' levels."""
    codes = () if sample.part.codes is None else sample.part.codes.T
    return list(zip(sample.about.design.groupings, codes, strict=True))


def spelt(grouping: Grouping) -> str:
    """Name a grouping as a formula does, which tells a random term from an absorbed factor."""
    if not grouping.random:
        return f"| {grouping.label}"
    return f"(0 + {grouping.label})" if grouping.slope else f"(1 | {grouping.label})"
