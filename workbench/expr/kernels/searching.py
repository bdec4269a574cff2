"""Finding a literal or a pattern in many texts at once."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from workbench.batch import Batch
from workbench.batch.compaction import WORTHWHILE, compact, is_worthwhile
from workbench.batch.layouts import Mask
from workbench.expr.kernels.operands import constants, is_arrow
from workbench.expr.operations import Method, Operation

_FORMS = {"search": "{}", "match": "^(?:{})", "fullmatch": r"^(?:{})\z"}
_OPERANDS = {**dict.fromkeys((*_FORMS, "findall", "split"), 2), "sub": 3}
"""How many each function of `re` takes without its options."""
_SAMPLE = 256
_RUN = re.compile(r"(?:\\[wdS]|\[[^\[\]]+\])\+")
_PORTABLE = re.compile(
    r"""(?:[\w /:,;=&%#@!'"<>~.*+?|^$)-]|\((?:\?:|(?!\?))|\{\d+(?:,\d*)?\}|\\[^\w\s]|\\[dwsDWSb]"""
    r"""|\[\^?(?:[\w /,;:=&%#@!'"<>.*+?|$()]|(?<=\w)-(?=\w)|-(?=\])|\\[dws]|\\[^\w\s])+\])*""",
    re.ASCII,
)
"""The syntax that means the same to Python and to Arrow's RE2, for ASCII text of one line."""
_TOKEN = re.compile(r"\\.|\[(?:\\.|[^]\\])+\]|\(\??")
_REPEATED_GROUP = re.compile(r"\)[*+{]")
"""If it may be empty, the two differ on how far it reaches."""


def containing(data: Any, ends: Any, part: str) -> Mask:
    """Which texts hold `part`. They lie in the UTF-8 `data`, each up to its offset in `ends`."""
    codes, wanted = np.frombuffer(data, np.uint8, int(ends[-1])), part.encode()
    if not wanted:
        return np.ones(len(ends), np.bool_)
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
        return operation.name if operation.name in _FORMS and not operation.keywords else None
    return next((name for name in _FORMS if operation is getattr(re, name)), None)


def compiled(operation: Operation, operands: Sequence[Batch]) -> Callable[..., Any] | None:
    """For `re.search(pattern, text)` and the like, the pattern's method, which is quicker."""
    name, given = getattr(operation, "__name__", ""), constants(operands[:1])
    if _OPERANDS.get(name) != len(operands) or operation is not getattr(re, name) or not given:
        return None
    try:
        return getattr(re.compile(*given), name)  # type: ignore[no-any-return]
    except (TypeError, re.error):
        return None


class _Portable(NamedTuple):
    written: str
    """The pattern for RE2."""
    pattern: re.Pattern[str]
    texts: Any
    odd: Mask
    """The few texts in which RE2 may not find what Python does."""

    def mended(self, found: Any, by_python: Callable[[str], Any]) -> Any:
        from workbench.expr.kernels.characters import mended

        return mended(found, self.texts, self.odd, by_python)


def _for_re2(operation: Operation, given: Batch, texts: Batch, *flags: Batch) -> _Portable | None:
    if not (settings := constants([given, *flags])) or not is_arrow(texts):
        return None
    from workbench.batch.arrow import decoded
    from workbench.expr.kernels.characters import odd_for_re2

    if 4 * len(getattr(texts.array, "dictionary", texts)) < len(texts):
        return None  # Python is asked about so few
    if isinstance(operation, Method) and [*map(type, settings)] != [re.Pattern]:
        return None
    pattern = re.compile(*settings)
    if pattern.flags & ~re.IGNORECASE != re.UNICODE or not _PORTABLE.fullmatch(pattern.pattern):
        return None
    if (array := decoded(texts.array)).type != "string":
        return None
    written = "(?i)" * bool(pattern.flags & re.I) + pattern.pattern
    odd = odd_for_re2(array, pattern)
    return None if odd is None else _Portable(written, pattern, array, odd)


def matching(operation: Operation, operands: Sequence[Batch]) -> Mask | None:
    """Whether a search finds a match in each text."""
    if not (portable := _for_re2(operation, *operands)):
        return None
    import pyarrow as pa
    import pyarrow.compute as pc

    from workbench.batch.arrow import unpack

    search = getattr(portable.pattern, name := str(search_of(operation)))
    with suppress(pa.ArrowInvalid):
        found = pc.match_substring_regex(portable.texts, _FORMS[name].format(portable.written))
        return unpack(portable.mended(found, lambda text: bool(search(text))))
    return None


def few_matching(operation: Operation, operands: Sequence[Batch]) -> Mask | None:
    """The only texts in which `findall` finds anything, if most have nothing."""
    if operation not in (re.findall, Method("findall")) or not is_worthwhile(len(operands[1])):
        return None
    search: Operation = re.search if operation is re.findall else Method("search")

    def among(count: int) -> Mask | None:
        pattern, texts, *flags = (one.slice(0, count) for one in operands)
        texts = compact(texts, WORTHWHILE)
        return matching(search, [pattern, texts, *flags]) if texts.missing() is None else None

    first = among(_SAMPLE)
    return among(len(operands[1])) if first is not None and first.mean() < 0.5 else None


def extracted(operation: Operation, operands: Sequence[Batch], group: int) -> Batch | None:
    """A group of the match in each text, and `None` where there is no match."""
    if not (portable := _for_re2(operation, *operands)):
        return None
    if _REPEATED_GROUP.search(portable.written) or not 0 <= group <= portable.pattern.groups:
        return None
    import pyarrow as pa
    import pyarrow.compute as pc

    from workbench.batch.arrow import from_arrow, scalar, unpack

    numbers = count(1)  # Arrow takes only groups that have names

    def named(token: re.Match[str]) -> str:
        return token[0] if token[0] != "(" else "(?P<it>" if next(numbers) == group else "(?:"

    pattern = _TOKEN.sub(named, portable.written)
    search = getattr(portable.pattern, name := str(search_of(operation)))
    whole = _FORMS[name].format(pattern if group else f"(?P<it>{pattern})")
    with suppress(pa.ArrowInvalid):
        (found,) = pc.extract_regex(portable.texts, whole).flatten()
        found = portable.mended(
            found, lambda text: (match := search(text)) and (match[group] or "")
        )
        # Arrow gives an empty text for a group that took no part, too.
        return None if unpack(pc.equal(found, scalar(""))).any() else from_arrow(found)
    return None


def substituted(operation: Operation, operands: Sequence[Batch]) -> Any:
    """`re.sub` with plain text for a replacement, as an array."""
    if operation not in (re.sub, Method("sub")) or len(operands) != 3:
        return None
    portable, new = _for_re2(operation, operands[0], operands[2]), operands[1].row(0)
    if not portable or not constants(operands[1:2]) or type(new) is not str or "\\" in new:
        return None
    import pyarrow as pa
    import pyarrow.compute as pc

    pattern = portable.written
    with suppress(pa.ArrowInvalid, re.error):
        unbounded = _TOKEN.sub(lambda token: "" if token[0] == r"\b" else token[0], pattern)
        may_be_empty = re.match(unbounded, "")  # RE2 skips some empty matches
        if not may_be_empty and not _REPEATED_GROUP.search(pattern):
            replaced = pc.replace_substring_regex(portable.texts, pattern, new)
            return portable.mended(replaced, partial(portable.pattern.sub, new))
    return None
