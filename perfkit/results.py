"""From samples to results: one row for each case, backend and metric. Everything takes its values from here.

Besides the key and the facts of its last sample (status, reason, unit and so on), a result has:

    value           the median of its processes' medians
    repeats         how many processes gave a value
    ran             it was neither skipped nor absent
    failed          it ran, and its status is not ok
    worked          it can be compared: its status is ok, or only some of its repeats failed
    lost, lost_to   how many repeats failed or are blank while others worked; the statuses of those that failed
    steady_repeats  the repeats but for a wild one, with their `log_mean` and `log_spread`
    log_worst       the logarithm of the worst repeat, wild or not
"""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from perfkit.case import CASE, EAGER, KEY
from perfkit.grouping import group_numbers, shared, with_columns
from perfkit.metrics import ABSENT, DECISIVE, DIAGNOSTICS, NO_VALUE, OK, SKIPPED
from perfkit.privacy import without_folders
from perfkit.provenance import as_original

FACTS = ["status", "reason", "log", "batch_size", "unit", "better", "label", "change", "hardware"]
NOT_RUN = (SKIPPED, ABSENT)
WILD = 1.5  # of three or more repeats, one that is this many times worse than all the others is wild
NEARLY_NOTHING = 1e-30  # stands for a repeat whose throughput is 0
MEASURED = ["latency", "throughput", "speedup", "compile_latency", "peak_memory", "gpu_peak_memory"]
# A run's fingerprint holds its reasons, so these two are stored as they always were.
_PLAINER = {
    "the harness wrote zeros and no cause": "unknown (its row in the results is all zeros)",
    "the report gives zeros": "unknown (its row in the report is all zeros)",
}


def summarise(samples: pd.DataFrame) -> pd.DataFrame:
    """One result for each case, backend and metric, in the order of the samples."""
    samples = samples.reset_index(drop=True)
    result = group_numbers(samples, KEY)
    results = _of_single_samples(samples) if result.is_unique else _of_repeats(samples, result)
    ran = ~results.status.isin(NOT_RUN)
    failed = ran & (results.status != OK)
    worked = (ran & ~failed) | (failed & (results.lost > 0) & (results.metric != "accuracy"))
    results = with_columns(results, ran=ran, failed=failed, worked=worked)
    return results.assign(reason=_fit_to_share(results.reason), log=_fit_to_share(results.log))


def _of_single_samples(samples: pd.DataFrame) -> pd.DataFrame:
    """Most published tables have no repeats, so that each sample is its own result."""
    has_value = np.isfinite(samples.value)
    value, repeats = samples.value.where(has_value), has_value.astype(int)
    log = np.log(value.where(value > 0))
    spreads = {"steady_repeats": repeats, "log_mean": log, "log_spread": 0.0, "log_worst": log}
    return with_columns(samples[[*KEY, *FACTS]], value=value, repeats=repeats, lost=0, lost_to="", **spreads)


def _of_repeats(samples: pd.DataFrame, result: pd.Series) -> pd.DataFrame:
    samples = _classified(samples, result)
    results = samples.loc[samples.gives_status, [*KEY, *FACTS, "result"]].set_index("result").sort_index()
    counted = samples.loc[samples.counts, ["result", "process", "value"]]
    repeats = counted.groupby(["result", "process"]).value.median().droplevel("process")
    failures = samples.loc[samples.is_lost & ~samples.is_blank, ["result", "status"]].drop_duplicates()
    results = with_columns(
        results.assign(batch_size=samples.compared_size.groupby(result).first()),
        value=repeats.groupby("result").median(),
        repeats=repeats.index.value_counts().reindex(results.index, fill_value=0),
        lost=samples.is_lost.groupby(result).sum(),
        lost_to=failures.groupby("result").status.agg(", ".join).reindex(results.index, fill_value=""),
        **_spreads(repeats, results.better),
    )
    return results.reset_index(drop=True)


def counted_samples(samples: pd.DataFrame) -> pd.DataFrame:
    """The samples that the results' values are made of."""
    samples = samples.reset_index(drop=True)
    return samples[_classified(samples, group_numbers(samples, KEY)).counts]


def _classified(samples: pd.DataFrame, result: pd.Series) -> pd.DataFrame:
    """Each sample with the number of its result, and its part in that result.

    The last sample that is neither blank nor skipped gives the status. Those that worked give the value, at the batch
    size of the last of them. A repeat that failed or is blank is lost, and discards nothing.
    """
    position = samples.index.to_series()
    is_ok = samples.status == OK
    has_value = np.isfinite(samples.value)
    worked = is_ok & has_value
    last_worked = position.where(worked).groupby(result).transform("max")
    others_worked = last_worked.notna() & ~worked
    is_blank = others_worked & ~has_value & (is_ok | (samples.reason == NO_VALUE))
    is_unused = others_worked & samples.status.isin(NOT_RUN)
    last = position.mask(is_blank | is_unused).groupby(result).transform("max")
    size = samples.batch_size.take(last_worked.fillna(last).astype(int)).set_axis(samples.index)
    return with_columns(
        samples,
        result=result,
        gives_status=position == last,
        compared_size=size,
        counts=has_value & ~others_worked & (samples.batch_size == size),
        is_blank=is_blank,
        is_lost=others_worked & ~is_unused,
    )


def _spreads(repeats: pd.Series, better: pd.Series) -> dict[str, pd.Series]:
    """`repeats` has a value for each process, and its result as the index. A time of 0 or less has no logarithm."""
    is_rate = (better == "higher").loc[repeats.index]
    repeats = repeats.mask(is_rate & (repeats == 0), NEARLY_NOTHING)
    is_positive = repeats.groupby("result").transform("min") > 0
    positive, sign = repeats[is_positive], np.where(is_rate[is_positive], -1, 1)
    logs = pd.DataFrame({"log": np.log(positive), "cost": sign * np.log(positive)}).reset_index()
    logs = logs.sort_values("cost", ascending=False, kind="stable")
    by_result = logs.groupby("result")
    is_worst = by_result.cumcount() == 0
    is_wild = is_worst & (by_result.cost.diff(-1) > math.log(WILD)) & (by_result.cost.transform("size") >= 3)
    steady = logs[~is_wild].groupby("result").log
    columns = {"steady_repeats": steady.size(), "log_mean": steady.mean(), "log_spread": steady.std(ddof=0)}
    return columns | {"log_worst": by_result.log.first()}


def _fit_to_share(texts: pd.Series) -> pd.Series:
    """Reasons and logs are shown and shared, so they lose local folders. The samples keep the whole text."""
    shortened = {text: without_folders(_PLAINER.get(text, text)) for text in texts.unique()}
    return texts.map(shortened).astype(texts.dtype) if any(shortened) else texts


def with_speedups(samples: pd.DataFrame) -> pd.DataFrame:
    """The samples, and eager's latency over each compiled one for which they state no speedup.

    The two are divided process by process where they share processes, so that the machine's drift cancels.
    """
    samples = samples.reset_index(drop=True)
    is_latency, is_eager = samples.metric == "latency", samples.backend == EAGER
    if not ((is_latency & is_eager).any() and (is_latency & ~is_eager).any()):
        return samples
    is_stated = (samples.metric == "speedup").groupby(group_numbers(samples, [*CASE, "backend"])).transform("any")
    if not (is_latency & ~is_eager & ~is_stated).any():
        return samples

    times = samples[is_latency & ~is_stated]
    times = times.set_axis(range(len(times))).assign(place=times.index, case_id=group_numbers(times, CASE).to_numpy())
    times = counted_samples(times)
    process = ["case_id", "backend", "process"]
    times = times.assign(value=times.groupby(process).value.transform("median")).drop_duplicates(process, keep="last")
    times = times.assign(overall=times.groupby(["case_id", "backend"]).value.transform("median"))
    eager = times.loc[times.backend == EAGER, ["case_id", "unit", "process", "value", "overall"]]
    compiled = times[(times.backend != EAGER) & (times.value != 0)]
    compiled = compiled.merge(
        eager.drop(columns="overall"), "left", ["case_id", "unit", "process"], suffixes=("", "_eager")
    )
    overall = eager.drop_duplicates("case_id")[["case_id", "unit", "overall"]]
    compiled = compiled.merge(overall[overall.overall != 0], on=["case_id", "unit"], suffixes=("", "_eager"))

    backend = compiled.groupby(["case_id", "backend"])
    stands_alone = ~backend.value_eager.transform("count").astype(bool) & (backend.cumcount() == 0)
    value = (compiled.value_eager / compiled.value).mask(stands_alone, compiled.overall_eager / compiled.overall)
    speedups = compiled.assign(metric="speedup", value=value, unit="x", better="higher", change=math.nan)
    speedups = speedups.assign(status=OK, reason="", log="", label="").set_index("place")[value.notna().to_numpy()]
    return pd.concat([samples, speedups[list(samples.columns)]]).sort_index(kind="stable")


def without_implied_eager_failures(results: pd.DataFrame) -> pd.DataFrame:
    """The dynamo harness writes one line for eager and a backend together, and its reader gives a failure to both.

    Such a line says nothing of eager, unless its status does.
    """
    if not results.failed.any():
        return results
    of_backend = results.failed & (results.metric == "speedup") & ~results.status.str.contains("eager|load")
    of_eager = (results.backend == EAGER) & (results.metric == "latency") & ~results.worked
    is_implied = of_backend.groupby(group_numbers(results, [*CASE, "status", "reason"])).transform("any")
    return results[~(of_eager & is_implied)].reset_index(drop=True)


def is_fatal(results: pd.DataFrame) -> pd.Series:
    """Whether a result shows that its backend crashed or gave wrong outputs."""
    return results.failed & ~results.worked & results.metric.isin(DECISIVE)


def with_failures_spread(results: pd.DataFrame) -> pd.DataFrame:
    """A backend that crashed or gave wrong outputs has failed in all its metrics, however fast it was.

    That includes those that it never got to, which are the rows with no status.
    """
    fatal = is_fatal(results)
    if not fatal.any():
        return results
    backend = group_numbers(results, [*CASE, "backend"])
    is_spoilt = results.status.isna() | ((results.status == OK) & ~results.metric.isin(["accuracy", *DIAGNOSTICS]))
    is_spoilt &= fatal.groupby(backend).transform("any")
    results = results.copy()
    for name in ("status", "reason", "log"):
        results[name] = results[name].mask(is_spoilt, shared(results[name], fatal, backend))
    has_no_size = is_spoilt & (results.batch_size == "")
    results["batch_size"] = results.batch_size.mask(has_no_size, shared(results.batch_size, fatal, backend))
    results.loc[is_spoilt, ["ran", "failed", "worked", "lost", "lost_to"]] = [True, True, False, 0, ""]
    return results


def measured(results: pd.DataFrame) -> pd.DataFrame:
    """One run's results: a line for each case and backend, with eager first and a column for each metric."""
    results = results[results.metric.isin(MEASURED)]
    line = group_numbers(results, [*CASE, "backend"])
    values = results.assign(line=line, value=results.value.where(results.worked))
    values = values.pivot(index="line", columns="metric", values="value").reindex(columns=MEASURED)
    problems = (results.status + ": " + results.reason).str.removesuffix(": ")
    problems = problems[(results.status != OK) & results.metric.isin(DECISIVE)].groupby(line).first()
    lines = results[[*CASE, "backend"]].groupby(line).first().join(values.astype(float))
    lines["status"] = problems.reindex(lines.index, fill_value="")
    order = lines.assign(case_id=group_numbers(lines, CASE), is_compiled=lines.backend != EAGER)
    return as_original(lines.loc[order.sort_values(["case_id", "is_compiled", "backend"]).index].reset_index(drop=True))
