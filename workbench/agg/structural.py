"""The aggregators behind `reduce`, `map_groups`, `limit`, `sorted_by` and `distinct`."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Final

from workbench.agg.arithmetic import reduced
from workbench.agg.base import Builtin, close, leading, order_if_any, pick
from workbench.agg.choosing import Choice
from workbench.agg.gather import Gather
from workbench.agg.ownership import all_owned, owned
from workbench.batch import Batch, Columns, Groups, Indices, Tuples, Values
from workbench.batch.lists import Lists
from workbench.core.ordering import sort_key
from workbench.expr.expression import Reducer
from workbench.expr.functions import RECORD, Constant, Field, Function, TupleOf
from workbench.plan.aggregator import Fold


class _Nothing(enum.Enum):
    NOTHING = 0

    def __repr__(self) -> str:
        return "NOTHING"


NOTHING: Final = _Nothing.NOTHING
"""The state, and the result, for no values where there is no zero."""


class Together(Builtin):
    """Several aggregators in one pass. The result is a dict by name."""

    def __init__(self, parts: Mapping[str, Fold]) -> None:
        self.parts = dict(parts)
        folds = self.parts.values()
        self.input = TupleOf(tuple(part.input for part in folds))
        self.combines = all(part.combines for part in folds)
        self.commutative = all(getattr(part, "commutative", False) for part in folds)
        culprits = [part for part in folds if part.combines == self.combines]
        self.instead = next(filter(None, (getattr(p, "instead", None) for p in culprits)), None)

    def _with(self, *columns: Any) -> Iterator[Any]:
        return zip(self.parts.values(), *columns, strict=True)

    def _split(self, tuples: Batch) -> Iterator[tuple[Fold, Batch]]:
        return self._with(Tuples.parts_of(tuples, len(self.parts)))

    def _named(self, results: list[Batch]) -> Batch:
        return Columns(dict(zip(self.parts, results, strict=True)), len(results[0]))

    def zero(self) -> tuple[Any, ...]:
        return tuple([part.zero() for part in self.parts.values()])

    def add(self, state: Any, value: Any) -> tuple[Any, ...]:
        return tuple([part.add(own, item) for part, own, item in self._with(state, value)])

    def merge(self, left: Any, right: Any) -> tuple[Any, ...]:
        return tuple([part.merge(a, b) for part, a, b in self._with(left, right)])

    def present(self, state: Any) -> dict[str, Any]:
        return {name: part.present(own) for part, name, own in self._with(self.parts, state)}

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        return Tuples(*[part.fold_groups(own, groups) for part, own in self._split(values)])

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        return Tuples(*[part.merge_groups(own, groups) for part, own in self._split(states)])

    def present_groups(self, states: Batch) -> Batch:
        return self._named([part.present_groups(own) for part, own in self._split(states)])

    def finish_groups(self, values: Batch, groups: Groups) -> Batch:
        return self._named([part.finish_groups(own, groups) for part, own in self._split(values)])

    def agrees(self, result: Any, values: list[Any]) -> bool | None:
        """With a sketch among the parts: each sketch is within its bound, and the rest exact."""
        parts = [
            (part, result[name], [value[position] for value in values])
            for position, (name, part) in enumerate(self.parts.items())
        ]
        verdicts = [part.agrees(own, column) for part, own, column in parts]
        if all(verdict is None for verdict in verdicts):
            return None
        return all(
            close(own, part.present(part.fold(column))) if verdict is None else verdict
            for (part, own, column), verdict in zip(parts, verdicts, strict=True)
        )


class Reduce(Fold):
    """The user's reducer, which may change its first argument. Missing values reach it too."""

    instead = None

    def __init__(self, reducer: Reducer, zero: Callable[[], Any] | None) -> None:
        self.reducer, self.factory = reducer, zero

    def chooses_by(self) -> Function | None:
        choice = Choice.of(self.reducer.tree)
        return Field(choice.part) if choice and isinstance(choice.part, str) else None

    def contenders(self, values: Batch, groups: Groups) -> Indices | None:
        """The only values that can matter, one in each group, if the reducer just chooses."""
        choice = Choice.of(self.reducer.tree)
        return choice.places(values, groups) if choice else None

    def _on_arrays(self, values: Batch, groups: Groups) -> Batch | None:
        places = self.contenders(values, groups)
        if places is not None and len(places) == groups.count:
            return values.take(places)
        return reduced(self.reducer, values, groups)

    def zero(self) -> Any:
        return NOTHING if self.factory is None else self.factory()

    def add(self, state: Any, value: Any) -> Any:
        value = value if self.reducer.is_pure else owned(value)
        return value if state is NOTHING else self.reducer.function(state, value)

    def merge(self, left: Any, right: Any) -> Any:
        return left if right is NOTHING else self.add(left, right)

    def fold(self, values: list[Any]) -> Any:
        values = values if self.reducer.is_pure else all_owned(values)
        if self.factory is not None:
            values.insert(0, self.factory())
        return self.reducer.fold(values) if values else NOTHING

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        if self.factory is None and (totals := self._on_arrays(values, groups)):
            return totals
        return super().fold_groups(values, groups)

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        if totals := self._on_arrays(states, groups):
            return totals
        if isinstance(states, Values) and _Nothing in set(map(type, states.values)):
            return super().merge_groups(states, groups)
        fold = self.reducer.fold
        return Values([fold(group) for group in groups.lists(states)])


class MapGroups(Gather):
    """`function` of the list of all the values."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def present(self, state: list[Any]) -> Any:
        return self.function(state)

    def present_groups(self, states: Batch) -> Batch:
        return states if self.function == RECORD else super().present_groups(states)


class Sorting(Gather):
    """Gathers `(value, sort keys)` pairs."""

    def __init__(
        self, value: Function, keys: tuple[Function, ...], descending: tuple[bool, ...]
    ) -> None:
        self.input = TupleOf((value, TupleOf(keys))) if keys else value
        self.keys, self.descending = keys, descending

    def _sorted(self, state: list[Any]) -> list[Any]:
        if not self.keys:
            return state
        return sorted(state, key=lambda pair: sort_key(pair[1], self.descending))

    def _values(self, state: list[Any]) -> list[Any]:
        return [value for value, _ in state] if self.keys else list(state)

    def without_keys(self, items: list[Any]) -> list[Any]:
        """Pairs, or states made of them, as the user knows them: without their sort keys."""
        if not self.keys:
            return items
        return [self._values(item) if isinstance(item, list) else item[0] for item in items]

    def _keys(self, pairs: Batch) -> Sequence[Batch]:
        return Tuples.parts_of(Tuples.parts_of(pairs, 2)[1], len(self.keys)) if self.keys else ()


class Head(Sorting):
    """The first `count` values in the order of `keys`; all of them if `count` is `None`."""

    picks_records = True

    def __init__(
        self,
        count: int | None,
        keys: tuple[Function, ...] = (),
        descending: tuple[bool, ...] = (),
    ) -> None:
        super().__init__(RECORD, keys, descending)
        self.count, self.combines = count, count is not None

    def chooses_by(self) -> Function:
        return Constant(None)

    def add(self, state: list[Any], value: Any) -> list[Any]:
        return self.merge(state, [value])

    def merge(self, left: list[Any], right: list[Any]) -> list[Any]:
        left += right
        return self.fold(left) if self.count is not None and len(left) > 2 * self.count else left

    def fold(self, values: list[Any]) -> list[Any]:
        return self._sorted(values)[: self.count]

    def present(self, state: list[Any]) -> list[Any]:
        return self._values(self.fold(state))

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        firsts = leading(values, groups, self.count, self._keys(values), self.descending)
        return (
            Values([self.fold(own) for own in groups.lists(values)]) if firsts is None else firsts
        )

    def present_groups(self, states: Batch) -> Batch:
        if not isinstance(states, Lists):
            return super().present_groups(states)
        return Lists(Tuples.parts_of(states.items, 2)[0], states.bounds) if self.keys else states


class InOrder(Sorting):
    """`inner` over each group's values in the order of `keys`."""

    def __init__(
        self, inner: Fold, keys: tuple[Function, ...], descending: tuple[bool, ...]
    ) -> None:
        super().__init__(inner.input, keys, descending)
        self.inner = inner

    def without_keys(self, items: list[Any]) -> list[Any]:
        def named(item: Any) -> Any:
            if not isinstance(self.inner, Together) or not self.keys:
                return item
            if isinstance(item, list):
                return list(map(named, item))
            return item[0] if len(item) == 1 else dict(zip(self.inner.parts, item, strict=True))

        return list(map(named, super().without_keys(items)))

    def present(self, state: list[Any]) -> Any:
        return self.inner.present(self.inner.fold(self._values(self._sorted(state))))

    def finish_groups(self, values: Batch, groups: Groups) -> Batch:
        order = order_if_any(self._keys(values), self.descending) if self.keys else None
        if order is None:
            return super().finish_groups(values, groups)
        ordered = Tuples.parts_of(values, 2)[0].take(order)
        return self.inner.finish_groups(ordered, groups.take(order))

    def agrees(self, result: Any, values: list[Any]) -> bool | None:
        return self.inner.agrees(result, self._values(self._sorted(values)))


class FirstRecord(Builtin):
    """The first value, even a missing one."""

    picks_records = True
    commutative = False

    def chooses_by(self) -> Function:
        return Constant(None)

    def zero(self) -> Any:
        return NOTHING

    def add(self, state: Any, value: Any) -> Any:
        return value if state is NOTHING else state

    def merge(self, left: Any, right: Any) -> Any:
        return self.add(left, right)

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        return pick(values, groups.firsts, NOTHING)

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        if isinstance(states, Values) and _Nothing in set(map(type, states.values)):
            return super().merge_groups(states, groups)
        return states.take(groups.firsts)
