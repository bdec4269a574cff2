"""Parsing an expression string, and deciding what each of its names refers to."""

from __future__ import annotations

import ast
import keyword
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.core.errors import UsageError, brief, corrected
from workbench.core.records import ABSENT, member_of
from workbench.expr.helpers import (
    HELPERS,
    MODULES,
    function_places,
    helper,
    helper_places,
    rooted_path,
)
from workbench.expr.slips import numerals, slip_in

MAX_LENGTH = 100_000
MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""(?P<string>'''(?:\\.|.)*?'''|\"\"\"(?:\\.|.)*?\"\"\"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
    r"|(?P<comment>\#[^\n]*)|`(?P<quoted>[^`]*)`|@(?P<captured>[^\W\d]\w*)|\w+|\S",
    re.DOTALL,
)
_F_PREFIX = re.compile(r"\b(f|fr|rf)$", re.IGNORECASE)
_ALIAS = re.compile(r"\b_at_|\b_quoted\d+")
_BRACES = re.compile(r"\{\{|\{[^{}]*\}")
_METHODS_AND_TYPES = ("datetime.date()", "datetime.time()")
_HINT = "Put a field's name in `backticks` if it has spaces or signs."


class NotAnExpression(UsageError):
    """Text that may be another tool's expression, or a field's name."""

    def __init__(self, problem: str, hint: str) -> None:
        super().__init__(f"{problem} {hint}")
        self.problem = problem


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


def reach(value: Any, name: str) -> Any:
    if value is None or isinstance(value, Mapping):
        found = member_of(value, name)
        return None if found is ABSENT else found
    return getattr(value, name)


def own_member(value: Any, name: str) -> Any:
    """`@value.name`: a key or an attribute. One that is not there is a mistake, and not data."""
    return value[name] if isinstance(value, Mapping) and name in value else getattr(value, name)


def namespace(source: str) -> dict[str, Any]:
    """The globals that compiled expressions run in."""
    modules = {name: helper(name) for name in MODULES if name in source}
    return {**HELPERS, **modules, "_reach": reach, "_own": own_member}


@lru_cache(maxsize=1024)
def parse(text: str, bound: tuple[str, ...] = ()) -> Parsed:
    """Parse `text`. With `bound`, those names are the arguments, and there are no fields."""
    if len(text) > MAX_LENGTH:
        raise UsageError(f"An expression can have at most {MAX_LENGTH:,} characters.")
    source, quoted, captures = replace_extensions(text)
    try:
        tree = ast.parse(f"({source}\n)" if source.strip() else "", mode="eval")
        ast.parse(f"[{source}\n]", mode="eval")  # refuses "a) + (b", which our brackets would mend
        _check_depth(tree)
        with warnings.catch_warnings(action="ignore"):  # what Python warns of is refused below
            compile(tree, "<expression>", "eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error)
        reason = reason if reason.endswith("?") else f"{reason}."
        problem = f"{brief(text)} is not a Python expression: {reason}"
        raise NotAnExpression(problem, _HINT) from None
    if slip := slip_in(source):
        raise corrected(slip.problem, text, *(respelt(one, quoted) for one in slip.corrections))
    if isinstance(tree.body, ast.Lambda):
        raise UsageError("Write the expression without lambda, or the lambda without quotes.")
    nodes = list(ast.walk(tree))
    assigned = {node.target.id for node in nodes if isinstance(node, ast.NamedExpr)}
    resolver = _Resolver(tree, {*bound, *assigned, *captures}, quoted, has_fields=not bound)
    code = f"({ast.unparse(resolver.visit(tree))})"
    parameters = {alias: reference for reference, alias in resolver.aliases.items()}
    return Parsed(code, parameters, captures)


def respelt(source: str, quoted: Mapping[str, str]) -> str:
    """The inverse of `replace_extensions`."""
    return _ALIAS.sub(lambda found: f"`{quoted[found[0]]}`" if found[0] in quoted else "@", source)


def numbers_in(text: str) -> list[str]:
    return re.findall(r"(?<![\w.`])\d+(?:\.\d+)?(?![\w.`])", text)


def refuse_numerals(text: str, names: Container[Any]) -> None:
    """Raise where `text` computes with numbers alone, and one of them is also a field's name."""
    if not any(number in names for number in numbers_in(text)):
        return
    source, quoted, _ = replace_extensions(text)
    for name, correction in numerals(source, names).items():
        problem = f"{name} is both a number and a field's name. The number is written ({name})"
        raise corrected(f"{problem}, and the field in backticks", text, respelt(correction, quoted))


def _check_depth(tree: ast.AST) -> None:
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise ValueError(f"it nests more than {MAX_DEPTH} levels deep")


def replace_extensions(text: str) -> tuple[str, dict[str, str], dict[str, str]]:
    """Turn `quoted names` and @variables into identifiers."""
    aliases: dict[str, str] = {}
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
        elif token["quoted"] is not None or _is_respelt(result):
            name = result if token["quoted"] is None else token["quoted"]
            result = aliases.setdefault(name, f"_quoted{len(aliases)}")
        elif token["captured"] and not after_operand:  # after one, @ multiplies matrices
            result = f"_at_{token['captured']}"
            captures[result] = token["captured"]
        last = result[-1]
        after_operand = (last.isalnum() or last in "_)]}'\"") and not keyword.iskeyword(result)
        return result

    source = _TOKEN.sub(substitute, text)
    return source, {alias: name for name, alias in aliases.items()}, captures


def _is_respelt(token: str) -> bool:
    """Whether Python would read the name as another, as it does the µ of `size_µm`."""
    return token.isidentifier() and not unicodedata.is_normalized("NFKC", token)


def _is_a_method(name: str) -> bool:
    return any(hasattr(kind, name) for kind in (Counter, str, list, set, int, re.Pattern))


class _Resolver(ast.NodeTransformer):
    """Replaces each reference to the record or a field by a parameter."""

    def __init__(
        self, tree: ast.AST, bound: set[str], quoted: Mapping[str, str], has_fields: bool
    ) -> None:
        self.bound, self.quoted, self.has_fields = bound, quoted, has_fields
        self.soft, self.functions = helper_places(tree), function_places(tree)
        self.aliases: dict[Reference, str] = {}

    def _parameter(self, reference: Reference) -> ast.expr:
        return ast.Name(self.aliases.setdefault(reference, f"_p{len(self.aliases)}"), ast.Load())

    def _reference(self, node: ast.Name | ast.Attribute) -> ast.expr | None:
        name, path = rooted_path(node)
        if not name or name in self.bound:
            return None
        path = tuple(self.quoted.get(part, part) for part in path)
        if name == "_":
            return self._parameter(Reference(None, path))
        if not self.has_fields and helper(name, path) is not None:
            return node
        return self._parameter(Reference(self.quoted.get(name, name), path, node in self.soft))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._reference(node) or node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if node in self.functions and node not in self.soft and _is_a_method(node.attr):
            node.value = self.visit(node.value)  # a method, as in key=scores.get
            return node
        name = ast.Constant(self.quoted.get(node.attr, node.attr))
        reach = "_own" if rooted_path(node)[0].startswith("_at_") else "_reach"
        return self._reference(node) or ast.Call(
            ast.Name(reach, ast.Load()), [self.visit(node.value), name], []
        )

    def visit_Call(self, node: ast.Call) -> ast.expr:
        callee = node.func
        name, path = rooted_path(callee)
        is_free = bool(name) and name not in self.bound
        is_helper = is_free and helper(name, path) is not None
        if is_free and not is_helper and not path:
            name = self.quoted.get(name, name)
            hint = f"For your own, write @{name}. {_HINT}"
            raise NotAnExpression(f"{name}() is not a known function.", hint)
        of_a_field = name == "datetime" and ast.unparse(node) in _METHODS_AND_TYPES
        if isinstance(callee, ast.Attribute):
            if of_a_field or not (is_helper and name in MODULES):
                callee.value = self.visit(callee.value)
        elif not is_helper:
            node.func = self.visit(callee)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(option) for option in node.keywords]
        return node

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
            loop.iter = self.visit(loop.iter)
            self.bound = self.bound | targets
            loop.ifs = [self.visit(condition) for condition in loop.ifs]
        for part in ("elt", "key", "value"):
            if hasattr(node, part):
                setattr(node, part, self.visit(getattr(node, part)))
        self.bound = outer
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension
