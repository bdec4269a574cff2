"""Run notebooks and store their outputs: `python -m workbench.course.refresh NOTEBOOK...`."""

from __future__ import annotations

import base64
import io
import sys
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from PIL import Image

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
    notebook = nbformat.read(path, as_version=4)  # type: ignore[no-untyped-call]
    client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
    client.execute(cwd=str(path.parent))
    tidy(notebook)
    nbformat.write(notebook, path)  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, flush=True)
        refresh(Path(name))
