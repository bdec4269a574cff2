"""Faults that only one rare value or key shows, and times that only their offset tells apart."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

import workbench as wb


@pytest.mark.parametrize("length", [3_000, 40_000])
@pytest.mark.parametrize("partitions", [None, 1])
def test_one_rare_value(length, partitions):
    values = [1] * length
    values[2 * length // 3] = -5
    found = wb.from_records(values, partitions=partitions).reduce("a + abs(b)").compare()
    assert (found.verdict, found.cause, found.lucky) == ("different", "not associative", True)
    assert -5 in found.counterexample and len(found.counterexample) <= 3


def test_a_value_that_is_neither_extreme_nor_rarer_than_the_others():
    def add(a, b):
        return a + b + (b == 1_234)

    values = [10_000, *range(3_000)]
    assert wb.from_records(values, partitions=1).reduce(add).compare().verdict == "different"


def test_one_rare_key_on_one_partition():
    pairs = [(f"k{n % 200}", 1) for n in range(4_000)]
    pairs[1_777:1_777] = [("rare", 3), ("rare", -2), ("rare", 4)]
    found = wb.from_records(pairs, partitions=1).reduce_by_key("a + abs(b)").compare()
    assert found.verdict == "different" and {key for key, _ in found.counterexample} == {"rare"}


def test_check_laws_tries_the_rare_sample():
    assert not wb.check_laws("a + abs(b)", [1] * 2_000 + [-5] + [1] * 999).ok
    assert not wb.check_laws("a + abs(b)", [1] * 2_000 + [-5]).ok


@pytest.mark.parametrize("shape", [lambda t: t, lambda t: (t, 1), lambda t: {"at": [t]}])
def test_zoned_times_are_instants(shape):
    first = datetime(2024, 11, 3, 1, 30, tzinfo=ZoneInfo("America/New_York"))
    second = first.replace(fold=1)
    pipe = wb.from_records([shape(second)])
    assert not pipe.compare(expected=[shape(first)]).ok
    assert pipe.compare(expected=[shape(second.astimezone(UTC))]).ok and pipe.compare().ok
