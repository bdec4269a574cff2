"""A block of JSON Lines decoded in one call, and only for the fields that are wanted."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from workbench.batch import Batch, Columns, Numbers, Values
from workbench.io.json.document import MAX_DEPTH, too_deep
from workbench.io.lines import Block
from workbench.io.source import Fields
from workbench.plan.nested_fields import WantedParts, parts_of

_DIGITS = bytes(code in b"0123456789" for code in range(256))
_NO_FIRST, _NO_LAST = b" \t\r\n,:]}", b" \t\r\n,:[{"
_OPENS, _CLOSES = (~np.isin(np.arange(256), list(marks)) for marks in (_NO_FIRST, _NO_LAST))
ANY = msgspec.json.Decoder()
_CHECKED = str, int
"""The types that the decoder checks at no cost. Told to expect a float, it would convert an int."""
FAILURES = (ValueError, msgspec.DecodeError, RecursionError)


def _near_limits(block: Block) -> bool:
    """Whether a line may break a limit, which must not depend on the fields that are decoded."""
    data, ends = block.data, block.ends
    if np.diff(ends, prepend=0).max() <= MAX_DEPTH:
        return False
    if b"\1" * 60 in data[::64].translate(_DIGITS):  # Python refuses integers of 4,300 digits
        return True
    openings = np.flatnonzero(np.frombuffer(data, np.uint8) | 0x20 == ord("{"))
    crowded = np.flatnonzero(np.diff(np.searchsorted(openings, ends), prepend=0) > MAX_DEPTH)
    return any(too_deep(data[ends[line - 1] if line else 0 : ends[line]]) for line in crowded)


def at_once(block: Block, fields: Fields) -> Batch | None:
    """The block's records, if it is one strictly valid value a line."""
    if not block.sound or _near_limits(block) or not _lines_stand_alone(block):
        return None
    batch = None if fields is None else _projected(block, fields)
    if batch is None:
        try:
            batch = Values(ANY.decode_lines(block.data))
        except FAILURES:
            return None
    return batch if len(batch) == len(block.ends) else None


class _Member(NamedTuple):
    """A wanted key of an object, as the first record of a block has it."""

    name: str
    kind: type | None
    """The type of its value, or `None` where the record lacks it."""
    members: tuple[_Member, ...] = ()
    """For an object of which only some keys are wanted, those."""


def _members(
    first: dict[str, Any], names: Collection[str], parts: WantedParts
) -> tuple[_Member, ...]:
    members = []
    for name, value in first.items():
        inner = parts.get(name)
        # An object that lacks a wanted key stays whole, so that a message can offer its keys.
        if inner and isinstance(value, dict) and inner.keys() <= value.keys():
            members.append(_Member(name, dict, _members(value, inner, inner)))
        elif name in names:
            members.append(_Member(name, type(value)))
    return (*members, *(_Member(name, None) for name in sorted(names) if name not in first))


def _projected(block: Block, fields: frozenset[str]) -> Batch | None:
    """The named fields as columns, if every record has just those that the first one has."""
    try:
        first = ANY.decode(block.data[: block.ends[0]])
    except FAILURES:
        return None
    if not isinstance(first, dict):
        return None
    shapes = (_members(first, fields, parts) for parts in (parts_of(fields), {}))
    for members in dict.fromkeys(shapes):
        for typed in (True, False):
            with suppress(*FAILURES):
                return _columns(_decoder(members, typed).decode_lines(block.data), members, typed)
    return None


def _columns(records: list[Any], members: tuple[_Member, ...], typed: bool) -> Columns:
    columns: dict[str, Batch] = {}
    for index, (name, kind, inner) in enumerate(members):
        if kind is None:
            continue
        values = _slot_reader(index)(records)
        if inner:
            columns[name] = _columns(values, inner, typed)
        else:
            floats = _floats(values) if kind is float else None
            columns[name] = floats or Values(values, kind if typed and kind in _CHECKED else None)
    return Columns(columns, len(records))


def _lines_stand_alone(block: Block) -> bool:
    """Whether no line is blank and no value spans two, so that equal counts mean one on each."""
    codes, ends = np.frombuffer(block.data, np.uint8), block.ends
    starts = np.concatenate(([0], ends[:-1]))
    lasts = ends - 2 - (codes.take(ends - 2, mode="clip") == ord("\r"))
    if _OPENS[codes[starts]].all() and _CLOSES[codes[lasts]].all():
        return True
    bare = (line.strip() for line in block.data.splitlines())
    return all(line and line[0] not in _NO_FIRST and line[-1] not in _NO_LAST for line in bare)


def _floats(values: list[Any]) -> Batch | None:
    """Decoded values as an array, if all are floats. MessagePack checks and packs in one pass."""
    header = 1 if len(values) < 16 else 3 if len(values) < 1 << 16 else 5
    try:
        packed = msgspec.msgpack.encode(values)
    except OverflowError:
        return None
    if len(packed) != header + 9 * len(values):
        return None
    cells = np.frombuffer(packed, [("mark", "u1"), ("value", ">f8")], offset=header)
    return Numbers(cells["value"].astype(np.float64)) if (cells["mark"] == 0xCB).all() else None


@lru_cache
def _slot_reader(index: int) -> Callable[[list[Any]], list[Any]]:
    # Compiled attribute access is twice as fast as attrgetter.
    reader: Callable[[list[Any]], list[Any]] = eval(f"lambda all: [one.f{index} for one in all]")
    return reader


class _Absent:
    """No JSON value has this type, so a record with such a field fails to decode."""


@lru_cache(maxsize=64)
def _decoder(members: tuple[_Member, ...], typed: bool) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_struct(members, typed))


def _struct(members: tuple[_Member, ...], typed: bool) -> Any:
    slots: list[Any] = []
    for index, (_, kind, inner) in enumerate(members):
        if kind is None:
            slots.append((f"f{index}", _Absent, None))
        elif inner:
            slots.append((f"f{index}", _struct(inner, typed)))
        else:
            slots.append((f"f{index}", kind if typed and kind in _CHECKED else Any))
    names = {f"f{index}": member.name for index, member in enumerate(members)}
    return msgspec.defstruct("Record", slots, rename=names, gc=False)
