"""Which frames cross a cluster together.

A task for each block would make mappers times reducers of them. So the blocks that one worker
holds for a few neighbouring tasks travel as one bundle, and the tasks grow with workers times
reducers at most.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.engine.backends.backend import Launch
from workbench.engine.tasks.frames import FileSlice

if TYPE_CHECKING:
    from distributed import Future

LARGEST_BUNDLE = 16 << 20
"""A bundle is whole in memory while it crosses, so more than this is cut into several."""
_WORTH_A_TASK = 1 << 20
_TINY = 128 << 10


@dataclass(eq=False)
class Held:
    """One task's output, in a file on one worker."""

    frames: list[Any]
    worker: str
    digest: bytes
    future: Future[Any] | None
    """The worker keeps the file for as long as the kernel keeps this."""
    launch: Launch | None
    """How to make it again, until nothing needs it any more."""

    @property
    def is_in_file(self) -> bool:
        """False if it is empty, or so small a result that it came with the task's report."""
        return bool(self.frames) and isinstance(self.frames[-1], FileSlice)


class HeldBlock(NamedTuple):
    output: Held
    indices: Sequence[int]

    def frames(self) -> list[Any]:
        return [self.output.frames[index] for index in self.indices]


@dataclass(eq=False)
class BundlePlan:
    worker: str
    number: int = field(default_factory=count().__next__)
    frames: list[FileSlice] = field(default_factory=list)
    size: int = 0
    future: Future[Any] | None = None


class Bundler:
    """Gives each frame a place in a bundle from its worker."""

    def __init__(self) -> None:
        self.bundles: list[BundlePlan] = []
        self._open: dict[str, BundlePlan] = {}
        self._places: dict[FileSlice, tuple[BundlePlan, int]] = {}

    def places(self, block: HeldBlock) -> list[tuple[BundlePlan, int]]:
        return [self._place(frame, block.output.worker) for frame in block.frames()]

    def close(self) -> None:
        """Put later frames in new bundles."""
        self._open.clear()

    def _place(self, frame: FileSlice, worker: str) -> tuple[BundlePlan, int]:
        if frame not in self._places:
            bundle = self._open.get(worker)
            if bundle is None or bundle.size + frame.size > LARGEST_BUNDLE:
                bundle = self._open[worker] = BundlePlan(worker)
                self.bundles.append(bundle)
            self._places[frame] = bundle, len(bundle.frames)
            bundle.frames.append(frame)
            bundle.size += frame.size
        return self._places[frame]


def neighbours(launches: Sequence[Launch], threads: int) -> Iterator[list[Launch]]:
    """Runs of tasks that are to share bundles: long enough to fill them, yet one a thread."""
    inputs = [_own_blocks(launch) for launch in launches]
    sizes = [sum(frame.size for block in blocks for frame in block.frames()) for blocks in inputs]
    share = max(_TINY, sum(sizes) / threads)
    group: list[Launch] = []
    size, holders = 0, set[str]()
    for launch, blocks, own in zip(launches, inputs, sizes, strict=True):
        group.append(launch)
        size += own
        holders.update(block.output.worker for block in blocks)
        if size and size + own / 2 >= min(share, len(holders) * _WORTH_A_TASK):
            yield group
            group, size, holders = [], 0, set()
    if group:
        yield group


def _own_blocks(launch: Launch) -> list[HeldBlock]:
    own = (blocks for step, blocks in launch.blocks.items() if step not in launch.broadcast)
    return [block for blocks in own for block in blocks if type(block) is HeldBlock]
