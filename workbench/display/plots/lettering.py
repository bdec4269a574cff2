"""Fonts for users' text, which may be in any script."""

from __future__ import annotations

import unicodedata
from functools import cache, lru_cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from workbench.core.wording import bare

DEFAULT = "DejaVu Sans"


@cache
def _installed() -> list[tuple[str, str]]:
    """The file of each upright family, the likeliest to suit first."""
    files = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight in (400, "normal", "regular")
        if not any(word in font.name for word in ("Last Resort", "Color", "STIX", "cm"))
    }
    return sorted(files.items(), key=lambda f: (f[0] != DEFAULT, "Sans" not in f[0], f[0]))


@cache
def _characters(file: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(file).get_charmap())
    except (OSError, RuntimeError):  # matplotlib's list of fonts outlives the files
        return frozenset()


@lru_cache(maxsize=4096)
def _family(character: str) -> str | None:
    script = unicodedata.name(character, "?").split()[0].title()
    script = "CJK" if script in ("Cjk", "Hiragana", "Katakana", "Hangul") else script
    default, *others = _installed()
    fonts = [default, *sorted(others, key=lambda font: script not in font[0])]
    return next((name for name, file in fonts if ord(character) in _characters(file)), None)


def lettering(text: str) -> tuple[str, list[str]]:
    """`text` and the families that draw it. A character that no font has becomes its escape."""
    if text.isascii():
        return text, [DEFAULT]
    families = {c: DEFAULT if c.isascii() else _family(c) for c in text}
    drawable = "".join(c if families[c] else ascii(c)[1:-1] for c in text)
    return drawable, list(dict.fromkeys([DEFAULT, *filter(None, families.values())]))


def key_name(key: object, width: int = 20) -> str:
    """A key in about the room of `width` letters. Both ends stay, since long keys share a start.

    >>> key_name("https://example.org/products/17", 16)
    'https:/…ucts/17'
    """
    text = bare(key, 2000)
    room = [_room(character) for character in text]
    if sum(room) <= width:
        return text
    keep = max(2, int(width * len(room) / sum(room)) - 1)
    return f"{text[: keep - keep // 2]}…{text[-(keep // 2) :]}"


def _room(character: str) -> float:
    if not character.isascii() and _family(character) is None:
        return len(ascii(character)) - 2
    if unicodedata.east_asian_width(character) in "WF" or character in "WMmw@%":
        return 1.7
    return 1.2 if character.isupper() else 1
