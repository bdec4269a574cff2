"""Reading what a job has stored: in the kernel, or as the source of a loop's next round."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from workbench.core.errors import UsageError
from workbench.engine.backends.backend import Backend
from workbench.engine.driver.partitions import Block, Partitions
from workbench.engine.tasks.endpoints import Loader
from workbench.engine.tasks.frames import load
from workbench.plan.source import Chunk, Reject, Source, Split


def fetch(partitions: Partitions, backend: Backend) -> Iterator[Iterator[Chunk]]:
    """The chunks of each of these stored partitions."""
    blocks = iter(
        backend.fetch([block.handle() for part in partitions for block in part.stored_blocks])
    )
    for part in partitions:
        assert isinstance(part.head, Loader)
        frames = [frame for block in islice(blocks, len(part.stored_blocks)) for frame in block]
        yield part.head.window(map(load, frames))


class Stored(Source):
    """One round's state in `iterate`."""

    def __init__(
        self, partitions: Partitions, backend: Backend, fields: tuple[str, ...] | None
    ) -> None:
        self._flow: Partitions | None = partitions
        self._backend, self._fields, self._partitions = backend, fields, len(partitions)
        self._size = sum(b.total("weight") for part in partitions for b in part.stored_blocks) // 4

    def _held(self) -> Partitions:
        if self._flow is None:
            raise UsageError("A round's state lasts only until the next. Collect it inside until.")
        return self._flow

    def release(self) -> None:
        self._flow = None

    @property
    def windows(self) -> list[tuple[Sequence[Block], int, int]]:
        return [
            (part.stored_blocks, part.head.skip, part.head.count)
            for part in self._held()
            if isinstance(part.head, Loader)
        ]

    def fields(self) -> tuple[str, ...] | None:
        return self._fields

    def size(self) -> int:
        return self._size

    def default_partitions(self) -> int:
        return self._partitions

    def splits(self, count: int, fields: frozenset[str] | None) -> Sequence[Split]:
        raise NotImplementedError("the engine reads its windows")

    def read_whole(self, reject: Reject) -> Iterator[Chunk]:
        return (chunk for chunks in fetch(self._held(), self._backend) for chunk in chunks)
