"""Every flag, under the heading that `--help` gives it. A flag's name is the keyword that it sets."""

from typing import NamedTuple


class Flag(NamedTuple):
    type: type  # bool is a switch, and list is text that may be repeated
    metavar: str
    help: str
    default: str = ""  # for the help only: a flag that is left out is not passed on
    spelling: str = ""  # where it is not the name with dashes


FINDING = {
    "runs": Flag(
        list,
        "RUN",
        "Take the cases that a comparison flags: the target, or the baseline and then the target.",
        spelling="--from",
    ),
    "good": Flag(str, "REV", "The older commit, before the change."),
    "bad": Flag(str, "REV", "The newer commit, after the change."),
    "builds": Flag(list, "PYTHON", "A build to search, as for --python; oldest first."),
    "metric": Flag(str, "NAMES", "Such as compile_latency or accuracy.", "latency,graph_breaks"),
    "direction": Flag(str, "WORD", "increase (got worse), decrease or both.", "increase"),
    "time_limit": Flag(float, "SECONDS", "For the whole search. Run it again to resume.", "none"),
    "try_options": Flag(bool, "", "Look for a Dynamo or Inductor setting that takes the slowdown away."),
    "options_budget": Flag(float, "SECONDS", "After this, --try-options tries no further setting.", "300"),
}
CODE = {
    "stmt": Flag(list, "CODE", "A statement to time, as in timeit; one line each."),
    "setup": Flag(list, "CODE", "What runs once before the statement."),
    "reset": Flag(str, "CODE", "What runs before each call, untimed."),
    "cycle": Flag(str, "NAME", "A list in the set-up. In the statement, its name is each of its items in turn."),
}
CASES = {
    "backends": Flag(
        str, "NAMES", "Such as as-is, eager, jit, inductor or module:function.", "eager,inductor; as-is for a statement"
    ),
    "mode": Flag(str, "NAMES", "inference, training or optimizer.", "inference"),
    "device": Flag(str, "NAMES", "cpu, cuda or cuda:N.", "cpu"),
    "dtype": Flag(str, "NAMES", "float32, amp, or autocast to bfloat16 or float16.", "float32"),
    "threads": Flag(str, "NAMES", "single, multiple, or all to measure both.", "all"),
    "shape": Flag(str, "NAMES", "static or dynamic.", "static"),
    "wrapper": Flag(str, "NAMES", "Inductor's wrapper: default or cpp.", "default"),
    "layout": Flag(str, "NAMES", "Channels first or last.", "first"),
    "freezing": Flag(bool, "", "Freeze the weights for inference.", "off", "--freezing/--no-freezing"),
    "batch_size": Flag(str, "SIZES", "0 keeps the model's own.", "0"),
    "harness": Flag(
        str,
        "NAME",
        "perfkit, or dynamo for the sizes and the training step of PyTorch's benchmarks/dynamo. There bfloat16 and "
        "float16 cast the model, and amp, amp_bf16 and amp_fp16 are autocast. A repro line implies dynamo.",
        "perfkit",
    ),
    "options": Flag(
        list,
        "NAME=VALUE",
        "A compiler option, such as cpp.simdlen=1 for Inductor, dynamo.specialize_float=True, dynamic=True or "
        "fullgraph=True.",
        spelling="--option",
    ),
    "optimizers": Flag(list, "NAME", "To time: all, Adam, 'Adam, fused' or file.py:Class.", spelling="--optimizer"),
    "torchbench": Flag(str, "DIR", "A checkout of pytorch/benchmark.", "$PERFKIT_TORCHBENCH"),
}
BUILD = {
    "python": Flag(str, "PYTHON", "An interpreter, a venv or conda folder, torch==2.13.0 or nightly:2026-08-22."),
    "index_url": Flag(str, "URL", "The package index for a requirement or a nightly."),
    "env": Flag(list, "NAME=VALUE", "An environment variable."),
}
SIDES = {
    "baseline": Flag(str, "WORKLOAD", "The baseline's own workload."),
    "target": Flag(str, "WORKLOAD", "The target's own workload."),
    "baseline_stmt": Flag(list, "CODE", "The baseline's own --stmt."),
    "target_stmt": Flag(list, "CODE", "The target's own --stmt."),
    "baseline_python": Flag(
        str, "PYTHON", "The baseline's interpreter, venv or conda folder, or such as torch==2.13.0."
    ),
    "target_python": Flag(str, "PYTHON", "The target's interpreter, in the same forms."),
    "baseline_index_url": Flag(str, "URL", "The baseline's own --index-url."),
    "target_index_url": Flag(str, "URL", "The target's own --index-url."),
    "baseline_env": Flag(list, "NAME=VALUE", "An environment variable of the baseline."),
    "target_env": Flag(list, "NAME=VALUE", "An environment variable of the target."),
    "baseline_options": Flag(list, "NAME=VALUE", "The baseline's own --option.", spelling="--baseline-option"),
    "target_options": Flag(list, "NAME=VALUE", "The target's own --option.", spelling="--target-option"),
}
REVISIONS = {
    "baseline_rev": Flag(str, "REV", "A git revision. Against the working tree, its merge base is used."),
    "target_rev": Flag(str, "REV", "A git revision.", "the working tree"),
    "repo": Flag(str, "DIR", "The git repository. It is only read."),
    "build": Flag(str, "CMD", "A shell command, run in each commit's own checkout."),
    "build_timeout": Flag(float, "SECONDS", "For one build.", "14400"),
}
EFFORT = {
    "budget": Flag(float, "SECONDS", "For each case, compilation aside. Cases share unused time.", "120"),
    "processes": Flag(int, "N", "For each case and build. A paired run stops once the verdict is clear.", "48"),
    "compiles": Flag(int, "N", "How many processes time a cold compile.", "6"),
    "timeout": Flag(float, "SECONDS", "For one case in one process.", "1800"),
    "cores": Flag(str, "LIST", "The cores to pin to, such as 0-7.", "every physical core"),
    "resume": Flag(bool, "", "Go on with an interrupted run."),
    "extend": Flag(str, "RUN", "Measure more of this stored run's inconclusive cases."),
    "dry_run": Flag(bool, "", "Check the arguments and list the cases. Measure nothing."),
}
MACHINES = {
    "shard": Flag(str, "I/N", "Measure only this part, from 1/N to N/N. Needs --name."),
    "executor": Flag(str, "NAME", "local or slurm.", "local"),
    "jobs": Flag(int, "N", "How many Slurm jobs.", "one for each case, up to 16"),
    "slurm": Flag(list, "NAME=VALUE", "Such as partition=cpu."),
}
ROWS = {
    "only": Flag(list, "NAME=GLOB", "Narrow to some cases, such as suite=torchbench."),
    "columns": Flag(
        list,
        "NAME=WORDS",
        "What a column or metric is, such as tps=higher, time=ms, size=case or B=target.",
        spelling="--column",
    ),
    "baseline_backend": Flag(str, "NAME", "Compare backends: the baseline one."),
    "target_backend": Flag(str, "NAME", "Compare backends: the target one."),
}
THRESHOLDS = {
    "threshold": Flag(
        str, "SIZE", "The smallest change in latency that matters, as 0.05 or 5%.", "3% if paired, else by kind of run"
    ),
    "compile_threshold": Flag(str, "SIZE", "The threshold for compile latency.", "20%"),
    "memory_threshold": Flag(str, "SIZE", "The threshold for memory.", "10%"),
    "count_threshold": Flag(str, "SIZE", "The threshold for graph counts.", "0"),
}
OUTPUT = {
    "format": Flag(
        str, "NAME", "table, json, csv, markdown, inductor[-2023|-2024], torchbench, optim or blade.", "table"
    ),
    "gate": Flag(bool, "", "Exit with 0 for not worse, 1 for worse, and 3 for cannot tell."),
    "fail_on_regression": Flag(bool, "", "Exit with 1 on a regression or a new failure."),
    "out": Flag(str, "DIR", "Where to write.", "reports/NAME"),
    "notebook": Flag(
        str,
        "NAME",
        "regression, overview, runs, history, investigate, ops or shrink, as the workspace has it; or a path.",
        "what suits the data",
    ),
    "parameters": Flag(
        list, "NAME=VALUE", "A parameter of your own notebook, also as -p NAME VALUE.", spelling="--parameter"
    ),
    "quiet": Flag(bool, "", "Show no progress."),
}
STORING = {
    "name": Flag(str, "NAME", "The name to store the run under."),
    "note": Flag(str, "TEXT", "A sentence that every report of this run will show."),
    "date": Flag(str, "DATE", "The nightly's date, if the files do not give it."),
    "store": Flag(str, "DIR", "Where runs are stored.", "$PERFKIT_STORE, or the workspace's data/"),
}
UPKEEP = {
    "since": Flag(str, "DATE", "Show only changes from this date on."),
    "why": Flag(str, "TEXT", "What went wrong with it."),
    "undo": Flag(bool, "", "No longer mark the run as bad."),
    "link": Flag(str, "URL", "Where that was decided."),
    "ledger": Flag(str, "FILE", "The file of nightly findings, or its config.", "that of nightly.toml"),
    "prune": Flag(bool, "", "Remove what was used least recently, until the rest is within the limit."),
    "limit": Flag(str, "SIZE", "Such as 20GB, or 0.", "$PERFKIT_CACHE_LIMIT, or 50GB"),
}

GROUPS = {
    "Finding the cause": FINDING,
    "Code as the workload": CODE,
    "Cases (a comma-separated list measures each value)": CASES,
    "The build under test": BUILD,
    "Where the sides differ": SIDES,
    "Git revisions": REVISIONS,
    "How much to measure": EFFORT,
    "Many machines": MACHINES,
    "What to compare": ROWS,
    "Thresholds": THRESHOLDS,
    "Output": OUTPUT,
    "Storing": STORING,
    "Upkeep": UPKEEP,
}
FLAGS = {name: flag for group in GROUPS.values() for name, flag in group.items()}
