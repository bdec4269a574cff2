"""The user's classes as code.

A notebook does not record where a class was defined, so each is written from what it holds.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import inspect
import typing
from collections.abc import Callable, Iterator
from functools import cached_property, partial, total_ordering
from types import FunctionType, MemberDescriptorType
from typing import Any

from workbench.export.functions import Needs, Source, decorated_function
from workbench.export.layout import INDENT, Code, called, laid_out, prefixed, string
from workbench.export.scope import Scope, Unwritable
from workbench.expr import definitions

_DATACLASS_DEFAULTS = {"init": True, "repr": True, "eq": True}
_DATACLASS_OPTIONS = (*_DATACLASS_DEFAULTS, "order", "unsafe_hash", "frozen")
_FIELD_DEFAULTS = {"init": True, "repr": True, "compare": True, "hash": None, "kw_only": False}
_GENERATORS = ("dataclasses", "enum", "collections", "typing", "functools", "reprlib")


def class_code(name: str, kind: type, scope: Scope) -> str:
    is_record = kind.__bases__ == (tuple,) and hasattr(kind, "_fields")
    if is_record and not inspect.get_annotations(kind):
        return _namedtuple(name, kind, scope)
    if type(kind).__module__ not in ("builtins", "abc", "enum"):
        raise Unwritable
    bases = [typing.NamedTuple] if is_record else kind.__bases__
    codes = [str(scope.code(base)) for base in bases if base not in (object, typing.Generic)]
    head = [*_decorators(kind, scope), f"class {called(name, codes) if codes else name}:"]
    needs = Needs(scope)
    fields = dict(_fields(kind, scope))
    methods: list[Callable[[str], str]] = []
    for attribute, value in vars(kind).items():
        if getattr(value, "__globals__", {}).get("__name__", "").startswith("workbench."):
            value = inspect.unwrap(value)  # the base class wrapped it, and will again
        if attribute in fields or _is_generated(kind, attribute, value):
            continue
        if functions := _functions(value):
            for function in functions:
                source = Source(function, needs, decorated=True)
                methods.append(partial(source.written, name=_spelled(attribute, function)))
        else:
            fields[attribute] = prefixed(f"{attribute} = ", scope.code(value))

    def define(margin: str) -> str:
        inner = margin + INDENT
        blocks = ["\n".join(laid_out(code, inner) for code in fields.values())] if fields else []
        body = "\n\n".join(blocks + [method(inner) for method in methods]) or f"{inner}pass"
        return "\n".join([*(margin + line for line in head), body])

    return needs.enclosed(name, define)


def _namedtuple(name: str, kind: Any, scope: Scope) -> str:
    options = {"defaults": scope.code(list(kind._field_defaults.values()))}
    options = options if kind._field_defaults else {}
    if any(field.startswith("_") for field in kind._fields):
        options["rename"] = "True"
    args = [string(kind.__name__), scope.code(list(kind._fields))]
    maker = scope.bind("namedtuple", collections.namedtuple)
    return laid_out(prefixed(f"{name} = ", called(maker, args, options)))


def _decorators(kind: type, scope: Scope) -> Iterator[str]:
    orderings = (vars(kind).get(name) for name in ("__lt__", "__gt__"))
    if any(getattr(method, "__module__", None) == "functools" for method in orderings):
        yield f"@{scope.bind('total_ordering', total_ordering)}"
    if options := vars(kind).get("__dataclass_params__"):
        changed = {
            name: str(getattr(options, name))
            for name in _DATACLASS_OPTIONS
            if getattr(options, name) != _DATACLASS_DEFAULTS.get(name, False)
        }
        if "__slots__" in vars(kind):
            changed["slots"] = "True"
        decorator = scope.bind("dataclass", dataclasses.dataclass)
        yield f"@{called(decorator, [], changed) if changed else decorator}"


def _annotation(hint: Any, scope: Scope) -> str:
    if isinstance(hint, type) and hint.__module__ == "builtins" and scope.home(hint):
        return str(scope.code(hint))
    return string(hint if isinstance(hint, str) else getattr(hint, "__name__", None) or str(hint))


def _fields(kind: Any, scope: Scope) -> Iterator[tuple[str, Code]]:
    """The declaration of each field of a dataclass or named tuple, or member of an enum."""
    if issubclass(kind, enum.Enum):
        for name, member in kind.__members__.items():
            yield name, prefixed(f"{name} = ", scope.code(member.value))
        return
    is_dataclass = "__dataclass_fields__" in vars(kind)
    real = {field.name: field for field in dataclasses.fields(kind)} if is_dataclass else {}
    for name, hint in inspect.get_annotations(kind).items():
        if name in real:
            default = _field_default(real[name], scope)
        elif name in vars(kind).get("_fields", ()):
            defaults = kind._field_defaults
            default = scope.code(defaults[name]) if name in defaults else None
        elif is_dataclass and "InitVar" in str(hint):
            raise Unwritable
        else:
            continue
        declared = f"{name}: {_annotation(hint, scope)}"
        yield name, declared if default is None else prefixed(f"{declared} = ", default)


def _field_default(field: dataclasses.Field[Any], scope: Scope) -> Code | None:
    unset = dict.fromkeys(("default", "default_factory"), dataclasses.MISSING) | _FIELD_DEFAULTS
    options = {
        name: scope.code(getattr(field, name))
        for name, usual in unset.items()
        if getattr(field, name) is not usual
    }
    if set(options) <= {"default"}:
        return options.get("default")
    return called(scope.bind("field", dataclasses.field), [], options)


def _is_generated(kind: type, name: str, value: Any) -> bool:
    """Whether Python, `dataclass` or the like put it there, and will again."""
    function = getattr(value, "__func__", value)
    if isinstance(function, FunctionType) and name != "__annotate_func__":
        module = function.__globals__.get("__name__", "")
        if module in _GENERATORS or module.startswith("namedtuple_"):
            return True
        return (
            "__dataclass_fields__" in vars(kind)
            and "__create_fn__" in function.__code__.co_qualname
        )
    if name == "__slots__":
        return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")
    own_tuple = "_fields" in vars(kind) and name.startswith("_")
    own_enum = issubclass(kind, enum.Enum) and name.startswith("_")
    special = (name.startswith("__") and name.endswith("__")) or name == "_abc_impl"
    return special or own_tuple or own_enum or isinstance(value, MemberDescriptorType)


def _functions(value: Any) -> list[FunctionType]:
    """The functions in the class's body that make the attribute `value`."""
    parts = [getattr(value, "__func__", value)]
    if isinstance(value, property):
        parts = [value.fget, value.fset, value.fdel]
    elif isinstance(value, cached_property):
        parts = [value.func]
    functions = [decorated_function(part) or part for part in parts if part is not None]
    if not all(isinstance(function, FunctionType) for function in functions):
        return []
    found = definitions.find(functions[0].__code__)
    declared = getattr(found and found[0], "decorator_list", None)
    if functions != [value] and not declared and functions[0].__name__ != "__new__":
        return []  # wrapped by a call, as in `zero = staticmethod(f)`
    return functions


def _spelled(attribute: str, function: FunctionType) -> str:
    """A private method's name as it was written, before Python put the class's in front."""
    private = function.__name__.startswith("__") and attribute.endswith(function.__name__)
    return function.__name__ if private else attribute
