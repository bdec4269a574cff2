"""Where a chain's records move between machines."""

from __future__ import annotations

from typing import NamedTuple

from workbench.builder.model.building import Built
from workbench.core.errors import WorkbenchError
from workbench.core.wording import counted
from workbench.plan import nodes
from workbench.plan.stages import plan_stages


class Crossing(NamedTuple):
    words: str
    help: str
    shuffles: bool = True


def crossings(built: Built) -> dict[int, Crossing]:
    """By the index of the step that each comes before."""
    if built.longest is None:
        return {}
    try:
        stages = plan_stages(built.longest.result.node)
    except WorkbenchError:  # a file has gone, which the preview reports at its step
        return {}
    places = {link.result.call: index for index, link in built.links.items()}
    found = {}
    for stage in stages:
        for before in stage.inputs:
            if before.shuffles and (index := places.get(before.calls[-1])) is not None:
                words = f"Shuffle to {counted(stage.partitions, 'reducer')}"
                found[index] = Crossing(words, before.ends_with)
    for index, link in built.links.items():
        joins = any(isinstance(n, nodes.Join) and n.call is link.result.call for n in link.nodes)
        if joins and index not in found:
            found[index] = Crossing("Broadcast", "the small side is copied to every task", False)
    return found
