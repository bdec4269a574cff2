"""The kernel's side of reading CSV: what is decided about today's files."""

from __future__ import annotations

import os
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest
from typing import Any

from workbench.batch import Columns
from workbench.batch.arrow import as_arrow
from workbench.core.errors import ReadError
from workbench.expr.types import FieldType
from workbench.io import encodings
from workbench.io.csv import footer
from workbench.io.csv.dialect import Dialect
from workbench.io.csv.layout import DELIMITERS, Head, Layout, head_lines, sniff
from workbench.io.csv.reader import CsvReader, Footer, LongCells, OtherTypes
from workbench.io.files import File, Paths
from workbench.io.lines import OtherEncoding, Piece
from workbench.io.source import Fields, Parts, TextSource, listing, may_be_cut
from workbench.io.tables import header, notes
from workbench.io.tables.field_types import FieldTypes
from workbench.io.tables.header import Naming
from workbench.io.tables.notes import Notes
from workbench.io.tables.readings import TEXT
from workbench.io.tables.schema import Missing, Rule, Schema, Typing, decimal_mark
from workbench.plan.source import Misfit, Split

_USUAL_MARKS = {",": ".", ";": ","}
_FILES_SAMPLED = 10
_REVISIONS_BEFORE_SURVEY = 2


@dataclass
class _Decided:
    files: tuple[File, ...]
    layouts: dict[File, Layout]
    names: tuple[str, ...]
    schema: Schema
    notes: list[tuple[str, str]]
    exact_cuts: bool = False
    revisions: int = 0

    def rules(self, fields: Fields) -> dict[Dialect, dict[str, Rule]]:
        """A declared type can reject a record, so it is checked whether or not it is wanted."""
        declared = self.schema.typing.declared
        names = [n for n in self.names if fields is None or n in fields or declared(n)]
        dialects = {layout.dialect for layout in self.layouts.values()}
        return {d: {name: self.schema.rule(d, name) for name in names} for d in dialects}

    def see(self, correction: OtherTypes) -> bool:
        """Whether the correction was news."""
        news = [self.schema.see(correction.dialect, *seen) for seen in correction.values.items()]
        return any(news)


class CsvFiles(TextSource):
    def __init__(
        self,
        path: Paths,
        encoding: str | None,
        delimiter: str | None,
        quote: str | None,
        naming: Naming,
        typing: Typing,
    ) -> None:
        self.delimiter, self.quote, self.naming, self.typing = delimiter, quote, naming, typing
        self._last: _Decided | None = None
        self._reads_to_end = False
        super().__init__(path, encoding)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """What was decided is a cache, which another release may have shaped otherwise."""
        self.__dict__.update(state, _last=None)

    def check(self) -> None:
        self._decided()

    def _decided(self) -> _Decided:
        files, last = self.files(), self._last
        if last is None or last.files != files:
            last = self._last = self._decide(files)
        return last

    def _decide(self, files: tuple[File, ...]) -> _Decided:
        layouts: dict[File, Layout] = {}
        by_header: dict[bytes, Layout] = {}
        heads: list[Head] = []
        sampled = Counter[Dialect]()
        names: dict[str, None] = {}
        left_out: list[str] = []
        for file in files:
            start, whole = head_lines(self.whole(file), 0) if len(files) > 1 else ([], False)
            first = b"".join(start[:1])
            look = partial(self._head, file, first in by_header, tuple(names))
            # Thousands of parts mostly share a header, and one look at it does for all.
            known = by_header.get(first) if len(heads) >= _FILES_SAMPLED else None
            head = Head(known, (), False) if known else look()
            if head.layout.start.is_header and head.layout.lines == 1:
                by_header[first] = head.layout
            head = self._without_footer(file, head, start if whole else None, look)
            layout = layouts[file] = head.layout
            left_out += head.notes
            if known:
                continue
            if names and layout.names and names.keys().isdisjoint(layout.names):
                _require_same_ending(files[0], file)
            if names and layout.start.is_header:
                rows = [row.cells for row in head.rows]
                self.naming.require_alike(layout.names, rows, list(names), file.name)
            sampled[layout.dialect] += 1
            if sampled[layout.dialect] <= _FILES_SAMPLED:
                heads.append(head)
            names.update(dict.fromkeys(layout.names))
        schema = Schema(tuple(names), self.typing)
        samples: dict[Dialect, dict[str, list[str]]] = {}
        for head in heads:
            sample = samples.setdefault(head.layout.dialect, {})
            columns = zip_longest(*(row.cells for row in head.rows), fillvalue="")
            for name, cells in zip(head.layout.names, columns, strict=False):
                sample.setdefault(name, []).extend(cells)
        for dialect, sample in samples.items():
            usual = _USUAL_MARKS.get(dialect.delimiter, "")
            schema.begin(dialect, sample, usual, decimal_mark(sample.values(), usual))
        if len(heads) == len(files) and all(head.whole for head in heads):
            schema.prove(names)
        return _Decided(files, layouts, tuple(names), schema, notes.decision(left_out))

    def _without_footer(
        self, file: File, head: Head, last: list[bytes] | None, look: Callable[[], Head]
    ) -> Head:
        """`last` is the file's lines, if they are at hand."""
        if self.naming.skip_notes is False or len(head.layout.names) < 2:
            return head
        if last is None:
            in_reach = head.whole or self._reads_to_end or footer.is_in_reach(self.whole(file))
            head = head._replace(layout=replace(head.layout, end_unseen=not in_reach))
            last = footer.last_lines(self.whole(file)) if in_reach else []
        skipped = dict(head.layout.skipped)
        suspects = footer.suspects(
            [line for line in last if line.rstrip() not in skipped], head.layout
        )
        if suspects and not head.rows:
            head = look()
        read = None if head.whole else partial(self._read_columns, file, head)
        table = notes.Table(file.name, head.rows, self.naming.skip_notes, read)
        return head.without(table.below(suspects), suspects)

    def _read_columns(
        self, file: File, head: Head, without: Notes, indices: Sequence[int]
    ) -> Iterator[Sequence[Any]]:
        """The text of some columns, in parts."""
        piece, layout = self.whole(file), replace(head.without(without).layout, end_unseen=False)
        if not piece.decided().certain:
            piece = piece._replace(encoding=encodings.from_body(file))
        names = [layout.names[min(index, len(layout.names) - 1)] for index in indices]
        rules = {layout.dialect: dict.fromkeys(names, Rule(TEXT, ()))}
        reader = CsvReader(layout.names, rules, Missing(), exact_cuts=True)
        for batch, _ in reader((piece, layout), frozenset(names), lambda text, error, where: None):
            if isinstance(batch, Columns):
                yield [as_arrow(batch.columns[name]) for name in names]

    def _head(self, file: File, has_header: bool, known: tuple[str, ...]) -> Head:
        """A file's head, with its columns named as in the files before it."""
        naming = replace(self.naming, header=True, skip=0) if has_header else self.naming
        head = sniff(self.whole(file), self.delimiter, self.quote, naming)
        names = head.layout.names
        continues = not head.layout.start.is_header and len(names) == len(known)
        names = known if continues else header.respell(names, known)
        return head._replace(layout=replace(head.layout, names=names))

    def fields(self) -> tuple[str, ...] | None:
        return self._decided().names or None

    def schema(self) -> Mapping[str, FieldType] | None:
        return FieldTypes(self, self._decided().schema) or None

    def was_read(self, fields: Fields) -> None:
        if (decided := self._last) and decided.files == self._planned:
            decided.schema.prove(decided.names if fields is None else fields)

    def can_cut(self, piece: Piece, offset: int) -> bool:
        layout = self._last.layouts.get(piece.file) if self._last else None
        return layout is not None and offset > layout.size

    def splits(self, count: int, fields: Fields) -> Sequence[Split]:
        decided = self._decided()
        rules = decided.rules(fields)
        reader = CsvReader(decided.names, rules, self.typing.missing, decided.exact_cuts)
        return [
            Parts(reader, [(piece, decided.layouts[piece.file]) for piece in run])
            for run in self.pieces(decided.files, count)
        ]

    def settled(self) -> bool:
        decided = self._decided()
        cuts_hold = decided.exact_cuts or not any(map(may_be_cut, decided.files))
        ends_seen = not any(layout.end_unseen for layout in decided.layouts.values())
        return cuts_hold and ends_seen and decided.schema.settled() and super().settled()

    def learn(self, correction: Any) -> None:
        super().learn(correction)
        decided = self._decided()
        if isinstance(correction, LongCells):
            decided.exact_cuts = True
        elif isinstance(correction, Footer):
            self._reads_to_end, self._last = True, None
        elif isinstance(correction, OtherEncoding):
            if not all(
                row.removeprefix(BOM_UTF8).isascii()
                for row, _ in decided.layouts[correction.file].skipped
            ):
                self._last = None  # the footer's bytes are others now
        elif isinstance(correction, OtherTypes) and decided.see(correction):
            decided.revisions += 1
            if decided.revisions > _REVISIONS_BEFORE_SURVEY:
                self._survey(decided, correction.fields)
                super().learn(correction)  # the survey may have outlasted the view that it kept

    def _survey(self, decided: _Decided, fields: Fields) -> None:
        """Look ahead, further each time, so that a hundred sparse columns cost few restarts."""

        def see(correction: OtherTypes) -> None:
            decided.see(correction)
            rules[correction.dialect].update(decided.rules(fields)[correction.dialect])

        rules = decided.rules(fields)
        reader = CsvReader(decided.names, rules, self.typing.missing, True, see)
        wholes = [(self.whole(file), decided.layouts[file]) for file in decided.files]
        chunks = Parts(reader, wholes).read(fields, lambda text, error, where: None)
        with suppress(Misfit, ReadError):  # the run will meet these itself
            deque(islice(chunks, 4**decided.revisions), maxlen=0)

    def decisions(self) -> Sequence[tuple[str, str]]:
        decided = self._decided()
        layouts = [layout for layout in dict.fromkeys(decided.layouts.values()) if layout.names]
        if not layouts:
            return super().decisions()
        delimiters = (layout.dialect.delimiter for layout in layouts)
        return [
            *super().decisions(),
            ("delimiter", listing(DELIMITERS.get(d, repr(d)) for d in delimiters)),
            ("header", listing(header.describe(each.start, each.titles) for each in layouts)),
            *decided.schema.decisions(),
            *decided.notes,
        ]


def _require_same_ending(first: File, other: File) -> None:
    """For files that share no column: one of them may be the notes that came with the tables."""
    if first.ending != other.ending:
        folder = os.path.dirname(other.name)
        raise ReadError(
            f"{first.name} and {other.name} have no column in common. "
            f"Choose the tables with a pattern like {os.path.join(folder, '*.csv')}."
        )
