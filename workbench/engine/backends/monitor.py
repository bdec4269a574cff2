"""Waiting for a cluster's tasks, and noticing when its workers are unfit, dead or stuck."""

from __future__ import annotations

import asyncio
import concurrent.futures
import importlib.util
import queue
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

from distributed import Client, Future

from workbench.core.errors import ResourceError, WorkerError
from workbench.engine.backends import remote
from workbench.engine.backends.backend import (
    cancelled,
)
from workbench.engine.backends.bundling import Held

_POLL = 0.05
_ROLL_CALL = 0.5
"""Seconds between checks that the workers are still there."""
WAIT_FOR_WORKERS = 20.0
"""How long a run waits for a new worker once it has lost them all."""

Outcome: TypeAlias = tuple[Future[Any], concurrent.futures.Future[Any]]


def lacking(where: str) -> WorkerError:
    return WorkerError(
        f"The workbench package is missing on {where}. Install the same version of "
        "mapreduce-workbench on the scheduler and every worker, and restart them."
    )


def _capacities(client: Client) -> dict[str, remote.Capacity]:
    """Each worker's, once every process has proved able to run our tasks."""
    found = client.run(importlib.util.find_spec, "workbench", on_error="ignore")
    found["the scheduler"] = client.run_on_scheduler(importlib.util.find_spec, "workbench")
    if without := [where for where, spec in found.items() if spec is None]:
        raise lacking(", ".join(without))
    capacities: dict[str, remote.Capacity] = client.run(remote.prepare, on_error="ignore")
    for worker, capacity in capacities.items():
        for name, ours in remote.versions().items():
            if (theirs := capacity.versions.get(name, ours)) != ours:
                raise WorkerError(
                    f"{worker} has {name} {theirs}, and this machine {ours}. Install the same "
                    "version everywhere, and restart the workers."
                )
    return capacities


class Monitor:
    def __init__(self, client: Client, cancel: threading.Event) -> None:
        self.client, self._cancel, self.capacities = client, cancel, _capacities(client)
        self.threads = {worker: size.threads for worker, size in self.capacities.items()}
        """Of each worker that is alive."""
        self._was_staffed = bool(self.threads)
        """A cluster that had no workers to begin with may be scaling up from none."""
        self._checked = self._staffed = self._moved = time.monotonic()
        self._stuck: set[str] = set()

    def watch(
        self, futures: Iterable[Future[Any]], ready: queue.SimpleQueue[Outcome], wait: Any
    ) -> None:
        """Put each outcome in `ready`. Waiting on the client's loop lets it gather many at once."""

        def put(future: Future[Any], outcome: concurrent.futures.Future[Any]) -> None:
            ready.put((future, outcome))

        loop: Any = self.client.loop
        for future in futures:
            waiting = asyncio.run_coroutine_threadsafe(wait(future), loop.asyncio_loop)
            waiting.add_done_callback(partial(put, future))

    def next(
        self,
        ready: queue.SimpleQueue[Outcome],
        needed: Sequence[Held],
        label: str,
        unfinished: Callable[[], list[int]],
    ) -> Outcome | None:
        """The next outcome, if one comes soon. Raises if waiting on has become pointless."""
        if self._cancel.is_set():
            raise cancelled()
        if self.client.status not in ("running", "connecting"):
            raise concurrent.futures.CancelledError
        if time.monotonic() > self._checked + _ROLL_CALL:
            self.call_roll()
            if any(map(self.is_lost, needed)):
                raise remote.Lost
            if self._was_staffed and self._checked > self._staffed + WAIT_FOR_WORKERS:
                which = ", ".join(map(str, unfinished()[:20]))
                raise WorkerError(
                    f"Every worker of the cluster died during {label}, with partitions {which} "
                    "unfinished. Look at their logs, and start new ones."
                )
            self._check_not_stuck(needed, label)
        try:
            outcome = ready.get(timeout=_POLL)
        except queue.Empty:
            return None
        self._stuck, self._moved = set(), time.monotonic()
        return outcome

    def _check_not_stuck(self, needed: Sequence[Held], label: str) -> None:
        """A paused worker hands on none of its blocks, and Dask would wait for it for ever."""
        if self._checked < self._moved + WAIT_FOR_WORKERS:
            return
        states = self.client.run(remote.is_stuck, on_error="ignore")
        stuck = {worker for worker, is_stuck in states.items() if is_stuck}
        if len(stuck) < len(states):
            stuck &= {output.worker for output in needed}
        if still := sorted(stuck & self._stuck):
            raise ResourceError(
                f"{label} cannot go on, since Dask has paused {', '.join(still)} for lack of "
                "memory. Restart the workers, with a higher --memory-limit if it happens again."
            )
        self._stuck, self._moved = stuck, time.monotonic()

    def call_roll(self) -> None:
        self.threads, self._checked = self.client.nthreads(), time.monotonic()
        self._staffed = self._checked if self.threads else self._staffed

    def is_lost(self, output: Held) -> bool:
        return output.is_in_file and (output.future is None or output.worker not in self.threads)
