"""Helpers for text that expressions can call by name."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from workbench.core.missing import is_missing

_OUTER_APOSTROPHE = re.compile(r"'(?:(?![a-z0-9])|(?<![a-z0-9]'))")
_ASCII_SEPARATORS = bytes(
    ord(c.lower()) if c.isalnum() or c == "'" else 32 for c in map(chr, range(256))
)
_SWAPPED_MARKS = str.maketrans(".,", ",.")
_INNER_SPACE = re.compile(r"(?<=\d)\s+(?=\d)")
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
    if isinstance(text, str):
        return spaced(text).split()
    if is_missing(text):
        return []
    raise TypeError(f"words needs text, not {type(text).__name__}")


def spaced(text: str) -> str:
    """The words of a text, with only spaces between them."""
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
            return " ".join(_find_words()(unicodedata.normalize("NFC", text.lower())))
    plain = text.encode().translate(_ASCII_SEPARATORS).decode()
    return _OUTER_APOSTROPHE.sub(" ", plain) if "'" in plain else plain


def number(text: str | float | None, decimal: str = ".") -> int | float | None:
    """The number in text as people write it. Blank text is missing.

    >>> number("$1,234.50 "), number("(12)"), number("5%"), number("")
    (1234.5, -12, 0.05, None)
    >>> number("12.400 €", decimal=","), number("1.234,50", decimal=",")
    (12400, 1234.5)
    """
    if decimal not in (".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    if not isinstance(text, str):
        return None if is_missing(text) else text
    pointed = text if decimal == "." else text.translate(_SWAPPED_MARKS)
    unsigned = "".join(" " if unicodedata.category(c) == "Sc" else c for c in pointed)
    # Spaces between digits may only set off thousands, and never beside commas.
    bare = "".join(_INNER_SPACE.sub(";" if "," in pointed else ",", unsigned).split())
    if not bare:
        return None
    if bare[0] + bare[-1] == "()":
        bare = "-" + bare[1:-1]
    sign = -1 if bare[0] in "-−" else 1
    digits = (bare[1:] if bare[0] in "+-−" else bare).removesuffix("%")
    match = _NUMBER.fullmatch(digits)
    if not match or digits.startswith("0,"):
        example = "-1,234.50" if decimal == "." else "-1.234,50"
        raise ValueError(f"{text!r} is not a number written like {example}")
    digits = digits.replace(",", "")
    value = sign * (float(digits) if any(match.groups()) else int(digits))
    return value / 100 if bare.endswith("%") else value
