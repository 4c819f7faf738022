"""The PyTorch benchmark database, version 3: its records, and its rows as the dashboard's API returns them."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from perfkit.case import CASE, EAGER
from perfkit.details import Details
from perfkit.formats import dynamo_csv
from perfkit.formats.common.outcomes import build, outcomes
from perfkit.formats.common.quantities import unit_inside
from perfkit.grouping import group_numbers
from perfkit.metrics import METRICS, direction
from perfkit.records import Notice, Run, find_date, kind_of, table

HARNESS = "TorchInductor"  # the benchmark's name in the records of benchmarks/dynamo
# A field of a record, or of one of the API's queries -> its column. A setting's column starts with `extra_info.`.
_COLUMNS = {
    "benchmark.name": "source",
    "benchmark.mode": "mode",
    "benchmark.dtype": "dtype",
    "model.name": "model",
    "model.backend": "backend",
    "model.origins": "origins",
    "metric.name": "metric",
    "metric.unit": "unit",
    "metric.extra_info.unit": "unit",
    "metric.benchmark_values": "value",
    "metric.extra_info.benchmark_values": "word",
    "extra_info.benchmark_values": "word",
    "head_sha": "commit",
    "granularity_bucket": "timestamp",
    "name": "title",
    "compiler": "backend",
    "actual": "value",
    **{name: f"extra_info.{name}" for name in ("device", "arch", "output")},
}
_OF_CASE = ["source", "suite", "origins", "model", "title", "backend", "mode", "dtype"]
_HARNESS_METRICS = [*dynamo_csv.NUMBERS, "accuracy"]
# A setting and its value -> the column and the value that it stands for.
_SWITCHES = {
    ("is_dynamic", "true"): ("shape", "dynamic"),
    ("dynamic_shapes", "true"): ("shape", "dynamic"),
    ("dynamic_batch_only", "true"): ("shape", "dynamic"),
    ("cpp_wrapper", "true"): ("wrapper", "cpp"),
    ("channels_last", "true"): ("layout", "last"),
    ("threads", "1"): ("threads", "single"),
}
# Settings that differ between the shards or the reruns of one case, and so are no part of its name.
_PASSING_NAME = re.compile(
    r"description|only|filter|exclude(_exact)?|partition_id|total_partitions|accuracy|performance|batch_size|unit|status|"
    r"reason|process|notes?|comments?|host(name)?|pid|url|link|(run|job|workflow|build)_(id|url)|.*_at|.*timestamp|"
    r"(.*_)?(out|output|log|trace|profile|result|artifact|save|cache)s?(_(path|file|dir|directory|folder))?"
)
_PASSING_VALUE = r"(?:~|\w+:/?)?[/\\].*[/\\].*|(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d.*|[\da-f-]{32,36}|-?\d+\.\d{3,}"
_CONFIGURATION = re.compile(r"_(torchbench|huggingface|timm_models)_\w+_(inference|training)_")
_IDENTITY = [*CASE, "backend", "batch_size"]


def recognises(item: Any) -> bool:
    return isinstance(item, dict) and (_is_record(item) or any(_rows_in(item.get("data"))))


def _is_record(item: Mapping[str, Any]) -> bool:
    is_row = "workflow_id" in item and "granularity_bucket" in item
    return is_row or isinstance(item.get("metric"), dict) and ("benchmark" in item or "model" in item)


def _rows_in(value: Any) -> Iterator[Mapping[str, Any]]:
    """The API's answer has its rows under `data`, as a list or grouped into series or a table."""
    if isinstance(value, dict) and _is_record(value):
        yield value
    elif isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _rows_in(inner)


def read(items: list[Mapping[str, Any]], path: Path) -> list[Run]:
    """One run for each commit and workflow that the records name; most files name none."""
    records = []
    for item in items:  # an answer that is asked for in several forms repeats its rows
        records += list({repr(row): row for row in _rows_in(item["data"])}.values()) if "data" in item else [item]
    rows = _flat(records)
    described = rows.filter(regex=rf"^(extra_info\..*|{'|'.join(_OF_CASE)})$")
    numbers = group_numbers(described, list(described))
    cases = pd.DataFrame([_case(fields, path) for fields in described[~numbers.duplicated()].to_dict("records")])
    rows = rows.assign(**cases.take(numbers).set_axis(rows.index))
    runs = []
    for (commit, workflow), part in rows.sort_values("timestamp").groupby(["commit", "workflow_id"], sort=False):
        part = _told_apart(part.sort_index())
        samples = pd.concat([_other_samples(part[~part.is_harness]), _harness_samples(part[part.is_harness])])
        facts: dict[str, Any] = build(commit=commit)
        facts |= {"date": _date(part.timestamp.min()), "details": Details({"part": workflow})}
        notices = (_READ_ANEW,) if part.is_renamed.any() else ()
        runs.append(Run(samples.reset_index(drop=True), kind=kind_of(samples), notices=notices, **facts))
    return runs


_READ_ANEW = Notice(
    "read_anew",
    "The backends of the database's records are named for the configuration in their `output`. Earlier versions of "
    "perfkit ignored that: import again the files of any run that they stored.",
)


def _date(time: str) -> str:
    if re.fullmatch(r"\d{10}(\d{3})?", time):  # seconds or milliseconds
        return str(pd.Timestamp(int(time[:10]), unit="s").date())
    return find_date(time)


def _flat(records: list[Mapping[str, Any]]) -> pd.DataFrame:
    """A row for each record. All is text but `value`, which may be a list."""
    fields = pd.json_normalize(records).rename(columns=_COLUMNS)
    if "speedup" in fields:  # the older query has a column for each metric
        fields = fields.melt(fields.columns.difference(_HARNESS_METRICS), var_name="metric")
    names = fields.columns.str.replace(r"^(benchmark|model)\.", "", regex=True)
    fields = fields.astype(object).mask(fields.map(str).isin(["", "[]"])).T.groupby(names).first().T
    fields = fields.reindex(
        columns=fields.columns.union(
            ["source", "metric", "unit", "word", "value", "commit", "workflow_id", "timestamp"]
        )
    )
    rows = fields.map(_text).assign(value=fields.word.combine_first(fields.value))
    if (rows.metric == "").any():
        raise KeyError("metric")
    return rows


def _text(value: Any) -> str:
    """Without the `.0` that pandas gives a whole number in a column with gaps."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value)


def _case(fields: dict[str, str], path: Path) -> dict[str, Any]:
    """The harness's configuration, such as `inductor_max_autotune`, is only in the name of its `output` file."""
    record = defaultdict(str, fields)
    extra = defaultdict(str, {name.removeprefix("extra_info."): text for name, text in fields.items() if "." in name})
    is_harness = record["source"] == HARNESS or bool(record["suite"])
    output = Path(PureWindowsPath(extra["output"] or path.name).as_posix())
    named = dynamo_csv.from_path(output)
    origin = record["suite"] or record["origins"].partition(",")[0].strip("[]'")
    case = dict.fromkeys(_IDENTITY, "") | {name: record[name] for name in ("backend", "mode", "dtype")}
    case["suite"] = origin or (named["suite"] if is_harness else record["source"])
    case["model"] = record["model"] or record["source"] or record["title"]
    case |= {"device": extra["device"].removeprefix("arm64-"), "batch_size": extra["batch_size"]}
    is_renamed = False
    if "perfkit" in (record["source"], extra["writer"]):
        case |= {name: extra[name] for name in CASE[5:]}
    elif is_harness and _CONFIGURATION.search(output.name):
        is_renamed = record["source"] == HARNESS and bool(named["backend"] != case["backend"] or named["variant"])
        case |= {name: case[name] or named[name] for name in ("mode", "dtype", "device", "variant")}
        case["backend"] = named["backend"]
    if is_harness and case["backend"] == EAGER:
        case["backend"] = "dynamo-eager"
    for (switch, on), (name, value) in _SWITCHES.items():
        if extra[switch].lower() == on and not (is_harness and value in case["backend"]):
            case[name] = value
    if case["dtype"] == "amp":  # which is bfloat16 on the CPU and float16 on a GPU, unless the record says otherwise
        unusual = {"float16": "amp_fp16"} if case["device"] == "cpu" else {"bfloat16": "amp_bf16"}
        case["dtype"] = unusual.get(extra["amp_dtype"], "amp")
    file = re.sub("_?(performance|accuracy)", "", output.stem) if is_harness else ""
    return case | {
        "file": file,
        "is_check": "accuracy" in output.name,
        "is_harness": is_harness,
        "is_renamed": is_renamed,
    }


def _told_apart(rows: pd.DataFrame) -> pd.DataFrame:
    """The settings in which otherwise equal records differ go into the variant, so that nothing is pooled."""
    results = group_numbers(rows, [*_IDENTITY, "metric"])
    for column, values in rows.filter(regex=r"^extra_info\.|^file$").sort_index(axis="columns").items():
        name = column.removeprefix("extra_info.")
        if _PASSING_NAME.fullmatch(name) or values.groupby(results).nunique().max() == 1:
            continue
        values = values.mask(values.str.fullmatch(r"[\d.]+" if direction(name, "") else _PASSING_VALUE), "")
        if values.groupby(results).nunique().max() > 1:
            variant = (rows.variant + f", {name}=" + values).str.removeprefix(", ")
            rows = rows.assign(variant=variant.where(values != "", rows.variant))
    return rows.assign(process=rows.groupby([*_IDENTITY, "metric", "is_check"]).cumcount())


def _cells(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each value. The database returns a list of words as text, such as `['pass']`."""
    rows = rows.explode("value")
    cells = rows.value.map(_text).astype(object).str.strip("[]'\"")
    return rows.assign(cell=cells, round=rows.groupby(level=0).cumcount()).reset_index(drop=True)


def _other_samples(rows: pd.DataFrame) -> pd.DataFrame:
    rows = _cells(rows)
    units = pd.DataFrame(list(map(unit_inside, rows.unit)), columns=["unit", "scale"])
    is_verdict = (rows.metric == "accuracy") & (rows.cell != "") & pd.to_numeric(rows.cell, errors="coerce").isna()
    is_known = (rows.source == "perfkit") & rows.metric.isin(METRICS) | is_verdict
    rows = rows.assign(unit=units.unit.mask(is_known), **outcomes(rows.cell, units.scale, is_verdict))
    return table(rows)


def _harness_samples(rows: pd.DataFrame) -> pd.DataFrame:
    """The harness's CSV lines, put together again."""
    rows = _cells(rows[rows.metric.isin(_HARNESS_METRICS)]).query("round == 0 and cell != ''")
    lines = rows.pivot(index=[*_IDENTITY, "process", "is_check"], columns="metric", values="cell")
    lines = lines.reindex(columns=_HARNESS_METRICS).astype(object).reset_index()
    words = lines[list(dynamo_csv.NUMBERS)]
    numbers = words.where(words.apply(pd.to_numeric, errors="coerce").abs() < math.inf).astype(float)
    return dynamo_csv.samples(lines.assign(**numbers, failure=lines.speedup.where(numbers.speedup.isna())))
