"""The two halves of an aggregation: the mapper with its combiner, and the reducer."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from workbench.agg.structural import MapGroups, Sorting
from workbench.batch import Batch, Groups, Tuples, Values, concat
from workbench.batch.compaction import compact
from workbench.batch.keying import group
from workbench.batch.lazy import Deferred
from workbench.batch.sizes import slices, weight
from workbench.engine.measurements import MAX_CULPRITS
from workbench.engine.tasks import folding
from workbench.engine.tasks.chunks import parsed_fields
from workbench.engine.tasks.evaluator import Evaluator
from workbench.engine.tasks.segments import (
    Gathered,
    KeyTally,
    Router,
    Segment,
    Sent,
    buckets,
    check_keys,
    deal,
    post,
    vague,
)
from workbench.engine.tasks.sorting import sorted_order
from workbench.engine.tasks.task import Head, Sink, Step, Task
from workbench.expr.functions import RECORD, Constant, Function
from workbench.expr.reshaping import Frozen
from workbench.plan.aggregator import Fold
from workbench.plan.source import Chunk


def _by_group(
    step: Step,
    aggregator: Fold,
    method: Callable[[Batch, Groups], Batch],
    keys: Batch,
    items: Batch,
    groups: Groups,
) -> Batch:
    """`method(items, groups)`, or an error that shows a group on which it fails."""
    try:
        return method(items, groups)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        failure: BaseException = error
    record: Any = "?"
    for code in range(groups.count):
        own = items.take(groups.order[groups.bounds[code] : groups.bounds[code + 1]])
        try:
            method(own, Groups(np.zeros(len(own), np.intp), 1))
        except (Exception, SystemExit) as error:
            rows = own.slice(0, 25).rows()
            shown = aggregator.without_keys(rows) if isinstance(aggregator, Sorting) else rows
            record, failure = (keys.row(code), shown), error
            break
    raise vague(step, record, failure, ". That is a key, with its values or its partial results.")


def _merge(step: Step, aggregator: Fold, segments: Sequence[Segment]) -> tuple[Segment, Groups]:
    keys, groups = group(concat([segment.keys for segment in segments]))
    states = concat([segment.payload for segment in segments])
    if groups.count < len(states):
        states = _by_group(step, aggregator, aggregator.merge_groups, keys, states, groups)
    counts = np.bincount(groups.codes, np.concatenate([segment.counts for segment in segments]))
    return Segment(keys, counts.astype(np.intp), states, True), groups


@dataclass
class Combiner(Sink):
    step: Step
    key_step: Step
    key: Function | None
    value: Function
    aggregator: Fold
    combine: bool
    router: Router

    def drain(self, chunks: Iterator[Chunk], task: Task) -> Sent:
        sent, evaluate = Sent(), Evaluator(self.step, task)

        def valued(chunk: Chunk) -> tuple[Chunk, Batch]:
            if isinstance(self.key, Frozen):  # packed once, as both the key and the value
                chunk = Chunk(compact(chunk.batch, sent.records_in), chunk.origin)
            sent.records_in += len(chunk.batch)
            if not isinstance(chunk.batch, Deferred) or self.value == RECORD:
                return chunk, evaluate(self.value, chunk)
            order = (evaluate(part, parsed_fields(chunk)) for part in self.value.children()[1:])
            return chunk, Tuples(chunk.batch, *order)

        arriving = map(valued, chunks)
        if first := next(arriving, None):
            singly = self.combine and folding.suits(self.aggregator, first[1])
            (self._fold if singly else self._gather)(chain([first], arriving), task, sent)
        return sent

    def _states(self) -> folding.States:
        return folding.States(self.step, self.key_step, self.aggregator, self.value)

    def _fold(self, arriving: Iterator[tuple[Chunk, Batch]], task: Task, sent: Sent) -> None:
        states, evaluate = self._states(), Evaluator(self.key_step, task)
        for chunk, values in arriving:
            keys = evaluate(self.key or Constant(None), parsed_fields(chunk))
            if task.spec.careful:
                check_keys(self.key_step, keys, chunk)
            states.add(keys, values, chunk)
            if states.weight() > task.spec.budget // 2:
                self._send(states.take(), None, task, sent)
        if states:
            self._send(states.take(), None, task, sent)

    def _gather(self, arriving: Iterator[tuple[Chunk, Batch]], task: Task, sent: Sent) -> None:
        gathered = Gathered(self.key_step, task, self.key or Constant(None))
        partial: list[Segment] = []
        replayed = self._states()
        for chunk, values in arriving:
            if is_deferred := isinstance(chunk.batch, Deferred):  # the chosen alone are parsed
                partial = self._flush(gathered, partial, task, sent, last=False)
            keys = gathered.add(chunk, values)
            if task.spec.careful:
                replayed = replayed if self.aggregator.combines else self._states()
                replayed.add(keys, values, chunk)
            if is_deferred or gathered.is_full():
                partial = self._flush(gathered, partial, task, sent, last=False)
        self._flush(gathered, partial, task, sent, last=True)

    def _flush(
        self, gathered: Gathered, partial: list[Segment], task: Task, sent: Sent, last: bool
    ) -> list[Segment]:
        """Combine what has gathered into `partial`, and send that on if it is large or the last."""
        if gathered.records:
            keys, groups, values = gathered.take()
            if not self.combine:
                self._send(Segment(keys, groups.sizes, values, False), groups, task, sent)
                return []
            states = _by_group(
                self.step, self.aggregator, self.aggregator.fold_groups, keys, values, groups
            )
            partial = [*partial, Segment(keys, groups.sizes, states, True)]
        # Merging only what has doubled keeps many small flushes linear.
        sizes = [len(segment.keys) for segment in partial]
        if not partial or (not last and len(sizes) > 1 and 2 * sizes[0] > sum(sizes)):
            return partial
        whole = _merge(self.step, self.aggregator, partial)[0] if len(partial) > 1 else partial[0]
        if last or weight(whole.keys) + weight(whole.payload) > task.spec.budget // 4:
            self._send(whole, None, task, sent)
            return []
        return [whole]

    def _send(self, segment: Segment, groups: Groups | None, task: Task, sent: Sent) -> None:
        targets = self.router.targets(segment.keys)
        post(deal(segment, groups, targets, self.router.reducers), task.writer, sent)


@dataclass
class Reducer(Head):
    step: Step
    aggregator: Fold
    router: Router
    keyed: bool
    sort_keys: bool
    index: int
    weight: int

    def read(self, task: Task) -> Iterator[Chunk]:
        tally = KeyTally(self.router.reducers)
        task.report.notes[self.step.id] = tally.load
        splittable = self.keyed and not self.sort_keys
        for (arriving,) in buckets([task.blocks[self.step.id]], self.weight * splittable, task):
            pairs = self._reduce(list(arriving), tally if task.spec.measure else None)
            tally.load.records_out += len(pairs)
            yield from map(Chunk, slices(pairs))

    def _reduce(self, segments: list[Segment], tally: KeyTally | None) -> Batch:
        aggregator = self.aggregator
        if not segments:
            if self.keyed:
                return Values([])
            keys: Batch = Values([None])
            none = Groups(np.empty(0, np.intp), 1)
            return Tuples(
                keys,
                _by_group(self.step, self.aggregator, self._of_nothing, keys, Values([]), none),
            )
        if segments[0].combined:
            merged, groups = _merge(self.step, aggregator, segments)
            keys, each = merged.keys, Groups(np.arange(groups.count), groups.count)
            results = _by_group(
                self.step, self.aggregator, self._present, keys, merged.payload, each
            )
        else:
            keys, groups = group(concat([segment.keys for segment in segments]))
            counts = np.concatenate([segment.counts for segment in segments])
            values = concat([segment.payload for segment in segments])
            owners = Groups(groups.codes.repeat(counts), groups.count)
            finish: Callable[[Batch, Groups], Batch] = aggregator.finish_groups
            if tally and isinstance(aggregator, MapGroups) and aggregator.function != RECORD:
                finish = functools.partial(self._timed, keys, tally)
            results = _by_group(self.step, self.aggregator, finish, keys, values, owners)
        self.router.verify(keys, self.index)
        if tally:
            tally.add(keys, groups, segments)
        pairs = Tuples(keys, results)
        return pairs.take(sorted_order([keys], [False])) if self.sort_keys else pairs

    def _timed(self, keys: Batch, tally: KeyTally, values: Batch, groups: Groups) -> Batch:
        """As `finish_groups`, with a note of the slowest keys."""
        states = self.aggregator.fold_groups(values, groups).rows()
        results, ticks = [], [time.perf_counter()]
        for state in states:
            results.append(self.aggregator.present(state))
            ticks.append(time.perf_counter())
        seconds = np.diff(ticks)
        slowest = [(keys.row(i), float(seconds[i])) for i in np.argsort(seconds)[-MAX_CULPRITS:]]
        tally.load.slow_keys = nlargest(MAX_CULPRITS, tally.load.slow_keys + slowest, itemgetter(1))
        return Values(results)

    def _present(self, states: Batch, groups: Groups) -> Batch:
        return self.aggregator.present_groups(states)

    def _of_nothing(self, values: Batch, groups: Groups) -> Batch:
        return Values([self.aggregator.present(self.aggregator.zero())])


class KeySample(NamedTuple):
    heavy: list[Any]
    loads: list[int]
    rest: int
    """The load of all the other keys."""
    light: list[Any]
    """Some of those."""


@dataclass
class KeySampler(Sink):
    """The heaviest keys of a partition, a sample of the others, and the load of each."""

    step: Step
    key: Function
    combine: bool
    kept: int

    def drain(self, chunks: Iterator[Chunk], task: Task) -> list[KeySample]:
        gathered, samples = Gathered(self.step, task, self.key), []
        for chunk in chunks:
            gathered.add(chunk, Values([]))
            if gathered.is_full():
                samples.append(self._sample(gathered))
        return [*samples, self._sample(gathered)] if gathered.records else samples

    def _sample(self, gathered: Gathered) -> KeySample:
        keys, groups, _ = gathered.take()
        order = np.argsort(-groups.sizes, kind="stable")
        loads = np.ones_like(groups.sizes) if self.combine else groups.sizes
        heavy, light = order[: self.kept], order[self.kept :]
        some = light[:: max(1, len(light) // self.kept)]
        return KeySample(
            keys.take(heavy).rows(),
            loads[heavy].tolist(),
            int(loads[light].sum()),
            keys.take(some).rows(),
        )
