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
    return ThreadpoolController().select(user_api="blas")


class _Hold:
    """One process-wide limit, shared by nested and concurrent fits and undone by the last."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.threads = 1
        self.limit: Any = None

    def acquire(self) -> int:
        with self.lock:
            if self.holders == 0:
                # BLAS's own setting already reflects the user's limits and joblib's.
                counts = [library.num_threads for library in _blas().lib_controllers]
                self.threads = min(*counts, 8) if counts else 1
                self.limit = _blas().limit(limits=1)
            self.holders += 1
            return self.threads

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if self.holders == 0:
                self.limit.restore_original_limits()


_hold = _Hold()


@contextmanager
def numerics() -> Iterator[int]:
    """Run with BLAS on one thread and float warnings off; yield the threads we may use."""
    threads = _hold.acquire()
    try:
        with np.errstate(all="ignore"):
            yield threads
    finally:
        _hold.release()
