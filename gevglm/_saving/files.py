"""Save and load."""

import os
import pickle
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

from .._common.alerts import warn
from .._common.files import write_whole
from .._common.findings import Kind
from . import format_1
from .record import VERSION
from .state import PROTOCOL, NewerFileError, Public, Reader, Writer

File = str | os.PathLike[str] | IO[bytes]

_LOST_NAMES = Kind(
    "saving",
    "warning",
    "The formula uses {names:shown}, which could not be restored. Summaries work, but new data "
    "and effects need it.",
    "Supply it: gevglm.load(path, namespace={{{names[0]!r}: {names[0]}}}).",
)
_LOST_LABELS = Kind(
    "saving",
    "warning",
    "The labels {labels:shown} are of a class that could not be restored, and are now text.",
    "Give them as text in new data.",
)


class Saveable(Public):
    """A public object that pickles as a versioned record."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (VERSION, Writer()(self))

    def save(self, fname: File) -> None:
        """Write to a path or a binary file, for `gevglm.load` or ``pickle.load``."""
        saved = pickle.dumps(self, PROTOCOL)
        if isinstance(fname, str | os.PathLike):
            write_whole(fname, saved)
        else:
            fname.write(saved)


def _restore(version: int, record: Any, namespace: Mapping[str, Any] | None = None) -> Any:
    if version > VERSION:
        raise NewerFileError(f"in format {version}; this one reads up to format {VERSION}")
    reader = Reader(namespace or {})
    restored = reader(format_1.Migration()(record) if version == 1 else record)
    if reader.lost_names:
        warn([_LOST_NAMES(names=list(dict.fromkeys(reader.lost_names)))])
    if reader.lost_labels:
        warn([_LOST_LABELS(labels=list(dict.fromkeys(reader.lost_labels)))])
    return restored


_restore.__module__ = "gevglm"  # Saved files name this path, which never moves.


def load(path: File, namespace: Mapping[str, Any] | None = None) -> Any:
    """Load anything that a ``save`` method wrote, in this release or an earlier one.

    Loading runs code, as any pickle does, so load only files that you trust.

    Parameters
    ----------
    path : str, path or binary file
    namespace : dict, optional
        Functions of your own that the formula uses, by name, where they cannot be imported.

    Examples
    --------
    >>> import io, gevglm
    >>> portal = gevglm.datasets.load_portal()
    >>> file = io.BytesIO()
    >>> gevglm.FenchelYoung.from_formula("woodrat ~ year", portal, xi=0.25).fit().save(file)
    >>> gevglm.load(io.BytesIO(file.getvalue())).xi
    0.25
    """

    class Unpickler(format_1.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            return partial(found, namespace=namespace) if found is _restore else found

    is_path = isinstance(path, str | os.PathLike)
    with Path(path).expanduser().open("rb") if is_path else nullcontext(path) as file:  # type: ignore[arg-type]
        try:
            return Unpickler(file).load()  # type: ignore[arg-type]
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"{path} is not a whole file saved by gevglm: {error}") from error
