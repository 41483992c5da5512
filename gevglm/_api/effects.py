"""The effects that a fit, a comparison, a selection and a pool all offer."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from .._effects.effects import Wanted, changes_in, marginal_effects


class HasEffects:
    def _effects(self, wanted: Wanted, alpha: float, ratio: bool, **how: Any) -> pd.DataFrame:
        raise NotImplementedError

    def marginal_effects(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        at: Any = None,
        by: Any = None,
        contrast: bool = False,
        random: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the average effect of each variable on the probability of an event.

        A variable moves in all its terms at once. A number gets a slope, an indicator the
        change from 0 to 1, and a factor the change from its reference to each other level. A
        number in which the risk jumps, as with ``I(x > 3)``, gets the change from its least to
        its greatest value. Averages honour the weights; standard errors use the fit's
        covariance, allow for an estimated ξ, and take the covariates as fixed. If each cluster has
        its own effect, they also hold the variation between the clusters' averages.

        Parameters
        ----------
        variables : str or list of str, optional
            Columns of the data; by default all in the formula.
        at : dict, "mean" or "median", optional
            Values to give variables in every row, as in ``{"x": [0, 1], "z": "mean"}``; a list
            gives a result for each value. "mean" or "median" alone sets every variable so. For a
            factor either means its commonest level; alone, they average over levels that tie.
            They are taken within each group of `by`, and without rows that separation has
            settled. The result prints the values used, and holds them in ``attrs["at"]``.
        by : column or columns, optional
            Average within each group.
        contrast : bool
            Give second differences: the effect in each group of `by`, or at each value of a list
            in `at`, less that in the first. With several, the last one named is compared.
        random : bool
            By default risks are averaged over the distribution of any random effects, as by
            ``predict(random=False)``. True gives each row its group's fitted effect; these are
            shrunk, so with few events a group they understate the risk.
        alpha : float

        Returns
        -------
        pandas.DataFrame
            Columns ``estimate``, ``std_err``, ``pvalue``, ``lower`` and ``upper``.
        """
        wanted = partial(marginal_effects, variables=variables)
        return self._effects(wanted, alpha, False, at=at, by=by, contrast=contrast, random=random)

    def first_difference(
        self,
        changes: Mapping[str, Any],
        *,
        at: Any = None,
        by: Any = None,
        contrast: bool = False,
        random: bool = False,
        together: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the change in the average probability as a variable moves between two values.

        Parameters
        ----------
        changes : dict
            ``{"x": (from, to)}``. Each variable gets its own row, unless `together` is set.
        at, by, contrast, random, alpha
            As in `marginal_effects`, whose columns the result has.
        together : bool
            Make all the changes at once.
        """
        wanted = partial(changes_in, given=changes, together=together)
        return self._effects(wanted, alpha, False, at=at, by=by, contrast=contrast, random=random)

    def risk_ratio(
        self,
        changes: Mapping[str, Any],
        *,
        at: Any = None,
        by: Any = None,
        contrast: bool = False,
        random: bool = False,
        together: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the ratio of the two average probabilities that `first_difference` subtracts.

        The interval, and the p-value for a ratio of 1, come from the log scale.
        """
        wanted = partial(changes_in, given=changes, together=together)
        return self._effects(wanted, alpha, True, at=at, by=by, contrast=contrast, random=random)
