"""The one vocabulary of tables: what headings and cells mean. Headings are in lower case, with `_` for spaces."""

from __future__ import annotations

import re

from perfkit.case import CASE
from perfkit.formats.common.quantities import is_figure
from perfkit.metrics import OK

# Headings that name the benchmark, the likeliest first.
NAMES = (
    "model", "name", "benchmark", "test", "series", "case_name", "test_name", "model_name", "benchmark_name",
    "op_name", "op", "operator", "kernel", "workload", "case",
)  # fmt: skip
RUN_FIELDS = ("date", "run", "version", "commit")
FIELDS = (
    *CASE[:1], *CASE[2:], *RUN_FIELDS, "backend", "metric", "unit", "better", "batch_size", "status", "reason",
    "process", "round", "label", "log", "machine", "hardware", "noise_margin",
)  # fmt: skip
SYNONYMS = {
    **{"timestamp": "date", "nightly": "date", "units": "unit", "sha": "commit", "thread": "threads"},
    **{"batch": "batch_size", "higher_is_better": "better"},
    **dict.fromkeys(("success", "succeeded", "ok", "outcome"), "status"),
    **dict.fromkeys(("torch", "pytorch", "torch_version", "pytorch_version"), "version"),
}
# Tables that do not say what their headings mean: a heading that marks the table -> its headings, said in full.
SPELLED_OUT = {
    "benchmarking_framework": {"execution_time": "time_us", "case_name": "name"},  # operator_benchmark
    "param_count": {  # timm
        **{f"{mode}_step_time": f"{mode}_step_time_ms" for mode in ("infer", "train")},
        **{f"{mode}_batch_size": "batch_size" for mode in ("infer", "train")},
    },
    "target_inductor": {  # torch-xpu-ops
        **{name: f"{name}_ms" for name in ("target_eager", "target_inductor", "baseline_eager", "baseline_inductor")},
        **{f"inductor_vs._eager_[{side}]": f"{side}_inductor_speedup" for side in ("target", "baseline")},
    },
    "time_xpu_file": {"time_xpu_file": "target_time_us", "time_baseline_file": "baseline_time_us"},
    "speed_up": {"speed_up": "inductor_speedup", "inductor": "inductor_s", "eager": "eager_s"},  # Intel's workbook
}
_USUAL_NAMES = {
    "latency": r"((exec|execution|infer|inference|infer_step|step|wall|elapsed|run|real|avg|mean|median|abs)_)?"
    r"(latency|time|duration|runtime|elapsed)",
    "compile_latency": r"compil(e|ation)_(time|latency)",
    "peak_memory": r"(peak_)?mem(ory)?",
    "throughput": "throughput",
    "speedup": "speed_?up",
    "accuracy": "acc(uracy)?",
}
BACKENDS = ("eager", "inductor", "compiled", "jit", "aoti")

VALUE = re.compile(r"|values?|results?|measurement")
STATISTIC = re.compile(r"mean|avg|average|median|min|max|best|p\d\d+")
SPREAD = re.compile(r"(.*_)?(std|stdev|stddev|sd|stderr|sem|iqr|ci|variance)|std.*|err(or)?|±|\+/-")
COUNTER = re.compile(r"unnamed.*|index|position|iter(ation)?|rep(eat|etition)?|trial|sample|attempt")
_REPEAT = r"(run|trial|rep|repeat|repetition|iter|iteration|round|try|attempt|sample|measurement)"
NUMBERED_REPEAT = re.compile(rf"(?<![a-z])({_REPEAT}[-_#.]*\d{{1,3}}|\d+(st|nd|rd|th)_{_REPEAT})(?![\d.a-z])")
SETTING = re.compile(
    r"(.*_)?(size|len|length|dims?|heads|layers|threads|workers|gpus|tokens|batch|bs|seq|seqlen|depth|width|height|"
    r"rank|id|concurrency|groups|stride|channels|resolution|params|[bcdhkmnw])"
)
BATCH = re.compile(r"(.*_)?(bs|bsz|batch|batch_?size)")
HOLDS_SIDES = ("side", "build", "when", "stage", "release", "branch")
ERROR = re.compile(
    r"(.*_)?(err|errors?|exception|fail|failed|failure|crash|crashed|oom|traceback)(_(message|msg|reason|text|type|info))?"
)
EXIT_CODE = re.compile(r"(exit|return)_?(code|status)|rc")
_PASSING_HEADING = re.compile(
    r"notes?|comments?|remarks?|host(name)?|pid|url|link|(run|job|workflow|build)_(id|url)|.*_at|.*timestamp|.*(saved|written)_to|"
    r"(.*_)?(out|output|log|trace|profile|result|report|artifact|save|cache|work|run)s?(_?(path|file(_?name)?|dir|directory|folder))?"
)
_PASSING_CELL = re.compile(
    r"(~|\w+:/?|\w:)?[/\\].*[/\\].*|\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*|\d\d?:\d\d:\d\d.*|[\da-f-]{32,36}"
)
_WRITTEN_FILE = re.compile(
    r"\S+\.(csv|jsonl?|log|txt|out|html|gz|prof|nsys-rep)|\S*\b(out|output|result|log|run)s?[/\\]\S*"
)
OUTPUT_FLAG = r" ?--?(out|log|save|result)[\w-]*[ =]\S*[/\\.]\S*"

CHECK_WORD = re.compile(
    r"pass(ed|_due_to_skip)?|fail_\w+|eager_(fail|two|1st|2nd|variation)\w*|\w+_to_(run|load)|infra_error",
    re.IGNORECASE,
)
FAILURE = re.compile(
    r"oom|(cuda )?out of memory|(fail|crash|skip|timeout|timed out)\w*|\w*error|nan|inf|#\S+[!?]", re.IGNORECASE
)
# In any text of a row. Written for Arrow's regular expressions as well as Python's.
SAYS_FAILED = (
    r"(?:^|[\s(\[])(?:(?i:oom|out of memory|fail(?:ed|ure|s)?|crash(?:ed|es)?|timeout|timed out|skipped|killed|"
    r"segfault|traceback)|[\w.]*[a-z]Error|[\w.]*Exception)(?:$|[\s:,;!)\]]|\.$)|^(?i:error)\b"
)
NO_ERROR = (OK, "no", "false", "0", "0.0", "nan", "no error", "success", "pass", "passed")
FINE = (
    "",
    OK,
    "pass",
    "passed",
    "success",
    "succeeded",
    "successful",
    "done",
    "complete",
    "completed",
    "true",
    "yes",
    "1",
)
VERDICT = re.compile(r"[✅✔✓√🟢🟡🔴⚠]\W*|(regress|improv)\w*|stable|unchanged|neutral|slower|faster|same")
ARROW = r"\s*(?:-+>|=+>|[→⟶➔➜➡⇒]\ufe0f?| to )\s*"


def usual_name(name: str) -> str:
    """perfkit's own name for a metric, or empty text."""
    return next((metric for metric, form in _USUAL_NAMES.items() if re.fullmatch(form, name)), "")


def is_result(cell: str) -> bool:
    return is_figure(re.split(f"{ARROW}| ?/ ?(?=\\d)", cell)[0]) or bool(CHECK_WORD.fullmatch(cell))


def changes_every_run(name: str, cell: str) -> bool:
    """Whether it is an output path, a time of day, a host or the like. Those are never part of a case's name."""
    is_input = name in NAMES or re.search("config|input|data|script|source", name)
    is_written = not is_input and _WRITTEN_FILE.fullmatch(cell[:500])
    return bool(is_written or _PASSING_HEADING.fullmatch(name) or _PASSING_CELL.fullmatch(cell[:500]))


_TITLE_WORD = re.compile(
    r"(perf|regress|fail|drop|slow|result|benchmark|thread|shape|model|release|nightl|compil|quantiz)\w*|(py)?torch\S*|"
    r"in|on|of|the|with|and|for|is|has|vs|since|amp\w*|[bf][fp]\d\d|b?float\d\d|static|dynamic|default|cpp\w*|wrapper|"
    r"(single|multi)\S*|inductor|aot\w*|cpu|cuda|xpu|inference|training|accuracy|latency|before|after",
    re.IGNORECASE,
)


def model_in_title(title: str) -> str:
    """The word after `model`, or else the only word that can be a model's name. Empty if there is none."""
    named = re.search(r"\bmodel:?\s+([\w./+-]+)", title, re.IGNORECASE)
    if named and not _TITLE_WORD.fullmatch(named[1]):
        return named[1]
    words = re.findall(r"[A-Za-z][\w./+-]*\w", re.sub(r"\[.*?\]|\S*20\d\d[-_]\d\d\S*", " ", title))
    words = [word for word in words if not _TITLE_WORD.fullmatch(word)]
    if len(words) > 1:
        words = [word for word in words if re.search(r"[_\d]|[a-z][A-Z]", word)]
    return words[0] if len(words) == 1 else ""
