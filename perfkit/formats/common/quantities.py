"""Numbers and units as people write them, in a heading or in a cell."""

from __future__ import annotations

import functools
import re
from unicodedata import normalize

from perfkit.metrics import direction

BLANKS = ("", "n/a", "na", "#n/a", "none", "null", "-", "–", "—")
# A unit as people write it -> the unit inside, and the factor to it.
UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), ("s", 1.0)),
    **dict.fromkeys(("ms", "msec", "msecs", "millisecond", "milliseconds"), ("s", 1e-3)),
    **dict.fromkeys(("us", "µs", "μs", "usec", "usecs", "microsecond", "microseconds"), ("s", 1e-6)),
    **dict.fromkeys(("âµs", "âμs"), ("s", 1e-6)),  # the µs of UTF-8, in a file that also holds Windows-1252
    **dict.fromkeys(("ns", "nsec", "nanosecond", "nanoseconds"), ("s", 1e-9)),
    **dict.fromkeys(("min", "minutes"), ("s", 60.0)),
    **dict.fromkeys(("b", "byte", "bytes"), ("B", 1.0)),
    **{f"{prefix}b": ("B", 1000.0**power) for power, prefix in enumerate("kmgt", 1)},
    **{f"{prefix}ib": ("B", 1024.0**power) for power, prefix in enumerate("kmgt", 1)},
}
_OTHER_UNITS = re.compile(r"[%x×]|[a-zµμ]+/[a-z]+|[kmgt]?(flop|op|bp)s|[fqtirs]ps|[kmg]?hz", re.IGNORECASE)
_COUNT_IN_A_SECOND = re.compile(
    r"(?<![a-z])(?<!per_)(tok|tokens|imgs?|images|samples|reqs?|requests|iters|it|ops|frames|items|[kmgt]i?b)_(?:s|sec)$"
)
_NUMBER = r"[+-]?\d(?:[\d.,]*\d)?(?:e[+-]?\d+)?"
_UNIT = r"(?:âµ)?[a-zµμ%×/]*"
_QUANTITY = re.compile(
    rf"~?({_NUMBER}) ?({_UNIT})(?: ?(?:Â?±|\+/?-) ?{_NUMBER} ?({_UNIT}))?(?: \(.*\))?(?: ?[^\w\s%.,)]{{1,2}})?",
    re.IGNORECASE,
)
_GROUPING = re.compile(r"(?<=\d)[ '\u2019\u202f\u2009](?=\d{3}\b)")
_POINT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_COMMA = re.compile(r"[+-]?(\d+,?\d*|,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_LONGEST_NUMBER = 64


def readings(number: str) -> dict[str, float]:
    """Decimal mark -> the number's value under it, for each mark that fits."""
    text = _GROUPING.sub("", normalize("NFKC", number)) if len(number) <= _LONGEST_NUMBER else ""
    values = {}
    if _POINT.fullmatch(text):
        values["."] = float(text.replace(",", ""))
    if _COMMA.fullmatch(text):
        values[","] = float(text.replace(".", "").replace(",", "."))
    return values


def is_figure(cell: str) -> bool:
    """Whether it is a number, with or without a unit."""
    return bool(readings(split_quantity(cell)[0]))


def is_unit(text: str) -> bool:
    return text.lower() in UNITS or bool(_OTHER_UNITS.fullmatch(text))


@functools.lru_cache(1024)
def unit_inside(written: str) -> tuple[str, float]:
    """Seconds or bytes, and the factor to them; any other unit as it is. `ms/it` is a time."""
    amount, _, per = written.lower().partition("/")
    if per and direction("", written):  # a rate, such as GB/s
        return written, 1.0
    return UNITS.get(amount, (written, 1.0))


def split_quantity(cell: str) -> tuple[str, str]:
    """`13 ms` and `13 ± 0.3 ms` as the number's text and the unit. Any other cell comes back with no unit."""
    match = _QUANTITY.fullmatch(cell)
    if not match:
        return cell, ""
    unit = match[2] or (match[3] or "").strip("%")
    return (match[1], unit) if not unit or is_unit(unit) else (cell, "")


def split_unit(heading: str) -> tuple[list[str], str]:
    """`latency_(ms)` or `latency_ms` as its other words and the unit. `tokens_per_sec` keeps its words."""
    heading = re.sub(r"_?/_?", "/", heading)
    heading = _COUNT_IN_A_SECOND.sub(r"\1_per_s", heading)
    for bracket in re.finditer(r"[(\[]_?(?:in_)?([^()\[\]]+?)_?[)\]]", heading):
        if is_unit(unit := bracket[1].replace("_per_", "/")):
            return words_in(heading.replace(bracket[0], "_")), unit
    words = words_in(heading)
    joined = "_".join(words).replace("_per_", "/").split("_")
    for place, word in reversed(list(enumerate(joined))):
        if "/" in word and direction("", word):
            return words, re.sub(r"/sec(ond)?$", "/s", word)
        is_other_word = word in ("min", "b", "s") and (place == 0 or place < len(joined) - 1)
        is_least = word == "min" and joined[place - 1] not in ("time", "duration")
        if word.partition("/")[0] in UNITS and not (is_other_word or is_least):
            return [other for other in joined[:place] + joined[place + 1 :] if other != "in"], word
    return words, ""


def words_in(text: str) -> list[str]:
    return re.findall(r"[^\W_](?:[^\W_]|[./@%↑↓])*|[↑↓]", text.lower())
