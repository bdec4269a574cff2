"""What all sources over files share: looking at today's files, and cutting them into splits."""

from __future__ import annotations

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from time import monotonic
from typing import Any, Generic, Protocol, TypeVar

from workbench.core.redaction import redacted
from workbench.io import encodings
from workbench.io.encodings import HEAD, Encoding
from workbench.io.files import File, Paths
from workbench.io.lines import OtherEncoding, Piece
from workbench.io.listing import places
from workbench.plan.listings import listed
from workbench.plan.source import Chunk, Reject, Source, Split

Fields = frozenset[str] | None
P = TypeVar("P")
P_contra = TypeVar("P_contra", contravariant=True)

_FILES_DESCRIBED = 20
_RESTART_SECONDS = 5


class Reader(Protocol[P_contra]):
    def __call__(self, part: P_contra, fields: Fields, reject: Reject, /) -> Iterator[Chunk]: ...


@dataclass(frozen=True)
class Parts(Split, Generic[P]):
    """Some parts of files, and the picklable function that reads one."""

    reader: Reader[P]
    parts: Sequence[P]

    def read(self, fields: Fields, reject: Reject) -> Iterator[Chunk]:
        for part in self.parts:
            yield from self.reader(part, fields, reject)


def pack(
    weights: Sequence[int], count: int, cuttable: Callable[[int, int], bool]
) -> list[list[tuple[int, int, int | None]]]:
    """At most `count` runs of about equal weight, as (item, start, stop); `None` is its end.

    >>> pack([10, 10, 40], 3, lambda item, offset: True)
    [[(0, 0, None), (1, 0, None)], [(2, 0, 20)], [(2, 20, None)]]
    """
    starts = [0, *accumulate(max(weight, 1) for weight in weights)]
    cuts = {(0, 0), (len(weights), 0)}
    for step in range(1, count if weights else 0):
        target = starts[-1] * step // count
        item = bisect_right(starts, target) - 1
        offset = target - starts[item]
        if offset and cuttable(item, offset):
            cuts.add((item, offset))
        else:
            cuts.add((item + (2 * offset > weights[item]), 0))
    return [
        [
            (item, start if item == first else 0, stop if item == last else None)
            for item in range(first, last + bool(stop))
        ]
        for (first, start), (last, stop) in pairwise(sorted(cuts))
    ] or [[]]


def may_be_cut(file: File) -> bool:
    """Small files stay whole: their records are dealt out more evenly than their bytes."""
    return file.plain and file.size > HEAD


def listing(values: Iterable[object]) -> str:
    """The distinct values in the order met, as words."""
    return "; ".join(dict.fromkeys(map(str, values)))


class FileSource(Source):
    gives_folder_fields = False
    """Whether its records have the fields of `key=value` folders without `with_added_fields`."""
    listed: tuple[File, ...] = ()
    """The files as they were last seen."""

    def __init__(self, path: Paths) -> None:
        self.places = places(path)
        self.check()

    def check(self) -> None:
        """A wrong path or option is an error when the chain is built."""
        self.files()

    def files(self) -> tuple[File, ...]:
        self.listed = listed(self.places, self.listed, self._list)
        return self.listed

    def _list(self) -> tuple[File, ...]:
        return tuple(file for place in self.places for file in place.files())

    def size(self) -> int:
        return sum(file.weight for file in self.files())

    def stamp(self) -> Hashable:
        return self.files()

    def paths(self) -> Sequence[str]:
        named = [redacted(place.path) for place in self.places]
        return list(dict.fromkeys([*named, *(file.path for file in self.files())]))

    def read_whole(self, reject: Reject) -> Iterator[Chunk]:
        (whole,) = self.splits(1, None)
        return whole.read(None, reject)


class TextSource(FileSource):
    """Files of text, each in its own encoding."""

    def __init__(self, path: Paths, encoding: str | None) -> None:
        self.encoding = encodings.named(encoding)
        self._learned: dict[File, Encoding] = {}
        self._planned: tuple[File, ...] = ()
        self._restart_by = 0.0
        super().__init__(path)

    def files(self) -> tuple[File, ...]:
        # A run that starts again keeps its view: with a file that grows meanwhile, such as a log,
        # it would otherwise forget each correction and never end.
        if monotonic() >= self._restart_by:
            return super().files()
        self.listed = self._planned
        return self.listed

    @abstractmethod
    def can_cut(self, piece: Piece, offset: int) -> bool:
        """Whether the format lets a worker start reading near `offset`."""

    def whole(self, file: File) -> Piece:
        return Piece(file, encoding=self.encoding or self._learned.get(file))

    def pieces(self, files: Sequence[File], count: int) -> list[list[Piece]]:
        self._planned, self._restart_by = tuple(files), 0.0
        wholes = [self.whole(file) for file in files]

        def cuttable(item: int, offset: int) -> bool:
            piece = wholes[item]
            if not may_be_cut(piece.file):
                return False
            return piece.decided().cuttable and self.can_cut(piece, offset)

        return [
            [wholes[item]._replace(start=start, stop=stop) for item, start, stop in run]
            for run in pack([file.weight for file in files], count, cuttable)
        ]

    def settled(self) -> bool:
        return all(
            (file.size < HEAD and not file.compression and not file.on_web)
            or self.whole(file).decided().certain
            for file in self.files()
        )

    def learn(self, correction: Any) -> None:
        self._restart_by = monotonic() + _RESTART_SECONDS
        if isinstance(correction, OtherEncoding):
            self._learned[correction.file] = encodings.from_body(correction.file)

    def described(self) -> list[Piece]:
        """The files that `decisions` speaks of: the first few, and any that surprised a run."""
        files = self.files()
        late = [file for file in files[_FILES_DESCRIBED:] if file in self._learned]
        return [self.whole(file) for file in (*files[:_FILES_DESCRIBED], *late)]

    def decisions(self) -> Sequence[tuple[str, str]]:
        return [("encoding", listing(piece.decided() for piece in self.described()))]
