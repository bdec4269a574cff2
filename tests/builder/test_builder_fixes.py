"""The builder applies any `Fix` that an error carries."""

import workbench as wb
from workbench import agg
from workbench.builder.model.building import Problem
from workbench.builder.model.fixes import fixes
from workbench.builder.model.state import State
from workbench.core.errors import Fix, UsageError

ROWS = [{"k": "a", "x": 1}, {"k": "a", "x": 4}, {"k": "b", "x": 9}]


def offered(state, index, *given, step=None):
    error = UsageError("any words")
    error.fixes, error.step = given, step
    return fixes(state, Problem(index, error))


def answer(state):
    return state.built.longest.result.collect()


def test_texts_are_replaced_in_a_grouping_and_its_aggregators():
    state = State({}, wb.from_records(ROWS).group_by("k").aggregate(n=agg.sum("x")))
    (offer,) = offered(state, 2, Fix("Double", replace={"x": "2 * x", "k": "k.upper()"}))
    state.change(offer.steps, offer.at)
    assert sorted(tuple(row.values()) for row in answer(state)) == [("A", 10), ("B", 18)]
    state.undo()
    assert sorted(row["n"] for row in answer(state)) == [5, 9]


def test_options_go_to_the_step_at_a_position_whatever_is_switched_off():
    state = State({}, wb.from_records(ROWS).limit(1).sort_by("x").map("x"))
    state.toggle(1)
    (offer,) = offered(state, 3, Fix("Reverse", options={"descending": True}, position=1))
    state.change(offer.steps, offer.at)
    assert answer(state) == [9, 4, 1]


def test_a_dict_option_keeps_its_other_entries(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    state = State({}, wb.read_csv(tmp_path / "a.csv", types={"a": str}).limit(1))
    (offer,) = offered(state, 1, Fix("Text", options={"types": {"b": str}}, position=0))
    state.change(offer.steps, offer.at)
    assert answer(state) == [{"a": "1", "b": "2"}]


def test_a_fix_that_fits_no_step_is_not_offered():
    other = wb.from_records(ROWS).filter("x > 1")
    state = State({}, wb.from_records(ROWS).filter("x > 1 ").join(other, "k"))
    assert not offered(state, 2, Fix("A", replace={"y": "z"}), Fix("B", options={"types": {}}))
    foreign = Fix("Trap", options={"on_error": "trap"}, position=1)
    assert not offered(state, 2, foreign, step=other.call.label)
