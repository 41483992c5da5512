"""A running count of the passes over the data, shown once the work has proved long."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

DELAY_SECONDS = 5.0
REFRESH_SECONDS = 0.5

_bar: ContextVar[Any] = ContextVar("gevglm_progress", default=None)
_log = logging.getLogger("gevglm.passes")


@contextmanager
def progress(label: str) -> Iterator[None]:
    """Count the passes made within; when nested, the outermost counts them all."""
    if _bar.get() is not None:
        yield
        return
    from tqdm import tqdm

    # The number of passes is not known beforehand, so there is no bar to fill.
    layout = "{desc}: pass {n} over the data done [{elapsed}]"
    with tqdm(
        desc=label,
        bar_format=layout,
        delay=DELAY_SECONDS,
        mininterval=REFRESH_SECONDS,
        miniters=1,
        file=sys.stderr,
    ) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def count_pass(partitions: int, sums: int) -> None:
    _log.debug("A pass over %d partition(s) gave %d sum(s).", partitions, sums)
    if (bar := _bar.get()) is not None:
        bar.update()
