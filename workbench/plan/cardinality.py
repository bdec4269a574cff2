"""A join's `validate=`: which sides may not repeat a key, and the error where one does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from workbench.core.errors import UsageError, brief
from workbench.core.keys import has_missing_part

Cardinality: TypeAlias = Literal["m:1", "1:1", "1:m"]


class RepeatedKeyError(UsageError):
    """`count` records on the `side` of a join have `key`, and `validate=` allows one."""

    def __init__(self, validate: Cardinality | None, left: bool, key: Any, count: int) -> None:
        self.side, self.key, self.count = "left" if left else "right", key, count
        super().__init__(
            f"validate={validate!r} allows one {self.side} record for each key, but {count:,} "
            f"have the key {brief(key)}. Join on more fields, or keep one record for each key "
            "with distinct(...)."
        )


def must_be_unique(validate: Cardinality | None, left: bool) -> bool:
    return validate is not None and validate[0 if left else -1] == "1"


def check_unique(validate: Cardinality | None, keys: Iterable[Any], left: bool) -> None:
    """Check one side's canonical keys. Missing ones may repeat, since they match nothing."""
    for key, count in Counter(keys if must_be_unique(validate, left) else ()).items():
        if count > 1 and not has_missing_part(key):
            raise RepeatedKeyError(validate, left, key, count)
