"""Run independent tasks through joblib, with a progress bar."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Result = TypeVar("Result")


def run_tasks(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    label: str,
    progress: bool,
) -> list[Result]:
    """Return the results in order. The bar counts tasks as they start, which suits any backend."""
    from joblib import Parallel, delayed
    from tqdm import tqdm

    with tqdm(tasks, label, disable=not progress, leave=False) as bar:
        return Parallel(n_jobs)(delayed(function)(*task) for task in bar)
