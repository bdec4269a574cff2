"""The `workbench` command."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from workbench.core.bundled import bundled

START = "00_start.ipynb"


def copy_notebooks(source: Path, folder: Path) -> list[Path]:
    """Copy the files that `folder` lacks, and give their paths. Nothing there is changed."""
    folder.mkdir(parents=True, exist_ok=True)
    copied = []
    for entry in sorted(source.iterdir()):
        target = folder / entry.name
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if entry.is_dir() and (target.is_dir() or not os.path.lexists(target)):
            copied += copy_notebooks(entry, target)
        elif not os.path.lexists(target):
            copied.append(shutil.copyfile(entry, target))
    return copied


def lab_command(folder: Path, options: Sequence[str]) -> list[str]:
    root = f"--ServerApp.root_dir={folder}"
    # Naming the file as an argument would open it only in a browser that Jupyter itself starts.
    start = f"--LabApp.default_url=/lab/tree/{START}"
    return [sys.executable, "-m", "jupyterlab", root, start, *options]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="workbench", description="The MapReduce Workbench.")
    parser.add_argument("--version", action="version", version=version("mapreduce-workbench"))
    lab = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "lab",
        help="open the notebooks in JupyterLab",
        description="Put the notebooks in DIR, overwriting nothing, and start JupyterLab there.",
        epilog="Other options go to JupyterLab: workbench lab DIR --no-browser --port=8890",
        allow_abbrev=False,
    )
    lab.add_argument(
        "folder",
        nargs="?",
        default="workbench-notebooks",
        metavar="DIR",
        help="default: %(default)s",
    )
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # DIR comes before any option, or the 8890 of `--port 8890` would be taken for it.
    ours = 1 if len(arguments) > 1 and arguments[1].startswith("-") else 2
    helps = [option for option in arguments[ours:] if option in ("-h", "--help")]
    folder = Path(parser.parse_args(arguments[:ours] + helps).folder).expanduser().resolve()
    try:
        copied = copy_notebooks(bundled("notebooks"), folder)
    except OSError as error:
        parser.exit(1, f"workbench: cannot put the notebooks in {folder}: {error.strerror}\n")
    print(f"The notebooks are in {folder} ({len(copied)} new files).", flush=True)
    command = lab_command(folder, arguments[ours:])
    os.chdir(folder)
    os.execv(command[0], command)
