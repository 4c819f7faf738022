"""The issues that TorchBench and BladeDISC file: a few headings, and a bullet for each signal."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import pandas as pd

from perfkit.details import Details
from perfkit.formats import torchbench_results
from perfkit.formats.bladedisc import BLADE_METRICS, MODEL_LIST_CHANGED, blade_target
from perfkit.formats.common import documents
from perfkit.formats.common.outcomes import build, outcomes
from perfkit.formats.common.text import Refused, json_values
from perfkit.formats.torchbench_names import parse_all
from perfkit.records import Notice, Run, find_date, table
from perfkit.units import listed

LONGEST_LINE = 2000
LOWEST_THRESHOLD = 7  # percent; no nightly job of TorchBench reports less

_MARKER = re.compile(r"^\W{0,9}(TorchBench CI has detected|Affected Tests:)", re.IGNORECASE | re.MULTILINE)
_QUOTED = re.compile(  # a signal's line, without the issue around it
    r"^[^|\t\n]{0,20}(?:test\\?_(?:train|eval)\\?\[|model=|\S{1,99}, \w+, (?:cuda|cpu), )"
    r"[^|\t\n]{1,300}: ?[+-]?[\d.]+ ?%\W*$"
    r"|^.{1,200}\[\S+ \((?:latency|clusters|compiled)\)\\?\] .{1,60}(?:->|→)",
    re.MULTILINE,
)
_LIKE_A_SIGNAL = r"[\w./-]+\[|model=|(?:\S+, ){2,3}(?:cuda|cpu)\b|\S+: [+-]?\d\S*$"
_BUILD = re.compile(r"(base|control|affected|treatment) pytorch (version|commit): ?(\S+)", re.IGNORECASE)
_SECTIONS = {"signals": "affected tests", "old": "tests that were no longer run", "new": "tests that were newly added"}
_FOOTERS = {  # their text is kept in the run's details
    "cc": r"cc (?P<text>@.*)",
    "errors": r"runtime regressions found\? ?(?P<text>.*)",
    "workflow": r"(?:bisection workflow link|github workflow that triggered this issue): ?(?P<text>.*)",
    "location": r"detail data can be seen in (?P<text>\S*).*",
}
# A kind of line -> its pattern. The first that fits counts.
_LINES = {
    **{section: f"(?P<text>{heading}).*" for section, heading in _SECTIONS.items()},
    "build": r"(?P<text>.* pytorch (?:version|commit):.*)",
    "title": r"(?P<text>.*signal detected.*)",
    **_FOOTERS,
    "end": r"(?P<text>result json:|bisection result:|created by torchbench ci).*",
    "target": r"(?P<target>(?:eval|train)-\w+-[a-z0-9]+(?:[_-].+)?):",
    "list_changed": f"(?P<text>{MODEL_LIST_CHANGED})",
    "blade": rf"(?P<label>(?P<model>.+)\[(?P<backend>\S+) \((?P<field>{'|'.join(BLADE_METRICS)})\)\]) "
    r"(?:status changed, ?)?(?P<old>\S+?) ?(?:->|→) ?(?P<new>\S+?)(?:, ?[+-]?[\d.e-]+ ?%)?",
    "percent": r"(?P<label>.+): ?(?P<percent>[+-]?(?:\d+(?:[.,]\d+)?(?:e[+-]?\d+)?|inf)) ?%",
    "transition": r"(?P<label>.+?(?:metric=\w+|\]\w*)): (?P<old>.+?) ?(?:->|→) ?(?P<new>.+)",
    "value": r"(?P<label>.+?): (?P<text>\D.*|\d+(?:\.\d*)?(?:e[+-]?\d+)?)",
}


def recognises(text: str) -> bool:
    start = documents.plain(text) if re.search("affected tests:|torchbench ci has", text, re.IGNORECASE) else ""
    return bool(_MARKER.search(start) or (len(text) < 1_000_000 and _QUOTED.search(text)))


def read(text: str, source: str) -> Run:
    text, details, notices = _without_bisection(documents.plain(text), source)
    lines = _lines(text)
    details |= _details(lines)
    signals = lines[lines.label.notna()].drop_duplicates(["target", "line"])  # a copied page may repeat them
    contradicts = signals.duplicated(["target", "label"])
    looks_like_data = lines.line.str.contains(r"\d ?%$|\d -> ") | lines.section.notna() & lines.line.str.contains(
        r"[\d%:\[]"
    )
    unread = pd.concat([lines.line[lines.kind.isna() & looks_like_data], signals.line[contradicts]])
    signals = signals[~contradicts]

    changes = signals.percent.str.replace(",", ".").astype(float) / 100
    is_early = details.get("userbenchmark") in ("optim", "torch-nightly") and "wording" not in details
    if is_early and 100 * changes.abs().min() < LOWEST_THRESHOLD and changes.min() >= -0.01:
        changes *= 100  # until May 2023 these issues printed the fraction with a percent sign after it
        why = "its percentages are too small to have been flagged, so they are read as fractions (0.3% as 30%)."
        notices.append(Notice("fractions", f"{source}: {why}"))
    benchmark = details.get("userbenchmark", "")
    old = _samples(signals.assign(change=None), "old", benchmark)
    new = _samples(signals.assign(change=changes), "new", benchmark)
    if signals.empty and "bisection" in details:
        searched = torchbench_results.bisection(details["bisection"])
        old, new = (searched.baseline or searched).samples, searched.samples
    elif signals.empty and len(unread):
        if unread.str.fullmatch(r".*\]|[^:]*").all():
            raise Refused("it names the affected tests, but gives no figures for them. Measure them with `perfkit ab`.")
        raise Refused(f"none of its signals is understood, such as {_quoted(unread[:1])}. Paste it as published.")

    kind = "optim" if benchmark == "optim" else torchbench_results.kind(old, new)
    kind = "blade" if details.keys() & {"location", "model_list_changed"} else kind
    baseline = Run(old, kind=kind, origin="published", **_build(lines, "base", "control"))
    run = Run(new, kind=kind, origin="published", **_build(lines, "affected", "treatment"))
    date = run.date or find_date(" ".join([*lines.text[lines.kind == "title"], details.get("location", "")]))
    notices += _notices(details, unread, source)
    return replace(run, date=date, notices=tuple(notices), details=Details(details), baseline=baseline)


def _without_bisection(text: str, source: str) -> tuple[str, dict[str, Any], list[Notice]]:
    """The text without the JSON that follows the signals; that JSON as details, or else a notice."""
    start = re.search(r"(?:result json|bisection result):[\s`*]{0,40}(?:json\s+)?(?=[\[{])", text, re.IGNORECASE)
    if not start:
        return text, {}, []
    rest = re.sub(r'^[ \t]*".*', "", text, flags=re.MULTILINE)
    try:
        (value,) = json_values(text[start.end() :], only_first=True)
        document = value if isinstance(value, dict) else {"result": value}
        torchbench_results.bisection(document)  # proves that it has the right shape
    except (Refused, KeyError, TypeError, ValueError, AttributeError):
        return rest, {}, [Notice("unread_lines", f"{source}: its bisection JSON is cut short or damaged.")]
    return rest, {"bisection": document}, []


def _lines(text: str) -> pd.DataFrame:
    """Each line with its `kind`, the fields of that kind's pattern, and the section and target that it is under."""
    text = "\n".join(documents.unmark(line[:LONGEST_LINE]) for line in text.split("\n"))
    text = re.sub(rf"(?i)(?:{'|'.join(_SECTIONS.values())})[^:\n]{{0,40}}:", "\\g<0>\n", text)
    text = re.sub(r"(?i)(?<=regressions found\?)\s+", " ", text)
    texts = pd.Series(text.split("\n"), dtype=object).str.replace(r"^[#> ]*(?:[-*+] |[•·◦▪‣]\s*)*", "", regex=True)
    matches, unmatched = [], texts[texts != ""]
    for kind, form in _LINES.items():
        matches.append(unmatched.str.extract(f"(?i)^{form}$").dropna(how="all").assign(kind=kind).astype(object))
        unmatched = unmatched.drop(matches[-1].index)
    lines = pd.concat(matches).reindex(texts.index).assign(line=texts)
    section = lines.kind.where(lines.kind.isin([*_SECTIONS, *_FOOTERS, "end"])).ffill()
    lines = lines.assign(section=section.where(section.isin(_SECTIONS)), target=lines.target.ffill().fillna(""))
    is_value = lines.kind == "value"
    for side in ("old", "new"):
        lines[side] = lines[side].mask(is_value & (section == side), lines.text)
    lines.loc[is_value & ~section.isin(["old", "new"]), ["kind", "label"]] = None
    return lines


def _details(lines: pd.DataFrame) -> dict[str, Any]:
    kinds, details = set(lines.kind), {}
    if "blade" in kinds:
        details["location"] = ""
    if kinds & {"old", "new"}:
        details["userbenchmark"] = ""
    if name := re.search(r'userbenchmark "(.+?)"|^(optim) perf', " ".join(lines.text[lines.kind == "title"]).lower()):
        details["userbenchmark"] = name[1] or name[2]
    if lines.line.str.contains("treatment pytorch", case=False).any():
        details["wording"] = "treatment"
    footers = lines[lines.kind.isin(_FOOTERS)]
    changed = (
        {"model_list_changed": list(lines.target[lines.kind == "list_changed"])} if "list_changed" in kinds else {}
    )
    return details | dict(zip(footers.kind, footers.text, strict=True)) | changed


def _build(lines: pd.DataFrame, *words: str) -> dict[str, Any]:
    """The version and commit of the side that `words` name."""
    facts: dict[str, str] = {}
    for word, fact, value in _BUILD.findall("\n".join(lines.line[lines.kind == "build"])):
        if word.lower() in words and facts.setdefault(fact.lower(), value) != value:
            raise Refused("it holds more than one report. Save each in a file of its own.")
    return build(**facts)


def _samples(signals: pd.DataFrame, side: str, benchmark: str) -> pd.DataFrame:
    changes, blade = (signals[signals.kind == kind] for kind in ("percent", "blade"))
    values = signals[signals[side].notna() & (signals.kind != "blade")]
    scale = blade.field.map({"latency": 1e-3}).fillna(1.0)
    targets = pd.DataFrame([blade_target(target) or {} for target in blade.target], blade.index)
    blade_rows = blade[["model", "backend"]].assign(
        suite="torchbench", metric=blade.field.map(BLADE_METRICS), **targets
    )
    rows = [
        parse_all(changes.label, benchmark).assign(change=changes.change),
        torchbench_results.metric_rows(values.label, values[side], benchmark),
        blade_rows.assign(**outcomes(blade[side], scale, blade.field == "accuracy")),
    ]
    return table(pd.concat([part.astype(object) for part in rows]).sort_index(kind="stable"))


def _notices(details: dict[str, Any], unread: pd.Series, source: str) -> list[Notice]:
    notices = []
    for target in dict.fromkeys(details.get("model_list_changed", [])):
        text = f"The model list of {target or 'the run'} changed, so upstream compared nothing."
        notices.append(Notice("stale_baseline", f"{text} Compare the two summary.csv files with perfkit instead."))
    if "errors log was found" in details.get("errors", ""):
        notices.append(Notice("errors_log", "The job left a log of runtime errors; it may say why tests are gone."))
    is_signal = unread.str.match(_LIKE_A_SIGNAL)
    if is_signal.any():
        text = f"{source}: cut short or not understood, and left out: {_quoted(unread[is_signal])}."
        notices.append(Notice("unread_results", f"{text} Mend or delete each line, or copy the issue again."))
    if not is_signal.all():
        notices.append(Notice("unread_lines", f"{source}: left out, as no result: {_quoted(unread[~is_signal])}"))
    return notices


def _quoted(lines: pd.Series) -> str:
    return listed((f"“{line[:90]}”" for line in lines), separator="; ")
