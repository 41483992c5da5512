"""What a fit with smooths or group effects holds beside its dense coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, stats

from .._common.arrays import Array
from .._rows.blocks import Covariates
from .bordered import Bordered
from .correlated import level_blocks, recombined
from .groups import Groups

#: A variance is zero if tr(E^2) is less than this: it is then within 0.002 standard errors of zero.
ZERO_EDF_SQUARES = 1e-5


@dataclass(frozen=True)
class Overdispersion:
    """How many times a total over rows of counts varies more than independent trials would."""

    #: At least 1.
    ratio: float
    #: Its estimate is like a chi-squared on so many degrees of freedom.
    df: float

    def limits(self, alpha: Any) -> Array:
        quantiles = stats.chi2.ppf([1 - alpha / 2, alpha / 2], self.df)
        return np.asarray(np.maximum(self.ratio * self.df / quantiles, 1.0))


@dataclass(frozen=True, eq=False)
class SandwichParts:
    """For the dense coefficients beside random terms, given the variances."""

    #: Minus the derivative of their equations.
    information: Array
    #: The equations' variance by the model, and by the products of the groups' scores.
    model_meat: Array
    meat: Array
    #: The parts of the model's that lie within the groups, and that the smooths' prior gives.
    within: Array
    of_smooths: Array


@dataclass(frozen=True, eq=False)
class Terms:
    """The arrays "by weight" list the smooths' penalties and then the random terms.

    Correlated effects are held as independent ones along the axes of `Groups.mixing`. The
    *variance parameters* are each random term's variance along those axes, and then the covariance
    of each of `Groups.pairs`, whose estimate is zero there.
    """

    groups: Groups
    #: Of each level; for a random one, its posterior mean.
    effects: Array
    #: By weight: its value, lambda.
    weights: Array
    #: By weight: its part of tr(E) and of tr(E^2), as in `WorkingModel`. Summed over a term, the
    #: first is its effective number of parameters, beyond a smooth's straight part.
    edf: Array
    edf_squares: Array
    #: The variance of a row's score over its information: 1 for a likelihood.
    dispersion: float
    #: The same for each level's summed score.
    level_dispersion: Array
    #: The information on the levels with their penalty, C, and P = C^-1 Z'WX.
    information: Bordered
    projection: Array
    #: What corrects the dense coefficients' equations for short panels.
    correction: Array
    #: Minus the log-likelihood, with the penalised coefficients integrated out.
    marginal: float
    #: A row for each variance parameter: how the dense coefficients move with it.
    variance_paths: Array
    #: One over the variance of each variance parameter's estimate, and their correlations.
    variance_information: Array
    variance_correlation: Array | None = None
    #: By random term: the share r of its levels that the coefficients do not use up.
    restricted_shares: Array | None = None
    #: The part of `marginal` that integrating the smooths out adds, beside random terms.
    smooths_charge: float = 0.0
    #: The quadrature's nodes along one axis, and its measured error in the log-likelihood.
    nodes: int = 0
    integration_error: float = 0.0
    #: By random term: what Laplace's method missed of the log-likelihood. `marginal` includes it.
    laplace_errors: Array | None = None
    #: The likelihood's, if the search has worked them out at this solution.
    sandwich_parts: SandwichParts | None = None
    #: The parameters that choosing the smooths' weights costs, beyond their edf.
    smoothness_df: float = 0.0
    #: The diagonal of E for the smooths' penalised columns.
    column_edf: Array | None = None

    @property
    def _random(self) -> slice:
        return slice(len(self.weights) - sum(self.groups.random), None)

    @property
    def loglike(self) -> float:
        """With the random terms integrated out, and any smooths at their fit."""
        return self.smooths_charge - self.marginal

    @property
    def unidentified(self) -> list[str]:
        """For each random term: why its variance has no estimate, or ""."""
        groups = self.groups
        reasons = groups.unidentified or [""] * len(groups.sizes)
        return [reason for reason, random in zip(reasons, groups.random, strict=True) if random]

    @property
    def identified(self) -> int:
        """The number of variances and correlations that have an estimate."""
        return self.unidentified.count("") + len(self.groups.pairs)

    @property
    def random_edf(self) -> float:
        return float(self.edf[self._random].sum())

    @property
    def level_weights(self) -> Array:
        return self.groups.weights(self.weights[self._random])

    @property
    def variances(self) -> Array:
        """Of each random term's independent effects."""
        return self.dispersion / self.weights[self._random]

    @property
    def at_zero(self) -> Array:
        """Marks the `variances` that are estimated as zero."""
        return self.edf_squares[self._random] < ZERO_EDF_SQUARES

    @property
    def mixing(self) -> Array:
        """M, over the random terms."""
        random, mixing = np.flatnonzero(self.groups.random), self.groups.mixing
        return np.eye(len(random)) if mixing is None else mixing[np.ix_(random, random)]

    @property
    def _pairs(self) -> Array:
        """`Groups.pairs` as two rows of positions among the random terms."""
        pairs = np.array(self.groups.pairs, dtype=int).reshape(-1, 2).T
        return np.searchsorted(np.flatnonzero(self.groups.random), pairs)

    @property
    def covariance(self) -> Array:
        """M D M': that of the effects as the formula has them, over the random terms."""
        return np.asarray(self.mixing * np.where(self.at_zero, 0.0, self.variances) @ self.mixing.T)

    @property
    def noise(self) -> Array:
        """By random term: n such that variance + n is estimated like a scale of chi-squared.

        In a balanced linear model it is the variance of a level's mean, given its effect.
        """
        edf, squares = self.edf[self._random], self.edf_squares[self._random]
        return np.asarray(self.variances * (edf / squares - 1))

    @property
    def shares_left(self) -> Array:
        """The `restricted_shares`, which a fit from before release 0.4.0 took to be 1."""
        shares = self.restricted_shares
        return np.ones(len(self.variances)) if shares is None else shares

    @property
    def effective_groups(self) -> Array:
        """By random term: tr(E)^2 / tr(E^2), which is m for m equal groups."""
        return np.asarray(self.edf[self._random] ** 2 / self.edf_squares[self._random])

    @property
    def variance_df(self) -> Array:
        """By random term: r times that, the degrees of freedom that measure its variance.

        For p coefficients that vary only between the groups, that is m - p.
        """
        return np.maximum(self.shares_left * self.effective_groups, 1.0)

    @property
    def shortfalls(self) -> Array:
        """By random term: how far maximum likelihood's variance is below restricted likelihood's.

        Its estimate of variance + n has r times the right mean, just as a sum of squares has if it
        is divided by the number of groups and not by their degrees of freedom. An estimate of zero
        stays there, or else intervals would cover 99% where the groups do not differ.
        """
        shortfalls = (self.variances + self.noise) * (1 / self.shares_left - 1)
        return np.where(self.at_zero, 0.0, shortfalls)

    @property
    def free_covariance(self) -> Array:
        """That of the variance parameters' estimates, if zero were no bound."""
        errors, correlation = self.variance_information**-0.5, self.variance_correlation
        if correlation is None:
            return np.diag(errors**2)
        return np.outer(errors, errors) * correlation

    @property
    def variance_covariance(self) -> Array:
        """The same with a variance of zero held there, and so any turn of its axis."""
        moves = ~np.r_[self.at_zero, self.at_zero[self._pairs[1]]]
        return np.where(np.outer(moves, moves), self.free_covariance, 0.0)

    @property
    def laplace_shifts(self) -> Array:
        """By random term: a bound on how far Laplace's method moves estimates, in standard errors.

        Its error e grows at most with the square of the variance v, so it adds at most 2 e to the
        score of log v. That is 2 e se(log v) standard errors. Near zero the error fades faster than
        se(log v) grows, so that counts as at most 1.
        """
        if self.laplace_errors is None:
            return np.zeros(len(self.variances))
        errors = self.variance_information[: len(self.variances)] ** -0.5 / self.variances
        return np.asarray(2 * np.abs(self.laplace_errors) * np.minimum(errors, 1.0))

    @property
    def added_covariance(self) -> Array:
        """What the error in those parameters adds to the dense coefficients' covariance."""
        return self.variance_paths.T @ self.variance_covariance @ self.variance_paths

    def form(self, matrix: Array) -> Array:
        """Return the derivatives in the variance parameters of tr(matrix Cov(a))."""
        later, earlier = self._pairs
        return np.r_[matrix.diagonal(), matrix[later, earlier] + matrix[earlier, later]]

    def variance_limits(self, forms: Array, alpha: Any, counts: Overdispersion | None) -> Array:
        """Return limits for variances, each a row of `forms` times the parameters, given the shape.

        With the noise n, d (estimate + n) / (variance + n) is taken as chi-squared on r d degrees
        of freedom, for r of `shares_left`. That is exact in a balanced linear model. Here
        d = 2 (variance + n)^2 over the estimate's own variance, as in Satterthwaite's rule, so rare
        events lower it.

        Overdispersed `counts` multiply n by a ratio that is itself estimated. The limits of the
        difference then combine those of its two parts (Zou and Donner 2008).
        """
        on_axes = forms[:, : len(self.variances)]
        noise = on_axes @ self.noise
        total = on_axes @ self.variances + noise
        share = total / (on_axes @ ((self.variances + self.noise) / self.shares_left))
        df = 2 * total**2 / np.einsum("ij,jk,ik->i", forms, self.free_covariance, forms)
        quantiles = stats.chi2.ppf([1 - alpha / 2, alpha / 2], (share * df)[:, None])
        of_total, noise = (total * df)[:, None] / quantiles, noise[:, None]
        if counts is None:
            return np.asarray(np.maximum(of_total - noise, 0.0))
        centre, of_noise = (total / share)[:, None], noise * counts.limits(alpha)[::-1]
        reach = np.hypot(of_total - centre, of_noise - noise * counts.ratio) * [-1, 1]
        return np.asarray(np.maximum(centre - noise * counts.ratio + reach, 0.0))

    def sd_limits(self, alpha: Any, counts: Overdispersion | None) -> Array:
        """Return limits for each random term's standard deviation, given the shape."""
        forms = np.array([self.form(np.outer(row, row)) for row in self.mixing])
        return np.sqrt(self.variance_limits(forms, alpha, counts))

    def posterior(self) -> tuple[Array, Array]:
        """Return each level's effect b = M a, and its variance given the dense coefficients."""
        groups, variances = self.groups, self.information.inverse_diagonal()
        if groups.mixing is None:
            return self.effects, self.level_dispersion * variances
        for term in groups.correlated_terms:
            blocks = level_blocks(groups, self.information.inverse_parts, term)
            for j in term:
                row = groups.mixing[j, term]
                variances[groups.slices[j]] = blocks @ row @ row
        return recombined(groups, groups.mixing, self.effects), self.level_dispersion * variances

    def unseen_forms(self, rows: Covariates) -> Array:
        """Return the derivatives of `unseen_variance` in the variance parameters, a column each."""
        groups = self.groups

        def product(j: int, k: int) -> Array:
            assert groups.seen is not None
            seen, total = groups.seen[groups.slices[j]], np.zeros(len(rows.x))
            both = zip(groups.columns(rows, j), groups.columns(rows, k), strict=True)
            for (codes, left), (_, right) in both:
                total += left * right * ((codes < 0) | ~seen[codes])
            return total

        squares = [product(j, j) for j in np.flatnonzero(groups.random).tolist()]
        columns = squares + [2 * product(j, k) for j, k in groups.pairs]
        return np.reshape(columns, (len(columns), len(rows.x))).T

    def unseen_variance(self, rows: Covariates) -> Array:
        """Return the variance that the random effects of unseen levels give each row's t."""
        return np.asarray(self.unseen_forms(rows)[:, : len(self.variances)] @ self.variances)

    def level_variance(self, by_level: Any) -> Array:
        """Return the variance, given the dense coefficients, of each row of by_level @ effects."""
        own = by_level.toarray() if sparse.issparse(by_level) else by_level
        shares = own**2 / self.information.diagonal()
        dispersion = shares @ self.level_dispersion / np.maximum(shares.sum(axis=1), 1e-300)
        return dispersion * np.einsum("ij,ji->i", own, self.information.solve(own.T))

    def row_variance(self, rows: Covariates) -> Array:
        """Return `level_variance` for each row of Z."""
        groups, shares = self.groups, 1 / self.information.diagonal()
        total = groups.times(rows, np.column_stack([shares * self.level_dispersion, shares]), 2)
        dispersion = total[:, 0] / np.maximum(total[:, 1], 1e-300)
        return dispersion * groups.quadratic_forms(rows, self.information)
