"""Finding the source of a function, and proving that it is the code that runs."""

from __future__ import annotations
import __future__

import ast
import linecache
import sys
import warnings
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import TypeAlias

from workbench.core.user_code import nested_code

Definition: TypeAlias = ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef

generated: deque[str] = deque(maxlen=32)
"""The latest code written out. A plain `exec` of it leaves no trace of its text."""


@lru_cache(maxsize=32)
def _compiled(text: str, flags: int) -> tuple[list[Definition], set[CodeType]]:
    """The functions in `text`, and their code: as a module, and as a notebook compiles it."""
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            units = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            codes = [compile(unit, "", "exec", flags, dont_inherit=True) for unit in units]
    except (SyntaxError, ValueError, RecursionError):
        return [], set()
    functions = [node for node in ast.walk(tree) if isinstance(node, Definition)]
    return functions, {part for code in codes for part in nested_code(code)}


def _texts(function: FunctionType) -> Iterator[str]:
    file = function.__code__.co_filename
    if lines := linecache.getlines(file, function.__globals__):
        yield "".join(lines)
        linecache.checkcache(file)  # the module may have been edited and reloaded
        yield "".join(linecache.getlines(file, function.__globals__))
    if file.startswith("<"):
        yield from reversed(generated)
        if "-c" in sys.orig_argv[:-1]:
            yield sys.orig_argv[sys.orig_argv.index("-c") + 1]


def _first_line(node: Definition) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _fit(node: Definition, code: CodeType) -> tuple[int, int]:
    """Of the lambdas on a line, ours is the innermost whose body holds the most instructions."""
    if not isinstance(node, ast.Lambda):
        return 0, 0
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    inside = sum(
        start <= (line or 0, column or 0) and (end_line or 0, end_column) <= end
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    )
    return inside, node.col_offset


def find(function: FunctionType) -> tuple[Definition, str] | None:
    """The syntax of `function`, which must not be changed, and the text that it is part of."""
    code = function.__code__
    # pytest compiles a function's asserts its own way, so the code cannot be equal.
    rewritten = any(name.startswith("@py") for part in nested_code(code) for name in part.co_names)
    for text in _texts(function):
        nodes, codes = _compiled(text, code.co_flags & __future__.annotations.compiler_flag)
        if code in codes or rewritten:
            named = (node for node in nodes if getattr(node, "name", "<lambda>") == code.co_name)
            if found := [node for node in named if _first_line(node) == code.co_firstlineno]:
                return max(found, key=lambda node: _fit(node, code)), text
    return None


def text_of(node: Definition, text: str, margin: str = "") -> str:
    """The user's own spelling and comments, where those still mean `node`."""
    if isinstance(node, ast.Lambda):
        own = ast.get_source_segment(text, node) or ""
        own = own if node.lineno == node.end_lineno else ""
    else:
        lines = text.split("\n")[_first_line(node) - 1 : node.end_lineno]
        indent = lines[0][: node.col_offset]
        own = "\n".join(line.strip() and margin + line.removeprefix(indent) for line in lines)
    if _means(own, node, margin):
        return own
    plain = ast.unparse(node).split("\n")
    return "\n".join(line and margin + line for line in plain)


def _means(text: str, node: Definition, margin: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            (statement,) = ast.parse(f"if 1:\n{text}" if margin else text).body
    except (SyntaxError, ValueError):
        return False
    found: ast.AST = statement.body[0] if isinstance(statement, ast.If) else statement
    return ast.dump(found.value if isinstance(found, ast.Expr) else found) == ast.dump(node)
