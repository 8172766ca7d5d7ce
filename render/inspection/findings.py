"""What `augment inspect` says about one thing, and how that is laid out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from textwrap import fill
from typing import TypeVar

from kilopose.calib.errors import InputError

_T = TypeVar("_T")
_MARGIN = 16


@dataclass
class Findings:
    title: str
    facts: list[tuple[str, str]] = field(default_factory=list)  # (heading, text)
    warnings: list[str] = field(default_factory=list)  # worth a look, though a run would go on
    faults: list[str] = field(default_factory=list)  # what would stop a run

    def add(self, heading: str, text: str) -> None:
        self.facts.append((heading, text))

    def attempt(self, step: Callable[[], _T]) -> _T | None:
        """The step's result; or None, with its fault noted once."""
        try:
            return step()
        except (InputError, OSError) as error:
            if str(error) not in self.faults:
                self.faults.append(str(error))
            return None

    def as_text(self, width: int = 120) -> str:
        rows = [*self.facts, *(("Warning", text) for text in self.warnings), *(("FAULT", text) for text in self.faults)]
        lines = [
            fill(
                text,
                width,
                initial_indent=f"  {heading}".ljust(_MARGIN),
                subsequent_indent=" " * _MARGIN,
                break_long_words=False,
                break_on_hyphens=False,
            )
            for heading, text in rows
        ]
        return "\n".join([self.title, *lines]).encode(errors="backslashreplace").decode()
