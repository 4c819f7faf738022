"""The repro line of Intel's reports: `inductor_single_run.sh multiple inference performance torchbench llama ...`."""

from __future__ import annotations

import re

_LINE = re.compile(
    r"\b(?P<threads>multiple|single|all)\s+(?P<mode>inference|training)\s+(?:performance|accuracy)"
    r"\s+(?P<suite>\S+)\s+(?P<model>\S+)"
    r"(?:\s+(?P<dtype>float32|amp_fp16|amp|bfloat16|float16)\b"
    r"(?:\s+(?P<layout>first|last)\b"
    r"(?:\s+(?P<shape>static|dynamic)\b"
    r"(?:\s+(?P<wrapper>default|cpp)\b"
    r"(?:[ \t]+(?P<batch_size>\d+)\b"
    r"(?:[ \t]+(?P<freezing>on|off)\b)?"
    r"(?:[ \t]+(?P<backend>[a-z]\w*))?"
    r")?)?)?)?)?"
)


def repro_lines(text: str) -> list[str]:
    """Each repro line as it was published, with the script that stands before it, on one line."""
    found = []
    for match in _LINE.finditer(text):
        script = re.search(r"(?:\b(?:ba)?sh\s+)?\S+\.sh\s+$", text[max(match.start() - 200, 0) : match.start()])
        found.append(" ".join(f"{script[0] if script else ''}{match[0]}".split()))
    return list(dict.fromkeys(found))


def find_repro(text: str) -> dict[str, str] | None:
    """The arguments that the last repro line in `text` gives, by name; `rest` is what follows them on that line."""
    matches = list(_LINE.finditer(text))
    if not matches:
        return None
    rest = text[matches[-1].end() :].partition("\n")[0].strip(" \t`")
    return {name: value for name, value in {**matches[-1].groupdict(), "rest": rest}.items() if value}
