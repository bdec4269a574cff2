"""Texts. Arrow and Python agree on Unicode's order, but not always on case."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.batch import Batch, Numbers, Repeated, Tuples
from workbench.batch.arrow import (
    ArrowValues,
    as_arrow,
    decoded,
    from_arrow,
    nulls,
    scalar,
    split_at_spaces,
    strings,
    unpack,
    view,
    wrap,
)
from workbench.batch.arrow.buffers import list_parts, string_parts
from workbench.batch.compaction import holds_ints
from workbench.batch.layouts import Mask
from workbench.expr import operations as ops
from workbench.expr.kernels.characters import CASES, in_case
from workbench.expr.kernels.lists import as_lists
from workbench.expr.kernels.operands import constants, name_of
from workbench.expr.kernels.searching import containing, substituted
from workbench.expr.tree import Call

ARROW_COMPARISONS = {
    operator.eq: pc.equal,
    operator.ne: pc.not_equal,
    operator.lt: pc.less,
    operator.le: pc.less_equal,
    operator.gt: pc.greater,
    operator.ge: pc.greater_equal,
}
_ENDS = {"startswith": pc.starts_with, "endswith": pc.ends_with}
_TRIMS = {"strip": pc.utf8_trim, "lstrip": pc.utf8_ltrim, "rstrip": pc.utf8_rtrim}
_FOR_ASCII = {
    "lower": pc.ascii_lower,
    "casefold": pc.ascii_lower,
    "upper": pc.ascii_upper,
    "isdigit": pc.ascii_is_decimal,
    "isalpha": pc.ascii_is_alpha,
}
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))


def _texts(batch: Batch) -> Any:
    """An array of strings, or one string for a kernel."""
    if isinstance(batch, Repeated):
        return scalar(batch.value) if type(batch.value) is str else None
    is_text = isinstance(batch, ArrowValues) and batch.array.type == pa.string()
    return getattr(batch, "array", None) if is_text else None


def _is_ascii(array: Any) -> bool:
    offsets, data = string_parts(array)
    return bool(np.frombuffer(data, np.uint8, int(offsets[-1])).max(initial=0) < 128)


def _holds_only(array: Any, characters: bytes) -> bool:
    offsets, data = string_parts(array)
    return not bytes(data)[: offsets[-1]].translate(None, characters)


def unlike_numbers(array: Any, characters: bytes) -> Mask:
    """Which texts have a character that is not among these, or do not end with a digit."""
    offsets, data = string_parts(array)
    text = bytes(data)[: offsets[-1]] + b"0"
    is_other = np.frombuffer(text.translate(bytes(c not in characters for c in range(256))), bool)
    lasts = np.frombuffer(text, np.uint8).take(offsets[1:] - 1)
    odd: Mask = (lasts - np.uint8(ord("0")) > 9) | (offsets[1:] == offsets[:-1])
    odd[np.searchsorted(offsets, np.flatnonzero(is_other), side="right") - 1] = True
    return odd if (gaps := nulls(array)) is None else odd & ~gaps


def _printed(batch: Batch) -> Any:
    """`str` of each text or int."""
    return (
        as_arrow(batch).cast(pa.string())
        if holds_ints(batch) and isinstance(batch, Numbers)
        else _texts(batch)
    )


def _formatted(template: str, values: Sequence[Batch]) -> Batch | None:
    """An f-string of texts and ints that has no formats."""
    between, parts = template.split("{:}"), list(map(_printed, values))
    if (
        len(between) != len(parts) + 1
        or {"{", "}"} & set("".join(between))
        or any(one is None for one in parts)
    ):
        return None
    pieces = chain.from_iterable(zip(map(scalar, between), [*parts, scalar("")], strict=True))
    return from_arrow(pc.binary_join_element_wise(*pieces))


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    operation, arrays = call.operation, list(map(_texts, operands))
    if len(arrays) == 2 and arrays[0] is not None and arrays[1] is not None:
        if operation in ARROW_COMPARISONS:
            return from_arrow(ARROW_COMPARISONS[operation](*arrays))
        if operation is operator.add:
            return from_arrow(pc.binary_join_element_wise(*arrays, scalar("")))
        if operation in ops.MEMBERSHIPS and isinstance(operands[0], Repeated):
            offsets, data = string_parts(arrays[1])
            return _flags(operation, containing(data, offsets[1:], operands[0].value))
    if name_of(operation) == "join" and len(arrays) == 2 and isinstance(arrays[0], pa.Scalar):
        lists: Any = as_arrow(operands[1]) if as_lists(operands[1]) else None
        if getattr(lists, "type", None) == pa.list_(pa.string()) and not lists.values.null_count:
            return from_arrow(pc.binary_join(lists, arrays[0]))
    if (
        name_of(operation) == "format"
        and isinstance(operands[0], Repeated)
        and arrays[0] is not None
    ):
        return _formatted(operands[0].value, operands[1:])
    if (replaced := substituted(operation, operands)) is not None:
        return from_arrow(replaced)
    rest = constants(operands[1:])
    if not isinstance(arrays[0], pa.Array) or rest is None:
        return None
    if operation in ops.MEMBERSHIPS and type(rest[0]) in ops.CONTAINERS:
        if len(rest[0]) > len(arrays[0]) or not ops.SCALARS.issuperset(map(type, rest[0])):
            return None
        members = [one for one in rest[0] if type(one) is str]
        return _flags(operation, unpack(pc.is_in(arrays[0], strings(members))))
    if (
        name_of(operation) in ("partition", "rpartition")
        and [*map(type, rest)] == [str]
        and rest[0]
    ):
        return _partitioned(arrays[0], rest[0], name_of(operation) == "rpartition")
    result = _function(operation, arrays[0], rest)
    if result is None and (name := name_of(operation)):
        result = _method(name, arrays[0], rest)
    return None if result is None else from_arrow(result)


def pieces_of(array: Any, separator: str | None, count: int) -> list[Batch] | None:
    """Each of the first `count` pieces of the texts, null where one lacks it; for 0, lists."""
    if (array := decoded(array)).type != pa.string() or (count and not separator):
        return None
    if not count:
        lists = _method("split", array, (separator,) if separator else ())
        return None if lists is None else [from_arrow(lists)]
    offsets, pieces = list_parts(pc.split_pattern(array, separator, max_splits=count - 1))
    places = (offsets[:-1] + index for index in range(count))
    return [from_arrow(pieces.take(wrap(own, pa.int32(), own >= offsets[1:]))) for own in places]


def _partitioned(array: Any, separator: str, reverse: bool) -> Batch:
    offsets, pieces = list_parts(pc.split_pattern(array, separator, max_splits=1, reverse=reverse))
    found, blank = np.diff(offsets) > 1, len(pieces)
    pieces = from_arrow(pa.concat_arrays([pieces, strings(["", separator])]))
    first, last = offsets[:-1].astype(np.intp), offsets[1:].astype(np.intp) - 1
    ends = (
        (np.where(found, first, blank), last) if reverse else (first, np.where(found, last, blank))
    )
    return Tuples(pieces.take(ends[0]), pieces.take(blank + found), pieces.take(ends[1]))


def _flags(operation: ops.Operation, found: Any) -> Batch:
    return Numbers(found if operation is ops.is_in else ~found)


def _function(operation: ops.Operation, array: Any, rest: tuple[Any, ...]) -> Any:
    if not rest and operation is len:
        return pc.utf8_length(array)
    if not rest and operation is str:
        return array
    if not rest and operation is int:
        digits = unpack(pc.ascii_is_decimal(array)) & (view(pc.binary_length(array)) < 19)
        return array.cast(pa.int64()) if digits.all() else None
    if not rest and operation is float and _holds_only(array, b"0123456789.-"):
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.float64())
    if operation is operator.getitem and type(index := rest[0]) is int and abs(index) < 1 << 30:
        found = _function(operation, array, (slice(index, index + 1 or None),))
        return found if found is not None and view(pc.binary_length(found)).all() else None
    if operation is operator.getitem and type(cut := rest[0]) is slice and cut.step is None:
        start, stop = cut.start or 0, (1 << 31) if cut.stop is None else cut.stop
        if type(start) is int and type(stop) is int and max(abs(start), abs(stop)) <= 1 << 31:
            if _is_ascii(array):
                return pc.binary_slice(array.view(pa.binary()), start, stop).view(pa.string())
            return pc.utf8_slice_codeunits(array, start, stop) if min(start, stop) >= 0 else None
    return None


def _method(name: str, array: Any, rest: tuple[Any, ...]) -> Any:
    if name in _ENDS and len(rest) == 1:
        ends = rest[0] if type(rest[0]) is tuple else rest
        if ends and all(type(end) is str for end in ends):
            return wrap(
                np.logical_or.reduce([unpack(_ENDS[name](array, e)) for e in ends]), pa.bool_()
            )
    match name, rest:
        case _, () if name in _FOR_ASCII and _is_ascii(array):
            return _FOR_ASCII[name](array)
        case _, () if name in CASES:
            return in_case(name, array)
        case _, () if name in _TRIMS:
            return _TRIMS[name](array, _SPACES)
        case _, (str(characters),) if name in _TRIMS:
            return _TRIMS[name](array, characters)
        case "replace", (str(old), str(new)) if old:
            return pc.replace_substring(array, old, new)
        case "removeprefix" | "removesuffix", (str(end),) if end:
            is_prefix, size = name == "removeprefix", len(end.encode())
            has = (pc.starts_with if is_prefix else pc.ends_with)(array, end)
            cut = pc.binary_slice(
                array.view(pa.binary()), *((size, 1 << 31) if is_prefix else (0, -size))
            )
            return pc.if_else(has, cut, array.view(pa.binary())).view(pa.string())
        case "split", ():
            return split_at_spaces(array)
        case "find", (str(part),) if part:
            return pc.find_substring(array, part) if _is_ascii(array) else None
        case "count", (str(part),) if part:
            return pc.count_substring(array, part)
        case "split", (str(separator),) if separator:
            return pc.split_pattern(array, separator)
        case "split" | "rsplit", (str(separator), int(most)) if separator and most >= 0:
            return pc.split_pattern(array, separator, max_splits=most, reverse=name == "rsplit")
    return None
