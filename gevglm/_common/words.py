"""Numbers, lists and names, as messages and tables write them."""

import difflib
import math
from collections.abc import Iterable
from typing import Any

import numpy as np


def number(value: float, digits: int = 3) -> str:
    """Format with `digits` decimals, or with more where two significant digits need them.

    >>> [number(value) for value in (-0.9541, 0.00031, 0.000031, 2.5e12)]
    ['-0.954', '0.00031', '3.1e-05', '2.50e+12']
    """
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(float(value))
    if value == 0:
        return f"{0:.{digits}f}"
    if abs(value) >= 1e9:
        return f"{value:.2e}"
    scientific = f"{value:.1e}"
    exponent = int(scientific.partition("e")[2])
    if exponent < -4 and 1 - exponent > digits:
        return scientific
    return f"{value:.{max(digits, 1 - exponent) if exponent < 0 else digits}f}"


def p_value(p: float) -> str:
    """Format a p-value with three decimals, or as "<0.001"."""
    if math.isnan(p):
        return ""
    return "<0.001" if p < 0.001 else f"{abs(p):.3f}"


def p_equals(p: float) -> str:
    """Write "p = 0.021" or "p < 0.001", and nothing for NaN."""
    text = p_value(p)
    return text and (f"p < {text[1:]}" if "<" in text else f"p = {text}")


def count(n: float) -> str:
    """Format a count, which weights can make fractional, with thousands separators."""
    if not math.isfinite(n):
        return number(n)
    whole = round(n)
    return f"{whole:,d}" if math.isclose(n, whole, rel_tol=1e-12, abs_tol=1e-9) else f"{n:,.1f}"


def shown(value: Any) -> str:
    """Write a value as the user would type it."""
    if isinstance(value, tuple):
        return f"({', '.join(map(shown, value))})"
    if isinstance(value, np.generic) and not isinstance(value, np.datetime64):
        value = value.item()
    if isinstance(value, float):
        return f"{value:.10g}"
    return repr(value) if isinstance(value, str) else str(value)


def listing(items: Iterable[str], most: int = 6) -> str:
    items = list(items)
    if len(items) > most:
        return f"{', '.join(items[: most - 1])} and {len(items) - most + 1:,} more"
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def plural(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def named_rows(labels: Any) -> str:
    """Name rows by their index labels."""
    names = [shown(label) for label in labels[:6]]
    if len(labels) > 6:
        return f"rows {', '.join(names[:5])} and {len(labels) - 5:,} more"
    return f"row{'' if len(names) == 1 else 's'} {listing(names)}"


def suggestion(name: str, known: Iterable[Any]) -> str:
    """Return " Did you mean ...?" if something known is spelt much like `name`."""
    folded = {str(option).strip().casefold(): option for option in known}
    close = difflib.get_close_matches(str(name).strip().casefold(), folded, n=1, cutoff=0.7)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""
