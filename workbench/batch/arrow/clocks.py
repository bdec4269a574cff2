"""Reading a column of times with any parser, which is asked only about each day.

With the digits of the clock set to zero, few texts differ. The clock is then added back.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from workbench.batch import Batch, Numbers, Repeated, Values, concat
from workbench.batch.arrow.buffers import nulls, string_array, string_parts, to_arrow, view, wrap
from workbench.batch.arrow.column import as_arrow, from_arrow
from workbench.batch.keying import group

Parser: TypeAlias = Callable[[str], Any]

_CLOCK = re.compile(rb"(?<!\d)(\d\d):(\d\d)(?::(\d\d)(?:[.,](\d{1,6}))?)?")
_PARTS = ((3_600_000_000, 24, 23), (60_000_000, 60, 59), (1_000_000, 60, 58))
"""For hours, minutes and seconds: the microseconds in one, their limit, and a late value to try."""
_MOST_LENGTHS = 12


def parsed_moments(texts: Any, parse: Parser) -> Batch | None:
    """`parse` of each string, if each gives a `datetime` or `None`. It must have no effects."""
    lengths = np.diff(string_parts(texts)[0]).astype(np.int64)
    if (gaps := nulls(texts)) is not None:
        lengths[gaps] = -1
    groups = group(Numbers(lengths))[1]
    if not 0 < groups.count <= _MOST_LENGTHS:
        return None
    shares = (to_arrow(groups.order[start:stop]) for start, stop in pairwise(groups.bounds))
    try:
        if groups.count == 1:
            return _of_one_length(texts, parse)
        parts = [_of_one_length(texts.take(share), parse) for share in shares]
    except Exception:  # the caller finds the text at fault
        return None
    places = np.empty(len(texts), np.intp)
    places[groups.order] = np.arange(len(texts))
    return concat(parts).take(places)


def _of_one_length(texts: Any, parse: Parser) -> Batch:
    if texts.null_count:
        return Repeated(None, len(texts))
    offsets, data = string_parts(texts)
    cells = np.frombuffer(data, np.uint8, offsets[-1]).reshape(len(texts), offsets[1]).copy()
    clock, start, trial, span = np.zeros(len(texts), np.int64), 0, bytearray(), 0
    if match := _CLOCK.search(cells[0].tobytes()):
        digits, start, trial = len(match[4] or b""), match.start(), bytearray(match[0])
        fraction = 10 ** (6 - digits), 10**digits, 10**digits - 1
        for number, (unit, limit, late) in enumerate((*_PARTS, fraction), 1):
            if match[number]:
                first, last = match.span(number)
                clock += unit * _taken_out(cells[:, first:last], limit)
                trial[first - start : last - start], span = b"%d" % late, span + unit * late
    days = string_array(offsets, cells.tobytes()).dictionary_encode()
    texts, codes = days.dictionary.view(pa.binary()).to_pylist(), view(days.indices)
    starts = Values([_midnight(parse, text, start, bytes(trial), span) for text in texts])
    array = as_arrow(starts)
    if not match:
        return (starts if array is None else from_arrow(array)).take(codes)
    if array is not None:
        return from_arrow(wrap(view(array).take(codes) + clock, array.type))
    spans = clock.view("timedelta64[us]").tolist()  # no one array holds several zones
    return Values(list(map(operator.add, starts.take(codes).rows(), spans)), datetime)


def _taken_out(cells: Any, limit: int) -> Any:
    """The number that each row of digits spells. They are left as zeros."""
    numbers = np.zeros(len(cells), np.int64)
    for column in cells.T:
        if (digits := column - np.uint8(ord("0"))).max() > 9:
            raise ValueError("no digit")
        numbers = 10 * numbers + digits
        column[:] = ord("0")
    if numbers.max() >= limit:
        raise ValueError("past the end of a clock")
    return numbers


@lru_cache(maxsize=1 << 15)
def _midnight(parse: Parser, text: bytes, start: int, trial: bytes, span: int) -> Any:
    """The day's start, once a `trial` clock has shown that `parse` reads the digits as one."""
    first = parse(text.decode())
    last = parse((text[:start] + trial + text[start + len(trial) :]).decode())
    if first is None and not trial:
        return None
    if type(first) is not datetime or last - first != timedelta(microseconds=span):
        raise ValueError("no clock")
    if last.utcoffset() != first.utcoffset():
        raise ValueError("the digits are those of a zone")
    return first
