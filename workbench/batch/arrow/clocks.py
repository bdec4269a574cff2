"""Reading a column of times with any parser, which is asked only about each day.

With the clock set to 1:00, few texts differ. The rest of the clock is then added back.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from workbench.batch import Batch, Numbers, Repeated, Values
from workbench.batch.arrow.buffers import masked, nulls, string_array, string_parts, to_arrow, view
from workbench.batch.arrow.zones import Zoned, packed
from workbench.batch.compaction import rejoined
from workbench.batch.keying import group

Parser: TypeAlias = Callable[[str], Any]

_CLOCK = re.compile(rb"(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,6}))?)?")
_SECOND = 1_000_000
_HOUR = 3600 * _SECOND
_MOST_SHAPES = 32


def parsed_moments(texts: Any, parse: Parser) -> Batch | None:
    """`parse` of each string, if each gives a `datetime` or `None`. It must have no effects."""
    try:
        return _by_length(texts, parse)
    except Exception:  # the caller finds the text at fault
        return None


def _by_length(texts: Any, parse: Parser) -> Batch:
    lengths = np.diff(string_parts(texts)[0]).astype(np.int64)
    if (gaps := nulls(texts)) is not None:
        lengths[gaps] = -1
    return _by_shape(texts, lengths, partial(_of_one_length, parse=parse))


def _by_shape(texts: Any, shapes: Any, read: Callable[[Any], Batch]) -> Batch:
    groups = group(Numbers(shapes))[1]
    if not 0 < groups.count <= _MOST_SHAPES:
        raise ValueError("too many shapes")
    if groups.count == 1:
        return read(texts)
    return rejoined(groups, [read(texts.take(to_arrow(own))) for own in groups.members()])


def _of_one_length(texts: Any, parse: Parser) -> Batch:
    if texts.null_count:
        return Repeated(None, len(texts))
    offsets, data = string_parts(texts)
    cells = np.frombuffer(data, np.uint8, offsets[-1]).reshape(len(texts), offsets[1]).copy()
    clock, first, trial, span = np.zeros(len(texts), np.int64), cells[0].tobytes(), b"", 0
    if match := _CLOCK.search(first):
        # Without padding, 12/5 9:05 is as long as 1/5 10:05.
        before, hour = (cells[:, match.start() + at] - np.uint8(ord("0")) < 10 for at in (-1, 0))
        fits = hour & (cells[:, match.end(1)] == ord(":"))
        if not (fits := fits & ~before if match.start() else fits).all():
            return _by_shape(texts, fits, partial(_of_one_length, parse=parse))
        clock, trial, span = _clocks_taken_out(cells, match, parse)
    days = string_array(offsets, cells.tobytes()).dictionary_encode()
    distinct, codes = days.dictionary.view(pa.binary()).to_pylist(), view(days.indices)
    start = match.start() if match else 0
    starts = Values([_day_start(parse, text, start, trial, span) for text in distinct])
    if match and (unread := starts.missing()) is not None:  # no clock can be added to those
        return _by_length(masked(texts, unread.take(codes)), parse)
    moments = (packed(starts) or starts).take(codes)
    if not match:
        return moments
    if isinstance(moments, Zoned):
        return replace(moments, instants=_later(moments.instants, clock))
    return _later(moments, clock)


def _later(moments: Batch, micros: Any) -> Batch:
    if (ordinals := moments.ordinals()) is None:
        raise ValueError("no array holds them")
    return moments.like(ordinals + micros)


def _clocks_taken_out(cells: Any, match: re.Match[bytes], parse: Parser) -> tuple[Any, bytes, int]:
    """Sets each clock to 1:00. Gives how much later it was, and a trial clock with its distance."""
    digits, width = len(match[4] or b""), len(match[1])
    hours = _taken_out(cells[:, slice(*match.span(1))], 24)
    cells[:, match.end(1) - 1] = ord("1")
    text, late = cells[0].tobytes(), 12 if width == 2 else 9
    trial = bytearray(b"%d" % late + text[match.end(1) : match.end()])
    noon = _spliced(text, match.start(), bytes(trial))
    clock, span = (hours - 1) * _HOUR, (late - 1) * _HOUR
    if parse(noon.decode()) < parse(text.decode()):  # 12 PM comes before 1 PM
        if not 1 <= hours.min() <= hours.max() <= 12:
            raise ValueError("past the end of a clock")
        clock, span = (hours % 12 - 1) * _HOUR, -_HOUR
    elif width == 1 and not hours.all():  # only a clock of 24 hours has 0:30
        trial[0], span = ord("0"), -_HOUR
    fraction = 10 ** (6 - digits), 10**digits, 10**digits - 1
    for number, (unit, limit, last) in enumerate(
        ((60 * _SECOND, 60, 59), (_SECOND, 60, 58), fraction), 2
    ):
        if match[number]:
            start, stop = match.span(number)
            clock += unit * _taken_out(cells[:, start:stop], limit)
            trial[start - match.start() : stop - match.start()] = b"%d" % last
            span += unit * last
    return clock, bytes(trial), span


def _spliced(text: bytes, start: int, part: bytes) -> bytes:
    return text[:start] + part + text[start + len(part) :]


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
def _day_start(parse: Parser, text: bytes, start: int, trial: bytes, span: int) -> Any:
    """`parse` of the text, once a `trial` clock has shown that `parse` reads the digits as one."""
    first = parse(text.decode())
    last = parse(_spliced(text, start, trial).decode())
    if first is None and last is None:
        return None
    if type(first) is not datetime or last - first != timedelta(microseconds=span):
        raise ValueError("no clock")
    if last.utcoffset() != first.utcoffset():
        raise ValueError("the digits are those of a zone")
    return first
