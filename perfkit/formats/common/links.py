"""The links of a published report that lead to more evidence: its workflows, logs, scripts and blamed commits."""

from __future__ import annotations

import html
import re

MOST_LINKS = 12
_ADDRESS = r"(?P<address>https?://[^\s<>\"'()\[\]]{1,500})"
_FORMS = (
    rf"\[(?P<label>[^\[\]\n]{{1,100}})\]\({_ADDRESS}\)",
    rf"<a\s[^<>]{{0,200}}?href=[\"']{_ADDRESS}[\"'][^<>]{{0,200}}>(?P<label>[^<>]{{1,100}})<",
    rf"(?:(?P<label>[A-Za-z][\w ]{{0,60}}): {{0,3}}|\s|^){_ADDRESS}",
)
_BLAMED = re.compile(r"\b(bad|last good|guilty) commit\W{1,9}([0-9a-f]{7,40})\b", re.IGNORECASE)
_EVIDENCE = re.compile(r"workflow|actions/runs|jenkins|artifact|(?<![a-z])(logs?|jobs?|report)\b|\.(sh|xlsx)\b", re.I)


def evidence_links(text: str) -> list[tuple[str, str]]:
    """Each as its label and its address. A page that was copied whole has many others, such as its menus."""
    found: dict[str, str] = {}
    for line in (line for line in text.split("\n") if "http" in line):
        for match in (match for form in _FORMS for match in re.finditer(form, line)):
            label, address = html.unescape(match["label"] or "Link").strip(), html.unescape(match["address"])
            has_password = "@" in address.split("/")[2]
            if _EVIDENCE.search(f"{label} {address}") and not has_password:
                found.setdefault(address.rstrip(".,;"), label)
    for label, commit in _BLAMED.findall(text):
        found[f"https://github.com/pytorch/pytorch/commit/{commit.lower()}"] = f"The source's {label.lower()} commit"
    return [(label, address) for address, label in found.items()][:MOST_LINKS]
