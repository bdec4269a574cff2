"""What the engine and the single-machine oracle need from an aggregator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from workbench.batch import Batch, Groups, Values
from workbench.expr.functions import RECORD, Function

if TYPE_CHECKING:
    from workbench.core.calls import Call


class Fold(ABC):
    """Turns a group's values into one result.

    `zero`, `add`, `merge` and `present` are the definition, and all that the oracle uses. `add`
    and `merge` may change their first argument and return it. States must pickle. The `_groups`
    methods are the engine's way in: an override is a fast path, and must agree with the definition.
    """

    input: Function = RECORD
    """Gives the value to add for a record. Several inputs are one `TupleOf`."""

    combines: bool = True
    """False where a state is as large as its values, so that a combiner would save nothing."""

    call: Call | None = None
    """The `agg.` call that made it. Left behind when the aggregator is sent to a worker."""

    @abstractmethod
    def zero(self) -> Any:
        """A fresh state for no values."""

    @abstractmethod
    def add(self, state: Any, value: Any) -> Any: ...

    @abstractmethod
    def merge(self, left: Any, right: Any) -> Any:
        """The state for `left`'s values followed by `right`'s."""

    def present(self, state: Any) -> Any:
        return state

    def chooses_by(self) -> Function | None:
        """If it only keeps a few of the records that `input` starts with: what it reads of them."""
        return None

    def fold(self, values: list[Any]) -> Any:
        """The state for `values`, a list that it may keep or change."""
        state, add = self.zero(), self.add
        for value in values:
            state = add(state, value)
        return state

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        """One state for each group of values. A group may be empty."""
        return Values([self.fold(group) for group in groups.lists(values)])

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        """One state for each group of states, merged left to right. No group is empty."""
        merge, merged = self.merge, []
        for state, *later in groups.lists(states):
            for other in later:
                state = merge(state, other)
            merged.append(state)
        return Values(merged)

    def present_groups(self, states: Batch) -> Batch:
        if type(self).present is Fold.present:
            return states
        return Values([self.present(state) for state in states.rows()])

    def finish_groups(self, values: Batch, groups: Groups) -> Batch:
        """One result for each group, where all of its values are at hand."""
        return self.present_groups(self.fold_groups(values, groups))

    def agrees(self, result: Any, values: list[Any]) -> bool | None:
        """For a sketch, whether `result` is within its bound for `values`. Otherwise `None`."""
        return None
