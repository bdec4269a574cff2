"""Laying out code: what fits stays on one line, and the rest breaks at its brackets."""

from __future__ import annotations

import keyword
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

WIDTH = 88
INDENT = "    "


@dataclass(frozen=True)
class Brackets:
    open: str
    items: tuple[Code, ...]
    close: str

    def __str__(self) -> str:
        lone = self.open[-2:] in ("(", " (", "=(") and len(self.items) == 1  # a tuple of one
        return f"{self.open}{', '.join(map(str, self.items))}{',' * lone}{self.close}"


Code: TypeAlias = str | Brackets


def prefixed(prefix: str, code: Code) -> Code:
    return prefix + code if isinstance(code, str) else replace(code, open=prefix + code.open)


def is_name(text: object) -> bool:
    """Whether Python reads `text` as exactly that name."""
    return (
        isinstance(text, str)
        and text.isidentifier()
        and not keyword.iskeyword(text)
        and unicodedata.is_normalized("NFKC", text)
    )


def string(text: str) -> str:
    if text.isprintable() and '"' not in text and not text.endswith("\\"):
        return f'r"{text}"' if "\\" in text else f'"{text}"'
    written = repr(text)
    return written if '"' in text else f'"{written[1:-1]}"'


def called(function: str, args: Iterable[Code], kwargs: Mapping[str, Code] | None = None) -> Code:
    keywords = [
        prefixed(f"{name}=", code)
        if is_name(name)
        else Brackets("**{", (prefixed(f"{string(name)}: ", code),), "}")
        for name, code in (kwargs or {}).items()
    ]
    return Brackets(f"{function}(", (*args, *keywords), ")")


def laid_out(code: Code, margin: str = "") -> str:
    """The lines of `code`, each after `margin`."""
    flat = f"{margin}{code}"
    if isinstance(code, str) or len(flat) < WIDTH or not code.items:
        return flat
    inner = margin + INDENT
    if all(isinstance(item, str) and len(item) <= 12 for item in code.items):
        lines = [inner[:-1]]
        for item in code.items:
            if len(lines[-1]) + len(str(item)) + 2 > WIDTH:
                lines.append(inner[:-1])
            lines[-1] += f" {item},"
    else:
        lines = [laid_out(item, inner) + "," for item in code.items]
    return "\n".join([margin + code.open, *lines, margin + code.close])
