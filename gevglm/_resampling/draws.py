"""The refits that bootstrap draws and folds run. They import the core alone, to start quickly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._common.arrays import Array
from .._common.errors import DataError, SeparationError
from .._common.threads import numerics
from .._links.distributions import shape_of
from .._solver.blocks import Block, MemoryRows
from .._tuning.estimate import Estimate, Settings, estimate


@numerics()
def refit(block: Block, settings: Settings, like: Estimate | None = None) -> Estimate | str:
    """Return the fit to these rows, or the reason that there is none."""
    if len(block.events) in (0, len(block.y)):
        return "only one outcome"
    try:
        found, _ = estimate(MemoryRows.of(block), settings, like)
    except SeparationError:
        return "complete separation"
    except DataError:
        return "no feasible fit"
    return found if found.solution.converged else "no convergence"


def shape_or_nan(found: Estimate) -> float:
    return (shape_of(found.distribution) or (np.nan,))[0]


@dataclass(frozen=True)
class Resampler:
    block: Block
    #: The group of each of the block's rows, to draw whole groups.
    groups: Array | None
    #: Whether the numbers of events and of non-events were fixed by design.
    case_control: bool

    def draw(self, rng: np.random.Generator) -> Block:
        block = self.block
        count = np.ones(len(block.y)) if block.count is None else block.count
        if self.groups is not None:
            size = self.groups.max() + 1
            drawn = count * np.bincount(rng.integers(size, size=size), minlength=size)[self.groups]
        else:
            drawn = np.zeros(len(count))
            for rows in (block.y == 0, block.y == 1) if self.case_control else (slice(None),):
                total = count[rows].sum()
                drawn[rows] = rng.multinomial(round(total), count[rows] / total)
        kept = np.flatnonzero(drawn)
        sample = block.take(kept).replace(count=drawn[kept])
        if not self.case_control:
            return sample
        # Weigh the draw to the population's event rate, as the data were.
        outcome = sample.y.astype(int)
        target = np.bincount(block.y.astype(int), block.weight, 2)
        scale = target[outcome] / np.bincount(outcome, sample.weight, 2)[outcome]
        return sample.replace(importance=sample.importance * scale)


def bootstrap_draws(
    resampler: Resampler, settings: Settings, like: Estimate, seed: int, numbers: Sequence[int]
) -> list[Array | str]:
    """Return the coefficients and, last, the shape of each draw, which has its own seed."""
    fits = (
        refit(resampler.draw(np.random.default_rng([seed, n])), settings, like) for n in numbers
    )
    return [f if isinstance(f, str) else np.r_[_as_in(f, like), shape_or_nan(f)] for f in fits]


def _as_in(found: Estimate, original: Estimate) -> Array:
    """Blank the coefficients whose meaning changed because the draw lost a column."""
    basis = found.layout.full_basis
    lost = np.isin(basis.dropped, original.layout.full_basis.kept)
    return np.where(basis.null[:, lost].any(axis=1), np.nan, found.coefficients)


@dataclass(frozen=True)
class FoldFit:
    #: For the block's held-out rows, in order.
    probability: Array
    xi: float = np.nan
    ridge: float = np.nan
    failure: str = ""


def fold_fit(block: Block, train: Array, test: Array, settings: Settings) -> FoldFit:
    """Fit, tuning included, to the training rows alone, and predict the others."""
    found, held_out = refit(block.take(train), settings), block.take(test)
    if isinstance(found, str):
        return FoldFit(np.full(len(test), np.nan), failure=found)
    with numerics():
        return FoldFit(found.forecast(held_out), shape_or_nan(found), found.ridge)
