"""A refreshed notebook passes strict nbval until its answer changes."""

import subprocess
import sys

import nbformat

from workbench.cli import main

CELLS = [
    "import workbench as wb",
    "counts = wb.read_text('words.txt').flat_map(wb.words).group_by().count().sort_by('key')",
    "counts.run()",
]


def test_a_changed_answer_fails_and_an_unchanged_one_passes(tmp_path):
    same, changed = tmp_path / "same", tmp_path / "changed"
    for folder, text in [(same, "the whale the sea"), (changed, "the whale the whale")]:
        folder.mkdir()
        (folder / "words.txt").write_text(text)
    cells = list(map(nbformat.v4.new_code_cell, CELLS))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), same / "counts.ipynb")
    main(["refresh", str(same / "counts.ipynb")])
    (changed / "counts.ipynb").write_bytes((same / "counts.ipynb").read_bytes())

    command = [sys.executable, "-m", "workbench", "test", "-rA"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    report = done.stdout
    assert done.returncode == 1
    assert "PASSED same/counts.ipynb::Cell 2" in report
    assert "FAILED changed/counts.ipynb::Cell 2" in report
    assert "Cell outputs differ" in report and "1 failed, 5 passed" in report
