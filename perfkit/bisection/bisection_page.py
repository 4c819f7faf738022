"""The pieces of a notebook that show a bisection."""

from __future__ import annotations

from perfkit.bisection.audit import audit_table
from perfkit.bisection.search_plot import search_plots
from perfkit.bisection.search_report import steps_table
from perfkit.reporting.page import Page
from perfkit.reporting.pieces import Html, piece


class BisectionPage(Page):
    def bisection(self) -> Html | None:
        """The audit of a published bisection."""
        return piece(audit_table(self.comparison))

    def trail(self) -> Html | None:
        """The steps of perfkit's own bisection."""
        search = self.comparison.target.details.search
        if not (search and self.comparison.searched):
            return None
        return piece(search_plots(search, self.comparison), steps_table(search, self.comparison))
