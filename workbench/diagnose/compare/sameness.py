"""Whether two values are the same, types included, whether or not they hash, sort or have `==`."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import math
import sys
import types
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.core.instants import Instant, instant

RELATIVE = 1e-9

_EXACT = {str, int, bool, bytes, type(None), datetime.date, datetime.timedelta}
_FLAT = _EXACT | {float}
_TIMES = {datetime.datetime, Instant}
_FLAT_OR_TIMES = _FLAT | _TIMES
_TEXT = {str}
_BY_NAME = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
_MAX_DEPTH = 200
_MAX_PAIRS_TRIED = 200_000


class Grade(enum.IntEnum):
    """How far apart two results are."""

    IDENTICAL = 0
    ROUNDING = 1
    APPROXIMATE = 2
    ORDER = 3
    DIFFERENT = 4


class Outline(NamedTuple):
    """A value split into its floats, which may differ by rounding, and its exact `shape`."""

    shape: tuple[Hashable, ...]
    floats: tuple[float, ...]


def outline(value: Any) -> Outline:
    shape: list[Any] = []
    floats: list[float] = []
    _trace(value, shape, floats, [])
    return Outline(tuple(shape), tuple(floats))


def _trace(value: Any, shape: list[Any], floats: list[float], within: list[int]) -> None:
    kind = type(value)
    if kind in _EXACT:
        shape += (kind, value)
    elif kind in _TIMES:
        shape += (datetime.datetime, instant(value))
    elif isinstance(value, float | np.floating):
        shape.append(kind)
        if math.isfinite(value):
            floats.append(float(value))
        else:
            shape.append(str(float(value)))
    elif kind is decimal.Decimal and value.is_finite():
        shape.append(kind)
        floats.append(value)
    elif id(value) in within or len(within) > _MAX_DEPTH:
        shape.append(...)
    elif (parts := _parts(value)) is None:
        shape += (kind, _atom(value))
    else:
        shape += (kind, len(parts))
        within.append(id(value))
        for part in parts:
            _trace(part, shape, floats, within)
        within.pop()


def _parts(value: Any) -> Sequence[Any] | None:
    """What a value is made of, in an order that equal values share. `None` for an atom."""
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, Mapping):
        return [part for name in _in_order(value) for part in (name, value[name])]
    if isinstance(value, set | frozenset):
        return _in_order(value)
    if isinstance(value, complex):
        return value.real, value.imag
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, *value.ravel().tolist()
    if isinstance(value, (*_BY_NAME, enum.Enum, np.generic)):
        return None
    if dataclasses.is_dataclass(value):
        return [getattr(value, f.name, None) for f in dataclasses.fields(value) if f.compare]
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Series | pandas.DataFrame):
        return [*map(list, value.axes), value.to_numpy()]
    if _has_own_equality(value) and isinstance(value, Hashable):
        return None
    return _pickled_parts(value)


def _pickled_parts(value: Any) -> Sequence[Any] | None:
    try:
        _, arguments, *rest = value.__reduce_ex__(4)
        state, items, pairs = [*rest, None, None, None][:3]
    except Exception:
        return None
    if type(state) is dict:  # without what a cached_property has noted there
        state = {k: v for k, v in state.items() if not _is_cached(type(value), k)}
    return arguments, state or None, list(items or ()), list(pairs or ())


def _is_cached(kind: type, name: Any) -> bool:
    return "cached" in type(getattr(kind, str(name), None)).__name__


def _has_own_equality(value: Any) -> bool:
    return type(value).__eq__ is not object.__eq__  # type: ignore[comparison-overlap]


def _atom(value: Any) -> Hashable:
    if isinstance(value, _BY_NAME):
        return value.__name__
    if isinstance(value, enum.Enum) or _has_own_equality(value):
        try:
            hash(value)
            return value if value == value else str(value)
        except Exception:
            return str(value)
    return None  # nothing can be learnt of it but its type


def _in_order(members: Iterable[Any]) -> list[Any]:
    members = list(members)
    if set(map(type, members)) in ({str}, {int}):
        return sorted(members)
    return sorted(members, key=lambda member: repr(outline(member)))


def grade(a: Any, b: Any) -> Grade:
    """Identical, the same but for rounding, or different."""
    if type(a) is type(b) and type(a) in _FLAT and a == b:
        return Grade.IDENTICAL
    first, second = outline(a), outline(b)
    if first == second:
        return Grade.IDENTICAL
    if _close(first, second):
        return Grade.ROUNDING
    return Grade.IDENTICAL if _equal_by_own_rule(a, b) else Grade.DIFFERENT


def _close(a: Outline, b: Outline) -> bool:
    return a.shape == b.shape and all(map(is_close, a.floats, b.floats))


def is_close(a: Any, b: Any) -> bool:
    if isinstance(a, decimal.Decimal):  # money is exact, so only the last few digits may differ
        return bool(abs(a - b) <= abs(a).scaleb(min(8 - decimal.getcontext().prec, -9)))
    return math.isclose(a, b, rel_tol=RELATIVE)


def _equal_by_own_rule(a: Any, b: Any) -> bool:
    """Whether `a` and `b` differ only inside objects whose own `==` calls them equal."""
    if type(a) is not type(b) or type(a) in _FLAT_OR_TIMES:
        return False
    if isinstance(a, tuple | list | Mapping):
        mine, theirs = _parts(a) or (), _parts(b) or ()
        return len(mine) == len(theirs) and all(
            grade(x, y) is Grade.IDENTICAL for x, y in zip(mine, theirs, strict=True)
        )
    if not isinstance(type(a).__eq__, types.FunctionType) or dataclasses.is_dataclass(a):
        return False
    try:
        return (a == b) is True
    except Exception:
        return False


def signature(record: Any) -> Any:
    """A quick hashable form. If two are equal the records are identical, but not the reverse."""
    kind = type(record)
    if kind in _FLAT:
        return kind, record
    if kind is tuple or (kind is dict and _TEXT.issuperset(map(type, record))):
        values, names = (record, None) if kind is tuple else (tuple(record.values()), tuple(record))
        kinds = tuple(map(type, values))
        if _FLAT.issuperset(kinds):
            return values, kinds, names
        if _FLAT_OR_TIMES.issuperset(kinds):
            return tuple([instant(v) if type(v) in _TIMES else v for v in values]), kinds, names
    return outline(record)


class Difference(NamedTuple):
    """How two lists of records differ, and the records of each that the other lacks."""

    grade: Grade
    left: list[Any]
    right: list[Any]


def as_sequences(left: list[Any], right: list[Any]) -> Difference:
    """Compare position by position."""
    worst = Grade.IDENTICAL if len(left) == len(right) else Grade.DIFFERENT
    lefts, rights = [], []
    for a, b in zip(left, right, strict=False):
        if signature(a) != signature(b) and (found := grade(a, b)):
            worst = max(worst, found)
            lefts.append(a)
            rights.append(b)
    return Difference(worst, lefts + left[len(right) :], rights + right[len(left) :])


def as_multisets(left: list[Any], right: list[Any]) -> Difference:
    """Compare whatever the order."""
    left, right = _cancel(left, right, signature)
    left, right = _cancel(left, right, outline)
    if not left and not right:
        return Difference(Grade.IDENTICAL, [], [])
    worst, lefts, rights = _pair_up(left, right)
    if lefts or rights:
        return Difference(Grade.DIFFERENT, lefts, rights)
    return Difference(worst, left, right) if worst else Difference(worst, [], [])


def _cancel(
    left: list[Any], right: list[Any], key: Callable[[Any], Hashable]
) -> tuple[list[Any], list[Any]]:
    mine, theirs = list(map(key, left)), list(map(key, right))
    if mine == theirs:
        return [], []
    return _without(left, mine, Counter(theirs)), _without(right, theirs, Counter(mine))


def _without(records: list[Any], keys: list[Hashable], spare: Counter[Hashable]) -> list[Any]:
    kept = []
    for record, key in zip(records, keys, strict=True):
        if count := spare.get(key):
            spare[key] = count - 1
        else:
            kept.append(record)
    return kept


def _pair_up(left: list[Any], right: list[Any]) -> tuple[Grade, list[Any], list[Any]]:
    """Pair records that differ by rounding. Gives the worst pair's grade and the unpaired."""
    sides = (left, right)
    by_shape: defaultdict[Any, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    for side, records in enumerate(sides):
        for index, (shape, floats) in enumerate(map(outline, records)):
            by_shape[shape][side].append(([float(f"{x:.6g}") for x in floats], floats, index))
    unpaired = [dict.fromkeys(range(len(records))) for records in sides]
    worst = Grade.IDENTICAL
    for mine, theirs in by_shape.values():
        for (_, a, i), (_, b, j) in zip(sorted(mine), sorted(theirs), strict=False):
            if all(map(is_close, a, b)):
                del unpaired[0][i], unpaired[1][j]
                worst = Grade.ROUNDING
    # Sorting misses a few pairs: floats astride a rounding edge, and objects with their own ==.
    if len(unpaired[0]) * len(unpaired[1]) <= _MAX_PAIRS_TRIED:
        outlines = {j: outline(right[j]) for j in unpaired[1]}
        for i in list(unpaired[0]):
            drawn = outline(left[i])
            custom = any(map(_is_custom, drawn.shape))
            for j in unpaired[1]:
                close = _close(drawn, outlines[j])
                if close or (custom and _equal_by_own_rule(left[i], right[j])):
                    worst = max(worst, Grade.ROUNDING if close else Grade.IDENTICAL)
                    del unpaired[0][i], unpaired[1][j]
                    break
    return worst, [left[i] for i in unpaired[0]], [right[j] for j in unpaired[1]]


def _is_custom(token: Hashable) -> bool:
    return isinstance(token, type) and isinstance(token.__eq__, types.FunctionType)


def unordered(value: Any) -> Hashable:
    """Equal for values that differ only in the order of the items in their lists."""
    if isinstance(value, list | tuple):
        return frozenset(Counter(map(unordered, value)).items())
    if isinstance(value, Mapping):
        return frozenset((outline(name), unordered(part)) for name, part in value.items())
    return "".join(sorted(value)) if isinstance(value, str) else outline(value)
