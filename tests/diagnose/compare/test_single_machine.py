"""The oracle's own answers, checked by eye."""

import math

import pytest

import workbench as wb
from workbench import agg
from workbench.core.errors import RecordError, TrappedWarning, UnknownFieldError

run = wb.single_machine


def test_equal_keys_form_one_group_shown_as_first_met():
    keys = [1.0, True, None, float("nan"), 1, float("nan")]
    (one, ones), none, (nan, nans) = run(wb.from_records(keys).group_by().count())
    assert (type(one), ones, none, math.isnan(nan), nans) == (float, 3, (None, 1), True, 2)


@pytest.mark.parametrize("key", [[1], {1}, {"a": 1}, (1, [2]), object()])
def test_an_unsound_key_is_refused(key):
    with pytest.raises(RecordError, match="cannot be a key"):
        run(wb.from_records([frozenset({1}), key]).group_by().count())


def test_the_input_is_one_partition():
    assert run(wb.from_chunks([[8], [5, 2]]).reduce("a - b")) == [1]
    assert run(wb.from_chunks([[8], [5, 2]]).map_partitions("[len(_)]")) == [3]


def test_missing_join_keys_match_nothing():
    left = wb.from_records([{"k": 1, "v": "a"}, {"k": None, "v": "b"}])
    right = wb.from_records([{"k": 1, "v": "c"}, {"k": None, "v": "d"}])
    assert run(left.join(right, "k", how="outer")) == [
        {"k": 1, "v": "a", "v_right": "c"},
        {"k": None, "v": "b", "v_right": None},
        {"k": None, "v": None, "v_right": "d"},
    ]
    assert run(left.join(right, "k", how="anti")) == [{"k": None, "v": "b"}]


def test_a_failure_names_the_step_record_line_and_cause(tmp_path):
    (tmp_path / "n.txt").write_text("1\n2\nx\n")
    pipe = wb.read_text(tmp_path / "n.txt").filter("_ != '1'").map(int)
    with pytest.raises(RecordError) as caught:
        run(pipe)
    error = caught.value
    assert (error.step, error.position, error.record) == ("map(int)", 2, "x")
    assert (error.location.line, type(error.__cause__)) == (3, ValueError)
    assert run(pipe.limit(1)) == [2]


def test_stop_iteration_is_an_error_like_any_other():
    with pytest.raises(RecordError, match="StopIteration"):
        run(wb.from_records([[1], []]).map("next(iter(_))"))


def test_trapped_records_are_counted():
    with pytest.warns(TrappedWarning, match="2 records"):
        assert run(wb.from_records([0, 2, 0]).map("4 // _", on_error="trap")) == [2]


def test_flat_map_takes_none_and_refuses_text():
    assert run(wb.from_records([0, 2]).flat_map("range(_) if _ else None")) == [0, 1]
    with pytest.raises(RecordError, match="split"):
        run(wb.from_records(["ab"]).flat_map("_"))


def test_names_are_settled_by_the_records():
    records = wb.from_records([1, 2]).map(lambda n: {"a-b": n, "delay": n})
    assert run(records.aggregate(agg.sum("a-b"))) == [3]
    with pytest.raises(UnknownFieldError, match="Did you mean 'delay'"):
        run(records.filter("dealy > 1"))
    assert run(records.filter("False").filter("dealy > 1")) == []


def test_a_misspelt_path_is_refused():
    users = wb.from_records([{"user": None}, {"user": {"name": "a"}}])
    assert run(users.map("user.name")) == [None, "a"]
    with pytest.raises(UnknownFieldError, match=r"Did you mean 'user\.name'"):
        run(users.map("user.nmae"))


def test_a_field_is_known_though_a_filter_drops_all_that_have_it():
    events = wb.from_records([{"kind": "view"}, {"kind": "buy", "price": 2}]).map(dict)
    assert run(events.filter("kind == 'view'").limit(5).map("price")) == [None]


def test_neither_the_caller_nor_another_branch_sees_a_change():
    records = [{"tags": [1]}]
    pipe = wb.from_records(records)
    assert run(pipe.map("tags.pop()").union(pipe)) == [1, {"tags": [1]}]
    assert records == [{"tags": [1]}]


def test_a_long_chain_needs_no_recursion():
    pipe = wb.from_records([0])
    for _ in range(1500):
        pipe = pipe.map("_ + 1")
    assert run(pipe) == [1500]
