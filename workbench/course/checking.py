"""Judging a learner's function on a small input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from workbench.api.pipe import Pipe
from workbench.api.sources import from_chunks
from workbench.core.errors import WorkbenchError, brief
from workbench.display import html

if TYPE_CHECKING:
    from workbench.display.run import Run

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


@dataclass(frozen=True)
class Exercise:
    """A function from chains to a chain, and the records that it must give for one input."""

    given: dict[str, list[list[Any]]]
    """The chunks of each argument."""
    wanted: list[Any]
    hint: str
    mistakes: dict[str, list[Any]] = field(default_factory=dict)
    """A more pointed hint for each typical wrong answer, with the records that betray it."""
    ordered: bool = False
    objection: Callable[[Run[Any]], str | None] = lambda run: None
    """What is wrong with the way in which the right records were reached, if anything."""

    def judge(self, number: str, answer: Any) -> Feedback:
        def not_yet(message: str, *details: str, hint: str = self.hint) -> Feedback:
            return Feedback(number, "not yet", message, details, hint)

        if not callable(answer):
            return not_yet("Pass the function itself, without calling it.", hint="")
        inputs = [f"{name}, in chunks: {brief(chunks)}" for name, chunks in self.given.items()]
        try:
            chain = answer(*map(from_chunks, self.given.values()))
            if chain is ...:
                message = f'Replace the ... with your chain, or ask for course.hint("{number}").'
                return Feedback(number, "unanswered", message)
            if not isinstance(chain, Pipe):
                return not_yet(_not_a_chain(chain))
            run = chain.run()
            records = run.collect()
            if not self._same(records, self.wanted):
                hints = (hint for hint, sign in self.mistakes.items() if self._same(records, sign))
                both = f"Yours:  {brief(records)}", f"Wanted: {brief(self.wanted)}"
                return not_yet("The records differ.", *inputs, *both, hint=next(hints, self.hint))
            if objection := self.objection(run):
                return not_yet(f"The records are right, but {objection}.")
            if not (comparison := chain.compare()).ok:
                return not_yet("The records are right only by luck.", comparison.summary)
        except Exception as error:  # the learner's own code may raise anything
            kind = "" if isinstance(error, WorkbenchError) else f"{type(error).__name__}: "
            return not_yet(f"It failed. {kind}{error}", *inputs)
        return Feedback(number, "correct", "The right records, and one machine agrees.")

    def _same(self, records: list[Any], others: list[Any]) -> bool:
        left, right = list(map(_plain, records)), list(map(_plain, others))
        if self.ordered:
            return left == right
        return len(left) == len(right) and all(left.count(r) == right.count(r) for r in right)


def _not_a_chain(value: object) -> str:
    if value is None:
        return "Your function returned nothing. Is a return missing?"
    if type(value).__name__ == "Grouped":
        return "A group_by needs a next step, such as count() or aggregate(...)."
    return f"Return a chain, not {brief(value)}: leave off collect(), take() or item()."


def _plain(value: Any) -> Any:
    """A list for a tuple, or a float's last digits, are no mistake."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    return round(value, 9) if isinstance(value, float) else value
