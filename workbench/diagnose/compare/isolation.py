"""Private copies of the user's functions and records, so that checking them changes nothing."""

from __future__ import annotations

import copy
import dataclasses
import enum
import random
import sys
import types
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import numpy as np

from workbench.core.records import ATOMS
from workbench.core.user_code import is_library_file, is_users, mentioned_names
from workbench.plan import nodes
from workbench.plan.nodes import Node
from workbench.plan.transform import transform

T = TypeVar("T")

_ATOMS = ATOMS | {bytes}
_VARIABLES = (*_ATOMS, dict, list, set, deque, Iterator)
_kept: ContextVar[dict[Any, dict[str, Any]] | None] = ContextVar("kept", default=None)
_CONTAINERS = (partial, dict, list, tuple, set, deque)


def copy_of(value: Any) -> Any:
    """A deep copy, or the value itself where nothing can copy it."""
    if type(value) in _ATOMS or (type(value) is tuple and _ATOMS.issuperset(map(type, value))):
        return value
    if type(value) is dict and _ATOMS.issuperset(map(type, value.values())):
        return copy.copy(value)
    try:
        return copy.deepcopy(value)
    except Exception:
        return value


def copies(records: list[T]) -> list[T]:
    return list(map(copy_of, records))


def fresh(value: T) -> T:
    """`value` as a new worker would get it: each function in it has its own variables.

    Modules and classes are shared, but the user's classes get back the variables that they had
    when `state_kept` began. Whatever cannot be copied, such as a lock, is shared too.
    """
    copied: T = _Copier().copy(value)
    return copied


def held(value: Any) -> list[Any]:
    """The objects that the functions within `value` can reach."""
    copier = _Copier()
    copier.copy(value)
    return list(copier.seen.values())


class _Copier:
    """A deep copy that copies functions too, which `copy.deepcopy` would share."""

    def __init__(self) -> None:
        self._memo: dict[int, Any] = {}
        self._scopes: dict[int, dict[str, Any]] = {}
        self.seen: dict[int, Any] = {}
        """The originals. Holding them also keeps their ids from being used again."""

    def copy(self, value: Any) -> Any:
        if type(value) in _ATOMS:
            return value
        if id(value) not in self._memo:
            self.seen[id(value)] = value
            try:
                self._memo[id(value)] = self._copied(value)
            except Exception:
                self._memo[id(value)] = value
        return self._memo[id(value)]

    def _copied(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.FunctionType:
            return self._function(value)
        if isinstance(value, types.ModuleType | type) or _is_global_generator(value):
            self._memo[id(value)] = value
            self._reset(value)
            return value
        if isinstance(value, types.BuiltinMethodType | types.MethodType):
            owner = self.copy(value.__self__)
            return value if owner is value.__self__ else getattr(owner, value.__name__)
        if kind in (tuple, frozenset):
            return kind(map(self.copy, value))
        if kind in (dict, list, set) and _is_flat(value):
            return value.copy()  # a large lookup table, many times faster
        self.copy(kind)
        holds_functions = isinstance(value, _CONTAINERS) or not _is_foreign(kind)
        if hasattr(kind, "__deepcopy__") or not holds_functions:
            return copy.deepcopy(value)
        recipe = value.__reduce_ex__(4)
        return value if isinstance(recipe, str) else self._rebuilt(value, *recipe)

    def _rebuilt(
        self,
        value: Any,
        make: Any,
        args: Any,
        state: Any = None,
        items: Any = None,
        pairs: Any = None,
    ) -> Any:
        """An object made again from copies of the parts that it gives to `pickle`."""
        twin = self._memo[id(value)] = make(*map(self.copy, args))
        if state is not None and hasattr(twin, "__setstate__"):
            twin.__setstate__(self.copy(state))
        elif state is not None:
            for attributes in state if isinstance(state, tuple) else [state]:
                for name, part in (attributes or {}).items():
                    object.__setattr__(twin, name, self.copy(part))
        for item in items or ():
            twin.append(self.copy(item))
        for key, part in pairs or ():
            twin[self.copy(key)] = self.copy(part)
        return twin

    def _reset(self, holder: Any) -> None:
        """Give one of the user's classes copies of the variables that it began with."""
        kept = _kept.get()
        if kept is None or not isinstance(holder, type) or isinstance(holder, enum.EnumType):
            return
        if not is_users(holder):
            return
        first = kept.setdefault(holder, _variables(holder))
        _put_back(holder, {name: self.copy(value) for name, value in first.items()})
        for base in holder.__bases__:
            self.copy(base)

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        code, cells = function.__code__, function.__closure__ or ()
        library = is_library_file(code.co_filename)
        if library and not cells:
            return function
        scope = function.__globals__
        if not library:
            basics: dict[str, Any] = {
                k: scope[k] for k in ("__builtins__", "__name__", "__package__") if k in scope
            }
            scope = self._scopes.setdefault(id(scope), basics)
        unfilled = [cell for cell in cells if id(cell) not in self._memo]
        self._memo.update({id(cell): types.CellType() for cell in unfilled})
        closure = tuple(self._memo[id(cell)] for cell in cells)
        twin = types.FunctionType(code, scope, function.__name__, None, closure)
        self._memo[id(function)] = twin
        for cell in unfilled:
            if cell != types.CellType():
                self._memo[id(cell)].cell_contents = self.copy(cell.cell_contents)
        for name in () if library else mentioned_names(code):
            if name in function.__globals__ and name not in scope:
                scope[name] = self.copy(function.__globals__[name])
        twin.__defaults__ = self.copy(function.__defaults__)
        twin.__kwdefaults__ = self.copy(function.__kwdefaults__)
        twin.__dict__.update(self.copy(function.__dict__))
        return twin


def _is_flat(container: Any) -> bool:
    return _ATOMS.issuperset(
        map(type, container.values() if type(container) is dict else container)
    )


def _is_foreign(kind: type) -> bool:
    """Whether a class is Python's or another library's, and so neither the user's nor ours."""
    module = kind.__module__
    return module in sys.modules and not module.startswith("workbench.") and not is_users(kind)


def _variables(holder: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(holder).items()
        if isinstance(value, _VARIABLES) and not name.startswith("__")
    }


def _put_back(holder: Any, variables: dict[str, Any]) -> None:
    for name, value in variables.items():
        if vars(holder).get(name) is not value:
            setattr(holder, name, value)


def _is_global_generator(value: Any) -> bool:
    return value is getattr(random.random, "__self__", None) or value is getattr(
        np.random.random, "__self__", None
    )


_CODE = ("function", "key", "value", "aggregator", "keys", "left_key", "right_key")


def code_of(node: Node) -> dict[str, Any]:
    """The attributes of a node that can hold the user's code."""
    return {name: getattr(node, name) for name in _CODE if getattr(node, name, None) is not None}


def isolated(end: Node) -> dict[Node, Node]:
    """A twin of each node that `end` needs, with fresh copies of the user's functions."""
    twins: dict[Node, Node] = {}
    copier = _Copier()

    def twin(old: Node, new: Node) -> Node:
        twins[old] = alone(new, copier)
        return twins[old]

    transform(end, twin)
    return twins


def _isolated_round(loop: nodes.Iterate, state: Node) -> Node:
    end = loop.step(state)
    return isolated(end)[end]


def alone(node: Node, copier: _Copier | None = None) -> Node:
    """`node` with fresh copies of its own functions, to apply to given records."""
    if isinstance(node, nodes.Iterate):
        return dataclasses.replace(node, step=partial(_isolated_round, node))
    copier = copier or _Copier()
    return dataclasses.replace(node, **{k: copier.copy(v) for k, v in code_of(node).items()})


@contextmanager
def state_kept() -> Iterator[None]:
    """Leave the global random generators, and the user's classes, as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    kept: dict[Any, dict[str, Any]] = {}
    token = _kept.set(kept)
    try:
        yield
    finally:
        _kept.reset(token)
        for holder, variables in kept.items():
            _put_back(holder, variables)
        random.setstate(python)
        np.random.set_state(numpy)
