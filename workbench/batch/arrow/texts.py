"""The words of a text as a column."""

from __future__ import annotations

from functools import cache

import numpy as np
import pyarrow.compute as pc

from workbench.batch.arrow.buffers import string_array
from workbench.batch.arrow.column import ArrowValues
from workbench.batch.layouts import Batch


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
