"""Private copies of the records and tables that a user hands over, which later edits miss."""

from __future__ import annotations

import io
import pickle
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from types import FunctionType, ModuleType, NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.batch import Batch, Columns, Numbers, Tuples, Values
from workbench.batch.compaction import compact, is_worthwhile
from workbench.core.errors import UsageError
from workbench.core.records import ATOMS, ISO_WEEK

if TYPE_CHECKING:
    import pandas as pd

_IMMUTABLE = ATOMS | {bytes, complex, range, date, datetime, time, timedelta, Decimal, ISO_WEEK}
_WORTH_PACKING = 50_000


def packed(records: list[Any]) -> Batch | None:
    """Many plain values or flat tuples as arrays, which are private and quick to send."""
    if len(records) < _WORTH_PACKING or type(records[0]) not in (int, float, tuple):
        return None
    batch = compact(Values(records))
    parts = batch.parts if isinstance(batch, Tuples) else [batch]
    return batch if all(hasattr(part, "array") for part in parts) else None


def copied(records: list[Any]) -> list[Any]:
    """`records` itself if none of them can change; otherwise deep copies."""
    kinds = set(map(type, records))
    if kinds <= _IMMUTABLE or (kinds == {tuple} and _hold_immutables(records)):
        return records
    if kinds == {dict} and _hold_immutables(map(dict.values, records)):
        return list(map(dict.copy, records))
    try:
        return _Copier().copy(records)
    except Exception:  # a lock, say, in a field that no step need read
        return list(map(_copied_where_possible, records))


def _hold_immutables(holders: Iterable[Iterable[Any]]) -> bool:
    return _IMMUTABLE.issuperset(map(type, chain.from_iterable(holders)))


def _copied_where_possible(value: Any, within: bool = False) -> Any:
    if type(value) is dict and not within:
        return {name: _copied_where_possible(part, True) for name, part in value.items()}
    try:
        return value if type(value) in _IMMUTABLE else _Copier().copy([value])[0]
    except Exception:
        return value


def _shared(index: int) -> Any:
    """Stands in a `_Copier`'s pickle for the look-up of an object that is not copied."""


class _Copier(pickle.Pickler):
    """Copies through a pickle, five times as fast as `deepcopy`. Code and errors are shared."""

    def __init__(self) -> None:
        self._file, self._objects = io.BytesIO(), list[Any]()
        super().__init__(self._file, protocol=5)

    def reducer_override(self, value: Any) -> Any:
        if value is _shared or not isinstance(value, _CODE):
            return NotImplemented
        self._objects.append(value)
        return _shared, (len(self._objects) - 1,)

    def copy(self, records: list[Any]) -> list[Any]:
        self.dump(records)
        self._file.seek(0)
        copies: list[Any] = _Reader(self._file, self._objects).load()
        return copies


_CODE = (type, FunctionType, ModuleType, BaseException)


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, objects: list[Any]) -> None:
        super().__init__(file)
        self._objects = objects

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._objects.__getitem__ if found is _shared else found


def _check_unique(names: Iterable[Any], holder: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"The {holder} has two columns named {name!r}. Rename one.")


def frame_batch(frame: pd.DataFrame) -> Columns:
    """A DataFrame's rows as dicts, with `None` for missing values and a named index as fields."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    _check_unique(frame.columns, "DataFrame")
    return Columns({name: series_batch(series) for name, series in frame.items()}, len(frame))


def series_batch(series: pd.Series[Any]) -> Batch:
    """The values that `tolist` gives, with `None` for missing ones, in an array if one fits."""
    missing = series.isna().to_numpy()
    if series.dtype in (np.dtype(np.int64), np.dtype(np.float64)) and not missing.any():
        return Numbers(series.to_numpy(copy=True))
    if is_worthwhile(len(series)) and (packed := _packed(series)) is not None:
        return packed
    values = series.tolist()
    for index in np.flatnonzero(missing).tolist():
        values[index] = None
    # pandas makes new objects for every other dtype.
    return Values(copied(values) if series.dtype == object else values)


def _packed(series: pd.Series[Any]) -> Batch | None:
    """Times are left as pandas' own `Timestamp`s, whose methods a user's functions may call."""
    import pyarrow as pa
    from pyarrow import types

    from workbench.batch.arrow import from_arrow

    held = series.cat.categories if series.dtype == "category" else series
    if held.dtype == object and set(map(type, held)) - {NoneType} not in ({str}, {date}):
        return None
    try:
        array = pa.array(series)
    except (pa.ArrowException, TypeError, ValueError):  # such as a lone surrogate in a text
        return None
    kind = array.type.value_type if types.is_dictionary(array.type) else array.type
    plain = (types.is_integer, types.is_floating, types.is_boolean, types.is_date32)
    if kind in (pa.string(), pa.large_string()) or any(test(kind) for test in plain):
        return from_arrow(_own(array))
    return None


def _own(array: Any) -> Any:
    """A copy, since an Arrow array may be a view of a numpy array that its owner changes."""
    import pyarrow as pa

    chunks = getattr(array, "chunks", [array])
    return pa.chunked_array([pa.concat_arrays([chunk]) for chunk in chunks], array.type)


def read_stream(stream: Any) -> Any:
    """All of an Arrow C stream: a `pa.Table`, or a `pa.ChunkedArray` if it is a single column."""
    import pyarrow as pa

    if isinstance(stream, pa.Table | pa.ChunkedArray):
        return stream
    whole = pa.chunked_array(stream)
    is_table = pa.types.is_struct(whole.type) and whole.type.num_fields and not whole.null_count
    return pa.Table.from_arrays(whole.flatten(), whole.type.names) if is_table else whole


def arrow_batch(table: Any) -> Batch:
    """The rows of a `pa.Table` as dicts, or the values of an Arrow array."""
    import pyarrow as pa

    from workbench.batch.arrow import from_arrow

    if not isinstance(table, pa.Table):
        return from_arrow(_own(table))
    _check_unique(table.column_names, "table")
    return Columns({name: arrow_batch(table[name]) for name in table.column_names}, len(table))


def cursor_records(cursor: Any) -> list[Any]:
    """The rows left in a DB-API cursor as dicts, unless its row factory makes other objects."""
    if cursor.description is None:
        raise UsageError("The cursor has no rows. Execute a query with it first.")
    names = [column[0] for column in cursor.description]
    _check_unique(names, "query")

    def record(row: Any) -> Any:
        if isinstance(row, Mapping):
            return dict(row)
        is_row = isinstance(row, Sequence) or hasattr(row, "cursor_description")  # as pyodbc's
        if is_row and not isinstance(row, str | bytes) and len(row) == len(names):
            return dict(zip(names, row, strict=True))
        return row

    return list(map(record, cursor.fetchall()))
