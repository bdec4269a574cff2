"""The merge round of a wide shuffle, which makes one block of many mappers' tiny ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.batch import concat
from workbench.batch.compaction import compact
from workbench.engine.tasks.frames import load
from workbench.engine.tasks.segments import Segment, Sent, deal, write_shares
from workbench.engine.tasks.task import Sink, Step, Task
from workbench.plan.source import Chunk


@dataclass
class BlockMerger(Sink):
    """Puts the segments for one span of reducers end to end, and writes each reducer's share."""

    step: Step
    reducers: int

    def drain(self, chunks: Iterator[Chunk], task: Task) -> Sent:
        blocks, sent = task.blocks[self.step.id], Sent()
        parts: list[Segment] = [load(frame) for block in blocks for frame in block]
        copies = None
        if any(part.copies is not None for part in parts):
            copies = np.concatenate(
                [np.zeros(len(p.keys), np.bool_) if p.copies is None else p.copies for p in parts]
            )
        targets = np.concatenate([part.targets for part in parts]).astype(np.intp)
        whole = Segment(
            compact(concat([part.keys for part in parts])),
            np.concatenate([part.counts for part in parts]),
            compact(concat([part.payload for part in parts])),
            parts[0].combined,
            copies=copies,
            mappers=len(blocks),
        )
        del parts
        write_shares(deal(whole, whole.groups(), targets, self.reducers), task.writer, sent)
        return sent
