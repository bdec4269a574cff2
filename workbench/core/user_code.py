"""What counts as the user's code, and the variables that a function can reach."""

from __future__ import annotations

import dis
import functools
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from workbench.core.calls import PACKAGE

_GLOBAL_OPERATIONS = ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL")


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    # On Windows the first site folder is the whole environment, which may hold the user's files.
    folders += [folder for folder in site.getsitepackages() if folder != sys.prefix]
    folders += [site.getusersitepackages(), PACKAGE]
    return tuple(os.path.normcase(os.path.join(folder, "")) for folder in folders)


@functools.lru_cache(maxsize=4096)
def is_library_file(filename: str) -> bool:
    """Whether code with this `co_filename` is Python's, an installed package's or our own."""
    path = os.path.normcase(filename)
    return path.startswith((*_library_folders(), "<frozen")) or "site-packages" in path


def is_local_module(module: object) -> bool:
    """Whether a module is a Python file of the user's own, and not an installed one."""
    file = module.__dict__.get("__file__") if type(module) is ModuleType else None
    return isinstance(file, str) and file.endswith(".py") and not is_library_file(file)


def is_users(definition: Any) -> bool:
    """Whether a class or function was defined in a cell, a script or a local module."""
    name = definition.__module__
    return name == "__main__" or is_local_module(sys.modules.get(name))


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of each function, class and comprehension within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def mentioned_names(code: CodeType) -> list[str]:
    """Every global and attribute name in `code` or nested in it."""
    return [name for part in nested_code(code) for name in part.co_names]


@functools.lru_cache(maxsize=1024)
def global_names(code: CodeType, operations: tuple[str, ...] = _GLOBAL_OPERATIONS) -> list[str]:
    """The globals and builtins that `code` reads or sets, or touches with other `operations`."""
    steps = (step for part in nested_code(code) for step in dis.get_instructions(part))
    return list(dict.fromkeys(step.argval for step in steps if step.opname in operations))


def outer_value(function: FunctionType, name: str) -> Any:
    """The value of an enclosing or global variable, or `...` if it has none."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    try:
        return cells[name].cell_contents if name in cells else function.__globals__[name]
    except (KeyError, ValueError):
        return ...


def outer_variables(function: FunctionType) -> dict[str, Any]:
    """The global and enclosing variables that a function uses and that have values. No builtins."""
    names = (*global_names(function.__code__), *function.__code__.co_freevars)
    return {name: value for name in names if (value := outer_value(function, name)) is not ...}
