"""Hold BLAS to one thread while gevglm threads over blocks of rows.

Threaded BLAS on a small block collapses as soon as another core is busy.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Hold:
    """One process-wide limit, shared by nested and concurrent fits and undone by the last.

    Each step can be repeated or left half done, as Ctrl-C may fall anywhere in it.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.holders: set[object] = set()
        self.original: list[int] | None = None

    def acquire(self, holder: object) -> int:
        with self.lock:
            self.holders.add(holder)
            if self.original is None:
                self.original = [library.num_threads for library in _blas()]
                for library in _blas():
                    library.set_num_threads(1)
            # BLAS's own setting already reflects the user's limits and joblib's.
            return min(*self.original, 8) if self.original else 1

    def release(self, holder: object) -> None:
        with self.lock:
            self.holders.discard(holder)
            if not self.holders and self.original is not None:
                for library, count in zip(_blas(), self.original, strict=True):
                    library.set_num_threads(count)
                self.original = None


_hold = _Hold()


@contextmanager
def numerics() -> Iterator[int]:
    """Run with BLAS on one thread and float warnings off; yield the threads we may use."""
    holder = object()
    try:
        with np.errstate(all="ignore"):
            yield _hold.acquire(holder)
        _hold.release(holder)
    finally:
        _hold.release(holder)
