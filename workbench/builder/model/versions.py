"""Telling when something that a step reads has changed: a variable, a function or a file."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import xxhash

from workbench.api.pipe import Pipe
from workbench.builder.model.steps import Joined, Step, leaves, steps_of
from workbench.engine.backends.pickling import ship
from workbench.expr.expression import is_aggregator
from workbench.plan.nodes import Node, Read, upstream
from workbench.plan.source import Source

LARGE = 1 << 17
"""Bytes, when pickled. A larger value is not looked into again at every click."""

Version: TypeAlias = tuple[tuple[str, Hashable], ...]
"""Each thing that a step reads, by name, with a value that changes when it does."""


class _Digest(NamedTuple):
    value: Any
    """Held, so that its id stays its own."""
    hash: Hashable
    size: int


class Versions:
    """The versions of values and files at one moment. Each is looked at once."""

    def __init__(self, kept: Iterable[_Digest] = ()) -> None:
        self._digests = {id(digest.value): digest for digest in kept}
        self._stamps: dict[Source, Hashable] = {}

    def later(self, variables: Mapping[str, Any], doubted: Callable[[str], bool]) -> Versions:
        """For a later moment. A large variable is taken to be the same unless it is `doubted`."""
        large = {key: digest for key, digest in self._digests.items() if digest.size > LARGE}
        named = {name: id(value) for name, value in list(variables.items())} if large else {}
        trusted = set(named.values()) - {key for name, key in named.items() if doubted(name)}
        return Versions(digest for key, digest in large.items() if key in trusted)

    def of_value(self, value: Any) -> Hashable:
        """Changes with its content; for a function, with its code and what that reads."""
        if isinstance(value, Pipe):
            inside = (self.of_step(step, {}, ()) for step in steps_of(value))
            return id(value), *inside, *self._files(upstream(value.node))
        if id(value) not in self._digests:
            try:
                data = ship(value)
                found = _Digest(value, xxhash.xxh3_128_digest(data), len(data))
            except Exception:  # a run will name what cannot be sent to the workers
                found = _Digest(value, id(value), 0)
            self._digests[id(value)] = found
        return self._digests[id(value)].hash

    def of_step(self, step: Step, used: Mapping[str, Any], nodes: Iterable[Node]) -> Version:
        """`used` are the variables that it read, and `nodes` those that it added to the plan."""
        values = (value.pipe if isinstance(value, Joined) else value for value in leaves(step))
        code = (v for v in values if callable(v) or is_aggregator(v) or isinstance(v, Pipe))
        return (
            *self._files(nodes),
            *((name, self.of_value(value)) for name, value in used.items()),
            *(("", self.of_value(value)) for value in code),
        )

    def _files(self, nodes: Iterable[Node]) -> Iterator[tuple[str, Hashable]]:
        for source in (node.source for node in nodes if isinstance(node, Read)):
            if source not in self._stamps:
                try:
                    self._stamps[source] = source.stamp()
                except Exception:  # a file that has gone: the preview will say so at its step
                    self._stamps[source] = "unreadable"
            if self._stamps[source] is not None:
                yield _name(source), self._stamps[source]


def _name(source: Source) -> str:
    files: Any = getattr(source, "listed", ())
    return os.path.basename(files[0].name) if len(files) == 1 else "the input"
