"""Writing a chain's records to files, and computing several results in one run."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, overload

from workbench.api.today import today
from workbench.core.errors import UsageError, brief

if TYPE_CHECKING:  # the writers are imported on first use, to keep `import workbench` quick
    from workbench.expr.functions import Fields
    from workbench.io.listing import StorageOptions
    from workbench.io.output.destination import Target
    from workbench.io.output.format import Format
    from workbench.plan.nodes import Node

Where: TypeAlias = str | os.PathLike[str]
Keys: TypeAlias = str | Sequence[str] | None
MakeFormat: TypeAlias = "Callable[[Fields], Format]"


class _Write(NamedTuple):
    node: Node
    format: Format
    keys: tuple[str, ...]


class Output:
    """A write that has not happened yet. Give it to `run_all`, or call `compute()`."""

    def __init__(
        self, pipe: Writing, destination: Target, partition_by: Keys, format: MakeFormat
    ) -> None:
        self.pipe, self.destination = pipe, destination
        self._partition_by, self._format = partition_by, format
        self._planned()  # a wrong option is an error now

    def _planned(self) -> _Write:
        """For the fields that the chain's files have today."""
        from workbench.io.output.partitioning import checked_keys

        node = today(self.pipe).node
        keys = checked_keys(self._partition_by, node.fields)
        if keys and not self.destination.is_folder:
            raise UsageError(
                f"partition_by makes folders, but {self.destination} names one file. "
                "Leave out its ending, or end it with a slash."
            )
        format = self._format(node.fields and tuple(n for n in node.fields if n not in keys))
        format.check_ending(self.destination)
        return _Write(node, format, keys)

    def compute(self) -> Path | str:
        """Write it now, and give the path, which for a URL is its text."""
        path: Path | str = run_all(self)[0]
        return path

    def __repr__(self) -> str:
        return f"<Output {self.destination}, not yet written>"


def _target(path: Where, overwrite: bool, options: StorageOptions) -> Target:
    from workbench.io.output.destination import Destination, path_text
    from workbench.io.output.upload import Upload
    from workbench.io.remote import checked_options, is_url

    text, options = path_text(path), checked_options(options)
    return Upload(text, overwrite, options) if is_url(text) else Destination(text, overwrite)


class Writing:
    """The `write_` actions of a `Pipe`.

    A path with a file ending gives one file, and any other a folder with a file for each partition.
    `partition_by` sorts the records into folders like `year=2024`. The path may be a URL, which
    `storage_options` helps to reach. The output appears whole or not at all.
    With `compute=False` they give an `Output`.
    """

    node: Node

    def _write(
        self, to: Target, keys: Keys, compute: bool, format: MakeFormat
    ) -> Path | str | Output:
        output = Output(self, to, keys, format)
        return output.compute() if compute else output

    @overload
    def write_text(
        self,
        path: Where,
        *,
        sep: str = ...,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[True] = ...,
    ) -> Path | str: ...
    @overload
    def write_text(
        self,
        path: Where,
        *,
        sep: str = ...,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[False],
    ) -> Output: ...
    def write_text(
        self,
        path: Where,
        *,
        sep: str = "\t",
        partition_by: Keys = None,
        overwrite: bool = False,
        storage_options: StorageOptions = None,
        compute: bool = True,
    ) -> Path | str | Output:
        r"""Write a line for each record, with a tuple's parts joined by `sep`.

        >>> wb.from_records([("whale", 2), ("sea", 1)]).write_text("counts.txt").read_text()
        'whale\t2\nsea\t1\n'

        Holds one batch of records at a time.
        """
        from workbench.io.output.text import Text

        to = _target(path, overwrite, storage_options)
        return self._write(to, partition_by, compute, lambda _: Text(to.compression, sep))

    @overload
    def write_csv(
        self,
        path: Where,
        *,
        delimiter: str | None = ...,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[True] = ...,
    ) -> Path | str: ...
    @overload
    def write_csv(
        self,
        path: Where,
        *,
        delimiter: str | None = ...,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[False],
    ) -> Output: ...
    def write_csv(
        self,
        path: Where,
        *,
        delimiter: str | None = None,
        partition_by: Keys = None,
        overwrite: bool = False,
        storage_options: StorageOptions = None,
        compute: bool = True,
    ) -> Path | str | Output:
        r"""Write CSV with a column for every field of any record; tab-separated for `.tsv`.

        >>> wb.from_records([{"a": 1}, {"b": "x,y"}]).write_csv("rows.csv").read_text()
        'a,b\n1,\n,"x,y"\n'

        Holds one batch of records at a time.
        """
        from workbench.io.output.csv import Csv

        to = _target(path, overwrite, storage_options)
        if delimiter is None:
            delimiter = "\t" if to.ending == ".tsv" else ","
        return self._write(to, partition_by, compute, partial(Csv, to.compression, delimiter))

    @overload
    def write_json(
        self,
        path: Where,
        *,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[True] = ...,
    ) -> Path | str: ...
    @overload
    def write_json(
        self,
        path: Where,
        *,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[False],
    ) -> Output: ...
    def write_json(
        self,
        path: Where,
        *,
        partition_by: Keys = None,
        overwrite: bool = False,
        storage_options: StorageOptions = None,
        compute: bool = True,
    ) -> Path | str | Output:
        r"""Write JSON Lines, or one JSON array where the path ends in `.json`.

        >>> wb.from_records([{"a": 1}, {"a": None}]).write_json("rows.jsonl").read_text()
        '{"a":1}\n{"a":null}\n'

        Holds one batch of records at a time.
        """
        from workbench.io.output.json import Json

        to = _target(path, overwrite, storage_options)
        format = Json(to.compression, array=to.ending == ".json")
        return self._write(to, partition_by, compute, lambda _: format)

    @overload
    def write_parquet(
        self,
        path: Where,
        *,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[True] = ...,
    ) -> Path | str: ...
    @overload
    def write_parquet(
        self,
        path: Where,
        *,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[False],
    ) -> Output: ...
    def write_parquet(
        self,
        path: Where,
        *,
        partition_by: Keys = None,
        overwrite: bool = False,
        storage_options: StorageOptions = None,
        compute: bool = True,
    ) -> Path | str | Output:
        """Write Parquet, with one schema that fits every record.

        >>> path = wb.from_records([{"a": 1}, {"a": 2.5}]).write_parquet("rows.parquet")
        >>> wb.read_parquet(path).collect()
        [{'a': 1.0}, {'a': 2.5}]

        Holds one row group, about 32 MB, at a time.
        """
        from workbench.io.output.parquet import Parquet

        to = _target(path, overwrite, storage_options)
        return self._write(to, partition_by, compute, partial(Parquet, one_file=not to.is_folder))

    @overload
    def write_excel(
        self,
        path: Where,
        *,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[True] = ...,
    ) -> Path | str: ...
    @overload
    def write_excel(
        self,
        path: Where,
        *,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[False],
    ) -> Output: ...
    def write_excel(
        self,
        path: Where,
        *,
        partition_by: Keys = None,
        overwrite: bool = False,
        storage_options: StorageOptions = None,
        compute: bool = True,
    ) -> Path | str | Output:
        """Write an xlsx workbook, in which text is never a formula.

        >>> wb.read_excel(wb.from_records([{"a": "=1+1"}]).write_excel("rows.xlsx")).collect()
        [{'a': '=1+1'}]

        Holds one batch of records at a time.
        """
        from workbench.io.output.excel import Excel

        to = _target(path, overwrite, storage_options)
        return self._write(to, partition_by, compute, Excel)


def run_all(*wanted: Writing | Output) -> list[Any]:
    """Compute several chains and outputs in one run, with the steps that they share run once.

    Gives a list of records for each chain, and the path for each output.

    >>> squares = wb.from_records([1, 2, 3]).map("_ * _")
    >>> wb.run_all(squares.filter("_ > 1"), squares.reduce("a + b"))
    [[4, 9], [14]]

    Holds the records of the chains, but not those of the outputs.
    """
    from workbench.display.progress import watched
    from workbench.engine.backends.janitor import JANITOR
    from workbench.engine.driver.job import execute
    from workbench.io.output.destination import check_apart
    from workbench.io.output.staging import staged

    for one in wanted:
        if not isinstance(one, Writing | Output):
            raise UsageError(
                "run_all takes chains, and outputs such as write_csv(path, compute=False), "
                f"not {brief(one)}."
            )
    if not wanted:
        return []
    outputs = {one: one._planned() for one in wanted if isinstance(one, Output)}
    nodes = [(outputs[one] if isinstance(one, Output) else today(one)).node for one in wanted]
    check_apart([output.destination for output in outputs])
    for output in outputs:
        output.destination.check(nodes)

    with ExitStack() as cleanup:
        stagings = {
            one: cleanup.enter_context(staged(one.destination, write.format, write.keys))
            for one, write in outputs.items()
        }
        for staging in stagings.values():  # to be removed even if the kernel is killed
            JANITOR.watch(str(staging.folder))
            cleanup.callback(JANITOR.clear, str(staging.folder))

        def body(job: Any) -> list[Any]:
            for node in dict.fromkeys(nodes):
                if nodes.count(node) > 1:
                    job.keep(node)
            for output, staging in stagings.items():
                staging.partitions = job.consume(outputs[output].node, staging.drafter)
            return [
                one.destination.given if isinstance(one, Output) else job.result(node).rows()
                for one, node in zip(wanted, nodes, strict=True)
            ]

        with watched() as options:
            answers: list[Any] = execute(nodes, body, options)[0]
        for staging in stagings.values():
            staging.assemble()
        for output in outputs:
            output.destination.check(nodes)  # something may have appeared there during the run
        for staging in stagings.values():
            staging.commit()
    return answers
