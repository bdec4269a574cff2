"""A loop over a short table, written out turn by turn, so that turns may build on each other."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from workbench.expr import operations as ops
from workbench.expr.building import stored_into
from workbench.expr.functions import Constant, Function, TupleOf
from workbench.expr.scopes import Scope, unpacked, without
from workbench.expr.tree import Call, Variable

_MOST_TURNS = 32


@dataclass(eq=False)
class Turns(ast.stmt):
    """A statement that stands for the turns of `loop` that are left."""

    loop: ast.For
    bindings: list[Scope]

    def next(self, scope: Scope) -> tuple[list[ast.stmt], Scope]:
        if not self.bindings:
            return self.loop.orelse, scope
        anew = {part.target.id for part in ast.walk(self.loop) if isinstance(part, ast.NamedExpr)}
        later = Turns(self.loop, self.bindings[1:])
        return [*self.loop.body, later], {**without(anew, scope), **self.bindings[0]}


def turns_of(loop: ast.For, over: Function) -> Turns | None:
    if (items := _items(over)) is None or len(items) > _MOST_TURNS or stored_into(loop):
        return None
    bindings: list[Scope] = []
    for item in items:
        is_unpacked = type(item) in (tuple, list) and not isinstance(loop.target, ast.Name)
        given = TupleOf(tuple(map(Variable, item))) if is_unpacked else Variable(item)
        names = unpacked(loop.target, given)
        if set(map(type, names.values())) != {Variable}:
            return None
        bindings.append(names)
    return Turns(loop, bindings)


def _items(over: Function) -> Any:
    match over:
        case Constant(value=table) if type(table) in (tuple, list, dict, str):
            return table
        case Call(operands=(Constant(value=table),)) if type(table) is dict:
            return over(None) if over.operation in ops.VIEWS else None
    return None
