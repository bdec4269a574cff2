"""Holding as objects what a function may change, so that the change is kept.

Columns make new objects each time that they are asked, and would forget `record["tags"].pop()`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import filterfalse

from workbench.agg.ownership import all_owned
from workbench.batch import Batch, Columns, Tuples, Values
from workbench.engine.tasks.task import Operator, Step, Task
from workbench.expr.expression import is_users, tree_of
from workbench.expr.functions import Function, TupleOf, walk
from workbench.expr.kernels.operands import holds_scalars
from workbench.expr.tree import is_pure
from workbench.plan.pruning import Needs, reads
from workbench.plan.source import Chunk

NOTHING: Needs = frozenset()


def changeable(functions: Iterable[Function]) -> Needs:
    """The fields that these functions hand to code with effects; `None` for the whole record."""
    trees = (tree_of(part) for one in functions for part in walk(one) if is_users(part))
    impure = tuple(filterfalse(is_pure, trees))
    return reads(TupleOf(impure)) if impure else NOTHING


def exposed(batch: Batch, fields: Needs = None) -> Batch:
    """The same records, in which those fields stay the same objects from now on."""
    if fields == NOTHING or holds_scalars(batch):
        return batch
    if isinstance(batch, Tuples):
        return Tuples(*map(exposed, batch.parts))
    if isinstance(batch, Columns) and fields is not None:
        own = {name: exposed(one) for name, one in batch.columns.items() if name in fields}
        return Columns(batch.columns | own, len(batch))
    return batch if type(batch) is Values else Values(batch.rows())


@dataclass
class Exposer(Operator):
    step: Step
    fields: Needs
    copies: bool
    """Whether each record needs its own copy of its parts."""

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        for batch, origin in chunks:
            own = Values(all_owned(batch.rows())) if self.copies else exposed(batch, self.fields)
            yield Chunk(own, origin)
