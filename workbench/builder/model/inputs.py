"""What a chain can start from: files, pasted text, notebook variables and ready chains."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from workbench.api.pipe import Pipe
from workbench.api.readers import reader_for
from workbench.builder.model import catalog
from workbench.builder.model.saving import opened
from workbench.builder.model.steps import Code, Step, Steps, make, parameters_of, steps_of
from workbench.core.errors import UsageError, WorkbenchError
from workbench.core.wording import counted

UPLOADS = "uploads"
"""The folder, beside the notebook, for uploaded and pasted data. A saved chain reads it there."""
MAX_LISTED = 300
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")


class Recipe(NamedTuple):
    title: str
    shows: str
    code: str


GALLERY = (
    Recipe(
        "Word count",
        "The commonest words of Moby Dick: the classic MapReduce job.",
        "wb.datasets.moby_dick().flat_map('words(_)').group_by().count()"
        ".sort_by('value', descending=True)",
    ),
    Recipe(
        "Delay by carrier",
        "Which airline leaves latest? Filter, group and average the flights.",
        "wb.datasets.flights().drop_missing('dep_delay').group_by('carrier')"
        ".aggregate(flights=agg.count(), delay=agg.mean('dep_delay'))"
        ".sort_by('delay', descending=True)",
    ),
    Recipe(
        "Busiest destinations",
        "Count the flights, then join the airports' names.",
        "wb.datasets.flights().group_by('dest').aggregate(flights=agg.count())"
        ".join(wb.datasets.airports(), on='dest', right_on='faa').select('name', 'flights')"
        ".sort_by('flights', descending=True).limit(20)",
    ),
    Recipe(
        "Top three per carrier",
        "Each airline's favourite destinations: a sort within groups.",
        "wb.datasets.flights().group_by('carrier', 'dest').aggregate(flights=agg.count())"
        ".group_by('carrier').sorted_by('flights', descending=True).limit(3)",
    ),
    Recipe(
        "A skewed shuffle",
        "One robot floods a reducer. Run it, then try a remedy under Skew.",
        "wb.datasets.fleet(200_000, skew=1.5).group_by('robot', partitions=8, combine=False)"
        ".aggregate(battery=agg.mean('battery'))",
    ),
    Recipe(
        "A wrong average",
        "Averaging two at a time depends on the split. See why under Compare.",
        "wb.datasets.planes().group_by('engines', value='seats').reduce('(a + b) / 2')",
    ),
)


def from_recipe(recipe: Recipe) -> Steps:
    return opened(f"pipe = {recipe.code}", {})


def from_file(path: str) -> Steps:
    """The reader for the file's ending. Any other file is read as text, and can be changed."""
    return (make(_reader(path) or "wb.read_text", path),)


def read_as(source: Step, name: str) -> Step:
    """The same data through another source, with the options that it takes too."""
    given, (first, *options) = source.arguments, parameters_of(name)
    kept = {option: given[option] for option in options if option in given}
    if (data := given.get(next(iter(source.parameters)))) is not None:
        kept[first] = data
    return Step(name, kept, identity=source.identity)


def with_reader_for_path(source: Step, old: Step) -> Step:
    """A path that is corrected, or names another kind of file, picks its reader again."""
    before, now = (step.arguments.get("path") for step in (old, source))
    if before == now or not isinstance(now, str) or not (reader := _reader(now)):
        return source
    same_kind = isinstance(before, str | os.PathLike) and _reader(before) == reader
    return source if same_kind or reader == source.name else read_as(source, reader)


def _reader(path: Any) -> str | None:
    try:
        return f"wb.{reader_for(path).__name__}"
    except WorkbenchError:
        return None


def from_variable(name: str, variables: Mapping[str, Any]) -> Steps:
    value = variables[name]
    if isinstance(value, Pipe):
        return steps_of(value)
    return (
        make("wb.from_bag" if _is(value, "dask.bag", "Bag") else "wb.from_records", Code(name)),
    )


def _is(value: Any, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def usable(variables: Mapping[str, Any]) -> dict[str, str]:
    """The variables that hold records, each with a few words on it."""
    found = {}
    for name, value in list(variables.items()):
        if name.startswith("_") or name in ("In", "Out"):
            continue
        if isinstance(value, Pipe):
            found[name] = f"chain of {counted(len(value.call.chain()), 'step')}"
        elif _is(value, "dask.bag", "Bag"):
            found[name] = "Dask bag"
        elif isinstance(value, list | tuple | set | range) or any(
            _is(value, "pandas", kind) for kind in ("DataFrame", "Series")
        ):
            found[name] = f"{type(value).__name__} of {counted(len(value), 'record')}"
        elif hasattr(type(value), "__arrow_c_stream__"):
            found[name] = type(value).__name__
    return found


def chains(variables: Mapping[str, Any]) -> list[str]:
    """Code for everything at hand that a join could take."""
    held = [
        name if isinstance(variables[name], Pipe) else f"{step.name}({name})"
        for name in usable(variables)
        for step in from_variable(name, variables)[:1]
    ]
    files = [
        f"wb.read({str(path)!r})"
        for folder in (".", UPLOADS)
        if os.path.isdir(folder)
        for path in listing(folder)
        if path.suffix.lower() in _TABLES
    ]
    return [*held, *files, *(f"{form.name}()" for form in catalog.datasets())]


def listing(folder: str) -> list[Path]:
    """Folders first. Hidden entries are left out."""
    with os.scandir(folder) as entries:
        shown = [e for e in entries if not e.name.startswith((".", "__"))]
    shown.sort(key=lambda entry: (not entry.is_dir(), entry.name.casefold()))
    return [Path(folder, entry.name) for entry in shown[:MAX_LISTED]]


def free_path(wanted: Path) -> Path:
    """`wanted`, or the same with a number if that is taken."""
    stem, dot, ending = wanted.name.partition(".")
    numbered = (wanted.with_name(f"{stem}-{number}{dot}{ending}") for number in count(2))
    return wanted if not wanted.exists() else next(p for p in numbered if not p.exists())


class Upload:
    """A file that arrives in pieces. It takes its name only once it is whole."""

    def __init__(self, name: str) -> None:
        self._name = Path(name).name.lstrip("._") or "upload"
        Path(UPLOADS).mkdir(exist_ok=True)
        self._partial = Path(UPLOADS, f".{os.urandom(6).hex()}.partial")
        self._partial.touch()

    def add(self, piece: bytes) -> None:
        with self._partial.open("ab") as file:
            file.write(piece)

    def finish(self) -> str:
        return str(self._partial.rename(free_path(Path(UPLOADS, self._name))))

    def abandon(self) -> None:
        self._partial.unlink(missing_ok=True)


def from_text(text: str, ending: str) -> Steps:
    if not text.strip():
        raise UsageError("Paste some text first.")
    upload = Upload(f"pasted.{ending}")
    upload.add(text.encode())
    return from_file(upload.finish())
