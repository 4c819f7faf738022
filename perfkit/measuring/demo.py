"""`demo`: measure a planted slowdown, and report on it."""

from __future__ import annotations

from dataclasses import replace

from perfkit import reports
from perfkit.arguments import Location
from perfkit.measuring import measure
from perfkit.reporting import publishing
from perfkit.store import Store, StoreLike

DEMO_WORKLOADS = ("micro/pointwise", "micro/mlp", "micro/attention")
DEMO_NOTE = (
    "This slowdown was planted: the target ran with Inductor's vectorisation off (cpp.simdlen=1). "
    "The measurements are real."
)


def demo(*, out: Location = None, store: StoreLike = None, quiet: bool = False) -> publishing.Report:
    """Measure three workloads with and without a planted slowdown, store both sides, and return their `Report`.

    >>> perfkit.demo(out="reports/demo").path
    """
    opened = Store(store)
    name = opened.free_name("demo")
    result = measure.ab(
        DEMO_WORKLOADS,
        name=name,
        note=DEMO_NOTE,
        store=store,
        quiet=quiet,
        threads="single",
        target_options={"cpp.simdlen": 1},
        compiles=1,
        processes=4,
        budget=20,
    )
    opened.save(replace(result.baseline, name=opened.free_name(f"{name}-baseline")))
    return reports.report(name, out=out, store=store)
