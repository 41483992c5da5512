"""Sums by group, as each block of rows returns them.

With a number for every node, such sums are as large as the rows themselves. Rows mostly come group
by group, so a block holds only the run of groups that it has, and the runs are joined at the end.
"""

from dataclasses import dataclass

import numpy as np

from ..._common.arrays import Array


@dataclass(frozen=True, eq=False)
class GroupTotals:
    #: Of one group's totals.
    shape: tuple[int, ...]
    #: Some consecutive groups, and their totals. Runs may overlap.
    runs: list[tuple[slice, Array]]

    @classmethod
    def zeros(cls, codes: Array, *shape: int) -> "GroupTotals":
        """Make room for the groups of some rows."""
        if not len(codes):
            return cls(shape, [])
        groups = slice(int(codes.min()), int(codes.max()) + 1)
        return cls(shape, [(groups, np.zeros((groups.stop - groups.start, *shape)))])

    def add(self, groups: Array | slice, values: Array) -> None:
        """Add to the totals of some distinct groups, for which `zeros` made room."""
        ((room, totals),) = self.runs
        places = _from(room.start, groups)
        totals[places] += values.reshape(totals[places].shape)

    def __add__(self, other: "GroupTotals") -> "GroupTotals":
        both = GroupTotals(self.shape, self.runs + other.runs)
        ends = [end for groups, _ in both.runs for end in (groups.start, groups.stop)]
        span = slice(min(ends, default=0), max(ends, default=0))
        if sum(len(totals) for _, totals in both.runs) <= 2 * (span.stop - span.start):
            return both
        return GroupTotals(self.shape, [(span, both.joined(span))])

    def joined(self, groups: slice) -> Array:
        """Return the totals of consecutive groups, which include all that have any."""
        joined = np.zeros((groups.stop - groups.start, *self.shape))
        for own, totals in self.runs:
            joined[_from(groups.start, own)] += totals
        return joined


def _from(first: int, groups: Array | slice) -> Array | slice:
    """Return the positions of groups in a run that begins with the `first`."""
    if isinstance(groups, slice):
        return slice(groups.start - first, groups.stop - first)
    return groups - first
