"""Write a file so that a failure leaves the older one."""

import os
import shutil
import uuid
from pathlib import Path


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Write beside the target, and take its place only once every byte is on the disk."""
    target = Path(path).expanduser()
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        target.write_bytes(data)  # a pipe or a device is no file to replace; a locked file refuses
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
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
