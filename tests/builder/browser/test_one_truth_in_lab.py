"""No work is lost and no old answer passes as new, in a real JupyterLab."""

import json
import re

import pandas as pd
from lab_driver import NOTEBOOK
from playwright.sync_api import expect

ROWS = "wb.from_records([{'k': 'a', 'x': 1}, {'k': 'a', 'x': 4}, {'k': 'b', 'x': 9}])"


def saved_cell(lab):
    lab.command("docmanager:save")
    return json.loads((lab.root / "analysis.ipynb").read_text())["cells"][-1]


def test_the_last_edit_outlasts_a_reload_and_a_restart(lab):
    builder = lab.builder(f"{ROWS}.filter('x > 0')")
    builder.box("Condition").fill("x > 1")
    expect(lab.page.locator(".wb-snapshot")).to_contain_text("x > 1")
    lab.command("docmanager:save")
    lab.load()
    builder.box("Condition").fill("x > 5")
    builder.run()
    snapshot = lab.page.locator(".wb-snapshot")
    expect(snapshot).to_contain_text(re.compile(r"x > 5.*1 record", re.S))
    assert "x > 5" in "".join(saved_cell(lab)["outputs"][1]["data"]["text/plain"])

    lab.page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")
    lab.wait_for_kernel()
    expect(snapshot).to_be_visible()
    expect(builder.root).to_be_hidden()
    lab.command("notebook:run-all-cells")
    expect(builder.box("Condition")).to_have_value("x > 0")
    builder.press("Restore")
    expect(builder.box("Condition")).to_have_value("x > 5")
    builder.expect_column("After", 1, [9])
    builder.press("Undo")
    lab.page.wait_for_function(f"!{NOTEBOOK}.content.widgets.at(-1).model.getMetadata('workbench')")


def test_variables_and_functions_are_todays_everywhere(lab):
    lab.cell("import time\ncut, pause = 0, 0\ndef shown(r): return time.sleep(pause) or r['x']")
    builder = lab.builder(f"{ROWS}.filter('x > @cut').map(shown)")
    builder.run()
    lab.cell("cut = 1\ndef shown(r): return time.sleep(pause) or -r['x']")
    expect(builder.page).to_contain_text("Out of date: cut and shown have changed")
    expect(builder.root.locator(".wb-values").first).to_have_text("cut = 1")
    builder.press("Run now")
    builder.expect_column("Result", 0, [-4, -9])
    assert lab.value("builder.pipe.collect()") == [-4, -9]

    lab.cell("pause = 600")
    builder.press("Run")
    builder.press("Cancel")
    builder.tab("Code")
    builder.tab("Result")
    expect(builder.page).to_contain_text("Out of date")


def test_changed_files_and_expected_results_are_noticed(lab):
    (lab.folder / "left.csv").write_text("k,a\n1,2\n")
    (lab.folder / "right.csv").write_text("k,b\n1,3\n")
    lab.cell("mine = [3]")
    builder = lab.builder("wb.read('left.csv').join(wb.read('right.csv'), 'k').map('b')")
    builder.run()
    (lab.folder / "right.csv").write_text("k,b\n1,30\n")
    builder.tab("Compare")
    expect(builder.page).to_contain_text("Out of date: right.csv has changed")
    verdict = builder.page.locator(".wb-badge:visible")
    expect(verdict).to_have_count(0)
    builder.tab("Preview")
    builder.expect_column("After", 0, [30])
    builder.run()
    builder.tab("Compare")
    builder.box("Or compare with your own result").fill("mine")
    builder.box("Or compare with your own result").press("Enter")
    expect(verdict).to_have_text("different")
    lab.cell("mine[0] = 30")
    expect(verdict).to_have_text("identical")


def test_money_is_read_counted_and_saved_for_people(lab):
    text = "shop;day;price;kg\n=1+1;2024-03-09;12.400 €;1,5\nb;2024-04-01;1.234,50 €;2\n"
    (lab.folder / "sales.csv").write_text(text, encoding="utf-8")
    builder = lab.builder("wb.read_csv('sales.csv', types={'price': str})")
    builder.heading("price")
    builder.press("Read as a number")
    builder.expect_column("After", 2, ["12400", "1234.5"])
    builder.add("Filter")
    builder.box("Field").select_option("day")
    builder.box("Test").select_option("is on or after")
    expect(builder.box("Value")).to_have_attribute("type", "date")
    builder.box("Value").fill("2024-03-01")
    expect(builder.box("Condition")).to_have_value("day >= '2024-03-01'")
    builder.add("Group by")
    builder.box("Key").fill("shop")
    builder.box("Key 2").fill("kg")
    builder.run()
    for kind, ending in (("Parquet", "parquet"), ("Excel", "xlsx"), ("CSV", "csv")):
        builder.press(kind)
        expect(builder.page.get_by_role("status")).to_contain_text(f"result.{ending}")
    assert list(pd.read_parquet(lab.folder / "result.parquet")) == ["shop", "kg", "count"]
    lines = (lab.folder / "result.csv").read_text().splitlines()
    assert sorted(lines) == ["'=1+1,1.5,1", "b,2.0,1", "shop,kg,count"]


def test_nothing_is_replaced_unasked(lab):
    for name in ("a.py", "b.py"):
        (lab.folder / name).write_text("mine")
    builder = lab.builder(f"{ROWS}.group_by('k').aggregate(total=agg.sum('x'))")
    builder.press("Add step")
    builder.tile("First records")
    expect(builder.steps).to_have_text(["From records", "Group by", "Aggregate", "Limit"])
    builder.tab("Code")
    builder.box("Chain file").fill("a.py")
    builder.press("Save chain")
    builder.box("Chain file").fill("b.py")
    builder.press("Replace it")
    expect(builder.page.get_by_role("status")).to_contain_text("a.py")
    assert (lab.folder / "b.py").read_text() == "mine"


def test_a_remedy_that_changes_the_answer_says_so(lab):
    pairs = "[('hot', i) for i in range(9000)] + [(i % 50, i) for i in range(1000)]"
    chain = f"wb.from_records({pairs}).reduce_by_key('(a + b) / 2', partitions=4, combine=False)"
    builder = lab.builder(chain)
    builder.run()
    builder.tab("Skew")
    builder.press("Apply: Turn the combiner on")
    expect(builder.alert).to_contain_text("The answer changed")
