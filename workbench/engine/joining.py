"""Joins on a worker. One side is built into a table, and the other streams past it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count, repeat
from typing import Any

import numpy as np

from workbench.batch import (
    Batch,
    Columns,
    Groups,
    Indices,
    Repeated,
    Tuples,
    Values,
    concat,
)
from workbench.batch.compaction import compact, is_worthwhile
from workbench.batch.keying import group, is_packed
from workbench.batch.layouts import Mask
from workbench.batch.sizes import SLICE, slices
from workbench.engine.endpoints import names_in
from workbench.engine.frames import load
from workbench.engine.operators import Picked, coalesced, kept
from workbench.engine.parcels import (
    Gathered,
    KeyTally,
    Parcel,
    Router,
    Sent,
    buckets,
    check_keys,
    deal,
    post,
)
from workbench.engine.task import Head, Operator, Relearn, Sink, Step, Task
from workbench.engine.vectorized import Evaluator, merged
from workbench.errors import UsageError
from workbench.keys import canonical_all, has_missing_part, key_hash
from workbench.plan.functions import RECORD, DictOf, Function
from workbench.plan.nodes import How, Merge
from workbench.plan.source import Chunk


def is_hot(records: Any, mapper_records: int, reducers: int, least: int) -> Any:
    """Whether a skew join deals a key with so many records in one mapper over all the reducers."""
    return records >= max(least, mapper_records / (4 * reducers))


def _unmatchable(keys: Batch) -> Mask:
    if isinstance(keys, Tuples):
        mask: Mask = np.logical_or.reduce([_unmatchable(part) for part in keys.parts])
        return mask
    if isinstance(keys, Values) and any(issubclass(k, tuple) for k in set(map(type, keys.values))):
        return np.fromiter(map(has_missing_part, keys.values), np.bool_, len(keys))
    missing = keys.missing()
    return np.zeros(len(keys), np.bool_) if missing is None else missing


@dataclass
class Shape:
    """What a join gives for matched and unmatched records."""

    how: How
    merge: Merge | None
    build_left: bool
    lookup: bool
    left_names: dict[Any, None] = field(default_factory=dict)
    right_names: dict[Any, None] = field(default_factory=dict)

    @property
    def filters(self) -> bool:
        return self.how in ("semi", "anti")

    @property
    def record(self) -> Function:
        """Makes a record of either side ready to join."""
        return DictOf({}, base=RECORD) if self.merge and not self.filters else RECORD

    def keeps_unmatched(self, left: bool) -> bool:
        return self.how in (("outer", "left") if left else ("outer", "right"))

    @property
    def needs_leftovers(self) -> bool:
        """Whether the table's records give output after the stream has passed."""
        return self.keeps_unmatched(self.build_left) or (self.filters and self.build_left)

    def prepared(self, batch: Batch, left: bool) -> Batch:
        """A side's records with their output names."""
        if left or self.merge is None:
            return batch
        names = self.merge.right_names(self.left_names, self.right_names | names_in(batch))
        if isinstance(batch, Columns):
            columns = {names[old]: part for old, part in batch.columns.items() if old in names}
            return Columns(columns, len(batch))
        return Values([{names[k]: v for k, v in row.items() if k in names} for row in batch.rows()])

    def combined(self, left: Batch, prepared_right: Batch) -> Batch:
        return merged(left, prepared_right) if self.merge else Tuples(left, prepared_right)

    def nothing(self, left: bool, count: int) -> Batch:
        """What stands in for the side that has no match."""
        if self.merge is None:
            return Repeated(None, count)
        names = self.left_names if left else self.right_names
        return self.prepared(Columns(dict.fromkeys(names, Repeated(None, count)), count), left)

    def alone(self, batch: Batch, left: bool) -> Batch:
        """The output for records that have no match."""
        if left:
            return self.combined(batch, self.nothing(False, len(batch)))
        stand_in = self.nothing(True, len(batch))
        if self.merge and self.merge.shared:
            rows = [{name: row.get(name) for name in self.merge.shared} for row in batch.rows()]
            stand_in = merged(stand_in, Values(rows))
        return self.combined(stand_in, self.prepared(batch, False))


@dataclass
class Matches:
    """A task's account of a join."""

    streamed: int = 0
    streamed_unmatched: int = 0
    built_unmatched: int = 0
    records_out: int = 0
    matched_keys: Any = None
    key_sizes: Any = None
    names: dict[Any, None] = field(default_factory=dict)


class Table:
    def __init__(self, parcels: Sequence[Parcel], shape: Shape, matches: Matches) -> None:
        self.shape, self.matches = shape, matches
        self.keys, groups = group(concat([parcel.keys for parcel in parcels]))
        counts = np.concatenate([np.empty(0, np.intp), *(parcel.counts for parcel in parcels)])
        self.groups = Groups(groups.codes.repeat(counts), groups.count)
        self.records = concat([parcel.payload for parcel in parcels])
        self.matched = np.zeros(groups.count + 1, np.bool_)  # the last stands for no key
        self.copies = np.zeros(groups.count, np.bool_)
        start = 0
        for parcel in parcels:
            if parcel.copies is not None:
                self.copies[groups.codes[start : start + len(parcel.keys)]] |= parcel.copies
            start += len(parcel.keys)
        self.is_packed = is_worthwhile(len(self.keys)) and is_packed(self.keys)
        self._ready: Batch | None = None

    @cached_property
    def _index(self) -> dict[Any, int]:
        return dict(zip(canonical_all(self.keys.rows()), count()))

    @cached_property
    def _matchable(self) -> Indices:
        """Each key's own index, or -1 where it is missing and so matches nothing. Then -1."""
        codes = np.append(np.arange(len(self.keys)), -1)
        if not self.shape.lookup and len(self.keys):
            codes[:-1][_unmatchable(self.keys)] = -1
        return codes

    def codes(self, keys: Batch) -> Indices:
        """Each key's index in the table, or -1."""
        size = len(self.keys)
        if self.is_packed and is_packed(keys := compact(keys, size)):
            # The table's keys come first and are distinct, so their codes are their indices.
            found = np.minimum(group(concat([self.keys, keys]))[1].codes[size:], size)
        elif not isinstance(keys, Values) and (encoded := keys.encoded()):
            return self.codes(Values(encoded[0].rows()))[encoded[1]]
        else:
            rows = canonical_all(keys.rows()) if self.shape.lookup else keys.rows()
            found = np.fromiter(map(self._index.get, rows, repeat(size)), np.intp, len(rows))
        return self._matchable[found]

    def probe(self, chunk: Chunk, codes: Indices) -> Iterator[Chunk]:
        for result in self._probe(chunk, codes):
            self.matches.records_out += len(result.batch)
            yield result

    def _probe(self, chunk: Chunk, codes: Indices) -> Iterator[Chunk]:
        shape, found = self.shape, codes >= 0
        left = not shape.build_left
        self.matched[codes] = True
        self.matches.streamed += len(codes)
        self.matches.streamed_unmatched += len(codes) - int(found.sum())
        if shape.filters:
            if left:
                yield kept(chunk, found if shape.how == "semi" else ~found)
            return
        # Unmatched left records keep their places, by matching a last row of stand-ins.
        in_place = left and shape.keeps_unmatched(True)
        if not left and shape.keeps_unmatched(False) and not found.all():
            alone = kept(chunk, ~found)
            yield Chunk(shape.alone(alone.batch, False), alone.origin)
        if self._ready is None:
            self._ready = (
                shape.prepared(self.records, shape.build_left)
                if len(self.records)
                else self.records
            )
            if in_place:
                self._ready = concat([self._ready, shape.nothing(False, 1)])
            self._sizes = np.append(self.groups.sizes, int(in_place))
            self._order = np.append(self.groups.order, len(self.records))
        streamed = shape.prepared(chunk.batch, left)
        for owners, places in self._pairs(codes):
            ours = streamed if owners is None else streamed.take(owners)
            theirs = self._ready.take(self._order[places])
            batch = shape.combined(ours, theirs) if left else shape.combined(theirs, ours)
            origin = chunk.origin
            yield Chunk(batch, origin if owners is None else origin and Picked(origin, owners))

    def _pairs(self, codes: Indices) -> Iterator[tuple[Indices | None, Indices]]:
        """For each output, its streamed record (`None`: each in turn) and its place in `_order`."""
        sizes, starts = self._sizes[codes], self.groups.bounds[codes]
        if sizes.max() <= 1:
            owners = None if sizes.all() else np.flatnonzero(sizes)
            yield owners, starts if owners is None else starts[owners]
            return
        ends = np.cumsum(sizes)
        offsets = starts - (ends - sizes)
        for start in range(0, int(ends[-1]), 4 * SLICE):
            outputs = np.arange(start, min(start + 4 * SLICE, ends[-1]))
            owners = np.searchsorted(ends, outputs, side="right")
            yield owners, offsets[owners] + outputs

    def leftovers(self, split: Sequence[Any] = ()) -> Iterator[Chunk]:
        """What the table's own records give. The `split` keys were matched on other reducers."""
        if split:
            self.matched[self.codes(Values(list(split)))] = True
        own, matched = ~self.copies[self.groups.codes], self.matched[self.groups.codes]
        self.matches.built_unmatched += int((own & ~matched).sum())
        if self.shape.needs_leftovers:
            for batch in slices(self.records.keep(own & (matched == (self.shape.how == "semi")))):
                self.matches.records_out += len(batch)
                yield Chunk(
                    batch if self.shape.filters else self.shape.alone(batch, self.shape.build_left)
                )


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
        targets, reducers = self.router.targets(keys), self.router.reducers
        hot, codes, copies = np.empty(0, np.intp), groups.codes, None
        if self.hot_from is not None:
            hot = np.flatnonzero(is_hot(groups.sizes, len(records), reducers, self.hot_from))
            sent.split_keys += keys.take(hot).rows()
        elif self.copied:
            codes_of_copied = group(concat([keys, Values(list(self.copied))]))[1].codes[len(keys) :]
            hot = np.unique(codes_of_copied[codes_of_copied < len(keys)])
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
        parcel = Parcel(keys, groups.sizes, records, False, copies=copies)
        post(deal(parcel, groups, targets, reducers), task.writer, sent)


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
            parcels = list(built)
            table, seen = Table(parcels, self.shape, matches), list[Parcel]()
            for parcel in _bundled(streamed, seen if task.spec.measure else None, len(table.keys)):
                if not self.split_keys:
                    self.router.verify(parcel.keys, self.index)
                codes = table.codes(parcel.keys).repeat(parcel.counts)
                for start, batch in zip(count(0, 4 * SLICE), slices(parcel.payload, 4 * SLICE)):
                    yield from table.probe(Chunk(batch), codes[start : start + len(batch)])
            yield from table.leftovers(self.split_keys)
            lefts, rights = (parcels, seen) if self.shape.build_left else (seen, parcels)
            if task.spec.measure and (both := lefts + rights):
                keys, groups = group(concat([parcel.keys for parcel in both]))
                tally.add(keys, groups, both, sum(len(parcel.keys) for parcel in lefts))
        tally.load.records_out = matches.records_out


def _bundled(parcels: Iterator[Parcel], seen: list[Parcel] | None, keys: int) -> Iterator[Parcel]:
    """Parcels merged until they have about `keys` keys. Each is noted in `seen`, without records."""
    held: list[Parcel] = []
    for parcel in chain(parcels, [None]):
        if parcel:
            held.append(parcel)
            if seen is not None:
                seen.append(parcel._replace(payload=Values([])))
        if held and (parcel is None or sum(len(one.payload) for one in held) >= 2 * keys):
            keys_, counts, payloads, *_ = zip(*held, strict=True)
            yield Parcel(concat(keys_), np.concatenate(counts), concat(payloads), False)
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

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        shape, evaluate = self.shape, Evaluator(self.step, task)
        table = _broadcast_table(self.step, shape, task)
        table.matches.matched_keys = table.matched[:-1]
        table.matches.key_sizes = table.groups.sizes.astype(np.int32)
        table.is_packed &= not task.limited
        if table.is_packed:  # each look-up passes over the table's keys
            chunks = coalesced(chunks, 4 * len(table.keys), task.spec.budget // 2)
        for chunk in chunks:
            keys = evaluate(self.key, chunk)
            try:
                key_hash(keys.row(0))  # an object that no shuffle could route is refused here too
                codes = table.codes(keys)
            except (TypeError, UsageError):
                check_keys(self.step, keys, chunk)
                raise
            records = evaluate(shape.record, chunk)
            if shape.merge and not shape.filters:
                table.matches.names |= (names := names_in(records))
                clashes = (names.keys() - shape.left_names.keys()) & shape.right_names.keys()
                if not shape.build_left and clashes - set(shape.merge.shared):
                    raise Relearn(self.step.id, names)
            yield from table.probe(Chunk(records, chunk.origin), codes)

    def learn(self, lesson: dict[Any, None]) -> None:
        self.shape.left_names |= lesson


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
