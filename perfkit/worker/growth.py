"""Notice a call that gets slower the more often it is made, as one with a growing cache does."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Sequence

FEWEST_BLOCKS, MOST_BLOCKS = 6, 60
STEADILY = 0.75  # the share of all pairs of blocks in which the later one is the slower
SUSPECT, CONFIRMED = 1.12, 1.06  # the last third of the blocks over the first
PLAIN = 2.0, 0.9  # a rise that is so large and so steady needs no second look


def rises(times: Sequence[float], by: float, steadily: float = STEADILY) -> bool:
    if len(times) < FEWEST_BLOCKS:
        return False
    times = times[:: len(times) // MOST_BLOCKS + 1]
    later_is_slower = [later > earlier for earlier, later in itertools.combinations(times, 2)]
    first, last = ends(times)
    return statistics.fmean(later_is_slower) >= steadily and last > by * first


def ends(times: Sequence[float]) -> tuple[float, float]:
    """The medians of the first third and of the last."""
    third = max(len(times) // 3, 1)
    return statistics.median(times[:third]), statistics.median(times[-third:])
