"""Sources, runs, the tabs that explain them, and saving."""

import threading

import pandas as pd
import pytest

import workbench as wb
from workbench import agg
from workbench.builder.model.steps import steps_of
from workbench.display.plots import charts
from workbench.export.code import load_code


def skewed():
    keys = ["hot"] * 9000 + [f"k{i % 50}" for i in range(1000)]
    return wb.from_records(keys).group_by(partitions=4, combine=False).count()


def test_a_file_shows_how_it_was_read(open_builder, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.csv").write_text("name;price\nAda;1,5\nBo;\n")
    user = open_builder()
    for label in ("File", "in", "a.csv"):
        user.press(label)
    assert user.collect() == [{"name": "Ada", "price": 1.5}, {"name": "Bo", "price": None}]
    assert "semicolon" in user.text and "partitions of about" in user.text
    assert "price number 50% missing" in user.text
    user.press("Text")
    assert user.collect()[0] == "name;price"


def test_a_pattern_and_a_missing_file(open_builder, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.jsonl").write_text(f'{{"file": "{name}"}}\n')
    user = open_builder()
    user.press("File")
    user.fill("File, folder or pattern", "nothing.csv")
    user.press("Read")
    assert 'role="alert"' in user.markup and "nothing.csv" in user.text
    user.press("Change source")
    user.fill("File, folder or pattern", "*.jsonl")
    user.press("Read")
    assert user.collect() == [{"file": "a"}, {"file": "b"}]


def test_pasted_text_lasts_and_replaces_nothing(open_builder):
    pipes = []
    for text in ("a\tb\n1\t2\n", "a\tb\n3\t4\n"):
        user = open_builder()
        user.press("Paste")
        user.fill("Text", text)
        user.press("Use this text")
        pipes.append(load_code(user.builder.pipe.to_code()))
    assert [pipe.collect() for pipe in pipes] == [[{"a": 1, "b": 2}], [{"a": 3, "b": 4}]]


def test_a_variable_is_a_source_and_later_steps_stay(open_builder):
    frame = pd.DataFrame({"n": [1, 2]})
    user = open_builder(wb.from_records([{"n": 0}]).map("n + 1"), frame=frame, other=3)
    for label in ("From records", "Change source", "Variable"):
        user.press(label)
    assert "frame DataFrame of 2 records" in user.text and "other" not in user.text.split()
    user.press("frame")
    assert user.collect() == [2, 3]


def test_stages_and_counts(open_builder):
    pipe = wb.from_records(range(3000)).map("_ % 7").group_by(partitions=3).count().sort_by("key")
    user = open_builder(pipe)
    user.press("Run")
    assert "Group by" in user.text.partition("Shuffle to 3 reducers")[0]
    assert "Stage 2 Count 7" in user.text and "Stage 3 Sort 7" in user.text
    assert "Map 3,000" in user.text


def test_an_edit_outdates_the_result_and_undo_restores_it(open_builder):
    user = open_builder(wb.from_records([1]).map("_ + 1"))
    user.press("Run")
    user.press("Map")
    user.fill("Expression", "_ + 2")
    user.press("Result")
    assert "Out of date" in user.text and user.rows("Result") == [["2"]]
    user.press("Undo")
    assert "Out of date" not in user.text
    user.press("Redo")
    user.press("Run now")
    assert "Out of date" not in user.text and user.rows("Result") == [["3"]]


def test_a_run_shows_progress_and_can_be_cancelled(open_builder):
    user = open_builder(wb.datasets.fleet(10**9, partitions=2000).group_by("robot").count())
    progressed = threading.Event()
    user.session.views.append(
        lambda: "Stage 1 " in user.text and "of 2,000" in user.text and progressed.set()
    )
    user.press("Run", wait=False)
    assert progressed.wait(120)
    user.press("Cancel")
    assert "cancelled" in user.text and user.session.runner.outcome is None


def test_the_result_pages_and_sorts(open_builder):
    values = [*range(40), None, "text"]
    user = open_builder(wb.from_records({"n": value} for value in values))
    user.press("Run")
    user.press("Next")
    assert user.rows("Result")[0] == ["16"] and "17 to 32 of 42" in user.text
    user.press("n")
    user.press("n ↑")
    assert user.rows("Result")[:2] == [["text"], ["39"]]
    user.press("Last")
    assert user.rows("Result")[-1] == ["None"]


def test_a_field_that_one_late_record_has_is_a_column(open_builder):
    records = [{"a": 1}] * 3000
    user = open_builder(wb.from_records([*records, {"a": 1, "rare": 2}, *records]))
    user.press("Run")
    user.press("rare")
    assert user.rows("Result")[0] == ["1", "2"]


def test_the_result_plots_itself(open_builder):
    user = open_builder(wb.from_records([("a$", 2), ("$b", -1)]))
    user.press("Run")
    for view, described in [
        ("Bar", "Bar chart of value by key"),
        ("Histogram", "Histogram of value: 2 values"),
        ("Line", "Line of value by key"),
    ]:
        user.press(view)
        assert f'alt="{described}"' in user.markup
    user = open_builder(wb.from_records("ab"))
    user.press("Run")
    user.press("Bar")
    assert "record holds no numbers" in user.text


def test_charts_keep_the_largest_bars_and_every_peak():
    xs = charts.Series("x", range(9000))
    ys = charts.Series("y", [10**6 if i == 5017 else i % 3 for i in range(9000)])
    bars = charts.bar(xs, ys, keep_order=False)
    assert [text.get_text() for text in bars.axes[0].texts[:2]] == ["5017", "1,000,000"]
    (line,) = charts.line(xs, ys, keep_order=False).axes[0].lines
    assert len(line.get_ydata()) <= charts.MAX_POINTS and line.get_ydata().max() == 10**6


@pytest.mark.parametrize(
    ("kind", "file"),
    [("Excel", "result.xlsx"), ("JSON Lines", "result.jsonl"), ("Parquet", "result.parquet")],
)
def test_the_result_saves_as_shown_and_replaces_nothing(open_builder, tmp_path, kind, file):
    (tmp_path / file).write_text("mine")
    user = open_builder(wb.from_records([{"n": 2}, {"n": 1}]))
    user.press("Run")
    user.press("n")
    user.press(kind)
    assert (tmp_path / file).read_text() == "mine"
    assert wb.read(file.replace("result", "result-2")).collect() == [{"n": 1}, {"n": 2}]


def test_a_report_is_saved(open_builder, tmp_path):
    user = open_builder(skewed())
    user.press("Run")
    user.press("Report")
    assert "data:image/png" in (tmp_path / "result.html").read_text()


def test_a_reducer_lists_its_keys_and_a_remedy_is_one_click(open_builder):
    user = open_builder(skewed())
    answer = sorted(user.collect())
    user.add("Limit")
    user.press("Switch off")
    user.press("Run")
    user.press("Skew")
    loads = user.session.runner.outcome.run.shuffles[0].partitions.records
    user.press(f"Reducer {loads.idxmax()}: {loads.max():,} records")
    assert "hot 9000 9000" in user.text.replace(",", "")
    user.press("With more machines")
    assert "projection" in user.text
    user.press("Apply")
    assert f"The largest load falls from {loads.max():,} records" in user.text
    assert sorted(user.collect()) == answer and user.methods[-1] == "limit"


def test_no_remedy_for_skew_that_the_combiner_absorbs(open_builder):
    user = open_builder(wb.from_records(["hot"] * 9000 + list(range(1000))).group_by().count())
    user.press("Run")
    user.press("Skew")
    assert "absorbed" in user.text and "Apply" not in user.text


def test_compare_trace_and_a_lost_worker(open_builder):
    user = open_builder(wb.from_records([8, 5, 2, 1], partitions=2).reduce("a - b"), mine=[0])
    user.press("Run")
    user.press("Compare")
    assert "different" in user.text and "associative" in user.text
    user.fill("Or compare with your own result", "mine")
    assert "expected" in user.text
    user.press("Trace")
    assert "4 records in" in user.text
    user.press("Shuffle")
    user.press("Run again and lose a worker")
    assert "was redone" in user.text


def test_a_long_trace_can_be_stopped(open_builder):
    user = open_builder(wb.datasets.fleet(10**9).group_by("robot").count())
    user.press("Trace")
    user.fill("Follow one key", "nobody", wait=False)
    user.press("Stop")
    assert "Stopped." in user.text


def test_a_saved_chain_opens_again(open_builder, tmp_path):
    user = open_builder(wb.from_records([{"k": "a", "x": 1}, {"k": "a", "x": 4}]), factor=3)
    user.add("Map", {"Expression": "lambda row: {**row, 'x': row['x'] * factor}"})
    user.add("Group by", {"Key": "k"})
    user.add("Aggregate", {"Aggregator": "sum", "Of": "x"})
    user.add("Limit")
    user.press("Switch off")
    user.press("Code")
    user.press("Save chain")
    assert ".limit(10)" in (tmp_path / "chain.py").read_text()
    again = open_builder()
    again.press("File")
    again.press("chain.py")
    assert again.collect() == user.collect() == [{"k": "a", "sum_x": 15}]


def test_saving_a_chain_asks_before_replacing_another_file(open_builder, tmp_path):
    (tmp_path / "chain.py").write_text("mine")
    user = open_builder(wb.from_records([1]).map("_"))
    user.press("Code")
    user.press("Save chain")
    assert (tmp_path / "chain.py").read_text() == "mine"
    user.press("Replace it")
    user.press("Map")
    user.fill("Expression", "_ + 1")
    user.press("Code")
    user.press("Save chain")
    assert load_code((tmp_path / "chain.py").read_text()).collect() == [2]


def test_inputs_that_cannot_be_written_are_named(open_builder):
    frame = pd.DataFrame({"n": range(500_000)})
    user = open_builder(wb.from_records(frame).aggregate(agg.count()))
    user.press("Code")
    assert "'records' cannot be written out" in user.text


def test_missing_values_can_be_counted_in_everything(open_builder):
    user = open_builder(wb.from_records({"a b": None if i >= 1000 else i} for i in range(4000)))
    assert " 0% missing" in user.text
    user.press("Count missing values in all records")
    assert "75% missing" in user.text and "all 4,000 records" in user.text


def test_a_python_file_that_is_no_chain_is_not_run(open_builder, tmp_path):
    (tmp_path / "tidy.py").write_text("open('ran', 'w').close()")
    user = open_builder()
    user.press("File")
    user.press("tidy.py")
    assert "not a saved chain" in user.text and not (tmp_path / "ran").exists()


def test_a_line_puts_text_in_order_unless_the_chain_sorted_it():
    xs, ys = charts.Series("hour", ["10", "00", "05"]), charts.Series("n", [3, 1, 2])
    lines = (charts.line(xs, ys, keep).axes[0].lines[0] for keep in (False, True))
    assert [list(line.get_ydata()) for line in lines] == [[1, 2, 3], [3, 1, 2]]


def test_a_remedy_that_adds_a_step_leaves_the_others_in_place(open_builder):
    lopsided = wb.from_chunks([range(40_000), [1], [2], [3]])
    user = open_builder(lopsided.group_by("_ % 50").count())
    user.add("Limit")
    user.press("Switch off")
    user.state.adopt(steps_of(lopsided.repartition(4).group_by("_ % 50").count()))
    assert user.methods == ["from_chunks", "repartition", "group_by", "count", "limit"]
    assert len(user.collect()) == 50
