"""Rewrites a plan so that it drops records as early as it can.

If the rewritten plan runs to its end, so would the plan as written, with the same answer. A moved
filter may meet records that it would never have seen, so a job that fails runs again as written.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from workbench.core.calls import Call
from workbench.core.missing import is_missing
from workbench.expr import operations as ops
from workbench.expr import tree
from workbench.expr.expression import Expression, tree_of
from workbench.expr.functions import Constant, Field, Function, walk
from workbench.expr.printing import text_of
from workbench.expr.semantics import adapted
from workbench.plan import nodes as n
from workbench.plan import thinning
from workbench.plan.lineage import field_of
from workbench.plan.passages import MOST_STEPS, Passage, Passages, with_inputs
from workbench.plan.pruning import reads
from workbench.plan.safety import Safety
from workbench.plan.source import Condition
from workbench.plan.strategies import Estimates, KeyFilter, broadcasts, builds_left
from workbench.plan.transform import transform

_TESTS: dict[Any, Any] = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}
_CHEAP = (*ops.ARITHMETIC, operator.neg, operator.and_, operator.or_, abs, len, getattr)
_SMALL_TABLE = 4 << 20
_MIRRORED = str.maketrans("<>", "><")


class Move(NamedTuple):
    """One thing that the optimiser did."""

    step: Call
    """The filter that moved, or the join whose keys thin its other side."""
    sentence: str
    passed: tuple[Call, ...] = ()
    """The steps that get fewer records for it."""


class Optimised(NamedTuple):
    ends: dict[n.Node, n.Node]
    """For each end as written, the node to run. It is the same node if nothing before it moved."""
    moves: list[Move]
    estimates: Estimates

    @property
    def reorders(self) -> bool:
        """Whether a step may meet a record that the plan as written would not give it."""
        return any(move.passed for move in self.moves)


def optimised(ends: Sequence[n.Node], rewrite: bool = True) -> Optimised:
    plan, safety = Optimised({end: end for end in ends}, [], Estimates()), Safety()
    if rewrite and any(isinstance(node, n.Filter) for node in n.upstream(*ends)):
        _rewrite(plan, safety, _push_filter)
        _rewrite(plan, safety, _skip_in_reader)
        _thin_joins(plan, safety)
        _read_small_tables_whole(plan, safety)
    return plan


def _rewrite(
    plan: Optimised, safety: Safety, rule: Callable[[n.Filter, Passages, Optimised], n.Node]
) -> None:
    """Apply `rule` to each filter, from the sources on."""
    known, done = Passages(list(plan.ends.values()), safety), dict[n.Node, n.Node]()

    def rewrite(old: n.Node, new: n.Node) -> n.Node:
        if isinstance(new, n.Filter) and not new.trap and old not in known.frozen:
            new = rule(new, known, plan)
        if old in known.shared:
            known.shared.add(new)
        done[old] = new
        return new

    for end, node in plan.ends.items():
        plan.ends[end] = transform(node, rewrite, done)


def _conjuncts(node: n.Filter) -> list[Function]:
    """A filter's conditions in order, up to the first that only Python can run."""
    function = node.function
    if isinstance(function, Expression) and function.may_be_name and node.fields is None:
        return []
    whole, found = tree_of(function), list[Function]()
    for test in tree.conjuncts(whole):
        if not tree.is_transparent(test):
            # What the rest does might change a variable that these read.
            changes = not tree.is_pure(whole) and any(type(p) is tree.Variable for p in walk(whole))
            return [] if changes else found
        found.append(test)
    return found


def _push_filter(node: n.Filter, known: Passages, plan: Optimised) -> n.Node:
    if not any(known.of(node.input)) or not (tests := _conjuncts(node)):
        return node
    complete = len(tests) == len(tree.conjuncts(tree_of(node.function)))
    moved, staying = _Push(node.call, known, plan).into(node.input, tests, ())
    if moved is node.input:
        return node
    if not complete or len(staying) == len(tests):
        return replace(node, input=moved)
    return _filtered(moved, staying, node.call)


def _filtered(node: n.Node, tests: Sequence[Function], call: Call) -> n.Node:
    return n.Filter(node, _joined(tree.And, tests), call=call) if tests else node


def _joined(kind: type[tree.Branch], tests: Sequence[Function]) -> Function:
    return kind(tuple(tests)) if len(tests) > 1 else tests[0]


class _Push(NamedTuple):
    """The move of one filter's conditions."""

    call: Call
    known: Passages
    plan: Optimised

    def into(
        self, node: n.Node, tests: Sequence[Function], passed: tuple[Call, ...]
    ) -> tuple[n.Node, list[Function]]:
        """`node` with the tests that can be made on its inputs, and the tests that cannot."""
        passages = self.known.of(node) if len(passed) < MOST_STEPS else ()
        moving: list[list[Function]] = [[] for _ in passages]
        staying: list[Function] = []
        for index, test in enumerate(tests):
            sides = [side for side, passage in enumerate(passages) if _fits(test, passage)]
            if sides and (_is_cheap(test) or not self._drops_from(node, sides[0])):
                moving[sides[0]].append(_renamed(test, passages[sides[0]]))
                continue
            staying.append(test)
            if self.known.safety.can_fail(test, node):  # so it must see what later tests drop
                staying += tests[index + 1 :]
                break
            for passage, share in zip(passages, moving, strict=True):
                if (implied := _implied(test, passage)) and _is_cheap(implied):
                    share.append(_renamed(implied, passage))
        inputs = {
            side: self._applied(node.inputs[side], share, (*passed, node.call))
            for side, share in enumerate(moving)
            if share
        }
        return with_inputs(node, inputs), staying

    def _drops_from(self, node: n.Node, side: int) -> bool:
        """Whether it is a join that may drop many records of this side, which is its larger."""
        if not isinstance(node, n.Join) or node.how not in ("inner", "semi", "anti"):
            return False
        return side == builds_left(node, self.plan.estimates)

    def _applied(self, node: n.Node, tests: list[Function], passed: tuple[Call, ...]) -> n.Node:
        moved, staying = self.into(node, tests, passed)
        if staying:
            text = text_of(_joined(tree.And, staying))
            sentence = f"{text} is tested early, before {passed[-1].label}."
            self.plan.moves.append(Move(self.call, sentence, passed))
        return _filtered(moved, staying, self.call)


def _is_cheap(test: Function) -> bool:
    """Whether it costs about what a look-up does. A regular expression costs a hundred."""
    return all(
        isinstance(part, tree.Call)
        and (tree.is_condition(part) or part.operation in _CHEAP or ops.reads_item(part.operation))
        for part in walk(test)
        if isinstance(part, tree.Call | tree.Loop)
    )


def _fits(test: Function, passage: Passage) -> bool:
    """Whether `test` reads some of these fields and nothing else."""
    # A field that `select` made None would give the default of `get` before it.
    has_default = any(tree.field_read_by(p) and len(p.children()) > 2 for p in walk(test))
    names = reads(test)
    return bool(names) and not has_default and all(name in passage for name in names or ())


def _renamed(test: Function, passage: Passage) -> Function:
    if isinstance(test, Field):
        return replace(test, name=passage[test.name])
    if isinstance(test, tree.Call) and (name := tree.field_read_by(test)) is not None:
        same = passage[name] == name
        return test if same else replace(test, operands=(test.operands[0], Constant(passage[name])))
    return test.mapped(lambda operand: _renamed(operand, passage))


def _implied(test: Function, passage: Passage) -> Function | None:
    """A weaker test of these fields alone: `a or c` for `a and b or c and d`."""
    if _fits(test, passage):
        return test
    if not isinstance(test, tree.And | tree.Or):
        return None
    parts = [part for operand in test.operands if (part := _implied(operand, passage))]
    enough = 1 if isinstance(test, tree.And) else len(test.operands)
    return _joined(type(test), parts) if len(parts) >= enough else None


def _skip_in_reader(node: n.Filter, known: Passages, plan: Optimised) -> n.Node:
    """Tell the source before a run of filters what no record of the last one can fail."""
    earlier: list[n.Filter] = []
    read = node.input
    while isinstance(read, n.Filter) and len(earlier) < MOST_STEPS:
        if not known.can_pass(read):
            return node
        earlier, read = [*earlier, read], read.input
    if not isinstance(read, n.Read) or read.trap or known.is_fixed(read):
        return node
    found = dict(_conditions(_conjuncts(node), read, known))
    if not found or (source := read.source.where(list(found.values()))) is read.source:
        return node
    text = text_of(_joined(tree.And, list(found)))
    plan.moves.append(
        Move(node.call, f"{read.call.label} skips any part where {text} cannot hold.")
    )
    return transform(node, swaps={read: replace(read, source=source)})


def _conditions(
    tests: Sequence[Function], read: n.Read, known: Passages
) -> Iterator[tuple[Function, Condition]]:
    for test in tests:
        may_fail = known.safety.can_fail(test, read)
        # A source skips only by comparisons that work, but cannot tell whether None would raise.
        if isinstance(test, tree.Call) and (test.lenient or not may_fail):
            yield from ((test, condition) for condition in _as_condition(test, read, known))
        if may_fail:
            return


def _as_condition(test: tree.Call, read: n.Read, known: Passages) -> Iterator[Condition]:
    operation, listed = test.operation, test.operation is ops.is_in
    if operation not in (*_TESTS, operator.eq, ops.is_in):
        return
    for place in (1,) if listed else (1, 0):
        literal, other = test.operands[place], test.operands[1 - place]
        if not isinstance(literal, Constant) or (name := field_of(other)) is None:
            continue
        value = adapted(literal, known.safety.kind(other, read)) if test.lenient else literal.value
        if listed and type(value) not in (tuple, list, set, frozenset):
            continue
        values = tuple(value) if listed else (value,)
        if all(type(one) in ops.SCALARS and not is_missing(one) for one in values):
            sign = _TESTS.get(operation, "in")
            sign = sign if place else sign.translate(_MIRRORED)
            yield Condition(name, sign, values if sign == "in" else value)


def _thin_joins(plan: Optimised, safety: Safety) -> None:
    """From the last join back, so that a side which one join thinned can thin the next."""
    tried: set[Call] = set()
    for _ in range(MOST_STEPS):
        ends = list(plan.ends.values())
        joins = [one for one in n.upstream(*ends) if type(one) is n.Join and one.call not in tried]
        if not joins:
            return
        known, join = Passages(ends, safety), joins[-1]
        tried.add(join.call)
        if join not in known.frozen and (
            thinned := thinning.thinned_inputs(join, plan.estimates, known)
        ):
            side, node, places, _ = thinned
            for passed in places:
                sentence = (
                    f"Records whose keys are not on the {'left' if side else 'right'} of "
                    f"{join.call.label} are dropped early, before {passed[-1].label}."
                )
                plan.moves.append(Move(join.call, sentence, (join.call, *passed)))
            _swap(plan, {join: with_inputs(join, {side: node})})


def _read_small_tables_whole(plan: Optimised, safety: Safety) -> None:
    """A small source that only becomes the table for a large one is not worth several tasks."""
    ends, guesses = list(plan.ends.values()), plan.estimates
    joins = [node for node in n.upstream(*ends) if isinstance(node, n.Join)]
    if not any(guesses[join].whole >= thinning.WORTHWHILE for join in joins):
        return
    known = Passages(ends, safety)
    # Whether all of a node's records go into broadcast tables, by quick steps.
    is_table = dict.fromkeys(ends, False)
    for node in reversed(n.upstream(*ends)):
        for side, source in enumerate(node.inputs):
            if isinstance(node, n.Join) and side != builds_left(node, guesses):
                goes = broadcasts(node, guesses=guesses) is not False
            else:
                quick = isinstance(node, KeyFilter) or known.is_safe(node)
                goes = is_table[node] and quick
            is_table[source] = is_table.get(source, True) and goes and node not in known.frozen
    small = (one for one in is_table if is_table[one] and guesses[one].size < _SMALL_TABLE)
    sources = (one for one in small if isinstance(one, n.Read) and one.partitions is None)
    _swap(plan, {read: replace(read, partitions=1) for read in sources if read.source.paths()})


def _swap(plan: Optimised, swaps: dict[n.Node, n.Node]) -> None:
    for end, node in plan.ends.items():
        plan.ends[end] = transform(node, swaps.setdefault, swaps)  # which keeps shared nodes so
