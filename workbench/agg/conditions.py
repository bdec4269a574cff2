"""`where=`: an aggregator skips missing values, so a record that fails the test gives one."""

from __future__ import annotations

from workbench.agg.base import Given
from workbench.core.errors import Fix, UsageError
from workbench.expr.expression import Expression, as_function, tree_of
from workbench.expr.functions import Constant, Function, TupleOf
from workbench.expr.printing import text_of
from workbench.expr.tree import If, is_condition
from workbench.plan.aggregator import Fold


def only(where: Given, aggregator: Fold) -> Fold:
    if where is not None:
        test = as_function(where)

        def guarded(value: Function) -> Function:
            return If((test, value, Constant(None)))

        value = aggregator.input
        aggregator.input = value.mapped(guarded) if isinstance(value, TupleOf) else guarded(value)
    return aggregator


def countable(of: Function) -> Function:
    if not is_condition(tree_of(of)):
        return of
    test = of.text if isinstance(of, Expression) else text_of(of)
    way = f"agg.count(where={test!r})"
    error = UsageError(f"a test is never missing, so this would count every record. Write {way}")
    error.fixes = (Fix(f"Write {way}", options={"of": None, "where": test}),)
    raise error
