"""Finding a literal or a pattern in many texts at once."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from workbench.batch import Batch
from workbench.batch.layouts import Mask
from workbench.expr.kernels.operands import constants, is_arrow
from workbench.expr.operations import Method, Operation

_FORMS = {"search": "{}", "match": "^(?:{})", "fullmatch": r"^(?:{})\z"}
_RUN = re.compile(r"(?:\\[wdS]|\[[^\[\]]+\])\+")
_PORTABLE = re.compile(
    r"""(?:[\w /:,;=&%#@!'"<>~.*+?|^$)-]|\((?:\?:|(?!\?))|\{\d+(?:,\d*)?\}|\\[^\w\s]|\\[dwDWb]"""
    r"""|\[\^?(?:[\w /,;=%#@!.+?]|(?<=\w)-(?=\w)|\\[dw])+\])*""",
    re.ASCII,
)
"""The syntax that means the same to Python and to Arrow's RE2, for ASCII text of one line."""


def containing(data: Any, ends: Any, part: str) -> Mask | None:
    """Which texts hold `part`. They lie in the UTF-8 `data`, each up to its offset in `ends`."""
    codes, wanted = np.frombuffer(data, np.uint8, int(ends[-1])), part.encode()
    if not wanted:
        return None
    counts = np.bincount(codes[:4096], minlength=256)
    rarest, *others = sorted(range(len(wanted)), key=lambda place: counts[wanted[place]])
    starts = np.flatnonzero(
        codes[rarest : max(0, len(codes) - len(wanted) + 1) + rarest] == wanted[rarest]
    )
    for place in others:
        starts = starts[codes[place:].take(starts) == wanted[place]]
    owners = np.searchsorted(ends, starts.astype(ends.dtype), side="right")
    found = np.zeros(len(ends), np.bool_)
    found[owners[starts + len(wanted) <= ends[owners]]] = True
    return found


@lru_cache(maxsize=64)
def spacing(given: str | re.Pattern[str]) -> Callable[[str], str] | None:
    """For a pattern such as `[a-z]+`: what leaves only its matches in a text, between spaces."""
    pattern = re.compile(given)
    if not _RUN.fullmatch(pattern.pattern) or pattern.flags & re.VERBOSE:
        return None
    if pattern.search("".join(filter(str.isspace, map(chr, range(0x3001))))):
        return None
    table = bytes(code if pattern.match(chr(code)) else 32 for code in range(256))

    def spaced(text: str) -> str:
        if text.isascii():
            return text.encode().translate(table).decode()
        return " ".join(pattern.findall(text))

    return spaced


def search_of(operation: Operation) -> str | None:
    """The name of `re.search`, `re.match` or `re.fullmatch`, or of that method of a pattern."""
    if isinstance(operation, Method):
        return operation.name if operation.name in _FORMS and not operation.options else None
    return next((name for name in _FORMS if operation is getattr(re, name)), None)


def matching(operation: Operation, operands: Sequence[Batch]) -> Mask | None:
    """Whether a search finds a match in each text."""
    settings = constants([operands[0], *operands[2:]])
    if not settings or len(operands) < 2 or not is_arrow(operands[1]):
        return None
    import pyarrow as pa
    import pyarrow.compute as pc

    from workbench.batch.arrow import unpack
    from workbench.batch.arrow.buffers import string_parts

    if isinstance(operation, Method) and [*map(type, settings)] != [re.Pattern]:
        return None
    pattern, array = re.compile(*settings), operands[1].array
    if (
        array.type != pa.string()
        or array.null_count
        or pattern.flags & ~re.IGNORECASE != re.UNICODE
    ):
        return None
    offsets, data = string_parts(array)
    codes = np.frombuffer(data, np.int8, int(offsets[-1]))
    if not _PORTABLE.fullmatch(pattern.pattern) or codes.min(initial=32) < 32:
        return None
    try:
        whole = _FORMS[str(search_of(operation))].format(pattern.pattern)
        return unpack(pc.match_substring_regex(array, "(?i)" * bool(pattern.flags & re.I) + whole))
    except pa.ArrowInvalid:
        return None
