"""What the kernels ask of an operation and its operands."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeGuard

from workbench.batch import Batch, Numbers, Repeated
from workbench.batch.lazy import Mixed
from workbench.expr.operations import SCALARS, Method, Operation
from workbench.expr.times import to_time

if TYPE_CHECKING:
    from workbench.batch.arrow import ArrowValues

PARSERS = (to_time, datetime.fromisoformat, datetime.strptime)


def is_arrow(batch: Batch) -> TypeGuard[ArrowValues]:
    """Without importing Arrow, which small jobs never need."""
    return not isinstance(batch, Numbers) and hasattr(type(batch), "array")


def holds_scalars(batch: Batch) -> bool:
    """Whether its layout shows that no record has parts."""
    if isinstance(batch, Repeated):
        return type(batch.value) in SCALARS
    if is_arrow(batch):
        return not batch.array.type.num_fields
    return isinstance(batch, Numbers | Mixed) or getattr(batch, "kind", None) in SCALARS


def as_columns(records: Batch) -> Batch:
    """Arrow's structs as one batch for each field, unless one is null; any other batch as it is."""
    if not is_arrow(records) or records.array.null_count or not records.array.type.num_fields:
        return records
    from workbench.batch.arrow import fields_in

    return fields_in(records.array) or records


def name_of(operation: Operation) -> str | None:
    """The name of a method, whether it is called as `text.lower()` or as `str.lower(text)`."""
    if isinstance(operation, Method):
        return None if operation.keywords else operation.name
    return operation.__name__ if getattr(operation, "__objclass__", None) is str else None


def constants(operands: Sequence[Batch]) -> tuple[Any, ...] | None:
    """The values of operands that are each the same for every record."""
    values = tuple(one.value for one in operands if isinstance(one, Repeated))
    return values if len(values) == len(operands) else None
