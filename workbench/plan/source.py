"""What the engine and the single-machine oracle need from a source."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from workbench.batch import Batch
from workbench.core.errors import Location
from workbench.expr.types import UNKNOWN, Schema


class Origin(Protocol):
    """Finds where a batch's records were read. Small and picklable; asked only after a failure."""

    def locate(self, index: int) -> Location | None: ...


class Chunk(NamedTuple):
    batch: Batch
    origin: Origin | None = None


Reject: TypeAlias = Callable[[Any, Exception, Location], None]
"""Takes the text of a record that cannot be parsed, why, and where. It raises or sets it aside."""


class LeftOut(Exception):
    """Passed to `Reject` for a row that is proved to be no record. A run counts it, and goes on.

    Its text says what the row is: "a repeated header".
    """


class Condition(NamedTuple):
    """A test of one field against constants. A missing value never passes."""

    field: str
    test: Literal["<", "<=", ">", ">=", "in"]
    value: Any
    """For "in", a tuple."""


class Misfit(Exception):
    """A split met data that contradicts what its source decided from the head.

    The run passes `correction`, which must pickle, to `Source.learn` and starts again.
    """

    def __init__(self, correction: Any) -> None:
        super().__init__(correction)
        self.correction = correction


class Split(ABC):
    """One contiguous part of a source. It is pickled and read on a worker."""

    @abstractmethod
    def read(self, fields: frozenset[str] | None, reject: Reject) -> Iterator[Chunk]:
        """The records in order, in batches that start small and grow to a few MB of input.

        With `fields`, a dict record may come without its other fields. Nothing else may change:
        not the records that are there or rejected, and not the named fields that each one has.
        """


class Source(ABC):
    """A sequence of records. Every method answers for the input as it is now."""

    @abstractmethod
    def fields(self) -> tuple[str, ...] | None:
        """Every field that any record has, if the records are dicts and that is cheap to know."""

    def schema(self) -> Schema:
        """`fields`, each with what is known of its type without reading the whole input."""
        fields = self.fields()
        return None if fields is None else dict.fromkeys(fields, UNKNOWN)

    def where(self, conditions: Sequence[Condition]) -> Source:
        """This source, free to skip the parts in which no record can pass every condition."""
        return self

    def in_bulk(self, size: int) -> Source:
        """This source, free to give batches of `size` bytes, since they will stay in arrays."""
        return self

    @abstractmethod
    def size(self) -> int:
        """About how many bytes the records would take as uncompressed text."""

    @abstractmethod
    def splits(self, count: int, fields: frozenset[str] | None) -> Sequence[Split]:
        """The whole input, in order, as `count` splits, which will be read for `fields`.

        A source that cannot be cut so finely gives fewer, at least one, and the engine deals
        their records out. Empty splits are allowed.
        """

    def deferring(self, count: int, fields: frozenset[str]) -> Sequence[Split] | None:
        """Splits that, read for `fields`, give whole records as `Deferred`, if that saves work."""
        return None

    @abstractmethod
    def read_whole(self, reject: Reject) -> Iterator[Chunk]:
        """Private copies of all the records, found without cutting the input. For the oracle."""

    def default_partitions(self) -> int:
        """Depends on the input alone: 4 up to 64 MB, 16 at 256 MB, then one for each 32 MB."""
        size = self.size()
        return max(4, min(16, -(-size // (16 << 20))), -(-size // (32 << 20)))

    def most_splits(self) -> float:
        """How many splits it can give, if that is known to be few."""
        return math.inf

    def stamp(self) -> Hashable:
        """A value that changes when the input does."""
        return None

    def paths(self) -> Sequence[str]:
        """The files, folders and patterns read, as absolute paths or URLs."""
        return ()

    def settled(self) -> bool:
        """False while reading might still raise `Misfit`."""
        return True

    def was_read(self, fields: frozenset[str] | None) -> None:  # noqa: B027
        """A run has read these fields of every record without a `Misfit`."""

    def learn(self, correction: Any) -> None:
        """Revise the decisions, for as long as the input stays the same, after a `Misfit`."""
        raise NotImplementedError

    def decisions(self) -> Sequence[tuple[str, str]]:
        """How the input is read, as (topic, plain words) for display. No absolute paths."""
        return ()
