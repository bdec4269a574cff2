"""The names that a function binds, and the trees that they stand for."""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from workbench.expr import operations as ops
from workbench.expr.functions import Constant, Function, TupleOf
from workbench.expr.tree import After, Call, Opaque, Variable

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
    parts = getattr(target, "elts", [])
    for part, own in zip(parts, _shares(parts, value), strict=True):
        if not (inner := unpacked(part.value if isinstance(part, ast.Starred) else part, own)):
            return {}
        # A name that comes twice, as `_` may, has its last value. The first may still raise.
        names |= {
            name: After((names[name], new)) if name in names else new for name, new in inner.items()
        }
    return names


def _shares(targets: list[ast.expr], value: Function) -> Sequence[Function]:
    count, kinds = len(targets), list(map(type, targets))
    if ast.Starred not in kinds:
        if isinstance(value, TupleOf) and len(value.parts) == count:
            return value.parts
        return [Call((value,), ops.Unpack(at, count), lenient=False) for at in range(count)]
    items, star = Call((value,), list, lenient=False), kinds.index(ast.Starred)

    def item(index: int | slice) -> Function:
        return Call((items, Constant(index)), operator.getitem, lenient=False)

    has_enough = [item(count - 2)] if 0 < star < count - 1 else []
    middle = After((*has_enough, item(slice(star, star + 1 - count or None))))
    return [*map(item, range(star)), middle, *map(item, range(star + 1 - count, 0))]


def imported(statement: ast.Import | ast.ImportFrom) -> dict[str, Function] | None:
    """What it binds, if that is all in standard modules that are loaded already."""
    names: dict[str, Function] = {}
    for alias in statement.names:
        path = alias.name if isinstance(statement, ast.Import) else str(statement.module)
        top, module = path.partition(".")[0], sys.modules.get(path)
        is_relative = isinstance(statement, ast.ImportFrom) and statement.level
        if not module or top not in sys.stdlib_module_names or is_relative:
            return None
        if isinstance(statement, ast.Import):
            names[alias.asname or top] = Variable(module if alias.asname else sys.modules[top])
        elif alias.name in vars(module):
            names[alias.asname or alias.name] = Variable(getattr(module, alias.name))
        else:
            return None
    return names
