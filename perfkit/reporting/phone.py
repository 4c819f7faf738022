"""A figure laid out again for a phone, where the wide one would have labels too small to read."""

from __future__ import annotations

import copy
import textwrap
from typing import Any

import seaborn as sns
from matplotlib import collections, pyplot

WIDTH = 4.1  # inches
FONT_SIZE = 8.5
LINE = 0.15  # inches for a line of text
TICK_CHARACTERS, TITLE_CHARACTERS, CAPTION_CHARACTERS = 22, 38, 54  # in one line


def narrow_copy(figure: Any) -> Any:
    """None for a figure that is narrow already, or that cannot be: a heatmap or an image needs its width."""
    panels = figure.axes
    has_grid = any(ax.images or any(isinstance(one, collections.QuadMesh) for one in ax.collections) for ax in panels)
    places = {ax.get_subplotspec() for ax in panels}
    if figure.get_figwidth() < 1.25 * WIDTH or has_grid or None in places or len(places) < len(panels):
        return None
    narrow = copy.deepcopy(figure)
    pyplot.close(narrow)  # a copy joins pyplot's figures, and would be shown again
    heights = [_fit(ax, figure.get_figheight() / ax.get_gridspec().nrows) for ax in narrow.axes]
    column = narrow.add_gridspec(len(heights), 1, height_ratios=heights)
    for place, ax in enumerate(narrow.axes):
        ax.set_subplotspec(column[place])
    narrow.set_size_inches(WIDTH, sum(heights))
    narrow.set_layout_engine("constrained")
    return narrow


def _fit(ax: Any, height: float) -> float:
    """Wrap the panel's texts, and return the height that it then needs."""
    names = [label.get_text() for label in ax.get_yticklabels()]
    if any(len(name) > TICK_CHARACTERS for name in names):
        wrapped = [textwrap.fill(name, TICK_CHARACTERS) for name in names]
        ax.set_yticks(ax.get_yticks(), wrapped)
        lines = max(name.count("\n") + 1 for name in wrapped)
        height = max(height, 1.5 + len(names) * (lines + 0.4) * LINE)
    ax.tick_params(labelsize=FONT_SIZE)
    ax.tick_params("x", labelrotation=45)
    caption = [part for line in ax.get_xlabel().split("\n") for part in textwrap.wrap(line, CAPTION_CHARACTERS)]
    ax.set_xlabel("\n".join(caption), loc="right", fontsize=FONT_SIZE)
    title = textwrap.wrap(ax.get_title("left"), TITLE_CHARACTERS)
    ax.set_title("\n".join(title), loc="left", fontsize=FONT_SIZE + 0.5)
    for text in ax.texts:
        text.set_text(text.get_text().partition(" (")[0])
    if ax.get_legend():
        sns.move_legend(ax, "lower right", bbox_to_anchor=(1, 1), ncols=2, fontsize=FONT_SIZE, title=None)
    return height + LINE * (len(caption) + len(title))
