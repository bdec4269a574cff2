"""Records of any shape as named columns: the one rule for files, DataFrames and displays."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from workbench.batch import Batch, Columns, Tuples, Values
from workbench.core.errors import WriteError
from workbench.core.records import HALVES, as_dict

MAX_COLUMNS = 16_384
"""As many as a spreadsheet has."""


def has_fields(record: Any) -> bool:
    named_tuple = isinstance(record, tuple) and hasattr(record, "_fields")
    return isinstance(record, Mapping) or named_tuple or dataclasses.is_dataclass(type(record))


def cells(record: Any) -> dict[Any, Any]:
    """One record as a row.

    >>> cells({"a": 1}), cells(("a", 1)), cells([1, 2]), cells("a")
    ({'a': 1}, {'key': 'a', 'value': 1}, {0: 1, 1: 2}, {'value': 'a'})
    """
    if has_fields(record):
        return as_dict(record)
    if isinstance(record, tuple) and len(record) == 2:
        return dict(zip(HALVES, record, strict=True))
    return dict(enumerate(record)) if isinstance(record, tuple | list) else {"value": record}


def shared_names(records: Sequence[Any]) -> list[Any]:
    """The columns of records that are alike: all with fields, or all sequences of one shape.

    Others give none. A display shows those whole, since columns would hide how they differ.
    """
    shapes = {(type(r), len(r)) if isinstance(r, tuple | list) else None for r in records}
    alike = all(map(has_fields, records)) or (len(shapes) == 1 and None not in shapes)
    return list(dict.fromkeys(chain.from_iterable(map(cells, records)))) if alike else []


def united(names: Iterable[Iterable[Any]], most: int | None = MAX_COLUMNS) -> tuple[Any, ...]:
    """Each name once, in the order met."""
    union = tuple(dict.fromkeys(chain.from_iterable(names)))
    if most is not None and len(union) > most:
        raise WriteError(
            f"The records have over {most:,} different fields, too many for a table. "
            "Use write_json, or unpivot them."
        )
    return union


def table_of(batch: Batch, most: int | None = None) -> dict[Any, Batch]:
    """A column for each name that `cells` gives any record. The others are missing there."""
    batch = Tuples.transposed(batch)
    if isinstance(batch, Columns):
        return batch.columns
    if isinstance(batch, Tuples):
        return cells(tuple(batch.parts))
    if batch.numbers() is not None:
        return {"value": batch}
    rows = batch.rows()
    if set(map(type, rows)) != {dict}:
        rows = list(map(cells, rows))
    names = united(rows, most)
    if min(map(len, rows), default=0) == len(names):
        return {name: Values(list(map(itemgetter(name), rows))) for name in names}
    return {name: Values([row.get(name) for row in rows]) for name in names}


def with_key_parts(columns: dict[Any, Batch], names: Sequence[str]) -> dict[Any, Batch] | None:
    """A table of pairs, with each part of its tuple keys under one of `names`, if they fit."""
    if list(columns) != list(HALVES):
        return None
    keys = Tuples.transposed(columns["key"])
    parts = keys.parts if isinstance(keys, Tuples) and len(names) > 1 else (keys,)
    if len(parts) != len(names):
        return None
    return {**dict(zip(names, parts, strict=True)), "value": columns["value"]}


def columns_of(batch: Batch) -> dict[str, Batch]:
    """The table for a file, whose columns are named by text and limited in number."""
    columns = table_of(batch, MAX_COLUMNS)
    named = {str(name): column for name, column in columns.items()}
    if len(named) < len(columns):
        clash = next(n for n in columns if not isinstance(n, str) and str(n) in columns)
        raise WriteError(f"The fields {clash!r} and {str(clash)!r} would share a column.")
    return named


def known_names(fields: Iterable[Any] | None) -> tuple[str, ...]:
    return united([map(str, fields or ())])


def require_columns(names: tuple[str, ...], records: int) -> tuple[str, ...]:
    if records and not names:
        raise WriteError("No record has any field, so a table cannot hold them. Use write_json.")
    return names
