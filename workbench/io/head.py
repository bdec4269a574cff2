"""The first records of a source, as a source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.expr.types import Schema
from workbench.plan.source import Chunk, Reject, Source, Split


def _first(chunks: Iterator[Chunk], count: int) -> Iterator[Chunk]:
    for batch, origin in chunks:
        yield Chunk(batch.slice(0, count) if len(batch) > count else batch, origin)
        if (count := count - len(batch)) <= 0:
            return


@dataclass
class _HeadSplit(Split):
    whole: Split
    count: int

    def read(self, fields: frozenset[str] | None, reject: Reject) -> Iterator[Chunk]:
        return _first(self.whole.read(fields, reject), self.count)


@dataclass(eq=False)
class Head(Source):
    """Unlike a `limit`, it leaves a run no way to read further. Records keep their lines."""

    whole: Source
    count: int

    def fields(self) -> tuple[str, ...] | None:
        return self.whole.fields()

    def schema(self) -> Schema:
        return self.whole.schema()

    def size(self) -> int:
        return min(self.whole.size(), 200 * self.count)

    def default_partitions(self) -> int:
        return 1

    def splits(self, count: int, fields: frozenset[str] | None) -> Sequence[Split]:
        return [_HeadSplit(self.whole.splits(1, fields)[0], self.count)]

    def read_whole(self, reject: Reject) -> Iterator[Chunk]:
        return _first(self.whole.read_whole(reject), self.count)

    def decisions(self) -> Sequence[tuple[str, str]]:
        return self.whole.decisions()

    def settled(self) -> bool:
        return self.whole.settled()

    def learn(self, correction: Any) -> None:
        self.whole.learn(correction)
