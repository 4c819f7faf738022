"""The cells of a notebook that show neither a table nor a plot."""

from __future__ import annotations

from IPython.display import HTML

from perfkit.comparison.comparing import Comparison
from perfkit.comparison.side_by_side import SideBySide
from perfkit.diagnosis import investigation
from perfkit.reporting import circumstances, handover, pieces
from perfkit.reporting.markup import to_html
from perfkit.reporting.styling import fixed_html
from perfkit.trends.history import History
from perfkit.units import count


def shown(body: str) -> HTML:
    return HTML(pieces.dressed(body))


def verdict(result: Comparison | SideBySide | History) -> HTML:
    """The answer in a sentence, what qualifies it, and the findings. A report's files follow its first verdict."""
    if isinstance(result, SideBySide):
        body = pieces.verdict_of_runs(result)
    elif isinstance(result, History):
        dates = result.runs["date"]
        about = f"{count(len(dates), 'run')} from {dates.iloc[0]} to {dates.iloc[-1]} · {len(result.series):,} series"
        body = pieces.opening(result.headline(), result.answer, to_html(about), result.notices)
    else:
        body = pieces.verdict(result) + investigation.findings(result)
    handover.tell_shown(result)
    return shown(body)


def builds(result: Comparison) -> HTML:
    """Both builds, the commits between them, the machine, the configuration, and the links that the source gives."""
    table = fixed_html(circumstances.builds(result.baseline, result.target), "builds")
    links = circumstances.links(result.baseline, result.target) + circumstances.narrower_range(result)
    return shown(table + pieces.facts(links + circumstances.conditions(result)))


def commands(result: Comparison | SideBySide) -> HTML:
    """For each row that got worse, the commands that compare both builds, explain it and bisect it."""
    return shown(pieces.commands(result))


def logs(result: Comparison) -> HTML:
    """The end of each failure's output."""
    return shown(pieces.logs(result))


def diffs(result: Comparison) -> HTML:
    """The generated code of an explanation, old against new."""
    return shown(investigation.diffs(result))
