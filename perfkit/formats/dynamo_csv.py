"""The CSV files of PyTorch's benchmarks/dynamo: performance, accuracy and CI's expectations."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from perfkit.case import EAGER
from perfkit.formats.common.cells import SECOND_HAND, Columns, accuracy, outcome
from perfkit.formats.common.sheets import BLANKS, Sheet, SheetLine
from perfkit.formats.common.text import Refused
from perfkit.metrics import direction
from perfkit.records import Notice, Run, table

DEVICES = ("cpu", "cuda", "xpu", "mps", "hpu", "xla")
THREAD_FOLDER = re.compile(r"(multi_threads|single_thread)_(cf|cl)_logs.*", re.IGNORECASE)
COUNTERS = {"unique_graphs": "graphs", "calls_captured": "operators", "graph_breaks": "graph_breaks"}
COUNTERS |= {name: name for name in ("fallbacks_to_eager", "cudagraph_skips")}
MAX_CELLS = 5_000_000  # nearly each becomes a result
CPU_MEMORY_FAULT = 100  # on CPU the harness multiplies a percentage, not a fraction, by the machine's memory
NUMBERS = (
    "speedup",
    "abs_latency",
    "compilation_latency",
    "compression_ratio",
    "eager_peak_mem",
    "dynamo_peak_mem",
    *COUNTERS,
)

SEVEN_COLUMNS = ["dev", "name", "batch_size", "speedup", "abs_latency", "compilation_latency", "compression_ratio"]
_SUITE = r"torchbench|huggingface|timm_models|timm"
_BACKEND = (
    r"aot_inductor|inductor(?:_no_cudagraphs|_max_autotune(?:_no_cudagraphs)?)?|aot_eager|aot_ts|aot_nvfuser|eager"
    r"|cudagraphs|nvprims_nvfuser|ts_nvfuser|openxla|onnxrt|openvino|torchao|ipex|tvm"
)
_SWITCHES = ("with_cudagraphs", "max_autotune", "cpp_wrapper", "freezing")
_DASHBOARD = re.compile(
    rf"(?P<backend>.+?)_(?:{_SUITE})_[a-z0-9_]+_(?:inference|training)_[a-z]+(?:_(?P<hardware>\w+?))??_(?:performance|accuracy)"
)


def recognises(header: list[str]) -> bool:
    """A user's own table may have a `speedup` or an `accuracy` too, beside times of its own."""
    is_whole = {"dev", "batch_size"} <= set(header) and {"abs_latency", "compilation_latency", "calls_captured"} & set(
        header
    )
    has_lead = "name" in header and {"speedup", "accuracy", "graph_breaks"} & set(header)
    return bool(has_lead and (is_whole or not _other_metrics(header)))


def _other_metrics(header: list[str]) -> list[str]:
    others = (name for name in header if name not in (*NUMBERS, "accuracy", "unique_graph_breaks"))
    return [name for name in others if name in ("value", "mean", "median") or direction(name, "")]


def has_scores(sheet: Sheet) -> bool:
    """Whether its accuracy is a figure. The harness writes a word there, or 0."""
    place = sheet.header.index("accuracy") if "accuracy" in sheet.header else len(sheet.header)
    cells = (line.cell(place) for line in sheet.lines if len(line.cells) <= len(sheet.header))
    return "dev" not in sheet.header and any(re.match(r"[\d.,]*[1-9]", cell) for cell in cells)


def assumed_header(lines: list[SheetLine]) -> list[str] | None:
    """The columns of a file that has no header, going by its widest line."""
    if not lines or not all(len(line.cells) >= 4 and line.cells[0].lower() in DEVICES for line in lines):
        return None
    width = max(len(line.cells) for line in lines)
    if any(re.match(r"pass|fail_|eager_", line.cells[3]) for line in lines):
        return ["dev", "name", "batch_size", "accuracy", *[""] * (width - 4)]
    if width > 4 and not any(line.cells[3][:1].isdigit() for line in lines):
        return None
    if width == 6:
        return [name for name in SEVEN_COLUMNS if name != "abs_latency"]
    return SEVEN_COLUMNS + [""] * (width - 7)


def from_path(path: Path) -> Columns:
    """Suite, precision, mode, backend and thread mode are never columns: only the path has them."""
    stem, found = path.stem.lower(), {}

    def word(pattern: str) -> str:
        match = re.search(rf"(?<![a-z0-9])({pattern})(?![a-z0-9])", stem)
        return match[1] if match else ""

    found["suite"] = {"timm": "timm_models"}.get(word(_SUITE), word(_SUITE))
    dtype = word("float32|bfloat16|float16|amp_fp16|amp")
    found["dtype"], found["mode"] = dtype, word("inference|training")
    backend = word(_BACKEND) or "inductor"
    if dashboard := _DASHBOARD.match(stem):
        backend = dashboard["backend"][max(0, dashboard["backend"].find(word(_BACKEND))) :]
        found["variant"] = f"on {dashboard['hardware']}" if dashboard["hardware"] else ""
    else:
        backend = "_".join([backend, *(more for more in _SWITCHES if word(more) and more not in backend)])
        found |= {"shape": "dynamic"} if "dynamic" in stem else {}
    found["backend"] = "dynamo-eager" if backend == EAGER else backend
    found["device"] = word("|".join(DEVICES))
    if folder := THREAD_FOLDER.fullmatch(path.absolute().parent.name):
        found["threads"] = "multiple" if folder[1].lower() == "multi_threads" else "single"
        found["layout"] = "first" if folder[2].lower() == "cf" else "last"
    return found


def read(sheets: list[Sheet], path: Path, known: Columns | None = None) -> list[Run]:
    """A model's later rows are reruns: each is kept as a process of its own."""
    if sum(len(sheet.lines) * len(sheet.header) for sheet in sheets) > MAX_CELLS:
        raise Refused(f"it has over {MAX_CELLS:,} cells, the limit for this format. Split it into a folder of files.")
    named = known or from_path(path)
    seen: dict[tuple[str, ...], list[list[str]]] = {}
    samples = table(_rows(sheets, named, seen))
    notices = []
    if repeated := [key[0] for key, records in seen.items() if len(records) > 1]:
        rule = "The last row's status and batch size are used, with the median of the rows that match them."
        notices.append(Notice("repeated_rows", f"{path.name} has several rows for {', '.join(repeated[:5])}. {rule}"))
    if others := [name for sheet in sheets for name in _other_metrics(sheet.header)]:
        text = f"The harness's columns are read, and these are left out: {', '.join(dict.fromkeys(others))}."
        notices.append(
            Notice("unread_column", f"{text} To compare them, save them with the names in a file of their own.")
        )
    return [Run(samples, kind="inductor", notices=tuple(notices))]


def _rows(sheets: list[Sheet], named: Columns, seen: dict[tuple[str, ...], list[list[str]]]) -> Iterator[Columns]:
    """`seen` gets the lines of each model."""
    for sheet in sheets:
        for line, record in sheet.records():
            values = _values(sheet, line, record)
            if values is None:
                sheet.unread.append(line)
                continue
            case = named | {
                "model": record["name"],
                "device": record.get("dev", "").lower().rstrip(".") or named["device"],
            }
            case |= {
                "batch_size": sheet.batch_size(line, record.get("batch_size", "")),
                "variant": ", ".join(filter(None, [named.get("variant"), record.get("tag")])),
            }
            earlier = seen.setdefault(
                (case["model"], case["device"], case["variant"], *values.keys() & {"accuracy"}), []
            )
            if line.cells not in earlier[-1:]:  # the same line twice is one measurement
                yield from results(case | {"process": len(earlier)}, values)
                earlier.append(line.cells)


def _values(sheet: Sheet, line: SheetLine, record: dict[str, str]) -> dict[str, Any] | None:
    """The line's numbers and status words by column, or None if it is not a whole result."""
    lead = next(name for name in ("speedup", "accuracy", "graph_breaks") if name in sheet.header)
    if not record.get("name") or lead not in record or not re.fullmatch(r"[^\W\d]\S*", record.get("dev", "cpu")):
        return None
    values: dict[str, Any] = {"accuracy": record["accuracy"]} if "accuracy" in record else {}
    for name in (name for name in NUMBERS if name in record):
        number = sheet.number(line, record[name])
        if number is not None or name == "speedup":
            values[name] = record[name] if number is None else number
        elif record[name].lower() not in (*BLANKS, "nan", "inf") and not isinstance(values.get("speedup"), str):
            raise Refused(f"in {line.quote()}, {name} is {record[name]!r}, not a number. Correct the line.")
    timed = isinstance(values.get("speedup"), float) and values["speedup"] > 0
    goes_on = timed or values.get("speedup") == ""  # the harness ends a line early only after a failure
    cut_short = goes_on and len(line.cells) < min(len([name for name in sheet.header if name]), len(SEVEN_COLUMNS))
    return None if cut_short else values


def results(case: Columns, values: Mapping[str, Any]) -> Iterator[Columns]:
    """The rows for one line of the harness's output, given its values by column name."""
    eager = case | {"backend": EAGER}
    extras = case
    if "accuracy" in values:
        verdict = accuracy(values["accuracy"])
        yield case | {"metric": "accuracy", **verdict}
        if "status" in verdict:
            return
    if "speedup" in values:
        speedup, milliseconds = values["speedup"], values.get("abs_latency")
        if (
            isinstance(speedup, str)
            or not 0 < speedup < float("inf")
            or (milliseconds is not None and milliseconds <= 0)
        ):
            failure = accuracy(speedup if isinstance(speedup, str) else 0)
            yield from (case | {"metric": metric, "batch_size": "", **failure} for metric in ("latency", "speedup"))
            yield eager | {"metric": "latency", "batch_size": "", "round": SECOND_HAND, **failure}
            return
        if milliseconds is not None:
            yield case | {"metric": "latency", **outcome(milliseconds, 1e-3)}
            yield eager | {"metric": "latency", **outcome(speedup * (milliseconds / 1000))}
        yield case | {"metric": "speedup", "value": speedup}
    else:
        extras = case | {"round": SECOND_HAND}  # an accuracy run counts these too, at a batch size of its own
    for column, metric in (("compilation_latency", "compile_latency"), ("compression_ratio", "compression_ratio")):
        if values.get(column):  # 0 is the harness's padding
            yield extras | {"metric": metric, **outcome(values[column])}
    cpu = case["device"] == "cpu"
    for column, side in (("eager_peak_mem", eager), ("dynamo_peak_mem", case)):
        if values.get(column):
            size = outcome(values[column], 1e9 / CPU_MEMORY_FAULT if cpu else 1e9)
            yield side | {"metric": "peak_memory" if cpu else "gpu_peak_memory", **size}
    for column, metric in COUNTERS.items():
        if column in values:
            yield extras | {"metric": metric, "unit": "count", **outcome(values[column])}
