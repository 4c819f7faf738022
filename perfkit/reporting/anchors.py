"""An address for each section and row of an exported page, and its list of contents. They need no script."""

from __future__ import annotations

import hashlib
import html
import re
from collections import Counter

from perfkit.case import Key

LEAST_SECTIONS = 3  # for a list of contents
LONGEST_SLUG = 40
# Users' text is escaped, so only perfkit's own markup can match.
_PLACES = re.compile(
    r"<h2\b[^>]*>(?P<title>.*?)</h2>"
    r'|<tr data-row="(?P<row>[\w-]*)"(?P<rest>[^>]*>\s*<t[dh][^>]*>)',
    re.DOTALL,
)


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower())[:LONGEST_SLUG].strip("-")


def row_name(key: Key) -> str:
    """The end of a row's address. It is the same in every table, and on every night."""
    digest = hashlib.sha256("\0".join([*key.case, key.backend, key.metric or "latency"]).encode(errors="replace"))
    return f"{slug(key.case.model)}-{digest.hexdigest()[:6]}"


def with_anchors(body: str) -> str:
    taken: Counter[str] = Counter()
    sections: dict[str, str] = {}  # address -> title, as HTML

    def free(name: str) -> str:
        taken[name] += 1
        return name if taken[name] == 1 else f"{name}--{taken[name]}"

    def anchored(place: re.Match[str]) -> str:
        if place["title"] is None:
            name = free(f"{next(reversed(sections), 'top')}-{place['row'] or 'row'}")
            return f'<tr id="{name}"{place["rest"]}<a class="here" href="#{name}"></a>'
        title = re.sub(r"<[^>]*>", "", place["title"])
        name = free(slug(html.unescape(title)) or "section")
        sections[name] = title
        return f'<h2 id="{name}">{place["title"]}<a class="here" href="#{name}"></a></h2>'

    body = _PLACES.sub(anchored, body)
    if len(sections) >= LEAST_SECTIONS:
        links = "".join(f'<li><a href="#{name}">{title}</a></li>' for name, title in sections.items())
        body = body.replace(
            '<h2 id="', f'<nav class="contents" aria-label="Contents"><ul>{links}</ul></nav><h2 id="', 1
        )
    return body
