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
from typing import Any, TypeAlias

from workbench.core.user_code import mentioned_names, nested_code

Definition: TypeAlias = ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef

generated: deque[str] = deque(maxlen=32)
"""The latest code written out. A plain `exec` of it leaves no trace of its text."""
_received: dict[CodeType, str] = {}
_MOST_RECEIVED = 4096


@lru_cache(maxsize=32)
def _parsed(text: str) -> ast.Module:
    return ast.parse(text)


@lru_cache(maxsize=64)
def _compiled(text: str, flags: int, by_statement: bool) -> set[CodeType]:
    """The code in `text`: as a module, or statement by statement as a notebook compiles it."""
    tree, flags = _parsed(text), flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    units = [ast.Module([one], []) for one in tree.body] if by_statement else [tree]
    codes = [compile(unit, "", "exec", flags, dont_inherit=True) for unit in units]
    return {part for code in codes for part in nested_code(code)}


@lru_cache(maxsize=32)
def _definitions(text: str) -> list[Definition]:
    return [node for node in ast.walk(_parsed(text)) if isinstance(node, Definition)]


def _texts(file: str) -> Iterator[str]:
    if lines := linecache.getlines(file):
        yield "".join(lines)
        linecache.checkcache(file)  # the module may have been edited and reloaded
        yield "".join(linecache.getlines(file))
    if file.startswith("<"):
        yield from reversed(generated)
        if "-c" in sys.orig_argv[:-1]:
            yield sys.orig_argv[sys.orig_argv.index("-c") + 1]


def first_line(node: Definition) -> int:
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


def _is_rewritten(code: CodeType) -> bool:
    """pytest compiles a function's asserts its own way, so its code equals no compiled source."""
    return any(name.startswith("@py") for name in mentioned_names(code))


def _candidates(code: CodeType) -> tuple[list[Definition], str]:
    flags = code.co_flags & __future__.annotations.compiler_flag
    for text in _texts(code.co_filename):
        try:
            with warnings.catch_warnings(action="ignore"):
                same = any(code in _compiled(text, flags, way) for way in (False, True))
        except (SyntaxError, ValueError, RecursionError):
            continue
        found = [
            node
            for node in (_definitions(text) if same or _is_rewritten(code) else ())
            if first_line(node) == code.co_firstlineno
            and getattr(node, "name", "<lambda>") == code.co_name
        ]
        if found:
            return found, text
    return [], ""


def find(code: CodeType) -> tuple[Definition, str] | None:
    """The syntax of a function, which must not be changed, and the text that it is part of."""
    found, text = _candidates(code)
    return (max(found, key=lambda node: _fit(node, code)), text) if found else None


def source_of(function: object) -> str | None:
    """The source of a plain function, only where it cannot be that of another."""
    if type(function) is not FunctionType:
        return None
    return _received.get(function.__code__) or proven_source(function.__code__)


def received(source: str, *parts: Any) -> CodeType:
    """Code that comes with its source, since a worker cannot see a notebook's cells."""
    if len(_received) >= _MOST_RECEIVED:
        _received.clear()
    _received[code := CodeType(*parts)] = source
    return code


@lru_cache(maxsize=1024)
def proven_source(code: CodeType) -> str | None:
    found, _ = _candidates(code)
    if not found or _is_rewritten(code):
        return None
    best = max(found, key=lambda node: _fit(node, code))
    # Without column numbers, as under -X no_debug_ranges, lambdas on one line look alike.
    is_proven = len(found) == 1 or _fit(best, code)[0]
    return sys.intern(ast.unparse(best)) if is_proven else None  # so that it pickles alike
