"""The kernel's side of reading Parquet: its fields, and its row groups as splits."""

from __future__ import annotations

import copy
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

from workbench.batch.sizes import even_bounds
from workbench.core.missing import is_missing
from workbench.expr.types import UNKNOWN, FieldType, Schema
from workbench.io import folders
from workbench.io.files import File
from workbench.io.parquet.footer import Column, footer
from workbench.io.parquet.reader import Groups, ParquetReader
from workbench.io.parquet.statistics import Bounds, group_bounds, may_pass
from workbench.io.source import Fields, FileSource, Parts, pack
from workbench.plan.source import Condition, Source, Split

_PARTITION_BYTES = 96 << 20


class ParquetFiles(FileSource):
    gives_folder_fields = True
    conditions: tuple[Condition, ...] = ()
    bulk = 0

    def fields(self) -> tuple[str, ...] | None:
        return tuple(self.schema() or ()) or None

    def schema(self) -> Schema:
        return _schema(self.files()) or None

    def where(self, conditions: Sequence[Condition]) -> Source:
        narrowed = copy.copy(self)
        narrowed.conditions = (*self.conditions, *conditions)
        return narrowed if conditions and None in narrowed._units(self.files()) else self

    def in_bulk(self, size: int) -> Source:
        larger = copy.copy(self)
        larger.bulk = size
        return larger

    def size(self) -> int:
        return sum(weight for file in self.files() for _, weight in footer(file).groups)

    def default_partitions(self) -> int:
        """Fewer than for text, since a job reads only some columns, and parses none."""
        count = 2 * -(-self.size() // (2 * _PARTITION_BYTES))
        groups = self.most_splits()
        # More partitions than row groups would take a stage to deal the records out.
        return max(4, groups if count // 2 <= groups < count else count)

    def most_splits(self) -> int:
        return sum(len(footer(file).groups) for file in self.files())

    def _units(self, files: tuple[File, ...]) -> list[Groups | None]:
        """Each row group, or `None` where it can be skipped."""
        constants = folders.typed([file.folder_fields for file in files]).values
        schema = _schema(files) if self.conditions else {}
        conditions = [one for one in self.conditions if one.field in schema]
        return [
            Groups(file, range(index, index + 1), values) if is_needed else None
            for file, values in zip(files, constants, strict=True)
            for index, is_needed in enumerate(_needed(file, values, conditions))
        ]

    def splits(self, count: int, fields: Fields) -> Sequence[Split]:
        files = self.files()
        units = self._units(files)
        # Skipped groups keep their weight, so that no record moves to another partition.
        weights = [weight for file in files for _, weight in footer(file).groups]
        runs = pack(weights, count, lambda item, offset: False)
        reader = ParquetReader(tuple(_schema(files)), self.bulk)
        return [Parts(reader, _merged([units[item] for item, _, _ in run])) for run in runs]


class EvenParquet(ParquetFiles):
    """One file of small row groups, cut into partitions whose sizes are within one."""

    def splits(self, count: int, fields: Fields) -> Sequence[Split]:
        (file,) = self.files()
        columns, groups = footer(file)
        starts = [0, *accumulate(rows for rows, _ in groups)]

        def covering(start: int, stop: int) -> list[Groups]:
            indices = range(bisect_right(starts, start) - 1, bisect_left(starts, stop))
            return [Groups(file, indices, {}, range(start, stop))] if start < stop else []

        bounds = pairwise(even_bounds(starts[-1], count))
        return [Parts(ParquetReader(tuple(columns)), covering(*pair)) for pair in bounds]

    def where(self, conditions: Sequence[Condition]) -> Source:
        return self


@lru_cache(maxsize=64)  # planning one job asks dozens of times
def _schema(files: tuple[File, ...]) -> Mapping[str, FieldType]:
    of_folders = folders.typed([file.folder_fields for file in files]).types
    kinds: dict[str, set[type]] = {}
    complete_in = Counter[str]()
    for file in files:
        columns = dict(footer(file).columns)
        for key, _, _ in file.folder_fields:
            columns.setdefault(key, Column(of_folders[key].kind, key, of_folders[key].complete))
        for name, column in columns.items():
            kinds.setdefault(name, set()).add(column.kind)
            complete_in[name] += column.complete
    schema = dict.fromkeys(kinds, UNKNOWN)
    for name, (kind, *others) in kinds.items():
        if not others and kind is not object:
            named = of_folders.get(name, UNKNOWN)
            why = named.why if named.kind is kind else "the Parquet file declares it so"
            schema[name] = FieldType(kind, why, complete=complete_in[name] == len(files))
    return schema


def _needed(
    file: File, constants: Mapping[str, Any], conditions: Sequence[Condition]
) -> list[bool]:
    """For each row group, whether a row in it may pass every condition."""
    columns, groups = footer(file)
    needed = [rows > 0 for rows, _ in groups]
    for condition in sorted(conditions, key=lambda one: one.field in columns):  # folders first
        column = columns.get(condition.field)
        if column is None:
            value = constants.get(condition.field)
            value = None if is_missing(value) else value
            if not may_pass(Bounds(value, value), condition):
                return [False] * len(groups)
        elif isinstance(column.stored, str):
            pairs = zip(needed, group_bounds(file, condition.field), strict=True)
            needed = [so_far and may_pass(bounds, condition) for so_far, bounds in pairs]
    return needed


def _merged(units: Sequence[Groups | None]) -> list[Groups]:
    """Neighbours joined, so that a file's footer is parsed once for them all."""
    merged: list[Groups] = []
    for before, unit in pairwise([None, *units]):
        if unit and before and unit.indices.start:
            merged.append(unit._replace(indices=range(merged.pop().indices[0], unit.indices.stop)))
        elif unit:
            merged.append(unit)
    return merged
