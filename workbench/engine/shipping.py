"""Pickling between the kernel and the workers.

Code from cells and local modules travels by value, so workers run what the kernel holds now.
Classes come back by reference: a copy would overwrite the notebook's own methods.
"""

from __future__ import annotations

import inspect
import io
import os
import pickle
import site
import sys
import sysconfig
import threading
import uuid
import weakref
from collections.abc import Iterator
from functools import cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle

_own: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_tokens: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()
_registry_lock = threading.RLock()


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    return tuple(f + os.sep for f in (*folders, os.path.dirname(os.path.dirname(__file__))))


@cache
def _is_local_file(file: str) -> bool:
    installed = file.startswith(_library_folders()) or "site-packages" in file
    return file.endswith(".py") and not installed


def is_local(module: object) -> bool:
    """Whether a module is the user's own, and not an installed one."""
    file = module.__dict__.get("__file__") if type(module) is ModuleType else None
    return isinstance(file, str) and _is_local_file(file)


def _token(kind: type) -> str:
    if kind not in _tokens:
        _tokens[kind] = uuid.uuid4().hex
        _own[_tokens[kind]] = kind
    return _tokens[kind]


def _load_class(token: str, definition: bytes) -> type:
    kind = _own.get(token) or pickle.loads(definition)
    _tokens.setdefault(kind, token)
    return kind


def _load_exception(kind: type[BaseException], args: Any, attributes: Any) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    error.__dict__.update(attributes)
    return error


class _Outbound(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, local_by_value: bool) -> None:
        super().__init__(file, protocol=5)
        self.local_by_value = local_by_value
        self.classes: list[tuple[str, type]] = []
        self.registered: list[ModuleType] = []

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, type | FunctionType | ModuleType):
            return NotImplemented
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        if (
            self.local_by_value
            and module is not None
            and is_local(module)
            and sys.modules.get(module.__name__) is module
            and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
        ):
            cloudpickle.register_pickle_by_value(module)
            self.registered.append(module)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self.classes.append((_token(value), value))
        return reduced


class _Inbound(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, BaseException) and type(value).__reduce__ is BaseException.__reduce__:
            if type(value).__module__ == "builtins":
                return NotImplemented
            # The default calls __init__ with `args`, which most exceptions with fields reject.
            return _load_exception, (type(value), value.args, value.__dict__)
        if not isinstance(value, type | FunctionType):
            return NotImplemented
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            return _load_class, (_token(value), cloudpickle.dumps(value))
        return reduced


def _ship(value: object, local_by_value: bool) -> bytes:
    file = io.BytesIO()
    pickler = _Outbound(file, local_by_value)
    with _registry_lock:
        try:
            pickler.dump(value)
            pickler.dump(list(pickler.classes))
        finally:
            for module in pickler.registered:
                cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def ship(value: object) -> bytes:
    """Pickle in the kernel, for `unship`."""
    try:
        return _ship(value, local_by_value=True)
    except Exception:  # a module that holds a lock or a connection is imported by the worker
        return _ship(value, local_by_value=False)


def unship(data: bytes) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    value = unpickler.load()
    for token, kind in unpickler.load():
        _tokens.setdefault(kind, token)
    return value


def dumps(value: object) -> bytes:
    """Pickle on a worker, for `pickle.loads` in any process."""
    file = io.BytesIO()
    _Inbound(file, protocol=5).dump(value)
    return file.getvalue()


def can_ship(value: object) -> bool:
    try:
        ship(value)
    except Exception:
        return False
    return True


def unshippable_variable(value: object) -> str | None:
    """The name of the user's variable that keeps `value` from being pickled."""
    name, seen = None, {id(value)}
    while True:
        parts = ((n, part) for n, part in _parts(value) if id(part) not in seen)
        found = next(((n, part) for n, part in parts if not can_ship(part)), None)
        if found is None:
            return name
        if found[0]:
            name = f"{name}.{found[0][1:]}" if name and found[0][0] == "." else found[0].lstrip(".")
        value = found[1]
        seen.add(id(value))


def _parts(value: Any) -> Iterator[tuple[str | None, Any]]:
    if isinstance(value, FunctionType):
        variables = inspect.getclosurevars(value)
        yield from (variables.nonlocals | variables.globals).items()  # type: ignore[operator]
        parameters = inspect.signature(value).parameters.values()
        yield from ((parameter.name, parameter.default) for parameter in parameters)
    elif isinstance(value, MethodType):
        yield from (("self", value.__self__), (None, value.__func__))
    elif isinstance(value, partial):
        yield from ((None, part) for part in (value.func, *value.args))
        yield from value.keywords.items()
    elif isinstance(value, dict):
        for name, part in value.items():
            captured = isinstance(name, str) and name.startswith("_at_")
            yield (name.removeprefix("_at_") if captured else None), part
    elif isinstance(value, list | tuple):
        yield from ((None, part) for part in value)
    else:
        ours = type(value).__module__.startswith("workbench.")
        attributes = getattr(value, "__dict__", {})
        yield from ((None if ours else f".{name}", part) for name, part in attributes.items())
