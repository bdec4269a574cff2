"""Starting JupyterLab on a folder."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

START = "00_start.ipynb"


def split_options(
    arguments: Sequence[str], own_flags: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The arguments that are no option, and the options with their values.

    Only Jupyter knows that `--no-browser` stands alone, while `--port` takes the next argument.
    """
    from jupyter_server import serverapp
    from jupyterlab.labapp import LabApp

    flags = {*serverapp.flags, *LabApp.flags, *own_flags}
    others: list[str] = []
    options: list[str] = []
    is_value = False
    for argument in arguments:
        is_option = argument.startswith("-")
        (options if is_option or is_value else others).append(argument)
        is_value = is_option and "=" not in argument and argument.lstrip("-") not in flags
    return others, options


def lab_arguments(folder: Path, options: Sequence[str]) -> list[str]:
    named = {option.partition("=")[0] for option in options}
    loopback = [] if named & {"--ip", "--ServerApp.ip"} else ["--ServerApp.ip=127.0.0.1"]
    # Naming the file as an argument would open it only in a browser that Jupyter itself starts.
    start = f"--LabApp.default_url=/lab/tree/{START}"
    return [f"--ServerApp.root_dir={folder}", start, *loopback, *options]


def serve(folder: Path, options: Sequence[str]) -> None:
    """Run JupyterLab in this process, until it is stopped.

    So Ctrl+C reaches it on every system, no command line needs quoting, and a learner's `random.py`
    in the folder is not on its import path.
    """
    from jupyterlab.labapp import LabApp

    sys.argv[1:] = lab_arguments(folder, options)
    LabApp.launch_instance()  # type: ignore[no-untyped-call]
