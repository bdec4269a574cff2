"""The characters on which Arrow and Python disagree. Python gets the texts that have one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow.compute as pc

from workbench.batch.arrow import from_arrow, strings, to_arrow, unpack
from workbench.batch.arrow.buffers import joined_strings, string_parts
from workbench.batch.layouts import Mask

CASES = {"lower": pc.utf8_lower, "casefold": pc.utf8_lower, "upper": pc.utf8_upper}
_CONTROLS = r"\x00-\x08\x0a-\x1f"
_UNCHECKED = r"\x{20000}-\x{10ffff}"


def _checked() -> list[str]:
    return list(map(chr, chain(range(0x80, 0xD800), range(0xE000, 0x20000))))


def _class_of(characters: Iterable[str]) -> str:
    return "".join(rf"\x{{{ord(one):x}}}" for one in characters) + _UNCHECKED


@cache
def _odd_in_case(method: str) -> str:
    characters = _checked()
    by_arrow = CASES[method](joined_strings(characters)).to_pylist()
    pairs = zip(characters, by_arrow, strict=True)
    odd = (one for one, changed in pairs if changed != getattr(one, method)())
    return _class_of([*odd, "\N{GREEK CAPITAL LETTER SIGMA}"])  # which ends a word otherwise


@cache
def _digits_and_spaces() -> str:
    return _class_of(re.findall(r"[\d\s]", "".join(_checked())))


def in_case(method: str, texts: Any) -> Any:
    odd = unpack(pc.match_substring_regex(texts, f"[{_odd_in_case(method)}]"))
    return mended(CASES[method](texts), texts, odd, getattr(str, method))


def odd_for_re2(texts: Any, pattern: re.Pattern[str]) -> Mask | None:
    """The texts in which RE2 may not find what Python does, unless they are many."""
    offsets, data = string_parts(texts)
    codes, odd = np.frombuffer(data, np.int8, int(offsets[-1])), np.zeros(len(texts), np.bool_)
    if codes.min(initial=32) >= 32:  # no control character, and none beyond ASCII
        return odd
    places = np.flatnonzero(codes < 32)
    places = places[codes.take(places) != ord("\t")]
    knows_letters = pattern.flags & re.IGNORECASE or re.search(r"\\[wWb]", pattern.pattern)
    if 4 * len(places) > len(texts) and not knows_letters:
        odd = unpack(pc.match_substring_regex(texts, f"[{_CONTROLS}{_digits_and_spaces()}]"))
    elif len(places) <= len(texts):
        odd[np.searchsorted(offsets, places.astype(offsets.dtype), "right") - 1] = True
    else:
        return None
    return odd if 4 * np.count_nonzero(odd) <= len(odd) else None


def mended(found: Any, texts: Any, odd: Mask, by_python: Callable[[str], Any]) -> Any:
    """An array of texts or flags, with Python's result for each text that `odd` marks."""
    if not odd.any():
        return found
    own = list(map(by_python, from_arrow(texts).keep(odd).rows()))
    results = strings(own) if found.type == "string" else to_arrow(np.array(own))
    return pc.replace_with_mask(found, to_arrow(odd), results)
