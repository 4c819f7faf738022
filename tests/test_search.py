"""The search alone, on a simulated machine whose truth is known."""

import math
import random

import pytest
from evaluation import bisection as evaluation

from perfkit.bisection.search import Search
from perfkit.case import keys_in
from perfkit.comparison import frames
from perfkit.comparison.comparing import compare_runs
from perfkit.records import Run, table

PAIRS = (3, 4, 6, 9, 14, 24, 48)  # at which the simulated machine looks


class Machine:
    """Each test maps commits to the factor that they bring in, or to the status that it has from then on."""

    def __init__(self, noise=0.005, seed=0, **tests):
        self.tests, self.noise, self.random, self.asked = tests, noise, random.Random(seed), []

    def side(self, place, models, pairs):
        for model in models:
            changes = [change for at, change in sorted(self.tests[model].items()) if at <= place]
            status = ["ok", *(change for change in changes if isinstance(change, str))][-1]
            level = math.prod(change for change in changes if not isinstance(change, str))
            for process in range(pairs):
                value = level * math.exp(self.random.gauss(0, self.noise))
                yield {
                    "model": model,
                    "backend": "eager",
                    "metric": "latency",
                    "process": process,
                    "status": status,
                    "value": value,
                }

    def compare(self, left, right, models, pairs):
        old, new = (Run(table(self.side(place, models, pairs)), origin="paired") for place in (left, right))
        return compare_runs(old, Run(new.samples, origin="paired", baseline=old)).frame

    def measure(self, left, right, stage, tests, is_settled):
        for pairs in PAIRS:
            rows = by_key(self.compare(left, right, sorted({key.case.model for key in tests}), pairs))
            if all(is_settled(key, rows[key]) for key in tests):
                break
        self.asked.append((left, right, stage, pairs))
        return {key: rows[key] for key in tests}

    def search(self, unbuildable=()):
        signals = frames.having(self.compare(0, 63, self.tests, 24), "regression", "improvement", "broke")
        answers = Search(evaluation.LINE, by_key(signals), self.measure, lambda at: at not in unbuildable).run()
        self.shares = [answer.share for answer in answers]
        return sorted((a.key.case.model, a.kind, a.left.place, a.right.place) for a in answers)


def by_key(rows):
    return dict(zip(keys_in(rows), rows.itertuples(), strict=True))


@pytest.mark.parametrize("place", [1, 17, 32, 63])
def test_one_culprit_takes_six_steps_and_a_check(place):
    machine = Machine(a={place: 1.1})
    assert machine.search() == [("a", "culprit", place - 1, place)]
    assert len({step[:3] for step in machine.asked}) <= 8 and machine.shares == [pytest.approx(1, abs=0.2)]


def test_tests_share_steps_and_each_may_have_several_culprits():
    machine = Machine(a={10: 1.2, 50: 1.06}, b={12: 0.8})
    assert machine.search() == [("a", "culprit", 9, 10), ("a", "culprit", 49, 50), ("b", "culprit", 11, 12)]
    assert [step[:3] for step in machine.asked].count((0, 31, "step")) == 1


def test_a_commit_that_moves_the_other_way_is_not_blamed():
    assert Machine(a={10: 0.8, 50: 1.5}).search() == [("a", "culprit", 49, 50)]


def test_a_small_culprit_is_followed_though_each_step_measures_less_of_it():
    machine = Machine(noise=0.0005, a={1: 1.05})
    measure, factors = machine.measure, iter([1.037])

    def shrinking(*step):
        machine.tests["a"] = {1: next(factors, 1.028)}
        return measure(*step)

    machine.measure = shrinking
    assert machine.search() == [("a", "culprit", 0, 1)]


def test_drift_blames_nobody():
    assert Machine(noise=0.001, a=dict.fromkeys(range(1, 64), 1.0015)).search() == [("a", "drift", 0, 63)]


@pytest.mark.parametrize("seed", range(5))
def test_drift_in_noise_is_recognised_in_a_few_steps(seed):
    machine = Machine(noise=0.004, seed=seed, a=dict.fromkeys(range(1, 64), 1.0015))
    assert [kind for _, kind, _, _ in machine.search()] == ["drift"]
    assert len(machine.asked) <= 8


def test_when_time_is_up_the_stretches_that_remain_are_the_answer():
    machine = Machine(a={40: 1.1})
    measure = machine.measure

    def twice(*step):
        return measure(*step) if len(machine.asked) < 2 else {}

    machine.measure = twice
    assert machine.search() == [("a", "unsettled", 31, 47)]


def test_unbuildable_commits_give_a_range_only_beside_the_culprit():
    assert Machine(a={40: 1.1}).search(unbuildable={31, 32, 47}) == [("a", "culprit", 39, 40)]
    assert Machine(a={40: 1.1}).search(unbuildable={39, 40}) == [("a", "range", 38, 41)]


def test_a_failure_is_followed_past_commits_that_fail_otherwise():
    assert Machine(a={30: "timeout", 33: "ok", 44: "crash"}).search() == [("a", "culprit", 43, 44)]


@pytest.mark.slow
def test_noise_brings_more_samples_and_never_a_wrong_commit():
    machines = [Machine(noise=0.04, seed=seed, a={1 + 6 * seed: 1.1}) for seed in range(10)]
    answers = [(1 + 6 * seed, machine.search()) for seed, machine in enumerate(machines)]
    assert all(right == place for place, found in answers for _, kind, _, right in found if kind == "culprit")
    assert sum(("a", "culprit", place - 1, place) in found for place, found in answers) >= 8
    assert any(pairs > 6 for machine in machines for *_, pairs in machine.asked)


def test_a_drift_in_much_noise_is_told_without_settling_each_piece():
    tally = evaluation.simulate("drift of 10%", noise=0.02, searches=50)
    assert tally["right"] >= 47 and tally["wrong"] == 0 and tally["median pairs"] < 100


@pytest.mark.parametrize("planted", ["10%", "4%", "5% and 5%", "20% and 4%"])
def test_one_or_two_culprits_in_much_noise_are_no_drift(planted):
    tally = evaluation.simulate(planted, noise=0.02, searches=50)
    assert tally["right"] >= 42 and tally["wrong"] == tally["called drift"] == 0


def test_a_culprit_within_a_drift_is_found():
    found = Machine(noise=0.002, a=dict.fromkeys(range(1, 64), 1.0015) | {40: 1.08}).search()
    assert [kind for _, kind, _, _ in found] == ["culprit", "drift"] and found[0][2:] == (39, 40)
