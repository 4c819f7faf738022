"""The issues of TorchBench and BladeDISC, each by its upstream's own rule, sign, precision and sections."""

from __future__ import annotations

import html
import json
import re
from typing import Any

from perfkit.case import EAGER
from perfkit.comparison.results import MOVED, Comparison, Row
from perfkit.errors import PerfkitError
from perfkit.formats import torchbench_names
from perfkit.formats.torchbench_issues import MODEL_LIST_CHANGED
from perfkit.formats.torchbench_names import Labeller
from perfkit.metrics import ABSENT, OK, SKIPPED
from perfkit.reporting.markup import fenced, one_line
from perfkit.values import Level

TORCHBENCH_THRESHOLD, OPTIM_THRESHOLD, OPTIM_COMPILE_THRESHOLD, BLADE_THRESHOLD = 0.07, 0.3, 2.0, 0.05
ERRORS = "An errors log was found. Please investigate runtime errors by looking into the logs of the workflow linked."
NO_ERRORS = "No runtime errors were found in the new benchmarks run--you are all good there!"
_BLADE_FIELDS = [(backend, "latency") for backend in ("disc", "blade", "dynamo-blade", "dynamo-disc")]
_BLADE_FIELDS += [("disc", "operators"), ("disc", "graphs"), ("dynamo-disc", "graphs"), ("dynamo-disc", "operators")]


def _text(text: str) -> str:
    """Scripts read these lines as well as people, so only what could act is escaped."""
    escaped = html.escape(one_line(text), quote=False).replace("-&gt;", "->")
    return re.sub(r"(@|#)(?=\w)", r"\1&#8288;", re.sub(r"[`*$~]|(?<=\])\((?=\w+:|/)", r"\\\g<0>", escaped))


def _fires(result: Comparison, row: Row, threshold: float, inclusive: bool = False) -> bool:
    if row.change is None or row.verdict in ("added", "removed"):
        return False
    if row.evidence == "paired":
        return row.verdict in MOVED
    if result.asked is not None and row.metric != "compile_latency":
        threshold = result.asked
    elif result.partial:  # it was published, so it passed the rule of its day
        return True
    size = round(abs(row.change), 12)
    return size >= threshold if inclusive else size > threshold


def _footer(result: Comparison, name: str, prefix: str) -> list[str]:
    value = result.target.details.get(name)
    return [f"{prefix}{html.escape(one_line(value), quote=False)}"] if value else []


def _bisection(result: Comparison) -> list[str]:
    found = bisection_record(result)
    return ["Result json:\n" + fenced(json.dumps(found, indent=2))] if found else []


def torchbench(result: Comparison) -> str:
    """The V2 issue; for a userbenchmark's results, the issue that they get instead."""
    if "userbenchmark" in result.target.details:
        return userbenchmark(result, TORCHBENCH_THRESHOLD)
    label = Labeller(row.case for row in result.results)
    rows = [
        row for row in result.results if row.metric == "latency" and _fires(result, row, TORCHBENCH_THRESHOLD, True)
    ]
    own = result.target.kind == "torchbench"
    version = _text(result.target.software.get("torch") or result.target.name)
    names = [row.level.label if own and row.level.label else label(*row.key, suffix=False) for row in rows]
    parts = [f"# V2 Performance Signal Detected by TorchBench CI on '{version}'"] * bool(rows)
    parts.append(f"TorchBench CI has detected {'a' if rows else 'no'} performance signal.")
    for word, run in (("Base", result.baseline), ("Affected", result.target)):
        facts = {
            "version": run.software.get("torch"),
            "commit": run.commits.get("searched") or run.commits.get("torch"),
        }
        parts += [f"{word} PyTorch {fact}: {_text(value or 'unknown')}" for fact, value in facts.items()]
    parts.append(
        "\n".join(["Affected Tests:", *(f"- {_text(n)}: {r.change:+.5%}" for n, r in zip(names, rows, strict=True))])
    )
    parts += (
        _footer(result, "cc", "cc ") + _bisection(result) + _footer(result, "workflow", "Bisection workflow link: ")
    )
    return "\n\n".join(parts) + "\n"


def optim(result: Comparison) -> str:
    return userbenchmark(result, OPTIM_THRESHOLD)


def userbenchmark(result: Comparison, threshold: float) -> str:
    details, label = result.target.details, Labeller(row.case for row in result.results)
    signals, gone, added = [], [], []
    for row in result.results:
        timed = row.metric == "latency" or (row.metric == "compile_latency" and row.case.mode == "optimizer")
        if not (timed or row.level.label and result.target.kind != "blade") or row.metric == "speedup":
            continue
        name = row.level.label if row.level.label and result.target.kind != "blade" else label(*row.key)
        old, new = _published(row.before, row.old, name), _published(row.after, row.new, name)
        # A test that crashes in a run of perfkit's is, in upstream's files, a test that is missing.
        lost, won = (not row.level.label and row.verdict == verdict for verdict in ("broke", "fixed"))
        if row.verdict == "removed" or lost:
            gone.append(f"- {_text(name)}: {old}")
        elif row.verdict == "added" and (row.level.label or not row.flags) or won:
            added.append(f"- {_text(name)}: {new}")
        elif row.verdict in ("broke", "fixed") or "cause_changed" in row.flags:
            signals.append(f"- {_text(name)}: {old} -> {new}")
        elif _fires(result, row, OPTIM_COMPILE_THRESHOLD if name.startswith("compile_time") else threshold):
            signals.append(f"- {_text(name)}: {row.change:+.5%}")
    later = details.get("wording") == "treatment"
    errors = details.get("errors") or (
        ERRORS if any(row.after and row.after.failed for row in result.results) else NO_ERRORS
    )
    signal = bool(signals or gone or added or errors != NO_ERRORS or "bisection" in details)
    on = _text(result.target.commits.get("torch") or result.target.date or result.target.name)
    job = 'V3 Performance Signal Detected by TorchBench Userbenchmark "{}"'.format(
        _text(details.get("userbenchmark") or "torch-nightly")
    )
    parts = [
        f"# {'Optim Perf Signal Detected by TorchBench CI' if threshold == OPTIM_THRESHOLD else job} on '{on}'"
    ] * signal
    parts.append(f"TorchBench CI has detected {'a' if signal else 'no'} performance signal or runtime regression.")
    for word, run in zip(
        ("Control", "Treatment") if later else ("Base", "Affected"), (result.baseline, result.target), strict=True
    ):
        version = f"\n{word} PyTorch version: {_text(run.software.get('torch', 'unknown'))}" * later
        parts.append(f"{word} PyTorch commit: {_text(run.commits.get('torch', 'unknown'))}{version}")
    commit = "treatment" if later else "affected"
    headings = (
        "Affected Tests:",
        f"Tests that were no longer run on {commit} commit:",
        f"Tests that were newly added on {commit} commit:",
    )
    parts += ["\n".join([heading, *lines]) for heading, lines in zip(headings, (signals, gone, added), strict=True)]
    parts += [f"Runtime regressions found?\n{_text(errors)}", *_bisection(result)]
    parts += _footer(result, "workflow", "GitHub workflow that triggered this issue: ") + _footer(result, "cc", "cc ")
    return "\n\n".join(parts) + "\n"


def _published(level: Level | None, value: float | None, label: str) -> str:
    """A value in its key's own unit, or the text of its failure."""
    if level is None or level.status != OK:
        return _text((level.reason if level.status == "failed" else level.status) if level else "")
    if level.unit == "pass":
        return "pass"
    scale = torchbench_names.parse(label).scale
    return "unknown" if value is None else repr(value if scale == 1 else float(f"{value / scale:.15g}"))


def blade(result: Comparison) -> str:
    """Here a plus sign means faster."""
    backends = list(dict.fromkeys(row.backend for row in result.results if row.backend != EAGER))
    fields = (
        _BLADE_FIELDS
        if {backend for backend, _ in _BLADE_FIELDS} & set(backends) and result.target.origin == "imported"
        else [
            *(field for field in _BLADE_FIELDS if field[0] in backends),
            *((backend, metric) for metric in ("latency", "operators", "graphs") for backend in backends),
        ]
    )
    place = {field: at for at, field in enumerate(dict.fromkeys(fields))}
    targets: dict[str, list[Row]] = {name: [] for name in result.target.details.get("model_list_changed", [])}
    for row in result.results:
        targets.setdefault(_target(result, row), []).append(row)
    lines = []
    for target, rows in targets.items():
        models = [{row.case.model for row in rows if getattr(row, side)} for side in ("before", "after")]
        if not rows or models[0] != models[1]:
            lines += [f"- {_text(target)}:", MODEL_LIST_CHANGED]
            continue
        rows = [row for row in rows if (row.backend, row.metric) in place]
        if not result.partial:
            rows.sort(key=lambda row: (row.case.model.lower(), place[row.backend, row.metric]))
        if own := [f"\t- {line}" for row in rows if (line := _blade_line(result, row))]:
            lines += [f"- {_text(target)}:", *own]
    parts = ["# [TorchBench] Performance Signal Detected"] * bool(lines)
    parts += [
        f"TorchBench CI has detected {'a' if lines else 'no'} performance signal.",
        "Affected Tests:",
        "\n".join(lines),
    ]
    location = _text(result.target.details.get("location") or result.target.name)
    return "\n\n".join(
        [*filter(None, parts), f"detail data can be seen in {location}\ncreated by TorchBench CI automatically\n"]
    )


def _target(result: Comparison, row: Row) -> str:
    if torchbench_names.blade_target(row.level.label):
        return row.level.label
    case = row.case
    precision = {long: short for short, long in torchbench_names.DTYPES.items()}.get(case.dtype, case.dtype or "fp32")
    rest = re.sub(r",? ", "_", result.name.configuration(case._replace(mode="", device="", dtype="")))
    return f"{torchbench_names.test_of(case)}-{case.device or 'cpu'}-{precision}{'_' * bool(rest)}{rest}"


def _blade_line(result: Comparison, row: Row) -> str:
    def cell(level: Level | None, value: float | None) -> float | str:
        if value is not None:
            return round(value * 1000, 3) if row.metric == "latency" else float(value)
        named = level and row.metric == "latency" and level.status not in (OK, ABSENT, SKIPPED)
        return _text(level.status) if level and named else "N/A"

    old, new = cell(row.before, row.old), cell(row.after, row.new)
    if row.after and row.after.status == "fail_accuracy" and result.target.origin != "imported":
        new = row.after.status if row.metric == "latency" else "N/A"
    field = {metric: word for word, metric in torchbench_names.BLADE_METRICS.items()}[row.metric]
    name = f"{_text(row.case.model)}[{_text(row.backend)} ({field})]"
    if isinstance(old, str) or isinstance(new, str):
        return "" if isinstance(old, str) and isinstance(new, str) else f"{name} status changed, {old} -> {new}"
    if row.metric != "latency":
        return f"{name} {old:.0f} -> {new:.0f}" if old != new else ""
    return (
        f"{name} {old} -> {new}, {round((old - new) / old * 100, 4):+}%"
        if old and _fires(result, row, BLADE_THRESHOLD)
        else ""
    )


def bisection_record(result: Comparison) -> dict[str, Any] | None:
    """TorchBench's result JSON: that of perfkit's own search, or the one that the target was published with."""
    for supplement in result.supplements:
        if own := supplement.json_fields().get("bisection"):
            return dict(own)
    return result.target.details.source_text.bisection


def bisection(result: Comparison) -> str:
    if not (record := bisection_record(result)):
        raise PerfkitError(f"{result.target.name} holds no bisection. Make one with `perfkit bisect`.")
    return json.dumps(record, indent=2, allow_nan=False) + "\n"
