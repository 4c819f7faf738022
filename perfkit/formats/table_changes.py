"""Columns that give only how much a result changed, as a ratio or a percentage."""

from __future__ import annotations

import re

from perfkit.formats.common.quantities import is_figure, words_in
from perfkit.formats.common.sheets import Sheet
from perfkit.formats.table_sides import two_sides, version_key
from perfkit.formats.table_words import BACKENDS, SETTING, usual_name
from perfkit.metrics import direction

_WORSE = {"slowdown", "slower", "regression", "regressed", "degradation", "worse"}
_BETTER = {"improvement", "gain", "faster", "better"}
_FALL = {"drop", "decrease", "reduction"}
_CHANGE = {"change", "delta", "δ", "diff", "difference", "increase"} | _WORSE | _BETTER | _FALL
_OTHER_WORDS = {"ratio", "pct", "percent", "percentage", "relative", "rel", "in", "x", "ind", *BACKENDS}
_WORDED = re.compile(r"^~?(\d+(?:\.\d+)?) ?([%x×]) (slower|faster).*")
OPPOSITE = {"higher": "lower", "lower": "higher", "": ""}


def with_slowdowns(sheet: Sheet) -> Sheet:
    """Where a table has nothing but cells such as `18% slower` and `1.2x faster`, they become ratios of new to old."""

    def ratio(cell: re.Match[str]) -> str:
        factor = 1 + float(cell[1]) / 100 if cell[2] == "%" else float(cell[1])
        return f"{factor if cell[3] == 'slower' or not factor else 1 / factor:.6f}"

    top = dict(zip(sheet.headings, sheet.cells[:5].to_numpy(object).T.tolist(), strict=True))
    for heading, cells in top.items():
        if any(re.match(r"[↑↓▲▼] ?[\d.]+ ?%", str(cell)) for cell in cells) and direction(metric_in(heading, ""), ""):
            signed = sheet.text(heading).str.replace("^[↑▲] ?", "+", regex=True)
            sheet.cells[heading] = signed.str.replace("^[↓▼] ?", "-", regex=True)
    worded = [heading for heading, cells in top.items() if any(_WORDED.match(str(cell)) for cell in cells)]
    if len(worded) == 1 and not any(
        is_figure(str(cell))
        for heading, cells in top.items()
        for cell in cells
        if heading not in worded and not SETTING.fullmatch(heading)
    ):
        sheet.cells[worded[0]] = sheet.text(worded[0]).str.replace(_WORDED, ratio, regex=True)
        sheet.titles[sheet.headings.index(worded[0])] = "time (new/old)"
        sheet.rename()
    return sheet


def backend_in(heading: str) -> str:
    return next((word for word in words_in(re.sub(r"\bind(?=_)", "inductor", heading)) if word in BACKENDS), "")


def metric_in(heading: str, caption: str) -> str:
    """What it is a change of: by its heading, or else by the caption. `value` if neither says."""
    sides = two_sides(heading)
    said = [word.strip("%") for word in words_in(re.split(r"_(vs|from|over)\b", sides[2] if sides else heading)[0])]
    name = "_".join(word for word in said if word and word not in _CHANGE | _OTHER_WORDS)
    if direction(name, ""):
        return usual_name(name) or name
    if backend_in(heading) or {"slowdown", "slower", "faster"} & set(said):
        return "latency"
    in_caption = set(map(usual_name, words_in(caption))) - {""}
    return in_caption.pop() if len(in_caption) == 1 and not name else "value"


def change_in(heading: str, cells: list[str], unit: str, headings: list[str], caption: str) -> tuple[str, str]:
    """`ratio` or `change` if the column looks like one, and which way its figures are better if that is settled."""
    said, sides = {word.strip("%") for word in words_in(heading)}, two_sides(heading)
    is_percent = "%" in heading + unit or bool(said & {"pct", "percent"}) or any("%" in cell for cell in cells)
    if "speedup" in said:  # it may as well be over eager, and so a metric
        return "change" if is_percent else "ratio", "higher" if sides else ""
    is_signed = any(cell.startswith("+") for cell in cells)
    is_times = bool(
        said & {"ratio"} or (sides and not is_percent) or (said & _CHANGE and re.search("[x×]$", "".join(cells)))
    )
    if not (is_times or said & _CHANGE or (is_percent and (sides or is_signed))) or "compression" in said:
        return "", ""
    kind, better = "ratio" if is_times else "change", direction(metric_in(heading, caption), "")
    if not (is_times or is_percent):  # a difference in some unit, or a fraction
        return kind, ""
    if said & (_WORSE | _BETTER | _FALL):  # a regression of -20% or of 0.8 may well be one
        is_as_named = 2 * sum(cell.startswith(("-", "0") if is_times else "-") for cell in cells) < len(cells)
        named = "lower" if said & _WORSE else "higher" if said & _BETTER else OPPOSITE[better] or "lower"
        return kind, named if is_as_named else ""
    if not is_times:
        return kind, better
    if stated := re.search("(higher|lower).is.better", f"{heading} {caption.lower()}"):
        return kind, stated[1]
    formula = heading if sides else caption.lower()
    if (sides := two_sides(formula)) and "/" in formula:
        top, bottom = ((version_key(side.build), side.rank) for side in sides[:2])
        is_comparable = top != bottom and bool(top[0]) == bool(bottom[0])
        return kind, "" if not is_comparable else better if top > bottom else OPPOSITE[better]
    is_bare = re.fullmatch(r"(eager|ind|inductor)_ratio", heading) and not re.search(r"\bratio\b.*[=:/]", formula)
    is_intels = is_bare and {"eager", "inductor"} <= {backend_in(other) for other in headings}
    return kind, "higher" if is_intels else ""  # its reports give old over new
