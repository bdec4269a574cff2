"""The names that a function binds, and the trees that they stand for."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from workbench.expr import operations as ops
from workbench.expr.functions import Function, TupleOf
from workbench.expr.tree import After, Call, Opaque

Scope: TypeAlias = Mapping[str, Function]
LOCAL = Opaque((), "it has a variable of its own")


def bound_names(*nodes: ast.AST) -> set[str]:
    """Every name that is given a value anywhere in `nodes`."""
    names = set()
    for node in (part for one in nodes for part in ast.walk(one)):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
                names.add(name)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case _ if isinstance(own := getattr(node, "name", getattr(node, "rest", None)), str):
                names.add(own)
    return names


def without(names: set[str], scope: Scope) -> Scope:
    """The scope in which these names have values that only Python knows."""
    return {**scope, **dict.fromkeys(names, LOCAL)}


def perhaps_changed(names: set[str], scope: Scope) -> Scope:
    """As `without`, where each name may also still have its old value."""
    old = {name: replace(LOCAL, operands=(scope[name],)) for name in names & scope.keys()}
    return {**without(names, scope), **old}


def unpacked(target: ast.expr, value: Function) -> dict[str, Function]:
    """What an assignment gives each name; nothing, if its target is not just names."""
    if isinstance(target, ast.Name):
        return {target.id: value}
    names: dict[str, Function] = {}
    for index, part in enumerate(parts := getattr(target, "elts", [])):
        own: Function = Call((value,), ops.Unpack(index, len(parts)), lenient=False)
        if isinstance(value, TupleOf) and len(value.parts) == len(parts):
            own = value.parts[index]
        if not (inner := unpacked(part, own)):
            return {}
        # A name that comes twice, as `_` may, has its last value. The first may still raise.
        names |= {
            name: After((names[name], new)) if name in names else new for name, new in inner.items()
        }
    return names
