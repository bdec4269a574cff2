"""Running one stage, and keeping the books of a job."""

from __future__ import annotations

import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from workbench.core.calls import Call
from workbench.core.errors import UsageError, WorkbenchError
from workbench.engine.backends.local import Backend, Finished, Launch
from workbench.engine.backends.pickling import can_ship, ship, unshippable_variable
from workbench.engine.driver.partitions import Block, Output, Part, Partitions
from workbench.engine.measurements import Measurements, TaskLog, Trapped
from workbench.engine.options import Options, Progress
from workbench.engine.tasks.endpoints import Count
from workbench.engine.tasks.frames import Frame, FrameWriter
from workbench.engine.tasks.operators import Throttle
from workbench.engine.tasks.task import Relearn, Report, Sink, Spec, Step
from workbench.plan.nodes import Node, Read
from workbench.plan.stages import describe


class Restart(Exception):
    """A source revised its decisions, so the job must start again."""


class StageRunner:
    def __init__(self, backend: Backend, options: Options, budget: int, careful: bool) -> None:
        self.backend, self.options, self.budget, self.careful = backend, options, budget, careful
        self.measurements = Measurements()
        self.started = time.time()
        self.nodes: list[Node] = []
        """The node of each step id."""
        self.steps: list[Step] = []
        self.uncounted: set[int] = set()
        self.names: dict[tuple[int, str], bool] = {}
        self.other_names: dict[tuple[int, str], list[Any]] = {}
        self.trapped: dict[Node, list[Trapped]] = defaultdict(list)
        self.trapped_counts: Counter[Node] = Counter()
        self.corrections = 0
        self.stopped_early = False
        self.failed: Report | None = None
        self._accounted: set[tuple[int, int]] = set()

    def step(self, node: Node, call: Call | None = None, counted: bool = True) -> Step:
        """A new step for `node`. Only a `counted` one tells how many records the node gave."""
        self.nodes.append(node)
        if not counted:
            self.uncounted.add(len(self.nodes) - 1)
        label = call.label if call else describe(node.call)
        self.steps.append(Step(len(self.steps), label, (call or node.call).position))
        return self.steps[-1]

    def run(
        self, flow: Partitions, sink: Sink, *, folder: str | None = None, first: int = 0
    ) -> list[Output]:
        """Run a task for each part, numbered from `first`. Returns their outputs in order."""
        while True:
            finished = self._attempt(flow, sink, folder or self.backend.folder, first)
            failures = [one.report for one in finished if one.report.error]
            if not failures:
                outputs = [Output(one, self.backend) for one in finished]
                self._account(flow, sink, finished)
                return outputs
            if not self._learn(flow, finished) and not self._learn_ahead(flow, sink, first):
                self.failed = report = failures[0]
                assert report.error is not None
                raise report.error from report.cause

    def _learn_ahead(self, flow: Partitions, sink: Sink, first: int) -> bool:
        """After a failure, let the steps that guess see every record: a guess may be its cause."""
        parts = []
        for part in flow:
            guessing = [i for i, operator in enumerate(part.operators) if operator.guesses]
            if guessing and not isinstance(part.operators[0], Throttle):
                parts.append(replace(part, operators=part.operators[: guessing[-1] + 1]))
        finished = self._attempt(parts, Count(sink.step), None, first) if parts else []
        return self._learn(flow, finished)

    def _learn(self, flow: Partitions, finished: Sequence[Finished]) -> bool:
        corrections = [
            one.report.error for one in finished if isinstance(one.report.error, Relearn)
        ]
        operators = {operator.step.id: operator for part in flow for operator in part.operators}
        for correction in corrections:
            self.corrections += 1
            if isinstance(node := self.nodes[correction.step], Read):
                node.source.learn(correction.correction)
                raise Restart
            operators[correction.step].learn(correction.correction)
        return bool(corrections)

    def _label(self, flow: Partitions, sink: Sink) -> str:
        parts = {tuple(map(id, part.operators)): part for part in flow}.values()
        steps = [one.step for part in parts for one in (part.head, *part.operators)]
        return " > ".join(dict.fromkeys(step.label for step in (*steps, sink.step)))

    def _attempt(
        self, flow: Partitions, sink: Sink, folder: str | None, first: int
    ) -> list[Finished]:
        stage, label = len(self.measurements.stages), self._label(flow, sink)
        work: dict[tuple[int, ...], Frame] = {}
        lost = self.options.lose_worker if stage == 0 else None
        if lost is not None and folder and lost >= len(flow):
            raise UsageError(f"lose_worker={lost}, but the first stage has {len(flow)} partitions.")
        launches = []
        for index, part in enumerate(flow, first):
            if (identity := tuple(map(id, part.operators))) not in work:
                work[identity] = self._shared(
                    shipped((part.operators, sink), [*part.operators, sink])
                )
            spec = self.spec(part, index, work[identity], folder)
            if folder and index == lost:
                spec = spec._replace(die_once=os.path.join(folder, "lost"))
            blocks = [block for blocks in part.blocks.values() for block in blocks]
            launches.append(
                Launch(spec, [b.handle() if isinstance(b, Block) else b for b in blocks])
            )
        finished: list[Finished] = []

        def show_progress() -> None:
            if self.options.on_progress:
                self.options.on_progress(Progress(stage, label, len(finished), len(flow)))

        def done(one: Finished) -> None:
            finished.append(one)
            show_progress()

        show_progress()
        if launches:
            self.backend.run(launches, label, done)
        return sorted(finished, key=lambda one: one.partition)

    def spec(self, part: Part, index: int, work: Frame, folder: str | None) -> Spec:
        slots = tuple((step, len(blocks)) for step, blocks in part.blocks.items())
        head = shipped(part.head, [part.head])
        return Spec(
            head, work, slots, index, folder, self.budget, self.options.measure, self.careful
        )

    def _shared(self, data: bytes) -> Frame:
        """Functions that hold a lot of data go to a file, and not down the pipe with each task."""
        if len(data) < 1 << 20 or self.backend.folder is None:
            return data
        writer = FrameWriter(self.backend.folder)
        writer.add(data, 0, 0)
        writer.close()
        return writer.frames[0]

    def _account(self, flow: Partitions, sink: Sink, finished: Sequence[Finished]) -> None:
        measured = self.measurements
        stage = len(measured.stages)
        measured.stages.append(self._label(flow, sink))
        for part, (partition, report, _, attempts) in zip(flow, finished, strict=True):
            start = report.start - self.started
            measured.tasks.append(
                TaskLog(stage, partition, str(report.worker), start, report.seconds, attempts)
            )
            for name, had in report.names.items():
                self.names[name] = had or self.names.get(name, False)
            self.other_names = report.other_names | self.other_names
            self._account_records(part, report)
            for listener in part.listeners:
                listener(report)

    def _account_records(self, part: Part, report: Report) -> None:
        steps = [one.step.id for one in (part.head, *part.operators)]
        # A source that several steps use is read for each, and must count only once.
        repeated = {step for step in steps if (step, part.serial) in self._accounted}
        self._accounted.update((step, part.serial) for step in steps)
        for step in steps:
            if step not in repeated and step not in self.uncounted and step in report.counts:
                self.measurements.records_out.setdefault(self.nodes[step], []).append(
                    report.counts[step]
                )
        for step, trapped in report.trapped:
            if step not in repeated:
                self.trapped[self.nodes[step]].append(trapped)
        for step, count in report.trapped_counts.items():
            if step not in repeated:
                self.trapped_counts[self.nodes[step]] += count
        self.measurements.left_out += [row for step, row in report.left_out if step not in repeated]
        for (step, topic), count in report.tallies.items():
            if step not in repeated:
                self.measurements.tallies[self.nodes[step]][topic] += count


def shipped(value: object, members: Sequence[Any]) -> bytes:
    try:
        return ship(value)
    except Exception as error:
        culprit = next((member for member in members if not can_ship(member)), members[0])
        variable = unshippable_variable(culprit)
        what = (
            f"it uses the variable {variable!r}, which" if variable else "its function or records"
        )
        problem: WorkbenchError = UsageError(
            f"{what} cannot be sent to a worker ({error}). Create such an object inside the "
            "function, or once for each partition with map_partitions."
        )
        raise culprit.step.blame(problem) from error
