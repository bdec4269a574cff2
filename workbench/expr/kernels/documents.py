"""`json.loads` of a column."""

from __future__ import annotations

import json
import operator
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from workbench.batch import Batch, Values
from workbench.batch.layouts import Entries
from workbench.batch.lazy import Described
from workbench.core.json_values import ANY, FAILURES
from workbench.expr.kernels.operands import is_arrow

_LONGEST = 1800
"""A text this short is within Python's limits on digits and nesting, which skipping ignores."""


def loaded(texts: Batch) -> Batch | None:
    """Objects in an array are only checked, and each key is decoded when it is asked for."""
    with suppress(*FAILURES):
        if (lines := _objects_as_lines(texts)) and len(_decoder().decode_lines(lines)) == len(
            texts
        ):
            return Described(texts, _whole, find=_entries)
        if (texts := Values.of(texts)).all_of_type(str):
            return Values(list(map(ANY.decode, texts.values)))
    return None


def _whole(text: str) -> Any:
    try:
        return ANY.decode(text)
    except FAILURES:
        return json.loads(text)


def _objects_as_lines(texts: Batch) -> Any:
    """Texts that each start with `{` and end with `}`, so that no value can span two of them."""
    if not is_arrow(texts) or texts.array.type != "string" or not len(texts):
        return None
    import pyarrow.compute as pc

    from workbench.batch.arrow import scalar
    from workbench.batch.arrow.buffers import string_parts

    array = pc.binary_join_element_wise(texts.array, scalar(""), scalar("\n"))
    offsets, data = string_parts(array)
    codes = np.frombuffer(data, np.uint8, offsets[-1])
    if np.diff(offsets).max() > _LONGEST:
        return None
    are_objects = (codes[offsets[:-1]] == ord("{")) & (codes[offsets[1:] - 2] == ord("}"))
    return codes.data if are_objects.all() else None


def _entries(texts: Batch, key: str) -> Entries | None:
    lines = _objects_as_lines(texts)
    with suppress(*FAILURES, TypeError):
        values = Values([one.value for one in _decoder(key).decode_lines(lines)])
        flags = bytes(map(operator.is_not, values.values, repeat(msgspec.UNSET)))
        present = np.frombuffer(flags, np.bool_)
        return Entries(present, values if present.all() else values.keep(present))
    return None


@lru_cache(maxsize=256)
def _decoder(key: str | None = None) -> msgspec.json.Decoder[Any]:
    slots = [] if key is None else [("value", Any, msgspec.field(default=msgspec.UNSET, name=key))]
    return msgspec.json.Decoder(msgspec.defstruct("Object", slots, gc=False))
