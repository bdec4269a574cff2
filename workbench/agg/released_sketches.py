"""Reading the sketches of version 0.1, which pickled the bytes of DataSketches and fastdigest.

Each function gives today's attributes for the pickled ones. All numbers are little-endian.
"""

from __future__ import annotations

import struct
import sys
from typing import Any

import numpy as np

from workbench.agg.tdigest import TDigest

LINUX_SEEDS = (
    *(0x3E2F341AA14FC70C, 0x5C069E43FCE813CE, 0x9D8635C136501EB7, 0x39BDA2E83B2EF264),
    *(0x8BBF8F2FEBA771EC, 0x47F4146733000E55, 0xE90928680C56CA64, 0xB30F13BBF977D05C),
    *(0x4E98FDE88228D915, 0x984DD10FD87C298D, 0x5A74BD3FE297FB0A, 0x5605B20DC7C4240A),
    *(0xC8E66563F87EFCA0, 0x0D4A96BF82B4044C),
)
_OTHER_SEEDS = {
    "darwin": (
        *(0x2DFF30FF0BACCC82, 0x8A1AEF7CE825E16E, 0x87E09EEDCF8E1CA1, 0x1C2BD789B02D88A3),
        *(0x1086D22E32B51C08, 0xE13BBDB698854226, 0xFB33710CC8A6C01E, 0xB3F4166170DE130C),
        *(0x274A95F3D061F03C, 0xE55DE900DB0278D1, 0xB2C9B843A1E349D3, 0x43E43C75F79FAE5B),
        *(0xC6AEEBB743A4D33B, 0x66F3935B55CD681F),
    ),
    "win32": (
        *(0x179AA83988EDEE25, 0xD9C453A5C442A147, 0xE6978F47DD9AE850, 0x97F708BE8095D401),
        *(0xD947E039621829FE, 0x220C753D328B91F4, 0x80895CD6A10AD900, 0xC499650ED24ED51D),
        *(0xEBA3F20D4E31D593, 0x79B70150D7D74981, 0xBAB1C7CB16825981, 0xCE316850F13AEEA2),
        *(0x6677E43DD71E3C2B, 0x037846ABA22434FC),
    ),
}
"""DataSketches drew count-min's seeds from C++'s `default_random_engine(9001)`, which differs
between libstdc++, libc++ and Microsoft's library."""

PLATFORM = sys.platform
"""Where a count-min table is taken to have been made. Its bytes do not say."""


def count_min(state: dict[str, Any]) -> dict[str, Any]:
    """A header of 16 bytes and, unless it is empty, the total and the cells as floats."""
    data = state["sketch"]
    width, depth = struct.unpack_from("<IB", data, 8)
    numbers = np.frombuffer(data[16:] or bytes(8), "<f8").astype(np.int64)
    total, seeds = int(numbers[0]), _OTHER_SEEDS.get(PLATFORM, LINUX_SEEDS)[:depth]
    return {
        "error": state["error"],
        "confidence": state["confidence"],
        "total": total,
        "tables": {seeds: numbers[1:].reshape(depth, width)} if total else {},
    }


def hyper_log_log(state: dict[str, Any]) -> dict[str, Any]:
    """A header whose first byte is its length in words, then coupons or a byte a register."""
    data = state["sketch"]
    body, has_registers = data[4 * data[0] :], data[7] & 3 == 2
    coupons = np.frombuffer(b"" if has_registers else body, "<u4")
    return {
        "precision": state["precision"],
        "coupons": np.sort(coupons[coupons > 0]),
        "registers": np.frombuffer(body, np.uint8).copy() if has_registers else None,
    }


def frequent_values(state: dict[str, Any]) -> dict[str, Any]:
    """A header of 32 bytes, the counts, then each value's name with its length before it."""
    data = state["sketch"].ljust(32, b"\0")  # an empty one ends after 8 bytes
    length, discount = struct.unpack_from("<I12xQ", data, 8)
    tracked, at = {}, 32 + 8 * length
    for count in struct.unpack_from(f"<{length}Q", data, 32):
        end = at + 4 + struct.unpack_from("<I", data, at)[0]
        tracked[state["values"][data[at + 4 : end].decode()]], at = count, end
    return {"kept": (1 << data[3]) * 3 // 8, "tracked": tracked, "discount": discount}


def t_digest(data: bytes) -> TDigest:
    """A header of 80 bytes, then each centroid's mean and weight."""
    means, weights = np.frombuffer(data, "<f8", offset=80).reshape(-1, 2).T
    return TDigest(means.copy(), weights.copy())
