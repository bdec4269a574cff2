"""Nothing that a person does is lost, overtaken or overwritten when the kernel answers late."""

import re

import pytest
from playwright.sync_api import expect

NUMBERS = "wb.from_records([1, 2, 3, 4]).map('_ + 1').filter('_ > 2')"
ROWS = "wb.from_records([{'a': 1, 'b': 5}, {'a': 1, 'b': 6}, {'a': 2, 'b': 7}])"


def click(lab, locator, times=1):
    """With the mouse alone, which does not wait for a control to be enabled."""
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    lab.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + 10, click_count=times)


@pytest.fixture
def builder(lab):
    builder = lab.builder(NUMBERS)
    builder.expect_column("After", 0, [3, 4, 5])
    return builder


def test_undo_and_redo_work_before_they_look_enabled(lab, builder):
    builder.press("Switch off")
    expect(builder.counts).to_have_text(["4", "4", "off"])
    with lab.unanswered():
        for keys in ("Control+z", "Control+Shift+z"):
            lab.page.keyboard.press(keys)
        for name in ("Undo", "Redo", "Run"):
            click(lab, builder.button(name))
    builder.expect_column("Result", 0, [2, 3, 4, 5])


def test_a_run_does_not_overtake_typing(lab, builder):
    with lab.unanswered():
        builder.box("Condition").press("End")
        lab.page.keyboard.type(" and _ < 5")
        lab.page.keyboard.press("Control+Enter")
    builder.expect_column("Result", 0, [3, 4])
    expect(builder.page).not_to_contain_text("Out of date")


def test_typing_reaches_the_step_whose_form_was_on_the_page(lab, builder):
    with lab.unanswered():
        builder.steps.nth(1).click()
        builder.box("Condition").press("End")
        lab.page.keyboard.type(" and _ <")
    lab.page.keyboard.type(" 5", delay=20)
    builder.expect_column("After", 0, [3, 4])
    expect(builder.box("Condition")).to_have_value("_ > 2 and _ < 5")
    expect(builder.box("Condition")).to_be_focused()


def test_keys_typed_ahead_reach_the_form_that_is_on_its_way(lab, builder):
    keyboard = lab.page.keyboard
    with lab.unanswered():
        builder.button("Add step").press("Enter")
        keyboard.type("map\n_ * 100")
        keyboard.press("Backspace")
        builder.press("Run")
    builder.expect_column("Result", 0, [30, 40, 50])


def test_tab_reaches_the_box_that_is_on_its_way(lab):
    builder = lab.builder(ROWS)
    builder.expect_column("After", 0, [1, 1, 2])
    keyboard = lab.page.keyboard
    with lab.unanswered():
        builder.press("Add step")
        keyboard.type("aggregate all\nmax")
        for key in ("Tab", "b", "Tab", "o", "p", "Home", "t", "Control+Enter"):
            keyboard.press(key)
    builder.expect_column("Result", 0, [7])
    expect(builder.table("Result").locator("th")).to_have_text(["top"])
    builder.add("Select fields")
    expect(builder.button("top")).to_have_count(1)
    with lab.unanswered():
        keyboard.type("top")
        keyboard.press("Tab")
    expect(builder.box("Field 2")).to_be_focused()


def test_an_answer_does_not_overwrite_later_typing(lab, builder):
    builder.box("Partitions").fill("3")
    expect(builder.steps.first.locator("..")).to_contain_text("partitions=3")
    with lab.unanswered():
        builder.press("Undo")
        builder.box("Partitions").fill("1")
    lab.page.keyboard.type("2", delay=20)
    expect(builder.steps.first.locator("..")).to_contain_text("partitions=12")
    expect(builder.box("Partitions")).to_have_value("12")


def test_a_click_means_the_step_that_was_under_it(lab, builder):
    with lab.unanswered():
        builder.press("Move up")
        builder.steps.filter(has_text="Map").click()
    builder.expect_form("Map")
    expect(builder.steps).to_have_text(["From records", "Filter", "Map"])
    with lab.unanswered():
        click(lab, builder.button("Remove step"), times=2)
        builder.press("Add step")
    expect(builder.box("Find a step")).to_be_focused()
    with lab.unanswered():
        click(
            lab,
            builder.root.locator(".wb-tile:visible").filter(has_text=re.compile("^Limit")),
            times=2,
        )
        builder.press("Run")
    builder.expect_column("Result", 0, [3, 4])
    expect(builder.steps).to_have_text(["From records", "Filter", "Limit"])


def test_lists_and_chips_keep_their_order(lab):
    builder = lab.builder(f"{ROWS}.group_by('a').aggregate(n=agg.sum('a')).sort_by('a')")
    builder.select("Aggregate")
    builder.expect_column("After", 1, [2, 2])
    with lab.unanswered():
        builder.box("Aggregator").select_option("min")
        builder.box("Aggregator").select_option("max")
        builder.box("Of").fill("b")
        builder.press("Run")
    builder.expect_column("Result", 1, [6, 7])
    builder.add("Select fields")
    expect(builder.button("n")).to_have_count(1)
    with lab.unanswered():
        for name in ("n", "a", "Run"):
            builder.press(name)
    expect(builder.table("Result").locator("th")).to_have_text(["n", "a"])


def test_the_focus_stays_in_the_builder_when_its_control_goes(lab, builder):
    builder.button("Run").press("Enter")
    builder.expect_column("Result", 0, [3, 4, 5])
    expect(builder.button("Run")).to_be_focused()
    builder.button("Clear").press("Enter")
    builder.expect_form("Start from some data")
    lab.page.keyboard.press("Control+z")
    expect(builder.steps).to_have_count(3)
