"""Which kinds of value can be equal, and noting the kinds that a comparison meets in a run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import islice, zip_longest
from typing import Any, Final, NamedTuple

from workbench.batch import Batch, Tuples, Values
from workbench.core.missing import is_missing
from workbench.expr import operations as ops
from workbench.expr import semantics
from workbench.expr.expression import can_repeat, tree_of
from workbench.expr.functions import Constant, Function, walk
from workbench.expr.printing import text_of
from workbench.expr.tree import Call, is_callable, is_condition, is_pure, reads_an_item

NUMBER, TEXT, DATE, DATETIME, ZONED = "a number", "text", "a date", "a datetime", "a zoned time"
ANY: Final = "anything"
NAN: Final = "NaN, which equals nothing"
_LONGEST_READ = 1000
"""Of a longer list of literals, only the types are looked at."""
_FIRST = (1, 64)
"""So many records mostly settle it, even where the very first has a gap."""
_EQUALITY = re.compile(r"==|!=|\bin\b")
"""Spares most functions from being lowered for a batch that is too small for columns."""
_KINDS: Final[dict[type, str]] = {
    **dict.fromkeys((int, float, bool, Decimal, Fraction), NUMBER),
    str: TEXT,
    bytes: "bytes",
    date: DATE,
    datetime: DATETIME,
    time: "a time of day",
    timedelta: "a duration",
    list: "a list",
    tuple: "a tuple",
    dict: "a dict",
}


class Met(NamedTuple):
    """The topic of a tally: one side of a comparison, or of a join, met a value of this kind."""

    comparison: str | int
    """Its text, or for a join the position in the key."""
    side: int
    kind: str


def kinds_of_type(kind: type) -> set[str]:
    return {DATETIME, ZONED} if kind is datetime else {_KINDS.get(kind, ANY)}


def kind_of(value: Any) -> str:
    if type(value).__name__ == "Timestamp" or type(value) is datetime:
        return ZONED if getattr(value, "tzinfo", None) else DATETIME
    return _KINDS.get(type(value), ANY)


def kinds_in(values: Batch) -> set[str]:
    """The kinds of the values that are not missing."""
    if (missing := values.missing()) is not None:
        values = values.keep(~missing)
    if not isinstance(values, Values):
        return set(map(kind_of, values.slice(0, 1).rows()))
    types = {values.kind} if values.kind else set(map(type, values.rows()))
    if types <= _KINDS.keys() - {datetime}:
        return {_KINDS[one] for one in types} if len(values) else set()
    return set(map(kind_of, values.rows()))


def of_keys(side: int, keys: Batch) -> list[Met]:
    """The kinds in each position of a join's keys, for the left (0) or the right side."""
    keys = Tuples.transposed(keys)
    if isinstance(keys, Values) and any(
        issubclass(one, tuple) for one in set(map(type, keys.values))
    ):
        rows = (key if isinstance(key, tuple) else (key,) for key in keys.values)
        parts: Iterable[Batch] = (Values(list(part)) for part in zip_longest(*rows))
    else:
        parts = keys.parts if isinstance(keys, Tuples) else [keys]
    return [Met(place, side, kind) for place, part in enumerate(parts) for kind in kinds_in(part)]


def can_meet(left: set[str], right: set[str]) -> bool:
    return not left or not right or ANY in left | right or not left.isdisjoint(right)


def kinds_of_constant(comparison: Call, constant: Constant) -> set[str]:
    """Every kind that a literal has, or can adapt to."""
    values = constant.value if comparison.operation in ops.MEMBERSHIPS else [constant.value]
    kinds = set()
    if len(values) > _LONGEST_READ:
        kinds = {kind for one in set(map(type, values)) for kind in kinds_of_type(one)}
    for value in islice(values, _LONGEST_READ):
        kinds.add(ANY if value is None else NAN if is_missing(value) else kind_of(value))
        if comparison.lenient and type(value) is str and value[:2].isdigit():
            beside = ((date, None), (time, None), (datetime, None), (datetime, UTC))
            kinds |= {kind_of(semantics.adapted(Constant(value), *one)) for one in beside}
    return kinds


def comparisons(tree: Function, operations: tuple[Any, ...]) -> Iterator[Call]:
    """The comparisons in a tree that would be mistakes between values of unlike kinds.

    A test of the type shows that the author expects several. So may a branch in a Python function,
    which is often written once for many files.
    """
    calls = [part for part in walk(tree) if isinstance(part, Call)]
    if any(call.operation in (isinstance, type) for call in calls):
        return
    for call in calls:
        if call.operation in operations and (call.lenient or is_condition(tree)):
            right = call.operands[1]
            is_list = isinstance(right, Constant) and type(right.value) in ops.CONTAINERS
            if call.operation not in ops.MEMBERSHIPS or is_list:
                yield call


def _stands_alone(call: Call) -> bool:
    return is_callable(call) and not reads_an_item(call)


class Watch:
    """Notes the kinds that each `==`, `!=` and `in` of a tree meets, until two can be equal."""

    def __init__(self, function: Function) -> None:
        self.open: dict[Call, tuple[set[str], set[str]]] = {}
        code = getattr(function, "code", None) or getattr(function, "source", "==") or ""
        if _EQUALITY.search(code) and is_pure(tree := tree_of(function)):
            found = comparisons(tree, (*ops.EQUALITIES, *ops.MEMBERSHIPS))
            self.open = {call: (set(), set()) for call in found if _stands_alone(call)}

    def see(self, records: Batch, values: Callable[[Function], Batch | None]) -> Iterable[Met]:
        """What is new among these records. `values` gives an operand's on them all, if it can."""
        for call, sides in list(self.open.items()):
            for some, quick in (*((records.slice(0, n), None) for n in _FIRST), (records, values)):
                for side, (operand, seen) in enumerate(zip(call.operands, sides, strict=True)):
                    if not isinstance(operand, Constant):
                        found = kinds_in((quick and quick(operand)) or values_of(operand, some))
                    else:
                        found = seen or kinds_of_constant(call, operand)
                    yield from [Met(text_of(call), side, kind) for kind in found - seen]
                    seen |= found
                if all(sides) and can_meet(*sides):
                    del self.open[call]
                    break


def values_of(function: Function, records: Batch) -> Batch:
    """Its results in an extra run. There are none if that could change what the step gives."""
    values: list[Any] = []
    for record in records.rows() if can_repeat(function, records) else ():
        try:
            values.append(function(record))
        except Exception:  # the step reports it, unless a condition guards it
            continue
    return Values(values)
