"""Which steps run the user's code, and what the rules promise about their order."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.core.records import ATOMS
from workbench.diagnose.compare.folds import is_users, minds_order, strands
from workbench.expr.expression import Expression, tree_of
from workbench.expr.functions import Function, Then, walk
from workbench.expr.tree import is_pure
from workbench.plan import nodes
from workbench.plan.nodes import Node

_KEEP_ORDER = (
    nodes.PerRecord,
    nodes.Typed,
    nodes.Sample,
    nodes.Window,
    nodes.Limit,
    nodes.Repartition,
    nodes.Cache,
)


def _can_be_impure(function: Function) -> bool:
    """Whether it may have effects, or read a variable that something else changes."""
    if isinstance(function, Expression):
        shares = not ATOMS.issuperset(map(type, function.captured.values()))
        return shares or not is_pure(tree_of(function))
    parts = [*function.children(), *([function.second] if isinstance(function, Then) else [])]
    return callable(getattr(function, "function", None)) or any(map(_can_be_impure, parts))


def users_functions(node: Node) -> Iterator[tuple[int, Function]]:
    """The functions of `node` that may break a law, each with its input's number."""
    by_partition = isinstance(node, nodes.MapPartitions)  # even a pure one may mind the cuts
    for side, (_, functions) in enumerate(nodes.functions_of(node)):
        yield from (
            (side, function) for function in functions if by_partition or _can_be_impure(function)
        )


def _has_users_aggregator(node: Node) -> bool:
    owners = node.scans.values() if isinstance(node, nodes.Window) else [node]
    folds = filter(None, (getattr(owner, "aggregator", None) for owner in owners))
    return any(is_users(part) for fold in folds for part, _ in strands(fold))


def runs_users_code(node: Node) -> bool:
    return any(users_functions(node)) or _has_users_aggregator(node)


def calls_python(node: Node) -> bool:
    """Whether the step may call a function of the user's, and not only evaluate expressions."""
    parts = (part for _, function in users_functions(node) for part in walk(function))
    return (
        isinstance(node, nodes.Iterate)
        or _has_users_aggregator(node)
        or any(callable(getattr(part, "function", None)) for part in parts)
        or any(callable(value) for value in node.call.captured.values())
    )


def _order_comes_from(node: Node) -> Node | None:
    """The input whose order `node` keeps."""
    if isinstance(node, nodes.Join):
        return node.left if node.lookup and node.strategy == "broadcast" else None
    return node.input if isinstance(node, _KEEP_ORDER) else None


def since_sort(node: Node) -> list[Node]:
    """The last sort and the steps from there to `node`, if they keep its order; else nothing."""
    tail = [node]
    while source := _order_comes_from(tail[-1]):
        tail.append(source)
    return tail[::-1] if isinstance(tail[-1], nodes.Sort) else []


def scrambles(node: Node) -> bool:
    """Whether `node` gives its records in an order that no rule promises."""
    if isinstance(node, nodes.Aggregate):
        return node.key is not None and not (node.sort_keys and node.partitions == 1)
    return isinstance(node, nodes.Join | nodes.Iterate) and not _order_comes_from(node)


def may_depend_on_order(plan: list[Node]) -> bool:
    """Whether an order that no rule promises reaches a step to which order can matter."""
    loose: set[Node] = set()
    for node in plan:
        reached = any(source in loose for source in node.inputs)
        if reached and isinstance(node, nodes.Limit | nodes.MapPartitions):
            return True
        if isinstance(node, nodes.Aggregate):
            if reached and any(minds_order(fold) for fold, _ in strands(node.aggregator)):
                return True
            reached = False
        if scrambles(node) or (reached and not isinstance(node, nodes.Sort)):
            loose.add(node)
    return False


def before_any_shuffle(plan: list[Node]) -> set[Node]:
    """The nodes that only read and work record by record."""
    found: set[Node] = set()
    for node in plan:
        simple = isinstance(node, (nodes.Read, nodes.Union, *_KEEP_ORDER))
        if simple and not isinstance(node, nodes.MapPartitions) and found.issuperset(node.inputs):
            found.add(node)
    return found
