"""One piece of code being written: chains, and every value that they are given."""

from __future__ import annotations

import builtins
import enum
import inspect
import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from workbench.core.calls import Call
from workbench.core.redaction import redacted
from workbench.export import literals
from workbench.export.classes import class_code
from workbench.export.functions import decorated_function, function_code, lambda_code
from workbench.export.layout import INDENT, WIDTH, Code, called, is_name, laid_out, prefixed
from workbench.export.scope import Scope, Unwritable
from workbench.expr.syntax import _TOKEN

MAX_DEPTH = 60
MAX_STEPS = 200
"""In one statement. Python cannot compile much longer ones."""


def call_of(value: Any) -> Call | None:
    call = inspect.getattr_static(value, "call", None)
    if inspect.ismemberdescriptor(call) and not isinstance(value, type):
        call = getattr(value, "call", None)
    return call if isinstance(call, Call) else None


def _is_lambda(value: Any) -> bool:
    return isinstance(value, FunctionType) and value.__code__.co_name == "<lambda>"


def _is_function(value: Any) -> bool:
    return isinstance(value, FunctionType) or decorated_function(value) is not None


def _users_name(value: Any) -> str | None:
    """What the notebook or script calls `value`, so that the code runs there as it is."""
    names = list(vars(sys.modules["__main__"]).items())
    return next((name for name, held in names if name[0] != "_" and _same(held, value)), None)


def _same(held: Any, value: Any) -> bool:
    """Whether `value` is `held`, or the copy of it that a source took."""
    if held is value or type(held) is not type(value):
        return held is value
    if type(value) is list:
        with suppress(Exception):  # a record's own == may fail
            return bool(held == value)
    return type(value).__name__ == "DataFrame" and bool(held.equals(value))


class Script(Scope):
    def __init__(self, shared: Collection[Call] = ()) -> None:
        super().__init__()
        self.shared = shared
        self.uses: Counter[Call] = Counter()
        self.chains: dict[Call, str] = {}
        self._open: list[int] = []
        """The ids of the data being written, innermost last."""

    def steps(self, call: Call) -> list[Code]:
        """The code of the chain's source, or of the name of a part of it, then of each step."""
        calls: list[Call] = []
        start: Call | None = call
        while start is not None:
            self.uses[start] += 1
            self.own_files.add(start.site[0])
            named = start in self.shared or start in self.chains or len(calls) == MAX_STEPS
            if named and start is not call:
                return [self.named(start, calls[-1].receiver), *map(self.step, reversed(calls))]
            calls.append(start)
            start = start.parent
        return list(map(self.step, reversed(calls)))

    def assignment(self, name: str, call: Call) -> str:
        first, *others = self.steps(call)
        line = f"{name} = {first}{''.join(map(str, others))}"
        if not others or (len(others) == 1 and len(line) <= WIDTH and name != "pipe"):
            return line if others else laid_out(prefixed(f"{name} = ", first))
        return "\n".join([f"{name} = (", *(laid_out(s, INDENT) for s in (first, *others)), ")"])

    def named(self, call: Call, value: Any) -> str:
        if call not in self.chains:
            source = call.chain()[0]
            hint = "shared" if call in self.shared else "other"
            hint = source.name if source.owner == "wb.datasets" else hint
            name = self.fresh(_users_name(value) or hint)
            self.values[name] = value
            self.chains[call] = name
            self.definitions[name] = self.assignment(name, call)
        return self.chains[call]

    def step(self, call: Call) -> Code:
        self.own_files.add(call.site[0])
        renamed = {name: self.bind(name, value) for name, value in call.captured.items()}
        if call.receiver is not None:
            owner = ""
        elif call.owner == "agg":
            owner = self.module(sys.modules["workbench.agg"])
        else:
            owner = self.module(sys.modules["workbench"]) + call.owner.removeprefix("wb")
        names = [*inspect.signature(call.function).parameters][call.receiver is not None :]
        given, options = self._without_secrets(call)
        args = [
            self.input(_renaming(value, renamed), names[min(index, len(names) - 1)])
            for index, value in enumerate(given)
        ]
        kwargs = {key: self.input(_renaming(v, renamed), key) for key, v in options.items()}
        return called(f"{owner}.{call.name}", args, kwargs)

    def _without_secrets(self, call: Call) -> tuple[Sequence[Any], Mapping[str, Any]]:
        if call.owner != "wb" or not call.name.startswith("read"):
            return call.args, call.kwargs
        args = (*map(redacted, call.args[:1]), *call.args[1:])
        secret = call.kwargs.keys() & {"path", "storage_options"}
        kwargs = {k: redacted(v) if k in secret else v for k, v in call.kwargs.items()}
        self.has_secrets |= args[:1] != call.args[:1] or any(
            kwargs[name] != call.kwargs[name] for name in secret
        )
        return args, kwargs

    def input(self, value: Any, hint: str) -> Code:
        try:
            with self.attempt():
                return self.code(value)
        except Unwritable:
            if name := self.name_of(value):
                return name
            name = self.fresh(_users_name(value) or hint)
            self.values[name] = self.unwritable[name] = value
            return name

    def code(self, value: Any) -> Code:
        if (atom := literals.atom(value)) is not None:
            return atom
        if id(value) in self._open or len(self._open) > MAX_DEPTH:
            raise Unwritable
        if call := call_of(value):
            return self._result(call, value)
        if name := self.name_of(value):
            return name
        if isinstance(value, ModuleType):
            return self.module(value)
        if home := self.home(value):
            module, name = home
            bare = module is builtins or isinstance(value, type) or not self._is_library(module)
            if bare and not module.__name__.startswith("workbench"):
                return self.bind(name, value)
            return f"{self.module(module)}.{name}"
        if _is_lambda(value):
            return lambda_code(value, self)
        if _is_function(value) or isinstance(value, type):
            return self.bind(value.__name__ if is_name(value.__name__) else "function", value)
        return self._data(value)

    @staticmethod
    def _is_library(module: ModuleType) -> bool:
        top = module.__name__.partition(".")[0]
        return top in sys.stdlib_module_names or top in ("numpy", "pandas", "workbench")

    def _result(self, call: Call, value: Any) -> Code:
        """A chain or an aggregator that is another step's argument."""
        inline = call.owner == "agg" or (call.parent is None and call not in self.shared)
        if call in self.chains or not inline:
            self.uses[call] += call in self.chains
            return self.named(call, value)
        self.uses[call] += call.owner != "agg"
        return self.step(call)

    def _data(self, value: Any, name: str | None = None) -> Code:
        """Its code, or with `name`, the statements that give it that name."""
        self._open.append(id(value))
        try:
            try:
                code = self._member(value) or literals.literal(value, self)
                return code if name is None else laid_out(prefixed(f"{name} = ", code))
            except Unwritable:
                if type(value) in (list, tuple, dict, set, str, bytes):
                    raise
            own = name or self.fresh(_users_name(value) or type(value).__name__.lower())
            self.values[own] = value
            statements = "\n".join(map(laid_out, literals.instance(own, value, self)))
            self.definitions[own] = statements
            return statements if name else own
        finally:
            self._open.pop()

    def _member(self, value: Any) -> str | None:
        """A method or an enum's member, as an attribute of its owner."""
        if isinstance(value, enum.Enum):
            kind = self.code(type(value))
            return f"{kind}.{value.name}" if is_name(value.name) else f"{kind}({value.value!r})"
        if isinstance(value, MethodType | BuiltinMethodType | MethodWrapperType):
            owner = value.__self__
        elif inspect.ismethoddescriptor(value) and hasattr(value, "__objclass__"):
            owner = value.__objclass__
        else:
            return None
        if getattr(owner, value.__name__, None) != value:
            raise Unwritable
        if type(owner) in (str, bytes) or isinstance(owner, type):
            return f"{self.code(owner)}.{value.__name__}"
        name = self.name_of(owner) or self.bind(_users_name(owner) or "lookup", owner)
        return f"{name}.{value.__name__}"

    def bind(self, name: str, value: Any) -> str:
        if self.holds(name, value):
            return name
        known = self.name_of(value)
        if name in self.values:
            numbered = (other for other in self.values if other.startswith(f"{name}_"))
            if same := known or next((n for n in numbered if self.holds(n, value)), None):
                return same
        name = self.fresh(name)
        self.values[name] = value
        outer, self._open = self._open, []  # a function may read the table that holds it
        try:
            with self.attempt():
                if not self.imported(name, value):
                    self.definitions[name] = self._definition(name, value, known)
        except Unwritable:
            self.unwritable[name] = value
        finally:
            self._open = outer
        return name

    def _definition(self, name: str, value: Any, known: str | None) -> str:
        if call := call_of(value):
            known = self.chains.get(call)
            self.uses[call] += known is not None
            if known is None:
                self.chains[call] = name
                return self.assignment(name, call)
        if known or (known := literals.atom(value)):
            return f"{name} = {known}"
        if isinstance(value, type):
            if value.__module__ == "builtins" and not value.__flags__ & _MADE_BY_PYTHON_CODE:
                raise Unwritable
            return class_code(name, value, self)
        if _is_function(value):
            return function_code(name, value, self)
        return str(self._data(value, name))


_MADE_BY_PYTHON_CODE = 1 << 9  # a heap type


def _renaming(value: Any, names: Mapping[str, str]) -> Any:
    """An argument with its `@names` changed, where two steps gave one name two values."""
    if all(old == new for old, new in names.items()):
        return value
    if isinstance(value, str):
        return _TOKEN.sub(
            lambda token: (
                f"@{names[token['captured']]}" if token["captured"] in names else token[0]
            ),
            value,
        )
    if type(value) in (list, tuple):
        return type(value)(_renaming(part, names) for part in value)
    return value
