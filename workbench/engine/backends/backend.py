"""What the driver needs of the place where tasks run, and the simplest such place: this process."""

from __future__ import annotations

import contextlib
import os
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from workbench.core.errors import Cancelled, WorkerError
from workbench.engine.backends.bags import BagPartition
from workbench.engine.options import Options
from workbench.engine.tasks.frames import FileSlice, Frame, is_readable
from workbench.engine.tasks.task import Blocks, Report, TaskSpec, run_task

ATTEMPTS = 3
GRACE = 0.3
"""How long a task may go on once its run is over, which keeps short ones' workers warm."""
PATIENCE = 1.0
"""After a failure, how long earlier partitions have to fail too, so that errors are repeatable."""


class Restart(Exception):
    """The job must start again: a source revised its decisions, or stored records were lost."""


class Launch(NamedTuple):
    """One task, ready to run."""

    spec: TaskSpec
    blocks: Blocks
    """Each is what `Backend.block` gave, or a `BagPartition`."""
    broadcast: frozenset[int] = frozenset()
    """The steps whose list of blocks is also that of other tasks of the stage."""
    is_light: bool = False
    """Whether it is known to take less time than handing it to a worker does."""

    def all_blocks(self) -> list[Any]:
        return [block for blocks in self.blocks.values() for block in blocks]

    def mapped(self, convert: Callable[[Any], Any]) -> Blocks:
        return {step: list(map(convert, blocks)) for step, blocks in self.blocks.items()}


class Finished(NamedTuple):
    partition: int
    report: Report
    frames: Any
    """The frames, or on a cluster a handle on them."""
    attempts: int = 1


class Backend(ABC):
    identity: Hashable = "this machine"
    """Stored records can be read by any backend with the same identity."""
    folder: str | None = None
    """The job's folder, where that is on this machine."""
    is_remote = False
    workers: int = 1
    memory_limit: int | None = None
    """The bytes that one task may use, where `wb.configure` is not all that limits them."""

    def __init__(self, options: Options) -> None:
        self.options, self._process = options, os.getpid()

    @abstractmethod
    def run(self, launches: Sequence[Launch], label: str, done: Callable[[Finished], None]) -> None:
        """Run the tasks, calling `done` for each, and again for one that had to be redone.

        It may end early once a report has an error.
        """

    def block(self, frames: Any, indices: Sequence[int]) -> Any:
        return [frames[index] for index in indices]

    def fetch(self, blocks: Sequence[Any]) -> Sequence[Sequence[Frame]]:
        """Each block's frames, for the kernel to load."""
        return blocks

    def for_graph(self, blocks: Sequence[Any]) -> Sequence[Any]:
        """For each block, an argument that gives its frames to a task of the user's own graph."""
        from dask.task_spec import DataNode

        return [DataNode(None, block) for block in blocks]

    def holds(self, frames: Any) -> bool:
        """Whether a task's output, perhaps from an earlier run, can still be read."""
        return all(map(is_readable, frames[-1:]))

    def discard(self) -> None:  # noqa: B027
        """Free what a failed job stored outside its folder, which a traceback would keep."""

    def release(self, frames: Any) -> None:
        """Free a task's output. A fork that is exiting must leave it alone."""
        if frames and isinstance(frames[-1], FileSlice) and os.getpid() == self._process:
            with contextlib.suppress(OSError):
                os.unlink(frames[-1].path)


def died(partitions: Sequence[int], label: str) -> WorkerError:
    which = " or ".join(map(str, partitions[:20]))
    return WorkerError(
        f"Partition {which} of {label} killed its worker each time it was tried. Look in it "
        "for a record that crashes a library, ends the process or exhausts memory."
    )


def cancelled() -> Cancelled:
    return Cancelled("The run was cancelled.")


def task_key(name: str, launch: Launch) -> tuple[str, int]:
    # Dask starts independent tasks from the largest key down; we want them in order.
    return f"workbench-{name}", 999_999 - launch.spec.partition


class Inline(Backend):
    def run(self, launches: Sequence[Launch], label: str, done: Callable[[Finished], None]) -> None:
        for launch in launches:
            if self.options.cancel.is_set():
                raise cancelled()
            blocks = launch.mapped(lambda b: b.computed() if isinstance(b, BagPartition) else b)
            pickled, frames = run_task(launch.spec, blocks)
            done(Finished(launch.spec.partition, report := pickle.loads(pickled), frames))
            if report.error:
                return
