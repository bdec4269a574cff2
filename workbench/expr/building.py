"""Dicts and totals that a function builds step by step, where nothing else can see the steps."""

from __future__ import annotations

import ast
from copy import deepcopy
from typing import Any

from workbench.expr import operations as ops

_PARTS = "parts so far"
"""No function can have this name."""


def stored_into(*nodes: ast.AST) -> set[str]:
    """Each `name` of a `name[key] = value` in `nodes`."""
    return {
        part.value.id
        for node in nodes
        for part in ast.walk(node)
        if isinstance(part, ast.Subscript)
        and isinstance(part.ctx, ast.Store)
        and isinstance(part.value, ast.Name)
    }


def is_unshared(name: str, statements: list[ast.stmt]) -> bool:
    """Whether the dict `name` is only read, copied or returned until its last change."""
    nodes = [part for one in statements for part in ast.walk(one)]
    changes = (one for one in nodes if isinstance(one, ast.Assign | ast.AnnAssign))
    ends = [(one.end_lineno, one.end_col_offset) for one in changes if name in stored_into(one)]
    harmless = {use for part in nodes for use in _harmless_uses(part)}
    uses = (part for part in nodes if isinstance(part, ast.Name) and part.id == name)
    return bool(ends) and all(
        use in harmless
        or isinstance(use.ctx, ast.Store)
        or (use.lineno, use.col_offset) > max(ends)
        for use in uses
    )


def _harmless_uses(node: ast.AST) -> list[ast.AST]:
    match node:
        case ast.Subscript(owner) | ast.Call(ast.Attribute(owner, "get")):
            return [owner]
        case ast.Compare(comparators=containers):
            return list(containers)
        case ast.Return():
            return list(ast.walk(node))
    return [original] if (original := copied(node)) else []


def copied(node: ast.AST) -> ast.expr | None:
    """The `x` of `dict(x)`, `x.copy()` or `{**x}`."""
    match node:
        case ast.Call(ast.Name("dict"), [ast.Name() as original], []):
            return original
        case ast.Call(ast.Attribute(original, "copy"), [], []) | ast.Dict(
            [None, *_], [original, *_]
        ):
            return original
    return None


def as_appending(start: ast.stmt, loop: ast.For) -> list[ast.stmt] | None:
    """A loop that fills a dict or adds to a total, as one that appends its parts to a list."""
    whole: Any
    match start:
        case ast.Assign([ast.Name(name) as target], ast.Dict([])):
            whole, given = dict, []
        case ast.Assign([ast.Name(name) as target], ast.Constant(0) as zero) if type(
            zero.value
        ) in (int, float):
            whole, given = ops.added_in_turn, [zero]
        case _:
            return None
    parts = ast.Name(_PARTS, ast.Load())

    class Appending(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            match node:
                case ast.Assign([ast.Subscript(ast.Name(own), key)], value) if not given:
                    part: ast.expr = ast.Tuple([key, value], ast.Load())
                case ast.AugAssign(ast.Name(own), ast.Add(), part) if given:
                    pass
                case _:
                    return self.generic_visit(node)
            append = ast.Attribute(parts, "append", ast.Load())
            return ast.Expr(ast.Call(append, [part], [])) if own == name else node

    rewritten: Any = Appending().visit(deepcopy(loop))
    names = {part.id for part in ast.walk(rewritten) if isinstance(part, ast.Name)}
    if name in names or _PARTS not in names:
        return None
    return [
        ast.Assign([ast.Name(_PARTS, ast.Store())], ast.List([], ast.Load())),
        rewritten,
        ast.Assign([target], ast.Call(ast.Constant(whole), [parts, *given], [])),
    ]
