"""Which functions are simple: their bytecode has no branches and no effects.

A simple function only subscripts, compares, does arithmetic, calls a few text methods and builds
tuples and dicts. It may do so in one loop, whose every turn gives one record from its item alone.
"""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from workbench.core.records import ATOMS
from workbench.expr.functions import outer_value
from workbench.expr.text import words

TEXT_METHODS = {"lower", "upper", "strip", "split", "startswith", "endswith"}

_METHODS = TEXT_METHODS | {"get", "words"}
_STRAIGHT = {
    *("RESUME", "NOP", "PUSH_NULL", "COPY_FREE_VARS", "RETURN_VALUE", "RETURN_CONST"),
    *("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_METHOD", "LOAD_ATTR"),
    *("BINARY_SUBSCR", "COMPARE_OP", "UNARY_NEGATIVE", "PRECALL", "CALL"),
    *("BUILD_TUPLE", "BUILD_MAP", "BUILD_CONST_KEY_MAP"),
}
_ONE_VALUE = {"LOAD_CONST", "LOAD_SMALL_INT", "LOAD_DEREF", "LOAD_GLOBAL"}
_GIVING = {"LIST_APPEND", "YIELD_VALUE"}
_LOOPING = _GIVING | {
    *("GET_ITER", "FOR_ITER", "JUMP_BACKWARD", "END_FOR", "POP_ITER", "POP_TOP", "SWAP"),
    *("BUILD_LIST", "MAKE_FUNCTION", "LOAD_CLOSURE", "SET_FUNCTION_ATTRIBUTE"),
    *("RETURN_GENERATOR", "RERAISE", "CALL_INTRINSIC_1"),
}


class _Outline(NamedTuple):
    outer_names: tuple[str, ...]
    loops: bool


def _is_allowed(step: dis.Instruction) -> bool:
    if step.opname in ("LOAD_METHOD", "LOAD_ATTR"):
        # An attribute that is not called may be a record's own field, such as `split`.
        marks = step.argrepr.removeprefix(str(step.argval))
        is_called = step.opname == "LOAD_METHOD" or "self" in marks
        return step.argval in _METHODS and (is_called or step.argval == "words")
    if step.opname == "BINARY_OP":
        return not step.argrepr.endswith("=")  # `+=` changes a list that the record holds
    if step.opname == "BUILD_LIST":
        return not step.arg
    if step.opname == "CALL_INTRINSIC_1":
        return step.argrepr == "INTRINSIC_STOPITERATION_ERROR"
    if isinstance(step.argval, CodeType):
        return step.argval.co_name in ("<listcomp>", "<genexpr>")
    known = step.opname in _STRAIGHT or step.opname in _LOOPING
    return known or step.opname.startswith(("LOAD_FAST", "STORE_FAST"))


def _steps(code: CodeType) -> list[dis.Instruction]:
    """The instructions, with those of a comprehension where it starts."""
    steps: list[dis.Instruction] = []
    inner: list[dis.Instruction] = []
    for step in dis.get_instructions(code):
        steps.append(step)
        if isinstance(step.argval, CodeType):
            inner += _steps(step.argval)
        elif step.opname == "GET_ITER":
            steps, inner = steps + inner, []
    return steps + inner


def _variables(steps: list[dis.Instruction], use: str) -> set[str]:
    return {
        name
        for step in steps
        if use in step.opname
        for name in (step.argval if isinstance(step.argval, tuple) else (step.argval,))
    }


def _is_one_plain_loop(steps: list[dis.Instruction]) -> bool:
    names = [step.opname for step in steps]
    if any(
        sum(name in kind for name in names) != 1
        for kind in ({"FOR_ITER"}, {"JUMP_BACKWARD"}, _GIVING)
    ):
        return False
    start, stop = names.index("FOR_ITER") + 1, names.index("JUMP_BACKWARD")
    variables = _variables(steps[start:stop], "FAST")
    return (
        names[start].startswith("STORE_FAST")
        and len(variables) == 1
        and variables.isdisjoint(_variables(steps[stop:], "LOAD_FAST"))
        and not _GIVING.isdisjoint(names[start:stop])
        and not any(name.startswith("BINARY") for name in names[stop:])
    )


@lru_cache(maxsize=1024)
def _outline(code: CodeType) -> _Outline | None:
    steps = _steps(code)
    loops = any(step.opname in _LOOPING for step in steps)
    if not all(map(_is_allowed, steps)) or (loops and not _is_one_plain_loop(steps)):
        return None
    if any(step.argrepr == "%" and last.opname not in _ONE_VALUE for last, step in pairwise(steps)):
        return None  # `"text" % column` would take the column for a dict, and may ignore it
    outer = (step.argval for step in steps if step.opname in ("LOAD_DEREF", "LOAD_GLOBAL"))
    return _Outline(tuple(outer), loops)


def _is_harmless(value: Any) -> bool:
    return type(value) in ATOMS or value is words or value is sys.modules["workbench"]


def simple_form(function: Any, loops: bool = False) -> Callable[..., Any] | None:
    """What to call with columns in place of `function`, if it is simple and `loops` or not."""
    if type(function) is FunctionType and function is not words:
        outline = _outline(function.__code__)
        if outline is None or outline.loops != loops:
            return None
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        outer = (outer_value(function, name) for name in outline.outer_names)
        return function if all(map(_is_harmless, (*defaults, *outer))) else None
    if loops:
        return None
    if getattr(function, "__objclass__", None) is str and function.__name__ in TEXT_METHODS:
        return operator.methodcaller(function.__name__)
    return function if type(function) is operator.itemgetter or function is words else None


def is_simple(function: Any) -> bool:
    return simple_form(function) is not None
