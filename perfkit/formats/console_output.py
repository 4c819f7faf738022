"""What benchmarking tools print, rewritten in place as tables with tabs. The text around it stays as their captions."""

from __future__ import annotations

import re
from collections.abc import Iterable

_LOG_TIME = re.compile(r"^\[?(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,]*Z?\]? ?")
_OPERATOR = re.compile(
    r"^# Benchmarking \w+: ?(?P<op>.+)\n(?P<facts>(?:#.*\n)*)"
    r"(?P<times>(?:(?:Run: \d+, )?(?:Forward|Backward) Execution Time \(\w+\) ?: .*\n)+)"
    r"(?:\w[\w ]+\(\S+\) ?: .*\n)*\s*",
    re.MULTILINE,
)
_PYTEST = re.compile(
    r"^(?:-+ benchmark.*\n)?Name \(time in (\w+)\)(.*)\n-{10,}\n((?:.*\d.*\n)+)(?:-{10,}\n)?", re.MULTILINE
)
_COMPARE = re.compile(
    r"(?:^ *\[-+ ?.*-+\]\n(?:(?! *\[-|Times are in ).*\n)+)+Times are in \w+ \((\w+)\).*", re.MULTILINE
)
_NAMED_TIME = re.compile(
    r"^[-* ]*([\w./\[\]-][^:=\n]{0,80}?) *[:=] +([\d.,]+ ?(?:[mµμun]?s|sec|seconds))\.? *\n", re.MULTILINE
)


def as_tables(text: str) -> str:
    """The output of operator_benchmark, pytest-benchmark and `torch.utils.benchmark.Compare`."""
    if any(mark in text for mark in ("# Benchmarking ", "Name (time in ", "Times are in ")):
        text = "\n".join(_LOG_TIME.sub("", line).rstrip() for line in text.split("\n"))
        text = re.sub(r"(?m)^ +(?=#|Run: |\w+ Execution Time|Name \(time|-{10})", "", text)
    if "# Benchmarking " in text:
        text = re.sub(f"(?m)(?:{_OPERATOR.pattern})+", _operators, text + "\n")
    if "Name (time in " in text:
        text = _PYTEST.sub(_pytest_means, text + "\n")
    if "Times are in " in text:
        text = _COMPARE.sub(_compared, text)
    if "speed_up_new " in text:  # Intel's header, once its tabs are spaces
        text = re.sub(r"(Ratio) +(Speedup)|(Eager|Inductor) +(Ratio)", r"\1\3_\2\4", text)
    return text


def named_times(text: str) -> str:
    """Lines such as `conv: 12.5 ms`, as a script of one's own prints them."""

    def rows(block: re.Match[str]) -> str:
        return _table(["name", "time"], _NAMED_TIME.findall(block[0]))

    return re.sub(f"(?m)(?:{_NAMED_TIME.pattern})+", rows, text + "\n")


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "".join("\t".join(row) + "\n" for row in [header, *rows]) + "\n"


def _operators(block: re.Match[str]) -> str:
    rows = []
    for record in _OPERATOR.finditer(block[0]):
        facts = dict(re.findall(r"# (\w+): (.*)", record["facts"]))
        name = facts.get("Name") or f"{record['op']} {facts.get('Input', '')}"
        for way, unit, time in re.findall(r"(\w+) Execution Time \((\w+)\) ?: (\S+)", record["times"]):
            mode = facts.get("Mode", "Eager").lower().replace("eager", "")
            rows.append([name.strip(), mode.strip(), "backward" if way == "Backward" else "", time, unit])
    return _table(["name", "backend", "variant", "time", "unit"], rows)


def _pytest_means(block: re.Match[str]) -> str:
    """The mean, as in its JSON. The ratios in brackets are to the fastest test."""
    headings = re.sub(r" \(\S+\)", "", block[2]).split()
    shown = next((name for name in ("Mean", "Median", "Min") if name in headings), headings[0])
    rows = []
    for line in block[3].splitlines():
        name, *cells = re.sub(r"(?<=\d) \((>?[\d.,]+|inf)\)", "", line).rsplit(maxsplit=len(headings))
        is_whole = len(cells) == len(headings)
        rows.append(
            [name.strip(), cells[headings.index(shown)].replace(",", ""), block[1]]
            if is_whole
            else [name, "", "", line]
        )
    return _table(["name", "time", "unit"], rows)


def _compared(block: re.Match[str]) -> str:
    rows = []
    label = threads = environment = ""
    descriptions: list[str] = []
    for line in block[0].split("\n"):
        name, *cells = (cell.strip() for cell in line.split("|"))
        if title := re.fullmatch(r"\[-+ ?(.*?) ?-+\]", name):
            label, descriptions = title[1], []
        elif group := re.match(r"(\d+) threads?: -*", name):
            threads = "single" if group[1] == "1" else group[1]
        elif not descriptions:
            descriptions = cells
        else:
            if named := re.fullmatch(r"\((.+?)\) {2,}(.+)", name):
                environment, name = named.groups()
            times = (
                (description, cell.partition("(")[0]) for description, cell in zip(descriptions, cells, strict=False)
            )
            rows += [[name, label, threads, variant, environment, time, block[1]] for variant, time in times if time]
    return _table(["name", "suite", "threads", "variant", "env", "time", "unit"], rows)
