"""The options that several commands share."""

from typing import Annotated, Any

from typer import Argument, Option

Text = str | None
Texts = list[str] | None
Runs = Annotated[
    list[str], Argument(metavar="[BASELINE] TARGET", help="Each a name, date, version, `latest`, file, folder or glob.")
]
Workloads = Annotated[
    Texts,
    Argument(metavar="WORKLOAD...", help="A suite, suite/model, glob, file.py:function, suite file or repro line."),
]
Name = Annotated[Text, Option(help="The name to store the run under.")]
Out = Annotated[Text, Option(metavar="DIR", help="Where to write.  [default: reports/NAME]")]
Python = Annotated[Text, Option(help="An interpreter, a venv or conda folder, or a requirement such as torch==2.13.0.")]
IndexUrl = Annotated[Text, Option(help="The package index for a requirement, as nightlies need.")]
Env = Annotated[Texts, Option(metavar="NAME=VALUE", help="An environment variable; may be repeated.")]
Torchbench = Annotated[Text, Option(metavar="DIR", help="A checkout of pytorch/benchmark.  [env: PERFKIT_TORCHBENCH]")]
Threshold = Annotated[Text, Option(help="The smallest change in latency that matters, as 0.05 or 5%.")]
Budget = Annotated[
    float | None, Option(help="Seconds for each case, cold compilation aside.  [default: 120; explain 300]")
]
Timeout = Annotated[float | None, Option(help="Seconds that one case may take in one process.  [default: 1800]")]
Cores = Annotated[Text, Option(help="The cores to pin to, such as 0-7.  [default: every physical core]")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
Ledger = Annotated[Text, Option(metavar="FILE", help="A ledger or its config.  [default: that of ./nightly.toml]")]
From = Annotated[
    Texts,
    Option(
        "--from",
        metavar="RUN",
        help="Start from what a comparison flags. Once for the target; twice for the baseline and the target.",
    ),
]
Format = Annotated[
    str, Option("--format", help="table, json, csv, markdown, inductor[-2023|-2024], torchbench, optim or blade.")
]
Fail = Annotated[bool, Option("--fail-on-regression", help="Exit with 1 on a regression or a new failure.")]


def inductor_option(flag: str) -> Any:
    return Option(flag, metavar="NAME=VALUE", help="An Inductor option, such as cpp.simdlen=1; may be repeated.")


# Groups of options. `app.command` adds them to a command, which gets those that were given as keywords.


def store(
    store: Annotated[Text, Option(metavar="DIR", help="The store.  [default: $PERFKIT_STORE or ./data]")] = None,
) -> None: ...


def configuration(
    backends: Annotated[
        Text, Option(help="Such as eager,jit,inductor,aot_inductor,module:function.  [default: eager,inductor]")
    ] = None,
    threads: Annotated[Text, Option(help="single, multiple or all, which is both.  [default: all]")] = None,
    mode: Annotated[Text, Option(help="inference, training or optimizer. Here and below, a list gives each.")] = None,
    device: Annotated[Text, Option(help="cpu or cuda.")] = None,
    dtype: Annotated[Text, Option(help="float32, or autocast to bfloat16 or float16.")] = None,
    layout: Annotated[Text, Option(help="Channels first or last.")] = None,
    shape: Annotated[Text, Option(help="static or dynamic.")] = None,
    wrapper: Annotated[Text, Option(help="default or cpp.")] = None,
    batch_size: Annotated[Text, Option(help="0 keeps the model's own.")] = None,
    freezing: Annotated[
        bool | None, Option("--freezing/--no-freezing", help="Freeze the weights for inference.")
    ] = None,
    options: Annotated[Texts, inductor_option("--option")] = None,
    optimizers: Annotated[
        Texts, Option("--optimizer", help="Time step() of: all, Adam, 'Adam, fused' or file.py:Class.")
    ] = None,
    torchbench: Torchbench = None,
    python: Python = None,
    index_url: IndexUrl = None,
) -> None: ...


def effort(
    env: Env = None,
    processes: Annotated[int | None, Option(help="For each case and side.  [default: 3; for ab, up to 48]")] = None,
    compiles: Annotated[
        int | None, Option(help="How many of them compile cold.  [default: 1; for ab, up to 6]")
    ] = None,
    note: Annotated[Text, Option(help="A sentence that every report of this run will show.")] = None,
) -> None: ...


def session(
    name: Name = None,
    timeout: Timeout = None,
    cores: Cores = None,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    quiet: Quiet = False,
) -> None: ...


def sides(
    baseline_python: Python = None,
    target_python: Python = None,
    baseline_env: Env = None,
    target_env: Env = None,
    threshold: Threshold = None,
    budget: Budget = None,
) -> None: ...


def thresholds(
    threshold: Threshold = None,
    compile_threshold: Annotated[Text, Option(help="The same for compile latency.  [default: 20%]")] = None,
    memory_threshold: Annotated[Text, Option(help="The same for memory.  [default: 10%]")] = None,
    count_threshold: Annotated[Text, Option(help="The same for graph counts.  [default: 0]")] = None,
) -> None: ...


def side_options(
    baseline_options: Annotated[Texts, inductor_option("--baseline-option")] = None,
    target_options: Annotated[Texts, inductor_option("--target-option")] = None,
    baseline_index_url: IndexUrl = None,
    target_index_url: IndexUrl = None,
) -> None: ...


def spread(
    shard: Annotated[Text, Option(metavar="I/N", help="Measure only this part, from 1/N to N/N. Needs --name.")] = None,
    executor: Annotated[Text, Option(help="local or slurm.")] = None,
    jobs: Annotated[int | None, Option(help="How many Slurm jobs.  [default: one for each case, up to 16]")] = None,
    slurm: Annotated[Texts, Option(metavar="NAME=VALUE", help="Such as partition=cpu; may be repeated.")] = None,
) -> None: ...


def search(
    repo: Annotated[Text, Option(metavar="DIR", help="The git repository. It is only read.")] = None,
    good: Annotated[Text, Option(metavar="REV", help="The older end.")] = None,
    bad: Annotated[Text, Option(metavar="REV", help="The newer end.")] = None,
    build: Annotated[Text, Option(metavar="CMD", help="A shell command, run in each commit's own checkout.")] = None,
    build_timeout: Annotated[float | None, Option(help="Seconds for one build.  [default: 14400]")] = None,
    builds: Annotated[
        Texts, Option(metavar="PYTHON", help="A build to search, as --python; repeat it, oldest first.")
    ] = None,
    metric: Annotated[
        Text, Option(help="Such as compile_latency or accuracy.  [default: latency,graph_breaks]")
    ] = None,
    direction: Annotated[Text, Option(help="increase (got worse), decrease or both.  [default: increase]")] = None,
    threshold: Threshold = None,
    budget: Budget = None,
) -> None: ...
