"""The keys and values of dicts that are held in Arrow's memory, or that are not made yet."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.batch import Batch, Numbers, Repeated, Tuples
from workbench.batch.arrow import ArrowValues, decoded, from_arrow, scalar, unpack
from workbench.batch.arrow.buffers import list_parts
from workbench.batch.compaction import compact
from workbench.batch.keying import first_of_each
from workbench.batch.layouts import Entries
from workbench.batch.lazy import Described
from workbench.batch.lists import Lists
from workbench.expr import operations as ops
from workbench.expr.kernels import lists
from workbench.expr.kernels.lists import as_lists
from workbench.expr.kernels.paths import looked_up
from workbench.expr.kernels.spreading import has_mutable, is_exact, or_none
from workbench.expr.tree import Call


def _pairs_in(maps: Batch) -> Lists | None:
    """The keys and values of Arrow's maps. One that is null has none."""
    if not isinstance(maps, ArrowValues) or not pa.types.is_map(maps.array.type):
        return None
    offsets, pairs = list_parts(maps.array)
    if np.diff(offsets)[unpack(maps.array.is_null())].any():
        return None
    return Lists(Tuples(*map(from_arrow, pairs.flatten())), offsets.astype(np.intp))


def items_in(dicts: Batch) -> Lists | None:
    """`list(dict.items())` of each."""
    if isinstance(dicts, Described):
        return dicts.items(dicts.sources)
    return (pairs := _pairs_in(dicts)) and _last_items(pairs)


def collated(pairs: Lists) -> Lists:
    """Each list's distinct keys as first met, each paired with the list of its values."""
    if not len(pairs.items):
        return pairs
    keys, values = Tuples.parts_of(pairs.items, 2)
    owners = Numbers(np.arange(len(pairs)).repeat(pairs.sizes()))
    firsts, groups = first_of_each(Tuples(owners, keys))
    items = Tuples(keys.take(firsts), Lists.of(values, groups))
    return Lists(items, np.searchsorted(firsts, pairs.bounds))


def _last_items(pairs: Batch) -> Lists | None:
    if not isinstance(pairs, Lists) or not len(pairs.items):
        return None
    keys, values = Tuples.parts_of((distinct := collated(pairs)).items, 2)
    assert isinstance(values, Lists)
    lasts = values.items.take(values.bounds[1:] - 1)
    return Lists(Tuples(keys, lasts), distinct.bounds) if is_exact(keys) else None


def _entries(dicts: Batch, key: str) -> Entries | None:
    """Those with this key. A dict that is `None` has none."""
    return _last_values(pairs, key) if (pairs := _pairs_in(dicts)) else dicts.entries(key)


def _last_values(pairs: Batch, key: str) -> Entries | None:
    if not isinstance(pairs, Lists):
        return None
    keys, values = Tuples.parts_of(pairs.items, 2)
    if not isinstance(keys, ArrowValues) or (array := decoded(keys.array)).type != pa.string():
        return None
    is_wanted = unpack(pc.equal(array, scalar(key))) & unpack(array.is_valid())
    counts = pairs.totals(is_wanted)
    lasts = np.flatnonzero(is_wanted).take(counts.cumsum()[counts > 0] - 1)
    return Entries(counts > 0, values.take(lasts))


def _of_pairs(given: Batch) -> Batch | None:
    """`dict` of each list of pairs."""
    if (held := as_lists(given)) is None:
        return None
    if (inner := as_lists(pairs := held.items)) and (inner.sizes() == 2).all():
        pairs = Tuples(*(inner.items.take(inner.bounds[:-1] + at) for at in (0, 1)))
    if not isinstance(pairs, Tuples) or len(pairs.parts) != 2 or has_mutable(pairs):
        return None
    keys = compact(pairs.parts[0])
    if not isinstance(keys, ArrowValues) or keys.array.type.num_fields:
        return None
    sources = Lists(Tuples(keys, pairs.parts[1]), held.bounds)
    return Described(sources, dict, find=_last_values, items=_last_items)


def member(dicts: Batch, name: str) -> Batch | None:
    """`dict.get(name)` of each, if some have it."""
    if isinstance(dicts, ArrowValues) and pa.types.is_struct(dicts.array.type):
        has_it = name in dicts.array.type.names
        return from_arrow(pc.struct_field(dicts.array, [name])) if has_it else None
    found = _entries(dicts, name)
    return or_none(found) if found and len(found.values) else None


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    if call.operation is dict and len(operands) == 1:
        return _of_pairs(_pairs_in(operands[0]) or operands[0])
    if call.operation in (len, list, sorted) and len(operands) == 1:
        items = items_in(operands[0])
        keys = items and Lists(Tuples.parts_of(items.items, 2)[0], items.bounds)
        return keys and lists.applied(call, [keys])
    return looked_up(call, operands, _entries) or _of_structs(call, operands)


def _of_structs(call: Call, operands: Sequence[Batch]) -> Batch | None:
    match operands:
        case (ArrowValues() as structs, Repeated(value=str(key)), *default) if not default[1:]:
            is_read = ops.reads_item(call.operation) and pa.types.is_struct(structs.array.type)
            return member(structs, key) if is_read else None
    return None
