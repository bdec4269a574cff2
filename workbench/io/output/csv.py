"""CSV, formatted a column at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from workbench.batch import Batch, Columns, Indices, Values
from workbench.batch.table import columns_of, known_names, require_columns, united
from workbench.core.errors import UsageError, brief
from workbench.core.missing import is_missing
from workbench.expr.functions import Fields
from workbench.io.compression import CODECS, decompressed
from workbench.io.output.format import Draft
from workbench.io.output.json import to_json
from workbench.io.output.lines import Lines, blocks, encoded
from workbench.io.tables import notes, totals
from workbench.io.tables.readings import kind_of

_DELIMITERS = re.compile(r"[,;|\t]")


def cell_text(value: Any) -> str:
    if is_missing(value):
        return ""
    if isinstance(value, Mapping | list | tuple | set | frozenset | np.ndarray):
        return to_json(value)
    if isinstance(value, bytes | bytearray):
        raise TypeError("a cell cannot hold bytes. Decode them, or write Parquet.")
    return str(value)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _encoded_times(column: Batch) -> tuple[Batch, Indices] | None:
    array: Any = getattr(column, "array", None)
    if not str(getattr(array, "type", "")).startswith(("timestamp", "date")):
        return None
    coded = array.dictionary_encode(null_encoding="encode")
    codes = np.array(coded.indices.to_pylist(), np.intp)
    return Values(coded.dictionary.to_pylist()), codes


class Csv(Lines):
    endings = (".csv",)

    def __init__(self, compression: str, delimiter: str, fields: Fields) -> None:
        usable = isinstance(delimiter, str) and len(delimiter) == 1 and delimiter.isascii()
        if not usable or delimiter in '"\r\n':
            raise UsageError(f"delimiter must be one character like ';', not {brief(delimiter)}.")
        super().__init__(compression)
        self.delimiter, self.known = delimiter, known_names(fields)
        self.special = re.compile(f'[{re.escape(delimiter)}"\r\n]')

    def _texts(self, column: Batch) -> list[str]:
        if coded := column.variants() or _encoded_times(column):  # format each distinct value once
            distinct, codes = coded
            formatted = np.array(self._texts(Values(distinct.rows())), object)
            texts: list[str] = formatted[codes].tolist()
            return texts
        texts = column.rows()
        kinds = set(map(type, texts))
        if kinds <= {int, float, bool, str, type(None)} and kinds != {str}:
            texts = ["" if value is None or value != value else str(value) for value in texts]
        elif kinds != {str}:
            texts = list(map(cell_text, texts))
        # Quoted here because the csv module of Python 3.11 leaves a lone carriage return bare.
        special = self.special.search
        if special("".join(texts)):
            return [_quoted(text) if special(text) else text for text in texts]
        return texts

    def _lines(self, names: Sequence[str], batch: Batch) -> bytes:
        columns, empty = columns_of(batch), [""] * len(batch)
        texts = [self._texts(columns[name]) if name in columns else empty for name in names]
        if len(texts) > 1:
            lines = list(map(self.delimiter.join, zip(*texts, strict=True)))
        else:  # with no delimiter in the file, a reader would take any other for one
            lines = [
                f'"{text}"' if _DELIMITERS.search(text) and text[0] != '"' else text
                for text in (texts or [empty])[0]
            ]
        for index in self._like_notes(names, lines, texts):
            if not lines[index].startswith('"'):  # needless quotes say that it is a record
                first, delimiter, rest = lines[index].partition(self.delimiter)
                lines[index] = f'"{first}"{delimiter}{rest}'
        return ("\n".join(lines) + "\n").encode()

    def _like_notes(
        self, names: Sequence[str], lines: list[str], texts: list[list[str]]
    ) -> Iterator[int]:
        """The rows that a reader may skip as empty, a repeated header, units, a total or a note."""
        blank = self.delimiter + " \t\x1a"
        yield from [index for index, line in enumerate(lines) if not line.strip(blank)]
        if len(names) < 2:
            return
        if (header := self.delimiter.join(self._texts(Values(list(names))))) in lines:
            yield from [index for index, line in enumerate(lines) if line == header]
        first, *below = zip(*(map(str.strip, column[:21]) for column in texts), strict=True)
        if notes.under_header(names, first, below):
            yield 0
        if totals.may_have_labels("".join(lines[: notes.ROWS_SAMPLED])):
            rows = zip(*(column[: notes.ROWS_SAMPLED] for column in texts), strict=True)
            yield from [index for index, row in enumerate(rows) if totals.is_labelled(row)]
        if notes.may_be_footer([column[-1].strip() for column in texts]):
            yield len(lines) - 1

    def encode(self, batch: Batch) -> bytes:
        return self._lines(list(columns_of(batch)), batch)

    def header(self, layout: Sequence[str]) -> bytes:
        if not layout:
            return b""
        return encoded(self._header, Values(list(layout)))

    def _header(self, names: Batch) -> bytes:
        # Quotes tell a reader that names like 2024 are not a first record.
        plain = all(kind_of(name.strip()) is str for name in names.rows())
        if not plain or (len(names) == 1 and _DELIMITERS.search(names.row(0))):
            return (self.delimiter.join(map(_quoted, names.rows())) + "\n").encode()
        return (self.delimiter.join(self._texts(names)) + "\n").encode()

    def draft(self, batches: Iterator[Batch], folder: Path) -> list[Draft]:
        """A new draft begins wherever a new field appears."""
        drafts: list[Draft] = []
        names = self.known
        for batch in blocks(batches):
            columns = columns_of(batch)
            names = united([names, columns])
            if not drafts or drafts[-1].layout != names:
                path = folder / str(len(drafts))
                header_bytes = path.write_bytes(self.pack(self.header(names)))
                drafts.append(Draft(path, names, header_bytes=header_bytes))
            draft = drafts[-1]
            data = encoded(partial(self._lines, names), Columns(columns, len(batch)))
            with draft.path.open("ab") as file:
                file.write(self.pack(data))
            draft.records += len(batch)
            draft.largest_block = max(draft.largest_block, len(data))
        return drafts

    def layout(self, drafts: Sequence[Draft]) -> tuple[str, ...]:
        names = united([self.known, *(draft.layout for draft in drafts)])
        return require_columns(names, len(drafts))

    def append(self, draft: Draft, layout: tuple[str, ...], file: IO[bytes]) -> None:
        if draft.layout == layout:
            super().append(draft, layout, file)
            return
        batches = self._reread(draft) if draft.layout else [Columns({}, draft.records)]
        for batch in blocks(batches):
            file.write(self.pack(self._lines(layout, batch)))

    def _reread(self, draft: Draft) -> Iterator[Batch]:
        import pyarrow as pa
        from pyarrow import csv

        from workbench.batch.arrow import from_arrow

        names = draft.layout
        block = draft.largest_block + len(self.header(names)) + (1 << 16)
        with draft.path.open("rb") as file:
            source = decompressed(file, self.compression) if self.compression in CODECS else file
            for table in csv.open_csv(
                source,
                csv.ReadOptions(
                    use_threads=False, block_size=block, column_names=names, skip_rows_after_names=1
                ),
                csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ):
                columns = dict(zip(names, map(from_arrow, table.columns), strict=True))
                yield Columns(columns, len(table))
