"""Scoring students' notebooks, each in a kernel of its own."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty
from tempfile import TemporaryDirectory
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from workbench.api.sources import from_records
from workbench.core.errors import UsageError
from workbench.course.exercises import EXERCISES

MAX_NOTEBOOK_BYTES = 100 * 2**20
_SECONDS_TO_START = 60
_RECORDER = "__import__('importlib').import_module('workbench.course.recording')"


@dataclass
class Marks:
    """What one notebook earned."""

    name: str
    status: str = "ran"
    verdicts: dict[str, str] = field(default_factory=dict)
    """For each exercise of the lessons that the notebook has, the verdict or "not checked"."""

    @property
    def score(self) -> int:
        return list(self.verdicts.values()).count("correct")


class _Stopped(Exception):
    """A notebook could not be read, or run to its end. The text is its status."""


def notebooks_in(folder: Path) -> list[Path]:
    """The notebooks at any depth, without Jupyter's checkpoints and other hidden files."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.")
    found = [
        path
        for path in sorted(folder.rglob("*.[iI][pP][yY][nN][bB]"))
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    ]
    if not found:
        raise UsageError(f"There is no notebook in {folder}.")
    return found


def grade(path: Path, name: str, seed: int, seconds: float) -> Marks:
    """Run a notebook's cells in a scratch folder. Checks that end within the limit count."""
    marks = Marks(name)
    cells: list[str] = []
    with TemporaryDirectory(prefix="workbench-grade-", ignore_cleanup_errors=True) as scratch:
        log, home = Path(scratch, "verdicts.txt"), Path(scratch, "notebook")
        log.touch()
        try:
            cells = _code_cells(path)
            _copy_neighbours(path, home)
            marks.status = _run(cells, home, log, seed, seconds)
        except _Stopped as stopped:
            marks.status = str(stopped)
        except (OSError, RuntimeError) as error:
            marks.status = f"could not be run: {error}"
        verdicts = dict(re.findall(r"(\S+) (.+)\n", log.read_text(encoding="utf-8")))
    mentioned = re.findall(r"""check\(\s*["']?(\d+\.\d+)""", "\n".join(cells))
    lessons = {_lesson(number) for number in [*mentioned, *verdicts]}
    marks.verdicts = {
        number: verdicts.get(number, "not checked")
        for number in EXERCISES
        if _lesson(number) in lessons
    }
    return marks


def _lesson(number: str) -> str:
    return number.partition(".")[0]


def _code_cells(path: Path) -> list[str]:
    if path.stat().st_size > MAX_NOTEBOOK_BYTES:
        raise _Stopped(f"larger than {MAX_NOTEBOOK_BYTES >> 20} MiB")
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise _Stopped("not a notebook") from None


def _copy_neighbours(path: Path, home: Path) -> None:
    """A notebook may import or read the files beside it, and must not change the originals."""
    home.mkdir()
    for neighbour in path.parent.iterdir():
        if neighbour.is_file() and neighbour.suffix.lower() != ".ipynb":
            shutil.copyfile(neighbour, home / neighbour.name)


def _run(cells: list[str], home: Path, log: Path, seed: int, seconds: float) -> str:
    with _kernel(home) as (manager, client):

        def error_of(source: str, deadline: float) -> str | None:
            request = client.execute(source, allow_stdin=False, stop_on_error=False)
            while time.monotonic() < deadline:
                try:
                    reply = client.get_shell_msg(timeout=0.2)
                    # A kernel that was slow to start still owes replies to `wait_for_ready`.
                    if reply["parent_header"].get("msg_id") == request:
                        return reply["content"].get("ename")  # type: ignore[no-any-return]
                except Empty:
                    if not manager.is_alive():
                        raise _Stopped("the kernel died") from None
            raise _Stopped(f"stopped after {seconds:g} seconds")

        start = f"{_RECORDER}.record_checks({str(log)!r}, {seed})"
        if failure := error_of(start, time.monotonic() + _SECONDS_TO_START):
            raise _Stopped(f"the workbench could not be imported: {failure}")
        deadline = time.monotonic() + seconds
        errors = [error for source in cells if (error := error_of(source, deadline))]
        error_of(f"{_RECORDER}.check_the_rest(globals())", deadline)
    if not errors:
        return "ran"
    return f"{len(errors)} of {len(cells)} cells failed, the first with {errors[0][:80]}"


@contextmanager
def _kernel(home: Path) -> Iterator[tuple[KernelManager, Any]]:
    """A kernel of this Python, whichever one the notebook names. Its outputs are dropped."""
    manager = KernelManager(ip="127.0.0.1", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(cwd=str(home), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=_SECONDS_TO_START)
        client.iopub_channel.stop()
        yield manager, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def check_destination(path: Path, overwrite: bool) -> None:
    """Refuse now what would fail only after every notebook has run."""
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise UsageError(f"The table's name must end in .xlsx or .csv, unlike {path}.")
    if path.is_dir() or not path.parent.is_dir():
        raise UsageError(f"{path} must name a file in a folder that exists.")
    if path.exists() and not overwrite:
        raise UsageError(f"{path} exists. Pass --overwrite, or another --output.")


def write_scores(all_marks: Sequence[Marks], seed: int, path: Path) -> None:
    """A row for each notebook, with 1 or 0 for each of its exercises."""
    numbers = [n for n in EXERCISES if any(n in marks.verdicts for marks in all_marks)]
    as_csv = path.suffix.lower() == ".csv"
    rows = [
        {
            "notebook": _never_a_formula(marks.name) if as_csv else marks.name,
            "score": marks.score,
            "out of": len(marks.verdicts),
            **{
                f"exercise {n}": int(marks.verdicts[n] == "correct")
                if n in marks.verdicts
                else None
                for n in numbers
            },
            "status": _never_a_formula(marks.status) if as_csv else marks.status,
            "seed": seed,
        }
        for marks in all_marks
    ]
    table = from_records(rows)
    (table.write_csv if as_csv else table.write_excel)(path, overwrite=True)


def _never_a_formula(text: str) -> str:
    """Put an apostrophe before what could start a formula, also where `;` separates cells.

    >>> _never_a_formula("=1+1;@ann-lee.ipynb")
    "'=1+1;'@ann-lee.ipynb"
    """
    return re.sub(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@])""", r"\1'", text)
