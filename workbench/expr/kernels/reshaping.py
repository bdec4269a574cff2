"""`parse` and `explode` on whole columns."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np

from workbench.batch import Batch, Columns, Repeated, Values
from workbench.batch.attempts import attempted
from workbench.batch.compaction import compact, is_worthwhile
from workbench.batch.gaps import Sparse
from workbench.batch.layouts import Entries
from workbench.batch.lazy import Made
from workbench.expr import columns
from workbench.expr import operations as ops
from workbench.expr.columnar import Evaluate
from workbench.expr.columns import holds_dicts, merged
from workbench.expr.doubts import Doubts
from workbench.expr.kernels import interleaved, is_arrow, truth
from workbench.expr.kernels.lists import Flattened, flattened
from workbench.expr.reshaping import Conversion, Explode, Parse


def exploded(explode: Explode, records: Batch, lists: Batch) -> Flattened | None:
    if not holds_dicts(records) or (flat := flattened(lists)) is None:
        return None
    items, sizes, name = flat.records, flat.sizes(), explode.field.name
    if explode.keep_empty and not sizes.all():
        blank, sizes = (sizes == 0).repeat(np.maximum(sizes, 1)), np.maximum(sizes, 1)
        items = interleaved(blank, Repeated(None, len(blank) - len(items)), items)
    counts = sizes
    if isinstance(records, Sparse):  # so that all of them have the field
        records, counts = records.keep(sizes > 0), sizes[sizes > 0]
    if isinstance(records, Columns | Sparse):  # the lists themselves are not worth repeating
        records = merged(records, Columns({name: Repeated(None, len(records))}, len(records)))
    else:  # nor is making lazy records again for each item
        records = Values(records.rows())
    owners = records.take(np.arange(len(records)).repeat(counts))
    return Flattened(merged(owners, Columns({name: items}, len(items))), lambda: sizes)


def parsed(parse: Parse, records: Batch, evaluate: Evaluate, doubts: Doubts) -> Batch | None:
    """`None` where most records would fail, or a conversion may have effects."""
    is_pure = all(isinstance(one, Conversion) or ops.is_pure(one) for one in parse.types.values())
    if len(records) < columns.LEAST_RECORDS or not is_pure:
        return None
    if parse.field and not holds_dicts(records):
        return None
    texts = evaluate(parse.field, records) if parse.field else records
    try:
        matches = doubts.filled(attempted(parse.pattern.search, texts.rows()))
        if not all(matches.rows()):
            matches = doubts.filled(Entries(matched := truth(matches), matches.keep(matched)))
        fields = {
            name: _converted(Made(matches, itemgetter(index)), parse.types.get(name), doubts)
            for name, index in parse.pattern.groupindex.items()
        }
    except Exception:
        return None
    found = Columns(fields, len(records))
    return merged(records, found) if parse.field else found


def plain_ints(texts: list[Any]) -> Batch | None:
    """The texts as ints, if each is written as Python would write it."""
    if not is_arrow(column := compact(Values(texts))) or column.array.type != "string":
        return None
    from workbench.batch.arrow import from_arrow

    with suppress(ValueError):
        ints = column.array.cast("int64")
        return from_arrow(ints) if ints.cast("string").equals(column.array) else None
    return None


def _converted(texts: Batch, convert: Callable[[str], Any] | None, doubts: Doubts) -> Batch:
    if convert is None or convert is str:
        return texts  # which are cut out only if a later step wants them
    if isinstance(convert, Conversion) and is_worthwhile(len(texts)):
        column = compact(texts)
        if is_arrow(column) and (converted := convert.on_array(column.array)):
            return converted
    distinct = list(set(texts.rows()) - {None})
    worked, results = attempted(convert, distinct)
    values = dict(zip(compress(distinct, worked), results.rows(), strict=True)) | {None: None}
    if not all(map(ops.is_immutable, values.values())):
        raise TypeError("records must not share a list")
    return doubts.filled(attempted(values.__getitem__, texts.rows()))
