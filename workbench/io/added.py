"""Fields that come from where a record is stored: its file and line, and its folders' names."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, cast

import numpy as np

from workbench.batch import Batch, Columns, Indices, Numbers, Repeated, Values
from workbench.core.errors import ReadError, UsageError, brief
from workbench.expr.types import UNKNOWN, FieldType, Schema
from workbench.io import folders
from workbench.io.source import Fields, FileSource
from workbench.plan.source import Chunk, Condition, Reject, Source, Split

FILE, LINE = "file", "line"

_ORIGIN_TYPES = {
    FILE: FieldType(str, "it is the name of the record's file"),
    LINE: FieldType(int, "it is the number of the record's line"),
}


class FileOrigin(Protocol):
    """What the `Origin` of every chunk from a file can tell at once."""

    @property
    def file_name(self) -> str: ...

    def line_numbers(self, count: int) -> Sequence[int] | Indices: ...


def with_added_fields(source: FileSource, origin: object) -> Source:
    """`source`, with the fields of `key=value` folders and, if `origin`, file and line."""
    if not isinstance(origin, bool):
        raise UsageError(f"origin must be True or False, not {brief(origin)}.")
    named = {place.path for place in source.places}
    only_named = all(file.path in named and not file.member for file in source.listed)
    if not origin and (source.gives_folder_fields or only_named):
        return source
    return AddedFields(source, origin)


def _name_taken(name: str) -> ReadError:
    return ReadError(
        f"The records have a field {name!r} already, so origin=True cannot add it. "
        "Leave origin out, or rename that field in the data."
    )


@dataclass(eq=False)
class AddedFields(Source):
    stored: Source
    origin: bool
    files: FileSource | None = None
    """The source that lists the files, where `stored` is only a part of it."""

    @property
    def _whole(self) -> FileSource:
        return self.files or cast(FileSource, self.stored)

    def _from_folders(self) -> folders.FolderFields:
        """For the files as `stored` has just seen them."""
        files = () if self._whole.gives_folder_fields else self._whole.listed
        return folders.typed([file.folder_fields for file in files])

    @property
    def adds_nothing(self) -> bool:
        return not self.origin and not self._from_folders().types

    def fields(self) -> tuple[str, ...] | None:
        schema = self.schema()
        return None if schema is None else tuple(schema)

    def schema(self) -> Schema:
        if (stored := self.stored.schema()) is None:
            return None
        types = ChainMap({}, cast(Any, stored))  # not a copy: looking up a CSV column may read it
        for name, kind in self._from_folders().types.items():
            types[name] = kind if types.get(name, kind).kind is kind.kind else UNKNOWN
        for name, kind in _ORIGIN_TYPES.items() if self.origin else ():
            if name in types:
                raise _name_taken(name)
            types[name] = kind
        return types

    def where(self, conditions: Sequence[Condition]) -> Source:
        added = {*self._from_folders().types, *(_ORIGIN_TYPES if self.origin else ())}
        part = self.stored.where([one for one in conditions if one.field not in added])
        return self if part is self.stored else AddedFields(part, self.origin, self._whole)

    def splits(self, count: int, fields: Fields) -> Sequence[Split]:
        splits = self.stored.splits(count, fields)
        types, values = self._from_folders()
        if not types and not self.origin:
            return splits
        if self.origin and (taken := types.keys() & _ORIGIN_TYPES):
            raise _name_taken(min(taken))
        names = (file.name for file in self._whole.listed)
        constants = dict(zip(names, values, strict=True)) if types else {}
        return [_Adding(split, constants, self.origin) for split in splits]

    def deferring(self, count: int, fields: frozenset[str]) -> Sequence[Split] | None:
        splits = self.stored.deferring(count, fields)
        return splits if self.adds_nothing else None

    def read_whole(self, reject: Reject) -> Iterator[Chunk]:
        (whole,) = self.splits(1, None)
        return whole.read(None, reject)

    def size(self) -> int:
        return self.stored.size()

    def default_partitions(self) -> int:
        return self.stored.default_partitions()

    def stamp(self) -> Hashable:
        return self.stored.stamp()

    def paths(self) -> Sequence[str]:
        return self.stored.paths()

    def settled(self) -> bool:
        return self.stored.settled()

    def learn(self, correction: Any) -> None:
        self.stored.learn(correction)

    def was_read(self, fields: Fields) -> None:
        if self.files is None:  # else only a part was
            self.stored.was_read(fields)

    def decisions(self) -> Sequence[tuple[str, str]]:
        return self.stored.decisions()


@dataclass(frozen=True)
class _Adding(Split):
    split: Split
    constants: Mapping[str, Mapping[str, Any]]
    """The folders' fields, by the name of the file."""
    origin: bool

    def read(self, fields: Fields, reject: Reject) -> Iterator[Chunk]:
        for batch, origin in self.split.read(fields, reject):
            where, count = cast(FileOrigin, origin), len(batch)
            added: dict[str, Batch] = {
                name: Repeated(value, count)
                for name, value in self.constants.get(where.file_name, {}).items()
                if fields is None or name in fields
            }
            if self.origin and (fields is None or FILE in fields):
                added[FILE] = Repeated(where.file_name, count)
            if self.origin and (fields is None or LINE in fields):
                added[LINE] = Numbers(np.asarray(where.line_numbers(count), np.int64))
            yield Chunk(self._extended(batch, added) if added else batch, origin)

    def _extended(self, batch: Batch, added: dict[str, Batch]) -> Batch:
        if isinstance(batch, Columns) and added.keys().isdisjoint(batch.columns):
            return Columns(batch.columns | added, len(batch))
        extend = partial(self._extended_record, reserved=added.keys() & _ORIGIN_TYPES)
        return Values(list(map(extend, batch.rows(), Columns(added, len(batch)).rows())))

    def _extended_record(self, record: Any, added: dict[str, Any], reserved: set[str]) -> Any:
        if not isinstance(record, dict):
            return {"value": record} | added if self.origin else record
        if added.keys().isdisjoint(record):
            return record | added
        if self.origin and (taken := reserved & record.keys()):
            raise _name_taken(min(taken))
        # A value in the file is kept. Only a file without one takes its folder's.
        return record | {name: value for name, value in added.items() if record.get(name) is None}
