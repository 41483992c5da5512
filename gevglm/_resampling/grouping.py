"""The units that resampling keeps together."""

from typing import Any

import numpy as np

from .._common.arrays import Array, combined_codes
from .._data.sample import MemorySample
from .._formula.columns import codes_of
from .._inference.dependence import Clusters
from .._inference.fit import Fit


def resampling_groups(fit: Fit, sample: MemorySample, groups: Any) -> tuple[Array | None, str]:
    """Return each row's group and the groups' name: by default the fit's own clusters."""
    if groups is None:
        dependence, cells = fit.choice.recipe.dependence, fit.choice.cells
        if cells is not None and isinstance(dependence, Clusters) and dependence.ways.shape[1] == 1:
            return cells.codes, fit.choice.description.removeprefix("clustered by ")
    if groups is None or groups is False:
        return None, ""
    keys = sample.keys(groups, "groups")
    codes = combined_codes(np.column_stack([codes_of(values) for _, values in keys]))
    return codes, " × ".join(name for name, _ in keys)
