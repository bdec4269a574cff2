"""Writing a chain's records to files, and computing several results in one run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

from workbench.core.errors import UsageError, brief

if TYPE_CHECKING:  # the writers are imported on first use, to keep `import workbench` quick
    from workbench.io.listing import StorageOptions
    from workbench.io.output.destination import Target
    from workbench.io.output.format import Format
    from workbench.plan.nodes import Node

Where: TypeAlias = str | os.PathLike[str]
Keys: TypeAlias = str | Sequence[str] | None


class Output:
    """A write that has not happened yet. Give it to `run_all`, or call `compute()`."""

    format: Format

    def __init__(
        self, node: Node, path: Where, partition_by: Keys, overwrite: bool, options: StorageOptions
    ) -> None:
        from workbench.io.output.destination import Destination, path_text
        from workbench.io.output.partitioning import checked_keys
        from workbench.io.output.upload import Upload
        from workbench.io.remote import checked_options, is_url

        text, options = path_text(path), checked_options(options)
        self.destination: Target = (
            Upload(text, overwrite, options) if is_url(text) else Destination(text, overwrite)
        )
        self.node, self.keys = node, checked_keys(partition_by, node.fields)
        if self.keys and not self.destination.is_folder:
            raise UsageError(
                f"partition_by makes folders, but {self.destination} names one file. "
                "Leave out its ending, or end it with a slash."
            )
        self.fields = node.fields and tuple(name for name in node.fields if name not in self.keys)
        """Those that the files hold, if they are known."""

    def _in_format(self, format: Format, compute: bool) -> Path | Output:
        format.check_ending(self.destination)
        self.format = format
        return self.compute() if compute else self

    def compute(self) -> Path:
        """Write it now, and give the path, which for a URL is its text."""
        path: Path = run_all(self)[0]
        return path

    def __repr__(self) -> str:
        return f"<Output {self.destination}, not yet written>"


class Writing:
    """The `write_` actions of a `Pipe`.

    A path with a file ending gives one file, and any other a folder with a file for each partition.
    `partition_by` sorts the records into folders like `year=2024`. The path may be a URL, which
    `storage_options` helps to reach. The output appears whole or not at all.
    With `compute=False` they give an `Output`.
    """

    node: Node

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
    ) -> Path: ...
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
    ) -> Path | Output:
        r"""Write a line for each record, with a tuple's parts joined by `sep`.

        >>> wb.from_records([("whale", 2), ("sea", 1)]).write_text("counts.txt").read_text()
        'whale\t2\nsea\t1\n'

        Holds one batch of records at a time.
        """
        from workbench.io.output.text import Text

        output = Output(self.node, path, partition_by, overwrite, storage_options)
        return output._in_format(Text(output.destination.compression, sep), compute)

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
    ) -> Path: ...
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
    ) -> Path | Output:
        r"""Write CSV with a column for every field of any record; tab-separated for `.tsv`.

        >>> wb.from_records([{"a": 1}, {"b": "x,y"}]).write_csv("rows.csv").read_text()
        'a,b\n1,\n,"x,y"\n'

        Holds one batch of records at a time.
        """
        from workbench.io.output.csv import Csv

        output = Output(self.node, path, partition_by, overwrite, storage_options)
        if delimiter is None:
            delimiter = "\t" if output.destination.ending == ".tsv" else ","
        format = Csv(output.destination.compression, delimiter, output.fields)
        return output._in_format(format, compute)

    @overload
    def write_json(
        self,
        path: Where,
        *,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[True] = ...,
    ) -> Path: ...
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
    ) -> Path | Output:
        r"""Write JSON Lines, or one JSON array where the path ends in `.json`.

        >>> wb.from_records([{"a": 1}, {"a": None}]).write_json("rows.jsonl").read_text()
        '{"a":1}\n{"a":null}\n'

        Holds one batch of records at a time.
        """
        from workbench.io.output.json import Json

        output = Output(self.node, path, partition_by, overwrite, storage_options)
        format = Json(output.destination.compression, array=output.destination.ending == ".json")
        return output._in_format(format, compute)

    @overload
    def write_parquet(
        self,
        path: Where,
        *,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[True] = ...,
    ) -> Path: ...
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
    ) -> Path | Output:
        """Write Parquet, with one schema that fits every record.

        >>> path = wb.from_records([{"a": 1}, {"a": 2.5}]).write_parquet("rows.parquet")
        >>> wb.read_parquet(path).collect()
        [{'a': 1.0}, {'a': 2.5}]

        Holds one row group, about 32 MB, at a time.
        """
        from workbench.io.output.parquet import Parquet

        output = Output(self.node, path, partition_by, overwrite, storage_options)
        format = Parquet(output.fields, one_file=not output.destination.is_folder)
        return output._in_format(format, compute)

    @overload
    def write_excel(
        self,
        path: Where,
        *,
        partition_by: Keys = ...,
        overwrite: bool = ...,
        storage_options: StorageOptions = ...,
        compute: Literal[True] = ...,
    ) -> Path: ...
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
    ) -> Path | Output:
        """Write an xlsx workbook, in which text is never a formula.

        >>> wb.read_excel(wb.from_records([{"a": "=1+1"}]).write_excel("rows.xlsx")).collect()
        [{'a': '=1+1'}]

        Holds one batch of records at a time.
        """
        from workbench.io.output.excel import Excel

        output = Output(self.node, path, partition_by, overwrite, storage_options)
        return output._in_format(Excel(output.fields), compute)


def run_all(*wanted: Writing | Output) -> list[Any]:
    """Compute several chains and outputs in one run, with the steps that they share run once.

    Gives a list of records for each chain, and the path for each output.

    >>> squares = wb.from_records([1, 2, 3]).map("_ * _")
    >>> wb.run_all(squares.filter("_ > 1"), squares.reduce("a + b"))
    [[4, 9], [14]]

    Holds the records of the chains, but not those of the outputs.
    """
    from workbench.display.progress import watched
    from workbench.engine import execute
    from workbench.engine.backends.janitor import JANITOR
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
    nodes = [one.node for one in wanted]
    outputs = [one for one in dict.fromkeys(wanted) if isinstance(one, Output)]
    check_apart([output.destination for output in outputs])
    for output in outputs:
        output.destination.check(nodes)

    with ExitStack() as cleanup:
        stagings = {
            one: cleanup.enter_context(staged(one.destination, one.format, one.keys))
            for one in outputs
        }
        for staging in stagings.values():  # to be removed even if the kernel is killed
            JANITOR.watch(str(staging.folder))
            cleanup.callback(JANITOR.clear, str(staging.folder))

        def body(job: Any) -> list[Any]:
            for node in dict.fromkeys(nodes):
                if nodes.count(node) > 1:
                    job.keep(node)
            for output, staging in stagings.items():
                staging.partitions = job.consume(output.node, staging.drafter)
            return [
                one.destination.given if isinstance(one, Output) else job.result(one.node).rows()
                for one in wanted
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
