"""Runs the whole chain in the background, and knows whether the result is out of date."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from workbench.api.pipe import Pipe
from workbench.builder.model.background import Lane
from workbench.builder.model.building import Built, Link, Problem
from workbench.builder.model.columns import Sheet
from workbench.diagnose.compare.agreement import of_answers
from workbench.diagnose.compare.sameness import Difference, Grade
from workbench.diagnose.counts import step_counts
from workbench.display.run import Run, run
from workbench.engine.options import Options, Progress


@dataclass(frozen=True, eq=False)
class Outcome:
    built: Built
    run: Run[Any]
    sheet: Sheet
    before: Run[Any] | None = None
    """The run that a remedy was meant to improve on."""

    @cached_property
    def counts(self) -> dict[Link, int]:
        """The records that each step gave, but for those that a limit stopped early."""
        counts = step_counts(self.run.measurements)
        found = {link: counts.get(link.result.call) for link in self.built.links.values()}
        return {
            link: count.records_out
            for link, count in found.items()
            if count and count.records_out is not None
        }

    def change_of_answer(self) -> Difference | None:
        """How the answer differs from the one before the remedy; `None` if it is the same."""
        if self.before is None or self.before.fingerprint == self.run.fingerprint:
            return None
        found = of_answers(self.run.pipe.node, self.before.collect(), self.run.collect())
        return found if found.grade > Grade.ROUNDING else None


class Runner:
    def __init__(
        self,
        on_progress: Callable[[], None],
        on_end: Callable[[], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.lane = Lane(on_error)
        self.outcome: Outcome | None = None
        self.progress: dict[int, Progress] | None = None
        """By stage, while a run is on."""
        self._failed: tuple[Built, Problem] | None = None
        self._on_progress, self._on_end = on_progress, on_end

    def current(self, built: Built) -> Outcome | None:
        """The outcome, unless its steps, variables or files have changed."""
        return None if not self.outcome or built.changed_since(self.outcome.built) else self.outcome

    def problem(self, built: Built) -> Problem | None:
        if self._failed and list(self._failed[0].links) == list(built.links):
            return None if built.changed_since(self._failed[0]) else self._failed[1]
        return None

    def start(
        self,
        pipe: Pipe[Any],
        built: Built,
        *,
        before: Run[Any] | None = None,
        lose_worker: bool = False,
    ) -> None:
        self.progress, self._failed = {}, None
        lost = 0 if lose_worker else None
        self.lane.start(partial(self._run, pipe, built, before, lost, self.progress))

    def cancel(self) -> None:
        self.lane.cancel()
        self.progress = None

    def _run(
        self,
        pipe: Pipe[Any],
        built: Built,
        before: Run[Any] | None,
        lost: int | None,
        stages: dict[int, Progress],
        cancel: threading.Event,
    ) -> None:
        shown_at = 0.0

        def progressed(progress: Progress) -> None:
            nonlocal shown_at
            stages[progress.stage] = progress
            if time.monotonic() > shown_at + 0.1:
                shown_at = time.monotonic()
                self._on_progress()

        try:
            done = run(pipe, Options(cancel=cancel, on_progress=progressed, lose_worker=lost))
            sheet = Sheet(done.result.partitions, built.longest.headings if built.longest else None)
            outcome = Outcome(built, done, sheet, before)
            if not cancel.is_set():
                self.outcome = outcome
        except Exception as error:
            if not cancel.is_set():
                self._failed = built, Problem(_blamed(built, error), error)
        if self.progress is stages:
            self.progress = None
        self._on_end()


def _blamed(built: Built, error: Exception) -> int:
    """The step at fault: for an error in a joined chain, the join; failing all else, the last."""
    label, position = getattr(error, "step", None), getattr(error, "position", None)
    at_position = None
    for index, link in built.links.items():
        if link.result.call.position == position:
            at_position = index
            if link.result.call.label == label:
                return index
    for index, link in built.links.items():
        call = link.result.call
        others = (v for v in (*call.args, *call.kwargs.values()) if isinstance(v, Pipe))
        if any(step.label == label for other in others for step in other.call.chain()):
            return index
    return max(built.links) if at_position is None else at_position
