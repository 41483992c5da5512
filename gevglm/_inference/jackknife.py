"""The linearised jackknife over clusters or members (MacKinnon, Nielsen and Webb 2024)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._common.arrays import Array, gram, group_sums
from .._solver.blocks import Block, Rows, Sums
from .covariance_kinds import CellSums, Dependence

#: The numbers that the units' matrices may take up at once; more units take more passes.
_NUMBERS_AT_ONCE = 8_000_000
#: A unit with all but this share of the information in some direction has all of it.
_ALL_OF_IT = 1e-7


def _without_own_share(shares: Array, scores: Array, width: int) -> Array:
    """Return (I - H)^-1 s for each unit, where the information of all units is I.

    A direction that only the unit informs, such as its own dummy, is left as it is: for the other
    coefficients that is the same as absorbing the term first. The shape comes after `width`, and
    does not act back on the coefficients, whose covariance is given the shape.
    """
    shares[:, :width, width:] = 0.0
    shares[:, width:, width:] *= shares[:, width:, width:] < 1 - _ALL_OF_IT
    for unit in np.flatnonzero(np.einsum("uii->u", shares[:, :width, :width]) > 0.99):
        sizes, axes = np.linalg.eigh(shares[unit, :width, :width])
        shares[unit, :width, :width] = (axes * sizes * (sizes < 1 - _ALL_OF_IT)) @ axes.T
    return np.linalg.solve(np.eye(scores.shape[1]) - shares, scores[..., None])[..., 0]


def _shares(levers: Callable[[Block], Array], units: Array, batch: Array, block: Block) -> Sums:
    """Sum the products of the rows' levers within each unit of the batch."""
    own = units[block.cell]
    rows, columns = np.nonzero((batch[0] <= own) & (own <= batch[-1]))
    order = np.argsort(own[rows, columns], kind="stable")
    present, starts = np.unique(own[rows, columns][order], return_index=True)
    parts = np.split(levers(block)[rows[order]], starts)[1:]
    pieces = [(present, np.array([(part.T @ part).ravel() for part in parts]))] if parts else []
    return (CellSums(pieces, len(batch)),)


def jackknife(
    rows: Rows,
    dependence: Dependence,
    collected: CellSums,
    levers: Callable[[Block], Array],
    information: Array,
    width: int,
) -> tuple[Array, list[Array]]:
    """Return what the jackknife adds to the plain meat, and the units' scores in each way.

    Without a unit, whose rows have the summed score s and the part A_g of the expected
    information A, the estimate moves by about b = (A - A_g)^-1 s. Each sum of s s' over G units
    gives way to (G - 1)/G times the sum of (A b)(A b)'. A is the sum of the products of the rows'
    `levers`, and any penalty.
    """
    cells, sums = collected.merged()
    root = np.linalg.cholesky(information)
    whiten, gain, ways = np.linalg.inv(root).T, np.zeros_like(information), []
    for sign, units in dependence.deletions():
        totals = sum(group_sums(way + 1, sums, units.max() + 2)[1:] for way in units[cells].T)
        present, moved = np.setdiff1d(units[cells], -1), []
        for batch in np.array_split(present, 1 + len(present) * root.size // _NUMBERS_AT_ONCE):
            (shares,) = rows.sum(partial(_shares, lambda b: levers(b) @ whiten, units, batch))
            shares = shares.merged()[1].reshape(-1, *root.shape)
            moved.append(_without_own_share(shares, totals[batch] @ whiten, width) @ root.T)
        ways.append(np.vstack(moved) * np.sqrt(1 - 1 / len(present)))
        gain += sign * (gram(ways[-1]) - gram(totals))
    return gain, ways[: len(dependence.units(cells))]


def effective_clusters(moves: tuple[Array, ...], gradients: Array) -> Array:
    """Count the clusters behind each contrast's variance, as Satterthwaite (1946) would.

    With q the square of a cluster's move in the contrast, the count is (sum q)^2 / sum q^2. Of
    several ways, the least is taken.
    """
    counts = np.full(len(gradients), np.inf)
    for way in moves:
        size = 1 + _NUMBERS_AT_ONCE // len(way)
        for start in range(0, len(gradients), size):
            squares = (gradients[start : start + size] @ way.T) ** 2
            with np.errstate(all="ignore"):
                count = 1 / ((squares / squares.sum(axis=1, keepdims=True)) ** 2).sum(axis=1)
            own = counts[start : start + size]
            own[:] = np.minimum(own, np.fmin(count, max(len(way) - 1, 1)))
    return counts
