"""What the numbers of a comparison or a selection add up to, in words."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from .._common.errors import DataError
from .._common.threads import numerics
from .._common.words import listing, number, p_value, plural
from .._effects.effects import summary_effects
from .._inference.criteria import criterion_unit, measures, statistic_or_nan
from .._inference.fit import Fit
from .._inference.hypotheses import logit_test
from .._inference.profile import is_flat, on_edge
from .._resampling.selection import Ranking, leaders
from .._resampling.validation import Validation
from .notes import NAMES, fixed, shape_cells

#: A difference is clear beyond this many standard errors, or this many points of a criterion.
CLEAR_ERRORS, CLEAR_GAP = 2, 4
#: Paired errors ignore the noise of fitting, so between near-identical fits they can make a trifle
#: look certain. A clear difference must also be this share of the score.
CLEAR_SHARE = 1e-3
_ROUNDING = 1e-6
_SCORES = {"brier": "Brier score", "log_score": "log score"}

Fits = Mapping[str, Fit]


@dataclass(frozen=True)
class Verdict:
    headline: str
    reasons: list[str]


@dataclass(frozen=True)
class _Duel:
    """A fit against a baseline. A sign is 1 if the fit is clearly better and -1 if worse."""

    name: str
    gap: float
    #: A sign for each held-out score; none without cross-validation.
    signs: tuple[int, ...]
    #: The fit gave some outcome probability zero, and the baseline did not.
    impossible: bool
    reason: str

    @property
    def wins(self) -> bool:
        """Whether it is clearly better on held-out rows or, without any, by the criterion."""
        return 1 in self.signs if self.signs else self.gap < -CLEAR_GAP

    @property
    def loses(self) -> bool:
        return -1 in self.signs if self.signs else CLEAR_GAP < self.gap < np.inf


def _criterion(fits: Iterable[Fit]) -> str:
    """The AIC needs a likelihood and independent rows; the GIC needs neither."""
    plain = all(
        not fit.choice.dependent and not np.isnan(statistic_or_nan(fit, "aic")) for fit in fits
    )
    return "aic" if plain else "gic"


@numerics()
def _held_out(validation: Validation, score: str, name: str, baseline: str) -> tuple[int, str]:
    own, other = (validation.scores.loc[fit, score] for fit in (name, baseline))
    words = f"held-out {_SCORES[score]}"
    if np.isinf(own) or np.isinf(other):
        whose = "for both" if own == other else f"for {name if np.isinf(own) else baseline}"
        return 0, f"{words} infinite {whose}"
    p = validation.probabilities
    difference, error = validation.held_out.paired(score, p[name], p[baseline])
    if abs(difference) <= _ROUNDING * other:
        return 0, f"the same {words}"
    z = np.divide(abs(difference), error)
    size = f"{number(100 * abs(difference) / other, 1)}% {'worse' if difference > 0 else 'better'}"
    clear = z > CLEAR_ERRORS and abs(difference) > CLEAR_SHARE * other
    sign = -int(np.sign(difference)) if clear else 0
    return sign, f"{words} {size} ({z:.1f} standard errors)"


def _duel(fits: Fits, name: str, baseline: str, validation: Validation | None) -> _Duel:
    pair = fits[name], fits[baseline]
    criterion = _criterion(pair)
    own, other = (float(statistic_or_nan(fit, criterion)) for fit in pair)
    gap = (own - other) / criterion_unit(pair)
    impossible = measures(pair[0]).impossible > measures(pair[1]).impossible
    held: list[tuple[int, str]] = []
    if validation is not None and {name, baseline} <= set(validation.probabilities):
        held = [_held_out(validation, score, name, baseline) for score in _SCORES]
        counts = validation.scores["impossible"]
        impossible |= bool(counts[name] > counts[baseline])
    if not np.isfinite(gap):
        words = f"no finite {NAMES[criterion]} to compare"
    elif abs(gap) < 0.05:
        words = f"the same {NAMES[criterion]}"
    else:
        words = f"{NAMES[criterion]} {abs(gap):,.1f} {'worse' if gap > 0 else 'better'}"
        words += ", once scaled for the weights" * pair[0].about.weighted
    reason = f"{name} against {baseline}: {'; '.join([*(text for _, text in held), words])}."
    return _Duel(name, gap, tuple(sign for sign, _ in held), impossible, reason)


def _logit_pvalue(fit: Fit) -> float:
    """Return NaN where there is no test, as without the rows or in a saturated model."""
    try:
        return logit_test(fit).pvalue
    except DataError:
        return np.nan


def _test_reason(name: str, pvalue: float) -> Iterator[str]:
    if not np.isnan(pvalue):
        p = p_value(pvalue)
        p = f"p < {p[1:]}" if "<" in p else f"p = {p}"
        yield (
            f"The score test rejects the logit link for {name} ({p}). A missing term can cause "
            "that too."
            if pvalue < 0.05
            else f"The score test does not reject the logit link for {name} ({p})."
        )


def _names(duels: Iterable[_Duel]) -> str:
    return listing(duel.name for duel in duels)


def _link_headline(duels: list[_Duel], pvalue: float) -> str:
    validated = any(duel.signs for duel in duels)
    duels = [duel for duel in duels if bool(duel.signs) == validated]
    where = "on held-out rows" if validated else "on the fitted rows"
    winners = [d for d in duels if d.wins]
    clean = [d for d in winners if not (d.loses or d.impossible or d.gap > CLEAR_GAP)]
    losers = [d for d in duels if d.loses and not d.wins]
    lost = f" Logit does better than {_names(losers)}." if losers else ""
    if clean and not validated and pvalue >= 0.05:
        return (
            f"The evidence is mixed: the information criterion favours {_names(clean)}, but the "
            f"score test does not reject the logit link.{lost}"
        )
    if clean:
        verb = "do" if len(clean) > 1 else "does"
        return f"{_names(clean)} {verb} better than logit {where}.{lost}"
    if winners:
        flaw = "another measure is worse"
        if all(duel.impossible for duel in winners):
            flaw = "some outcomes that occurred get probability zero"
        return (
            f"The evidence is mixed for {_names(winners)}: one score {where} is better than "
            f"logit's, but {flaw}.{lost}"
        )
    reckless = [duel for duel in duels if duel.impossible]
    zero = f" {_names(reckless)} gave probability zero to an outcome that occurred."
    zero = zero if reckless else ""
    doubts = ["the score test rejects the logit link"] if pvalue < 0.05 else []
    if favoured := [duel for duel in duels if duel.gap < -CLEAR_GAP]:
        doubts.append(f"the information criterion favours {_names(favoured)}")
    if doubts:
        return (
            f"The evidence is mixed: {' and '.join(doubts)}, but no other link does clearly "
            f"better than logit {where}.{lost}{zero}"
        )
    level = [duel for duel in duels if duel not in losers]
    claims = [f"better than {_names(losers)}"] * bool(losers)
    claims += [f"as well as {_names(level)}"] * bool(level)
    return f"Logit does {' and '.join(claims)} {where}.{zero}"


def _effect_reason(fits: Fits, pairs: Mapping[str, str]) -> Iterator[str]:
    shifts, changed = [], []
    for name, baseline in pairs.items():
        own, other = (summary_effects(fits[fit])[0] for fit in (name, baseline))
        own, other = own.dropna().align(other[other["std_err"] > 0], join="inner")
        shift = (own["estimate"] - other["estimate"]).abs() / other["std_err"]
        shifts += [(size, label, name) for label, size in shift.items()]
        calls = [np.sign(table["estimate"]) * (table["pvalue"] < 0.05) for table in (own, other)]
        changed += own.index[calls[0] != calls[1]].tolist()
    if not shifts:
        return
    size, label, name = max(shifts)
    reason = "The average effects are the same as logit's."
    if size >= 0.005:
        reason = (
            f"The average effects differ from logit's by at most {size:.2f} of its standard "
            f"errors ({label}, under {name})."
        )
    if changed:
        named = listing(dict.fromkeys(changed))
        yield f"{reason} The conclusion at the 5% level changes for {named}."
    else:
        yield f"{reason} No conclusion at the 5% level changes."


def _shape_reason(fits: Fits) -> Iterator[str]:
    said = []
    for name, fit in fits.items():
        if fit.shape_estimated and not is_flat(fit):
            cells = " ".join(shape_cells(fit, 0.05)).replace("-", "−").replace("inf", "∞")
            said.append(f"{cells} for {name}{', on the edge of its range' * on_edge(fit)}")
    if said:
        yield f"The shape ξ, with its 95% interval, is {'; '.join(said[:4])}."


def _link_verdict(fits: Fits, pairs: Mapping[str, str], validation: Validation | None) -> Verdict:
    duels = [_duel(fits, name, baseline, validation) for name, baseline in pairs.items()]
    reasons = [duel.reason for duel in duels]
    if all(fits[name].shape_estimated and is_flat(fits[name]) for name in pairs):
        headline = "Every link fits this model alike, so logit does as well as any."
        return Verdict(headline, reasons)
    # The test is of the terms of the best challenger, and bends towards its link.
    name = min(duels, key=lambda duel: (not duel.wins, np.nan_to_num(duel.gap))).name
    pvalue = _logit_pvalue(fits[name])
    same = len({_terms(fit) for fit in fits.values()}) == 1
    reasons += _test_reason("this model" if same else f"the terms of {name}", pvalue)
    reasons += _effect_reason(fits, pairs)
    reasons += _shape_reason({name: fits[name] for name in pairs})
    return Verdict(_link_headline(duels, pvalue), reasons)


def _order(fits: Fits, validation: Validation | None) -> tuple[list[str], str]:
    """Return the fits from the best, and the measure that ranks them."""
    if (
        validation is not None
        and len(names := [n for n in fits if n in validation.scores.index]) > 1
    ):
        return sorted(names, key=validation.scores["brier"].get), "held-out Brier score"
    criterion = _criterion(fits.values())
    return sorted(fits, key=lambda n: statistic_or_nan(fits[n], criterion)), NAMES[criterion]


def _ranking_verdict(fits: Fits, validation: Validation | None) -> Verdict:
    (best, *others), measure = _order(fits, validation)
    duels = [_duel(fits, name, best, validation) for name in others]
    reasons = [duel.reason for duel in duels[:6]]
    if not duels[0].signs and np.isnan(duels[0].gap):
        return Verdict(f"No fit has a finite {measure}, so they cannot be ranked by it.", reasons)
    close = [d for d in duels if d.wins or not (d.loses or (not d.signs and d.gap == np.inf))]
    margin = f"but is not clearly ahead of {_names(close)}" if close else "by a clear margin"
    return Verdict(f"{best} has the best {measure}, {margin}.", reasons)


def _terms(fit: Fit) -> frozenset[str]:
    offset = [f"offset {fit.about.extras['offset']}"] if "offset" in fit.about.extras else []
    return frozenset([*(term.name for term in fit.about.design.terms), *offset])


def _twins(fits: Fits) -> dict[str, str]:
    """Pair each other link with a logit of the same terms, if possible fitted in the same way."""
    pairs = {}
    for name, fit in fits.items():
        twins = [n for n, other in fits.items() if other.is_logit and _terms(other) == _terms(fit)]
        how = fit.settings.bias_reduction, fit.settings.ridge
        alike = [
            n for n in twins if (fits[n].settings.bias_reduction, fits[n].settings.ridge) == how
        ]
        if twins and not fit.is_logit:
            pairs[name] = [*alike, *twins][0]
    return pairs


def _cautions(fits: Fits, validation: Validation | None) -> Iterator[str]:
    if stopped := [name for name, fit in fits.items() if not fit.estimate.solution.converged]:
        yield f"Left out of this verdict, for not converging: {listing(stopped)}."
    findings = [finding for fit in fits.values() for finding in fit.findings]
    findings += validation.findings if validation else ()
    if topics := list(dict.fromkeys(f.topic for f in findings if f.level == "warning")):
        yield f"Read the warnings under Diagnostics first; they concern {listing(topics, 10)}."
    if validation is None:
        yield "No rows were held out, so this rests on the fitted rows alone."
    elif any("split dependent" in f.message for f in findings):
        yield "The folds split rows that depend on each other, which flatters held-out scores."
    about = next(iter(fits.values())).about
    if (rarer := min(about.events, about.count - about.events)) < 100:
        yield f"With {plural(rarer, 'case')} of the rarer outcome, fits are hard to tell apart."


def _sound(fits: Fits) -> dict[str, Fit]:
    return {name: fit for name, fit in fits.items() if fit.estimate.solution.converged}


def _unpaired_reasons(name: str, fits: Fits) -> list[str]:
    said = [*_test_reason(f"the terms of {name}", _logit_pvalue(fits[name])), *_shape_reason(fits)]
    if any(not fit.is_logit for fit in fits.values()):
        said.insert(0, "There is no logit of the same terms, so the gain from the link is unknown.")
    return said


def comparison_verdict(fits: Fits, validation: Validation | None) -> Verdict:
    sound = _sound(fits)
    if not sound:
        verdict = Verdict("No fit converged, so there is no verdict.", [])
    elif len(sound) == 1:
        (name,) = sound
        headline = f"There is no other fit to compare {name} with."
        verdict = Verdict(headline, _unpaired_reasons(name, sound))
    elif pairs := _twins(sound):
        verdict = _link_verdict(sound, pairs, validation)
        if len({_terms(fit) for fit in sound.values()}) > 1:
            overall = _ranking_verdict(sound, validation).headline
            verdict.reasons.insert(0, "Each link is judged against the logit of its own terms.")
            verdict = Verdict(f"{overall} {verdict.headline}", verdict.reasons)
    else:
        verdict = _ranking_verdict(sound, validation)
        verdict.reasons.extend(_unpaired_reasons(_order(sound, validation)[0][0], sound))
    return Verdict(verdict.headline, [*verdict.reasons, *_cautions(fits, validation)])


def _selection_headline(ranking: Ranking) -> str:
    table, measure = ranking.table.dropna(subset="rank"), NAMES[ranking.criterion]
    best = f"{table['model'].iloc[0]} with {table['estimator'].iloc[0]}"
    if len(table) == 1:
        return f"{best} is the only candidate that could be ranked."
    first = f"{best} ranks first of {len(table):,} candidates by "
    if ranking.validation is not None:
        return f"{first}cross-validated {measure}."
    close = int((table["delta"].iloc[1:] <= 2).sum())
    rivals = f"{plural(close, 'other')} {'are' if close > 1 else 'is'}" if close else "no other is"
    weight = fixed(table["weight"].iloc[0], 2)
    return f"{first}{measure}, with a weight of {weight}; {rivals} within 2 points."


def best_of_each(fits: Fits) -> dict[str, Fit]:
    """Keep the first fit by each estimator."""
    firsts = {fit.label: name for name, fit in reversed(list(fits.items()))}
    return {name: fit for name, fit in fits.items() if name in firsts.values()}


def selection_verdict(ranking: Ranking, validation: Validation | None) -> Verdict:
    fits, headline = _sound(leaders(ranking)), _selection_headline(ranking)
    logits = [name for name, fit in fits.items() if fit.is_logit]
    others = [name for name in best_of_each(fits) if name not in logits]
    if logits and others:
        link = _link_verdict(fits, dict.fromkeys(others, logits[0]), validation)
        headline, reasons = f"{headline} {link.headline}", link.reasons
        if any(_terms(fits[name]) != _terms(fits[logits[0]]) for name in others):
            reasons.append("The best logit has other terms, so not every gap is due to the link.")
    else:
        reasons = _unpaired_reasons(next(iter(fits)), fits)
    if validation is not None and len(set(fits) & set(validation.probabilities)) > 1:
        reasons.append(f"Of the leading candidates, {_ranking_verdict(fits, validation).headline}")
        reasons.append("The same rows chose the leaders, so their held-out scores are optimistic.")
    lead = next(iter(fits.values()))
    if ranking.criterion in ("aic", "aicc", "bic") and _criterion([lead]) == "gic":
        reasons.append(
            f"The {NAMES[ranking.criterion]} takes the rows as independent, though the standard "
            "errors do not, and so tends to favour large models. The GIC allows for dependence."
        )
    if len(ranking.table) > (ranked := int(ranking.table["rank"].count())):
        reasons.append(f"{plural(len(ranking.table) - ranked, 'candidate')} could not be ranked.")
    return Verdict(headline, [*reasons, *_cautions(fits, validation)])
