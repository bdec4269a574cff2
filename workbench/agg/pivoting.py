"""The last steps of a pivot: naming the new fields, and spreading a key's cells over them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.agg.base import Builtin, spread
from workbench.batch import Batch, Columns, Groups, Tuples, Values, concat
from workbench.batch.keying import group
from workbench.batch.lists import Lists
from workbench.core.errors import UsageError, brief
from workbench.core.keys import canonical
from workbench.core.ordering import sort_key
from workbench.expr.columnar import Columnar, Evaluate
from workbench.expr.functions import Constant, Function
from workbench.expr.key_order import orderable

MAX_FIELDS = 10_000


class FewDistinct(Builtin):
    """The distinct values in order. It stops one past `MAX_FIELDS`."""

    def _key(self, value: Any) -> Any:
        return canonical(orderable(value))  # unlike a NaN, it is still itself after a pickle

    def zero(self) -> dict[Any, Any]:
        return {}

    def add(self, state: dict[Any, Any], value: Any) -> dict[Any, Any]:
        return self.merge(state, {self._key(value): value})

    def merge(self, left: dict[Any, Any], right: dict[Any, Any]) -> dict[Any, Any]:
        for key, value in right.items():
            if len(left) > MAX_FIELDS:
                break
            # Of equal values, such as 1 and 1.0, the same one names the field in every run.
            left[key] = min(left.get(key, value), value, key=str)
        return left

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        if groups.count > 1 or isinstance(values, Values):
            return super().fold_groups(values, groups)
        return Values([self.fold(group(values)[0].slice(0, MAX_FIELDS + 1).rows())])

    def present(self, state: dict[Any, Any]) -> list[Any]:
        return sorted(state.values(), key=lambda value: sort_key([orderable(value)], [False]))


def headings(taken: tuple[str, ...], distinct: list[Any]) -> tuple[tuple[Any, str], ...]:
    """Each value with the name of its field."""
    if len(distinct) > MAX_FIELDS:
        raise UsageError(
            f"the column has over {MAX_FIELDS:,} different values, and each would be a field. "
            "Pivot on a coarser one, or group by both and aggregate."
        )
    seen: dict[str, Any] = {}
    for value in distinct:
        name = str(value)
        if name in taken or name in seen:
            other = f"the value {brief(seen[name])}" if name in seen else "the key"
            raise UsageError(
                f"the value {brief(value)} and {other} would both be the field {name!r}. "
                "Rename the key, or pivot on an expression that tells them apart."
            )
        seen[name] = value
    return tuple((value, name) for name, value in seen.items())


@dataclass(frozen=True, eq=False)
class Widen(Columnar):
    """The fields of `key`, then a field a heading, from a list of `(column, result)` cells."""

    key: Function
    cells: Function
    headings: Function
    fill: Function

    def __call__(self, record: Any) -> Any:
        cells = {canonical(column): result for column, result in self.cells(record)}
        return self.key(record) | {
            name: cells[key] if (key := canonical(value)) in cells else self.fill(record)
            for value, name in self.headings(record)
        }

    def children(self) -> Sequence[Function]:
        return self.key, self.cells, self.headings

    def on_columns(self, batch: Batch, evaluate: Evaluate) -> Batch | None:
        keys, cells = evaluate(self.key, batch), evaluate(self.cells, batch)
        if not isinstance(cells, Lists) or not isinstance(keys, Columns) or not len(batch):
            return None
        if not isinstance(self.fill, Constant):
            return None
        named = self.headings(batch.row(0))
        places = {canonical(value): place for place, (value, _) in enumerate(named)}
        columns, results = Tuples.parts_of(cells.items, 2)
        distinct, groups = group(columns)
        codes = np.array([places[canonical(one)] for one in distinct.rows()])[groups.codes]
        by_heading, owners = Groups(codes, len(places)), np.arange(len(batch)).repeat(cells.sizes())
        fields = dict(keys.columns)
        for place, (_, name) in enumerate(named):
            own = by_heading.order[by_heading.bounds[place] : by_heading.bounds[place + 1]]
            found = np.zeros(len(batch), np.bool_)
            found[owners[own]] = True
            fields[name] = _filled(results.take(own), found, self.fill.value)
        return Columns(fields, len(batch))


def _filled(results: Batch, found: Any, fill: Any) -> Batch:
    if fill is None or found.all():
        return spread(results, found)
    return concat([results, Values([fill])]).take(np.where(found, found.cumsum() - 1, len(results)))
