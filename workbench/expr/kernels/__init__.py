"""One operation on whole columns.

A kernel answers only where its result is the definition's, and otherwise gives `None`. It never
sees a null or a dictionary: those are taken apart here. With no kernel, the definition is mapped
over the values, or over the distinct ones if they repeat.
"""

from __future__ import annotations

import json
import operator
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from typing import Any, TypeGuard
from urllib.parse import parse_qs, parse_qsl, unquote, unquote_plus, urlparse, urlsplit

import numpy as np

from workbench.batch import Batch, Repeated, Values
from workbench.batch.compaction import compact, holds_ints, is_worthwhile
from workbench.batch.gaps import Gapped
from workbench.batch.lazy import Described, Mixed, TextLines, Uneven, Words
from workbench.batch.lists import Lists
from workbench.expr import operations as ops
from workbench.expr import semantics
from workbench.expr.functions import Constant
from workbench.expr.kernels import lists, numbers, objects, paths, tuples
from workbench.expr.kernels.nulls import around, none_test
from workbench.expr.kernels.operands import PARSERS, constants, holds_scalars, is_arrow, name_of
from workbench.expr.kernels.paths import members
from workbench.expr.kernels.searching import few_matching
from workbench.expr.kernels.spreading import distinct, expanded, has_mutable, interleaved, is_exact
from workbench.expr.kernels.truths import truth
from workbench.expr.kernels.zones import by_zone, to_zones
from workbench.expr.syntax import reach
from workbench.expr.times import to_time
from workbench.expr.tree import Call, is_condition

__all__ = ["applied", "interleaved", "is_arrow", "members", "truth"]


_URL_PARSERS = (urlparse, urlsplit, parse_qs, parse_qsl, unquote, unquote_plus)
_MAKERS = (
    *(*PARSERS, *_URL_PARSERS, PurePosixPath, posixpath.splitext),
    *(datetime.fromtimestamp, datetime.utcfromtimestamp, timedelta),
)
"""What is worth packing its operands for."""
_DEARER = 4
"""They cost so much more than other calls that fewer records are worth it."""
_CUTTING = ("split", "rsplit", "partition", "rpartition")


def applied(call: Call, operands: Sequence[Batch]) -> Batch:
    """`call.definition` of each record's operands. Raises if that might have effects."""
    if Gapped in map(type, operands):
        operands = list(map(Gapped.unwrapped, operands))
    if (tested := none_test(call, operands)) is not None:
        return tested
    if call.operation is ops.is_scalar and holds_scalars(operands[0]):
        return Repeated(True, len(operands[0]))
    if masks := [~one.mask for one in operands if isinstance(one, Gapped)]:
        is_alone = sum(not isinstance(one, Repeated) for one in operands) == 1
        return around(np.logical_or.reduce(masks), call, operands, is_alone)
    if (part := paths.part(call, operands)) is not None:
        return part
    if call.operation is reach and (found := members(operands[0], operands[1].row(0))):
        return found
    if len(operands[0]) > 1 and constants(operands) is not None:
        value = objects.mapped(call, [one.slice(0, 1) for one in operands]).row(0)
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
    if times := next((one for one in operands if len(one.zones()) > 1), None):
        return by_zone(call, operands, times)
    if moved := to_zones(call, operands):
        return moved
    if not any(map(is_arrow, operands)):
        return _of_objects(call, operands) or _without_kernel(call, operands)
    from workbench.batch import arrow

    varying = [one for one in operands if not isinstance(one, Repeated)]
    gaps = [
        mask for one in varying if is_arrow(one) and (mask := arrow.nulls(one.array)) is not None
    ]
    if gaps:
        return around(np.logical_or.reduce(gaps), call, operands, len(varying) == 1)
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
    if split := objects.split(call, operands):
        return split
    if (found_any := few_matching(call.operation, operands)) is not None:
        finds = objects.mapped(call, [one.keep(found_any) for one in operands])
        return interleaved(found_any, finds, lists.listed([], len(found_any) - len(finds)))
    if call.operation is json.loads and len(operands) == 1:
        from workbench.expr.kernels.documents import loaded

        if documents := loaded(operands[0]):
            return documents
    varying = [one for one in operands if not isinstance(one, Repeated)]
    if all(map(is_exact, varying)) and (found := distinct(varying)):
        once = [one.take(found.firsts) for one in operands]
        if results := _by_distinct(call, once, found.codes):
            return results
    return objects.mapped(call, operands)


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


def _by_distinct(call: Call, once: Sequence[Batch], codes: Any) -> Batch | None:
    """The results for distinct operands, spread over the records that have them."""
    try:
        results = applied(call, once)
    except Exception:  # perhaps on a value that no record has any more
        return None
    return None if has_mutable(results) else expanded(results, codes)


def _of_objects(call: Call, operands: Sequence[Batch]) -> Batch | None:
    first = operands[0]
    if result := objects.applied(call, operands):
        return result
    if any(type(one) in (Lists, Described, Words, Uneven) for one in operands) and (
        result := _of_arrays(call, operands)
    ):
        return result
    function = getattr(call.operation, "func", call.operation)  # with options it is a partial
    cuts = name_of(call.operation) in _CUTTING and len(operands) > 1
    tests_lines = isinstance(first, TextLines) and is_condition(call)  # which pack by one copy
    if (cuts or tests_lines or function in _MAKERS) and is_worthwhile(_DEARER * len(first)):
        if is_arrow(packed := compact(first, _DEARER * len(first))):
            return applied(call, [packed, *operands[1:]])
        if not isinstance(packed, Values) and (made := _of_arrays(call, [packed, *operands[1:]])):
            return made
    if call.operation is to_time and len(operands) == 1:
        with suppress(TypeError, ValueError):
            return Values(list(map(datetime.fromisoformat, first.rows())), datetime)
    return numbers.applied(call.operation, operands) or tuples.applied(call, operands)


def _of_arrays(call: Call, operands: Sequence[Batch]) -> Batch | None:
    from workbench.expr.kernels import dicts, file_names, queries, scaled, texts, times, urls

    literal = list(operands)
    if (place := call.adapting_place) is not None:
        other, constant = operands[1 - place].row(0), call.operands[place]
        assert isinstance(constant, Constant)
        value = semantics.adapted(constant, type(other), getattr(other, "tzinfo", None))
        literal[place] = Repeated(value, len(operands[0]))
    for module in (texts, scaled, times, lists, dicts, urls, queries, file_names):
        result: Batch | None = module.applied(call, literal)
        if result is not None:
            return result
    return None
