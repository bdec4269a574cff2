"""Writing a chain's records to files, and computing several results in one run."""

from __future__ import annotations

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

from workbench.core.errors import UsageError, brief

if TYPE_CHECKING:  # the writers are imported on first use, to keep `import workbench` quick
    from workbench.io.output.destination import Destination
    from workbench.io.output.format import Format
    from workbench.plan.nodes import Node

Where: TypeAlias = str | os.PathLike[str]


def _destination(path: Where, overwrite: bool) -> Destination:
    from workbench.io.output.destination import Destination

    return Destination(path, overwrite)


class Output:
    """A write that has not happened yet. Give it to `run_all`, or call `compute()`."""

    def __init__(self, node: Node, destination: Destination, format: Format) -> None:
        self.node, self.destination, self.format = node, destination, format

    def compute(self) -> Path:
        """Write it now, and give the path."""
        run_all(self)
        return self.destination.given

    def __repr__(self) -> str:
        return f"<Output {self.destination}, not yet written>"


class Writing:
    """The `write_` actions of a `Pipe`.

    A path with a file ending gives one file, and any other a folder with a file for each partition.
    The output appears whole or not at all. With `compute=False` they give an `Output`.
    """

    node: Node

    def _write(self, destination: Destination, format: Format, compute: bool) -> Path | Output:
        format.check_ending(destination)
        output = Output(self.node, destination, format)
        return output.compute() if compute else output

    @overload
    def write_text(
        self, path: Where, *, sep: str = ..., overwrite: bool = ..., compute: Literal[True] = ...
    ) -> Path: ...
    @overload
    def write_text(
        self, path: Where, *, sep: str = ..., overwrite: bool = ..., compute: Literal[False]
    ) -> Output: ...
    def write_text(
        self, path: Where, *, sep: str = "\t", overwrite: bool = False, compute: bool = True
    ) -> Path | Output:
        r"""Write a line for each record, with a tuple's parts joined by `sep`.

        >>> wb.from_records([("whale", 2), ("sea", 1)]).write_text("counts.txt").read_text()
        'whale\t2\nsea\t1\n'

        Holds one batch of records at a time.
        """
        from workbench.io.output.text import Text

        destination = _destination(path, overwrite)
        return self._write(destination, Text(destination.compression, sep), compute)

    @overload
    def write_csv(
        self,
        path: Where,
        *,
        delimiter: str | None = ...,
        overwrite: bool = ...,
        compute: Literal[True] = ...,
    ) -> Path: ...
    @overload
    def write_csv(
        self,
        path: Where,
        *,
        delimiter: str | None = ...,
        overwrite: bool = ...,
        compute: Literal[False],
    ) -> Output: ...
    def write_csv(
        self,
        path: Where,
        *,
        delimiter: str | None = None,
        overwrite: bool = False,
        compute: bool = True,
    ) -> Path | Output:
        r"""Write CSV with a column for every field of any record; tab-separated for `.tsv`.

        >>> wb.from_records([{"a": 1}, {"b": "x,y"}]).write_csv("rows.csv").read_text()
        'a,b\n1,\n,"x,y"\n'

        Holds one batch of records at a time.
        """
        from workbench.io.output.csv import Csv

        destination = _destination(path, overwrite)
        if delimiter is None:
            delimiter = "\t" if destination.ending == ".tsv" else ","
        format = Csv(destination.compression, delimiter, self.node.fields)
        return self._write(destination, format, compute)

    @overload
    def write_json(
        self, path: Where, *, overwrite: bool = ..., compute: Literal[True] = ...
    ) -> Path: ...
    @overload
    def write_json(
        self, path: Where, *, overwrite: bool = ..., compute: Literal[False]
    ) -> Output: ...
    def write_json(
        self, path: Where, *, overwrite: bool = False, compute: bool = True
    ) -> Path | Output:
        r"""Write JSON Lines, or one JSON array where the path ends in `.json`.

        >>> wb.from_records([{"a": 1}, {"a": None}]).write_json("rows.jsonl").read_text()
        '{"a":1}\n{"a":null}\n'

        Holds one batch of records at a time.
        """
        from workbench.io.output.json import Json

        destination = _destination(path, overwrite)
        format = Json(destination.compression, array=destination.ending == ".json")
        return self._write(destination, format, compute)

    @overload
    def write_parquet(
        self, path: Where, *, overwrite: bool = ..., compute: Literal[True] = ...
    ) -> Path: ...
    @overload
    def write_parquet(
        self, path: Where, *, overwrite: bool = ..., compute: Literal[False]
    ) -> Output: ...
    def write_parquet(
        self, path: Where, *, overwrite: bool = False, compute: bool = True
    ) -> Path | Output:
        """Write Parquet, with one schema that fits every record.

        >>> path = wb.from_records([{"a": 1}, {"a": 2.5}]).write_parquet("rows.parquet")
        >>> wb.read_parquet(path).collect()
        [{'a': 1.0}, {'a': 2.5}]

        Holds one row group, about 32 MB, at a time.
        """
        from workbench.io.output.parquet import Parquet

        destination = _destination(path, overwrite)
        format = Parquet(self.node.fields, one_file=not destination.is_folder)
        return self._write(destination, format, compute)

    @overload
    def write_excel(
        self, path: Where, *, overwrite: bool = ..., compute: Literal[True] = ...
    ) -> Path: ...
    @overload
    def write_excel(
        self, path: Where, *, overwrite: bool = ..., compute: Literal[False]
    ) -> Output: ...
    def write_excel(
        self, path: Where, *, overwrite: bool = False, compute: bool = True
    ) -> Path | Output:
        """Write an xlsx workbook, in which text is never a formula.

        >>> wb.read_excel(wb.from_records([{"a": "=1+1"}]).write_excel("rows.xlsx")).collect()
        [{'a': '=1+1'}]

        Holds one batch of records at a time.
        """
        from workbench.io.output.excel import Excel

        return self._write(_destination(path, overwrite), Excel(self.node.fields), compute)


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
    from workbench.io.output.destination import check_apart
    from workbench.io.output.staging import Staging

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
        staged = {o: cleanup.enter_context(Staging(o.destination, o.format)) for o in outputs}

        def body(job: Any) -> list[Any]:
            for node in dict.fromkeys(nodes):
                if nodes.count(node) > 1:
                    job.keep(node)
            for output, staging in staged.items():
                staging.drafts = job.consume(output.node, staging.drafter)
            return [
                one.destination.given if isinstance(one, Output) else job.result(one.node).rows()
                for one in wanted
            ]

        with watched() as options:
            answers: list[Any] = execute(nodes, body, options)[0]
        for staging in staged.values():
            staging.assemble()
        for output in outputs:
            output.destination.check(nodes)  # something may have appeared there during the run
        for staging in staged.values():
            staging.commit()
    return answers
