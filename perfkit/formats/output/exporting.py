"""What the formats that hold one run are written from, and perfkit's own CSV of a run."""

from __future__ import annotations

import pandas as pd

from perfkit.metrics import DIAGNOSTICS
from perfkit.records import Run
from perfkit.reporting.writers import csv_text
from perfkit.results import with_failures_spread

Files = dict[str, str]  # a file's relative path -> its text


def exported_results(run: Run) -> pd.DataFrame:
    """The results that were attempted, without perfkit's own diagnostics."""
    results = with_failures_spread(run.results())
    return results[results.ran & ~results.metric.isin(DIAGNOSTICS)]


def export_samples(run: Run) -> Files:
    """perfkit's own long table, with every raw sample."""
    frame = run.samples.drop(columns="log").assign(
        date=run.date, version=run.software.get("torch", ""), commit=run.commits.get("torch", "")
    )
    return {"samples.csv": csv_text(list(frame.columns), frame.itertuples(index=False))}
