"""Operations on Python objects: a few quick ways, and the definition mapped over the values."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.batch import Batch, Numbers, Repeated, Values
from workbench.batch.lazy import TextLines, Words
from workbench.expr import operations as ops
from workbench.expr.kernels.operands import name_of
from workbench.expr.kernels.searching import compiled, containing, spacing
from workbench.expr.text import spaced, words
from workbench.expr.tree import Call


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    first, name = operands[0], name_of(call.operation)
    changes_case = len(operands) == 1 and name in ("lower", "upper")
    if changes_case and isinstance(first, TextLines) and first.data.isascii():
        return TextLines(getattr(first.data, str(name))(), first.ends)
    if call.operation in ops.MEMBERSHIPS and isinstance(lines := operands[1], TextLines):
        part = getattr(first, "value", None)
        found = (
            containing(lines.data, lines.ends, part)
            if type(part) is str and "\n" not in part
            else None
        )
        return None if found is None else Numbers(found == (call.operation is ops.is_in))
    if call.operation in ops.MEMBERSHIPS and isinstance(first, Values):
        listed: Any = getattr(operands[1], "value", None)
        are_texts = type(listed) in (tuple, list) and set(map(type, listed)) == {str}
        if are_texts and first.all_of_type(str):
            found = np.frombuffer(bytes(map(set(listed).__contains__, first.values)), np.bool_)
            return Numbers(found if call.operation is ops.is_in else ~found)
    return None


def split(call: Call, operands: Sequence[Batch]) -> Batch | None:
    """`split()`, `words` or the `findall` of a pattern for runs."""
    first, name = operands[0], name_of(call.operation)
    runs: Callable[[str], str] | None = None
    if len(operands) == 1:
        runs = str if name == "split" else spaced if call.operation is words else None
    elif len(operands) == 2 and isinstance(first, Repeated):
        is_method = name == "findall" and type(first.value) is re.Pattern
        runs = spacing(first.value) if is_method or call.operation is re.findall else None
    return (
        Words(texts, runs) if runs and (texts := Values.of(operands[-1])).all_of_type(str) else None
    )


def _is_plain(batch: Batch) -> bool:
    if isinstance(batch, Repeated):
        return type(batch.value) in ops.PLAIN or ops.is_pure(batch.value)
    if not isinstance(batch, Values) or (len(batch) and batch.all_of_type(type(batch.row(0)))):
        return not isinstance(batch, Values) or batch.kind in ops.PLAIN
    return ops.PLAIN.issuperset(map(type, batch.values))


def for_each(call: Call, operands: Sequence[Batch]) -> tuple[ops.Operation, list[list[Any]]]:
    """The quickest function, with its arguments, that gives the result unless it raises."""
    if not all(map(_is_plain, operands)):
        raise TypeError("an operation on the user's own objects may have effects")
    operation, columns = call.operation, [one.rows() for one in operands]
    if isinstance(operation, ops.Method) and not operation.keywords:
        kind = operands[0].kind if isinstance(operands[0], Values) else None
        kind = type(operands[0].value) if isinstance(operands[0], Repeated) else kind
        method: Any = getattr(kind, operation.name, None) if kind else None
        operation = method if hasattr(method, "__objclass__") else operation
    if not call.is_pythons:
        return call.definition, columns
    return (own, columns[1:]) if (own := compiled(operation, operands)) else (operation, columns)


def mapped(call: Call, operands: Sequence[Batch]) -> Batch:
    operation, columns = for_each(call, operands)
    try:
        if operation in ops.MEMBERSHIPS:  # the same, with no Python function in between
            found = np.frombuffer(bytes(map(operator.contains, *columns[::-1])), np.bool_)
            return Numbers(found == (operation is ops.is_in))
        if operation in ops.EQUALITIES:
            return Numbers(np.frombuffer(bytes(map(operation, *columns)), np.bool_))
        results = list(map(operation, *columns))
    except Exception:
        if not call.lenient:
            raise
        results = list(map(call.definition, *(one.rows() for one in operands)))
    if len(results) != len(operands[0]):
        raise ValueError("map() took a StopIteration for the end")
    batch = Values(results)
    if batch.all_of_type(bool):
        return Numbers(np.frombuffer(bytes(results), np.bool_))
    return batch
