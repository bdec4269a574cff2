"""Sorting records into `key=value` folders."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from workbench.batch import Batch, Columns, Indices, Values
from workbench.batch.table import columns_of
from workbench.core.errors import UnknownFieldError, UsageError, WriteError, brief
from workbench.core.missing import is_missing
from workbench.expr.functions import Fields
from workbench.io import folders

MAX_FOLDERS = 50_000

_KINDS: dict[Any, type] = {bool | np.bool_: bool, Integral: int, float | np.floating: float}
_KINDS |= {kind: kind for kind in reversed(folders.KINDS.values())}  # a datetime is a date too


def checked_keys(partition_by: Any, fields: Fields) -> tuple[str, ...]:
    keys = [partition_by] if isinstance(partition_by, str) else partition_by or []
    named = isinstance(keys, list | tuple) and all(isinstance(key, str) and key for key in keys)
    if not named or len(set(keys)) < len(keys):
        raise UsageError(
            f"partition_by must be a field or a list of different ones, not {brief(partition_by)}."
        )
    for key in keys:
        if fields is not None and key not in fields:
            raise UnknownFieldError(key, fields, "partition_by")
    if keys and fields is not None and len(keys) == len(fields):
        raise UsageError("partition_by names every field, which leaves none for the files.")
    return tuple(keys)


def check_count(count: int) -> None:
    if count > MAX_FOLDERS:
        raise WriteError(
            f"partition_by would make more than {MAX_FOLDERS:,} folders. Partition by a field "
            "with fewer values, such as the month in place of the time."
        )


@dataclass
class Keys:
    """The fields that name the folders, and what has been seen of them."""

    names: tuple[str, ...]
    kinds: dict[str, set[type]] = field(default_factory=dict)
    """The types of the values of each that some record has."""
    others: tuple[Any, ...] = ()
    """Some of the other fields, for the message about a misspelt key."""

    def split(self, batch: Batch) -> Iterator[tuple[str, Batch]]:
        """Each folder with its records, in order and without the keys."""
        keys, rest = self._apart(batch)
        paths, codes = [""], np.zeros(len(batch), np.intp)
        for name in self.names:
            names, own = self._folders(name, keys.get(name), len(batch))
            pairs, codes = np.unique(codes * len(names) + own, return_inverse=True)
            paths = [f"{paths[p // len(names)]}{names[p % len(names)]}/" for p in pairs.tolist()]
        order = np.argsort(codes, kind="stable")
        bounds = pairwise([0, *np.cumsum(np.bincount(codes)).tolist()])
        for path, (start, stop) in zip(paths, bounds, strict=True):
            yield path, rest.take(order[start:stop])

    def _apart(self, batch: Batch) -> tuple[dict[str, Batch], Batch]:
        if isinstance(batch, Values) and batch.all_of_type(dict):  # each keeps its own fields
            rows = batch.rows()
            self.others = self.others or tuple(rows[0])
            had = (name for name in self.names if any(name in row for row in rows))
            rest = [{n: value for n, value in row.items() if n not in self.names} for row in rows]
            return {name: Values([row.get(name) for row in rows]) for name in had}, Values(rest)
        columns = columns_of(batch)
        self.others = self.others or tuple(columns)
        kept = {name: column for name, column in columns.items() if name not in self.names}
        return columns, Columns(kept, len(batch))

    def _folders(self, key: str, column: Batch | None, count: int) -> tuple[list[str], Indices]:
        """The different folders for a key's values, and each record's index among them."""
        if column is None:
            return [folders.name_for(key, None)], np.zeros(count, np.intp)
        coded = column.variants()
        values = (coded[0] if coded else column).rows()
        texts = [None if is_missing(value) else str(value) for value in values]
        kinds = {type(value) for value, text in zip(values, texts, strict=True) if text is not None}
        self.kinds.setdefault(key, set()).update(_kind(key, kind) for kind in kinds)
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        codes = np.fromiter(map(places.__getitem__, texts), np.intp, len(texts))
        return [folders.name_for(key, text) for text in places], codes[coded[1]] if coded else codes


def _kind(key: str, exact: type) -> type:
    for family, kind in _KINDS.items():
        if issubclass(exact, family):
            return kind
    raise WriteError(
        f"partition_by needs text, numbers, dates or True and False, but {key!r} holds a "
        f"{exact.__name__}. Convert it with assign."
    )


def misleading_types(seen: Sequence[Keys], paths: Sequence[str]) -> dict[str, str]:
    """The types of the keys that a reader would guess wrongly from the folders' names."""
    guessed = folders.typed([folders.named_by(path.split("/"), {}) for path in paths]).types
    types = {}
    for key in guessed:
        if not any(key in one.kinds for one in seen):
            others = dict.fromkeys(name for one in seen for name in one.others)
            raise UnknownFieldError(key, others, "partition_by")
        kinds = set[type]().union(*(one.kinds.get(key, ()) for one in seen))
        if kinds == {int, float}:
            kinds = {float}
        if len(kinds) > 1:
            mixed = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise WriteError(
                f"{key!r} mixes {mixed}, which folders' names cannot tell apart. "
                "Convert it with assign."
            )
        if kinds - {guessed[key].kind}:
            types[key] = kinds.pop().__name__
    return types
