"""`parse` and `explode` on whole columns."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.batch import Batch, Columns, Values
from workbench.batch.compaction import compact, is_worthwhile
from workbench.expr import columns
from workbench.expr import operations as ops
from workbench.expr.columns import Flattened, flattened, merged
from workbench.expr.functions import Function
from workbench.expr.kernels import is_arrow
from workbench.expr.reshaping import Conversion, Explode, Parse


def exploded(explode: Explode, records: Batch, lists: Batch) -> Flattened | None:
    if not isinstance(records, Columns) or (flat := flattened(lists)) is None:
        return None
    sizes = flat.sizes()
    if explode.keep_empty and not sizes.all():
        return None
    owners = np.arange(len(records)).repeat(sizes)
    fields = {
        name: flat.records if name == explode.field.name else column.take(owners)
        for name, column in records.columns.items()
    }
    return Flattened(Columns(fields, len(owners)), lambda: sizes)


def parsed(
    parse: Parse, records: Batch, evaluate: Callable[[Function, Batch], Batch]
) -> Batch | None:
    """`None` where some record would fail, or a conversion may have effects."""
    is_pure = all(isinstance(one, Conversion) or ops.is_pure(one) for one in parse.types.values())
    if len(records) < columns.LEAST_RECORDS or not is_pure:
        return None
    if parse.field and not (isinstance(records, Columns) or Values.of(records).all_of_type(dict)):
        return None
    texts = evaluate(parse.field, records) if parse.field else records
    try:
        matches: Any = map(parse.pattern.search, texts.rows())
        groups = list(zip(*map(re.Match.groups, matches), strict=True))
        fields = {
            name: _converted(list(groups[index - 1]), parse.types.get(name))
            for name, index in parse.pattern.groupindex.items()
        }
    except Exception:
        return None
    found = Columns(fields, len(records))
    return merged(records, found) if parse.field else found


def _converted(texts: list[Any], convert: Callable[[str], Any] | None) -> Batch:
    if convert is None or convert is str:
        return Values(texts)
    if isinstance(convert, Conversion) and is_worthwhile(len(texts)):
        column = compact(Values(texts))
        if is_arrow(column) and (converted := convert.on_array(column.array)):
            return converted
    values = {text: None if text is None else convert(text) for text in set(texts)}
    if not all(map(ops.is_immutable, values.values())):
        raise TypeError("records must not share a list")
    return Values(list(map(values.__getitem__, texts)))
