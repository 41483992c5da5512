"""Run independent tasks through joblib, with a progress bar."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Result = TypeVar("Result")


def run_tasks(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    label: str | None,
    sizes: Sequence[int] | None = None,
) -> list[Result]:
    """Return the results in order. `sizes` weigh the tasks in the bar, which needs a `label`."""
    from joblib import Parallel, delayed
    from tqdm import tqdm

    sizes = sizes or [1] * len(tasks)
    results = []
    with tqdm(total=sum(sizes), desc=label, disable=label is None, leave=False) as bar:
        running = Parallel(n_jobs, return_as="generator")(delayed(function)(*t) for t in tasks)
        for result, size in zip(running, sizes, strict=True):
            results.append(result)
            bar.update(size)
    return results
