"""Steps that change the shape of dict records."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from workbench import patterns
from workbench.api.composing import (
    listed,
    named_field,
    spread,
)
from workbench.api.steps.base import FieldName, Row, Steps
from workbench.core.arguments import (
    OnError,
    flag,
    traps,
)
from workbench.core.calls import step
from workbench.core.errors import UsageError, brief
from workbench.expr import reshaping
from workbench.expr.cleaning import Split, Unnest
from workbench.expr.functions import (
    Field,
    Renamed,
)
from workbench.plan import nodes

if TYPE_CHECKING:
    from workbench.api.pipe import Pipe

T = TypeVar("T")


class ReshapingSteps(Steps[T]):
    @step("Pipe")
    def parse(
        self,
        regex: str | re.Pattern[str],
        *,
        field: FieldName | None = None,
        types: Mapping[str, Callable[[str], Any] | str] | None = None,
        on_error: OnError = "raise",
    ) -> Pipe[Row]:
        r"""Turn text into fields, one for each named group. All-number groups become numbers.

        `types` gives a group a function, or a date format. `wb.patterns` has common logs.

        >>> wb.from_records(["GET 404"]).parse(r"(?P<verb>\w+) (?P<status>\d+)").collect()
        [{'verb': 'GET', 'status': 404}]
        """
        try:
            pattern = re.compile(str(regex) if isinstance(regex, str) else regex)
        except (re.error, TypeError) as error:
            raise UsageError(f"That is not a regular expression: {error}.") from None
        if not pattern.groupindex:
            raise UsageError("Name the groups that are to be fields, as in (?P<status>\\d+).")
        if not isinstance(types, Mapping | None):
            raise UsageError(f"types must be a dict, as in {{'size': int}}, not {brief(types)}.")
        from workbench.io.tables.conversion import conversion

        converters = {}
        for name, given in {**patterns.types_in(str(pattern.pattern)), **(types or {})}.items():
            Field(name).given(tuple(pattern.groupindex))
            converters[name] = conversion(given)
        source = None if field is None else named_field(field, self.node)
        texts = self._map(reshaping.Parse(pattern, source, converters), on_error).node
        return self._pipe(
            nodes.Typed(texts, tuple(g for g in pattern.groupindex if g not in converters))
        )

    @step("Pipe")
    def explode(
        self, field: FieldName, *, keep_empty: bool = False, on_error: OnError = "raise"
    ) -> Pipe[Row]:
        """Make a record for each item of a list field. With `keep_empty`, no items give one None.

        >>> wb.from_records([{"id": 1, "tag": ["a", "b"]}]).explode("tag").collect()
        [{'id': 1, 'tag': 'a'}, {'id': 1, 'tag': 'b'}]
        """
        function = reshaping.Explode(named_field(field, self.node), flag("keep_empty", keep_empty))
        return self._pipe(nodes.FlatMap(self.node, function, traps(on_error), self.node.fields))

    @step("Pipe")
    def unnest(
        self, field: FieldName, *, prefix: str = "", on_error: OnError = "raise"
    ) -> Pipe[Row]:
        """Put the fields of a nested dict in its place.

        >>> wb.from_records([{"id": 1, "at": {"x": 2, "y": 3}}]).unnest("at").collect()
        [{'id': 1, 'x': 2, 'y': 3}]
        """
        if not isinstance(prefix, str):
            raise UsageError(f"prefix must be text, not {brief(prefix)}.")
        return self._map(Unnest(named_field(field, self.node), prefix), on_error)

    @step("Pipe")
    def split(
        self,
        field: FieldName,
        sep: str | None,
        *,
        into: str | Sequence[str] | None = None,
        on_error: OnError = "raise",
    ) -> Pipe[Row]:
        """Cut a text at `sep` into new fields, or else into a list in its place.

        `None` cuts at white space. The last of `into` gets the rest; any left over are None.

        >>> wb.from_records([{"at": "Oslo, NO"}]).split("at", ", ", into=["city", "land"]).collect()
        [{'at': 'Oslo, NO', 'city': 'Oslo', 'land': 'NO'}]
        """
        if sep is not None and (not isinstance(sep, str) or not sep):
            raise UsageError(f"sep must be some text, not {brief(sep)}.")
        names = () if into is None else tuple(listed(into))
        is_text = all(isinstance(name, str) for name in names)
        if into is not None and (not names or not is_text or len(set(names)) < len(names)):
            raise UsageError(f"into must be a list of different names, not {brief(into)}.")
        return self._map(Split(named_field(field, self.node), sep, names), on_error)

    @step("Pipe")
    def unpivot(
        self,
        *,
        keep: FieldName | Sequence[FieldName] = (),
        name: str = "name",
        value: str = "value",
        on_error: OnError = "raise",
    ) -> Pipe[Row]:
        """Make a record for each field that is not kept: wide to long.

        >>> wb.from_records([{"id": 1, "jan": 5}]).unpivot(keep="id", name="month").collect()
        [{'id': 1, 'month': 'jan', 'value': 5}]
        """
        kept = tuple(named_field(given, self.node) for given in listed(keep))
        gives = (*(field.name for field in kept), name, value)
        if len(set(gives)) < len(gives):
            raise UsageError(f"The fields {gives} repeat a name. Pass another name= or value=.")
        function = reshaping.Unpivot(kept, name, value)
        return self._pipe(nodes.FlatMap(self.node, function, traps(on_error), gives))

    @step("Pipe")
    def drop(self, *fields: FieldName, on_error: OnError = "raise") -> Pipe[Row]:
        """Remove these fields.

        >>> wb.from_records([{"a": 1, "b": 2}]).drop("b").collect()
        [{'a': 1}]
        """
        dropped = (named_field(name, self.node) for name in spread(fields))
        if not fields:
            raise UsageError("Name at least one field.")
        return self._map(Renamed(dict.fromkeys(dropped)), on_error)

    @step("Pipe")
    def rename(self, mapping: Mapping[FieldName, str], *, on_error: OnError = "raise") -> Pipe[Row]:
        """Give fields new names.

        >>> wb.from_records([{"a": 1}]).rename({"a": "b"}).collect()
        [{'b': 1}]
        """
        if not isinstance(mapping, Mapping) or not all(
            new is not None and isinstance(new, Hashable) for new in mapping.values()
        ):
            raise UsageError(f"Expected a dict of old names to new ones, not {brief(mapping)}.")
        changes = {named_field(old, self.node): new for old, new in mapping.items()}
        return self._map(Renamed(changes), on_error)
