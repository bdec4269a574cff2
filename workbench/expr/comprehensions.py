"""Lowering the syntax that loops: comprehensions, `map`, `next`, `any` and `key=`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from copy import copy
from itertools import takewhile
from typing import TYPE_CHECKING

from workbench.expr import operations as ops
from workbench.expr import semantics
from workbench.expr.functions import Constant, Function
from workbench.expr.loops import first_or, loop_of, used_up
from workbench.expr.operations import Operation
from workbench.expr.scopes import Scope, bound_names, unpacked, without
from workbench.expr.tree import (
    After,
    And,
    Call,
    If,
    Item,
    ListOf,
    Loop,
    is_transparent,
)

if TYPE_CHECKING:
    from workbench.expr.lowering import Lowerer

_MOST_TURNS = 32


def listed(
    lowerer: Lowerer, node: ast.expr, items: Function, until: Operation | None = None
) -> Function:
    """An iterator or a view that is read once, as its list."""
    is_view = isinstance(items, Call) and items.operation in ops.ITERATING
    whole = lowerer.call(list, (items,)) if is_view else used_up(items, until)
    if whole is not items and not until:
        lowerer.listed.add(node)
    return whole


def mapped(lowerer: Lowerer, arguments: tuple[Function, ...]) -> Function | None:
    """`map(int, items)` and the like."""
    match arguments:
        case (Constant(value=function), items) if ops.is_pure(function):
            given = Call((item := Item(),), function, lenient=False)
            return Loop((used_up(items), given), item, lowerer.lenient)
    return None


def first_given(call: ast.Call, arguments: tuple[Function, ...]) -> Function | None:
    """`next(generator)` or `next(generator, default)`, from the list of all that it gives."""
    is_written = bool(call.args) and isinstance(call.args[0], ast.GeneratorExp)
    if not is_written or not isinstance(arguments[0], Loop) or arguments[2:] or call.keywords:
        return None
    items = used_up(arguments[0], until=ops.always)
    default = arguments[1:]
    return After((*default, first_or(items, *default))) if default else first_or(items)


def written_out(lowerer: Lowerer, call: ast.Call, scope: Scope) -> tuple[Function, ...]:
    """Each turn of `any(word in text for word in WORDS)`, where the words are few and known."""
    match call:
        case ast.Call(
            _, [ast.GeneratorExp(item, [ast.comprehension(ast.Name(name), over, [], 0)])], []
        ):
            pass
        case _:
            return ()
    apart = copy(lowerer)
    apart.lowered = {}  # which is of one turn alone
    known = apart.value(ast.Tuple(over.elts) if isinstance(over, ast.List) else over, scope)
    if not isinstance(known, Constant) or type(known.value) not in (tuple, list):
        return ()
    if len(set(map(type, known.value))) > 1:  # one turn alone might be refused
        return ()
    # A literal would adapt, which the loop's variable does not.
    if len(known.value) > _MOST_TURNS or not all(map(semantics.stays_itself, known.value)):
        return ()
    turns = (apart.value(item, {**scope, name: type(known)(one)}) for one in known.value)
    found = tuple(takewhile(is_transparent, turns))
    lowerer.has_inlined |= apart.has_inlined
    return found if len(found) == len(known.value) else ()


def by_key(lowerer: Lowerer, call: ast.Call, options: Scope, scope: Scope) -> Function | None:
    """`max(items, key=lambda ...)` and the like."""
    choose, reverse = lowerer.lowered[call.func](None), options.get("reverse", Constant(False))
    allowed = {"key", "reverse"} if choose is sorted else {"key"}
    if len(call.args) != 1 or "key" not in options or not options.keys() <= allowed:
        return None
    items, item = listed(lowerer, call.args[0], lowerer.lowered[call.args[0]]), Item()
    match next(option.value for option in call.keywords if option.arg == "key"):
        case ast.Lambda(ast.arguments([], [only], None, [], [], None, []), body):
            key = lowerer.value(body, {**scope, only.arg: item})
        case _ if isinstance(given := options["key"], Constant) and callable(given.value):
            key = Call((item,), given.value, lowerer.lenient and choose is not sorted)
        case _:
            return None
    if not is_transparent(key) or not isinstance(reverse, Constant):
        return None
    keys = Loop((items, key), item, lowerer.lenient, is_list=True)
    return (
        lowerer.call(ops.ByKey(choose, reverse.value), (items, keys))
        if type(reverse.value) is bool
        else None
    )


def comprehension(
    lowerer: Lowerer, given: ast.expr, turns: Sequence[ast.comprehension], scope: Scope
) -> Function | None:
    def lowered(depth: int, over: Function, scope: Scope) -> Function | None:
        def body(inner: Scope) -> Function | None:
            tests: tuple[Function, ...] = ()
            for condition in turns[depth].ifs:
                tested, inner = lowerer.test(condition, inner)
                tests += (tested,)
            if turns[depth + 1 :]:
                rest = lowered(depth + 1, lowerer.value(turns[depth + 1].iter, inner), inner)
            else:
                rest = ListOf((lowerer.value(given, inner),))
            return rest and (
                If((And(tests), used_up(rest), ListOf(()))) if tests else used_up(rest)
            )

        return loop_over(lowerer, turns[depth].target, over, body, scope, is_lenient and not depth)

    if any(turn.is_async for turn in turns):
        return None
    parts = (part for node in (given, *turns) for part in ast.walk(node))
    is_lenient = lowerer.lenient and ast.NamedExpr not in map(type, parts)
    unbound = without(bound_names(*(turn.target for turn in turns)), scope)
    return lowered(0, lowerer.value(turns[0].iter, scope), unbound)


def loop_over(
    lowerer: Lowerer,
    target: ast.expr,
    over: Function,
    body: Callable[[Scope], Function | None],
    scope: Scope,
    lenient: bool = False,
) -> Function | None:
    """A generator of all that is in the list that `body` gives for each turn."""
    names = unpacked(target, item := Item())
    if not names or not (turn := body({**scope, **names})) or not is_transparent(turn):
        return None
    if not isinstance(target, ast.Name):
        turn = After((*names.values(), turn))
    return loop_of(used_up(over), item, turn, lenient)
