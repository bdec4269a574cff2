"""One operation on the records for which it works, when it may raise on a few."""

from __future__ import annotations

import json
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.batch import Batch, Numbers, Values
from workbench.batch.attempts import attempted
from workbench.batch.layouts import Entries, Mask
from workbench.batch.lists import Lists
from workbench.core.json_values import ANY
from workbench.expr import operations as ops
from workbench.expr.kernels import applied, objects
from workbench.expr.kernels.lists import as_lists
from workbench.expr.kernels.operands import PARSERS, constants, is_arrow
from workbench.expr.tree import Call

_NUMERALS: dict[ops.Operation, bytes] = {int: b"0123456789-", float: b"0123456789-+.eE"}


def where_it_works(call: Call, operands: Sequence[Batch]) -> Entries:
    """It may also leave out records that only look odd."""
    if found := _at_once(call, operands):
        return found
    if call.operation is operator.getitem or isinstance(call.operation, ops.Unpack):
        operands = [as_lists(operands[0]) or operands[0], *operands[1:]]
    odd = _odd(call, operands)
    if odd is not None and 0 < 2 * np.count_nonzero(odd) <= len(odd):
        return among_others(odd, call, operands)
    try:
        return Entries(np.ones(len(operands[0]), np.bool_), applied(call, operands))
    except MemoryError:
        raise
    except Exception:
        pass
    if gaps := [mask for one in operands if (mask := one.missing()) is not None and not mask.all()]:
        return among_others(np.logical_or.reduce(gaps), call, operands)
    operation, columns = objects.for_each(call, operands)
    return attempted(operation, *columns)


def among_others(odd: Mask, call: Call, operands: Sequence[Batch]) -> Entries:
    """`where_it_works`, without the records that `odd` marks."""
    if (present := ~odd).any():
        inner = where_it_works(call, [one.keep(present) for one in operands])
        present[~odd] = inner.present
        return Entries(present, inner.values)
    return Entries(present, Values([]))


def _at_once(call: Call, operands: Sequence[Batch]) -> Entries | None:
    """By a kernel that itself tells which records have a result."""
    first, rest = operands[0], constants(operands[1:])
    match rest:
        case (str(key),) if call.operation is operator.getitem:
            return first.entries(key)
        case () if call.operation is json.loads and (held := Values.of(first)).all_of_type(str):
            return attempted(ANY.decode, held.values)
        case tuple() if call.operation in PARSERS and (texts := _texts(first)):
            from workbench.expr.kernels.time_making import readable_times

            return readable_times(call, texts, rest)
    return None


def _odd(call: Call, operands: Sequence[Batch]) -> Mask | None:
    """The records on which it is likely to raise, where arrays show that."""
    operation, first, last = call.operation, operands[0], operands[-1]
    if operation in ops.DIVISIONS and isinstance(last, Numbers):
        return np.asarray(last.array == 0)
    if isinstance(operation, ops.Unpack) and isinstance(first, Lists):
        return np.asarray(first.sizes() != operation.width)
    match constants(operands[1:]):
        case (int(index),) if operation is operator.getitem and isinstance(first, Lists):
            return first.sizes() <= max(index, -index - 1)
        case () if operation in _NUMERALS and (texts := _texts(first)):
            from workbench.expr.kernels.texts import unlike_numbers

            return unlike_numbers(texts, _NUMERALS[operation])
    return None


def _texts(batch: Batch) -> Any:
    return batch.array if is_arrow(batch) and batch.array.type == "string" else None
