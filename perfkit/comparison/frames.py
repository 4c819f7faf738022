"""Views of the judged rows, for notebooks and writers. Times are in seconds, and sizes in bytes."""

from __future__ import annotations

import numpy as np
import pandas as pd

from perfkit.case import CASE, EAGER, KEY, Namer
from perfkit.comparison.joining import with_same_dimensions
from perfkit.comparison.phrases import largest_first
from perfkit.comparison.verdicts import COMPARED, FLAGS, MOVED
from perfkit.grouping import first_that_holds, group_numbers
from perfkit.metrics import OK
from perfkit.provenance import as_original
from perfkit.results import counted_samples
from perfkit.units import show

SIDES = ("old", "new")
RATIOS = ["speedup_ratio", "eager_ratio", "inductor_ratio", "compile_ratio"]
FAILURES = ("broke", "removed", "fixed", "added", "still_failing")  # the most urgent first
CONFIRMATIONS = {
    "confirmed": "confirmed",
    "not_reproduced": "not reproduced",
    "confirmation_inconclusive": "inconclusive",
}
_FIGURES = {"latency": "compiled", "speedup": "speedup", "compile_latency": "compile"}  # a metric -> its name in `wide`
_LEADING_METRICS = ("latency", "throughput", "speedup", "accuracy")  # the first that a backend has gives its verdict


def public_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """The columns of `result.rows`, of the JSON and of comparison.csv."""
    public = rows[[*KEY, "unit", "better", "old", "new", "change", "low", "high", "verdict", "evidence"]]
    public = public.assign(
        flags=flags_of(rows),
        relative=rows.relative,
        old_status=rows.old_status,
        new_status=rows.new_status,
        old_batch_size=_batch_sizes(rows.old_batch_size),
        new_batch_size=_batch_sizes(rows.new_batch_size),
        reason=reasons(rows),
        note=rows.note,
    )
    return as_original(public.reset_index(drop=True))


def flags_of(rows: pd.DataFrame) -> pd.Series:
    """For each row, the list of the flags that hold."""
    pattern = pd.Series(rows[FLAGS].to_numpy(bool) @ (1 << np.arange(len(FLAGS))), rows.index)
    names = {bits: [flag for place, flag in enumerate(FLAGS) if bits >> place & 1] for bits in pattern.unique()}
    return pattern.map(names).astype(object)


def reasons(rows: pd.DataFrame) -> pd.Series:
    """Why the target has no value, or else why the baseline has none."""
    target_is_fine = rows.new_status.fillna(OK) == OK
    return rows.new_reason.mask(target_is_fine, rows.old_reason.mask(rows.old_status == OK, ""))


def _batch_sizes(sizes: pd.Series) -> pd.Series:
    """Integers, unless a source gives something else, such as a list."""
    given = sizes.unique()
    sizes = sizes.map({size: int(size) if size.isdecimal() else size or None for size in given})
    return sizes.astype("Int64" if all(size.isdecimal() for size in given if size) else object)


def leads_of(rows: pd.DataFrame) -> pd.DataFrame:
    """The row that speaks for each case and compiled backend. A case that ran only on eager has its eager row."""
    is_compiled = rows.backend != EAGER
    rows = rows[is_compiled | ~rows.case_id.isin(rows.case_id[is_compiled])]
    place = rows.metric.map({name: place for place, name in enumerate(_LEADING_METRICS)}).fillna(len(_LEADING_METRICS))
    order = rows[["backend_id", "metric_only"]].assign(place=place)
    return rows.loc[order.sort_values(list(order), kind="stable").drop_duplicates("backend_id").index]


def wide(rows: pd.DataFrame, leads: pd.DataFrame) -> pd.DataFrame:
    """For each of `leads`, the old and new figures of its case and backend. A side that failed has none."""
    values = rows[["case_id", "backend_id", "backend", "metric", "verdict"]].assign(
        old=rows.old.where(rows.old_worked), new=rows.new.where(rows.new_worked)
    )
    is_eager = values.backend == EAGER
    eager = values[is_eager & (values.metric == "latency")].set_index("case_id").reindex(leads.case_id)
    compiled = values[~is_eager & values.metric.isin(_FIGURES)]
    compiled = compiled.pivot(index="backend_id", columns="metric", values=[*SIDES, "verdict"])
    columns = pd.MultiIndex.from_product([[*SIDES, "verdict"], _FIGURES])
    compiled = compiled.reindex(index=leads.backend_id, columns=columns)

    frame = leads[[*CASE, "backend", "verdict"]].copy()
    for side in SIDES:  # a failure may have taken eager's time with it, which the speedup still implies
        implied = compiled[side, "latency"].to_numpy(float) * compiled[side, "speedup"].to_numpy(float)
        frame[f"eager_{side}"] = np.where(eager.backend.isna(), implied, eager[side])
    for metric, name in _FIGURES.items():
        for side in SIDES:
            frame[f"{name}_{side}"] = compiled[side, metric].to_numpy(float)
    frame = frame.assign(
        batch_size_old=_batch_sizes(leads.old_batch_size),
        batch_size_new=_batch_sizes(leads.new_batch_size),
        speedup_verdict=compiled["verdict", "speedup"].to_numpy(),
        eager_verdict=eager.verdict.to_numpy(),
        compile_verdict=compiled["verdict", "compile_latency"].to_numpy(),
    )
    return as_original(frame)


def ratios(rows: pd.DataFrame, leads: pd.DataFrame) -> pd.DataFrame:
    """`wide` with the four ratios, in which below 1 is worse. What failed or cannot be compared has none."""
    frame = wide(rows, leads)
    frame["speedup_ratio"] = frame.speedup_new / frame.speedup_old
    frame["eager_ratio"] = frame.eager_old / frame.eager_new
    frame["inductor_ratio"] = frame.compiled_old / frame.compiled_new
    frame["compile_ratio"] = frame.compile_old / frame.compile_new
    frame.loc[~leads.verdict.isin(COMPARED), RATIOS] = np.nan
    frame.loc[frame.compile_verdict == "incomparable", "compile_ratio"] = np.nan
    return frame


def having(rows: pd.DataFrame, *verdicts: str) -> pd.DataFrame:
    """The rows with one of `verdicts`: latencies before other metrics, and the largest change first."""
    return largest_first(rows[rows.verdict.isin(verdicts)])


def timed(rows: pd.DataFrame) -> pd.DataFrame:
    """The latencies that have a ratio."""
    return rows[(rows.metric == "latency") & rows.verdict.isin(COMPARED) & np.isfinite(rows.harm)]


def moved(rows: pd.DataFrame, *verdicts: str) -> pd.DataFrame:
    """As `having`, but for a speedup that repeats its latency, and for what is inconclusive and harmless."""
    rows = having(rows, *verdicts)
    if rows.empty:
        return rows
    is_news = (rows.verdict != "inconclusive") | (rows.doubt != "") | (rows[FLAGS].any(axis=1) & ~rows.not_slower)
    repeats = (rows.metric == "speedup") & rows.backend_id.isin(rows.backend_id[is_moved_latency(rows)])
    return rows[is_news & ~repeats]


def is_moved_latency(rows: pd.DataFrame) -> pd.Series:
    return (rows.metric == "latency") & (rows.unit == "s") & rows.verdict.isin(MOVED)


def details(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of any metric, with the columns that a reader needs. A phone shows the first of them."""
    columns = [*CASE, "change", "backend", "metric", "unit", "verdict", "evidence", "old", "new", "low", "high"]
    columns += ["relative", "note", "old_status", "new_status"]
    return as_original(rows[columns].assign(evidence=evidence_in_words(rows)).reset_index(drop=True))


def evidence_in_words(rows: pd.DataFrame) -> pd.Series:
    outcome = first_that_holds([(rows[flag], f", {text}") for flag, text in CONFIRMATIONS.items()], otherwise="")
    is_estimated = rows.verdict.isin([*MOVED, "inconclusive"]) & (rows.unit != "count")
    evidence = rows.evidence.mask(is_estimated & (rows.evidence == "threshold"), "threshold, unconfirmed")
    return (evidence + outcome).where(rows.verdict.isin(COMPARED) | (outcome != ""), "")


def failing(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each case and backend whose status changed or is a failure, the newly broken first."""
    rows = rows[rows.verdict.isin(FAILURES) & ~rows.metric_only]
    order = pd.DataFrame({"urgency": rows.verdict.map(FAILURES.index), "is_other": rows.metric != "latency"})
    return rows.loc[order.sort_values(list(order), kind="stable").index].drop_duplicates("backend_id")


def failures(rows: pd.DataFrame) -> pd.DataFrame:
    """`rows` are as `failing` gives them. `baseline` and `target` say in words what each side gave."""
    frame = rows[[*CASE, "backend", "verdict"]].assign(evidence=evidence_in_words(rows))
    statuses = {f"{side}_status": rows[f"{side}_status"].fillna("not run") for side in SIDES}
    for name, side in (("baseline", "old"), ("target", "new")):
        status, value = statuses[f"{side}_status"], rows[f"{side}_value"]
        shown = pd.Series(map(show, value, rows.unit), rows.index, str)
        frame[name] = shown.where((status == OK) & value.notna(), status)
    return frame.assign(reason=reasons(rows), **statuses).reset_index(drop=True)


def summary(rows: pd.DataFrame, name: Namer) -> pd.DataFrame:
    """Pass rate and geomean speedup for each suite, configuration and compiled backend."""
    used = [*KEY, "case_id", "verdict", "change", *SIDES, "old_ran", "new_ran", "old_failed", "new_failed"]
    rows = rows[used][(rows.backend != EAGER) & rows.metric.isin(["latency", "speedup", "accuracy"])]
    line = group_numbers(rows, ["suite", *CASE[2:-1], "backend"])
    firsts = rows.loc[~line.duplicated(), [*CASE, "backend"]].assign(variant="").reset_index(drop=True)
    frame = firsts[["suite"]].assign(configuration=list(map(name.configuration, firsts.itertuples())))
    frame["backend"] = firsts.backend

    def count_cases(among: pd.Series) -> pd.Series:
        return rows.case_id.where(among).groupby(line).nunique()

    def geomean(values: pd.Series, among: pd.Series) -> pd.Series:
        return np.exp(np.log(values.where(among & (values > 0) & (rows.metric == "speedup"))).groupby(line).mean())

    for side in SIDES:
        ran, failed = rows[f"{side}_ran"], rows[f"{side}_failed"]
        frame[f"passed_{side}"] = count_cases(ran) - count_cases(failed)
        frame[f"cases_{side}"] = count_cases(ran)
        frame[f"pass_rate_{side}"] = frame[f"passed_{side}"] / frame[f"cases_{side}"]
        frame[f"geomean_{side}"] = geomean(rows[side], ~failed)
    return as_original(frame.assign(geomean_change=geomean(1 + rows.change, rows.verdict.isin(COMPARED)) - 1))


def samples(rows: pd.DataFrame, old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Every timed block of the latencies that were compared, from the samples of both runs."""
    old, new = with_same_dimensions(counted_samples(old), counted_samples(new))
    blocks = pd.concat([old.assign(run="baseline"), new.assign(run="target")])[[*KEY, "run", "process", "value"]]
    blocks = timed(rows)[[*KEY, "backend_id", "verdict", "change"]].merge(blocks, on=KEY)
    of_baseline = blocks[blocks.run == "baseline"].groupby(["backend_id", "process"]).value.median()
    usual = blocks.backend_id.map(of_baseline.groupby("backend_id").median())
    blocks = blocks.assign(seconds=blocks.value, ratio=blocks.value / usual)
    return blocks[[*CASE, "backend", "verdict", "change", "run", "process", "seconds", "ratio"]]
