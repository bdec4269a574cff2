"""The kernel's view of records that workers will compute, or have stored."""

from __future__ import annotations

import contextlib
import os
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, count, groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from workbench.engine.backends.local import Backend, Finished
from workbench.engine.tasks.endpoints import Loader
from workbench.engine.tasks.task import Head, Operator, Report, Step


class Output:
    """What one task wrote. Its file goes when nothing refers to it any more."""

    def __init__(self, finished: Finished, backend: Backend) -> None:
        self.report, self.frames, self.backend = finished.report, finished.frames, backend
        if self.report.path:
            weakref.finalize(self, _remove, self.report.path, os.getpid())

    def whole(self) -> Block:
        return Block(self, range(len(self.report.infos)))


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork that is exiting
        with contextlib.suppress(OSError):
            os.unlink(path)


class Block(NamedTuple):
    """Some of the frames of one output."""

    output: Output
    indices: Sequence[int]

    def handle(self) -> Any:
        return self.output.backend.block(self.output.frames, self.indices)

    def total(self, measure: str) -> int:
        infos = self.output.report.infos
        return sum(getattr(infos[index], measure) for index in self.indices)


Listener: TypeAlias = Callable[[Report], None]


@dataclass(frozen=True)
class Part:
    """One partition: a task that lacks only its sink."""

    head: Head
    blocks: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    operators: tuple[Operator, ...] = ()
    listeners: tuple[Listener, ...] = ()
    serial: int = field(default_factory=count().__next__)
    """The same for all the parts that continue one head."""

    def then(self, operator: Operator, **changes: Any) -> Part:
        return replace(self, operators=(*self.operators, operator), **changes)

    @property
    def is_stored(self) -> bool:
        return isinstance(self.head, Loader) and not self.operators

    @property
    def stored_blocks(self) -> Sequence[Block]:
        return self.blocks[self.head.step.id]


Partitions: TypeAlias = list[Part]


def loading(step: Step, blocks: Sequence[Block], skip: int = 0, count: int | None = None) -> Part:
    total = sum(block.total("records") for block in blocks)
    return Part(Loader(step, skip, total if count is None else count), {step.id: blocks})


def recut(step: Step, outputs: Sequence[Output], bounds: Sequence[int]) -> Partitions:
    """The outputs' records, in order, cut at `bounds`."""
    frames = [(output, i) for output in outputs for i in range(len(output.report.infos))]
    starts = [0, *accumulate(output.report.infos[i].records for output, i in frames)]
    flow = []
    for start, stop in pairwise(bounds):
        first, last = bisect_right(starts, start) - 1, bisect_left(starts, stop)
        shares = groupby(frames[first:last] if stop > start else [], itemgetter(0))
        blocks = [Block(output, [index for _, index in share]) for output, share in shares]
        flow.append(loading(step, blocks, start - starts[first], stop - start))
    return flow
