"""Parts of values: a field, a key, an attribute or a position."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from itertools import repeat
from typing import Any

from workbench.batch import Batch, Columns, Numbers, Repeated, Tuples, Values
from workbench.batch.gaps import Gapped, Sparse
from workbench.batch.layouts import Entries
from workbench.batch.lazy import Described
from workbench.expr import operations as ops
from workbench.expr.kernels.operands import is_arrow
from workbench.expr.kernels.spreading import or_else, or_none
from workbench.expr.tree import Call

_EMPTY: dict[str, Any] = {}
_LOOKUPS = ((getattr, str), (operator.getitem, int))


def members(owners: Batch, name: str) -> Batch | None:
    """The next part of a path such as `user.name`, if some have it. For the others it is `None`."""
    if isinstance(owners, Described) and (found := owners.attribute(owners.sources, name)):
        return found
    if not len(owners):
        return None
    if isinstance(owners, Columns):
        return owners.columns.get(name)
    if isinstance(owners, Gapped):
        inner = members(owners.present, name)
        return inner and or_none(Entries(owners.mask, inner))
    if isinstance(owners, Sparse):
        return or_none(own) if len((own := owners.entries(name)).values) else None
    if is_arrow(owners) or isinstance(owners, Described) or owners.zones():
        from workbench.expr.kernels import dicts, time_parts

        if found := dicts.member(owners, name) or time_parts.member(owners, name):
            return found
    if isinstance(owners, Values) and (found := _of_dicts(owners, name)):
        return found
    if isinstance(owners, Values) and any(map(owners.all_of_type, (datetime, date, timedelta))):
        is_field = type(getattr(owners.row(0), name, None)) is int
        return (
            Values(list(map(operator.attrgetter(name), owners.values)), int) if is_field else None
        )
    return None


def _of_dicts(owners: Values, name: str) -> Batch | None:
    dicts, kinds = owners.values, {owners.kind} if owners.kind else set(map(type, owners.values))
    if not kinds <= {dict, type(None)}:
        return None
    if type(None) in kinds:
        dicts = [one or _EMPTY for one in dicts]
    if not any(map(operator.contains, dicts, repeat(name))):
        return None
    return Values(list(map(dict.get, dicts, repeat(name))))


def looked_up(
    call: Call, operands: Sequence[Batch], entries: Callable[[Batch, str], Entries | None]
) -> Batch | None:
    """`dict[key]`, `dict.get(key)` or `key in dict`, for dicts whose `entries` can be found."""
    operation, is_test = call.operation, call.operation in ops.MEMBERSHIPS
    if len(operands) not in (2, 3) or not (is_test or ops.reads_item(operation)):
        return None
    dicts, key, *default = operands[::-1] if is_test else operands
    name = key.value if isinstance(key, Repeated) else None
    if type(name) is not str or (found := entries(dicts, name)) is None:
        return None
    if is_test:
        return Numbers(found.present if operation is ops.is_in else ~found.present)
    if operation is operator.getitem:
        return found.values if len(found.values) == len(dicts) else None
    return or_else(found, default[0]) if default else or_none(found)


def part(call: Call, operands: Sequence[Batch]) -> Batch | None:
    """A field or position of records that are held as one batch for each."""
    whole = operands[0]
    index = operands[1].value if operands[1:] and isinstance(operands[1], Repeated) else None
    if isinstance(whole, Columns) and ops.reads_item(call.operation) and type(index) is str:
        return whole.columns.get(index)
    if call.operation in ops.MEMBERSHIPS and isinstance(records := operands[1], Columns):
        if isinstance(whole, Repeated) and type(whole.value) is str:
            return Repeated(call.operation(whole.value, records.columns), len(whole))
        return None
    if Sparse in map(type, operands[:2]):
        return looked_up(call, operands, lambda dicts, key: dicts.entries(key))
    if isinstance(whole, Described) and isinstance(call.operation, ops.Unpack):
        call.operation(first := whole.row(0))  # which raises if their one length is another
        if not isinstance(first, tuple):
            return None
        place = call.operation.index
        return whole.attribute(whole.sources, getattr(first, "_fields", range(place + 1))[place])
    if isinstance(whole, Described) and (call.operation, type(index)) in _LOOKUPS:
        return whole.attribute(whole.sources, index)
    if isinstance(whole, Tuples):
        if isinstance(call.operation, ops.Unpack) and call.operation.width == len(whole.parts):
            return whole.parts[call.operation.index]
        if call.operation is operator.getitem and type(index) is int:
            return whole.parts[index]
    return None
