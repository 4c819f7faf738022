"""perfkit's own CSV of a comparison. The long table that `export` writes is read back as any other table is."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from perfkit.case import KEY
from perfkit.formats.common.sheets import Sheet
from perfkit.metrics import OK
from perfkit.records import Notice, Run, kind_of, table

_LOST = Notice("intervals_lost", "A comparison's CSV holds no samples, so its rows are judged by threshold alone.")


def recognises(headings: list[str]) -> bool:
    return {"model", "metric", "old", "new", "change", "verdict"} <= set(headings)


def read(sheets: list[Sheet], path: Path) -> list[Run]:
    """What `--format csv` wrote: both sides' values and statuses, without their samples."""
    for sheet in sheets:
        sheet.set_aside((sheet.text("metric") == "") | (sheet.widths <= sheet.headings.index("verdict")))
    old, new = (table(pd.concat(_side(sheet, side) for sheet in sheets)) for side in ("old", "new"))
    origin = "published" if new["change"].notna().any() else "imported"
    notices = (_LOST,) if any(sheet.text("low").ne("").any() for sheet in sheets) else ()
    return [Run(new, kind=kind_of(new), origin=origin, notices=notices, baseline=Run(old))]


def _side(sheet: Sheet, side: str) -> pd.DataFrame:
    rows = pd.DataFrame({name: sheet.text(name) for name in (*KEY, "unit", "better")})
    rows = rows.where(rows != "")
    value, change = sheet.numbers(side), sheet.numbers("change")
    status = sheet.text(f"{side}_status")
    if f"{side}_status" not in sheet.headings:
        status = status.mask(value.notna() | change.notna(), OK)
    rows = rows.assign(
        better=rows["better"].mask(sheet.text("flags").str.contains("direction_assumed"), ""),
        value=value,
        change=change.where(value.isna() & (sheet.text("new") == "")),
        status=status,
        reason=sheet.text("reason").where(status != OK),
        batch_size=sheet.batch_sizes(f"{side}_batch_size"),
    )
    return rows[status != ""]
