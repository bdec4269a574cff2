"""Python's texts as a column."""

from __future__ import annotations

from functools import cache

import numpy as np
import pyarrow.compute as pc

from workbench.batch.arrow.buffers import joined_strings, string_array
from workbench.batch.arrow.column import ArrowValues
from workbench.batch.layouts import Batch


def from_texts(texts: list[str]) -> Batch | None:
    """Texts as one array, unless they are long, or hold a NUL or what UTF-8 cannot."""
    if sum(map(len, texts[:: 1 + len(texts) // 8])) > 8 * 256:
        return None
    array = joined_strings(texts)
    return None if array is None else ArrowValues(array)


@cache
def _other_spaces() -> list[str]:
    return [c for c in map(chr, range(0x3001)) if c.isspace() and not c.encode().isspace()]


def split_text(text: str) -> Batch | None:
    """`text.split()`, where Arrow's white space is Python's."""
    if any(space in text for space in _other_spaces()):
        return None
    try:
        data = text.encode().strip()
    except UnicodeEncodeError:
        return None
    if not 0 < len(data) < 1 << 31:
        return None
    whole = string_array(np.array([0, len(data)], np.int32), data)
    return ArrowValues(pc.ascii_split_whitespace(whole).values)
