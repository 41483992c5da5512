"""Things that a user should know about their data or their fit."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    topic: str
    #: A "warning" is also raised as one, a "note" is printed, "ok" shows only in `diagnose`.
    level: Literal["warning", "note", "ok"]
    message: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.message} {self.advice}".strip()
