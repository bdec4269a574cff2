"""What two samples say about a join: which keys would match, and how many records do."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from workbench.builder.model.building import Link
from workbench.builder.model.fields import Field
from workbench.builder.model.preview import Sample, first_records
from workbench.builder.model.steps import Step
from workbench.io.memory import Records
from workbench.plan import nodes

MAX_PROPOSALS = 4
MAX_FIELDS = 100
_LEAST_SHARE = 0.3


class Keys(NamedTuple):
    left: Field
    right: Field
    share: float
    """Of the left's values that the right has."""

    @property
    def same_name(self) -> bool:
        return self.left.argument == self.right.argument

    def given_to(self, step: Step) -> Step:
        right_on = None if self.same_name else self.right.argument
        return step.with_argument("on", self.left.argument).with_argument("right_on", right_on)


def proposals(lefts: Sequence[Field], rights: Sequence[Field]) -> list[Keys]:
    """Pairs of fields whose values overlap, likeliest first."""
    found = []
    lefts = [field for field in lefts[:MAX_FIELDS] if field.kind and field.present]
    for right in (field for field in rights[:MAX_FIELDS] if field.kind and field.sample):
        assert right.sample
        values = right.column.values(right.sample.batch)
        known = _distinct(values)
        for left in (field for field in lefts if field.kind == right.kind):
            share = sum(value in known for value in left.present) / len(left.present)
            alike = _words(left.name) & _words(right.name)
            unique = len(known) == len(values) or len(set(left.present)) == len(left.present)
            # Small numbers overlap by chance, so they need names that are alike too.
            plausible = alike or (unique and left.kind == "text")
            if share >= _LEAST_SHARE and plausible and left.kind != "flag":
                rank = (unique, left.name == right.name, share, len(alike))
                found.append((rank, Keys(left, right, share)))
    found.sort(key=lambda pair: pair[0], reverse=True)
    return [keys for _, keys in found[:MAX_PROPOSALS]]


def _distinct(values: Sequence[Any]) -> set[Any]:
    return {value for value in values if not isinstance(value, list | dict | set)}


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def unmatched(link: Link, left: Sample, right: Sample, cancel: threading.Event) -> Sample:
    """The left records that a join's keys find no partner for."""
    join = next(n for n in link.nodes if isinstance(n, nodes.Join) and n.call is link.result.call)
    sides = (nodes.Read(Records([side.batch]), call=join.call) for side in (left, right))
    anti = replace(join, left=next(sides), right=next(sides), how="anti", strategy="broadcast")
    return Sample(first_records(replace(anti, partitioner=None), len(left), cancel)[0], left.basis)
