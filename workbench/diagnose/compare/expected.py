"""Comparing an answer with the analyst's own result, from plain Python or pandas.

Values count here, not their types: 3 is 3.0, a list is the tuple of its items, NaN is `None`.
"""

from __future__ import annotations

import dataclasses
import datetime
import numbers
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from workbench import single
from workbench.core.missing import is_missing
from workbench.core.ordering import sort_key
from workbench.core.records import as_dict
from workbench.diagnose.compare.isolation import alone, copies, fresh
from workbench.diagnose.compare.sameness import Difference, Grade, as_multisets, as_sequences
from workbench.plan import nodes
from workbench.plan.nodes import Node
from workbench.plan.settling import fitted

_LARGEST_EXACT_FLOAT = 2**53


class Reading(NamedTuple):
    """One way to take the expected result as records."""

    records: list[Any]
    ordered: bool


def plain(value: Any) -> Any:
    """`value` without the differences between Python's, numpy's and pandas' types."""
    if type(value) in (str, int, type(None)):
        return value
    pandas = sys.modules.get("pandas")
    if is_missing(value):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist())
    if isinstance(value, numbers.Real | Decimal):
        return int(value) if isinstance(value, int) else float(value)
    if pandas and isinstance(value, pandas.Timestamp):
        return value.to_pydatetime(warn=False)
    if pandas and isinstance(value, pandas.Timedelta):
        return value.to_pytimedelta()
    if type(value) is datetime.date:
        return datetime.datetime.combine(value, datetime.time())
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    if isinstance(value, Set):
        return frozenset(map(plain, value))
    if isinstance(value, Mapping) or dataclasses.is_dataclass(value):
        return {plain(name): plain(part) for name, part in as_dict(value).items()}
    return value


def _numbers_as(value: Any, kind: type) -> Any:
    if type(value) is tuple:
        return tuple([_numbers_as(part, kind) for part in value])
    if type(value) is dict:
        return {_numbers_as(name, int): _numbers_as(part, kind) for name, part in value.items()}
    if type(value) is frozenset:
        return frozenset(_numbers_as(part, int) for part in value)
    if type(value) in (int, float) and abs(value) <= _LARGEST_EXACT_FLOAT and value == int(value):
        # Whole numbers become floats only where an error of one is more than rounding.
        return (
            int(value)
            if kind is int or (type(value) is int and abs(value) >= 1e9)
            else float(value)
        )
    return value


def difference(answer: list[Any], expected: list[Any], ordered: bool = False) -> Difference:
    """How they differ, with the records as they were given."""
    compare = as_sequences if ordered else as_multisets
    sides = [list(map(plain, records)) for records in (answer, expected)]
    tried = []
    for kind in (int, float):
        # Wrapped, so that each record is an object of its own, by which to find the original.
        left, right = ([[_numbers_as(r, kind)] for r in side] for side in sides)
        given = dict(zip(map(id, left + right), answer + expected, strict=True))
        found = compare(left, right)
        lefts, rights = ([given[id(r)] for r in side] for side in (found.left, found.right))
        tried.append(Difference(found.grade, lefts, rights))
        if found.grade < Grade.DIFFERENT:
            break
    return min(tried, key=lambda found: (found.grade, len(found.left)))


def readings(expected: Any, answer: list[Any]) -> list[Reading]:
    """The ways to take `expected` as records like those of `answer`, the likeliest first."""
    found = list(_readings(expected))
    if len(answer) == 1:
        whole = expected.to_dict() if _is_pandas(expected, "Series") else expected
        found.append(Reading([whole], True))
    if answer and isinstance(answer[0], Mapping) and not _is_pandas(expected, "DataFrame"):
        names = list(answer[0])
        for reading in found[:]:
            rows = [_flat_row(record, names) for record in reading.records]
            if rows and all(len(row) == len(names) for row in rows):
                records = [dict(zip(names, row, strict=True)) for row in rows]
                found.append(Reading(records, reading.ordered))
    return found or [Reading([expected], True)]


def _flat_row(record: Any, names: list[Any]) -> tuple[Any, ...]:
    if not isinstance(record, tuple):
        return ()
    if len(record) == 2 and isinstance(fields := record[1], Mapping) and fields.keys() < set(names):
        record = (record[0], *(fields[name] for name in names if name in fields))
    return (*record[0], *record[1:]) if record and isinstance(record[0], tuple) else record


def _is_pandas(value: Any, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def _readings(expected: Any) -> Iterator[Reading]:
    if _is_pandas(expected, "DataFrame"):
        keyed = any(name is not None for name in expected.index.names)
        frames = [expected.reset_index(allow_duplicates=True)] * keyed + [expected]
        for frame in frames:
            rows = list(frame.itertuples(index=False, name=None))
            yield Reading([dict(zip(frame.columns, row, strict=True)) for row in rows], True)
            yield Reading(rows, True)
            if frame.shape[1] == 1:
                yield Reading([row[0] for row in rows], True)
            elif frame.shape[1] > 2:
                yield Reading([(row[:-1], row[-1]) for row in rows], True)
    elif _is_pandas(expected, "Series"):
        yield Reading(list(expected.items()), True)
        yield Reading(expected.tolist(), True)
    elif isinstance(expected, Mapping):
        yield Reading(list(expected.items()), False)
        columns = expected.values()  # as DataFrame.to_dict("list") gives them
        if all(type(c) is list for c in columns) and len(set(map(len, columns))) == 1:
            rows = list(zip(*columns, strict=True))
            yield Reading([dict(zip(expected, row, strict=True)) for row in rows], True)
    elif isinstance(expected, Iterable) and not _is_one_value(expected):
        yield Reading(list(expected), not isinstance(expected, Set))


def _is_one_value(value: Any) -> bool:
    return isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0


def closest(answer: list[Any], candidates: list[Reading]) -> tuple[Reading, Difference]:
    """The reading that is most like `answer`, and how it differs as a multiset."""

    def unlike(reading: Reading) -> tuple[bool, bool]:
        heads = [plain(records[0]) if records else None for records in (answer, reading.records)]
        kinds = [(type(h), len(h)) if isinstance(h, tuple | dict) else None for h in heads]
        return kinds[0] != kinds[1], len(answer) != len(reading.records)

    least = min(map(unlike, candidates))
    tried = []
    for reading in candidates:
        if unlike(reading) == least:
            tried.append((reading, difference(answer, reading.records)))
            if tried[-1][1].grade < Grade.DIFFERENT:
                break
    return min(tried, key=lambda pair: (pair[1].grade, len(pair[1].left)))


def up_to_ties(tail: list[Node], ranked: list[Any], expected: list[Any]) -> Grade:
    """How `expected` differs from the nearest result that another order of ties would give.

    `tail` is a sort and the steps after it, and `ranked` is what the sort gave.
    """
    sort, *later = tail
    assert isinstance(sort, nodes.Sort)
    keys = [fitted(sort, key, ranked, complete=False) for key in map(fresh, sort.keys)]
    steps = [alone(node) for node in later if isinstance(node, nodes.PerRecord | nodes.Typed)]
    worst, start = Grade.IDENTICAL, 0
    for _, tied in groupby(ranked, lambda r: sort_key([key(r) for key in keys], sort.descending)):
        if start >= len(expected):
            break
        records = copies(list(tied))
        for step in steps:
            records = single.Machine().apply(step, records)
        wanted = expected[start : start + len(records)]
        found = difference(records, wanted)
        if found.grade is Grade.DIFFERENT and found.right:
            return Grade.DIFFERENT
        if found.grade is Grade.ROUNDING:
            worst = found.grade
        start += len(records)
    return worst
