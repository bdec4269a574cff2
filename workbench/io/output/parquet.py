"""Parquet, with one schema for the whole output."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from workbench.batch import Batch
from workbench.batch.table import known_names, require_columns
from workbench.expr.functions import Fields
from workbench.io.output.format import Draft, Format
from workbench.io.output.lines import blocks

ROW_GROUP_BYTES = 32 << 20

# Drafts of a single file are read once more at once, so they are not worth compressing.
_PLAIN = {"compression": "none", "use_dictionary": False, "write_statistics": False}


def _write(tables: Iterable[Any], schema: Any, path: Path, **options: Any) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from workbench.io.output.schema import conformed, refusing

    with refusing(None), pq.ParquetWriter(path, schema, **options) as writer:
        group: list[Any] = []
        size = 0
        for table in tables:
            group.append(conformed(table, schema))
            size += group[-1].nbytes
            if size >= ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))


def _read(drafts: Sequence[Draft]) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    for draft in drafts:
        if not draft.layout.names:
            yield pa.table([pa.nulls(draft.records)], ["-"]).select([])
            continue
        with pq.ParquetFile(draft.path) as file:
            for index in range(file.num_row_groups):
                yield file.read_row_group(index)
        draft.path.unlink()


class Parquet(Format):
    endings = (".parquet", ".parq", ".pq")

    def __init__(self, fields: Fields, one_file: bool) -> None:
        self.known, self.one_file = known_names(fields), one_file

    def draft(self, batches: Iterator[Batch], folder: Path) -> list[Draft]:
        """A new draft begins wherever the schema has to widen."""
        from workbench.io.output.schema import table_of, widest

        schema = widest(self.known, [])

        def widened(table: Any) -> Any:
            nonlocal schema
            schema = widest((), [schema, table.schema])
            return schema

        def counted(tables: Iterable[Any], draft: Draft) -> Iterator[Any]:
            for table in tables:
                draft.records += len(table)
                yield table

        drafts: list[Draft] = []
        for layout, tables in groupby(map(table_of, blocks(batches)), widened):
            draft = Draft(folder / str(len(drafts)), layout)
            _write(counted(tables, draft), layout, draft.path, **(_PLAIN if self.one_file else {}))
            drafts.append(draft)
        return drafts

    def layout(self, drafts: Sequence[Draft]) -> Any:
        from workbench.io.output.schema import widest

        schema = widest(self.known, [draft.layout for draft in drafts])
        require_columns(tuple(schema.names), len(drafts))
        return schema

    def assemble(self, drafts: Sequence[Draft], layout: Any, path: Path) -> None:
        if not self.one_file and len(drafts) == 1 and drafts[0].layout == layout:
            drafts[0].path.rename(path)
        else:
            _write(_read(drafts), layout, path)
