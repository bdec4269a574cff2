"""The calls that built a chain, as the user wrote them.

A step is declared once, as a function under `@step`. Its code, its line in `explain` and its form
in the builder all come from that function's signature and docstring, and from its `Call`.
"""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial, wraps
from os.path import isabs
from pathlib import PurePath
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from workbench.core.errors import UnknownFieldError, UsageError, WorkbenchError, brief
from workbench.core.redaction import redacted

P = ParamSpec("P")
R = TypeVar("R")

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_building: ContextVar[Call | None] = ContextVar("building", default=None)
_variables: ContextVar[Mapping[str, Any] | None] = ContextVar("variables", default=None)

STEPS: dict[str, Callable[..., Any]] = {}
"""Every declared step by its qualified name: `Pipe.map`, `wb.read_csv`, `agg.mean`."""


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """One call of a step. The object that it returned holds it as `.call`."""

    function: Callable[..., Any]
    owner: str
    """`Pipe`, `Grouped`, `wb`, `wb.datasets` or `agg`."""
    receiver: Any
    """The `Pipe` or `Grouped` that a method was called on, else `None`."""
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    position: int
    """How many calls come before it in its chain."""
    site: tuple[str, int]
    """The user's file and line."""
    captured: dict[str, Any] = field(default_factory=dict)
    """The values of the `@names` in its expressions."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a call holds its whole chain, which no worker needs

    def __deepcopy__(self, memo: object) -> Call:
        return self

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def parent(self) -> Call | None:
        return None if self.receiver is None else self.receiver.call

    def chain(self) -> list[Call]:
        """The calls from the source to this one."""
        calls = [self]
        while parent := calls[-1].parent:
            calls.append(parent)
        return calls[::-1]

    def replay(self, receiver: Any = None, **changes: Any) -> Any:
        """Make the call again, on another receiver or with other keyword arguments."""
        receiver = self.receiver if receiver is None else receiver
        first = () if receiver is None else (receiver,)
        with variables(self.captured):
            return self.function(*first, *self.args, **{**self.kwargs, **changes})

    @cached_property
    def label(self) -> str:
        """The call in short, the same on every machine: `filter('dep_delay > 15')`."""
        short = partial(_short, paths=self.owner == "wb" and self.name.startswith("read"))
        named = {k: redacted(v) if k == "storage_options" else v for k, v in self.kwargs.items()}
        shown = [*map(short, self.args), *(f"{k}={short(v)}" for k, v in named.items())]
        if len(shown) > 12:
            shown[10:] = ["..."]
        prefix = "agg." if self.owner == "agg" else ""
        return f"{prefix}{self.name}({', '.join(shown)})"

    def __repr__(self) -> str:
        return self.label


def _short(value: Any, paths: bool = False, depth: int = 4) -> str:
    """An argument without ids or folders of this machine. With `paths`, text may be a path."""
    call = getattr(value, "__dict__", {}).get("call")
    if isinstance(call, Call):
        return call.label if call.owner == "agg" else "..."
    if paths and isinstance(value, str) and "://" in value:
        return repr(redacted(value).rstrip("/").rpartition("/")[2])
    if isinstance(value, os.PathLike) or (paths and isinstance(value, str) and isabs(value)):
        return repr(
            PurePath(value).name.partition("?")[0] if ":/" in str(value) else PurePath(value).name
        )
    if isinstance(value, str) and re.match(r"[\w:+-]+://", value):
        return brief(redacted(value))
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    if isinstance(value, re.Pattern):
        return brief(value.pattern)
    short = partial(_short, paths=paths, depth=depth - 1)
    if isinstance(value, dict) and len(value) <= 4 and depth:
        inner = ", ".join(f"{short(k)}: {short(v)}" for k, v in value.items())
        return f"{{{inner}}}" if len(inner) <= 100 else "..."
    if isinstance(value, list | tuple) and len(value) <= 4 and depth:
        inner = ", ".join(map(short, value))
        if len(inner) <= 60:
            return (
                f"[{inner}]" if isinstance(value, list) else f"({inner}{',' * (len(value) == 1)})"
            )
    return brief(value) if isinstance(value, str | int | float | range | None) else "..."


def user_frame() -> tuple[FrameType, int]:
    """The nearest frame outside the package, and the caller's `stacklevel` for a warning there."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    return frame, level


@contextmanager
def variables(values: Mapping[str, Any]) -> Iterator[None]:
    """Look up `@names` in `values`, not among the caller's variables."""
    token = _variables.set(values)
    try:
        yield
    finally:
        _variables.reset(token)


def capture(name: str) -> Any:
    """The caller's variable `name`, noted on the call being built."""
    scope = _variables.get()
    if scope is None:
        frame, _ = user_frame()
        scopes = [frame.f_locals]
        while frame.f_back and frame.f_code.co_name.endswith(("comp>", "<genexpr>")):
            frame = frame.f_back
            scopes.append(frame.f_locals)
        scope = ChainMap(*scopes, frame.f_globals, frame.f_builtins)
    if name not in scope:
        raise UsageError(f"@{name} refers to your variable {name}, which is not defined.")
    if call := _building.get():
        call.captured[name] = scope[name]
    return scope[name]


def current_call() -> Call:
    """The user's call that is being built."""
    call = _building.get()
    assert call is not None, "nodes are made inside a @step"
    return call


def step(owner: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Declare a step. Steps that it calls in turn are part of it, and are not recorded."""

    def declare(function: Callable[P, R]) -> Callable[P, R]:
        signature = cache(partial(inspect.signature, function))

        @wraps(function)
        def recorded(*args: P.args, **kwargs: P.kwargs) -> R:
            if _building.get() is not None and sys._getframe(1).f_code.co_filename.startswith(
                PACKAGE
            ):
                return function(*args, **kwargs)
            receiver: Any = args[0] if owner in ("Pipe", "Grouped") else None
            frame, _ = user_frame()
            call = Call(
                recorded,
                owner,
                receiver,
                args if receiver is None else args[1:],
                kwargs,
                0 if receiver is None else receiver.call.position + 1,
                (frame.f_code.co_filename, frame.f_lineno),
            )
            _check_arguments(call, signature, args, kwargs)
            token = _building.set(call)
            try:
                result = function(*args, **kwargs)
            except WorkbenchError as error:
                # The file may have gained the field since the chain was built.
                current = getattr(type(receiver), "_current", None)
                if isinstance(error, UnknownFieldError) and current:
                    _building.set(None)
                    if (now := current(receiver)) is not receiver:
                        return recorded(now, *args[1:], **kwargs)  # type: ignore[arg-type]
                if error.step is None:
                    _blame(error, call)
                raise
            finally:
                _building.reset(token)
            object.__setattr__(result, "call", call)
            return result

        STEPS[f"{owner}.{function.__name__}"] = recorded
        return recorded

    return declare


def _check_arguments(
    call: Call, signature: Callable[[], inspect.Signature], args: Any, kwargs: Any
) -> None:
    try:
        signature().bind(*args, **kwargs)
    except TypeError as error:
        shown = list(signature().parameters.values())[call.receiver is not None :]
        bare = inspect.Signature([one.replace(annotation=one.empty) for one in shown])
        unnamed = [one for one in shown if one.kind <= one.VAR_POSITIONAL]
        too_many = len(call.args) > len(unnamed) and all(p.kind < p.VAR_POSITIONAL for p in unnamed)
        problem = "got too many arguments without a name" if too_many else str(error)
        refusal = UsageError(f"{problem}. The form is {call.name}{bare}.")
        # A misspelt option may hold a secret.
        known = {k: v if k in signature().parameters else ... for k, v in call.kwargs.items()}
        _blame(refusal, replace(call, kwargs=known))
        raise refusal from None


def _blame(error: WorkbenchError, call: Call) -> None:
    error.step, error.position = call.label, call.position
    if isinstance(error, UnknownFieldError):
        error.args = UnknownFieldError(error.name, error.choices, call.label).args
    else:
        error.args = (f"{call.label}: {error}",)
