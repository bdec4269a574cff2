"""Proving from the types of a plan's fields that a function cannot raise."""

from __future__ import annotations

import operator
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from functools import partial

from workbench.expr import functions as f
from workbench.expr import operations as ops
from workbench.expr import tree
from workbench.expr.expression import tree_of
from workbench.expr.inference import Path, Types, by_example, type_at
from workbench.expr.types import FieldType
from workbench.plan import nodes as n
from workbench.plan.optimiser.lineage import source_of
from workbench.plan.schema import Schemas, parts_of

_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.neg, abs, len)
_TEXT_METHODS = ("lower", "upper", "casefold", "title", "strip", "lstrip", "rstrip", "replace")


class Safety:
    def __init__(self) -> None:
        self.schemas = Schemas()
        self._failing: dict[tuple[f.Function, n.Node], bool] = {}

    def types(self, node: n.Node) -> Types:
        """A source that widens a type starts the job again, so today's can be taken as certain."""
        return partial(_certain, self.schemas.types(node))

    def kind(self, function: f.Function, node: n.Node) -> type:
        """The type of a function of a node's records; `object` if it might raise."""
        failing = self.can_fail(function, node)
        return object if failing else type_at(function, self.types(node)).kind

    def can_fail(self, function: f.Function, node: n.Node) -> bool:
        """False only where none of a node's records can make `function` raise."""
        if (function, node) not in self._failing:
            self._failing[function, node] = self._can_fail(tree_of(function), node)
        return self._failing[function, node]

    def _can_fail(self, part: f.Function, node: n.Node) -> bool:
        match part:
            case f.Field(path=path):  # an attribute of an unknown object may run any code
                return bool(path) and type_at(part, self.types(node)).kind is object
            case f.Record() | f.Constant() | f.Half() | f.Part():
                return isinstance(part, f.Half) and not isinstance(node, n.Aggregate)
            case f.Renamed():
                return node.fields is None
            case f.Then(first=first, second=second):
                after = n.Map(node, first, call=node.call)
                return self.can_fail(first, node) or self.can_fail(second, after)
            case tree.Call() if (name := tree.field_read_by(part)) is not None:
                return len(part.operands) > 2 or not self.is_complete(node, name)
            case tree.Call() if not self._is_total(part, node):
                return True
            case tree.Call() | tree.And() | tree.Or() | tree.If():
                pass
            case _ if not isinstance(part, f.TupleOf | f.DictOf | f.Present):
                return True
        return any(self.can_fail(child, node) for child in part.children())

    def _is_total(self, call: tree.Call, node: n.Node) -> bool:
        """Whether it works on all values of its operands' types, as it does on one example.

        A lambda's operands need no test for missing values, since it may read no field with any.
        """
        types, operation, last = self.types(node), call.operation, call.operands[-1]
        result, kinds = by_example(call, types), [type_at(one, types).kind for one in call.operands]
        # Whether a time has a zone is not part of its type, and the two kinds have no order.
        if result is None or kinds.count(datetime) > call.lenient:
            return False
        if tree.is_condition(call) or operation is getattr:
            return True
        if operation in ops.DIVISIONS:
            return isinstance(last, f.Constant) and result.kind in (int, float)
        if operation in _ARITHMETIC:
            return result.kind in (int, float, Decimal)
        return isinstance(operation, ops.Method) and operation.name in _TEXT_METHODS

    def is_complete(self, node: n.Node, name: str) -> bool:
        """Whether every record is a dict with this field, and none has it missing."""
        while (source := source_of(node, name)) is not None:
            node, name = source
        if isinstance(node, n.Read):
            return self.schemas.types(node)((name,)).complete
        if isinstance(node, n.Map) and isinstance(groups := node.input, n.Aggregate):
            folds = parts_of(groups.aggregator, self.types(node)) or {}
            call = folds[name][0].call if name in folds and node.call is groups.call else None
            return call is not None and call.name in ("count", "count_distinct")
        return False


def _certain(types: Types, path: Path) -> FieldType:
    return replace(types(path), certain=True)
