"""What a run counted: records by step, rows left out, missing values and counters."""

import pytest

import workbench as wb
from workbench.core.errors import Location
from workbench.engine.measurements import LEFT_OUT, MISSING, LeftOutRow


def test_records_into_and_out_of_each_step():
    lines = wb.from_records(["a b", "b c c", ""])
    run = lines.filter("_ != ''").flat_map(wb.words).group_by().count().run()
    assert [step[1:3] for step in run.steps] == [(None, 3), (3, 2), (2, 5), (5, 3)]
    assert run.steps[-1].step == "group_by().count()" and "records out" in repr(run)


def test_a_step_that_a_limit_stopped_has_no_count():
    run = wb.from_records(range(10_000)).map("_ + 1").limit(3).run()
    assert [step.records_out for step in run.steps] == [None, None, 3]


def test_tallies_are_shown_as_text():
    pipe = wb.from_records([1, 2]).filter("_ > 1")
    run = pipe.run()
    source, tallies = pipe.node.input, run.measurements.tallies
    tallies[source].update({LEFT_OUT: 1, ("counter", "<b>"): 2})
    tallies[pipe.node].update({MISSING: 1_200, ("counter", "<b>"): 3})
    run.measurements.left_out.append(LeftOutRow("Total,9", "a total", Location("/x/a.csv", 7)))
    assert run.counters == {"<b>": 5} and run.left_out[0].reason == "a total"
    for text in repr(run), run._repr_html_():
        assert "a.csv, line 7" in text and "/x/" not in text
        assert "left out 1,200 records for a missing value" in text
    assert "&lt;b&gt;" in run._repr_html_()


def test_a_key_keeps_its_colour_in_every_shuffle():
    records = [("a", 1)] * 90 + [("b", n) for n in range(9)] + [("c", n) for n in range(4)]
    run = (
        wb.from_records(records).group_by_key().to_list().flat_map("[(key, v) for v in set(value)]")
    )
    first, second = run.group_by_key().to_list().run().key_colours
    assert list(first) == ["a", "b", "c"] and list(second) == ["b", "c", "a"] and first == second


@pytest.mark.parametrize("record", [[1, 2], (1, 2), (1, 2, 3), {"a": 1, 2: 3}])
def test_a_file_a_frame_and_a_display_have_the_same_columns(record, tmp_path):
    pipe = wb.from_records([record])
    pipe.write_csv(tmp_path / "a.csv")
    header = (tmp_path / "a.csv").read_text("utf-8-sig").splitlines()[0].replace('"', "").split(",")
    assert list(map(str, pipe.to_pandas().columns)) == header
    assert repr(pipe.run()).splitlines()[1].split() == header


def test_the_parts_of_a_key_can_be_columns():
    run = wb.from_records([(("a", 1), 5), (("b", 2), 6)]).run()
    frame = run.to_pandas(key=["name", "n"])
    assert frame.to_dict("list") == {"name": ["a", "b"], "n": [1, 2], "value": [5, 6]}
    for names in (["x", "y", "z"], ["x", "x"], ["x", "value"]):
        with pytest.raises(wb.WorkbenchError, match="key="):
            run.to_pandas(key=names)


def test_a_real_run_counts_a_total_row_a_missing_value_and_a_counter(tmp_path):
    rows = "".join(f"firm {n},{n}\n" for n in range(1, 11))
    (tmp_path / "a.csv").write_text(f"firm,sales\n{rows}firm x,\nTotal,55\n")

    def seen(row):
        wb.increment("seen")
        return row

    run = wb.read_csv(tmp_path / "a.csv").filter("sales > 8").map(seen).run()
    assert [row.location.line for row in run.left_out] == [13]
    assert run.steps[1][1:] == (11, 2, 1) and run.counters == {"seen": 2}
