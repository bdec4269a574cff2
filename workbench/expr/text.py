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
        return _spaced(text).split()
    if each_words := getattr(type(text), "each_words", None):  # the engine's column of texts
        return each_words(text, _spaced)  # type: ignore[no-any-return]
    if is_missing(text):
        return []
    raise TypeError(f"words needs text, not {type(text).__name__}")


def _spaced(text: str) -> str:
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
    spaced = text.encode().translate(_ASCII_SEPARATORS).decode()
    return _OUTER_APOSTROPHE.sub(" ", spaced) if "'" in spaced else spaced


def number(text: str | float | None) -> int | float | None:
    """The number in text as people write it. Blank text is missing.

    >>> number("$1,234.50 "), number("(12)"), number("5%"), number("")
    (1234.5, -12, 0.05, None)
    """
    if not isinstance(text, str):
        return None if is_missing(text) else text
    spaced = "".join(" " if unicodedata.category(c) == "Sc" else c for c in text)
    # Spaces between digits may only set off thousands, and never beside commas.
    bare = "".join(_INNER_SPACE.sub(";" if "," in text else ",", spaced).split())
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
