"""The product's errors. All survive the trip from a worker with their attributes."""

from __future__ import annotations

import difflib
import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.core.bundled import bundled

_brief = reprlib.Repr()
_brief.maxdict = _brief.maxlist = _brief.maxtuple = _brief.maxset = 24
_brief.maxstring = _brief.maxother = 120
_brief.maxlevel = 3
_OFTEN_CALLED = ("len", "int", "float", "str", "abs", "sum", "min", "max", "sorted", "words")
_HINTS = {
    **{name: f"To call the function, write {name}(_)." for name in _OFTEN_CALLED},
    **dict.fromkeys(("true", "false", "null"), "Python writes True, False and None."),
    "agg": "An aggregator goes outside the quotes, as in assign(mean=agg.mean('x')).",
    "datetime": "In an expression, datetime is the module, as in datetime.datetime.now().",
}


def brief(value: object) -> str:
    """A repr short enough for a message, with a dict's fields in their own order."""
    if type(value) is not dict:
        return _brief.repr(value)
    shown = [f"{_brief.repr(k)}: {_brief.repr(v)}" for k, v in list(value.items())[:24]]
    return "{" + ", ".join(shown + ["..."] * (len(value) > 24)) + "}"


def nearest(name: str, choices: Iterable[object]) -> str | None:
    """The choice that `name` is most likely a misspelling of."""
    by_folded = {choice.casefold(): choice for choice in choices if isinstance(choice, str)}
    matches = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


@dataclass(frozen=True)
class Location:
    """Where a record was read. `line` counts from 1; in Parquet and xlsx it is the row."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        # Where the data sets are installed differs between machines, and helps nobody.
        file = self.file.removeprefix(f"{bundled('data')}{os.sep}")
        return file if self.line is None else f"{file}, line {self.line}"


@dataclass(frozen=True)
class Fix:
    """An edit of a step that answers an error, as data that the builder can apply."""

    label: str
    """In a few words, as on a button."""
    replace: Mapping[str, str] = field(default_factory=dict)
    """The new text for each of the step's expressions or names, its aggregators' included."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments to set."""
    position: int | None = None
    """The place of the step to edit, if it is not the one at fault."""


class WorkbenchError(Exception):
    """The base of the product's errors."""

    step: str | None = None
    """The step at fault, as code, where there is one."""
    position: int | None = None
    """That step's place in its chain; the source is 0."""
    fixes: tuple[Fix, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.args, self.__dict__)


def _rebuild(
    kind: type[WorkbenchError], args: tuple[Any, ...], attributes: dict[str, Any]
) -> WorkbenchError:
    error = kind.__new__(kind)
    error.args = args
    error.__dict__.update(attributes)
    return error


class UsageError(WorkbenchError, ValueError, TypeError):
    """A step was given an argument that it cannot use."""


class UnknownFieldError(WorkbenchError):
    """A step names a field that no record has."""

    def __init__(self, name: str, choices: Iterable[object], step: str | None = None) -> None:
        self.name, self.choices, self.step = name, tuple(c for c in choices if c != name), step
        self.suggestion = nearest(name, self.choices)
        message = f"{step}: no" if step else "No"
        message += f" record has a field named {name!r}."
        if self.suggestion:
            message += f" Did you mean {self.suggestion!r}?"
        elif called := re.match(r"(\w+)\(.*\)", str(name)):
            message += f" To call a function of yours, write @{called[1]}."
        elif name in _HINTS:
            message += f" {_HINTS[name]}"
        elif self.choices and str(name).isidentifier():
            message += f" For a variable of yours, write @{name}; for text, {name!r}."
        if self.choices:
            message += f" The fields are {', '.join(map(str, self.choices[:40]))}."
        elif "." in str(name):
            message += f" If it is a method, call it: {name}()."
        else:
            message += " Write _ for the record itself, or @name for a variable of yours."
        super().__init__(message)


class RecordError(WorkbenchError):
    """A step failed on one record. `__cause__` is the original exception."""

    def __init__(
        self,
        step: str,
        record: object,
        cause: BaseException,
        location: Location | None = None,
        hint: str = "",
    ) -> None:
        self.step, self.record, self.location = step, record, location
        self.missing_fields: tuple[str, ...] = ()
        """The fields that the step reads and that are missing in this record."""
        where = f" ({location})" if location else ""
        what = cause if isinstance(cause, WorkbenchError) else f"{type(cause).__name__}: {cause}"
        what = str(what).removesuffix(".") if hint.startswith(".") else what
        super().__init__(f"{step} failed on the record {brief(record)}{where}: {what}{hint}")
        self.__cause__ = cause


class ReadError(WorkbenchError):
    """A source cannot be read."""


class WriteError(WorkbenchError):
    """An output cannot be written."""


class ResourceError(WorkbenchError):
    """A run needs more memory or disk than it may use."""


class WorkerError(WorkbenchError):
    """A worker died, or lacks something that the run needs."""


class Cancelled(WorkbenchError):
    """The run was cancelled."""


class TrappedWarning(UserWarning):
    """Records were set aside by `on_error="trap"`."""
