"""What the stored notebooks may hold. nbval checks that running them gives the stored outputs."""

import ast
import json
import os
import re
from functools import cache
from itertools import takewhile
from pathlib import Path

import nbformat
import pytest

from workbench import course
from workbench.course.exercises import EXERCISES
from workbench.course.generators import FILES

FOLDER = Path(__file__).parents[2] / "notebooks"
LESSONS = sorted(FOLDER.glob("[01][0-9]_*.ipynb"))[1:]
SOLUTIONS = FOLDER / "solutions" / "solutions.ipynb"
START = FOLDER / "00_start.ipynb"
NOTEBOOKS = [START, *LESSONS, SOLUTIONS]


@cache
def cells(path, kind="code"):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == kind]


def checks(*paths):
    """Each exercise's cell, and the function that it checks."""
    found = (
        (cell, re.search(r'(?m)^course\.check\("([\d.]+)", (\w+)\)', cell.source))
        for path in paths
        for cell in cells(path)
    )
    return {match[1]: (cell, match[2]) for cell, match in found if match}


def test_each_exercise_is_asked_unanswered_and_solved_apart():
    asked, solved = checks(*LESSONS), checks(SOLUTIONS)
    assert list(asked) == list(solved) == list(EXERCISES)
    for number, (cell, name) in asked.items():
        solution, _ = solved[number]
        assert name == EXERCISES[number].wanted.__name__
        assert re.search(rf"def {name}\(.*\):", cell.source)[0] in solution.source
        assert f"({', '.join(EXERCISES[number].given)}):" in cell.source
        assert cell.outputs[0].data["text/plain"].startswith(f"{number} unanswered.")
        assert solution.outputs[0].data["text/plain"].startswith(f"{number} correct.")


def imports(path):
    trees = [ast.parse(cell.source) for cell in cells(path)]
    aliases = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.alias)]
    return {alias.asname or alias.name for alias in aliases}


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_imports_what_its_solutions_need(path):
    solved = checks(SOLUTIONS)
    trees = [ast.parse(solved[number][0].source) for number in checks(path)]
    names = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
    assert names & imports(SOLUTIONS) <= imports(path)


@pytest.mark.parametrize("number", EXERCISES)
@pytest.mark.skipif("WORKBENCH_SEEDS" not in os.environ, reason="nbval checks the first seed")
def test_a_solution_is_correct_on_other_seeds(number):
    solution, name = checks(SOLUTIONS)[number]
    variables = {}
    for cell in cells(SOLUTIONS):
        for statement in ast.parse(cell.source).body:
            if isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef):
                exec(ast.unparse(statement), variables)
        if cell.id == solution.id:
            break
    for seed in range(int(os.environ["WORKBENCH_SEEDS"])):
        feedback = course.check(number, variables[name], seed=seed + 1)
        assert feedback.verdict == "correct", feedback


def test_the_tour_explains_its_words_before_it_shows_a_run():
    before = takewhile(lambda cell: ".run()" not in cell.source, nbformat.read(START, 4).cells)
    explained = re.findall(r"\| \*\*(\w+)\*\* \|", "".join(cell.source for cell in before))
    assert {"mapper", "reducer", "combiner", "skew"} <= set(explained)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_states_its_goals_and_length_and_is_in_the_tour(path):
    opening = cells(path, "markdown")[0].source
    assert re.search(r"(?s)\*\*Goals:\*\* .+\*\*Length:\*\* about \d+ minutes", opening)
    assert f"({path.name})" in START.read_text(encoding="utf-8")


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_opens_with_a_question_and_has_a_picture(path):
    assert re.match(r"# \d+\. .+\n\n\*\*[^\n]+\?\*\*", cells(path, "markdown")[0].source)
    assert any("image/png" in out.get("data", {}) for c in cells(path) for out in c.outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_output_is_compared_and_none_belongs_to_one_machine(path):
    notebook = nbformat.read(path, 4)
    assert set(notebook.metadata) == {"kernelspec", "language_info"}
    for cell in cells(path):
        assert cell.execution_count, "nbval does not compare a cell that was never run"
        assert cell.metadata in ({}, {"tags": ["exercise"]})
        assert "NBVAL" not in cell.source
        for output in cell.outputs:
            assert output.output_type != "error" and output.get("name") != "stderr"
            stored = json.dumps({**output, "data": {**output.get("data", {}), "image/png": ""}})
            assert not re.search(rf"{re.escape(str(FOLDER.parent))}/|/tmp/|model_id| at 0x", stored)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_links_lead_to_notebooks(path):
    text = "\n".join(cell.source for cell in cells(path, "markdown"))
    assert [t for t in re.findall(r"\]\(([^)]+)\)", text) if not (path.parent / t).exists()] == []


@pytest.mark.parametrize("name", FILES)
def test_a_generated_file_is_what_its_generator_gives(name):
    assert (course.DATA / name).read_text(encoding="utf-8") == FILES[name]()
