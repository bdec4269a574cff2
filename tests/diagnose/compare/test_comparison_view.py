"""What a comparison shows, and what it leaves alone."""

import random
import threading
from decimal import Decimal

import numpy as np
import pytest

import workbench as wb
from workbench.core.errors import Cancelled, RecordError, TrappedWarning
from workbench.diagnose.compare import inquiry
from workbench.diagnose.compare.sameness import Grade, as_multisets, grade
from workbench.display import comparison
from workbench.engine.options import Options


def halves():
    records = [(key, value) for value in (8, 5, 2, 1) for key in ("<i>a</i>", "b", "c")]
    return wb.from_records(records, partitions=2).reduce_by_key("a - b")


def test_the_text_and_html_repeat_and_hold_no_time():
    first, second = halves().compare(), halves().compare()
    assert first.seconds > 0 and first.single_seconds > 0 and first.seconds != second.seconds
    assert (repr(first), first._repr_html_()) == (repr(second), second._repr_html_())
    assert "<img" in first.html() and "<img" not in first._repr_html_()


def test_differing_records_stand_side_by_side_as_text():
    found = halves().compare()
    (_, left, _), (_, right, _) = found._differences()
    assert [key for key, _ in left] == [key for key, _ in right]
    assert ({value for _, value in left}, {value for _, value in right}) == ({2}, {0})
    assert "<i>" not in found._repr_html_() and "&lt;i&gt;" in found._repr_html_()


def test_a_large_input_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(comparison, "MAX_BYTES", 4000)
    found = wb.from_records(range(20_000)).reduce("a - b").compare()
    assert 0 < found.sample < 0.25
    assert "sample" in found.summary and found.cause == "not associative"
    assert wb.from_records(range(10)).compare().sample is None


def test_the_callers_generators_and_data_are_left_alone():
    records, seen = [{"v": [i]} for i in range(9)], []

    def meddle(record):
        seen.append(record["v"].pop())
        return random.random() + np.random.rand()

    before = random.getstate(), np.random.get_state()[1:3]
    wb.from_records(records).map(meddle).compare()
    assert random.getstate() == before[0]
    np.testing.assert_equal(np.random.get_state()[1:3], before[1])
    assert (records, seen) == ([{"v": [i]} for i in range(9)], [])


def test_a_chain_that_fails_everywhere_raises_its_error():
    with pytest.raises(RecordError, match="ZeroDivisionError"):
        wb.from_records([1, 0]).map("1 / _").compare()


def test_a_function_that_cannot_travel_raises_its_error():
    lock = threading.Lock()
    with pytest.raises(wb.WorkbenchError, match="lock"):
        wb.from_records([1]).map(lambda value: lock and value).compare()


def test_trapped_records_are_warned_of_once():
    pipe = wb.from_records([1, 0, 2, 3]).map("6 // _", on_error="trap").reduce("a - b")
    with pytest.warns(TrappedWarning) as caught:
        pipe.compare()
    assert len(caught) == 1


def test_cancel_stops_the_run_on_one_machine():
    cancel = threading.Event()

    def on_progress(progress):
        if progress.label == "On one machine":
            cancel.set()

    with pytest.raises(Cancelled):
        comparison.compare(halves(), options=Options(on_progress=on_progress, cancel=cancel))


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (1, 1.0, Grade.DIFFERENT),
        ({"a": 1}, {"a": True}, Grade.DIFFERENT),
        ((1, 2), [1, 2], Grade.DIFFERENT),
        ({1: "a"}, {1.0: "a"}, Grade.DIFFERENT),
        (None, float("nan"), Grade.DIFFERENT),
        (Decimal("9000000000.01"), Decimal("9000000000.02"), Grade.DIFFERENT),
        (1.0, 1 + 1e-8, Grade.DIFFERENT),
        (np.array([1]), np.array([1.0]), Grade.DIFFERENT),
        ({"a": 1, "b": [float("nan")]}, {"b": [float("nan")], "a": 1}, Grade.IDENTICAL),
        ({"x": {0.1 + 0.2}}, {"x": {0.3}}, Grade.ROUNDING),
        ((0.9999995, 2.0), (0.9999995000000001, 2.0), Grade.ROUNDING),
    ],
)
def test_types_count_and_rounding_is_relative(a, b, expected):
    assert grade(a, b) is expected
    assert as_multisets([a, "x"], ["x", b]).grade is expected


def test_the_flights_are_compared_whole():
    limits = comparison.MAX_BYTES, comparison.MAX_RECORDS
    assert inquiry.sampled(wb.datasets.flights().node, Options(), *limits)[1] is None


def test_a_zero_that_wins_under_every_split_is_told():
    def largest(numbers):
        return wb.from_records(numbers, partitions=2).reduce(max, zero=int).compare()

    below = largest([-1, -2, -3])
    assert below.ok and "f(0, -1) = 0, not -1" in below.notes[0]
    assert largest([1, 2, 3]).notes == []


def test_a_side_without_differing_records_is_not_listed():
    found = wb.from_records([1]).compare(expected=[1, 2])
    assert "Expected, 1 differing record" in repr(found) and "0 differing" not in repr(found)


def test_the_times_of_a_tiny_job_say_what_they_measure():
    def words(single):
        figure = comparison.Comparison("identical", "", seconds=0.2, single_seconds=single).plot()
        return " ".join(text.get_text() for text in figure.axes[0].texts)

    assert "handing it out" in words(0.001) and "handing it out" not in words(1.0)
