"""From the samples of a paired run to each row's change, its intervals, and what it would take to settle it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from perfkit.case import EAGER, Key
from perfkit.comparison import paired_stats
from perfkit.comparison.paired_stats import Pair, PairedEstimate
from perfkit.metrics import INTERLEAVED
from perfkit.values import Level

# The 5% chance of any false alarm in a report is shared like this, so that other rows do not dilute the latencies.
FALSE_ALARMS = {"latency": 0.03, "compile_latency": 0.01, "other": 0.01}
DISAGREEMENT = 0.05  # the level of the test that sets interleaved rounds aside

Levels = dict[Key, Level]


class PairedChange(NamedTuple):
    pairs: list[Pair]
    estimate: PairedEstimate | None  # None for a single pair
    strict_alpha: float  # the row's share of the report's chance of a false alarm


def paired_changes(keys: Iterable[Key], old: Levels, new: Levels, shards: int) -> dict[Key, PairedChange]:
    """For those of `keys` that have pairs."""
    pairs = {key: found for key in keys if (found := list(_pairs_of(key, old, new).values()))}
    alike = defaultdict(list)
    for key, own in pairs.items():
        if len(own) > 1:
            alike[key.metric, key.case.device, key.case.threads].append(key)
    estimates: dict[Key, PairedEstimate] = {}
    for group in alike.values():
        estimates.update(zip(group, paired_stats.estimate_together([pairs[key] for key in group]), strict=True))
    sizes = Counter(map(_family, pairs))
    return {
        key: PairedChange(own, estimates.get(key), FALSE_ALARMS[_family(key)] / sizes[_family(key)] / shards)
        for key, own in pairs.items()
    }


def _family(key: Key) -> str:
    return key.metric if key.metric in FALSE_ALARMS else "other"


def _pairs_of(key: Key, old: Levels, new: Levels) -> dict[int, Pair]:
    """By process."""
    if key.metric == "speedup":
        eager = _pairs_of(Key(key.case, EAGER, "latency"), old, new)
        compiled = _pairs_of(key._replace(metric="latency"), old, new)
        return {
            process: Pair(eager[process].effect - own.effect, eager[process].variance + own.variance)
            for process, own in compiled.items()
            if process in eager
        }
    in_turn = _round_effects(key, old, new)
    pairs = {process: paired_stats.pair(effects) for process, effects in in_turn.items()}
    if key.metric != "latency":
        return pairs
    rounds = _round_effects(key._replace(metric=INTERLEAVED), old, new)
    interleaved = {process: paired_stats.pair(effects) for process, effects in rounds.items() if process in in_turn}
    distances = [effect - own.effect for process, own in interleaved.items() for effect in in_turn[process]]
    level = DISAGREEMENT  # in full at every look where interleaving may be hiding a slowdown
    if sum(distances) < 0:
        level *= paired_stats.spent_at(max(len(pairs), 2))
    if paired_stats.agree(distances, level):
        return pairs | interleaved
    return {process: own._replace(disputed=process in interleaved) for process, own in pairs.items()}


def _round_effects(key: Key, old: Levels, new: Levels) -> dict[int, list[float]]:
    """For each process, the effects between the blocks that were timed next to each other."""
    if key not in old or key not in new:
        return {}
    found = {}
    for process, before in old[key].samples.items():
        after = new[key].samples.get(process, {})
        both = [number for number in before if before[number] > 0 and after.get(number, 0) > 0]
        if both:
            found[process] = [math.log(after[number]) - math.log(before[number]) for number in both]
    return found
