"""From two answers to a verdict: the step, the cause, and whether agreement was luck."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from workbench.diagnose import sampling
from workbench.diagnose.compare import causes, findings, steps
from workbench.diagnose.compare.agreement import Account, account_for, applied, of_answers
from workbench.diagnose.compare.findings import Finding
from workbench.diagnose.compare.isolation import isolated
from workbench.diagnose.compare.sameness import Difference, Grade, as_sequences, signature
from workbench.diagnose.compare.shrinking import cut, cuts, spread
from workbench.diagnose.compare.trial import PROBE, OneMachine, Trial, quiet
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.io.memory import Records
from workbench.plan import nodes
from workbench.plan.nodes import Node
from workbench.plan.stages import describe
from workbench.plan.transform import transform

_SMALL = 5_000
"""Up to this many records, other splits are tried in this process."""


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    difference: Difference
    """The engine's records, then one machine's."""
    node: Node | None = None
    finding: Finding | None = None
    luck: str | None = None
    """`split`, `order` or `run`, where this run agreed and another did not."""
    failure: str | None = None
    """`engine` or `single`, where only that side failed."""
    notes: list[str] = field(default_factory=list)


def judge(trial: Trial) -> Verdict:
    """The verdict on a trial. Raises the chain's error where comparing cannot explain it."""
    if trial.failure or trial.single.failure:
        return _one_sided_failure(trial)
    account = trial.account
    if account.grade >= Grade.ORDER:
        if plain := _plain_fault(trial, account):
            return plain
        account = trial.exact_account
    if isinstance(account.node, nodes.Iterate) and account.grade >= Grade.ORDER:
        return _round_by_round(trial, account, account.node)
    if account.grade >= Grade.ORDER:
        return _explained(trial, account)
    agreed = Verdict(account.grade, trial.difference, account.node)
    return _other_splits(trial, agreed)


def _plain_fault(trial: Trial, account: Account) -> Verdict | None:
    """A shortcut: the verdict if a sample of the step's input shows a broken law."""
    if account.node is None or account.grade is not Grade.DIFFERENT:
        return None
    for node, inputs in _suspects(trial, trial.single.probes):
        if causes.mutation(node, inputs) or causes.impurity(node, inputs):
            return None
    found = causes.broken_law(account.node, [spread(side, _SMALL) for side in account.inputs])
    return Verdict(Grade.DIFFERENT, trial.difference, account.node, found) if found else None


def _suspects(trial: Trial, records: dict[Node, list[Any]]) -> Iterator[tuple[Node, causes.Inputs]]:
    for node in filter(steps.runs_users_code, trial.plan):
        yield node, [records[source] for source in node.inputs]


def _first_fault(
    trial: Trial, checks: list[Callable[..., Finding | None]]
) -> tuple[Node, Finding] | None:
    """The first step that fails a check: on a few of its records, else on them all."""
    for everything in (False, True):
        records = trial.careful.records if everything else trial.single.probes
        for check in checks:
            for node, inputs in _suspects(trial, records):
                if found := check(node, inputs):
                    return node, found
    return None


def _one_sided_failure(trial: Trial) -> Verdict:
    error = trial.failure or trial.single.failure
    assert error is not None
    if trial.failure and trial.single.failure:
        raise error
    fault = _first_fault(trial, [causes.broken_law, causes.mutation])
    if fault is None:
        raise error
    return Verdict(
        Grade.DIFFERENT,
        Difference(Grade.DIFFERENT, [], []),
        *fault,
        failure="engine" if trial.failure else "single",
    )


def _explained(trial: Trial, account: Account) -> Verdict:
    node, inputs, output = account.node, account.inputs, account.output
    if node is None:
        fault = _first_fault(trial, [causes.impurity, causes.mutation])
        unknown = Finding(findings.CHANCE, [], "two runs of the chain gave different answers")
        return Verdict(Grade.DIFFERENT, trial.difference, *(fault or (None, unknown)))
    some = [spread(side, _SMALL) for side in inputs]
    found = causes.broken_law(node, some) or causes.broken_law(node, inputs, output)
    if found is None and account.grade is Grade.ORDER:
        found = _shared_between_steps(trial, account, node) or causes.order(node, inputs, output)
    found = (
        found
        or causes.mutation(node, inputs)
        or causes.reducer_mutation(node, inputs, output)
        or causes.idle_zero(node, inputs)
        or causes.unexplained(node, inputs, output)
    )
    if found.cause == findings.ENGINE and (fault := _first_fault(trial, [causes.mutation])):
        node, found = fault
    grade = Grade.ORDER if found.cause == findings.ORDER else Grade.DIFFERENT
    return Verdict(grade, trial.difference, node, found)


def _shared_between_steps(trial: Trial, account: Account, node: Node) -> Finding | None:
    """Finds a step that shares a variable with an earlier one, by running it alone."""
    if not isinstance(node, nodes.PerRecord) or not steps.runs_users_code(node):
        return None
    records = trial.careful.records[node.input]
    found = as_sequences(applied(node, (records,)), trial.careful.records[node])
    if found.grade < Grade.DIFFERENT:
        return None
    words = findings.contrast(
        "alone, the step", found.left[:3], "after the earlier steps it", found.right[:3], "gives"
    )
    return Finding(findings.STATE, records[:3], words)


def _given(chunks: list[list[Any]], like: Node, rounds: int | None = None) -> Node:
    return nodes.Read(Records(chunks), round=rounds, call=like.call)


def _round_by_round(trial: Trial, account: Account, loop: nodes.Iterate) -> Verdict:
    """Judge each round of a loop from the engine's state before it, then the later steps."""
    options, worst = quiet(trial.options), Grade.IDENTICAL
    before = _given([account.inputs[0]], loop, 0)
    for done in range(loop.times):
        end = loop.step(before)
        verdict = judge(Trial(end, options))
        if verdict.grade >= Grade.ORDER:
            return replace(verdict, difference=trial.difference)
        (result,), _ = evaluate(end, options=options)
        worst, after = max(worst, verdict.grade), _given(result.chunks(), loop, done + 1)
        if loop.until and loop.until(before, after):
            break
        before = after
    rest = judge(
        Trial(transform(trial.end, swaps={loop: _given([account.output or []], loop)}), options)
    )
    return replace(rest, grade=max(worst, rest.grade), difference=trial.difference)


def _other_splits(trial: Trial, agreed: Verdict) -> Verdict:
    """The verdict on a run that agreed, once other splits and orders have been tried."""
    notes: list[str] = []
    harmless: tuple[Node, Finding] | None = None
    for node, inputs in _suspects(trial, trial.single.probes):
        found = causes.broken_law(node, inputs)
        found = found or causes.algebra_of_every_key(node, trial.single.records[node.inputs[0]])
        if found and found.cause == findings.CHANCE and agreed.grade is Grade.ROUNDING:
            return Verdict(Grade.DIFFERENT, agreed.difference, node, found)
        if found and found.cause == findings.CHANCE and (again := _another_run(trial)):
            return Verdict(Grade.DIFFERENT, again, node, found, luck="run")
        if found and (other := _failing_split(trial, node, found)):
            return replace(other, luck="split")
        # A function of a partition is lawful where a later step brings its results together.
        if found and found.cause != findings.BOUNDARIES:
            harmless = harmless or (node, found)
        elif changed := causes.mutation(node, inputs):
            harmless = harmless or (node, changed)
        else:
            notes += _notes(node, inputs)
    if other := _failing_recut(trial):
        return other
    if steps.may_depend_on_order(trial.plan) and (other := _failing_order(trial)):
        return other
    node_at_fault, finding = harmless or _first_round_fault(trial) or (agreed.node, None)
    return replace(agreed, node=node_at_fault, finding=finding, notes=notes)


def _another_run(trial: Trial) -> Difference | None:
    """How the answer differs if one machine works it out again, now that the clock has moved."""
    again = OneMachine(trial.end, trial.options)
    if again.failure:
        return None
    found = of_answers(trial.end, again.records[trial.end], trial.single.records[trial.end])
    return found if found.grade is Grade.DIFFERENT else None


def _first_round_fault(trial: Trial) -> tuple[Node, Finding] | None:
    for loop in trial.plan:
        if isinstance(loop, nodes.Iterate) and loop.times:
            end = loop.step(_given([trial.careful.records[loop.input]], loop))
            verdict = judge(Trial(end, quiet(trial.options)))
            if verdict.node and verdict.finding and verdict.grade is not Grade.ORDER:
                return verdict.node, verdict.finding
    return None


def _notes(node: Node, inputs: causes.Inputs) -> Iterator[str]:
    step = describe(node.call)
    if not causes.combines(node) and (found := causes.algebra(node, inputs)):
        yield (
            f"{step} is right only because it has no combiner. With one, the fault would be: "
            f"{found.cause}, since {found.calculation}."
        )
    elif found := causes.not_commutative(node, inputs):
        yield findings.not_commutative(step, found)
    if causes.combines(node) and (found := causes.absorbing_zero(node, inputs)):
        yield (
            f"{step} has {found.cause}: {found.calculation}. One machine does the same, "
            "so check that this is meant."
        )
    if causes.reads_clock(node, inputs):
        yield f"{step} reads the clock. That changed no result just now, but may on another day."
    if found := causes.reducer_mutation(node, inputs):
        yield findings.changes_input(step, found)


def _failing_split(trial: Trial, node: Node, found: Finding) -> Verdict | None:
    """The verdict on the same chain with the input of `node` cut elsewhere, if that differs."""
    size = max(map(len, trial.single.records.values()))
    inline = size <= _SMALL and found.cause != findings.STATE  # one process has one of each class
    options = quiet(replace(trial.options, inline=trial.options.inline or inline))
    for inputs in _other_inputs(trial, node, found, size):
        recut = transform(node, swaps=dict(zip(node.inputs, inputs, strict=True)))
        end = transform(trial.end, swaps={node: recut})
        other = Trial(isolated(end)[end], options)
        if other.account.grade is Grade.DIFFERENT and not (other.failure and other.single.failure):
            if other.failure or other.single.failure:
                empty = Difference(Grade.DIFFERENT, [], [])
                return Verdict(Grade.DIFFERENT, empty, node, found)
            return Verdict(Grade.DIFFERENT, other.difference, node, found)
    return None


def _failing_recut(trial: Trial) -> Verdict | None:
    """The verdict with reducers' inputs cut anew, for faults that only large pieces show."""
    merging = filter(causes.merges_its_own_way, trial.plan)
    uncut = (node for node in merging if not isinstance(node.inputs[0], nodes.Repartition))
    large = [node for node in uncut if len(trial.single.records[node.inputs[0]]) > PROBE]
    if not large:
        return None

    def recut(old: Node, new: Node) -> Node:
        if old in large and isinstance(new, nodes.Aggregate):
            return replace(new, input=nodes.Repartition(new.input, 7, call=new.call))
        return new

    end = transform(trial.end, recut)
    other = Trial(end, quiet(trial.options))
    if other.failure or of_answers(end, other.answer, trial.answer).grade < Grade.DIFFERENT:
        return None
    verdict = judge(other)
    return replace(verdict, luck="split") if verdict.grade is Grade.DIFFERENT else None


def _other_inputs(trial: Trial, node: Node, found: Finding, size: int) -> Iterator[list[Node]]:
    """Other ways to cut the step's inputs, the likeliest to change its result first."""
    if size > _SMALL:
        for count in (7,) if found.cause == findings.BOUNDARIES else (7, 2):
            yield [nodes.Repartition(source, count, call=source.call) for source in node.inputs]
        if not causes.merges_its_own_way(node):
            return
    sides = [trial.careful.records[source] for source in node.inputs]
    marks = _around(found.counterexample, sides[0])
    rerolls = [()] * 8 if found.cause == findings.CHANCE else []
    others = () if size > _SMALL else chain(cuts(max(map(len, sides))), rerolls)
    for places in islice(chain(((mark,) for mark in marks), others), 24):
        yield [_given(cut(side, places), s) for side, s in zip(sides, node.inputs, strict=True)]


def _around(wanted: list[Any], records: list[Any]) -> list[int]:
    """The places just after and just before a few of the `wanted` records, the rarest first."""
    places: dict[Any, list[int]] = {signature(record): [] for record in wanted}
    for index, mark in enumerate(map(signature, records)):
        places.get(mark, []).append(index)
    by_rarity = sorted(places.values(), key=len)
    rarest = list(chain.from_iterable(by_rarity))[:3]
    near = dict.fromkeys(index + after for index in rarest for after in (1, 0))
    return [place for place in near if 0 < place < len(records)]


def _failing_order(trial: Trial) -> Verdict | None:
    """The verdict with keys in another order, if that differs."""
    small = max(map(len, trial.single.records.values())) <= 20 * _SMALL
    reorders: list[Callable[[list[Any]], None]] = [list.reverse, random.Random(0).shuffle]
    for reorder in reorders[: 1 + small]:
        other = OneMachine(
            trial.end, trial.options, careful=trial.careful is not trial.single, reorder=reorder
        )
        if other.failure:
            continue
        answers = other.records[trial.end], trial.careful.records[trial.end]
        difference = of_answers(trial.end, *answers)
        if difference.grade < Grade.DIFFERENT:
            continue
        account = account_for(trial.end, trial.careful.records, other.records)
        if account.grade is Grade.ORDER and account.node:
            found = causes.order(account.node, account.inputs, account.output)
            return Verdict(Grade.ORDER, difference, account.node, found, luck="order")
    return None


def sampled(end: Node, options: Options, size: int, records: int) -> tuple[Node, float | None]:
    """The chain with its over-large sources sampled, and the smallest share that was kept."""
    shares = []

    def part_of(node: Node) -> Node | None:
        if not isinstance(node, nodes.Read):
            return None
        held = node.source.length if isinstance(node.source, Records) else 0
        excess = max(node.source.size() / size, held / records)
        part = sampling.at_random(node, 0.25 / excess, options) if excess > 1 else None
        if part is not None:
            shares.append(0.25 / excess)
        return part

    return sampling.SampledPlan(end, part_of).end, min(shares, default=None)
