"""An expression as Python code that has the meaning given in `semantics`.

Most records need no more than Python's own operators. So code without effects is tried as it
stands, and only a record on which it raises goes through the guards for missing values.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from itertools import count
from types import CodeType
from typing import Any

from workbench.core.records import ATOMS
from workbench.expr import operations as ops
from workbench.expr import semantics
from workbench.expr.functions import Constant, Function
from workbench.expr.helpers import helper
from workbench.expr.lambdas import inlined
from workbench.expr.lowering import Lowerer
from workbench.expr.scopes import bound_names
from workbench.expr.syntax import namespace
from workbench.expr.tree import is_pure

_serials = count()
_CONSUMING = {one.name if isinstance(one, ops.Method) else one.__name__ for one in ops.CONSUMERS}
_GUARDS = {
    "_call": semantics.call,
    "_method": semantics.method,
    "_over": semantics.over,
    "_type": type,
    "_atoms": ATOMS,
    "_slice": slice,
    "_list": list,
}


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    return compile(source, "<expression>", "exec")


class Compiled:
    """The code of a parsed expression, whose parameters stand for the functions in `arguments`."""

    def __init__(
        self, code: str, arguments: Mapping[str, Function], captured: Mapping[str, Any]
    ) -> None:
        self.code, self.arguments = code, arguments
        self.names = ", ".join(arguments)
        self.globals = namespace(code) | dict(captured) | _GUARDS
        self._tree: Function | None = None

    def _lowered(self) -> tuple[ast.expr, Lowerer]:
        syntax = ast.parse(self.code, mode="eval").body
        lowerer = Lowerer(self._outer, bound_names(syntax), True, inlined)
        lowerer.lowered[syntax] = lowerer.value(syntax, self.arguments)
        return syntax, lowerer

    def _outer(self, name: str) -> Any:
        return self.globals[name] if name in self.globals else helper(name) or ...

    @property
    def tree(self) -> Function:
        """One with a function of the user's in it holds only for that function's variables now."""
        if self._tree:
            return self._tree
        syntax, lowerer = self._lowered()
        self._tree = None if lowerer.has_inlined else lowerer.lowered[syntax]
        return lowerer.lowered[syntax]

    def _rewritten(self, guarded: bool) -> str:
        syntax, lowerer = self._lowered()
        return f"({ast.unparse(_Rewriter(lowerer, self.globals, guarded).visit(syntax))})"

    def _define(self, source: str) -> Callable[..., Any]:
        made: dict[str, Callable[..., Any]] = {}
        exec(_compiled(source), self.globals, made)
        return made["_function"]

    @cached_property
    def _guarded(self) -> Callable[..., Any]:
        return self._define(f"_function = lambda {self.names}: {self._rewritten(True)}")

    def _assignment(self, name: str, indent: str) -> str:
        """Statements that give `name` the expression's value."""
        if not is_pure(self.tree) or _outlives_its_turn(ast.parse(self.code)):
            self.globals["_guarded"] = self._guarded
            return f"{indent}{name} = _guarded({self.names})\n"
        self.globals["_compiled"] = self
        lines = [
            "try:",
            f" {name} = {self._rewritten(False)}",
            "except Exception:",
            " try:",
            f"  {name} = _compiled._guarded({self.names})",
            " except Exception as _error:",
            "  raise _error from _error.__cause__",
        ]
        return "".join(f"{indent}{line}\n" for line in lines)

    @cached_property
    def function(self) -> Callable[..., Any]:
        source = f"def _function({self.names}):\n{self._assignment('_value', ' ')} return _value"
        return self._define(source)

    @cached_property
    def loop(self) -> Callable[..., None]:
        """`loop(out, items)` appends the value for each item: one argument, or a tuple of them."""
        head = f"def _function(_out, _items):\n for {self.names or '_item'} in _items:\n"
        return self._define(f"{head}{self._assignment('_value', '  ')}  _out.append(_value)")

    @cached_property
    def fold(self) -> Callable[[list[Any]], Any]:
        """For an expression of `a` and `b`: reduces a list that is not empty, left to right."""
        head = "def _function(_all):\n _all = iter(_all)\n a = next(_all)\n for b in _all:\n"
        return self._define(f"{head}{self._assignment('a', '  ')} return a")


def _outlives_its_turn(syntax: ast.AST) -> bool:
    """Whether a part may run later or keep a value, so that it needs a call of its own."""
    used_up: set[ast.AST] = set()
    for node in ast.walk(syntax):
        if isinstance(node, ast.Call):
            if getattr(node.func, "id", getattr(node.func, "attr", "")) in _CONSUMING:
                used_up.update((*node.args, *(option.value for option in node.keywords)))
        elif isinstance(node, ast.Lambda | ast.GeneratorExp | ast.NamedExpr) and (
            node not in used_up or isinstance(node, ast.NamedExpr)
        ):
            return True
    return False


def _is_cheap(node: ast.AST) -> bool:
    return all(
        isinstance(part, ast.Name | ast.Constant | ast.Subscript | ast.Load)
        for part in ast.walk(node)
    )


def _called(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _function_of(name: str, body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [ast.arg(name)], None, [], [], None, []), body)


class _Rewriter(ast.NodeTransformer):
    """Replaces operations by calls of their lenient forms: all, or those that never raise."""

    def __init__(self, lowerer: Lowerer, names: dict[str, Any], guarded: bool) -> None:
        self.lowered, self.listed = lowerer.lowered, lowerer.listed
        self.names, self.guarded = names, guarded

    def visit(self, node: ast.AST) -> Any:
        """An iterator becomes a list, in which the guards can see a missing item."""
        made = super().visit(node)
        is_listed = self.guarded and node in self.listed
        return _called("_call", ast.Name("_list", ast.Load()), made) if is_listed else made

    def _lenient(self, operation: ops.Operation, *operands: ast.expr) -> str | None:
        """The name of the operation's lenient form, where Python's own will not do."""
        trees = [self.lowered[operand] for operand in operands]
        if not self.guarded and semantics.is_pythons(operation, trees):
            return None
        name = f"_lenient{next(_serials)}"
        self.names[name] = (semantics.lenient if self.guarded else semantics.on_present)(
            operation, trees
        )
        return name

    def _operation(self, node: ast.expr, operation: ops.Operation, *operands: ast.expr) -> ast.AST:
        if name := self._lenient(operation, *operands):
            return self._unless_plain(name, node, operation, [*map(self.visit, operands)])
        return self.generic_visit(node)

    def _unless_plain(
        self, name: str, node: ast.expr, operation: ops.Operation, operands: list[ast.expr]
    ) -> ast.expr:
        """The call of `name`; where a quick look shows that no special type is there, `node`."""
        call = _called(name, *operands)
        if (
            self.guarded
            or operation not in semantics.COMPARING
            or not all(map(_is_cheap, operands))
        ):
            return call
        varying = next(
            (o for o in operands if not isinstance(self.lowered[o], Constant)), operands[0]
        )
        is_plain = ast.Compare(_called("_type", varying), [ast.In()], [ast.Name("_atoms")])
        return ast.IfExp(is_plain, node, call)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return self._operation(node, ops.OPERATORS[type(node.op)], node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return self._operation(node, ops.OPERATORS[type(node.op)], node.operand)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if not self.guarded or not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        return self._operation(node, operator.getitem, node.value, node.slice)

    def visit_Slice(self, node: ast.Slice) -> ast.AST:
        if not self.guarded:
            return self.generic_visit(node)
        bounds = (part or ast.Constant(None) for part in (node.lower, node.upper, node.step))
        return _called("_slice", *map(self.visit, bounds))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        sides = [node.left, *node.comparators]
        names = [
            self._lenient(ops.OPERATORS[type(sign)], *sides[place : place + 2])
            for place, sign in enumerate(node.ops)
        ]
        if not any(names):
            return self.generic_visit(node)
        sides = list(map(self.visit, sides))
        if len(names) == 1 and names[0]:
            return self._unless_plain(names[0], node, ops.OPERATORS[type(node.ops[0])], sides)

        def chained(place: int, left: ast.expr) -> ast.expr:
            right, name, last = sides[place + 1], names[place], place + 1 == len(names)
            is_simple = last or isinstance(right, ast.Name | ast.Constant)
            middle = right if is_simple else ast.Name(f"_middle{place}", ast.Load())
            test: ast.expr = ast.Compare(left, [node.ops[place]], [middle])
            test = _called(name, left, middle) if name else test
            test = test if last else ast.BoolOp(ast.And(), [test, chained(place + 1, middle)])
            return (
                test if is_simple else ast.Call(_function_of(f"_middle{place}", test), [right], [])
            )

        return chained(0, sides[0])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = self.lowered.get(node.func)
        function: Any = callee.value if isinstance(callee, Constant) else None
        plain = not node.keywords and ast.Starred not in map(type, node.args)
        if plain and any(function is one for one in (max, min, *semantics.URL_SPLITTERS)):
            return self._operation(node, function, *node.args)
        self.generic_visit(node)
        if not self.guarded or (function is not None and not ops.is_pure(function)):
            return node
        if isinstance(node.func, ast.Attribute):
            node.func = _called("_method", node.func.value, ast.Constant(node.func.attr))
        return ast.Call(ast.Name("_call", ast.Load()), [node.func, *node.args], node.keywords)

    def _comprehension(self, node: Any) -> Any:
        assigns = any(isinstance(part, ast.NamedExpr) for part in ast.walk(node))
        self.generic_visit(node)
        if not self.guarded or assigns:
            return node
        items, node.generators[0].iter = node.generators[0].iter, ast.Name("_items", ast.Load())
        return _called("_over", _function_of("_items", node), items)

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension
