"""Records that are already in the kernel."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.batch import Batch, Columns, Numbers, Values
from workbench.batch.sizes import even_bounds, slices, weight
from workbench.core.errors import UsageError
from workbench.plan.source import Chunk, Reject, Source, Split

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class _Held(Split):
    batch: Batch

    def read(self, fields: frozenset[str] | None, reject: Reject) -> Iterator[Chunk]:
        return map(Chunk, slices(self.batch))


class Records(Source):
    """Records in chunks. At its default partition count, each chunk is a partition."""

    def __init__(self, chunks: Sequence[list[Any] | Batch], *, chunked: bool = True) -> None:
        self.chunks = [c if isinstance(c, Batch) else Values(c) for c in chunks] or [Values([])]
        self.chunked = chunked

    @property
    def length(self) -> int:
        return sum(map(len, self.chunks))

    def head(self, count: int) -> Records:
        """The first records, with the fields of them all."""
        rows = (row for chunk in self.chunks for row in chunk.slice(0, count).rows())
        head = Records([list(islice(rows, count))], chunked=False)
        head.__dict__["_fields"] = self._fields
        return head

    def _whole(self) -> Batch:
        if len(self.chunks) == 1:
            return self.chunks[0]
        return Values([record for chunk in self.chunks for record in chunk.rows()])

    def fields(self) -> tuple[str, ...] | None:
        return self._fields

    @cached_property
    def _fields(self) -> tuple[str, ...] | None:
        whole = self._whole()
        if isinstance(whole, Columns):
            return tuple(whole.columns)
        if not len(whole) or not Values.of(whole).all_of_type(dict):
            return None
        return tuple(dict.fromkeys(chain.from_iterable(whole.rows())))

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


def frame_batch(frame: pd.DataFrame) -> Columns:
    """A DataFrame's rows as dicts, with `None` for missing values and a named index as fields."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise UsageError(f"The DataFrame has two columns named {repeated!r}. Rename one.")
    columns: dict[Any, Batch] = {}
    for name, series in frame.items():
        missing = series.isna().to_numpy()
        if series.dtype in (np.dtype(np.int64), np.dtype(np.float64)) and not missing.any():
            columns[name] = Numbers(series.to_numpy(copy=True))
            continue
        values = series.tolist()
        for index in np.flatnonzero(missing).tolist():
            values[index] = None
        columns[name] = Values(values)
    return Columns(columns, len(frame))
