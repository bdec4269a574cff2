"""Keys: which ones are the same, and a hash that every process agrees on."""

from __future__ import annotations

import copy
import dataclasses
import datetime
import decimal
import enum
import numbers
import pathlib
import sys
import uuid
from collections import defaultdict
from collections.abc import Mapping, Set
from itertools import count, islice
from operator import is_, itemgetter
from types import FunctionType
from typing import Any, Final
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from workbench.core.errors import UsageError
from workbench.core.instants import instant, instants
from workbench.core.missing import is_missing

NAN: Final = float("nan")
"""The one NaN that stands for all: a dict finds it again because it is the same object."""

_SIGN = 1 << 63
_EPOCH = datetime.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.UTC)
_NONE_HASH, _NAN_HASH = 0x6E6F6E65, 0x6E616E
_PLAIN = {str, int, bool, bytes, type(None), datetime.date, datetime.timedelta}
_CAN_BE_NAN = (float, complex, decimal.Decimal, np.inexact, np.datetime64, np.timedelta64)
_BASES = (str, tuple, int, float, bytes, frozenset)
_INSTEAD = {
    list: "tuple(...)",
    set: "frozenset(...)",
    dict: "its fields, as in group_by('a', 'b'), or tuple(sorted(d.items()))",
    bytearray: "bytes(...)",
    np.ndarray: "tuple(array.tolist())",
}


def refusal(key: object) -> UsageError:
    instead = next((text for kind, text in _INSTEAD.items() if isinstance(key, kind)), None)
    return UsageError(
        f"a {type(key).__name__} cannot be a key, since equal ones might not meet. Use "
        + (instead or "text, numbers, dates, or a tuple or frozen dataclass of those")
        + "."
    )


def canonical(key: Any) -> Any:
    """`key` in a form that a dict tells apart rightly; the same object if it is so already.

    Each NaN in it becomes `NAN`, and each zoned time an instant.
    """
    if type(key) in _PLAIN:
        return key
    if isinstance(key, datetime.datetime):
        return instant(key)
    if isinstance(key, _CAN_BE_NAN):
        return NAN if key != key else key
    if isinstance(key, tuple | frozenset):
        parts = [canonical(part) for part in key]
        if any(new is not old for new, old in zip(parts, key, strict=True)):
            return key._make(parts) if hasattr(key, "_make") else type(key)(parts)
    elif _is_plain_dataclass(key):
        return _canonical_dataclass(key)
    return key


def _canonical_dataclass(key: Any) -> Any:
    result = key
    for field in dataclasses.fields(key):
        old = getattr(key, field.name)
        if field.compare and (new := canonical(old)) is not old:
            result = copy.copy(key) if result is key else result
            object.__setattr__(result, field.name, new)
    if result is not key and result != copy.copy(result):  # from Python 3.13, no NaN is itself
        raise UsageError("a dataclass that holds NaN cannot be a key. Use None for it, or a tuple.")
    return result


def canonical_all(keys: list[Any]) -> list[Any]:
    """`canonical` of each key; the same list if that changes none."""
    kinds = set(map(type, keys))
    if kinds <= _PLAIN:
        return keys
    if kinds <= _PLAIN | {float}:
        return [NAN if key != key else key for key in keys] if _any_nan(keys) else keys
    if kinds == {datetime.datetime}:
        return instants(keys)
    parts = _transposed(keys) if kinds == {tuple} else None
    if parts is not None and all(canonical_all(part) is part for part in parts):
        return keys
    changed = list(map(canonical, keys))
    return keys if all(map(is_, changed, keys)) else changed


class KeyIndex:
    """Numbers keys from 0 in the order met. Raises TypeError for an unhashable one."""

    def __init__(self) -> None:
        self._codes: defaultdict[Any, int] = defaultdict(count().__next__)
        self._as_met: dict[int, Any] | None = None
        """The keys that `canonical` changed, by number. Few do, so it starts at the first."""

    def __len__(self) -> int:
        return len(self._codes)

    def codes(self, keys: list[Any]) -> list[int]:
        known = len(self._codes)
        if self._as_met is None:
            codes = list(map(self._codes.__getitem__, keys))
            new = list(islice(reversed(self._codes), len(self._codes) - known))
            if canonical_all(new) is new:
                return codes
            for _ in new:
                self._codes.popitem()
            self._codes.default_factory, self._as_met = count(known).__next__, {}
        changed = canonical_all(keys)
        codes = list(map(self._codes.__getitem__, changed))
        if changed is not keys:
            for code, key, same in zip(codes, keys, changed, strict=True):
                if code == known:
                    known += 1
                    if same is not key:
                        self._as_met[code] = key
        return codes

    def keys(self) -> list[Any]:
        """Each key as it was first met."""
        keys = list(self._codes)
        for code, key in (self._as_met or {}).items():
            keys[code] = key
        return keys


def _any_nan(keys: list[Any]) -> bool:
    return bool([key for key in keys if key != key])


def _transposed(keys: list[Any]) -> list[list[Any]] | None:
    widths = set(map(len, keys))
    if len(widths) != 1 or widths == {0}:
        return None
    return [list(map(itemgetter(position), keys)) for position in range(widths.pop())]


def has_missing_part(key: Any) -> bool:
    if isinstance(key, tuple):
        return any(map(has_missing_part, key))
    if type(key) not in _PLAIN and _is_plain_dataclass(key):
        return has_missing_part(_compared(key))
    return is_missing(key)


def frozen(value: Any) -> Any:
    """A key that is equal for equal records, even ones made of dicts, lists and sets."""
    if type(value) in _PLAIN or type(value) is datetime.datetime:
        return value
    if isinstance(value, tuple):
        return tuple(map(frozen, value))
    if isinstance(value, list):
        return (Container.LIST, *map(frozen, value))
    if isinstance(value, Mapping):
        return _frozen_mapping(value)
    if isinstance(value, Set):
        return frozenset(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return (type(value).__qualname__, Container.DATACLASS, *map(frozen, _compared(value)))
    return value


def _frozen_mapping(value: Mapping[Any, Any]) -> tuple[Any, ...]:
    names = {name if isinstance(name, str) else str(key_hash(name)): name for name in value}
    if len(names) < len(value):  # names such as 1 and "1" tie, so no order is the same for all
        return Container.DICT, frozenset((name, frozen(part)) for name, part in value.items())
    ordered = tuple([names[text] for text in sorted(names)])
    return (Container.DICT, ordered, *[frozen(value[name]) for name in ordered])


class Container(enum.Enum):
    """Marks a frozen record's kind, so that a list differs from the tuple with its items."""

    LIST, DICT, DATACLASS = 1, 2, 3


def _compared(key: Any) -> tuple[Any, ...]:
    return tuple(getattr(key, field.name) for field in dataclasses.fields(key) if field.compare)


def key_hash(key: Any) -> int:
    """A hash that equal keys share in every process. Raises for a key that has none."""
    if type(key) not in _BASES and isinstance(key, _BASES) and _has_own_equality(key):
        raise refusal(key)
    if isinstance(key, str):
        return crc32(key.encode("utf-8", "surrogatepass"))
    if key is None:
        return _NONE_HASH
    if isinstance(key, np.datetime64 | np.timedelta64):
        if key != key:
            return _NAN_HASH
        return key_hash(key.astype(f"{key.dtype.kind}8[us]").item())
    if isinstance(key, numbers.Number | np.bool_):
        # Python's hash of a number depends on its value alone.
        return _NAN_HASH if key != key else hash(key)
    if isinstance(key, tuple):
        return int((joint_hash(list(map(key_hash, key))) ^ _SIGN) - _SIGN)
    if isinstance(key, bytes):
        return crc32(key)
    if isinstance(key, frozenset):
        return hash(tuple(sorted(map(key_hash, key))))
    return _object_hash(key)


def joint_hash(parts: list[Any]) -> Any:
    """A tuple's hash, unsigned, from those of its parts: ints, or uint64 arrays for many tuples."""
    joint: Any = len(parts)
    for part in parts:
        joint = ((joint ^ (joint >> 29) ^ part) * 0x9E3779B97F4A7C15) & 0xFFFFFFFFFFFFFFFF
    return joint


def _object_hash(key: Any) -> int:
    pandas = sys.modules.get("pandas")
    if pandas and (key is pandas.NaT or key is pandas.NA):
        return _NONE_HASH
    if isinstance(key, datetime.datetime):
        return _moment_hash(key)
    if isinstance(key, datetime.date):
        return hash(((key - _EPOCH.date()).days, 0, 0))  # numpy's dates equal both kinds
    if isinstance(key, datetime.timedelta):
        return hash((key.days, key.seconds, key.microseconds))
    if isinstance(key, datetime.time):
        return key_hash(datetime.datetime.combine(_EPOCH, key))
    if isinstance(key, enum.Enum):
        return key_hash(key.name or key.value)
    if isinstance(key, uuid.UUID):
        return hash(key.int)
    if isinstance(key, pathlib.PurePath):
        return key_hash(str(key).lower())
    if isinstance(key, type):
        return key_hash(key.__name__)
    if isinstance(key, range):
        return hash((len(key), *key[:2]))
    if type(key).__module__ == "ipaddress" or (pandas and isinstance(key, pandas.Period)):
        return key_hash(str(key))
    if pandas and isinstance(key, pandas.Interval):
        return key_hash((key.left, key.right))
    if _is_plain_dataclass(key):
        return key_hash(_compared(key))
    raise refusal(key)


def _moment_hash(key: datetime.datetime) -> int:
    since = key - (_EPOCH if key.utcoffset() is None else _UTC_EPOCH)
    return hash((since.days, since.seconds, since.microseconds))


def _has_own_equality(key: Any) -> bool:
    """Whether its class says in Python what it equals, which no hash of ours can follow."""
    return isinstance(type(key).__eq__, FunctionType)


def _is_plain_dataclass(key: Any) -> bool:
    """Whether it is hashable, and has the `__eq__` that `dataclass` writes."""
    kind = type(key)
    if not hasattr(kind, "__dataclass_fields__") or kind.__hash__ is None:
        return False
    code = getattr(kind.__eq__, "__code__", None)
    return code is not None and code.co_qualname.startswith("__create_fn__")


def key_hashes(keys: list[Any]) -> NDArray[np.int64]:
    """`key_hash` of each key."""
    return np.fromiter(_hashes(keys), np.int64, len(keys))


def _hashes(keys: list[Any]) -> Any:
    kinds = set(map(type, keys))
    if kinds == {str}:
        try:
            return list(map(crc32, map(str.encode, keys)))
        except UnicodeEncodeError:
            pass
    elif kinds == {int}:
        return map(hash, keys)
    elif kinds == {datetime.datetime}:
        return map(_moment_hash, keys)
    elif kinds == {tuple} and (parts := _transposed(keys)):
        return (
            joint_hash([key_hashes(part).view(np.uint64) for part in parts]).view(np.int64).tolist()
        )
    return map(key_hash, keys)


def scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser, so that 0, 8, 16 do not all land on one of 8 reducers."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values ^ (values >> np.uint64(31))
