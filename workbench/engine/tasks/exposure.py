"""Holding as objects what a function may change, so that the change is kept.

Columns make new objects each time that they are asked, and would forget `record["tags"].pop()`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from workbench.batch import Batch, Columns, Repeated, Tuples, Values
from workbench.engine.tasks.task import Operator, Step, Task
from workbench.expr.expression import is_users, tree_of
from workbench.expr.functions import Function, TupleOf, walk
from workbench.expr.tree import opaque_parts
from workbench.plan.pruning import Needs, reads
from workbench.plan.source import Chunk

NOTHING: Needs = frozenset()


def changeable(functions: Iterable[Function]) -> Needs:
    """The fields that these functions hand to code with effects; `None` for the whole record."""
    trees = (tree_of(part) for one in functions for part in walk(one) if is_users(part))
    unknown = (one for one in trees if not all(part.pure for part in opaque_parts(one)))
    return reads(TupleOf(tuple(unknown)))


def exposed(batch: Batch, fields: Needs = None) -> Batch:
    """The same records, in which those fields stay the same objects from now on."""
    if fields == NOTHING or _holds_scalars(batch):
        return batch
    if isinstance(batch, Tuples):
        return Tuples(*map(exposed, batch.parts))
    if isinstance(batch, Columns) and fields is not None:
        own = {name: exposed(one) for name, one in batch.columns.items() if name in fields}
        return Columns(batch.columns | own, len(batch))
    return batch if type(batch) is Values else Values(batch.rows())


def _holds_scalars(batch: Batch) -> bool:
    if isinstance(batch, Repeated) or getattr(batch, "kind", None) is str:
        return True
    return hasattr(batch, "array") and not getattr(getattr(batch.array, "type", 0), "num_fields", 0)


@dataclass
class Exposer(Operator):
    step: Step
    fields: Needs

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        return (Chunk(exposed(chunk.batch, self.fields), chunk.origin) for chunk in chunks)
