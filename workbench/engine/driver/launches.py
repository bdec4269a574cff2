"""Turning a stage's partitions into tasks that a backend can run."""

from __future__ import annotations

import math
import uuid
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from workbench.agg.base import Builtin
from workbench.core.errors import UsageError, WorkbenchError
from workbench.engine.backends.backend import Launch
from workbench.engine.backends.pickling import can_ship, ship, unshippable_variable
from workbench.engine.driver.partitions import Block, Partition, Partitions
from workbench.engine.tasks.endpoints import Consume
from workbench.engine.tasks.frames import INLINE_BYTES, Frame, FrameWriter
from workbench.engine.tasks.task import Sink, TaskSpec
from workbench.expr.expression import tree_of, users_parts
from workbench.expr.tree import is_transparent
from workbench.plan.nodes import Aggregate, Node, functions_of

if TYPE_CHECKING:
    from workbench.engine.driver.stage_runner import StageRunner

_INLINE_PER_STAGE = 8 << 20
"""The most of a stage's output that the kernel holds. The rest stays in files."""
_LIGHT_BYTES = 512 << 10


def launches_for(
    runner: StageRunner,
    partitions: Partitions,
    sink: Sink,
    folder: str | None,
    first: int = 0,
    collected: bool = False,
) -> list[Launch]:
    """A task for each partition. What several have in common is pickled or listed once."""
    stage, flags = uuid.uuid4().hex, (runner.options.measure, runner.careful, runner.lists_trapped)
    inline = min(INLINE_BYTES, _INLINE_PER_STAGE // max(1, len(partitions)))
    if runner.backend.is_remote and not collected:
        inline = 0
    readers = Counter(id(blocks) for part in partitions for blocks in part.blocks.values())
    work: dict[tuple[int, ...], Frame] = {}
    are_plain: dict[tuple[int, ...], bool] = {}
    handles: dict[int, list[Any]] = {}
    launches = []
    for index, part in enumerate(partitions, first):
        if (identity := tuple(map(id, part.operators))) not in work:
            pickled = _shipped((part.operators, sink), [*part.operators, sink])
            work[identity] = _in_file_if_large(pickled, folder)
        for blocks in part.blocks.values():
            if id(blocks) not in handles:
                handles[id(blocks)] = [b.handle() if type(b) is Block else b for b in blocks]
        head = _shipped(part.head, [part.head])
        spec = TaskSpec(head, work[identity], stage, index, folder, inline, runner.budget, *flags)
        inputs = {step: handles[id(blocks)] for step, blocks in part.blocks.items()}
        common = frozenset(s for s, blocks in part.blocks.items() if readers[id(blocks)] > 1)
        size = _stored_size(part) if type(sink) is not Consume else math.inf
        if 0 < size <= _LIGHT_BYTES and identity not in are_plain:
            members = part.head, *part.operators, sink
            are_plain[identity] = all(is_plain(runner.nodes[one.step.id]) for one in members)
        is_light = not size or (size <= _LIGHT_BYTES and are_plain[identity])
        launches.append(Launch(spec, inputs, common - {part.head.step.id}, is_light))
    return launches


def _in_file_if_large(data: bytes, folder: str | None) -> Frame:
    """Functions that hold a lot of data go to a file, and not down the pipe with each task."""
    if len(data) < 1 << 20 or folder is None:
        return data
    writer = FrameWriter(folder)
    writer.add(data, 0, 0)
    writer.close()
    return writer.frames[0]


def _stored_size(part: Partition) -> float:
    """The bytes that a task reads, as far as they could be few. A source's are not known."""
    size = 0 if part.head.step.id in part.blocks else math.inf
    for block in chain.from_iterable(part.blocks.values()):
        if size > _LIGHT_BYTES or type(block) is not Block:
            return math.inf
        size += block.total("size")
    return size


def is_plain(node: Node) -> bool:
    """Whether a step calls none of the user's code, which might take long over a single record."""
    functions = (part for _, own in functions_of(node) for one in own for part in users_parts(one))
    folds = [node.aggregator] if isinstance(node, Aggregate) else []
    folds = [part for fold in folds for part in getattr(fold, "parts", {None: fold}).values()]
    return all(isinstance(fold, Builtin) and fold.combines for fold in folds) and all(
        is_transparent(tree_of(function)) for function in functions
    )


def _shipped(value: object, members: Sequence[Any]) -> bytes:
    try:
        return ship(value)
    except Exception as error:
        culprit = next((member for member in members if not can_ship(member)), members[0])
        variable = unshippable_variable(culprit)
        what = (
            f"it uses the variable {variable!r}, which" if variable else "its function or records"
        )
        problem: WorkbenchError = UsageError(
            f"{what} cannot be sent to a worker ({error}). Create such an object inside the "
            "function, or once for each partition with map_partitions."
        )
        raise culprit.step.blame(problem) from error
