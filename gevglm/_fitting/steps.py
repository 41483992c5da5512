"""The steps from checked rows to a fit: solve, infer, check."""

from typing import Any

import numpy as np

from .._data.sample import Sample
from .._inference.covariance_choice import CovarianceChoice
from .._inference.fit import Fit, explained_estimate
from .._solver.blocks import Rows
from .._tuning.estimate import Settings


def prepared(sample: Sample, bias_reduction: Any, ridge: Any) -> Sample:
    """Choose reference levels, unless every level will have a finite coefficient anyway."""
    sample.check_unchanged()
    return sample if bias_reduction or np.any(ridge) else sample.with_informative_references()


def fit_model(
    sample: Sample,
    settings: Settings,
    choice: CovarianceChoice,
    use_t: bool = False,
    rows: Rows | None = None,
) -> Fit:
    """Fit a prepared sample; fits that pass the same `rows` share the work done on them."""
    rows = rows or sample.rows(choice.cells)
    found, search = explained_estimate(sample.about, rows, settings)
    fit = Fit(sample.about, settings, found, choice, use_t, sample)
    fit.rows, fit.search = rows, search
    return fit
