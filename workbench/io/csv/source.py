"""The kernel's side of reading CSV: what is decided about today's files."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import Any

from workbench.errors import ReadError
from workbench.io.csv.dialect import Dialect
from workbench.io.csv.layout import DELIMITERS, Head, Layout, head_lines, sniff
from workbench.io.csv.reader import CsvReader, LongCells, OtherTypes
from workbench.io.files import File, Paths
from workbench.io.lines import Piece
from workbench.io.source import Fields, Parts, TextSource, listing, may_be_cut
from workbench.io.tables import header
from workbench.io.tables.header import Naming
from workbench.io.tables.schema import Rule, Schema, Typing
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

    def rules(self) -> dict[Dialect, dict[str, Rule]]:
        dialects = {layout.dialect for layout in self.layouts.values()}
        return {d: {name: self.schema.rule(d, name) for name in self.names} for d in dialects}

    def see(self, lesson: OtherTypes) -> bool:
        """Whether the lesson was news."""
        news = [self.schema.see(lesson.dialect, *seen) for seen in lesson.values.items()]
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
        super().__init__(path, encoding)
        self.delimiter, self.quote, self.naming, self.typing = delimiter, quote, naming, typing
        self._last: _Decided | None = None
        self._decided()  # a wrong option is an error when the chain is built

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
        for file in files:
            first = b"".join(head_lines(self.whole(file), 0)[0][:1]) if len(files) > 1 else b""
            # Thousands of parts mostly share a header, and one look at it does for all.
            if first in by_header and len(heads) >= _FILES_SAMPLED:
                layouts[file] = by_header[first]
                continue
            head = self._head(file, first in by_header, tuple(names))
            layout = layouts[file] = head.layout
            if names and layout.names and names.keys().isdisjoint(layout.names):
                _require_same_ending(files[0], file)
            sampled[layout.dialect] += 1
            if sampled[layout.dialect] <= _FILES_SAMPLED:
                heads.append(head)
            names.update(dict.fromkeys(layout.names))
            if layout.start.is_header and layout.lines == 1:
                by_header[first] = layout
        schema = Schema(tuple(names), self.typing)
        samples: dict[Dialect, dict[str, list[str]]] = {}
        for layout, rows, _ in heads:
            sample = samples.setdefault(layout.dialect, {})
            for name, cells in zip(layout.names, zip_longest(*rows, fillvalue=""), strict=False):
                sample.setdefault(name, []).extend(dict.fromkeys(cells))
        for dialect, sample in samples.items():
            schema.begin(dialect, sample.values(), _USUAL_MARKS.get(dialect.delimiter, ""))
            for name, values in sample.items():
                schema.see(dialect, name, values)
        notes = [note for head in heads if head.whole for note in header.total_note(head.rows)]
        return _Decided(files, layouts, tuple(names), schema, notes[:1])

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

    def can_cut(self, piece: Piece, offset: int) -> bool:
        layout = self._last.layouts.get(piece.file) if self._last else None
        return layout is not None and offset > layout.size

    def splits(self, count: int, fields: Fields) -> Sequence[Split]:
        decided = self._decided()
        reader = CsvReader(decided.names, decided.rules(), self.typing.missing, decided.exact_cuts)
        return [
            Parts(reader, [(piece, decided.layouts[piece.file]) for piece in run])
            for run in self.pieces(decided.files, count)
        ]

    def settled(self) -> bool:
        decided = self._decided()
        cuts_hold = decided.exact_cuts or not any(map(may_be_cut, decided.files))
        return cuts_hold and decided.schema.settled() and super().settled()

    def learn(self, lesson: Any) -> None:
        super().learn(lesson)
        decided = self._decided()
        if isinstance(lesson, LongCells):
            decided.exact_cuts = True
        elif isinstance(lesson, OtherTypes) and decided.see(lesson):
            decided.revisions += 1
            if decided.revisions > _REVISIONS_BEFORE_SURVEY:
                self._survey(decided, lesson.fields)
                super().learn(lesson)  # the survey may have outlasted the view that it kept

    def _survey(self, decided: _Decided, fields: Fields) -> None:
        """Look ahead, further each time, so that a hundred sparse columns cost few restarts."""

        def see(lesson: OtherTypes) -> None:
            decided.see(lesson)
            rules[lesson.dialect].update(decided.rules()[lesson.dialect])

        rules = decided.rules()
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
        raise ReadError(
            f"{first.name} and {other.name} have no column in common. "
            "Choose the tables with a pattern like *.csv."
        )
