"""The aggregator behind `describe`: every field's type, gaps and range, in one pass."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np

from workbench.agg.base import Builtin
from workbench.agg.picks import Extreme
from workbench.agg.sketches import ApproxDistinct
from workbench.agg.sums import Mean
from workbench.agg.tallies import SIMPLE
from workbench.batch import Batch, Groups, Values
from workbench.batch.compaction import compact
from workbench.batch.keying import group
from workbench.batch.table import table_of
from workbench.core.errors import UsageError, WriteError
from workbench.core.keys import canonical, frozen, key_hash
from workbench.expr.functions import RECORD
from workbench.expr.operations import SCALARS
from workbench.plan.aggregator import Fold

FIELDS = ("field", "type", "count", "missing", "distinct", "min", "max", "mean")
EXACT_DISTINCT = 50_000
MAX_FIELDS = 10_000
_PENDING = 4096
_SKETCH = ApproxDistinct(RECORD, error=0.02)
_MEASURES: dict[str, Fold] = {
    "min": Extreme(RECORD, largest=False),
    "max": Extreme(RECORD, largest=True),
    "mean": Mean(),
}


class Estimate(int):
    """A count that a sketch estimated. It is shown as `~1234`."""

    def __repr__(self) -> str:
        return f"~{int(self)}"


@dataclass
class _Column:
    types: set[str] = field(default_factory=set)
    count: int = 0
    keys: set[Any] | None = field(default_factory=set)
    """The distinct values that the sketch has yet to take; `None` if some cannot be keys."""
    sketch: Any = None
    measures: dict[str, Any] = field(default_factory=dict)
    """The state of each of `_MEASURES` that all the values allow."""

    @staticmethod
    def of(values: Batch) -> _Column:
        if (missing := values.missing()) is not None:
            values = values.keep(~missing)
        if not len(values):
            return _Column()
        values = compact(values)
        kinds = set(
            map(type, (values if isinstance(values, Values) else values.slice(0, 1)).rows())
        )
        column = _Column({kind.__name__ for kind in kinds}, len(values), _keys(values, kinds))
        whole = Groups(np.zeros(len(values), np.intp), 1)
        for name, fold in _MEASURES.items():
            allowed = (int, float, Decimal, np.number) if name == "mean" else (*SCALARS, np.number)
            if all(issubclass(kind, allowed) for kind in kinds):
                try:
                    column.measures[name] = fold.fold_groups(values, whole).row(0)
                except TypeError:
                    continue  # the values have no common order, or no sum
        return column.bounded()

    def bounded(self) -> _Column:
        if self.keys and (self.sketch or len(self.keys) > EXACT_DISTINCT):
            self.sketch = _SKETCH.merge(self.sketch or _SKETCH.zero(), _SKETCH.fold([*self.keys]))
            self.keys = set()
        return self

    def merged(self, other: _Column) -> _Column:
        if not self.count or not other.count:
            return self if self.count else other
        both = _Column(self.types | other.types, self.count + other.count, None)
        if self.keys is not None and other.keys is not None:
            both.keys = self.keys | other.keys
            for sketch in filter(None, (self.sketch, other.sketch)):
                both.sketch = _SKETCH.merge(both.sketch or _SKETCH.zero(), sketch)
        for name in self.measures.keys() & other.measures.keys():
            try:
                both.measures[name] = _MEASURES[name].merge(
                    self.measures[name], other.measures[name]
                )
            except TypeError:
                continue
        return both.bounded()

    def described(self, name: Any, records: int) -> dict[str, Any]:
        distinct = None if self.keys is None else len(self.keys)
        if self.sketch:
            distinct = Estimate(min(self.count, _SKETCH.present(self.sketch)))
        kind = " | ".join(sorted(self.types)) or None
        found = {name: _MEASURES[name].present(state) for name, state in self.measures.items()}
        values = name, kind, self.count, records - self.count, distinct, *map(found.get, _MEASURES)
        return dict(zip(FIELDS, values, strict=True))


def _keys(values: Batch, kinds: set[type]) -> set[Any] | None:
    try:
        if kinds <= SCALARS:
            distinct = (values if isinstance(values, Values) else group(values)[0]).rows()
            return set(distinct if kinds <= SIMPLE else map(canonical, distinct))
        keys = {canonical(frozen(value)) for value in values.rows()}
        for key in keys:
            key_hash(key)
        return keys
    except (TypeError, UsageError):
        return None


@dataclass
class _Table:
    records: int = 0
    columns: dict[Any, _Column] = field(default_factory=dict)
    pending: list[Any] = field(default_factory=list)
    """Records that were added one by one, and are measured together later."""


class Describe(Builtin):
    commutative = False

    def zero(self) -> _Table:
        return _Table()

    def add(self, state: _Table, value: Any) -> _Table:
        state.pending.append(value)
        return state if len(state.pending) < _PENDING else self.merge(state, _Table())

    def merge(self, left: _Table, right: _Table) -> _Table:
        both = _Table()
        for table in (
            left,
            _measured(Values(left.pending)),
            right,
            _measured(Values(right.pending)),
        ):
            both.records += table.records
            for name, column in table.columns.items():
                both.columns[name] = both.columns.get(name, _Column()).merged(column)
        _check_width(len(both.columns))
        return both

    def present(self, state: _Table) -> list[dict[str, Any]]:
        table = self.merge(state, _Table())
        return [column.described(name, table.records) for name, column in table.columns.items()]

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        if groups.count == 1:
            return Values([_measured(values)])
        return Values([_measured(Values(own)) for own in groups.lists(values)])


def _measured(records: Batch) -> _Table:
    if not len(records):
        return _Table()
    try:
        columns = table_of(records, MAX_FIELDS)
    except WriteError:
        _check_width(MAX_FIELDS + 1)
    return _Table(len(records), {name: _Column.of(values) for name, values in columns.items()})


def _check_width(fields: int) -> None:
    if fields > MAX_FIELDS:
        raise UsageError(f"the records have over {MAX_FIELDS:,} different fields. Unpivot them.")
