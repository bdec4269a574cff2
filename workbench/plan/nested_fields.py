"""Which parts of nested fields a plan can see, so that readers can skip the other parts."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Final, TypeAlias

from workbench.expr import functions as f
from workbench.expr import operations as ops
from workbench.expr import tree
from workbench.expr.cleaning import Unnest
from workbench.expr.expression import Expression, tree_of
from workbench.expr.reshaping import Explode
from workbench.expr.syntax import reach
from workbench.plan import nodes as n

Step: TypeAlias = str | EllipsisType | tree.Item | None
Paths: TypeAlias = frozenset[tuple[Step, ...]]
"""What is needed of a value. The empty path is all of it. One may start at a loop's item."""
WantedParts: TypeAlias = Mapping[Step, "WantedParts"]
"""The wanted keys of a dict, each with its own wanted parts. Empty means the whole value."""

EACH: Final = ...
"""The step from a list to its items. A dict in its place is wanted whole, since it has a length."""
NO_KEY: Final = None
"""What is wanted of a dict that need only be there."""

_WHOLE: Final[Paths] = frozenset([()])
_PRESENCE: Final[Paths] = frozenset([(NO_KEY,)])


class NestedFields(frozenset[str]):
    """Field names, of some of which only `parts` are wanted. A reader may still give them whole."""

    parts: WantedParts


def parts_of(fields: frozenset[str] | None) -> WantedParts:
    return fields.parts if isinstance(fields, NestedFields) else {}


def with_parts(
    plan: Sequence[n.Node], ends: Collection[n.Node], needs: Mapping[n.Node, frozenset[str] | None]
) -> dict[n.Node, frozenset[str] | None]:
    """`needs`, with the wanted parts of each source's fields that are reached only by paths."""
    users: dict[n.Node, list[n.Node | None]] = {end: [None] for end in ends}
    followed = set[n.Node]()  # the sources, and the steps that their records reach first
    for node in plan:
        for source in node.inputs:
            users.setdefault(source, []).append(node)
        is_near = isinstance(node, n.PerRecord | n.Sort) and node.input in followed
        if (is_near or isinstance(node, n.Read)) and needs.get(node) is not None:
            followed.add(node)
    wanted: dict[n.Node | None, Paths] = {}
    narrowed = dict(needs)
    for node in filter(followed.__contains__, reversed(plan)):
        names = needs[node] or frozenset()
        uses = [_of_input(user, wanted.get(user, _WHOLE)) for user in users.get(node, [None])]
        whole = frozenset((name,) for name in names)
        wanted[node] = whole if any(() in use for use in uses) else frozenset().union(*uses)
        if isinstance(node, n.Read) and any((parts := _tree(wanted[node])).values()):
            narrowed[node] = fields = NestedFields(names)
            fields.parts = parts
    return narrowed


def _of_input(step: n.Node | None, later: Paths) -> Paths:
    match step:
        case n.Filter(function=function):
            return later | _paths(function)
        case n.Sort(keys=keys):
            return later | _all(keys)
        case n.Map(function=function):
            return _paths(function, later)
        case n.FlatMap(function=Explode(field=field)):
            items = _under(EACH, _below(field.name, later))
            return _without({field.name}, later) | _paths(field, items)
        case n.FlatMap(function=function):
            return _paths(function, _under(EACH, later))
        case n.Aggregate(key=key, value=value):
            return _all([value, *([key] if key else [])])
    return _WHOLE


def _paths(function: f.Function, later: Paths = _WHOLE) -> Paths:
    """What a function needs of a record, if `later` is needed of its result."""
    match function:
        case f.Record():
            return later
        case f.Field(name=name, path=path):
            return frozenset((name, *path, *rest) for rest in later or _PRESENCE)
        case f.Then(first=first, second=second):
            return _paths(first, _paths(second, later))
        case Expression():  # whose whole text may be the name of a field
            lowered = tree_of(function)
            own = _paths(lowered, later) if tree.is_transparent(lowered) else None
            return _paths(f.Field(function.text), later) | (own or _all(function.arguments))
        case f.Python() if tree.is_transparent(lowered := tree_of(function)):
            return _paths(lowered, later)
        case f.DictOf(computed=computed, base=base):
            kept = _paths(base, _without(computed, later) | _PRESENCE) if base else frozenset()
            return kept.union(*(_paths(one, _below(name, later)) for name, one in computed.items()))
        case Unnest(field=field, prefix=prefix) if () not in later:
            names = ((str(name), rest) for name, *rest in later if name is not NO_KEY)
            inner = frozenset((name.removeprefix(prefix), *rest) for name, rest in names)
            return _without({field.name}, later) | _paths(field, inner)
        case f.Present(parts=parts):
            return _all(parts, _PRESENCE)
        case f.TupleOf(parts=parts) if later == _PRESENCE:  # as in `a, b = x, y`
            return _all(parts, later)
        case tree.After(operands=(*assignments, result)):
            return _all(assignments, _PRESENCE) | _paths(result, later)
        case tree.If(operands=(test, *ways)):
            return _paths(test) | _all(ways, later)
        case tree.Try(operands=ways):
            return _all(ways, later)
        case tree.Item():
            return _under(function, later)
        case tree.Loop(operands=(items, given, *tests), variable=variable):
            turn = _paths(given, later if function.is_flat else _below(EACH, later)) | _all(tests)
            each = frozenset(path[1:] for path in turn if path[:1] == (variable,))
            return _in_part(items, EACH, each) | _without({variable}, turn)
        case tree.Call() if (paths := _of_call(function, later)) is not None:
            return paths
        case f.Constant() | f.TupleOf() | tree.Branch():
            return _all(function.children())
    return _WHOLE


def _of_call(call: tree.Call, later: Paths) -> Paths | None:
    operation = call.operation
    match call.operands:
        case (owner, f.Constant(value=str(key)), *default) if (
            ops.reads_item(operation) or operation is reach
        ):
            return _in_part(owner, key, later) | _all(default)
        case (owner, f.Constant(value=int())) if operation is operator.getitem:
            return _in_part(owner, EACH, later)
        case (items, keys) if isinstance(operation, ops.ByKey) and operation.choose is not sorted:
            return _in_part(items, EACH, later) | _paths(keys)
        case (f.Constant(value=str(key)), owner) if operation in ops.MEMBERSHIPS:
            return _in_part(owner, key, _PRESENCE)
        case (owner,) if operation is len:
            return _in_part(owner, EACH, _PRESENCE)
        case (value, f.Constant(value=None)) if operation in ops.IDENTITIES:
            return _paths(value, _PRESENCE)
    return None


def _in_part(owner: f.Function, step: Step, later: Paths) -> Paths:
    # A dict that is cut down may be empty, and so false, which `or {}` alone does not show.
    match owner:
        case tree.Or(operands=(value, tree.ListOf(operands=()))) if step is EACH:
            owner = value
        case tree.Or(operands=(value, f.DictOf() as other)) if not other.children():
            owner = value
    return _paths(owner, _under(step, later))


def _all(functions: Iterable[f.Function], later: Paths = _WHOLE) -> Paths:
    return frozenset(path for function in functions for path in _paths(function, later))


def _under(step: Step, paths: Paths) -> Paths:
    return frozenset((step, *path) for path in paths or _PRESENCE)


def _below(step: Step, paths: Paths) -> Paths:
    # A dict that is looped over, or a list that is read as a pair, shows more than one part.
    if () in paths or any(
        (one is EACH) != (step is EACH) for one, *_ in paths if one is not NO_KEY
    ):
        return _WHOLE
    return frozenset(path[1:] for path in paths if path[0] == step)


def _without(names: Collection[Step], paths: Paths) -> Paths:
    return frozenset(path for path in paths if not path or path[0] not in names)


def _tree(paths: Paths) -> WantedParts:
    if () in paths:
        return {}
    steps = dict.fromkeys(sorted({path[0] for path in paths}, key=repr))
    return {step: _tree(_below(step, paths)) for step in steps}
