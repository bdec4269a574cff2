"""What two samples say about a join: which keys would match, and how many records do."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence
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

    @property
    def could_be_chance(self) -> bool:
        """Numbers overlap easily, so only their names can say that they are the same thing."""
        return self.left.kind != "text" and not _words(self.left.name) & _words(self.right.name)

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
        for left in (field for field in lefts if field.kind == right.kind != "flag"):
            share = sum(value in known for value in left.present) / len(left.present)
            alike, distinct = _words(left.name) & _words(right.name), len(set(left.present))
            unique = len(known) == len(values) or distinct == len(left.present)
            # A few small numbers, such as quantities, are among any list of ids by chance.
            varied = distinct > min(len(known), len(left.present)) / 3 and share > 0.8
            plausible = alike or (unique and (left.kind == "text" or varied))
            enough = share >= _LEAST_SHARE or (share and alike and unique and right.sample.basis)
            if enough and plausible:
                keys = Keys(left, right, share)
                found.append(((not keys.could_be_chance, unique, keys.same_name, share), keys))
    found.sort(key=lambda pair: pair[0], reverse=True)
    return [keys for _, keys in found[:MAX_PROPOSALS]]


def _distinct(values: Sequence[Any]) -> set[Any]:
    return {value for value in values if not isinstance(value, list | dict | set)}


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def unmatched(link: Link, left: Sample, right: Sample | None, cancel: threading.Event) -> Sample:
    """The left records that find no partner in `right`, or with `None` in all of that side."""
    join = next(n for n in link.nodes if isinstance(n, nodes.Join) and n.call is link.result.call)

    def read(sample: Sample) -> nodes.Node:
        return nodes.Read(Records([sample.batch]), call=join.call)

    other = join.right if right is None else read(right)
    anti = nodes.Join(
        read(left), other, join.left_key, join.right_key, "anti", None, call=join.call
    )
    return Sample(first_records(anti, len(left), cancel)[0], left.basis)
