"""Write the issues that TorchBench files, each by its upstream's own rule, sign, precision and sections."""

from __future__ import annotations

import html
import json
import math
from typing import Any

import numpy as np
import pandas as pd

from perfkit.comparison import thresholds
from perfkit.comparison.comparing import Comparison
from perfkit.formats import torchbench_names
from perfkit.formats.output.signals import escape, has_torchbench_key, is_signal, torchbench_keys
from perfkit.formats.output.torchbench_file_writer import bisection_record
from perfkit.metrics import OK
from perfkit.reporting.markup import fenced, one_line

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
    signals = [f"- {escape(row.key)}: {row.change:+.5%}" for row in rows.itertuples()]
    parts = []
    if signals:
        version = escape(result.target.software.get("torch") or result.target.name)
        parts.append(f"# V2 Performance Signal Detected by TorchBench CI on '{version}'")
    parts.append(f"TorchBench CI has detected {'a' if signals else 'no'} performance signal.")
    for word, run in (("Base", result.baseline), ("Affected", result.target)):
        commit = run.commits.get("searched") or run.commits.get("torch")
        parts.append(f"{word} PyTorch version: {escape(run.software.get('torch') or 'unknown')}")
        parts.append(f"{word} PyTorch commit: {escape(commit or 'unknown')}")
    parts.append("\n".join(["Affected Tests:", *signals]))
    parts += [_footer("cc ", source.cc), _bisection(result), _footer("Bisection workflow link: ", source.workflow)]
    return "\n\n".join(filter(None, parts)) + "\n"


def write_optim(result: Comparison) -> str:
    return _userbenchmark_issue(result, "Optim Perf Signal Detected by TorchBench CI", thresholds.UPSTREAM["optim"])


def _userbenchmark_issue(result: Comparison, title: str, threshold: float) -> str:
    source = result.target.details.source_text
    signals, gone, added = _userbenchmark_bullets(result, threshold)
    errors = source.errors or (ERRORS if result.frame.new_failed.any() else NO_ERRORS)
    detected = signals or gone or added or errors != NO_ERRORS or source.bisection is not None
    parts = []
    if detected:
        tested = escape(result.target.commits.get("torch") or result.target.date or result.target.name)
        parts.append(f"# {title} on '{tested}'")
    parts.append(f"TorchBench CI has detected {'a' if detected else 'no'} performance signal or runtime regression.")
    later_wording = source.wording == "treatment"
    old_word, new_word = ("Control", "Treatment") if later_wording else ("Base", "Affected")
    for word, run in ((old_word, result.baseline), (new_word, result.target)):
        facts = f"{word} PyTorch commit: {escape(run.commits.get('torch', 'unknown'))}"
        if later_wording:
            facts += f"\n{word} PyTorch version: {escape(run.software.get('torch', 'unknown'))}"
        parts.append(facts)
    parts += [
        "\n".join(["Affected Tests:", *signals]),
        "\n".join([f"Tests that were no longer run on {new_word.lower()} commit:", *gone]),
        "\n".join([f"Tests that were newly added on {new_word.lower()} commit:", *added]),
        f"Runtime regressions found?\n{escape(errors)}",
        _bisection(result),
        _footer("GitHub workflow that triggered this issue: ", source.workflow),
        _footer("cc ", source.cc),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _userbenchmark_bullets(result: Comparison, threshold: float) -> tuple[list[str], list[str], list[str]]:
    """Those of the affected tests, of the tests that are no longer run, and of the new ones."""
    rows = result.frame
    keys, is_theirs = torchbench_keys(rows), has_torchbench_key(rows)
    is_timed = (rows.metric == "latency") | ((rows.metric == "compile_latency") & (rows["mode"] == "optimizer"))
    limits = pd.Series(np.where(keys.str.startswith("compile_time"), thresholds.OPTIM_COMPILE, threshold), rows.index)
    # A test that crashes in a run of perfkit's is, in upstream's files, a test that is missing.
    is_labelled = rows.label != ""
    is_gone = (rows.verdict == "removed") | ((rows.verdict == "broke") & ~is_labelled)
    is_new = ((rows.verdict == "fixed") & ~is_labelled) | ((rows.verdict == "added") & is_labelled)
    is_new |= (rows.verdict == "added") & ~rows.failing & ~rows.metric_only
    rows = rows.assign(key=keys, is_gone=is_gone, is_new=is_new, is_signal=is_signal(result, limits))

    signals, gone, added = [], [], []
    for row in rows[(is_timed | is_theirs) & (rows.metric != "speedup")].itertuples():
        bullet = f"- {escape(row.key)}:"
        if row.is_gone:
            gone.append(f"{bullet} {_published(row, 'old')}")
        elif row.is_new:
            added.append(f"{bullet} {_published(row, 'new')}")
        elif row.verdict in ("broke", "fixed") or row.cause_changed:
            signals.append(f"{bullet} {_published(row, 'old')} -> {_published(row, 'new')}")
        elif row.is_signal:
            signals.append(f"{bullet} {row.change:+.5%}")
    return signals, gone, added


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


def _footer(prefix: str, value: str) -> str:
    return prefix + html.escape(one_line(value), quote=False) if value else ""


def _bisection(result: Comparison) -> str:
    record = bisection_record(result)
    return "Result json:\n" + fenced(json.dumps(record, indent=2)) if record else ""
