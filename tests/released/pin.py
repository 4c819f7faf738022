"""The facts in a release's outputs for fixed inputs: fields, verdicts and figures, without perfkit's own sentences.

Run it with a release's perfkit and `tests` on the path to write `outputs/`. An output changes only when a result was
wrong, or with a break that the changelog states.
"""

import json
import random
import tempfile
from dataclasses import replace
from pathlib import Path

from conftest import ROOT, cli
from lxml import html

import perfkit
from perfkit.records import Run, table

OUTPUTS = Path(__file__).parent / "outputs"
EXAMPLES = ROOT / "data"
TABLE_FORMATS = ["inductor", "inductor-2023", "inductor-2024"]
LIST_FORMATS = ["torchbench", "optim", "blade"]
EXPORTS = ["dynamo", "userbenchmark", "v3", "csv"]
SENTENCES = {"headline", "text", "note"}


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


def facts(value):
    """JSON with None for each sentence, so that the field is pinned and its wording is not."""
    if isinstance(value, dict):
        return {name: None if name in SENTENCES else facts(part) for name, part in value.items()}
    if isinstance(value, list):
        return [facts(part) for part in value]
    return value


def comparison_facts(result):
    """The order of findings is free, so a row names its finding by kind."""
    found = facts(json.loads(perfkit.write(result, "json")))
    for row in found["rows"]:
        row["finding"] = found["findings"][row["finding"]]["kind"]
        row["flags"].sort()
    found["findings"].sort(key=lambda finding: (finding["kind"], finding["rows"]))
    found["warnings"].sort(key=lambda warning: warning["code"])
    return found


def model_tables(report):
    """The cells of the tables of models in Intel's report, a line for each row."""
    tables = html.fromstring(report).xpath("//table[thead/tr/th='name']")
    return "".join(" | ".join(cell.text or "" for cell in row) + "\n" for one in tables for row in one.iter("tr"))


def listed_tests(report):
    return "".join(line for line in report.splitlines(keepends=True) if line.lstrip().startswith("- "))


def upstream_reports(result):
    tables = {f"{format}.txt": model_tables(perfkit.write(result, format)) for format in TABLE_FORMATS}
    lists = {f"{format}.txt": listed_tests(perfkit.write(result, format)) for format in LIST_FORMATS}
    return tables | lists


def exported():
    run, files = synthetic("new", 2, "measured", {"works": 1, "breaks": "timeout"}), {}
    for format in EXPORTS:
        with tempfile.TemporaryDirectory() as folder:
            for path in perfkit.export(run, format, out=folder, store=EXAMPLES):
                files[f"{format}/{path.relative_to(folder)}"] = path.read_text()
    return files


def history(format):
    return cli("history", EXAMPLES / "example-history.csv", "--store", EXAMPLES, "--format", format).stdout


def bisection_facts():
    return facts(json.loads(perfkit.write(comparisons()["investigation"](), "bisection")))


def json_lines(document):
    """With a line for each field, or for each item of a field that is a list."""
    fields = []
    for name, value in document.items():
        text = json.dumps(value)
        if value and isinstance(value, list):
            text = "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"
        fields.append(f' "{name}": {text}')
    return "{\n" + ",\n".join(fields) + "\n}\n"


if __name__ == "__main__":
    files = {f"exports/{name}": text for name, text in exported().items()}
    files["history.json"] = json_lines(facts(json.loads(history("json"))))
    files["bisection.json"] = json_lines(bisection_facts())
    for name, compare in comparisons().items():
        result = compare()
        files[f"{name}.json"] = json_lines(comparison_facts(result))
        files |= {f"{name}/{file}": text for file, text in upstream_reports(result).items()}
    for name, text in files.items():
        (OUTPUTS / name).parent.mkdir(parents=True, exist_ok=True)
        (OUTPUTS / name).write_text(text)
