"""Private copies of the user's functions and records, so that checking them changes nothing."""

from __future__ import annotations

import copy
import dataclasses
import enum
import importlib.util
import os
import random
import site
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from workbench.core.records import ATOMS
from workbench.plan import nodes
from workbench.plan.nodes import Node

T = TypeVar("T")

_ATOMS = ATOMS | {bytes}
_VARIABLES = (*_ATOMS, dict, list, set, deque, Iterator)
_kept: ContextVar[dict[Any, dict[str, Any]] | None] = ContextVar("kept", default=None)
_PACKAGE = os.path.dirname(os.path.dirname(nodes.__file__))
_LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (
        _PACKAGE,
        os.path.dirname(os.__file__),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
)


def _heeding_memo() -> Callable[[Any, dict[int, Any]], Any]:
    """`deepcopy`, which from Python 3.14 would share a function without looking in its memo."""
    if not hasattr(copy, "_atomic_types") or not (copy.__spec__ and copy.__spec__.loader):
        return copy.deepcopy
    own: Any = importlib.util.module_from_spec(copy.__spec__)
    copy.__spec__.loader.exec_module(own)
    functions = {types.FunctionType, types.BuiltinFunctionType}
    own._atomic_types -= functions
    own._deepcopy_dispatch |= dict.fromkeys(functions, lambda function, memo: function)
    return own.deepcopy  # type: ignore[no-any-return]


_deepcopy = _heeding_memo()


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


@lru_cache(maxsize=4096)
def _is_library(filename: str) -> bool:
    return filename.startswith((*_LIBRARIES, "<frozen"))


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
    def __init__(self) -> None:
        self._memo: dict[int, Any] = {}
        self._scopes: dict[int, dict[str, Any]] = {}
        self.seen: dict[int, Any] = {}

    def copy(self, value: Any) -> Any:
        self._prepare(value)
        known = len(self._memo)
        try:
            return _deepcopy(value, self._memo)
        except Exception:
            while len(self._memo) > known:  # half-made copies
                self._memo.popitem()
            return value

    def _prepare(self, value: Any) -> None:
        """Tell `deepcopy`, which would share them, about the functions within `value`."""
        if type(value) in _ATOMS or id(value) in self.seen:
            return
        self.seen[id(value)] = value
        if isinstance(value, types.FunctionType):
            self._function(value)
        elif isinstance(value, types.ModuleType | type) or _is_global_generator(value):
            self._memo[id(value)] = value
            self._reset(value)
        elif isinstance(value, types.BuiltinMethodType | types.MethodType):
            self._method(value)
        elif type(value) in (dict, list, set) and _ATOMS.issuperset(map(type, _holdings(value))):
            self._memo[id(value)] = value.copy()  # a large lookup table, many times faster
        else:
            self._prepare(type(value))
            for part in _holdings(value):
                self._prepare(part)

    def _reset(self, holder: Any) -> None:
        """Give one of the user's classes copies of the variables that it began with."""
        kept = _kept.get()
        if kept is None or not _is_users(holder):
            return
        first = kept.setdefault(holder, _variables(holder))
        _put_back(holder, {name: self.copy(value) for name, value in first.items()})
        for base in holder.__bases__:
            self._prepare(base)

    def _method(self, method: Any) -> None:
        owner = self.copy(method.__self__)
        if owner is not method.__self__:
            self._memo[id(method)] = getattr(owner, method.__name__, method)

    def _function(self, function: types.FunctionType) -> None:
        code, cells = function.__code__, function.__closure__ or ()
        library = _is_library(code.co_filename)
        if library and not cells:
            return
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
        for name in () if library else names_in(code):
            if name in function.__globals__ and name not in scope:
                scope[name] = self.copy(function.__globals__[name])
        twin.__defaults__ = self.copy(function.__defaults__)
        twin.__kwdefaults__ = self.copy(function.__kwdefaults__)
        twin.__dict__.update(self.copy(function.__dict__))


def _is_users(holder: Any) -> bool:
    if not isinstance(holder, type) or isinstance(holder, enum.EnumType):
        return False
    filename = getattr(sys.modules.get(holder.__module__), "__file__", None)
    return not _is_library(filename) if filename else holder.__module__ == "__main__"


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


def _holdings(value: Any) -> list[Any]:
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | set):
        return list(value)
    module = sys.modules.get(type(value).__module__)
    filename = getattr(module, "__file__", None) or ""
    if _is_library(filename) and not filename.startswith(_PACKAGE):
        return []
    return list(getattr(value, "__dict__", {}).values())


def _is_global_generator(value: Any) -> bool:
    return value is getattr(random.random, "__self__", None) or value is getattr(
        np.random.random, "__self__", None
    )


def names_in(code: types.CodeType) -> list[str]:
    inner = [names_in(part) for part in code.co_consts if isinstance(part, types.CodeType)]
    return [*code.co_names, *(name for names in inner for name in names)]


_CODE = ("function", "key", "value", "aggregator", "keys", "left_key", "right_key")


def code_of(node: Node) -> dict[str, Any]:
    """The attributes of a node that can hold the user's code."""
    return {name: getattr(node, name) for name in _CODE if getattr(node, name, None) is not None}


def rewired(node: Node, inputs: list[Node], **changes: Any) -> Node:
    """`node` reading from other `inputs`."""
    names = ("left", "right") if isinstance(node, nodes.Binary) else ("input",)
    changes.update(zip(names, inputs, strict=False))
    return dataclasses.replace(node, **changes)


def rebuilt(end: Node, swaps: Mapping[Node, Node]) -> Node:
    """The chain that ends in `end`, with some of its nodes swapped for others."""
    new = dict(swaps)
    for node in nodes.upstream(end, stop=swaps.__contains__):
        if node not in new and any(source in new for source in node.inputs):
            new[node] = rewired(node, [new.get(source, source) for source in node.inputs])
    return new.get(end, end)


def isolated(end: Node) -> dict[Node, Node]:
    """A twin of each node that `end` needs, with fresh copies of the user's functions."""
    plan = nodes.upstream(end)
    twins: dict[Node, Node] = {}
    copier = _Copier()
    for node in plan:
        code = {name: copier.copy(part) for name, part in code_of(node).items()}
        if isinstance(node, nodes.Iterate):
            code["step"] = partial(_isolated_round, node)
        twins[node] = rewired(node, [twins[source] for source in node.inputs], **code)
    return twins


def _isolated_round(loop: nodes.Iterate, state: Node) -> Node:
    end = loop.step(state)
    return isolated(end)[end]


def alone(node: Node) -> Node:
    """`node` with fresh copies of its own functions, to apply to given records."""
    if isinstance(node, nodes.Iterate):
        return dataclasses.replace(node, step=partial(_isolated_round, node))
    copier = _Copier()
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
