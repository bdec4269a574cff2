"""Steps over two chains that are no join on equal keys: as-of joins, products and sets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from workbench import agg
from workbench.agg.scans import Latest
from workbench.agg.sides import LEFT, RIGHT, IsLeft, Layout, Merged, Survey, Tagged, layout_of
from workbench.agg.structural import FirstRecord, Together
from workbench.api.composing import Grouping, field_name, functions, listed, one_key
from workbench.api.steps.base import FieldName, Row, Steps, node_of
from workbench.core.arguments import partition_count
from workbench.core.calls import step
from workbench.core.errors import UsageError, brief
from workbench.expr.columnar import Conclusion
from workbench.expr.expression import as_function
from workbench.expr.functions import (
    KEY,
    RECORD,
    VALUE,
    Constant,
    DictOf,
    Field,
    Function,
    Half,
    Part,
    Present,
    Then,
    TupleOf,
)
from workbench.expr.inference import type_at
from workbench.expr.key_order import Orderable
from workbench.expr.printing import text_of
from workbench.expr.reshaping import Frozen
from workbench.plan import nodes as n
from workbench.plan.checks import check_step
from workbench.plan.schema import Schemas

if TYPE_CHECKING:
    from workbench.api.pipe import Pipe

T = TypeVar("T")

MAX_PRODUCT = 1_000_000_000
_MOST_PARTS = 64
"""How many of a record's values a set operation checks the kinds of."""

_BY, _ON, _KEYED, _LAYOUT = (
    Field(f"<{name}>", known=True) for name in ("by", "on", "keyed", "layout")
)


class CombiningSteps(Steps[T]):
    @step("Pipe")
    def join_asof(
        self,
        other: Pipe[Any],
        on: FieldName,
        *,
        by: FieldName | Sequence[FieldName] | None = None,
        right_on: FieldName | None = None,
        suffix: str = "_right",
        partitions: int | None = None,
    ) -> Pipe[Row]:
        """Merge each record with the other chain's latest at or before it, among equal `by`.

        >>> prices = wb.from_records([{"t": 1, "eur": 10}, {"t": 5, "eur": 12}])
        >>> wb.from_records([{"t": 0}, {"t": 4}]).join_asof(prices, "t").collect()
        [{'t': 0, 'eur': None}, {'t': 4, 'eur': 10}]
        """
        if isinstance(on, list | tuple):
            raise UsageError("on is the one field that is ordered. Give the others as by=.")
        sides, equal = (self.node, node_of(other)), [] if by is None else listed(by)
        keys = [
            functions([*equal, own], side)
            for own, side in zip((on, on if right_on is None else right_on), sides, strict=True)
        ]
        names = [
            [field_name(key, side) for key in own] for own, side in zip(keys, sides, strict=True)
        ]
        shared = tuple(a for a, b in zip(*names, strict=True) if a is not None and a == b)
        merge = _merge(shared, suffix)
        _check_keys(sides, keys)
        for side, own in zip(sides, keys, strict=True):
            check_step(n.Sort(side, own[-1:], (False,)))  # so that an error names the user's field
        parts = [Then(_BY, Part(i, len(equal))) if equal[1:] else _BY for i in range(len(equal))]
        restored: dict[str, Function] = {
            key.name: part
            for key, part in zip(keys[0], (*parts, _ON), strict=True)
            if isinstance(key, Field) and not key.path and key.name in shared
        }
        # The right side goes first, so that the stable sort puts it first among equal times.
        both = n.Union(
            *(n.Map(sides[side], _tagged(side, keys[side], tuple(restored))) for side in (1, 0))
        )
        key = Orderable(_BY) if equal else Constant(None)
        order = (key, _ON) if equal else (_ON,)
        ordered = n.Sort(both, order, (False,) * len(order), partition_count(partitions))
        latest = n.Window(ordered, key, {RIGHT.name: Latest(RIGHT)}, (RIGHT,))
        lefts: n.Node = n.Filter(latest, IsLeft())
        left, right = (side.fields for side in sides)
        if (
            left is not None
            and right is not None
            and _have_types(sides, [own[:-1] for own in keys])
        ):
            layout: Function = Constant(Layout(left, right))
        else:
            key_names = [text_of(one) for one in keys[0][:-1]]
            lefts = _with_layout(lefts, both, TupleOf((LEFT, RIGHT, _BY)), key_names)
            layout = _LAYOUT if left is None or right is None else Constant(Layout(left, right))
        return self._pipe(n.Map(lefts, Merged(merge, layout, _KEYED, restored=restored)))

    @step("Pipe")
    def cross(self, other: Pipe[Any], *, suffix: str = "_right") -> Pipe[Any]:
        """Merge each record with every one of another chain. Records without fields give pairs.

        >>> sizes = wb.from_records([{"size": "S"}, {"size": "L"}])
        >>> wb.from_records([{"id": 1}]).cross(sizes).sort_by("size").collect()
        [{'id': 1, 'size': 'L'}, {'id': 1, 'size': 'S'}]
        """
        left, right, merge, same = self.node, node_of(other), _merge((), suffix), Constant(0)
        counts = [Grouping(side).aggregate(agg.count()) for side in (left, right)]
        sizes = n.Join(counts[0], counts[1], KEY, KEY, "inner", None, "broadcast", lookup=True)
        both = TupleOf((same, TupleOf((Then(KEY, VALUE), Then(VALUE, VALUE)))))
        allowed = n.Map(sizes, Then(both, Conclusion(_product)))
        checked = n.Join(right, allowed, same, same, "semi", None, "broadcast")
        if left.fields is not None and right.fields is not None:
            return self._pipe(n.Join(left, checked, same, same, "inner", merge))
        pairs = n.Join(left, checked, same, same, "inner", None)
        nothing = Constant(None)
        triples = n.Union(
            n.Map(left, TupleOf((RECORD, nothing, nothing))),
            n.Map(right, TupleOf((nothing, RECORD, nothing))),
        )
        tagged = n.Map(pairs, DictOf({LEFT.name: KEY, RIGHT.name: VALUE}))
        laid_out = _with_layout(tagged, triples, RECORD, [])
        return self._pipe(n.Map(laid_out, Merged(merge, _LAYOUT, nothing, pairs=True)))

    @step("Pipe")
    def intersect(self, other: Pipe[Any], *, partitions: int | None = None) -> Pipe[T]:
        """Keep one of each record that another chain has too. Missing values are equal here.

        >>> wb.from_records([1, 2, 2]).intersect(wb.from_records([2, 3])).collect()
        [2]
        """
        return self._pipe(_set_of(self.node, node_of(other), True, partitions))

    @step("Pipe")
    def subtract(self, other: Pipe[Any], *, partitions: int | None = None) -> Pipe[T]:
        """Keep one of each record that another chain lacks. Missing values are equal here.

        >>> wb.from_records([1, 1, 2]).subtract(wb.from_records([2, 3])).collect()
        [1]
        """
        return self._pipe(_set_of(self.node, node_of(other), False, partitions))


def _merge(shared: tuple[str, ...], suffix: Any) -> n.Merge:
    if not isinstance(suffix, str) or not suffix:
        raise UsageError(f"suffix must be some text, not {brief(suffix)}.")
    return n.Merge(shared, suffix)


def _tagged(side: int, keys: tuple[Function, ...], blanked: tuple[str, ...]) -> Function:
    by = one_key(keys[:-1]) if keys[:-1] else Constant(None)
    computed = {_BY.name: by, _ON.name: keys[-1], _KEYED.name: Present(keys)}
    return Tagged(side, computed, blanked, (Orderable(by),))


def _check_keys(sides: tuple[n.Node, n.Node], keys: Sequence[tuple[Function, ...]]) -> None:
    """Refuse keys of kinds that are never equal, as a join does."""
    check_step(n.Join(*sides, TupleOf(keys[0]), TupleOf(keys[1]), "semi", None))


def _have_types(sides: Sequence[n.Node], keys: Sequence[tuple[Function, ...]]) -> bool:
    """Whether the keys that must be equal were checked already, and the run need not."""
    schemas = Schemas()
    return all(
        type_at(key, schemas.types(side)).kind not in (object, dict, tuple)
        for side, own in zip(sides, keys, strict=True)
        for key in own
    )


def _product(sizes: tuple[int, int]) -> int:
    if (count := sizes[0] * sizes[1]) > MAX_PRODUCT:
        raise UsageError(
            f"{sizes[0]:,} by {sizes[1]:,} would make {count:,} records, past the limit of "
            f"{MAX_PRODUCT:,}. Filter a side first, or join on a key."
        )
    return count


def _with_layout(node: n.Node, triples: n.Node, value: Function, key_names: list[str]) -> n.Node:
    """`node`'s records, each with the `Layout` that a survey of both sides finds."""
    survey = Grouping(triples).aggregate(Survey(value))
    layout = n.Map(survey, Conclusion(partial(layout_of, key_names)))
    return Grouping(node).looked_up(layout, _LAYOUT.name)


def _set_of(left: n.Node, right: n.Node, shared: bool, partitions: int | None) -> n.Node:
    """The distinct left records that the right side has, or lacks."""
    fields = (*left.fields, *right.fields) if left.fields and right.fields else ()
    if odd := [name for name, count in Counter(fields).items() if count == 1]:
        raise UsageError(
            f"only one side has the field {odd[0]!r}, so no records are equal. Select the "
            f"same on both, or use join(other, on, how={'semi' if shared else 'anti'!r})."
        )
    keys = tuple(Field(name, known=True) for name in dict.fromkeys(fields)) or (RECORD,)
    _check_keys((left, right), [keys] * 2)
    both = n.Union(
        *(n.Map(one, TupleOf((RECORD, Constant(side)))) for side, one in enumerate((left, right)))
    )
    parts = Together({"record": FirstRecord(), "first": agg.min(), "last": agg.max()})
    grouping = Grouping(both, Then(KEY, Frozen()), partitions=partition_count(partitions))
    found: n.Node = n.Map(grouping.aggregate(parts, TupleOf((KEY, VALUE, VALUE))), VALUE)
    names = tuple(parts.parts)
    if not _have_types((left, right), [keys] * 2):
        marks = (as_function(f"0 if {test} else None", names) for test in ("not first", "last"))
        triples = n.Map(found, TupleOf((*marks, Then(Field("record", known=True), Frozen()))))
        found = _with_layout(found, triples, RECORD, ["a value"] * _MOST_PARTS)
    kept = n.Filter(found, as_function(f"first == 0 and last == {int(shared)}", names))
    return n.Map(
        kept, Then(TupleOf((Field("record", known=True), Constant(None))), Half(0, left.fields))
    )
