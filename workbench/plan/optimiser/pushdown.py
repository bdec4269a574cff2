"""Moving each condition of a filter before the joins, maps and sorts that it can pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from workbench.core.calls import Call
from workbench.expr import tree
from workbench.expr.expression import Expression, tree_of
from workbench.expr.functions import Constant, Field, Function, walk
from workbench.expr.printing import text_of
from workbench.plan import nodes as n
from workbench.plan.optimiser.moves import Move, Optimised
from workbench.plan.optimiser.passages import MOST_STEPS, Passage, Passages, with_inputs
from workbench.plan.pruning import reads
from workbench.plan.strategies import builds_left


def leading_tests(node: n.Filter) -> list[Function]:
    """A filter's conditions in order, up to the first that only Python can run."""
    function = node.function
    if isinstance(function, Expression) and function.may_be_name and node.fields is None:
        return []
    whole, found = tree_of(function), list[Function]()
    for test in tree.conjuncts(whole):
        if not tree.is_callable(test):
            # What the rest does might change a variable that these read.
            changes = not tree.is_pure(whole) and any(type(p) is tree.Variable for p in walk(whole))
            return [] if changes else found
        found.append(test)
    return found


def push_filter(node: n.Filter, known: Passages, plan: Optimised) -> n.Node:
    if not any(known.of(node.input)) or not (tests := leading_tests(node)):
        return node
    complete = len(tests) == len(tree.conjuncts(tree_of(node.function)))
    moved, staying = _Push(node.call, known, plan).into(node.input, tests, ())
    if moved is node.input:
        return node
    if not complete or len(staying) == len(tests):
        return replace(node, input=moved)
    return _filtered(moved, staying, node.call)


def _filtered(node: n.Node, tests: Sequence[Function], call: Call) -> n.Node:
    return n.Filter(node, joined(tree.And, tests), call=call) if tests else node


def joined(kind: type[tree.Branch], tests: Sequence[Function]) -> Function:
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
            if sides and (tree.is_cheap(test) or not self._drops_from(node, sides[0])):
                moving[sides[0]].append(_renamed(test, passages[sides[0]]))
                continue
            staying.append(test)
            if self.known.safety.can_fail(test, node):  # so it must see what later tests drop
                staying += tests[index + 1 :]
                break
            for passage, share in zip(passages, moving, strict=True):
                if (implied := _implied(test, passage)) and tree.is_cheap(implied):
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
            text = text_of(joined(tree.And, staying))
            sentence = f"{text} is tested early, before {passed[-1].label}."
            self.plan.moves.append(Move(self.call, sentence, passed))
        return _filtered(moved, staying, self.call)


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
    return joined(type(test), parts) if len(parts) >= enough else None
