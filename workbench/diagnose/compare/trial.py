"""One chain, run by the engine and on one machine."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from workbench import single
from workbench.core.errors import RecordError, UnknownFieldError
from workbench.diagnose.compare import steps
from workbench.diagnose.compare.agreement import Account, Execution, account_for, of_answers
from workbench.diagnose.compare.isolation import copies, isolated
from workbench.diagnose.compare.sameness import Difference, Grade, as_multisets
from workbench.diagnose.compare.shrinking import spread
from workbench.diagnose.counts import stopped_early
from workbench.engine.driver.job import evaluate
from workbench.engine.driver.result import collector_paused
from workbench.engine.options import Options, Progress
from workbench.plan import nodes
from workbench.plan.nodes import Node

PROBE = 60
"""How many of the records that enter a step are kept for checking its laws."""

Failure = RecordError | UnknownFieldError


class OneMachine:
    """The oracle's run of a chain, on private copies of its functions.

    With `careful`, each step's records are kept as they were before a later step could change
    them. `reorder` rearranges, in place, the records whose order no rule promises.
    """

    def __init__(
        self,
        end: Node,
        options: Options,
        careful: bool = False,
        reorder: Callable[[list[Any]], None] | None = None,
    ) -> None:
        twins = isolated(end)
        self._originals = {twin: node for node, twin in twins.items()}
        self._options, self._careful, self._reorder = options, careful, reorder
        self.records: dict[Node, list[Any]] = {}
        self.probes: dict[Node, list[Any]] = {}
        self.failure: Failure | None = None
        self._report(0)
        started = time.perf_counter()
        try:
            with collector_paused():
                single.Machine(self._note).evaluate(twins[end])
        except (RecordError, UnknownFieldError) as error:
            self.failure = error
        self.seconds = time.perf_counter() - started

    def _note(self, twin: Node, records: list[Any]) -> None:
        node = self._originals[twin]
        if self._reorder and steps.scrambles(node):
            self._reorder(records)
        self.records[node] = copies(records) if self._careful else records
        self.probes[node] = copies(spread(records, PROBE))
        self._report(len(self.records))

    def _report(self, done: int) -> None:
        if self._options.on_progress:
            self._options.on_progress(Progress(0, "On one machine", done, len(self._originals)))


class Trial:
    """Both answers, and on demand why they differ."""

    def __init__(self, end: Node, options: Options) -> None:
        self.end, self.options = end, options
        self.plan = nodes.upstream(end)
        self.answer: list[Any] = []
        self.failure: Failure | None = None
        isolated(end)  # resets the variables of the user's classes
        started = time.perf_counter()
        try:
            (result,), _ = evaluate(end, options=options)
            self.answer = result.rows()
        except (RecordError, UnknownFieldError) as error:
            self.failure = error
        self.seconds = time.perf_counter() - started

    @cached_property
    def single(self) -> OneMachine:
        return OneMachine(self.end, self.options)

    @cached_property
    def careful(self) -> OneMachine:
        """The oracle's run with each step's records copied, in case a later step changes them."""
        if any(map(steps.runs_users_code, self.plan)):
            return OneMachine(self.end, self.options, careful=True)
        return self.single

    @cached_property
    def difference(self) -> Difference:
        return of_answers(self.end, self.answer, self.single.records[self.end])

    @cached_property
    def account(self) -> Account:
        """The first step at which the two runs differ."""
        if self.failure or self.single.failure:
            return Account(Grade.DIFFERENT)
        if self.difference.grade < Grade.DIFFERENT:
            return Account(self.difference.grade)
        # The steps before the first shuffle hold most of the records, and are seldom at fault.
        early = steps.before_any_shuffle(self.plan)
        if self.end in early:
            return self.exact_account
        return self._account(self.single, [node for node in self.plan if node not in early])

    @cached_property
    def exact_account(self) -> Account:
        """As `account`, but comparing the steps before the first shuffle too."""
        return self._account(self.careful, self.plan)

    def _account(self, baseline: OneMachine, wanted: list[Node]) -> Account:
        other = self.engine_records(wanted)
        if self.end not in other:
            return Account(Grade.DIFFERENT)
        found = account_for(self.end, baseline.records, other)
        if (
            found.grade is Grade.IDENTICAL
            and as_multisets(self.answer, other[self.end]).grade > Grade.ROUNDING
        ):
            return Account(Grade.DIFFERENT)  # the engine's own answer changes from run to run
        return found

    def engine_records(self, wanted: list[Node]) -> Execution:
        """The engine's records for these nodes, from one run. Nodes that fail are left out."""
        isolated(self.end)
        partly = stopped_early(self.plan)
        for some in (wanted, [node for node in wanted if node not in partly]):
            try:
                results, _ = evaluate(*some, options=quiet(self.options))
            except (RecordError, UnknownFieldError):
                continue
            return {node: result.rows() for node, result in zip(some, results, strict=True)}
        return {}


def quiet(options: Options) -> Options:
    """`options` for a further run, which repeats no warning or check of the first."""
    return replace(options, measure=True, lose_worker=None, sampled=True)
