"""A column of text in Arrow's memory, turned into values."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.batch import Batch, Values
from workbench.batch.arrow import as_arrow, from_arrow, masked, strings, unpack, view
from workbench.batch.arrow.clocks import parsed_moments
from workbench.batch.layouts import Mask
from workbench.io.tables.readings import MARKERS, Reading
from workbench.io.tables.schema import Missing

_UNFIT = object()
_MOST_DAYS = 1 << 15
_FEW_MOMENTS = 400  # up to here it is cheaper to parse each distinct cell once


class Converted(NamedTuple):
    batch: Batch
    unfit: Mask | None = None
    """Which cells could not be read. They are `None` in the batch."""


def convert(cells: Any, reading: Reading, missing: Missing) -> Converted:
    """Read an array of strings, in which empty cells and those that `missing` spells are null."""
    if reading.type is str:
        return Converted(from_arrow(cells))
    if reading.type in (int, float):
        numbers = plain_numbers(cells, reading, missing)
        if numbers is not None:
            return Converted(from_arrow(numbers))
    is_many = reading.type is datetime and len(cells) > _FEW_MOMENTS
    if is_many and not any(_parsed(reading, missing)):
        moments = parsed_moments(cells, _cell_reader(reading, missing))
        if moments is not None:
            return Converted(moments)
    return _by_distinct_value(cells, reading, missing)


@lru_cache(maxsize=32)
def _cell_reader(reading: Reading, missing: Missing) -> Callable[[str | None], Any]:
    parse, covers = reading.parser(), missing.covers
    also_missing = _parsed(reading, missing)

    def value_of(cell: str | None) -> Any:
        if cell is None or covers(text := cell.strip()):
            return None
        try:
            value = parse(text)
        except ValueError:
            return _UNFIT
        return None if also_missing and value in also_missing else value

    is_dear = reading.type in (date, datetime)  # and the same days come again in each block
    return lru_cache(maxsize=_MOST_DAYS)(value_of) if is_dear else value_of


def _by_distinct_value(cells: Any, reading: Reading, missing: Missing) -> Converted:
    coded = pc.dictionary_encode(cells, null_encoding="encode")
    values = list(map(_cell_reader(reading, missing), coded.dictionary.to_pylist()))
    codes = view(coded.indices)
    unfit = np.array([value is _UNFIT for value in values], np.bool_)
    distinct = Values([None if value is _UNFIT else value for value in values])
    array = as_arrow(distinct)  # none holds integers past 64 bits, or times in several zones
    batch = (
        distinct.take(codes.astype(np.intp))
        if array is None
        else from_arrow(array.take(coded.indices))
    )
    return Converted(batch, unfit[codes] if unfit.any() else None)


@lru_cache(maxsize=64)
def _parsed(reading: Reading, missing: Missing) -> frozenset[Any]:
    if reading.type not in (date, datetime):
        return missing.numbers if reading.type in (int, float) else frozenset()
    cells = strings(sorted(missing.texts))
    return frozenset(_by_distinct_value(cells, reading, Missing()).batch.rows() if cells else ())


@lru_cache(maxsize=1)
def _markers() -> Any:
    return strings(sorted(MARKERS))


def plain_numbers(cells: Any, reading: Reading, missing: Missing) -> Any:
    """The numbers by Arrow's parser, if that surely gives what the reading's own would."""
    if cells.null_count == len(cells):
        return None
    offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)
    text = np.frombuffer(cells.buffers()[2] or b"\0", np.uint8)
    if _may_have_codes(text, offsets):
        return None
    if reading.spelling == ",":
        if (text == ord(".")).any():
            return None
        pointed = pa.py_buffer(np.where(text == ord(","), np.uint8(ord(".")), text))
        buffers = [*cells.buffers()[:2], pointed]
        cells = pa.Array.from_buffers(pa.string(), len(cells), buffers, offset=cells.offset)
    kind = pa.int64() if reading.type is int else pa.float64()
    if text.max() > ord("9"):  # a cast is slow to fail, so likely markers go first
        cells = masked(cells, unpack(pc.is_in(cells, _markers())))
    try:
        numbers = cells.cast(kind)
    except pa.ArrowInvalid:
        return None
    values = view(numbers)
    if reading.type is float and not -(2**53) < values.min() <= values.max() < 2**53:
        return None
    if missing.numbers:
        if max(map(abs, missing.numbers)) >= 2**53:
            return None
        return masked(numbers, np.isin(values, list(missing.numbers)))
    return numbers


def _may_have_codes(text: Any, offsets: Any) -> bool:
    """Whether a cell starts like 007, 0x1F or +49, which Arrow takes for numbers."""
    firsts = text.take(offsets[:-1], mode="clip")
    if (firsts == ord("+")).any():
        return True
    zeros = np.flatnonzero(firsts == ord("0"))
    starts = offsets[zeros]
    starts = starts[offsets[zeros + 1] - starts > 1]
    return bool((text[starts + 1] >= ord("0")).any())


def unfit_values(cells: Any, unfit: Mask) -> list[str]:
    """Some of the cells that could not be read: enough to choose the next reading well."""
    texts = from_arrow(cells).take(np.flatnonzero(unfit)[:1000]).rows()
    return list(dict.fromkeys(texts))[:100]


def complaint(name: str, cell: str, reading: Reading) -> ValueError:
    return ValueError(
        f"{name} is {cell!r}, which cannot be read as {reading.type.__name__}; "
        "see types=, missing=, decimal= and day_first="
    )
