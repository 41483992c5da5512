"""Wald tests given the shape, through statsmodels, made safe for coefficients that are NaN."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults, WaldTestResults, t_test_multi
from statsmodels.tools.tools import recipr

from .._common.arguments import one_of
from .._common.arrays import Array, eigenvalues_exceed, gram, unit_diagonal
from .._common.errors import DataError
from .._common.threads import numerics
from .._common.words import listing
from .._formula.engine import linear_constraint
from .covariances.sandwich import joint_count
from .fit import Fit, standard_error

TOO_FEW_CLUSTERS = (
    "{:,} clusters cannot test {:,} restrictions at once. Test fewer terms, or take a covariance "
    "with more clusters."
)


def restrictions(fit: Fit, hypotheses: Any) -> tuple[Array, Array]:
    """Read hypotheses on the ordinary coefficients; return them over all design columns."""
    names, ordinary = fit.about.design.ordinary_names, fit.about.design.ordinary
    try:
        coefs, constants = linear_constraint(names, hypotheses)
    except ValueError as error:
        raise ValueError(
            f"Cannot read the hypothesis: {error}. The coefficients are {listing(names, 12)}."
        ) from None
    lost = coefs.any(axis=0) & ~fit.estimate.layout.estimable[ordinary]
    if lost.any():
        raise DataError(f"There is no estimate of {listing(np.array(names)[lost])} to test.")
    matrix = np.zeros((len(coefs), len(ordinary)))
    matrix[:, ordinary] = coefs
    return matrix, constants.ravel()


def contrasts(fit: Fit, matrix: Array, cov_p: Any = None) -> Array:
    """Return the contrasts' covariance, formed where the design is well conditioned."""
    if cov_p is not None:
        matrix = matrix[:, fit.about.design.ordinary]
        return matrix @ np.nan_to_num(np.asarray(cov_p)) @ matrix.T
    working = fit.estimate.layout.basis.apply(matrix)
    return working @ fit.sandwich.given_shape @ working.T


def _t_results(effect: Array, null: Any, variance: Array, df: Any, use_t: bool) -> Any:
    error = standard_error(variance)
    error = error[None] if len(error) == 1 else error  # as statsmodels shapes a single test
    t = (effect - null) * recipr(error)
    if use_t:
        return ContrastResults(effect=effect, t=t, sd=error, df_denom=df)
    return ContrastResults(effect=effect, statistic=t, sd=error, df_denom=df, distribution="norm")


def t_test(fit: Fit, hypotheses: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
    matrix, constants = restrictions(fit, hypotheses)
    working = fit.estimate.layout.basis.apply(matrix)
    df = fit.degrees_of_freedom(working) if fit.sandwich.moves else fit.df_inference
    variance = contrasts(fit, matrix, cov_p).diagonal()
    use_t = fit.use_t if use_t is None else use_t
    return _t_results(working @ fit.beta, constants, variance, df, use_t)


def check_semidefinite(covariance: Array) -> None:
    if not np.isfinite(covariance).all() or not eigenvalues_exceed(covariance, -1e-9):
        raise DataError(
            "The covariance of these restrictions is missing or not positive semi-definite, so "
            "there is no Wald test. cov_kwds={'fix': True} may repair it."
        )


def jackknife_count(fit: Fit, working: Array) -> float:
    """Count the clusters behind several contrasts; for one, it is `effective_clusters`."""
    ways = [way @ working.T for way in fit.sandwich.moves]
    count = min(joint_count([way], gram(way)) for way in ways)
    return max(min(count, min(fit.sandwich.units) - 1), len(working))


def joint_test(fit: Fit, working: Array, gaps: Array, covariance: Array, use_f: bool | None) -> Any:
    """Test that the `gaps` of some contrasts, given in the working basis, are all zero."""
    check_semidefinite(covariance)
    # statsmodels judges the rank in the coefficients' own units, so remove the units.
    covariance, scale = unit_diagonal(covariance)
    gaps, units, df = gaps / scale, fit.sandwich.units, fit.df_inference
    use_f = fit.use_t if use_f is None else use_f
    beyond_rank = fit.choice.recipe.kind == "cluster" and len(units) == 1 and len(gaps) >= units[0]
    if fit.sandwich.moves and len(gaps) >= min(units):
        raise DataError(TOO_FEW_CLUSTERS.format(min(units), len(gaps)))
    if fit.sandwich.indefinite and np.linalg.matrix_rank(working) > np.linalg.matrix_rank(
        covariance, 1e-8
    ):
        raise DataError(
            "Repairing the covariance left these restrictions a direction with no variance, so "
            "there is no joint test. Test fewer at once, or take a covariance with more clusters."
        )
    if beyond_rank:
        # Beyond the clusters' rank there is only rounding error, which statsmodels may invert.
        sizes, axes = np.linalg.eigh(covariance)
        sizes[: 1 - units[0]] = 0.0
        gaps, covariance = gaps @ axes, np.diag(np.where(sizes > 1e-12, sizes, 0.0))
    elif fit.sandwich.moves and use_f:  # Hotelling's T-squared
        count = jackknife_count(fit, working)
        df = count - len(gaps) + 1
        covariance = covariance * count / df
    names = [f"c{j}" for j in range(len(gaps))]
    data = SimpleNamespace(cov_names=names, xnames=names, param_names=names)
    stock = LikelihoodModelResults(SimpleNamespace(data=data), gaps, covariance)
    stock.df_resid = df
    return stock.wald_test(np.eye(len(gaps)), use_f=use_f, scalar=True)


def wald_test(fit: Fit, hypotheses: Any, cov_p: Any = None, use_f: bool | None = None) -> Any:
    matrix, constants = restrictions(fit, hypotheses)
    working, covariance = fit.estimate.layout.basis.apply(matrix), contrasts(fit, matrix, cov_p)
    return joint_test(fit, working, working @ fit.beta - constants, covariance, use_f)


def wald_test_terms(
    fit: Fit,
    skip_single: bool,
    extra_constraints: Sequence[tuple[str, Any]],
    combine_terms: Sequence[str],
) -> Any:
    """Test each term's coefficients that have an estimate."""
    design, estimable = fit.about.design, fit.estimate.layout.estimable
    terms = {t.name: columns for t, columns in zip(design.terms, design.term_columns, strict=True)}
    terms = {name: columns for name, columns in terms.items() if design.ordinary[columns].all()}
    chosen = {name: c for name, c in terms.items() if len(c) > 1 or not skip_single}
    for part in combine_terms:
        if not any(part in name for name in terms):
            raise ValueError(f"combine_terms has {part!r}, which is in no term's name.")
    combined = [
        (part, np.concatenate([c for name, c in terms.items() if part in name]))
        for part in combine_terms
    ]
    identity = np.eye(len(estimable))[:, design.ordinary]
    tests = [(name, identity[c[estimable[c]]]) for name, c in [*chosen.items(), *combined]]
    rows = []
    for _, hypotheses in [*tests, *extra_constraints]:
        if not len(hypotheses):
            rows.append([np.nan, np.nan, 0, fit.df_inference])
            continue
        test = wald_test(fit, hypotheses)
        df = test.df_num if fit.use_t else test.df_denom
        rows.append([float(test.statistic), float(test.pvalue), int(df), test.df_denom])
    index = [name for name, _ in [*tests, *extra_constraints]]
    columns = ["statistic", "pvalue", "df_constraint", "df_denom"]
    table = pd.DataFrame(rows, index, columns).iloc[:, : 3 + fit.use_t]
    return WaldTestResults(None, "F" if fit.use_t else "chi2", None, table=table)


@dataclass
class Pairwise:
    result_frame: pd.DataFrame
    contrast_labels: list[str]
    _contrasts: Callable[[], Array] = field(repr=False)

    @property
    def contrasts(self) -> Array:
        """A row a pair. It can be far larger than the tests, so it is made on request."""
        return self._contrasts()


@numerics()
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
    unknown = np.unique(rows * ~estimable, axis=0, return_inverse=True)[1].ravel()
    first, second = np.nonzero(np.triu(np.equal.outer(unknown, unknown), 1))
    working = fit.estimate.layout.basis.apply(rows)
    df: float | Array = fit.df_inference
    if fit.sandwich.moves:
        each = (working[second[first == i]] - working[i] for i in range(len(levels)))
        df = np.concatenate([fit.degrees_of_freedom(pairs) for pairs in each])
    effect, covariance = working @ fit.beta, contrasts(fit, rows)
    variance = covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
    tests = _t_results(effect[second] - effect[first], 0.0, variance, df, fit.use_t)
    labels = [f"{levels[j]}-{levels[i]}" for i, j in zip(first, second, strict=True)]
    tester = SimpleNamespace(t_test=lambda _: tests)
    frame = t_test_multi(tester, None, method=method, alpha=alpha, contrast_names=labels)
    return Pairwise(frame, labels, lambda: rows[second] - rows[first])
