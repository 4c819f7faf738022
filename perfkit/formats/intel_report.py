"""Read Intel's Inductor report, in every generation of its tables."""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd

from perfkit.case import CASE, EAGER, KEY
from perfkit.details import Details
from perfkit.formats import intel_versions, torchbench_names
from perfkit.formats.common import dates
from perfkit.formats.common.cells import Columns, joined, mapped, outcome, scaled
from perfkit.formats.common.sheets import Sheet, SheetLine
from perfkit.formats.common.text import Refused
from perfkit.formats.intel_repro_line import find_repro, repro_lines
from perfkit.formats.table_words import model_in_title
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


_DATED = re.compile(r"(?:.*_)?(20\d\d[-_]\d\d[-_]\d\d).*?_(batch_size|speed_?up|inductor|eager|compilation_latency)")
_CROSSES = ("X", "x", "×", "✗")


def recognises(headings: list[str]) -> bool:
    names = _usual_headings(headings)
    paired = [name[:-4] for name in names if name.endswith("_new") and f"{name[:-4]}_old" in names]
    two_sided = "inductor" in paired or "speed_up" in paired or any(map(_QUANTIZED.search, paired))
    return two_sided or {"name", "accuracy", "perf"} <= set(names)


def _usual_headings(headings: list[str]) -> list[str]:
    """Early tables repeat their headings under two dates, of which the later is the new."""
    dated = [_DATED.fullmatch(name) for name in headings]
    days = sorted({match[1] for match in dated if match})
    names = [_OLD_NAMES.get(name, name) for name in headings]
    for place, match in enumerate(dated):
        if match and len(days) == 2:
            names[place] = f"{_OLD_NAMES.get(match[2], match[2])}_{'old' if match[1] == days[0] else 'new'}"
    return names


def assumed_header(cells: list[str]) -> list[str] | None:
    """A row quoted without its header gets it back, if its ratio shows that the columns are the usual ones."""
    if len(cells) not in (15, 17) or not all(re.fullmatch(r"-?\d+\.?\d*(e-?\d+)?", cell) for cell in cells[-14:]):
        return None
    new, old, ratio = (float(cells[place]) for place in (-12, -7, -2))
    if not new or abs(old / new - ratio) > _RATIO_SLACK * max(1, ratio):
        return None
    return COLUMNS if len(cells) == 15 else ["suite", "name", "thread", *COLUMNS[1:]]


def read(sheets: list[Sheet], path: Path, after: list[SheetLine] | None = None) -> list[Run]:
    lines = [text for sheet in sheets for text in sheet.prose()] + [" ".join(line.cells)[:2000] for line in after or ()]
    prose, opening = "\n".join(lines), sheets[0].prose()
    title = next((line for line in opening if re.search("regression|failure", line, re.IGNORECASE)), "")
    versions = [sheet for sheet in sheets if intel_versions.recognises(sheet.headings)]
    sheets = [sheet for sheet in sheets if recognises(sheet.headings)]
    days = _dates(prose, [*opening, *sheets[0].prose(), " ".join(sheets[0].titles)])
    cases = []
    for sheet in sheets:
        sheet.rename(_usual_headings(sheet.headings))
        # A repro line stands before its table, or at the end of a report that has only one.
        repro = find_repro(prose if len(sheets) == 1 else "") or {}
        cases.append(_cases(sheet, title, opening[:1], find_repro("\n".join(sheet.prose())) or repro))
    distinct = _distinct(pd.concat(cases))
    runs = {}
    for side in ("old", "new"):
        results = [rows for sheet in sheets for rows in _results(sheet, distinct, side, title)]
        samples = table(joined(distinct, [rows[rows.index.isin(distinct.index)] for rows in results]))
        facts = intel_versions.facts(versions, side)
        runs[side] = {"samples": samples, "kind": "inductor", "origin": "published", **facts}
        runs[side]["date"] = days[side] or facts["date"]
    form = "2024" if any({"thread", "inductor_new"} <= set(sheet.headings) for sheet in sheets) else "2023"
    details = {
        "sw_tables": intel_versions.as_published(versions),
        "inductor_form": form,
        "repro_lines": repro_lines(prose),
    }
    notices = tuple(notice for sheet in sheets for notice in _inconsistent(sheet, distinct))
    return [Run(**runs["new"], notices=notices, details=Details(details), baseline=Run(**runs["old"]))]


def _dates(prose: str, above: list[str]) -> dict[str, str]:
    if both := dates.two_in(above):
        return dict(zip(("old", "new"), both, strict=True))
    against = re.search(r"(?:compared? (?:with|to)|against)\s+(?:the\s+)?(\S+)", prose, re.IGNORECASE)
    dated = re.search(r"\b(?:in|on)\s+(?:the\s+)?(20\d\d[-_]\d\d[-_]\d\d)", prose)
    return {"old": find_date(against[1]) if against else "", "new": find_date(dated[1]) if dated else ""}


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


def _captions(sheet: Sheet, title: str) -> list[str]:
    return [text for text in sheet.prose() if text != title and not find_repro(text)][-3:]


def _cases(sheet: Sheet, title: str, first_line: list[str], repro: dict[str, str]) -> pd.DataFrame:
    """A row for each whole line. A row of stars closes the block of all threads, and another that of one."""
    captions = _captions(sheet, title)
    stated = {name: repro[name] for name in (*CASE[2:], "backend") if repro.get(name, "all") != "all"}
    stated |= _said(re.sub(r"perfkit (?:run|ab) .*", "", "\n".join(captions)))
    case: Columns = dict.fromkeys(KEY, "") | {"backend": "inductor", "device": "cpu"} | _said(title) | stated
    stars = sheet.cells.eq("*").sum(axis="columns")
    closes_block = (stars > sheet.widths / 2) | sheet.cells.isin(["*", ""]).all(axis="columns")
    if "thread" in sheet.headings:
        case["threads"] = sheet.text("thread").str.lower()
    elif closes_block.any():
        case["threads"] = closes_block.cumsum().map(lambda block: {0: "multiple", 1: "single"}.get(block, ""))
    models = sheet.text("name")
    if "name" not in sheet.headings:
        models += model_in_title(title) or repro.get("model") or model_in_title("".join(first_line))
        if (models == "").any():
            raise Refused("its table has no column of model names, and its title names no model. Add a `name` column.")
    sheet.cells, sheet.widths = sheet.cells[~closes_block], sheet.widths[~closes_block]
    needed = sum(not re.search("ratio|^reason$|^unnamed", name) for name in sheet.headings)
    sheet.set_aside((models[~closes_block] == "") | (sheet.widths < needed))
    suites = pd.Series("torchbench" if "torchbench model" in title.lower() else "", models.index)
    suites = suites.mask(models == repro.get("model"), repro.get("suite", ""))
    case |= {"model": models, "suite": suites, "metric": _quantized_metric(captions or [title])}
    case |= {"has_caption": bool(stated), "is_failure": "perf" in sheet.headings}
    cases = pd.DataFrame(case).loc[sheet.cells.index]
    cases["suite"] = sheet.text("suite").where(sheet.text("suite") != "", cases["suite"])
    return cases.assign(cells=pd.util.hash_pandas_object(sheet.cells, index=False))


def _distinct(cases: pd.DataFrame) -> pd.DataFrame:
    """A copied page repeats its tables. Two different rows for what seems one case are numbered, to keep both."""
    identity = [*KEY, "is_failure"]
    is_copy = cases.duplicated([*identity, "cells"]) | (cases.duplicated(["model", "cells"]) & ~cases["has_caption"])
    cases = cases[~is_copy]
    number = cases.groupby(identity).cumcount() + 1
    numbered = (cases["variant"] + " row " + number.astype(str)).str.strip()
    return cases[KEY].assign(variant=numbered.where(number > 1, cases["variant"]))


def _results(sheet: Sheet, cases: pd.DataFrame, side: str, title: str) -> list[pd.DataFrame]:
    if "perf" in sheet.headings:
        is_fixed = "fixed" in " ".join(_captions(sheet, title)).lower()
        lists_all = re.fullmatch(
            r"Failures in \w+", "".join(sheet.prose()[-1:])
        )  # a workbook's sheet, not only the new
        return [] if lists_all and side == "old" else _failures(sheet, (side == "old") == is_fixed)
    results = []
    has_crashed = sheet.numbers(f"inductor_{side}") == 0  # upstream lists a crash as an improvement
    sizes = sheet.batch_sizes(f"batch_size_{side}")
    for field in (name[:-4] for name in sheet.headings if name.endswith(f"_{side}") and "batch" not in name):
        values = sheet.numbers(f"{field}_{side}")
        if field in _FIELDS:
            rows = {"metric": _FIELDS[field], "value": values.mask(has_crashed), "batch_size": sizes}
            rows["status"] = values.isna().map({True: ABSENT, False: None}).mask(has_crashed, "failed")
            rows["reason"] = has_crashed.map({True: "the report gives zeros", False: ""})
            results.append(pd.DataFrame(rows | ({"backend": EAGER} if field == "eager" else {})))
        elif "inductor_new" not in sheet.headings and len(own := cases[cases.index.isin(values.index)]):
            given = own["model"], own["metric"], own["variant"], values.loc[own.index].isna()
            rows = mapped(_quantized, pd.Series(field, own.index), *given)
            results.append(rows.assign(value=scaled(values, rows["scale"]), batch_size=sizes))
    return results


def _quantized(field: str, name: str, metric: str, variant: str, is_blank: bool) -> Columns:
    """In a table of quantized models, a name may end in its metric."""
    parsed = torchbench_names.parse(name)
    row = parsed.columns | {
        "variant": f"{field} {variant}".strip(),
        "backend": None,
        "label": "",
        "scale": parsed.scale,
    }
    if row["metric"] == "value":
        row["metric"] = "accuracy" if "acc" in field else metric
        row["better"] = METRICS[row["metric"]].better
    return row | ({"unit": ""} if row["metric"] == "accuracy" else {}) | (outcome("") if is_blank else {})


def _failures(sheet: Sheet, is_failing: bool) -> list[pd.DataFrame]:
    """`X` is a failure that is new, or, in the table of fixed failures, one that the baseline had."""

    def failure(name: str, reason: str, is_crossed: bool) -> Columns:
        reason = reason.removeprefix(f"{name},").strip()
        return (
            outcome(reason or "failed")
            if is_crossed
            else {"status": "failed", "reason": reason or "the harness wrote no row"}
        )

    wrong, slow = (sheet.text(name).isin(_CROSSES) for name in ("accuracy", "perf"))
    if is_failing:
        rows = mapped(failure, sheet.text("name"), sheet.text("reason"), wrong | slow)
        return [rows[wrong].assign(metric="accuracy"), rows[slow | ~wrong].assign(metric="latency")]
    rows = pd.DataFrame(index=wrong.index)
    return [rows[wrong].assign(metric="accuracy", value=1.0), rows[slow | ~wrong].assign(metric="latency")]


def _inconsistent(sheet: Sheet, cases: pd.DataFrame) -> list[Notice]:
    stated = sheet.numbers(next((name for name in sheet.headings if name.startswith("inductor_ratio")), ""))
    old, new = (sheet.numbers(f"inductor_{side}").where(lambda times: times != 0) for side in ("old", "new"))
    ratios = old / new
    is_off = (stated != 0) & ((ratios - stated).abs() > _RATIO_SLACK * stated.clip(lower=1))
    return [
        Notice(
            "inconsistent_row",
            f"{cases['model'][line]} has the Inductor ratio {stated[line]}, but its latencies give {ratios[line]:.2f}. "
            "The latencies are used.",
        )
        for line in is_off.index[is_off].intersection(cases.index)
    ]
