"""Functions that a step makes for itself, and that say how the plan and the engine treat them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from workbench.batch import Batch, Values
from workbench.expr.functions import Function
from workbench.expr.types import UNKNOWN, FieldType

Evaluate: TypeAlias = Callable[[Function, Batch], Batch]
TypeOf: TypeAlias = Callable[[Function, tuple[Any, ...]], FieldType]
"""The type at a path in what a function gives for the same record."""


class Columnar(Function):
    """It reads a record only through its `children`, and through what `passes_on` names."""

    def on_columns(self, batch: Batch, evaluate: Evaluate) -> Batch | None:
        """The result for each record; `None` where calling it on each must find them."""
        return None

    def passes_on(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        """The record's fields that are needed for `wanted` of the result. `None` is all."""
        return None

    def type_at(self, path: tuple[Any, ...], type_of: TypeOf) -> FieldType:
        return UNKNOWN


@dataclass(frozen=True, eq=False)
class Conclusion(Columnar):
    """`conclude` of a whole chain's aggregate. If it refuses, no one record is at fault."""

    conclude: Callable[[Any], Any]

    def __call__(self, record: Any) -> Any:
        return record[0], self.conclude(record[1])

    def on_columns(self, batch: Batch, evaluate: Evaluate) -> Batch:
        return Values(list(map(self, batch.rows())))
