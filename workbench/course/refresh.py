"""Run notebooks and store their outputs: `workbench refresh NOTEBOOK...`."""

from __future__ import annotations

import argparse
import base64
import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import NoSuchKernel
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from PIL import Image

from workbench.core.errors import WorkbenchError

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def _smaller(png: str) -> str:
    """A chart has few colours, so a palette loses nothing that shows."""
    out = io.BytesIO()
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGBA")
    picture.quantize(256).save(out, "png", optimize=True)
    return base64.b64encode(out.getvalue()).decode()


def tidy(notebook: Any) -> None:
    """Drop what belongs to one kernel: its widgets, closed progress bars and Python's version."""
    notebook.metadata.pop("widgets", None)
    notebook.metadata["language_info"] = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        for bundle in (output["data"] for output in cell.outputs if "data" in output):
            bundle.pop(WIDGET_VIEW, None)
            if "image/png" in bundle:
                bundle["image/png"] = _smaller(bundle["image/png"])
        cell.outputs = [output for output in cell.outputs if output.get("data", True)]


def refresh(path: Path) -> None:
    """Run a notebook in its own folder. If a cell fails, the file stays as it was."""
    try:
        notebook = nbformat.read(path, as_version=4)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise WorkbenchError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise WorkbenchError(f"{path} is not a notebook.") from error
    client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
    try:
        client.execute(cwd=str(path.parent))
    except (CellExecutionError, DeadKernelError, NoSuchKernel) as error:
        raise WorkbenchError(f"{path} failed, and stays as it was. {error}") from error
    tidy(notebook)
    nbformat.write(notebook, path)  # type: ignore[no-untyped-call]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Run each notebook in its own folder and store its outputs, for `workbench test` to "
        "compare. If a cell fails, that file stays as it was."
    )
    parser.add_argument("notebooks", nargs="+", type=Path, metavar="NOTEBOOK")


def refresh_all(paths: Iterable[Path]) -> int:
    """Refresh the notebooks that can be, and give the exit status."""
    status = 0
    for path in paths:
        print(path, flush=True)
        try:
            refresh(path)
        except WorkbenchError as error:
            print(f"workbench: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(prog="python -m workbench.course.refresh")
    add_arguments(arguments)
    sys.exit(refresh_all(arguments.parse_args().notebooks))
