"""The heart of a join: one side is built into a table, and the other streams past it."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from workbench.batch import Batch, Columns, Groups, Indices, Repeated, Tuples, Values, concat
from workbench.batch.compaction import WORTHWHILE, compact, is_worthwhile
from workbench.batch.keying import group
from workbench.batch.layouts import Mask
from workbench.batch.sizes import SLICE, for_repeating, slices
from workbench.engine.tasks.chunks import Picked, kept
from workbench.engine.tasks.endpoints import names_in
from workbench.engine.tasks.join_index import Index, Places, has_missing
from workbench.engine.tasks.task import Step, Task
from workbench.expr import kinds
from workbench.expr.columns import merged
from workbench.expr.functions import RECORD, DictOf, Function
from workbench.expr.kernels.spreading import has_mutable
from workbench.plan.cardinality import Cardinality, RepeatedKeyError, must_be_unique
from workbench.plan.nodes import How, Merge
from workbench.plan.pruning import Needs
from workbench.plan.source import Chunk, Origin

_MOST_RECORDS = 4 * SLICE
"""In one chunk of output, where the join multiplies records."""


@dataclass
class Shape:
    """What a join gives for matched and unmatched records."""

    how: How
    merge: Merge | None
    build_left: bool
    lookup: bool
    validate: Cardinality | None = None
    wanted: Needs = None
    """The fields of the output that later steps read. Other columns may be left out."""
    shows_records: bool = False
    """Whether a trace will show the records sent, so that even unread ones must be."""
    optional: bool = False
    """For a `KeyFilter`, which may keep any record."""
    may_share: bool = False
    """Whether no function of the job could change a list that several matches share."""
    left_names: dict[Any, None] = field(default_factory=dict)
    right_names: dict[Any, None] = field(default_factory=dict)

    def repeatable(self, records: Batch) -> Batch:
        return for_repeating(records) if self.may_share else records

    @property
    def filters(self) -> bool:
        return self.how in ("semi", "anti")

    @property
    def merges(self) -> bool:
        return self.merge is not None and not self.filters

    @property
    def record(self) -> Function:
        """Makes a record of either side ready to join."""
        return DictOf({}, base=RECORD) if self.merges else RECORD

    def keeps_unmatched(self, left: bool) -> bool:
        return self.how in (("outer", "left") if left else ("outer", "right"))

    @property
    def needs_leftovers(self) -> bool:
        """Whether the table's records give output after the stream has passed."""
        return self.keeps_unmatched(self.build_left) or (self.filters and self.build_left)

    def with_names(self, names: dict[Any, None], left: bool) -> Shape:
        if left:
            return replace(self, left_names=self.left_names | names)
        return replace(self, right_names=self.right_names | names)

    def narrowed(self, batch: Batch, left: bool) -> Batch:
        """A side's records, without the columns that no wanted field can come from."""
        if self.shows_records:
            return batch
        if self.filters and not left:
            return Repeated(None, len(batch))
        if self.wanted is None or not isinstance(batch, Columns):
            return batch
        suffix = self.merge.suffix if self.merge and not left else ""
        columns = {
            name: column
            for name, column in batch.columns.items()
            if name in self.wanted or f"{name}{suffix}" in self.wanted
        }
        return Columns(columns, len(batch))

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
        blank = Columns(dict.fromkeys(names, Repeated(None, count)), count)
        return self.prepared(self.narrowed(blank, left), left)

    def alone(self, batch: Batch, left: bool) -> Batch:
        """The output for records that have no match."""
        if left:
            return self.combined(batch, self.nothing(False, len(batch)))
        stand_in = self.nothing(True, len(batch))
        if self.merge and self.merge.shared:
            stand_in = merged(stand_in, _fields_of(batch, self.merge.shared))
        return self.combined(stand_in, self.prepared(batch, False))

    def leftovers(self, records: Batch, matched: Mask, own: Mask | bool = True) -> Iterator[Chunk]:
        """What the table's `own` records give, once it is known which were `matched`."""
        chosen = records.keep(own & (matched == (self.how == "semi")))
        for batch in slices(chosen, _MOST_RECORDS):
            yield Chunk(batch if self.filters else self.alone(batch, self.build_left))

    def note_kinds(self, keys: Batch, left: bool, step: Step, task: Task) -> None:
        """For the check, after the run, that some keys of the two sides could be equal."""
        if not self.lookup and not self.optional:
            task.report.tallies.update((step.id, met) for met in kinds.of_keys(int(not left), keys))

    def check_unique(self, keys: Batch, sizes: Indices, left: bool) -> None:
        """Raise if `validate` forbids a side to have so many records of these distinct keys."""
        if must_be_unique(self.validate, left) and (repeated := sizes > 1).any():
            keys, sizes = keys.keep(repeated), sizes[repeated]
            missing = has_missing(keys)
            if missing is None or not missing.all():
                first = 0 if missing is None else int(missing.argmin())
                raise RepeatedKeyError(self.validate, left, keys.row(first), int(sizes[first]))


def _fields_of(batch: Batch, names: Sequence[str]) -> Batch:
    if isinstance(batch, Columns):
        blank = Repeated(None, len(batch))
        return Columns({name: batch.columns.get(name, blank) for name in names}, len(batch))
    return Values([{name: row.get(name) for name in names} for row in batch.rows()])


@dataclass
class Matches:
    """A task's account of a join."""

    streamed: int = 0
    streamed_unmatched: int = 0
    built_unmatched: int = 0
    records_out: int = 0
    matched: Any = None
    """Which records of a broadcast table were matched, packed in bits."""
    hits: Any = None
    """Where a broadcast table repeats keys: the streamed records that met each key."""
    culprits: dict[int, tuple[Any, int]] = field(default_factory=dict)
    """The keys that made the most records, with their table records, by index in `hits`."""
    names: dict[Any, None] = field(default_factory=dict)


class Table:
    """The built side. Tasks on one worker may share it, so none changes it."""

    def __init__(
        self, shape: Shape, keys: Batch, records: Batch, counts: Indices | None = None
    ) -> None:
        """Each of `keys` stands for its count of consecutive records, or else for one."""
        self.shape, self.records = shape, records
        self.origin: Origin | None = None
        """Where the records were read, which only a run that looks for an error notes."""
        self.index = Index(keys, shape.lookup)
        if self.index.proves_distinct():
            self.key_codes = np.arange(len(keys))
            """The place in `self.keys` of each of `keys`."""
        else:
            keys, groups = group(keys)
            self.index, self.key_codes = Index(keys, shape.lookup), groups.codes
        self.keys = keys
        codes = self.key_codes if counts is None else self.key_codes.repeat(counts)
        self.groups = Groups(codes, len(keys))
        self.repeats = len(records) > len(keys)
        """If not, a key's place is that of its record too."""
        if self.repeats:
            shape.check_unique(keys, self.groups.sizes, shape.build_left)

    @cached_property
    def can_be_changed(self) -> bool:
        """Whether a later step could change its records through those of the output."""
        if self.shape.merges and isinstance(self.records, Values):  # merging copies each dict
            values = chain.from_iterable(map(dict.values, self.records.rows()))
            return has_mutable(Values(list(values)))
        return not self.shape.filters and has_mutable(self.records)

    def with_records(self, records: Batch) -> Table:
        """The same table, with another copy of its records."""
        table = copy.copy(self)
        table.records = records
        for made in ("_partners", "_packed_partners"):
            vars(table).pop(made, None)
        return table

    @property
    def pads(self) -> bool:
        """Whether unmatched left records keep their places, by matching a last row of stand-ins."""
        return not self.shape.build_left and self.shape.keeps_unmatched(True)

    def partners(self, streamed: int) -> Batch:
        """The records as they go into the output. For many `streamed`, even a few are packed."""
        return self._packed_partners if is_worthwhile(streamed) else self._partners

    @cached_property
    def _packed_partners(self) -> Batch:
        return self.shape.repeatable(compact(self._partners, WORTHWHILE))

    @cached_property
    def _partners(self) -> Batch:
        shape, records = self.shape, self.records
        partners = shape.prepared(records, shape.build_left) if len(records) else records
        return shape.repeatable(
            concat([partners, shape.nothing(False, 1)]) if self.pads else partners
        )

    @cached_property
    def _runs(self) -> tuple[Indices, Indices]:
        """How many partners each key has, and the partners key by key. The last is for no key."""
        sizes = np.append(self.groups.sizes, int(self.pads))
        return sizes, np.append(self.groups.order, len(self.records))

    def pairs(self, places: Places, found: Mask) -> Iterator[tuple[Indices | None, Indices]]:
        """For each output, its streamed record (`None`: each in turn) and its partner."""
        owners = None if self.pads or found.all() else np.flatnonzero(found)
        codes = (places if owners is None else places.take(owners)).astype(np.intp)
        if not self.repeats:
            if self.pads:
                codes[~found] = len(self.records)
            yield owners, codes
            return
        sizes, order = self._runs
        sizes, starts = sizes.take(codes), self.groups.bounds.take(codes)
        ends = np.cumsum(sizes)
        if ends[-1] == len(codes):
            yield owners, order.take(starts)
            return
        offsets = starts - (ends - sizes)
        for start in range(0, int(ends[-1]), _MOST_RECORDS):
            stop = min(start + _MOST_RECORDS, ends[-1])
            first, last = np.searchsorted(ends, [start, stop - 1], side="right")
            shares = np.diff(ends[first : last + 1].clip(max=stop), prepend=start)
            picks = np.arange(first, last + 1).repeat(shares)
            partners = order.take(offsets.take(picks) + np.arange(start, stop))
            yield (picks if owners is None else owners.take(picks)), partners


class Probe:
    """One task's pass of records by a table."""

    def __init__(self, table: Table, matches: Matches, measure: bool) -> None:
        self.table, self.matches = table, matches
        self.marks = measure or table.shape.needs_leftovers
        """Whether anything depends on which of the table's keys are `matched`."""
        self.matched = np.zeros(len(table.keys) * self.marks + 1, np.bool_)  # the last: no key

    def matched_records(self) -> Mask:
        return self.matched.take(self.table.groups.codes)

    def __call__(self, chunk: Chunk, places: Places) -> Iterator[Chunk]:
        """The output for a chunk, given where its keys are in the table."""
        found = places >= 0
        hits = int(np.count_nonzero(found))
        if self.marks and hits:
            self.matched[places if 2 * hits > len(places) else places[found]] = True
        self.matches.streamed += len(places)
        self.matches.streamed_unmatched += len(places) - hits
        for result in self._output(chunk, places, found):
            self.matches.records_out += len(result.batch)
            yield result

    def _output(self, chunk: Chunk, places: Places, found: Mask) -> Iterator[Chunk]:
        table, shape = self.table, self.table.shape
        left = not shape.build_left
        if shape.filters:
            if left:
                yield kept(chunk, found if shape.how == "semi" else ~found)
            return
        if not left and shape.keeps_unmatched(False) and not found.all():
            alone = kept(chunk, ~found)
            yield Chunk(shape.alone(alone.batch, False), alone.origin)
        streamed, partners = shape.prepared(chunk.batch, left), table.partners(len(places))
        streamed = shape.repeatable(streamed) if table.repeats else streamed
        for owners, theirs in table.pairs(places, found) if table.pads or found.any() else ():
            sides = streamed if owners is None else streamed.take(owners), partners.take(theirs)
            batch = shape.combined(*sides) if left else shape.combined(*sides[::-1])
            origin, picks = (chunk.origin, owners) if chunk.origin else (table.origin, theirs)
            yield Chunk(batch, origin if picks is None else origin and Picked(origin, picks))
