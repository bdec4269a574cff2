"""The aggregator behind `describe`: every field's type, gaps and range, in one pass."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from workbench.agg.base import Builtin
from workbench.agg.picks import Extreme
from workbench.agg.sums import Mean
from workbench.batch import Batch, Groups, Values, concat
from workbench.batch.compaction import compact
from workbench.batch.keying import group, hashes
from workbench.batch.table import table_of
from workbench.core.errors import UsageError, WriteError
from workbench.core.keys import frozen
from workbench.expr.functions import RECORD
from workbench.expr.operations import SCALARS
from workbench.plan.aggregator import Fold

if TYPE_CHECKING:
    from workbench.agg.summaries import HyperLogLog

FIELDS = ("field", "type", "count", "missing", "distinct", "min", "max", "mean")
EXACT_DISTINCT = 50_000
MAX_FIELDS = 10_000
_PENDING = 4096
_PRECISION = 16
"""Of the sketch, whose standard error is then 0.4%."""
_MEASURES: dict[str, Fold] = {
    "min": Extreme(RECORD, largest=False),
    "max": Extreme(RECORD, largest=True),
    "mean": Mean(),
}


class Estimate(int):
    """A count that a sketch estimated. It is shown as `~1234`."""

    def __repr__(self) -> str:
        return f"~{int(self)}"


class _Distinct(NamedTuple):
    values: Batch | None
    """Each once; `None` if there are too many to hold."""
    sketch: HyperLogLog

    @staticmethod
    def of(values: Batch, kinds: set[type]) -> _Distinct | None:
        from workbench.agg.summaries import HyperLogLog  # slow to import

        sketch = HyperLogLog(_PRECISION)
        try:
            keys = group(values if kinds <= SCALARS else Values(list(map(frozen, values.rows()))))[
                0
            ]
            sketch.add_hashes(hashes(keys).view(np.uint64))
        except (TypeError, UsageError):
            return None
        return _Distinct(keys if len(keys) <= EXACT_DISTINCT else None, sketch)

    def merged(self, other: _Distinct) -> _Distinct:
        sketch = copy.deepcopy(self.sketch)
        sketch._merge(other.sketch)
        if self.values is None or other.values is None:
            return _Distinct(None, sketch)
        keys = group(concat([self.values, other.values]))[0]
        return _Distinct(keys if len(keys) <= EXACT_DISTINCT else None, sketch)

    def size(self, most: int) -> int:
        return (
            Estimate(min(most, self.sketch.estimate())) if self.values is None else len(self.values)
        )


@dataclass
class _Column:
    types: set[str] = field(default_factory=set)
    count: int = 0
    distinct: _Distinct | None = None
    """`None` if some values cannot be keys."""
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
        column = _Column(
            {kind.__name__ for kind in kinds}, len(values), _Distinct.of(values, kinds)
        )
        whole = Groups(np.zeros(len(values), np.intp), 1)
        for name, fold in _MEASURES.items():
            allowed = (int, float, Decimal, np.number) if name == "mean" else (*SCALARS, np.number)
            if all(issubclass(kind, allowed) for kind in kinds):
                try:
                    column.measures[name] = fold.fold_groups(values, whole).row(0)
                except TypeError:
                    continue  # the values have no common order, or no sum
        return column

    def merged(self, other: _Column) -> _Column:
        if not self.count or not other.count:
            return self if self.count else other
        both = _Column(self.types | other.types, self.count + other.count, None)
        if self.distinct and other.distinct:
            both.distinct = self.distinct.merged(other.distinct)
        for name in self.measures.keys() & other.measures.keys():
            try:
                both.measures[name] = _MEASURES[name].merge(
                    self.measures[name], other.measures[name]
                )
            except TypeError:
                continue
        return both

    def described(self, name: Any, records: int) -> dict[str, Any]:
        distinct = self.distinct.size(self.count) if self.distinct else None if self.count else 0
        kind = " | ".join(sorted(self.types)) or None
        found = {name: _MEASURES[name].present(state) for name, state in self.measures.items()}
        values = name, kind, self.count, records - self.count, distinct, *map(found.get, _MEASURES)
        return dict(zip(FIELDS, values, strict=True))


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
