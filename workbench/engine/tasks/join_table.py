"""The heart of a join: one side is built into a table, and the other streams past it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, repeat
from typing import Any

import numpy as np

from workbench.batch import (
    Batch,
    Columns,
    Groups,
    Indices,
    Numbers,
    Repeated,
    Tuples,
    Values,
    concat,
)
from workbench.batch.compaction import compact, is_worthwhile
from workbench.batch.keying import group, is_packed
from workbench.batch.layouts import Mask
from workbench.batch.sizes import SLICE, slices
from workbench.core.keys import canonical_all, has_missing_part
from workbench.engine.tasks.chunks import Picked, kept
from workbench.engine.tasks.endpoints import names_in
from workbench.engine.tasks.evaluator import merged
from workbench.engine.tasks.segments import (
    Segment,
)
from workbench.expr.functions import RECORD, DictOf, Function
from workbench.plan.nodes import How, Merge
from workbench.plan.source import Chunk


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
    hits: Any = None
    """Where a broadcast table repeats keys: the streamed records that met each key."""
    culprits: dict[int, Any] = field(default_factory=dict)
    """The keys that made the most records, by their index in `hits`."""
    names: dict[Any, None] = field(default_factory=dict)


class Table:
    def __init__(self, segments: Sequence[Segment], shape: Shape, matches: Matches) -> None:
        self.shape, self.matches = shape, matches
        self.keys, groups = group(concat([segment.keys for segment in segments]))
        counts = np.concatenate([np.empty(0, np.intp), *(segment.counts for segment in segments)])
        self.key_codes = groups.codes
        """The index in `keys` of each key of each segment."""
        self.groups = Groups(groups.codes.repeat(counts), groups.count)
        self.records = concat([segment.payload for segment in segments])
        self.matched = np.zeros(groups.count + 1, np.bool_)  # the last stands for no key
        self.copies = np.zeros(groups.count, np.bool_)
        start = 0
        for segment in segments:
            if segment.copies is not None:
                self.copies[groups.codes[start : start + len(segment.keys)]] |= segment.copies
            start += len(segment.keys)
        self.is_packed = is_worthwhile(len(self.keys)) and is_packed(self.keys)
        self._ready: Batch | None = None

    @cached_property
    def _index(self) -> dict[Any, int]:
        return dict(zip(canonical_all(self.keys.rows()), count()))

    @cached_property
    def matchable(self) -> Indices:
        """Each key's own index, or -1 where it is missing and so matches nothing. Then -1."""
        codes = np.append(np.arange(len(self.keys)), -1)
        if not self.shape.lookup and len(self.keys):
            codes[:-1][_unmatchable(self.keys)] = -1
        return codes

    @cached_property
    def _by_value(self) -> tuple[int, Indices] | None:
        """Where the keys are integers close together: the index of each, from below the least."""
        if not isinstance(self.keys, Numbers) or self.keys.array.dtype.kind != "i":
            return None
        array = self.keys.array
        low, high = int(array.min()) - 1, int(array.max()) + 1
        if high - low > 8 * len(array) or max(-low, high) > 1 << 62:
            return None
        codes = np.full(high - low + 1, len(array))
        codes[array - low] = np.arange(len(array))
        return low, codes

    def find(self, keys: Batch) -> Indices:
        """Each key's index in the table, or the table's size."""
        size = len(self.keys)
        if isinstance(keys, Numbers) and keys.array.dtype.kind == "i" and self._by_value:
            low, codes = self._by_value
            slots: Indices = keys.array.clip(low, low + len(codes) - 1) - low
            return codes[slots]
        if self.is_packed and is_packed(keys := compact(keys, size)):
            # The table's keys come first and are distinct, so their codes are their indices.
            return np.minimum(group(concat([self.keys, keys]))[1].codes[size:], size)
        if not isinstance(keys, Values) and (encoded := keys.encoded()):
            return self.find(Values(encoded[0].rows()))[encoded[1]]
        rows = canonical_all(keys.rows()) if self.shape.lookup else keys.rows()
        return np.fromiter(map(self._index.get, rows, repeat(size)), np.intp, len(rows))

    def probe(self, chunk: Chunk, found: Indices) -> Iterator[Chunk]:
        """The output for a chunk, given what `find` gave for each record."""
        for result in self._probe(chunk, self.matchable[found]):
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
        # A key that is hot in one mapper may have sent nothing to its home reducer.
        if split and not self.matched[:-1].all():
            self.matched[self.matchable[self.find(Values(list(split)))]] = True
        own, matched = ~self.copies[self.groups.codes], self.matched[self.groups.codes]
        self.matches.built_unmatched += int((own & ~matched).sum())
        if self.shape.needs_leftovers:
            for batch in slices(self.records.keep(own & (matched == (self.shape.how == "semi")))):
                self.matches.records_out += len(batch)
                yield Chunk(
                    batch if self.shape.filters else self.shape.alone(batch, self.shape.build_left)
                )
