"""`find_steps`: the detector, for any long frame."""

from __future__ import annotations

import numpy as np
import pandas as pd

from perfkit.comparison import thresholds
from perfkit.comparison.thresholds import fraction
from perfkit.errors import PerfkitError
from perfkit.trends.levels import ALL, find_levels

EVERYTHING = "(common shift)"  # stands for the series of a change that nearly all have
MOST_CELLS = 100_000_000


def find_steps(frame: pd.DataFrame, *, threshold: float | str = thresholds.STEP, kinds: bool = False) -> pd.DataFrame:
    """Level changes in a frame of `series, position, value`, as `series, position, ratio`.

    `position` is the first run at the new level, and `ratio` is new / old. A change that nearly all series share is
    one row, whose series is "(common shift)". Slow drift stands where it began. `kinds` adds a column that tells these
    apart. Values that are missing or not above 0 are gaps, and repeated ones are averaged.

    >>> perfkit.find_steps(pd.DataFrame({"series": "resnet", "position": range(20), "value": [1.0] * 10 + [1.2] * 10}))
    """
    if missing := [name for name in ("series", "position", "value") if name not in getattr(frame, "columns", ())]:
        raise PerfkitError(f"find_steps takes a DataFrame of series, position and value; this lacks {missing[0]}.")
    try:
        values = pd.to_numeric(frame["value"]).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise PerfkitError(f"find_steps needs numbers in `value`: {error}. Use NaN for a missing one.") from None
    (rows, names), (columns, positions) = pd.factorize(frame["series"]), pd.factorize(frame["position"], sort=True)
    if (cells := len(names) * len(positions)) > MOST_CELLS:
        raise PerfkitError(
            f"{len(names):,} series at {len(positions):,} positions are too many. Give the series of one run the same "
            "position, or pass one machine at a time."
        )
    usable = np.isfinite(values) & (values > 0) & (rows >= 0) & (columns >= 0)
    cell = (rows * len(positions) + columns)[usable]
    with np.errstate(invalid="ignore"):
        history = np.bincount(cell, np.log(values[usable]), cells) / np.bincount(cell, minlength=cells)
    history = history.reshape(len(names), len(positions)) if cells else np.full((1, 1), np.nan)
    found = changes_in(find_levels(history, fraction(threshold, "threshold"), models=len(names)))
    found = found.sort_values(["first", "series"], ignore_index=True)
    result = pd.DataFrame(
        {
            "series": [EVERYTHING if series == ALL else names[series] for series in found.series],
            "position": positions.take(found["first"]),
            "ratio": np.exp(found.effect),
        }
    )
    return result.assign(kind=found.kind) if kinds else result


def changes_in(levels: pd.DataFrame) -> pd.DataFrame:
    """The steps and drifts among some levels. One that nearly all series share is a single row."""
    changes = levels[(levels.kind != "start") & (~levels.common | (levels.series == ALL))]
    shared = changes.kind.replace({"step": "common_shift", "drift": "common_drift"})
    return changes.assign(kind=changes.kind.mask(changes.common, shared))
