"""A job from start to end: its backend and folder, its restarts, and its final checks."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, TypeVar

from workbench.core import settings
from workbench.core.calls import user_frame
from workbench.core.errors import (
    Cancelled,
    KindError,
    RecordError,
    ResourceError,
    TrappedWarning,
    UnknownFieldError,
    UsageError,
    WorkbenchError,
    WorkerError,
)
from workbench.engine.backends.backend import Backend, Inline, Restart
from workbench.engine.backends.pickling import nested_run
from workbench.engine.driver import caching
from workbench.engine.measurements import Measurements
from workbench.engine.options import Options
from workbench.engine.tasks.endpoints import Count
from workbench.engine.tasks.task import IN_TASK
from workbench.plan import checks
from workbench.plan import nodes as n
from workbench.plan.listings import one_look
from workbench.plan.pruning import Needs

if TYPE_CHECKING:
    from workbench.engine.driver.planner import Planner
    from workbench.engine.driver.result import Result

T = TypeVar("T")

_IDLE_WORKER = 200_000_000
_LARGEST_BUDGET = 512 << 20


def _budget(memory_limit: int) -> int:
    """What a task may hold before it spills. A join takes about three times that in all."""
    return min(max(memory_limit // 6, (memory_limit - _IDLE_WORKER) // 3), _LARGEST_BUDGET)


def _active_client() -> Any:
    with contextlib.suppress(KeyError, AttributeError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


@contextlib.contextmanager
def _backend(options: Options) -> Iterator[Backend]:
    if options.inline:
        yield Inline(options)
    elif client := _active_client():
        from workbench.engine.backends.cluster import Cluster

        yield Cluster(client, options)
    else:
        # Not at the top, since importing them fails while Python exits, and that is explained.
        from workbench.engine.backends.local import Local
        from workbench.engine.backends.pool import POOL

        POOL.start()  # a worker boots while Dask is imported, to count the cores
        chosen = settings.current()
        try:
            folder = caching.Folder(chosen.temp_dir)
        except OSError as error:
            raise ResourceError(
                f"No temporary folder can be made ({error}). Free some disk space, or choose "
                "another with wb.configure(temp_dir=...)."
            ) from error
        try:
            with (local := Local(options, chosen, folder.path)).threads:
                yield local
        finally:
            folder.remove()


def _attempt(
    ends: Mapping[n.Node, Needs],
    body: Callable[[Planner], T],
    options: Options,
    jobs: list[Planner],
    careful: bool = False,
    unsplit: bool = False,
) -> T:
    """Run `body` until no source asks for a restart. The last job is left in `jobs`."""
    while True:
        with contextlib.ExitStack() as held, contextlib.suppress(Restart):
            held.enter_context(one_look(afresh=True))
            if not options.sampled:
                checks.check_plan(ends)  # again after a restart, which may have widened a type
            backend = held.enter_context(_backend(options))
            # Most of the engine loads here, while the first workers start.
            from workbench.engine.driver.planner import Planner
            from workbench.engine.driver.stage_runner import StageRunner

            chosen = settings.current()
            memory = min(chosen.memory_limit, backend.memory_limit or chosen.memory_limit)
            runner = StageRunner(backend, options, _budget(memory), careful)
            jobs[:] = [Planner(ends, runner, chosen, unsplit)]
            try:
                return body(jobs[0])
            except BaseException:
                jobs[0].discard()
                raise


def _execute(
    ends: Mapping[n.Node, Needs], body: Callable[[Planner], T], options: Options
) -> tuple[T, Measurements]:
    if IN_TASK.get():
        raise nested_run()
    jobs: list[Planner] = []
    try:
        return _checked(ends, body, options, jobs)
    except (RecordError, UsageError, UnknownFieldError) as error:
        plan = jobs[0].plan if jobs else None
        if not plan or not (plan.reorders or (plan.moves and isinstance(error, KindError))):
            raise
    # A moved filter may have met a record that the chain as written never gives it.
    return _checked(ends, body, replace(options, optimise=False, lose_worker=None), [])


def _checked(
    ends: Mapping[n.Node, Needs],
    body: Callable[[Planner], T],
    options: Options,
    jobs: list[Planner],
) -> tuple[T, Measurements]:
    started = time.perf_counter()
    try:
        value = _attempt(ends, body, options, jobs)
    except (RuntimeError, Cancelled, WorkerError) as error:
        # Once the main thread has ended, Python lets nothing start a thread pool or a process.
        if getattr(threading, "_SHUTTING_DOWN", False):
            raise Cancelled(
                "The run cannot go on, since Python is exiting. Call join() on its thread before "
                "the script ends."
            ) from error
        raise
    except RecordError as error:
        if jobs and jobs[0].plan.reorders:
            raise
        if jobs and _types_widen(jobs[0], options):
            return _execute(ends, body, options)
        better = _better_error(error, jobs[0], ends, body, options) if jobs else error
        raise better.with_traceback(None) from better.__cause__
    job = jobs[0]
    _check_names(job, job.runner.names, job.runner.other_names, options, job.runner.stopped_early)
    if not options.sampled:
        tallies, whole = job.runner.measurements.tallies, not job.runner.stopped_early
        checks.check_run(job.plan.ends.values(), tallies, whole, partial(_tallies_of, options))
    for read, fields in job.fields_read.items():
        if not job.runner.stopped_early and read in job.runner.read_whole:
            read.source.was_read(fields)
    caching.ENTRIES.update(job.new_entries)
    measured = job.runner.measurements
    measured.seconds = time.perf_counter() - started
    measured.trapped = [record for records in job.runner.trapped.values() for record in records]
    measured.trapped_count = job.runner.trapped_counts.total()
    if measured.trapped_count and not options.measure:
        _warn(measured)
    return value, measured


def _warn(measured: Measurements) -> None:
    count = measured.trapped_count
    records = "1 record was" if count == 1 else f"{count:,} records were"
    warnings.warn(
        f"{records} trapped; run().trapped lists them.", TrappedWarning, stacklevel=user_frame()[1]
    )


def _types_widen(job: Planner, options: Options) -> bool:
    """Whether a source's types widen once it is read to the end, which may mend a failure."""
    widened = False
    for node in list(job.built):
        if (
            isinstance(node, n.Read)
            and not node.source.settled()
            and not job.stages.needs_only_head(node)
        ):
            before, quiet = node.source.decisions(), replace(options, lose_worker=None)
            with contextlib.suppress(RecordError):
                _attempt({node: job.needs.get(node)}, methodcaller("count", node), quiet, [])
            widened |= node.source.decisions() != before
    return widened


def _better_error(
    error: RecordError,
    job: Planner,
    ends: Mapping[n.Node, Needs],
    body: Callable[[Planner], Any],
    options: Options,
) -> WorkbenchError:
    """The error to show: a misspelt field that caused it, or a rerun's with the whole record."""
    from workbench.engine.tasks.segments import is_vague

    if failed := job.runner.failed:
        names = {key: had or job.runner.names.get(key, False) for key, had in failed.names.items()}
        try:
            _check_names(job, names, failed.other_names, options, early=True)
        except UnknownFieldError as unknown:
            return unknown
    again = replace(options, lose_worker=None)
    if job.pruned or is_vague(error):
        try:
            _attempt(ends, body, again, [], careful=True)
        except RecordError as exact:
            error = exact
    if is_vague(error):  # a value may clash only with those of another partition
        with contextlib.suppress(ResourceError):
            try:
                _attempt(ends, body, again, [], careful=True, unsplit=True)
            except RecordError as exact:
                return exact if exact.step == error.step and not is_vague(exact) else error
    return error


def _check_names(
    job: Planner,
    names: Mapping[tuple[int, str], bool],
    others: Mapping[tuple[int, str], list[Any]],
    options: Options,
    early: bool,
) -> None:
    """Raise for a field that no record has. A run that ended `early` has not seen them all."""
    for (step, name), had in sorted(names.items(), key=lambda item: item[0][0]):
        node = job.runner.nodes[step]
        beside = None if had else _names_beside(node, name, options, early, job.pruned)
        if beside is None:
            continue
        choices = dict.fromkeys((*beside, *others.get((step, name), ())))
        choices.pop(name, None)
        blamed = job.runner.steps[step]
        error = UnknownFieldError(name, choices, blamed.label)
        error.position = blamed.position
        raise error


def _names_beside(
    node: n.Node, name: str, options: Options, early: bool, pruned: bool
) -> list[Any] | None:
    """What records have in place of a field that a step never met, if a pruned run missed that.

    `None` if a record that the step never saw, or that a filter took from it, may have the field.
    """
    from workbench.engine.tasks.operators import Prober

    sides = [(n.unfiltered(source), applied) for source, applied in n.functions_of(node)]
    saw_all = not early and [makers for makers, _ in sides] == [[source] for source in node.inputs]
    if saw_all and not pruned:
        return []

    def probe(job: Planner) -> list[Any] | None:
        for makers, functions in sides:
            step = job.runner.step(node, counted=False)
            prober = Prober(step, functions, name, glances=saw_all)
            job.runner.run(
                [part.then(prober) for one in makers for part in job.partitions(one)], Count(step)
            )
            if not job.runner.names.get((step.id, name), True):
                return job.runner.other_names.get((step.id, name), [])
        return None

    ends = dict.fromkeys(one for makers, _ in sides for one in makers)
    found = None
    with contextlib.suppress(RecordError):  # the input cannot be read to its end
        found = _attempt(ends, probe, replace(options, lose_worker=None), [])
    return found or [] if saw_all else found


def execute(
    nodes: Sequence[n.Node], body: Callable[[Planner], T], options: Options | None = None
) -> tuple[T, Measurements]:
    """Run `body` with a job over `nodes`. It is called again if a source revises its types."""
    return _execute(dict.fromkeys(nodes), body, options or Options())


def evaluate(*nodes: n.Node, options: Options | None = None) -> tuple[list[Result], Measurements]:
    """The records of each node. Steps that they share run once."""
    return execute(nodes, lambda job: [job.result(node) for node in nodes], options)


def _tallies_of(options: Options, node: n.Node) -> checks.Tallies:
    quiet = replace(options, sampled=True, measure=True, lose_worker=None)
    try:
        return _execute({node: frozenset()}, lambda job: job.count(node), quiet)[1].tallies
    except RecordError:  # past where the run itself read
        return {}


def count(node: n.Node, options: Options | None = None) -> int:
    return _execute({node: frozenset()}, lambda job: job.count(node), options or Options())[0]
