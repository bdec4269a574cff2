"""Operations that meet several time zones in one column."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from workbench.batch import Batch, Repeated, Values
from workbench.batch.compaction import rejoined
from workbench.batch.keying import group
from workbench.expr import operations as ops
from workbench.expr.kernels.operands import constants, is_arrow, name_of
from workbench.expr.times import to_zone
from workbench.expr.tree import Call

_LEAST_SHARE = 32


def to_zones(call: Call, operands: Sequence[Batch]) -> Batch | None:
    """Each time in a zone of its own."""
    from workbench.expr import kernels

    moves = call.operation is to_zone or name_of(call.operation) == "astimezone"
    if moves and len(operands) == 2 and is_arrow(operands[0]) and not constants(operands[1:]):
        if operands[1].missing() is not None:
            return None
        given = operands[1]
        if call.operation is not to_zone:  # equal zones may have different names
            given = Values(list(map(id, Values.of(given).values)))
        if (zones := group(given)[1]).count * _LEAST_SHARE <= len(given):
            times, names = operands
            shares = (
                [times.take(own), Repeated(names.row(own[0]), len(own))] for own in zones.members()
            )
            return rejoined(zones, [kernels.applied(call, share) for share in shares])
    return None


def by_zone(call: Call, operands: Sequence[Batch], times: Batch) -> Batch:
    """For times of several zones: their instants where those decide, or else a zone at a time."""
    from workbench.batch.arrow.zones import Zoned
    from workbench.expr import kernels

    assert isinstance(times, Zoned)
    compares = call.operation in (*ops.ORDERINGS, *ops.EQUALITIES, operator.sub)
    are_times = compares and all(one.zones() for one in operands)
    if (are_times or (call.operation is to_zone)) and times.ordinals() is not None:
        return kernels.applied(call, [times.instants if one is times else one for one in operands])
    owners = times.shares()
    parts = (kernels.applied(call, [one.take(own) for one in operands]) for own in owners.members())
    return rejoined(owners, list(parts))
