"""Read Intel's Inductor report, in every generation of its tables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from perfkit.case import CASE, EAGER
from perfkit.details import Details
from perfkit.formats import intel_versions, torchbench_names
from perfkit.formats.common.cells import Columns, number_in, outcome
from perfkit.formats.common.documents import model_in_title
from perfkit.formats.common.sheets import Sheet, SheetLine
from perfkit.formats.common.text import Refused
from perfkit.formats.intel_repro_line import find_repro, repro_lines
from perfkit.metrics import ABSENT, METRICS
from perfkit.records import Notice, Run, find_date, table

_FIELDS = {"inductor": "latency", "eager": "latency", "speed_up": "speedup", "compilation_latency": "compile_latency"}
_OLD_NAMES = {"speedup": "speed_up", "model": "name", "model_name": "name", "reason(reference_only)": "reason"}
# What a caption or title may say of the configuration.
_WORDS = {
    "dtype": {
        "float32": r"fp32|float32",
        "amp": r"amp(?![ _]fp16)",
        "amp_fp16": r"amp[ _]fp16",
        "bfloat16": r"bf16|bfloat16",
        "float16": r"(?<!amp[ _])fp16|float16",
    },
    "shape": {"static": "static", "dynamic": "dynamic"},
    "wrapper": {"default": "default[ _/]?(?:wrapper|cpp)", "cpp": r"cpp[ _-]?wrapper|c\+\+ wrapper"},
    "layout": {"first": "channels[ _]first", "last": "channels[ _]last"},
    "threads": {"single": "single[ _-](?:thread|core)", "multiple": "multi(?:ple)?[ _-]?threads?"},
    "mode": {"inference": "inference", "training": "training"},
    "device": {"cuda": "cuda", "cpu": "cpu"},
    "backend": {"aot_inductor": "aot_?inductor|aoti", "inductor-max-autotune": r"(?:inductor[_-])?max[ _-]autotune"},
}
_QUANTIZED = re.compile(r"^(?!.*(?:latency|time|_ms))(?:ptq|qat|.*quant)")  # these columns hold throughput or accuracy
_RATIO_SLACK = 0.011  # the published ratios are rounded to two places
_SIDE_COLUMNS = ("batch_size", "speed_up", "inductor", "eager", "compilation_latency")
COLUMNS = [
    "name",
    *(f"{column}_{side}" for side in ("new", "old") for column in _SIDE_COLUMNS),
    "Ratio Speedup(New/old)",
    "Eager Ratio(old/new)",
    "Inductor Ratio(old/new)",
    "Compilation_latency_Ratio(old/new)",
]


def recognises(header: list[str]) -> bool:
    return is_results(header) or intel_versions.recognises(header)


def is_results(header: list[str]) -> bool:
    paired = [name[:-4] for name in header if name.endswith("_new") and f"{name[:-4]}_old" in header]
    two_sided = "inductor" in paired or "speed_up" in paired or any(map(_QUANTIZED.search, paired))
    return two_sided or header.count("inductor") == 2 or {"name", "accuracy", "perf"} <= set(header)


def with_header(lines: list[SheetLine]) -> list[SheetLine]:
    """Rows quoted without their header get it back, if their ratio shows that the columns are the usual ones."""
    for at, line in enumerate(lines):
        if recognises(line.header):
            break
        figures = [number_in(cell) for cell in line.cells[-14:]]
        if len(line.cells) in (15, 17) and all(isinstance(figure, float) for figure in figures):
            new, old, ratio = (float(figures[place]) for place in (2, 7, 12))
            if new and abs(old / new - ratio) <= _RATIO_SLACK * max(1, ratio):
                header = COLUMNS if len(line.cells) == 15 else ["suite", "name", "thread", *COLUMNS[1:]]
                return [*lines[:at], SheetLine(0, header), *lines[at:]]
    return lines


def read(sheets: list[Sheet], path: Path, after: list[SheetLine] | None = None) -> list[Run]:
    report = _Report(sheets, after or [])
    for sheet in sheets:
        if is_results(sheet.header):
            report.read(sheet)
        else:
            report.versions.read(sheet)
    old, new = (report.versions.facts(side) for side in ("old", "new"))
    old["date"], new["date"] = report.dates["old"] or old["date"], report.dates["new"] or new["date"]
    details = {"sw_tables": report.versions.tables, "inductor_form": report.form, "repro_lines": report.commands}
    baseline = Run(table(report.rows["old"]), kind="inductor", origin="published", **old)
    samples, notices = table(report.rows["new"]), tuple(report.notices)
    return [
        Run(
            samples,
            kind="inductor",
            origin="published",
            notices=notices,
            details=Details(details),
            baseline=baseline,
            **new,
        )
    ]


def _said(text: str) -> dict[str, str]:
    """The dimensions for which `text` names exactly one value."""
    said = {}
    for dimension, patterns in _WORDS.items():
        named = [
            v for v, pattern in patterns.items() if re.search(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", text, re.I)
        ]
        if len(named) == 1:
            said[dimension] = named[0]
    return said | {name: value.strip() for name, value in re.findall(r"\b(backend|variant): ([^;\n]+)", text)}


def _quantized_metric(captions: list[str]) -> str:
    """What a table of quantized models holds, by the nearest caption that says."""
    for caption in reversed(captions[-3:]):
        if said := re.findall(r"\b(acc|perf|throughput|latency)", caption.lower()):
            return {"acc": "accuracy", "latency": "latency"}.get(said[-1], "throughput")
    return "throughput"


def _closes_block(line: SheetLine) -> bool:
    return line.cells.count("*") > len(line.cells) / 2 or set(line.cells) <= {"*", ""}


def _prose(lines: list[SheetLine]) -> str:
    return "\n".join(" ".join(line.cells)[:2000] for line in lines)


class _Report:
    def __init__(self, sheets: list[Sheet], after: list[SheetLine]) -> None:
        self.rows: dict[str, list[Columns]] = {"old": [], "new": []}
        self.notices: list[Notice] = []
        self.versions = intel_versions.Versions()
        self.form = "2023"
        opening = _prose(sheets[0].before)
        self.title = next((line for line in opening.split("\n") if re.search("regression|failure", line, re.I)), "")
        self.first_line = opening.partition("\n")[0]
        prose = _prose([line for sheet in sheets for line in sheet.before] + after)
        against = re.search(r"(?:compared? (?:with|to)|against)\s+(?:the\s+)?(\S+)", prose, re.IGNORECASE)
        dated = re.search(r"\b(?:in|on)\s+(?:the\s+)?(20\d\d[-_]\d\d[-_]\d\d)", prose)
        self.dates = {"old": find_date(against[1]) if against else "", "new": find_date(dated[1]) if dated else ""}
        for line in (line for line in prose.split("\n") if re.search(r"\b(vs|versus|model)\b", line, re.IGNORECASE)):
            days = sorted({find_date(word) for word in line.split()} - {""})
            if len(days) == 2 and not self.dates["old"]:
                self.dates = {"old": days[0], "new": days[1]}
        self.commands = repro_lines(prose)
        # A repro line stands before its table, or at the end of a report that has only one.
        self.only_repro = find_repro(prose) if sum(is_results(sheet.header) for sheet in sheets) == 1 else None
        self.seen: dict[tuple[str, ...], list[tuple[str, ...]]] = {}  # a row's cells -> the cases read from them
        self.taken: set[tuple[str, ...]] = set()

    def read(self, sheet: Sheet) -> None:
        self._name_columns(sheet)
        leading = [text for text in _prose(sheet.before).split("\n") if text != self.title and not find_repro(text)]
        caption = "\n".join(leading[-3:])
        repro = find_repro(_prose(sheet.before)) or self.only_repro or {}
        own = {name: repro[name] for name in (*CASE[2:], "backend") if name in repro and repro[name] != "all"}
        own |= _said(re.sub(r"perfkit (?:run|ab) .*", "", caption))
        config = {"backend": "inductor", "device": "cpu"} | _said(self.title) | own
        lists_all_failures = bool(re.search(r"^Failures in \w+$", _prose(sheet.before[-1:])))  # a workbook's sheet
        starred = any(_closes_block(line) for line in sheet.lines)
        blocks = iter(("multiple", "single") if starred else ())
        threads = next(blocks, config.get("threads", ""))
        self.form = "2024" if "thread" in sheet.header and "inductor_new" in sheet.header else self.form
        for line, record in sheet.records():
            if _closes_block(line):
                threads = next(blocks, "")
                continue
            model = record.get("name", "") if "name" in sheet.header else self._model_in_title(repro)
            suite = record.get("suite") or (repro["suite"] if repro.get("model") == model else "")
            suite = suite or ("torchbench" if "torchbench model" in self.title.lower() else "")
            case = config | {"metric": _quantized_metric(leading or [self.title])}
            case |= {"suite": suite, "model": model, "threads": record.get("thread", threads).lower()}
            whole = model and len(line.cells) >= len(
                [name for name in sheet.header if name and "ratio" not in name and name != "reason"]
            )
            if not whole:
                sheet.unread.append(line)
            elif self._is_new(line, case, has_caption=bool(own), failure="perf" in record):
                fixed = "fixed" in caption.lower()
                rows = _failure(case, record, fixed) if "perf" in record else self._timings(sheet, line, record, case)
                for side, row in rows:
                    if side == "new" or not lists_all_failures:
                        self.rows[side].append(row)

    def _name_columns(self, sheet: Sheet) -> None:
        """Early tables repeat their column names under two dates. The later date, or else the left group, is new."""
        header = [_OLD_NAMES.get(name, name) for name in sheet.header]
        if header.count("inductor") == 2:
            dates = [date for line in sheet.before[-1:] for cell in line.cells if (date := find_date(cell))]
            sides = ["old", "new"] if len(dates) == 2 and dates[0] < dates[1] else ["new", "old"]
            self.dates |= dict(zip(sides, dates, strict=False))
            left, right = sides
            unsided = header.copy()
            for at, name in enumerate(unsided):
                if unsided.count(name) == 2:
                    header[at] = f"{name}_{right if name in unsided[:at] else left}"
        sheet.header = header

    def _model_in_title(self, repro: dict[str, str]) -> str:
        model = model_in_title(self.title) or repro.get("model") or model_in_title(self.first_line)
        if not model:
            raise Refused("its table has no column of model names, and its title names no model. Add a `name` column.")
        return model

    def _is_new(self, line: SheetLine, case: Columns, has_caption: bool, failure: bool) -> bool:
        """A copied page repeats its tables. Two different rows for what seems one case are numbered, to keep both."""

        def identity() -> tuple[str, ...]:
            return (*(case.get(name, "") for name in (*CASE, "backend", "metric")), str(failure))

        earlier = self.seen.setdefault((case["model"], *line.cells), [])
        if earlier and (not has_caption or identity() in earlier):
            return False
        earlier.append(identity())
        variant, number = case.get("variant", ""), 1
        while identity() in self.taken:
            number += 1
            case["variant"] = f"{variant} row {number}".strip()
        self.taken.add(identity())
        return True

    def _timings(
        self, sheet: Sheet, line: SheetLine, record: dict[str, str], case: Columns
    ) -> Iterator[tuple[str, Columns]]:
        numbers = {
            name: sheet.number(line, cell)
            for name, cell in record.items()
            if name.endswith(("_new", "_old")) and "batch" not in name
        }
        for name, number in numbers.items():
            field, side = name[:-4], name[-3:]
            row = case | {"batch_size": sheet.batch_size(line, record.get(f"batch_size_{side}", ""))}
            if field not in _FIELDS and "inductor_new" not in numbers:  # quantization: the name ends in its metric
                key = torchbench_names.parse(case["model"]).columns
                variant = " ".join(filter(None, [field, case.get("variant")]))
                row |= key | {"variant": variant, "backend": case["backend"], "label": ""}
                if key["metric"] == "value":
                    metric = "accuracy" if "acc" in field else case["metric"]
                    row |= {"metric": metric, "better": METRICS[metric].better}
                if row["metric"] == "accuracy":
                    row["unit"] = ""
                yield side, row | outcome(number, torchbench_names.parse(case["model"]).scale)
            elif field in _FIELDS:
                row |= {"metric": _FIELDS[field]} | ({"backend": EAGER} if field == "eager" else {})
                if numbers.get(f"inductor_{side}") == 0:  # upstream lists a crash as an improvement
                    yield side, row | {"status": "failed", "reason": "the report gives zeros"}
                else:
                    yield side, row | ({"status": ABSENT} if number is None else outcome(number))
        ratio = next(
            (sheet.number(line, cell) for name, cell in record.items() if name.startswith("inductor_ratio")), None
        )
        old, new = numbers.get("inductor_old"), numbers.get("inductor_new")
        if ratio and old and new and abs(old / new - ratio) > _RATIO_SLACK * max(1, ratio):
            text = f"{case['model']} has the Inductor ratio {ratio}, but its latencies give {old / new:.2f}."
            self.notices.append(Notice("inconsistent_row", f"{text} The latencies are used."))


def _failure(case: Columns, record: dict[str, str], fixed: bool) -> Iterator[tuple[str, Columns]]:
    """`X` is a failure that is new, or, in the table of fixed failures, one that the baseline had."""
    reason = record.get("reason", "").removeprefix(f"{case['model']},").strip()
    bad, good = ("old", "new") if fixed else ("new", "old")
    for column, metric in (("accuracy", "accuracy"), ("perf", "latency")):
        if record[column].upper() in ("X", "×", "✗"):
            yield bad, case | {"metric": metric} | outcome(reason or "failed")
            yield good, case | {"metric": metric} | ({"value": 1.0} if metric == "accuracy" else {})
    if not {record["accuracy"].upper(), record["perf"].upper()} & {"X", "×", "✗"}:  # N/A: the harness wrote no row
        yield bad, case | {"metric": "latency", "status": "failed", "reason": reason or "the harness wrote no row"}
        yield good, case | {"metric": "latency"}
