"""Making a `Loop` of a turn that gives a list, in the form that is quickest on columns."""

from __future__ import annotations

import operator
from dataclasses import replace

from workbench.expr import operations as ops
from workbench.expr.functions import Constant, Function, TupleOf
from workbench.expr.tree import After, And, Call, If, Item, ListOf, Loop, Or, Try


def loop_of(over: Function, variable: Item, turn: Function, lenient: bool) -> Loop:
    """What decides whether a turn gives anything becomes a test of the loop."""
    tests: list[Function] = []
    while True:
        match turn:
            case If(operands=(test, turn, ListOf(operands=()))):
                tests.append(test)
            case If(operands=(test, ListOf(operands=()), turn)):
                tests.append(Call((test,), operator.not_, lenient=False))
            case After(operands=(*assignments, turn)):
                tests.append(After((*assignments, Constant(True))))
            case ListOf(operands=(given,)):
                return Loop((over, given, *tests), variable, lenient)
            case _:
                return Loop((over, turn, *tests), variable, lenient, is_flat=True)


def used_up(items: Function, until: ops.Operation | None = None) -> Function:
    """A generator that is read once, as its list."""
    if not isinstance(items, Loop) or items.is_list:
        return items
    over, given, *tests = items.operands
    if until and items.is_flat and isinstance(given, Loop):
        given = used_up(replace(given, is_list=False), until)
    return replace(items, operands=(over, given, *tests), is_list=True, until=until)


def first_or(items: Function, otherwise: Function | None = None) -> Function:
    first = Call((items, Constant(0)), operator.getitem, lenient=False)
    return If((Call((items,), len, lenient=False), first, otherwise)) if otherwise else first


def is_lazy(tree: Function) -> bool:
    """Whether it may be or hold an iterator, whose items depend on when and how it is read."""
    waiting, seen = [tree], set()
    while waiting:
        match part := waiting.pop():
            case Call() if part.operation in ops.ITERATORS:
                return True
            case Loop(is_list=False):
                return True
            case After() | If() | Try() | And() | Or() | TupleOf() | ListOf() if (
                id(part) not in seen
            ):
                seen.add(id(part))
                waiting += part.children()
    return False
