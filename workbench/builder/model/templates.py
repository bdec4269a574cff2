"""Expressions with holes, which a form fills in and reads back."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, Literal, NamedTuple, TypeAlias

from workbench.expr.syntax import MAX_LENGTH, replace_extensions, respelt

BLANK = "..."
"""What an empty box stands as in an expression."""

Kind: TypeAlias = Literal["field", "term", "operand", "text", "value", "values", "test", "choice"]
"""A field from a list; a field or number; that or text; text; one or several of a field's values;
a condition; a piece of code from a list."""


class Hole(NamedTuple):
    label: str
    kind: Kind
    choices: Mapping[str, str] = {}
    """The code for each of the words on offer."""
    suits: tuple[str, ...] = ()
    """The kinds of field on offer."""


class Syntax(NamedTuple):
    """An expression as Python's tree, from which any part can be had in the user's spelling."""

    tree: ast.expr
    quoted: Mapping[str, str]

    def text(self, part: ast.AST) -> str:
        marked = _Respelling(self.quoted).visit(ast.parse(ast.unparse(part), mode="eval"))
        return ast.unparse(marked)


class _Respelling(ast.NodeTransformer):
    def __init__(self, quoted: Mapping[str, str]) -> None:
        self._quoted = quoted

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(respelt(node.id, self._quoted))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return ast.Attribute(self.visit(node.value), respelt(node.attr, self._quoted))


@lru_cache(maxsize=1024)
def syntax_of(text: str) -> Syntax | None:
    """`None` for text that is no expression."""
    if len(text) > MAX_LENGTH:
        return None
    source, quoted, _ = replace_extensions(text)
    try:
        tree = ast.parse(source.strip(), mode="eval").body
        ast.unparse(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return Syntax(tree, quoted)


def has_blanks(argument: Any) -> bool:
    """Whether it is an expression with a box still to fill in. `x[...]` is numpy's, and whole."""
    syntax = syntax_of(argument) if isinstance(argument, str) and BLANK in argument else None
    parts = list(ast.walk(syntax.tree)) if syntax else []
    indices = [part.slice for part in parts if isinstance(part, ast.Subscript)]
    indices += [item for index in indices if isinstance(index, ast.Tuple) for item in index.elts]
    return any(getattr(part, "value", None) is ... and part not in indices for part in parts)


def tidied(text: str) -> str:
    """Without needless brackets.

    >>> tidied("((a) + (`b c`)) * (2)")
    '(a + `b c`) * 2'
    """
    syntax = syntax_of(text)
    return syntax.text(syntax.tree) if syntax else text


@dataclass(frozen=True, eq=False)
class Template:
    """`code` has `{0}`, `{1}` and so on for its holes.

    >>> half = Template("half", "{0} / 2", [Hole("Of", "term")])
    >>> half.filled(["a + b"]), half.read("`net price` / 2"), half.read("a / 3")
    ('(a + b) / 2', ['`net price`'], None)
    """

    title: str
    code: str
    holes: Sequence[Hole]

    def filled(self, parts: Sequence[str]) -> str:
        pairs = zip(self.holes, parts, strict=True)
        return tidied(self.code.format(*(p if h.choices else f"({p})" for h, p in pairs)))

    @property
    def blanks(self) -> list[str]:
        return [next(iter(hole.choices.values()), BLANK) for hole in self.holes]

    @cached_property
    def _patterns(self) -> list[tuple[Sequence[str], ast.expr]]:
        ways = (list(hole.choices.values()) or [f"_hole{i}"] for i, hole in enumerate(self.holes))
        return [
            (way, ast.parse(self.code.format(*way), mode="eval").body) for way in product(*ways)
        ]

    def read(self, text: str) -> list[str] | None:
        """The code in each hole, if `text` has this shape."""
        syntax = syntax_of(text)
        for way, pattern in self._patterns if syntax else ():
            assert syntax
            found: dict[str, str] = {}
            if all(
                name and found.setdefault(name, syntax.text(part)) == syntax.text(part)
                for name, part in _aligned(pattern, syntax.tree)
            ):
                return [found.get(one, one) for one in way]
        return None


def _aligned(pattern: Any, tree: Any) -> Iterator[tuple[str, Any]]:
    """The part of `tree` under each hole of `pattern`. A part that differs comes with no name."""
    if isinstance(pattern, ast.Name) and re.fullmatch(r"_hole\d+", pattern.id):
        is_whole = isinstance(tree, ast.expr) and not isinstance(tree, ast.Starred | ast.Slice)
        yield pattern.id * is_whole, tree
    elif type(pattern) is not type(tree):
        yield "", tree
    elif isinstance(pattern, ast.AST):
        for name in pattern._fields:
            yield from _aligned(getattr(pattern, name, None), getattr(tree, name, None))
    elif isinstance(pattern, list) and len(pattern) == len(tree):
        for pair in zip(pattern, tree, strict=True):
            yield from _aligned(*pair)
    elif pattern != tree:
        yield "", tree
