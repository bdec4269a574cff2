"""Reaching the file system behind a URL, and saying why that failed without giving secrets away."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from workbench.core.errors import ReadError, UsageError, WorkbenchError
from workbench.core.redaction import redacted

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::)")
_VERSION_MARKS = ("ETag", "etag", "mtime", "modify", "LastModified", "Last-Modified", "updated")
_SHORTEST_SECRET = 4


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def checked_options(options: Any) -> dict[str, Any]:
    if not isinstance(options, Mapping | None):
        raise UsageError(f"storage_options must be a dict, not a {type(options).__name__}.")
    return dict(options or {})


def version_of(details: Mapping[str, Any]) -> str | None:
    """The best mark of a file's version among those that its server gives."""
    return next((str(details[m]) for m in (*_VERSION_MARKS, "created") if details.get(m)), None)


@dataclass(frozen=True, repr=False)
class Server:
    """A URL with all that is needed to open it on any worker."""

    url: str
    options: Mapping[str, Any] = field(compare=False)
    settings: Mapping[str, Any] = field(compare=False)
    """The kernel's `fsspec.config.conf`, for the protocols in the URL."""
    identity: str
    """Tells apart two servers that only their options name."""

    @classmethod
    def at(
        cls, url: str, options: Mapping[str, Any], failure: type[WorkbenchError] = ReadError
    ) -> Server:
        import fsspec

        settings: dict[str, Any] = {}
        server = cls(url, options, settings, "")
        with server.failures(failure, "cannot be opened"):
            for protocol in re.findall(r"(?:^|::)([\w+.-]+)(?=://|::)", url):
                known = fsspec.get_filesystem_class(protocol)
                settings[protocol] = fsspec.config.apply_config(known, {})
        return cls(url, options, settings, fsspec.utils.tokenize(options, settings))

    def __repr__(self) -> str:
        return f"Server({redacted(self.url)!r})"

    @property
    def is_web(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    @property
    def uses_web(self) -> bool:
        """There fsspec reports every failure as a missing file, with the real one as its cause."""
        return not self.settings.keys().isdisjoint(("http", "https"))

    def connect(self) -> tuple[Any, str]:
        """The fsspec file system, which remembers no listing, and the URL's path in it."""
        import fsspec

        options = dict(self.options)
        for index, (protocol, settings) in enumerate(self.settings.items()):
            own = {**settings, **options.pop(protocol, {})}
            if not index:  # options under no protocol's name are for the first link of a chain
                own |= {n: options.pop(n) for n in list(options) if n not in self.settings}
            if protocol in ("http", "https"):  # else aiohttp ignores http_proxy
                own["client_kwargs"] = {"trust_env": True, **own.get("client_kwargs", {})}
            options[protocol] = own
        system, path = fsspec.core.url_to_fs(self.url, **options)
        system.invalidate_cache()
        return system, path

    @contextmanager
    def download(self, path: str) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile() as copy:
            with self.failures(ReadError, "cannot be read"):
                self.connect()[0].get_file(path, copy)
            copy.seek(0)
            yield copy

    @contextmanager
    def failures(self, kind: type[WorkbenchError], what: str, name: str = "") -> Iterator[None]:
        """Turn whatever a file system raises into `kind`. Each has its own exceptions."""
        name = name or redacted(self.url)
        try:
            yield
        except (WorkbenchError, MemoryError):
            raise
        except Exception as error:
            # A traceback would print the causes, which quote the whole URL.
            cause: BaseException = error
            while self.uses_web and isinstance(cause, FileNotFoundError) and cause.__cause__:
                cause = cause.__cause__
            status = getattr(cause, "status", None)
            if kind is ReadError and (isinstance(cause, FileNotFoundError) or status == 404):
                raise kind(f"There is no file {name}.") from None
            answer = f"the server answered {status} {getattr(cause, 'message', '')}".rstrip()
            told = "" if status == 0 else str(cause)  # 0 for too many redirects
            why = self._scrubbed(answer if status else told or type(cause).__name__)
            raise kind(f"{name} {what}: {why.removesuffix('.')}.") from None

    def _scrubbed(self, message: str) -> str:
        message = redacted(message.replace(self.url, redacted(self.url)))
        public = redacted(self.url)
        words = [word for word in re.split(r"[:/@?&=#]", self.url) if word not in public]
        for secret in sorted([*words, *_texts([self.options, self.settings])], key=len)[::-1]:
            if len(secret) >= _SHORTEST_SECRET:
                message = message.replace(secret, "***")
        return message


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (value, *value.split())
    elif isinstance(value, Mapping | list | tuple):
        for one in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(one)


class RemoteStream:
    """An open remote file whose failures are `ReadError`s."""

    def __init__(self, stream: Any, server: Server, name: str) -> None:
        self._stream, self._server, self._name = stream, server, name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def read(self, size: int = -1) -> bytes:
        with self._server.failures(ReadError, "cannot be read", self._name):
            data: bytes = self._stream.read(size)
        return data
