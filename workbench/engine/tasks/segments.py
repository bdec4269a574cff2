"""Segments: what one mapper sends to one reducer, grouped by key."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.batch import Batch, Groups, Indices, Numbers, Tuples, concat
from workbench.batch.compaction import compact
from workbench.batch.keying import KeyCoder, hashes
from workbench.batch.sizes import weight
from workbench.core.errors import RecordError, UsageError, WorkbenchError
from workbench.core.keys import key_hash
from workbench.engine.measurements import ReducerLoad
from workbench.engine.tasks.chunks import parsed_fields
from workbench.engine.tasks.evaluator import Evaluator, record_error
from workbench.engine.tasks.frames import Frame, FrameWriter, load
from workbench.engine.tasks.task import Step, Task
from workbench.expr.functions import Function
from workbench.partitioners import Custom, Hash, Partitioner, spread
from workbench.plan.source import Chunk

_WIDE = 64
"""From this many reducers on, small blocks go through a merge round."""
_SMALL_BLOCK = 128 << 10
_MOST_BLOCKS = 512
"""For one mapper. More would be too many for the kernel to keep track of, whatever their size."""


class Segment(NamedTuple):
    keys: Batch
    counts: Indices
    """How many records each key stands for."""
    payload: Batch
    """One state for each key if `combined`; otherwise `counts` records for each, key by key."""
    combined: bool
    mapper: int = 0
    copies: Any = None
    """In a skew join, marks the keys whose home is another reducer."""
    targets: Any = None
    """Each key's reducer, while the segment is for a span of reducers."""
    mappers: int = 1
    """How many mappers' segments a merge task put end to end in it. Keys may then repeat."""

    def sizes(self) -> Indices:
        return np.ones(len(self.keys), np.intp) if self.combined else self.counts

    def owners(self) -> Indices:
        """The index in `keys` of each item of the payload."""
        return np.arange(len(self.keys)).repeat(self.sizes())

    def groups(self) -> Groups | None:
        """What ties the payload to the keys, unless it is combined."""
        return None if self.combined else Groups(self.owners(), len(self.keys))


class Gathered:
    """A mapper's records so far, with their keys coded."""

    def __init__(self, step: Step, task: Task, key: Function) -> None:
        self.step, self.task, self.key = step, task, key
        self.evaluate = Evaluator(step, task)
        self._reset()

    def _reset(self) -> None:
        self._coder = KeyCoder()
        self._payload: list[Batch] = []
        self.records = self._weight = self._key_weight = 0

    def add(self, chunk: Chunk, payload: Batch) -> Batch:
        """Returns the chunk's keys."""
        keys = self.evaluate(self.key, parsed_fields(chunk))
        if self.task.spec.careful:
            check_keys(self.step, keys, chunk)
        try:
            self._coder.add(keys)
        except TypeError:
            check_keys(self.step, keys, chunk)
            raise
        self._payload.append(compact(payload, self.records))
        self.records += len(keys)
        self._weight += weight(payload) + 24 * len(keys)
        self._key_weight = self._key_weight or 80 + weight(keys) // len(keys)
        return keys

    def is_full(self) -> bool:
        return self._weight + len(self._coder) * self._key_weight > self.task.spec.budget

    def take(self) -> tuple[Batch, Groups, Batch]:
        """The distinct keys, their groups and the payload. Leaves it empty."""
        try:
            keys, groups = self._coder.finish()
        except TypeError as error:
            raise vague(self.step, "(not known)", error) from error
        payload = concat(self._payload)
        self._reset()
        return keys, groups, payload


def check_keys(step: Step, keys: Batch, chunk: Chunk) -> None:
    for index, key in enumerate(keys.rows()):
        try:
            key_hash(key)
            hash(key)
        except (WorkbenchError, TypeError) as error:
            raise record_error(step, chunk, index, error) from error


def vague(step: Step, record: Any, cause: BaseException, hint: str = "") -> RecordError:
    """An error that a careful run can pin to a record, its file and its line."""
    error = RecordError(step.label, record, cause, hint=hint)
    error.position = step.position
    error.__dict__["vague"] = True
    return error


def is_vague(error: RecordError) -> bool:
    return "vague" in error.__dict__


@dataclass
class Router:
    step: Step
    reducers: int
    partitioner: Partitioner | None

    def targets(self, keys: Batch) -> Indices:
        return self.route(keys)[0]

    def route(self, keys: Batch) -> tuple[Indices, Any]:
        """Each key's reducer, and its hash."""
        try:
            hashed = hashes(keys)
            if self.partitioner is None or type(self.partitioner) is Hash:
                return spread(hashed, self.reducers), hashed
            return self.partitioner.route(keys.rows(), self.reducers), hashed
        except Exception as error:
            raise self._blame(keys, error) from error

    def _blame(self, keys: Batch, error: Exception) -> RecordError:
        for key in keys.rows():
            try:
                key_hash(key)
                (self.partitioner or Hash())(key, self.reducers)
            except Exception as cause:
                return vague(self.step, key, cause)
        return vague(self.step, keys.row(0), error)

    def verify(self, keys: Batch, reducer: int) -> None:
        """A function that answers differently on each worker would split keys silently."""
        if isinstance(self.partitioner, Custom) and (self.targets(keys) != reducer).any():
            raise UsageError(
                "the partitioner gives different answers for the same key. It must depend on the "
                "key alone, and Python's hash() of text differs between machines."
            )


@dataclass
class Sent:
    """A mapper's account of its output."""

    records_in: int = 0
    reducers: list[int] = field(default_factory=list)
    """The reducer of each frame; with a `span`, the number of its span."""
    span: int = 0
    """How many reducers share each frame. It is chosen when the first is written."""
    records_sent: Any = 0
    """With a `span` above 1, an array of the records for each reducer."""
    names: dict[Any, None] = field(default_factory=dict)
    split_keys: list[Any] = field(default_factory=list)


class Dealt(NamedTuple):
    """A segment whose keys are dealt to reducers."""

    segment: Segment
    groups: Groups | None
    targets: Indices
    reducers: int

    def shares(self) -> Iterator[tuple[int, Segment]]:
        """Each reducer's share, if it has any."""
        segment, groups, by_target = self.segment, self.groups, Groups(self.targets, self.reducers)
        if self.reducers == 1 and groups is None and len(self.targets):
            yield 0, segment
            return
        order, bounds = by_target.order, by_target.bounds
        if groups is None:
            item_order, item_bounds = order, bounds
        elif (groups.codes[1:] >= groups.codes[:-1]).all():
            # Each key's items are together already, so whole groups move, with no sort.
            sizes = groups.sizes[order]
            ends = np.concatenate(([0], sizes.cumsum()))
            item_order = (groups.bounds[order] - ends[:-1]).repeat(sizes) + np.arange(ends[-1])
            item_bounds = ends[bounds]
        else:
            ranks = np.empty(len(order), np.intp)
            ranks[order] = np.arange(len(order))
            ranked = Groups(ranks[groups.codes], len(order))
            item_order, item_bounds = ranked.order, ranked.bounds[bounds]
        for reducer in np.flatnonzero(by_target.sizes).tolist():
            chosen = order[bounds[reducer] : bounds[reducer + 1]]
            items = item_order[item_bounds[reducer] : item_bounds[reducer + 1]]
            share = segment._replace(
                keys=segment.keys.take(chosen),
                counts=segment.counts[chosen],
                payload=segment.payload.take(items),
                copies=None if segment.copies is None else segment.copies[chosen],
                targets=None if segment.targets is None else segment.targets[chosen],
            )
            yield reducer, share


def deal(segment: Segment, groups: Groups | None, targets: Indices, reducers: int) -> Dealt:
    """`groups` ties the payload to the keys, unless it is combined. `targets` has one a key."""
    return Dealt(segment, groups, targets, reducers)


def post(dealt: Dealt, writer: FrameWriter, sent: Sent) -> None:
    """Write a mapper's frames: one for each reducer or, if those would be tiny, for each span.

    A frame costs about as much as a thousand records do, so a million small blocks would take
    minutes. Spans of the square root of the reducers leave the fewest frames over both rounds.
    """
    segment, groups, targets, reducers = dealt
    if not sent.span:
        is_wide = reducers > _MOST_BLOCKS or (
            reducers >= _WIDE and weight(segment.payload) < reducers * _SMALL_BLOCK
        )
        sent.span = math.isqrt(reducers) if is_wide else 1
    if sent.span > 1:
        sent.records_sent += np.bincount(targets, segment.sizes(), reducers).astype(np.int64)
        segment = segment._replace(targets=targets.astype(np.int32))
        dealt = Dealt(segment, groups, targets // sent.span, -(-reducers // sent.span))
    write_shares(dealt, writer, sent)


def write_shares(dealt: Dealt, writer: FrameWriter, sent: Sent) -> None:
    per_item = per_key = 0
    for reducer, segment in dealt.shares():
        items, keys = len(segment.payload), len(segment.keys)
        if items > 256 or not per_item:
            per_item, per_key = weight(segment.payload) // items, 80 + weight(segment.keys) // keys
        writer.add(segment, items, items * (per_item + 24) + keys * per_key)
        sent.reducers.append(reducer)


def buckets(
    sides: Sequence[Sequence[Sequence[Frame]]], total_weight: int, task: Task
) -> Iterator[list[Iterator[Segment]]]:
    """A reducer's segments for each side, in buckets of keys that fit in memory."""

    def segments(blocks: Sequence[Sequence[Frame]]) -> Iterator[Segment]:
        for mapper, block in enumerate(blocks):
            yield from (load(frame)._replace(mapper=mapper) for frame in block)

    count = -(-total_weight // task.spec.budget)
    if count <= 1:
        yield [segments(blocks) for blocks in sides]
        return
    writer, spilled = FrameWriter(task.spec.folder), [Sent() for _ in sides]
    try:
        with contextlib.closing(writer):
            for blocks, sent in zip(sides, spilled, strict=True):
                for segment in segments(blocks):
                    targets = spread(hashes(segment.keys), count, salt=1)
                    write_shares(deal(segment, segment.groups(), targets, count), writer, sent)
        remaining = iter(writer.frames)
        tagged = [[(bucket, next(remaining)) for bucket in sent.reducers] for sent in spilled]
        for bucket in range(count):
            yield [map(load, [f for b, f in frames if b == bucket]) for frames in tagged]
    finally:
        if writer.path:
            os.unlink(writer.path)


class KeyTally:
    """A reducer's key statistics, which stay small however many keys pass."""

    def __init__(self, reducers: int) -> None:
        self.load = ReducerLoad()
        self.kept = max(100, 8000 // reducers)

    def add(self, keys: Batch, groups: Groups, segments: Sequence[Segment], lefts: int = 0) -> None:
        """Count a bucket. `groups` ties the segments' keys to `keys`; `lefts` of those are left."""

        def total(values: Any) -> Any:
            return np.bincount(groups.codes, values, groups.count).astype(np.int64)

        sizes = np.concatenate([segment.sizes() for segment in segments])
        own = [p.counts if p.copies is None else p.counts * ~p.copies for p in segments]
        records_in = total(np.concatenate(own))
        sent = total(sizes)
        left = total(sizes * (np.arange(len(sizes)) < lefts)) if lefts else sent * 0
        senders = sum({segment.mapper: segment.mappers for segment in segments}.values())
        mappers = np.minimum(groups.sizes, senders * (1 + bool(lefts)))
        self.load.keys += groups.count
        self.load.records_if_combined += int(mappers.sum())
        self.keep_top(keys, records_in, sent, mappers, left)

    def keep_top(self, keys: Batch, *counts: Indices) -> None:
        """Keep the largest of these keys and the earlier ones. `counts` are as in `KeyLoad`."""
        loads = self._largest(Tuples(keys, *map(Numbers, counts)))
        earlier = self.load.top_columns
        self.load.top_columns = self._largest(concat([earlier, loads])) if earlier else loads

    def _largest(self, loads: Batch) -> Batch:
        if len(loads) <= self.kept:
            return loads
        records_in, sent = (np.asarray(part.numbers()) for part in Tuples.parts_of(loads, 5)[1:3])
        # Ties go to the key met first, so that the choice is repeatable.
        scores = np.arange(len(loads)) - np.maximum(records_in, sent) * len(loads)
        return loads.take(np.sort(np.argpartition(scores, self.kept)[: self.kept]))
