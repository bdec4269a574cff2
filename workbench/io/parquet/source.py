"""The kernel's side of reading Parquet: its fields, and its row groups as splits."""

from __future__ import annotations

import copy
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from workbench.batch.sizes import even_bounds
from workbench.core.missing import is_missing
from workbench.expr.types import UNKNOWN, FieldType, Schema
from workbench.io import folders
from workbench.io.files import File
from workbench.io.parquet.footer import footer
from workbench.io.parquet.reader import Groups, ParquetReader
from workbench.io.parquet.statistics import Bounds, group_bounds, may_pass
from workbench.io.source import Fields, FileSource, Parts, pack
from workbench.plan.source import Condition, Source, Split


class ParquetFiles(FileSource):
    gives_folder_fields = True
    conditions: tuple[Condition, ...] = ()

    def fields(self) -> tuple[str, ...] | None:
        return tuple(self.schema() or ()) or None

    def schema(self) -> Schema:
        files = self.files()
        return _schema(files, folders.typed([file.folder_fields for file in files]).types) or None

    def where(self, conditions: Sequence[Condition]) -> Source:
        narrowed = copy.copy(self)
        narrowed.conditions = (*self.conditions, *conditions)
        return narrowed if conditions else self

    def size(self) -> int:
        return sum(weight for file in self.files() for _, weight in footer(file).groups)

    def splits(self, count: int, fields: Fields) -> Sequence[Split]:
        files = self.files()
        types, constants = folders.typed([file.folder_fields for file in files])
        schema = _schema(files, types)
        conditions = [one for one in self.conditions if one.field in schema]
        units: list[Groups | None] = []
        for file, values in zip(files, constants, strict=True):
            needed = _needed(file, values, conditions)
            units += [
                Groups(file, range(index, index + 1), values) if is_needed else None
                for index, is_needed in enumerate(needed)
            ]
        # Skipped groups keep their weight, so that no record moves to another partition.
        weights = [weight for file in files for _, weight in footer(file).groups]
        runs = pack(weights, count, lambda item, offset: False)
        reader = ParquetReader(tuple(schema))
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


def _schema(files: Sequence[File], of_folders: Mapping[str, FieldType]) -> dict[str, FieldType]:
    kinds: dict[str, set[type]] = {}
    for file in files:
        columns = footer(file).columns
        for name, column in columns.items():
            kinds.setdefault(name, set()).add(column.kind)
        for field in file.folder_fields:
            if field.key not in columns:
                kinds.setdefault(field.key, set()).add(of_folders[field.key].kind)
    schema = {}
    for name, (kind, *others) in kinds.items():
        stored = FieldType(kind, "the Parquet file declares it so")
        if others or kind is object:
            schema[name] = UNKNOWN
        else:
            schema[name] = (
                of_folders[name] if of_folders.get(name, UNKNOWN).kind is kind else stored
            )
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
