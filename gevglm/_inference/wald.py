"""Wald tests given the shape, through statsmodels, made safe for coefficients that are NaN."""

from collections.abc import Sequence
from itertools import combinations
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import WaldTestResults, t_test_multi

from .._common.arguments import one_of
from .._common.arrays import Array, smallest_eigenvalue, unit_diagonal
from .._common.errors import DataError
from .._common.words import listing
from .fit import Fit


def _stock(fit: Fit, params: Array, covariance: Array) -> Any:
    names = [f"c{j}" for j in range(len(params))]
    data = SimpleNamespace(cov_names=names, xnames=names, param_names=names)
    results = LikelihoodModelResults(SimpleNamespace(data=data), params, covariance)
    results.df_resid, results.use_t = fit.df_inference, fit.use_t
    return results


def restrictions(fit: Fit, hypotheses: Any) -> tuple[Array, Array]:
    names = fit.about.design.names
    try:
        parsed = patsy.DesignInfo(names).linear_constraint(hypotheses)
    except patsy.PatsyError as error:
        raise ValueError(
            f"Cannot read the hypothesis: {error.message}. "
            f"The coefficients are {listing(names, 12)}."
        ) from None
    lost = parsed.coefs.any(axis=0) & ~fit.estimate.layout.estimable
    if lost.any():
        raise DataError(f"There is no estimate of {listing(np.array(names)[lost])} to test.")
    return parsed.coefs, parsed.constants[:, 0]


def contrasts(fit: Fit, matrix: Array, cov_p: Any = None) -> tuple[Array, Array]:
    """Return the contrasts and their covariance, formed where the design is well conditioned."""
    working = fit.estimate.layout.basis.apply(matrix)
    if cov_p is None:
        return working @ fit.beta, working @ fit.sandwich.given_shape @ working.T
    return working @ fit.beta, matrix @ np.nan_to_num(np.asarray(cov_p)) @ matrix.T


def t_test(fit: Fit, hypotheses: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
    matrix, constants = restrictions(fit, hypotheses)
    with np.errstate(invalid="ignore"):
        stock = _stock(fit, *contrasts(fit, matrix, cov_p))
        return stock.t_test((np.eye(len(matrix)), constants), use_t=use_t)


def check_semidefinite(covariance: Array) -> None:
    if not np.isfinite(covariance).all() or smallest_eigenvalue(covariance) < -1e-9:
        raise DataError(
            "The covariance of these restrictions is missing or not positive semi-definite, so "
            "there is no Wald test. cov_kwds={'fix': True} may repair it."
        )


def joint_test(fit: Fit, gaps: Array, covariance: Array, use_f: bool | None = None) -> Any:
    """Test that `gaps` are all zero."""
    check_semidefinite(covariance)
    # statsmodels judges the rank in the coefficients' own units, so remove the units.
    covariance, scale = unit_diagonal(covariance)
    gaps, units = gaps / scale, fit.sandwich.units
    if fit.choice.recipe.kind == "cluster" and len(units) == 1 and len(gaps) >= units[0]:
        # Beyond the clusters' rank there is only rounding error, which statsmodels may invert.
        sizes, axes = np.linalg.eigh(covariance)
        sizes[: 1 - units[0]] = 0.0
        gaps, covariance = gaps @ axes, np.diag(np.where(sizes > 1e-12, sizes, 0.0))
    stock = _stock(fit, gaps, covariance)
    return stock.wald_test(np.eye(len(gaps)), use_f=use_f, scalar=True)


def wald_test(fit: Fit, hypotheses: Any, cov_p: Any = None, use_f: bool | None = None) -> Any:
    matrix, constants = restrictions(fit, hypotheses)
    values, covariance = contrasts(fit, matrix, cov_p)
    return joint_test(fit, values - constants, covariance, use_f)


def wald_test_terms(
    fit: Fit,
    skip_single: bool,
    extra_constraints: Sequence[tuple[str, Any]],
    combine_terms: Sequence[str],
) -> Any:
    """Test each term's coefficients that have an estimate."""
    design, estimable = fit.about.design, fit.estimate.layout.estimable
    terms = {t.name: columns for t, columns in zip(design.terms, design.term_columns, strict=True)}
    chosen = {name: c for name, c in terms.items() if len(c) > 1 or not skip_single}
    for part in combine_terms:
        if not any(part in name for name in terms):
            raise ValueError(f"combine_terms has {part!r}, which is in no term's name.")
    combined = [
        (part, np.concatenate([c for name, c in terms.items() if part in name]))
        for part in combine_terms
    ]
    identity = np.eye(len(estimable))
    tests = [(name, identity[c[estimable[c]]]) for name, c in [*chosen.items(), *combined]]
    rows = []
    for _, hypotheses in [*tests, *extra_constraints]:
        if not len(hypotheses):
            rows.append([np.nan, np.nan, 0])
            continue
        test = wald_test(fit, hypotheses)
        df = test.df_num if fit.use_t else test.df_denom
        rows.append([float(test.statistic), float(test.pvalue), int(df)])
    index = [name for name, _ in [*tests, *extra_constraints]]
    table = pd.DataFrame(rows, index, ["statistic", "pvalue", "df_constraint"])
    if fit.use_t:
        table["df_denom"] = fit.df_inference
    return WaldTestResults(None, "F" if fit.use_t else "chi2", None, table=table)


def t_test_pairwise(fit: Fit, term_name: str, method: Any, alpha: float) -> Any:
    design, estimable = fit.about.design, fit.estimate.layout.estimable
    factors = {
        term.name: (term.pieces[0][0], columns)
        for term, columns in zip(design.terms, design.term_columns, strict=True)
        if len(term.factors) == 1 and term.pieces[0][0].contrast is not None
    }
    coding, columns = factors[one_of("term_name", term_name, factors)]
    levels = design.factors[coding.factor].levels or ()
    rows = np.zeros((len(levels), len(estimable)))
    rows[:, columns] = coding.contrast
    pairs = {
        f"{levels[j]}-{levels[i]}": rows[j] - rows[i]
        for i, j in combinations(range(len(levels)), 2)
        if not (rows[j] - rows[i])[~estimable].any()
    }
    contrasts = np.array(list(pairs.values()))
    tester = SimpleNamespace(t_test=lambda matrix: t_test(fit, matrix))
    frame = t_test_multi(tester, contrasts, method=method, alpha=alpha, contrast_names=list(pairs))
    return SimpleNamespace(result_frame=frame, contrasts=contrasts, contrast_labels=list(pairs))
