"""Civil wars, disputes between states and a case-control sample; writes political_science.md."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from page import Page

import gevglm
from gevglm import plots

page = Page(__file__)
folds = 2 if page.quick else 5


def introduction() -> None:
    page.text(f"""
        # Rare events in political science

        Wars are rare, and the logit's symmetry is an assumption that few papers check. This page
        checks it on three well-known data sets, against the skewed generalised extreme value (GEV)
        link fitted by maximum likelihood (GEV-MLE) and by a convex Fenchel-Young loss (GEV-FY).
        For rare events the GEV with shape ξ = -1 is almost the logit, so that is the value to
        look for.

        The data do not come with the package; [the last section](#getting-the-data) says where
        they are. The code takes `np`, `pd`, `gevglm` and `gevglm.plots` as imported. `path` is
        each section's data file, `folder` is where documents go, and `folds` is {folds}.
    """)


def civil_wars(path: Path, folder: Path) -> None:
    page.text("""
        ## Civil war onset

        Fearon and Laitin (2003) ask what predicts the start of a civil war in a country-year. We
        fit their first model three ways. A country's years are not independent, so standard errors
        are clustered by country.
    """)
    with page.code():
        wars = pd.read_csv(path)
        formula = """onset ~ warl + gdpenl + lpopl1 + lmtnest + ncontig + Oil + nwstate
                             + instab + polity2l + ethfrac + relfrac"""
        fits = gevglm.compare(formula, wars, cov_type="cluster", cov_kwds={"groups": "ccode"})
        labels = {
            "warl": "Prior war",
            "gdpenl": "Income per head",
            "lpopl1": "Log population",
            "lmtnest": "Log % mountainous",
            "ncontig": "Noncontiguous state",
            "Oil": "Oil exporter",
            "nwstate": "New state",
            "instab": "Instability",
            "polity2l": "Democracy",
            "ethfrac": "Ethnic fractionalisation",
            "relfrac": "Religious fractionalisation",
        }
        print(fits.summary(title="Civil war onset", labels=labels, effects=False))
        print(fits.results["Logit"].logit_test())
    facts, test = fits.fit_statistics, fits.results["Logit"].logit_test()
    shapes = facts.loc[:, ["GEV-MLE", "GEV-FY"]]
    page.check((shapes.loc["xi_lower"] < -1).all() and (shapes.loc["xi_upper"] > -1).all())
    page.check(test.pvalue > 0.05 and np.ptp(facts.loc["gic"]) < 2)
    page.text(f"""
        ### Is the logit enough?

        Yes. The two estimates of ξ are {shapes.loc["xi", "GEV-MLE"]:.2f} and
        {shapes.loc["xi", "GEV-FY"]:.2f}, and both intervals hold -1. The score test does not
        reject the logit (p = {test.pvalue:.2f}). The GIC, which unlike the AIC allows for the
        clusters, spans only {np.ptp(facts.loc["gic"]):.1f} points across the three fits.
    """)
    with page.code():
        figure = plots.profile(fits)
    page.figure(
        figure,
        "wars_profile",
        "The profile over ξ. Shapes whose statistic is under the cut are compatible with the "
        "data, and an arrow is an open end.",
    )
    page.text("""
        Held-out predictions have the last word. The folds keep each country whole, because the
        fits are clustered by country, and ξ is estimated again in each fold.
    """)
    with page.code():
        validation = fits.cross_validate(cv=folds, progress=False)
        print(validation.summary())
    brier = validation.differences.xs("brier", level="score")
    page.check((brier["difference"] > -2 * brier["std_err"]).all())
    page.check(np.isinf(validation.scores["log_score"]).tolist() == [False, True, True])
    calm = validation.predictions.loc[wars["onset"] == 0, ["GEV-MLE", "GEV-FY"]]
    page.check((calm.max() == 1).all())
    page.text("""
        Neither GEV fit improves on the logit's Brier score. Their log scores are infinite: with a
        negative shape the GEV reaches a probability of exactly 1, and it did so for a held-out
        year that had no onset. The logit cannot make that mistake.

        ### Effects, not coefficients

        The GEV coefficients above are smaller than the logit's only because each link has its own
        scale. Effects on the probability can be compared, and their intervals allow for
        estimating ξ.
    """)
    with page.code():
        ratios = fits.risk_ratio({"Oil": (0, 1), "instab": (0, 1)})
        print(ratios.loc[:, pd.IndexSlice[:, ["estimate", "lower", "upper"]]].round(2))
        figure = plots.effects(fits, labels=labels)
    page.figure(figure, "wars_effects", "Average effects on the yearly probability of an onset.")
    oil = ratios.loc["Oil"].xs("estimate", level=1)
    page.text(f"""
        Exporting oil multiplies the average risk by {oil.min():.2f} to {oil.max():.2f}, depending
        on the fit. We would report the logit, and the GEV fits as a check that it passed. One line
        writes the coefficients and the effects as Word tables; `.tex` and `.html` work too.
    """)
    with page.code():
        fits.summary(title="Civil war onset", labels=labels).save(folder / "onset.docx")


def disputes(path: Path) -> None:
    page.text("""
        ## Disputes between pairs of states

        In Russett and Oneal's (2001) data a row is a pair of states in a year. Two kinds of
        dependence need care. Recent disputes predict new ones, so we add the years of peace as a
        cubic; `time_since_event` counts them across the gaps in each pair's series. And pairs
        that share a state are related, which dyadic standard errors allow for and clustering by
        pair does not.
    """)
    with page.code():
        dyads = pd.read_csv(path)
        pair = ["statea", "stateb"]
        dyads["peace"] = gevglm.time_since_event(dyads, "dispute", pair, "year")
        dyads["pair"] = dyads.groupby(pair).ngroup()
    if page.quick:
        dyads = dyads[dyads["pair"] % 20 == 0]
    with page.code():
        formula = "dispute ~ allies + lcaprat + contig + dem_lo + logdist + major + poly(peace, 3)"
        fits = gevglm.compare(formula, dyads, cov_type="dyadic", cov_kwds={"groups": pair})
        logit = fits.results["Logit"]
        errors = {
            "independent": logit.get_robustcov_results("HC0").bse,
            "by pair": logit.get_robustcov_results("cluster", groups="pair").bse,
            "dyadic": logit.bse,
        }
        print(pd.DataFrame({"coefficient": logit.params} | errors).iloc[1:7].round(3))
    inflation = (errors["dyadic"] / errors["by pair"]).iloc[1:7]
    page.text(f"""
        For these six covariates the dyadic errors are {inflation.min():.1f} to
        {inflation.max():.1f} times those clustered by pair. Now the link:
    """)
    with page.code():
        print(fits.fit_statistics.loc[["xi", "xi_lower", "xi_upper", "gic"]].round(2))
        print(logit.logit_test())
        validation = fits.cross_validate(cv=folds, groups="pair", progress=False)
        print(validation.summary())
        figure = plots.binned_residuals(fits, "peace")
    brier, facts = validation.differences.xs("brier", level="score"), fits.fit_statistics
    gain = -100 * brier["difference"] / validation.scores.loc["Logit", "brier"]
    page.check(logit.logit_test().pvalue < 0.05 and brier.loc["GEV-MLE", "pvalue"] < 0.05)
    page.check(gain["GEV-MLE"] > 0 and np.isinf(validation.scores.loc["GEV-MLE", "log_score"]))
    page.text(f"""
        Here the logit is rejected, and GEV-MLE lowers the held-out Brier score by
        {gain["GEV-MLE"]:.1f}% (GEV-FY by {gain["GEV-FY"]:.1f}%), at the price of an infinite log
        score. But a wrong link and a wrong term look alike to the test, so look at the residuals
        before crediting the link.
    """)
    page.figure(
        figure,
        "dyads_residuals",
        "Mean residuals along the years of peace. Filled points are bins that a fit gets wrong.",
    )
    page.text("""
        The risk just after a dispute is far higher than a cubic can follow. An indicator for that
        first year, and a logarithm for the rest, fit the decay better.
    """)
    with page.code():
        formula = formula.replace("poly(peace, 3)", "I(peace == 0) + np.log1p(peace)")
        revised = gevglm.compare(formula, dyads, cov_type="dyadic", cov_kwds={"groups": pair})
        print(revised.fit_statistics.loc[["xi", "xi_lower", "xi_upper", "gic"]].round(2))
        print(revised.results["Logit"].logit_test())
        ratios = revised.risk_ratio({"dem_lo": (-10, 10)}).loc["dem_lo"].unstack()
        print(ratios[["estimate", "lower", "upper"]].round(2))
    old, new = facts.loc["gic"], revised.fit_statistics.loc["gic"]
    pvalue = revised.results["Logit"].logit_test().pvalue
    page.check(new.idxmin() == "Logit" and pvalue > 0.05 and new["Logit"] < old.min())
    page.text(f"""
        The better terms improve the logit's GIC by {old["Logit"] - new["Logit"]:.0f} points, where
        the other link had gained {old["Logit"] - old["GEV-MLE"]:.0f}. The logit is no longer
        rejected (p = {pvalue:.2f}) and now has the best GIC: the skew was standing in for a missing
        term. All three fits agree that two full democracies have about
        {ratios["estimate"].mean():.2f} times the risk of a pair with a full autocracy in it.
    """)


def case_control(path: Path) -> None:
    page.text("""
        ## A case-control sample

        King and Zeng's (2001) sample keeps all 1,042 conflicts among 303,772 pair-years, and two
        peaceful rows for each. For the logit, such sampling only shifts the intercept. For any
        other link it changes the slopes as well, so `prevalence` weights the rows back to the
        population's event rate. Weights leave no likelihood, and the GIC replaces the AIC.
    """)
    with page.code():
        sample = pd.read_csv(path)
        formula = "conflict ~ major + contig + power + maxdem + mindem + years"
        design = {"prevalence": 1042 / 303772, "estimators": ["Logit", "GEV-FY"]}
        linear = gevglm.compare(formula, sample, **design)
        logged = gevglm.compare(formula.replace("years", "np.log1p(years)"), sample, **design)
        both = {f"{name}, years": fit for name, fit in linear.results.items()}
        both |= {f"{name}, log years": fit for name, fit in logged.results.items()}
        print(gevglm.Comparison(both).summary(title="Conflict", effects=False))
    before, after = (fits.results["GEV-FY"].profile for fits in (linear, logged))
    lower, upper = after.conf_int()
    tests = [fits.results["Logit"].logit_test().pvalue for fits in (linear, logged)]
    page.check(before.on_edge and lower < -1 < upper and tests[0] < 0.001 < 0.01 < tests[1] < 0.05)
    page.text(f"""
        With the years since the last conflict as a straight line, ξ runs to the edge of its range
        and the score test rejects the logit (p < 0.001). With their logarithm, ξ comes back to
        {after.xi:.2f} [{lower:.2f}, {upper:.2f}] and the rejection is marginal
        (p = {tests[1]:.3f}). Again most of the skew was a misspecified term. Effects and plots use
        the weights, so they describe the population and not the sample:
    """)
    with page.code():
        ratios = logged.risk_ratio({"contig": (0, 1)}).loc["contig"].unstack()
        print(ratios[["estimate", "lower", "upper"]].round(1))
        figure = plots.response(logged, "years")
    page.figure(
        figure,
        "conflict_response",
        "The population's average risk of conflict, by the years since the last one.",
    )


def sources() -> None:
    page.text("""
        ## Getting the data

        Each data set is in an R package: `DirectEffects` on CRAN, `carlislerainey/crdata` on
        GitHub, and `Zelig` in CRAN's archive. Run these lines in a folder, and set the environment
        variable `GEVGLM_DATA` to it. We have not run them against those packages: this page was
        made from copies that were already converted. Check the counts in the comments.

        ```r
        data(civilwar, package = "DirectEffects")  # 6,610 rows, 111 onsets
        civilwar$onset <- pmin(civilwar$onset, 1)  # Russia in 1946 is coded 4
        write.csv(civilwar, gzfile("fearon_laitin.csv.gz"), row.names = FALSE)

        dyads <- with(crdata::ro2001, data.frame(  # 39,996 rows, 1,880 disputes
          statea, stateb, year, lcaprat = lcaprat2, logdist = logdstab, dem_lo = dem.lo,
          dispute = +(dispute == "Dispute"), allies = +(allies == "Allies"),
          contig = +(contiguity == "Contiguous"), major = +(power != "Minor Powers")))
        write.csv(dyads, gzfile("russett_oneal_dyads.csv.gz"), row.names = FALSE)

        data(mid, package = "Zelig")  # 3,126 rows, 1,042 conflicts
        write.csv(mid, "king_zeng_mid.csv", row.names = FALSE)
        ```
    """)


if __name__ == "__main__":
    introduction()
    with tempfile.TemporaryDirectory() as documents:
        if found := page.data("fearon_laitin.csv.gz"):
            civil_wars(found, Path(documents))
    if found := page.data("russett_oneal_dyads.csv.gz"):
        disputes(found)
    if found := page.data("king_zeng_mid.csv"):
        case_control(found)
    sources()
    page.save()
