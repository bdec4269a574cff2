"""One task on a worker: a head that reads, fused operators, and a sink."""

from __future__ import annotations

import errno
import os
import signal
import sys
import time
import traceback
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, TypeVar

from workbench.core.counters import counting
from workbench.core.errors import (
    RecordError,
    ResourceError,
    UsageError,
    WorkbenchError,
    WorkerError,
    brief,
)
from workbench.engine.backends.pickling import can_ship, dumps, unship
from workbench.engine.measurements import MAX_TRAPPED, LeftOutRow, Trapped
from workbench.engine.tasks.frames import (
    Frame,
    FrameInfo,
    FrameWriter,
    Unpicklable,
    cannot_spill,
    load,
)
from workbench.engine.tasks.stage_cache import STAGE_CACHE
from workbench.plan.source import Chunk

T = TypeVar("T")


class Step(NamedTuple):
    """What a worker knows of a plan's node."""

    id: int
    label: str
    position: int

    def blame(self, error: WorkbenchError) -> WorkbenchError:
        if error.step is None:
            error.step, error.args = self.label, (f"{self.label}: {error}",)
        if error.position is None:
            error.position = self.position
        return error


class WrongGuess(Exception):
    """A step met data that its guess does not fit. The kernel corrects it and tries again."""

    def __init__(self, step: int, correction: Any) -> None:
        super().__init__(step, correction)
        self.step, self.correction = step, correction


class TaskSpec(NamedTuple):
    """What the kernel sends a worker, besides the task's blocks."""

    head: bytes
    work: Frame
    """The operators and the sink, pickled together since their functions may share variables."""
    stage: str
    """Unique to one run of one stage."""
    partition: int
    folder: str | None
    """Where the task may write files. With none, it keeps everything in memory."""
    inline_bytes: int
    budget: int
    """How many bytes of records a sink or a reducer may hold before it spills."""
    measure: bool
    careful: bool
    """Whether to trade speed for a more exact error."""
    lists_trapped: bool
    die_once: str | None = None


Blocks: TypeAlias = Mapping[int, Sequence[Any]]
"""A task's inputs, by the id of the step that reads them. A block is a list of frames."""


@dataclass
class Report:
    """What a task tells the kernel. It holds no records but those that failed."""

    value: Any = None
    infos: list[FrameInfo] = field(default_factory=list)
    counts: dict[int, int] = field(default_factory=dict)
    notes: dict[int, Any] = field(default_factory=dict)
    names: dict[tuple[int, str], bool] = field(default_factory=dict)
    """Whether any record had each field that a step read."""
    other_names: dict[tuple[int, str], list[Any]] = field(default_factory=dict)
    trapped: list[tuple[int, Trapped]] = field(default_factory=list)
    trapped_counts: dict[int, int] = field(default_factory=dict)
    left_out: list[tuple[int, LeftOutRow]] = field(default_factory=list)
    tallies: Counter[tuple[int, Any]] = field(default_factory=Counter)
    """Counts by step and topic."""
    counters: Counter[Any] | None = None
    """What its functions counted, by topic."""
    error: BaseException | None = None
    cause: BaseException | None = None
    worker: int = field(default_factory=os.getpid)
    start: float = field(default_factory=time.time)
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    own_seconds: float = 0.0


class Task:
    def __init__(self, spec: TaskSpec, blocks: Blocks) -> None:
        self.spec, self.blocks, self.report = spec, blocks, Report()
        self.writer = FrameWriter(spec.folder, spec.inline_bytes)
        self.limited = False
        """Whether a limit may end the task early, so that no step should read ahead."""

    def shared(self, key: Hashable, build: Callable[[], T]) -> T:
        """`build()`, called once in this process for the whole stage. It must not be changed."""
        value: T = STAGE_CACHE.get(self.spec.stage, key, build)
        return value

    def trap(self, step: Step, count: int, records: Iterable[Trapped]) -> None:
        """Count records that were set aside. `records` is read only as far as they are listed."""
        report = self.report
        report.trapped_counts[step.id] = report.trapped_counts.get(step.id, 0) + count
        room = MAX_TRAPPED - len(report.trapped) if self.spec.lists_trapped else 0
        for one in islice(records, room):
            one.error.with_traceback(None)
            report.trapped.append((step.id, one))


class Member(ABC):
    """A part of a task."""

    step: Step


class Head(Member):
    """The start of a task: it reads a source's split, stored records or a shuffle's blocks."""

    @abstractmethod
    def read(self, task: Task) -> Iterator[Chunk]: ...


class Operator(Member):
    """A step that is fused into a task, between its head and its sink."""

    guesses = False
    """Whether it may raise `WrongGuess`."""

    @abstractmethod
    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]: ...

    def learn(self, correction: Any) -> None:
        """Called in the kernel after it raised `WrongGuess`."""
        raise NotImplementedError


class Sink(Member):
    """The end of a task: it stores, counts or writes the records, or is a shuffle's mapper."""

    @abstractmethod
    def drain(self, chunks: Iterator[Chunk], task: Task) -> Any:
        """Consume the records, write any frames, and return a small value for the kernel."""


def _counted(chunks: Iterator[Chunk], step: Step, report: Report) -> Iterator[Chunk]:
    report.counts[step.id] = 0
    try:
        for chunk in chunks:
            if count := len(chunk.batch):
                report.counts[step.id] += count
                yield chunk
    except WorkbenchError as error:
        step.blame(error)
        raise


def _own_clock() -> float:
    """Wall time, less the time spent queued for a core and an allowance for imports."""
    try:
        with open("/proc/thread-self/schedstat") as stats:
            now = time.perf_counter() - int(stats.read().split()[1]) / 1e9
    except OSError:
        now = time.thread_time()
    return now - 0.003 * len(sys.modules)


IN_TASK = ContextVar("in_task", default=False)


def run_task(spec: TaskSpec, blocks: Blocks) -> tuple[bytes, list[Frame]]:
    """Returns the pickled `Report`, which holds any failure, and the frames written."""
    task = Task(spec, blocks)
    report, clock = task.report, _own_clock if spec.measure else time.perf_counter
    started, cpu_started, own_started = time.perf_counter(), time.thread_time(), clock()
    try:
        token = IN_TASK.set(True)
        try:
            with STAGE_CACHE.in_use(spec.stage):
                report.value = _run(task)
        finally:
            IN_TASK.reset(token)
            task.writer.close()
    except (Exception, SystemExit) as error:
        report.error = _explained(error, spec)
        report.cause = report.error.__cause__
        if report.cause and report.cause.__traceback__:
            lines = traceback.format_tb(report.cause.__traceback__.tb_next)
            report.cause.add_note("On the worker:\n" + "".join(lines).rstrip())
    report.infos = task.writer.infos
    report.seconds = time.perf_counter() - started
    report.cpu_seconds = time.thread_time() - cpu_started
    report.own_seconds = max(0.0, clock() - own_started)
    return _pickled(report), task.writer.frames


def run_tasks(tasks: Sequence[tuple[TaskSpec, Blocks]]) -> list[tuple[bytes, list[Frame]]]:
    return [run_task(*task) for task in tasks]


def _run(task: Task) -> Any:
    spec = task.spec
    try:
        head = unship(spec.head)
        operators, sink = unship(spec.work if isinstance(spec.work, bytes) else load(spec.work))
    except (ImportError, AttributeError) as error:
        raise WorkerError(
            f"A worker lacks code that this chain needs ({error}). Install it on every worker."
        ) from error
    if spec.die_once and not os.path.exists(spec.die_once):
        os.mkdir(spec.die_once)
        next(head.read(task), None)
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    chunks = _counted(head.read(task), head.step, task.report)
    for operator in operators:
        chunks = _counted(operator.apply(chunks, task), operator.step, task.report)
    try:
        with counting() as counts:
            value = sink.drain(chunks, task)
        task.report.counters = counts
        return value
    except WorkbenchError as error:
        raise sink.step.blame(error) from error.__cause__
    except Unpicklable as error:
        problem = UsageError(f"a record cannot leave its worker: {error.__cause__}.")
        raise sink.step.blame(problem) from error.__cause__


def _explained(error: BaseException, spec: TaskSpec) -> BaseException:
    if isinstance(error, WorkbenchError | WrongGuess):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        explained: WorkbenchError = cannot_spill(error)
    elif isinstance(error, MemoryError):
        explained = ResourceError(f"A worker ran out of memory on partition {spec.partition}.")
    else:
        kind = type(error).__name__
        explained = WorkerError(f"Partition {spec.partition} failed: {kind}: {error}")
    explained.__cause__ = error
    return explained


def _portable(value: Any) -> Any:
    if can_ship(value):
        return value
    return RuntimeError(repr(value)) if isinstance(value, BaseException) else brief(value)


def _pickled(report: Report) -> bytes:
    try:
        return dumps(report)
    except Exception:  # the failing record, or the user's exception, cannot be pickled
        if isinstance(report.error, RecordError):
            report.error.record = _portable(report.error.record)
        report.cause = _portable(report.cause)
        report.trapped = [
            (step, Trapped(t.step, _portable(t.record), _portable(t.error), t.location))
            for step, t in report.trapped
        ]
        return dumps(report)
