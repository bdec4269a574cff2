"""The nodes of a plan. Conveniences of the fluent API are compositions of these."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from workbench.core.calls import Call, current_call
from workbench.core.errors import UsageError
from workbench.expr.changes import changes_parts
from workbench.expr.functions import Fields, Function
from workbench.partitioners import Partitioner
from workbench.plan.aggregator import Fold
from workbench.plan.scan import Scan
from workbench.plan.source import Source

How: TypeAlias = Literal["inner", "left", "right", "outer", "semi", "anti"]
Strategy: TypeAlias = Literal["auto", "shuffle", "broadcast", "skew"]


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    call: Call = field(default_factory=current_call, kw_only=True)
    """The user's step that this node is, or is part of."""
    fields: Fields = field(init=False)
    ordered: bool = field(init=False)
    """Whether the rules promise the order of every record, ties included."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "fields", self._fields())
        object.__setattr__(self, "ordered", self._ordered())

    @property
    def inputs(self) -> Sequence[Node]:
        return ()

    def _fields(self) -> Fields:
        return None

    def _ordered(self) -> bool:
        return all(node.ordered for node in self.inputs)


@dataclass(frozen=True, eq=False, repr=False)
class Read(Node):
    source: Source
    partitions: int | None = None
    trap: bool = False
    round: int | None = None
    """For a loop's state, how many rounds came before. No rule promises its order."""

    def _fields(self) -> Fields:
        return self.source.fields()

    def _ordered(self) -> bool:
        return self.round is None


@dataclass(frozen=True, eq=False, repr=False)
class Unary(Node):
    input: Node

    @property
    def inputs(self) -> Sequence[Node]:
        return (self.input,)

    def _fields(self) -> Fields:
        return self.input.fields


@dataclass(frozen=True, eq=False, repr=False)
class PerRecord(Unary):
    function: Function
    trap: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Map(PerRecord):
    def _fields(self) -> Fields:
        return self.function.fields_out(self.input.fields)


@dataclass(frozen=True, eq=False, repr=False)
class Filter(PerRecord):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class FlatMap(PerRecord):
    gives: Fields = None

    def _fields(self) -> Fields:
        return self.gives


@dataclass(frozen=True, eq=False, repr=False)
class MapPartitions(FlatMap):
    """`function` takes a partition as a list. When trapping, a failing partition is one record."""


@dataclass(frozen=True, eq=False, repr=False)
class Typed(Unary):
    """Gives each named text field of dict records the one type that fits all of its values."""

    names: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Sample(Unary):
    """Keeps the records that `plan.sampling` picks."""

    fraction: float
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class Aggregate(Unary):
    """Gives `(key, result)` for each key; with no key, one `(None, result)`, even on no input.

    Each record adds `value(record)`, which is the aggregator's input fitted to these records.
    """

    key: Function | None
    value: Function
    aggregator: Fold
    partitions: int | None = None
    partitioner: Partitioner | None = None
    combine: bool = True
    sort_keys: bool = False
    """Whether each reducer gives its keys in order, as Hadoop's do."""

    def _fields(self) -> Fields:
        return None

    def _ordered(self) -> bool:
        return self.key is None


@dataclass(frozen=True, eq=False, repr=False)
class Sort(Unary):
    keys: tuple[Function, ...]
    descending: tuple[bool, ...]
    partitions: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Window(Unary):
    """Adds a field for each of `scans` to records that are sorted, with each key's together."""

    key: Function
    scans: Mapping[str, Scan]
    values: tuple[Function, ...]
    """What each scan needs of a record."""

    def _fields(self) -> Fields:
        fields = self.input.fields
        return None if fields is None else tuple(dict.fromkeys((*fields, *self.scans)))


@dataclass(frozen=True, eq=False, repr=False)
class Limit(Unary):
    count: int


@dataclass(frozen=True, eq=False, repr=False)
class Repartition(Unary):
    """Cuts the records, in order, into partitions whose sizes are within one."""

    partitions: int


@dataclass(frozen=True, eq=False, repr=False)
class Cache(Unary):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Binary(Node):
    left: Node
    right: Node

    @property
    def inputs(self) -> Sequence[Node]:
        return (self.left, self.right)


@dataclass(frozen=True, eq=False, repr=False)
class Union(Binary):
    def _fields(self) -> Fields:
        if self.left.fields is None or self.right.fields is None:
            return None
        return tuple(dict.fromkeys(self.left.fields + self.right.fields))


@dataclass(frozen=True)
class Merge:
    """How a join makes one dict of two."""

    shared: tuple[str, ...]
    """Key fields of the same name on both sides, which appear once."""
    suffix: str

    def right_names(self, left: Iterable[Any], right: Iterable[Any]) -> dict[Any, Any]:
        """The output name of each right field but the shared keys, given both sides' fields."""
        left, right = set(left), list(right)
        names = {}
        for name in right:
            if name in self.shared:
                continue
            names[name] = f"{name}{self.suffix}" if name in left else name
            if name in left and (names[name] in left or names[name] in right):
                raise UsageError(
                    f"both sides have {name!r}, and {names[name]!r} is taken too. "
                    "Pass another suffix=, or rename one."
                )
        return names


@dataclass(frozen=True, eq=False, repr=False)
class Join(Binary):
    """Matches records by key. Semi and anti joins give left records as they are.

    With `merge`, the others give merged dicts: the left fields, then the right. An unmatched record
    gets `None` for every field that the other side declares or any of its records has. Without
    `merge` they give `(left record, right record)`, with `None` for an unmatched side.
    """

    left_key: Function
    right_key: Function
    how: How
    merge: Merge | None
    strategy: Strategy = "auto"
    partitions: int | None = None
    partitioner: Partitioner | None = None
    lookup: bool = False
    """For `assign`: the right side is the left's own aggregate, so missing keys match too."""
    validate: Literal["m:1", "1:1", "1:m"] | None = None
    """A side marked 1 must not repeat a key."""

    def _fields(self) -> Fields:
        left, right = self.left.fields, self.right.fields
        if self.how in ("semi", "anti"):
            return left
        if self.merge is None or left is None or right is None:
            return None
        return (*left, *self.merge.right_names(left, right).values())

    def _ordered(self) -> bool:
        return self.lookup and self.strategy == "broadcast" and self.left.ordered


@dataclass(frozen=True, eq=False, repr=False)
class Iterate(Unary):
    """Applies `step` up to `times` times, stopping once `until(before, after)` holds.

    An interpreter passes both callables a `Read` of the records that it has computed. Reaching
    `times` is an error where `must_converge`.
    """

    step: Callable[[Node], Node]
    times: int
    until: Callable[[Node, Node], bool] | None
    must_converge: bool
    reuses: tuple[Node, ...] = ()
    """Chains that `step` is known to refer to, so that steps before the loop can share them."""

    def _fields(self) -> Fields:
        return None

    def _ordered(self) -> bool:
        return False


def upstream(*ends: Node, stop: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """The nodes that `ends` need, each once and after its inputs. `stop` hides a node's inputs."""
    order: list[Node] = []
    seen: set[Node] = set()
    pending = [(node, False) for node in reversed(ends)]
    while pending:
        node, inputs_done = pending.pop()
        if inputs_done:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            if not stop(node):
                pending.extend((source, False) for source in reversed(node.inputs))
    return order


def unfiltered(node: Node) -> list[Node]:
    """The nodes that made the records of `node`, before any step that only picks or moves them."""

    def passes(one: Node) -> bool:
        return isinstance(one, Filter | Sample | Limit | Sort | Repartition | Cache | Union) or (
            isinstance(one, Join) and one.how in ("semi", "anti")
        )

    makers: dict[Node, None] = {}
    pending, seen = [node], {node}
    while pending:
        one = pending.pop()
        if not passes(one):
            makers[one] = None
            continue
        sources = set(one.inputs[:1] if isinstance(one, Join) else one.inputs) - seen
        pending += [source for source in dict.fromkeys(one.inputs) if source in sources]
        seen |= sources
    return list(makers)


def must_copy(source: Node, functions: Iterable[Function]) -> bool:
    """Whether these functions change parts that several records may share, as after `explode`."""
    return any(map(changes_parts, functions)) and any(
        isinstance(node, FlatMap | Join | Window) for node in upstream(source)
    )


def functions_of(node: Node) -> list[tuple[Node, tuple[Function, ...]]]:
    """The functions that a node applies to the records of each of its inputs."""
    match node:
        case PerRecord():
            return [(node.input, (node.function,))]
        case Aggregate():
            return [(node.input, (node.key, node.value) if node.key else (node.value,))]
        case Sort():
            return [(node.input, node.keys)]
        case Window():
            return [(node.input, (node.key, *node.values))]
        case Join():
            return [(node.left, (node.left_key,)), (node.right, (node.right_key,))]
    return []
