"""Cross workloads with configurations to get the list of cases."""

from __future__ import annotations

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfkit.case import AS_IS, DYNAMO_HARNESS, EAGER, Case, split_variant
from perfkit.comparison.thresholds import fraction
from perfkit.details import Recipe
from perfkit.errors import PerfkitError, choose, suggest
from perfkit.formats.intel_repro_line import find_repro
from perfkit.locations import locate
from perfkit.measuring import suite_grids
from perfkit.measuring.catalog import Catalog, Workload, absolute, resolve
from perfkit.measuring.optimizers import MATRIX, arguments
from perfkit.measuring.plan import inductor_options, spell_options
from perfkit.toml_settings import read_toml, require_tables
from perfkit.worker import ci_settings, dynamo_harness

SUITE_FILES = Path(__file__).parent / "suites"

BACKENDS = "eager,inductor"
AXES = {  # the first value of each is its default
    "mode": ("inference", "training", "optimizer"),
    "device": ("cpu", "cuda"),
    "dtype": ("float32", "bfloat16", "float16"),
    "threads": ("all", "multiple", "single"),
    "shape": ("static", "dynamic"),
    "wrapper": ("default", "cpp"),
    "layout": ("first", "last"),
    "freezing": ("off", "on"),
    "harness": ("perfkit", "dynamo"),
}
SETTINGS = ("backends", *AXES, "batch_size", "options", "optimizers", "torchbench")  # keywords, and a suite file's keys
ROW_FILTERS = ("suite", "model", "variant")  # these and the settings narrow the rows of stored runs
SYNONYMS = {
    "eval": "inference",
    "train": "training",
    "amp": "bfloat16",
    "amp_bf16": "bfloat16",
    "amp_fp16": "float16",
    "fp32": "float32",
    "bf16": "bfloat16",
    "fp16": "float16",
    "true": "on",
    "false": "off",
}
CODE_DEFAULTS = {"backends": AS_IS, "threads": "single"}  # as torch.utils.benchmark times a statement
INDUCTOR_MODES = ("max-autotune", "max-autotune-no-cudagraphs", "reduce-overhead")


def settings_in(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among a public function's arguments. One that is None is left to a suite file, or to its default."""
    return {name: arguments[name] for name in (*SETTINGS, *ROW_FILTERS) if arguments.get(name) is not None}


def expand(workloads: Sequence[str | Workload], settings: Mapping[str, Any], catalog: Catalog) -> tuple[Recipe, ...]:
    """Every case that `workloads` and `settings` name. A setting given here overrides a suite file's."""
    for name in settings:
        if name not in SETTINGS:
            raise PerfkitError(f"There is no setting called {name!r}.{suggest(name, SETTINGS)}")
    given = {name: value for name, value in settings.items() if value is not None and value != []}
    recipes: list[Recipe] = []
    for names, group, origin in _groups(workloads):
        try:
            if "stmt" in group:
                own = list(_of_grid(str(names[0]), group, given, catalog))
            else:
                own = list(_cross(names, group | given, catalog))
            threshold = fraction(group["threshold"], "threshold") if "threshold" in group else None
            recipes += [replace(recipe, threshold=threshold) for recipe in own]
        except PerfkitError as error:
            raise PerfkitError(f"{origin}{error}") from None
    if not recipes:
        raise PerfkitError(f"{workloads[0]} has no case with those settings. `perfkit cases` lists a suite's cases.")
    return _tell_apart(recipes)


def _of_grid(name: str, group: Mapping[str, Any], given: Mapping[str, Any], catalog: Catalog) -> Iterator[Recipe]:
    """`name` is the suite, and maybe a glob of its statements. A setting that is a parameter narrows the grid."""
    suite, _, pattern = name.partition("/")
    wanted = {name: [SYNONYMS.get(word, word) for word in words_of(value)] for name, value in given.items()}
    grid = suite_grids.grid_of(group["grid"], wanted)
    settings = {name: value for name, value in {**CODE_DEFAULTS, **group, **given}.items() if name not in grid}
    bases = list(_cross([Workload(suite, "", stmt="pass")], settings, catalog))
    return suite_grids.recipes_at_points(group, grid, bases, pattern or "*")


def _groups(workloads: Sequence[str | Workload]) -> Iterator[tuple[Sequence[str | Workload], dict[str, Any], str]]:
    """(workloads, their settings, where they come from) for plain names, suite files and a repro line."""
    if not workloads:
        raise PerfkitError("No workload was named. Try `micro`; `perfkit workloads` lists the others.")
    if repro := find_repro(" ".join(name for name in workloads if isinstance(name, str))):
        yield from _repro_groups(repro)
        return
    for workload in workloads:
        if isinstance(workload, Workload):
            defaults = dict(CODE_DEFAULTS) if workload.is_code else {}
            if workload.suite == "script" and "set_num_threads(1)" not in workload.setup:
                defaults["threads"] = "multiple"
            yield [workload], defaults, ""
            continue
        suite, _, pattern = workload.partition("/")
        shipped = SUITE_FILES / f"{suite}.toml"
        if workload.endswith(".toml"):
            yield from _suite_file(locate(workload))
        elif suite.isidentifier() and shipped.is_file() and (suite == "ops" or not pattern) and ":" not in pattern:
            yield from _suite_file(shipped, pattern)
        else:
            yield [workload], {}, ""


def _repro_groups(repro: dict[str, str]) -> Iterator[tuple[list[str], dict[str, Any], str]]:
    if "rest" in repro:
        raise PerfkitError(
            f"The repro line is not understood from {repro['rest']!r} on. "
            "Copy it as the report has it, or name the workload as suite/model and give its settings as flags."
        )
    if (repro["suite"], repro["model"]) == ("suite", "model"):
        raise PerfkitError("This repro line is a template. Put a row's suite and name in place of `suite model`.")
    settings: dict[str, Any] = {name: repro[name] for name in AXES if name in repro}
    settings.setdefault("freezing", "on")  # upstream always freezes inference
    settings["backends"] = [EAGER, as_intel_means(repro.get("backend", "inductor"))]
    if dynamo_harness.has_suite_of(repro["suite"], repro["model"]):
        settings["harness"] = "dynamo"
    for threads in ("multiple", "single"):
        if repro["threads"] in (threads, "all"):
            size = 1 if threads == "single" else int(repro.get("batch_size", 0))  # as upstream does
            yield [f"{repro['suite']}/{repro['model']}"], settings | {"threads": threads, "batch_size": size}, ""


def as_intel_means(backend: str) -> str:
    """Intel's scripts mean torch.compile's mode by this name. PyTorch's CI means the one option."""
    return "inductor-max-autotune" if backend == "inductor_max_autotune" else backend


def _suite_file(path: Path, pattern: str = "") -> Iterator[tuple[list[str], dict[str, Any], str]]:
    shared = read_toml(path)
    groups = require_tables(path, "group", shared.pop("group", []))
    known = (*SETTINGS, *suite_grids.KEYS, "threshold")
    if "workloads" in shared or not groups:
        groups.insert(0, {})
    for group in groups:
        settings = shared | group
        names = words_of(settings.pop("workloads", []))
        if "stmt" in group or ("stmt" in shared and not names):
            names = [f"{path.stem}/{pattern}"]
            settings["grid"] = [shared.get("grid", {}), group.get("grid", {})]
        else:
            settings.pop("stmt", None)
        if not names:
            raise PerfkitError(f'{path} has a group with no workloads. Add a line such as workloads = ["micro"].')
        for name in settings:
            if name not in known:
                hint = suggest(name, known) or f" A group takes workloads, {', '.join(known)}."
                raise PerfkitError(f"{path}: there is no setting called {name!r}.{hint}")
        if "torchbench" in settings:
            settings["torchbench"] = path.parent / Path(str(settings["torchbench"])).expanduser()
        yield [absolute(name, path.parent) for name in names], settings, f"{path}: "


def words_of(given: Any) -> list[str]:
    """A list, a single value or comma-separated text, as a list of words."""
    items = given if isinstance(given, (list, tuple)) else str(given).split(",")
    return list(dict.fromkeys(str(item).strip() for item in items if str(item).strip()))


def _axis(name: str, settings: Mapping[str, Any]) -> list[str]:
    default = "optimizer" if name == "mode" and "optimizers" in settings else AXES[name][0]
    words = [word.lower() for word in words_of(settings.get(name, default))] or [default]
    gpus = [word for word in words if name == "device" and re.fullmatch(r"cuda:\d{1,3}", word)]
    chosen = [choose(f"--{name}", SYNONYMS.get(word, word), [*AXES[name], *gpus]) for word in words]
    if name == "dtype":  # what `amp` and its kin are depends on the device and the harness
        return [word if word.startswith("amp") else dtype for word, dtype in zip(words, chosen, strict=True)]
    return ["multiple", "single"] if "all" in chosen else chosen


def _cross(names: Sequence[str | Workload], settings: Mapping[str, Any], catalog: Catalog) -> Iterator[Recipe]:
    checkout = str(settings.get("torchbench") or os.environ.get("PERFKIT_TORCHBENCH", ""))
    found = [workload for name in names for workload in resolve(name, checkout, catalog)]
    backends = _backends(words_of(settings.get("backends", BACKENDS)))
    sizes = [_batch_size(word) for word in words_of(settings.get("batch_size", 0))] or [None]
    option_sets = _option_sets(settings.get("options"))
    axes = [_axis(name, settings) for name in AXES]
    if list(backends) == [AS_IS]:
        axes = [_as_it_stands(name, values) for name, values in zip(AXES, axes, strict=True)]
    for workload, values, size, chosen in itertools.product(found, itertools.product(*axes), sizes, option_sets):
        config = dict(zip(AXES, values, strict=True))
        harness = config.pop("harness") or "perfkit"
        freezing = config.pop("freezing") == "on" and config["mode"] == "inference"
        optimizers = [""]
        if config["mode"] == "optimizer":
            optimizers = list(_optimizers(settings.get("optimizers", "all")))
        for optimizer in optimizers:
            case = Case(workload.suite, workload.model, variant=_without_path(optimizer), **config)
            code = workload.stmt, workload.setup, workload.reset, workload.cycle
            if workload.stmt and (case.layout == "last" or case.shape == "dynamic"):
                raise PerfkitError(
                    "A statement makes its own tensors, so --layout and --shape have no effect. Set the layout in "
                    "--setup, and use --option dynamic=True."
                )
            if size and workload.is_code:
                raise PerfkitError(
                    f"{workload.model} brings its own inputs, so --batch-size has no effect. Leave it out."
                )
            recipe = Recipe(case, backends, workload.file, workload.checkout, size, freezing, chosen, optimizer, *code)
            yield _in_dynamo_harness(recipe) if harness == "dynamo" else _in_own_harness(recipe)


def _in_own_harness(recipe: Recipe) -> Recipe:
    """All its 16-bit types are autocast's, so the case names the type."""
    case = recipe.case
    dtype = dynamo_harness.usual_autocast(case.device) if case.dtype == "amp" else SYNONYMS.get(case.dtype, case.dtype)
    return replace(recipe, case=case._replace(dtype=dtype))


def _in_dynamo_harness(recipe: Recipe) -> Recipe:
    """It is other work than perfkit's own harness does, so it is another case."""
    case = recipe.case
    name = f"{case.suite}/{case.model}"
    instead = "--harness perfkit measures it in perfkit's own way."
    if recipe.file or case.mode == "optimizer" or not dynamo_harness.has_suite_of(case.suite, case.model):
        raise PerfkitError(f"The dynamo harness has no {case.mode} benchmark of {name}. {instead}")
    setup = dynamo_harness.setup_of(case.suite, case.model)
    if case.suite == "huggingface" and not setup.tokens:
        raise PerfkitError(f"perfkit does not know the sequence length of {name} in the dynamo harness. {instead}")
    size = recipe.batch_size or (setup.training_batch if case.mode == "training" else setup.inference_batch)
    if not size and case.suite != "torchbench":
        raise PerfkitError(
            f"perfkit does not know the batch size of {name} in the dynamo harness. `perfkit ab` takes --batch-size."
        )
    return replace(recipe, case=case._replace(variant=DYNAMO_HARNESS), batch_size=size, harness="dynamo")


def _as_it_stands(axis: str, values: list[str]) -> list[str]:
    """perfkit does not know whether such a workload trains, or in which precision, so its case does not say."""
    if axis in ("device", "threads"):
        return values
    if values != [AXES[axis][0]]:
        raise PerfkitError(
            f"The backend as-is calls a workload as it stands, so --{axis} has no effect. "
            "Leave it out, or add --backends eager,inductor."
        )
    return [""]


def _option_sets(given: Any) -> list[dict[str, Any]]:
    """A list of tables gives one set of Inductor options for each. Anything else is one set."""
    if given and isinstance(given, list) and all(isinstance(item, Mapping) for item in given):
        return [_dotted(item) for item in given]
    return [_dotted(inductor_options(given))]


def _dotted(options: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads `cpp.simdlen = 1` as a table within a table. This gives it its dotted name back."""
    dotted: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, Mapping) and value:
            dotted |= _dotted(value, f"{prefix}{name}.")
        else:
            dotted[prefix + name] = value
    return dotted


def _batch_size(word: str) -> int | None:
    if not word.isdecimal():
        raise PerfkitError(f"--batch-size takes whole numbers (0 keeps the model's own), not {word!r}.")
    return int(word) or None


def _without_path(reference: str) -> str:
    """`path/file.py:Name, flags` without its path."""
    return reference.rpartition(":")[2]


def _backends(words: list[str]) -> dict[str, str]:
    backends = {}
    for word in words:
        name, _, reference = word.rpartition("=")
        prefix = "jit+" if reference.startswith("jit+") else ""
        reference = reference.replace("inductor_aot_inductor", "aot_inductor")
        if (mode := re.fullmatch(r"inductor[-_]([^:]*)", reference)) and ci_settings(reference) is None:
            reference = "inductor-" + choose("An Inductor mode", mode[1].replace("_", "-"), INDUCTOR_MODES)
        reference = {"torchscript": "jit", "aoti": "aot_inductor", "as_is": AS_IS}.get(reference, reference)
        name = name or prefix + _without_path(reference)
        if name in backends or any((name == own) != (reference == own) for own in (EAGER, AS_IS)):
            raise PerfkitError(f"The backend name {name!r} is taken. Give {word!r} another with NAME=...")
        backends[name] = prefix + absolute(reference.removeprefix(prefix))
    if not backends:
        raise PerfkitError("--backends is empty. Try eager,inductor.")
    return dict(sorted(backends.items(), key=lambda item: item[0] != EAGER))


def _optimizers(given: Any) -> Iterator[str]:
    """Each item is `all`, optimizers (`Adam,SGD`), one configuration (`Adam, foreach`) or `file.py:Class`."""
    items = [given] if isinstance(given, str) else given
    for item in items:
        words = words_of(list(MATRIX) if item == "all" else str(item))
        if all(word in MATRIX for word in words):
            yield from (f"{name}, {flags}" for name in words for flags in MATRIX[name])
            continue
        if words[0] not in MATRIX and ":" not in words[0]:
            raise PerfkitError(f"There is no optimizer called {words[0]!r}.{suggest(words[0], MATRIX)}")
        optimizer = ", ".join([absolute(words[0]), *(words[1:] or ["default"])])
        try:
            arguments(split_variant(optimizer)[1])
        except (ValueError, SyntaxError):
            raise PerfkitError(f"Write the flags of {item!r} as in `SGD, foreach, momentum=0.9`.") from None
        yield optimizer


def _tell_apart(recipes: list[Recipe]) -> tuple[Recipe, ...]:
    """Where recipes share a case, name what differs in their variants; where nothing does, merge them."""
    by_case = defaultdict(list)
    for recipe in recipes:
        by_case[recipe.case].append(recipe)
    merged: dict[Case, Recipe] = {}
    for case, twins in by_case.items():
        if len({(twin.stmt, twin.setup) for twin in twins if twin.grid}) > 1:
            raise PerfkitError(f"Two statements of {case.suite} are called {case.model}. Give one another `name`.")
        if len({twin.file for twin in twins}) > 1:
            raise PerfkitError(f"Two files give the workload {case.suite}/{case.model}. Rename one of them.")
        traits = [_traits(twin) for twin in twins]
        for twin, own in zip(twins, traits, strict=True):
            words = [trait for trait in own if not all(trait in other for other in traits)]
            named = case._replace(variant=", ".join(filter(None, [case.variant, *words])))
            backends = twin.backends
            if named in merged:
                backends = merged[named].backends | backends
            merged[named] = replace(twin, case=named, backends=backends)
    return tuple(merged.values())


def _traits(recipe: Recipe) -> list[str]:
    """What a recipe sets that its case does not say."""
    traits = []
    if recipe.batch_size:
        traits.append(f"batch={recipe.batch_size}")
    if recipe.freezing:
        traits.append("freezing")
    return traits + spell_options(recipe.options)
