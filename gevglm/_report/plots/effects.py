"""What the variables do to the probability: average effects and response curves."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._common.errors import DataError
from ..._data.sample import MemorySample
from ..._effects import effects
from ..._effects.variables import model_variables, offset_name, variable_named
from ..._inference.fit import Fit
from ..notes import level
from .canvas import (
    GUIDE,
    axes,
    dodge,
    finish,
    first_fits,
    left_out,
    level_ticks,
    literal,
    percent,
    styled,
)
from .data import moments

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_EFFECTS = 60


def _holding(fits: Mapping[str, Fit], variable: str) -> list[str]:
    """Name the fits that have a variable; if none has, explain."""
    names = [
        name
        for name, fit in fits.items()
        if variable in (*fit.about.design.variables, offset_name(fit) or None)
    ]
    if not names:
        variable_named(max(fits.values(), key=lambda f: len(f.about.design.variables)), variable)
    return names


def _deviations(fit: Fit) -> dict[str, float]:
    """Return the standard deviation of each variable whose effect is a slope."""
    if fit.sample is None:
        return {}
    variables = model_variables(fit)
    return {name: sd for name, (_, sd) in moments(fit).items() if variables[name].kind == "smooth"}


def effect_frames(
    fits: Mapping[str, Fit],
    variables: str | Sequence[str] | None = None,
    per_sd: bool = True,
    labels: Mapping[str, str] | None = None,
    alpha: float = 0.05,
) -> dict[str, pd.DataFrame]:
    """Return each fit's ``estimate``, ``lower`` and ``upper``, under the labels to draw."""
    fits, labels = first_fits(fits), labels or {}
    asked = [variables] if isinstance(variables, str) else variables
    holders = {variable: _holding(fits, variable) for variable in ([] if asked is None else asked)}
    scales: dict[str, float] = {}
    for fit in fits.values():
        scales |= _deviations(fit) if per_sd else {}
    frames = {}
    for name, fit in fits.items():
        if asked is None:
            table = effects.summary_effects(fit)[0]
        else:
            own = [variable for variable, names in holders.items() if name in names]
            table = effects.effects_table(fit, effects.marginal_effects(fit, own))
        reach = fit.quantile(alpha) * table["std_err"]
        centre = table["estimate"]
        table = pd.DataFrame({"estimate": centre, "lower": centre - reach, "upper": centre + reach})
        index = []
        for label in table.index:
            variable, colon, contrast = label.partition(": ")
            text = labels.get(label, labels.get(variable, variable) + colon + contrast)
            index.append(f"{text} (per SD)" if scales.get(label) else text)
        factors = [scales.get(label) or 1.0 for label in table.index]
        frames[name] = table.mul(factors, axis=0).set_axis(index)
        if frames[name].index.has_duplicates:
            raise ValueError("labels must not give two effects the same name.")
    return frames


def effect_rows(frames: Mapping[str, pd.DataFrame]) -> list[str]:
    return list(dict.fromkeys(label for frame in frames.values() for label in frame.index))


def draw_effects(
    frames: Mapping[str, pd.DataFrame], ax: "Axes | None", alpha: float, remark: str = ""
) -> "Figure":
    rows = effect_rows(frames)
    if not rows:
        raise DataError(
            "There is no effect to plot: the model has no variables, or only factors of over "
            f"{effects.MOST_LEVELS_IN_SUMMARY} levels, which must be named in variables=."
        )
    if len(rows) > MOST_EFFECTS:
        raise DataError(
            f"There are {len(rows):,} effects, and a plot has room for {MOST_EFFECTS}. Choose some "
            "with variables=."
        )
    ax = axes(ax, 1.3 + len(rows) * max(0.32, 0.08 + 0.09 * len(frames)))
    for name, frame, style in styled(frames):
        y = np.array([rows.index(label) for label in frame.index]) + dodge(style, len(frames))
        estimate, lower, upper = 100 * frame.to_numpy().T
        ax.hlines(y, lower, upper, style.colour, linewidth=1.1)
        ax.plot(estimate, y, label=literal(name), **style.marked())
    for place, label in enumerate(rows):
        if place % 2:
            ax.axhspan(place - 0.5, place + 0.5, color="0.95", linewidth=0, zorder=0)
        if all(np.isnan(frame["estimate"].get(label, np.nan)) for frame in frames.values()):
            ax.text(0, place, " not estimable", fontsize="small", color="0.3", va="center")
    ax.axvline(0, **GUIDE)
    ax.set_yticks(range(len(rows)), [literal(label, 38) for label in rows], fontsize="small")
    ax.set_ylim(len(rows) - 0.5, -0.5)
    title = f"Average effects, with {level(alpha)} intervals{remark}"
    return finish(ax, title, "Change in probability (percentage points)", "", "below")


def _deciles(fit: Fit, variable: str) -> Any:
    sample = fit.sample
    if not isinstance(sample, MemorySample) or variable not in sample.variables:
        return []
    values, weight = sample.variables[variable].to_numpy(float), sample.part.weight
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    below = np.cumsum(np.ones(len(order)) if weight is None else weight[order])
    return values[order[np.searchsorted(below, below[-1] * np.arange(1, 10) / 10)]]


def draw_response(
    fits: Mapping[str, Fit], variable: str, values: Any, at: Any, ax: "Axes | None", alpha: float
) -> "Figure":
    if values is not None and (np.ndim(values) != 1 or not len(values)):
        raise ValueError("values must be a list of one or more values of the variable.")
    remark, fits = left_out(fits), first_fits(fits)
    holders = _holding(fits, variable)
    curves = {n: effects.average_risks(fits[n], variable, values, at, alpha) for n in holders}
    lead = fits[holders[0]]
    kind, points = variable_named(lead, variable).kind, curves[holders[0]].index
    smooth = kind in ("smooth", "stepped") and len(points) > 1 and isinstance(points[0], Real)
    levels = list(dict.fromkeys(value for curve in curves.values() for value in curve.index))
    ax = axes(ax)
    for name, _, style in styled(fits):
        if name not in curves:
            continue
        curve = curves[name].sort_index() if smooth else curves[name]
        estimate, lower, upper = curve[["estimate", "lower", "upper"]].to_numpy().T
        if smooth:
            x = curve.index.to_numpy(float)
            ax.fill_between(x, lower, upper, color=style.colour, alpha=0.07, linewidth=0)
            # Bands overlap, so their edges carry the fit's dashes.
            ax.plot(x, lower, x, upper, linewidth=0.6, **style.line)
            ax.plot(x, estimate, label=literal(name), linewidth=1.8, **style.line)
        else:
            x = np.array([levels.index(v) for v in curve.index]) + 0.6 * dodge(style, len(fits))
            ax.vlines(x, lower, upper, style.colour, linewidth=1.1)
            ax.plot(x, estimate, label=literal(name), **style.marked())
    xlabel = variable
    if not smooth:
        level_ticks(ax, [f"{v:g}" if isinstance(v, float) else str(v) for v in levels])
    elif rug := [v for v in _deciles(lead, variable) if min(levels) <= v <= max(levels)]:
        edge = ax.get_xaxis_transform()
        ax.plot(rug, np.zeros(len(rug)), "k", marker=2, markersize=7, linestyle="", transform=edge)
        xlabel += " (inner ticks: deciles)"
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(percent)
    title = f"Response to {variable}, with {level(alpha)} intervals{remark}"
    return finish(ax, title, xlabel, "Average predicted probability", "best" if smooth else "below")
