"""Which input records are behind each record of a small run."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, chain, pairwise
from typing import Any, TypeAlias

from workbench.core.wording import show
from workbench.expr.functions import Function
from workbench.plan import nodes
from workbench.plan.nodes import Node
from workbench.plan.settling import fitted

Place: TypeAlias = tuple[Node, int]
"""A record, as its node and its position among all of that node's records."""


def results(node: Node, function: Function, records: list[Any]) -> Iterator[list[Any] | None]:
    """What a per-record step gives for each record; `None` where it fails."""
    function = fitted(node, function, records, complete=False)
    for record in records:
        try:
            result = function(record)
            if isinstance(node, nodes.FlatMap):
                given = [] if result is None else list(result)
            else:
                given = ([record] if result else []) if isinstance(node, nodes.Filter) else [result]
        except Exception:
            yield None
        else:
            yield given


def private_copy(record: Any) -> Any:
    if type(record) is dict and not any(isinstance(v, list | dict | set) for v in record.values()):
        return dict(record)
    with suppress(TypeError):
        return copy.deepcopy(record)
    return record


class Lineage:
    """Follows records back through the steps that do not shuffle by key."""

    def __init__(
        self, partitions: Mapping[Node, list[list[Any]]], excerpts: Mapping[Node, Node]
    ) -> None:
        self._partitions, self._excerpts = partitions, excerpts
        self._parents: dict[Node, Sequence[Sequence[Place]]] = {}

    def parents(self, place: Place) -> Sequence[Place]:
        node, index = place
        if node not in self._parents:
            self._parents[node] = self._find(node)
        return self._parents[node][index]

    def _flat(self, node: Node) -> list[Any]:
        return list(chain.from_iterable(self._partitions[node]))

    def _find(self, node: Node) -> Sequence[Sequence[Place]]:
        if node in self._excerpts:
            return self._matched(node, self._excerpts[node])
        size = sum(map(len, self._partitions[node]))
        inputs = [(source, i) for source in node.inputs for i in range(len(self._flat(source)))]
        if isinstance(node, nodes.Read) or (isinstance(node, nodes.Iterate) and node.times):
            return [inputs] * size
        if isinstance(node, nodes.Sample):
            positions = _subsequence(self._flat(node), self._flat(node.input))
        elif isinstance(node, nodes.MapPartitions):
            positions = []
        elif isinstance(node, nodes.PerRecord) and (
            size != len(inputs) or isinstance(node, nodes.FlatMap)
        ):
            given = results(node, node.function, list(map(private_copy, self._flat(node.input))))
            positions = [index for index, made in enumerate(given) for _ in made or ()]
        else:
            positions = list(range(size))
        if len(positions) == size:
            return [[inputs[position]] for position in positions]
        # A function of a whole partition, or an impure one: any of its records may be behind it.
        assert isinstance(node, nodes.Unary)
        spans = pairwise(accumulate(map(len, self._partitions[node.input]), initial=0))
        wholes = [inputs[start:end] for start, end in spans]
        return [w for w, made in zip(wholes, self._partitions[node], strict=False) for _ in made]

    def _matched(self, whole: Node, excerpt: Node) -> list[list[Place]]:
        """For each record of `whole`, its equal in the same partition of `excerpt`, if any."""

        def names(node: Node) -> Iterator[tuple[int, str]]:
            for number, records in enumerate(self._partitions[node]):
                yield from ((number * aligned, show(record, 1000)) for record in records)

        aligned = len(self._partitions[whole]) == len(self._partitions[excerpt])
        waiting: dict[tuple[int, str], deque[Place]] = {}
        for index, name in enumerate(names(excerpt)):
            waiting.setdefault(name, deque()).append((excerpt, index))
        return [[found.popleft()] if (found := waiting.get(n)) else [] for n in names(whole)]


def _subsequence(kept: list[Any], records: list[Any]) -> list[int]:
    remaining = enumerate(show(record, 1000) for record in records)
    wanted = (show(record, 1000) for record in kept)
    found = (next((i for i, text in remaining if text == one), None) for one in wanted)
    return [index for index in found if index is not None]
