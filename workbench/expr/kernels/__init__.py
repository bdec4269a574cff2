"""One operation on whole columns.

A kernel answers only where its result is the definition's, and otherwise gives `None`. It never
sees a null or a dictionary: those are taken apart here. With no kernel, the definition is mapped
over the values, or over the distinct ones if they repeat.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any, TypeGuard
from urllib.parse import urlparse, urlsplit

import numpy as np

from workbench.batch import Batch, Columns, Numbers, Repeated, Tuples, Values
from workbench.batch.compaction import compact, holds_ints, is_worthwhile
from workbench.batch.keying import first_of_each
from workbench.batch.layouts import Mask
from workbench.batch.lazy import Described, Mixed, TextLines, Words
from workbench.expr import operations as ops
from workbench.expr import semantics
from workbench.expr.functions import Constant
from workbench.expr.kernels import numbers
from workbench.expr.kernels.operands import PARSERS, constants, is_arrow, name_of
from workbench.expr.kernels.searching import containing, spacing
from workbench.expr.kernels.spreading import expanded, interleaved, is_exact, repeats
from workbench.expr.syntax import reach
from workbench.expr.text import spaced, words
from workbench.expr.times import to_time
from workbench.expr.tree import Call

__all__ = ["applied", "interleaved", "is_arrow", "members", "truth"]


_MAKERS = (*PARSERS, datetime.fromtimestamp, timedelta, urlparse, urlsplit)
"""What is worth packing its operands for."""
_LOOKUPS = ((getattr, str), (operator.getitem, int))


def truth(batch: Batch) -> Mask:
    """`bool` of each value."""
    if isinstance(batch, Numbers):
        return batch.array.astype(np.bool_, copy=False)
    if isinstance(batch, Repeated):
        return np.full(len(batch), bool(batch.value))
    if is_arrow(batch):
        return truth(applied(Call((), bool, lenient=False), [batch]))
    if isinstance(batch, Values) and batch.kind is bool:
        return np.frombuffer(bytes(batch.values), np.bool_)
    return np.frombuffer(bytes(map(operator.truth, batch.rows())), np.bool_)


def members(owners: Batch, name: str) -> Batch | None:
    """The next part of a path such as `user.name`, where every owner that is not `None` has it."""
    if isinstance(owners, Described) and (found := owners.attribute(owners.sources, name)):
        return found
    if isinstance(owners, Columns):
        return owners.columns.get(name) if len(owners) else None
    if is_arrow(owners) and len(owners):
        from workbench.expr.kernels.nested import member

        return member(owners, name)
    if isinstance(owners, Values) and len(owners) and owners.all_of_type(dict):
        with suppress(KeyError):
            return Values(list(map(operator.itemgetter(name), owners.values)))
    if isinstance(owners, Values) and any(map(owners.all_of_type, (datetime, date, timedelta))):
        is_field = len(owners) and type(getattr(owners.row(0), name, None)) is int
        return (
            Values(list(map(operator.attrgetter(name), owners.values)), int) if is_field else None
        )
    return None


def applied(call: Call, operands: Sequence[Batch]) -> Batch:
    """`call.definition` of each record's operands. Raises if that might have effects."""
    if (part := _part(call, operands)) is not None:
        return part
    if call.operation is reach and (found := members(operands[0], operands[1].row(0))):
        return found
    if len(operands[0]) > 1 and constants(operands) is not None:
        value = _mapped(call, [one.slice(0, 1) for one in operands]).row(0)
        if ops.is_immutable(value):
            return Repeated(value, len(operands[0]))
    if call.operation in (max, min) and (better := _extreme(call, operands)):
        return better
    if mixed := next((one for one in operands if _is_of_two_arrays(one)), None):
        sides = ((mixed.whole, mixed.ints), (~mixed.whole, mixed.others))
        results = (
            applied(call, [side if one is mixed else one.keep(mask) for one in operands])
            for mask, side in sides
        )
        return interleaved(mixed.whole, *results)
    if not any(map(is_arrow, operands)):
        return _of_objects(call, operands) or _without_kernel(call, operands)
    from workbench.batch import arrow

    varying = [one for one in operands if not isinstance(one, Repeated)]
    gaps = [
        mask for one in varying if is_arrow(one) and (mask := arrow.nulls(one.array)) is not None
    ]
    if gaps:
        return _around(np.logical_or.reduce(gaps), call, operands, len(varying) == 1)
    array: Any = getattr(varying[0], "array", None)
    if len(varying) == 1 and len(getattr(array, "dictionary", varying[0])) < len(varying[0]):
        entries = arrow.from_arrow(array.dictionary)
        once = [
            Repeated(o.value, len(entries)) if isinstance(o, Repeated) else entries
            for o in operands
        ]
        if result := _by_distinct(call, once, arrow.view(array.indices)):
            return result
    operands = [arrow.from_arrow(arrow.decoded(o.array)) if is_arrow(o) else o for o in operands]
    return _of_arrays(call, operands) or _without_kernel(call, operands)


def _without_kernel(call: Call, operands: Sequence[Batch]) -> Batch:
    if split := _words(call, operands):
        return split
    varying = [one for one in operands if not isinstance(one, Repeated)]
    if varying and all(map(is_exact, varying)) and repeats(keys := Tuples(*varying)):
        firsts, groups = first_of_each(keys)
        distinct = [one.take(firsts) for one in operands]
        if 2 * len(firsts) <= len(keys) and (found := _by_distinct(call, distinct, groups.codes)):
            return found
    return _mapped(call, operands)


def _part(call: Call, operands: Sequence[Batch]) -> Batch | None:
    """A field or position of records that are held as one batch for each."""
    whole = operands[0]
    index = operands[1].value if operands[1:] and isinstance(operands[1], Repeated) else None
    if isinstance(whole, Columns) and ops.reads_item(call.operation) and type(index) is str:
        return whole.columns.get(index)
    if isinstance(whole, Described) and (call.operation, type(index)) in _LOOKUPS:
        return whole.attribute(whole.sources, index)
    if isinstance(whole, Tuples):
        if isinstance(call.operation, ops.Unpack) and call.operation.width == len(whole.parts):
            return whole.parts[call.operation.index]
        if call.operation is operator.getitem and type(index) is int:
            return whole.parts[index]
    return None


def _is_of_two_arrays(batch: Batch) -> TypeGuard[Mixed]:
    return isinstance(batch, Mixed) and len(batch.ints) > 0 < len(batch.others)


def _extreme(call: Call, operands: Sequence[Batch]) -> Batch | None:
    """`max(x, 0)` and the like, which give numbers of two types."""
    if len(operands) != 2 or sum(map(holds_ints, operands)) != 1:
        return None
    if any(isinstance(one, Values) or one.missing() is not None for one in operands):
        return None
    test = Call((), operator.gt if call.operation is max else operator.lt, lenient=False)
    second = truth(applied(test, operands[::-1]))
    return interleaved(second, operands[1].keep(second), operands[0].keep(~second))


def _around(gaps: Mask, call: Call, operands: Sequence[Batch], alike: bool) -> Batch:
    """The records with a null by the definition, and the others by a kernel."""
    present = Values([]) if gaps.all() else applied(call, [one.keep(~gaps) for one in operands])
    absent = [one.keep(gaps) for one in operands]
    if alike or call.operation in (*ops.ORDERINGS, operator.add, operator.sub, operator.mul):
        value = call.definition(*(one.row(0) for one in absent))
        if ops.is_immutable(value):
            return interleaved(gaps, Repeated(value, len(absent[0])), present)
    return interleaved(gaps, _mapped(call, absent), present)


def _by_distinct(call: Call, distinct: Sequence[Batch], codes: Any) -> Batch | None:
    """The results for distinct operands, spread over the records that have them."""
    try:
        results = applied(call, distinct)
    except Exception:  # perhaps on a value that no record has any more
        return None
    if isinstance(results, Values) and not all(map(ops.is_immutable, results.rows())):
        return None  # records must not share a list
    return expanded(results, codes)


def _words(call: Call, operands: Sequence[Batch]) -> Batch | None:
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


def _of_objects(call: Call, operands: Sequence[Batch]) -> Batch | None:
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
    if call.operation in ops.MEMBERSHIPS and isinstance(first, Values) and first.kind is str:
        listed: Any = getattr(operands[1], "value", None)
        if type(listed) in (tuple, list) and set(map(type, listed)) == {str}:
            found = np.frombuffer(bytes(map(set(listed).__contains__, first.values)), np.bool_)
            return Numbers(found if call.operation is ops.is_in else ~found)
    function = getattr(call.operation, "func", call.operation)  # with options it is a partial
    if function in _MAKERS and is_worthwhile(len(first)):
        if is_arrow(packed := compact(first)):
            return applied(call, [packed, *operands[1:]])
        if not isinstance(packed, Values) and (made := _of_arrays(call, [packed, *operands[1:]])):
            return made
    if call.operation is to_time and len(operands) == 1:
        with suppress(TypeError, ValueError):
            return Values(list(map(datetime.fromisoformat, first.rows())), datetime)
    return numbers.applied(call.operation, operands)


def _of_arrays(call: Call, operands: Sequence[Batch]) -> Batch | None:
    from workbench.expr.kernels import nested, scaled, texts, times, urls

    if call.operation in ops.IDENTITIES and getattr(operands[1], "value", ...) is None:
        return Repeated(call.operation is operator.is_not, len(operands[0]))
    literal = list(operands)
    if (place := call.adapting_place) is not None:
        other, constant = operands[1 - place].row(0), call.operands[place]
        assert isinstance(constant, Constant)
        value = semantics.adapted(constant, type(other), getattr(other, "tzinfo", None))
        literal[place] = Repeated(value, len(operands[0]))
    for module in (texts, scaled, times, nested, urls):
        result: Batch | None = module.applied(call, literal)
        if result is not None:
            return result
    return None


def _is_plain(batch: Batch) -> bool:
    if isinstance(batch, Repeated):
        return type(batch.value) in ops.PLAIN or ops.is_pure(batch.value)
    if not isinstance(batch, Values) or (len(batch) and batch.all_of_type(type(batch.row(0)))):
        return not isinstance(batch, Values) or batch.kind in ops.PLAIN
    return ops.PLAIN.issuperset(map(type, batch.values))


def _mapped(call: Call, operands: Sequence[Batch]) -> Batch:
    if not all(map(_is_plain, operands)):
        raise TypeError("an operation on the user's own objects may have effects")
    count, operation = len(operands[0]), call.operation
    columns = [one.rows() for one in operands]
    if isinstance(operation, ops.Method) and not operation.options:
        kind = operands[0].kind if isinstance(operands[0], Values) else None
        kind = type(operands[0].value) if isinstance(operands[0], Repeated) else kind
        method: Any = getattr(kind, operation.name, None) if kind else None
        operation = method if hasattr(method, "__objclass__") else operation
    if not call.is_pythons:
        operation = call.definition
    try:
        if operation in ops.MEMBERSHIPS:  # the same, with no Python function in between
            found = np.frombuffer(bytes(map(operator.contains, *columns[::-1])), np.bool_)
            return Numbers(found == (operation is ops.is_in))
        results = list(map(operation, *columns))
    except Exception:
        if not call.lenient:
            raise
        results = list(map(call.definition, *columns))
    if len(results) != count:
        raise ValueError("map() took a StopIteration for the end")
    batch = Values(results)
    if batch.all_of_type(bool):
        return Numbers(np.frombuffer(bytes(results), np.bool_))
    return batch
