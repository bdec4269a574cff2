"""`check()` tries a number of records that does not depend on the machine's speed."""

import itertools
import time

import pytest

import workbench as wb

NUMBERS = wb.from_records(range(5_000))


def test_a_slow_machine_finds_the_same_failure(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", (float(n * n) for n in itertools.count()).__next__)
    with pytest.raises(wb.WorkbenchError, match="ZeroDivisionError"):
        NUMBERS.map(lambda n: 1 / (n - 1_999)).check()


def test_a_function_that_waits_gets_few_records_unless_more_are_asked_for():
    waiting = NUMBERS.map(lambda n: time.sleep(0))
    assert (waiting.check().records, waiting.check(sample=70).records) == (40, 70)
    assert NUMBERS.check(sample=2).records == 2 and NUMBERS.check(sample=9_000).complete


def test_a_type_error_is_judged_by_its_record_and_not_its_words():
    def refuse(pair):
        raise TypeError("NoneType or empty")

    with pytest.raises(wb.WorkbenchError, match="TypeError"):
        NUMBERS.group_by("_ % 3").count().map(refuse).check()
    found = NUMBERS.aggregate(wb.agg.frequencies()).map(lambda counts: counts.get(4_000) + 1)
    assert found.check().notes


def test_a_doubtful_failure_within_a_loop_is_a_note():
    looped = wb.iterate(NUMBERS, lambda state: state.map("1 / _"), times=3)
    assert "ZeroDivisionError" in looped.check().notes[0]
