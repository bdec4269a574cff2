"""The user's lambdas and `def`s as trees.

The tree only ever stands in for the function on a whole batch. If anything goes wrong there, the
function itself is run on each record, so lowering changes nothing that it returns or raises.
"""

from __future__ import annotations

import ast
import builtins
import operator
import re
from collections.abc import Sequence
from functools import lru_cache
from types import FunctionType
from typing import Any

from workbench.core.user_code import outer_value
from workbench.expr import operations as ops
from workbench.expr.definitions import Definition
from workbench.expr.functions import RECORD, Constant, DictOf, Function, Python, TupleOf
from workbench.expr.lowering import Lowerer, Scope, bound_names, size_of, unknown_call
from workbench.expr.tree import After, Call, If, Opaque, Variable

_MOST_NODES = 2000
_MOST_STATEMENTS = 200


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


class _Body:
    def __init__(self, function: FunctionType, definition: Definition, changes_first: bool) -> None:
        self.function, self.budget = function, _MOST_STATEMENTS
        body = definition.body
        self.statements = body if isinstance(body, list) else [ast.Return(body)]
        self.parameters = [one.arg for one in (*definition.args.posonlyargs, *definition.args.args)]
        self.changeable = self.parameters[:changes_first]
        own = bound_names(definition.args, *self.statements)
        self.lowerer = Lowerer(self._outer, own, lenient=False)
        self.is_async = isinstance(definition, ast.AsyncFunctionDef)
        self.yields = any(
            isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(definition)
        )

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
            tree = self._block(self.statements, scope)
            if size_of(tree, _MOST_NODES) == _MOST_NODES:
                raise _Unsaid("it is too long")
            return tree
        except _Unsaid as unsaid:
            return self.lowerer.opaque(self.statements, scope, str(unsaid))

    def _block(self, statements: Sequence[ast.stmt], scope: Scope) -> Function:
        self.budget -= 1
        if self.budget < 0:
            raise _Unsaid("it is too long")
        first, *rest = statements or [ast.Return(None)]
        value = self.lowerer.value
        match first:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                return self._block(rest, scope)
            case ast.Return(value=result) if not self.yields:
                return value(result or ast.Constant(None), scope)
            case ast.If(test, body, orelse):
                ways = (self._block([*way, *rest], scope) for way in (body, orelse))
                return If((value(test, scope), *ways))
            case ast.Assign([target], given) | ast.AnnAssign(target, _, ast.expr() as given):
                return self._assignment(target, value(given, scope), rest, scope)
            case ast.AugAssign(ast.Subscript(owner, name) as target, ast.Add(), more) if (
                self.changeable
            ):
                old = value(ast.Subscript(owner, name, ast.Load()), scope)
                new = self.lowerer.call(operator.add, (old, value(more, scope)))
                return self._assignment(target, new, rest, scope)
            case ast.For(target, over, [turn], []) if not rest:
                tests: list[ast.expr] = []
                while isinstance(turn, ast.If) and len(turn.body) == 1 and not turn.orelse:
                    tests, turn = [*tests, turn.test], turn.body[0]
                match turn:
                    case ast.Expr(ast.Yield(ast.expr() as item)):
                        if loop := self.lowerer.loop(target, over, tests, item, scope):
                            return loop
        raise _Unsaid("it has statements other than if, return and plain assignments")

    def _assignment(
        self, target: ast.expr, given: Function, rest: Sequence[ast.stmt], scope: Scope
    ) -> Function:
        match target:
            case ast.Subscript(ast.Name(owner), ast.Constant(str(name))) if (
                owner in self.changeable
            ):
                return self._block(rest, {**scope, owner: DictOf({name: given}, scope[owner])})
        if not (names := self.lowerer.unpacked(target, given)):
            raise _Unsaid("it changes an object")
        return After((given, *names.values(), self._block(rest, {**scope, **names})))
