"""The fluent API: a lazy, immutable chain of steps."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn, TypeVar

from workbench import spellings
from workbench.actions import Actions
from workbench.errors import UsageError, WorkbenchError
from workbench.insight import Insight
from workbench.plan.nodes import Read
from workbench.steps.base import Routing, node_of
from workbench.steps.by_key import KeySteps
from workbench.steps.joining import JoinSteps
from workbench.steps.per_record import PerRecordSteps
from workbench.steps.reshaping import ReshapingSteps
from workbench.steps.whole import WholeSteps
from workbench.writing import Writing

__all__ = ["Pipe", "Routing", "node_of"]

T = TypeVar("T")


class Pipe(
    PerRecordSteps[T],
    ReshapingSteps[T],
    WholeSteps[T],
    KeySteps[T],
    JoinSteps[T],
    Actions[T],
    Insight,
    Writing,
):
    """A chain of steps over partitioned records. Nothing runs until an action asks.

    >>> wb.from_records([1, 2]).map("_ * 2")
    Pipe: from_records([1, 2])
      .map('_ * 2')
    """

    def __repr__(self) -> str:
        source, *steps = (call.label for call in self.call.chain())
        lines = [f"Pipe: {source}", *(f"  .{label}" for label in steps)]
        if isinstance(self.node, Read):
            try:
                lines += [f"  {topic}: {words}" for topic, words in self.node.source.decisions()]
            except WorkbenchError:
                lines.append("  Its files cannot be read now.")
        return "\n".join(lines)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            spellings.refuse("Pipe", dir(Pipe), name)

        def __iter__(self) -> NoReturn:
            raise UsageError("A Pipe is lazy. Use collect() or take(n) for its records.")
