"""Hints that leave out the advice which an answer already follows.

A hint puts each name that it recommends in backticks, one piece of advice to a sentence.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

BY_HAND = "Work the input above by hand, and find the first step at which your chain differs."

_OTHER_WAYS = {
    "sorted_by": {"sort_by", "sorted", "sort"},
    "sorted": {"sort"},
    "group_by": {"group_by_key", "reduce_by_key", "map_reduce"},
    "group_by_key": {"group_by", "reduce_by_key", "map_reduce"},
    "reduce_by_key": {"reduce", "aggregate", "combiner"},
    "distinct": {"count_distinct", "to_set"},
    "count_distinct": {"distinct", "to_set", "set"},
    "item": {"collect", "take"},
    "join": {"join_by_key", "cogroup"},
    "join_by_key": {"join", "cogroup"},
    "min_by": {"sorted_by", "sort_by"},
    "max_by": {"sorted_by", "sort_by"},
    "pairwise": {"zip"},
    "ValueError": {"trap"},
}
"""What follows a piece of advice as well as the name that it recommends."""


def in_full(hint: str) -> str:
    return hint.replace("`", "")


def for_answer(hint: str, answer: Any) -> str:
    """The sentences of `hint` that recommend nothing which `answer` has, in any spelling.

    >>> for_answer("Use `flat_map`. Then `count` them.", lambda lines: lines.flat_map(str.split))
    'Then count them.'
    """
    used = set(_names_in(answer, set()))
    used |= {name for name, others in _OTHER_WAYS.items() if others & used}
    sentences = re.split(r"(?<=[.?]) ", hint)
    unfollowed = [one for one in sentences if used.isdisjoint(re.findall(r"`(\w+)`", one))]
    return in_full(" ".join(unfollowed)) or BY_HAND


def _names_in(function: Any, seen: set[FunctionType]) -> Iterator[str]:
    """The words in a function's code and expressions, and in those of the learner's helpers."""
    if not isinstance(function, FunctionType) or function in seen:
        return
    seen.add(function)
    names = set(_words(function.__code__, function.__doc__))
    yield from names
    enclosed = inspect.getclosurevars(function).nonlocals.values()
    for helper in [*map(function.__globals__.get, names), *enclosed]:
        if isinstance(helper, FunctionType) and helper.__globals__ is function.__globals__:
            yield from _names_in(helper, seen)


def _words(constant: object, docstring: str | None) -> Iterator[str]:
    if isinstance(constant, CodeType):
        yield from constant.co_names
        yield from _words(constant.co_consts, docstring)
    elif isinstance(constant, tuple):
        for part in constant:
            yield from _words(part, docstring)
    elif isinstance(constant, str) and constant != docstring:
        yield from re.findall(r"\w+", constant)
