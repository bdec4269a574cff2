"""What the lessons' modules use to set an exercise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from workbench.agg import approximate
from workbench.course.checking import Exercise, Input
from workbench.plan.aggregator import Fold
from workbench.plan.nodes import upstream

if TYPE_CHECKING:
    from workbench.display.run import Run

Records: TypeAlias = list[Any]
Reference: TypeAlias = Callable[..., Iterable[Any]]

EXERCISES: dict[str, Exercise] = {}


def exercise(number: str, **parts: Any) -> Callable[[Reference], Reference]:
    """Set an exercise whose reference is the decorated function, named as in the lesson."""

    def add(reference: Reference) -> Reference:
        EXERCISES[number] = Exercise(wanted=reference, **parts)
        return reference

    return add


def rows(fields: str, values: Iterable[tuple[Any, ...]]) -> list[dict[str, Any]]:
    return [dict(zip(fields.split(), row, strict=True)) for row in values]


def table(fields: str, *chunks: list[tuple[Any, ...]]) -> list[list[dict[str, Any]]]:
    return [rows(fields, chunk) for chunk in chunks]


def grouped(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def uses_a_sketch(run: Run[Any], given: Input) -> str | None:
    """A sketch is exact on small inputs, so only the chain itself shows that it is one."""
    for node in upstream(run.pipe.node):
        for argument in (*node.call.args, *node.call.kwargs.values()):
            call = argument.call if isinstance(argument, Fold) else None
            if call and call.function.__module__ == approximate.__name__:
                return f"agg.{call.name} is a sketch, which is not exact on a large input"
    return None
