"""`perfkit nightly`: for each job, get tonight's run, compare, confirm, update the ledger, and publish."""

from __future__ import annotations

import contextlib
import datetime
import glob
import hashlib
import json
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from perfkit import api
from perfkit.comparison import earlier_runs, selection
from perfkit.comparison.answer import CANNOT_TELL, WORSE, worst_of
from perfkit.comparison.changes import is_flagged
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.headline import SETTLE
from perfkit.comparison.selection import RunFinder
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.disk import locked, write_all
from perfkit.errors import PerfkitError
from perfkit.formats.reading import read
from perfkit.locations import locate
from perfkit.measuring import confirming, executing, measure
from perfkit.metrics import OK
from perfkit.nights import ledger, site, triage
from perfkit.nights.config import DEFAULT, MEASURING, THRESHOLDS, Config, load_config
from perfkit.nights.finding_page import evidence
from perfkit.nights.incidents import Incident, incident_of
from perfkit.nights.job_answer import job_answer
from perfkit.nights.ledger_file import editing
from perfkit.nights.night_issue import night_issue
from perfkit.nights.triage import Night, Results
from perfkit.privacy import without_folders
from perfkit.records import Run, days_between, require_date
from perfkit.reporting import notebooks, publishing
from perfkit.reporting.markup import one_line
from perfkit.reporting.writers import as_json
from perfkit.shipped import NOTEBOOKS
from perfkit.store import Store
from perfkit.trends import tracking
from perfkit.trends.history import ENOUGH_RUNS, History
from perfkit.trends.recent_runs import REMEMBERED, RecentRuns
from perfkit.units import count

LATE_DAYS = 2  # results that came after their night are still taken in for this long


@dataclass(frozen=True)
class Nightly:
    """What a night came to."""

    index: Path  # the site's first page
    issue: Path | None  # the body of an issue; None unless something is new
    news: list[ledger.Issue]  # found or worse tonight
    failures: list[str]  # why a job or a report could not be made
    answer: str = CANNOT_TELL  # the worst of the jobs' answers


def nightly(config: str | os.PathLike[str] = DEFAULT, *, date: str | None = None, quiet: bool = False) -> Nightly:
    """Do the work that the file `config` describes for the night of `date`, and return what it came to.

    Doing it again on the same day changes nothing.

    >>> night = perfkit.nightly("nightly.toml")
    >>> night.answer, night.news
    """
    setup = load_config(locate(config))
    today = require_date(date, "--date") or datetime.date.today().isoformat()
    with contextlib.chdir(setup.folder), locked(setup.store / ".nightly"):
        jobs = [_Job(setup, job, today, quiet) for job in setup.jobs]
        with editing(setup.ledger) as events:  # a damaged ledger is refused before hours of measuring, not after
            issues = ledger.replay(events)
        for job in jobs:
            job.require_history(issues)
        answers = [job.work() for job in jobs]
        with editing(setup.ledger) as events:
            issues = ledger.replay(events)
        news = [issue for issue in issues if today in (issue.since, issue.worse) and not issue.accepted]
        news = [issue for issue in news if not issue.fixed]
        body = setup.reports / today / "issue.md"
        if news:
            incidents = {id: incident for job in jobs for id, incident in job.incidents.items()}
            write_all(body.parent, {body.name: night_issue(news, issues, incidents, today, setup.site_url)})
        else:
            body.unlink(missing_ok=True)
        index = site.refresh(setup.reports, issues, today)
    failures = [failure for job in jobs for failure in job.failures]
    return Nightly(index, body if news else None, news, failures, worst_of(answers))


class _Job:
    def __init__(self, setup: Config, job: dict[str, Any], today: str, quiet: bool) -> None:
        self.setup, self.today, self.quiet = setup, today, quiet
        self.name, self.store = job["name"], setup.store
        self.job: dict[str, Any] = job | ({"python": _dated(job["python"], today)} if "python" in job else {})
        self.thresholds = {name: job[name] for name in THRESHOLDS if name in job}
        self.failures: list[str] = []
        self.remarks: list[str] = []
        self.incidents: dict[str, Incident] = {}  # by the ID of the finding

    @contextlib.contextmanager
    def step(self) -> Any:
        """One thing that fails must not stop the rest of the night."""
        try:
            yield
        except (PerfkitError, OSError) as error:
            self.failures.append(f"{self.name}: {error}".replace(f"{self.setup.folder}{os.sep}", ""))

    def require_history(self, issues: list[ledger.Issue]) -> None:
        """A store that was lost would start again from one night, and that would replace the site."""
        known = max((day for issue in issues if issue.job == self.name for day in issue.began.values()), default="")
        store, reach = Store(self.store), LATE_DAYS + self.job.get("grace_days", 0)
        days = [entry.header.day for entry in store.entries if earlier_runs.same_job(entry, self.name)]
        if not known or any(days_between(day, known) <= reach for day in days if day):
            return
        with contextlib.suppress(PerfkitError):  # the job's files may still hold that night
            if "import" in self.job and any("" < run.date <= known for run in self.importable()):
                return
        raise PerfkitError(
            f"{self.setup.ledger} has a finding in {self.name}'s run of {known}, and {store.path} lacks that run and "
            "every later one. Nothing was measured or published. Restore the store, or move the ledger away."
        )

    def work(self) -> str:
        """Do the job, and return its answer."""
        run = results = None
        conditions: dict[str, str] = {}
        with self.step():
            run = self.imported() if "import" in self.job else self.measured()
            conditions = self.conditions(run)
        late = run is None or days_between(run.date, self.today) > self.job.get("grace_days", 0)
        with self.step():
            if run and not late and "empty_run" not in conditions:
                results = self.results(run)
        folder = self.setup.reports / self.today / self.name
        stamps = self.publish(results.comparison, results.history, folder) if results else {}
        if self.failures:
            conditions["job_failed"] = " ".join(self.failures)
        conditions = {kind: without_folders(text) for kind, text in conditions.items()}
        with editing(self.setup.ledger) as events:
            events += triage.update(events, Night(self.name, self.today, conditions, results))
            issues = [issue for issue in ledger.replay(events) if issue.job == self.name]
        if results:
            with self.step():
                self.publish_findings(issues, results)
        issues = [issue for issue in issues if issue.open_watches()]
        answer = job_answer(results, issues)
        said = [results.comparison.headline().partition(SETTLE)[0].strip()] if results else []
        if not results and not conditions:
            said = ["The first run: there is nothing to compare."]
        if answer == WORSE and not (results and results.comparison.regressed):
            said.append("The ledger has findings that are still open.")
        headline = without_folders(" ".join([*said, *conditions.values(), *self.remarks]))
        record: dict[str, Any] = {"answer": answer, "headline": headline}
        record |= {"run": run.name if run and not late else "", "stamps": stamps}
        write_all(folder, {site.NIGHT: json.dumps(record, indent=1) + "\n"})
        if not self.quiet:
            print(f"{self.name}: {one_line(record['headline'])}", file=sys.stderr)
        return answer

    def publish(self, result: Comparison, history: History, folder: Path) -> dict[str, str]:
        """Write the pages that are not up to date. Returns the stamp of each that is."""
        notebook, past_folder = self.job.get("notebook"), self.setup.reports / "history" / self.name
        stamp, stamps = _stamp(result, notebook), dict(site.read_night(folder / site.NIGHT).get("stamps", {}))
        if stamps.get("report") != stamp or not (folder / "report.html").exists():
            with self.step():
                path = NOTEBOOKS / f"{publishing.suited_notebook(result)}.ipynb"
                if notebook and result.has_baseline:
                    path = notebooks.find(str(notebook))
                publishing.publish(result, Store(self.store), folder, path, with_issue=False)
                stamps["report"] = stamp
        if len(history.runs) >= ENOUGH_RUNS and (stamps.get("history") != stamp or not past_folder.exists()):
            with self.step():
                tracking.history_report(
                    result.target.name,
                    notebook=NOTEBOOKS / "history.ipynb",
                    out=past_folder,
                    store=self.store,
                    issue=False,
                )
                stamps["history"] = stamp
        return stamps

    def publish_findings(self, issues: list[ledger.Issue], results: Results) -> None:
        """A finding's page follows its series for as long as it is open."""
        for issue in issues:
            is_over = "" < issue.fixed < self.today and (self.setup.reports / site.finding_page(issue)).exists()
            if not is_over and issue.since <= self.today and (incident := incident_of(issue, results)):
                self.incidents[issue.id] = incident
                site.write_finding(self.setup.reports, issue, evidence(issue, incident))

    def measured(self) -> Run:
        store, name = Store(self.store), f"{self.name}-{self.today}"
        if entry := store.find(name):
            return entry.open()
        options = {key: value for key, value in self.job.items() if key in MEASURING}
        tags = {"job": self.name, "night": self.today}
        return measure.run(
            self.job.get("workloads", []),
            name=name,
            store=self.store,
            resume=True,
            quiet=self.quiet,
            details=tags,
            **options,
        )

    def importable(self) -> list[Run]:
        given = self.job["import"]
        tonight, reach = datetime.date.fromisoformat(self.today), LATE_DAYS + self.job.get("grace_days", 0)
        recent = [str(tonight - datetime.timedelta(back)) for back in range(reach, -1, -1)]
        patterns = [given] if isinstance(given, str) else given
        sources = list(dict.fromkeys(str(Path(_dated(str(p), day)).expanduser()) for day in recent for p in patterns))
        sources = [source for source in sources if Path(source).exists() or glob.glob(source, recursive=True)]  # noqa: PTH207
        return read(sources, columns=self.job.get("columns")) if sources else []

    def imported(self) -> Run | None:
        """The job's newest run up to tonight. A file with no date is tonight's, unless it is an earlier one again."""
        store = Store(self.store)
        own = [entry for entry in store.entries if entry.header.details.job == self.name]
        for run in self.importable():
            days = [run.date] if run.date else [*(entry.header.date for entry in own[-1:]), self.today]
            entry = next(filter(None, (store.twin(replace(run, date=day)) for day in days)), None)
            if entry is None and days[-1] <= self.today:
                name, details = store.free_name(f"{self.name}-{days[-1]}"), run.details.adding(job=self.name)
                entry = store.find(store.save(replace(run, name=name, date=days[-1], details=details)).name)
            own += [entry] if entry else []
        own = [entry for entry in own if entry.header.date <= self.today and entry.name not in store.bad]
        return max(own, key=lambda entry: entry.order).open() if own else None

    def conditions(self, run: Run | None) -> dict[str, str]:
        grace = self.job.get("grace_days", 0)
        if run is None or days_between(run.date, self.today) > grace:
            newest = f"its newest is from {run.date}" if run else "it has none at all"
            return {
                "missing_night": f"{self.name} has no run for {self.today}; {newest}. Check what makes its results."
            }
        if not ((run.samples["status"] == OK) & (run.samples["metric"] != "probe")).any():
            reasons = run.samples["reason"][run.samples["reason"] != ""]
            cause = f" Cause: {reasons.mode()[0]}." if len(reasons) else ""
            return {"empty_run": f"The run {run.name} holds no result.{cause} Fix the job."}
        own = [e for e in Store(self.store).newest_first(with_bad=True) if earlier_runs.same_job(e, self.name)]
        days = [entry.header.date for entry in own if entry.header.date < run.date]
        if (last := next(filter(None, days), "")) and (gap := days_between(last, run.date) - 1) > grace:
            return {"missing_night": f"{self.name} has no run for {count(gap, 'night')} between {last} and {run.date}."}
        return {}

    def results(self, run: Run) -> Results | None:
        """None if there is no earlier run to set it against."""
        store, baseline = Store(self.store), self.job.get("baseline", "rolling")
        automatic = baseline == "previous" or bool(earlier_runs.ROLLING.fullmatch(baseline))
        given = GivenThresholds.parse(**self.thresholds)
        recent = RecentRuns(run, store, given)
        if run.baseline or (automatic and len(recent.runs) == 1):
            # A new machine or setting starts a new series, but its first night is still set against the last.
            if not run.baseline and not selection.previous(run, store):
                return None
            baseline = "previous"
        runs = (run, None) if baseline == "previous" else (baseline, run)
        old, new = RunFinder(store, read).pair(*runs)
        result = api.compare_in(store, old, new, given, recent=recent)
        if self.confirm(result, store):
            recent = RecentRuns(run, store, given)
            result = api.compare_in(store, old, new, given, recent=recent)
        whole = recent.history if len(recent.runs) <= REMEMBERED else tracking.history(run.name, store=self.store)
        return Results(result, recent, whole, own_baseline=bool(run.baseline) or not automatic)

    def confirm(self, result: Comparison, store: Store) -> bool:
        """Measure the flagged rows again, paired, if that is wanted and possible. Says whether it did."""
        rows = result.frame[is_flagged(result.frame) & (result.frame.evidence != "paired")]
        measured = all(side.details.measurement for side in (result.baseline, result.target))
        local = self.job.get("executor", "local") == "local"  # a login node is no place to confirm
        if rows.empty or result.was_confirmed or not (measured and local and self.job.get("confirm", True)):
            return False
        limits = {name: self.job[name] for name in ("budget", "timeout") if name in self.job}
        try:
            plan = confirming.plan_again(result, rows, **limits)
            name = confirming.default_name(result, store, resume=True)
            executing.measure_locally(plan, store, name, resume=True, quiet=self.quiet)
        except PerfkitError as error:
            self.remarks.append(f"It could not be measured again: {error}".replace(f"{self.setup.folder}{os.sep}", ""))
            return False
        return True


def _stamp(result: Comparison, notebook: str | None) -> str:
    """Equal for two comparisons whose reports would be the same."""
    return hashlib.sha256(f"{notebook}{as_json(result)}".encode()).hexdigest()[:16]


def _dated(text: str, day: str) -> str:
    for mark, separator in (("{date}", "-"), ("{yyyymmdd}", ""), ("{yyyy_mm_dd}", "_")):
        text = text.replace(mark, day.replace("-", separator))
    return text
