"""Which encoding a file has, and its bytes as UTF-8."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from workbench.core.errors import ReadError, UsageError, brief
from workbench.io.files import File

HEAD = 64 << 10
"""How many bytes of a file its first decisions rest on."""

# Bytes that an encoding lacks come out as invalid UTF-8, so that only their record is rejected.
_MARK = "workbench.mark"
codecs.register_error(_MARK, lambda error: ("\udcff", error.end))

_WORD = re.compile(rb"[A-Za-z\x80-\xff]+")
_UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_NAMES = {"utf-8": "UTF-8", "cp1252": "Windows-1252"}


class Encoding(NamedTuple):
    codec: str
    certain: bool = True
    """False while all that was seen is ASCII, and there is more."""

    @property
    def cuttable(self) -> bool:
        """Whether decoding can start after any line end."""
        return self.codec.startswith(("utf-8", "ascii", "cp125", "iso8859", "mac-", "koi8"))

    def __str__(self) -> str:
        return _NAMES.get(self.codec, self.codec.upper())


def named(encoding: str | None) -> Encoding | None:
    if encoding is None:
        return None
    try:
        "".encode(encoding)  # refuses codecs that are not for text
        return Encoding(codecs.lookup(encoding).name.removesuffix("-sig"))
    except (LookupError, TypeError):
        raise UsageError(f"encoding must be a name like 'cp1251', not {brief(encoding)}.") from None


def is_utf8(data: bytes, cut_short: bool = False) -> bool:
    try:
        return data.isascii() or not codecs.utf_8_decode(data, None, not cut_short)[0].isascii()
    except UnicodeDecodeError:
        return False


def from_head(file: File) -> Encoding:
    return _from_head(file) if file.content else _remembered(file)  # a cache would keep it alive


def _from_head(file: File) -> Encoding:
    with file.open() as stream:
        head = stream.read(HEAD)
    if len(head) < HEAD:
        return _judge(file, head)
    if head.isascii() and b"\0" not in head:
        return Encoding("utf-8", certain=False)
    return from_body(file)


_remembered = lru_cache(maxsize=1 << 14)(_from_head)


def from_body(file: File) -> Encoding:
    """Judged at the first bytes that are not ASCII, however late they come."""
    with file.open() as stream:
        before, sample = b"", stream.read(HEAD)
        if b"\0" in sample:
            return _judge(file, sample)
        while sample and sample.isascii():
            before, sample = sample[-256:], stream.read(HEAD)
        return _judge(file, before + sample + stream.read(HEAD))


def _judge(file: File, sample: bytes) -> Encoding:
    """One call of the library, unless the sample is ASCII or has a line of real UTF-8."""
    cut_short = len(sample) >= HEAD
    if sample.count(0) * 16 > len(sample) or sample.startswith(_UTF16_MARKS):
        choices = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
        half_a_pair = cut_short and 0xD8 <= max(sample[-2:]) <= 0xDB
        telling, threshold = sample[: -2 if half_a_pair else None], 1.0
    else:
        # By line, so that a few damaged records are rejected and do not garble all the others.
        odd = [line for line in sample.splitlines() if not line.isascii()]
        if not odd or any(is_utf8(line, cut_short and line is odd[-1]) for line in odd):
            return Encoding("utf-8")
        # The library measures a share of odd characters, which ASCII columns would water down.
        # So it gets the other words, and a little plain text lest a lone "£" be all odd.
        words = dict.fromkeys(word for word in _WORD.findall(sample) if not word.isascii())
        choices, telling, threshold = ["cp1252"], b" ".join([*words, b"text"]).ljust(10), 0.5
    import charset_normalizer

    match = charset_normalizer.from_bytes(telling, cp_isolation=choices, threshold=threshold).best()
    if match is None:
        raise ReadError(
            f"{file.name} does not look like text in UTF-8, UTF-16 or Windows-1252. If it is text, "
            "name its encoding, as in encoding='cp1252', 'cp1251' or 'shift_jis'."
        )
    return Encoding(codecs.lookup(match.encoding).name)


def as_utf8(parts: Iterator[bytes], codec: str) -> Iterator[bytes]:
    if codec == "utf-8":
        yield from parts
        return
    decoder = codecs.getincrementaldecoder(codec)(_MARK)
    for part in parts:
        yield decoder.decode(part).encode(errors="surrogatepass")
    yield decoder.decode(b"", final=True).encode(errors="surrogatepass")
