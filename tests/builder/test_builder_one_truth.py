"""Cards, previews, `.pipe`, Code, Run and saved files show one state, or say that they do not."""

import csv
import json
import threading
from functools import partial

import pandas as pd
import pytest
from distributed import Client, LocalCluster

import workbench as wb
from workbench import agg
from workbench.builder.model import saving
from workbench.builder.model.state import State
from workbench.builder.model.steps import make
from workbench.export.code import load_code, run_code

ROWS = [{"k": "a", "x": 1}, {"k": "a", "x": 4}, {"k": "b", "x": 9}]


@pytest.fixture
def notebook(open_builder):
    """Runs a cell and opens its `pipe`. `user.cell(text)` runs another."""

    def opened(cell):
        variables = run_code(cell, {"wb": wb, "agg": agg, "rows": ROWS})
        user = open_builder(variables["pipe"], variables=variables)

        def run(text):
            exec(text, variables)
            user.session.refresh(text)
            user.wait()

        user.cell = run
        return user

    return opened


@pytest.mark.parametrize(
    ("cell", "change", "card"),
    [
        ("cut = 0\npipe = {}.filter('x > @cut')", "cut = 4", "cut = 4"),
        ("cut = 0\npipe = {}.filter(lambda r: r['x'] > cut)", "cut = 4", "cut = 4"),
        ("keep = [1, 4, 9]\npipe = {}.filter('x in @keep')", "del keep[:2]", "keep = [9]"),
        ("def big(r): return True\npipe = {}.filter(big)", "big = lambda r: r['x'] > 4", "big"),
        ("cut = 0\ndef big(r): return r['x'] > cut\npipe = {}.filter(big)", "cut = 4", "cut = 4"),
        ("def big(x): return True\npipe = {}.filter('@big(x)')", "big = (9).__eq__", "big"),
        (
            "cut = 0\npipe = {0}.join({0}.filter('x > @cut'), 'x', how='semi')",
            "cut = 4",
            "cut = 4",
        ),
        (
            "cut = 0\npipe = {}.group_by('k').aggregate(x=agg.max('x', where='x > @cut'))"
            ".drop_missing()",
            "cut = 4",
            "cut = 4",
        ),
    ],
)
def test_an_opened_chain_follows_the_notebook(notebook, cell, change, card):
    user = notebook(cell.format("wb.from_records(rows)"))
    assert user.builder.pipe is user.variables["pipe"]
    user.press("Run")
    user.cell(change)
    assert "Out of date" in user.text and card in user.text
    assert user.collect() == ROWS[2:]
    user.press("Preview")
    assert user.rows("After") == [["b", "9"]]
    user.press("Run")
    assert user.rows("Result") == [["b", "9"]] and "Out of date" not in user.text


def test_a_card_leaves_out_the_variables_of_a_librarys_function(notebook):
    chain = "wb.from_records(rows).filter('@urlparse(k).path == @path')"
    user = notebook(f"from urllib.parse import urlparse\npath = 'b'\npipe = {chain}")
    assert "path = " in user.text and "uses_params" not in user.text


def test_the_code_has_todays_value_and_the_old_value_makes_a_result_good_again(notebook):
    user = notebook("cut = 0\npipe = wb.from_records(rows).filter('x > @cut')")
    user.press("Run")
    user.cell("cut = 4")
    assert "Out of date: cut has changed" in user.text
    user.press("Code")
    assert "cut = 4" in user.text and load_code(user.builder.pipe.to_code()).count() == 1
    user.cell("cut = 0")
    user.press("Result")
    assert "Out of date" not in user.text


def test_a_value_that_was_never_the_notebooks_is_kept_until_asked(notebook):
    user = notebook("cut = 0\npipe = wb.from_records(rows).filter('x > @cut')\ncut = 4")
    assert "cut = 0" in user.text and user.collect() == ROWS
    user.press("Use today's cut")
    assert user.collect() == ROWS[2:]


def test_a_large_variable_is_looked_into_when_a_cell_names_it_or_at_a_run(open_builder):
    numbers = list(range(100_000))
    user = open_builder(numbers=numbers)
    for label in ("Variable", "numbers", "Run"):
        user.press(label)
    numbers.pop()
    user.session.refresh("numbers.pop()")
    assert "Out of date: numbers" in user.text
    numbers.pop()
    user.press("Run")
    assert "99,998 records" in user.text


def test_a_small_variable_is_noticed_beside_a_large_one(notebook):
    user = notebook(
        "cut, table = 0, list(range(100_000))\n"
        "def big(r, depth=1): return big(r, 0) if depth else table[r['x']] > cut\n"
        "pipe = wb.from_records(rows).filter(big)"
    )
    user.press("Run")
    user.cell("cut = 4")
    assert "Out of date" in user.text


@pytest.mark.parametrize(
    "cell",
    [
        "import random\nown = random.Random(0)\ndef f(r): return own.random()",
        "own = []\ndef f(r): return own.append(r) or len(own)",
        "import functools\n@functools.cache\ndef own(x): return x\ndef f(r): return own(r['x'])",
        "import pandas\nown = pandas.DataFrame({'a': range(10)})\ndef f(r): return own.a[r['x']]",
    ],
)
def test_looking_at_a_result_does_not_outdate_it(notebook, cell):
    user = notebook(f"{cell}\npipe = wb.from_records(rows).map(f)")
    for label in ("Run", "Trace", "Code", "Compare"):
        user.press(label)
    user.cell("repr(own)")
    assert "Out of date" not in user.text and "Compare again" in user.text


def test_a_cancelled_run_leaves_the_old_answer_marked(notebook):
    user = notebook(
        "import time\npause = 0\npipe = wb.from_records(rows).map(lambda r: time.sleep(pause))"
    )
    user.press("Run")
    user.variables["pause"] = 600
    for label in ("Run", "Cancel", "Code", "Result"):
        user.press(label, wait=False)
    assert "Out of date" in user.text


def test_cancel_stops_a_run_on_a_cluster(open_builder):
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        user = open_builder(wb.datasets.fleet(10**8, partitions=400).group_by("robot").count())
        progressed = threading.Event()
        user.session.views.append(lambda: "of 400" in user.text and progressed.set())
        user.press("Run", wait=False)
        assert progressed.wait(120)
        user.press("Cancel")
        assert "cancelled" in user.text and user.session.runner.outcome is None
        assert wb.from_records([1, 2]).map("_ + 1").collect() == [2, 3]
        assert sum(map(len, client.processing().values())) <= 1


@pytest.mark.parametrize("changed", ["left.csv", "right.csv"])
def test_a_changed_file_outdates_the_result_and_is_not_compared(open_builder, tmp_path, changed):
    (tmp_path / "left.csv").write_text("k,a\n1,2\n")
    (tmp_path / "right.csv").write_text("k,b\n1,3\n")
    user = open_builder(wb.read_csv("left.csv").join(wb.read_csv("right.csv"), "k"))
    user.press("Run")
    (tmp_path / changed).write_text("k,c,d\n1,70,80\n")
    user.press("Compare")
    assert f"Out of date: {changed} has changed" in user.text and "identical" not in user.text
    user.press("Preview")
    assert {"70", "80"} < set(user.rows("After")[0])
    user.press("Compare")
    user.press("Run now")
    assert "identical" in user.text


def test_a_corrected_expected_result_is_compared_again(notebook):
    user = notebook("mine = [1, 4]\npipe = wb.from_records(rows).map('x')")
    user.press("Run")
    user.press("Compare")
    user.fill("Or compare with your own result", "mine")
    assert "different" in user.text
    user.cell("mine.append(9)")
    assert "identical" in user.text
    user.press("Compare again")
    assert "identical" in user.text


def test_replace_it_replaces_only_the_file_that_it_named(open_builder, tmp_path):
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text("mine")
    user = open_builder(wb.from_records([1]))
    user.press("Code")
    user.fill("Chain file", "a.py")
    user.press("Save chain")
    user.fill("Chain file", "b.py")
    user.press("Replace it")
    assert (tmp_path / "b.py").read_text() == "mine" != (tmp_path / "a.py").read_text()


@pytest.mark.parametrize(
    ("keys", "title", "added"),
    [
        (["k"], "First records", ["limit"]),
        (["k", "x"], "First records", ["group_by", "limit"]),
        (["k", "x"], "Count", ["group_by", "count"]),
    ],
)
def test_a_filled_aggregate_is_never_replaced_by_adding(open_builder, keys, title, added):
    user = open_builder(wb.from_records(ROWS).group_by(*keys).aggregate(n=agg.sum("x")))
    user.add(title)
    assert user.methods == ["from_records", "group_by", "aggregate", *added]
    assert user.session.problem is None


def test_choosing_another_ending_says_what_it_replaced(open_builder):
    user = open_builder(wb.from_records(ROWS).group_by("k").aggregate(n=agg.sum("x")))
    user.press("List values")
    assert "List values has replaced Aggregate" in user.text


@pytest.mark.parametrize(
    ("text", "title", "values"),
    [
        ("price;kg\n12.400 €;1,5\n1.234,50 €;2\n", "Read as a number", [12400, 1234.5]),
        ("price;kg\n12.400 €;1,5\n7 €;2\n", "Read as a number", [12400, 7]),
        ("price,kg\n12.400 €,1.5\n7 €,2\n", "Read as a number", [12.4, 7]),
        ('price,kg\n"1.234,50 €",1\n12.400 €,2\n', "Read as a number", [1234.5, 12400]),
        ("price\tkg\n12.400 €\t1\n7 €\t2\n", "Read 12.400 € as 12400", [12400, 7]),
        ("price\tkg\n12.400 €\t1\n7 €\t2\n", "Read 12.400 € as 12.4", [12.4, 7]),
    ],
)
def test_money_is_read_by_its_own_decimal_mark(open_builder, tmp_path, text, title, values):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    user = open_builder(wb.read_csv("a.csv", types={"price": str}))
    user.press("price")
    user.press(title)
    assert [record["price"] for record in user.collect()] == values


@pytest.mark.parametrize(
    ("finish", "names"),
    [
        (lambda p: p.group_by("k", "x").count().sort_by("key"), ["k", "x", "count"]),
        (lambda p: p.group_by("k", "x + 0").aggregate(n=agg.count()), ["k", "x + 0", "n"]),
        (lambda p: p.map("((k, x), 1)"), ["key[0]", "key[1]", "value"]),
    ],
)
def test_every_format_has_a_column_for_each_key(open_builder, tmp_path, finish, names):
    user = open_builder(finish(wb.from_records(ROWS)))
    for label in ("Run", names[1], "Excel", "CSV", "Parquet", "JSON Lines", "Text"):
        user.press(label)
    expected = [dict(zip(names, (*row.values(), 1), strict=True)) for row in ROWS]
    readers = {
        "xlsx": partial(pd.read_excel, engine="openpyxl"),
        "csv": pd.read_csv,
        "parquet": pd.read_parquet,
    }
    for ending, read in readers.items():
        assert read(f"result.{ending}").to_dict("records") == expected
    assert list(map(json.loads, (tmp_path / "result.jsonl").read_text().splitlines())) == expected
    assert (tmp_path / "result.txt").read_text().startswith("a\t1\t1\n")


@pytest.mark.parametrize(
    "pipe",
    [
        wb.from_records([("a", 1), ("b", 2)]).group_by("value % 2").limit(1),
        wb.from_records([((1, 2), 0)] * 2000 + [((1, 2, 3), 0)] + [((1, 2), 0)] * 3001),
    ],
)
def test_pairs_that_are_no_groups_keep_their_key_whole(open_builder, pipe):
    user = open_builder(pipe)
    user.press("Run")
    assert [column.name for column in user.session.runner.outcome.sheet.columns] == ["key", "value"]


def test_a_saved_csv_holds_no_formula(open_builder, tmp_path):
    cells = ["=1+1", "@SUM(A1)", "+A1", "-1+2", " =2", "-5", -5, "a=b"]
    user = open_builder(wb.from_records({"=name": cell} for cell in cells))
    user.press("Run")
    user.press("CSV")
    written = [row[0] for row in csv.reader((tmp_path / "result.csv").read_text().splitlines())]
    assert written == ["'=name", *(f"'{cell}" for cell in cells[:5]), "-5", "-5", "a=b"]


@pytest.mark.parametrize(("reducer", "said"), [("a + b", "held"), ("(a + b) / 2", "changed")])
def test_a_remedy_says_whether_the_answer_held(open_builder, reducer, said):
    pairs = [("hot", i) for i in range(9000)] + [(f"k{i % 50}", i) for i in range(1000)]
    user = open_builder(wb.from_records(pairs).reduce_by_key(reducer, partitions=4, combine=False))
    for label in ("Run", "Skew", "Apply: Turn the combiner on"):
        user.press(label)
    assert f"The answer {said}" in user.text


def test_a_draft_names_variables_and_the_cells_records_and_holds_neither(notebook):
    user = notebook("token = 'hunter2'\npipe = wb.from_records([{'k': 'secret'}, {'k': 'b'}])")
    first = user.state.steps
    user.add("Filter", {"Condition": "k != @token"})
    user.add("Limit")
    user.press("Switch off")
    text = saving.draft(user.state.steps, first, user.variables)
    assert "hunter2" not in text and "secret" not in text
    assert saving.legible(text).splitlines()[1:] == [
        'Pipe.filter("k != @token")',
        "Pipe.limit(10)  # off",
    ]
    state = State({"token": "b"})
    state.open(saving.restored(text, state.variables, first))
    assert [step.enabled for step in state.steps] == [True, True, False]
    assert state.built.longest.result.collect() == [{"k": "secret"}]


def test_a_draft_takes_its_password_from_the_cell():
    path, options = "nowhere://ann:hunter2@127.0.0.1/a.csv", {"key": "hunter2"}
    first = (make("wb.read_csv", path, storage_options=options),)
    text = saving.draft((*first, make("Pipe.limit", 1)), first, {})
    assert "hunter2" not in text
    assert saving.restored(text, {}, first)[0].arguments == first[0].arguments


def test_a_restored_chain_follows_the_notebook_as_it_did():
    variables = run_code(
        "cut, other = 0, wb.from_records([{'k': 'a', 'y': 2}])\n"
        "def above(least): return lambda r: r['x'] > least\n"
        "pipe = wb.from_records(rows).filter(above(0)).filter(lambda r: r['x'] > cut)"
        ".join(other, 'k').join(wb.from_records([{'k': 'a', 'z': 3}]).filter('z > @cut'), 'k')",
        {"wb": wb, "rows": ROWS},
    )
    first, state = State(variables, variables["pipe"]).steps, State(variables)
    state.open(saving.restored(saving.draft(first, first, variables), variables, first))
    for cut, left in ((0, [1, 4]), (2, [4]), (3, [])):
        variables["cut"] = cut
        state.refresh()
        assert sorted(state.built.longest.result.map("x + y + z - 5").collect()) == left
