"""Reducers that only choose one of their two values, as `a if a['n'] >= b['n'] else b` does."""

from __future__ import annotations

import operator
from typing import NamedTuple

from workbench.agg.picks import extremes
from workbench.batch import Batch, Columns, Groups, Indices, Tuples
from workbench.batch.compaction import compact
from workbench.batch.lazy import Deferred
from workbench.expr.functions import Constant, Function, Part
from workbench.expr.operations import ORDERINGS
from workbench.expr.tree import Call, If


class Choice(NamedTuple):
    """Keeps the value with the largest or smallest `part`, and of ties the first or the last."""

    part: str | int
    largest: bool
    first: bool

    @staticmethod
    def of(reducer: Function) -> Choice | None:
        match reducer:
            case If(
                operands=(Call(operands=(left, right)) as test, Part() as kept, Part() as other)
            ):
                sides = dict(filter(None, map(_subscript, (left, right))))
                if test.operation not in ORDERINGS or len(sides) < 2 or kept.index == other.index:
                    return None
                if sides[0] == sides[1]:
                    is_greater = test.operation in (operator.gt, operator.ge)
                    wins_ties = test.operation in (operator.ge, operator.le)
                    largest = is_greater == (next(iter(sides)) == kept.index)
                    return Choice(sides[0], largest, first=wins_ties == (kept.index == 0))
        return None

    def places(self, values: Batch, groups: Groups) -> Indices | None:
        """Of the choice in each group that has one, if all the scores are numbers or times."""
        scores = self._scores(values.parsed_fields if isinstance(values, Deferred) else values)
        if scores is None or scores.missing() is not None:
            return None
        array, unit = scores.ordinals(), scores.unit()
        # Python compares the clocks of times in one zone, and not their instants.
        if array is None or (unit and unit.kind == "instant"):
            return None
        step = 1 if self.first else -1
        found = extremes(array[::step], Groups(groups.codes[::step], groups.count), self.largest)
        found = found[found < len(array)]
        return found if self.first else len(array) - 1 - found

    def _scores(self, values: Batch) -> Batch | None:
        if isinstance(values, Tuples) and self.part in range(len(values.parts)):
            return compact(values.parts[int(self.part)])
        if isinstance(values, Columns) and self.part in values.columns:
            return compact(values.columns[self.part])
        return None


def _subscript(tree: Function) -> tuple[int, str | int] | None:
    """Which of the two values it subscripts, and with what."""
    match tree:
        case Call(operation=operator.getitem, operands=(Part() as side, Constant(value=part))):
            return (side.index, part) if type(part) in (str, int) else None
    return None
