"""Keeping passwords and tokens out of messages, displays and generated code."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, overload

# A password may hold any character, but `host:8080/a@b` has none. A web user may be a token.
_LOGIN = re.compile(
    r"(?<=://)[^/:@\s]*:(?!\d+/|\d+\?[\w.-]+=)(?:(?!://)[^@\n])*@(?:[^/\s]*@)?"
    r"|(?<=://)[^/?:\s]*@[^/?:\s]*:(?!\d*[/?])[^/\s]*@"
    r"|(?:(?<=http://)|(?<=https://))[^/?\s]*@",
    re.IGNORECASE,
)
# Off the web, a question mark that no `name=` follows is a wildcard.
_QUERY = re.compile(
    r"(https?://[^?#\n]*)[?#](?:(?!::\w+://).)*|(://[^?\n]*)\?[\w.-]+=(?:(?!::\w+://).)*",
    re.IGNORECASE,
)


@overload
def redacted(value: str) -> str: ...
@overload
def redacted(value: object) -> Any: ...
def redacted(value: Any) -> Any:
    """A URL without its login and query, a list of such, or storage options without values.

    >>> redacted(["ftp://ann:pw@host/a.csv", "https://host/b.csv?sig=1", "s3://b/part-?.csv"])
    ['ftp://host/a.csv', 'https://host/b.csv', 's3://b/part-?.csv']
    >>> redacted({"https://host/a.csv?$where=a > 1&token=t"})
    {'https://host/a.csv'}
    >>> redacted({"key": "id", "secret": "pw"})
    {'key': Ellipsis, 'secret': Ellipsis}
    """
    if isinstance(value, str):
        return _QUERY.sub(r"\1\2", _LOGIN.sub("", value)) if "://" in value else value
    if isinstance(value, Mapping):
        return dict.fromkeys(value, ...)
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(redacted, value))
    return value
