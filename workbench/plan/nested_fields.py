"""Which parts of nested fields a plan can see, so that readers can skip the other parts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

from workbench.expr import functions as f
from workbench.expr import tree
from workbench.expr.expression import Expression, tree_of
from workbench.expr.operations import reads_item
from workbench.plan import nodes as n

Path: TypeAlias = tuple[str, ...]
WantedParts: TypeAlias = Mapping[str, "WantedParts"]
"""The wanted keys of a dict, each with its own wanted parts. Empty means the whole value."""


class NestedFields(frozenset[str]):
    """Field names, of some of which only `parts` are wanted. A reader may still give them whole."""

    parts: WantedParts


def parts_of(fields: frozenset[str] | None) -> WantedParts:
    return fields.parts if isinstance(fields, NestedFields) else {}


def with_parts(
    plan: Sequence[n.Node], ends: Collection[n.Node], needs: Mapping[n.Node, frozenset[str] | None]
) -> dict[n.Node, frozenset[str] | None]:
    """`needs`, with the wanted parts of each source's fields that are reached only by paths."""
    only_user: dict[n.Node, n.Node | None] = dict.fromkeys(ends)
    for user in plan:
        for node in user.inputs:
            only_user[node] = None if node in only_user else user
    narrowed = dict(needs)
    for node in plan:
        if isinstance(node, n.Read) and (names := needs.get(node)):
            parts = _tree(_paths_after(node, only_user, needs))
            if any(parts.values()):
                narrowed[node] = fields = NestedFields(names)
                fields.parts = parts
    return narrowed


def _paths_after(
    node: n.Node,
    only_user: Mapping[n.Node, n.Node | None],
    needs: Mapping[n.Node, frozenset[str] | None],
) -> list[Path]:
    paths: list[Path] = []
    while (user := only_user.get(node)) and (use := _use(user)):
        read, hands_on = use
        paths += read
        if not hands_on:
            return paths
        node = user
    later = needs.get(node)  # from here on, a field that is needed at all is needed whole
    return [] if later is None else [*paths, *((name,) for name in later)]


def _use(node: n.Node) -> tuple[list[Path], bool] | None:
    """The paths that a step reads and whether it hands the record on, if both are known."""
    functions: Sequence[f.Function]
    match node:
        case n.Filter(function=function):
            functions, hands_on = [function], True
        case n.Sort(keys=keys):
            functions, hands_on = keys, True
        case n.Map(function=f.DictOf(computed=computed, base=f.Record())):
            functions, hands_on = list(computed.values()), True
        case n.Map(function=function) | n.FlatMap(function=function):
            functions, hands_on = [function], False
        case n.Aggregate(key=key, value=value):
            functions, hands_on = [value, *([key] if key else [])], False
        case _:
            return None
    paths = _paths(functions)
    return None if paths is None else (paths, hands_on)


def _paths(functions: Iterable[f.Function]) -> list[Path] | None:
    paths: list[Path] = []
    for function in functions:
        inner: list[Path] | None
        match function:
            case _ if path := _path_to(function):
                inner = [path]
            case f.Then(first=first):
                inner = _paths([first])
            case Expression():  # whose whole text may be the name of a field
                lowered = tree_of(function)
                parts = [lowered] if tree.is_transparent(lowered) else function.arguments
                inner = _paths([f.Field(function.text), *parts])
            case f.Python() if tree.is_transparent(lowered := tree_of(function)):
                inner = _paths([lowered])
            case f.Constant() | f.TupleOf() | f.Present() | f.DictOf() | tree.Branch():
                inner = _paths(function.children())
            case _:
                inner = None
        if inner is None:
            return None
        paths += inner
    return paths


def _path_to(function: f.Function) -> Path | None:
    """The keys in `user.name`, `record["user"]["name"]` or `user.get("name")`."""
    match function:
        case f.Record():
            return ()
        case f.Field(name=name, path=path):
            return name, *path
        case tree.Call(operands=(owner, f.Constant(value=str(key)), *rest)):
            is_item = reads_item(function.operation) and _paths(rest) == []
            above = _path_to(owner) if is_item else None
            return None if above is None else (*above, key)
    return None


def _tree(paths: Collection[Path]) -> WantedParts:
    below: dict[str, list[Path]] = {}
    for name, *rest in paths:
        below.setdefault(name, []).append(tuple(rest))
    return {name: _tree(rests) if all(rests) else {} for name, rests in below.items()}
