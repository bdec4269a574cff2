"""The user's own aggregators."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

from workbench.agg.base import Given
from workbench.agg.conditions import only
from workbench.agg.ownership import owned
from workbench.core.calls import step
from workbench.core.errors import UsageError, brief
from workbench.core.missing import is_missing
from workbench.expr.expression import Reducer, as_function
from workbench.plan.aggregator import Fold

Binary: TypeAlias = Callable[[Any, Any], Any] | str

_NEEDED = ("zero", "add", "merge")


class Aggregator(Fold):
    """Your own aggregator: pass `zero`, `add`, `merge` and maybe `present`, or subclass it.

    >>> span = agg.Aggregator(zero=set, add="a | {b}", merge="a | b", present="max(_) - min(_)")
    >>> wb.from_records([4, None, 9]).aggregate(span).item()
    5

    `zero()` makes a fresh state, `add(state, value)` and `merge(left, right)` return the next one
    and may change their first argument, and `present(state)` gives the result. Missing values never
    reach `add`. Holds one state a key.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is Aggregator:
            return _assemble(*args, **kwargs)
        if lacking := [name for name in _NEEDED if getattr(cls, name) is getattr(Aggregator, name)]:
            raise UsageError(f"{cls.__name__} must define {' and '.join(lacking)}.")
        return super().__new__(cls)

    def __init__(self, of: Given = None, *, where: Given = None, **functions: Any) -> None:
        if functions:
            raise UsageError(f"{type(self).__name__} takes no {next(iter(functions))}=.")
        self.input = as_function(of)
        only(where, self)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        owner = next(base for base in cls.__mro__ if "add" in vars(base))
        if owner is cls or not issubclass(owner, Aggregator):
            cls.add = _skipping_missing(vars(owner)["add"])  # type: ignore[method-assign]

    def zero(self) -> Any:
        """A fresh state for no values."""
        raise NotImplementedError

    def add(self, state: Any, value: Any) -> Any:
        """The state after one more value."""
        raise NotImplementedError

    def merge(self, left: Any, right: Any) -> Any:
        """The state for `left`'s values followed by `right`'s."""
        raise NotImplementedError


def _kept(name: str, before: Any, after: Any) -> Any:
    if after is None and isinstance(before, list | dict | set):
        raise UsageError(f"{name} gave None. It must return the state, even one that it changed.")
    return after


def _skipping_missing(method: Any) -> Callable[..., Any]:
    @wraps(getattr(method, "__func__", method))
    def add(self: Aggregator, state: Any, value: Any) -> Any:
        if is_missing(value):
            return state
        bound = method.__get__(self) if hasattr(method, "__get__") else method
        return _kept("add", state, bound(state, owned(value)))

    return add


@Aggregator.register
class Assembled(Fold):
    """An aggregator made of the user's functions."""

    def __init__(self, of: Given, zero: Any, add: Any, merge: Any, present: Given = None) -> None:
        if not callable(zero):
            raise UsageError(
                f"zero must be a function that makes a fresh state, such as list or lambda: 0, "
                f"not {brief(zero)}."
            )
        self.input, self.factory = as_function(of), zero
        self.adder, self.merger, self.presenter = Reducer(add), Reducer(merge), as_function(present)

    def zero(self) -> Any:
        return self.factory()

    def add(self, state: Any, value: Any) -> Any:
        if is_missing(value):
            return state
        is_safe = self.adder.is_pure and self.merger.is_pure
        return _kept("add", state, self.adder(state, value if is_safe else owned(value)))

    def merge(self, left: Any, right: Any) -> Any:
        return _kept("merge", left, self.merger(left, right))

    def present(self, state: Any) -> Any:
        return self.presenter(state)

    def __repr__(self) -> str:
        return self.call.label if self.call else "agg.Aggregator(...)"


def _from_functions(
    of: Given = None,
    *,
    zero: Callable[[], Any] | None = None,
    add: Binary | None = None,
    merge: Binary | None = None,
    present: Given = None,
    where: Given = None,
) -> Fold:
    """Your own aggregator, from its functions."""
    if lacking := [
        n for n, given in zip(_NEEDED, (zero, add, merge), strict=True) if given is None
    ]:
        raise UsageError(f"An aggregator needs {'= and '.join(lacking)}=.")
    return only(where, Assembled(of, zero, add, merge, present))


_from_functions.__name__ = Aggregator.__name__  # the name under which the call is recorded
_assemble = step("agg")(_from_functions)


@step("agg")
def monoid(
    zero_factory: Callable[[], Any], merge: Binary, of: Given = None, *, where: Given = None
) -> Fold:
    """Your own aggregator, for values that `merge` joins associatively, from `zero_factory()`.

    >>> wb.from_records([2, 3, 4]).aggregate(agg.monoid(lambda: 1, "a * b")).item()
    24

    Holds one value a key.
    """
    return only(where, Assembled(of, zero_factory, merge, merge))
