"""The user's lambdas and `def`s as trees.

The tree only ever stands in for the function on a whole batch. If anything goes wrong there, the
function itself is run on each record, so lowering changes nothing that it returns or raises.
"""

from __future__ import annotations

import ast
import builtins
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from types import FunctionType
from typing import Any

from workbench.core.counters import increment
from workbench.core.user_code import is_library_file, outer_value
from workbench.expr import operations as ops
from workbench.expr.building import as_appending, copied, is_unshared, stored_into
from workbench.expr.comprehensions import loop_over
from workbench.expr.definitions import Definition, source_of
from workbench.expr.functions import RECORD, Constant, DictOf, Function, Python, TupleOf
from workbench.expr.loops import first_or, is_lazy, loop_of, used_up
from workbench.expr.lowering import Lowerer, size_of, unknown_call
from workbench.expr.scopes import Scope, bound_names, imported, perhaps_changed, unpacked, without
from workbench.expr.tree import (
    After,
    Aside,
    Call,
    If,
    Item,
    ListOf,
    Loop,
    Opaque,
    Try,
    Variable,
    is_transparent,
)
from workbench.expr.unrolling import Turns, turns_of

_MOST_NODES = 2000
_MOST_STATEMENTS = 200
_DEEPEST_CALL = 3
_YIELD, _RETURN = "yield", "return"


class _Unsaid(Exception):
    """A statement that the tree cannot say."""


def tree_of(function: Python) -> Function:
    """The tree for the values that the function's variables have now."""
    return lowered(function.function, function.source, [RECORD])


@lru_cache(maxsize=1024)
def _parsed(source: str) -> Definition:
    (statement,) = ast.parse(source).body
    definition = statement.value if isinstance(statement, ast.Expr) else statement
    assert isinstance(definition, Definition)
    return definition


@lru_cache(maxsize=1024)
def _surveyed(definition: Definition) -> tuple[set[str], bool]:
    """The names that it binds, and whether it yields."""
    body = definition.body if isinstance(definition.body, list) else [definition.body]
    yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(definition))
    return bound_names(definition.args, *body), yields


def lowered(
    function: Any, source: str | None, arguments: Sequence[Function], changes_first: bool = False
) -> Function:
    """`function(*arguments)`. With `changes_first`, it may assign to its first one's fields."""
    given = tuple(arguments)
    if ops.is_pure(function) and type(owner := getattr(function, "__self__", None)) is re.Pattern:
        return Call((Constant(owner), *given), ops.Method(function.__name__), lenient=False)
    if ops.is_pure(function) or (
        len(given) == 2 and function in (*ops.ARITHMETIC, operator.or_, operator.and_)
    ):
        return Call(given, function, lenient=False)
    if type(function) is operator.itemgetter:
        names: Any = function.__reduce__()[1]
        parts = [Call((*given, Constant(name)), operator.getitem, False) for name in names]
        return parts[0] if len(parts) == 1 else TupleOf(tuple(parts))
    if type(function) is not FunctionType:
        return unknown_call(function, given)
    if source is None:
        return Opaque(given, "its source code cannot be found", pure=False, callee=...)
    try:
        return _Body(function, _parsed(source), changes_first).tree(given)
    except RecursionError:
        return Opaque(given, "it nests too deeply", pure=False, callee=...)


def inlined(function: Any, arguments: tuple[Function, ...], depth: int = 1) -> Function | None:
    """A call of the user's own function, if a tree can say all that it does."""
    if type(function) is not FunctionType or depth > _DEEPEST_CALL:
        return None
    code = function.__code__
    fits = 0 <= code.co_argcount - len(arguments) <= len(function.__defaults__ or ())
    if not fits or code.co_kwonlyargcount or is_library_file(code.co_filename):
        return None
    if not all(map(is_transparent, arguments)) or (source := source_of(function)) is None:
        return None
    tree = _Body(function, _parsed(source), depth=depth).tree(arguments)
    may_raise = [one for one in arguments if one.children()]
    if not is_transparent(tree) or (may_raise and is_lazy(tree)):
        return None
    return tree if is_lazy(tree) else After((*may_raise, tree))  # never a literal, which adapts


def _in_handler(handler: ast.ExceptHandler, body: list[ast.stmt], scope: Scope) -> Scope:
    """The scope once the body has raised, perhaps after any of its assignments but the last."""
    caught = ast.walk(handler.type or ast.Pass())
    if any(isinstance(part, ast.Call | ast.Subscript) for part in caught):
        raise _Unsaid("it computes which exceptions to catch")
    match body:
        case [*earlier, ast.Assign([ast.Name() | ast.Subscript(slice=ast.Constant())], given)]:
            done: list[ast.AST] = [*earlier, given]
        case _:
            done = [*body]
    return perhaps_changed(bound_names(*done) | stored_into(*done) | {handler.name or ""}, scope)


class _Body:
    def __init__(
        self,
        function: FunctionType,
        definition: Definition,
        changes_first: bool = False,
        depth: int = 0,
    ) -> None:
        self.function, self.budget = function, _MOST_STATEMENTS
        body = definition.body
        self.statements: list[ast.stmt] = body if isinstance(body, list) else [ast.Return(body)]
        self.parameters = [one.arg for one in (*definition.args.posonlyargs, *definition.args.args)]
        self.changeable = self.parameters[:changes_first]
        own, self.yields = _surveyed(definition)
        self.lowerer = Lowerer(self._outer, own, False, partial(inlined, depth=depth + 1))
        self.is_async = isinstance(definition, ast.AsyncFunctionDef)

    def _outer(self, name: str) -> Any:
        value = outer_value(self.function, name)
        is_enclosed = name in self.function.__code__.co_freevars
        return getattr(builtins, name, ...) if value is ... and not is_enclosed else value

    def tree(self, arguments: tuple[Function, ...]) -> Function:
        if len(self.parameters) < len(arguments) or self.is_async:
            return Opaque(arguments, "of the way it is declared", pure=False, callee=...)
        defaults = zip(
            self.parameters[::-1], (self.function.__defaults__ or ())[::-1], strict=False
        )
        scope: dict[str, Function] = {name: Variable(value) for name, value in defaults}
        scope |= {name: Variable(v) for name, v in (self.function.__kwdefaults__ or {}).items()}
        scope |= zip(self.parameters, arguments, strict=False)
        try:
            tree = self._block(self.statements, scope, _YIELD if self.yields else None)
            if isinstance(tree, Loop) and self.yields:
                tree = replace(tree, is_list=False)
            elif self.yields:
                tree = loop_of(tree, item := Item(), ListOf((item,)), lenient=False)
            if size_of(tree, _MOST_NODES) == _MOST_NODES:
                raise _Unsaid("it is too long")
            return tree
        except _Unsaid as unsaid:
            return self.lowerer.opaque(self.statements, scope, str(unsaid))

    def _block(
        self, statements: Sequence[ast.stmt], scope: Scope, into: str | None, in_loop: bool = False
    ) -> Function:
        """What the statements return, or else the list of what they give `into`.

        That is `_YIELD`, the name of a list to append to, or `_RETURN` for a loop that searches.
        """
        self.budget -= 1
        if self.budget < 0:
            raise _Unsaid("it is too long")
        if into and not statements:
            return ListOf(())
        first, *rest = statements or [ast.Return(None)]
        value, block = self.lowerer.value, partial(self._block, into=into, in_loop=in_loop)

        def before_rest(items: Function, scope: Scope = scope) -> Function:
            later = block(rest, scope)
            is_last = isinstance(later, ListOf) and not later.operands
            return items if is_last else Call((items, later), operator.add, lenient=False)

        match first:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                return block(rest, scope)
            case ast.Return(value=result) if into in (None, _RETURN):
                made = value(result or ast.Constant(None), scope)
                return ListOf((made,)) if into else made
            case ast.Import() | ast.ImportFrom() if names := imported(first):
                return block(rest, {**scope, **names})
            case Turns():
                turn, inner = first.next(scope)
                return block([*turn, *rest], inner)
            case ast.Break() | ast.Continue() if Turns in (kinds := list(map(type, rest))):
                return block(rest[kinds.index(Turns) + isinstance(first, ast.Break) :], scope)
            case ast.Continue() | ast.Return(value=None) if in_loop == (
                type(first) is ast.Continue
            ):
                return ListOf(())
            case ast.Expr(ast.Yield(ast.expr() as given)) if into == _YIELD:
                return before_rest(ListOf((value(given, scope),)))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [given], [])) if (
                name == into
            ):
                return before_rest(ListOf((value(given, scope),)))
            case ast.If(test, body, orelse):
                tested, inner = self.lowerer.test(test, scope)
                return If((tested, *(block([*way, *rest], inner) for way in (body, orelse))))
            case ast.Try(body, handlers, orelse, []) if not self.changeable:
                ways = (
                    block([*one.body, *rest], _in_handler(one, body, scope)) for one in handlers
                )
                return Try((block([*body, *orelse, *rest], scope), *ways))
            case ast.Assert(test, message):
                tested, inner = self.lowerer.test(test, scope)
                shown = value(message or ast.Constant(None), inner)
                return If((tested, block(rest, inner), Aside((shown,), pure=True)))
            case ast.Raise(ast.Call(kind, given, []), None) if self._is_builtin_error(kind, scope):
                return Aside(tuple(value(one, scope) for one in given), pure=True)
            case ast.Expr(ast.Call(callee, given, [])) if self._counts(first, callee, scope):
                read = (value(one, scope) for one in given)
                return Aside((*read, block(rest, scope)), pure=False)
            case ast.Assign() if (
                not into
                and isinstance(loop := next(iter(rest), None), ast.For)
                and (appending := as_appending(first, loop))
            ):
                return block([*appending, *rest[1:]], scope)
            case ast.Assign([ast.Name(name)], given) if draft := self._draft(name, given, scope):
                return After((draft, block(rest, {**scope, name: draft})))
            case ast.Assign([ast.Name(name)], ast.List([])) if (
                not into and rest and isinstance(loop := rest[0], ast.For)
            ):
                items, after = self._loop(loop, without({name}, scope), name)
                return After((items, block(rest[1:], {**after, name: items})))
            case ast.Assign([target], given) | ast.AnnAssign(target, _, ast.expr() as given) if (
                into not in bound_names(target)
            ):
                made = value(given, scope)
                made = used_up(made) if isinstance(target, ast.Tuple) else made
                return self._assignment(target, made, scope, partial(block, rest))
            case ast.Assign([_, _, *_] as targets, ast.Constant() as given):
                return block([*(ast.Assign([one], given) for one in targets), *rest], scope)
            case ast.AugAssign(ast.Subscript(owner, name) as target, ast.Add(), more) if (
                self.changeable
            ):
                old = value(ast.Subscript(owner, name, ast.Load()), scope)
                new = self.lowerer.call(operator.add, (old, value(more, scope)))
                return self._assignment(target, new, scope, partial(block, rest))
            case ast.AugAssign(ast.Name(name) as target, sign, more) if into != name:
                old = value(ast.Name(name, ast.Load()), scope)
                new = self.lowerer.call(ops.OPERATORS[type(sign)], (old, value(more, scope)))
                later = self._assignment(target, new, scope, partial(block, rest))
                if type(old) is Constant:
                    return later
                # A list or an array would be changed in place.
                return If((self.lowerer.call(ops.is_scalar, (old,)), later, Aside((old,), False)))
            case ast.For() if not into:
                try:
                    found, after = self._loop(first, scope, _RETURN)
                except _Unsaid:
                    if self.changeable or not (turns := turns_of(first, value(first.iter, scope))):
                        raise
                    return block([turns, *rest], scope)
                return first_or(found, block(rest, after))
            case ast.For() if into and (into != _RETURN or not rest):
                return before_rest(*self._loop(first, scope, into))
        raise _Unsaid(
            "it has statements other than if, try, return, plain assignments and plain loops"
        )

    def _named(self, node: ast.expr, scope: Scope) -> Any:
        return getattr(self.lowerer.callee(node, scope), "value", None)

    def _is_builtin_error(self, node: ast.expr, scope: Scope) -> bool:
        kind = self._named(node, scope)
        return isinstance(kind, type) and kind.__module__ == "builtins"

    def _counts(self, statement: ast.stmt, callee: ast.expr, scope: Scope) -> bool:
        """Whether it is `wb.increment` or `print`, for only some of the records."""
        is_guarded = any(
            isinstance(node, ast.If | ast.ExceptHandler) and statement in ast.iter_child_nodes(node)
            for one in self.statements
            for node in ast.walk(one)
        )
        return is_guarded and any(self._named(callee, scope) is one for one in (increment, print))

    def _draft(self, name: str, given: ast.expr, scope: Scope) -> Function | None:
        """A new dict that later statements change."""
        source = given if isinstance(given, ast.Dict) else copied(given)
        if source is None or not is_unshared(name, self.statements):
            return None
        match given:
            case ast.Call(ast.Name() as callee) if self._named(callee, scope) is not dict:
                return None
        made = self.lowerer.value(source, scope)
        draft = made if source is given else DictOf({}, made)
        self.lowerer.drafts[draft] = name
        return draft

    def _loop(self, loop: ast.For, scope: Scope, into: str) -> tuple[Function, Scope]:
        """What a loop gives `into`, and the scope after it. No turn may see another's values."""
        bound = bound_names(loop) | stored_into(loop)
        unbound, body = (
            without(bound, scope),
            partial(self._block, loop.body, into=into, in_loop=True),
        )
        over = self.lowerer.value(loop.iter, scope)
        is_plain = not (loop.orelse or self.changeable or into in bound)
        if not is_plain or not (items := loop_over(self.lowerer, loop.target, over, body, unbound)):
            raise _Unsaid("a loop has effects, or its turns depend on each other")
        until = ops.always if into == _RETURN else None
        return used_up(items, until), perhaps_changed(bound, scope)

    def _assignment(
        self, target: ast.expr, given: Function, scope: Scope, rest: Callable[[Scope], Function]
    ) -> Function:
        match target:
            case ast.Subscript(ast.Name(owner), ast.Constant(str(name))) if (
                owner in self.changeable
            ):
                return rest({**scope, owner: DictOf({name: given}, scope[owner])})
            case ast.Subscript(ast.Name(owner), ast.Constant(str(name))) if (
                isinstance(old := scope.get(owner), DictOf)
                and self.lowerer.drafts.get(old) == owner
                and not is_lazy(given)
            ):
                draft = DictOf({**old.computed, name: given}, old.base)
                self.lowerer.drafts[draft] = owner
                return After((given, rest({**scope, owner: draft})))
        if not (names := unpacked(target, given)):
            raise _Unsaid("it changes an object")
        if is_lazy(given):
            raise _Unsaid("it keeps an iterator")
        return After((given, *names.values(), rest({**scope, **names})))
