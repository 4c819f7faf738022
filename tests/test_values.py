"""A summary, a comparison and a history take the same value from the same samples."""

import hashlib
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfkit
from perfkit.records import Run, table
from perfkit.trends.history import History


def repeats(*results, numbered=True):
    """A run of one latency. Each result is a value or a status."""
    rows = []
    for process, result in enumerate(results):
        outcome = {"status": result} if isinstance(result, str) else {"value": result}
        rows.append({"model": "m", "metric": "latency", "process": process if numbered else 0} | outcome)
    return Run(table(rows))


def by_each_route(run):
    (row,) = perfkit.compare(replace(run, baseline=run)).rows.itertuples()
    return [run.summary()["value"][0], row.new, History.of([(run, run.summary())]).values[0, 0]]


@pytest.mark.parametrize("numbered", [True, False])
def test_an_error_between_repeats_leaves_the_median_of_the_others(numbered):
    assert by_each_route(repeats(0.01, 0.01, "error", 0.02, numbered=numbered)) == [0.01] * 3


@given(st.lists(st.floats(1e-6, 10) | st.just("error"), max_size=6), st.floats(1e-6, 10))
def test_every_route_gives_one_value(earlier, last):
    assert len(set(by_each_route(repeats(*earlier, last)))) == 1


@given(st.lists(st.tuples(st.text(), st.floats()), max_size=4))
def test_a_fingerprint_is_what_the_first_release_gave(cells):
    run = Run(table({"model": text, "metric": "latency", "value": value + 0.0} for text, value in cells))
    lines = sorted(run.samples.to_csv(index=False).splitlines())
    assert run.fingerprint() == hashlib.sha256(json.dumps([["", {}, {}, {}, {}, ""], lines]).encode()).hexdigest()[:16]
