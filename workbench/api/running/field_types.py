"""Each file decides its own column types, so one day's code 7 could be the next day's '7'."""

from __future__ import annotations

from collections.abc import Iterable

from workbench.core.errors import UsageError
from workbench.expr.functions import Field, walk
from workbench.plan.nodes import Node, Read, Union, functions_of, upstream


def text_fields(facts: Node, aggregates: Iterable[Node], known: dict[str, bool]) -> dict[str, bool]:
    """Whether each field that the steps name is text in files: `known`, and those of `facts`.

    Refuses a field that is text in some files and not in others.
    """
    steps = upstream(*aggregates)
    functions = [one for step in steps for _, own in functions_of(step) for one in own]
    names = [part.name for one in functions for part in walk(one) if isinstance(part, Field)]
    found, sources = dict(known), upstream(facts)
    if not all(isinstance(node, Read | Union) for node in sources):
        return found  # the user's own steps may have changed the types
    for node in sources:
        if not (isinstance(node, Read) and node.source.paths()):
            continue
        schema = node.source.schema() or {}
        for name in dict.fromkeys(names):
            if name not in schema or (kind := schema[name].kind) in (object, type(None)):
                continue
            if (was_text := found.setdefault(name, kind is str)) != (kind is str):
                raise _refusal(name, node, was_text)
    return found


def _refusal(name: str, node: Read, was_text: bool) -> UsageError:
    types = f"types={{{name!r}: str}}"
    if was_text:
        problem, advice = "is not text, as it was", f"Read the new facts with {types}."
    else:
        problem = "is text, which it was not"
        advice = f"Name any stray cells in missing=, or start the Running again with {types}."
    return UsageError(
        f"In {node.call.label}, {name!r} {problem} in the facts so far, so equal cells would not "
        f"match. {advice}"
    )
