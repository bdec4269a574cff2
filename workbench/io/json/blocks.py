"""A block of JSON Lines decoded in one call, and only for the fields that are wanted."""

from __future__ import annotations

import numpy as np

from workbench.batch import Batch, Values
from workbench.core.json_values import ANY, FAILURES
from workbench.io.json.document import MAX_DEPTH, too_deep
from workbench.io.json.projection import projected
from workbench.io.lines import Block
from workbench.io.source import Fields

_DIGITS = bytes(code in b"0123456789" for code in range(256))
_NO_FIRST, _NO_LAST = b" \t\r\n,:]}", b" \t\r\n,:[{"
_OPENS, _CLOSES = (~np.isin(np.arange(256), list(marks)) for marks in (_NO_FIRST, _NO_LAST))


def _near_limits(block: Block) -> bool:
    """Whether a line may break a limit, which must not depend on the fields that are decoded."""
    data, ends = block.data, block.ends
    if np.diff(ends, prepend=0).max() <= 2 * MAX_DEPTH:  # each level opens and closes
        return False
    if b"\1" * 60 in data[::64].translate(_DIGITS):  # Python refuses integers of 4,300 digits
        return True
    # Brackets are counted in each 64 bytes, and a line has at most those of all that it touches.
    codes = np.frombuffer(data, np.uint8) | 0x20
    opens = np.packbits(np.equal(codes, ord("{"), out=codes.view(np.bool_)))
    opens = np.append(opens, np.zeros(-len(opens) % 8, np.uint8))
    before = np.append(0, np.bitwise_count(opens.view(np.uint64)).cumsum(dtype=np.intp))
    crowded = np.flatnonzero(
        before[-(-ends // 64)] - before[np.append(0, ends[:-1]) // 64] > MAX_DEPTH
    )
    return any(too_deep(data[ends[line - 1] if line else 0 : ends[line]]) for line in crowded)


def at_once(block: Block, fields: Fields) -> Batch | None:
    """The block's records, if it is one strictly valid value a line."""
    if not block.sound or _near_limits(block) or not _lines_stand_alone(block):
        return None
    batch = None if fields is None else projected(block.data, block.data[: block.ends[0]], fields)
    if batch is None:
        try:
            batch = Values(ANY.decode_lines(block.data))
        except FAILURES:
            return None
    return batch if len(batch) == len(block.ends) else None


def is_cut_down(batch: Batch) -> bool:
    """Whether `at_once` gave only the wanted fields."""
    return not isinstance(batch, Values)


def _lines_stand_alone(block: Block) -> bool:
    """Whether no line is blank and no value spans two, so that equal counts mean one on each."""
    codes, ends = np.frombuffer(block.data, np.uint8), block.ends
    starts = np.concatenate(([0], ends[:-1]))
    lasts = ends - 2 - (codes.take(ends - 2, mode="clip") == ord("\r"))
    if _OPENS[codes[starts]].all() and _CLOSES[codes[lasts]].all():
        return True
    bare = (line.strip() for line in block.data.splitlines())
    return all(line and line[0] not in _NO_FIRST and line[-1] not in _NO_LAST for line in bare)
