"""Proving from a row group's least and greatest values that no row in it passes a condition."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from workbench.io.files import File
from workbench.io.parquet.footer import footer, leaves, parsed
from workbench.io.parquet.values import EPOCH, PER_SECOND
from workbench.plan.source import Condition

_TIME_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


class Bounds(NamedTuple):
    """No value is outside them, though neither need be a value. Both `None`: all are missing."""

    low: Any
    high: Any


def may_pass(bounds: Bounds | None, condition: Condition) -> bool:
    if bounds is None:
        return True
    low, high = bounds
    if low is None:
        return False
    values = condition.value if condition.test == "in" else (condition.value,)
    try:
        return any(_may_pass(low, high, condition.test, value) for value in values)
    except (TypeError, ValueError, ArithmeticError):  # the filter will say what is wrong
        return True


def _may_pass(low: Any, high: Any, test: str, value: Any) -> bool:
    if isinstance(low, _Utf8):
        value = str.encode(value)  # UTF-8 sorts as text does
    if {Decimal, float} <= {type(low), type(value)}:  # an expression does not compare them exactly
        return True
    if test == "in":
        return bool(low <= value <= high)
    if test in ("<", "<="):
        return bool(low < value if test == "<" else low <= value)
    return bool(high > value if test == ">" else high >= value)


class _Utf8(bytes):
    """A bound on text, which may have been cut in the middle of a character."""


@lru_cache(maxsize=1 << 14)
def group_bounds(file: File, name: str) -> Sequence[Bounds | None]:
    """The bounds of a stored column in each row group, where the file gives sound ones."""
    column = footer(file).columns[name]
    if column.kind not in (int, float, Decimal, str, bool, date, datetime):
        return [None] * len(footer(file).groups)
    schema, metadata = parsed(file)
    kind = schema.field(column.stored).type
    (leaf,) = leaves(schema, {})[str(column.stored)]
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [_bounds(group.column(leaf), column.kind, kind) for group in groups]


def _bounds(chunk: Any, python: type, kind: Any) -> Bounds | None:
    statistics = chunk.statistics
    if statistics is None or chunk.physical_type == "INT96" or kind == pa.float16():
        return None
    if not statistics.has_min_max:
        all_null = statistics.has_null_count and statistics.null_count == chunk.num_values
        return Bounds(None, None) if all_null else None
    if python is str:  # a writer may cut a long text short, and not round the greatest up
        return Bounds(_Utf8(statistics.min_raw), statistics.max_raw + b"\xff")
    try:
        if python is datetime:
            return _moments(statistics, zoned=kind.tz is not None)
        low, high = statistics.min, statistics.max
    except (OverflowError, ValueError, KeyError):
        return None
    is_sound = type(low) is python and low <= high  # which fails for NaN
    return Bounds(low, high) if is_sound else None


def _moments(statistics: Any, zoned: bool) -> Bounds:
    """From the stored integers, since pyarrow's own conversion imports pandas."""
    per_second = PER_SECOND[_TIME_UNITS[json.loads(statistics.logical_type.to_json())["timeUnit"]]]
    epoch = EPOCH.replace(tzinfo=UTC if zoned else None)
    low = statistics.min_raw * 10**6 // per_second
    high = -(-statistics.max_raw * 10**6 // per_second)
    return Bounds(epoch + timedelta(microseconds=low), epoch + timedelta(microseconds=high))
