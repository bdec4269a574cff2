"""Query strings: `unquote`, `parse_qsl` and `parse_qs`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from string import hexdigits
from typing import Any
from urllib.parse import parse_qs, parse_qsl, unquote, unquote_plus

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.batch import Batch, Tuples, Values
from workbench.batch.arrow import (
    ArrowValues,
    as_arrow,
    decoded,
    from_arrow,
    scalar,
    strings,
    to_arrow,
    unpack,
    view,
)
from workbench.batch.arrow.buffers import list_parts, string_array, string_parts
from workbench.batch.layouts import Entries
from workbench.batch.lazy import Described
from workbench.batch.lists import Lists
from workbench.expr.kernels.dicts import collated
from workbench.expr.kernels.searching import containing
from workbench.expr.tree import Call

_DIGITS = np.array([int(c, 16) if c in hexdigits else 255 for c in map(chr, range(256))], np.uint8)


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    operation, first = call.operation, operands[0]
    if len(operands) > 1:
        return None
    if isinstance(first, ArrowValues) and first.array.type == pa.string():
        options = operation.keywords if isinstance(operation, partial) else {}
        parse, blanks = getattr(operation, "func", operation), options.get("keep_blank_values")
        if parse is parse_qs and options.keys() <= {"keep_blank_values"}:
            find, items = partial(_all_values, bool(blanks)), partial(_items, bool(blanks))
            return Described(first, operation, find=find, items=items)
        if parse is parse_qsl and options.keys() <= {"keep_blank_values"}:
            return _pairs(first, bool(blanks))
        if operation in (unquote, unquote_plus):
            texts = unquoted(first.array, plus=operation is unquote_plus)
            return None if texts is None else from_arrow(texts)
    return None


def _all_values(blanks: bool, queries: Batch, name: str) -> Entries | None:
    if (pairs := _pairs(queries, blanks, name)) is None:
        return None
    values, present = Lists(Tuples.parts_of(pairs.items, 2)[1], pairs.bounds), pairs.sizes() > 0
    return Entries(present, values.keep(present))


def _items(blanks: bool, queries: Batch) -> Lists | None:
    return (pairs := _pairs(queries, blanks)) and collated(pairs)


def _pairs(queries: Batch, blanks: bool, name: str | None = None) -> Lists | None:
    """`parse_qsl` of each query; or only its pairs that have this `name`."""
    offsets, pairs = list_parts(pc.split_pattern(decoded(as_arrow(queries)), "&"))
    ends, data = string_parts(pairs)
    is_chosen = np.diff(ends) > 0
    if name is not None:
        is_coded = containing(data, ends[1:], "%") | containing(data, ends[1:], "+")
        is_chosen &= is_coded | unpack(pc.starts_with(pairs, name))
    if not len(chosen := np.flatnonzero(is_chosen)):
        return Lists(Values([]), np.zeros_like(offsets, np.intp))
    starts, halves = list_parts(pc.split_pattern(pairs.take(to_arrow(chosen)), "=", max_splits=1))
    if (halves := unquoted(halves, plus=True)) is None:
        return None
    firsts, halves = starts[:-1], pa.concat_arrays([halves, strings([""])])
    lasts = np.where(np.diff(starts) == 2, firsts + 1, starts[-1])
    stays = (view(pc.binary_length(halves)).take(lasts) > 0) | blanks
    if name is not None:
        stays &= unpack(pc.equal(halves.take(to_arrow(firsts)), scalar(name)))
    found = (from_arrow(halves.take(to_arrow(places[stays]))) for places in (firsts, lasts))
    return Lists(Tuples(*found), np.searchsorted(chosen[stays], offsets))


def unquoted(texts: Any, plus: bool) -> Any:
    """`unquote`, or with `plus` `unquote_plus`, of each string; `None` if one is not UTF-8 then."""
    offsets, data = string_parts(texts)
    codes = np.frombuffer(data, np.uint8, offsets[-1]).copy()
    if plus:
        codes[codes == ord("+")] = ord(" ")
    marks = np.flatnonzero(codes == ord("%"))
    marks = marks[
        marks + 2 < offsets.take(np.searchsorted(offsets, marks.astype(np.int32), "right"))
    ]
    high, low = _DIGITS.take(codes.take(marks + 1)), _DIGITS.take(codes.take(marks + 2))
    is_escape = (high | low) < 16
    marks = marks[is_escape]
    codes[marks] = (16 * high + low)[is_escape]
    stays = np.ones(len(codes), np.bool_)
    stays[marks + 1] = stays[marks + 2] = False
    offsets = offsets - 2 * np.searchsorted(marks, offsets)
    result = string_array(offsets.astype(np.int32), codes[stays].tobytes())
    try:
        result.validate(full=True)
    except pa.ArrowInvalid:
        return None
    return result
