"""Chains that start from records in the kernel."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

from workbench.api.pipe import Pipe
from workbench.batch import Batch
from workbench.core.arguments import OnError, partition_count, traps
from workbench.core.calls import current_call, step
from workbench.core.errors import UsageError, brief
from workbench.io.memory import Records, frame_batch
from workbench.plan.nodes import Read
from workbench.plan.source import Source

if TYPE_CHECKING:
    import dask.bag

T = TypeVar("T")


class _Frame(Protocol):
    """A DataFrame. Without pandas' stubs, that name would match any argument."""

    def __iter__(self) -> Iterator[Any]: ...

    def itertuples(self) -> Any: ...


def from_source(source: Source, partitions: int | None, on_error: OnError) -> Pipe[Any]:
    return Pipe(Read(source, partition_count(partitions), traps(on_error)))


def _snapshot(records: Any) -> list[Any] | Batch:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(records, pandas.DataFrame):
        return frame_batch(records)
    if pandas and isinstance(records, pandas.Series):
        return frame_batch(records.reset_index(drop=True).to_frame(0)).columns[0]
    if isinstance(records, Pipe):
        raise UsageError("That is a Pipe already. Go on from it, or use its cache().")
    if isinstance(records, Mapping):
        raise UsageError("A dict would give only its keys. Pass its .items(), or a list of dicts.")
    if isinstance(records, os.PathLike) or not isinstance(records, Iterable):
        raise UsageError(f"Expected records, not {brief(records)}. For a file, use wb.read.")
    return list(records)


def _remember(snapshot: Any) -> None:
    """Put `snapshot` in the recorded call, so that its code and replays see the same records."""
    call = current_call()
    if not call.name.startswith("from_"):
        return
    if call.args and isinstance(call.args[0], list | Iterator):
        object.__setattr__(call, "args", (snapshot,))
    for name in {"records", "chunks"} & call.kwargs.keys():
        if isinstance(call.kwargs[name], list | Iterator):
            object.__setattr__(call, "kwargs", {**call.kwargs, name: snapshot})


@overload
def from_records(
    records: _Frame, *, partitions: int | None = None, on_error: OnError = "raise"
) -> Pipe[dict[str, Any]]: ...
@overload
def from_records(
    records: Iterable[T], *, partitions: int | None = None, on_error: OnError = "raise"
) -> Pipe[T]: ...
@step("wb")
def from_records(
    records: Iterable[Any], *, partitions: int | None = None, on_error: OnError = "raise"
) -> Pipe[Any]:
    """Start from a list or any other iterable, or from a DataFrame's rows as dicts.

    >>> wb.from_records(range(5), partitions=2).chunks()
    [[0, 1, 2], [3, 4]]
    """
    snapshot = _snapshot(records)
    _remember(snapshot)
    source = Records([snapshot], chunked=False)
    return from_source(source, partitions, on_error)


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
    snapshots = [_snapshot(chunk) for chunk in given]
    _remember(
        [new if isinstance(new, list) else old for new, old in zip(snapshots, given, strict=True)]
    )
    partition_count(len(snapshots) or 1)
    return from_source(Records(snapshots), partitions, on_error)


@step("wb")
def from_bag(
    bag: dask.bag.Bag, *, partitions: int | None = None, on_error: OnError = "raise"
) -> Pipe[Any]:
    """Start from a Dask bag, partition for partition. It is computed with each run.

    >>> import dask.bag
    >>> wb.from_bag(dask.bag.range(4, npartitions=2)).chunks()
    [[0, 1], [2, 3]]
    """
    from workbench.engine.backends.bags import BagSource

    return from_source(BagSource(bag), partitions, on_error)
