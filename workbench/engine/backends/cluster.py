"""Running stages on the active `dask.distributed.Client`. Stored records stay on its workers.

Dask schedules the tasks and moves their inputs. It cannot see the files in which outputs are kept,
so when a worker dies the kernel has the tasks that wrote those run again.
"""

from __future__ import annotations

import concurrent.futures
import math
import pickle
import queue
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dask.task_spec import DataNode
from distributed import Client, Future, KilledWorker

from workbench.core.errors import UsageError, WorkerError
from workbench.engine.backends import remote
from workbench.engine.backends.backend import (
    ATTEMPTS,
    GRACE,
    PATIENCE,
    Backend,
    Finished,
    Launch,
    Restart,
    died,
)
from workbench.engine.backends.bundling import Held, HeldBlock
from workbench.engine.backends.monitor import Monitor, Outcome, lacking
from workbench.engine.backends.submission import Submission, run_beside_files
from workbench.engine.options import Options
from workbench.engine.tasks.frames import Frame

_USABLE_MEMORY = 0.7
"""Of a worker's limit. Dask pauses it at 0.8."""
_BUNDLES_MEMORY = 0.2
_UNLIMITED = 4 << 30

_restarts: weakref.WeakKeyDictionary[threading.Event, int] = weakref.WeakKeyDictionary()
"""For each run, known by its cancel event."""


def _outputs_in(blocks: Iterable[Any]) -> list[Held]:
    return list(dict.fromkeys(block.output for block in blocks if type(block) is HeldBlock))


class Cluster(Backend):
    is_remote = True

    def __init__(self, client: Client, options: Options) -> None:
        if options.lose_worker is not None:
            raise UsageError("lose_worker works on the local pool only. Close the Client first.")
        if client.asynchronous:
            raise UsageError("Runs need a Client made with asynchronous=False.")
        super().__init__(options)
        self.client, self.identity = client, client.id
        self._monitor = Monitor(client, options.cancel)
        sizes = self._monitor.capacities
        self._outputs = weakref.WeakSet[Held]()
        self.workers = max(1, sum(self._monitor.threads.values()))
        shares = [limit * _USABLE_MEMORY / threads for threads, limit, _ in sizes.values() if limit]
        self.memory_limit = int(min(shares)) if shares else None
        memory = sum(size.memory_limit or _UNLIMITED for size in sizes.values())
        self._room = int(_BUNDLES_MEMORY * memory)

    def block(self, frames: Held, indices: Sequence[int]) -> Any:
        return HeldBlock(frames, indices) if len(indices) else []

    def holds(self, frames: Held) -> bool:
        return not frames.is_in_file or (
            frames.future is not None and frames.future.status == "finished"
        )

    def release(self, frames: Held) -> None:
        future, frames.future, frames.launch = frames.future, None, None
        if future is not None:
            future.release()

    def discard(self) -> None:
        for output in list(self._outputs):
            self.release(output)

    def fetch(self, blocks: Sequence[Any]) -> Sequence[Sequence[Frame]]:
        stored = [i for i, block in enumerate(blocks) if block and block.output.is_in_file]
        _, values = self._read([blocks[i] for i in stored], remote.read, _result)
        fetched = dict(zip(stored, values, strict=True))
        return [fetched.get(i) or (block and block.frames()) for i, block in enumerate(blocks)]

    def for_graph(self, blocks: Sequence[Any]) -> Sequence[Any]:
        """Futures of bundles, which stay in files. Dask moves them as it does any value."""
        futures, _ = self._read([block for block in blocks if block], remote.keep, _completion)
        # One that is lost later must fail, and not wait for ever for the worker that died.
        anywhere = {future.key: None for future in futures}
        self.client.run_on_scheduler(
            lambda dask_scheduler: dask_scheduler.set_restrictions(anywhere)
        )
        remaining = iter(futures)
        return [next(remaining) if block else DataNode(None, []) for block in blocks]

    def _read(
        self, blocks: Sequence[HeldBlock], read: Any, wait: Any
    ) -> tuple[list[Future[Any]], list[Any]]:
        """A future of what `read` makes of each block's frames, and what `wait` gives for it."""
        outputs, label = _outputs_in(blocks), "the reading of a result"
        for _ in range(ATTEMPTS):
            with self._explaining(), self._noting_losses(outputs):
                self._restore(outputs, label)
                parts = [(block.output.worker, block.frames()) for block in blocks]
                futures = run_beside_files(self.client, read, parts)
                ready, values = queue.SimpleQueue[Outcome](), dict[Future[Any], Any]()
                self._monitor.watch(futures, ready, wait)
                while len(values) < len(futures):
                    if outcome := self._monitor.next(ready, outputs, label, list):
                        values[outcome[0]] = outcome[1].result()
                return futures, [values[future] for future in futures]
        raise _keep_dying(label)

    def run(self, launches: Sequence[Launch], label: str, done: Callable[[Finished], None]) -> None:
        finished: dict[int, Finished] = {}
        attempts: dict[int, int] = defaultdict(int)

        def note(one: Finished) -> None:
            attempts[one.partition] += 1
            finished[one.partition] = one
            done(one._replace(attempts=attempts[one.partition]))

        todo, fewest, tries = list(launches), len(launches), 0
        while todo and not any(one.report.error for one in finished.values()):
            # Losses may go on for as long as the stage gains ground between them.
            tries, fewest = 1 if len(todo) < fewest else tries + 1, min(fewest, len(todo))
            if tries > ATTEMPTS:
                raise died([launch.spec.partition for launch in todo], label)
            inputs = _outputs_in(block for launch in todo for block in launch.all_blocks())
            with self._explaining(), self._noting_losses(inputs):
                self._restore(inputs, label)
                self._attempt(todo, inputs, label, note)
            kept = {
                index for index, one in finished.items() if not self._monitor.is_lost(one.frames)
            }
            todo = [launch for launch in launches if launch.spec.partition not in kept]

    def _attempt(
        self,
        launches: Sequence[Launch],
        inputs: Sequence[Held],
        label: str,
        done: Callable[[Finished], None],
    ) -> None:
        """Run the tasks once. Raises `Lost` if a worker that holds some of their `inputs` dies."""
        submission = Submission(self.client, launches, self._monitor.threads, self._room)
        ready = queue.SimpleQueue[Outcome]()
        first_failed = stop_at = math.inf
        killers: list[int] = []
        try:
            while submission and time.monotonic() < stop_at:
                if stop_at == math.inf:
                    self._monitor.watch(submission.submit_more(), ready, _result)
                elif not killers and submission.unfinished()[0] > first_failed:
                    break
                if not (outcome := self._monitor.next(ready, inputs, label, submission.unfinished)):
                    continue
                future, result = outcome
                launch = submission.finish(future)
                try:
                    ran: remote.Ran = result.result()
                except KilledWorker:
                    # Dask blames every task that the worker was given, so there may be several.
                    killers.append(launch.spec.partition)
                    stop_at = min(stop_at, time.monotonic() + GRACE)
                    continue
                self._monitor.threads.setdefault(ran.worker, 1)  # it may have only just joined
                output = Held(ran.frames, ran.worker, ran.digest, future, launch)
                self._outputs.add(output)
                if not output.is_in_file:
                    self.release(output)
                done(Finished(launch.spec.partition, report := pickle.loads(ran.report), output))
                if report.error:
                    first_failed = min(first_failed, launch.spec.partition)
                    stop_at = min(stop_at, time.monotonic() + PATIENCE)
        finally:
            submission.cancel()
        if killers:
            raise died(sorted(killers), label)

    @contextmanager
    def _noting_losses(self, outputs: Sequence[Held]) -> Iterator[None]:
        try:
            yield
        except remote.Lost as lost:
            self._monitor.call_roll()
            for output in (one for one in outputs if one.is_in_file):
                if output.frames[-1].path in lost.args:
                    output.future = None

    def _restore(self, outputs: Sequence[Held], label: str) -> None:
        """Redo the tasks whose outputs are lost. The job starts again if that cannot be done."""
        stages: dict[str, dict[int, tuple[Held, Launch]]] = defaultdict(dict)
        for output in filter(self._monitor.is_lost, outputs):
            output.future = None
            if (launch := output.launch) is None:
                raise self._restart(label)
            stages[launch.spec.stage][launch.spec.partition] = output, launch
        for lost in stages.values():
            finished: list[Finished] = []
            self.run([lost[index][1] for index in sorted(lost)], label, finished.append)
            redone = {one.partition: one for one in finished}
            for index, (output, _) in lost.items():
                # The kernel has planned by the old frames: others could lose or double records.
                again = redone.get(index)
                if again is None or again.report.error or again.frames.digest != output.digest:
                    raise self._restart(label)
                vars(output).update(vars(again.frames))

    def _restart(self, label: str) -> Exception:
        run = self.options.cancel
        _restarts[run] = _restarts.get(run, 0) + 1
        return Restart() if _restarts[run] <= ATTEMPTS else _keep_dying(label)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (concurrent.futures.CancelledError, OSError) as error:
            raise WorkerError(
                "The cluster was closed or restarted during the run. Connect a new Client, or "
                "close this one to run on this machine."
            ) from error
        except ModuleNotFoundError as error:
            raise lacking(f"a worker that joined during the run ({error})") from error


def _keep_dying(label: str) -> WorkerError:
    return WorkerError(
        f"Workers keep dying during {label}, and what they held is lost each time. Look at their "
        "logs, and for a record that crashes a library, ends the process or exhausts memory."
    )


async def _result(future: Future[Any]) -> Any:
    return await future


async def _completion(future: Future[Any]) -> None:
    if error := await future.exception():
        raise error
