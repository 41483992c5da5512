"""Sums by group, from blocks that each hold some of the groups."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gevglm._tuning.mixed.group_totals import GroupTotals


@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_blocks_add_up_in_bounded_memory(order):
    rng = np.random.default_rng(0)
    codes, values = order(rng.integers(5, 60, size=400)), rng.normal(size=(400, 2, 3))
    blocks = []
    for rows in np.split(np.arange(400), [0, 30, 30, *range(50, 400, 25)]):
        blocks.append(GroupTotals.zeros(codes[rows], 2, 3))
        for row in rows:
            blocks[-1].add(codes[[row]], values[row])
    total, expected = reduce(add, blocks), np.zeros((70, 2, 3))
    np.add.at(expected, codes, values)
    assert_allclose(total.joined(slice(2, 70)), expected[2:])
    assert sum(len(own) for _, own in total.runs) <= 2 * 55
