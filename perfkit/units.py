"""Numbers as people read them."""

from __future__ import annotations

import math
from collections.abc import Iterable

_SCALES = {
    "s": ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "B": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")),
}
MISSING = "–"


def digits(value: float) -> str:
    """Three significant digits, without an exponent unless the number is extreme."""
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(float(f'{value:.3g}')))))}f}"


def show(value: float | None, unit: str) -> str:
    if value is None or not math.isfinite(value):
        return MISSING
    if unit in _SCALES and value:
        size, name = next((scale for scale in _SCALES[unit] if abs(value) >= 0.9995 * scale[0]), _SCALES[unit][-1])
        return f"{digits(value / size)} {name}"
    if unit == "pass":
        return "pass"
    if unit == "count":
        return f"{value:,.0f}" if value == round(value) else digits(value)
    return f"{value:.2f}x" if unit == "x" else f"{digits(value)} {unit.removeprefix('1')}".strip()


def percent(change: float | None) -> str:
    """A change as every output writes it: `+72.0%`, but from a doubling or a halving on, `×2.10` or `÷29.0`."""
    if change is None or math.isnan(change):
        return MISSING
    if _is_factor(change):
        return _factor(change)
    return f"{change:+.1%}" if abs(change) >= 0.0005 else "0.0%"


def slower_by(change: float) -> str:
    """A change in time, in words and with the figure of `percent`: `72.0% slower` or `29.0 times faster`."""
    size = percent(change).lstrip("+-×÷")
    return f"{size}{' times' if _is_factor(change) else ''} {'slower' if change > 0 else 'faster'}"


def _factor(change: float) -> str:
    return f"×{digits(1 + change)}" if change >= 0 else f"÷{digits(1 / (1 + change))}"


def _is_factor(change: float) -> bool:
    return change >= 0.9995 or -1 < change <= -0.5


def percent_range(low: float | None, high: float | None) -> str:
    """Both ends are factors if one is."""
    if low is not None and high is not None and low > -1 and (_is_factor(low) or _is_factor(high)):
        return f"{_factor(low)} to {_factor(high)}"
    return f"{percent(low)} to {percent(high)}"


def threshold_text(fraction: float) -> str:
    """As it was given: 2.5% is not rounded to 2%."""
    return f"{100 * fraction:.10g}%"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[str], most: int = 3, separator: str = ", ") -> str:
    """The first few, without repeats, and how many more there are."""
    unique = list(dict.fromkeys(items))
    if len(unique) <= most + 1:  # "and 1 more" is as long as the name
        return separator.join(unique)
    return f"{separator.join(unique[:most])} and {len(unique) - most} more"
