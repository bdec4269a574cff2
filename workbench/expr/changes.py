"""Seeing in a function's code that it changes a part of its record, such as a nested dict."""

from __future__ import annotations

import ast
from functools import lru_cache

from workbench.expr.expression import Expression, users_parts
from workbench.expr.functions import Function, Python
from workbench.expr.operations import CONTAINER_METHODS, PURE_METHODS
from workbench.expr.scopes import bound_names

_CHANGING = CONTAINER_METHODS - PURE_METHODS - {"fromkeys"}


def changes_parts(function: Function) -> bool:
    for own in users_parts(function):
        if isinstance(own, Expression) and any(map(_changed, ast.walk(ast.parse(own.code)))):
            return True
        if isinstance(own, Python) and own.source and _reaches_in(own.source):
            return True
    return False


@lru_cache(maxsize=1024)
def _reaches_in(source: str) -> bool:
    nodes = list(ast.walk(ast.parse(source)))
    parts = {name for node in nodes for name in _named_parts(node)}
    changed = filter(None, map(_changed, nodes))
    return any(not isinstance(one, ast.Name) or one.id in parts for one in changed)


def _changed(node: ast.AST) -> ast.expr | None:
    """The object that a piece of code changes."""
    match node:
        case ast.Subscript(owner, _, use) | ast.Attribute(owner, _, use):
            return None if isinstance(use, ast.Load) else owner
        case ast.Call(ast.Attribute(owner, name)) if name in _CHANGING:
            return owner
        case ast.AugAssign(target, _, ast.List() | ast.Set() | ast.Dict() | ast.ListComp()):
            return target
    return None


def _named_parts(node: ast.AST) -> set[str]:
    """The names that it gives to objects which are there already."""
    match node:
        case ast.For(target) | ast.comprehension(target):
            return bound_names(target)
        case ast.Assign(targets, ast.Subscript() | ast.Attribute() | ast.Name() | ast.Tuple()):
            return bound_names(*targets)
        case ast.Assign(targets, ast.BoolOp() | ast.IfExp()):
            return bound_names(*targets)
        case ast.Assign(targets, ast.Call(ast.Attribute(_, "get" | "setdefault"))):
            return bound_names(*targets)
    return set()
