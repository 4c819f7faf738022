"""The statistics against planted truth, by seeded simulation of the sampling that `ab` does."""

import math
import random

import pytest

from perfkit.comparison import stats


def sample(rng, effect, rows, noise=0.012, heavy=False):
    """Add pairs until a look decides; return the decision and the last estimate."""
    pairs = []
    for look in stats.LOOKS:
        while len(pairs) < look:
            wild = 8 if heavy and rng.random() < 0.1 else 1
            pairs.append(stats.Pair(rng.gauss(effect, noise * wild), 0.0))
        estimate = stats.paired(pairs)
        if (decision := stats.decide_paired(estimate, 0.03, rows)) != "unsure":
            break
    return decision, estimate


@pytest.mark.parametrize(("noise", "heavy"), [(0.012, False), (0.012, True), (0.15, False)])
def test_a_report_of_identical_sides_rarely_has_any_alarm(noise, heavy):
    rng = random.Random(0)
    reports = [[sample(rng, 0, 10, noise, heavy)[0] for _ in range(10)] for _ in range(120)]
    assert sum(bool({"up", "down"} & {*report}) for report in reports) <= 0.075 * len(reports)


@pytest.mark.parametrize("effect", [0, 0.03, 0.05])
def test_intervals_hold_the_truth_despite_early_stopping(effect):
    rng = random.Random(1)
    intervals = [sample(rng, effect, 10)[1].interval(stats.sequential_alpha()) for _ in range(400)]
    assert sum(low <= effect <= high for low, high in intervals) >= 0.95 * len(intervals)


def test_it_finds_five_percent_and_clears_nothing_of_that_size():
    rng = random.Random(2)
    assert sum(sample(rng, math.log(1.05), 20)[0] == "up" for _ in range(200)) >= 195
    assert sum(sample(rng, 0, 20)[0] == "flat" for _ in range(200)) >= 195
    assert sum(sample(rng, math.log(1.0301), 20)[0] == "flat" for _ in range(400)) <= 20


def test_clear_answers_cost_less():
    def mean_pairs(effect):
        rng = random.Random(3)
        return sum(sample(rng, effect, 10)[1].freedom + 1 for _ in range(100)) / 100

    assert mean_pairs(1.0) < 3.1 < mean_pairs(0) < mean_pairs(0.028)


def test_a_pair_ignores_interrupted_blocks():
    assert stats.pair([0.05] * 16 + [3.0, 2.0, 4.0, -2.0]) == pytest.approx((0.05, 0))


def test_pairs_that_agree_by_luck_are_no_steadier_than_their_rounds():
    assert stats.decide_paired(stats.paired([stats.Pair(0.1, 0.05**2)] * 3), 0.03, 1) == "unsure"
    assert stats.decide_paired(stats.paired([stats.Pair(0.1, 0.0)] * 3), 0.03, 1) == "up"


def test_what_more_it_would_take():
    assert stats.pairs_needed(stats.Estimate(0.0, 0.01, 2), 0.03, 1) == 9
    assert stats.pairs_needed(stats.Estimate(0.0, 0.2, 2), 0.03, 1) is None
