"""A tree as the text of an expression, for messages."""

from __future__ import annotations

import ast
import keyword
import operator
from datetime import date, time

from workbench.core.errors import brief
from workbench.expr import operations as ops
from workbench.expr.expression import Expression, tree_of
from workbench.expr.functions import Constant, Field, Function, Half, Record, Then, TupleOf
from workbench.expr.syntax import reach
from workbench.expr.tree import And, Call, If, ListOf, Or, Tentative, field_read_by

_SIGNS = {operation: sign() for sign, operation in ops.OPERATORS.items()}


def spelt(name: object) -> str:
    """A field's name as an expression has it."""
    is_plain = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
    return str(name) if is_plain else f"`{name}`"


def text_of(function: Function) -> str:
    """What the tree cannot say is shown as `...`."""
    return ast.unparse(_syntax(function))


def _syntax(function: Function) -> ast.expr:
    if isinstance(function, Expression):
        return ast.Name(function.text)
    tree = tree_of(function)
    if (name := field_read_by(tree)) is not None:
        return ast.Name(spelt(name))
    parts = list(map(_syntax, tree.children()))
    match tree:
        case Record():
            return ast.Name("_")
        case Constant(value=value) if type(value) in ops.CONTAINERS and len(value) > 100:
            return ast.Name(f"<{len(value):,} values>")
        case Constant(value=value):
            return ast.Name(repr(str(value)) if isinstance(value, date | time) else brief(value))
        case Field(name=name, path=path):
            return ast.Name(".".join(map(spelt, (name, *path))))
        case Half(index=index):
            return ast.Name(("key", "value")[index])
        case Then(second=second):
            return _syntax(second)
        case TupleOf():
            return ast.Tuple(parts)
        case ListOf():
            return ast.List(parts)
        case And() | Or():
            return ast.BoolOp(ast.And() if isinstance(tree, And) else ast.Or(), parts)
        case If():
            return ast.IfExp(parts[0], parts[1], parts[2])
        case Tentative():
            return parts[0]
        case Call():
            return _call(tree, parts)
    return ast.Name("...")


def _call(call: Call, parts: list[ast.expr]) -> ast.expr:
    operation, sign = call.operation, _SIGNS.get(call.operation)
    if isinstance(sign, ast.cmpop):
        return ast.Compare(parts[0], [sign], parts[1:])
    if isinstance(sign, ast.operator):
        return ast.BinOp(parts[0], sign, parts[1])
    if isinstance(sign, ast.unaryop):
        return ast.UnaryOp(sign, parts[0])
    if operation is operator.getitem:
        return ast.Subscript(parts[0], parts[1])
    if operation is getattr or operation is reach:
        return ast.Attribute(parts[0], call.operands[1](None))
    if isinstance(operation, ops.Method):
        return ast.Call(ast.Attribute(parts[0], operation.name), parts[1:], [])
    name = getattr(getattr(operation, "func", operation), "__name__", "...")
    return ast.Call(ast.Name(name), parts, [])
