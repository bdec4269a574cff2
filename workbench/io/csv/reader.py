"""The worker's side of reading CSV: records to columns."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from workbench.batch import Batch, Columns, Indices, Values
from workbench.batch.arrow import masked, strings, unpack
from workbench.io import encodings, lines
from workbench.io.csv import footer, records
from workbench.io.csv.dialect import UNCLOSED, Dialect, QuoteError, copies
from workbench.io.csv.layout import Layout
from workbench.io.csv.records import Records
from workbench.io.lines import Piece
from workbench.io.source import Fields
from workbench.io.tables.convert import complaint, convert, unfit_values
from workbench.io.tables.notes import Note
from workbench.io.tables.schema import Missing, Rule
from workbench.plan.source import Chunk, Misfit, Reject

Faults = dict[int, ValueError | Note]
"""Why some rows of a block are no records."""


class OtherTypes(NamedTuple):
    """The correction that columns hold these values."""

    dialect: Dialect
    values: Mapping[str, Sequence[str]]
    fields: Fields
    """The columns that the run reads."""


class LongCells(NamedTuple):
    """The correction that a cut fell inside a quoted cell."""


class Footer(NamedTuple):
    """The correction that files must be read to their ends, where totals or notes may stand."""


def _start_again(correction: OtherTypes) -> None:
    raise Misfit(correction)


@dataclass(frozen=True)
class CsvReader:
    names: tuple[str, ...]
    rules: Mapping[Dialect, Mapping[str, Rule]]
    missing: Missing
    exact_cuts: bool
    surprised: Callable[[OtherTypes], None] = _start_again

    def __call__(
        self, part: tuple[Piece, Layout], fields: Fields, reject: Reject
    ) -> Iterator[Chunk]:
        return _Pass(self, *part, fields, reject).chunks()


class _Pass:
    """One reading of one piece."""

    def __init__(
        self, reader: CsvReader, piece: Piece, layout: Layout, fields: Fields, reject: Reject
    ) -> None:
        self.layout, self.dialect, self.missing = layout, layout.dialect, reader.missing
        self.cut, self.reject = piece, reject
        self.piece = records.aligned(piece, layout, reader.exact_cuts)
        self.exact, self.surprised = reader.exact_cuts, reader.surprised
        self.rules = reader.rules[self.dialect]
        self.wanted = dict.fromkeys(n for n in reader.names if fields is None or n in fields)
        self.parsed = {
            name: str(index)
            for index, name in enumerate(layout.names)
            if name in self.wanted or (name in self.rules and self.rules[name].strict)
        }

    def chunks(self) -> Iterator[Chunk]:
        if not self.layout.names:
            return
        skip = 0 if self.piece.start else self.layout.lines
        for block in records.records(lines.blocks(self.piece), self.layout, skip):
            if len(block.ends):
                if self.layout.end_unseen and footer.may_end(block.data, self.layout):
                    raise Misfit(Footer())
                yield from self._block(block)
                continue
            if self.piece.stop is not None and not self.exact:
                raise Misfit(LongCells())
            self._reject(block, 0, QuoteError(UNCLOSED))

    def _block(self, block: Records) -> Iterator[Chunk]:
        skipped = dict(self.layout.skipped)
        faults: Faults = {i: skipped[row] for i, row in copies(*block[:2], skipped).items()}
        blanks = sorted([*self.dialect.blanks(block.data, block.ends), *faults])
        kept = np.arange(len(block.ends))
        cells = None
        if block.regular:
            kept = np.delete(kept, blanks) if blanks else kept
            cells = self._as_written(_without(block, blanks), len(kept))
        if cells is None:
            data, kept = self._repaired(block, set(blanks), faults)
            cells = self._parse(data, len(self.layout.names), ()) if len(kept) else {}
        batch = self._typed(cells, kept, faults) if len(kept) else Values([])
        if not faults and len(kept) == len(block.ends):
            yield Chunk(batch, block.origin)
            return
        offsets = kept if block.origin.offsets is None else np.asarray(block.origin.offsets)[kept]
        if faults:
            good = ~np.isin(kept, list(faults))
            batch, kept, offsets = batch.keep(good), kept[good], offsets[good]
        # A preview that stops before the first fault never meets it.
        before = int(np.searchsorted(kept, min(faults))) if faults else 0
        if before:
            yield Chunk(batch.slice(0, before), block.origin.at(offsets[:before]))
        for index in sorted(faults):
            self._reject(block, index, faults[index])
        if before < len(kept):
            yield Chunk(batch.slice(before, len(kept)), block.origin.at(offsets[before:]))

    def _as_written(self, data: bytes, count: int) -> dict[str, Any] | None:
        """The cells, if all `count` records have the usual number of them."""
        width = len(self.layout.names)
        spares = [str(width + index) for index in range(self.layout.spare)]
        try:
            cells = self._parse(self.dialect.simplified(data), width + len(spares), spares)
        except ValueError:  # as Arrow's errors are
            return None
        return cells if all(cells[spare].null_count == count for spare in spares) else None

    def _repaired(self, block: Records, blanks: set[int], faults: Faults) -> tuple[bytes, Indices]:
        kept, repaired, start = [], [], 0
        width, repair = len(self.layout.names), self.dialect.repaired
        for index, stop in enumerate(block.ends.tolist()):
            record, start = block.data[start:stop].rstrip(b"\r\n"), stop
            if index in blanks:
                continue
            try:
                if not block.regular and not encodings.is_utf8(record):
                    raise lines.undecodable(self.piece)
                repaired.append(repair(record, width))
            except ValueError as error:
                faults[index] = error
            else:
                kept.append(index)
        return b"\n".join([*repaired, b""]), np.array(kept, np.intp)

    def _parse(self, data: bytes, width: int, also: Sequence[str]) -> dict[str, Any]:
        included = [*self.parsed.values(), *also] or ["0"]
        nulls = ["", *self.missing.texts]
        if data.startswith(BOM_UTF8):  # Arrow would drop it here, though not in the next record
            data = BOM_UTF8 + data
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=[str(index) for index in range(width)],
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.single.delimiter,
                quote_char=self.dialect.quote if self.dialect.has_quotes(data) else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(included, pa.string()),
                null_values=nulls,
                strings_can_be_null=True,
                include_columns=included,
            ),
        )
        cells = {key: column.chunk(0) for key, column in zip(included, table.columns, strict=True)}
        if self.dialect.padded:
            for key, column in cells.items():
                trimmed = pc.ascii_trim_whitespace(column)
                cells[key] = masked(trimmed, unpack(pc.is_in(trimmed, strings(nulls))))
        return cells

    def _typed(self, cells: Mapping[str, Any], kept: Indices, faults: Faults) -> Batch:
        columns: dict[str, Batch] = {}
        surprises: dict[str, list[str]] = {}
        for name, key in self.parsed.items():
            rule, column = self.rules[name], cells[key]
            columns[name], unfit = convert(column, rule.reading, self.missing)
            if rule.strict and unfit is not None:
                for place in np.flatnonzero(unfit).tolist():
                    error = complaint(name, column[place].as_py(), rule.reading)
                    faults.setdefault(int(kept[place]), error)
            for reading in rule.assumed:
                if reading != rule.reading:
                    unfit = convert(column, reading, self.missing).unfit
                if unfit is not None:
                    surprises.setdefault(name, []).extend(unfit_values(column, unfit))
        if surprises:
            self._check_start()
            self.surprised(OtherTypes(self.dialect, surprises, frozenset(self.wanted)))
        for name in self.wanted.keys() - columns.keys():
            columns[name] = Values([None] * len(kept))
        return Columns({name: columns[name] for name in self.wanted}, len(kept))

    def _reject(self, block: Records, index: int, why: ValueError | Note) -> None:
        if not (isinstance(why, Note) and why.proved):
            self._check_start()
        start = block.ends[index - 1] if index else 0
        record = block.data[start : block.ends[index]] if len(block.ends) else block.data
        text, where = record.rstrip(b"\r\n").decode(errors="replace"), block.origin.locate(index)
        self.reject(text, why.left_out(text, where) if isinstance(why, Note) else why, where)

    def _check_start(self) -> None:
        """Before the data is blamed, make sure that this piece did not begin inside a cell."""
        file, position = self.cut.file, self.cut.start
        if position and records.exact_start(file, self.layout, position) != self.piece.start:
            raise Misfit(LongCells())


def _without(block: Records, dropped: Sequence[int]) -> bytes:
    if not dropped:
        return block.data
    starts = [0, *block.ends[dropped].tolist()]
    stops = [*(block.ends[index - 1] if index else 0 for index in dropped), len(block.data)]
    return b"".join(block.data[start:stop] for start, stop in zip(starts, stops, strict=True))
