"""Records of any shape as named columns."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from itertools import chain
from operator import itemgetter
from typing import Any

from workbench.batch import Batch, Columns, Tuples, Values
from workbench.core.errors import WriteError
from workbench.core.records import HALVES, as_dict

MAX_COLUMNS = 16_384
"""As many as a spreadsheet has."""


def _cells(record: Any) -> dict[Any, Any]:
    if isinstance(record, Mapping) or dataclasses.is_dataclass(record):
        return as_dict(record)
    if isinstance(record, tuple | list):
        is_pair = isinstance(record, tuple) and len(record) == 2
        names = getattr(record, "_fields", HALVES if is_pair else range(len(record)))
        return dict(zip(names, record, strict=True))
    return {"value": record}


def united(names: Iterable[Iterable[Any]]) -> tuple[Any, ...]:
    """Each name once, in the order met."""
    union = tuple(dict.fromkeys(chain.from_iterable(names)))
    if len(union) > MAX_COLUMNS:
        raise WriteError(
            f"The records have over {MAX_COLUMNS:,} different fields, too many for a table. "
            "Use write_json, or unpivot them."
        )
    return union


def columns_of(batch: Batch) -> dict[str, Batch]:
    """A column for each field. Pairs have `key` and `value`; a plain value has `value`."""
    columns: dict[Any, Batch]
    if isinstance(batch, Columns):
        columns = batch.columns
    elif isinstance(batch, Tuples):
        columns = _cells(batch.parts)
    else:
        rows = batch.rows()
        if set(map(type, rows)) != {dict}:
            rows = list(map(_cells, rows))
        names = united(rows)
        if min(map(len, rows)) == len(names):
            columns = {name: Values(list(map(itemgetter(name), rows))) for name in names}
        else:
            columns = {name: Values([row.get(name) for row in rows]) for name in names}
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
