"""The builtins and helpers of expressions, and where a name means one although it is not called.

A record may lack a field that others have, so its absence cannot decide that `id` is the builtin.
The place of the name in the expression does.
"""

from __future__ import annotations

import ast
import builtins
import importlib
import inspect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Number
from typing import Any

from workbench.core.errors import UnknownFieldError
from workbench.core.records import field_names
from workbench.expr.functions import Field, Fields, Function, Then
from workbench.expr.text import number, words
from workbench.expr.times import bucket, to_time, to_zone

MODULES = ("math", "re", "json", "datetime", "itertools", "statistics")
HELPERS: dict[str, Any] = {
    one.__name__: one
    for one in (words, number, Counter, Decimal, date, time, timedelta, bucket, to_zone, to_time)
}

_SELDOM_FIELDS = {
    *("int", "float", "complex", "bool", "str", "list", "tuple", "dict", "frozenset", "Counter"),
    *("abs", "repr", "sorted", "ord", "chr", "math", "re", "json", "itertools"),
}
_FUNCTION_AT = {
    **dict.fromkeys(("map", "filter", "starmap", "filterfalse", "takewhile", "dropwhile"), 0),
    **dict.fromkeys(("apply", "reduce", "partial", "defaultdict"), 0),
    **dict.fromkeys(("isinstance", "issubclass", "accumulate", "groupby"), 1),
}
_TAKE_A_KEY = {"sorted", "sort", "min", "max", "nlargest", "nsmallest", *_FUNCTION_AT}
_TAKE_DATA = {*dir(builtins), *HELPERS, "math", "statistics", "datetime"}
_EQUALITIES = (ast.Is, ast.IsNot, ast.Eq, ast.NotEq, ast.In, ast.NotIn)

_TIMES = (date, time, timedelta)
_COLLECTIONS = (list, set, frozenset)
CALLED_ON: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("sum", "min", "max", "any", "all", "list", "tuple", "set"), _COLLECTIONS),
    **dict.fromkeys(("len", "sorted", "Counter"), (str, bytes, *_COLLECTIONS)),
    **dict.fromkeys(("str", "int", "float", "bool", "number", "abs"), (str, Number)),
    "words": (str,),
}
"""The kinds of record, none of which has fields, on which each name alone is a call."""


def helper(name: str, path: tuple[str, ...] = ()) -> Any:
    """The builtin or helper of that name, or `None`."""
    value: Any
    if name in MODULES:
        value = importlib.import_module(name)
    else:
        value = HELPERS.get(name) or getattr(builtins, name, None)
    for attribute in path:
        value = getattr(value, attribute, None)
    return value


def rooted_path(node: ast.AST) -> tuple[str, tuple[str, ...]]:
    """The name that `a.b.c` starts with, empty if it starts otherwise, and the rest."""
    path: tuple[str, ...] = ()
    while isinstance(node, ast.Attribute):
        path, node = (node.attr, *path), node.value
    return node.id if isinstance(node, ast.Name) else "", path


def function_places(tree: ast.AST) -> set[ast.AST]:
    """The parts of an expression that have to be a function or a type."""
    places = (place for node in ast.walk(tree) for place in _needing_a_function(node))
    return {choice for place in places for choice in _choices(place)}


def helper_places(tree: ast.AST) -> set[ast.AST]:
    """The names and paths that mean a builtin or helper unless they are a field."""
    places = function_places(tree)
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(value=owner) as method):
                found = helper(*rooted_path(method))
                # In `date.isoformat()`, date is a field, but in `date.today()` the type.
                if found is not None and getattr(found, "__objclass__", None) not in _TIMES:
                    places.add(owner)
            case ast.Compare(left=left, comparators=rest) if any(map(_is_a_type, [left, *rest])):
                places.update(choice for side in (left, *rest) for choice in _choices(side))
            case _ if _is_constant(node):
                places.add(node)
        for place in _allowing_a_function(node):
            places.update(filter(_is_seldom_a_field, _choices(place)))
    return {node for node in places if helper(*rooted_path(node)) is not None}


def _is_constant(node: ast.AST) -> bool:
    """Whether it is a value such as `math.pi`, and not a method such as `range.start`."""
    name, path = rooted_path(node)
    if not path:
        return name in ("Ellipsis", "NotImplemented")
    value = helper(name, path)
    return not callable(value) and not inspect.isdatadescriptor(value)


def _is_seldom_a_field(node: ast.AST) -> bool:
    name, path = rooted_path(node)
    return name in _SELDOM_FIELDS and callable(helper(name, path))


def _needing_a_function(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Call(func=callee, args=arguments, keywords=options):
            name = getattr(callee, "id", None) or getattr(callee, "attr", "")
            yield callee
            if name in _FUNCTION_AT:
                yield from arguments[_FUNCTION_AT[name] :][:1]
            if name in _TAKE_A_KEY:
                yield from (option.value for option in options if option.arg in ("key", "func"))
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            calls = (call for call in ast.walk(node) if isinstance(call, ast.Call))
            called = {getattr(call.func, "id", "") for call in calls} - {""}
            for loop in node.generators:
                if any(getattr(name, "id", "") in called for name in ast.walk(loop.target)):
                    yield loop.iter


def _allowing_a_function(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Call(func=callee) if rooted_path(callee)[0] not in _TAKE_DATA:
            if getattr(callee, "attr", "") != "format":
                yield from (*node.args, *(option.value for option in node.keywords))
        case ast.Dict(keys=keys):
            yield from filter(None, keys)
        case ast.NamedExpr(value=value):
            yield value
        case ast.Compare(left=left, ops=[test], comparators=[right]):
            sides = [*_choices(left), *_choices(right)]
            literal = any(isinstance(side, ast.Constant) for side in sides)
            if isinstance(test, _EQUALITIES) and not literal:
                yield from (one for one in sides if isinstance(helper(*rooted_path(one)), type))


def _is_a_type(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="type")) | ast.Attribute(attr="__class__"):
            return True
    return False


def _choices(node: ast.AST) -> Iterator[ast.AST]:
    """The parts of `node` that may end up as its value, or as one of its items."""
    parts: list[ast.expr]
    match node:
        case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Set(elts=parts):
            pass
        case ast.Dict(values=parts):
            pass
        case ast.IfExp(body=one, orelse=other) | ast.BinOp(one, ast.BitOr(), other):
            parts = [one, other]
        case ast.Subscript(value=one) | ast.NamedExpr(value=one):
            parts = [one]
        case ast.Call(func=ast.Attribute(value=ast.Dict() as table, attr="get"), args=arguments):
            parts = [table, *arguments[1:]]
        case _:
            parts = []
            yield node
    for part in parts:
        yield from _choices(part)


@dataclass(frozen=True)
class Called(Function):
    """`{name: name(record)}` for a record that can have no fields; any other as it is."""

    name: str

    def __call__(self, record: Any) -> Any:
        if isinstance(record, CALLED_ON[self.name]):
            return {self.name: helper(self.name)(record)}
        if type(record) is tuple or isinstance(record, (str, bytes, Number, *_COLLECTIONS)):
            raise UnknownFieldError(self.name, field_names(record))
        return record


class FieldOrCall(Then):
    """A name such as `len` alone: that field, or `len(_)` of text, a number or a list."""

    @classmethod
    def named(cls, name: str) -> FieldOrCall:
        return cls(Called(name), Field(name))

    def given(self, fields: Fields) -> Function:
        return self.second.given(fields) if fields else self
