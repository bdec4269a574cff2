"""The fluent API: a lazy, immutable chain of steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from workbench.api.actions import Actions
from workbench.api.insight import Insight
from workbench.api.steps.base import Routing, node_of
from workbench.api.steps.by_key import KeySteps
from workbench.api.steps.combining import CombiningSteps
from workbench.api.steps.joining import JoinSteps
from workbench.api.steps.per_record import PerRecordSteps
from workbench.api.steps.reshaping import ReshapingSteps
from workbench.api.steps.whole import WholeSteps
from workbench.api.today import today
from workbench.api.writing import Writing
from workbench.core import spellings
from workbench.core.errors import UsageError, WorkbenchError
from workbench.plan.nodes import Read

__all__ = ["Pipe", "Routing", "node_of", "single_machine"]

T = TypeVar("T")


class Pipe(
    PerRecordSteps[T],
    ReshapingSteps[T],
    WholeSteps[T],
    KeySteps[T],
    JoinSteps[T],
    CombiningSteps[T],
    Actions[T],
    Insight,
    Writing,
):
    """A chain of steps over partitioned records. Nothing runs until an action asks.

    >>> wb.from_records([1, 2]).map("_ * 2")
    Pipe: from_records([1, 2])
      .map('_ * 2')
    """

    def _steps(self) -> str:
        return "\n  .".join(call.label for call in self.call.chain())

    def _decisions(self) -> Sequence[tuple[str, str]]:
        """How a source reads its files. Later steps leave that to it."""
        try:
            return self.node.source.decisions() if isinstance(self.node, Read) else ()
        except WorkbenchError:
            return [("files", "cannot be read now")]

    def __repr__(self) -> str:
        decided = (f"  {topic}: {words}" for topic, words in self._decisions())
        return "\n".join([f"Pipe: {self._steps()}", *decided])

    def _repr_html_(self) -> str:
        from workbench.display import html

        parts = [html.code_block(self._steps())]
        if decided := self._decisions():
            parts.append(html.grid(["Decided", ""], [list(map(html.escape, d)) for d in decided]))
        return str(html.block(*parts, html.note("A lazy chain: take(5) or run() computes it.")))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            spellings.refuse("Pipe", dir(Pipe), name)

        def __iter__(self) -> NoReturn:
            raise UsageError("A Pipe is lazy. Use collect() or take(n) for its records.")


def single_machine(pipe: Pipe[Any]) -> list[Any]:
    """A chain's records from plain lists and dicts in this process: no partitions, no shuffle."""
    from workbench import single

    return single.evaluate(node_of(today(pipe)))
