"""The mappers and reducers of a shuffle join, and of a skew join."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from workbench.batch import (
    Groups,
    Indices,
    Values,
    concat,
)
from workbench.batch.keying import group
from workbench.batch.sizes import SLICE, footprint, slices
from workbench.core.keys import canonical_all, key_hashes
from workbench.engine.tasks.endpoints import names_in
from workbench.engine.tasks.evaluator import Evaluator
from workbench.engine.tasks.join_table import Matches, Probe, Shape, Table
from workbench.engine.tasks.segments import (
    Gathered,
    KeyTally,
    Router,
    Segment,
    Sent,
    buckets,
    deal,
    post,
)
from workbench.engine.tasks.task import Head, Sink, Step, Task, TaskSpec
from workbench.expr.functions import Function
from workbench.plan.cardinality import must_be_unique
from workbench.plan.source import Chunk


def is_hot(records: Any, mapper_records: int, reducers: int, least: int) -> Any:
    """Whether a skew join deals a key with so many records in one mapper over all the reducers."""
    return records >= max(least, mapper_records / (4 * reducers))


@dataclass
class JoinMapper(Sink):
    step: Step
    key: Function
    shape: Shape
    left: bool
    router: Router
    hot_from: int | None = None
    """For the streamed side of a skew join: the fewest records that make a key hot."""
    copied: Sequence[Any] = ()
    """For the other side: the hot keys, whose records every reducer needs."""

    def drain(self, chunks: Iterator[Chunk], task: Task) -> Sent:
        gathered, sent = Gathered(self.step, task, self.key), Sent()
        evaluate = Evaluator(self.step, task)
        for chunk in chunks:
            records = evaluate(self.shape.record, chunk)
            keys = gathered.add(chunk, self.shape.narrowed(records, self.left))
            self.shape.note_kinds(keys, self.left, self.step, task)
            sent.records_in += len(records)
            if self.shape.merges:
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
            yield from self._join(list(built), streamed, matches, tally, task.spec)
        tally.load.records_out = matches.records_out

    def _join(
        self,
        built: list[Segment],
        streamed: Iterator[Segment],
        matches: Matches,
        tally: KeyTally,
        spec: TaskSpec,
    ) -> Iterator[Chunk]:
        shape, whole, measure = self.shape, _merged(built), spec.measure
        table = Table(shape, whole.keys, whole.payload, whole.counts)
        probe, found = Probe(table, matches, measure), [np.empty(0, np.intp)]
        validates = must_be_unique(shape.validate, not shape.build_left)
        seen: list[Segment] | None = [] if measure or validates else None
        least = 2 * len(table.keys) if table.index.rehashes else SLICE
        for segment in _bundled(streamed, seen, least, spec.budget):
            if not self.split_keys:
                self.router.verify(segment.keys, self.index)
            places = table.index.find(segment.keys)
            if measure:
                found.append(places)
            if len(places) < len(segment.payload):
                places = places.repeat(segment.counts)
            for start, batch in zip(count(0, 4 * SLICE), slices(segment.payload, 4 * SLICE)):
                yield from probe(Chunk(batch), places[start : start + len(batch)])
        if validates and seen:
            keys, groups = group((every := _merged(seen)).keys)
            sizes = np.bincount(groups.codes, every.counts).astype(np.intp)
            shape.check_unique(keys, sizes, not shape.build_left)
        if probe.marks:
            yield from self._leftovers(probe, built)
        if measure and (built or seen):
            self._tally(tally, table, built, seen or [], np.concatenate(found))

    def _leftovers(self, probe: Probe, built: list[Segment]) -> Iterator[Chunk]:
        table = probe.table
        own = np.ones(len(table.records), np.bool_)
        if self.split_keys and built:
            # A key that is hot in one mapper may have sent nothing to its home reducer.
            probe.matched[table.index.find(Values(list(self.split_keys)))] = True
            flags = [np.zeros(len(s.keys), bool) if s.copies is None else s.copies for s in built]
            copied = np.zeros(len(table.keys), np.bool_)
            copied[table.key_codes[np.concatenate(flags)]] = True
            own = ~copied[table.groups.codes]
        matched = probe.matched_records()
        probe.matches.built_unmatched += int(np.count_nonzero(own & ~matched))
        if self.shape.needs_leftovers:
            for chunk in self.shape.leftovers(table.records, matched, own):
                probe.matches.records_out += len(chunk.batch)
                yield chunk

    def _tally(
        self,
        tally: KeyTally,
        table: Table,
        built: list[Segment],
        seen: list[Segment],
        found: Indices,
    ) -> None:
        """Count both sides' keys. Only those that the table lacks are still to be grouped."""
        keys, absent = table.keys, np.flatnonzero(found < 0)
        if len(absent):
            strangers = concat([segment.keys for segment in seen]).take(absent)
            keys, groups = group(concat([keys, strangers]))
            found[absent] = groups.codes[len(table.keys) :]
        sides = [(built, table.key_codes), (seen, found)]
        (lefts, left_codes), (rights, right_codes) = sides[:: 1 if self.shape.build_left else -1]
        groups = Groups(np.concatenate([left_codes, right_codes]), len(keys))
        tally.add(keys, groups, lefts + rights, len(left_codes))


def _merged(segments: Sequence[Segment]) -> Segment:
    counts = np.concatenate([np.empty(0, np.intp), *(one.counts for one in segments)])
    keys, records = [one.keys for one in segments], [one.payload for one in segments]
    return Segment(concat(keys), counts, concat(records), False)


def _bundled(
    segments: Iterator[Segment], seen: list[Segment] | None, least: int, budget: int
) -> Iterator[Segment]:
    """Segments merged to at least `least` records. Each is noted in `seen`, less its records."""
    held: list[Segment] = []
    records = size = 0
    for segment in segments:
        held.append(segment)
        if seen is not None:
            seen.append(segment._replace(payload=Values([])))
        records, size = records + len(segment.payload), size + footprint(segment.payload)
        if records >= least or size > budget // 4:
            yield _merged(held)
            held, records, size = [], 0, 0
    if held:
        yield _merged(held)
