"""Chains that start from records in the kernel."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

from workbench.api.pipe import Pipe
from workbench.batch import Batch
from workbench.core.arguments import OnError, partition_count, traps
from workbench.core.calls import current_call, step
from workbench.core.errors import UsageError, brief
from workbench.io import snapshots
from workbench.io.bags import BagSource, DaskFrameSource
from workbench.io.memory import Records
from workbench.plan.listings import one_look
from workbench.plan.nodes import Read
from workbench.plan.source import Source

if TYPE_CHECKING:
    import dask.bag

T = TypeVar("T")


class _Frame(Protocol):
    """A DataFrame. Without pandas' stubs, that name would match any argument."""

    def __iter__(self) -> Iterator[Any]: ...

    def itertuples(self) -> Any: ...


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class _Cursor(Protocol):
    @property
    def description(self) -> Any: ...

    def fetchall(self) -> Any: ...


def from_source(source: Source, partitions: int | None, on_error: OnError) -> Pipe[Any]:
    with one_look(afresh=False):
        return Pipe(Read(source, partition_count(partitions), traps(on_error)))


def _is(value: object, module: str, *kinds: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, kind, ())) for kind in kinds)


def _snapshot(records: Any) -> tuple[list[Any] | Batch, Any]:
    """The records as they are now, and an argument that will give the same ones again."""
    if isinstance(records, Pipe):
        raise UsageError("That is a Pipe already. Go on from it, or use its cache().")
    if _is(records, "pandas", "DataFrame"):
        return snapshots.frame_batch(records), copy.copy(records)
    if _is(records, "pandas", "Series"):
        return snapshots.series_batch(records), copy.copy(records)
    if _is(records, "dask.dataframe", "DataFrame", "Series"):
        return _snapshot(records.compute())
    if _is(records, "polars", "LazyFrame"):
        return _snapshot(records.collect())
    if _is(records, "pyarrow", "Array"):
        return snapshots.arrow_batch(records), records
    if hasattr(type(records), "__arrow_c_stream__"):
        table = snapshots.read_stream(records)
        is_polars = _is(records, "polars", "DataFrame", "Series")
        return snapshots.arrow_batch(table), copy.copy(records) if is_polars else table
    if hasattr(records, "fetchall") and hasattr(records, "description"):
        rows = snapshots.cursor_records(records)
        return rows, rows
    if isinstance(records, Mapping):
        raise UsageError("A dict would give only its keys. Pass its .items(), or a list of dicts.")
    if isinstance(records, os.PathLike) or not isinstance(records, Iterable):
        raise UsageError(f"Expected records, not {brief(records)}. For a file, use wb.read.")
    given = list(records)
    batch = snapshots.packed(given)
    rows = given if batch else snapshots.copied(given)
    is_fixed = rows is given and isinstance(records, range | str | bytes | tuple | frozenset)
    return batch or rows, records if is_fixed else rows


def _remember(argument: Any) -> None:
    """Put `argument` in the recorded call, so that its code and replays see the same records."""
    call = current_call()
    if not call.name.startswith("from_"):
        return
    if call.args:
        object.__setattr__(call, "args", (argument,))
    for name in {"records", "chunks"} & call.kwargs.keys():
        object.__setattr__(call, "kwargs", {**call.kwargs, name: argument})


@overload
def from_records(
    records: _Frame | _ArrowStream | _Cursor,
    *,
    partitions: int | None = None,
    on_error: OnError = "raise",
) -> Pipe[dict[str, Any]]: ...
@overload
def from_records(
    records: Iterable[T], *, partitions: int | None = None, on_error: OnError = "raise"
) -> Pipe[T]: ...
@step("wb")
def from_records(
    records: Any, *, partitions: int | None = None, on_error: OnError = "raise"
) -> Pipe[Any]:
    """Start from a list or any other iterable, or from a table's rows as dicts.

    A table is a pandas, Polars or Dask DataFrame, an Arrow stream or a DB-API cursor. The records
    are copied now, except that a Dask DataFrame is computed on the workers with each run.

    >>> wb.from_records(range(5), partitions=2).chunks()
    [[0, 1, 2], [3, 4]]
    """
    if _is(records, "dask.dataframe", "DataFrame", "Series"):
        return from_source(DaskFrameSource(records), partitions, on_error)
    snapshot, argument = _snapshot(records)
    _remember(argument)
    return from_source(Records([snapshot], chunked=False, typed=True), partitions, on_error)


@step("wb")
def from_chunks(
    chunks: Iterable[Iterable[T]], *, partitions: int | None = None, on_error: OnError = "raise"
) -> Pipe[T]:
    """Start from chunks that you cut yourself. Each is one partition, even if empty.

    >>> wb.from_chunks([[1, 2], [], [3]]).chunks()
    [[1, 2], [], [3]]
    """
    given = list(chunks) if isinstance(chunks, Iterable) else [chunks]
    if any(isinstance(chunk, str | bytes) for chunk in given):
        raise UsageError("Each chunk is a list of records. For a list of texts, use from_records.")
    taken = [_snapshot(chunk) for chunk in given]
    _remember([argument for _, argument in taken])
    partition_count(len(taken) or 1)
    source = Records([snapshot for snapshot, _ in taken], typed=True)
    return from_source(source, partitions, on_error)


@step("wb")
def from_bag(
    bag: dask.bag.Bag, *, partitions: int | None = None, on_error: OnError = "raise"
) -> Pipe[Any]:
    """Start from a Dask bag, partition for partition. It is computed with each run.

    >>> import dask.bag
    >>> wb.from_bag(dask.bag.range(4, npartitions=2)).chunks()
    [[0, 1], [2, 3]]
    """
    return from_source(BagSource(bag), partitions, on_error)
