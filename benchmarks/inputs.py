"""Seeded input files for the benchmarks, written once to a folder of your choice."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

DATA = Path(__file__).parent.parent / "data"
KINDS = ["view", "click", "cart", "buy"]
COUNTRIES = [a + b for a in "BCDEFGHIJK" for b in "AEIOU"]


@dataclass(frozen=True)
class Inputs:
    folder: Path

    def __getitem__(self, name: str) -> str:
        return str(self.folder / name)

    def cut(self, name: str, count: int) -> list[str]:
        """The same lines as `count` files."""
        parts = [self.folder / f"{name}.{index}-of-{count}" for index in range(count)]
        if not parts[-1].exists():
            lines = (self.folder / name).read_bytes().splitlines(keepends=True)
            size = -(-len(lines) // count)
            for index, part in enumerate(parts):
                part.write_bytes(b"".join(lines[index * size : (index + 1) * size]))
        return list(map(str, parts))


def zipf(random: np.random.Generator, values: int, count: int, exponent: float) -> np.ndarray:
    weights = np.arange(1, values + 1) ** -exponent
    return random.choice(values, count, p=weights / weights.sum())


def write_table(path: Path, columns: dict[str, np.ndarray]) -> None:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    with path.open("wb") as file:
        if path.suffix == ".csv":
            file.write(",".join(columns).encode() + b"\n")
            file.writelines(",".join(map(str, row)).encode() + b"\n" for row in rows)
        else:
            file.writelines(
                orjson.dumps(dict(zip(columns, row, strict=True))) + b"\n" for row in rows
            )


def write_words(path: Path, random: np.random.Generator, count: int) -> None:
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    vocabulary = np.array(
        ["".join(random.choice(letters, n)) for n in random.integers(2, 10, 50_000)], object
    )
    lines = vocabulary[zipf(random, len(vocabulary), count // 10 * 10, 1.05)].reshape(-1, 10)
    path.write_text("".join(" ".join(line) + "\n" for line in lines.tolist()))


def generate(root: Path, events: int, seed: int) -> Inputs:
    """`events` six-field events with a tenth as many users, and ten times as many words."""
    folder = root / f"{events}-{seed}"
    if (folder / "complete").exists():
        return Inputs(folder)
    folder.mkdir(parents=True, exist_ok=True)
    random, users = np.random.default_rng(seed), max(1, events // 10)
    write_words(folder / "words.txt", random, 10 * events)

    def names(prefix: str, numbers: np.ndarray) -> np.ndarray:
        return np.char.add(prefix, numbers.astype(str))

    columns = {
        "id": np.arange(events),
        "user": names("u", random.integers(0, users, events)),
        "kind": random.choice(KINDS, events),
        "country": random.choice(COUNTRIES, events),
        "amount": random.gamma(2, 30, events).round(2),
        "item": names("i", zipf(random, events, events, 1.1)),
    }
    write_table(folder / "events.jsonl", columns)
    write_table(folder / "events.csv", columns)
    write_table(
        folder / "users.jsonl",
        {"user": names("u", np.arange(users)), "segment": random.integers(0, 20, users)},
    )
    write_table(
        folder / "items.jsonl",
        {"item": names("i", np.arange(events)), "shelf": random.integers(0, 100, events)},
    )
    # Every page has a link in and a link out, so that no rank leaks away.
    ring = np.arange(users)
    sources = np.concatenate([ring, random.integers(0, users, events - users)])
    targets = np.concatenate([(ring + 1) % users, zipf(random, users, events - users, 0.8)])
    write_table(folder / "links.csv", {"src": sources, "dst": targets})
    # Unpacked, since the peers cannot split a gzip file.
    (folder / "flights.csv").write_bytes(gzip.decompress((DATA / "flights.csv.gz").read_bytes()))
    (folder / "planes.csv").write_bytes((DATA / "planes.csv").read_bytes())
    (folder / "complete").touch()
    return Inputs(folder)
