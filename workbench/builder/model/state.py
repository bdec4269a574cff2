"""What the builder holds: the steps, the selection and the history. It knows no widgets."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.builder.model.building import Built, build
from workbench.builder.model.following import following
from workbench.builder.model.steps import Code, Step, Steps, make, steps_of
from workbench.builder.model.versions import Versions

if TYPE_CHECKING:
    from workbench.api.pipe import Pipe

MAX_UNDO = 500


class _Moment(NamedTuple):
    steps: Steps
    selected: int


class State:
    """A chain being edited. Every change rebuilds it."""

    def __init__(self, variables: Mapping[str, Any], pipe: Pipe[Any] | None = None) -> None:
        self.variables = variables
        self.steps: Steps = () if pipe is None else following(steps_of(pipe), variables)
        self.selected = max(len(self.steps) - 1, 0)
        self.versions = Versions()
        self.built: Built = build(self.steps, variables, self.versions)
        self._past: deque[_Moment] = deque(maxlen=MAX_UNDO)
        self._future: list[_Moment] = []
        self._gesture: Hashable = None

    @property
    def step(self) -> Step:
        return self.steps[self.selected]

    def index(self, identity: int) -> int | None:
        return next((i for i, step in enumerate(self.steps) if step.identity == identity), None)

    def select(self, index: int) -> None:
        self.selected, self._gesture = min(index, len(self.steps) - 1), None

    def change(self, steps: Iterable[Step], selected: int, gesture: Hashable = None) -> None:
        """Replace the steps. Changes in a row with the same `gesture` are undone as one."""
        if gesture is None or gesture != self._gesture:
            self._past.append(_Moment(self.steps, self.selected))
        self._future.clear()
        self._show(_Moment(tuple(steps), selected), gesture)

    def refresh(self, names: Iterable[str] | None = None) -> None:
        """Look at the variables and files again. With `names`, into no other large variables."""
        doubted = (self.variables.get(name) for name in names or ())
        self.versions = Versions() if names is None else self.versions.later(doubted)
        built = build(self.steps, self.variables, self.versions, self.built)
        if (built.links, repr(built.problem)) != (self.built.links, repr(self.built.problem)):
            self.built = built

    def trying(self, steps: Steps) -> State:
        """A copy with other steps, on which an edit can be tried."""
        trial = copy.copy(self)
        trial._past, trial._future = self._past.copy(), []
        trial._show(_Moment(steps, self.selected))
        return trial

    def removed(self) -> list[tuple[int, Steps]]:
        """The steps that were last removed, or groupings, each with the index that it had."""
        seen, found = {step.identity for step in self.steps}, []
        for steps, _ in reversed(self._past):
            if gone := [i for i, step in enumerate(steps) if step.identity not in seen]:
                found.append((gone[0], tuple(steps[i] for i in gone)))
                seen.update(step.identity for step in steps)
        return [(index, steps) for index, steps in found if index]

    def _show(self, moment: _Moment, gesture: Hashable = None) -> None:
        self.built = build(moment.steps, self.variables, self.versions, self.built)
        self.steps, self._gesture = moment.steps, gesture
        self.selected = max(0, min(moment.selected, len(moment.steps) - 1))

    @property
    def can_undo(self) -> bool:
        return bool(self._past)

    @property
    def can_redo(self) -> bool:
        return bool(self._future)

    def undo(self) -> None:
        if self._past:
            self._future.append(_Moment(self.steps, self.selected))
            self._show(self._past.pop())

    def redo(self) -> None:
        if self._future:
            self._past.append(_Moment(self.steps, self.selected))
            self._show(self._future.pop())

    def open(self, steps: Steps) -> None:
        self.change(following(steps, self.variables), len(steps) - 1)

    def adopt(self, tuned: Steps) -> None:
        """Take this chain with other shuffle options or added steps. Steps that are off stay."""
        merged, waiting = [], deque(following(tuned, self.variables))
        for old in self.steps:
            while old.enabled and waiting[0].name != old.name:
                merged.append(waiting.popleft())
            merged.append(_as_typed(old, waiting.popleft()) if old.enabled else old)
        self.change((*merged, *waiting), self.selected)

    def set_source(self, steps: Steps) -> None:
        """Start from `steps` in place of the source. The later steps stay."""
        self.change((*following(steps, self.variables), *self.steps[1:]), len(steps) - 1)

    def put(self, index: int, step: Step, gesture: Hashable = None) -> None:
        steps = (*self.steps[:index], step, *self.steps[index + 1 :])
        self.change(steps, self.selected, gesture)

    def insert(self, index: int, *steps: Step, select: int | None = None) -> None:
        selected = index if select is None else select
        self.change((*self.steps[:index], *steps, *self.steps[index:]), selected)

    def block(self, index: int) -> range:
        """A step; or a grouping with the steps that finish it, which only make sense together."""
        starts = [i for i, step in enumerate(self.steps) if not step.takes_groups]
        ranges = (range(*ends) for ends in pairwise([*starts, len(self.steps)]))
        return next(block for block in ranges if index in block)

    def ending(self) -> int | None:
        """The step that finishes the selected grouping."""
        last = self.block(self.selected)[-1]
        return last if self.steps[last].takes_groups and not self.steps[last].gives_groups else None

    def add(self, *steps: Step) -> None:
        """Add steps after the selected one. A step on groups joins a grouping, or starts one."""
        block, first, ending = self.block(self.selected), steps[0], self.ending()
        grouping = self.steps[block.start]
        if not first.takes_groups:
            self.insert(block.stop, *steps)
        elif not grouping.gives_groups:
            self.insert(block.stop, Step("Pipe.group_by"), *steps)
        elif first.gives_groups or ending is None:
            self.insert(ending or block.stop, replace(first, enabled=grouping.enabled))
        elif not self.steps[ending].arguments:  # nothing that was filled in is lost
            self.finish(first)
        else:
            self.insert(block.stop, *_regrouped(grouping, first))

    def finish(self, ending: Step) -> None:
        """Make something else of each group."""
        block = self.block(self.selected)
        place = self.ending() or block.stop
        ending = replace(ending, enabled=self.steps[block.start].enabled)
        self.change((*self.steps[:place], ending, *self.steps[block.stop :]), place)

    def remove(self, index: int) -> None:
        gone = range(index, index + 1) if self.steps[index].takes_groups else self.block(index)
        self.change((*self.steps[: gone.start], *self.steps[gone.stop :]), gone.start - 1)

    def toggle(self, index: int) -> None:
        """Switch a step off, or on again."""
        step, block = self.steps[index], self.block(index)
        optional = step.takes_groups and step.gives_groups and self.steps[block.start].enabled
        steps = list(self.steps)
        for i in [index] if optional else block:
            steps[i] = replace(steps[i], enabled=not step.enabled)
        self.change(steps, index)

    def can_move(self, index: int, direction: int) -> bool:
        block = self.block(index)
        return block.start > 1 if direction < 0 else block.start > 0 < len(self.steps) - block.stop

    def move(self, index: int, direction: int) -> None:
        """Swap a step with the one before it (-1) or after it (1)."""
        if not self.can_move(index, direction):
            return
        block = self.block(index)
        other = self.block(block.start - 1 if direction < 0 else block.stop)
        upper, lower = (other, block) if direction < 0 else (block, other)
        order = [*range(upper.start), *lower, *upper, *range(lower.stop, len(self.steps))]
        self.change((self.steps[i] for i in order), order.index(index))

    def set_partitions(self, indices: Iterable[int], count: int | None) -> None:
        steps, indices = list(self.steps), tuple(indices)
        for index in indices:
            steps[index] = steps[index].with_argument("partitions", count)
        self.change(steps, self.selected, ("partitions", indices))


def _regrouped(grouping: Step, step: Step) -> Steps:
    """`step` after a finished grouping. That gives one record a key, so the last key goes."""
    keys = grouping.key_names[:-1]
    if not keys and step.name == "Grouped.limit":
        return (Step("Pipe.limit", step.arguments),)
    return make("Pipe.group_by", *keys), step


def _as_typed(old: Step, new: Step) -> Step:
    """`new`, with the arguments that were typed as code still in those words."""
    tunable = ("partitions", "partitioner", "combine", "strategy", "other")
    typed = {k: v for k, v in old.arguments.items() if isinstance(v, Code) and k not in tunable}
    if typed:
        new = replace(new, arguments={**new.arguments, **typed}, captured=old.captured, made=None)
    return replace(new, identity=old.identity)
