"""A run as one self-contained page."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from workbench.core.errors import UsageError, WorkbenchError
from workbench.display import html
from workbench.display.displayed import Part, embedded
from workbench.io.output.destination import Destination, disk_errors
from workbench.io.output.staging import hidden_folder

if TYPE_CHECKING:
    from workbench.display.run import Run

REPORTED_RECORDS = 100

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Workbench report</title>
<style>
:root{color-scheme:light dark}
body{font:14px system-ui,sans-serif;max-width:900px;margin:32px auto;padding:0 20px}
h1{font-size:22px}h2{font-size:16px;margin:28px 0 8px;border-bottom:1px solid #8885}
@media screen{.wb .wb-scroll{max-height:420px}}
</style></head><body>
"""


def page(run: Run[Any]) -> str:
    return f"{_HEAD}{embedded(_parts(run))}\n</body></html>\n"


def _parts(run: Run[Any]) -> Iterator[Part]:
    yield html.tag("h1", "Workbench report")
    yield html.tag("h2", "Code")
    try:
        yield html.code_block(run.pipe.to_code())
    except WorkbenchError as error:
        yield html.code_block("\n.".join(call.label for call in run.pipe.call.chain()))
        yield html.note(f"These are the steps in short. {error}")
    yield html.tag("h2", "Result")
    yield from run.parts(REPORTED_RECORDS)
    workers = len({task.worker for task in run.measurements.tasks})
    yield html.note(f"The run took {run.seconds:.2f} s. Workers used: {workers}.")
    if any(s.skew.cause for s in run.shuffles) or any(j.skew.cause for j in run.joins):
        yield html.tag("h2", "What would help")
        yield from run.advise().parts()


def save(run: Run[Any], path: str | os.PathLike[str], overwrite: bool) -> None:
    """Write the page whole or not at all."""
    destination = Destination(path, overwrite)
    if destination.ending not in (".html", ".htm") or destination.compression:
        raise UsageError(
            f"A report is a web page, so its name ends in .html, unlike {destination}."
        )
    destination.check([run.pipe.node])
    text, target = page(run), destination.path
    with disk_errors(str(destination)):
        target.parent.mkdir(parents=True, exist_ok=True)
        with hidden_folder(target.parent) as folder:
            draft = folder / target.name
            draft.write_text(text, encoding="utf-8")
            if target.exists():
                draft.chmod(target.stat().st_mode)  # what was private stays private
            draft.replace(target)
