"""The evidence on a finding's own page. Its state and its links are the site's, which keeps them up to date."""

from __future__ import annotations

from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from perfkit.case import Key, keys_in
from perfkit.nights.failures import KINDS
from perfkit.nights.incidents import Incident
from perfkit.nights.ledger import Issue
from perfkit.reporting import drawing, pieces, tables
from perfkit.reporting.drawing import GREY, ORANGE
from perfkit.reporting.page import without_dress
from perfkit.reporting.styling import style
from perfkit.trends.history import FAILED, History
from perfkit.trends.history_plots import date_axis
from perfkit.units import show

MOST_PLOTS = 4
PLOT_SIZE = (8.0, 2.4)  # inches
NIGHTS_BEFORE = 45  # that a plot shows of the time before a finding


def evidence(issue: Issue, incident: Incident) -> str:
    result = incident.comparison
    if issue.kind in KINDS:
        shown = tables.failure_tables(result)
    else:
        shown = tables.moved_tables("", result, incident.rows)
    sections = {
        "Rows, before and after": "".join(
            fixed_html(_with_recoveries(table.frame, issue), f"rows{at}") for at, table in enumerate(shown)
        ),
        "Night by night": _plots(incident),
        "Builds and commit range": pieces.builds(result, incident.headings).html,
        "How to reproduce": pieces.commands(result).html,
    }
    return "".join(f'<h2>{title}</h2><div class="perfkit">{body}</div>' for title, body in sections.items() if body)


def fixed_html(frame: pd.DataFrame, name: str) -> str:
    """For a page that has the style already. A table's ID is otherwise random, and the same page would differ."""
    return without_dress(style(frame).to_html(table_uuid=name))


def _with_recoveries(table: pd.DataFrame, issue: Issue) -> pd.DataFrame:
    if issue.kind in KINDS:
        return table
    rows = table if "metric" in table else table.assign(metric="latency")
    recovered = [issue.recovered.get(key, "") for key in keys_in(rows)]
    if any(recovered):
        table["Recovered on"] = recovered
    return table


def _plots(incident: Incident) -> str:
    history = incident.history
    places: dict[Key, list[int]] = {}  # a new batch size or machine starts a new series of the same key
    for place, key in enumerate(history.keys):
        places.setdefault(key, []).append(place)
    rows = incident.rows
    plotted = rows.assign(metric=rows.metric.where(rows.verdict == "regression", "latency"))
    keys = [key for key in dict.fromkeys(keys_in(plotted)) if key in places]
    with matplotlib.rc_context(drawing.THEME):
        plots = (_plot(history, places[key], key, incident) for key in keys[:MOST_PLOTS])
        figures = [drawing.figure_html(plot) for plot in plots]
    if len(keys) > MOST_PLOTS:
        figures.append(f'<p class="quiet">These are the first {MOST_PLOTS} of {len(keys)} series.</p>')
    return "".join(figures)


def _plot(history: History, series: list[int], key: Key, incident: Incident) -> Any:
    """Each night's value, a cross for a night on which it failed, and a band for the commit range."""
    result = incident.comparison
    days = pd.to_datetime(history.runs["date"], errors="coerce")
    good, bad = (pd.to_datetime(run.day, errors="coerce") for run in (result.baseline, result.target))
    shown = (days.notna() & ~(days < good - pd.Timedelta(days=NIGHTS_BEFORE))).to_numpy()
    failed = shown & (history.states[series] == FAILED).any(axis=0)

    figure = Figure(figsize=PLOT_SIZE, layout="constrained")
    ax = figure.subplots()
    if not shown.any():
        return figure
    ax.plot(days[shown], history.values[series][:, shown].T, ".-", color=GREY, linewidth=0.8)
    ax.plot(days[failed], np.full(failed.sum(), 0.06), "x", color=ORANGE, transform=ax.get_xaxis_transform())
    notes = ["A cross is a failure."] if failed.any() else []
    if good < bad:
        ax.axvspan(good, bad, color=ORANGE, alpha=0.2, linewidth=0)
        notes.insert(0, "The change happened in the shaded period.")
    unit = history.series["unit"][series[0]]
    ax.yaxis.set_major_formatter(lambda value, _: show(value, unit))
    date_axis(ax, days[shown])
    ax.set_title(drawing.labels([history.title(series[0], key.metric)])[0], loc="left")
    ax.set_xlabel(" ".join(notes), loc="left")
    return figure
