"""From Python's syntax to the tree. What the tree cannot say becomes an `Opaque` node."""

from __future__ import annotations

import ast
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from inspect import signature
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

from workbench.expr import operations as ops
from workbench.expr import semantics
from workbench.expr.comprehensions import (
    by_key,
    comprehension,
    first_given,
    listed,
    mapped,
    written_out,
)
from workbench.expr.functions import RECORD, Constant, DictOf, Function, TupleOf
from workbench.expr.loops import is_lazy, used_up
from workbench.expr.operations import Method, Operation
from workbench.expr.scopes import LOCAL, Scope, bound_names, without
from workbench.expr.syntax import own_member, reach
from workbench.expr.times import SPAN_PARTS
from workbench.expr.tree import (
    After,
    And,
    Call,
    If,
    ListOf,
    Opaque,
    Or,
    Variable,
)

Inline: TypeAlias = Callable[[Any, tuple[Function, ...]], Function | None]
"""The tree of a call of the user's own function, if that says all that it does."""

_SYNTAX = {
    ast.JoinedStr: "an f-string with a computed format",
    ast.NamedExpr: ":=",
    ast.Lambda: "a lambda",
    **dict.fromkeys((ast.List, ast.Set, ast.Dict, ast.Tuple), "a container built on the spot"),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "a comprehension"),
}
_GROWING = (operator.pow, operator.lshift, operator.mul)


class Lowerer:
    """Lowers the expressions of one function. `outer` gives its other variables, or `...`."""

    def __init__(
        self, outer: Callable[[str], Any], own_names: set[str], lenient: bool, inline: Inline
    ) -> None:
        self.outer, self.own_names, self.lenient, self.inline = outer, own_names, lenient, inline
        self.has_inlined = False
        self._assigned: dict[ast.AST, Function] = {}
        self.listed: set[ast.AST] = set()
        """The iterators that the tree has as lists."""
        self.lowered: dict[ast.AST, Function] = {}
        self.drafts: dict[Function, str] = {}
        """The one name of each dict that a function fills. Its parts are computed already."""
        self._calls: dict[Any, tuple[Function, Function]] = {}

    def value(self, node: ast.expr, scope: Scope) -> Function:
        """`node` as a value. Any function that it may hand on counts as called."""
        tree = self.callee(node, scope)
        if isinstance(tree, Constant) and callable(tree.value) and not ops.is_pure(tree.value):
            return unknown_call(tree.value, ())
        return tree

    def callee(self, node: ast.expr, scope: Scope) -> Function:
        """As `value`, for what is called or looked into on the spot."""
        tree = self._known(node, scope) or self.opaque([node], scope)
        self.lowered[node] = tree
        return tree

    def test(self, node: ast.expr, scope: Scope) -> tuple[Function, Scope]:
        """A condition, and the scope after it: with the name that a `:=` at its start gives."""
        first = node
        while isinstance(first, ast.Compare | ast.UnaryOp | ast.BoolOp):
            first = next(_expressions_in(first))
        if isinstance(first, ast.NamedExpr):
            held = scope.get(name := first.target.id, LOCAL)
            if held is not self._assigned.get(first):
                self._assigned.pop(first, None)
            if held is LOCAL and not is_lazy(given := self.value(first.value, scope)):
                given = After((given,)) if isinstance(given, Constant) else given  # lest it adapt
                self._assigned[first], scope = given, {**scope, name: given}
        return self.value(node, scope), scope

    def _all(self, nodes: Sequence[ast.expr], scope: Scope) -> tuple[Function, ...]:
        return tuple(self.value(node, scope) for node in nodes)

    def _known(self, node: ast.expr, scope: Scope) -> Function | None:
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            return LOCAL if isinstance(node, ast.Name) else None
        match node:
            case ast.Constant(value=value):
                return Constant(value)
            case ast.Name(id=name):
                return scope.get(name) or self._variable(name)
            case ast.NamedExpr() if node in self._assigned:
                return self._assigned[node]
            case ast.BinOp(left, sign, right):
                return self.call(ops.OPERATORS[type(sign)], self._all([left, right], scope))
            case ast.UnaryOp(unary, operand):
                return self.call(ops.OPERATORS[type(unary)], self._all([operand], scope))
            case ast.BoolOp(joint, values):
                first, inner = self.test(values[0], scope)
                return (And if isinstance(joint, ast.And) else Or)(
                    (first, *self._all(values[1:], inner))
                )
            case ast.Compare():
                return self._comparison(node, scope)
            case ast.IfExp(test, body, orelse):
                tested, inner = self.test(test, scope)
                return If((tested, *self._all([body, orelse], inner)))
            case ast.Attribute(value=owner, attr=name) if not name.startswith("__"):
                return self._attribute(self.callee(owner, scope), name)
            case ast.Subscript(value=owner, slice=index):
                return self._subscript(*self._all([owner, index], scope))
            case ast.Slice(lower, upper, stride):
                bounds = [part or ast.Constant(None) for part in (lower, upper, stride)]
                return self.call(slice, self._all(bounds, scope))
            case ast.Tuple(elts=parts) if ast.Starred not in map(type, parts):
                members = self._all(parts, scope)
                return self._folded(lambda *all_: all_, members) or TupleOf(members)
            case ast.List(elts=parts) if ast.Starred not in map(type, parts):
                return ListOf(self._all(parts, scope))
            case ast.JoinedStr(values=parts):
                return self._formatted(parts, scope)
            case ast.Dict():
                return self._dict(node, scope)
            case ast.Call():
                return self._call(node, scope)
            case ast.GeneratorExp(item, turns):
                return comprehension(self, item, turns, scope)
            case ast.ListComp(item, turns) if loop := comprehension(self, item, turns, scope):
                return used_up(loop)
            case ast.SetComp(item, turns) if loop := comprehension(self, item, turns, scope):
                return self.call(set, (used_up(loop),))
            case ast.DictComp(key, item, turns):
                loop = comprehension(self, ast.Tuple([key, item], ast.Load()), turns, scope)
                return loop and self.call(dict, (used_up(loop),))
        return None

    def _variable(self, name: str) -> Function:
        if name in self.own_names or (value := self.outer(name)) is ...:
            return LOCAL
        return Constant(value) if self.lenient else Variable(value)

    def call(self, operation: Operation, operands: tuple[Function, ...]) -> Function:
        """Equal calls are one node, which is then computed once."""
        if operation is getattr or operation is reach:
            operands = _with_pure_path(operands)
        match operands:
            case (DictOf(computed, base) as draft, Constant(value=str(name)), *default) if (
                ops.reads_item(operation) and draft in self.drafts
            ):
                if name in computed:
                    return After((*default, computed[name]))
                operands = (base or draft, *operands[1:])
        key = (operation, *(_identity(operand) for operand in operands))
        if key not in self._calls:
            call = Call(operands, operation, self.lenient)
            folded = self._folded(lambda *values: call.definition(*values), operands, operation)
            self._calls[key] = folded or call, call  # which keeps the operands' ids in use
        return self._calls[key][0]

    def _folded(
        self, compute: Operation, operands: Sequence[Function], operation: Operation | None = None
    ) -> Function | None:
        constants = [one for one in operands if isinstance(one, Constant)]
        values = [one.value for one in constants]
        if len(values) < len(operands) or not all(map(ops.is_fixed, values)):
            return None
        if operation in _GROWING and any(type(v) is int and abs(v) > 4096 for v in values):
            return None  # the result may be huge, and Python might never have computed it
        with suppress(Exception):  # the run reports it, if a record gets there
            if ops.is_fixed(value := compute(*values)):
                if self.lenient and type(value) is float and operation:
                    with suppress(ArithmeticError, TypeError):
                        if operation in (*ops.ARITHMETIC, operator.neg):
                            exact = operation(*map(semantics.as_decimal, constants))
                            return semantics.Computed(value, exact)
                return (Variable if Variable in map(type, constants) else Constant)(value)
        return None

    def _comparison(self, node: ast.Compare, scope: Scope) -> Function:
        sides = list(self._all([node.left, *node.comparators], scope))
        last = node.comparators[-1]
        if isinstance(last, ast.List | ast.Set) and not isinstance(
            node.ops[-1], ast.Is | ast.IsNot
        ):
            kind = list if isinstance(last, ast.List) else frozenset
            items = [self.lowered[item] for item in last.elts]
            if isinstance(known := self._folded(lambda *all_: all_, items), Constant):
                sides[-1] = self.lowered[last] = type(known)(kind(known.value))
        tests = tuple(
            self.call(ops.OPERATORS[type(sign)], (sides[place], sides[place + 1]))
            for place, sign in enumerate(node.ops)
        )
        return tests[0] if len(tests) == 1 else And(tests)

    def _attribute(self, owner: Function, name: str) -> Function:
        if isinstance(owner, Constant):
            value = owner.value
            if isinstance(value, ModuleType | type) or type(value) in ops.PLAIN:
                with suppress(AttributeError):
                    kind = Constant if self.lenient else Variable
                    return kind(getattr(value, name))
            return Opaque((), f"it reads .{name} of an object of yours", pure=False)
        return self.call(getattr, (owner, Constant(name)))

    def _subscript(self, owner: Function, index: Function) -> Function:
        if isinstance(owner, Constant) and type(owner.value) not in ops.PLAIN:
            return Opaque((index,), f"it indexes a {type(owner.value).__name__}", pure=False)
        return self.call(operator.getitem, (owner, index))

    def _dict(self, node: ast.Dict, scope: Scope) -> Function | None:
        spread = bool(node.keys) and node.keys[0] is None
        names = [getattr(key, "value", None) for key in node.keys[spread:]]
        if not all(type(name) is str for name in names) or len(set(names)) < len(names):
            return None
        values = self._all(node.values, scope)
        computed = dict(zip(map(str, names), values[spread:], strict=True))
        return DictOf(computed, values[0] if spread else None)

    def _formatted(self, parts: Sequence[ast.expr], scope: Scope) -> Function | None:
        """An f-string as `str.format`, unless a part's format is itself computed."""
        template, values = "", []
        for part in parts:
            if not isinstance(part, ast.FormattedValue):
                template += ast.literal_eval(part).replace("{", "{{").replace("}", "}}")
                continue
            form = [getattr(one, "value", None) for one in getattr(part.format_spec, "values", ())]
            if not all(isinstance(text, str) and not {"{", "}"} & set(text) for text in form):
                return None
            conversion = f"!{chr(part.conversion)}" if part.conversion >= 0 else ""
            value, spec = self.value(part.value, scope), "".join(map(str, form))
            if spec.startswith("%") and not conversion:  # a time's text, which then often repeats
                value, spec = Call((value, Constant(spec)), format, lenient=False), ""
            template += "{" + conversion + ":" + spec + "}"
            values.append(value)
        operands = Constant(template), *values
        return Call(operands, Method("format"), lenient=False)

    def _call(self, node: ast.Call, scope: Scope) -> Function:
        callee = self.callee(node.func, scope)
        arguments = self._all(node.args, scope)
        keywords = self._all([option.value for option in node.keywords], scope)
        options = {
            option.arg: one.value
            for option, one in zip(node.keywords, keywords, strict=True)
            if option.arg and isinstance(one, Constant) and ops.is_fixed(one.value)
        }
        named = dict(zip((option.arg or "**" for option in node.keywords), keywords, strict=True))
        operation: Any
        if isinstance(callee, Constant):
            operation = callee.value
            if operation is own_member and isinstance(
                owner := self.lowered[node.args[0]], Constant
            ):
                name = arguments[1](None)
                if isinstance(owner.value, Mapping) and name in owner.value:
                    return self._subscript(owner, arguments[1])
                return self._attribute(owner, name)
            if operation is timedelta and not arguments and named.keys() <= set(SPAN_PARTS):
                return self.call(timedelta, tuple(named.get(n, Constant(0)) for n in SPAN_PARTS))
            if operation in (any, all) and (turns := written_out(self, node, scope)):
                return self.call(bool, ((Or if operation is any else And)(turns),))
            if operation is map and not keywords and (loop := mapped(self, arguments)):
                return loop
            if operation is next and (first := first_given(node, arguments)):
                return first
            if operation in (max, min, sorted) and (chosen := by_key(self, node, named, scope)):
                return chosen
            if operation is dict and named and "**" not in named and len(arguments) < 2:
                base = self.call(dict, arguments) if arguments not in ((), (RECORD,)) else None
                return DictOf(named, base or next(iter(arguments), None))
            if operation is enumerate and [*named] == ["start"]:
                return self.call(enumerate, (*arguments, *keywords))
            if operation is not reach and not ops.is_pure(operation):
                given = _by_position(operation, arguments, named)
                is_plain = given is not None and not any(map(is_lazy, given))
                inlined = self.inline(operation, given or ()) if is_plain else None
                self.has_inlined |= inlined is not None
                return inlined or unknown_call(operation, (*arguments, *keywords))
            if isinstance(getattr(operation, "__self__", None), tuple(ops.PLAIN - {type(None)})):
                arguments = (type(callee)(operation.__self__), *arguments)
                operation = Method(operation.__name__, tuple(named))
            elif options:
                operation = partial(operation, **options)
        elif isinstance(node.func, ast.Attribute):
            name, receiver = node.func.attr, self.lowered.get(node.func.value, callee)
            arguments = (receiver, *arguments)
            if name not in ops.PURE_METHODS or isinstance(receiver, Constant):
                found = getattr(getattr(receiver, "value", None), name, ...)
                if name in ops.CONTAINER_METHODS and not isinstance(receiver, Constant):
                    found = None
                return Opaque((*arguments, *keywords), f"it calls .{name}()", False, found)
            operation = Method(name, tuple(named))
        else:
            return unknown_call(..., (callee, *arguments, *keywords))
        if isinstance(operation, Method) and "**" not in named:
            arguments, keywords = (*arguments, *keywords), ()
        if len(options) < len(keywords) or ast.Starred in map(type, node.args):
            return Opaque((*arguments, *keywords), "a call has computed options")
        if not arguments:
            return self._folded(operation, ()) or Opaque((), "a call has no arguments")
        if getattr(operation, "func", operation) in ops.CONSUMERS and len(node.args) == 1:
            until = bool if operation is any else operator.not_ if operation is all else None
            arguments = (*arguments[:-1], listed(self, node.args[0], arguments[-1], until))
        return self.call(operation, arguments)

    def opaque(self, nodes: Sequence[ast.AST], scope: Scope, why: str | None = None) -> Function:
        """Code that the tree cannot say, with all that it reads and calls as operands."""
        rebound = bound_names(*nodes) & scope.keys()
        inner = without(rebound, scope)
        parts = [self.value(part, inner) for node in nodes for part in _expressions_in(node)]
        pure = why is None and not any(map(_has_effects, nodes))
        why = why or f"it has {_SYNTAX.get(type(nodes[0]), 'syntax that only Python can run')}"
        return Opaque((*(scope[name] for name in sorted(rebound)), *parts), why, pure)


def _by_position(
    function: Any, arguments: tuple[Function, ...], named: Scope
) -> tuple[Function, ...] | None:
    """All the arguments of a call, if those with names simply follow the others."""
    if not named or type(function) is not FunctionType:
        return None if named else arguments
    with suppress(TypeError):
        bound = signature(function, follow_wrapped=False).bind(*arguments, **named)
        return None if bound.kwargs else bound.args
    return None


def _with_pure_path(lookup: tuple[Function, ...]) -> tuple[Function, ...]:
    """A `Path` has methods with effects, but the parts of its name are those of a pure one."""
    match lookup:
        case (Opaque(operands=(text,), callee=kind), Constant(value=str(part)) as name) if (
            (kind is Path or kind is PurePath) and part in ops.FILE_PARTS and os.name == "posix"
        ):
            return Call((text,), PurePosixPath, lenient=False), name
    return lookup


def _has_effects(node: ast.AST) -> bool:
    return isinstance(node, ast.Yield | ast.YieldFrom | ast.Await)


def _expressions_in(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            yield child
        else:
            yield from _expressions_in(child)


def _identity(operand: Function) -> Any:
    is_text = type(operand) is Constant and type(operand.value) is str
    return operand.value if is_text else id(operand)  # type: ignore[attr-defined]


def unknown_call(callee: Any, operands: tuple[Function, ...]) -> Function:
    name = getattr(callee, "__name__", "a function")
    return Opaque(operands, f"it calls {name}", pure=False, callee=callee)


def size_of(tree: Function, limit: int) -> int:
    """How many nodes it has, up to `limit`, with a shared one counted for each use."""
    parts = [tree]
    for part in islice(parts, limit):
        parts += part.children()
    return min(len(parts), limit)
