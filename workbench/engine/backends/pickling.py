"""Pickling between the kernel and the workers.

Code from cells and local modules travels by value, so workers run what the kernel holds now.
A class that comes back is left as it is: cloudpickle alone would overwrite its methods with
copies whose globals are frozen.
"""

from __future__ import annotations

import copyreg
import functools
import io
import pickle
import pkgutil
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from enum import EnumType
from operator import attrgetter
from types import CodeType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, ClassVar, TypeAlias, cast

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from workbench.core.calls import Call
from workbench.core.errors import UsageError
from workbench.core.records import ISO_WEEK
from workbench.core.user_code import is_library_file, is_local_module, is_users, outer_variables
from workbench.expr import definitions

_BufferCallback: TypeAlias = Callable[[pickle.PickleBuffer], bool]
_Memoized: Any = type(functools.cache(len))
_DISPATCHER = cast(FunctionType, functools.singledispatch(len)).__code__
_SHARED_GENERATORS = {"random": "random", "numpy.random": "rand"}
"""Modules whose functions are methods of one hidden generator, and one such function."""
_originals: weakref.WeakSet[type] = weakref.WeakSet()
_copies: weakref.WeakSet[type] = weakref.WeakSet()
_registry_lock = threading.RLock()
"""cloudpickle's list of modules to pickle by value is global."""


def _is_defined_here(code: Any) -> bool:
    try:
        return attrgetter(code.__qualname__)(sys.modules[code.__module__]) is code
    except (KeyError, AttributeError):
        return False


def _update_copy(kind: type, change: tuple[Callable[[type, Any], object], Any]) -> None:
    if kind not in _originals and not _is_defined_here(kind):
        set_state, state = change
        _copies.add(kind)
        set_state(kind, state)


def _memoize(function: Any, maxsize: int | None, typed: bool) -> Any:
    return functools.lru_cache(maxsize, typed)(function)


def _register(dispatcher: Any, cases: Mapping[type, Any]) -> None:
    for kind, function in cases.items():
        dispatcher.register(kind, function)


def _travels_by_value(function: Any) -> bool:
    """Whether a worker could not import it, or might import an older version."""
    return is_users(function) or not _is_defined_here(function)


def _reduce_generator(shared: str, generator: Any) -> Any:
    if generator is pkgutil.resolve_name(shared):
        return pkgutil.resolve_name, (shared,)
    return generator.__reduce__()


def _builtin_base(kind: type[BaseException]) -> Any:
    return next(base for base in kind.__mro__ if base.__module__ == "builtins")


def _load_exception(kind: type[BaseException], args: Any, attributes: Any) -> BaseException:
    base = _builtin_base(kind)
    error: BaseException = base.__new__(kind, *args)
    base.__init__(error, *args)
    error.__dict__.update(attributes)
    return error


def _reduce_array(array: NDArray[Any]) -> Any:
    """A column of numbers takes a third of the time this way, and a small block is mostly those."""
    if array.ndim == 1 and array.dtype.kind in "biuf" and array.flags.c_contiguous and len(array):
        return np.frombuffer, (pickle.PickleBuffer(array.data), array.dtype.str)
    return array.__reduce_ex__(5)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer_callback: _BufferCallback | None = None) -> None:
        # cloudpickle's own table is a ChainMap, which costs a microsecond for each object.
        self.dispatch_table = copyreg.dispatch_table | _CLOUDPICKLE_TABLE
        self._file = io.BytesIO()
        super().__init__(self._file, protocol=5, buffer_callback=buffer_callback)

    def dumps(self, value: object) -> bytes:
        self.dump(value)
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, _SPECIAL):
            return NotImplemented
        if isinstance(value, BaseException):
            return self.reduce_exception(value)
        if str(getattr(value, "__module__", "")).startswith("workbench.") and _is_defined_here(
            value
        ):
            return NotImplemented  # most of a task is these, and cloudpickle is slow to decide
        return self.reduce_code(value)

    def reduce_exception(self, error: BaseException) -> Any:
        kind, base = type(error), _builtin_base(type(error))
        if kind is base or kind.__reduce__ is not base.__reduce__:
            # Not left to copyreg, where Dask puts a reducer that takes the whole chain of causes.
            return error.__reduce_ex__(5)
        # The default calls __init__ with `args`, which most exceptions with fields reject.
        return _load_exception, (kind, error.__reduce__()[1], error.__dict__)

    def reduce_code(self, value: Any) -> Any:
        # What functools' decorators make holds caches and locks, so each is made again.
        if isinstance(value, functools.cached_property):
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, _Memoized) and _travels_by_value(value):
            return _memoize, (value.__wrapped__, *value.cache_parameters().values())
        if (
            isinstance(value, FunctionType)
            and value.__code__ is _DISPATCHER
            and _travels_by_value(value)
        ):
            cases = dict(vars(value)["registry"])
            return functools.singledispatch, (cases.pop(object),), cases, None, None, _register
        reduced = super().reducer_override(value)
        if not isinstance(value, type) or reduced is NotImplemented or len(reduced) < 6:
            return reduced
        make, arguments, state, _, _, set_state = reduced
        state[0].pop("__slotnames__", None)  # pickle adds it on first use, which is no change
        if (slots := vars(value).get("__slots__")) and not isinstance(value, EnumType):
            arguments[3]["__slots__"] = slots  # cloudpickle would give the copy a dict
        self.sending(value)
        return make, arguments, (set_state, state), None, None, _update_copy

    def sending(self, kind: type) -> None:
        """Called for each class that is pickled by value."""


_SPECIAL = (type, FunctionType, ModuleType, BaseException, _Memoized, functools.cached_property)
_CLOUDPICKLE_TABLE = dict(cloudpickle.Pickler.dispatch_table.maps[0])
_CLOUDPICKLE_TABLE[np.ndarray] = _reduce_array
# It would pickle as a plain tuple, which has no `week`.
_CLOUDPICKLE_TABLE[ISO_WEEK] = lambda week: (date.isocalendar, (date.fromisocalendar(*week),))


class _WorkerPickler(_Pickler):
    """Remembers installed classes and functions, since looking them up is most of a small frame."""

    _installed: ClassVar[dict[int, object]] = {}

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, _SPECIAL) or id(value) in self._installed:
            return NotImplemented
        reduced = super().reducer_override(value)
        named = reduced is NotImplemented and isinstance(value, type | FunctionType)
        if named and not is_local_module(sys.modules.get(value.__module__)):
            self._installed[id(value)] = value
        return reduced


def nested_run() -> UsageError:
    return UsageError(
        "a chain cannot be used inside a step's function. Compute it first, as with collect() or "
        "item(), and use that value in the function; or join the two chains."
    )


class _CallLeftBehind:
    """On a worker, the call of a chain that a function captured. Any use of the chain reads it."""

    def __bool__(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else nested_run()


def _reduce_call(call: Call) -> Any:
    return NoneType if call.owner == "agg" else _CallLeftBehind, ()


def _reduce_with_source(code: CodeType) -> Any:
    make, parts = _CLOUDPICKLE_TABLE[CodeType](code)
    source = None if is_library_file(code.co_filename) else definitions.proven_source(code)
    return (definitions.received, (source, *parts)) if source else (make, parts)


class _KernelPickler(_Pickler):
    def __init__(self) -> None:
        super().__init__()
        self.dispatch_table[Call] = _reduce_call
        self.dispatch_table[CodeType] = _reduce_with_source
        # After `from random import choice`, a copy would draw the same numbers in every task.
        for module, name in _SHARED_GENERATORS.items():
            if function := getattr(sys.modules.get(module), name, None):
                reduce = functools.partial(_reduce_generator, f"{module}:{name}.__self__")
                self.dispatch_table[type(function.__self__)] = reduce

    def sending(self, kind: type) -> None:
        if kind not in _copies:
            _originals.add(kind)


class _ByValuePickler(_KernelPickler):
    """Also sends the functions, classes and variables of local modules by value."""

    def __init__(self) -> None:
        super().__init__()
        self.modules: list[ModuleType] = []

    def dumps(self, value: object) -> bytes:
        with _registry_lock:
            try:
                return super().dumps(value)
            finally:
                for module in self.modules:
                    cloudpickle.unregister_pickle_by_value(module)

    def reduce_code(self, value: Any) -> Any:
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        if (
            module is not None
            and is_local_module(module)
            and module.__name__ != "__main__"
            and sys.modules.get(module.__name__) is module
            and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
        ):
            cloudpickle.register_pickle_by_value(module)
            self.modules.append(module)
        return super().reduce_code(value)


class _BorrowingPickler(_ByValuePickler):
    """Leaves some variables of local modules for the worker to import."""

    def __init__(self, borrowed: Mapping[int, str]) -> None:
        super().__init__()
        self._borrowed = borrowed

    def persistent_id(self, value: object) -> str | None:
        return self._borrowed.get(id(value))


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return pkgutil.resolve_name(name)


def _unpicklable_globals(modules: list[ModuleType]) -> dict[int, str]:
    return {
        id(value): f"{module.__name__}:{name}"
        for module in modules
        for name, value in list(vars(module).items())
        if not name.startswith("__") and not _succeeds(dumps, value)
    }


def ship(value: object) -> bytes:
    """Pickle in the kernel, for `unship`."""
    pickler = _ByValuePickler()
    try:
        return pickler.dumps(value)
    except Exception:
        by_reference = _KernelPickler().dumps(value)
    # A local module holds a lock or a connection. The worker imports its own, and only that.
    borrowed: dict[int, str] = {}
    while not (more := _unpicklable_globals(pickler.modules)).keys() <= borrowed.keys():
        borrowed |= more
        pickler = _BorrowingPickler(borrowed)
        try:
            return pickler.dumps(value)
        except Exception:
            continue
    return by_reference


def unship(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


def dumps(value: object, buffer_callback: _BufferCallback | None = None) -> bytes:
    """Pickle on a worker, for `pickle.loads` in any process."""
    return _WorkerPickler(buffer_callback).dumps(value)


def _succeeds(pickled: Callable[[object], bytes], value: object) -> bool:
    try:
        pickled(value)
    except Exception:
        return False
    return True


def can_ship(value: object) -> bool:
    return _succeeds(dumps, value)


def unshippable_variable(value: object) -> str | None:
    """The name of the user's variable that keeps `value` from being pickled."""
    name, seen = None, {id(value)}
    while True:
        parts = ((n, part) for n, part in _parts(value) if id(part) not in seen)
        found = next(((n, part) for n, part in parts if not can_ship(part)), None)
        if found is None:
            return name
        own_name, value = found
        if own_name:
            name = name + own_name if name and own_name[0] == "." else own_name.lstrip(".")
        seen.add(id(value))


def _parts(value: Any) -> Iterator[tuple[str | None, Any]]:
    """What `value` holds, each with the user's name for it. An attribute's starts with a dot."""
    if isinstance(value, FunctionType):
        code, defaults = value.__code__, value.__defaults__ or ()
        yield from outer_variables(value).items()
        yield from zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1], strict=False)
        yield from (value.__kwdefaults__ or {}).items()
    elif isinstance(value, MethodType):
        yield from (("self", value.__self__), (None, value.__func__))
    elif isinstance(value, functools.partial):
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
        yield None, type(value)
