"""From Python's syntax to the tree. What the tree cannot say becomes an `Opaque` node."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import takewhile
from types import ModuleType
from typing import Any, TypeAlias

from workbench.expr import operations as ops
from workbench.expr import semantics
from workbench.expr.functions import RECORD, Constant, DictOf, Function, TupleOf, walk
from workbench.expr.operations import Method, Operation
from workbench.expr.syntax import own_member, reach
from workbench.expr.times import SPAN_PARTS
from workbench.expr.tree import And, Call, If, Loop, Opaque, Or, Variable, is_transparent

Scope: TypeAlias = Mapping[str, Function]

_SYNTAX = {
    ast.JoinedStr: "an f-string with a computed format",
    ast.NamedExpr: ":=",
    ast.Lambda: "a lambda",
    **dict.fromkeys((ast.List, ast.Set, ast.Dict, ast.Tuple), "a container built on the spot"),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "a comprehension"),
}
_CHANGING = {name for kind in (list, set, dict) for name in dir(kind) if name[0] != "_"}
_LOCAL = Opaque((), "it has a variable of its own")
_MOST_TURNS = 32
_GROWING = (operator.pow, operator.lshift, operator.mul)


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


class Lowerer:
    """Lowers the expressions of one function. `outer` gives its other variables, or `...`."""

    def __init__(self, outer: Callable[[str], Any], own_names: set[str], lenient: bool) -> None:
        self.outer, self.own_names, self.lenient = outer, own_names, lenient
        self.lowered: dict[ast.AST, Function] = {}
        self._calls: dict[Any, tuple[Function, Function]] = {}

    def value(self, node: ast.expr, scope: Scope) -> Function:
        """`node` as a value. Any function that it may hand on counts as called."""
        tree = self._lower(node, scope)
        if isinstance(tree, Constant) and callable(tree.value) and not ops.is_pure(tree.value):
            return unknown_call(tree.value, ())
        return tree

    def _lower(self, node: ast.expr, scope: Scope) -> Function:
        tree = self._known(node, scope) or self.opaque([node], scope)
        self.lowered[node] = tree
        return tree

    def _all(self, nodes: Sequence[ast.expr], scope: Scope) -> tuple[Function, ...]:
        return tuple(self.value(node, scope) for node in nodes)

    def _known(self, node: ast.expr, scope: Scope) -> Function | None:
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            return _LOCAL if isinstance(node, ast.Name) else None
        match node:
            case ast.Constant(value=value):
                return Constant(value)
            case ast.Name(id=name):
                return scope.get(name) or self._variable(name)
            case ast.BinOp(left, sign, right):
                return self.call(ops.OPERATORS[type(sign)], self._all([left, right], scope))
            case ast.UnaryOp(unary, operand):
                return self.call(ops.OPERATORS[type(unary)], self._all([operand], scope))
            case ast.BoolOp(joint, values):
                return (And if isinstance(joint, ast.And) else Or)(self._all(values, scope))
            case ast.Compare():
                return self._comparison(node, scope)
            case ast.IfExp(test, body, orelse):
                return If(self._all([test, body, orelse], scope))
            case ast.Attribute(value=owner, attr=name) if not name.startswith("__"):
                return self._attribute(self._lower(owner, scope), name)
            case ast.Subscript(value=owner, slice=index):
                return self._subscript(*self._all([owner, index], scope))
            case ast.Slice(lower, upper, stride):
                bounds = [part or ast.Constant(None) for part in (lower, upper, stride)]
                return self.call(slice, self._all(bounds, scope))
            case ast.Tuple(elts=parts) if ast.Starred not in map(type, parts):
                members = self._all(parts, scope)
                return self._folded(lambda *all_: all_, members) or TupleOf(members)
            case ast.JoinedStr(values=parts):
                return self._formatted(parts, scope)
            case ast.Dict():
                return self._dict(node, scope)
            case ast.Call():
                return self._call(node, scope)
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]) if not loop.is_async:
                return self.loop(loop.target, loop.iter, loop.ifs, item, scope)
        return None

    def _variable(self, name: str) -> Function:
        if name in self.own_names or (value := self.outer(name)) is ...:
            return _LOCAL
        return Constant(value) if self.lenient else Variable(value)

    def call(self, operation: Operation, operands: tuple[Function, ...]) -> Function:
        """Equal calls are one node, which is then computed once."""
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
            if isinstance(listed := self._folded(lambda *all_: all_, items), Constant):
                sides[-1] = self.lowered[last] = type(listed)(kind(listed.value))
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
            template += "{" + conversion + ":" + "".join(map(str, form)) + "}"
            values.append(part.value)
        operands = Constant(template), *self._all(values, scope)
        return Call(operands, Method("format"), lenient=False)

    def _call(self, node: ast.Call, scope: Scope) -> Function:
        callee = self._lower(node.func, scope)
        arguments = self._all(node.args, scope)
        keywords = self._all([option.value for option in node.keywords], scope)
        options = {
            option.arg: one.value
            for option, one in zip(node.keywords, keywords, strict=True)
            if option.arg and isinstance(one, Constant) and ops.is_fixed(one.value)
        }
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
            named = dict(zip((option.arg for option in node.keywords), keywords, strict=True))
            if operation is timedelta and not arguments and named.keys() <= set(SPAN_PARTS):
                return self.call(timedelta, tuple(named.get(n, Constant(0)) for n in SPAN_PARTS))
            if operation in (any, all) and (written_out := self._written_out(node, scope)):
                return self.call(bool, ((Or if operation is any else And)(written_out),))
            if operation is not reach and not ops.is_pure(operation):
                return unknown_call(operation, (*arguments, *keywords))
            operation = partial(operation, **options) if options else operation
            if isinstance(getattr(operation, "__self__", None), tuple(ops.PLAIN - {type(None)})):
                arguments = (type(callee)(operation.__self__), *arguments)
                operation = Method(operation.__name__)
        elif isinstance(node.func, ast.Attribute):
            name, receiver = node.func.attr, self.lowered.get(node.func.value, callee)
            arguments = (receiver, *arguments)
            if name not in ops.PURE_METHODS or isinstance(receiver, Constant):
                found = getattr(getattr(receiver, "value", None), name, ...)
                found = None if name in _CHANGING and not isinstance(receiver, Constant) else found
                return Opaque((*arguments, *keywords), f"it calls .{name}()", False, found)
            operation = Method(name, tuple(options.items()))
        else:
            return unknown_call(..., (callee, *arguments, *keywords))
        if len(options) < len(keywords) or ast.Starred in map(type, node.args):
            return Opaque((*arguments, *keywords), "a call has computed options")
        if not arguments:
            return self._folded(operation, ()) or Opaque((), "a call has no arguments")
        return self.call(operation, arguments)

    def _written_out(self, call: ast.Call, scope: Scope) -> tuple[Function, ...]:
        """Each turn of `any(word in text for word in WORDS)`, where the words are few and known."""
        match call:
            case ast.Call(
                _, [ast.GeneratorExp(item, [ast.comprehension(ast.Name(name), over, [], 0)])], []
            ):
                pass
            case _:
                return ()
        apart = Lowerer(self.outer, self.own_names, self.lenient)  # `lowered` is of one turn alone
        listed = apart.value(ast.Tuple(over.elts) if isinstance(over, ast.List) else over, scope)
        if not isinstance(listed, Constant) or type(listed.value) not in (tuple, list):
            return ()
        if len(set(map(type, listed.value))) > 1:  # one turn alone might be refused
            return ()
        # A literal would adapt, which the loop's variable does not.
        if len(listed.value) > _MOST_TURNS or not all(map(semantics.stays_itself, listed.value)):
            return ()
        turns = (apart.value(item, {**scope, name: type(listed)(one)}) for one in listed.value)
        found = tuple(takewhile(is_transparent, turns))
        return found if len(found) == len(listed.value) else ()

    def loop(
        self, target: ast.expr, over: ast.expr, tests: list[ast.expr], item: ast.expr, scope: Scope
    ) -> Function | None:
        """`[item for target in over if tests]`, if each turn needs only its own `target`."""
        inner = dict.fromkeys(scope, _LOCAL) | self.unpacked(target, RECORD)
        keeps, given = self._all(tests, inner), self.value(item, inner)
        if not isinstance(target, ast.Name) or not all(map(is_transparent, (*keeps, given))):
            return None
        return Loop((self.value(over, scope),), given, And(keeps) if keeps else None)

    def unpacked(self, target: ast.expr, value: Function) -> dict[str, Function]:
        """What an assignment gives each name; nothing, if its target is not just names."""
        if isinstance(target, ast.Name):
            return {target.id: value}
        names: dict[str, Function] = {}
        for index, part in enumerate(parts := getattr(target, "elts", [])):
            own = self.call(ops.Unpack(index, len(parts)), (value,))
            if isinstance(value, TupleOf) and len(value.parts) == len(parts):
                own = value.parts[index]
            if not (inner := self.unpacked(part, own)):
                return {}
            names |= inner
        return names

    def opaque(self, nodes: Sequence[ast.AST], scope: Scope, why: str | None = None) -> Function:
        """Code that the tree cannot say, with all that it reads and calls as operands."""
        rebound = bound_names(*nodes) & scope.keys()
        inner = {**scope, **dict.fromkeys(rebound, _LOCAL)}
        parts = [self.value(part, inner) for node in nodes for part in _expressions_in(node)]
        pure = why is None and not any(map(_has_effects, nodes))
        why = why or f"it has {_SYNTAX.get(type(nodes[0]), 'syntax that only Python can run')}"
        return Opaque((*(scope[name] for name in sorted(rebound)), *parts), why, pure)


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
    """How many nodes it has, up to `limit`."""
    return sum(1 for _ in zip(walk(tree), range(limit), strict=False))
