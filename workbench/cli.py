"""The `workbench` command."""

from __future__ import annotations

import argparse
import math
import secrets
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from workbench.core.bundled import bundled
from workbench.core.errors import UsageError, WorkbenchError
from workbench.course import grading, lab, refresh
from workbench.course.handout import hand_out

_DEFAULT_FOLDER = "workbench-notebooks"


def _lab(given: argparse.Namespace, options: list[str]) -> int:
    folder = given.folder.expanduser().resolve()
    try:
        copied = hand_out(bundled("notebooks"), folder, given.lessons, given.solutions)
    except OSError as error:
        raise UsageError(f"cannot put the notebooks in {folder}: {error.strerror}") from error
    print(f"The notebooks are in {folder} ({len(copied)} new files).", flush=True)
    if not given.copy_only:
        lab.serve(folder, options)
    return 0


def _grade(given: argparse.Namespace, options: list[str]) -> int:
    folder, output = given.folder.expanduser(), given.output.expanduser()
    paths = grading.notebooks_in(folder)
    grading.check_destination(output, given.overwrite)
    seed = 1 + secrets.randbelow(10**9) if given.seed is None else given.seed
    all_marks = []
    for path in paths:
        name = path.relative_to(folder).as_posix().encode(errors="replace").decode()
        marks = grading.grade(path, name, seed, given.timeout)
        print(f"{name}: {marks.score} of {len(marks.verdicts)} ({marks.status})", flush=True)
        all_marks.append(marks)
    grading.write_scores(all_marks, seed, output)
    print(f"The scores are in {output}. To repeat this run, pass --seed {seed}.")
    return 0


def _refresh(given: argparse.Namespace, options: list[str]) -> int:
    return refresh.refresh_all(given.notebooks)


def _test(given: argparse.Namespace, options: list[str]) -> int:
    # -P keeps a random.py in the current folder from hiding the standard library's.
    pytest = [sys.executable, "-P", "-m", "pytest", "--nbval", "--nbval-current-env"]
    return subprocess.call([*pytest, *options])


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="workbench", description="The MapReduce Workbench.")
    parser.add_argument("--version", action="version", version=version("mapreduce-workbench"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser(
        "lab",
        help="open the notebooks in JupyterLab",
        description="Put the notebooks in DIR, overwriting nothing, and start JupyterLab there.",
        epilog="Other options go to JupyterLab: workbench lab DIR --no-browser --port=8890",
        allow_abbrev=False,
    )
    command.set_defaults(run=_lab)
    command.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=_DEFAULT_FOLDER,
        metavar="DIR",
        help="default: %(default)s",
    )
    command.add_argument(
        "--lessons", metavar="LIST", help="only these, such as 1-3,5, or all. DIR remembers them"
    )
    command.add_argument("--solutions", action="store_true", help="copy the solutions too")
    command.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")

    command = commands.add_parser(
        "grade",
        help="score a folder of students' notebooks",
        description="Run each notebook under DIR in its own kernel, check its exercises on fresh "
        "inputs, and write a table of scores.",
        epilog="The notebooks' code runs with your rights. This is no sandbox.",
    )
    command.set_defaults(run=_grade)
    command.add_argument("folder", type=Path, metavar="DIR")
    command.add_argument(
        "-o",
        "--output",
        type=Path,
        default="scores.xlsx",
        metavar="FILE",
        help="an .xlsx or .csv file (default: %(default)s)",
    )
    command.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    command.add_argument(
        "--timeout",
        type=_seconds,
        default=120,
        metavar="SECONDS",
        help="the limit for each notebook (default: %(default)s)",
    )
    command.add_argument("--seed", type=int, help="repeat an earlier run (default: a fresh seed)")

    command = commands.add_parser("refresh", help="run notebooks and store their outputs")
    command.set_defaults(run=_refresh)
    refresh.add_arguments(command)

    command = commands.add_parser(
        "test",
        help="check that notebooks still give their stored outputs",
        usage="%(prog)s [-h] [PATH ...]",
        description="Run each notebook again, and fail if an output has changed. A PATH is a "
        "notebook or a folder; the default is the current folder.",
        epilog="Other options go to pytest: workbench test analysis.ipynb -x",
        allow_abbrev=False,
    )
    command.set_defaults(run=_test)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments[:1] == ["lab"]:
        folders, options = lab.split_options(arguments[1:], ["solutions", "copy-only"])
        if len(folders) > 1:
            parser.error(
                f"lab takes one DIR, not {len(folders)}. Put a path with spaces in quotes."
            )
        # With DIR always first, argparse cannot take the 8890 of `--port 8890` for it.
        arguments = ["lab", *(folders or [_DEFAULT_FOLDER]), *options]
    given, options = parser.parse_known_args(arguments)
    if options and given.run not in (_lab, _test):
        parser.error(f"unrecognized arguments: {' '.join(options)}")
    try:
        status = given.run(given, options)
    except WorkbenchError as error:
        parser.exit(1, f"workbench: {error}\n")
    if status:
        parser.exit(status)
