"""What a learner is told about an answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from workbench.display import html

Verdict = Literal["correct", "not yet", "unanswered"]
_TONES = {"correct": "good", "not yet": "warn", "unanswered": "plain"}


@dataclass(frozen=True, repr=False)
class Feedback:
    """What `check` found. `details` has the input, and what was given and wanted for it."""

    number: str
    verdict: Verdict
    message: str
    details: Sequence[str] = ()
    hint: str = ""

    def __repr__(self) -> str:
        hint = [f"Hint: {self.hint}"] if self.hint else []
        return "\n".join([f"{self.number} {self.verdict}. {self.message}", *self.details, *hint])

    def _repr_html_(self) -> str:
        badge = html.badge(f"{self.number} {self.verdict}", _TONES[self.verdict])
        parts = [html.text(badge, " ", self.message)]
        if self.details:
            parts.append(html.code_block("\n".join(self.details)))
        if self.hint:
            parts.append(html.text(html.tag("b", "Hint: "), self.hint))
        return str(html.block(*parts))
