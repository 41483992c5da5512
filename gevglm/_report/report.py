"""The report of a comparison or a selection."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from .._checks.diagnostics import diagnosis
from .._common.findings import Finding, merged
from .._common.words import count, listing, number
from .._data.sample import MemorySample
from .._effects.effects import MOST_LEVELS_IN_SUMMARY
from .._effects.variables import model_variables
from .._inference.fit import Fit
from .._resampling.selection import Ranking, leaders
from .._resampling.validation import Validation
from .methods import methods
from .notes import NAMES, sample_cells
from .plots import calibration as plot_calibration
from .plots import effects as plot_effects
from .plots import ranking as plot_ranking
from .plots.canvas import left_out, percent, private_axes
from .plots.data import in_sample, moments, out_of_sample
from .plots.links import draw_links
from .plots.profile import draw_profiles
from .procedure import holders
from .tables.column import fit_columns
from .tables.comparison import coefficient_table, effects_table
from .tables.fit import findings_table
from .tables.labels import Labeller
from .tables.options import Options
from .tables.resampling import selection_table, validation_tables
from .verdict import (
    CLEAR_ERRORS,
    CLEAR_GAP,
    CLEAR_SHARE,
    Verdict,
    best_of_each,
    comparison_verdict,
    selection_verdict,
)
from .writers.document import Bullets, Document, Heading, Paragraph, Part, Picture
from .writers.table import Section, Table

Fits = Mapping[str, Fit]

_ALPHA = 0.05
_MOST_PLOTTED_EFFECTS = 18
_MOST_VARIABLES = 40


def _verdict(verdict: Verdict) -> Iterator[Part]:
    yield Heading("Verdict")
    yield Paragraph(verdict.headline, strong=True)
    yield Bullets(verdict.reasons)
    yield Paragraph(
        f"A held-out difference counts as clear if it is over {CLEAR_ERRORS} standard errors and "
        f"over {percent(CLEAR_SHARE)} of the score; a gap in an information criterion, if it is "
        f"over {CLEAR_GAP} points. These are rules of thumb, with no allowance for the number of "
        "comparisons."
    )


def _facts(fits: Fits, ranking: Ranking | None) -> Table:
    lead = next(iter(fits.values()))
    about = lead.about
    rows = [
        ["Event", about.response.event],
        *([NAMES[k], n] for k, n in sample_cells(lead).items()),
    ]
    rate = "Sample event rate" if about.sampling_weights else "Event rate"
    rows.append([rate, percent(float(f"{about.events / about.count:.3g}"))])
    if about.prevalence is not None:
        rows.append(["Population rate", percent(float(f"{about.prevalence:.3g}"))])
    formulas = holders(
        (name if ranking is None else name.partition(" ")[0], [fit.about.design.formula])
        for name, fit in fits.items()
        if fit.about.design.formula
    )
    for formula, names in formulas.items():
        rows.append(["Formula" if len(formulas) == 1 else listing(names), formula])
    return Table("Sample", (), [Section(rows)], prose=True)


def _variables(fits: Fits) -> Iterator[Table]:
    rows: dict[str, list[str]] = {}
    for fit in fits.values():
        if fit.sample is None or set(fit.about.design.variables) <= set(rows):
            continue
        found = moments(fit)
        for name, variable in model_variables(fit).items():
            if name in found:
                cells = [*map(number, found[name]), *(f"{end:.5g}" for end in variable.values)]
                rows.setdefault(name, [name, *cells])
            elif variable.kind == "levels":
                rows.setdefault(name, [f"{name} ({count(len(variable.values))} levels)"])
            else:
                rows.setdefault(name, [name, "", "", *map(str, variable.values)])
    about = next(iter(fits.values())).about
    weighted = about.weighted or about.count != about.rows
    notes = ["Means and standard deviations are weighted."] * weighted
    if len(rows) > _MOST_VARIABLES:
        notes.append(f"The first {_MOST_VARIABLES} of {len(rows):,} variables are shown.")
    if rows:
        shown = Section(list(rows.values())[:_MOST_VARIABLES])
        yield Table("Variables", ["", "Mean", "SD", "Minimum", "Maximum"], [shown], notes)


def _estimates(fits: Fits) -> Iterator[Part]:
    terms = (term for fit in fits.values() for term in fit.about.design.terms)
    long = [term.name for term in terms if len(term.names) > MOST_LEVELS_IN_SUMMARY]
    options = Options(omit=tuple(dict.fromkeys(long)))
    columns = fit_columns(fits, options)
    yield Heading("Coefficients")
    yield coefficient_table(columns, options, Labeller(None, ()))
    for table in effects_table(columns, options):
        yield Heading("Effects")
        yield table


def _effects_plot(fits: Fits) -> Iterator[Part]:
    frames = plot_effects.effect_frames(fits, Labeller(None, ()))
    if rows := plot_effects.effect_rows(frames):
        caption = (
            "Average effects on the probability of an event. Any slope marked per SD is multiplied "
            "by its variable's standard deviation."
        )
        if len(rows) > (most := _MOST_PLOTTED_EFFECTS):
            frames = {name: f[f.index.isin(rows[:most])] for name, f in frames.items()}
            caption += f" The first {most} of {len(rows):,} are shown."
        figure = plot_effects.draw_effects(frames, private_axes(), _ALPHA, left_out(fits))
        yield Picture(figure, caption)


def _link(fits: Fits) -> Iterator[Part]:
    if all(fit.is_logit for fit in fits.values()):
        return
    yield Heading("The link")
    if any(fit.shape_estimated for fit in fits.values()):
        yield Picture(
            draw_profiles(fits, private_axes(), _ALPHA),
            "The test statistic for each shape. An interval runs from the estimate to where the "
            "curve crosses the cut; an arrow is an end that the search range does not reach.",
        )
    yield Picture(
        draw_links(fits, private_axes()),
        "The fitted links, shifted and stretched to agree at the event rate. The logit is the "
        "straight line, and a link matters only where it bends away from that.",
    )


def _predictions(fits: Fits, validation: Validation | None) -> Iterator[Part]:
    if validation is not None:
        yield Heading("Held-out predictions")
        yield from validation_tables(validation)
        evidence = out_of_sample(
            validation, fits if set(fits) & set(validation.scores.index) else None
        )
    else:
        yield Heading("In-sample predictions")
        if not all(isinstance(fit.sample, MemorySample) for fit in fits.values()):
            yield Paragraph("There are no plots of predictions, as the rows are not in memory.")
            return
        yield Paragraph("The fits have seen these outcomes, so the plots flatter them.")
        evidence = in_sample(fits)
    yield Picture(
        plot_calibration.draw_calibration(evidence, private_axes(), 10, _ALPHA),
        "Observed against predicted rates, in bins. A calibrated fit follows the diagonal.",
    )
    yield Picture(
        plot_calibration.draw_residuals(evidence, private_axes(), None, _ALPHA),
        "Mean residuals, in bins. By chance, about one interval in twenty misses zero.",
    )
    yield Picture(
        plot_ranking.draw_precision_recall(evidence, private_axes()),
        "Precision, the share of flagged cases that are events, as the threshold falls.",
    )
    yield Picture(
        plot_ranking.draw_separation(evidence, private_axes()),
        "Observations in the order of their predictions. A good fit has its events at the right.",
    )


def _diagnostics(fits: Fits, validation: Validation | None) -> Iterator[Part]:
    findings: list[Finding] = merged({name: diagnosis(fit) for name, fit in fits.items()})
    findings += validation.findings if validation else ()
    raised = [finding for finding in findings if finding.level != "ok"]
    doubted = {finding.topic for finding in raised}
    passed = dict.fromkeys(f.topic for f in findings if f.topic not in doubted)
    yield Heading("Diagnostics")
    note = f"These checks found nothing to report: {listing(passed, 20)}." if passed else ""
    yield replace(findings_table("Findings", raised), notes=[note]) if raised else Paragraph(note)


def _document(
    title: str,
    fits: Fits,
    validation: Validation | None,
    verdict: Verdict,
    ranking: Ranking | None = None,
) -> Document:
    tested = any(isinstance(fit.sample, MemorySample) for fit in fits.values())
    paragraph, references = methods(fits, validation, tested, ranking)
    # Plots of every leading candidate would be too crowded to read.
    plotted = fits if ranking is None else best_of_each(fits)
    scope = "Below, tables show the leading candidates, and plots the best by each estimator."
    ranks: list[Part] = (
        [Heading("Ranking"), selection_table(ranking), Paragraph(scope)] if ranking else []
    )
    parts: list[Part] = [
        *_verdict(verdict),
        Heading("Data"),
        _facts(fits, ranking),
        *_variables(fits if ranking is None else ranking.fits),
        *ranks,
        *_estimates(fits),
        *_effects_plot(plotted),
        *_link(plotted),
        *_predictions(plotted, validation),
        *_diagnostics(fits, validation),
        Heading("Methods, to adapt"),
        Paragraph(paragraph),
        Heading("References"),
        Bullets(references),
    ]
    return Document(title, parts)


def comparison_report(fits: Fits, validation: Validation | None, title: str | None) -> Document:
    lead = next(iter(fits.values()))
    title = f"Models of {lead.about.response.name}" if title is None else title
    with lead.progress("Reporting"):
        return _document(title, fits, validation, comparison_verdict(fits, validation))


def _renamed(validation: Validation | None, names: Mapping[str, str]) -> Validation | None:
    return validation and replace(
        validation,
        probabilities={names[fit]: p for fit, p in validation.probabilities.items()},
        scores=validation.scores.rename(names),
        differences=validation.differences.rename(names, level="fit"),
        baselines={names[fit]: names[other] for fit, other in validation.baselines.items()},
    )


def _among(validation: Validation | None, fits: Fits) -> Validation | None:
    """Keep the tables to these fits: a selection may have cross-validated hundreds."""
    if validation is None or not (kept := [n for n in fits if n in validation.probabilities]):
        return validation
    baselines = {fit: other for fit, other in validation.baselines.items() if fit in kept}
    return replace(validation, scores=validation.scores.loc[kept], baselines=baselines)


def _numbered(ranking: Ranking) -> tuple[Ranking, dict[str, str]]:
    """Call the models M1, M2, ... by rank: whole formulas are too long for prose and headings."""
    table = ranking.table
    keys = table["model"].map({m: f"M{k + 1}" for k, m in enumerate(table["model"].unique())})
    names = (keys + " " + table["estimator"]).to_dict()
    fits = {names[label]: fit for label, fit in ranking.fits.items()}
    table = table.assign(model=keys + " (" + table["model"] + ")").rename(names)
    return replace(ranking, fits=fits, table=table), names


def selection_report(
    ranking: Ranking, validation: Validation | None, title: str | None
) -> Document:
    ranking, names = _numbered(ranking)
    fits = leaders(ranking)
    validation = _among(_renamed(validation, names), fits)
    response = next(iter(fits.values())).about.response.name
    title = f"Model selection for {response}" if title is None else title
    return _document(title, fits, validation, selection_verdict(ranking, validation), ranking)
