"""What every family of steps builds on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVar, cast

from workbench.api.composing import required
from workbench.api.today import today
from workbench.core.arguments import OnError, traps
from workbench.core.errors import UsageError, brief
from workbench.core.redaction import redacted
from workbench.expr.expression import as_function
from workbench.expr.functions import Function
from workbench.partitioners import Partitioner
from workbench.plan.checks import check_step
from workbench.plan.nodes import Map, Node
from workbench.plan.schema import Schemas

if TYPE_CHECKING:
    from workbench.api.pipe import Pipe

T = TypeVar("T")

FieldName: TypeAlias = str
Routing: TypeAlias = Partitioner | Callable[[Any, int], int] | None
Row: TypeAlias = dict[str, Any]


class Steps(Generic[T]):
    def __init__(self, node: Node) -> None:
        self.node, self.call = node, node.call

    @property
    def fields(self) -> tuple[str, ...] | None:
        """The records' fields, where they are known without running."""
        return today(self).node.fields

    def _current(self) -> Self:
        return today(self)

    @property
    def schema(self) -> dict[str, type] | None:
        """Each field's type, or `object` where it is unknown; `None` if the fields are unknown."""
        types = Schemas().of(today(self).node)
        return None if types is None else {name: own.kind for name, own in types.items()}

    @classmethod
    def _pipe(cls, node: Node) -> Pipe[Any]:
        check_step(node)
        return cast("Pipe[Any]", cls(node))

    def _function(self, f: Any) -> Function:
        return as_function(required(f), self.node.fields)

    def _map(self, function: Function, on_error: OnError = "raise") -> Pipe[Any]:
        return self._pipe(Map(self.node, function, traps(on_error)))


def node_of(pipe: object) -> Node:
    if not isinstance(pipe, Steps):
        given = brief(redacted(pipe) if isinstance(pipe, str) else pipe)
        raise UsageError(f"Expected a Pipe, not {given}. Make one with wb.read or wb.from_records.")
    return pipe.node
