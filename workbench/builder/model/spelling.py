"""Arguments as the text of a form, and of a step's card."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

from workbench.api.pipe import Pipe
from workbench.builder.model.steps import Code, Step
from workbench.core.errors import UsageError
from workbench.core.wording import clip
from workbench.export.code import step_code, value_code

MAX_SPELLED = 40
"""A form names longer data, which only the Code tab writes out."""


def spelled(value: Any) -> str:
    """An argument as Python."""
    if isinstance(value, Code):
        return value.text
    if isinstance(value, Pipe):
        return ".".join(map(step_code, value.call.chain()))
    if isinstance(value, Step):
        return f"agg.{value.method}({arguments_code(value)})"
    if isinstance(value, Sized) and not isinstance(value, str | range) and len(value) > MAX_SPELLED:
        return f"<{type(value).__name__} of {len(value):,}>"
    return value_code(value)


def arguments_code(step: Step) -> str:
    try:
        args, kwargs = step.without_secrets().spread()
    except UsageError:
        return "…"
    return ", ".join([*map(spelled, args), *(f"{k}={spelled(v)}" for k, v in kwargs.items())])


def gist(step: Step) -> str:
    """A step's arguments in few letters, for its card."""

    def short(value: Any) -> str:
        if isinstance(value, Step):
            return f"{value.method}({gist(value)})"
        return value if isinstance(value, str) else spelled(value).removeprefix("wb.datasets.")

    try:
        args, kwargs = step.without_secrets().spread()
    except UsageError:
        return "…"
    return clip(", ".join([*map(short, args), *(f"{k}={short(v)}" for k, v in kwargs.items())]), 90)
