"""Write FOLDER/expected.json: what the perfkit on the path reads from the folder's store and ledger."""

import json
import sys
from pathlib import Path

import perfkit

KEY = "suite model mode device dtype threads shape wrapper layout variant backend metric".split()  # noqa: SIM905
FACTS = "unit old new change low high verdict evidence old_status new_status old_batch_size new_batch_size".split()  # noqa: SIM905


def records(frame):
    return json.loads(frame.to_json(orient="records", double_precision=15))


def compared(runs, store):
    result = perfkit.compare(*runs, store=store)
    return {"runs": runs, "answer": result.answer, "rows": records(result.rows[KEY + FACTS])}


def comparisons(store):
    """Each run with the baseline that it carries, and each two neighbours that have a case in common."""
    runs = [perfkit.load(name, store=store) for name in perfkit.runs(store=store)["name"]]
    named = [[run.name] for run in runs if run.baseline]
    single = [run for run in runs if not run.baseline]
    named += [[old.name, new.name] for old, new in zip(single, single[1:], strict=False) if old.cases() & new.cases()]
    return [compared(names, store) for names in named]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    expected = {
        "runs": records(perfkit.runs(store=folder / "store").drop(columns="note")),
        "comparisons": comparisons(folder / "store"),
        "ledger": records(perfkit.ledger(ledger=folder / "ledger.txt")),
    }
    (folder / "expected.json").write_text(json.dumps(expected).replace("}, {", "},\n {") + "\n")
