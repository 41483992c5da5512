"""What a table of coefficients shows of one fit, or of fits pooled into one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..._checks.diagnostics import summary_findings
from ..._common.arguments import one_of
from ..._common.arrays import Array
from ..._common.findings import Finding, holders, merged
from ..._common.words import count, listing, number
from ..._effects.effects import summary_effects
from ..._formula.design import Design, Term
from ..._inference.coefficients import coefficients, table_limits
from ..._inference.criteria import mean_loss, measures, statistic_or_nan
from ..._inference.fit import Fit, Fits
from ..._inference.terms import random_sd, smooth_table
from ..notes import finding_notes, fixed, sample_cells, shape_cells
from ..procedure import named_columns, said_once, table_sentences
from ..writers.latex_escape import joined
from ..writers.text import Advised
from .labels import Labeller
from .options import Options

_NEAREST = (
    "For links other than the logit they come from the logistic curve nearest to the fitted one, "
    "and so are averages: the local odds ratio varies with the risk."
)


@dataclass(frozen=True)
class Column:
    #: The names, the event, the counts and the kind of covariance are this fit's.
    lead: Fit
    #: ``estimate``, ``std_err``, ``pvalue``, ``lower`` and ``upper``, under the design's names.
    coefficients: pd.DataFrame
    #: Gives the average effects and the variables that they leave out.
    effects: Callable[[], tuple[pd.DataFrame, tuple[str, ...]]]
    #: Printed cells, under the keys of `NAMES`, "xi" and "xi_interval". The counts are added.
    statistics: Mapping[str, str] = field(default_factory=dict)
    sentences: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    #: Marks each limit that the search range for the shape cut short.
    cut_short: Array | None = None
    #: How the intervals and p-values were made, as `table_limits` says.
    method: str = "wald"
    converged: bool = True
    #: As `smooth_table` and `random_sd` give them; None if they are not to be shown.
    smooths: pd.DataFrame | None = None
    random_sd: pd.DataFrame | None = None

    @property
    def design(self) -> Design:
        return self.lead.about.design

    @property
    def cells(self) -> dict[str, str]:
        return sample_cells(self.lead) | dict(self.statistics)

    @property
    def untested(self) -> bool:
        """Whether it has limits and no p-values, as a fit that 0.2.0 saved without its rows has."""
        return bool(
            self.coefficients["pvalue"].isna().all() and self.coefficients["lower"].notna().any()
        )

    def intervals(self, digits: int) -> list[str]:
        limits = self.coefficients[["lower", "upper"]].to_numpy()
        marks = np.zeros(limits.shape, bool) if self.cut_short is None else self.cut_short
        return [
            "" if np.isnan(ends).any() else "[{}{}, {}{}]".format(*_marked(ends, cut, digits))
            for ends, cut in zip(limits, marks, strict=True)
        ]


def _marked(ends: Array, cut: Array, digits: int) -> Iterator[str]:
    for end, short in zip(ends, cut.tolist(), strict=True):
        yield from (number(end, digits), "†" * short)


def _statistics(fit: Fit, alpha: float) -> dict[str, str]:
    cells = dict(zip(("xi", "xi_interval"), shape_cells(fit, alpha), strict=True))
    cells |= {
        key: fixed(statistic_or_nan(fit, key), 2) for key in ("llf", "aic", "aicc", "bic", "gic")
    }
    if fit.choice.recipe.method.dispersed:
        cells["dispersion"] = fixed(fit.choice.recipe.dispersion, 2)
    if not fit.settings.likelihood and np.isfinite(loss := mean_loss(fit)):
        cells["loss"] = number(loss, 5)
    cells |= {
        "brier": number(measures(fit).brier, 5),
        "impossible": count(measures(fit).impossible),
    }
    return cells


def fit_column(fit: Fit, scale: str, alpha: float) -> Column:
    def effects() -> tuple[pd.DataFrame, tuple[str, ...]]:
        with fit.progress("Averaging effects"):
            return summary_effects(fit)

    with fit.progress("Summarising"):
        limits = table_limits(fit, scale, alpha)
        return Column(
            fit,
            coefficients(fit, scale, alpha),
            effects,
            _statistics(fit, alpha),
            findings=summary_findings(fit, alpha),
            cut_short=limits.cut_short[fit.about.design.ordinary],
            method=limits.method,
            converged=fit.estimate.solution.converged,
            smooths=smooth_table(fit),
            random_sd=random_sd(fit, scale, alpha),
        )


def fit_columns(fits: Fits, options: Options) -> dict[str, Column]:
    return {name: fit_column(fit, options.scale, options.alpha) for name, fit in fits.items()}


def omitted_terms(designs: Sequence[Design], omit: Iterable[str]) -> dict[str, list[Term | None]]:
    """Find each term in each design, in whatever order its factors are written."""
    terms = {term.name: term for design in designs for term in design.terms}
    found = {}
    for name in (one_of("omit", name, terms) for name in omit):
        same = ([t for t in d.terms if t.factors == terms[name].factors] for d in designs)
        found[name] = [next(iter(own), None) for own in same]
    return found


def _references(columns: Mapping[str, Column], options: Options, label: Labeller) -> str:
    """Name the reference levels, which fits to different rows need not share."""
    hidden = set(options.omit)
    texts, by_fit = {}, []
    for name, column in columns.items():
        design, own = column.design, []
        shown = {code for term in design.terms if term.name not in hidden for code in term.factors}
        for code, place in design.references().items():
            level = (design.factors[code].levels or ())[place]
            if code in shown and level is not False:
                own.append(key := f"{code}\0{level}")
                texts[key] = code, joined([label.word(level), " for ", label(code)])
        by_fit.append((name, own))
    codes = [code for code, _ in texts.values()]
    said = [
        joined([texts[key][1], f" in {listing(names)}" * (codes.count(texts[key][0]) > 1)])
        for key, names in holders(by_fit).items()
    ]
    return joined(["Reference levels: ", joined(said, "; "), "."]) if said else ""


def column_notes(
    columns: Mapping[str, Column],
    options: Options,
    label: Labeller,
    layout: str = "",
    cautions: Iterable[str] = (),
) -> list[str]:
    """Say what the numbers are, then what was done, then what was found."""
    fits = [column.lead for column in columns.values()]
    said, advice = [], []
    if options.scale != "link":
        within = ", within a group" * any(fit.about.design.groupings for fit in fits)
        said.append(f"Coefficients are {options.scale} ratios{within}.")
        said += [_NEAREST] * (not all(fit.is_logit for fit in fits))
    elif len({(fit.distribution.name, fit.xi) for fit in fits}) > 1:
        said.append("Coefficients are on different scales, and cannot be compared across links.")
        advice.append('With scale="log-odds" they can.')
    if any(fit.shape_estimated for fit in fits):
        said.append("Errors, intervals and tests allow for estimating ξ.")
        advice += ["The attributes bse and pvalues are given ξ."] * (options.scale == "link")
    if profiled := [label(name) for name, c in columns.items() if c.method == "likelihood"]:
        said.append(
            f"For {listing(profiled)}, intervals and p-values are by penalised profile likelihood."
        )
    if untested := [label(name) for name, column in columns.items() if column.untested]:
        said.append(f"{listing(untested)}: the saved fit holds no p-values, so read the intervals.")
    if any(c.cut_short is not None and c.cut_short.any() for c in columns.values()):
        said.append("† The search range for ξ cut this limit short.")
    done = {label(name): [*c.sentences, *table_sentences(c.lead)] for name, c in columns.items()}
    found = merged({label(name): column.findings for name, column in columns.items()})
    notes = [
        f"{layout} {options.star_note}".strip(),
        Advised(" ".join(said), " ".join(advice)),
        label.within(" ".join(said_once(done)), [n for fit in fits for n in named_columns(fit)]),
        _references(columns, options, label),
        *cautions,
        *finding_notes(f for f in found if options.findings or f.level == "warning"),
    ]
    return [note for note in notes if note]
