"""`assign` with window functions: a sort by key and order, and then scans."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from workbench.api.composing import Grouping, assigned_function
from workbench.core.errors import UsageError
from workbench.expr.expression import may_have_effects
from workbench.expr.functions import (
    KEY,
    RECORD,
    VALUE,
    Constant,
    DictOf,
    Field,
    Function,
    Renamed,
    Then,
    TupleOf,
)
from workbench.expr.key_order import Orderable
from workbench.plan import nodes as n
from workbench.plan.aggregator import Fold
from workbench.plan.pruning import reads
from workbench.plan.scan import Scan

_PAIRS_KEY = Field("<key>", known=True)
_KEEPING_ORDER = (n.PerRecord, n.Typed, n.Sample, n.Limit, n.Repartition, n.Cache, n.Window)


def over_sorted_chain(node: n.Node, name: str, scan: Scan) -> n.Node:
    """`node`'s records with one more field, in the order of the last `sort_by`."""
    sort, since = _last_sort(node)
    if sort is None or isinstance(sort.keys[0], Orderable):
        raise _no_order(scan)
    keys = sort.keys[: scan.sort_keys]
    if culprit := next((one for one in since if keys and _may_change(one, keys)), None):
        raise UsageError(
            f"{scan!r} needs the sort keys, which {culprit.call.label} may have changed. "
            "Put sort_by just before this step."
        )
    return _scanned(node, Constant(None), sort.keys, name, scan, scan.input.given(node.fields))


def _no_order(scan: Scan) -> UsageError:
    return UsageError(
        f"{scan!r} needs the records in order. Write sort_by(...).assign(...), or "
        "group_by(...).sorted_by(...).assign(...)."
    )


def _last_sort(node: n.Node) -> tuple[n.Sort | None, list[n.Node]]:
    """The sort whose order `node` still has, and the nodes after it."""
    since = []
    while isinstance(node, _KEEPING_ORDER) or _looks_up_in_order(node):
        since.append(node)
        node = node.inputs[0]
    return node if isinstance(node, n.Sort) else None, since


def _looks_up_in_order(node: n.Node) -> bool:
    return isinstance(node, n.Join) and node.lookup and node.strategy == "broadcast"


def _may_change(node: n.Node, keys: tuple[Function, ...]) -> bool:
    """Whether `keys` may give other values after `node` than before it."""
    if not isinstance(node, n.Window | n.Map | n.FlatMap):
        return False
    if isinstance(node, n.Window):
        written: set[Any] | None = set(node.scans)
    else:
        written = _written(node.function, isinstance(node.inputs[0], n.Join))
    read = reads(TupleOf(keys))
    return written is None or read is None or not read.isdisjoint(written)


def _written(function: Function, after_lookup: bool) -> set[Any] | None:
    """The fields that a function sets or removes, if it leaves the others as they are."""
    match function:
        case DictOf(computed=computed, base=base) if base == RECORD or (base and after_lookup):
            return set(computed)
        case Renamed(changes=changes):
            return {*(field.name for field in changes), *changes.values()}
        case Then(first=first, second=second):
            before, after = _written(first, False), _written(second, False)
            return None if before is None or after is None else before | after
    return None


def _scanned(
    node: n.Node, key: Function, order: tuple[Function, ...], name: str, scan: Scan, value: Function
) -> n.Node:
    """One more window, which joins those of the same step unless it reads what they give."""
    if scan.sort_keys != 0:
        value = TupleOf((value, TupleOf(order[: scan.sort_keys])))
    own = n.Window(node, key, {name: scan}, (value,))
    read = reads(value)
    if not isinstance(node, n.Window) or node.call is not own.call:
        return own
    if read is None or not read.isdisjoint(node.scans):
        return own
    return replace(node, scans={**node.scans, name: scan}, values=(*node.values, value))


def over_groups(
    grouping: Grouping,
    order: tuple[Function, ...],
    descending: tuple[bool, ...],
    named: Mapping[str, Any],
    in_order: Callable[[Fold], Fold],
) -> n.Node:
    """Each record with more fields, left to right: windows, aggregates and expressions."""
    scans = [one for one in named.values() if isinstance(one, Scan)]
    if scans and not order:
        raise _no_order(scans[0])
    if scans and grouping.partitioner:
        raise UsageError("a window is cut into ranges by its sort, so it takes no partitioner=.")
    node, view = _as_dicts(grouping)

    def fitted(function: Function) -> Function:
        own = replace(grouping, input=node).fitted(function)
        return own if view is RECORD else Then(view, own)

    assert grouping.key
    group_key = grouping.key if view is RECORD else Then(view, grouping.key)
    order = tuple(map(fitted, order))
    node, (group_key, *once), hidden = _computed_once(node, (group_key, *order))
    key, order = Orderable(group_key), tuple(once)
    if hidden:
        view = hidden if view is RECORD else Then(hidden, view)
    if scans:
        node = n.Sort(node, (key, *order), (False, *descending), grouping.partitions)
    written: list[str] = []
    for name, given in named.items():
        needed = (key, *order[: given.sort_keys]) if isinstance(given, Scan) else (key, *order)
        if isinstance(given, Scan | Fold) and (
            lost := set(written) & set(reads(TupleOf(needed)) or ())
        ):
            raise UsageError(
                f"{name} needs {min(lost)} to group or sort by, so assign {min(lost)} last."
            )
        if isinstance(given, Scan):
            node = _scanned(node, key, order, name, given, fitted(given.input))
        elif isinstance(given, Fold):
            fold = given if getattr(given, "commutative", False) else in_order(given)
            whole = Grouping(
                node, group_key, False, grouping.partitions, grouping.partitioner, grouping.combine
            )
            node = whole.looked_up(
                whole.aggregate(fold, fitted(fold.input)), name, keep_order=bool(scans)
            )
        else:
            node = n.Map(node, DictOf({name: assigned_function(given, node.fields)}, base=RECORD))
        written.append(name)
    if (grouping.whole or grouping).on_pairs:
        return n.Map(node, view)
    return n.Map(node, hidden) if hidden else node


def _computed_once(
    node: n.Node, keys: tuple[Function, ...]
) -> tuple[n.Node, list[Function], Function | None]:
    """Keys that may count or draw numbers, as hidden fields, since several stages need each.

    Gives the records, what then gives each key, and what takes the hidden fields away.
    """
    fields = [Field(f"<key {index}>", known=True) for index in range(len(keys))]
    own = {field: key for field, key in zip(fields, keys, strict=True) if may_have_effects(key)}
    if not own:
        return node, list(keys), None
    node = n.Map(node, DictOf({field.name: key for field, key in own.items()}, base=RECORD))
    given = [field if field in own else key for field, key in zip(fields, keys, strict=True)]
    return node, given, Renamed(dict.fromkeys(own))


def _as_dicts(grouping: Grouping) -> tuple[n.Node, Function]:
    """The dicts that get the new fields, and what makes a record of the grouping from one."""
    if grouping.whole:
        node, steps = grouping.input, []
        while node is not grouping.whole.input:
            assert isinstance(node, n.Map)
            steps.append(node.function)
            node = node.input
        view = steps.pop()
        while steps:
            view = Then(view, steps.pop())
        return node, view
    if grouping.on_pairs:
        dicts = n.Map(grouping.input, DictOf({_PAIRS_KEY.name: KEY}, base=VALUE))
        return dicts, TupleOf((_PAIRS_KEY, Renamed({_PAIRS_KEY: None})))
    return grouping.input, RECORD
