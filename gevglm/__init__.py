"""Rare binary events for statsmodels: logit, GEV likelihood and GEV Fenchel-Young fits.

Start with `compare`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._api.public import *  # noqa: F403

__all__ = [  # noqa: F405
    "Bootstrap",
    "Comparison",
    "ConvergenceWarning",
    "CrossValidation",
    "DataError",
    "Diagnosis",
    "FenchelYoung",
    "FenchelYoungLoss",
    "GEVLink",
    "GevglmWarning",
    "HypothesisTest",
    "Influence",
    "Latex",
    "Margins",
    "MaximumLikelihood",
    "Pooled",
    "Prediction",
    "Profile",
    "Results",
    "Selection",
    "SeparationError",
    "Summary",
    "TableResults",
    "Threshold",
    "Verdict",
    "all_subsets",
    "compare",
    "datasets",
    "load",
    "plots",
    "pool",
    "select",
    "table",
    "time_since_event",
]


def __getattr__(name: str) -> Any:
    # Importing on first use lets parallel workers load the core without statsmodels and pandas.
    if name in ("datasets", "plots"):
        return import_module(f"{__name__}.{name}")
    if name in __all__ or name == "_restore":
        return getattr(import_module(f"{__name__}._api.public"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
