"""A saved chain opens as it was left: with its steps that are off, broken or half filled in."""

import dataclasses

import pytest

import workbench as wb
from workbench import agg
from workbench.builder.model.building import Built
from workbench.builder.model.saving import saved
from workbench.builder.model.spelling import gist
from workbench.builder.model.steps import make
from workbench.export.code import load_code, to_code

ROWS = [{"k": "a", "x": 1}, {"k": "a", "x": 4}, {"k": "b", "x": 9}]


def reopened(user, open_builder):
    """In a builder that has none of the notebook's variables."""
    user.press("Code")
    user.press("Save chain")
    again = open_builder()
    again.press("File")
    again.press("chain.py")
    assert again.session.message is None
    return again


def outline(user):
    return [(step.name, step.enabled, gist(step)) for step in user.state.steps]


def switch(user, index):
    user.session.action(user.state.toggle)(index)
    user.wait()


def doubled(row):
    return {**row, "x": 2 * row["x"]}


def test_steps_that_are_off_come_back_with_all_that_they_need(open_builder, tmp_path):
    least = 3  # noqa: F841
    names = wb.from_records([{"k": "a", "name": "Ada"}]).filter("name")
    pipe = (
        wb.from_records(ROWS)
        .map(doubled)
        .filter("x > @least")
        .join(names, "k")
        .group_by("name", partitions=2)
        .aggregate(**{"the top": agg.max(lambda row: row["x"] + 1), "n": agg.count()})
    )
    user = open_builder(pipe, least=100, factor=10)
    user.add("Map", {"Expression": "lambda row: row['the top'] * factor + least"})
    assert user.collect() == [190]
    for index in (6, 4, 3, 2, 1):
        switch(user, index)
    again = reopened(user, open_builder)
    assert load_code((tmp_path / "chain.py").read_text()).collect() == again.collect() == ROWS
    assert again.methods == user.methods
    (tmp_path / "chain.py").unlink()
    again = reopened(again, open_builder)
    for index in (1, 2, 3, 4, 6):
        switch(again, index)
    assert again.collect() == [190]


@pytest.mark.parametrize(
    ("title", "entries"),
    [
        ("Filter", {}),
        ("Filter", {"Condition": "x > '\u2028"}),
        ("Map", {"Expression": "lambda row: (row  # it's"}),
        ("Sample", {"Fraction": "0, 2"}),
        ("Join", {"On": "k"}),
        ("Iterate", {}),
        ("Aggregate all", {"Aggregator": "quantile", "Of": "x"}),
        ("Add fields", {"Name": "y", "Expression": "1", "Name 2": "y", "Expression 2": "2"}),
    ],
)
def test_a_broken_step_and_those_after_it_come_back(open_builder, title, entries):
    user = open_builder(wb.from_records(ROWS).sort_by("k", "x", descending=[True, False]).limit(2))
    user.press("From records")
    user.press("Insert a step after this")
    user.press(title)
    for label, value in entries.items():
        user.fill(label, value)
    again = reopened(user, open_builder)
    assert outline(again) == outline(user) and again.session.problem.at == 1
    switch(again, 1)
    assert again.collect() == [ROWS[2], ROWS[0]]


def test_a_chain_whose_source_is_broken_comes_back(open_builder):
    user = open_builder(wb.datasets.fleet(5).limit(2))
    user.press("Fleet")
    user.fill("Events", "many")
    assert outline(reopened(user, open_builder)) == outline(user)


def test_a_comment_that_was_spoiled_is_named(open_builder, tmp_path):
    user = open_builder(wb.from_records(ROWS).limit(2))
    user.press("Switch off")
    user.press("Code")
    user.press("Save chain")
    file = tmp_path / "chain.py"
    file.write_text(file.read_text().replace("limit(2)", "limt(2)"))
    user.press("Open chain")
    assert "The comment on step 1 is not a step" in user.text and len(user.methods) == 2


def test_a_later_version_is_refused_before_it_runs(open_builder, tmp_path):
    user = open_builder(wb.from_records(ROWS).limit(2))
    user.press("Code")
    user.press("Save chain")
    file = tmp_path / "chain.py"
    mark, code = file.read_text().split("\n", 1)
    assert mark == "# Workbench chain, version 1"
    file.write_text(f"# Workbench chain, version 2\nopen('ran', 'w')\n{code}")
    user.press("Open chain")
    assert "saved in version 2" in user.text and not (tmp_path / "ran").exists()
    file.write_text(code.replace("limit(2)", "limit(1)"))
    user.press("Open chain")
    assert user.collect() == ROWS[:1]


def test_no_password_is_shown_or_saved(tmp_path):
    (tmp_path / "a.txt").write_text("x\n")
    pipe = wb.read_text(tmp_path / "a.txt")
    secret = {"args": ("ftp://ann:hunter2@host/a.txt",), "kwargs": {}}
    call = dataclasses.replace(pipe.call, **secret)
    assert "ftp://host/a.txt" in to_code(call) and "hunter2" not in to_code(call)
    assert "Fill them in" in to_code(call) and "Fill them in" not in pipe.to_code()
    step = make("wb.read_text", *call.args)
    assert "hunter2" not in gist(step) + saved((step,), Built({}), {}).text
