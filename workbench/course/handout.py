"""Putting the lessons in a folder for a learner or a class."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from workbench.core.errors import UsageError, brief

SOLUTIONS = Path("solutions", "solutions.ipynb")
CHOICE = ".workbench-lessons"
"""Records a folder's lessons, so that opening it again does not add the others."""


def lessons_in(source: Path) -> dict[int, Path]:
    """The lessons by number. The start page, number 0, is none."""
    numbered = {int(path.name[:2]): path for path in sorted(source.glob("[0-9][0-9]_*.ipynb"))}
    return {number: path for number, path in numbered.items() if number}


def parse_lessons(text: str, known: Collection[int]) -> set[int]:
    """The lessons that a text names. A range skips the numbers that have no lesson.

    >>> sorted(parse_lessons("1, 3-5", [1, 2, 3, 5]))
    [1, 3, 5]
    """
    if text.strip() == "all":
        return set(known)
    chosen: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part.strip())
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if first not in known or last not in known or first > last:
            raise UsageError(
                f"{brief(part.strip())} names no lessons. Write all, or numbers and ranges such as "
                f"1-3,5. The lessons are {', '.join(map(str, known))}."
            )
        chosen.update(number for number in known if first <= number <= last)
    return chosen


def hand_out(source: Path, folder: Path, lessons: str | None, solutions: bool) -> list[Path]:
    """Give `folder` the start page and the lessons named, or else those that it was last given."""
    known, record = lessons_in(source), folder / CHOICE
    recorded = record.read_text(encoding="utf-8") if record.is_file() else "all"
    chosen = parse_lessons(recorded if lessons is None else lessons, known)
    withheld = [path for number, path in known.items() if number not in chosen]
    if withheld or not solutions:
        withheld.append(source / SOLUTIONS.parent)
    copied = copy_notebooks(source, folder, withheld)
    if lessons is not None:
        record.write_text(f"{lessons}\n", encoding="utf-8")
    if solutions and len(chosen) < len(known):
        for number in sorted(chosen):
            target = folder / SOLUTIONS.with_name(known[number].name)
            if not os.path.lexists(target):
                target.parent.mkdir(exist_ok=True)
                target.write_text(_solutions_of(number, source / SOLUTIONS), encoding="utf-8")
                copied.append(target)
    return copied


def copy_notebooks(source: Path, folder: Path, withheld: Collection[Path] = ()) -> list[Path]:
    """Copy the files that `folder` lacks, and give their paths. Nothing there is changed."""
    folder.mkdir(parents=True, exist_ok=True)
    copied = []
    for entry in sorted(source.iterdir()):
        target = folder / entry.name
        if entry.name.startswith(".") or entry.name == "__pycache__" or entry in withheld:
            continue
        if entry.is_dir() and (target.is_dir() or not os.path.lexists(target)):
            copied += copy_notebooks(entry, target)
        elif not os.path.lexists(target):
            copied.append(shutil.copyfile(entry, target))
    return copied


def _solutions_of(lesson: int, path: Path) -> str:
    """The notebook of solutions, cut down to its opening cells and one lesson's section."""
    notebook = json.loads(path.read_text(encoding="utf-8"))
    section, kept = lesson, []
    for cell in notebook["cells"]:
        heading = re.match(r"## (\d+)\. ", "".join(cell["source"]))
        section = int(heading[1]) if heading else section
        if section == lesson:
            kept.append(cell)
    return json.dumps({**notebook, "cells": kept}, indent=1)
