"""Desert rodents and Swiss trees; writes ecology.md."""

import tempfile
from pathlib import Path

import pandas as pd
from page import Page

import gevglm
from gevglm import plots

page = Page(__file__)
folds = 2 if page.quick else 5


def introduction() -> None:
    page.text(f"""
        # Rare species in ecology

        Most species are absent from most samples. A logit assumes that occurrence approaches 0 as
        gently as it approaches 1, whereas the generalised extreme value (GEV) link can be skewed.
        But a skewed link also makes up for a curve or a site effect that the formula lacks, so
        this page gets the terms right first, and only then asks about the link. The GEV is fitted
        by maximum likelihood (GEV-MLE) and by a convex Fenchel-Young loss (GEV-FY).

        The code takes `pd`, `gevglm` and `gevglm.plots` as imported. `path` is the file of trees,
        `folder` is where documents go, and `folds` is {folds}.
    """)


def rodents(portal: pd.DataFrame) -> None:
    page.text("""
        ## Rodents at Portal, Arizona

        `portal = gevglm.datasets.load_portal()` has a row for each month on each of 24 desert
        plots, some of them fenced against kangaroo rats or all rodents. It comes from the Portal
        Project's teaching database, which is simplified and not meant for research. We start with
        the usual polynomial for the years, and let the diagnosis say what is wrong with it.
    """)
    with page.code():
        options = {"xi_criterion": "likelihood", "cov_type": "jackknife"}
        options["cov_kwds"] = {"groups": "plot"}
        first = gevglm.compare("deer_mouse ~ plot_type + poly(year, 2)", portal, **options)
        found = first.results["Logit"].diagnose().table
        for finding in found.query("level != 'ok'").itertuples():
            print(finding.message, finding.advice)
    page.check({"curves", "groups"} <= set(found.query("level != 'ok'")["topic"]))
    page.text("""
        So the years get a smooth and the plots a random intercept. The season is a cycle.
    """)
    with page.code():
        terms = "plot_type + s(year, k=20) + s(month, bs='cc', k=6, period=(0.5, 12.5))"
        terms += " + (1 | plot)"
        fits = gevglm.compare(f"deer_mouse ~ {terms}", portal, **options)
        labels = {"plot_type": "Fence", "year": "Year", "month": "Month", "plot": "Plot"}
        print(fits.summary(scale="log-odds", labels=labels, effects=False, digits=2))
        verdict = fits.verdict()
        print(verdict.conclusion)
        figure = plots.smooth(fits, "year", labels=labels)
    before, after = (each.fit_statistics.loc["aic"] for each in (first, fits))
    page.check(verdict.conclusion == "logit" and after["Logit"] < after["GEV-MLE"])
    page.text(f"""
        With the polynomial, the GEV beat the logit by {before["Logit"] - before["GEV-MLE"]:.0f}
        points of AIC. The better terms gain the logit {before["Logit"] - after["Logit"]:,.0f}, and
        it is then the best of the three. The apparent skew was the shape of the years.
    """)
    page.figure(figure, "rodents_year", "The deer mouse's booms and busts, with 95% bands.")
    page.text("The woodrat, under the same terms, goes the other way.")
    with page.code():
        woodrat = gevglm.compare(f"woodrat ~ {terms}", portal, **options)
        verdict = woodrat.verdict()
        print(verdict)
        new_plots = woodrat.cross_validate(folds, average_xi=True, progress=False)
        print(new_plots.differences.xs("log_score", level="score").round(4))
        figure = plots.random_effects(woodrat, labels=labels)
    logs = new_plots.differences.xs("log_score", level="score")
    page.check(verdict.conclusion == "skewed" and (logs["pvalue"] > 0.05).all())
    page.text("""
        The skew survives the curves and the plots' effects. It does not make the predictions for
        unseen plots clearly better, and the verdict cannot rule out that plots differ in their
        trends, which would look the same. We would report the GEV beside the logit.
    """)
    page.figure(figure, "rodents_plots", "The plots' effects on the woodrat, with 95% intervals.")


def trees(path: Path, folder: Path) -> None:
    page.text("""
        ## A tree in Swiss forests

        Elith et al. (2020) give presence and absence in about 10,000 forest plots; we take the
        species coded `swi02`. Nearby plots resemble each other, so we use Conley's standard
        errors, which allow for dependence up to 20 km here (`x` and `y` are in metres).

        ### Which variables matter

        The candidates are all subsets of degree days, precipitation, slope, topographic position
        and broadleaved cover. The GIC ranks them, since the AICc would take plots as independent.
    """)
    with page.code():
        forest = pd.read_csv(path)
    if page.quick:
        forest = forest.iloc[::5]
    with page.code():
        full = "swi02 ~ poly(ddeg, 2) + precyy + slope + topo + bcc"
        conley = {"cov_type": "conley", "cov_kwds": {"coords": ["x", "y"], "cutoff": 20_000}}
        search = {"subsets": True, "estimators": "Logit", "criterion": "gic", "progress": False}
        chosen = gevglm.select(full, forest, **search, **conley)
        print(chosen.importance.round(2))
        print(chosen.first_difference({"bcc": (0, 50)}).round(4))
    page.text("""
        The first lines are each term's summed weight. The effect is averaged over the models, and
        its interval includes the variation between them.

        ### Terms, and then the link
    """)
    with page.code():
        fits = gevglm.compare(full, forest, xi_criterion="likelihood", **conley)
        verdict = fits.verdict()
        print(verdict)
        figure = plots.residual_map(fits.results["Logit"], ["x", "y"])
    page.check(verdict.conclusion == "skewed" and "s(x, y" in verdict.formula)
    page.figure(
        figure,
        "trees_residuals",
        "What the first logit leaves unexplained. Patches of one colour call for a surface.",
    )
    page.text("""
        ### Does it predict better?

        Random folds would test each plot beside neighbours that the fit has seen. Holding out
        squares of 30 km asks how the model does in a new area. The smoothness and ξ are chosen
        again in each fold.
    """)
    with page.code():
        squares = {"coords": ["x", "y"], "block_size": 30_000, "average_xi": True}
        plain = fits.cross_validate(folds, **squares, progress=False)
        bent = verdict.fits.cross_validate(folds, **squares, progress=False)
        both = pd.concat({"First formula": plain.scores, "Verdict's": bent.scores})
        print(both[["log_score", "brier", "roc_auc", "tss"]].round(4))
        figure = plots.calibration(bent)
    scores, logs = both["log_score"], bent.differences.xs("log_score", level="score")
    terms = scores["First formula", "Logit"] - scores["Verdict's", "Logit"]
    page.check(terms > 0 and (logs["difference"] > 0).all())
    page.text(f"""
        The added terms lower the logit's log score by {terms:.4f}. Beside them the GEV raises it,
        by {logs.loc["GEV-MLE", "difference"]:.4f} under maximum likelihood, with a standard error
        of {logs.loc["GEV-MLE", "std_err"]:.4f}. The skew describes these plots, but for a map of
        new areas we would take the logit with the verdict's terms.
    """)
    page.figure(
        figure,
        "trees_calibration",
        "Observed against predicted occurrence in held-out blocks. A calibrated fit follows the "
        "diagonal.",
    )
    page.text("""
        ### The report

        One line writes the verdict, the tables, the plots, the diagnostics and a methods paragraph
        to adapt, as `.html`, `.docx` or `.tex`.
    """)
    with page.code():
        verdict.fits.report(folder / "trees.html", cv=bent, title="Occurrence of swi02")


def sources() -> None:
    page.text("""
        ## Getting the trees

        They are the Swiss test set of the R package `disdat`, on CRAN. Run these lines in a
        folder, and set the environment variable `GEVGLM_DATA` to it. We have not run them against
        that package: this page was made from a copy that was already converted. Check the counts
        in the comment.

        ```r
        forest <- merge(disdat::disEnv("SWI"), disdat::disPa("SWI"))  # 10,013 rows, 298 with swi02
        write.csv(forest, gzfile("swiss_trees.csv.gz"), row.names = FALSE)
        ```
    """)


if __name__ == "__main__":
    introduction()
    rodents(gevglm.datasets.load_portal().iloc[:: 5 if page.quick else 1])
    with tempfile.TemporaryDirectory() as documents:
        if found := page.data("swiss_trees.csv.gz"):
            trees(found, Path(documents))
    sources()
    page.save()
