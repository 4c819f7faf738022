"""What a bisection leaves in its run: its steps and answers as JSON values, and those in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from perfkit.bisection.algorithm import Search, Step
from perfkit.case import Case, Key
from perfkit.comparison.results import Comparison, Row
from perfkit.details import Point
from perfkit.units import count, percent, show

Record = dict[str, Any]
_KINDS = {"culprit": "culprit", "range": "culprit_range", "drift": "drift", "unsettled": "unexplained"}


def key_of(record: Record) -> Key:
    return Key(Case(*record["key"][0]), *record["key"][1:])


def figures(row: Row | None) -> Record:
    if row is None:
        return dict.fromkeys(("old", "new", "change", "low", "high"))
    sides = {"old": (row.before, row.old), "new": (row.after, row.new)}
    values = {name: level.status if level and level.failed else value for name, (level, value) in sides.items()}
    return values | {"change": row.change, "low": row.low, "high": row.high}


def record(search: Search, ends: list[Row], points: Sequence[Point], among: str) -> tuple[list[Record], list[Record]]:
    """The steps and the answers. `among` is builds or commits."""

    def span(key: Key, left: int, right: int) -> Record:
        places = {name: asdict(points[at]) | {"place": at} for name, at in (("left", left), ("right", right))}
        return {"key": [list(key.case), key.backend, key.metric], "among": among, "line": points[0].id, **places}

    steps = [*(Step(0, len(points) - 1, "ends", row) for row in ends), *search.steps]
    return (
        [
            span(s.row.key, s.left, s.right) | {"stage": s.stage, "pairs": len(s.row.pairs)} | figures(s.row)
            for s in steps
        ],
        [
            span(a.key, a.left, a.right)
            | {"kind": a.kind, "share": a.share, **figures(a.row)}
            | {"candidates": [point.id for point in points[a.left + 1 : a.right + 1]] * (a.kind == "range")}
            for a in search.answers
        ],
    )


def moved(record: Record, unit: str) -> str:
    """A step's or an answer's change."""
    if record["change"] is None or unit == "count":
        sides = (record[name] if isinstance(record[name], str) else show(record[name], unit) for name in ("old", "new"))
        return " → ".join(sides)
    interval = f" ({percent(record['low'])} to {percent(record['high'])})" if record["low"] is not None else ""
    return percent(record["change"]) + interval


def findings(result: Comparison) -> Iterator[tuple[str, str, list[Row]]]:
    """Kind, text and rows: one for each commit or stretch, with all the tests that it explains."""
    groups: dict[tuple[str, str, str], list[Record]] = {}
    for answer in result.target.details["search"]["answers"]:
        groups.setdefault((answer["kind"], answer["left"]["id"], answer["right"]["id"]), []).append(answer)
    for (kind, left, right), answers in sorted(groups.items(), key=lambda item: -max(a["share"] for a in item[1])):
        answers = [answer for answer in answers if key_of(answer) in result.by_key]
        if not (rows := [result.by_key[key_of(answer)] for answer in answers]):
            continue
        effects = "; ".join(
            f"{result.name(row.case, row.backend, row.title * (row.metric != 'latency'))}"
            f"{' ' + moved(answer, row.unit) if kind in ('culprit', 'range') else ''}, "
            f"{answer['share']:.0%} of its change"
            for row, answer in list(zip(rows, answers, strict=True))[:4]
        ) + f" and {len(rows) - 4} more" * (len(rows) > 4)
        first = answers[0]
        noun, subject = first["among"].removesuffix("s"), first["right"]["subject"]
        many = count(first["right"]["place"] - first["left"]["place"], noun)
        text = {
            "culprit": f"{noun.capitalize()} {right}{f' ({subject})' * bool(subject)} did it, confirmed against {left}",
            "range": f"One of the {many} after {left}, up to {right}, did it; those between cannot be measured",
            "drift": f"Gradual drift over the {many} from {left} to {right}, with none to blame",
            "unsettled": f"Noise kept the search from narrowing the {many} from {left} to {right}, so none is blamed. "
            "Raise --budget, or use a quieter machine. They hold",
        }[kind]
        yield _KINDS[kind], f"{text}: {effects}.", rows


def headline(result: Comparison) -> str:
    search = result.target.details["search"]
    start, end = search["start"]["id"], search["end"]["id"]
    if search["outcome"] == "not reproduced":
        return f"Not reproduced: {start} and {end} do not differ in what was asked, so nobody is blamed."
    if search["outcome"] == "inconclusive":
        return f"Inconclusive: {start} and {end} could not be told apart, so nobody is blamed. Raise --budget."
    named = {
        "culprit": "{right}",
        "range": "a range, {left}..{right}",
        "drift": "gradual drift",
        "unsettled": "a stretch that is not settled, {left}..{right}",
    }
    answers = sorted(search["answers"], key=lambda answer: -answer["share"])
    causes = [*dict.fromkeys(named[a["kind"]].format(left=a["left"]["id"], right=a["right"]["id"]) for a in answers)]
    return f"From {start} to {end}, the search blames {' and '.join(causes) or 'nobody'}."
