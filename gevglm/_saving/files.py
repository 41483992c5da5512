"""Save and load, in a versioned format."""

import os
import pickle
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, ClassVar

from .._common.alerts import warn
from .._common.findings import Finding
from .._common.words import listing
from .state import Decoder, Encoder

FORMAT_VERSION = 1

File = str | os.PathLike[str] | IO[bytes]


class Saveable:
    """A public object that pickles as plain, versioned state."""

    #: The attributes that are saved. They and the class's name are part of the format.
    _saved: ClassVar[tuple[str, ...]]
    _classes: ClassVar[dict[str, type["Saveable"]]] = {}

    def __init_subclass__(cls) -> None:
        Saveable._classes.setdefault(cls.__name__, cls)

    def _before_saving(self) -> None:
        """Work out what could not be once the object is loaded."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (FORMAT_VERSION, _Encoder()(self))

    def save(self, fname: File) -> None:
        """Write to a path or a binary file, for `gevglm.load` or ``pickle.load``."""
        saved = pickle.dumps(self)  # first, so that a failure leaves an older file whole
        if isinstance(fname, str | os.PathLike):
            Path(fname).expanduser().write_bytes(saved)
        else:
            fname.write(saved)


class _Encoder(Encoder):
    def encode(self, value: Any) -> Any:
        if not isinstance(value, Saveable):
            return super().encode(value)
        value._before_saving()
        ours = next(kind for kind in type(value).__mro__ if kind.__module__.startswith("gevglm."))
        contents = {name: getattr(value, name) for name in value._saved}
        return {"@": "public", "class": ours.__name__, "contents": self(contents)}


class _Decoder(Decoder):
    def decode(self, tag: str, state: Mapping[str, Any]) -> Any:
        if tag != "public":
            return super().decode(tag, state)
        restored = object.__new__(Saveable._classes[state["class"]])
        vars(restored).update(self(state["contents"]))
        return restored


def _restore(version: int, state: Any, namespace: Mapping[str, Any] | None = None) -> Any:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This was saved in format version {version} by a newer gevglm; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade gevglm."
        )
    decoder = _Decoder(namespace or {})
    restored = decoder(state)
    if lost := list(dict.fromkeys(decoder.lost)):
        message = (
            f"The formula uses {listing(map(repr, lost))}, which could not be restored. "
            "Summaries work, but new data and effects need it."
        )
        advice = f"Supply it: gevglm.load(path, namespace={{{lost[0]!r}: {lost[0]}}})."
        warn([Finding.worded("saving", "warning", message, advice)])
    return restored


_restore.__module__ = "gevglm"  # Saved files name this path, which never moves.


def load(path: File, namespace: Mapping[str, Any] | None = None) -> Any:
    """Load saved results, a profile, a comparison, a selection or a resampling.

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

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            return partial(found, namespace=namespace) if found is _restore else found

    is_path = isinstance(path, str | os.PathLike)
    with Path(path).expanduser().open("rb") if is_path else nullcontext(path) as file:  # type: ignore[arg-type]
        try:
            return Unpickler(file).load()  # type: ignore[arg-type]
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"{path} is not a whole file saved by gevglm: {error}") from error
