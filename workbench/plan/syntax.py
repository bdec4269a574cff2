"""Parsing an expression string, and deciding what each of its names refers to."""

from __future__ import annotations

import ast
import builtins
import importlib
import keyword
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.errors import UsageError, brief
from workbench.plan.records import ABSENT, member_of
from workbench.text import number, words

MAX_LENGTH = 100_000
MAX_DEPTH = 100

_MODULES = ("math", "re", "json", "datetime", "itertools", "statistics")
_HELPERS = {"words": words, "number": number, "Counter": Counter}
_TOKEN = re.compile(
    r"""(?P<string>'''(?:\\.|.)*?'''|\"\"\"(?:\\.|.)*?\"\"\"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
    r"|(?P<comment>\#[^\n]*)|`(?P<quoted>[^`]*)`|@(?P<captured>[^\W\d]\w*)|\w+|\S",
    re.DOTALL,
)
_F_PREFIX = re.compile(r"\b(f|fr|rf)$", re.IGNORECASE)
_BRACES = re.compile(r"\{\{|\{[^{}]*\}")
_TAKE_A_FUNCTION_FIRST = {"map", "filter", "starmap", "filterfalse", "takewhile", "dropwhile"}
_TAKE_A_FUNCTION_SECOND = {"isinstance", "issubclass", "accumulate", "groupby"}
_CHOICES = (ast.Tuple, ast.List, ast.Set, ast.Dict, ast.Subscript, ast.IfExp, ast.BinOp)


class Reference(NamedTuple):
    name: str | None
    """A field, or `None` for the record itself."""
    path: tuple[str, ...] = ()
    soft: bool = False
    """Whether the name falls back to a builtin or helper in a record without that field."""


@dataclass(frozen=True)
class Parsed:
    code: str
    parameters: Mapping[str, Reference]
    captures: Mapping[str, str]
    """The caller's variable behind each alias in `code`."""
    inlinable: bool
    members: tuple[str, ...]
    """The names read as `_.name`."""


def helper(name: str, path: tuple[str, ...] = ()) -> Any:
    """The builtin or helper of that name, or `None`."""
    value: Any
    if name in _MODULES:
        value = importlib.import_module(name)
    else:
        value = _HELPERS.get(name) or getattr(builtins, name, None)
    for attribute in path:
        value = getattr(value, attribute, None)
    return value


def _reach(value: Any, name: str) -> Any:
    if value is None or isinstance(value, Mapping):
        found = member_of(value, name)
        return None if found is ABSENT else found
    return getattr(value, name)


def namespace(source: str) -> dict[str, Any]:
    """The globals that compiled expressions run in."""
    modules = {name: helper(name) for name in _MODULES if name in source}
    return {**_HELPERS, **modules, "_reach": _reach}


@lru_cache(maxsize=1024)
def parse(text: str, bound: tuple[str, ...] = ()) -> Parsed:
    """Parse `text`. With `bound`, those names are the arguments, and there are no fields."""
    if len(text) > MAX_LENGTH:
        raise UsageError(f"An expression can have at most {MAX_LENGTH:,} characters.")
    source, quoted, captures = _replace_extensions(text)
    try:
        tree = ast.parse(f"({source}\n)" if source.strip() else "", mode="eval")
        ast.parse(f"[{source}\n]", mode="eval")  # refuses "a) + (b", which our brackets would mend
        _check_depth(tree)
        compile(tree, "<expression>", "eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error)
        hint = " To compare, write ==." if re.search(r"[^=!<>:]=[^=]", text) else ""
        raise UsageError(
            f"{brief(text)} is not a Python expression: {reason}.{hint} "
            "Put a field's name in `backticks` if it has spaces or signs."
        ) from None
    if isinstance(tree.body, ast.Lambda):
        raise UsageError("Write the expression without lambda, or the lambda without quotes.")
    nodes = list(ast.walk(tree))
    assigned = {node.target.id for node in nodes if isinstance(node, ast.NamedExpr)}
    resolver = _Resolver({*bound, *assigned, *captures}, quoted, has_fields=not bound)
    code = f"({ast.unparse(resolver.visit(tree))})"
    parameters = {alias: reference for reference, alias in resolver.aliases.items()}
    closes = any(isinstance(node, ast.Lambda | ast.GeneratorExp | ast.NamedExpr) for node in nodes)
    return Parsed(code, parameters, captures, not closes, tuple(resolver.members))


def _check_depth(tree: ast.AST) -> None:
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise ValueError(f"it nests more than {MAX_DEPTH} levels deep")


def _replace_extensions(text: str) -> tuple[str, dict[str, str], dict[str, str]]:
    """Turn `quoted names` and @variables into identifiers."""
    quoted: dict[str, str] = {}
    captures: dict[str, str] = {}
    after_operand = False

    def within_braces(braces: re.Match[str]) -> str:
        nonlocal after_operand
        after_operand = False
        return _TOKEN.sub(substitute, braces[0]) if braces[0] != "{{" else "{{"

    def substitute(token: re.Match[str]) -> str:
        nonlocal after_operand
        result = token[0]
        prefix = token.string[max(0, token.start() - 3) : token.start()]
        if token["string"] and _F_PREFIX.search(prefix):
            result = _BRACES.sub(within_braces, result)
        elif token["quoted"] is not None:
            result = f"_quoted{len(quoted)}"
            quoted[result] = token["quoted"]
        elif token["captured"] and not after_operand:  # after one, @ multiplies matrices
            result = f"_at_{token['captured']}"
            captures[result] = token["captured"]
        last = result[-1]
        after_operand = (last.isalnum() or last in "_)]}'\"") and not keyword.iskeyword(result)
        return result

    return _TOKEN.sub(substitute, text), quoted, captures


def _rooted_path(node: ast.expr) -> tuple[ast.expr, tuple[str, ...]]:
    path: tuple[str, ...] = ()
    while isinstance(node, ast.Attribute):
        path, node = (node.attr, *path), node.value
    return node, path


class _Resolver(ast.NodeTransformer):
    """Replaces each reference to the record or a field by a parameter."""

    def __init__(self, bound: set[str], quoted: Mapping[str, str], has_fields: bool) -> None:
        self.bound, self.quoted, self.has_fields = bound, quoted, has_fields
        self.aliases: dict[Reference, str] = {}
        self.members: list[str] = []
        self.soft: set[ast.AST] = set()

    def _parameter(self, reference: Reference) -> ast.expr:
        return ast.Name(self.aliases.setdefault(reference, f"_p{len(self.aliases)}"), ast.Load())

    def _expect_helper(self, node: ast.AST) -> None:
        """Mark a place where `len` or `int` is likelier the builtin than a field one lacks."""
        self.soft.add(node)
        if isinstance(node, _CHOICES):
            for child in ast.iter_child_nodes(node):
                if child not in (getattr(node, "test", None), getattr(node, "slice", None)):
                    self._expect_helper(child)

    def _reference(self, node: ast.Name | ast.Attribute) -> ast.expr | None:
        root, path = _rooted_path(node)
        if not isinstance(root, ast.Name) or root.id in self.bound:
            return None
        path = tuple(self.quoted.get(part, part) for part in path)
        if root.id == "_":
            self.members += path[:1]
            return None if path else self._parameter(Reference(None))
        if root.id in self.quoted:
            return self._parameter(Reference(self.quoted[root.id], path))
        is_helper = helper(root.id, path) is not None
        if is_helper and not self.has_fields:
            return node
        soft = is_helper and (bool(path) or node in self.soft or root.id == "Ellipsis")
        return self._parameter(Reference(root.id, path, soft))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._reference(node) or node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        name = ast.Constant(self.quoted.get(node.attr, node.attr))
        return self._reference(node) or ast.Call(
            ast.Name("_reach", ast.Load()), [self.visit(node.value), name], []
        )

    def visit_Call(self, node: ast.Call) -> ast.expr:
        callee = node.func
        name = getattr(callee, "id", None) or getattr(callee, "attr", None)
        if name in _TAKE_A_FUNCTION_FIRST | _TAKE_A_FUNCTION_SECOND:
            position = int(name in _TAKE_A_FUNCTION_SECOND)
            for argument in node.args[position : position + 1]:
                self._expect_helper(argument)
        for option in node.keywords:
            if option.arg in ("key", "func", "default", "parse_float", "parse_int"):
                self._expect_helper(option.value)
        if name in ("date", "time") and ast.unparse(node) == f"datetime.{name}()":
            assert isinstance(callee, ast.Attribute)  # a method of a field named datetime
            self._expect_helper(callee.value)
            callee.value = self.visit(callee.value)
            return node
        node.func = self._callee(callee)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(option) for option in node.keywords]
        return node

    def _callee(self, callee: ast.expr) -> ast.expr:
        root, path = _rooted_path(callee)
        if isinstance(root, ast.Name) and root.id not in self.bound:
            if helper(root.id, path) is not None and (not path or root.id in _MODULES):
                return callee
            if not path:
                name = self.quoted.get(root.id, root.id)
                raise UsageError(f"{name}() is not a known function. For your own, write @{name}.")
            if helper(root.id, path) is not None and isinstance(callee, ast.Attribute):
                self._expect_helper(callee.value)
        if isinstance(callee, ast.Attribute):
            callee.value = self.visit(callee.value)
            return callee
        self._expect_helper(callee)
        resolved: ast.expr = self.visit(callee)
        return resolved

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        sides = [node.left, *node.comparators]
        if any(isinstance(s, ast.Call) and getattr(s.func, "id", "") == "type" for s in sides):
            for side in sides:
                self._expect_helper(side)
        return self.generic_visit(node)

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        node.args, outer = self.visit(node.args), self.bound
        self.bound = outer | {a.arg for a in ast.walk(node.args) if isinstance(a, ast.arg)}
        node.body = self.visit(node.body)
        self.bound = outer
        return node

    def _comprehension(self, node: Any) -> Any:
        outer = self.bound
        for loop in node.generators:
            targets = {name.id for name in ast.walk(loop.target) if isinstance(name, ast.Name)}
            calls = (call for call in ast.walk(node) if isinstance(call, ast.Call))
            if any(getattr(call.func, "id", None) in targets for call in calls):
                self._expect_helper(loop.iter)
            loop.iter = self.visit(loop.iter)
            self.bound = self.bound | targets
            loop.ifs = [self.visit(condition) for condition in loop.ifs]
        for part in ("elt", "key", "value"):
            if hasattr(node, part):
                setattr(node, part, self.visit(getattr(node, part)))
        self.bound = outer
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension
