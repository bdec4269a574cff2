"""A JSON document read value by value, so that an array in it may be larger than memory."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Generator, Iterator
from typing import Any

import msgspec
import numpy as np

from workbench.batch import Batch, Values
from workbench.core.errors import ReadError, brief
from workbench.core.json_values import FAILURES
from workbench.io import lines
from workbench.io.lines import Block, Lines, Piece
from workbench.plan.source import Chunk

MAX_DEPTH = 200

BLOCK = 1 << 20
TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
NOT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^][{}"]++')
_SPACE = re.compile(r"[ \t\r\n]*")
_ARRAYS_NAMED = 20
_SHORTEST_RUN = 2048
_GAP = re.compile(r'([ \t\r\n]*,[ \t\r\n]*)(?:\{\s*"[^"]{0,40}|\[)?')
_UNPARSED = msgspec.json.Decoder(list[msgspec.Raw])
_ONE_A_LINE = bytes.maketrans(b"\r\n\0", b"  \n")


def too_deep(text: bytes) -> bool:
    if len(text) <= MAX_DEPTH or text.count(b"[") + text.count(b"{") <= MAX_DEPTH:
        return False
    brackets = np.frombuffer(NOT_BRACKETS.sub(b"", text), np.uint8)
    return bool(np.cumsum(np.where(brackets & 2, 1, -1)).max(initial=0) > MAX_DEPTH)


class Document:
    """Its records are the elements of its outer array, or of the array at the path `at`."""

    def __init__(
        self, piece: Piece, at: str | None, decode: Callable[[Block], Batch | None]
    ) -> None:
        """`decode` gives the records of a block of JSON Lines, or `None` if it has a doubt."""
        self.at, self.decode = at, decode
        self.tried = ""  # the text in which a run of elements was last looked for
        self.piece, self.parts = piece, lines.utf8_parts(piece, BLOCK)
        self.decoder = codecs.getincrementaldecoder("utf-8")()
        self.text, self.position, self.ended = "", 0, False
        self.line, self.counted = 0, 0  # `text[counted]` is on that line
        self.parse = json.JSONDecoder().raw_decode

    def chunks(self) -> Iterator[Chunk]:
        records: list[Any] = []
        offsets: list[int] = []
        origin, text = Lines(self.piece.file, 0, 0), None
        for record in self._records():
            is_run = type(record) is Chunk
            if records and (is_run or self.text is not text):
                yield Chunk(Values(records), origin.at(offsets))
                records, offsets = [], []
            if is_run:
                yield record
                continue
            text = self.text
            records.append(record)
            offsets.append(self.line)
        if records:
            yield Chunk(Values(records), origin.at(offsets))

    def _records(self) -> Iterator[Any]:
        """Single records, and chunks of those that could be decoded at once."""
        while mark := self._peek():
            if self.at is None:
                yield from self._elements() if mark == "[" else [self._value()]
                continue
            for _ in self._parts() if mark == "[" else range(1):
                arrays: dict[str, None] = {}
                if not (yield from self._inside("", arrays)):
                    choices = f"its arrays are {brief(list(arrays))[1:-1]}"
                    problem = f"the document has no array at {self.at!r}"
                    raise self._error(f"{problem}; {choices}" if arrays else problem, self.position)

    def _elements(self) -> Iterator[Any]:
        for _ in self._parts():
            yield self._run() or self._value()

    def _run(self) -> Chunk | None:
        """Most of the elements in the text at hand, if they are evenly laid out and all valid."""
        if self.tried is self.text or len(self.text) - self.position < _SHORTEST_RUN:
            return None
        self.tried = self.text
        try:
            gap = _GAP.match(self.text, self.parse(self.text, self.position)[1])
            # Where the last element seems to start. Only a true start leaves valid JSON before it.
            stop = self.text.rfind(gap[0], self.position) if gap else self.position
            data = self.text[self.position : stop].encode()
            elements = _UNPARSED.decode(b"[" + data + b"]")
        except FAILURES:
            return None
        if not gap or not elements or gap[1].encode().join(elements) != data:
            return None
        sizes = np.fromiter(map(len, elements), np.intp, len(elements))
        starts = np.cumsum(sizes + len(gap[1])) - sizes - len(gap[1])
        breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        self._count_to(self.position)
        origin = Lines(self.piece.file, 0, self.line, np.searchsorted(breaks, starts))
        as_lines = b"\0".join([*elements, b""]).translate(_ONE_A_LINE)
        batch = self.decode(Block(as_lines, np.cumsum(sizes + 1), origin, sound=True))
        if batch is None:
            return None
        self.position = stop
        return Chunk(batch, origin)

    def _inside(self, prefix: str, arrays: dict[str, None]) -> Generator[Any, None, bool]:
        """The elements of the array at `at`, and whether it was found. Notes the other arrays."""
        if self._peek() != "{":
            self._skip()
            return False
        found = False
        for _ in self._parts():
            path = prefix + self._key()
            mark = self._peek()
            if path == self.at and mark in ("[", "n"):  # null is an array with nothing in it
                if found:
                    raise self._error(f"the document has two arrays at {path!r}", self.position)
                found = True
                if mark == "n":
                    self._value()
                else:
                    yield from self._elements()
            elif mark == "{" and f"{self.at}".startswith(f"{path}."):
                found |= yield from self._inside(f"{path}.", arrays)
            else:
                self._skip(path, arrays)
        return found

    def _skip(self, path: str = "", arrays: dict[str, None] | None = None, depth: int = 3) -> None:
        """Pass over a value. Its first levels go part by part, as it may be too large to hold."""
        mark = self._peek()
        if mark == "[" and arrays is not None and len(arrays) < _ARRAYS_NAMED:
            arrays[path] = None
        if mark not in ("[", "{") or not depth:
            self._value()
            return
        for _ in self._parts():
            if mark == "[":
                self._value()
            else:
                self._skip(f"{path}.{self._key()}", arrays, depth - 1)

    def _parts(self) -> Iterator[None]:
        """Stops at the start of each part of the array or object here, for the caller to read."""
        closing, kind = ("]", "array") if self._peek() == "[" else ("}", "object")
        self.position += 1
        while self._peek() != closing:
            yield
            mark = self._peek()
            if mark == ",":
                self.position += 1
            elif mark != closing:
                problem = f"Expecting ',' or '{closing}'" if mark else f"the {kind} is never closed"
                raise self._error(f"it is not valid JSON: {problem}", self.position)
        self.position += 1

    def _key(self) -> str:
        key = self._value()
        if not isinstance(key, str) or self._peek() != ":":
            raise self._error("it is not valid JSON: Expecting a name and ':'", self.position)
        self.position += 1
        return key

    def _peek(self) -> str:
        """The next character that is not a space; nothing at the end."""
        while True:
            self.position = _SPACE.match(self.text, self.position).end()  # type: ignore[union-attr]
            if self.position < len(self.text) or self.ended:
                return self.text[self.position : self.position + 1]
            self._refill()

    def _value(self) -> Any:
        while True:
            start = self.position
            try:
                value, stop = self.parse(self.text, start)
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self.text) - 16 or error.msg.startswith("Unterminated")
                if self.ended or not cut_short:
                    raise self._error(f"it is not valid JSON: {error.msg}", error.pos) from None
            except RecursionError:
                raise self._error(TOO_DEEP, start) from None
            except ValueError as error:
                raise self._error(str(error), start) from None
            else:
                if self.ended or stop < len(self.text) - 2:  # else a number may go on
                    if stop - start > MAX_DEPTH and too_deep(self.text[start:stop].encode()):
                        raise self._error(TOO_DEEP, start)
                    self._count_to(start)
                    self.position = stop
                    return value
            self._refill()

    def _refill(self) -> None:
        """At least double what is left, so that a long value is parsed only a few times."""
        self._count_to(self.position)
        held = [self.text[self.position :]]
        if len(held[0]) > lines.MAX_LINE:
            raise lines.too_long("record", Lines(self.piece.file, 0, self.line))
        while not self.ended and sum(map(len, held)) <= min(2 * len(held[0]), lines.MAX_LINE):
            part = next(self.parts, None)
            self.ended = part is None
            try:
                held.append(self.decoder.decode(part or b"", self.ended))
            except UnicodeDecodeError as error:
                lines.doubt_encoding(self.piece)
                self.line += "".join(held).count("\n") + error.object.count(b"\n", 0, error.start)
                raise self._error(str(lines.undecodable(self.piece)), self.counted) from None
        self.text, self.position, self.counted = "".join(held), 0, 0

    def _count_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.counted, position)
        self.counted = position

    def _error(self, problem: str, position: int) -> ReadError:
        self._count_to(position)
        return ReadError(f"{Lines(self.piece.file, 0, self.line).locate(0)}: {problem}.")
