"""Telling when something that a step reads has changed: a variable, a function or a file."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

import xxhash

from workbench.api.pipe import Pipe
from workbench.builder.model.steps import Joined, Step, leaves, steps_of
from workbench.core.user_code import is_library_file, outer_variables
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

    def __init__(self, trusted: Iterable[_Digest] = ()) -> None:
        self._trusted = {id(digest.value): digest for digest in trusted}
        self._digests: dict[int, _Digest] = {}
        self._stamps: dict[Source, Hashable] = {}

    def later(self, doubted: Iterable[Any]) -> Versions:
        """For a later moment, at which large values are taken to be the same unless `doubted`."""
        ids = set(map(id, doubted))
        digests = list(self._digests.items())
        return Versions(one for key, one in digests if one.size > LARGE and key not in ids)

    def of_value(self, value: Any) -> Hashable:
        """Changes with its content; for a function or a chain, with all that it reads."""
        parts: list[Hashable] = []
        waiting, entered = [value], set()
        while waiting:
            one = waiting.pop()
            if isinstance(one, Pipe):
                parts += [id(one), *self._files(upstream(one.node))]
                inside = [code for step in steps_of(one) for code in _code_in(step)]
            elif isinstance(one, FunctionType) and not is_library_file(one.__code__.co_filename):
                parts.append(one.__code__)
                defaults = [*(one.__defaults__ or ()), *(one.__kwdefaults__ or {}).values()]
                inside = [*defaults, *outer_variables(one).values()]
            else:
                if id(one) not in self._digests:
                    self._digests[id(one)] = self._trusted.get(id(one)) or _digest(one)
                parts.append(self._digests[id(one)].hash)
                continue
            if id(one) not in entered:
                entered.add(id(one))
                waiting += inside
        return tuple(parts)

    def of_step(self, step: Step, used: Mapping[str, Any], nodes: Iterable[Node]) -> Version:
        """`used` are the variables that it read, and `nodes` those that it added to the plan."""
        return (
            *self._files(nodes),
            *((name, self.of_value(value)) for name, value in used.items()),
            *(("", self.of_value(value)) for value in _code_in(step)),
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


def _code_in(step: Step) -> Iterator[Any]:
    """The arguments that may read variables or files while they run."""
    values = (value.pipe if isinstance(value, Joined) else value for value in leaves(step))
    return (one for one in values if callable(one) or is_aggregator(one) or isinstance(one, Pipe))


def _digest(value: Any) -> _Digest:
    try:
        data = ship(value)
    except Exception:  # a run will name what cannot be sent to the workers
        return _Digest(value, id(value), 0)
    return _Digest(value, xxhash.xxh3_128_digest(data), len(data))


def _name(source: Source) -> str:
    files: Any = getattr(source, "listed", ())
    return os.path.basename(files[0].name) if len(files) == 1 else "the input"
