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
from functools import reduce
from pathlib import PurePosixPath
from typing import Any, TypeGuard
from urllib.parse import parse_qs, parse_qsl, unquote, unquote_plus, urlparse, urlsplit

import numpy as np

from workbench.batch import Batch, Numbers, Repeated, Values
from workbench.batch.compaction import compact, holds_ints, is_worthwhile, rejoined
from workbench.batch.gaps import Gapped, Sparse
from workbench.batch.keying import group
from workbench.batch.layouts import Entries, Mask
from workbench.batch.lazy import Described, Mixed, TextLines, Words
from workbench.batch.lists import Lists
from workbench.expr import operations as ops
from workbench.expr import semantics
from workbench.expr.functions import Constant
from workbench.expr.kernels import lists, numbers, objects, paths, tuples
from workbench.expr.kernels.operands import PARSERS, constants, holds_scalars, is_arrow, name_of
from workbench.expr.kernels.paths import members
from workbench.expr.kernels.searching import few_matching
from workbench.expr.kernels.spreading import distinct, expanded, has_mutable, interleaved, is_exact
from workbench.expr.syntax import reach
from workbench.expr.times import to_time, to_zone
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
_LEAST_SHARE = 32
_NO_GAPS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv)
"""What fails on `None`, whatever is beside it."""
_CUTTING = ("split", "rsplit", "partition", "rpartition")


def truth(batch: Batch) -> Mask:
    """`bool` of each value."""
    if isinstance(batch, Numbers):
        return batch.array.astype(np.bool_, copy=False)
    if isinstance(batch, Repeated):
        return np.full(len(batch), bool(batch.value))
    if is_arrow(batch):
        from workbench.batch.arrow import truth_of

        if (found := truth_of(batch)) is not None:
            return found
    if isinstance(batch, Lists):
        return batch.sizes() > 0
    if isinstance(batch, Gapped):
        mask = batch.mask.copy()
        mask[batch.mask] = truth(batch.present)
        return mask
    if (columns := Sparse.columns_of(batch)) is not None:
        masks = (
            column.present if isinstance(column, Entries) else True for column in columns.values()
        )
        return np.asarray(reduce(np.logical_or, masks, np.zeros(len(batch), np.bool_)))
    if isinstance(batch, Values) and batch.kind is bool:
        return np.frombuffer(bytes(batch.values), np.bool_)
    return np.frombuffer(bytes(map(operator.truth, batch.rows())), np.bool_)


def applied(call: Call, operands: Sequence[Batch]) -> Batch:
    """`call.definition` of each record's operands. Raises if that might have effects."""
    if Gapped in map(type, operands):
        operands = list(map(Gapped.unwrapped, operands))
    if (tested := _is_none(call, operands)) is not None:
        return tested
    if call.operation is ops.is_scalar and holds_scalars(operands[0]):
        return Repeated(True, len(operands[0]))
    if masks := [~one.mask for one in operands if isinstance(one, Gapped)]:
        is_alone = sum(not isinstance(one, Repeated) for one in operands) == 1
        return _around(np.logical_or.reduce(masks), call, operands, is_alone)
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
        return _by_zone(call, operands, times)
    if moved := _to_zones(call, operands):
        return moved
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


def _is_none(call: Call, operands: Sequence[Batch]) -> Batch | None:
    if call.operation not in ops.IDENTITIES or getattr(operands[1], "value", ...) is not None:
        return None
    values = operands[0]
    gaps = values.missing()
    if gaps is None:
        return Repeated(call.operation is operator.is_not, len(values))
    has_no_nan = isinstance(values, Gapped) or (is_arrow(values) and values.array.type != "double")
    if not call.lenient and not has_no_nan:  # to Python, NaN is not None
        return None
    return Numbers(gaps if call.operation is operator.is_ else ~gaps)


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


def _to_zones(call: Call, operands: Sequence[Batch]) -> Batch | None:
    """Each time in a zone of its own."""
    moves = call.operation is to_zone or name_of(call.operation) == "astimezone"
    if moves and len(operands) == 2 and is_arrow(operands[0]) and not constants(operands[1:]):
        if operands[1].missing() is not None:
            return None
        given = operands[1]
        if call.operation is not to_zone:  # equal zones may have different names
            given = Values(list(map(id, Values.of(given).values)))
        if (zones := group(given)[1]).count * _LEAST_SHARE <= len(given):
            times, names = operands
            shares = (
                [times.take(own), Repeated(names.row(own[0]), len(own))] for own in zones.members()
            )
            return rejoined(zones, [applied(call, share) for share in shares])
    return None


def _by_zone(call: Call, operands: Sequence[Batch], times: Batch) -> Batch:
    """For times of several zones: their instants where those decide, or else a zone at a time."""
    from workbench.batch.arrow.zones import Zoned

    assert isinstance(times, Zoned)
    compares = call.operation in (*ops.ORDERINGS, *ops.EQUALITIES, operator.sub)
    are_times = compares and all(one.zones() for one in operands)
    if (are_times or (call.operation is to_zone)) and times.ordinals() is not None:
        return applied(call, [times.instants if one is times else one for one in operands])
    owners = times.shares()
    parts = (applied(call, [one.take(own) for one in operands]) for own in owners.members())
    return rejoined(owners, list(parts))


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
    count, first = int(np.count_nonzero(gaps)), int(gaps.argmax())
    absent: Batch | None = None
    if alike or call.operation in (*ops.ORDERINGS, *_NO_GAPS):
        value = call.definition(*(one.row(first) for one in operands))
        if ops.is_immutable(value):
            absent = Repeated(value, count)
    if absent and 2 * count < len(gaps) and (whole := _over_gaps(gaps, call, operands, value)):
        return whole
    present = (
        applied(call, [one.keep(~gaps) for one in operands]) if count < len(gaps) else Values([])
    )
    return interleaved(
        gaps, absent or objects.mapped(call, [one.keep(gaps) for one in operands]), present
    )


def _over_gaps(gaps: Mask, call: Call, operands: Sequence[Batch], value: Any) -> Batch | None:
    """With a whole record in the place of each that has a null, which saves taking them apart."""
    from workbench.batch.arrow import as_arrow, from_arrow, masked

    def filled(one: Batch) -> Batch:
        if isinstance(one, Repeated) or (array := one.ordinals()) is None or array.itemsize == 1:
            return one
        array = np.where(gaps, array[gaps.argmin()], array)
        return one.like(array) if one.unit() else Numbers(array)

    if value not in (None, False) or any(isinstance(one, Values) for one in operands):
        return None
    whole = list(map(filled, operands))
    if any(
        new is old and not isinstance(old, Repeated)
        for new, old in zip(whole, operands, strict=True)
    ):
        return None
    result = applied(call, whole)
    if value is False and isinstance(result, Numbers) and result.array.dtype == np.bool_:
        return Numbers(result.array & ~gaps)
    if value is None and hasattr(result, "array") and result.ordinals() is not None:
        return from_arrow(masked(as_arrow(result), gaps))
    return interleaved(gaps, Repeated(value, int(np.count_nonzero(gaps))), result.keep(~gaps))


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
    if any(type(one) in (Lists, Described, Words) for one in operands) and (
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
