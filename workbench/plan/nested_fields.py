"""Which parts of nested fields a plan can see, so that readers can skip the other parts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

from workbench.expr import functions as f
from workbench.expr.expression import Expression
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
    read: n.Node,
    plan: Sequence[n.Node],
    ends: Collection[n.Node],
    needs: Mapping[n.Node, frozenset[str] | None],
) -> frozenset[str] | None:
    """The needs of `read`, with the parts of the fields that are reached only by longer paths."""
    names, node, paths = needs.get(read), read, list[Path]()
    while names is not None:
        users = [one for one in plan if node in one.inputs]
        use = _use(users[0]) if len(users) == 1 and node not in ends else None
        if use is None:  # from here on, a field that is needed at all is needed whole
            if (later := needs.get(node)) is None:
                break
            use = [(name,) for name in later], False
        paths += use[0]
        if not use[1]:
            fields = NestedFields(names)
            fields.parts = _tree(paths)
            return fields if any(fields.parts.values()) else names
        node = users[0]
    return names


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
            case f.Field(name=name, path=path):
                inner = [(name, *path)]
            case f.Then(first=first):
                inner = _paths([first])
            case Expression():  # whose whole text may be the name of a field
                inner = _paths([f.Field(function.text), *function.arguments])
            case f.Constant() | f.TupleOf() | f.Present() | f.DictOf():
                inner = _paths(function.children())
            case _:
                inner = None
        if inner is None:
            return None
        paths += inner
    return paths


def _tree(paths: Collection[Path]) -> WantedParts:
    below: dict[str, list[Path]] = {}
    for name, *rest in paths:
        below.setdefault(name, []).append(tuple(rest))
    return {name: _tree(rests) if all(rests) else {} for name, rests in below.items()}
