"""Is the skew real? Ask it of a model that can bend, and so needs no link to do the bending."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._checks.fitted_terms import FULL, crowded_smooths
from .._checks.missing_terms import TermTest, change_for, holm, term_tests
from .._checks.structure import Structure, known_structure
from .._checks.terms import Change, resized, rewritten, smooth_label
from .._common.alerts import warn
from .._common.arrays import Array
from .._common.errors import DataError
from .._common.findings import merged
from .._common.threads import numerics
from .._data.read import with_formula
from .._data.sample import MemorySample
from .._formula.design import Smooth
from .._inference.criteria import marginal_aic
from .._inference.fit import Fit, Fits
from .._inference.hypotheses import logit_test
from .._links.distributions import Logistic, shape_of
from .._tuning.settings import Settings
from .options import FitOptions
from .steps import fit_model
from .verdict_words import Evidence, Tried, evidence_table, headline, method, reasons

LEVEL = 0.05
#: How often a basis that its smooth fills is doubled.
_DOUBLINGS = 2
#: While the logit is rejected, a smooth that uses this share of its basis gets more: a sharp bend
#: that it cannot follow would pass for a skew.
_HALF_FULL = 0.6
#: A term with fewer effective degrees of freedom than this has been smoothed away.
_SMOOTHED_AWAY = 0.1
#: A gain in AIC that shows that added terms matter, even if too few clusters let no test say which.
_DECISIVE = 10

Conclusion = Literal["logit", "missing term", "skewed"]


def _link(fit: Fit) -> Settings:
    return Settings(fit.settings.likelihood, fit.settings.distribution, fit.settings.reflect)


def _refit(like: Fit, link: Settings, sample: MemorySample) -> Fit:
    """Fit with another fit's covariance and ridge, and with any shape chosen by likelihood."""
    options = FitOptions(
        xi_bounds=like.settings.xi_bounds,
        xi_criterion="likelihood" if link.distribution is None else None,
        ridge=like.estimate.ridge,
        maxiter=like.settings.maxiter,
    )
    settings = options.settings(link, sample)
    return fit_model(options.prepared(sample), settings, like.choice, like.use_t)


@dataclass
class Judgement:
    conclusion: Conclusion
    formula: str
    headline: str
    #: The rest of the paragraph, ending with what could not be ruled out.
    reasons: list[str]
    #: What was done, for a methods section.
    method: str
    table: pd.DataFrame
    #: The fits that were judged and, unless `formula` is their own, those made with it so far.
    given: dict[str, Fit]
    made: dict[str, Fit] = field(default_factory=dict)

    @property
    def fits(self) -> dict[str, Fit]:
        """The estimators under `formula`, fitted on first use: a shape with smooths is slow."""
        if not self.made:
            return self.given
        # Penalties take the place of bias reduction, so Firth's logit becomes the plain one.
        others = {name: fit for name, fit in self.given.items() if not fit.is_logit}
        sample = self.made["Logit"].in_memory("This")
        new = {n: _refit(f, _link(f), sample) for n, f in others.items() if n not in self.made}
        self.made |= new
        fits = {name: self.made[name] for name in ("Logit", *others)}
        warn(merged({name: fit.findings for name, fit in fits.items()}) if new else ())
        return fits


@dataclass
class _Trial:
    """The fits that a verdict makes, each at most once."""

    like: Fit
    #: Groups and coordinates that are no columns of the data.
    columns: dict[str, Array]
    known: dict[tuple[str, bool], Fit]

    @property
    def formula(self) -> str:
        return str(self.like.about.design.formula)

    def sample(self, formula: str) -> MemorySample:
        given = self.like.in_memory("A verdict")
        return given if formula == self.formula else with_formula(given, formula, self.columns)

    def fit(self, formula: str, gev: bool) -> Fit:
        if (formula, gev) not in self.known:
            if not gev:
                link = Settings(True, Logistic())
            else:
                link = _link(self.like) if _is_gev(self.like) else Settings(True, None)
            self.known[formula, gev] = _refit(self.like, link, self.sample(formula))
        return self.known[formula, gev]

    def can_make(self, change: Change) -> bool:
        if smooth_label(change.term) is None:
            return not self.like.about.weighted
        try:
            self.sample(rewritten(self.formula, [change], {}))
        except DataError:  # the values are too few, or too unevenly spread
            return False
        return True


def _is_gev(fit: Fit) -> bool:
    cloglog = not fit.shape_estimated and shape_of(fit.distribution) == (0, True)
    return shape_of(fit.distribution) is not None and not cloglog


def _start(fits: Fits, groups: Any, coords: Any) -> tuple[_Trial, Structure]:
    """Choose the GEV fit that is to challenge the logit, and refuse what has no verdict."""
    like = min(
        fits.values(),
        key=lambda f: (not _is_gev(f), not f.shape_estimated, not f.settings.likelihood),
    )
    frame = like.in_memory("A verdict").source.frame
    if (formula := like.about.design.formula) is None:
        raise DataError(
            "A verdict needs fits from a formula: the columns of a matrix do not say which of "
            "them are numbers that may bend, and which are dummies, products or splines."
        )
    if (
        len({(fit.about.design.formula, fit.about.extras.get("offset")) for fit in fits.values()})
        > 1
    ):
        raise DataError("A verdict is on the link of one formula, but these fits have several.")
    if like.settings.prior_shift is not None:
        raise DataError("A verdict needs a GEV fit, which prior correction rules out. Use weights.")
    structure = known_structure(like, groups, coords)
    columns = {n: v for n, v in (structure.groups | structure.coords).items() if n not in frame}
    plain = (f for f in fits.values() if not (f.settings.bias_reduction or f.settings.xi_criterion))
    known = {
        (formula, f is like and not f.is_logit): f
        for f in plain
        if f.is_logit or (f is like and _is_gev(f))
    }
    return _Trial(like, columns, known), structure


def _changes(fit: Fit, structure: Structure, tests: list[TermTest]) -> dict[TermTest, Change]:
    """A surface covers its own coordinates, and one that is there already needs only more room."""
    smoothed = {name for smooth in fit.about.design.smooths for name in smooth.variables}
    surface = structure.coords and not smoothed & set(structure.coords)
    return {
        test: change_for(fit, structure, test)
        for test in tests
        if test.lack == "groups"
        or (test.lack == "space") == bool(surface and test.names[0] in structure.coords)
    }


def _unsplit(smooth: Smooth) -> str:
    """Return the label of the term that a curve belongs to, which may have one for each level."""
    return smooth.label if smooth.by is None else smooth.label.partition("):")[0] + ")"


def _flexible_logit(
    trial: _Trial, changes: list[Change], reflect: bool
) -> tuple[Fit, dict[str, int]]:
    """Fit the logit with every change, and return it with the k of each basis that had to grow."""
    sizes: dict[str, int] = {}
    fit = trial.fit(rewritten(trial.formula, changes, sizes) if changes else trial.formula, False)
    for _ in range(_DOUBLINGS):
        smooths = fit.about.design.smooths
        full = _HALF_FULL if _link_pvalue(fit, reflect) < LEVEL else FULL
        larger = {_unsplit(smooths[j]): k for j, _, k in crowded_smooths(fit, full)}
        if not larger:
            break
        try:
            fit = trial.fit(rewritten(trial.formula, changes, sizes | larger), False)
        except DataError:  # the values cannot carry so large a basis
            break
        sizes |= larger
    if not fit.estimate.solution.converged:
        raise DataError("There is no verdict: the logit with the added terms did not converge.")
    return fit, sizes


def _link_pvalue(logit: Fit, reflect: bool) -> float:
    try:
        return logit_test(logit, reflect).pvalue
    except DataError:  # every link fits alike, as in a saturated model
        return np.nan


def _penalties(fit: Fit) -> dict[str, tuple[float, float]]:
    """Return each smooth's or random term's penalised edf, and its size as a table shows it."""
    design, terms = fit.about.design, fit.estimate.solution.terms
    if terms is None:
        return {}
    labels = [s.label for s in design.smooths]
    labels += [f"(1 | {g.label})" for g in design.groupings if g.random]
    straight = [len(s.columns) - len(s.penalised) for s in design.smooths]
    sizes = np.r_[terms.edf[: len(straight)] + straight, np.sqrt(terms.variances)]
    return dict(zip(labels, zip(terms.edf.tolist(), sizes.tolist(), strict=True), strict=True))


def _adjusted(tests: list[TermTest]) -> dict[tuple[str, tuple[str, ...]], float]:
    pvalues = holm([test.pvalue for test in tests])
    return {(test.lack, test.names): p for test, p in zip(tests, pvalues, strict=True)}


def _gain(gev: Fit, logit: Fit) -> float:
    """Return the GEV's gain in marginal AIC, as if it paid for as many penalties as the logit.

    For a GEV fit that lacks some of the logit's penalised terms this is a lower bound on its gain
    with them, since their variances could be estimated as zero.
    """
    unpaid = len(_penalties(logit)) - len(_penalties(gev))
    gain = marginal_aic(logit) - marginal_aic(gev) - 2 * unpaid
    return gain if gev.estimate.solution.converged else np.nan


@numerics()
def judge(fits: Fits, groups: Any = None, coords: Any = None) -> Judgement:
    """Let each number bend, add the known groups and places, and test the logit link again.

    The link is "skewed" if the score test rejects the logit in that flexible model and a GEV fit
    then beats it in marginal AIC. The formula keeps the added terms that score tests call for,
    under the link that won.
    """
    trial, structure = _start(fits, groups, coords)
    given, reflect = trial.formula, trial.like.settings.reflect and _is_gev(trial.like)
    logit = trial.fit(given, False)
    tests = term_tests(logit, structure)
    wanted = _changes(logit, structure, tests)
    changes = {test: change for test, change in wanted.items() if trial.can_make(change)}
    flexible, sizes = _flexible_logit(trial, list(changes.values()), reflect)
    fitted = _penalties(flexible)

    def size_of(test: TermTest) -> tuple[float, float]:
        return fitted[smooth_label(changes[test].term) or f"(1 | {test.names[0]})"]

    def formula_with(kept: list[TermTest]) -> str:
        grown = any(_unsplit(smooth) in sizes for smooth in logit.about.design.smooths)
        return rewritten(given, map(changes.__getitem__, kept), sizes) if kept or grown else given

    def called_for(pvalues: Mapping[Any, float]) -> list[TermTest]:
        return [test for test in active if pvalues.get((test.lack, test.names), 1.0) < LEVEL]

    def completed(kept: list[TermTest]) -> list[TermTest]:
        """Add what is called for once the kept terms are in: a large gap can hide a small one."""
        while kept and set(active) - set(kept):
            fit = trial.fit(formula_with(kept), False)
            more = called_for(_adjusted(term_tests(fit, structure)))
            if not set(more) - set(kept):
                break
            kept = [test for test in changes if test in kept or test in more]
        return kept

    active = [test for test in changes if size_of(test)[0] > _SMOOTHED_AWAY]
    pvalues, pvalue, gain = _adjusted(tests), _link_pvalue(flexible, reflect), np.nan
    kept = called_for(pvalues)
    improvement = marginal_aic(logit) - marginal_aic(flexible)
    if not kept and improvement > _DECISIVE and not logit.about.weighted:
        kept = active
    if pvalue < LEVEL:
        # The GEV is tried first with the terms that it needs itself, which is much the quicker.
        for own in (
            called_for(_adjusted(term_tests(trial.fit(given, True), structure))),
            list(changes),
        ):
            if (gain := _gain(trial.fit(formula_with(own), True), flexible)) > 0:
                kept = own
                break
    kept = kept if gain > 0 else completed(kept)
    formula = formula_with(kept)
    conclusion: Conclusion = (
        "skewed" if gain > 0 else "logit" if formula == given else "missing term"
    )

    given_gev = trial.known.get((given, True))
    evidence = Evidence(
        conclusion=conclusion,
        formula=formula,
        logit=logit,
        flexible=flexible,
        pvalues=(_link_pvalue(logit, reflect), pvalue),
        gains=(np.nan if given_gev is None else _gain(given_gev, logit), gain),
        tried=[
            Tried(
                resized(change.term, sizes),
                pvalues[test.lack, test.names],
                size_of(test)[1],
                test in kept,
            )
            for test, change in changes.items()
        ],
        untried=[change.term for test, change in wanted.items() if test not in changes],
        structure=structure,
        pair=(trial.fit(formula, False), trial.fit(formula, True)) if gain > 0 else None,
    )
    words = headline(evidence), list(reasons(evidence)), method(evidence), evidence_table(evidence)
    if formula == given:
        return Judgement(conclusion, formula, *words, dict(fits))
    made = {"Logit": trial.fit(formula, False)}
    if (formula, True) in trial.known and _is_gev(trial.like):
        made |= {name: trial.fit(formula, True) for name, fit in fits.items() if fit is trial.like}
    return Judgement(conclusion, formula, *words, dict(fits), made)
