"""The verdict on a chain's answer against the result that the analyst expects."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.agg.quantiles import Quantile
from workbench.agg.sketches import ApproxDistinct, ApproxQuantile
from workbench.agg.structural import Together
from workbench.agg.tallies import CountDistinct
from workbench.core.wording import listed
from workbench.diagnose.compare import expected as reading
from workbench.diagnose.compare import findings, steps
from workbench.diagnose.compare.findings import Finding
from workbench.diagnose.compare.folds import strands
from workbench.diagnose.compare.inquiry import Verdict, judge
from workbench.diagnose.compare.sameness import Difference, Grade
from workbench.diagnose.compare.trial import OneMachine, Trial
from workbench.plan import nodes
from workbench.plan.aggregator import Fold
from workbench.plan.nodes import Node
from workbench.plan.transform import transform


def judge_against(trial: Trial, expected: Any) -> Verdict:
    if trial.failure:
        raise trial.failure
    if isinstance(expected, Iterator):
        expected = list(expected)
    difference, notes = _difference(trial, trial.answer, expected)
    if difference.grade < Grade.DIFFERENT:
        return Verdict(difference.grade, difference)
    own, notes = judge(trial), notes + _renamed(difference)
    if own.grade >= Grade.ORDER and not own.luck and not own.failure:
        as_on_one = _difference(trial, trial.single.records[trial.end], expected)[0].grade
        grade = own.grade if as_on_one < Grade.DIFFERENT else Grade.DIFFERENT
        return replace(own, grade=grade, difference=difference)
    if own.grade < Grade.ORDER:
        # The analyst's result may be one machine's, which differs from ours only harmlessly.
        for grade, records in _other_right_answers(trial, own.grade):
            if (found := _difference(trial, records, expected)[0].grade) < Grade.DIFFERENT:
                return Verdict(max(grade, found), difference)
        notes.append("One machine gives the same as the workers, so the split is not the reason.")
    return Verdict(
        Grade.DIFFERENT, difference, None, Finding(findings.UNEXPECTED, [], ""), notes=notes
    )


def _difference(trial: Trial, answer: list[Any], expected: Any) -> tuple[Difference, list[str]]:
    taken, found = reading.closest(answer, reading.readings(expected, answer))
    tail = steps.since_sort(trial.end)
    if not tail or len(answer) != len(taken.records):
        return found, []
    same_records = found.grade < Grade.DIFFERENT
    if same_records and not taken.ordered:
        return found, []
    in_order = reading.difference(answer, taken.records, ordered=True)
    if in_order.grade < Grade.DIFFERENT:
        return in_order, []
    if not any(isinstance(node, nodes.Join | nodes.MapPartitions | nodes.Sample) for node in tail):
        ranked = trial.engine_records(tail[:1]).get(tail[0], [])
        if (grade := reading.up_to_ties(tail, ranked, taken.records)) < Grade.DIFFERENT:
            return in_order._replace(grade=grade), []
    if same_records:
        return in_order, ["The records are the same, but not in the order of the chain's sort."]
    return found, []


def _renamed(difference: Difference) -> list[str]:
    """A note where the two sides name their fields differently."""
    mine, theirs = (
        dict.fromkeys(name for record in side if isinstance(record, dict) for name in record)
        for side in (difference.left, difference.right)
    )
    if not mine or not theirs:
        return []
    return [
        f"Only {who} has the field{'s' * (len(own) > 1)} {listed(own)}."
        for who, names, others in (
            ("the answer", mine, theirs),
            ("the expected result", theirs, mine),
        )
        if (own := [name for name in names if name not in others])
    ]


def _other_right_answers(trial: Trial, grade: Grade) -> Iterator[tuple[Grade, list[Any]]]:
    yield grade, trial.single.records[trial.end]

    def without_sketches(_: Node, node: Node) -> Node:
        if isinstance(node, nodes.Aggregate) and _has_exact_twin(node.aggregator):
            return replace(node, aggregator=_exact(node.aggregator))
        return node

    end = transform(trial.end, without_sketches)
    if end is not trial.end and not (exact := OneMachine(end, trial.options)).failure:
        yield Grade.APPROXIMATE, exact.records[end]


def _has_exact_twin(fold: Fold) -> bool:
    return any(_exact(strand) is not strand for strand, _ in strands(fold))


def _exact(fold: Fold) -> Fold:
    """`fold` with the exact aggregator in place of each sketch that estimates a number."""
    if isinstance(fold, Together):
        return Together({name: _exact(part) for name, part in fold.parts.items()})
    if isinstance(fold, ApproxDistinct):
        return CountDistinct(fold.input)
    return Quantile(fold.input, fold.q) if isinstance(fold, ApproxQuantile) else fold
