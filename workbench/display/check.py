"""What `check()` gives."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from workbench.display import html
from workbench.display.displayed import Displayed, Part


@dataclass(frozen=True, repr=False)
class Check(Displayed):
    """A trial that found nothing wrong. `notes` has what the sample could not settle."""

    complete: bool
    """Whether the sample was the whole input."""
    records: int
    """The most records tried from one source."""
    notes: tuple[str, ...] = ()
    ok: bool = True

    @property
    def summary(self) -> str:
        return "No problem found on a sample: the first records of each source."

    def parts(self) -> Iterator[Part]:
        yield html.text(html.badge("ok", "warn" if self.notes else "good"), self.summary)
        yield from map(html.note, self.notes)

    def __repr__(self) -> str:
        return "\n".join([f"Check ok: {self.summary}", *self.notes])
