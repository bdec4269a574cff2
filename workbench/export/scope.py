"""The top-level names of the code being written, and the statements that give them values."""

from __future__ import annotations

import ast
import builtins
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count, groupby
from operator import itemgetter
from types import ModuleType
from typing import Any

from workbench.export.layout import Code, is_name

ATOMS = (type(None), bool, int, float, complex, str, bytes)

_USUAL_NAMES = {"workbench": "wb", "workbench.agg": "agg", "numpy": "np", "pandas": "pd"}


class Unwritable(Exception):
    """A value has no form as code, or too long a one."""


class Scope(ABC):
    def __init__(self) -> None:
        self.values: dict[str, Any] = {"pipe": object()}
        self.imports: set[str] = set()
        self.definitions: dict[str, str] = {}
        self.has_secrets = False
        self.unwritable: dict[str, Any] = {}
        self.own_files: set[str] = set()
        """Where the chain was built. Functions from there are written out, not imported."""

    @abstractmethod
    def code(self, value: Any) -> Code:
        """An expression for `value`. Raises `Unwritable`."""

    @abstractmethod
    def input(self, value: Any, hint: str) -> Code:
        """An expression for `value`, or else a name for the reader to define."""

    @abstractmethod
    def bind(self, name: str, value: Any) -> str:
        """Give `value` a top-level name: `name`, unless another value has it."""

    def name_of(self, value: Any) -> str | None:
        if type(value) in ATOMS:
            return None
        return next((name for name, held in self.values.items() if held is value), None)

    def holds(self, name: str, value: Any) -> bool:
        if name not in self.values:
            return False
        held = self.values[name]
        return held is value or (type(held) is type(value) in (int, str) and held == value)

    def fresh(self, name: str) -> str:
        name = name if is_name(name) else "value"
        numbered = chain([name], (f"{name}_{number}" for number in count(2)))
        return next(name for name in numbered if name not in self.values)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Forget what a value needed, if the value itself turns out to be unwritable."""
        before = {k: v.copy() for k, v in vars(self).items() if isinstance(v, dict | set)}
        try:
            yield
        except (Unwritable, RecursionError):
            vars(self).update(before)
            raise Unwritable from None

    def home(self, value: Any) -> tuple[ModuleType, str] | None:
        """The most public module from which `value` can be imported, and its name there."""
        name = (
            getattr(value, "__name__", None) if callable(value) or isinstance(value, str) else None
        )
        owner = getattr(value, "__module__", None)
        if owner is None and hasattr(value, "__self__"):  # such as random.random
            owner = type(value.__self__).__module__
        if not isinstance(name, str) or not isinstance(owner, str) or owner == "__main__":
            return None
        if getattr(sys.modules.get(owner), "__file__", None) in self.own_files:
            return None
        parts = owner.split(".")
        for path in (parts[0].lstrip("_"), *(".".join(parts[: i + 1]) for i in range(len(parts)))):
            module = sys.modules.get(path)
            if module and module.__spec__ and vars(module).get(name) is value:
                return module, name
        return None

    def module(self, module: ModuleType) -> str:
        path = module.__name__
        package, _, last = path.rpartition(".")
        if package == "workbench" and path not in _USUAL_NAMES:
            return f"{self.module(sys.modules[package])}.{last}"
        return self.name_of(module) or self.bind(_USUAL_NAMES.get(path, last), module)

    def imported(self, name: str, value: Any) -> bool:
        """Import `value` as `name`, if that can be done."""
        if vars(builtins).get(name, self) is value:
            return True
        if isinstance(value, ModuleType):
            if sys.modules.get(value.__name__) is not value or value.__name__ == "__main__":
                return False
            package, _, last = value.__name__.rpartition(".")
        elif home := self.home(value):
            package, last = home[0].__name__, home[1]
        else:
            return False
        statement = f"from {package} import {last}" if package else f"import {last}"
        self.imports.add(statement if last == name else f"{statement} as {name}")
        return True

    def preamble(self) -> list[str]:
        """Blocks of code: the imports, what the reader must define, then the definitions."""
        groups: list[list[str]] = [[], [], []]
        for line in _merged(self.imports):
            top = re.split(r"[ .]", line)[1]
            groups[0 if top in sys.stdlib_module_names else 1 + (top == "workbench")].append(line)
        blocks = ["\n".join(group) for group in groups if group]
        if self.unwritable:
            lines = [f"#   {name}: {_described(value)}" for name, value in self.unwritable.items()]
            blocks.append("\n".join(["# Cannot be written out, so define first:", *lines]))
        if self.has_secrets:
            blocks.append(
                "# Logins, the queries of URLs and storage options are left out. Fill them in."
            )
        return blocks + [self.definitions[name] for name in self._in_order()]

    def _in_order(self) -> list[str]:
        """As written, except that a table of functions that use it comes after them."""
        order: dict[str, None] = {}
        seen: set[str] = set()

        def visit(name: str) -> None:
            if name in self.definitions and name not in seen:
                seen.add(name)
                for needed in _read_at_once(ast.parse(self.definitions[name])):
                    visit(needed)
                order[name] = None

        for name in self.definitions:
            visit(name)
        return list(order)


def _merged(imports: set[str]) -> Iterator[str]:
    """Sorted, with one line for each module."""
    plain = sorted(line for line in imports if line.startswith("import "))
    yield from (line for line in plain if not any(other.startswith(f"{line}.") for other in plain))
    split = (line.split(" import ") for line in sorted(imports.difference(plain)))
    for module, lines in groupby(split, itemgetter(0)):
        yield f"{module} import {', '.join(name for _, name in lines)}"


def _read_at_once(tree: ast.AST) -> Iterator[str]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef):
            pending += [node.args, *getattr(node, "decorator_list", ())]
        else:
            pending += ast.iter_child_nodes(node)


def _described(value: Any) -> str:
    kind = type(value).__name__
    kind = kind if is_name(kind) else "object"
    if kind == "function":
        return "a function whose source is not available, or holds a secret"
    sized = isinstance(value, list | tuple | dict | set) or kind in ("DataFrame", "Series")
    return f"{kind} of length {len(value):,}" if sized else kind
