"""`perfkit nightly`: for each job, get tonight's run, compare, confirm, update the ledger, and publish."""

from __future__ import annotations

import contextlib
import datetime
import hashlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from perfkit import api
from perfkit.case import keys_in
from perfkit.comparison import earlier_runs, selection
from perfkit.comparison.answer import ALARMS, CANNOT_TELL, worst_of
from perfkit.comparison.changes import is_flagged
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.disk import locked, write_all
from perfkit.errors import PerfkitError
from perfkit.locations import locate
from perfkit.measuring import confirming, executing
from perfkit.measuring.hidden_values import changed
from perfkit.measuring.plan import pairs
from perfkit.measuring.replay import side_of
from perfkit.metrics import OK
from perfkit.nights import site, sources, triage
from perfkit.nights.config import DEFAULT, THRESHOLDS, Config, load_config
from perfkit.nights.finding_page import Evidence
from perfkit.nights.ledger import Event, Issue, Row, replay
from perfkit.nights.ledger_file import editing
from perfkit.nights.night_verdict import night_verdict
from perfkit.nights.sightings import sightings
from perfkit.privacy import without_folders
from perfkit.records import Run, days_between, require_date
from perfkit.reporting import notebooks, publishing
from perfkit.reporting.markup import one_line
from perfkit.reporting.writers import as_json
from perfkit.shipped import NOTEBOOKS
from perfkit.store import Store
from perfkit.trends.recent_runs import RecentRuns
from perfkit.units import count


@dataclass(frozen=True)
class Nightly:
    """What a night came to."""

    index: Path  # the site's first page
    issue: Path | None  # the body of an issue; None unless something is new
    news: list[Issue]  # found or worse tonight
    failures: list[str]  # why a job or a report could not be made
    answer: str = CANNOT_TELL  # the worst of the jobs' answers


def nightly(config: str | os.PathLike[str] = DEFAULT, *, date: str | None = None, quiet: bool = False) -> Nightly:
    """Do the work that the file `config` describes for the night of `date`, and return what it came to.

    Doing it again on the same day changes nothing, unless more results have come.

    >>> night = perfkit.nightly("nightly.toml")
    >>> night.answer, night.news
    """
    setup = load_config(locate(config))
    today = require_date(date, "--date") or datetime.date.today().isoformat()
    with contextlib.chdir(setup.folder), locked(setup.store / ".nightly"):
        jobs = [_Job(setup, job, today, quiet) for job in setup.jobs]
        for job in jobs:  # a damaged ledger or a lost store is refused before hours of measuring, not after
            job.require_history()
        answers = [job.work() for job in jobs]
        with editing(setup.ledger) as events:
            issues, known_tonight = replay(events), replay(event for event in events if event.date <= today)
        evidence = {id: own for job in jobs for id, own in job.evidence.items()}
        news = [issue for issue in known_tonight if issue.is_news(today)]
        body = setup.reports / today / "issue.md"
        if news:
            write_all(body.parent, {body.name: site.night_issue(known_tonight, evidence, today, setup.site_url)})
        else:
            body.unlink(missing_ok=True)
        is_latest = all(event.date <= today for event in events)
        index = site.refresh(setup.reports, issues, today, evidence if is_latest else None)
    failures = [failure for job in jobs for failure in job.failures]
    return Nightly(index, body if news else None, news, failures, worst_of(answers))


class _Job:
    def __init__(self, setup: Config, job: dict[str, Any], today: str, quiet: bool) -> None:
        self.setup, self.job, self.today, self.quiet = setup, job, today, quiet
        self.name, self.grace_days = job["name"], job.get("grace_days", 0)
        self.folder = setup.reports / today / self.name
        self.failures: list[str] = []
        self.remarks: list[str] = []
        self.evidence: dict[str, Evidence] = {}  # by the ID of the finding

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """One thing that fails must not stop the rest of the night."""
        try:
            yield
        except (PerfkitError, OSError) as error:
            self.failures.append(f"{self.name}: {error}".replace(f"{self.setup.folder}{os.sep}", ""))

    @contextlib.contextmanager
    def ledger(self) -> Iterator[list[Event]]:
        """The job's events up to tonight, to be added to. A night before its latest event adds none."""
        with editing(self.setup.ledger) as events:
            ids = {event.id for event in events if event.facts.get("job") == self.name}
            own = [event for event in events if event.id in ids and event.date <= self.today]
            known, is_latest = len(own), all(event.date <= self.today for event in events if event.id in ids)
            yield own
            if is_latest:
                events += own[known:]
            else:
                del own[known:]

    def require_history(self) -> None:
        """A store that was lost would start again from one night, and that would replace the site."""
        with self.ledger() as events:
            known = max((row.since for issue in replay(events) for row in issue.rows), default="")
        store = Store(self.setup.store)
        days = [entry.header.day for entry in store.entries if earlier_runs.same_job(entry, self.name)] if known else []
        if not known or any(days_between(day, known) <= sources.LATE_DAYS + self.grace_days for day in days if day):
            return
        with contextlib.suppress(PerfkitError):  # the job's files may still hold that night
            if "import" in self.job and any("" < run.date <= known for run in sources.importable(self.job, self.today)):
                return
        raise PerfkitError(
            f"{self.setup.ledger} has a finding in {self.name}'s run of {known}, and {store.path} lacks that run and "
            "every later one. Nothing was measured or published. Restore the store, or move the ledger away."
        )

    def work(self) -> str:
        """Do the job, and return its answer."""
        run = result = recent = None
        conditions: dict[str, str] = {}
        stamps: dict[str, str] = {}
        with self.step():
            if "import" in self.job:
                run = sources.imported(self.job, self.today, Store(self.setup.store))
            else:
                run = sources.measured(self.job, self.today, Store(self.setup.store), self.quiet)
            conditions = self.conditions(run)
        with self.step():
            if run and not conditions:
                result, recent = self.judge(run)
        if result and recent:
            stamps = self.publish(result)
        if self.failures:
            conditions["job_failed"] = without_folders(" ".join(self.failures))
        with self.ledger() as events:
            gap = self.gap_before(run) if run and "missing_night" not in conditions else ""
            events += triage.condition_events(replay(events), self.name, self.today, conditions, gap)
        issues = replay(events)

        answer, headline = night_verdict(issues, self.today, result, recent)
        first = "" if result or conditions else "The first run: there is nothing to compare."
        headline = without_folders(" ".join(filter(None, [first, *conditions.values(), headline, gap, *self.remarks])))
        record = {"answer": answer, "headline": headline, "run": run.name if run and result else "", "stamps": stamps}
        write_all(self.folder, {site.NIGHT: json.dumps(record, indent=1) + "\n"})
        if result and recent:
            site.finish_night(self.setup.reports, self.name, self.today, issues, headline, answer)
            for issue in issues:
                if issue.rows and issue.fixed in ("", self.today):  # its page follows its series while it is open
                    with self.step():
                        self.evidence[issue.id] = Evidence(issue, recent, result)
        if not self.quiet:
            print(f"{self.name}: {one_line(headline)}", file=sys.stderr)
        return answer

    def conditions(self, run: Run | None) -> dict[str, str]:
        if run is None or days_between(run.date, self.today) > self.grace_days:
            newest = f"its newest is from {run.date}" if run else "it has none at all"
            text = f"{self.name} has no run for {self.today}; {newest}. Check what makes its results."
            return {"missing_night": text}
        if not ((run.samples["status"] == OK) & (run.samples["metric"] != "probe")).any():
            reasons = run.samples["reason"][run.samples["reason"] != ""]
            cause = f" Cause: {without_folders(reasons.mode()[0])}." if len(reasons) else ""
            return {"empty_run": f"The run {run.name} holds no result.{cause} Fix the job."}
        return {}

    def gap_before(self, run: Run) -> str:
        """A sentence, if nights are missing just before the run."""
        entries = Store(self.setup.store).newest_first(with_bad=True)
        days = (entry.header.date for entry in entries if earlier_runs.same_job(entry, self.name))
        last = next((day for day in days if "" < day < run.date), "")
        if last and (gap := days_between(last, run.date) - 1) > self.grace_days:
            return f"{self.name} has no run for {count(gap, 'night')} between {last} and {run.date}."
        return ""

    def judge(self, run: Run) -> tuple[Comparison | None, RecentRuns]:
        """Compare the run and update the ledger. There is no comparison if nothing came before it."""
        store, baseline = Store(self.setup.store), self.job.get("baseline", "rolling")
        given = GivenThresholds.parse(**{name: self.job[name] for name in THRESHOLDS if name in self.job})
        recent = RecentRuns(run, store, given)
        is_automatic = baseline == "previous" or bool(earlier_runs.ROLLING.fullmatch(baseline))
        if run.baseline or (is_automatic and len(recent.history.headers) == 1):
            # A new machine or setting starts a new series, but its first night is still set against the last.
            if not run.baseline and not selection.previous(run, store):
                return None, recent
            baseline = "previous"
        old, new = api.finder(store.path).pair(*((run, None) if baseline == "previous" else (baseline, run)))
        result = api.compare_in(store, old, new, given, recent=recent)
        if self.confirm(result, store):
            recent = RecentRuns(run, store, given)
            result = api.compare_in(store, old, new, given, recent=recent)
        own_baseline = bool(run.baseline) or not is_automatic
        with self.ledger() as events:
            events += triage.result_events(
                events, self.name, self.today, recent, sightings(recent, result, own_baseline)
            )
        # The baseline may have what is new, as after nights that the job missed. The report must still show it.
        news = [row for issue in replay(events) if issue.is_news(self.today) for row in issue.latest_rows if row.after]
        if news and not own_baseline:
            for other in ("rolling", min(news, key=lambda row: row.after).good_run):
                if not _shows(recent.rows_in(result), news):
                    result = api.compare_in(
                        store, api.finder(store.path).one(other, like=new), new, given, recent=recent
                    )
        return result, recent

    def _env_of(self, run: Run) -> dict[str, str]:
        """The job's variables that `run` had too, since it does not store the hidden ones.

        With one whose hash cannot be checked, as on a new machine, measuring again can confirm a row but not clear it.
        """
        env = {name: str(value) for name, value in pairs(self.job.get("env"), "env").items()}
        stored = side_of(run).env
        return {name: env[name] for name in env if name in stored and name not in changed(stored, env)}

    def confirm(self, result: Comparison, store: Store) -> bool:
        """Measure the flagged rows again, paired, if that is wanted and possible. Says whether it did."""
        rows = result.frame[is_flagged(result.frame) & (result.frame.evidence != "paired")]
        measured = all(side.details.measurement for side in (result.baseline, result.target))
        local = self.job.get("executor", "local") == "local"  # a login node is no place to confirm
        if rows.empty or result.was_confirmed or not (measured and local and self.job.get("confirm", True)):
            return False
        limits = {name: self.job[name] for name in ("budget", "timeout") if name in self.job}
        try:
            plan = confirming.plan_again(
                result, rows, envs=(self._env_of(result.baseline), self._env_of(result.target)), **limits
            )
            name = confirming.default_name(result, store, resume=True)
            executing.measure_locally(plan, store, name, resume=True, quiet=self.quiet)
        except PerfkitError as error:
            self.remarks.append(f"It could not be measured again: {error}".replace(f"{self.setup.folder}{os.sep}", ""))
            return False
        return True

    def publish(self, result: Comparison) -> dict[str, str]:
        """Write the pages that are not up to date. Returns the stamp of each that is."""
        notebook, reports = self.job.get("notebook"), self.setup.reports
        stamp = hashlib.sha256(f"{notebook}{as_json(result)}".encode()).hexdigest()[:16]
        stamps = dict(site.read_json(self.folder / site.NIGHT).get("stamps", {}))
        if stamps.get("report") != stamp or not (self.folder / publishing.PAGE).exists():
            with self.step():
                path = notebooks.find(str(notebook)) if notebook else NOTEBOOKS / "regression.ipynb"
                publishing.publish(result, Store(self.setup.store), self.folder, path, with_issue=False)
                stamps["report"] = stamp
        history = reports / "history" / self.name
        is_latest = not any(night.parts[-3] > self.today for night in reports.glob(f"????-??-??/{self.name}/*.json"))
        if is_latest and not result.target.baseline and (stamps.get("history") != stamp or not history.exists()):
            with self.step():
                parameters = {
                    "target": result.target.name,
                    "store": str(self.setup.store),
                    "ledger": str(self.setup.ledger),
                }
                publishing.write_report(history, NOTEBOOKS / "history.ipynb", parameters, with_issue=False)
                site.finish_history(reports, self.name)
                stamps["history"] = stamp
        return stamps


def _shows(rows: pd.DataFrame, news: list[Row]) -> bool:
    shown = set(keys_in(rows[rows.verdict.isin(ALARMS) | (rows.doubt == "missing")]))
    shown |= {key._replace(metric="") for key in shown}
    return all(row.key in shown for row in news)
