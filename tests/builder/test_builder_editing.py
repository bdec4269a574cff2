"""Editing a chain: history, errors and their fixes, previews, and what is left behind."""

import gc
import operator
import re
from collections import namedtuple

import dask.bag
import pytest
from ipywidgets.widgets import widget as widget_module

import workbench as wb
from workbench import agg
from workbench.builder.model import inputs, preview


def numbers():
    return wb.from_records([1, 2, 3, 4]).map("_ + 1").filter("_ % 2 == 0").map("_ * 10")


def test_an_opened_chain_is_the_same_object_until_edited(open_builder):
    pipe = numbers()
    user = open_builder(pipe)
    assert user.builder.pipe is pipe
    user.fill("Expression", "_ * 100")
    assert user.collect() == [200, 400] and pipe.collect() == [20, 40]
    assert open_builder().builder.pipe is None


def test_only_a_pipe_can_be_opened():
    with pytest.raises(wb.WorkbenchError, match="Finish a group_by"):
        wb.Workbench(wb.from_records([1]).group_by())


def test_move_switch_off_remove_insert_and_history(open_builder):
    user = open_builder(numbers())
    user.press("Filter")
    answers = [[20, 40]]
    for label, answer in [
        ("Move up", [30, 50]),
        ("Switch off", [20, 30, 40, 50]),
        ("Switch on", [30, 50]),
        ("Remove step", [20, 30, 40, 50]),
    ]:
        user.press(label)
        assert user.collect() == answer
        answers.append(answer)
    user.press("Insert a step after this")
    user.press("Limit")
    assert user.methods == ["from_records", "limit", "map", "map"]
    for answer in reversed(answers):
        user.press("Undo")
        assert user.collect() == answer
    user.press("Redo")
    assert user.collect() == answers[1]


def test_typing_in_one_box_is_undone_as_one(open_builder):
    user = open_builder(numbers())
    for text in ("_ *", "_ * 7", "_ * 70"):
        user.fill("Expression", text)
    user.press("Undo")
    assert user.box("Expression").value == "_ * 10"
    assert not user.state.can_undo


def test_a_grouping_moves_and_switches_off_with_its_ending(open_builder):
    user = open_builder(wb.from_records("abb").limit(2).group_by().count())
    user.press("Move up")
    assert user.methods == ["from_records", "group_by", "count", "limit"]
    user.press("Switch off")
    assert user.collect() == ["a", "b"]
    user.press("Switch on")
    user.press("Remove step")
    assert "Choose what to make of each group" in user.text
    user.press("List values")
    assert sorted(user.collect()) == [("a", ["a"]), ("b", ["b", "b"])]


def test_a_broken_step_keeps_later_steps_and_previews_up_to_it(open_builder):
    user = open_builder(numbers())
    user.press("Filter")
    user.fill("Condition", "_ >")
    assert user.methods == ["from_records", "map", "filter", "map"]
    assert user.rows("After") == [["2"], ["3"], ["4"], ["5"]]
    assert 'role="alert"' in user.markup
    with pytest.raises(wb.WorkbenchError, match="stops at step 2"):
        user.builder.pipe  # noqa: B018
    user.press("Run")
    assert user.session.runner.outcome is None and "Finish this step" in user.text
    user.fill("Condition", "_ > 4")
    assert user.collect() == [50]


@pytest.mark.parametrize(
    ("condition", "fix", "left"),
    [
        ("lambda r: r['delay'] > 1", "Drop the records missing delay", [{"delay": 5}]),
        ("lambda r: r['delay'] > 1", "Trap bad records", [{"delay": 5}]),
        ("dealy == 0 or 'dealy' == ''", "Use delay", [{"delay": 0}]),
    ],
)
def test_one_click_fixes(open_builder, condition, fix, left):
    user = open_builder(wb.from_records([{"delay": 5}, {"delay": None}, {"delay": 0}]))
    user.add("Filter", {"Condition": condition})
    user.press(fix)
    assert user.session.problem is None
    assert user.builder.pipe.run().collect() == left


def test_an_error_past_the_sample_is_shown_at_its_step_with_its_line(open_builder, tmp_path):
    (tmp_path / "rows.csv").write_text("id,n\n" + "7,1\n" * 3000 + "8,0\n")
    user = open_builder(wb.read_csv("rows.csv").map("1 / n").limit(5000))
    assert user.session.problem is None
    user.press("Run")
    assert user.state.selected == 1
    assert "ZeroDivisionError" in user.text and "line 3002" in user.text
    user.press("Trap bad records")
    assert "3,000 records" in user.text and "1 record set aside" in user.text


def test_an_error_in_a_joined_chain_is_shown_at_the_join(open_builder):
    other = wb.from_records([0]).map("{'k': 1 // _}")
    user = open_builder(wb.from_records([{"k": 1}]).map("_").join(other, "k").limit(1))
    user.press("Run")
    assert user.state.step.method == "join" and "ZeroDivisionError" in user.text


def test_an_error_in_a_callback_is_shown(open_builder):
    user = open_builder(numbers())
    user.press("Code")
    user.press("Open chain")
    assert "There is no file or folder named chain.py" in user.text and user.collect() == [20, 40]
    user.fill("Partitions", "many")
    assert "whole number" in user.text


def test_the_preview_says_when_it_is_a_sample(open_builder):
    user = open_builder(wb.from_records(range(5000)).filter("_ % 2"))
    assert "1,000 records → 500 records sample Made from the first 1,000 records" in user.text
    assert user.rows("Before") == [["0"], ["1"], ["2"], ["3"]]
    assert user.markup.count('<tr class="wb-gone">') == 2
    assert "4 records → 2 records all records" in open_builder(numbers().call.receiver).text


def test_an_emptied_preview_looks_further(open_builder):
    user = open_builder(wb.from_records(range(50_000)).filter("_ > 49_997").map("-_"))
    assert user.rows("After") == [["-49998"], ["-49999"]]


def test_looking_further_gives_up_and_says_so(open_builder, monkeypatch):
    monkeypatch.setattr(preview, "FURTHER_SECONDS", 0.05)
    user = open_builder(wb.datasets.fleet(10**9).filter("battery > 1000"))
    assert "seconds of looking further" in user.text


def test_a_step_that_never_ends_can_be_edited(open_builder):
    user = open_builder(numbers())
    user.fill("Expression", "sum(1 for x in itertools.count())", wait=False)
    user.fill("Expression", "_ * 3")
    assert user.rows("After") == [["6"], ["12"]]


def test_a_changed_file_or_variable_is_read_again(open_builder, tmp_path):
    (tmp_path / "rows.csv").write_text("n\n1\n2\n")
    user = open_builder(wb.read_csv("rows.csv"), least=1)
    user.add("Filter", {"Condition": "n > @least"})
    (tmp_path / "rows.csv").write_text("n,m\n5,0\n9,0\n")
    user.variables["least"] = 6
    user.press("Run")
    assert user.rows("Result") == [["9", "0"]]
    user.press("Preview")
    assert user.rows("After") == [["9", "0"]]


def test_live_widgets_stay_flat_over_200_edits(open_builder):
    pipe = wb.from_records([{"k": 1}]).filter("k").group_by("k").aggregate(n=agg.count())
    user = open_builder(pipe)

    def edits(count):
        for number in range(count // 4):
            user.press("Filter", wait=False)
            user.fill("Condition", f"k > -{number}", wait=False)
            user.press("Aggregate", wait=False)
            user.fill("Aggregator", ("max", "count")[number % 2], wait=False)
        user.wait()
        gc.collect()
        return len(widget_module._instances)

    assert edits(8) == edits(200)


def test_closing_frees_every_widget(open_builder):
    before = len(widget_module._instances)
    user = open_builder(wb.from_records("ab").group_by().count())
    user.press("Run")
    for tab in ("Shuffle", "Skew", "Trace", "Code"):
        user.press(tab)
    user.builder.close()
    assert len(widget_module._instances) == before


def test_users_text_stays_text(open_builder):
    text = '<img src=x onerror="alert(1)">'
    user = open_builder(wb.from_records([{text: text}] * 2).group_by(text).count())
    seen = user.markup
    for label in ("Group by", "From records", "Run", "Skew", "Code"):
        user.press(label)
        seen += user.markup
    assert "<img src=x" not in seen and "&lt;img src=x" in seen


@pytest.mark.parametrize("recipe", inputs.GALLERY, ids=lambda recipe: recipe.title)
def test_the_gallery_opens_chains_that_work(open_builder, recipe):
    user = open_builder()
    user.press(recipe.title)
    assert user.session.problem is None and user.rows("After")


Point = namedtuple("Point", "x y")


def halved(pipe):
    return pipe.map("_ // 2")


def any_chains():
    least, shared = 1, wb.from_records([{"k": 1, "v": 2}]).cache()
    span = agg.Aggregator(zero=set, add="a | {b}", merge="a | b", present=len)
    return {
        "iterate": wb.iterate(wb.from_records([8, 16]), halved, times=2).map("_ + 1"),
        "map_reduce": wb.map_reduce(
            wb.from_records("aba"), lambda w: [(w, 1)], lambda k, ones: [(k, sum(ones))]
        ),
        "bag": wb.from_bag(dask.bag.range(4, npartitions=2)).filter("_ > @least"),
        "chunks": wb.from_chunks([[1], [], [2]]).sort_by(lambda n: -n).reduce(operator.add),
        "iterator": wb.from_records(iter([Point(least, 2)])).select("x").sort_by(["x"]),
        "self-join": shared.join(shared.rename({"v": "w"}), ["k"]).unpivot(keep=["k", "v"]),
        "bare aggregator": wb.from_records([1, 2]).group_by("_ % 2").aggregate(span),
        "pattern": wb.from_records(["a1"]).parse(re.compile(r"(?P<n>\d)"), types={"n": float}),
        "empty": wb.from_records([]).group_by("k").sorted_by("v").limit(1),
    }


@pytest.mark.parametrize("name", any_chains())
def test_any_chain_opens_and_survives_an_edit(open_builder, name):
    pipe = any_chains()[name]
    user = open_builder(pipe)
    for index in range(len(user.state.steps)):
        user.session.action(user.session.show_step)(index)
        user.session.action(user.builder._editor._changed)(None)  # the form's own reading of it
        user.wait()
        assert user.session.problem is None and user.session.message is None
    user.press("Run")
    assert user.builder.pipe is not pipe
    assert sorted(map(repr, user.collect())) == sorted(map(repr, pipe.collect()))
    for tab in ("Shuffle", "Skew", "Code"):
        user.press(tab)
        assert 'role="alert"' not in user.markup


def test_the_first_static_form_holds_no_path(open_builder, tmp_path, monkeypatch):
    (tmp_path / "rows.csv").write_text("n\n1\n")
    user, shown = open_builder(wb.read_csv(tmp_path / "rows.csv").map("n")), []
    monkeypatch.setattr("IPython.display.display", lambda bundle, **_: shown.append(bundle))
    user.builder._ipython_display_()
    assert "map(" in shown[1]["text/html"] and str(tmp_path) not in str(shown)


def test_a_stray_word_that_made_a_column_text_is_named_and_read_as_missing(open_builder, tmp_path):
    (tmp_path / "rows.csv").write_text("id;price\n" + "7;1,5\n" * 3000 + "8;pending\n")
    user = open_builder(wb.read_csv("rows.csv").aggregate(total=agg.sum("price")))
    user.press("Run")
    user.press("Result")
    user.press("See the error")
    assert "'pending'" in user.text and "line 3002" in user.text
    user.press("Read 'pending' as missing")
    assert user.rows("Result") == [["4500.0"]]


@pytest.mark.parametrize(
    ("before", "twice"),
    [
        ([], "Remove step"),
        (["Add step"], "Limit"),
        (["Filter", "record"], "Sort up"),
        (["From records", "Change source", "Variable"], "chain"),
    ],
)
def test_a_double_click_acts_once(open_builder, before, twice):
    once, double = (open_builder(numbers(), chain=numbers()) for _ in range(2))
    for label in before:
        once.press(label)
        double.press(label)
    once.press(twice)
    double.press(twice, times=2)
    assert double.methods == once.methods and double.session.message is None


def test_a_save_waits_for_the_sort_before_it_and_none_is_lost(open_builder):
    user = open_builder(wb.from_records({"n": -n} for n in range(20_000)))
    user.press("Run")
    with user.session.lock:
        for label in ("n", "CSV", "Parquet", "JSON Lines"):
            user.press(label, wait=False)
    user.wait()
    for ending in ("csv", "parquet", "jsonl"):
        assert wb.read(f"result.{ending}").take(1) == [{"n": -19_999}]
