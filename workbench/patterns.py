"""Patterns for `parse` that read common logs. Each brings the types of its fields.

>>> line = '10.0.0.1 - - [01/Mar/2024:09:15:02 +0000] "GET /cart HTTP/1.1" 200 512'
>>> wb.from_records([line]).parse(wb.patterns.ACCESS_LOG).map("time.hour, path, status").collect()
[(9, '/cart', 200)]
"""

from typing import Self

__all__ = ["ACCESS_LOG", "LOG4J", "SYSLOG"]


class _Named(str):
    """A pattern that labels and generated code show by its name."""

    __name__: str

    def __new__(cls, name: str, regex: str) -> Self:
        pattern = super().__new__(cls, regex)
        pattern.__name__ = name
        return pattern

    def __repr__(self) -> str:
        return f"wb.patterns.{self.__name__}"

    def __reduce__(self) -> str:
        return self.__name__


# These only make the usual case quicker: each first way, each run before a lazy part, and
# `(?:x|)` in place of `(?:x)?`.
_QUOTED = r'(?:[^"]*+(?<!\\)|[^"\\]*(?:\\.[^"\\]*)*)'
_BRACKETED = r"[^\]]*+.*?"

ACCESS_LOG: str = _Named(
    "ACCESS_LOG",
    r"^(?P<ip>\S+) \S+ (?:-|(?P<user>[^\[]+?)) \[(?P<time>[^\]]+)\] "
    rf'"(?:(?P<method>[A-Z]+) (?P<path>[^"\\ ]*+(?:|(?:[^"\\]|\\.)+?))'
    rf'(?: HTTP/[\d.]+|)|{_QUOTED})" '
    r"(?P<status>\d{3}) (?:-|(?P<size>\d+))"
    rf'(?: "(?:-|(?P<referrer>{_QUOTED}))" "(?:-|(?P<agent>{_QUOTED}))"|)(?!\S)',
)
"""Apache's and nginx's common and combined formats. A field that is logged as `-` is missing."""

SYSLOG: str = _Named(
    "SYSLOG",
    r"^(?:<\d+>|)(?P<time>[A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d|\d{4}-\d\d-\d\dT\S+) (?P<host>\S++) "
    r"(?:(?P<program>[^\s:\[]++)(?:\[(?P<pid>\d++)\]|): ?|)(?P<message>.*)",
)
"""Lines of /var/log/syslog. `time` stays text, since the traditional form has no year."""

LOG4J: str = _Named(
    "LOG4J",
    r"^(?P<time>\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+|)(?:Z|[-+]\d\d:?\d\d|)) +"
    rf"(?=(?:[A-Z]+ +|)\[(?P<thread>{_BRACKETED})\] |)(?:\[{_BRACKETED}\] +|)"
    rf"(?P<level>TRACE|DEBUG|INFO|WARN|ERROR|FATAL) +(?:\[{_BRACKETED}\] +|)"
    r"(?:(?P<logger>\S[^\s:]*+\S*?)(?::| +-)(?: |$)|)(?P<message>.*)",
)
"""The usual layouts, Hadoop's among them, with the thread before the level, after it or absent."""

_TYPES = {
    ACCESS_LOG: dict.fromkeys(("ip", "user", "method", "path", "referrer", "agent"), "str")
    | {"time": "datetime", "status": "int", "size": "int"},
    SYSLOG: dict.fromkeys(("time", "host", "program", "message"), "str") | {"pid": "int"},
    LOG4J: dict.fromkeys(("thread", "level", "logger", "message"), "str") | {"time": "datetime"},
}


def types_in(regex: str) -> dict[str, str]:
    """The types of the fields of the pattern here that `regex` is or extends."""
    return next((dict(types) for known, types in _TYPES.items() if known in regex), {})
