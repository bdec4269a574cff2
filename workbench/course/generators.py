"""The lessons' made-up files. `python -m workbench.course.generators FOLDER` writes them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

START = datetime(2024, 3, 4)
OUTAGE = (START + timedelta(days=1, hours=14), START + timedelta(days=1, hours=16))

_NEXT_PAGES = {
    "/": {"/search": 5, "/item": 3, "": 2},
    "/search": {"/item": 6, "/search": 2, "": 2},
    "/item": {"/cart": 3, "/search": 3, "/item": 1, "": 3},
    "/cart": {"/pay": 6, "/search": 2, "": 2},
    "/pay": {"": 1},
}
_PRICES = {"rope": 12.5, "lantern": 24.0, "compass": 41.75, "sail": 1150.0, "biscuit": 3.2}
_PORTS = {"Nantucket": 5, "New Bedford": 4, "Sag Harbor": 2, "Mystic": 1}


def _pick(random: Random, weights: dict[str, int]) -> str:
    return random.choices(list(weights), list(weights.values()))[0]


def _below(random: Random, limit: int) -> int:
    """Of `Random`'s methods, `random` alone is promised to repeat in every version of Python."""
    return int(random.random() * limit)


def _requests(random: Random) -> Iterator[tuple[datetime, str, str]]:
    for _ in range(500):
        visitor = f"192.0.2.{1 + _below(random, 200)}"  # reserved for documentation
        hours = 24 * _below(random, 3) + 11.5 * (random.random() + random.random())
        time, page = START + timedelta(seconds=int(3600 * hours)), "/"
        while page:
            yield time, visitor, page
            time += timedelta(seconds=5 + _below(random, 90))
            page = _pick(random, _NEXT_PAGES[page])


def web_log(seed: int = 0) -> str:
    """Three days of a shop's requests, in the Common Log Format, with a two-hour outage."""
    random, lines = Random(seed), []
    for time, visitor, page in sorted(_requests(random)):
        failed = random.random() < (0.6 if OUTAGE[0] <= time < OUTAGE[1] else 0.01)
        status, size = (503, 0) if failed else (200, 400 + _below(random, 9000))
        stamp = f"{time:%d}/Mar/{time:%Y:%H:%M:%S} +0000"
        lines.append(f'{visitor} - - [{stamp}] "GET {page} HTTP/1.1" {status} {size}\n')
    return "".join(lines)


def dirty_orders(seed: int = 0) -> str:
    """A ship chandler's 200 orders as a spreadsheet export, with the faults that people type."""
    random = Random(seed)
    lines = ["Chandlery orders, March 2024", "", "order;day;port;item;quantity;price"]
    for order in range(1001, 1201):
        item, port = list(_PRICES)[_below(random, len(_PRICES))], _pick(random, _PORTS)
        day = f"{1 + (order - 1001) * 31 // 200} Mar 2024"
        quantity, price = str(1 + _below(random, 6)), f"${_PRICES[item]:,.2f}"
        if order % 13 == 0:
            port = port.upper() if order % 2 else f"{port.lower()} "
        quantity = {1017: "two", 1058: "", 1093: "-3", 1140: "a dozen"}.get(order, quantity)
        price = {1031: "ask", 1122: "ask", 1166: f"{price};urgent"}.get(order, price)
        sent_twice = order in (1044, 1101, 1187)
        lines += [f"{order};{day};{port};{item};{quantity};{price}"] * (1 + sent_twice)
    return "\n".join(lines) + "\n"


FILES: dict[str, Callable[[], str]] = {"access.log": web_log, "orders.csv": dirty_orders}

if __name__ == "__main__":
    for name, generate in FILES.items():
        Path(sys.argv[1], name).write_text(generate(), encoding="utf-8", newline="\n")
