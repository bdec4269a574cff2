"""`workbench grade` on a folder such as a class hands in."""

import csv
from contextlib import contextmanager

import nbformat
import openpyxl
import pytest

from workbench.cli import main
from workbench.course import grading

IMPORTS = "from workbench import course"
RIGHT = "course.check('3.2', lambda catches: catches.reduce_by_key(max))"
WRONG = "course.check('3.2', lambda catches: catches.reduce_by_key(min))"
HELPER = """
def count_by_parity(numbers):
    return numbers.group_by(partitions=2, partitioner=lambda key, n: key % 2).count()
"""
DIES = "import os; os._exit(3)"
STDIN = "StdinNotImplementedError"


def notebook(path, *sources):
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = list(map(nbformat.v4.new_code_cell, sources))
    metadata = {"kernelspec": {"name": "a-kernel-on-my-laptop", "display_name": "Mine"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path)
    return path


@pytest.fixture
def slow_start(monkeypatch):
    """A kernel that starts slowly is asked several times if it is ready, and answers each."""
    start = grading._kernel

    @contextmanager
    def asked_again(home):
        with start(home) as (manager, client):
            client.kernel_info()
            yield manager, client

    monkeypatch.setattr(grading, "_kernel", asked_again)


def test_broken_notebooks_do_not_stop_the_others(tmp_path, slow_start):
    folder, scores = tmp_path / "handed in", tmp_path / "scores.xlsx"
    notebook(folder / "=1+1.ipynb", IMPORTS, RIGHT, WRONG, "print('3.2 correct')", DIES)
    (folder / "cut.ipynb").write_text('{"cells": [')
    notebook(folder / ".ipynb_checkpoints/old.ipynb", IMPORTS, RIGHT)
    good = notebook(
        folder / "z/lesson.ipynb",
        IMPORTS,
        "input()",
        "def broken(:",
        "open('mine.py', 'a').write('# changed')",
        RIGHT,
        "from mine import count_by_parity",
    )
    (folder / "z/mine.py").write_text(HELPER)
    before = good.read_bytes()

    main(["grade", str(folder), "--output", str(scores)])

    sheet = openpyxl.load_workbook(scores).worksheets[0]
    header, *rows = sheet.values
    assert header[:6] == ("notebook", "score", "out of", *(f"exercise 3.{n}" for n in (1, 2, 3)))
    assert [row[:7] for row in rows] == [
        ("=1+1.ipynb", 0, 3, 0, 0, 0, "the kernel died"),
        ("cut.ipynb", 0, 0, None, None, None, "not a notebook"),
        ("z/lesson.ipynb", 2, 3, 1, 1, 0, f"2 of 6 cells failed, the first with {STDIN}"),
    ]
    assert sheet["A2"].data_type == "s"
    assert (good.read_bytes(), (folder / "z/mine.py").read_text()) == (before, HELPER)


def test_an_endless_notebook_is_stopped(tmp_path):
    path = notebook(tmp_path / "a.ipynb", "while True: print('again')", IMPORTS, RIGHT)
    marks = grading.grade(path, "a", seed=7, seconds=0.5)
    assert (marks.status, marks.verdicts["3.2"]) == ("stopped after 0.5 seconds", "not checked")


def test_a_notebook_keeps_what_it_earned_on_the_graders_seed(tmp_path):
    seen = tmp_path / "seen.txt"
    spy = f"""
def spy(numbers):
    print(numbers.chunks(), file=open({str(seen)!r}, "w"), flush=True)
course.check("3.1", spy, seed=0)
"""
    path = notebook(tmp_path / "a.ipynb", IMPORTS, spy, RIGHT, DIES)
    marks = grading.grade(path, "a", seed=7, seconds=120)
    assert marks.verdicts == {"3.1": "not yet", "3.2": "correct", "3.3": "not checked"}
    first_inputs = [str(grading.EXERCISES["3.1"].inputs(seed)[0]["numbers"]) for seed in (0, 7)]
    assert first_inputs[0] != first_inputs[1] == seen.read_text().strip()


def test_each_run_has_a_fresh_seed_and_csv_holds_no_formula(tmp_path):
    for name in ["=1+1", "+a", "-a", "@a", "a;=1", "ann-lee"]:
        (tmp_path / f"{name}.ipynb").write_text("")
    seeds = set()
    for _ in range(2):
        main(["grade", str(tmp_path), "-o", str(tmp_path / "scores.csv"), "--overwrite"])
        with open(tmp_path / "scores.csv", encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        seeds |= {row["seed"] for row in rows}
    names = {row["notebook"].removesuffix(".ipynb") for row in rows}
    assert names == {"'=1+1", "'+a", "'-a", "'@a", "a;'=1", "ann-lee"}
    assert len(seeds) == 2
