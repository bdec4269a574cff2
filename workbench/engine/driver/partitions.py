"""The kernel's view of records that workers will compute, or have stored."""

from __future__ import annotations

import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, count, groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from workbench.engine.backends.backend import Backend, Finished
from workbench.engine.tasks.endpoints import Loader
from workbench.engine.tasks.task import Head, Operator, Report, Step


class Output:
    """What one task wrote. Its file is removed once nothing refers to this object."""

    def __init__(self, finished: Finished, backend: Backend) -> None:
        self.report, self.frames, self.backend = finished.report, finished.frames, backend
        weakref.finalize(self, backend.release, self.frames).atexit = False

    def whole(self) -> Block:
        return Block(self, range(len(self.report.infos)))


class Block(NamedTuple):
    """Some of the frames of one output."""

    output: Output
    indices: Sequence[int]

    def handle(self) -> Any:
        """What the backend needs to bring these frames to a task, or to the kernel."""
        return self.output.backend.block(self.output.frames, self.indices)

    def total(self, measure: str) -> int:
        """The sum over its frames of a field of `FrameInfo`."""
        infos = self.output.report.infos
        return sum(getattr(infos[index], measure) for index in self.indices)


Listener: TypeAlias = Callable[[Report], None]


@dataclass(frozen=True)
class Partition:
    """How to compute one partition of a node's records. With a sink, it becomes a task."""

    head: Head
    blocks: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    """The stored inputs of the head and the operators, by their steps' ids."""
    operators: tuple[Operator, ...] = ()
    listeners: tuple[Listener, ...] = ()
    """Called in the kernel with the task's report."""
    serial: int = field(default_factory=count().__next__)
    """The same for all the partitions that go on from one head."""

    def then(self, operator: Operator, **changes: Any) -> Partition:
        return replace(self, operators=(*self.operators, operator), **changes)

    @property
    def is_stored(self) -> bool:
        return isinstance(self.head, Loader) and not self.operators

    @property
    def stored_blocks(self) -> Sequence[Block]:
        return self.blocks[self.head.step.id]


Partitions: TypeAlias = list[Partition]


def stored_partition(
    step: Step, blocks: Sequence[Block], skip: int = 0, count: int | None = None
) -> Partition:
    """The partition that loads `count` of the blocks' records, from `skip`."""
    total = sum(block.total("records") for block in blocks)
    return Partition(Loader(step, skip, total if count is None else count), {step.id: blocks})


def recut(step: Step, outputs: Sequence[Output], bounds: Sequence[int]) -> Partitions:
    """The outputs' records, in order, cut at `bounds`."""
    frames = [(output, i) for output in outputs for i in range(len(output.report.infos))]
    starts = [0, *accumulate(output.report.infos[i].records for output, i in frames)]
    partitions = []
    for start, stop in pairwise(bounds):
        first, last = bisect_right(starts, start) - 1, bisect_left(starts, stop)
        blocks = as_blocks(frames[first:last] if stop > start else [])
        partitions.append(stored_partition(step, blocks, start - starts[first], stop - start))
    return partitions


def as_blocks(frames: Sequence[tuple[Output, int]]) -> list[Block]:
    """Frames, each given by its output and its index there, as blocks in the same order."""
    shares = groupby(frames, itemgetter(0))
    return [Block(output, [index for _, index in share]) for output, share in shares]
