"""Compressed streams, which may be several joined end to end."""

from __future__ import annotations

import io
import lzma
from typing import IO, Any

CODECS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".xz": "xz",
    ".zst": "zstd",
    ".zstd": "zstd",
}


def decompressed(stream: IO[bytes], compression: str) -> Any:
    if compression == ".xz":
        return io.BufferedReader(_XzStreams(stream))
    import pyarrow as pa  # unlike `zstandard`, it notices a file that was cut short

    return pa.CompressedInputStream(stream, CODECS[compression])


class _XzStreams(io.RawIOBase):
    """`lzma.open` stops without a word at the padding between streams, and at a damaged one."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._decoder = stream, lzma.LZMADecompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._decoder.eof:
                packed = self._decoder.unused_data
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._stream.read(1 << 16)):
                        return 0
                self._decoder = lzma.LZMADecompressor(lzma.FORMAT_XZ)
            elif self._decoder.needs_input and not (packed := self._stream.read(1 << 16)):
                raise EOFError("it ends before its compressed data does")
            if data := self._decoder.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
