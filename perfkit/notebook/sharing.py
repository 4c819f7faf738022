"""Write files from a notebook, and link to them. They go beside the batch report of the same run, never over it."""

from __future__ import annotations

import datetime
import os
from pathlib import Path
from typing import Any

from IPython.display import HTML

from perfkit import reports
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.side_by_side import SideBySide
from perfkit.diagnosis.investigation import trace_links
from perfkit.disk import write_all
from perfkit.notebook.sections import shown
from perfkit.reporting import handover, pieces, publishing
from perfkit.trends import tracking
from perfkit.trends.history import History


def share(result: Comparison | SideBySide | History, *, out: publishing.Folder = None) -> HTML | None:
    """Write the report of `result`, and link to its page and its issue text.

    In JupyterLab the page is this notebook as it was last saved, with your own cells but for those tagged `lab-only`.
    """
    if handover.received():
        return None  # this is the run that makes a report
    result.headline()  # which a withdrawn result refuses
    own = _this_notebook()
    folder = publishing.report_folder(out, _shared_name(result))
    if isinstance(result, History):
        page = tracking.publish_history(result, folder, own)
    else:
        page = reports.report(result, notebook=own, out=folder).path
    source = "The page is made from perfkit's own notebook."
    if own:
        saved = datetime.datetime.fromtimestamp(own.stat().st_mtime)
        source = (
            f"The page is {own.name} as saved at {saved:%H:%M on %Y-%m-%d}. After an edit, save and run this again."
        )
    return shown(f"<p>{publishing.links_to(page)}</p>{pieces.quiet(source)}")


def traces(result: Comparison) -> HTML:
    """Links to the traces and the script. A report has the files beside its page; in JupyterLab this writes them."""
    files = publishing.trace_files(result)
    if handover.received() or not files:
        return shown(trace_links(result, Path()))
    folder = publishing.report_folder(None, _shared_name(result))
    write_all(folder, files)
    return shown(trace_links(result, folder))


def _shared_name(result: Any) -> str:
    return f"{'history' if isinstance(result, History) else publishing.name_of(result)}-shared"


def _this_notebook() -> Path | None:
    """The file that JupyterLab started this kernel for, if a report can run it."""
    from perfkit.reporting import notebooks  # slow to import, and the kernel of a report never needs it

    path = Path(os.environ.get("JPY_SESSION_NAME", ""))
    return path if path.is_file() and notebooks.has_parameters(path) else None
