"""Records that are already in the kernel."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain, islice, pairwise, repeat
from operator import itemgetter
from types import NoneType
from typing import Any

from workbench.batch import Batch, Columns, Values, concat
from workbench.batch.sizes import even_bounds, slices, weight
from workbench.core.missing import can_be_missing
from workbench.expr.types import UNKNOWN, FieldType, Schema
from workbench.plan.source import Chunk, Reject, Source, Split


@dataclass
class _Held(Split):
    batch: Batch

    def read(self, fields: frozenset[str] | None, reject: Reject) -> Iterator[Chunk]:
        return map(Chunk, slices(self.batch))


class Records(Source):
    """Records in chunks. At its default partition count, each chunk is a partition."""

    typed = False
    """Whether `schema` tells the types of these records. A sample's would prove nothing."""

    def __init__(
        self, chunks: Sequence[list[Any] | Batch], *, chunked: bool = True, typed: bool = False
    ) -> None:
        self.chunks = [c if isinstance(c, Batch) else Values(c) for c in chunks] or [Values([])]
        self.chunked, self.typed = chunked, typed

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_schema"}

    @property
    def length(self) -> int:
        return sum(map(len, self.chunks))

    def head(self, count: int) -> Records:
        """The first records, with the fields and types of them all."""
        rows = (row for chunk in self.chunks for row in chunk.slice(0, count).rows())
        head = Records([list(islice(rows, count))], chunked=False)
        vars(head).update(_fields=self._fields, _schema=self._schema)
        return head

    def _whole(self) -> Batch:
        if len(self.chunks) == 1 or not any(isinstance(c, Values) for c in self.chunks):
            return concat(self.chunks) if self.length else self.chunks[0]
        return Values([record for chunk in self.chunks for record in chunk.rows()])

    def fields(self) -> tuple[str, ...] | None:
        return self._fields

    @cached_property
    def _fields(self) -> tuple[str, ...] | None:
        whole = self._whole()
        if isinstance(whole, Columns):
            return tuple(whole.columns)
        if not len(whole) or type(whole.row(0)) is not dict:
            return None
        if not Values.of(whole).all_of_type(dict):
            return None
        return tuple(dict.fromkeys(chain.from_iterable(whole.rows())))

    def schema(self) -> Schema:
        return self._schema

    @cached_property
    def _schema(self) -> Schema:
        fields = self.fields()
        return _LazySchema(self.chunks, fields) if self.typed and fields else super().schema()

    def size(self) -> int:
        return sum(map(weight, self.chunks)) // 4

    def default_partitions(self) -> int:
        if self.chunked:
            return len(self.chunks)
        return max(1, min(self.length, 4), -(-self.length // 500_000))

    def splits(self, count: int, fields: frozenset[str] | None) -> Sequence[Split]:
        chunks = self.chunks
        if count != len(chunks):
            whole = self._whole()
            chunks = [whole.slice(*span) for span in pairwise(even_bounds(len(whole), count))]
        return [_Held(self._narrowed(chunk, fields)) for chunk in chunks]

    def _narrowed(self, chunk: Batch, fields: frozenset[str] | None) -> Batch:
        if fields is None or self._fields is None:
            return chunk
        names = [name for name in self._fields if name in fields]
        if isinstance(chunk, Columns):
            return Columns({name: chunk.columns[name] for name in names}, len(chunk))
        try:
            columns = {name: Values(list(map(itemgetter(name), chunk.rows()))) for name in names}
        except KeyError:
            return chunk
        return Columns(dict(columns), len(chunk))

    def read_whole(self, reject: Reject) -> Iterator[Chunk]:
        for chunk in self.chunks:
            yield Chunk(Values(copy.deepcopy(chunk.slice(0, len(chunk)).rows())))


class _LazySchema(Mapping[str, FieldType]):
    """Finds each field's type when it is first asked for, since that reads all its values."""

    def __init__(self, chunks: Sequence[Batch], fields: Sequence[str]) -> None:
        self._chunks = chunks
        self._types: dict[str, FieldType | None] = dict.fromkeys(fields)

    def __len__(self) -> int:
        return len(self._types)

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def __contains__(self, name: object) -> bool:
        return name in self._types

    def __getitem__(self, name: str) -> FieldType:
        found = self._types[name]
        if found is None:
            kinds = set().union(*(_kinds(_column(chunk, name)) for chunk in self._chunks))
            why = "every value given for it has that type"
            found = self._types[name] = FieldType(kinds.pop(), why) if len(kinds) == 1 else UNKNOWN
        return found


def _column(records: Batch, name: str) -> Batch:
    if isinstance(records, Columns):
        return records.columns.get(name, Values([]))
    return Values(list(map(dict.get, records.rows(), repeat(name))))


def _kinds(column: Batch) -> set[type]:
    """The types of the values that are not missing."""
    if isinstance(column, Values):
        kinds = set(map(type, column.values)) - {NoneType}
        if len(kinds) > 1 or any(map(can_be_missing, kinds)):
            missing = column.missing()
            kinds = kinds if missing is None else set(map(type, column.keep(~missing).rows()))
    else:  # an array has one type
        missing = column.missing()
        first = 0 if missing is None else int(missing.argmin())
        is_blank = not len(column) or (missing is not None and missing[first])
        kinds = set() if is_blank else {type(column.row(first))}
    # pandas' times are subclasses of Python's.
    return {next((t for t in (datetime, timedelta) if issubclass(k, t)), k) for k in kinds}
