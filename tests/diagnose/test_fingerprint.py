"""A result's fingerprint depends on its records, and on nothing else."""

import dataclasses
import datetime as dt
import random
from decimal import Decimal

import numpy as np
import pytest

import workbench as wb
from workbench.batch import Values
from workbench.batch.compaction import compact
from workbench.diagnose.fingerprint import fingerprint


@dataclasses.dataclass
class Point:
    x: float


class Plain:
    def __init__(self, x):
        self.x = x


def of(records, ordered=False):
    return fingerprint([Values(list(records))], ordered=ordered)


def test_it_is_the_same_in_every_process():
    records = [("a", 1), {"x": 0.5, "tags": {"p", "q"}}, dt.date(2024, 1, 5), None, [True, b"z"]]
    assert of(records) == "349f2050"


@pytest.mark.parametrize(
    "make",
    [
        lambda n: n,
        lambda n: n % 2 == 0,
        lambda n: (f"k{n % 7}", n / 3),
        lambda n: {"a": n, "b": None if n % 5 else "é", "c": (n, [n]), "d": Decimal(n) / 4},
    ],
)
def test_layouts_and_partitions_do_not_matter(make):
    records = [make(n) for n in range(5_000)]
    parts = [compact(Values(records[:3_000])), Values([]), Values(records[3_000:])]
    assert fingerprint(parts, ordered=True) == of(records, ordered=True)
    assert of(records[::-1]) == of(records) and of(records[::-1], True) != of(records, True)


def test_different_records_differ():
    records = [0, 1, 1.0, "1", None, "None", 2**70, (1, 2), (2, 1), {1: 2}, {2: 1}, {1, 2}, (1, 1)]
    records += [(2, 2), ((1,), 2), (1, (2,)), Point(1.0), Point(2.0), Plain(3), Plain(4), ()]
    records += [np.arange(5_000), np.arange(5_000) % 4_000, 1_003_077.25, 1_003_077.26, 1e-9]
    assert len({of([record]) for record in records}) == len(records)
    assert of([("a", 1), ("b", 2)]) != of([("a", 2), ("b", 1)]) and of([1, 1]) != of([])


def test_the_order_of_a_sum_does_not_matter():
    draw = random.Random(0)
    prices = [[draw.randrange(10**5) / 1000 for _ in range(20)] for _ in range(2_000)]
    totals = [[Point(float(np.cumsum(some[::by])[-1])) for some in prices] for by in (1, -1)]
    assert totals[0] != totals[1] and of(totals[0]) == of(totals[1])
    assert of([0.1 + 0.2 - 0.3, float("nan"), 1 - 1e-16]) == of([-0.0, -float("nan"), 1.0])


def test_a_record_that_holds_itself_ends():
    loop = []
    loop += [loop, loop]
    assert of([loop]) != of([[]])


def test_a_run_and_a_comparison_show_a_change_past_the_tenth_record():
    def shown(twelfth):
        pipe = wb.from_records([(n, twelfth if n == 11 else 3_090) for n in range(15)])
        views = pipe.run(), pipe.compare()
        return [text for view in views for text in (repr(view), view._repr_html_())]

    assert shown(3_090) == shown(3_090)
    assert all(a != b for a, b in zip(shown(3_090), shown(1_003_077), strict=True))
