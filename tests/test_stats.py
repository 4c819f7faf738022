"""The paired statistics against planted truth, by seeded simulation of the sampling that `ab` does."""

import math
import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import rows_of
from evaluation import suites
from scipy import stats as scipy_stats

import perfkit
from perfkit.comparison import paired_stats, stats
from perfkit.comparison.intervals import proven_moves
from perfkit.comparison.paired_stats import Pair, estimate_together
from perfkit.metrics import INTERLEAVED
from perfkit.records import Run, table

THRESHOLD = math.log(1.03)


def decide(effect, interval, strict):
    """By the comparison's own rule, which takes anything that has these columns."""
    row = {
        "harm": effect,
        "least_harm": interval.low,
        "most_harm": interval.high,
        "margin": strict.high - interval.high,
    }
    move = proven_moves(
        SimpleNamespace(least_move=THRESHOLD, **{name: np.float64(value) for name, value in row.items()})
    )
    if move:
        return "up" if move > 0 else "down"
    return "flat" if max(-interval.low, interval.high) <= THRESHOLD else "unsure"


def sample(rng, effect, noise=0.012, others=5, their_noise=0.012, heavy=False):
    """Add pairs to one row, beside `others` of three pairs, until it is settled. Its decision and last interval."""
    beside = [[Pair(rng.gauss(0, their_noise)) for _ in range(3)] for _ in range(others)]
    pairs = []
    while len(pairs) < 24:
        wild = 8 if heavy and rng.random() < 0.1 else 1
        pairs.append(Pair(rng.gauss(effect, noise * wild)))
        if len(pairs) >= 3:
            estimate = estimate_together([pairs, *beside])[0]
            interval = estimate.interval(stats.ALPHA)
            decision = decide(estimate.effect, interval, estimate.interval(0.03 / (1 + others)))
            if decision != "unsure" or interval.high <= THRESHOLD:
                break
    return decision, interval


def paired(rounds):
    """`rounds` maps a model and a metric to the change in each round of each pair."""

    def side(changed):
        rows = []
        for (model, metric), pairs in rounds.items():
            for process, changes in enumerate(pairs):
                place = {"model": model, "backend": "inductor", "metric": metric, "process": process}
                for number, change in enumerate(changes):
                    rows.append(place | {"round": number, "value": 1e8 * (1 + change if changed else 1)})
        return Run(table(rows), origin="paired")

    return rows_of(perfkit.compare(replace(side(True), baseline=side(False))))


def test_the_shares_of_all_looks_add_up_to_the_error_rate():
    assert sum(map(paired_stats.spent_at, range(2, 100_000))) == pytest.approx(1, abs=1e-4)


def test_a_row_alone_gets_students_interval():
    effects = [0.02, 0.05, 0.01, 0.06, 0.03, 0.04]
    alpha = 0.05 * paired_stats.spent_at(6)
    expected = scipy_stats.ttest_1samp(effects, 0).confidence_interval(1 - alpha)
    assert estimate_together([list(map(Pair, effects))])[0].interval(0.05) == pytest.approx(tuple(expected), abs=1e-4)


def test_three_pairs_are_worth_more_beside_rows_that_are_alike():
    own = [Pair(0.19), Pair(0.18), Pair(0.17)]
    alone = estimate_together([own])[0].interval(0.05)
    together = estimate_together([own, *[[Pair(0.01), Pair(0.0), Pair(-0.01)]] * 10])[0].interval(0.05)
    assert together.high - together.low < 0.6 * (alone.high - alone.low)


@pytest.mark.parametrize(("noise", "heavy"), [(0.012, False), (0.012, True), (0.06, False), (0.24, False)])
def test_intervals_hold_the_truth_despite_early_stopping_and_quieter_neighbours(noise, heavy):
    rng = random.Random(1)
    outcomes = [sample(rng, 0, noise, heavy=heavy) for _ in range(150)]
    assert sum(low <= 0 <= high for _, (low, high) in outcomes) >= 0.9 * len(outcomes)
    assert sum(decision in ("up", "down") for decision, _ in outcomes) <= 0.04 * len(outcomes)


def test_it_finds_five_percent_and_clears_nothing_of_the_thresholds_size():
    rng = random.Random(2)
    assert sum(sample(rng, math.log(1.05))[0] == "up" for _ in range(100)) >= 97
    assert sum(sample(rng, 0)[1].high <= THRESHOLD for _ in range(100)) >= 97
    assert sum(sample(rng, math.log(1.0301))[1].high <= THRESHOLD for _ in range(200)) <= 10


def test_a_noisy_regression_is_not_cleared_on_the_word_of_quiet_neighbours():
    rng = random.Random(3)
    assert sum(sample(rng, math.log(1.10), noise=0.06)[1].high <= THRESHOLD for _ in range(200)) <= 4


def test_a_suite_finds_its_slowdowns_in_few_pairs():
    counts = suites.simulate(0, cases=60, slower=6, between=0.008, rounds=0.01)
    assert (counts["planted found"], counts["false alarms"]) == (6, 0)
    assert counts["pairs"] <= 5 * counts["cases"]


def test_a_pair_ignores_interrupted_blocks():
    assert paired_stats.pair([0.05] * 16 + [3.0, 2.0, 4.0, -2.0]) == pytest.approx(paired_stats.Pair(0.05, 0, 20))


def test_pairs_that_agree_by_luck_are_no_steadier_than_their_rounds():
    assert estimate_together([[Pair(0.05, 0.05**2)] * 3])[0].interval(0.05).low < 0
    assert estimate_together([[Pair(0.05, 0.0)] * 3])[0].interval(0.05).low > 0.04


def test_other_metrics_do_not_dilute_a_latency():
    latency = {("m", "latency"): [[0.20], [0.18], [0.22]]}
    memory = {(f"m{model}", "peak_memory"): [[0.0], [0.01], [-0.01]] for model in range(300)}
    alone, among = (paired(rounds)["m", "inductor", "latency"] for rounds in (latency, latency | memory))
    assert (among.verdict, among.low, among.margin, among.pair_spread) == (
        alone.verdict,
        alone.low,
        alone.margin,
        alone.pair_spread,
    )


def test_a_doubling_is_found_in_three_pairs_among_600_rows():
    rng = random.Random(4)
    rounds = {(f"m{model}", "latency"): [[rng.gauss(0, 0.01)] for _ in range(3)] for model in range(600)}
    rounds["m0", "latency"] = [[1.0], [1.02], [0.98]]
    assert [key[0] for key, row in paired(rounds).items() if row.verdict in ("regression", "improvement")] == ["m0"]


@pytest.mark.parametrize(("sign", "disputed"), [(1, True), (-1, False)])
def test_interleaved_rounds_are_set_aside_sooner_where_they_may_hide_a_slowdown(sign, disputed):
    whole = sign * np.array([[0.10, 0.02], [0.09, 0.03], [0.11, 0.01]])
    interleaved = [[0.001, -0.001], [0.002, 0.0], [-0.002, 0.0]]
    (row,) = paired({("m", "latency"): whole.tolist(), ("m", INTERLEAVED): interleaved}).values()
    assert row.disputed == disputed
    assert (row.verdict == "unchanged") != disputed


def test_interleaved_rounds_count_only_where_whole_calls_agree():
    interleaved = {("m", INTERLEAVED): [[0.001, -0.001], [0.002, 0.0], [-0.002, 0.0]]}
    noisy = paired({("m", "latency"): [[0.08, -0.05], [-0.06, 0.02], [0.07, -0.01]]} | interleaved)
    assert list(noisy) == [("m", "inductor", "latency")]
    assert noisy["m", "inductor", "latency"].verdict == "unchanged"
    slower = paired({("m", "latency"): [[0.2, 0.21], [0.19, 0.2], [0.21, 0.2]]} | interleaved)
    assert slower["m", "inductor", "latency"].verdict == "regression"
    assert slower["m", "inductor", "latency"].disputed
    assert not noisy["m", "inductor", "latency"].disputed
