"""The functions behind `unnest`, `split` and constant fields."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workbench.batch import Batch, Columns, Values
from workbench.batch.compaction import compact
from workbench.batch.gaps import Sparse
from workbench.batch.table import has_fields
from workbench.core.errors import Fix, UsageError, brief
from workbench.core.missing import is_missing
from workbench.core.records import as_dict
from workbench.expr.columnar import Columnar, Evaluate, TypeOf
from workbench.expr.functions import RECORD, Constant, Field, Fields, Function
from workbench.expr.kernels import interleaved
from workbench.expr.kernels.operands import as_columns, is_arrow
from workbench.expr.operations import is_immutable
from workbench.expr.types import UNKNOWN, FieldType


def constant(value: Any) -> Function:
    return Constant(value) if is_immutable(value) else Copied(copy.deepcopy(value))


@dataclass(frozen=True, eq=False)
class Copied(Columnar):
    """A value of its own for every record, so that changing one changes no other."""

    value: Any

    def __call__(self, record: Any) -> Any:
        return copy.deepcopy(self.value)

    def passes_on(self, wanted: frozenset[str] | None) -> frozenset[str]:
        return frozenset()

    def type_at(self, path: tuple[Any, ...], type_of: TypeOf) -> FieldType:
        return UNKNOWN if path else FieldType(type(self.value))


@dataclass(frozen=True, eq=False)
class Unnest(Columnar):
    """The record, with the fields of the dict in `field` in that field's place."""

    field: Field
    prefix: str

    def __call__(self, record: Any) -> Any:
        nested = self.field(record)
        if not is_missing(nested) and not has_fields(nested):
            advice = " For a list, use explode." * isinstance(nested, list)
            raise UsageError(f"{self.field} holds {brief(nested)}, which has no fields.{advice}")
        return self._spliced(as_dict(record), {} if is_missing(nested) else as_dict(nested))

    def _spliced(self, outer: dict[Any, Any], inner: dict[Any, Any]) -> dict[Any, Any]:
        if self.prefix:
            inner = {f"{self.prefix}{name}": value for name, value in inner.items()}
        fields = {}
        for name, value in outer.items():
            if name == self.field.name:
                fields.update(inner)
            elif name in inner:
                prefix = f"{self.prefix}{self.field}_"
                error = UsageError(f"two fields would be named {name!r}. Pass prefix={prefix!r}.")
                error.fixes = (Fix(f"Pass prefix={prefix!r}", options={"prefix": prefix}),)
                raise error
            else:
                fields[name] = value
        return fields

    def children(self) -> Sequence[Function]:
        return (self.field,)

    def on_columns(self, batch: Batch, evaluate: Evaluate) -> Batch | None:
        nested = evaluate(self.field, batch)
        if isinstance(nested, Values) or not len(batch):
            return None
        if (gaps := nested.missing()) is not None:
            nested = interleaved(gaps, Columns({}, int(gaps.sum())), nested.keep(~gaps))
        outer, inner = Sparse.columns_of(batch), Sparse.columns_of(as_columns(nested))
        if outer is None or inner is None:
            return None
        try:
            return Sparse.of(self._spliced(outer, inner), len(batch))
        except UsageError:
            return None

    def passes_on(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        return wanted


@dataclass(frozen=True, eq=False)
class Split(Columnar):
    """The record, with the pieces of a text as the fields `into`, or else as a list in place."""

    field: Field
    sep: str | None
    into: tuple[str, ...]

    def __call__(self, record: Any) -> Any:
        text = self.field(record)
        if not isinstance(text, str) and not is_missing(text):
            raise UsageError(f"{self.field} holds {brief(text)}, which is not text.")
        pieces = self._pieces(text if isinstance(text, str) else None)
        return as_dict(record) | dict(zip(self._names, pieces, strict=True))

    @property
    def _names(self) -> tuple[str, ...]:
        return self.into or (self.field.name,)

    def _pieces(self, text: str | None) -> list[Any]:
        if text is None:
            return [None] * len(self._names)
        pieces = text.split(self.sep, len(self.into) - 1)
        return pieces + [None] * (len(self.into) - len(pieces)) if self.into else [pieces]

    def children(self) -> Sequence[Function]:
        return (self.field,)

    def fields_out(self, fields: Fields) -> Fields:
        return None if fields is None else tuple(dict.fromkeys((*fields, *self.into)))

    def on_columns(self, batch: Batch, evaluate: Evaluate) -> Batch | None:
        if not isinstance(batch, Columns) or not len(batch):
            return None
        column = evaluate(self.field, batch)
        pieces = self._in_arrays(column)
        if pieces is None:
            if not set(map(type, texts := column.rows())) <= {str, type(None)}:
                return None
            pieces = [Values(list(one)) for one in zip(*map(self._pieces, texts), strict=True)]
        return Columns(batch.columns | dict(zip(self._names, pieces, strict=True)), len(batch))

    def _in_arrays(self, column: Batch) -> list[Batch] | None:
        if not is_arrow(column := compact(column)):
            return None
        from workbench.expr.kernels.texts import pieces_of

        return pieces_of(column.array, self.sep, len(self.into))

    def passes_on(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        return None if wanted is None else wanted.difference(self.into)

    def type_at(self, path: tuple[Any, ...], type_of: TypeOf) -> FieldType:
        if not path or path[0] not in self._names:
            return type_of(RECORD, path) if path else FieldType(dict)
        return UNKNOWN if path[1:] else FieldType(str if self.into else list, "split made it")
