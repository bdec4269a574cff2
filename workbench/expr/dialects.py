"""What SQL, spreadsheets and pandas write, in our spelling. It is only ever offered."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

_TEXT = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`""")
_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''", "\0")
_HELD = r"\0\d+\0"
_VALUE = rf"(?:{_HELD}|[-+@]?[\w.]+(?:\([^()]*\))?)"
_FUNCTIONS = {
    **{name: f"{name}({{0}})" for name in ("len", "abs", "int")},
    **{name: f"{{0}}.{name}()" for name in ("lower", "upper")},
    **{name: f"{{0}}.{name}" for name in ("year", "month", "day", "hour", "minute")},
    **dict.fromkeys(("if", "iif"), "({1} if {0} else {2})"),
    **dict.fromkeys(("coalesce", "ifnull", "nvl"), "({1} if {0} is None else {0})"),
    **dict.fromkeys(("isblank", "isnull"), "{0} is None"),
    "length": "len({0})",
    "trim": "{0}.strip()",
    "round": "round({0}, {1})",
    "left": "{0}[:{1}]",
    "right": "{0}[-{1}:]",
}
_OF_PANDAS = {
    r"\.(?:dt|str)(?=[.\[])": "",
    r"\.(?:isna|isnull)\(\)": " is None",
    r"\.(?:notna|notnull)\(\)": " is not None",
}
SQL_ONLY = re.compile(r"(?i)\sIS\s+(NOT\s+)?NULL\b|\sI?LIKE\s+['\"]|\sBETWEEN\s+\S+\s+AND\s")
"""Phrases that are in no field's name."""


def _like(subject: str, negated: bool, pattern: str, any_case: bool) -> str:
    subject, pattern = (f"{subject}.lower()", pattern.lower()) if any_case else (subject, pattern)
    core = pattern.strip("%")
    if "%" in core or "_" in core:
        wild = {"%": ".*", "_": "."}
        regex = "".join(wild.get(character) or re.escape(character) for character in pattern)
        test = f"re.fullmatch({regex!r}, {subject})"
    else:
        forms = {
            (True, True): "{1!r} in {0}",
            (False, True): "{0}.startswith({1!r})",
            (True, False): "{0}.endswith({1!r})",
            (False, False): "{0} == {1!r}",
        }
        test = forms[pattern.startswith("%"), pattern.endswith("%")].format(subject, core)
    return f"not {test}" if negated else test


def translated(text: str, fields: Iterable[object] = ()) -> str:
    """`text` in our spelling, as far as it is another tool's. The result may not parse."""
    held: list[str] = []

    def hold(piece: str) -> str:
        held.append(piece)
        return f"\0{len(held) - 1}\0"

    def restored(piece: str) -> str:
        return re.sub(_HELD, lambda mark: restored(held[int(mark[0][1:-1])]), piece)

    def rewrite(pattern: str, new: str | Callable[[re.Match[str]], str]) -> None:
        nonlocal text
        text = re.sub(pattern, new, text, flags=re.IGNORECASE)

    def called(call: re.Match[str]) -> str:
        name, arguments = call[1].lower(), [part.strip() for part in re.split("[,;]", call[2])]
        if name in ("and", "or") and len(arguments) > 1:
            return hold(f"({f' {name} '.join(arguments)})")
        form = _FUNCTIONS.get(name, "")
        if form and len(arguments) == len(set(re.findall(r"\{\d", form))):
            return hold(form.format(*arguments))
        return hold(call[0])

    text = _TEXT.sub(
        lambda found: hold(found[0]), text.translate(_STRAIGHT_QUOTES).strip().removeprefix("=")
    )
    awkward = (name for name in fields if isinstance(name, str) and re.search(r"[^\W\d]", name))
    for name in sorted((n for n in awkward if not n.isidentifier()), key=len, reverse=True):
        text = re.sub(rf"(?<![\w.]){re.escape(name)}(?!\w)", lambda f: hold(f"`{f[0]}`"), text)
    rewrite(r"(?<![\w\0])[$#][\w$]+", lambda found: hold(f"`{found[0]}`"))
    rewrite(rf"({_VALUE})\.str\.len\(\)", r"len(\1)")
    for pattern, new in _OF_PANDAS.items():
        rewrite(pattern, new)
    rewrite(r"\b\d{4}-\d\d-\d\d\b", lambda found: hold(repr(found[0])))
    rewrite(rf"({_VALUE})\.between\(({_VALUE}), *({_VALUE})\)", r"\2 <= \1 <= \3")
    rewrite(r"\.isin\(([^()]*)\)", r" in \1")
    rewrite(rf"({_VALUE})\.contains\(({_HELD})\)", r"\2 in \1")
    rewrite(
        rf"({_VALUE})\s+(NOT\s+)?(I?)LIKE\s+({_HELD})",
        lambda f: hold(_like(f[1], bool(f[2]), restored(f[4])[1:-1], bool(f[3]))),
    )
    rewrite(
        rf"({_VALUE})\s+(NOT\s+)?BETWEEN\s+({_VALUE})\s+AND\s+({_VALUE})",
        lambda f: f"{'not ' * bool(f[2])}{f[3]} <= {f[1]} <= {f[4]}",
    )
    rewrite(r"\bIN\s*\(\s*([^(),]+?)\s*\)", r"in (\1,)")
    for pattern, new in {
        "<>": "!=",
        "=>": ">=",
        "=<": "<=",
        "&&": " and ",
        r"\|\|": " or ",
        "!(?!=)": "not ",
    }.items():
        rewrite(rf"\s*{pattern}\s*" if new[0] == " " else pattern, new)
    rewrite(r"(?<![=!<>:])=(?!=)", "==")
    rewrite(r"(?<![.@])\b(AND|OR|NOT|IN|IS)\b", lambda found: found[0].lower())
    rewrite(r"(?<![.@])\b(TRUE|FALSE)\b", lambda found: found[0].title())
    rewrite(r"(?<![.@])\bNULL\b", "None")
    rewrite(r"\bCASE\s+WHEN\s+(.+?)\s+THEN\s+(.+?)\s+ELSE\s+(.+?)\s+END\b", r"(\2 if \1 else \3)")
    while re.search(innermost := r"([\w.]*)\(([^()]*)\)", text):
        rewrite(innermost, called)
    whole = restored(text)
    return whole[1:-1] if re.fullmatch(_HELD, text) and whole[0] + whole[-1] == "()" else whole
