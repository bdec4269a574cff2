"""Helpers for text that expressions can call by name."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from workbench.missing import is_missing

_ASCII_WORD = re.compile(r"[a-z0-9]+(?:'[a-z0-9]+)*")
_ASCII_SEPARATORS = bytes(
    ord(c.lower()) if c.isalnum() or c == "'" else 32 for c in map(chr, range(256))
)
_NUMBER = re.compile(r"(?:\d{1,3}(?:,\d{3})+|\d+)(\.\d*)?([eE][-+]?\d+)?|(\.\d+)([eE][-+]?\d+)?")


@cache
def _find_words() -> Callable[[str], list[str]]:
    import regex  # `re` splits words at combining marks, which Devanagari and Thai are full of

    letters = r"[\p{L}\p{M}\p{N}]+"
    return regex.compile(rf"{letters}(?:['\u200c\u200d]{letters})*").findall


def words(text: str | None) -> list[str]:
    """The words of a text in lower case, in any script. Inner apostrophes stay, as `'`.

    >>> words("Don’t call me—Ishmael, Ahab!")
    ["don't", 'call', 'me', 'ishmael', 'ahab']
    """
    if not isinstance(text, str):
        if is_missing(text):
            return []
        raise TypeError(f"words needs text, not {type(text).__name__}")
    if not text.isascii():
        # Most English that is not ASCII has only these, and the table is quicker than a pattern.
        text = (
            text.replace("’", "'")
            .replace("—", " ")
            .replace("“", " ")
            .replace("”", " ")
            .replace("‘", " ")
        )
        if not text.isascii():
            return _find_words()(unicodedata.normalize("NFC", text.lower()))
    spaced = text.encode().translate(_ASCII_SEPARATORS).decode()
    if "'" in spaced and ("' " in (padded := f" {spaced} ") or " '" in padded or "''" in padded):
        return _ASCII_WORD.findall(spaced)
    return spaced.split()


def number(text: str | float | None) -> int | float | None:
    """The number in text as people write it. Blank text is missing.

    >>> number("$1,234.50 "), number("(12)"), number("5%"), number("")
    (1234.5, -12, 0.05, None)
    """
    if not isinstance(text, str):
        return None if is_missing(text) else text
    bare = "".join(c for c in text if not c.isspace() and unicodedata.category(c) != "Sc")
    if not bare:
        return None
    if bare[0] + bare[-1] == "()":
        bare = "-" + bare[1:-1]
    sign = -1 if bare[0] in "-−" else 1
    digits = (bare[1:] if bare[0] in "+-−" else bare).removesuffix("%")
    match = _NUMBER.fullmatch(digits)
    if not match or digits.startswith("0,"):
        raise ValueError(f"{text!r} is not a number written like -1,234.50")
    digits = digits.replace(",", "")
    value = sign * (float(digits) if any(match.groups()) else int(digits))
    return value / 100 if bare.endswith("%") else value
