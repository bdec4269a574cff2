"""Which encoding a file has, and its bytes as UTF-8."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, islice
from typing import NamedTuple

from workbench.core.errors import Fix, ReadError, UsageError, brief
from workbench.io.files import File

HEAD = 64 << 10
"""How many bytes of a file its first decisions rest on."""

# Bytes that an encoding lacks come out as invalid UTF-8, so that only their record is rejected.
_MARK = "workbench.mark"
codecs.register_error(_MARK, lambda error: ("\udcff", error.end))

_WORD = re.compile(rb"[A-Za-z\x80-\xff]{2,}|[\xc0-\xff]")  # a lone £ or dash is in no language
_PARTS_SEARCHED = 256  # for letters that the first accents of a file do not include
_UNICODE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = (
    *(f"cp{number}" for number in (*range(1250, 1258), 850, 932, 949)),
    *("mac_roman", "gb18030", "big5hkscs"),
)
_FEW_WORDS = 6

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
    if head.isascii() and b"\0" not in head:
        return Encoding("utf-8", certain=len(head) < HEAD)
    return from_body(file)


_remembered = lru_cache(maxsize=1 << 14)(_from_head)


def from_body(file: File) -> Encoding:
    """Judged at the first bytes that are not ASCII, however late they come."""
    with file.open() as stream:
        parts = iter(partial(stream.read, HEAD), b"")
        before, sample = b"", next(parts, b"")
        if sample.count(0) * 16 > len(sample) or sample.startswith((codecs.BOM_LE, codecs.BOM_BE)):
            return _detected(file, sample, _UNICODE)
        while sample and sample.isascii():
            before, sample = sample[-256:], next(parts, b"")
        sample = before + sample + next(parts, b"")
        # By line, so that a few damaged records are rejected and do not garble all the others.
        odd = [line for line in sample.splitlines() if not line.isascii()]
        if not odd or any(is_utf8(line, len(sample) >= HEAD and line is odd[-1]) for line in odd):
            return Encoding("utf-8")
        words = _accented_words(chain([b" ".join(odd)], islice(parts, _PARTS_SEARCHED)))
        return _detected(file, words, _CODE_PAGES) if words else Encoding("cp1252")


def _accented_words(parts: Iterator[bytes]) -> bytes:
    """Columns of ASCII would water the library's scores down, so it gets only these."""
    seen, words = bytes(range(128)), list[bytes]()
    for part in parts:
        if new := part.translate(None, seen):
            seen += bytes(set(new))
            words += [word for word in _WORD.findall(part) if not word.isascii()]
    return b" ".join(dict.fromkeys(words))


def _detected(file: File, sample: bytes, choices: Sequence[str]) -> Encoding:
    """UTF-16 or Windows-1252, if the library finds no other reading clearly more likely."""
    import chardet

    found = chardet.detect_all(sample, ignore_threshold=True, include_encodings=choices)
    scores = {codecs.lookup(e).name: one["confidence"] for one in found if (e := one["encoding"])}
    if scores and choices is _UNICODE:
        return Encoding(next(iter(scores)))
    texts = {codec: sample.decode(codec, "replace") for codec in (*scores, "cp1252")}
    western = [score for codec, score in scores.items() if texts[codec] == texts["cp1252"]]
    # Western names often score a little less than another reading, and other text far less,
    # but a few words show that less clearly.
    share = 0.75 if len(sample.split()) < _FEW_WORDS else 0.5
    if western and max(western) >= share * max(scores.values()):
        return Encoding("cp1252")
    if not scores:
        raise ReadError(f"{file.name} does not look like text. If it is, name its encoding=.")
    candidates = list(dict.fromkeys([*islice(scores, 2), "cp1252"]))
    words = [texts[codec].split(" ") for codec in candidates]
    shown = next((one for one in zip(*words, strict=False) if len(set(one)) > 1), ())
    readings = [f"{c!r} ({word[:30]})" for c, word in zip(candidates, shown, strict=False)]
    error = ReadError(
        f"{file.name} is not UTF-8, and its bytes do not prove its encoding. "
        f"Pass the encoding= that spells it rightly: {' or '.join(readings or candidates)}."
    )
    error.fixes = tuple(Fix(f"Read as {Encoding(c)}", options={"encoding": c}) for c in candidates)
    raise error


def as_utf8(parts: Iterator[bytes], codec: str) -> Iterator[bytes]:
    if codec == "utf-8":
        yield from parts
        return
    decoder = codecs.getincrementaldecoder(codec)(_MARK)
    for part in parts:
        yield decoder.decode(part).encode(errors="surrogatepass")
    yield decoder.decode(b"", final=True).encode(errors="surrogatepass")
