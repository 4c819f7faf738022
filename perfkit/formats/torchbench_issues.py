"""The issues that TorchBench files: a few headings, and a bullet for each signal.

BladeDISC's issue has the same frame, and is read here too.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from perfkit.details import Details
from perfkit.formats import bladedisc, torchbench_names, torchbench_results
from perfkit.formats.common import documents
from perfkit.formats.common.cells import Columns, build, number_in
from perfkit.formats.common.sheets import SheetLine, unread_notices
from perfkit.formats.common.text import Refused, json_values
from perfkit.records import Notice, Run, find_date, table

LONGEST_LINE = 2000
LOWEST_THRESHOLD = 7  # percent; no nightly job of TorchBench reports less

_MARKER = re.compile(r"^\W{0,9}(TorchBench CI has detected|Affected Tests:)", re.IGNORECASE | re.MULTILINE)
_QUOTED = re.compile(  # a signal's line, without the issue around it
    r"^[^|\t\n]{0,20}(?:test\\?_(?:train|eval)\\?\[|model=|\S{1,99}, \w+, (?:cuda|cpu), )"
    r"[^|\t\n]{1,300}: ?[+-]?[\d.]+ ?%\W*$"
    r"|^.{1,200}\[\S+ \((?:latency|clusters|compiled)\)\\?\] .{1,60}(?:->|→)",
    re.MULTILINE,
)
_LIKE_A_SIGNAL = re.compile(r"[\w./-]+\[|model=|(\S+, ){2,3}(cuda|cpu)\b|\S+: [+-]?\d\S*$")
_BULLET = re.compile(r"^(?:[-*+] |[•·◦▪‣]\s*)+")
_BUILD = re.compile(r"(base|control|affected|treatment) pytorch (version|commit): ?(\S+)", re.IGNORECASE)
_SECTIONS = {"affected tests": "signals", "tests that were no longer run": "old", "tests that were newly added": "new"}
_FOOTERS = {
    "cc": r"cc (@.*)",
    "errors": r"runtime regressions found\? ?(.*)",
    "workflow": r"(?:bisection workflow link|github workflow that triggered this issue): ?(.*)",
    "location": r"detail data can be seen in (\S*).*",
    "": r"((?:result json|bisection result):|created by torchbench ci).*",
}
_PERCENT = re.compile(r"(.+): ?([+-]?(?:\d+(?:[.,]\d+)?(?:e[+-]?\d+)?|inf)) ?%")
_TRANSITION = re.compile(r"(.+?(?:metric=\w+|\]\w*)): (.+?) ?(?:->|→) ?(.+)")


def recognises(text: str) -> bool:
    start = documents.plain(text) if re.search("affected tests:|torchbench ci has", text, re.IGNORECASE) else ""
    return bool(_MARKER.search(start) or (len(text) < 1_000_000 and _QUOTED.search(text)))


def read(text: str, source: str) -> Run:
    issue = _Issue(source)
    for raw in issue.without_bisection(documents.plain(text)).split("\n"):
        if line := _BULLET.sub("", documents.unmark(raw).lstrip("#> ")):
            issue.take(line)
    return issue.run()


class _Issue:
    def __init__(self, source: str) -> None:
        self.source = source
        self.section, self.target = "", dict[str, str]()
        self.builds: dict[str, dict[str, str]] = {"old": {}, "new": {}}
        self.rows: dict[str, list[Columns]] = {"old": [], "new": []}
        self.details: dict[str, Any] = {}
        self.notices: list[Notice] = []
        self.seen: dict[tuple[str, ...], str] = {}
        self.unread: list[SheetLine] = []
        self.title = ""

    def without_bisection(self, text: str) -> str:
        """Keep the JSON that follows the signals, and return the rest of the text."""
        match = re.search(r"(?:result json|bisection result):[\s`*]{0,40}(?:json\s+)?(?=[\[{])", text, re.IGNORECASE)
        if match:
            try:
                (found,) = json_values(text[match.end() :], only_first=True)
                document = found if isinstance(found, dict) else {"result": found}
                torchbench_results.bisection(document)  # proves that it has the right shape
                self.details["bisection"] = document
            except (Refused, KeyError, TypeError, ValueError, AttributeError):
                self.notices.append(
                    Notice("unread_lines", f"{self.source}: its bisection JSON is cut short or damaged.")
                )
        return re.sub(r'^[ \t]*".*', "", text, flags=re.MULTILINE) if match else text

    def take(self, line: str) -> None:
        lower = line.lower()
        if len(line) > LONGEST_LINE:
            if self.section:
                self.unread.append(SheetLine(0, [line]))
        elif section := next((name for start, name in _SECTIONS.items() if lower.startswith(start)), None):
            self.section = section
            self.details |= {"userbenchmark": self.details.get("userbenchmark", "")} if section != "signals" else {}
            if rest := _BULLET.sub("", line.partition(":")[2].strip()):
                self.take(rest)
        elif found := _BUILD.findall(line):
            for word, fact, value in found:
                self._note_build(word.lower(), fact.lower(), value)
        elif "signal detected" in lower:
            self.title = self.title or line
            if name := re.search(r'userbenchmark "(.+?)"|^(optim) perf', lower):
                self.details["userbenchmark"] = name[1] or name[2]
        elif footer := next(((n, m) for n, form in _FOOTERS.items() if (m := re.fullmatch(form, line, re.I))), None):
            self.details |= {footer[0]: footer[1][1]} if footer[0] else {}
            self.section = "errors" if footer[0] == "errors" and not footer[1][1] else ""
        elif self.section == "errors":
            self.details["errors"], self.section = line, ""
        elif not self._take_data(line) and self._looks_like_data(line):
            self.unread.append(SheetLine(0, [line]))

    def _looks_like_data(self, line: str) -> bool:
        """Outside a section, only what has the form of a signal does."""
        return bool(re.search(r"[\d%:\[]" if self.section else r"\d ?%$|\d -> ", line))

    def _note_build(self, word: str, fact: str, value: str) -> None:
        known = self.builds["old" if word in ("base", "control") else "new"]
        if known.setdefault(fact, value) != value:
            raise Refused("it holds more than one report. Save each in a file of its own.")
        self.details |= {"wording": "treatment"} if word == "treatment" else {}

    def _take_data(self, line: str) -> bool:
        if target := bladedisc.blade_target(line.removesuffix(":")) if line.endswith(":") else None:
            self.target = target
        elif line.lower() == bladedisc.MODEL_LIST_CHANGED:
            self.details.setdefault("model_list_changed", []).append(self.target.get("label", ""))
            text = f"The model list of {self.target.get('label', 'the run')} changed, so upstream compared nothing."
            self.notices.append(
                Notice("stale_baseline", f"{text} Compare the two summary.csv files with perfkit instead.")
            )
        elif (match := bladedisc.SIGNAL.fullmatch(line)) and match[3] in bladedisc.BLADE_METRICS:
            if self._is_new(line, self.target.get("label", ""), *match.groups()[:3]):
                old, new = bladedisc.signal_rows(match, self.target)
                self.rows["old"].append(old)
                self.rows["new"].append(new)
                self.details.setdefault("location", "")
        elif match := _PERCENT.fullmatch(line):
            if self._is_new(line, match[1]):
                columns = torchbench_names.parse(match[1], self.details.get("userbenchmark", "")).columns
                self.rows["old"].append(columns)
                self.rows["new"].append(columns | {"change": float(match[2].replace(",", ".")) / 100})
        elif match := _TRANSITION.fullmatch(line):
            if self._is_new(line, match[1]):
                self.rows["old"] += torchbench_results.metric_rows({match[1]: match[2]})
                self.rows["new"] += torchbench_results.metric_rows({match[1]: match[3]})
        elif self.section in ("old", "new") and (match := re.fullmatch(r"(.+?): (.+)", line)):
            if match[2][0].isdigit() and isinstance(number_in(match[2]), str):
                return False
            if self._is_new(line, match[1]):
                self.rows[self.section] += torchbench_results.metric_rows(
                    {match[1]: match[2]}, self.details["userbenchmark"]
                )
        else:
            return False
        return True

    def _is_new(self, line: str, *identity: str) -> bool:
        """A line that a copied page repeats counts once. One that contradicts an earlier line is reported."""
        is_new = identity not in self.seen
        if self.seen.setdefault(identity, line) != line:
            self.unread.append(SheetLine(0, [line]))
        return is_new

    def run(self) -> Run:
        self._correct_fractions()
        facts = {side: build(known.get("version"), known.get("commit")) for side, known in self.builds.items()}
        everything = self.rows["old"] + self.rows["new"]
        if "location" in self.details or "model_list_changed" in self.details:
            kind = "blade"
        elif self.details.get("userbenchmark") == "optim":
            kind = "optim"
        else:
            kind = torchbench_results.kind(everything)
        facts["new"]["date"] = facts["new"]["date"] or find_date(f"{self.title} {self.details.get('location', '')}")
        if "errors log was found" in self.details.get("errors", ""):
            self.notices.append(
                Notice("errors_log", "The job left a log of runtime errors; it may say why tests are gone.")
            )
        tables = {side: table(rows) for side, rows in self.rows.items()}
        if not everything and "bisection" in self.details:
            searched = torchbench_results.bisection(self.details["bisection"])
            assert searched.baseline
            tables = {"old": searched.baseline.samples, "new": searched.samples}
        elif (
            not everything
            and self.unread
            and all(line.cells[0].endswith("]") or ":" not in line.cells[0] for line in self.unread)
        ):
            raise Refused("it names the affected tests, but gives no figures for them. Measure them with `perfkit ab`.")
        elif not everything and self.unread:
            raise Refused(
                f"none of its signals is understood, such as {self.unread[0].quote()}. Paste it as published."
            )
        old, new = (Run(tables[side], kind=kind, origin="published", **facts[side]) for side in ("old", "new"))
        signals = [line for line in self.unread if _LIKE_A_SIGNAL.match(line.cells[0][:LONGEST_LINE])]
        remarks = [line for line in self.unread if not _LIKE_A_SIGNAL.match(line.cells[0][:LONGEST_LINE])]
        notices = (*dict.fromkeys(self.notices), *unread_notices(signals, remarks, self.source))
        return replace(new, notices=notices, details=Details(self.details), baseline=old)

    def _correct_fractions(self) -> None:
        """Until May 2023 the userbenchmark issues printed the fraction with a percent sign after it."""
        changes = [row for row in self.rows["new"] if "change" in row]
        nightly = self.details.get("userbenchmark") in ("optim", "torch-nightly") and "wording" not in self.details
        sizes = [100 * abs(row["change"]) for row in changes]
        if nightly and sizes and min(sizes) < LOWEST_THRESHOLD and all(row["change"] >= -0.01 for row in changes):
            for row in changes:
                row["change"] *= 100
            text = "its percentages are too small to have been flagged, so they are read as fractions (0.3% as 30%)."
            self.notices.append(Notice("fractions", f"{self.source}: {text}"))
