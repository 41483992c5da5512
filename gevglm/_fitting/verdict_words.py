"""A verdict's paragraph and table, from its evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._checks.fitted_terms import crowded_smooths
from .._checks.structure import Structure
from .._common.words import listing, p_equals, plural
from .._effects.effects import summary_effects
from .._inference.criteria import marginal_aic
from .._inference.fit import Fit
from .._inference.shape_test import shape_interval

#: Below this many cases of the rarer outcome, the verdict's study missed even strong skews often.
_FEW_EVENTS = 200


class Tried(NamedTuple):
    term: str
    #: Of the score test for it in the given logit, allowing for the other tests.
    pvalue: float
    #: Its effective degrees of freedom, or its standard deviation, in the flexible logit.
    size: float
    kept: bool


@dataclass(frozen=True)
class Evidence:
    conclusion: str
    formula: str
    logit: Fit
    flexible: Fit
    #: The score test of the logit link, and the GEV's gain in AIC, as given and when flexible.
    pvalues: tuple[float, float]
    gains: tuple[float, float]
    tried: list[Tried]
    #: Terms that could not be fitted.
    untried: list[str]
    structure: Structure
    #: The logit and the GEV fit under `formula`, if the GEV won.
    pair: tuple[Fit, Fit] | None


def _needed(found: Evidence) -> str:
    return listing((tried.term for tried in found.tried if tried.kept), 12)


def headline(found: Evidence) -> str:
    if found.conclusion == "skewed":
        return "The link is skewed: a GEV beats the logit even when the logit is free to bend."
    if found.conclusion == "logit":
        return "The logit will do: neither a skewed link nor an added term clearly improves on it."
    lacks = _needed(found) or "a larger basis for a smooth"
    return f"The model lacks {lacks}; once that is mended, there is no clear sign of a skewed link."


def _link_reasons(found: Evidence) -> Iterator[str]:
    (before, after), gain = found.pvalues, found.gains[1]
    if np.isnan(after):
        yield "Every link fits this model alike, so the data cannot speak for any."
        return
    if found.flexible is not found.logit and not np.isnan(before):
        verb = "rejects" if before < 0.05 else "does not reject"
        yield f"In the model as given, the score test {verb} the logit link ({p_equals(before)})."
    added = listing((tried.term for tried in found.tried), 12) or "larger bases"
    model = "With nothing to add" if found.flexible is found.logit else f"With {added}"
    if after >= 0.05:
        yield f"{model}, the test does not reject the logit link ({p_equals(after)})."
        return
    rejected = f"{model}, the test rejects the logit link ({p_equals(after)})"
    if gain > 0:
        yield f"{rejected}, and the GEV gains at least {gain:,.1f} points of AIC."
    else:
        how = "did not converge" if np.isnan(gain) else "is no better"
        yield f"{rejected}, but the GEV fit {how}: another shape, link or term may be needed."


def _shape(gev: Fit) -> str:
    if not gev.shape_estimated:
        return f"ξ was fixed at {gev.xi:g}."
    limits = ", ".join(f"{limit:.2f}" for limit in shape_interval(gev, 0.05)).replace("inf", "∞")
    return f"{gev.label} puts ξ at {gev.xi:.2f}, with the 95% interval [{limits}]."


def _differences(logit: Fit, gev: Fit) -> Iterator[str]:
    part = logit.in_memory("This").part
    plain, skewed = (f.estimate.probability(f.in_memory("This").part) for f in (logit, gev))
    weight = part.weights
    order = np.argsort(-plain)
    before = np.cumsum(weight[order]) - weight[order]
    top = plain >= plain[order[before < 0.05 * weight.sum()][-1]]
    highest = [np.average(risks[top], weights=weight[top]) for risks in (skewed, plain)]
    apart = 100 * np.average(np.abs(skewed - plain), weights=weight)
    yield (
        f"Its risks differ from the logit's by {apart:.2g} percentage points on average; in the "
        f"twentieth of rows most at risk they are {highest[0]:.1%} against {highest[1]:.1%}."
    )
    own, other = (summary_effects(fit)[0] for fit in (gev, logit))
    shifts = ((own["estimate"] - other["estimate"]).abs() / other["std_err"]).dropna()
    if len(shifts):
        yield (
            f"Its average effects differ from the logit's by at most {shifts.max():.2f} standard "
            f"errors ({shifts.idxmax()})."
        )


def _not_ruled_out(found: Evidence) -> Iterator[str]:
    about, structure = found.logit.about, found.structure
    if found.conclusion == "skewed":
        doubts = ["an omitted interaction or variable"]
        doubts += ["groups or places that were not given"] * (
            not (structure.groups and structure.coords)
        )
        doubts += ["a curve in its only variable"] * (len(about.design.variables) == 1)
        yield f"Not ruled out, since each can look like a skewed link: {'; '.join(doubts)}."
    else:
        skew = "a skew too slight to show, or one that the curves have absorbed"
        if about.rarer < _FEW_EVENTS:
            skew = (
                f"even a marked skew, with only {plural(about.rarer, 'case')} of the rarer outcome"
            )
        yield f"Not ruled out: an omitted interaction or variable; {skew}."
    if found.untried:
        yield (
            f"{listing(found.untried)} could not be tried: a smooth needs well-spread values, and "
            "a random term needs unweighted rows."
        )
    smooths = found.flexible.about.design.smooths
    if crowded := [smooths[j].label for j, _, _ in crowded_smooths(found.flexible)]:
        yield f"{listing(crowded)} may bend more often than the largest basis tried allows."


def reasons(found: Evidence) -> Iterator[str]:
    yield from _link_reasons(found)
    if found.pair is not None:
        yield _shape(found.pair[1])
        yield from _differences(*found.pair)
        if _needed(found):
            yield f"The GEV model keeps {_needed(found)}."
    yield from _not_ruled_out(found)


def method(found: Evidence) -> str:
    added = listing((tried.term for tried in found.tried), 12)
    model = f"a logit with {added}" if added else "the logit"
    return (
        f"Since an omitted term can look like a skewed link, we tested the link in {model}. We "
        "took it as skewed only if a score test rejected the logit at the 5% level and a GEV fit "
        "had the lower marginal AIC. Added terms were judged by score tests with Holm's adjustment."
    )


def evidence_table(found: Evidence) -> pd.DataFrame:
    """Set the model as given beside the flexible one, as strings."""
    rows = {}
    for tried in found.tried:
        size = f"edf {tried.size:.1f}" if tried.term.startswith("s(") else f"sd {tried.size:.2f}"
        rows[tried.term] = [p_equals(tried.pvalue), size, "yes" if tried.kept else "no"]
    if not found.logit.about.weighted:
        rows["Logit's AIC"] = [
            *(f"{marginal_aic(f):,.1f}" for f in (found.logit, found.flexible)),
            "",
        ]
    rows["Test of the logit link"] = [*map(p_equals, found.pvalues), ""]
    rows["GEV's gain in AIC"] = [
        *("not fitted" if np.isnan(g) else f"{g:,.1f}" for g in found.gains),
        "",
    ]
    columns = ["As given", "With all added terms", "Kept"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)
