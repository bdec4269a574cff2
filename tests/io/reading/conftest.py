"""Sources are read here as the engine reads them, but in this process, which is quick."""

import pickle
from typing import NamedTuple

import pytest

from workbench.plan.source import LeftOut, Misfit


class Outcome(NamedTuple):
    records: list
    lines: list
    rejected: list
    splits: int


def _scan(pipe, count=1, fields=None):
    source, wanted = pipe.node.source, None if fields is None else frozenset(fields)
    for _ in range(20):
        splits = pickle.loads(pickle.dumps(source.splits(count, wanted)))
        try:
            # Last first: no split may count on the one before it having been read.
            parts = [_read(split, wanted) for split in reversed(splits)][::-1]
        except Misfit as misfit:
            source.learn(pickle.loads(pickle.dumps(misfit.correction)))
        else:
            assert 1 <= len(splits) <= count
            return Outcome(*([x for part in parts for x in part[i]] for i in range(3)), len(splits))
    raise AssertionError("the source learns nothing")


def _read(split, fields):
    records, lines, rejected = [], [], []

    def reject(text, error, where):
        if not isinstance(error, LeftOut):
            rejected.append((where.line, text, str(error)))

    for batch, origin in split.read(fields, reject):
        records += batch.rows()
        lines += [origin.locate(index).line for index in range(len(batch))]
    return records, lines, rejected


@pytest.fixture(scope="session")
def scan():
    return _scan


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a file in the current folder, and gives its name."""
    monkeypatch.chdir(tmp_path)

    def write(content, name="data.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Makes small files meet the block boundaries and cuts that large ones do."""
    from workbench.io import lines, source
    from workbench.io.csv import records

    def small_parts(stream, length, *sizes, parts=lines.raw_parts):
        return parts(stream, length, 7)

    monkeypatch.setattr(lines, "raw_parts", small_parts)
    monkeypatch.setattr(source, "HEAD", 0)
    monkeypatch.setattr(records, "_LOOKAHEAD", 12)
