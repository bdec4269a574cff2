"""What the builder promises, in a real JupyterLab at 1,000 pixels."""

import re

import pandas as pd
import pytest
from lab_driver import NOTEBOOK
from playwright.sync_api import expect

import workbench as wb

NUMBERS = "wb.from_records([1, 2, 3, 4]).map('_ + 1').filter('_ % 2 == 0')"
SKEWED = (
    "wb.from_records(['hot'] * 9000 + [f'k{i % 50}' for i in range(1000)])"
    ".group_by(partitions=4, combine=False).count()"
)


def test_steps_are_edited_moved_switched_off_and_undone(lab):
    builder = lab.builder(NUMBERS)
    builder.expect_column("After", 0, [2, 4])
    builder.root.get_by_text("Example").click()
    expect(builder.page).to_contain_text(">>> wb.from_records")
    builder.press("Move up")
    expect(builder.steps).to_have_text(["From records", "Filter", "Map"])
    builder.press("Switch off")
    expect(builder.counts).to_have_text(["4", "off", "4"])
    builder.press("Insert a step after this")
    builder.tile("Limit")
    builder.box("Records").fill("3")
    expect(builder.counts).to_have_text(["4", "off", "3", "3"])
    builder.press("Remove step")
    expect(builder.steps).to_have_count(3)
    builder.press("Undo")
    expect(builder.box("Records")).to_have_value("3")
    builder.press("Redo")
    expect(builder.steps).to_have_count(3)
    assert lab.value("builder.pipe.collect()") == [2, 3, 4, 5]


def test_the_gallery_and_a_join(lab):
    builder = lab.builder()
    builder.tile("Delay by carrier")
    builder.add("Join")
    builder.box("With").select_option("airlines")
    expect(builder.box("On")).to_have_value("carrier")
    expect(builder.table("After")).to_contain_text("United Air Lines Inc.")
    expect(builder.root.locator(".wb-shuffle")).to_contain_text(["Shuffle", "Shuffle", "Broadcast"])


def test_files_uploads_pasted_text_and_variables(lab, tmp_path):
    (lab.folder / "prices.csv").write_text("name;price\nAda;1,5\nBo;\n")
    lab.cell("sizes = [{'size': 7}]")
    builder = lab.builder()
    builder.press("File")
    builder.tile("prices.csv")
    expect(builder.page).to_contain_text("semicolon")
    expect(builder.page).to_contain_text("partitions of about")
    expect(builder.table("After").locator("th").last).to_have_text(
        re.compile(r"price\s*number\s*50% missing")
    )

    large = tmp_path / "large.jsonl"  # past what Jupyter allows in one message
    large.write_text('{"note": "%s"}\n' % ("x" * 1000) * 12_000)
    builder.press("Change source")
    with lab.page.expect_file_chooser() as chooser:
        builder.press("Upload…")
    chooser.value.set_files(large)
    builder.expect_form("JSON file")
    assert (lab.folder / "uploads" / "large.jsonl").read_bytes() == large.read_bytes()

    builder.press("Change source")
    builder.box("File, folder or pattern").fill("*.csv")
    builder.box("File, folder or pattern").press("Enter")
    builder.expect_column("After", 0, ["Ada", "Bo"])

    builder.press("Change source")
    builder.press("Paste")
    builder.box("Text").fill("city,people\nOslo,7\n")
    builder.press("Use this text")
    builder.expect_column("After", 0, ["Oslo"])

    builder.press("Change source")
    builder.press("Variable")
    builder.tile("sizes")
    builder.expect_column("After", 0, [7])


def test_previews_are_bounded_look_further_and_never_freeze(lab):
    builder = lab.builder("wb.from_records(range(50_000)).filter('_ % 2')")
    expect(builder.page).to_contain_text("1,000 records → 500 records")
    expect(builder.page).to_contain_text("Made from the first 1,000 records")
    builder.expect_column("Before", 0, [0, 1, 2, 3])
    builder.box("Condition").fill("_ == 49_000")
    builder.expect_column("After", 0, [49000])
    builder.box("Condition").fill("sum(itertools.count())")
    expect(builder.page).to_contain_text("Working…")
    builder.tab("Code")
    expect(builder.page).to_contain_text("itertools.count()")
    builder.tab("Preview")
    builder.box("Condition").fill("_ < 2")
    builder.expect_column("After", 0, [0, 1])


def test_errors_stay_at_their_step_and_have_fixes(lab):
    rows = "[{'id': 'a', 'delay': 5}, {'id': 'b', 'delay': None}, {'id': 'c', 'delay': 0}]"
    builder = lab.builder(f"wb.from_records({rows}).filter('True').map('id')")
    builder.select("Filter")
    builder.box("Condition").fill("10 / dealy > 1")
    expect(builder.counts).to_have_text(["3", "error", ""])
    builder.press("Use delay")
    expect(builder.alert).to_contain_text("ZeroDivisionError")
    expect(builder.alert.locator("td")).to_have_text(["id", "delay", "c", "0"])
    builder.press("Trap bad records")
    expect(builder.page).to_contain_text("1 trapped")
    expect(builder.counts).to_have_text(["3", "1", "1"])


def test_a_run_shows_progress_and_can_be_cancelled(lab):
    builder = lab.builder("wb.datasets.fleet(10**9, partitions=2000).group_by('robot').count()")
    builder.press("Run")
    expect(builder.root.locator(".wb-progress")).to_contain_text(re.compile(r"Stage 1.*of 2,000"))
    expect(builder.root.locator(".wb-progress")).to_have_css("opacity", "1")
    builder.tab("Code")
    assert lab.value("1 + 1") == 2
    builder.press("Cancel")
    expect(builder.alert).to_contain_text("cancelled")
    builder.select("Fleet")
    builder.box("Events").fill("50")
    builder.box("Partitions").fill("2")
    expect(builder.counts.first).to_have_text("50")
    builder.add("Sort")
    builder.run()
    expected = wb.datasets.fleet(50).group_by("robot").count().sort_by().take(16)
    assert builder.rows("Result") == [[robot, str(count)] for robot, count in expected]


def test_the_result_pages_sorts_plots_saves_and_is_outdated(lab):
    builder = lab.builder("wb.from_records(range(40)).select(n='_', square='_ * _')")
    builder.run()
    builder.press("Last")
    builder.expect_column("Result", 0, range(32, 40))
    builder.press("square")
    builder.press("square ↑")
    builder.expect_column("Result", 0, range(39, 23, -1))
    for view in ("Bar", "Histogram", "Line"):
        builder.press(view)
        expect(builder.page.get_by_role("img", name=re.compile(f"^{view}.*square"))).to_be_visible()
    for kind, ending in (("Excel", "xlsx"), ("JSON Lines", "jsonl"), ("Parquet", "parquet")):
        builder.press(kind)
        expect(builder.page.get_by_role("status")).to_contain_text(f"result.{ending}")
    assert pd.read_parquet(lab.folder / "result.parquet").n.tolist() == list(range(39, -1, -1))
    assert wb.read(lab.folder / "result.xlsx").take(1) == [{"n": 39, "square": 1521}]
    builder.add("Limit")
    builder.tab("Result")
    expect(builder.page).to_contain_text("Out of date")


def test_a_remedy_is_applied_and_a_shuffle_traced(lab):
    builder = lab.builder(SKEWED)
    builder.run()
    builder.tab("Skew")
    builder.root.get_by_role("button", name=re.compile(r"^Reducer \d: 9,")).click()
    expect(builder.page.locator(".wb-keys tr").nth(1).locator("td").first).to_have_text("hot")
    builder.press("Apply: Turn the combiner on")
    expect(builder.page).to_contain_text(re.compile(r"largest load falls from 9,\d+ records"))
    builder.tab("Trace")
    builder.box("Combiner").uncheck()
    builder.press("shuffle")
    expect(builder.page.locator(".wb-trace")).to_contain_text("reducer 0")


def test_code_goes_both_ways_and_survives_a_restart(lab):
    lab.cell("def tripled(n):\n    return 3 * n  # thrice")
    builder = lab.builder("wb.from_records([1, 2]).map(tripled)")
    expect(builder.page).to_contain_text("return 3 * n  # thrice")
    builder.add("Filter")
    builder.box("Condition").fill("_ > 3")
    builder.expect_column("After", 0, [6])
    builder.tab("Code")
    builder.press("Copy")
    expect(builder.button("Copied")).to_be_visible()
    copied = {}
    exec(lab.page.evaluate("navigator.clipboard.readText()"), copied)
    assert copied["pipe"].collect() == [6]
    builder.press("Save chain")
    expect(builder.page.get_by_role("status")).to_contain_text("chain.py")

    lab.page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")
    lab.wait_for_kernel()
    expect(lab.page.locator(".wb-snapshot")).to_be_visible()
    saved = lab.folder / "chain.py"
    lab.start_again("restarted")
    builder = lab.builder()
    builder.press("File")
    builder.box("File, folder or pattern").fill(str(saved))
    builder.press("Read")
    expect(builder.steps).to_have_text(["From records", "Map", "Filter"])
    builder.expect_column("After", 0, [6])


def test_two_builders_are_independent(lab):
    lab.cell(f"shared = {NUMBERS}")
    first, second = lab.builder("shared", "first"), lab.builder("shared", "second")
    second.box("Condition").fill("_ > 4")
    second.expect_column("After", 0, [5])
    first.run()
    first.expect_column("Result", 0, [2, 4])
    expect(first.button("Undo")).to_be_disabled()
    expect(second.root.get_by_role("tab", selected=True)).to_have_text("Preview")


def test_the_keyboard_alone_builds_and_runs(lab):
    builder = lab.builder("wb.from_records([1, 2, 3])")
    keyboard = lab.page.keyboard
    cells = lab.page.locator(".jp-Notebook .jp-Cell").count()
    builder.button("Add step").focus()
    keyboard.type("dd")  # in the notebook, this deletes the cell
    keyboard.press("Enter")
    expect(builder.box("Find a step")).to_be_focused()
    keyboard.type("filter")
    keyboard.press("Enter")
    expect(builder.box("Condition")).to_be_focused()
    keyboard.type("_ > 1")
    builder.expect_column("After", 0, [2, 3])
    keyboard.press("Tab")
    keyboard.press("Control+z")
    expect(builder.box("Condition")).to_have_value("")
    keyboard.press("Control+Shift+z")
    expect(builder.box("Condition")).to_have_value("_ > 1")
    keyboard.press("Control+Enter")
    builder.expect_column("Result", 0, [2, 3])
    expect(lab.page.locator(".jp-Notebook .jp-Cell")).to_have_count(cells)


FAULTS = """root => {
    const paint = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
    const luminance = (...colours) => {
        for (const colour of colours) { paint.fillStyle = colour; paint.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map(c => c / 255)
            .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = el =>
        el ? [...behind(el.parentElement), getComputedStyle(el).backgroundColor] : [];
    const faults = [], edge = root.getBoundingClientRect().right + 1;
    for (const el of root.querySelectorAll("*")) {
        if (!el.checkVisibility()) continue;
        const name = el.outerHTML.slice(0, 120);
        const labelled = el.labels?.[0]?.textContent || el.ariaLabel
            || (el.matches("button") && el.textContent);
        if (el.matches("button, input, select, textarea") && !labelled)
            faults.push("no label " + name);
        if (el.getBoundingClientRect().right > edge && !el.closest(".wb-scroll, .wb-code"))
            faults.push("overflows " + name);
        if (![...el.childNodes].some(n => n.nodeType === 3 && n.data.trim())) continue;
        const back = luminance(...behind(el));
        const ink = luminance(...behind(el), getComputedStyle(el).color);
        if (Math.max(back / ink, ink / back) < 4) faults.push("faint " + name);
    }
    return faults;
}"""


@pytest.mark.parametrize("theme", ["Dark", "Light"])
def test_every_screen_is_labelled_legible_and_fits(lab, theme):
    lab.theme(theme)
    builder = lab.builder()
    faults = builder.root.evaluate(FAULTS)
    builder.tile("A skewed shuffle")
    builder.rows("After")
    faults += builder.root.evaluate(FAULTS)
    builder.run()
    for tab, shows in {
        "Result": "1 to 16",
        "Shuffle": "mappers sent",
        "Skew": "What would help",
        "Code": "import workbench",
    }.items():
        builder.tab(tab)
        expect(builder.page).to_contain_text(shows)
        faults += builder.root.evaluate(FAULTS)
    builder.press("Add step")
    expect(builder.box("Find a step")).to_be_visible()
    assert faults + builder.root.evaluate(FAULTS) == []


def test_a_notebook_reopened_with_no_kernel_keeps_tables_and_figures(lab):
    builder = lab.builder(SKEWED)
    builder.run()
    snapshot = lab.page.locator(".wb-snapshot")
    expect(snapshot).to_contain_text("51 records")
    picture = lab.page.locator(".jp-RenderedImage img").first
    expect(picture).to_be_attached()
    expect(snapshot).to_be_hidden()
    expect(picture).to_be_hidden()
    assert "Fingerprint" in lab.saved_and_checked()
    lab.command("docmanager:save")
    lab.page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")
    lab.load()
    expect(snapshot.get_by_role("table").first).to_be_visible()
    expect(picture).to_be_visible()
    expect(snapshot).to_contain_text("group_by(")
    expect(lab.page.get_by_text("model not found")).to_be_hidden()
