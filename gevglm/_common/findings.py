"""Things that a user should know about their data or their fit, held as data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import Formatter
from typing import Any, Literal, TypeVar

from .words import listing, plural, shown

Level = Literal["warning", "note", "ok"]
Said = TypeVar("Said")


class _Writer(Formatter):
    """`str.format`, and also ``{names:list}``, ``{value:shown}`` and ``{n:count row}``."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "list":
            return listing(value)
        if format_spec == "shown":
            return listing(map(shown, value)) if isinstance(value, tuple) else shown(value)
        if format_spec.startswith("count "):
            return plural(value, format_spec.removeprefix("count "))
        return format(value, format_spec)


@dataclass(frozen=True)
class Kind:
    """A kind of finding, with the only copy of its sentences. Call it to make a finding.

    >>> gaps = Kind("missing values", "note", "{names:list} lack {rows:count row}.")
    >>> str(gaps(names=["x", "z"], rows=3))
    'x and z lack 3 rows.'
    """

    topic: str
    #: A "warning" is also raised as one, a "note" is printed, "ok" shows only in `diagnose`.
    level: Level
    message: str
    advice: str = ""

    def __call__(self, **facts: Any) -> "Finding":
        held = ((name, tuple(v) if isinstance(v, list) else v) for name, v in facts.items())
        return Finding(self, tuple(held))


@dataclass(frozen=True)
class Finding:
    kind: Kind
    #: Its subjects and figures, by the names that the sentences use.
    facts: tuple[tuple[str, Any], ...] = ()
    #: The fits of a comparison that it holds for, unless it holds for all.
    fits: tuple[str, ...] = ()

    @property
    def topic(self) -> str:
        return self.kind.topic

    @property
    def level(self) -> Level:
        return self.kind.level

    @property
    def message(self) -> str:
        text = _Writer().format(self.kind.message, **dict(self.facts))
        return f"{listing(self.fits)}: {text}" if self.fits else text

    @property
    def advice(self) -> str:
        return _Writer().format(self.kind.advice, **dict(self.facts))

    def __str__(self) -> str:
        return f"{self.message} {self.advice}".strip()


def holders(by_fit: Iterable[tuple[str, Iterable[Said]]]) -> dict[Said, list[str]]:
    """Turn what is said of each fit into the fits of which each thing is said."""
    found: dict[Said, dict[str, None]] = {}
    for name, said in by_fit:
        for each in said:
            found.setdefault(each, {})[name] = None
    return {each: list(names) for each, names in found.items()}


def merged(by_fit: Mapping[str, Sequence[Finding]]) -> list[Finding]:
    """Say each finding once, naming its fits unless it holds for all."""
    return [
        finding if len(names) == len(by_fit) else replace(finding, fits=tuple(names))
        for finding, names in holders(by_fit.items()).items()
    ]
