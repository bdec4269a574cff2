"""The files in `0.1`, which that version wrote, open whole."""

import pickle
from pathlib import Path

import workbench as wb
from workbench.agg import released_sketches
from workbench.builder.model.saving import opened
from workbench.export.code import load_code

FILES = Path(__file__).parent / "0.1"


def test_a_saved_chain():
    text = (FILES / "chain.py").read_text()
    assert load_code(text).map("n").collect() == [8545, 6800]
    steps = opened(text, {})
    assert [(at, step.name) for at, step in enumerate(steps) if not step.enabled] == [
        (4, "Pipe.filter")
    ]
    assert "month == 1" in repr(steps[4])


def test_a_workbook():
    records = wb.read_excel(FILES / "table.xlsx").collect()
    assert [(record["code"], record["note"]) for record in records] == [
        ("007", "12"),
        ("Total", ""),
    ]


def test_a_pickled_running():
    totals = wb.Running.load(FILES / "running.pickle")
    totals = totals.update(wb.from_records([{"shop": "south", "item": "pie", "price": 8.5}]))
    south = {"shop": "south", "n": 3, "total": 10.0, "mean": 5.0, "mid": 5.0, "kinds": 3}
    assert totals.pipe.collect()[1] == south | {"top": "pie"}


def test_pickled_sketches(monkeypatch):
    monkeypatch.setattr(released_sketches, "PLATFORM", "linux")
    seen, counts = pickle.loads((FILES / "sketches.pickle").read_bytes()).values()
    assert "tea" in seen
    assert "coal" not in seen
    assert (counts["tea"], counts["coal"]) == (2, 0)
