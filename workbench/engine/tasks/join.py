"""The tasks of a join on a worker, for each strategy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np

from workbench.batch import (
    Groups,
    Indices,
    Values,
    concat,
)
from workbench.batch.keying import group
from workbench.batch.sizes import SLICE, slices
from workbench.core.errors import UsageError
from workbench.core.keys import canonical_all, key_hash, key_hashes
from workbench.engine.measurements import MAX_CULPRITS
from workbench.engine.tasks.chunks import coalesced
from workbench.engine.tasks.endpoints import names_in
from workbench.engine.tasks.evaluator import Evaluator
from workbench.engine.tasks.frames import load
from workbench.engine.tasks.join_table import Matches, Shape, Table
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
)
from workbench.engine.tasks.task import Head, Operator, Relearn, Sink, Step, Task
from workbench.expr.functions import RECORD, Function
from workbench.plan.source import Chunk


def is_hot(records: Any, mapper_records: int, reducers: int, least: int) -> Any:
    """Whether a skew join deals a key with so many records in one mapper over all the reducers."""
    return records >= max(least, mapper_records / (4 * reducers))


@dataclass
class JoinMapper(Sink):
    step: Step
    key: Function
    record: Function
    router: Router
    hot_from: int | None = None
    """For the streamed side of a skew join: the fewest records that make a key hot."""
    copied: Sequence[Any] = ()
    """For the other side: the hot keys, whose records every reducer needs."""

    def drain(self, chunks: Iterator[Chunk], task: Task) -> Sent:
        gathered, evaluate, sent = (
            Gathered(self.step, task, self.key),
            Evaluator(self.step, task),
            Sent(),
        )
        for chunk in chunks:
            records = evaluate(self.record, chunk)
            gathered.add(chunk, records)
            sent.records_in += len(records)
            if self.record != RECORD:
                sent.names |= names_in(records)
            if gathered.is_full():
                self._flush(gathered, task, sent)
        if gathered.records:
            self._flush(gathered, task, sent)
        return sent

    def _flush(self, gathered: Gathered, task: Task, sent: Sent) -> None:
        keys, groups, records = gathered.take()
        (targets, hashed), reducers = self.router.route(keys), self.router.reducers
        hot, codes, copies = np.empty(0, np.intp), groups.codes, None
        if self.hot_from is not None:
            hot = np.flatnonzero(is_hot(groups.sizes, len(records), reducers, self.hot_from))
            sent.split_keys += keys.take(hot).rows()
        elif self.copied:
            wanted = set(canonical_all(list(self.copied)))
            alike = np.flatnonzero(np.isin(hashed, key_hashes(list(wanted))))
            hot = alike[[key in wanted for key in canonical_all(keys.take(alike).rows())]]
        if len(hot) and reducers > 1:
            # A hot key gets an extra entry for each reducer but its home.
            shifts = np.arange(1, reducers)
            first_extra = np.full(len(keys), -1)
            first_extra[hot] = len(keys) + np.arange(len(hot)) * len(shifts)
            members = np.flatnonzero(first_extra[codes] >= 0)
            members = members[Groups(codes[members], len(keys)).order]
            if self.hot_from is not None:
                turns = (np.arange(len(members)) + task.spec.partition) % reducers
                codes = codes.copy()
                moved = members[turns > 0]
                codes[moved] = first_extra[codes[moved]] + turns[turns > 0] - 1
            else:
                extra = (first_extra[codes[members]][:, None] + shifts - 1).ravel()
                codes = np.concatenate([codes, extra])
                records = concat([records, records.take(members.repeat(len(shifts)))])
                copies = np.arange(len(keys) + len(hot) * len(shifts)) >= len(keys)
            keys = concat([keys, keys.take(hot.repeat(len(shifts)))])
            targets = np.concatenate(
                [targets, ((targets[hot][:, None] + shifts) % reducers).ravel()]
            )
            filled = np.bincount(codes, minlength=len(keys)) > 0
            used = np.flatnonzero(filled)
            keys, targets, codes = keys.take(used), targets[used], (np.cumsum(filled) - 1)[codes]
            groups, copies = Groups(codes, len(used)), None if copies is None else copies[used]
        segment = Segment(keys, groups.sizes, records, False, copies=copies)
        post(deal(segment, groups, targets, reducers), task.writer, sent)


@dataclass
class JoinReducer(Head):
    step: Step
    shape: Shape
    router: Router
    index: int
    built_blocks: int
    weight: int
    split_keys: Sequence[Any]

    def read(self, task: Task) -> Iterator[Chunk]:
        tally, matches = KeyTally(self.router.reducers), Matches()
        task.report.notes[self.step.id] = tally.load, matches
        blocks = task.blocks[self.step.id]
        sides = blocks[: self.built_blocks], blocks[self.built_blocks :]
        for built, streamed in buckets(sides, self.weight, task):
            segments = list(built)
            table, seen = Table(segments, self.shape, matches), list[Segment]()
            found = [np.empty(0, np.intp)]
            for segment in _bundled(streamed, seen if task.spec.measure else None, len(table.keys)):
                if not self.split_keys:
                    self.router.verify(segment.keys, self.index)
                found.append(table.find(segment.keys))
                each = (found[-1] if task.spec.measure else found.pop()).repeat(segment.counts)
                for start, batch in zip(count(0, 4 * SLICE), slices(segment.payload, 4 * SLICE)):
                    yield from table.probe(Chunk(batch), each[start : start + len(batch)])
            yield from table.leftovers(self.split_keys)
            if task.spec.measure and (segments or seen):
                self._tally(tally, table, segments, seen, np.concatenate(found))
        tally.load.records_out = matches.records_out

    def _tally(
        self,
        tally: KeyTally,
        table: Table,
        built: list[Segment],
        seen: list[Segment],
        found: Indices,
    ) -> None:
        """Count both sides' keys. Only those that the table lacks are still to be grouped."""
        keys, absent = table.keys, np.flatnonzero(found == len(table.keys))
        if len(absent):
            strangers = concat([segment.keys for segment in seen]).take(absent)
            keys, groups = group(concat([keys, strangers]))
            found[absent] = groups.codes[len(table.keys) :]
        sides = [(built, table.key_codes), (seen, found)]
        (lefts, left_codes), (rights, right_codes) = sides[:: 1 if self.shape.build_left else -1]
        groups = Groups(np.concatenate([left_codes, right_codes]), len(keys))
        tally.add(keys, groups, lefts + rights, len(left_codes))


def _bundled(
    segments: Iterator[Segment], seen: list[Segment] | None, keys: int
) -> Iterator[Segment]:
    """Segments merged to outweigh a table of `keys`. Each is noted in `seen`, less its records."""
    held: list[Segment] = []
    for segment in chain(segments, [None]):
        if segment:
            held.append(segment)
            if seen is not None:
                seen.append(segment._replace(payload=Values([])))
        if held and (segment is None or sum(len(one.payload) for one in held) >= 2 * keys):
            keys_, counts, payloads, *_ = zip(*held, strict=True)
            yield Segment(concat(keys_), np.concatenate(counts), concat(payloads), False)
            held = []


def _broadcast_table(step: Step, shape: Shape, task: Task) -> Table:
    frames = [frame for block in task.blocks[step.id] for frame in block]
    task.report.notes[step.id] = matches = Matches()
    return Table([load(frame) for frame in frames], shape, matches)


@dataclass
class BroadcastJoin(Operator):
    step: Step
    shape: Shape
    key: Function
    guesses = True

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        shape, evaluate = self.shape, Evaluator(self.step, task)
        table = _broadcast_table(self.step, shape, task)
        table.matches.matched_keys = table.matched[:-1]
        table.matches.key_sizes = table.groups.sizes.astype(np.int32)
        table.is_packed &= not task.limited
        multiplies = (
            task.spec.measure and not shape.filters and len(table.records) > len(table.keys)
        )
        hits = np.zeros(len(table.keys) + 1 if multiplies else 0, np.int64)  # the last: no key
        if table.is_packed:  # each look-up passes over the table's keys
            chunks = coalesced(chunks, 4 * len(table.keys), task.spec.budget // 2)
        for chunk in chunks:
            keys = evaluate(self.key, chunk)
            try:
                key_hash(keys.row(0))  # what no shuffle could route is refused here too
                found = table.find(keys)
            except (TypeError, UsageError):
                check_keys(self.step, keys, chunk)
                raise
            records = evaluate(shape.record, chunk)
            if shape.merge and not shape.filters:
                table.matches.names |= (names := names_in(records))
                clashes = (names.keys() - shape.left_names.keys()) & shape.right_names.keys()
                if not shape.build_left and clashes - set(shape.merge.shared):
                    raise Relearn(self.step.id, names)
            if multiplies:
                np.add.at(hits, table.matchable[found], 1)
            yield from table.probe(Chunk(records, chunk.origin), found)
        if multiplies:
            table.matches.hits = hits[:-1]
            top = np.argsort(-hits[:-1] * table.groups.sizes, kind="stable")[:MAX_CULPRITS]
            table.matches.culprits = {int(code): table.keys.row(code) for code in top}

    def learn(self, correction: dict[Any, None]) -> None:
        self.shape.left_names |= correction


@dataclass
class Leftovers(Head):
    """The part of a broadcast join that must wait until every partition has been matched."""

    step: Step
    shape: Shape
    matched_keys: Any

    def read(self, task: Task) -> Iterator[Chunk]:
        table = _broadcast_table(self.step, self.shape, task)
        table.matched[:-1] = self.matched_keys
        return table.leftovers()
