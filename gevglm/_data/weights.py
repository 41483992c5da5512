"""Offsets, exposures and the three kinds of weights."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from .._common.arguments import one_of
from .._common.arrays import Array
from .._common.errors import DataError
from .._formula.columns import numbers
from .._formula.limits import LARGEST, SMALLEST
from .source import Source

#: These move a row's risk, so new rows need them too. One number may stand for every row.
CONDITIONS = ("offset", "exposure")
WEIGHTS = ("freq_weights", "var_weights", "sample_weights")


@dataclass(frozen=True)
class Extras:
    """What the user gave beside the response and the design."""

    #: The offset, exposure and weights that were given, each as a column's name or as values.
    given: dict[str, Any] = field(default_factory=dict)
    prevalence: float | None = None
    event: Any = None
    missing: str = "drop"
    case_control: str = "weights"

    @classmethod
    def of(
        cls,
        offset: Any = None,
        freq_weights: Any = None,
        var_weights: Any = None,
        sample_weights: Any = None,
        prevalence: Any = None,
        event: Any = None,
        missing: str = "drop",
        exposure: Any = None,
        case_control: str = "weights",
    ) -> "Extras":
        if prevalence is not None and not (
            isinstance(prevalence, Real) and 0 < float(prevalence) < 1
        ):
            raise ValueError(
                f"prevalence must be the population's event rate, between 0 and 1; "
                f"got {prevalence!r}."
            )
        if missing not in ("drop", "raise"):
            raise ValueError(f"missing must be 'drop' or 'raise', not {missing!r}.")
        case_control = one_of("case_control", case_control, ("weights", "prior"))
        if case_control == "prior" and prevalence is None:
            raise ValueError(
                "case_control='prior' needs the population's event rate as prevalence=."
            )
        values = offset, exposure, freq_weights, var_weights, sample_weights
        roles = zip((*CONDITIONS, *WEIGHTS), values, strict=True)
        given = {role: value for role, value in roles if value is not None}
        rate = None if prevalence is None else float(prevalence)
        return cls(given, rate, event, missing, case_control)

    @property
    def sources(self) -> dict[str, str]:
        """The column behind each role, or "" where values were passed."""
        return {role: value if isinstance(value, str) else "" for role, value in self.given.items()}

    def gaps(self, values: dict[str, Array]) -> dict[str, Array]:
        """Mark the missing values of each role, under a name that no column has."""
        return {_label(role, self.given[role]): np.isnan(v) for role, v in values.items()}

    def read(self, source: Source) -> dict[str, Array]:
        """Return the values for each row of `source`, with NaN where one is missing."""
        return {role: read_numbers(source, value, role) for role, value in self.given.items()}


def _label(role: str, given: Any) -> str:
    return f"{role} ({given!r})" if isinstance(given, str) else f"The {role} argument"


def read_numbers(source: Source, given: Any, role: str) -> Array:
    if role in CONDITIONS and isinstance(given, Real):
        given = np.full(len(source), given)
    values = numbers(source.per_row(given, role), given if isinstance(given, str) else role)
    least = -LARGEST if role == "offset" else SMALLEST
    if len(values) and least <= values.min() and values.max() <= LARGEST:
        return values.copy()
    faults = {"infinite": np.isinf(values), f"beyond {LARGEST:g}": np.abs(values) > LARGEST}
    if role != "offset":
        faults["negative"] = values < 0
        faults[f"below {SMALLEST:g} but not 0"] = (values > 0) & (values < SMALLEST)
    for fault, wrong in faults.items():
        if wrong.any():
            raise DataError(f"{_label(role, given)} is {fault} in {source.named(wrong)}.")
    return values.copy()


def product(*factors: Array | None) -> Array | None:
    given = [factor for factor in factors if factor is not None]
    return np.prod(given, axis=0) if len(given) > 1 else next(iter(given), None)
