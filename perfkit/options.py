"""The options of the commands, of the Python functions and of nightly.toml, each declared once.

An option is a field of a group: `name: Annotated[type, Flag("help")] = default`. From it come

- the flag, for a command that is registered with `@command(Group)`;
- the keyword and its help, for a function that is decorated with `@takes(Group)` and reads `opts.name`;
- the setting of a TOML file, and the check of its type (`toml_settings.py`).

`perfkit --help` imports this module, so it must not import pandas.
"""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

from perfkit.comparison import thresholds
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.comparison.thresholds import GivenThresholds

TIMEOUT = 1800.0  # seconds
BUILD_TIMEOUT = 4 * 3600.0
AB_COMPILES = 6
CACHE_LIMIT = "50GB"
BACKENDS = "eager,inductor"

Result = TypeVar("Result")
Location = str | os.PathLike[str] | None
Assignments = Mapping[str, Any] | Iterable[str] | str | None  # a dictionary, or NAME=VALUE texts
Values = Any  # one value, a list of them, or comma-separated text


@dataclass(frozen=True)
class Flag:
    """How an option is described, and how the command line spells it."""

    help: str
    spelling: str = ""  # where it is not the field's name with dashes
    metavar: str | None = None
    repeats: bool = False  # it may be given several times, which makes a list
    choices: tuple[str, ...] = ()  # the values of an axis of the cases; the first is its default
    otherwise: str = ""  # what holds when the option is None, for the help
    python_only: bool = False


def _percent(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def _inductor_flag(spelling: str) -> Flag:
    examples = "cpp.simdlen=1 for Inductor, dynamo.specialize_float=True, dynamic=True or fullgraph=True"
    return Flag(f"A compiler option, such as {examples}; may be repeated.", spelling, "NAME=VALUE", repeats=True)


def _code_flag(help: str) -> Flag:
    return Flag(help, metavar="TEXT", repeats=True)


# Options that several groups have, not always with the same default.

Python = Annotated[Location, Flag("An interpreter, a venv or conda folder, torch==2.13.0 or nightly:2026-08-22.")]
IndexUrl = Annotated[str | None, Flag("The package index for a requirement or a nightly.")]
Env = Annotated[Assignments, Flag("An environment variable; may be repeated.", metavar="NAME=VALUE", repeats=True)]
Torchbench = Annotated[
    Location, Flag("A checkout of pytorch/benchmark.", metavar="DIR", otherwise="$PERFKIT_TORCHBENCH")
]
RunName = Annotated[str | None, Flag("The name to store the run under.")]
Resume = Annotated[bool, Flag("Go on with an interrupted run.")]
LatencyThreshold = Annotated[thresholds.Threshold, Flag("The smallest change in latency that matters, as 0.05 or 5%.")]
Budget = Annotated[float, Flag("Seconds per case, not counting compilation. Cases share unused time.")]
_TIMEOUT_FLAG = Flag("Seconds that one case may take in one process.", otherwise=f"{TIMEOUT:g}")
Processes = Annotated[int, Flag("Processes per case and build. A paired run stops early once the verdict is clear.")]
_COMPILES_FLAG = Flag("How many processes time a cold compile.", otherwise=f"{AB_COMPILES} if compiling seems slower")
Repo = Annotated[Location, Flag("The git repository. It is only read.", metavar="DIR")]
BuildCommand = Annotated[str, Flag("A shell command, run in each commit's own checkout.", metavar="CMD")]
BuildTimeout = Annotated[float, Flag("Seconds for one build.")]
ShardNumber = Annotated[str | None, Flag("Measure only this part, from 1/N to N/N. Needs --name.", metavar="I/N")]


@dataclass(frozen=True, kw_only=True)
class Options:
    """What every group has."""

    given: Mapping[str, Any] = field(default_factory=dict)  # the options that the caller named; not itself one

    def given_of(self, *groups: type["Options"]) -> dict[str, Any]:
        """The options of `groups` that the caller named."""
        names = {name for group in groups for name in declared(group)}
        return {name: value for name, value in self.given.items() if name in names}


# Groups by subject.


@dataclass(frozen=True, kw_only=True)
class StoreOptions(Options):
    store: Annotated[
        Location, Flag("Where runs are stored.", metavar="DIR", otherwise="$PERFKIT_STORE, or the workspace's data/")
    ] = None


@dataclass(frozen=True, kw_only=True)
class OutOptions(Options):
    out: Annotated[Location, Flag("Where to write.", metavar="DIR", otherwise="reports/NAME")] = None


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions(Options):
    threshold: LatencyThreshold = None
    compile_threshold: Annotated[
        thresholds.Threshold, Flag("The threshold for compile latency.", otherwise=_percent(thresholds.COMPILE))
    ] = None
    memory_threshold: Annotated[
        thresholds.Threshold, Flag("The threshold for memory.", otherwise=_percent(thresholds.MEMORY))
    ] = None
    count_threshold: Annotated[
        thresholds.Threshold, Flag("The threshold for graph counts.", otherwise=f"{thresholds.COUNTS:g}")
    ] = None


@dataclass(frozen=True, kw_only=True)
class OnlyOptions(Options):
    only: Annotated[
        Assignments,
        Flag("Narrow to some cases, such as suite=torchbench; may be repeated.", metavar="NAME=GLOB", repeats=True),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(Options):
    columns: Annotated[
        Assignments,
        Flag(
            "What a column or metric is, such as tps=higher, time=ms, size=case or B=target; may be repeated.",
            "--column",
            "NAME=WORDS",
            repeats=True,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class BackendOptions(Options):
    baseline_backend: Annotated[str | None, Flag("Compare backends: the baseline one.", metavar="NAME")] = None
    target_backend: Annotated[str | None, Flag("Compare backends: the target one.", metavar="NAME")] = None


@dataclass(frozen=True, kw_only=True)
class CaseSettings(Options):
    """What workloads are crossed with. A suite file takes these too, so None means "as it says, or the default"."""

    backends: Annotated[
        Values,
        Flag("Such as as-is,eager,jit,inductor,module:function.", otherwise=f"{BACKENDS}; as-is for a statement"),
    ] = None
    mode: Annotated[
        Values,
        Flag(
            "inference, training or optimizer. Here and below, a comma-separated list measures each value.",
            choices=("inference", "training", "optimizer"),
        ),
    ] = None
    device: Annotated[Values, Flag("cpu, cuda or cuda:N.", choices=("cpu", "cuda"))] = None
    dtype: Annotated[
        Values, Flag("float32, or autocast to bfloat16 or float16.", choices=("float32", "bfloat16", "float16"))
    ] = None
    threads: Annotated[
        Values, Flag("single, multiple, or all to measure both.", choices=("all", "multiple", "single"))
    ] = None
    shape: Annotated[Values, Flag("static or dynamic.", choices=("static", "dynamic"))] = None
    wrapper: Annotated[Values, Flag("Inductor's wrapper: default or cpp.", choices=("default", "cpp"))] = None
    layout: Annotated[Values, Flag("Channels first or last.", choices=("first", "last"))] = None
    freezing: Annotated[
        Values, Flag("Freeze the weights for inference.", "--freezing/--no-freezing", choices=("off", "on"))
    ] = None
    batch_size: Annotated[Values, Flag("Batch sizes; 0 keeps the model's default.")] = None
    options: Annotated[Values, _inductor_flag("--option")] = None
    optimizers: Annotated[
        Values, Flag("Optimizers to time: all, Adam, 'Adam, fused' or file.py:Class.", "--optimizer", repeats=True)
    ] = None
    torchbench: Torchbench = None


@dataclass(frozen=True, kw_only=True)
class BuildOptions(Options):
    """The build under test. With two sides, these hold for both."""

    python: Python = None
    index_url: IndexUrl = None
    env: Env = None


@dataclass(frozen=True, kw_only=True)
class SideBuilds(Options):
    baseline_python: Python = None
    target_python: Python = None
    baseline_env: Env = None
    target_env: Env = None


@dataclass(frozen=True, kw_only=True)
class SideOptions(SideBuilds, BuildOptions):
    baseline_index_url: IndexUrl = None
    target_index_url: IndexUrl = None
    baseline_options: Annotated[Assignments, _inductor_flag("--baseline-option")] = None
    target_options: Annotated[Assignments, _inductor_flag("--target-option")] = None


@dataclass(frozen=True, kw_only=True)
class CodeOptions(Options):
    """A workload as code, in place of a name."""

    stmt: Annotated[Values, _code_flag("A statement to time, as in timeit. Given again, it is one more line.")] = None
    setup: Annotated[Values, _code_flag("What runs once before the statement; may be repeated.")] = None
    reset: Annotated[Values, Flag("What runs before each call, untimed.", metavar="TEXT")] = None
    cycle: Annotated[
        Values, Flag("A list in the set-up. In the statement, its name is each of its items in turn.", metavar="NAME")
    ] = None
    inputs: Annotated[Values, Flag("The arguments of a function or module that is given.", python_only=True)] = None


@dataclass(frozen=True, kw_only=True)
class RevisionOptions(Options):
    baseline_rev: Annotated[
        str | None,
        Flag("A git revision. Against the working tree, its merge base is used.", metavar="REV"),
    ] = None
    target_rev: Annotated[str | None, Flag("A git revision.", metavar="REV", otherwise="the working tree")] = None
    repo: Repo = None
    build: BuildCommand = ""
    build_timeout: BuildTimeout = BUILD_TIMEOUT


@dataclass(frozen=True, kw_only=True)
class PairOptions(RevisionOptions, CodeOptions, SideOptions):
    """All the ways in which two sides can differ."""

    baseline: Annotated[Values, Flag("The baseline's own workload.", metavar="WORKLOAD")] = None
    target: Annotated[Values, Flag("The target's own workload.", metavar="WORKLOAD")] = None
    baseline_stmt: Annotated[Values, _code_flag("The baseline's own statement.")] = None
    target_stmt: Annotated[Values, _code_flag("The target's own statement.")] = None


@dataclass(frozen=True, kw_only=True)
class QuietOptions(Options):
    quiet: Annotated[bool, Flag("Show no progress.")] = False


@dataclass(frozen=True, kw_only=True)
class SessionOptions(StoreOptions, QuietOptions):
    name: RunName = None
    timeout: Annotated[float, _TIMEOUT_FLAG] = TIMEOUT
    cores: Annotated[
        str | Sequence[int] | None, Flag("The cores to pin to, such as 0-7.", otherwise="every physical core")
    ] = None


@dataclass(frozen=True, kw_only=True)
class EffortOptions(Options):
    processes: Processes = 3
    compiles: Annotated[int, _COMPILES_FLAG] = 1
    note: Annotated[str, Flag("A sentence that every report of this run will show.")] = ""


@dataclass(frozen=True, kw_only=True)
class PairingOptions(Options):
    threshold: LatencyThreshold = None
    budget: Budget = 120.0

    def parse_threshold(self) -> GivenThresholds:
        return GivenThresholds.parse(threshold=self.threshold)


@dataclass(frozen=True, kw_only=True)
class PairedEffortOptions(PairingOptions, EffortOptions):
    processes: Processes = MOST_PAIRS
    compiles: Annotated[int, _COMPILES_FLAG] = AB_COMPILES


@dataclass(frozen=True, kw_only=True)
class DistributionOptions(Options):
    shard: ShardNumber = None
    executor: Annotated[str | None, Flag("local or slurm.", otherwise="local")] = None
    jobs: Annotated[int | None, Flag("How many Slurm jobs.", otherwise="one for each case, up to 16")] = None
    slurm: Annotated[
        Assignments, Flag("Such as partition=cpu; may be repeated.", metavar="NAME=VALUE", repeats=True)
    ] = None


@dataclass(frozen=True, kw_only=True)
class RowFilters(Options):
    """The parts of a case that narrow `runs`, besides those that are settings."""

    suite: Annotated[Values, Flag("With `runs`, only the rows of this suite.", python_only=True)] = None
    model: Annotated[Values, Flag("With `runs`, only the rows of this model.", python_only=True)] = None
    variant: Annotated[Values, Flag("With `runs`, only the rows of this variant.", python_only=True)] = None


@dataclass(frozen=True, kw_only=True)
class FromOptions(RowFilters):
    runs: Annotated[
        Any,
        Flag(
            "Take the cases that a comparison flags. Give it once (target) or twice (baseline, then target).",
            "--from",
            metavar="RUN",
            repeats=True,
        ),
    ] = None


# What each command takes. Help lists the options of the last base first.


@dataclass(frozen=True, kw_only=True)
class CompareOptions(StoreOptions, ColumnOptions, BackendOptions, OnlyOptions, ThresholdOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class ReportOptions(CompareOptions, OutOptions):
    notebook: Annotated[
        Location,
        Flag(
            "regression, backends, optimizers, overview, runs, history or investigate; or the path of your own.",
            otherwise="what suits the data",
        ),
    ] = None
    parameters: Annotated[
        Assignments,
        Flag("A parameter of your own notebook, also as -p NAME VALUE.", "--parameter", "NAME=VALUE", repeats=True),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ImportOptions(StoreOptions, ColumnOptions):
    name: RunName = None
    date: Annotated[str | None, Flag("The nightly's date, if the files do not give it.")] = None


@dataclass(frozen=True, kw_only=True)
class HistoryOptions(StoreOptions, ColumnOptions, OnlyOptions):
    since: Annotated[Any, Flag("Show only changes from this date on.", metavar="DATE")] = None
    threshold: Annotated[
        thresholds.Threshold, Flag("The smallest lasting change to report.", otherwise=_percent(thresholds.STEP))
    ] = None


@dataclass(frozen=True, kw_only=True)
class MarkBadOptions(StoreOptions):
    undo: Annotated[bool, Flag("No longer mark the run as bad.")] = False


@dataclass(frozen=True, kw_only=True)
class NightlyOptions(QuietOptions):
    date: Annotated[str | None, Flag("The date of the nightly run.", otherwise="today")] = None


@dataclass(frozen=True, kw_only=True)
class LedgerOptions(Options):
    ledger: Annotated[
        Location, Flag("The file of nightly findings, or its config.", metavar="FILE", otherwise="that of nightly.toml")
    ] = None


@dataclass(frozen=True, kw_only=True)
class CacheOptions(Options):
    prune: Annotated[bool, Flag("Remove what was used least recently, until the rest is within the limit.")] = False
    limit: Annotated[
        str | None, Flag("Such as 20GB, or 0.", metavar="SIZE", otherwise=f"$PERFKIT_CACHE_LIMIT, or {CACHE_LIMIT}")
    ] = None


@dataclass(frozen=True, kw_only=True)
class WorkloadsOptions(Options):
    python: Python = None
    torchbench: Torchbench = None


@dataclass(frozen=True, kw_only=True)
class CasesOptions(CaseSettings, CodeOptions):
    python: Python = None
    index_url: IndexUrl = None
    shard: ShardNumber = None


@dataclass(frozen=True, kw_only=True)
class RunOptions(DistributionOptions, SessionOptions, EffortOptions, BuildOptions, CaseSettings, CodeOptions):
    resume: Resume = False


@dataclass(frozen=True, kw_only=True)
class AbOptions(DistributionOptions, SessionOptions, PairedEffortOptions, CaseSettings, PairOptions):
    resume: Resume = False
    extend: Annotated[Any, Flag("Measure more of this stored run's inconclusive cases.", metavar="RUN")] = None


@dataclass(frozen=True, kw_only=True)
class ConfirmOptions(SessionOptions, PairingOptions, SideBuilds):
    index_url: IndexUrl = None
    torchbench: Torchbench = None
    resume: Resume = False


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Options):
    repo: Repo = None
    good: Annotated[str | None, Flag("The older commit, before the change.", metavar="REV")] = None
    bad: Annotated[str | None, Flag("The newer commit, after the change.", metavar="REV")] = None
    build: BuildCommand = ""
    build_timeout: BuildTimeout = BUILD_TIMEOUT
    time_limit: Annotated[
        float | None, Flag("Seconds for the whole search. Run it again to resume.", otherwise="none")
    ] = None
    builds: Annotated[
        Sequence[str], Flag("A build to search, as --python; repeat it, oldest first.", metavar="PYTHON", repeats=True)
    ] = ()
    metric: Annotated[
        str | Sequence[str] | None, Flag("Such as compile_latency or accuracy.", otherwise="latency,graph_breaks")
    ] = None
    direction: Annotated[str | None, Flag("increase (got worse), decrease or both.", otherwise="increase")] = None


@dataclass(frozen=True, kw_only=True)
class BisectOptions(
    SessionOptions, PairedEffortOptions, BuildOptions, CaseSettings, CodeOptions, SearchOptions, FromOptions
):
    # None, because a bisection YAML may give one.
    timeout: Annotated[float | None, _TIMEOUT_FLAG] = None  # type: ignore[assignment]
    resume: Resume = False


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(SessionOptions, PairedEffortOptions, CaseSettings, PairOptions, FromOptions):
    threads: Annotated[Values, Flag("single or multiple.", otherwise="multiple")] = None
    budget: Budget = 300.0
    try_options: Annotated[bool, Flag("Look for a Dynamo or Inductor setting that takes the slowdown away.")] = False
    options_budget: Annotated[float, Flag("Seconds after which --try-options tries no further setting.")] = 300.0
    compiles: Annotated[int | None, _COMPILES_FLAG] = None  # type: ignore[assignment]
    timeout: Annotated[float | None, _TIMEOUT_FLAG] = None  # type: ignore[assignment]


# Reading the declarations.


class Declaration(NamedTuple):
    """One option of a group."""

    type: Any
    default: Any
    flag: Flag

    def described(self) -> str:
        """The help, with the default where there is one worth saying."""
        if self.flag.choices:
            default = self.flag.choices[0]
        elif self.default is None:
            default = self.flag.otherwise
        elif type(self.default) in (int, float):
            default = f"{self.default:g}"
        else:
            default = self.default
        return f"{self.flag.help}  [default: {default}]" if default else self.flag.help


def declared(group: type[Options]) -> dict[str, Declaration]:
    """A group's options, by name."""
    found = {}
    for option in fields(group):
        if option.name != "given":
            python_type, flag = get_args(option.type)
            found[option.name] = Declaration(python_type, option.default, flag)
    return found


def takes(group: type[Options]) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Let a function be called with the options of `group` as keywords. It gets them as one argument, `opts`."""
    options = declared(group)

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def with_options(*arguments: Any, **keywords: Any) -> Result:
            given = {name: value for name, value in keywords.items() if name in options}
            others = {name: value for name, value in keywords.items() if name not in options}
            return function(*arguments, **others, opts=group(**given, given=given))

        signature = inspect.signature(function)
        parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "opts"]
        lines = [inspect.getdoc(function) or "", "", "Options:"]
        for name, option in options.items():
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=option.type)
            )
            lines.append(f"    {name}: {option.described()}")
        with_options.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        with_options.__doc__ = "\n".join(lines)
        return with_options

    return decorate
