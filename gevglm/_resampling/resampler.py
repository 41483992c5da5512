"""One draw of the bootstrap: its rows, and the fit to them."""

from dataclasses import dataclass, replace

import numpy as np

from .._common.arrays import Array, combined_codes
from .._common.errors import DataError
from .._common.threads import numerics
from .._data.sample import MemorySample
from .._inference.coefficients import log_odds
from .._inference.fit import Fit
from .._solver.blocks import Block, MemoryRows
from .._solver.problem import Problem
from .._tuning.estimate import Estimate
from .._tuning.settings import Settings
from .draws import refit
from .grouping import groupings_of, nested_in
from .splits.dealing import label_ranks

_MOST_OBSERVATIONS = 1e18  # NumPy draws 64-bit integers


@dataclass(frozen=True)
class Resampler:
    """What a worker needs to make and fit any draw."""

    block: Block
    #: The group of each of the block's rows, to draw whole groups.
    groups: Array | None
    #: Whether the numbers of events and of non-events were fixed by design.
    case_control: bool
    settings: Settings
    original: Estimate
    intercept: int | None
    #: The random terms and absorbed factors whose levels lie within the groups.
    nested: tuple[int, ...]

    def _rows(self, rng: np.random.Generator) -> Block:
        block = self.block
        count, drawn = block.counted(np.ones(len(block.y))), np.zeros(len(block.y))
        for rows in (block.y == 0, block.y == 1) if self.case_control else (slice(None),):
            total = count[rows].sum()
            drawn[rows] = rng.multinomial(round(total), count[rows] / total)
        return block.replace(count=drawn).take(np.flatnonzero(drawn))

    def _clusters(self, groups: Array, rng: np.random.Generator) -> tuple[Block, Settings]:
        block, settings, size = self.block, self.settings, groups.max() + 1
        times = np.bincount(rng.integers(size, size=size), minlength=size)[groups]
        if not self.nested:
            return block.replace(count=block.counted(1.0 * times)).take(times > 0), settings
        # A cluster drawn twice is two clusters, each with group effects of its own.
        rows = np.repeat(np.arange(len(times)), times)
        copy = np.arange(len(rows)) - (np.cumsum(times) - times)[rows]
        sample = block.take(rows)
        assert sample.codes is not None and settings.groups is not None
        sizes = list(settings.groups.sizes)
        for j in self.nested:
            sample.codes[:, j] = combined_codes(np.column_stack([sample.codes[:, j], copy]))
            sizes[j] = int(sample.codes[:, j].max()) + 1
        return sample, replace(settings, groups=replace(settings.groups, sizes=tuple(sizes)))

    def draw(self, rng: np.random.Generator) -> tuple[Block, Settings]:
        block, groups = self.block, self.groups
        sample, settings = (
            (self._rows(rng), self.settings) if groups is None else self._clusters(groups, rng)
        )
        if not self.case_control:
            return sample, settings
        # Bring the draw to the population's event rate, as the data were.
        outcome = sample.y.astype(int)
        target = np.bincount(block.y.astype(int), block.weight, 2)
        scale = target / np.bincount(outcome, sample.weight, 2)
        if settings.prior_shift is not None:
            shift = settings.prior_shift + np.log(scale[0] / scale[1])
            settings = replace(settings, prior_shift=shift)
        return sample.replace(importance=sample.importance * scale[outcome]), settings

    @numerics()
    def fit(self, rng: np.random.Generator) -> Array | str:
        """Return a draw's coefficients on both scales and then its shape, or why it has none."""
        block, settings = self.draw(rng)
        found = refit(block, settings, self.original)
        if isinstance(found, str):
            return found
        problem = settings.problem(MemoryRows.of(block), found.layout, found.ridge)
        both = np.array([found.coefficients, log_odds_or_nan(problem, found, self.intercept)])
        # A coefficient changes its meaning when the draw loses a column.
        basis = found.layout.full_basis
        lost = np.isin(basis.dropped, self.original.layout.full_basis.kept)
        both[:, basis.null[:, lost].any(axis=1) | ~self.original.layout.estimable] = np.nan
        return np.r_[both.ravel(), found.xi]

    def fit_each(self, seed: int, numbers: Array) -> list[Array | str]:
        return [self.fit(np.random.default_rng([seed, n])) for n in numbers]


def log_odds_or_nan(problem: Problem, found: Estimate, intercept: int | None) -> Array:
    try:
        return log_odds(problem.at(found.solution).rows, found, intercept)[0]
    except DataError:  # the model has no such scale
        return found.coefficients * np.nan


def resampler_of(fit: Fit, sample: MemorySample, groups: Array | None) -> Resampler:
    if groups is None and fit.about.count > _MOST_OBSERVATIONS:
        raise DataError(
            f"The rows stand for {fit.about.count:.3g} observations, and at most "
            f"{_MOST_OBSERVATIONS:.0e} can be drawn. freq_weights count identical observations; "
            "give other weights as sample_weights."
        )
    levels = enumerate(groupings_of(sample))
    nested = tuple(j for j, (_, codes) in levels if groups is not None and nested_in(codes, groups))
    block = sample.part.block()
    block = block.take(np.argsort(label_ranks(sample.source.index)[block.row], kind="stable"))
    groups = None if groups is None else groups[block.row]
    # Copies of one row must share a fold if each draw tunes by cross-validation.
    block = block.replace(cell=block.row if groups is None and block.count is None else groups)
    case_control, intercept = bool(fit.about.prevalence), fit.about.design.intercept
    return Resampler(block, groups, case_control, fit.settings, fit.estimate, intercept, nested)
