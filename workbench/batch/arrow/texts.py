"""The words of texts as columns."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import pyarrow.compute as pc

from workbench.batch.arrow.buffers import string_array, string_parts
from workbench.batch.arrow.column import ArrowValues
from workbench.batch.layouts import Batch


@cache
def _other_spaces() -> list[str]:
    return [c for c in map(chr, range(0x3001)) if c.isspace() and not c.encode().isspace()]


def split_at_spaces(texts: Any) -> Any:
    """`text.split()` of each, unless one is blank."""
    offsets, data = string_parts(texts)
    codes = np.frombuffer(data, np.int8, offsets[-1])
    if codes.min(initial=0) < 0 or (codes >> 2 == 0x1C >> 2).any():
        trimmed, split = pc.utf8_trim_whitespace(texts), pc.utf8_split_whitespace
    else:
        trimmed, split = pc.ascii_trim_whitespace(texts), pc.ascii_split_whitespace
    return split(trimmed) if np.diff(string_parts(trimmed)[0]).all() else None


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
