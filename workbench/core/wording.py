"""Values and counts in words that are the same on every machine."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_BREAK = re.compile(r"\n\s*")
_MAX_DEPTH = 4


def clip(text: str, width: int) -> str:
    """`text` in at most `width` characters.

    >>> clip("Call me Ishmael", 8)
    'Call me…'
    """
    return text if len(text) <= width else text[: width - 1] + "…"


def show(value: Any, width: int = 80) -> str:
    """A short repr without addresses, the order of sets, or the last digits of a float.

    >>> show({"sum": 0.1 + 0.2, "seen": {"b", "a"}})
    "{'sum': 0.3, 'seen': {'a', 'b'}}"
    """
    return clip(_spell(value, width, _MAX_DEPTH), width)


def steady_repr(value: Any) -> str:
    """A repr without memory addresses."""
    return _ADDRESS.sub("", repr(value))


def _spell(value: Any, width: int, depth: int) -> str:
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, str | bytes):
        return repr(value[:width])
    if isinstance(value, float):
        return repr(round(value, 2) if abs(value) >= 1e4 else float(f"{value:.6g}"))
    if isinstance(value, int) and value.bit_length() > 4096:
        return f"<a whole number of {value.bit_length():,} bits>"
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    if not isinstance(value, Mapping | list | tuple | set | frozenset) or not value:
        return _BREAK.sub(" ", steady_repr(value))
    if depth == 0:
        return "…"

    def inner(part: Any) -> str:
        return _spell(part, width, depth - 1)

    if isinstance(value, Mapping):
        return f"{{{_joined((f'{inner(k)}: {inner(v)}' for k, v in value.items()), width)}}}"
    if isinstance(value, set | frozenset):
        return f"{{{_joined(sorted(map(inner, value)), width)}}}"
    if isinstance(value, list):
        return f"[{_joined(map(inner, value), width)}]"
    if names := getattr(value, "_fields", None):
        parts = (f"{name}={inner(part)}" for name, part in zip(names, value, strict=True))
        return f"{type(value).__name__}({_joined(parts, width)})"
    return f"({_joined(map(inner, value), width)}{',' * (len(value) == 1)})"


def _joined(parts: Iterable[str], width: int) -> str:
    """Enough of `parts` to fill `width`."""
    text = ""
    for part in parts:
        text += f", {part}" if text else part
        if len(text) > width:
            break
    return text


def bare(value: Any, width: int = 80) -> str:
    """As `show`, without the quotes around text that is clear without them.

    >>> bare("whale"), bare(""), bare("None")
    ('whale', "''", "'None'")
    """
    if isinstance(value, str) and value.strip() and value != "None":
        head = value[: width + 1]
        return clip(head if head.isprintable() else repr(head)[1:-1], width)
    return show(value, width)


def counted(number: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "key"), counted(1200, "key")
    ('1 key', '1,200 keys')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    """A share that is rounded to neither none nor all.

    >>> percent(0.174), percent(0.0004), percent(0.999)
    ('17%', 'under 1%', 'over 99%')
    """
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def listed(values: Sequence[Any], most: int = 4) -> str:
    """The first few values as a phrase.

    >>> listed(["a", "b", "c"]), listed(range(9), most=2)
    ("'a', 'b' and 'c'", '0, 1 and 7 more')
    """
    parts = [show(value, 40) for value in islice(values, most)]
    if len(values) > most:
        parts.append(f"{len(values) - most:,} more")
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
