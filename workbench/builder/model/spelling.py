"""Arguments as the text of a form, and of a step's card."""

from __future__ import annotations

from collections.abc import Sized
from inspect import ismodule
from typing import Any

from workbench.api.pipe import Pipe
from workbench.builder.model.building import Link
from workbench.builder.model.catalog import LOGS
from workbench.builder.model.following import outer_values, read_by
from workbench.builder.model.steps import Code, Joined, Step
from workbench.core.errors import UsageError
from workbench.core.wording import clip, show
from workbench.export.code import step_code, value_code

MAX_SPELLED = 40
"""A form names longer data, which only the Code tab writes out."""


def spelled(value: Any) -> str:
    """An argument as Python."""
    if isinstance(value, Code):
        return value.text
    if isinstance(value, Joined):
        value = value.pipe
    if isinstance(value, Pipe):
        return ".".join(map(step_code, value.call.chain()))
    if isinstance(value, Step):
        return f"agg.{value.method}({arguments_code(value)})"
    if _is_long(value):
        return f"<{type(value).__name__} of {len(value):,}>"
    return value_code(value)


def arguments_code(step: Step) -> str:
    try:
        args, kwargs = step.without_secrets().spread()
    except UsageError:
        return "…"
    return ", ".join([*map(spelled, args), *(f"{k}={spelled(v)}" for k, v in kwargs.items())])


def log_name(text: str) -> str:
    """The name of one of `wb.patterns`; any other text as it is."""
    return next((name for name, pattern in LOGS.items() if pattern == text), text)


def variables_read(link: Link) -> str:
    """The values that a step was made with, for its card: `cut = 7`."""
    if link.step.is_source:  # its variables are records, or may be passwords
        return ""
    held = {**link.step.captured, **outer_values(link.step), **link.used}
    read = read_by(link.used.values()) | held
    plain = (
        f"{name} = {show(value, 24)}"
        for name, value in read.items()
        if not (callable(value) or ismodule(value) or isinstance(value, Pipe) or _is_long(value))
    )
    return clip(", ".join(plain), 90)


def _is_long(value: Any) -> bool:
    return (
        isinstance(value, Sized) and not isinstance(value, str | range) and len(value) > MAX_SPELLED
    )


def gist(step: Step) -> str:
    """A step's arguments in few letters, for its card."""

    def short(value: Any) -> str:
        if isinstance(value, Step):
            return f"{value.method}({gist(value)})"
        if isinstance(value, str):
            return log_name(value).removeprefix("wb.patterns.")
        return spelled(value).removeprefix("wb.datasets.")

    try:
        args, kwargs = step.without_secrets().spread()
    except UsageError:
        return "…"
    return clip(", ".join([*map(short, args), *(f"{k}={short(v)}" for k, v in kwargs.items())]), 90)
