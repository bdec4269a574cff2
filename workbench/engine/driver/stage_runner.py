"""Running one stage, and adding up its tasks' reports for the job."""

from __future__ import annotations

import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

from workbench.core.calls import Call
from workbench.core.errors import UsageError
from workbench.engine.backends.backend import Backend, Finished, Restart
from workbench.engine.driver.launches import launches_for
from workbench.engine.driver.partitions import Output, Partition, Partitions
from workbench.engine.measurements import Measurements, TaskLog, Trapped
from workbench.engine.options import Options, Progress
from workbench.engine.tasks.aggregation import KeySampler
from workbench.engine.tasks.endpoints import Count
from workbench.engine.tasks.operators import Throttle
from workbench.engine.tasks.task import Report, Sink, Step, WrongGuess
from workbench.plan.nodes import Node, Read
from workbench.plan.stages import describe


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
        self.lists_trapped = options.measure
        """Whether a `Run`, now or through a cache, will list trapped records and not only count."""
        self.trapped: dict[Node, list[Trapped]] = defaultdict(list)
        self.trapped_counts: Counter[Node] = Counter()
        self.corrections = 0
        self.stopped_early = False
        self.read_whole: set[Node] = set()
        """The nodes whose heads have run. Unless a limit `stopped_early`, they read everything."""
        self.failed: Report | None = None
        self._accounted: set[tuple[int, int]] = set()
        self._counted: set[tuple[int, int]] = set()

    def step(self, node: Node, call: Call | None = None, counted: bool = True) -> Step:
        """A new step for `node`. Only a `counted` one tells how many records the node gave."""
        self.nodes.append(node)
        if not counted:
            self.uncounted.add(len(self.nodes) - 1)
        label = call.label if call else describe(node.call)
        self.steps.append(Step(len(self.steps), label, (call or node.call).position))
        return self.steps[-1]

    def run(
        self,
        partitions: Partitions,
        sink: Sink,
        *,
        folder: str | None = None,
        first: int = 0,
        collected: bool = False,
    ) -> list[Output]:
        """Run a stage: a task for each partition, numbered from `first`. Gives their outputs.

        They are written to `folder`, if not to the job's. `collected` ones are for the kernel.
        """
        while True:
            finished = self._attempt(partitions, sink, folder, first, collected)
            failures = [one.report for one in finished if one.report.error]
            if not failures:
                outputs = [Output(one, self.backend) for one in finished]
                self._account(partitions, sink, finished)
                return outputs
            if not self._correct(partitions, finished) and not self._check_guesses(
                partitions, sink, first
            ):
                self._fail(failures[0])

    def exchange(self, partitions: Partitions, sink: Sink) -> list[Output]:
        """Run tasks that only rearrange blocks between two stages, and so count as neither."""
        finished = self._attempt(partitions, sink, silent=True)
        for one in finished:
            if one.report.error:
                self._fail(one.report)
        return [Output(one, self.backend) for one in finished]

    def _fail(self, report: Report) -> NoReturn:
        self.failed = report
        assert report.error is not None
        raise report.error from report.cause

    def _check_guesses(self, partitions: Partitions, sink: Sink, first: int) -> bool:
        """After a failure, let the steps that guess see every record: a guess may be its cause."""
        parts = []
        for part in partitions:
            guessing = [i for i, operator in enumerate(part.operators) if operator.guesses]
            if guessing and not isinstance(part.operators[0], Throttle):
                parts.append(replace(part, operators=part.operators[: guessing[-1] + 1]))
        finished = self._attempt(parts, Count(sink.step), first=first) if parts else []
        return self._correct(partitions, finished)

    def _correct(self, partitions: Partitions, finished: Sequence[Finished]) -> bool:
        """Correct the steps that guessed wrong, and tell whether there were any."""
        corrections = [
            one.report.error for one in finished if isinstance(one.report.error, WrongGuess)
        ]
        operators = {
            operator.step.id: operator for part in partitions for operator in part.operators
        }
        for correction in corrections:
            self.corrections += 1
            if isinstance(node := self.nodes[correction.step], Read):
                node.source.learn(correction.correction)
                raise Restart
            operators[correction.step].learn(correction.correction)
        return bool(corrections)

    def _label(self, partitions: Partitions, sink: Sink) -> str:
        parts = {tuple(map(id, part.operators)): part for part in partitions}.values()
        steps = [one.step for part in parts for one in (part.head, *part.operators)]
        return " > ".join(dict.fromkeys(step.label for step in (*steps, sink.step)))

    def _attempt(
        self,
        partitions: Partitions,
        sink: Sink,
        folder: str | None = None,
        first: int = 0,
        collected: bool = False,
        silent: bool = False,
    ) -> list[Finished]:
        stage, label = len(self.measurements.stages), self._label(partitions, sink)
        folder = folder or self.backend.folder
        launches = launches_for(self, partitions, sink, folder, first, collected)
        if stage == 0 and folder and (lost := self.options.lose_worker) is not None:
            if lost >= len(partitions):
                raise UsageError(
                    f"lose_worker={lost}, but the first stage has {len(partitions)} partitions."
                )
            marker = os.path.join(folder, "lost")
            launches[lost] = launches[lost]._replace(
                spec=launches[lost].spec._replace(die_once=marker)
            )
        finished: dict[int, Finished] = {}

        def show_progress() -> None:
            if self.options.on_progress and not silent:
                self.options.on_progress(Progress(stage, label, len(finished), len(partitions)))

        def done(one: Finished) -> None:
            finished[one.partition] = one
            show_progress()

        show_progress()
        if launches:
            self.backend.run(launches, label, done)
        return [finished[index] for index in sorted(finished)]

    def _account(self, partitions: Partitions, sink: Sink, finished: Sequence[Finished]) -> None:
        measured, counted = self.measurements, self._counted
        is_trial = isinstance(sink, KeySampler)  # the shuffle will call the key's function again
        stage = len(measured.stages)
        measured.stages.append(self._label(partitions, sink))
        for part, (partition, report, _, attempts) in zip(partitions, finished, strict=True):
            start = report.start - self.started
            measured.tasks.append(
                TaskLog(stage, partition, str(report.worker), start, report.seconds, attempts)
            )
            for name, had in report.names.items():
                self.names[name] = had or self.names.get(name, False)
            self.other_names = report.other_names | self.other_names
            self._account_records(part, report)
            if report.counters and not is_trial and (sink.step.id, part.serial) not in counted:
                counted.add((sink.step.id, part.serial))
                measured.tallies[self.nodes[sink.step.id]].update(report.counters)
            for listener in part.listeners:
                listener(report)

    def _account_records(self, part: Partition, report: Report) -> None:
        steps = [one.step.id for one in (part.head, *part.operators)]
        self.read_whole.add(self.nodes[steps[0]])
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
