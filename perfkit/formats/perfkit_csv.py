"""perfkit's own CSV files. The long table that `export` writes is read back as any other table is."""

from __future__ import annotations

from pathlib import Path

from perfkit.case import CASE
from perfkit.formats.common.cells import Columns
from perfkit.formats.common.sheets import Sheet
from perfkit.metrics import OK
from perfkit.records import Notice, Run, kind_of, table


def recognises(header: list[str]) -> bool:
    return {"model", "metric", "old", "new", "change", "verdict"} <= set(header)


def read(sheets: list[Sheet], path: Path) -> list[Run]:
    """What `--format csv` wrote: both sides' values and statuses, without their samples."""
    sides: dict[str, list[Columns]] = {"old": [], "new": []}
    percent_only = with_intervals = False
    for sheet in sheets:
        for line, record in sheet.records():
            if not record.get("metric") or "verdict" not in record:
                sheet.unread.append(line)
                continue
            shared = {name: record[name] for name in (*CASE, "backend", "metric", "unit", "better") if record.get(name)}
            if "direction_assumed" in record.get("flags", ""):
                shared["better"] = ""
            with_intervals |= bool(record.get("low"))
            for side, rows in sides.items():
                value, change = sheet.number(line, record[side]), sheet.number(line, record["change"])
                if not (status := record.get(f"{side}_status", "" if value is None and change is None else OK)):
                    continue
                row: Columns = shared | {"status": status, "reason": "" if status == OK else record.get("reason", "")}
                row["batch_size"] = sheet.batch_size(line, record.get(f"{side}_batch_size", ""))
                if value is None and change is not None and not record["new"]:
                    percent_only, row["change"] = True, change
                rows.append(row | ({} if value is None else {"value": value}))
    old, new = table(sides["old"]), table(sides["new"])
    lost = Notice("intervals_lost", "A comparison's CSV holds no samples, so its rows are judged by threshold alone.")
    origin = "published" if percent_only else "imported"
    notices = (lost,) if with_intervals else ()
    return [Run(new, kind=kind_of(new), origin=origin, notices=notices, baseline=Run(old))]
