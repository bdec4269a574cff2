"""A `Running`'s plan as the list of steps that is stored, and back.

Nothing that a reader or a node works out for itself is stored. A node is its constructor's
arguments, a fixed table is the public call that opens it, and the first source is its field names.
"""

from __future__ import annotations

import dataclasses
import pkgutil
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from workbench.api.pipe import Pipe
from workbench.core.calls import Call
from workbench.core.user_code import outer_variables
from workbench.expr.functions import Fields
from workbench.io.memory import Records
from workbench.plan import nodes
from workbench.plan.nodes import Aggregate, Node, Read, upstream
from workbench.plan.transform import transform

if TYPE_CHECKING:
    from workbench.io.source import FileSource


class Parts(NamedTuple):
    end: Node
    source: Node
    states: dict[Aggregate, list[Any]]
    batches: int
    is_text: dict[str, bool]


Opening = tuple[str, tuple[Any, ...], dict[str, Any]]
"""A source's public name, such as `wb.read_csv`, with its arguments and options."""


class Unopened(Records):
    """Stands for a source in a loaded plan, so that no file is touched until a run needs it."""

    def __init__(self, names: Fields, opening: Opening | None) -> None:
        super().__init__([])
        self.names, self.opening = names, opening

    def fields(self) -> Fields:
        return self.names


def reopened(end: Node) -> Node:
    """The plan with its fixed tables opened, as their files are now."""

    def opened(old: Node, new: Node) -> Node:
        if not (isinstance(new, Read) and isinstance(new.source, Unopened) and new.source.opening):
            return new
        name, arguments, options = new.source.opening
        if name == "wb.from_records" and new.fields and not arguments[0]:
            import pandas as pd  # only a table can have fields and no records

            arguments = (pd.DataFrame(columns=list(new.fields)),)
        opener = pkgutil.resolve_name(name.replace("wb.", "workbench.", 1))
        return dataclasses.replace(new, source=opener(*arguments, **options).node.source)

    return transform(end, opened)


def _opening(node: Read) -> Opening | None:
    source, call = node.source, node.call
    if isinstance(source, Unopened):
        return source.opening
    if call.owner == "wb" and call.name.startswith("read"):
        # Absolute paths, since the file may be loaded from another folder.
        files = cast("FileSource", getattr(source, "stored", source))  # inside `AddedFields`
        paths = [place.path for place in files.places]
        options = {name: value for name, value in call.kwargs.items() if name != "path"}
        return f"wb.{call.name}", (paths,), options
    if call.owner == "wb.datasets" or call.name == "from_bag":
        return f"{call.owner}.{call.name}", call.args, dict(call.kwargs)
    chunks = [chunk.batch.rows() for chunk in source.read_whole(lambda *_: None)]
    return in_memory(chunks, chunked=call.name == "from_chunks")


def in_memory(chunks: list[list[Any]], chunked: bool) -> Opening:
    if chunked:
        return "wb.from_chunks", (chunks,), {}
    return "wb.from_records", ([record for chunk in chunks for record in chunk],), {}


def recalled(label: str, position: int, site: tuple[str, int]) -> Call:
    """As much of a call as an error needs to name its step."""
    call = Call(recalled, "wb", None, (), {}, position, site)
    vars(call)["label"] = label
    return call


def looped_chains(node: Node) -> list[Pipe[Any]]:
    """The chains that a loop's functions hold. They are pickled with those, as they are."""
    pending: list[Any] = [node.step, node.until] if isinstance(node, nodes.Iterate) else []
    chains, seen = [], set()
    while pending:
        value = pending.pop()
        if isinstance(value, Pipe):
            chains.append(value)
        elif isinstance(value, FunctionType) and value not in seen:
            seen.add(value)
            pending += outer_variables(value).values()
    return chains


def name_looped_steps(loop: Node) -> list[Node]:
    """Give the steps of a loop's chains its own call, as pickling dropped theirs."""
    chains = looped_chains(loop)
    steps = upstream(*(chain.node for chain in chains))
    for attributes in map(vars, (*chains, *steps)):
        attributes["call"] = attributes["call"] or loop.call
    return steps


def packed(parts: Parts) -> dict[str, Any]:
    order = upstream(parts.end, stop=lambda node: node is parts.source)
    number = {node: index for index, node in enumerate(order)}

    def step(node: Node) -> dict[str, Any]:
        if node is parts.source:  # not even its label is kept, which may quote records
            call, source = ("the facts", 0, node.call.site), (node.fields, None)
            return {"kind": "Read", "call": call, "inputs": {}, "arguments": {}, "source": source}
        names = {member.name for member in dataclasses.fields(node) if member.init} - {"call"}
        given = {name: value for name, value in vars(node).items() if name in names}
        inputs = {name: number[value] for name, value in given.items() if isinstance(value, Node)}
        stored: dict[str, Any] = {
            "kind": type(node).__name__,
            "call": (node.call.label, node.call.position, node.call.site),
            "inputs": inputs,
            "arguments": {name: given[name] for name in given if name not in (*inputs, "source")},
        }
        if isinstance(node, Read):
            stored["source"] = node.fields, _opening(node)
        return stored

    return {
        "steps": [step(node) for node in order],
        "source": number[parts.source],
        "states": {number[node]: states for node, states in parts.states.items()},
        "batches": parts.batches,
        "is_text": parts.is_text,
    }


def unpacked(state: dict[str, Any]) -> Parts:
    built: list[Any] = []
    for step in state["steps"]:
        arguments = step["arguments"] | {name: built[at] for name, at in step["inputs"].items()}
        if "source" in step:
            arguments["source"] = Unopened(*step["source"])
        built.append(getattr(nodes, step["kind"])(**arguments, call=recalled(*step["call"])))
        name_looped_steps(built[-1])
    states = {built[at]: states for at, states in state["states"].items()}
    return Parts(built[-1], built[state["source"]], states, state["batches"], state["is_text"])
