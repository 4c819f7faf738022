"""Write the issues that TorchBench files, each by its upstream's own rule, sign, precision and sections."""

from __future__ import annotations

import html
import json
import math
from typing import Any

import pandas as pd

from perfkit.comparison import thresholds
from perfkit.comparison.comparing import Comparison
from perfkit.formats import torchbench_names
from perfkit.formats.output.signals import escape, has_torchbench_key, is_signal, torchbench_keys
from perfkit.formats.output.torchbench_file_writer import bisection_record
from perfkit.metrics import OK
from perfkit.reporting.markup import one_line
from perfkit.reporting.rendering import render

ERRORS = "An errors log was found. Please investigate runtime errors by looking into the logs of the workflow linked."
NO_ERRORS = "No runtime errors were found in the new benchmarks run--you are all good there!"


def write(result: Comparison) -> str:
    """The V2 issue; for a userbenchmark's results, the issue that they get instead."""
    source = result.target.details.source_text
    if source.userbenchmark is not None:
        name = escape(source.userbenchmark or "torch-nightly")
        title = f'V3 Performance Signal Detected by TorchBench Userbenchmark "{name}"'
        return _userbenchmark_issue(result, title, thresholds.UPSTREAM["torchbench"])
    rows = result.frame.assign(key=torchbench_keys(result.frame, suffix=False))
    rows = rows[(rows.metric == "latency") & is_signal(result, thresholds.UPSTREAM["torchbench"], inclusive=True)]
    return _render("torchbench_issue.md.j2", result, signals=list(rows.itertuples()))


def write_optim(result: Comparison) -> str:
    return _userbenchmark_issue(result, "Optim Perf Signal Detected by TorchBench CI", thresholds.UPSTREAM["optim"])


def _userbenchmark_issue(result: Comparison, title: str, threshold: float) -> str:
    source, rows = result.target.details.source_text, result.frame
    keys = torchbench_keys(rows)
    is_timed = (rows.metric == "latency") | ((rows.metric == "compile_latency") & (rows["mode"] == "optimizer"))
    is_listed = (is_timed | has_torchbench_key(rows)) & (rows.metric != "speedup")
    limits = pd.Series(threshold, rows.index).mask(keys.str.startswith("compile_time"), thresholds.OPTIM_COMPILE)
    # A test that crashes in a run of perfkit's is, in upstream's files, a test that is missing.
    is_labelled = rows.label != ""
    is_gone = (rows.verdict == "removed") | ((rows.verdict == "broke") & ~is_labelled)
    is_new = ((rows.verdict == "fixed") & ~is_labelled) | ((rows.verdict == "added") & is_labelled)
    is_new |= (rows.verdict == "added") & ~rows.failing & ~rows.metric_only
    rows = rows.assign(key=keys, status_changed=rows.verdict.isin(["broke", "fixed"]) | rows.cause_changed)
    is_affected = (rows.status_changed | is_signal(result, limits)) & ~is_gone & ~is_new

    sections = {"signals": is_affected, "gone": is_gone, "added": is_new}
    bullets = {name: list(rows[is_listed & chosen].itertuples()) for name, chosen in sections.items()}
    errors = source.errors or (ERRORS if rows.new_failed.any() else NO_ERRORS)
    detected = any(bullets.values()) or errors != NO_ERRORS or source.bisection is not None
    return _render("userbenchmark_issue.md.j2", result, title=title, detected=detected, errors=errors, **bullets)


def _render(template: str, result: Comparison, **values: Any) -> str:
    record = bisection_record(result)
    return render(
        template,
        baseline=result.baseline,
        target=result.target,
        source=result.target.details.source_text,
        bisection=record and json.dumps(record, indent=2),
        escape=escape,
        published=_published,
        with_links=_with_links,
        **values,
    )


def _published(row: Any, side: str) -> str:
    """One side's value in its key's own unit, or the text of its failure."""
    value, status = getattr(row, side), getattr(row, f"{side}_status")
    if status != OK:
        return escape(getattr(row, f"{side}_reason") if status == "failed" else status)
    if getattr(row, f"{side}_unit") == "pass":
        return "pass"
    if math.isnan(value):
        return "unknown"
    scale = torchbench_names.parse(row.key).scale
    return repr(value if scale == 1 else float(f"{value / scale:.15g}"))


def _with_links(text: str) -> str:
    """Escaped so that its mentions and addresses still work."""
    return html.escape(one_line(text), quote=False)
