"""Which cases get another pair, and how many rounds a pair takes."""

import math

import pandas as pd

from perfkit.case import Case
from perfkit.comparison.paired_stats import Forecast, Pair
from perfkit.details import Recipe
from perfkit.measuring import rounds
from perfkit.measuring.journal import TrialRecord
from perfkit.measuring.plan import Plan, Side
from perfkit.measuring.schedule import trials_of_pass

BACKENDS = {"eager": "eager", "inductor": "inductor"}


def plan(cases, budget, compiles=0):
    recipes = tuple(Recipe(Case(model=f"m{index}"), BACKENDS) for index in range(cases))
    return Plan(recipes, (Side(), Side()), processes=48, compiles=compiles, budget=budget)


def records(*pairs, seconds=10.0, inherited=False, rows=()):
    return [
        TrialRecord(index, process, seconds, [[], list(rows)], inherited)
        for index, count in enumerate(pairs)
        for process in range(count)
    ]


def open_row(index, have, needs, suspect=False, backend="eager", metric="latency"):
    row = Case(model=f"m{index}")._asdict() | {"backend": backend, "metric": metric}
    row |= {"pairs": have, "pairs_needed": needs or math.nan, "pair_spread": 0.02, "disputed": False}
    return row | {"harm": 0.1 if suspect else 0.0, "limit": 0.03, "least_harm": -0.01, "not_slower": False}


def next_pass(plan, records, open_rows):
    return trials_of_pass(plan, records, None if open_rows is None else pd.DataFrame(open_rows))


def chosen(*arguments):
    return [trial.recipe for trial in next_pass(*arguments)]


def test_every_case_gets_three_pairs_whatever_they_cost():
    assert chosen(plan(2, budget=1), records(2, 2), None) == [0, 1]
    assert chosen(plan(2, budget=1), records(3, 3), [open_row(0, 3, 5)]) == []


def test_settled_cases_pay_for_an_open_one_up_to_a_limit():
    assert chosen(plan(1, budget=50), records(9), [open_row(0, 9, 30)]) == []
    assert chosen(plan(10, budget=50), records(9, *[3] * 9), [open_row(0, 9, 30)]) == [0]
    assert chosen(plan(10, budget=50), records(20, *[3] * 9), [open_row(0, 20, 30)]) == []


def test_the_last_of_the_budget_goes_to_a_suspect_and_then_to_what_is_nearly_settled():
    rows = [open_row(0, 6, 30), open_row(1, 6, 7), open_row(2, 6, 40, suspect=True)]
    assert chosen(plan(3, budget=64), records(6, 6, 6), rows) == [2]
    assert chosen(plan(3, budget=67), records(6, 6, 6), rows) == [1, 2]


def test_a_case_that_no_number_of_pairs_would_clear_is_given_up():
    assert chosen(plan(1, budget=900), records(11), [open_row(0, 11, None)]) == [0]
    assert chosen(plan(1, budget=900), records(12), [open_row(0, 12, None)]) == []
    assert chosen(plan(1, budget=900), records(12), [open_row(0, 12, None, suspect=True)]) == [0]


def test_a_regression_is_never_left_one_pair_short():
    assert chosen(plan(1, budget=1), records(3), [open_row(0, 3, None, suspect=True)]) == [0]
    assert chosen(plan(1, budget=70), records(7), [open_row(0, 7, 8, suspect=True)]) == [0]
    assert chosen(plan(1, budget=70), records(7), [open_row(0, 7, 30, suspect=True)]) == []
    assert chosen(plan(1, budget=70), records(14), [open_row(0, 14, 15, suspect=True)]) == []


def test_a_further_pair_has_only_the_open_backends_and_compiles_cold_only_if_that_is_open():
    cold = [{"backend": "inductor", "metric": "compile_latency"}]
    (trial,) = next_pass(plan(1, 500, compiles=6), records(3, rows=cold), [open_row(0, 3, 5)])
    assert (trial.backends, trial.cold, trial.forecasts) == (["eager"], False, {"eager": Forecast(5, 0.02)})
    compiling = [open_row(0, 3, 5, backend="inductor", metric="compile_latency")]
    (trial,) = next_pass(plan(1, 500, compiles=6), records(3, rows=cold), compiling)
    assert (trial.backends, trial.cold) == (["inductor"], True)
    assert chosen(plan(1, 500, compiles=3), records(3, rows=cold), compiling) == []


def test_the_pairs_of_an_extended_run_cost_the_new_budget_nothing():
    assert chosen(plan(1, budget=15), records(20, inherited=True), [open_row(0, 20, 30)]) == [0]
    assert chosen(plan(1, budget=1), records(20, inherited=True), [open_row(0, 20, 30)]) == [0]


def test_rounds_follow_their_cost_and_their_share_of_the_noise():
    def wanted(noise, round_seconds, setup_seconds, effect=0.0):
        return round(rounds.paired_rounds(Pair(effect, noise**2 / 4, 4), round_seconds, setup_seconds, spread=0.01))

    assert wanted(0.01, 0.5, 8.0) == 4
    assert wanted(0.04, 0.5, 8.0) == 16
    assert wanted(0.01, 2.0, 8.0) == 2
    assert wanted(10.0, 0.5, 2.0) == 12  # never over three times the cost of setting up
    assert wanted(0.04, 0.5, 8.0, effect=0.8) == 4  # a doubling shows through that noise
    assert wanted(0.0, 0.01, 2.0) == 20
