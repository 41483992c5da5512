"""Every row's predictor, loss and score at each node of its group.

At a node u, a row has the predictor t = x'beta + (outer effects) + sum_j sd_j z_j u_j, for its
loadings z. Its loss is -log F(t) for an event and -log(1 - F(t)) otherwise.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from ..._common.arrays import Array, runs
from ..._links.distributions import Distribution
from ..._links.losses import Estimator, log_loss
from ..._rows.blocks import Block
from ..._solver.bordered import Bordered
from ..._solver.groups import Groups
from .group_totals import GroupTotals
from .nodes import Nodes, Rule
from .propagation import Tilted, standard_normal, tilted

#: Rows times nodes that are worked on at once. More would leave the processor's cache. With fewer,
#: each step is so short that threads spend their time waiting for the interpreter.
CELLS, _FEWEST_ROWS = 2**17, 32
#: Up to so many in all are kept from one pass to the next, for as long as their block lives.
_MOST_KEPT = 2_000_000
#: A row's predictor varies at least so much over the nodes, so that it has a regression on them.
_LEAST_SPREAD = 1e-6
#: An end of the support is rounded over this share of the nodes' spacing. The rule then misses
#: only about exp(-pi^2) of what it would miss of a kink.
_ROUNDING = 1 / 2
#: It is rounded over no less than this, which matters as a variance nears zero.
_LEAST_WIDTH = 1e-3
#: So many widths from an end, rounding has no more effect inside, and no more digits outside.
_FAR = 15.0
#: The loss of an outcome that is as good as impossible.
_FORGIVEN = 50.0


class Likelihood(NamedTuple):
    """Minus the log-likelihood, the score and the curvature, by node and row."""

    loss: Array
    score: Array
    curvature: Array


class Equation(NamedTuple):
    """An estimator's own score, minus its derivative, and its variance, by node and row."""

    score: Array
    curvature: Array
    variance: Array


class _Rounded(NamedTuple):
    """Predictors that were moved just inside the support, where they were near or past an end."""

    t: Array
    moved: Array
    #: For those: the first two derivatives of the move, and how much further out they really are.
    slope: Array
    bend: Array
    beyond: Array


@dataclass(frozen=True, eq=False)
class Piece:
    """Some rows of a block. Its arrays are by node and row, or by row, and include the counts."""

    block: Block
    link: Distribution
    codes: Array
    #: What multiplies each dimension of u in the row's predictor: the sd times its loading.
    loadings: Array
    rule: Rule
    t: Array
    #: The derivatives of t in the rule's point p, by dimension and row.
    gradient: Array
    #: Of the rounding, or None for the link as it is.
    width: Array | None
    forgiving: bool

    @cached_property
    def _rounded(self) -> list[_Rounded]:
        """Replace the distance d inside each end by w log(1 + exp(d / w)), for the width w.

        The link's derivatives are unbounded at a sharp end, so that a sum of them over nodes would
        be erratic, though the integral is smooth.
        """
        t, found = self.t, []
        for side, end in zip((1, -1), self.link.support, strict=True):
            if self.width is None or np.isinf(end):
                continue
            far = end + side * _FAR * self.width
            moved = np.flatnonzero(t < far if side > 0 else t > far)
            if not len(moved):
                continue
            width = self.width[moved % len(self.width)]
            distance = side * (t.ravel()[moved] - end) / width
            growth = np.exp(np.maximum(distance, -_FAR))
            slope = growth / (1 + growth)
            t = t.copy()
            t.ravel()[moved] = end + side * width * np.log1p(growth)
            bend = side * slope * (1 - slope) / width
            beyond = side * width * np.minimum(distance + _FAR, 0.0)
            found.append(_Rounded(t, moved, slope, bend, beyond))
        return found

    @property
    def inside(self) -> Array:
        """The predictors at which the link is evaluated."""
        return self._rounded[-1].t if self._rounded else self.t

    def _shaped(self, values: Array) -> Array:
        return self.block.weighted(values.reshape(self.t.shape))

    @cached_property
    def likelihood(self) -> Likelihood:
        loss, slope, curvature = map(np.ravel, log_loss(self.link, self.inside, self.block))
        for _, moved, first, second, beyond in reversed(self._rounded):
            own = slope[moved]
            curvature[moved] = np.where(beyond == 0, curvature[moved] * first**2 + own * second, 0)
            slope[moved] = own * first
            loss[moved] += own * first * beyond
        if self.forgiving and (given_up := loss > _FORGIVEN).any():
            loss[given_up], slope[given_up], curvature[given_up] = _FORGIVEN, 0.0, 0.0
        return Likelihood(*map(self._shaped, (loss, np.negative(slope, out=slope), curvature)))

    def posterior(self, shares: Array) -> Array:
        """Return each row's shares by node, from those of the groups."""
        return self.of_rows(shares)

    @property
    def group_losses(self) -> Array:
        """What each row adds to the loss at each node of its group."""
        return self.likelihood.loss

    def equation(self, estimator: Estimator) -> Equation:
        score, curvature, _, variance = map(np.ravel, estimator.score(self.inside, self.block))
        for rounded in self._rounded:
            curvature[rounded.moved] *= rounded.slope
        return Equation(*map(self._shaped, (score, curvature, variance)))

    @cached_property
    def groups(self) -> tuple[Array | slice, Array]:
        """The groups that have rows here, and each row's position among them."""
        first, last = self.codes.min(), self.codes.max()
        if last - first > len(self.codes):  # most groups in that range have no row here
            return np.unique(self.codes, return_inverse=True)
        return slice(first, last + 1), self.codes - first

    def add_by_group(
        self, totals: GroupTotals, values: Array, factors: Array | None = None
    ) -> None:
        """Add values by node and row to totals by group, factor and node.

        Each row of `factors` multiplies the values; by default there is one, of ones.
        """
        (present, places), rows = self.groups, len(self.codes)
        factors = np.ones((1, rows)) if factors is None else factors
        count = len(factors)
        cells = (count * places + np.arange(count)[:, None]).T.ravel()
        entries = factors.T.ravel(), cells, np.arange(0, count * rows + 1, count)
        membership = sparse.csc_array(entries, (cells.max() + 1, rows))
        totals.add(present, membership @ values.T)

    def of_rows(self, by_group: Array) -> Array:
        """Give each row its group's entry along the last axis."""
        return by_group.take(self.codes, axis=-1)


class LinkedPiece(Piece):
    """Under expectation propagation, each row has nodes and a posterior of its own."""

    @cached_property
    def _tilted(self) -> Tilted:
        weight, loss = self.block.weight, self.likelihood.loss
        return tilted(self.rule, loss if weight is None else loss / weight)

    def posterior(self, shares: Array) -> Array:
        return self._tilted.shares

    @property
    def group_losses(self) -> Array:
        return -self.block.weighted(self._tilted.loglikes)[None]


@dataclass(frozen=True, eq=False)
class Integrand:
    """A model at given parameters and nodes. It is small enough to send to where the rows are."""

    groups: Groups
    link: Distribution
    #: With zero for the inner terms' effects.
    theta: Array
    #: Of the inner terms.
    sd: Array
    nodes: Nodes
    #: In all blocks together.
    rows: int
    rounded: bool = True
    #: A row whose outcome is as good as impossible tells nothing about its group. Fenchel-Young
    #: may leave a row so, and the group's effect should not be made to explain it at any price.
    forgiving: bool = False
    #: C of `propagation.py`, if that integrates the effects. All rows then make one group, with
    #: no inner effects and a single node.
    precision: Bordered | None = None

    @property
    def inner(self) -> list[int]:
        return self.groups.inner

    @property
    def spread_entries(self) -> list[tuple[int, int]]:
        """The free entries of the inner covariance's root: each sd, and then any shear."""
        is_correlated = tuple(reversed(self.inner)) in self.groups.pairs
        return [(j, j) for j in range(len(self.inner))] + [(1, 0)] * is_correlated

    def loadings(self, block: Block) -> Array:
        """Return what multiplies each dimension of u in each row's predictor."""
        ones, pairs = np.ones(len(block.y)), zip(self.inner, self.sd, strict=True)
        loadings = [sd * self.groups.column(block, j)[1] * ones for j, sd in pairs]
        return np.reshape(loadings, (len(self.sd), len(ones)))

    def codes(self, block: Block) -> Array:
        """Return each row's group."""
        if not self.inner:
            return np.zeros(len(block.y), dtype=np.intp)
        return self.groups.column(block, self.inner[0])[0]

    @cached_property
    def _kept(self) -> WeakKeyDictionary[Block, list[tuple[slice, Piece]]]:
        return WeakKeyDictionary()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_kept"}

    def pieces(self, block: Block) -> Iterable[tuple[slice, Piece]]:
        """Cut a block into pieces, with their places in it."""
        if self.rows * len(self.nodes.rule.points) > _MOST_KEPT or not self.rounded:
            return self._pieces(block)
        if block not in self._kept:
            self._kept[block] = list(self._pieces(block))
        return self._kept[block]

    def _predictors(self, block: Block, loadings: Array) -> tuple[Rule, Array]:
        """Return the rule of the rows' nodes, and each predictor's coefficients on its q."""
        groups, rule = self.groups, self.nodes.rule
        if self.precision is not None:
            rule = Rule(rule.count, 1)
            sd = np.sqrt(np.maximum(groups.quadratic_forms(block, self.precision), 0.0))
            return rule, np.array(
                [groups.predictor(block, self.theta), sd / standard_normal(rule)[2]]
            )
        coefficients = self.nodes.coefficients.take(self.codes(block), axis=-1)
        on_q = np.einsum("jn,jln->ln", loadings, coefficients)
        on_q[0] += groups.predictor(block, self.theta)
        return rule, on_q

    def _pieces(self, block: Block) -> Iterator[tuple[slice, Piece]]:
        codes, loadings = self.codes(block), self.loadings(block)
        rule, on_q = self._predictors(block, loadings)
        kind = Piece if self.precision is None else LinkedPiece
        spread = np.linalg.norm(on_q[1:], axis=0)
        on_q[1, spread < _LEAST_SPREAD] = _LEAST_SPREAD
        width = np.maximum(_ROUNDING * rule.spacing * spread, _LEAST_WIDTH)
        for rows in runs(len(codes), max(CELLS // len(rule.points), _FEWEST_ROWS)):
            piece = kind(
                block=block.take(rows),
                link=self.link,
                codes=codes[rows],
                loadings=loadings[:, rows],
                rule=rule,
                t=np.dot(rule.affine.T, on_q[:, rows]),
                gradient=on_q[1:, rows],
                width=width[rows] if self.rounded else None,
                forgiving=self.forgiving,
            )
            yield rows, piece
