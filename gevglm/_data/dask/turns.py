"""Let tasks that are written as plain loops share their passes over the data.

Each task has a thread, but only one runs at a time, in a fixed order. So tasks may share
state, and the digits of a result do not depend on timing.
"""

import contextvars
import sys
import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from queue import SimpleQueue
from types import FrameType
from typing import Any

import numpy as np

#: Answers a batch of requests, in their order.
Serve = Callable[[list[Any]], list[Any]]

_current = threading.local()


class _Abandoned(BaseException):
    """Unwinds a task whose result is no longer wanted."""


class _Task:
    def __init__(self, work: Callable[[], Any]) -> None:
        self.requests: list[Any] = []
        self.result: Any = None
        self.error: BaseException | None = None
        self._answers: SimpleQueue[list[Any] | None] = SimpleQueue()
        self._paused: SimpleQueue[None] = SimpleQueue()
        self._abandoned = False
        # Dask finds the current client through the context.
        arguments = (self._run, work, np.geterr())
        run = contextvars.copy_context().run
        threading.Thread(target=run, name="gevglm task", args=arguments, daemon=True).start()

    def _run(self, work: Callable[[], Any], float_errors: Any) -> None:
        _current.task = self
        try:
            self._wait()
            with np.errstate(**float_errors):
                self.result = work()
        except BaseException as error:
            self.error = error
        self.requests = []
        self._paused.put(None)

    def _wait(self) -> list[Any]:
        answers = None if self._abandoned else self._answers.get()
        if answers is None:
            raise _Abandoned
        return answers

    def ask(self, requests: list[Any]) -> list[Any]:
        self.requests = requests
        self._paused.put(None)
        return self._wait()

    def resume(self, answers: list[Any]) -> None:
        """Run until the task asks again or ends."""
        self._answers.put(answers)
        self._paused.get()
        if self.error is not None:
            raise self.error

    def abandon(self) -> None:
        self._abandoned = True
        self._answers.put(None)


def _inside_cached_property() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not cached_property.__get__.__code__:
        frame = frame.f_back
    return frame is not None


def ask(serve: Serve, requests: list[Any]) -> list[Any]:
    """Have requests answered, together with those of the other tasks if this is one."""
    task = getattr(_current, "task", None)
    # Pausing in a cached property would make the next task compute it again or, before
    # Python 3.12, wait for ever on its lock.
    if task is None or _inside_cached_property():
        return serve(requests)
    return task.ask(requests)


def take_turns(serve: Serve, task: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Return `task` of each item, serving all that they `ask` for in rounds. It may be nested."""
    tasks = [_Task(lambda item=item: task(item)) for item in items]  # type: ignore[misc]
    try:
        for each in tasks:
            each.resume([])
        while waiting := [each for each in tasks if each.requests]:
            answers = iter(ask(serve, [request for each in waiting for request in each.requests]))
            for each in waiting:
                each.resume([next(answers) for _ in each.requests])
    finally:
        for each in tasks:
            each.abandon()
    return [each.result for each in tasks]
