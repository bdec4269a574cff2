"""Which encoding a file has, and its bytes as UTF-8."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from workbench.errors import ReadError, UsageError, brief
from workbench.io.files import File

HEAD = 64 << 10
"""How many bytes of a file its first decisions rest on."""

# Bytes that an encoding lacks come out as invalid UTF-8, so that only their record is rejected.
_MARK = "workbench.mark"
codecs.register_error(_MARK, lambda error: ("\udcff", error.end))

# Western words have an accent or two in a row; words in other scripts have nothing else.
_OTHER_SCRIPT = re.compile(rb"(?![\x85\x91-\x97]{3})[\x80-\xff]{4,}")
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


def is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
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
        if b"\0" in sample or sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return _judge(file, sample)
        while sample and sample.isascii():
            before, sample = sample[-256:], stream.read(HEAD)
        return _judge(file, before + sample + stream.read(HEAD))


def _judge(file: File, sample: bytes) -> Encoding:
    wide = sample.count(0) * 16 > len(sample) or sample[:2] in (b"\xff\xfe", b"\xfe\xff")
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(sample, len(sample) < HEAD)
    broken = text.count("\ufffd") - sample.count("\ufffd".encode())
    sound = len(text) - len(text.encode("ascii", "ignore")) - broken
    if not wide and sound >= broken:  # a few damaged records must not garble all the others
        return Encoding("utf-8")
    import charset_normalizer

    choices = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"] if wide else ["cp1252"]
    if wide and len(sample) >= HEAD:  # it may end in half a character
        sample = sample[: -2 if 0xD8 <= max(sample[-2:]) <= 0xDB else None]
    # The library's measure of mess refuses "£5" and passes Russian names, so it only ranks.
    match = charset_normalizer.from_bytes(sample, cp_isolation=choices, threshold=100).best()
    if match is None or (not wide and 2 * len(b"".join(_OTHER_SCRIPT.findall(sample))) > broken):
        raise ReadError(
            f"{file.name} is not text in UTF-8, UTF-16 or Windows-1252. "
            "If it is text, name its encoding, as in encoding='cp1251' or encoding='shift_jis'."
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
