"""What the tests pin of a release: its outputs for fixed inputs, and its public names.

Run it with a release's perfkit on the path to write `outputs/` and `surface.json`. An output is written again only
when a result was wrong or a sentence is reworded on purpose; `surface.json` only grows, with a new release.
"""

import inspect
import json
import random
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import typer
from typer.testing import CliRunner

import perfkit
from perfkit import notebook
from perfkit.cli.app import app
from perfkit.records import Run, table

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "data"
FORMATS = [
    "table",
    "json",
    "csv",
    "markdown",
    "inductor",
    "inductor-2023",
    "inductor-2024",
    "torchbench",
    "optim",
    "blade",
]
EXPORTS = ["dynamo", "userbenchmark", "v3", "csv"]


def synthetic(name, seed, origin, outcomes):
    """Three processes of each model. An outcome is the factor on its compiled time, or a status."""
    rng, rows = random.Random(seed), []
    for model, outcome in outcomes.items():
        for process in range(3):
            case = {"suite": "micro", "model": model, "device": "cpu", "mode": "inference", "process": process}
            case |= {"threads": "single", "batch_size": "8"}
            rows.append(case | {"backend": "eager", "metric": "latency", "value": rng.gauss(0.02, 5e-5)})
            compiled = case | {"backend": "inductor", "metric": "latency"}
            if isinstance(outcome, str):
                rows.append(compiled | {"status": outcome, "reason": "planted"})
                continue
            rows.append(compiled | {"value": outcome * rng.gauss(0.01, 3e-5)})
            rows.append(compiled | {"metric": "compile_latency", "value": rng.gauss(9, 0.03)})
            rows.append(compiled | {"metric": "peak_memory", "value": outcome * 1e8})
    return Run(table(rows), name=name, kind="inductor", origin=origin, date=f"2026-01-0{seed}")


def comparisons():
    """Name -> a function that makes the comparison."""
    old = {"slower": 1, "faster": 1, "same": 1, "breaks": 1, "mended": "crash", "goes": 1}
    new = {"slower": 1.5, "faster": 0.6, "same": 1, "breaks": "timeout", "mended": 1, "comes": 1}

    def stored():
        return perfkit.compare(
            synthetic("old", 1, "measured", old), synthetic("new", 2, "measured", new), store=EXAMPLES
        )

    def paired():
        run = replace(synthetic("new", 2, "paired", new), baseline=synthetic("old", 1, "paired", old))
        return perfkit.compare(run, store=EXAMPLES)

    def example(name):
        return lambda: perfkit.compare(f"example-{name}", store=EXAMPLES)

    examples = {name: example(name) for name in ("inductor", "backends", "optimizers", "investigation")}
    return examples | {"stored": stored, "paired": paired}


def written(name):
    """File name -> text, for one comparison in every format."""
    result = comparisons()[name]()
    formats = [*FORMATS, "bisection"] if name == "investigation" else FORMATS
    return {f"{format}.txt": perfkit.write(result, format) for format in formats}


def exported():
    run, files = synthetic("new", 2, "measured", {"works": 1, "breaks": "timeout"}), {}
    for format in EXPORTS:
        with tempfile.TemporaryDirectory() as folder:
            for path in perfkit.export(run, format, out=folder, store=EXAMPLES):
                files[f"{format}/{path.relative_to(folder)}"] = path.read_text()
    return files


def history():
    command = ["history", str(EXAMPLES / "example-history.csv"), "--store", str(EXAMPLES), "--format"]
    return {f"{format}.txt": CliRunner().invoke(app, [*command, format]).stdout for format in FORMATS[:4]}


def outputs(name):
    if name == "exports":
        return exported()
    if name == "history":
        return history()
    return written(name)


NAMES = [*comparisons(), "exports", "history"]


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [one.name for one in found if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]


def surface():
    """The flags of each command, the parameters of each function, and the members of what the functions return."""
    commands = typer.main.get_command(app).commands
    flags = {
        name: sorted(flag for one in command.params for flag in one.opts + one.secondary_opts if flag.startswith("-"))
        for name, command in commands.items()
    }
    functions = {name: getattr(perfkit, name) for name in perfkit.__all__ if name != "PerfkitError"}
    functions |= {f"notebook.{name}": getattr(notebook, name) for name in ("page", "investigation", "history")}
    result = perfkit.compare("example-investigation", store=EXAMPLES)
    returned = {
        "run": result.target,
        "comparison": result,
        "row": result.results[0],
        "level": result.results[0].before,
        "finding": result.findings[0],
        "thresholds": result.thresholds,
        "diagnosis": result.diagnosis,
        "history": perfkit.history(EXAMPLES / "example-history.csv", store=EXAMPLES),
        "page": notebook.page(None, "example-inductor", EXAMPLES, example=""),
        "investigation page": notebook.investigation("example-investigation", EXAMPLES),
        "history page": notebook.history(str(EXAMPLES / "example-history.csv"), None, EXAMPLES),
    }
    return {
        "flags": flags,
        "parameters": {name: parameters(function) for name, function in functions.items()},
        "members": {name: [own for own in dir(value) if not own.startswith("_")] for name, value in returned.items()},
    }


if __name__ == "__main__":
    if "surface" in sys.argv:
        (HERE / "surface.json").write_text(json.dumps(surface(), indent=1) + "\n")
    for name in NAMES:
        for file, text in outputs(name).items():
            path = HERE / "outputs" / name / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
