"""Two chains as one of tagged records, for the joins that are a sort or a product."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.agg.base import Builtin, spread
from workbench.batch import Batch, Columns, Groups, Repeated, Tuples, Values
from workbench.batch.compaction import compact
from workbench.batch.gaps import Gapped
from workbench.batch.layouts import Mask
from workbench.batch.table import has_fields
from workbench.core.errors import KindError
from workbench.core.records import as_dict, field_names
from workbench.expr import kinds
from workbench.expr.columnar import Columnar, Evaluate, TypeOf
from workbench.expr.functions import RECORD, Constant, Field, Fields, Function, Present
from workbench.expr.types import UNKNOWN, FieldType
from workbench.plan.nodes import Merge

LEFT, RIGHT = SIDES = Field("<left>", known=True), Field("<right>", known=True)


@dataclass(frozen=True, eq=False)
class Tagged(Columnar):
    """A dict of `computed`, with the record's fields under its side and `None` under the other."""

    side: int
    computed: dict[str, Function]
    blanked: Collection[str] = ()
    """Fields that `computed` holds already, and that need not cross the shuffle twice."""

    checked: tuple[Function, ...] = ()
    """Later steps' functions that may fail, tried here so that an error shows the user's record."""

    def __call__(self, record: Any) -> Any:
        for function in self.checked:
            function(record)
        own = {k: None if k in self.blanked else v for k, v in as_dict(record).items()}
        sides = {one.name: None for one in SIDES} | {SIDES[self.side].name: own}
        return {name: function(record) for name, function in self.computed.items()} | sides

    def children(self) -> Sequence[Function]:
        return *self.computed.values(), *self.checked

    def on_columns(self, batch: Batch, evaluate: Evaluate) -> Batch | None:
        if not isinstance(batch := compact(batch), Columns):
            return None
        for function in self.checked:
            evaluate(function, batch)
        blanks = {k: Repeated(None, len(batch)) for k in self.blanked if k in batch.columns}
        own = Columns(batch.columns | blanks, len(batch))
        columns = {name: evaluate(function, batch) for name, function in self.computed.items()}
        for side, one in enumerate(SIDES):
            columns[one.name] = Gapped.full(own) if side == self.side else Gapped.empty(len(batch))
        return Columns(columns, len(batch))

    def passes_on(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        """`Merged` asks for the sides' fields by their own names, and the steps between agree."""
        return None if wanted is None else wanted - {*self.computed, LEFT.name, RIGHT.name}

    def type_at(self, path: tuple[Any, ...], type_of: TypeOf) -> FieldType:
        if path and path[0] in self.computed:
            return type_of(self.computed[path[0]], path[1:])
        if path and path[0] == SIDES[self.side].name:
            return type_of(RECORD, path[1:])
        return FieldType(type(None)) if path else UNKNOWN


class IsLeft(Columnar):
    """A test of its own, since a run reports what `Present` drops as left out."""

    def __call__(self, record: Any) -> bool:
        return LEFT(record) is not None

    def on_columns(self, batch: Batch, evaluate: Evaluate) -> Batch:
        return evaluate(Present((LEFT,)), batch)

    def passes_on(self, wanted: frozenset[str] | None) -> frozenset[str]:
        return frozenset([LEFT.name])


class Layout(NamedTuple):
    """The fields of the left and of the right records."""

    left: tuple[Any, ...]
    right: tuple[Any, ...]


@dataclass
class _Seen:
    names: dict[Any, None] = field(default_factory=dict)
    kinds: set[kinds.Met] = field(default_factory=set)


class Survey(Builtin):
    """The fields, and the kinds of key, on each side of `(left, right, key)` triples."""

    def zero(self) -> tuple[_Seen, _Seen]:
        return _Seen(), _Seen()

    def add(self, state: Any, value: Any) -> Any:
        return self.merge(state, self._seen(Values([value])))

    def merge(self, left: Any, right: Any) -> Any:
        for own, other in zip(left, right, strict=True):
            own.names |= other.names
            own.kinds |= other.kinds
        return left

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        return (
            Values([self._seen(values)])
            if groups.count == 1
            else super().fold_groups(values, groups)
        )

    def _seen(self, triples: Batch) -> tuple[_Seen, _Seen]:
        *sides, keys = Tuples.parts_of(triples, 3)
        state = self.zero()
        for seen, side in zip(state, sides, strict=True):
            records, mask = _filled(side)
            if len(records):
                some = records.slice(0, 1) if isinstance(records, Columns) else records
                shapes = dict.fromkeys(tuple(field_names(r)) for r in some.rows() if has_fields(r))
                seen.names = {name: None for shape in shapes for name in shape}
                seen.kinds = set(kinds.of_keys(0, keys.keep(mask)))
        return state


def layout_of(key_names: Sequence[str], state: tuple[_Seen, _Seen]) -> Layout:
    """What a `Survey` found. Refuses keys that are never equal."""
    for place, name in enumerate(key_names):
        left, right = ({m.kind for m in one.kinds if m.comparison == place} for one in state)
        if not kinds.can_meet(left, right):
            raise KindError(
                f"the keys are never equal: {name} is {' or '.join(sorted(left))} on the left, "
                f"and {' or '.join(sorted(right))} on the right. Convert one of them first."
            )
    return Layout(*(tuple(one.names) for one in state))


def _filled(records: Batch) -> tuple[Batch, Mask]:
    gapped = Gapped.of(records)
    return gapped.present, gapped.mask


@dataclass(frozen=True, eq=False)
class Merged(Columnar):
    """One dict of the left and right records, as a join makes. The right counts if `matched`.

    Where a side has no fields at all, such as a chain of numbers, a product gives `pairs`.
    """

    merge: Merge
    layout: Function
    matched: Function
    pairs: bool = False
    restored: dict[str, Function] = field(default_factory=dict)
    """What gives each left field that `Tagged` blanked."""

    def __call__(self, record: Any) -> Any:
        left, right, layout = LEFT(record), RIGHT(record), self.layout(record)
        if self.pairs and not all(layout):
            return left, right
        theirs = as_dict(right) if self.pairs or (right and self.matched(record)) else {}
        names = self.merge.right_names(*layout)
        own = as_dict(left)
        own = own | {name: get(record) for name, get in self.restored.items() if name in own}
        return own | {new: theirs.get(old) for old, new in names.items()}

    def children(self) -> Sequence[Function]:
        return LEFT, RIGHT, self.layout, self.matched, *self.restored.values()

    def on_columns(self, batch: Batch, evaluate: Evaluate) -> Batch | None:
        if not len(batch) or not all(layout := self.layout(batch.row(0))):
            return None
        lefts, _ = _filled(evaluate(LEFT, batch))
        rights, found = _filled(evaluate(RIGHT, batch))
        if not isinstance(lefts, Columns) or not isinstance(rights, Columns):
            return None
        matched = evaluate(self.matched, batch)
        usable = (
            np.ones(len(batch), np.bool_) if self.pairs else np.asarray(matched.ordinals(), bool)
        )
        rights, found = rights if usable.all() else rights.keep(usable[found]), found & usable
        assert isinstance(rights, Columns)
        columns = {
            name: evaluate(self.restored[name], batch) if name in self.restored else column
            for name, column in lefts.columns.items()
        }
        for old, new in self.merge.right_names(*layout).items():
            if old in rights.columns:
                columns[new] = spread(rights.columns[old], found)
            else:
                columns[new] = Repeated(None, len(batch))
        return Columns(columns, len(batch)) if len(lefts) == len(batch) else None

    def fields_out(self, fields: Fields) -> Fields:
        if not isinstance(self.layout, Constant):
            return None
        return (*self.layout.value.left, *self.merge.right_names(*self.layout.value).values())

    def passes_on(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        if wanted is None:
            return None
        return wanted | {name.removesuffix(self.merge.suffix) for name in wanted}

    def type_at(self, path: tuple[Any, ...], type_of: TypeOf) -> FieldType:
        if not path or not isinstance(self.layout, Constant):
            return UNKNOWN
        for old, new in self.merge.right_names(*self.layout.value).items():
            if new == path[0]:
                return type_of(RIGHT, (old, *path[1:]))
        return type_of(LEFT, path)
