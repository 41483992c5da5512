"""Write files so that a failure leaves the older ones."""

import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def _drafted(target: Path, data: bytes) -> Iterator[None]:
    """Write beside the target on entering, and take its place on leaving."""
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        target.write_bytes(data)  # a pipe or a device is no file to replace; a locked file refuses
        yield
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} for {target.name!r}.")
    draft = target.with_name(f".gevglm-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        yield
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_together(files: Mapping[Path, bytes]) -> None:
    """Replace no file until every byte of all of them is on the disk."""
    with ExitStack() as stack:
        for path, data in files.items():
            stack.enter_context(_drafted(path.expanduser(), data))


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    write_together({Path(path): data})
