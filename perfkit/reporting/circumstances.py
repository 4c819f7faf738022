"""What a stranger must know to read a comparison: both builds, the machine, the configuration and the thresholds."""

from __future__ import annotations

from typing import NamedTuple

from perfkit.case import CASE, keys_in, spell
from perfkit.comparison import build_names, frames
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.side_by_side import SideBySide
from perfkit.comparison.thresholds import BEYOND_NOISE
from perfkit.records import Run
from perfkit.units import count, listed, threshold_text

NOT_GIVEN = "not given"
MOST_VALUES = 4  # that are named of one dimension


class Fact(NamedTuple):
    label: str
    text: str
    link: str = ""


def builds(runs: list[Run]) -> dict[str, list[Fact]]:
    """Each run's version, date, commit and so on. Its settings are those that differ from the first run's."""
    described = [_build(run, runs[0] if place else runs[-1]) for place, run in enumerate(runs)]
    lines = {}
    for label in dict.fromkeys(label for facts in reversed(described) for label in facts):
        sides = [facts.get(label, Fact(label, "")) for facts in described]
        if label in ("PyTorch", "Date", "Commit") or any(side.text for side in sides):
            missing = Fact(label, "none" if label == "Settings that differ" else NOT_GIVEN)
            lines[label] = [side if side.text else missing for side in sides]
    return lines


def _build(run: Run, other: Run) -> dict[str, Fact]:
    nightly = build_names.nightly_date(run)
    commit, on_main = run.commits.get("torch", ""), build_names.main_commit(run)
    date = run.date
    if date and not nightly and run.details.measurement:
        date = f"measured on {date}"
    facts = [
        Fact("Code", build_names.code_of(run)),
        Fact("PyTorch", run.software.get("torch") or (f"the {nightly} nightly" if nightly else "")),
        Fact("Date", date),
        Fact("Commit", commit[:10], build_names.commit_link(commit)),
        Fact("Commit on main", on_main[:10] if on_main != commit else "", build_names.commit_link(on_main)),
        Fact("Commit of the searched repository", run.commits.get("searched", "")[:12]),
    ]
    if run.settings and other.settings:
        facts.append(Fact("Settings that differ", listed(build_names.own_settings(run, other), 6)))
    if run.details.nights > 1:
        facts.append(Fact("Figures", f"{run.name}; the build above is that of the middle run"))
    return {fact.label: fact for fact in facts}


def links(result: Comparison) -> list[Fact]:
    """The commits between the builds, and the workflows and logs that the source points to."""
    text, address = build_names.commit_range(result.baseline, result.target)
    found = [Fact("Commit range", text, address)] if text else []
    source = result.target.details.source_text
    addresses = {address: label for label, address in source.links}
    if source.workflow:
        addresses.setdefault(source.workflow, "Workflow")
    found += [Fact(label, address, address) for address, label in addresses.items()]
    if source.location:
        found.append(Fact("Data", source.location, source.location))
    return found + _narrower_range(result)


def ranges(runs: SideBySide) -> list[Fact]:
    """The commits from the first run up to each later one."""
    found = []
    for name, one in runs.by_name().items():
        found.append(Fact(f"Commits up to {name}", *build_names.commit_range(one.baseline, one.target)))
    return [fact for fact in found if fact.text]


def _narrower_range(result: Comparison) -> list[Fact]:
    """Earlier nights may place the worst row's change more closely than the two builds do."""
    if not result.ranges:
        return []
    for key in keys_in(frames.having(result.frame, "broke", "regression")):
        if ends := result.ranges.get(key):
            if ends[0].created == result.baseline.created and ends[1].created == result.target.created:
                return []
            text, address = build_names.commit_range(*ends)
            nights = f"{ends[0].day or ends[0].name} and {ends[1].day or ends[1].name}"
            label = f"{result.name(key.case, key.backend)} changed between"
            return [Fact(label, f"{nights} ({text})" if text else nights, address)]
    return []


def conditions(result: Comparison) -> list[Fact]:
    machines = [_machine(run) for run in (result.baseline, result.target)]
    machine = machines[1] or "not given by the source"
    if all(machines) and machines[0] != machines[1]:
        machine = f"{machines[0]} for the baseline; {machines[1]} for the target"
    found = [Fact("Machine", machine), Fact("Configuration", configuration(result) or "not given by the source")]
    if result.has_baseline:
        found.append(Fact("Threshold", thresholds(result)))
    return found


def _machine(run: Run) -> str:
    facts = run.machine
    cores = count(int(facts["cores"]), "core") if str(facts.get("cores", "")).isdecimal() else ""
    parts = [facts.get("gpu"), facts.get("cpu"), facts.get("instruction_set"), cores, facts.get("system")]
    return ", ".join(filter(None, parts))


def configuration(result: Comparison) -> str:
    """What all cases share, and each value of what they do not: `CPU; float32; 1 thread or all threads`."""
    parts = []
    for name in ("device", "dtype", "mode", *CASE[5:-1]):
        values = [spell(name, value) for value in result.frame[name].unique() if value]
        if values:
            text = listed(values, MOST_VALUES, " or ")
            parts.append(text.upper().replace(" OR ", " or ") if name == "device" else text)
    if result.target.settings.get("freezing") == "on":
        parts.append("frozen weights")
    return ("; " if any(" or " in part for part in parts) else ", ").join(parts)


def latency_threshold(result: Comparison) -> str:
    text = threshold_text(result.thresholds.latency)
    noise_known = (result.frame.evidence == "history").any()
    if result.given.threshold is None and noise_known and result.thresholds.latency > BEYOND_NOISE:
        text += f" ({threshold_text(BEYOND_NOISE)} for a case that was steady on earlier nights)"
    return text


def thresholds(result: Comparison) -> str:
    limits = result.thresholds
    text = f"{latency_threshold(result)} for latency"
    if (result.frame.metric == "compile_latency").any():
        text += f", {threshold_text(limits.compile)} for compile latency"
    if (result.frame.unit == "B").any():
        text += f", {threshold_text(limits.memory)} for memory"
    return text
