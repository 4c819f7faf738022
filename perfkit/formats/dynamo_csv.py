"""The CSV files of PyTorch's benchmarks/dynamo: performance, accuracy and CI's expectations."""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd

from perfkit.case import EAGER
from perfkit.formats.common.cells import SECOND_HAND, Columns, accuracy, beside, joined, mapped, scaled
from perfkit.formats.common.quantities import BLANKS
from perfkit.formats.common.sheets import SPREADSHEET_ERROR, Sheet
from perfkit.formats.common.text import Refused
from perfkit.grouping import group_numbers
from perfkit.metrics import direction
from perfkit.records import COLUMNS, Notice, Run, table

DEVICES = ("cpu", "cuda", "xpu", "mps", "hpu", "xla")
THREAD_FOLDER = re.compile(r"(multi_threads|single_thread)_(cf|cl)_logs.*", re.IGNORECASE)
COUNTERS = {"unique_graphs": "graphs", "calls_captured": "operators", "graph_breaks": "graph_breaks"}
COUNTERS |= {name: name for name in ("fallbacks_to_eager", "cudagraph_skips")}
MAX_CELLS = 5_000_000  # nearly each becomes a result
CPU_MEMORY_FAULT = 100  # on CPU the harness multiplies a percentage, not a fraction, by the machine's memory
NUMBERS = (
    "speedup", "abs_latency", "compilation_latency", "compression_ratio", "eager_peak_mem", "dynamo_peak_mem", *COUNTERS
)  # fmt: skip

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


_LEADS = ("speedup", "accuracy", "graph_breaks")


def recognises(headings: list[str]) -> bool:
    """A user's own table may have a `speedup` or an `accuracy` too, beside times of its own."""
    names = set(headings)
    is_whole = {"dev", "batch_size"} <= names and names & {"abs_latency", "compilation_latency", "calls_captured"}
    return bool("name" in names and names & set(_LEADS) and (is_whole or not _other_metrics(headings)))


def _other_metrics(headings: list[str]) -> list[str]:
    others = (name for name in headings if name not in (*NUMBERS, "accuracy", "unique_graph_breaks"))
    return [name for name in others if name in ("value", "mean", "median") or direction(name, "")]


def has_scores(sheet: Sheet) -> bool:
    """Whether its accuracy is a figure. The harness writes a word there, or 0."""
    return "dev" not in sheet.headings and bool(sheet.text("accuracy").str.match(r"[\d.,]*[1-9]").any())


def assumed_header(rows: list[list[str]]) -> list[str] | None:
    """The columns of lines that have no header, going by the widest."""
    own = [cells for cells in rows if len(cells) > 3 and cells[0].lower() in DEVICES]
    if own[:1] != rows[:1]:
        return None
    width = max(map(len, own))
    if any(re.match(r"pass|fail_|eager_", cells[3]) for cells in own):
        return ["dev", "name", "batch_size", "accuracy", *[""] * (width - 4)]
    if width > 4 and not any(cells[3][:1].isdigit() for cells in own):
        return None
    if width == 6:
        return [name for name in SEVEN_COLUMNS if name != "abs_latency"]
    return SEVEN_COLUMNS + [""] * (width - 7)


def from_path(path: Path) -> Columns:
    """Suite, precision, mode, backend and thread mode are never columns: only the path has them."""
    stem, case = path.stem.lower(), {}

    def word(pattern: str) -> str:
        match = re.search(rf"(?<![a-z0-9])({pattern})(?![a-z0-9])", stem)
        return match[1] if match else ""

    case["suite"] = {"timm": "timm_models"}.get(word(_SUITE), word(_SUITE))
    dtype = word("float32|bfloat16|float16|amp_[bf][fp]16|amp")
    if dtype == "amp":  # Intel's scripts say which only in a folder's name
        dtype = next((folder for folder in path.parts if folder in ("amp_fp16", "amp_bf16")), dtype)
    case["dtype"], case["mode"] = dtype, word("inference|training")
    backend = word(_BACKEND) or "inductor"
    if dashboard := _DASHBOARD.match(stem):
        backend = dashboard["backend"][max(0, dashboard["backend"].find(word(_BACKEND))) :]
        case["variant"] = f"on {dashboard['hardware']}" if dashboard["hardware"] else ""
    else:
        backend = "_".join([backend, *(more for more in _SWITCHES if word(more) and more not in backend)])
        case |= {"shape": "dynamic"} if "dynamic" in stem else {}
    case["backend"] = "dynamo-eager" if backend == EAGER else backend
    case["device"] = word("|".join(DEVICES))
    if folder := THREAD_FOLDER.fullmatch(path.absolute().parent.name):
        case["threads"] = "multiple" if folder[1].lower() == "multi_threads" else "single"
        case["layout"] = "first" if folder[2].lower() == "cf" else "last"
    return case


def read(sheets: list[Sheet], path: Path, known: Columns | None = None) -> list[Run]:
    """A model's later rows are reruns: each is kept as a process of its own."""
    if sum(sheet.cells.size for sheet in sheets) > MAX_CELLS:
        raise Refused(f"it has over {MAX_CELLS:,} cells, the limit for this format. Split it into a folder of files.")
    lines = pd.concat([_lines(sheet, known or from_path(path)) for sheet in sheets], ignore_index=True)
    model = group_numbers(lines, ["model", "device", "variant", "is_check"])
    notices = []
    if not model.is_unique:
        content = group_numbers(lines, list(lines))
        lines = lines[content != content.groupby(model).shift()]  # the same line twice is one measurement
        lines = lines.assign(process=lines.groupby(model).cumcount())
        if repeated := ", ".join(lines["model"][lines["process"] == 1].head(5)):
            rule = "The last row's status and batch size are used, with the median of the rows that match them."
            notices.append(Notice("repeated_rows", f"{path.name} has several rows for {repeated}. {rule}"))
    if others := [name for sheet in sheets for name in _other_metrics(sheet.headings)]:
        text = f"The harness's columns are read, and these are left out: {', '.join(dict.fromkeys(others))}."
        mend = "To compare them, save them with the names in a file of their own."
        notices.append(Notice("unread_column", f"{text} {mend}"))
    return [Run(samples(lines), kind="inductor", notices=tuple(notices))]


def _lines(sheet: Sheet, named: Columns) -> pd.DataFrame:
    """The whole lines, as `samples` takes them."""
    lead = next(name for name in _LEADS if name in sheet.headings)
    is_broken = (sheet.text("name") == "") | (sheet.widths <= sheet.headings.index(lead))
    if "dev" in sheet.headings:
        is_broken |= ~sheet.text("dev").str.fullmatch(r"[^\W\d]\S*")
    sheet.set_aside(is_broken | sheet.text(lead).str.fullmatch(SPREADSHEET_ERROR.pattern))
    numbers = {name: sheet.numbers(name) for name in NUMBERS if name in sheet.headings}
    lines = pd.DataFrame(numbers, sheet.cells.index).assign(**named, is_check="accuracy" in sheet.headings)
    has_failed = lines.get("speedup", pd.Series(1.0, lines.index)).isna()
    for name in numbers.keys() - {"speedup"}:
        for word in sheet.text(name, lines[name].isna() & ~has_failed).unique():
            if word.lower() not in (*BLANKS, "nan", "inf") and not SPREADSHEET_ERROR.fullmatch(word):
                raise sheet.refusal(name, word, f"{name} is {word!r}, not a number. Correct the line.")
    if "speedup" in numbers:
        lines["failure"] = sheet.text("speedup", has_failed)
        goes_on = (lines["speedup"] > 0) | (lines["failure"] == "")  # the harness ends a line early only on a failure
        whole = min(sum(map(bool, sheet.titles)), len(SEVEN_COLUMNS))
        sheet.set_aside(goes_on & (sheet.widths < whole))
    devices = sheet.text("dev").str.normalize("NFKC").str.lower().str.rstrip(".")
    return lines.loc[sheet.cells.index].assign(
        model=sheet.text("name"),
        device=devices.where(devices != "", named["device"]),
        batch_size=sheet.batch_sizes("batch_size"),
        variant=beside(named.get("variant", ""), sheet.text("tag")),
        **({"accuracy": sheet.text("accuracy")} if "accuracy" in sheet.headings else {}),
    )


def samples(lines: pd.DataFrame) -> pd.DataFrame:
    """The samples of the harness's lines.

    Beside its case, a line has some of NUMBERS, an `accuracy` word, and as `failure` the word in place of a speedup.
    """
    cases = lines[lines.columns.intersection(list(COLUMNS))]
    lines = lines.reindex(columns=[*NUMBERS, "accuracy", "failure"])
    verdicts = mapped(accuracy, lines["accuracy"].dropna()).assign(metric="accuracy")
    if "status" in verdicts:
        lines = lines.drop(verdicts["status"].dropna().index)
    has_failed = lines["failure"].notna() | (lines["speedup"] <= 0) | (lines["abs_latency"] <= 0)
    failures = mapped(accuracy, lines["failure"][has_failed].astype(object).fillna("0")).assign(batch_size="")
    results = [verdicts, failures.assign(metric="latency"), failures.assign(metric="speedup")]
    results.append(failures.assign(metric="latency", backend=EAGER, round=SECOND_HAND))

    lines = lines[~has_failed]
    seconds = scaled(lines["abs_latency"], 1e-3)
    is_cpu = cases["device"].loc[lines.index] == "cpu"
    memory = {"metric": is_cpu.map({True: "peak_memory", False: "gpu_peak_memory"})}
    gigabyte = is_cpu.map({True: 1e9 / CPU_MEMORY_FAULT, False: 1e9})
    extra = {"round": lines["speedup"].isna() * SECOND_HAND}  # an accuracy run counts these too, at its own batch size
    padded = lines[list(NUMBERS[2:6])].where(lambda figures: figures != 0)  # 0 is the harness's padding
    columns: list[tuple[pd.Series, Columns]] = [
        (seconds, {"metric": "latency"}),
        (lines["speedup"] * seconds, {"metric": "latency", "backend": EAGER}),
        (lines["speedup"], {"metric": "speedup"}),
        (padded["compilation_latency"], {"metric": "compile_latency", **extra}),
        (padded["compression_ratio"], {"metric": "compression_ratio", **extra}),
        (padded["eager_peak_mem"] * gigabyte, {"backend": EAGER, **memory}),
        (padded["dynamo_peak_mem"] * gigabyte, memory),
        *((lines[name], {"metric": metric, "unit": "count", **extra}) for name, metric in COUNTERS.items()),
    ]
    results += [pd.DataFrame({"value": values, **said})[values.notna()] for values, said in columns if values.count()]
    return table(joined(cases, results))
