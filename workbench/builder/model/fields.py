"""The fields that a step can use, with their types and values."""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from workbench.api.pipe import Pipe
from workbench.builder.model.columns import Column, quoted
from workbench.builder.model.preview import SAMPLE, Sample, first_records
from workbench.core.missing import is_missing
from workbench.display.axis_values import any_order
from workbench.plan.nodes import Node
from workbench.plan.schema import Schemas

MAX_VALUES = 200
_KINDS = {bool: "flag", str: "text", datetime: "time", date: "date"}
_KINDS |= dict.fromkeys((int, float, Decimal), "number")
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|(?<![.@\w])\w+(?![\w(])""")


@dataclass(frozen=True)
class Field:
    column: Column
    sample: Sample | None = None
    node: Node | None = None

    @property
    def name(self) -> str:
        """As it is shown, and can be typed."""
        return self.column.key if isinstance(self.column.key, str) else self.column.name

    @property
    def expression(self) -> str:
        return self.column.expression

    @property
    def argument(self) -> str:
        """As the whole of an argument, where a name needs no backticks."""
        return self.column.key if isinstance(self.column.key, str) else self.expression

    @cached_property
    def present(self) -> list[Any]:
        """Its values in the sample."""
        values = self.column.values(self.sample.batch.slice(0, SAMPLE)) if self.sample else ()
        return [value for value in values if not is_missing(value)]

    @cached_property
    def kind(self) -> str:
        """`text`, `number`, `date`, `time` or `flag`; empty where it is mixed or unknown."""
        types = set(map(type, self.present))
        if not types and self.node and self.sample is not None and self.column.kind == "field":
            types = {Schemas().types(self.node)((self.column.key,)).kind}
        kinds = {next((k for t, k in _KINDS.items() if issubclass(one, t)), "") for one in types}
        return kinds.pop() if len(kinds) == 1 else ""

    @property
    def values(self) -> list[str]:
        """The commonest, in order, as they would be typed."""
        found = self.sample.common.get(self.column) if self.sample else None
        if found is None:
            counts = Counter(self.present if self.kind else ())
            found = [value for value, _ in counts.most_common(MAX_VALUES)]
        return [str(value) for value in sorted(found, key=any_order)]

    @property
    def has_all_values(self) -> bool:
        return not self.sample or not self.sample.basis or self.column in self.sample.common

    def find_all_values(self, cancel: threading.Event) -> None:
        """Take `values` from the whole input."""
        assert self.node and self.sample
        counts = Pipe[Any](self.node).group_by(self.argument).count().drop_missing("key")
        common = counts.sort_by("value", descending=True).map("key")
        self.sample.common[self.column] = first_records(common.node, MAX_VALUES, cancel)[0].rows()


def fields_of(node: Node, sample: Sample | None) -> list[Field]:
    """Those of a node's records: as declared, or else as found in its sample."""
    columns = sample.columns if sample else []
    if node.fields and not any(column.within for column in columns):
        columns = [Column(name, "field", name) for name in node.fields if isinstance(name, str)]
    return [Field(column, sample, node) for column in columns]


def with_headings(text: str, fields: Sequence[Field]) -> str:
    """`text`, in which a heading that is no field, such as `record`, becomes what it stands for."""
    meant = {field.name: field.expression for field in fields if field.column.kind != "field"}
    meant = {name: code for name, code in meant.items() if name not in ("key", "value", code)}
    if text in meant:
        return meant[text]
    bound = re.findall(r"\w+", " ".join(re.findall(r"\b(?:for|lambda)\b(.*?)(?:\bin\b|:)", text)))
    return _replaced(text, {k: v for k, v in meant.items() if not k.isdigit() and k not in bound})


def renamed(text: str, old: str, new: str) -> str:
    """`text` with the field `old` changed to `new`, but not inside strings.

    >>> renamed("dely > 1 and note != 'dely'", "dely", "dep delay")
    "`dep delay` > 1 and note != 'dely'"
    """
    return new if text == old else _replaced(text, {old: quoted(new)})


def mentions(text: str, name: str) -> bool:
    return text == name or any(token[0].strip("`") == name for token in _TOKEN.finditer(text))


def _replaced(text: str, codes: Mapping[str, str]) -> str:
    return _TOKEN.sub(lambda token: codes.get(token[0].strip("`"), token[0]), text)
