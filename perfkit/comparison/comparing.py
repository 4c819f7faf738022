"""`Comparison`: two runs and their judged rows. All else that it offers is made from those when it is asked for."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from perfkit.case import KEY, Key, Namer
from perfkit.comparison import answer, build_names, differences, frames, headline, thresholds
from perfkit.comparison.changes import changes_between
from perfkit.comparison.findings import Finding, findings_of, outage_rows
from perfkit.comparison.narrowing import Only, left_out, rows_among
from perfkit.comparison.phrases import Phrases
from perfkit.comparison.thresholds import GivenThresholds, Thresholds
from perfkit.comparison.verdicts import MOVED, shift_in
from perfkit.records import Notice, Run
from perfkit.results import measured
from perfkit.units import percent, percent_range, show

NOTHING_GIVEN = GivenThresholds()
FEW_TIMES = 6  # a paired comparison of no more shows them when it is displayed


class Supplement:
    """What a feature adds to a comparison, such as a bisection's answers. It overrides what it has."""

    diagnosis: Any = None  # what `Comparison.diagnosis` gives

    def findings(self) -> list[Finding]:
        return []

    def warnings(self) -> list[Notice]:
        return []

    def conclusion(self) -> str:
        """A sentence to stand in place of the headline."""
        return ""

    def culprit(self) -> str:
        """A sentence to follow the headline, on the commit that is to blame."""
        return ""

    def tables(self) -> dict[str, pd.DataFrame]:
        """Title -> a table for the terminal and the issue."""
        return {}

    def code_diff(self) -> tuple[str, list[str]] | None:
        """A name and the lines of a diff, for the issue."""
        return None

    def reproducers(self) -> list[Any]:
        """Scripts that need only torch."""
        return []

    def json_fields(self) -> dict[str, Any]:
        return {}

    def settling_command(self, rows: pd.DataFrame) -> str:
        """The one shell command that would settle these rows, if there is one."""
        return ""

    def commands(self, most: int | None = None) -> dict[str, list[str]]:
        """A row's name -> the lines of a shell script that takes it further, for the worst `most` rows."""
        return {}

    def why_no_commands(self) -> str:
        """A sentence, if the worst row has no commands."""
        return ""


def _no_supplements(result: Comparison) -> Sequence[Supplement]:
    return ()


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """A target against a baseline. Its tables are DataFrames, with times in seconds and sizes in bytes.

    >>> result = perfkit.compare("2023_08_22", "example-inductor")
    >>> result.answer
    'worse'
    >>> result.where(suite="torchbench").ratios()
    """

    baseline: Run
    target: Run
    frame: pd.DataFrame  # `rows`, with every column that the verdicts were made from; docs/architecture.md lists them
    thresholds: Thresholds
    given: GivenThresholds = NOTHING_GIVEN  # those of the thresholds that the user gave
    notices: tuple[Notice, ...] = ()  # the warnings that hold whichever rows there are
    was_confirmed: bool = False  # its flagged rows were measured again, paired
    only: Only = field(default_factory=Only)  # what it was narrowed to
    store: Path | None = None  # the one whose earlier runs and confirmations it used
    ranges: dict[Key, tuple[Run, Run]] = field(default_factory=dict)  # a worse row's last good and first bad run
    supplements_of: Callable[[Comparison], Sequence[Supplement]] = _no_supplements

    # Tables.

    @property
    def rows(self) -> pd.DataFrame:
        """One row for each case, backend and metric, with `old`, `new`, `change`, `low`, `high` and `verdict`."""
        return frames.public_rows(self.frame)

    @property
    def findings(self) -> pd.DataFrame:
        """One row for each cause, the most urgent first: its `kind`, its `text`, and how many `rows` it explains."""
        return self._grouped[0]

    @property
    def finding_of_rows(self) -> pd.Series:
        """For each row of `frame`, the place of its finding in `findings`."""
        return self._grouped[1]

    def where(self, cases: pd.DataFrame | None = None, /, **dimensions: Any) -> Comparison:
        """The comparison narrowed to some cases, as in `where(suite="torchbench", model="hf_*")`.

        A value is a glob or a list of them. `cases` is a frame such as `ratios()`, of which some rows were dropped.
        Rows keep their verdicts; the findings and the answer are of what is left.
        """
        if cases is not None:
            kept = self.frame[rows_among(self.frame, cases)]
            if len(kept) < len(self.frame):
                notices = (left_out(self.frame.drop(kept.index), self.phrases), *self.notices)
                return replace(self, frame=kept, notices=notices).where(**dimensions)
        only = Only.parse(dimensions)
        if not only:
            return self
        kept = self.frame[only.keeps(self.frame)]
        return replace(self, frame=kept, only=only.after(self.only, kept))

    def wide(self) -> pd.DataFrame:
        """One row for each case and compiled backend, with the verdict of its latency.

        `eager_`, `compiled_`, `speedup_`, `compile_` and `batch_size_` each end in `old` and `new`. `speedup_`,
        `eager_` and `compile_verdict` are the verdicts of the other figures.
        """
        return frames.wide(self.frame, frames.leads_of(self.frame)).reset_index(drop=True)

    def ratios(self) -> pd.DataFrame:
        """`wide()`, with `speedup_ratio` (new / old), and `eager_`, `inductor_` and `compile_ratio` (old / new).

        A case that failed, or whose batch size changed, has no ratios.
        """
        return frames.ratios(self.frame, frames.leads_of(self.frame)).reset_index(drop=True)

    def changes(self, *verdicts: str) -> pd.DataFrame:
        """The rows that are news, largest first: by default regressions and improvements, else those of `verdicts`."""
        return frames.details(frames.moved(self.frame, *(verdicts or MOVED)))

    def measured_again(self) -> pd.DataFrame:
        """The rows that `confirm` has measured again, paired."""
        rows = self.frame[self.frame[list(frames.CONFIRMATIONS)].any(axis="columns")]
        return frames.details(frames.largest_first(rows))

    def failures(self) -> pd.DataFrame:
        """One row for each case and backend that fails, was fixed, or is in only one of the runs."""
        if self.has_baseline:
            return frames.failures(frames.failing(self.frame))
        return frames.failures(frames.failing(self.frame[self.frame.new_failed])).assign(verdict="", baseline=None)

    def summary(self) -> pd.DataFrame:
        """Pass rate and geomean speedup for each suite, configuration and compiled backend."""
        return frames.summary(self.frame, self.name)

    def software(self) -> pd.DataFrame:
        """What each side was measured with."""
        frame = differences.software(self.baseline, self.target)
        return frame if self.has_baseline else frame[["item", "target"]]

    def samples(self) -> pd.DataFrame:
        """Each timed block of both runs, in `seconds`, and as a `ratio` to the baseline's value."""
        return frames.samples(self.frame, self.baseline.samples, self.target.samples)

    def measured(self) -> pd.DataFrame:
        """The target on its own: for each case and backend, its latency, speedup, compile time and memory."""
        rows = self.frame[self.frame.new_status.notna()]
        return measured(
            rows[KEY].assign(**{name: rows[f"new_{name}"] for name in ("value", "worked", "status", "reason")})
        )

    # The answer.

    @cached_property
    def answer(self) -> str:
        """`worse`, `not_worse` or `cannot_tell`. The headline, its colour and `--gate` follow it."""
        return answer.answer(self.frame, self.notices, self.outage)

    @property
    def regressed(self) -> bool:
        """What `--fail-on-regression` tests."""
        return self.answer == answer.WORSE

    @property
    def outage(self) -> bool:
        """Whether most of the run stopped working at once, so that its rows all say the same."""
        return bool(self._in_outage.any())

    @property
    def shift(self) -> float | None:
        """The change in time that nearly all rows share, if there is one."""
        return shift_in(self.frame) or None

    @cached_property
    def warnings(self) -> list[Notice]:
        """What a reader should know before trusting the verdicts. Each has a `code` and a `text`."""
        narrowed = [self.only.notice(self.frame)] if self.only else []
        brought = [notice for supplement in self.supplements for notice in supplement.warnings()]
        return [*narrowed, *self.notices, *differences.of_rows(self.frame, self.name), *brought]

    def headline(self) -> str:
        """The answer in words."""
        return self._headline

    def commands(self, most: int | None = None) -> dict[str, list[str]]:
        """For each row that got worse, the worst first, the lines of a script that compares its two builds again."""
        return {name: lines for one in self.supplements for name, lines in one.commands(most).items()}

    @cached_property
    def reproducers(self) -> list[Any]:
        """The scripts that `shrink` found, or one for each statement that got slower. Each has a `source`."""
        return next(filter(None, (one.reproducers() for one in self.supplements)), [])

    # For the writers.

    @property
    def has_baseline(self) -> bool:
        """False for the page of one run, whose every row is `added`."""
        return bool(self.baseline.name) or not self.baseline.samples.empty

    @property
    def partial(self) -> bool:
        """A published report lists only what its rule flagged, so it says nothing of rates or averages."""
        return self.target.origin == "published"

    @property
    def searched(self) -> bool:
        """Whether the target holds a bisection of its own, between these two sides or around them."""
        return self.target.details.search is not None and self.target.baseline is self.baseline

    @property
    def baseline_title(self) -> str:
        return build_names.baseline_title(self.baseline, self.target)

    @property
    def target_title(self) -> str:
        return build_names.target_title(self.baseline, self.target)

    @cached_property
    def name(self) -> Namer:
        return Namer(self.frame)

    @cached_property
    def phrases(self) -> Phrases:
        return Phrases(self.frame, self.name)

    @cached_property
    def supplements(self) -> Sequence[Supplement]:
        return self.supplements_of(self)

    @property
    def conclusion(self) -> str:
        """What a bisection or an explanation came to. Empty for any other comparison."""
        return next(filter(None, (one.conclusion() for one in self.supplements)), "")

    @property
    def diagnosis(self) -> Any:
        """A `Diagnosis`, for a run that `explain` made."""
        return next((one.diagnosis for one in self.supplements if one.diagnosis), None)

    @cached_property
    def _in_outage(self) -> pd.Series:
        return outage_rows(self.frame, self.target)

    @cached_property
    def _grouped(self) -> tuple[pd.DataFrame, pd.Series]:
        brought = [finding for supplement in self.supplements for finding in supplement.findings()]
        return findings_of(self.frame, self._in_outage, self.phrases, brought)

    @cached_property
    def _headline(self) -> str:
        sentences = [self.conclusion or self._answer_in_words(), *(one.culprit() for one in self.supplements)]
        if self.target.details.same_sides and self.target.baseline is self.baseline and not self.conclusion:
            sentences.insert(0, headline.SAME_SIDES)
        return " ".join(filter(None, sentences))

    def _answer_in_words(self) -> str:
        rows, baseline = self.frame, self.baseline_title
        if not self.has_baseline:
            return headline.one_run(rows, self.target.name)
        if self.outage:
            return headline.outage(baseline)
        if self.answer == answer.WORSE:
            return headline.worse(rows, baseline, self.name)
        if self.answer == answer.NOT_WORSE:
            return headline.not_worse(rows, baseline, self.name)
        return headline.cannot_tell(rows, baseline, answer.lack_of_results(rows, self.notices), self._settling_command)

    def _settling_command(self, rows: pd.DataFrame) -> str:
        return next(filter(None, (one.settling_command(rows) for one in self.supplements)), "")

    def _story(self) -> list[str]:
        return [*(notice.text for notice in self.warnings), *self.findings.text]

    def __repr__(self) -> str:
        return "\n".join([self.headline(), *(f"- {text}" for text in self._story())])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{html.escape(text)}</li>" for text in self._story())
        page = f"<p><b>{html.escape(self.headline())}</b></p><ul>{items}</ul>"
        timed = frames.timed(self.frame)
        if self.target.origin != "paired" or not 0 < len(timed) <= FEW_TIMES:
            return page
        lines = [
            [self.name(row, row.backend), show(row.old, row.unit), show(row.new, row.unit), percent(row.change)]
            + [percent_range(row.low, row.high), row.verdict]
            for row in timed.itertuples()
        ]
        headings = ["Case", "Old", "New", "Change", "95% interval", "Verdict"]
        return page + pd.DataFrame(lines, columns=headings).to_html(index=False)


def compare_runs(
    baseline: Run,
    target: Run,
    given: GivenThresholds = NOTHING_GIVEN,
    *,
    past: pd.DataFrame | None = None,
    confirmation: Run | None = None,
) -> Comparison:
    """Two runs, with no regard to a store. `past` and `confirmation` are as for `changes_between`."""
    if target.baseline is baseline and target.origin == "paired":
        measurement = target.details.measurement
        limits = given.filled(thresholds.paired_defaults(measurement.threshold if measurement else None))
    else:
        limits = given.filled(thresholds.unpaired_defaults(target.kind, target.origin))
    notices = differences.of_runs(baseline, target)
    if confirmation:  # what its workers warned of holds for the rows that it replaces
        notices += [notice for notice in confirmation.notices if notice not in notices]
    frame = changes_between(baseline, target, limits, given, past, confirmation)
    return Comparison(baseline, target, frame, limits, given, tuple(notices), was_confirmed=confirmation is not None)
