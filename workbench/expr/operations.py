"""The operations that a tree can apply, and which callables are known to have no effects."""

from __future__ import annotations

import ast
import gc
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from itertools import islice, pairwise
from pathlib import PurePosixPath
from types import BuiltinMethodType, MethodDescriptorType, ModuleType
from typing import Any, Final, TypeAlias
from urllib.parse import ParseResult, SplitResult
from zoneinfo import ZoneInfo

from workbench.core.records import ATOMS, ISO_WEEK

Operation: TypeAlias = Callable[..., Any]


def is_in(item: Any, container: Any) -> bool:
    return item in container


def not_in(item: Any, container: Any) -> bool:
    return item not in container


def always(value: Any) -> bool:
    return True


def is_scalar(value: Any) -> bool:
    return type(value) in SCALARS


def added_in_turn(items: list[Any], total: Any) -> Any:
    """As a loop with `+=` does. From Python 3.12 `sum` rounds floats otherwise."""
    return reduce(operator.add, items, total)


@dataclass(frozen=True)
class Method:
    """`value.name(*arguments)`, where the last arguments have the names in `keywords`."""

    name: str
    keywords: tuple[str, ...] = ()

    def __call__(self, value: Any, *arguments: Any) -> Any:
        if not self.keywords:
            return getattr(value, self.name)(*arguments)
        plain = len(arguments) - len(self.keywords)
        options = dict(zip(self.keywords, arguments[plain:], strict=True))
        return getattr(value, self.name)(*arguments[:plain], **options)


def reads_item(operation: Operation) -> bool:
    """Whether it is `record[name]` or `record.get(name)`."""
    return operation is operator.getitem or operation == Method("get")


@dataclass(frozen=True)
class Unpack:
    """One of the names in `a, b = value`."""

    index: int
    width: int

    def __call__(self, value: Any) -> Any:
        if len(parts := tuple(islice(value, self.width + 1))) != self.width:
            raise ValueError(f"expected {self.width} values to unpack")
        return parts[self.index]


@dataclass(frozen=True)
class ByKey:
    """`max`, `min` or `sorted` of items, given the list of their keys."""

    choose: Operation
    reverse: bool = False

    def __call__(self, items: Any, keys: list[Any]) -> Any:
        items, places = list(items), range(len(keys))
        if self.choose is sorted:
            return [items[at] for at in sorted(places, key=keys.__getitem__, reverse=self.reverse)]
        return items[self.choose(places, key=keys.__getitem__)]


OPERATORS: Final[dict[type, Operation]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: is_in,
    ast.NotIn: not_in,
}
ORDERINGS: Final = (operator.lt, operator.le, operator.gt, operator.ge)
EQUALITIES: Final = (operator.eq, operator.ne)
MEMBERSHIPS: Final = (is_in, not_in)
IDENTITIES: Final = (operator.is_, operator.is_not)
TESTS: Final = (*ORDERINGS, *EQUALITIES, *MEMBERSHIPS, *IDENTITIES, operator.not_)
DIVISIONS: Final = (operator.truediv, operator.floordiv, operator.mod)
ARITHMETIC: Final = (operator.add, operator.sub, operator.mul, *DIVISIONS, operator.pow)
ITERATORS: Final = (zip, enumerate, pairwise, reversed)
VIEWS: Final = tuple(map(Method, ("items", "keys", "values")))
ITERATING: Final = (*ITERATORS, range, *VIEWS)
"""What gives an iterator or a view, which columns hold only as a list that is used up."""
CONSUMERS: Final = (sum, any, all, min, max, sorted, list, tuple, set, dict, Method("join"))
"""What gives the same for an iterator as for its list."""

FILE_PARTS: Final = ("name", "stem", "suffix")

SCALARS: Final = ATOMS | {bytes, Decimal, Fraction, date, datetime, time, timedelta}
"""The types of values that have no parts and cannot be changed."""
CONTAINERS: Final = frozenset({tuple, list, set, frozenset, dict, range})
_OTHERS = {
    *(ISO_WEEK, slice, re.Pattern, re.Match, re.RegexFlag, timezone, ZoneInfo, PurePosixPath),
    *(IPv4Address, IPv6Address, IPv4Network, IPv6Network),
}
PLAIN: Final = SCALARS | CONTAINERS | _OTHERS | {Counter, SplitResult, ParseResult}
"""The types whose subscripts and `PURE_METHODS` have no effects."""

CONTAINER_METHODS: Final = frozenset(
    name for kind in (list, set, dict) for name in dir(kind) if not name.startswith("_")
)
_CLOCKS = {"now", "today", "utcnow"}
PURE_METHODS: Final = frozenset(
    name
    for kind in (*SCALARS, tuple, frozenset, re.Pattern, re.Match)
    for name in dir(kind)
    if not name.startswith("_") and name not in _CLOCKS
) | {"get", "keys", "values", "items", "most_common"}

_PURE_BUILTINS = {
    *(abs, all, any, bool, chr, divmod, enumerate, float, format, frozenset, int, isinstance, len),
    *(list, max, min, ord, pow, range, repr, reversed, round, set, sorted, str, sum, tuple, type),
    *(zip, dict, map, filter, Counter, Decimal, Fraction, date, datetime, time, timedelta),
    *(timezone, ZoneInfo, PurePosixPath, added_in_turn),
}
_RANDOM = {"samples", "kde_random"}
_PURE_MODULES = {
    *("math", "re", "statistics", "itertools", "unicodedata", "urllib.parse", "ipaddress"),
    *("workbench.expr.text", "workbench.expr.times"),
}
_PURE_IN = {
    "json": ("loads", "dumps"),
    "html": ("escape", "unescape"),
    "email.utils": ("parseaddr", "parsedate_to_datetime"),
    **dict.fromkeys(("posixpath", "ntpath"), ("basename", "dirname", "split", "splitext")),
}


def is_pure(function: Any) -> bool:
    """Whether calling it on plain values only computes a result from them."""
    if isinstance(function, BuiltinMethodType | MethodDescriptorType):
        owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None)
        if (owner if isinstance(owner, type) else type(owner)) in PLAIN:
            return function.__name__ in PURE_METHODS
    module, name = getattr(function, "__module__", None), getattr(function, "__name__", None)
    if not isinstance(module, str) or not isinstance(name, str):
        return False
    return (
        (module in _PURE_MODULES and name not in _RANDOM)
        or name in _PURE_IN.get(module, ())
        or any(function is known for known in _PURE_BUILTINS)
    )


def holds_iterator(values: list[Any]) -> bool:
    """Whether even a function without effects may use up a part of these."""
    seen: set[int] = set()
    while values := [one for one in values if type(one) not in SCALARS and id(one) not in seen]:
        if any(isinstance(one, Iterator) for one in values):
            return True
        seen.update(map(id, values))
        data = (one for one in values if not callable(one) and not isinstance(one, ModuleType))
        values = gc.get_referents(*data)
    return False


def is_fixed(value: Any) -> bool:
    """Whether a value can be computed once, and then serve as an operand for every record."""
    return is_immutable(value) or type(value) in _OTHERS


def is_immutable(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(is_immutable, value))
    return type(value) in SCALARS
