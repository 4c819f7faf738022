"""`jupyter nbconvert --to perfkit`: the page, the issue text and the files of a notebook, from its saved outputs."""

from __future__ import annotations

import base64
import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import lxml.html
from nbconvert.exporters import Exporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from perfkit.records import Notice
from perfkit.reporting import markup, pieces
from perfkit.reporting.issue import Section, issue_of
from perfkit.reporting.page import EMPTY, LAB_ONLY, inline_figure, page_of

OPTIONAL, ISSUE, ISSUE_FOLDED = "optional", "issue", "issue-folded"  # cells' tags
_ARTIST = re.compile(r"\[?(Text\(|<matplotlib\.|<Axes|<seaborn\.)")  # what a cell returns that ends with a plot
_ATTACHMENT = re.compile(r'<a download="(?P<name>[^"]*)" href="data:text/plain;base64,(?P<content>[\w+/=]*)"')
_HEADING = re.compile(r"#+ +(.*)\n*")
_RUN_ALL = "Run all cells, save the notebook, and export it again."


class ReportExporter(Exporter):
    """It runs nothing. The other files go into `resources["outputs"]`, which nbconvert and JupyterLab write."""

    export_from_notebook = "perfkit report"
    output_mimetype = "text/html"

    def _file_extension_default(self) -> str:
        return ".html"

    def from_notebook_node(self, nb: Any, resources: Any = None, **_: Any) -> tuple[str, dict[str, Any]]:
        resources = self._init_resources(resources)
        page, files = exported(nb, resources.get("output_files_dir") or "")
        resources["outputs"] = files
        return page, resources


def exported(notebook: Any, folder: str = "") -> tuple[str, dict[str, bytes]]:
    """The page, and the files that go into `folder` beside it."""
    cells = _shown_cells(notebook.cells)
    parts = [_html_of_cell(cell) for cell in cells]
    sections = list(_issue_sections(cells))
    if problem := _problem_in(notebook.cells):
        caution = pieces.opening("", "This report is not whole.", "cannot_tell", [], [Notice("not_whole", problem)])
        parts.insert(0, f'<div class="perfkit">{caution.html}</div>')
        sections.insert(0, Section("", caution.markdown))
    files = {str(Path(folder, "issue.md")): issue_of(sections).encode(errors="replace")}

    def linked_file(link: re.Match[str]) -> str:
        path = Path(folder, Path(html.unescape(link["name"])).name)
        files[str(path)] = base64.b64decode(link["content"])
        return f'<a download="{link["name"]}" href="{quote(str(path))}"'

    body = _ATTACHMENT.sub(linked_file, "\n".join(parts))
    return page_of(verdict_in(notebook).get("title", "perfkit report"), body), files


def verdict_in(notebook: Any) -> dict[str, str]:
    """The title, headline and answer that the page opens with. Empty if it shows no verdict."""
    for cell in _shown_cells(notebook.cells):
        for output in cell.get("outputs", []):
            if verdict := output.get("metadata", {}).get("perfkit"):
                return dict(verdict)
    return {}


def _tags(cell: Any) -> list[str]:
    return list(cell.metadata.get("tags", []))


def _shown_cells(cells: list[Any]) -> list[Any]:
    """Without what is only for JupyterLab, cells that show nothing, and their prose if that is tagged `optional`.

    A prose cell's cells reach to the next prose. A heading also stays if anything in its section does.
    """
    kept = []
    before_prose = before_heading = False  # whether a cell shows anything between here and the next of each
    for cell in reversed([cell for cell in cells if LAB_ONLY not in _tags(cell)]):
        if cell.cell_type == "code" and any(map(_says_something, cell.outputs)):
            kept.append(cell)
            before_prose = before_heading = True
        elif cell.cell_type == "markdown":
            is_heading = cell.source.startswith("#")
            if before_prose or (is_heading and before_heading) or OPTIONAL not in _tags(cell):
                kept.append(cell)
            before_prose = False
            before_heading = before_heading and not is_heading
    return kept[::-1]


def _says_something(output: Any) -> bool:
    if output.output_type == "stream":
        return bool(output.name == "stdout")
    data = output.get("data", {})
    if output.output_type == "execute_result" and _ARTIST.match(data.get("text/plain", "")):
        return False
    return f'class="{EMPTY}"' not in data.get("text/html", "") and f'id="{EMPTY}"' not in data.get("image/svg+xml", "")


def _problem_in(cells: list[Any]) -> str:
    """Why the outputs are not those of one whole run of the notebook, if they are not."""
    cells = [cell for cell in cells if cell.cell_type == "code" and cell.source.strip() and LAB_ONLY not in _tags(cell)]
    judged_at = 0  # when the cell of the verdict was run
    for cell in cells:
        for output in cell.outputs:
            if output.output_type == "error":
                return f"A cell failed, so what follows it is missing or out of date. {output.ename}: {output.evalue}"
            if not judged_at and output.get("metadata", {}).get("perfkit"):
                judged_at = cell.execution_count or 0
        if cell.execution_count is None:
            return f"Some of its cells were not run. {_RUN_ALL}"
        if cell.execution_count < judged_at:
            return f"Some of its cells were run before its verdict, and may show other results. {_RUN_ALL}"
    return ""


def _html_of_cell(cell: Any) -> str:
    if cell.cell_type == "markdown":
        return _html_of_markdown(cell.source, cell.get("attachments", {}))
    return "\n".join(_html_of_output(output) for output in cell.outputs if _says_something(output))


def _html_of_markdown(text: str, attachments: Any = None) -> str:
    renderer = IPythonRenderer(escape=False, attachments=attachments, exclude_anchor_links=True)
    return str(MarkdownWithMath(renderer=renderer).render(text))


def _html_of_output(output: Any) -> str:
    """In the best form that a page can show. It runs no script of an output's, and typesets no LaTeX."""
    data = output.get("data", {})
    if "text/html" in data:
        return f'<div class="output">{data["text/html"]}</div>'
    if "text/markdown" in data:
        return _html_of_markdown(data["text/markdown"])
    if "image/svg+xml" in data:
        return inline_figure(data["image/svg+xml"])
    for kind in ("image/png", "image/jpeg"):
        if kind in data:
            return f'<img alt="Figure" src="data:{kind};base64,{html.escape(data[kind])}">'
    text = _plain_text(output)
    return f"<pre>{html.escape(markup.printable(text))}</pre>" if text else ""


def _plain_text(output: Any) -> str:
    return str(output.get("text") or output.get("data", {}).get("text/plain", ""))


def _issue_sections(cells: list[Any]) -> Iterator[Section]:
    """The cells that are tagged for the issue, each under the heading that it has in the notebook."""
    title = ""
    for cell in cells:
        heading = _HEADING.match(cell.source) if cell.cell_type == "markdown" else None
        if heading and cell.source.startswith("##"):
            title = heading[1]
        if not {ISSUE, ISSUE_FOLDED} & set(_tags(cell)):
            continue
        if cell.cell_type == "markdown":
            texts = [cell.source[heading.end() if heading else 0 :]]
        else:
            texts = [_markdown_of_output(output) for output in cell.outputs if _says_something(output)]
        yield Section(title, "\n\n".join(filter(None, texts)), ISSUE_FOLDED in _tags(cell))


def _markdown_of_output(output: Any) -> str:
    """A table is taken from its HTML, so the issue has the very cells that the page has. An image is left out."""
    data = output.get("data", {})
    if "text/markdown" in data:
        return str(data["text/markdown"])
    if "text/html" in data:
        return "\n\n".join(map(_markdown_of_table, lxml.html.fromstring(data["text/html"]).iter("table")))
    if any(kind.startswith("image/") for kind in data):
        return ""
    return markup.fenced(_plain_text(output).rstrip())


def _markdown_of_table(table: Any) -> str:
    for note in table.iter("small"):
        note.text = f" ({note.text})"
    lines = []
    for row in table.iter("tr"):
        cells = [cell for cell in row for _ in range(int(cell.get("colspan", 1)))]
        texts = [markup.markdown_link(cell.text_content(), "".join(cell.xpath("a[1]/@href"))) for cell in cells]
        lines.append(texts)
    width = max(map(len, lines), default=0)
    lines = [[""] * (width - len(line)) + line for line in lines]  # a label that spans rows is only in the first
    is_figures = ["n" in cell.classes for cell in table.xpath("(.//tr)[last()]/*")]
    caption = markup.to_markdown(table.findtext("caption", ""))
    return f"{caption}\n\n{markup.markdown_table(lines, [False] * (width - len(is_figures)) + is_figures)}".strip()
