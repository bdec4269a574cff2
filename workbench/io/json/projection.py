"""Decoding only the wanted parts of JSON objects, into one batch for each part."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import repeat
from operator import iadd, is_not
from types import GenericAlias, NoneType
from typing import Any, NamedTuple

import msgspec
import numpy as np

from workbench.batch import Batch, Numbers, Values
from workbench.batch.gaps import Gapped, Sparse
from workbench.batch.layouts import Entries, Mask
from workbench.batch.lists import Lists
from workbench.core.json_values import ANY, FAILURES
from workbench.plan.nested_fields import EACH, NO_KEY, WantedParts, parts_of

_SCALAR = str | int | float | bool | None
_OPTIONAL: dict[str, Any] = {"default": msgspec.UNSET}


class _Shape(NamedTuple):
    """What is wanted of a value: some `keys` of an object, the `item`s of a list, or else all."""

    kind: type | None
    """The type that the decoder insists on, which spares a look at each value."""
    keys: tuple[tuple[str, _Shape], ...] | None = None
    item: _Shape | None = None


def projected(lines: bytes, first: bytes, fields: frozenset[str]) -> Batch | None:
    """The named fields, if each line is an object. It is quickest if all are like the `first`."""
    parts: WantedParts = {name: parts_of(fields).get(name, {}) for name in sorted(fields)}
    with suppress(*FAILURES):
        if isinstance(example := ANY.decode(first), dict):
            for shape in dict.fromkeys(_shape({NO_KEY: {}, **parts}, one) for one in (example, {})):
                with suppress(*FAILURES):
                    return _batch(_decoder(shape).decode_lines(lines), shape)
    return None


def _shape(parts: WantedParts, example: Any) -> _Shape:
    kind: type | None = type(example)
    if kind is list and EACH not in parts:  # as for `'new' in tags`, which might have been a dict
        return _Shape(None)
    if not parts:  # told to expect a float, the decoder would convert an int
        return _Shape(kind if kind in (str, int, bool) else None)
    if EACH in parts:
        item = _shape(parts[EACH], example[0] if kind is list and example else None)
        return _Shape(list if kind is list else None, item=item)
    known = example if kind is dict else {}
    keys = ((str(key), _shape(parts[key], known.get(key))) for key in parts if key is not NO_KEY)
    return _Shape(dict if kind is dict else None, tuple(keys))


@lru_cache(maxsize=64)
def _decoder(shape: _Shape) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_type(shape))


def _type(shape: _Shape) -> Any:
    if shape.item:
        own: Any = GenericAlias(list, _type(shape.item))
        return own if shape.kind else dict | own | _SCALAR
    if shape.keys is None:
        return shape.kind or Any
    slots = [
        (f"f{index}", _type(inner), msgspec.field(name=key, **({} if inner.kind else _OPTIONAL)))
        for index, (key, inner) in enumerate(shape.keys)
    ]
    own = msgspec.defstruct("Object", slots, kw_only=True, gc=False)
    return own if shape.kind else own | list | _SCALAR


def _batch(values: list[Any], shape: _Shape, kinds: set[type] | None = None) -> Batch:
    """`kinds` are the types of the values, where they are known."""
    kinds = {shape.kind} if shape.kind else kinds or set(map(type, values))
    if not shape.item and shape.keys is None:
        column = Values(values, kinds.pop() if len(kinds) == 1 else None)
        return Numbers(np.asarray(column.numbers())) if column.kind is float else column
    wanted = list if shape.item else msgspec.Struct
    if not shape.kind and not all(issubclass(one, wanted | NoneType) for one in kinds):
        return Values(msgspec.to_builtins(values))
    if NoneType in kinds:
        mask, present = _other_than(None, values)
        return Gapped(_batch(present, shape, kinds - {NoneType}), mask)
    if shape.item:
        sizes = np.fromiter(map(len, values), np.intp, len(values))
        return Lists.of_sizes(_batch(reduce(iadd, values, []), shape.item), sizes)
    columns = {
        key: _column(_slot_reader(index)(values), inner)
        for index, (key, inner) in enumerate(shape.keys or ())
    }
    return Sparse.of(columns, len(values))


def _column(values: list[Any], shape: _Shape) -> Batch | Entries:
    if shape.kind or not values:
        return _batch(values, shape)
    if values[0] is msgspec.UNSET and values.count(msgspec.UNSET) == len(values):
        return Entries(np.zeros(len(values), np.bool_), Values([]))
    if type(values[0]) is float and (floats := _floats(values)):
        return floats
    if msgspec.UnsetType not in (kinds := set(map(type, values))):
        return _batch(values, shape, kinds)
    mask, present = _other_than(msgspec.UNSET, values)
    return Entries(mask, _batch(present, shape, kinds - {msgspec.UnsetType}))


def _floats(values: list[Any]) -> Batch | None:
    """As an array, if all are floats. MessagePack checks and packs thrice as fast as `numbers`."""
    header = 1 if len(values) < 16 else 3 if len(values) < 1 << 16 else 5
    try:
        packed = msgspec.msgpack.encode(values)
    except (OverflowError, TypeError):  # a huge int, or a record that lacks the key
        return None
    if len(packed) != header + 9 * len(values):
        return None
    cells = np.frombuffer(packed, [("mark", "u1"), ("value", ">f8")], offset=header)
    return Numbers(cells["value"].astype(np.float64)) if (cells["mark"] == 0xCB).all() else None


def _other_than(mark: Any, values: list[Any]) -> tuple[Mask, list[Any]]:
    mask = np.frombuffer(bytes(map(is_not, values, repeat(mark))), np.bool_)
    return mask, Values(values).keep(mask).rows()


@lru_cache
def _slot_reader(index: int) -> Callable[[list[Any]], list[Any]]:
    # Compiled attribute access is twice as fast as attrgetter.
    reader: Callable[[list[Any]], list[Any]] = eval(f"lambda all: [one.f{index} for one in all]")
    return reader
