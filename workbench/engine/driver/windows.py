"""The kernel's side of a window: tell each sorted partition what lies before and after it."""

from __future__ import annotations

from workbench.batch import Batch, Values
from workbench.engine.driver.partitions import Partitions, stored_partition
from workbench.engine.driver.stage_runner import StageRunner
from workbench.engine.tasks.window import EndFinder, ItemMaker, Scanner, joined, leading, lookahead
from workbench.plan import nodes as n


def window(runner: StageRunner, node: n.Window, partitions: Partitions) -> Partitions:
    inner, step = runner.step(node, counted=False), runner.step(node)
    maker, scans = ItemMaker(inner, node.key, node.values), list(node.scans.values())
    items = [part.then(maker) for part in partitions]
    if len(items) == 1:
        return [items[0].then(Scanner(step, node.scans))]
    outputs = runner.run(items, EndFinder(inner, scans))
    afters: list[Batch] = [Values([])]
    for output in outputs[:0:-1]:
        afters.append(leading([output.report.value.head, afters[-1]], lookahead(scans)))
    scanned, before = [], None
    for output, after in zip(outputs, reversed(afters), strict=True):
        loaded = stored_partition(inner, [output.whole()])
        scanned.append(loaded.then(Scanner(step, node.scans, before, after)))
        if edge := output.report.value.edge:
            before = joined(step, scans, before, edge)
    return scanned
