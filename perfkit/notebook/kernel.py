"""What a notebook's start does to its kernel: frames and figures get the reports' dress, and parameters are checked."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar

import matplotlib
import pandas as pd
from IPython import get_ipython
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib_inline.backend_inline import set_matplotlib_formats
from pandas.io.formats.style import Styler

from perfkit.errors import PerfkitError
from perfkit.reporting import drawing, handover, parameters
from perfkit.reporting.pieces import STYLE, dressed
from perfkit.reporting.styling import style, table_template

Result = TypeVar("Result")

# The variables that the notebooks' cells pass on to later cells.
RESULTS = "result rows ratios failures measured history changes operators functions settings".split()  # noqa: SIM905
MOST_BARE_ROWS = 1000  # of a frame that is shown without `perfkit.style`
SORTABLE = 8  # rows; a shorter table needs no search box
_MOST_CELLS = 10**8  # of a Styler; pandas would cut a longer one short
_state = SimpleNamespace(checked=False, sortable=False)  # of this kernel


class Withdrawn:
    """Stands where an earlier result did, so that no cell redraws that as if the new parameters had given it."""

    def __init__(self, cause: str) -> None:
        self._message = f"There is nothing to show, because the parameters were refused: {cause}"

    def _refuse(self, *_: Any) -> NoReturn:
        raise PerfkitError(self._message)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # IPython and variable inspectors look for these
            raise AttributeError(name)
        self._refuse()

    def __repr__(self) -> str:
        return self._message

    __getitem__ = __iter__ = __len__ = _refuse


def starts_notebook(load: Callable[..., Result]) -> Callable[..., Result]:
    """For a function that reads a notebook's parameters. If it fails, the results of earlier ones are withdrawn."""

    @functools.wraps(load)
    def guarded(*arguments: Any, **keywords: Any) -> Result:
        shell = get_ipython()
        if shell is None:
            return load(*arguments, **keywords)
        try:
            _check_injected(shell)
            return load(*arguments, **keywords)
        except (PerfkitError, KeyboardInterrupt) as error:
            for name in shell.user_ns.keys() & RESULTS:
                shell.user_ns[name] = Withdrawn(str(error) or "it was interrupted.")
            raise

    return guarded


def _check_injected(shell: Any) -> None:
    """Only once, and only in batch, where nobody can type: elsewhere a cell like papermill's is the user's own."""
    in_batch = not getattr(shell, "parent_header", {}).get("content", {}).get("allow_stdin", True)
    if in_batch and not _state.checked:
        _state.checked = True
        parameters.refuse_unknown(shell.user_ns.get("In", []))


@functools.cache
def dress() -> None:
    """From here on a DataFrame or a figure of the user's own looks like perfkit's."""
    shell = get_ipython()
    if shell is None:
        return
    pyplot.switch_backend(matplotlib.get_backend())  # the inline backend sets its own formats when it is first used
    matplotlib.rcParams.update(drawing.THEME)
    pd.set_option("styler.render.max_elements", _MOST_CELLS)
    set_matplotlib_formats()
    as_html = shell.display_formatter.formatters["text/html"]
    in_report = handover.received() is not None
    as_html.for_type(Figure, lambda figure: dressed(drawing.figure_html(figure, for_phones_too=in_report)))
    as_html.for_type(pd.DataFrame, _bare_frame)
    as_html.for_type(Styler, table_html)
    shell.display_formatter.ipython_display_formatter.for_type(Axes, lambda _: None)  # its figure is shown anyway


def make_tables_sortable() -> None:
    """For JupyterLab. The cell that calls this holds DataTables in its output, so nothing is fetched."""
    import itables

    itables.init_notebook_mode(all_interactive=False, connected=False)
    _state.sortable = True


def table_html(styler: Any) -> str:
    is_perfkits = "template_html" in vars(styler)
    if _state.sortable and is_perfkits and len(styler.index) >= SORTABLE:
        return _sortable(styler)
    page = styler.to_html()
    return page if page.startswith(STYLE) else dressed(f'<div class="scroll">{page}</div>')


def _bare_frame(frame: pd.DataFrame) -> str:
    styler = style(frame.head(MOST_BARE_ROWS))
    if len(frame) > MOST_BARE_ROWS:
        styler.set_caption(f"The first {MOST_BARE_ROWS:,} of {len(frame):,} rows; perfkit.style(frame) shows them all.")
    return table_html(styler)


def _sortable(styler: Any) -> str:
    import itables

    bare = copy.copy(styler)
    bare.template_html = Styler.template_html
    # itables gives the id to a table of its own. Its copy for viewers without scripts must not have the same one.
    bare.template_html_table = table_template(styler.env, with_id=False)
    classes = "wide" if "wide" in (styler.table_attributes or "") else "plain"
    looks = {"classes": classes, "style": "width:100%;caption-side:top", "pageLength": 25, "autoWidth": False}
    table = itables.to_html_datatable(bare, allow_html=True, connected=False, showIndex=True, **looks)
    return dressed(f'<div class="scroll">{table}</div>')
