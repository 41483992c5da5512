"""Rows that depend on each other by sharing a cluster or a member."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from .._common.arrays import Array, combined_codes, gram, group_sums
from .._common.errors import DataError
from .._formula.columns import categorical, codes_of, is_labels, label_findings
from .covariance_kinds import Dependence, Request, as_cells, cluster_factor, distinct, names_of
from .nearby import Lags, Neighbours  # noqa: F401


@dataclass(frozen=True)
class Clusters(Dependence):
    """Sums S S' over clusters; several ways combine by inclusion and exclusion."""

    name, clustered = "cluster", True
    keywords = ("groups", "use_correction", "df_correction")
    citation = "Liang and Zeger 1986"
    reference = (
        "Liang, K.-Y. and Zeger, S. L. (1986). Longitudinal data analysis using generalized "
        "linear models. Biometrika 73, 13–22."
    )

    ways: Array  # the cluster of each cell, a column a way
    correction: bool

    @classmethod
    def read(cls, request: Request) -> tuple[Dependence, Array, str]:
        keys = request.keys("groups")
        ways = np.column_stack([codes_of(values) for _, values in keys])
        for (name, _), way in zip(keys, ways.T, strict=True):
            if not way.any():
                raise DataError(f"{name} makes a single cluster; clustering needs at least two.")
        cells, example = as_cells(*ways.T)
        correction = bool(request.keywords.get("use_correction", True))
        return cls(ways[example], correction), cells, f"clustered by {names_of(keys)}"

    @property
    def size(self) -> int:
        return len(self.ways)

    def units(self, cells: Array) -> tuple[int, ...]:
        return tuple(distinct(way) for way in self.ways[cells].T)

    def unit_sums(self, cells: Array, sums: Array) -> list[Array]:
        return [group_sums(way, sums, way.max() + 1) for way in self.ways[cells].T]

    def meats(self, cells: Array, sums: Array, count: float, width: int) -> tuple[Array, Array]:
        ways = self.ways[cells]
        plain = corrected = np.zeros((sums.shape[1],) * 2)
        for order in range(1, ways.shape[1] + 1):
            for chosen in combinations(range(ways.shape[1]), order):
                totals, groups = sums, len(cells)
                if order < ways.shape[1]:
                    codes = combined_codes(ways[:, chosen])
                    totals, groups = group_sums(codes, sums, codes.max() + 1), distinct(codes)
                meat = gram(totals) * (-1) ** (order + 1)
                plain = plain + meat
                corrected = corrected + meat * cluster_factor(groups, count, width)
        return plain, corrected if self.correction else plain


@dataclass(frozen=True)
class Dyads(Dependence):
    """Sums the products of scores over all pairs of rows that share a member, in either column."""

    name, unit, clustered = "dyadic", "Members", True
    keywords = ("groups", "df_correction")
    citation = "Aronow, Samii and Assenova 2015"
    reference = (
        "Aronow, P. M., Samii, C. and Assenova, V. A. (2015). Cluster-robust variance estimation "
        "for dyadic data. Political Analysis 23, 564–577."
    )

    members: Array  # of each unordered pair

    @classmethod
    def read(cls, request: Request) -> tuple[Dependence, Array, str]:
        keys = request.keys("groups", 2)
        columns = [values for _, values in keys]
        if any(map(is_labels, columns)):
            # One member must have one code, in whichever column it stands.
            coded = [categorical(values, name) for name, values in keys]
            levels = [level for column in coded for level in column.categories]
            if len({isinstance(level, str) for level in levels}) > 1:
                raise DataError(f"{names_of(keys)} must both be numbers or both be text.")
            request.findings += label_findings(names_of(keys), list(dict.fromkeys(levels)))
            place = {level: code for code, level in enumerate(dict.fromkeys(levels))}
            columns = [np.array([place[v] for v in c.categories])[c.codes] for c in coded]
        first, second = pd.factorize(np.concatenate(columns))[0].reshape(2, -1)
        pairs = np.column_stack([np.minimum(first, second), np.maximum(first, second)])
        if pairs.max() < 3:
            raise DataError("Dyadic standard errors need at least four different members.")
        cells, example = as_cells(*pairs.T)
        return cls(pairs[example]), cells, f"dyadic in {names_of(keys)}"

    @property
    def size(self) -> int:
        return len(self.members)

    def units(self, cells: Array) -> tuple[int, ...]:
        return (distinct(self.members[cells]),)

    def unit_sums(self, cells: Array, sums: Array) -> list[Array]:
        first, second = self.members[cells].T
        members = self.members.max() + 1
        two = first != second
        pairs = sums if two.all() else sums[two]
        return [group_sums(first, sums, members) + group_sums(second[two], pairs, members)]

    def meats(self, cells: Array, sums: Array, count: float, width: int) -> tuple[Array, Array]:
        two = np.not_equal(*self.members[cells].T)
        # Rows of one pair share both members, and would otherwise count twice.
        meat = gram(self.unit_sums(cells, sums)[0]) - gram(sums if two.all() else sums[two])
        return meat, meat
