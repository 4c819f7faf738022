"""The nightly job and its ledger, on synthetic results in a real workspace."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml
from conftest import HEADER, ROOT, cli
from evaluation.library import git
from evaluation.nights import simulate
from evaluation.synthetic import day

import perfkit
from perfkit.nights import finding_page
from perfkit.reporting import publishing

MODELS = [f"model_{letter}" for letter in "abcdefgh"]


@pytest.fixture
def nights(tmp_path, monkeypatch, write):
    """Call it with each model's factor or status to do the next night."""
    monkeypatch.chdir(tmp_path)
    write(
        "nightly.toml", 'site_url = "https://example.org/perf/"\n[[job]]\nname = "cpu"\nimport = "results/{date}.csv"\n'
    )
    rng, number = np.random.default_rng(0), iter(range(1000))

    def go(written=True, only_write=False, eager=1, **factors):
        date = day(next(number))
        lines = []
        for model in MODELS:
            factor, (plain, compiled) = factors.get(model, 1), rng.normal(1, 0.003, 2)
            if factor == "crash":
                lines.append(f"cpu,{model},8,0.0\n")
            elif factor != "gone":
                lines.append(f"cpu,{model},8,{2 * eager * plain / compiled / factor},{10 * compiled * factor},30,1\n")
        if written:
            write(f"results/{date}.csv", HEADER + "".join(lines))
        return date if only_write else perfkit.nightly(date=date, quiet=True)

    return go


@pytest.fixture
def without_notebooks(monkeypatch):
    """For tests of many nights. Others below run the real notebooks."""
    monkeypatch.setattr(publishing, "write_report", lambda *arguments, **options: {})
    monkeypatch.setattr(finding_page, "MOST_PLOTS", 0)


def states():
    return [(row.kind, row.state) for row in perfkit.ledger().itertuples()]


def test_a_regression_is_told_once_then_ongoing_then_fixed(nights, without_notebooks):
    assert not any(nights().issue for _ in range(10))
    first = nights(model_a=1.3)
    (issue,) = first.news
    assert issue.id in first.issue.read_text() and "model_a" in issue.text
    assert not any(nights(model_a=1.3).issue for _ in range(9))
    assert states() == [("regression", "ongoing")] and perfkit.ledger()["since"][0] == day(10)
    assert nights().issue is None and states() == [("regression", "fixed")]
    assert not any(nights().issue for _ in range(5))
    assert nights(model_a=1.3).news[0].id != issue.id


def test_an_accepted_finding_returns_if_it_gets_worse(nights, without_notebooks):
    [nights() for _ in range(9)]
    (issue,) = nights(model_b=1.2).news
    assert cli("accept", issue.id[:5], "--why", "new @default", "--link", "https://example.org/1").returncode == 0
    assert not any(nights(model_b=1.2).issue for _ in range(5)) and states() == [("regression", "accepted")]
    worse = nights(model_b=1.5)
    assert [item.id for item in worse.news] == [issue.id] and "It was accepted: new @&#8288;" in worse.issue.read_text()
    assert nights(model_b=1.5).issue is None and states() == [("regression", "ongoing")]
    assert "has no findings whose ID" in cli("accept", "zzz", "--why", "x").stderr


def test_failures_outages_missing_nights_and_empty_runs_are_each_one_finding(nights, without_notebooks):
    [nights() for _ in range(4)]
    outage = dict.fromkeys(MODELS, "crash") | {"model_h": 1}
    for kind, factors in [
        ("broke", {"model_c": "crash"}),
        ("removed", {"model_d": "gone"}),
        ("outage", outage),
        ("empty_run", dict.fromkeys(MODELS, "gone")),
        ("missing_night", {"written": False}),
    ]:
        assert [issue.kind for issue in nights(**factors).news] == [kind]
        assert [nights(**factors).issue, nights().issue, nights().issue, nights().issue] == [None] * 4
        assert states()[0] == (kind, "fixed")


def test_a_finding_across_two_batch_sizes_says_so_and_measures_at_one(nights, without_notebooks, tmp_path):
    [nights() for _ in range(3)]
    date = nights(only_write=True, model_a=4)
    path = tmp_path / "results" / f"{date}.csv"
    path.write_text(path.read_text().replace("model_a,8", "model_a,16"))
    body = perfkit.nightly(date=date, quiet=True).issue.read_text()
    assert "The batch size went from 8 to 16" in body and "at one batch size, 16" in body


def test_a_night_on_which_the_job_never_ran_is_told_on_the_next(nights, without_notebooks):
    nights(), nights(), nights(written=False, only_write=True)
    (issue,) = nights().news
    assert issue.kind == "missing_night" and "1 night between" in issue.text


@pytest.mark.slow
def test_drift_is_told_once(nights, without_notebooks):
    news = [issue for number in range(32) for issue in nights(model_e=1 + 0.004 * max(0, number - 5)).news]
    assert {issue.kind for issue in news} == {"drift"} and len({issue.id for issue in news}) == 1


def test_a_common_shift_is_told_once_and_hides_no_later_regression(nights, without_notebooks):
    [nights() for _ in range(9)]
    slower = dict.fromkeys(MODELS, 1.15)
    news = [issue for _ in range(6) for issue in nights(eager=1.15, **slower).news]
    assert [issue.kind for issue in news] == ["common_shift"]
    assert ["model_f" in issue.text for issue in nights(eager=1.15, **slower | {"model_f": 1.6}).news] == [True]


def test_two_branches_of_the_ledger_merge(nights, without_notebooks, tmp_path):
    [nights() for _ in range(3)]
    ids = [nights(**dict.fromkeys(MODELS[:count], 1.5)).news[0].id for count in (1, 2)]
    git(tmp_path, "init", "--quiet", "--initial-branch=main")
    git(tmp_path, "add", "ledger.txt")
    git(tmp_path, "commit", "--quiet", "--message", "Start")
    for id in ids:
        git(tmp_path, "checkout", "--quiet", "-b", id, "main")
        perfkit.accept(id, "intended")
        git(tmp_path, "commit", "--quiet", "--all", "--message", "Accept")
    git(tmp_path, "merge", "--quiet", "--no-edit", ids[0])
    assert states() == [("regression", "accepted")] * 2
    lines = (tmp_path / "ledger.txt").read_text().splitlines()
    (tmp_path / "ledger.txt").write_text("\r\n".join(["<<<<<<< HEAD", *lines[::-1], "=======", lines[1], ">>>>>>> x"]))
    assert states() == [("regression", "accepted")] * 2
    (tmp_path / "ledger.txt").write_text("\n".join([*lines, lines[1][:40]]))
    assert f"line {len(lines) + 1}" in cli("nightly").stderr


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_the_site_is_written_once_and_a_failed_report_stops_nothing(nights, tmp_path, write):
    write(
        "nightly.toml",
        'import = "results/*.csv"\n[[job]]\nname = "odd"\nnotebook = "absent.ipynb"\n[[job]]\nname = "cpu"\n',
    )
    date = [nights(only_write=True, model_a=1 + (number == 9)) for number in range(10)][-1]
    done = cli("nightly", "--date", date)
    assert done.returncode == 2 and "odd: There is no notebook" in done.stderr
    index, issue = done.stdout.split()
    links = re.findall(r'<a href="([^"]+)"', (tmp_path / index).read_text())
    assert {f"{date}/cpu/report.html", "history/cpu/report.html"} <= set(links)
    assert all((tmp_path / "reports" / link).is_file() for link in links)
    assert list(tmp_path.rglob("issue.md")) == [tmp_path / issue]
    assert sorted(kind for kind, _ in states()) == ["job_failed", "regression", "regression"]
    before = snapshot(tmp_path)
    assert cli("nightly", "--date", date).stdout == done.stdout and snapshot(tmp_path) == before


@pytest.mark.measures
@pytest.mark.slow
def test_a_measuring_job_confirms_what_it_flags(tmp_path, write, without_notebooks):
    """Each night's build is an interpreter with one variable of its own."""
    write(
        "load.py",
        "import os, torch\ndef work():\n    return torch.nn.Tanh(), (torch.randn(1, int(os.environ['SIZE'])),)\n",
    )
    for number, size in enumerate((50_000, 1_000_000)):  # a step that stands out beside the other tests
        python = write(f"builds/{day(number)}/bin/python", f'#!/bin/sh\nSIZE={size} exec {sys.executable} "$@"\n')
        python.chmod(0o755)
    config = write(
        "nightly.toml",
        'workloads = "load.py:work"\npython = "builds/{date}"\nbackends = "eager"\nthreads = "single"\nprocesses = 2\nthreshold = "30%"\nbudget = 300\n',
    )
    assert perfkit.nightly(config, date=day(0), quiet=True).issue is None
    assert "Confirmed by a paired run" in perfkit.nightly(config, date=day(1), quiet=True).issue.read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('workload = "micro"', "Did you mean workloads"),
        ('workloads = "micro"\nimport = "x"', "not both"),
        ('import = "x"\ngrace_days = "two"', "grace_days cannot be"),
        ('[[job]]\nname = "../x"\nimport = "x"', "cannot be called"),
        ("[job]", "double brackets"),
        ("name =", "cannot be read as TOML"),
    ],
)
def test_a_wrong_config_is_refused(write, text, message):
    with pytest.raises(perfkit.PerfkitError, match=message):
        perfkit.nightly(write("nightly.toml", text))


WORKFLOW = ROOT / "perfkit" / "workspace" / "workflow.yml"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on the PATH")
def test_the_workflow_passes_actionlint():
    assert subprocess.run(["actionlint", WORKFLOW]).returncode == 0


def test_the_workflow_files_an_issue_once_and_then_comments(tmp_path, write):
    """Its own script, with a `gh` that keeps one issue in a file."""
    script = next(
        s["run"] for s in yaml.safe_load(WORKFLOW.read_text())["jobs"]["nightly"]["steps"] if "gh " in s.get("run", "")
    )
    write(
        "bin/gh",
        "#!/bin/bash\ncase $2 in list) [ ! -f thread ] || echo 7;; view) cat thread;;\n"
        'create|comment) [ "$1" = label ] || { echo $2 >> calls; cat "${@: -1}" >> thread; };; esac\n',
    ).chmod(0o755)
    for date in (day(0), day(2)):
        write(f"reports/{date}/issue.md", f"## 1 new performance finding on {date}\n")
    for date in (day(0), day(0), day(1), day(2), day(2)):
        env = os.environ | {"NIGHT": date, "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
        subprocess.run(["bash", "-e", "-c", script], cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "calls").read_text().split() == ["create", "comment"]


def texts():
    return list(perfkit.ledger()["text"])


def test_a_regression_that_returns_a_night_after_its_fix_is_told_again(nights, without_notebooks):
    [nights() for _ in range(3)]
    [nights(model_a=1.5) for _ in range(5)]
    assert nights().answer == "not_worse" and states() == [("regression", "fixed")]
    again = nights(model_a=1.5)
    assert f"after {day(8)}, and by {day(9)}" in again.news[0].text and again.answer == "worse"


@pytest.mark.parametrize(
    ("factors", "waits", "kind"),
    [
        ({"model_a": 1.12}, True, "regression"),
        ({"model_a": 1.3}, False, "regression"),
        ({"model_a": 150}, True, "regression"),
        (dict.fromkeys([*MODELS, "eager"], 1.2), True, "common_shift"),
        (dict.fromkeys([*MODELS, "eager"], 2), False, "common_shift"),
    ],
)
def test_what_is_small_or_in_doubt_waits_for_one_night(nights, without_notebooks, factors, waits, kind):
    nights(), nights()
    first, second, third = (nights(**factors) for _ in range(3))
    assert [len(night.news) for night in (first, second, third)] == ([0, 1, 0] if waits else [1, 0, 0])
    assert first.answer == ("cannot_tell" if waits else "worse") and states() == [(kind, "ongoing")]


def test_a_crash_that_begins_on_missed_nights_is_told(nights, without_notebooks):
    nights(), nights()
    [nights(only_write=True, model_a="crash") for _ in range(2)]
    assert [issue.kind for issue in nights(model_a="crash").news] == ["broke"]


def test_a_model_whose_removal_was_accepted_is_told_when_it_is_back_and_fails(nights, without_notebooks):
    nights(), nights()
    perfkit.accept(nights(model_a="gone").news[0].id, "dropped on purpose")
    assert [issue.kind for issue in nights(model_a="crash").news] == ["broke"]


def test_a_crash_on_alternate_nights_is_one_finding(nights, without_notebooks):
    nights(), nights()
    news = [issue for number in range(7) for issue in nights(model_a=1 if number % 2 else "crash").news]
    assert len(news) == 1 and states() == [("broke", "ongoing")]


def test_a_finding_names_only_its_own_rows(nights, without_notebooks):
    [nights() for _ in range(3)]
    (both,) = nights(model_a=1.5, model_b=1.5).news
    nights(model_a=1.5)
    assert "model_a" in texts()[0] and "model_b" not in texts()[0]
    perfkit.accept(both.id, "intended")
    later = nights(model_a=1.5, model_c=1.5)
    assert "model_c" in later.issue.read_text() and "model_a" not in later.issue.read_text()
    assert nights(model_a=1.5).answer == "not_worse" and "model_a" not in texts()[0]


def test_a_named_baseline_is_what_the_ledger_judges_by(nights, without_notebooks, write):
    write("nightly.toml", 'import = "results/{date}.csv"\nbaseline = "release.csv"\n')
    write("release.csv", HEADER + "".join(f"cpu,{model},8,2,10,30,1\n" for model in MODELS))
    assert [len(nights(model_a=1.4).news) for _ in range(3)] == [1, 0, 0]
    assert nights().answer == "not_worse" and states() == [("regression", "fixed")]


def test_the_gate_follows_the_open_findings(nights, without_notebooks):
    dates = [nights(only_write=True, model_a=factor) for factor in (1, 1, 2, 2)]
    assert [cli("nightly", "--date", date, "--gate").returncode for date in dates] == [3, 0, 1, 1]


@pytest.mark.parametrize(
    "seed", [1000, 1001, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1002, 1008))]
)
def test_a_random_month_has_every_large_change_told_once_and_in_time(seed):
    counts, faults = simulate(seed)
    assert counts["true findings"] and [fault for fault in faults if ", false: " not in fault] == []
    assert counts["false"] <= 1


def test_a_return_after_a_partial_fix_is_told_unless_it_was_accepted(nights, without_notebooks):
    [nights() for _ in range(3)]
    (issue,) = [issue for factor in (3, 3, 1.15, 1.15, 1.15) for issue in nights(model_a=factor).news]
    assert [again.id for again in nights(model_a=3).news] == [issue.id]
    perfkit.accept(issue.id, "intended")
    assert not any(nights(model_a=factor).news for factor in (3, 1.15, 1.15, 3))


def test_a_slowdown_on_alternate_nights_stays_open_once_it_has_come_back(nights, without_notebooks):
    [nights() for _ in range(3)]
    told = [number for number in range(10) if nights(model_a=1 if number % 2 else 1.5).news]
    assert told == [0, 2] and states() == [("regression", "ongoing"), ("regression", "fixed")]


@pytest.mark.parametrize(
    ("lines", "kind", "says"),
    [
        ("a,8,OOM\na,8,OOM\na,8,10", "broke", "OOM in some repeats"),
        ("a,4,30", "regression", "a is 3.00 times slower. The batch size changed too"),
        ("a,16,20", None, ""),
    ],
)
def test_failed_repeats_and_a_new_batch_size_hide_nothing_from_the_ledger(write, without_notebooks, lines, kind, says):
    config, news = write("nightly.toml", 'import = "{date}.csv"'), []
    for number in range(6):
        write(f"{day(number)}.csv", f"name,batch_size,latency_ms\nb,8,10\n{lines if number >= 3 else 'a,8,10'}\n")
        news += perfkit.nightly(config, date=day(number), quiet=True).news
    assert [(issue.kind, issue.since, says in issue.text) for issue in news] == ([(kind, day(3), True)] if kind else [])


def test_a_lost_store_is_refused_and_the_site_is_left_alone(nights, without_notebooks):
    [nights() for _ in range(3)]
    index = nights(model_a=1.5).index
    site = index.read_text()
    for folder in ("data", "results"):
        shutil.rmtree(folder)
    with pytest.raises(perfkit.PerfkitError, match=f"run of {day(3)}.*Restore the store"):
        nights()
    assert index.read_text() == site


def test_the_workflow_keeps_the_history_on_a_branch_and_saves_nothing_after_a_failed_fetch(tmp_path):
    """Its own scripts, each night in a fresh clone of a repository on disk."""
    steps = {step.get("id"): step for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["nightly"]["steps"]}

    def shell(script, folder):
        env = os.environ | {"NIGHT": "n", "RUNNER_TEMP": str(tmp_path / folder / ".git")}
        return subprocess.run(["bash", "-e", "-c", script], cwd=tmp_path / folder, env=env).returncode

    assert (
        shell("git init -q origin; git -C origin -c user.name=a -c user.email=a@b.c commit --allow-empty -m a", "") == 0
    )
    for night in "123":
        assert shell(f"git clone -q origin {night}", "") == shell(steps["history"]["run"], night) == 0
        assert shell(f"mkdir -p data/{night} reports; touch data/{night}/run.json reports/index.html", night) == 0
        assert shell(steps["saved"]["run"], night) == 0
    assert sorted(path.name for path in (tmp_path / "3" / "data").iterdir()) == ["1", "2", "3"]
    shutil.rmtree(tmp_path / "origin")
    assert shell(steps["history"]["run"], "3") != 0 and "steps.history.outcome == 'success'" in steps["saved"]["if"]


@pytest.mark.parametrize("baseline", ["rolling", "previous", "release.csv"])
@pytest.mark.parametrize("gone", ["a,", "a,inductor,peak_memory", "a,eager"])
def test_a_removal_is_told_once_and_is_no_doubt_once_accepted(write, without_notebooks, baseline, gone):
    config = write("nightly.toml", f'import = "{{date}}.csv"\nbaseline = "{baseline}"')
    results = ["eager,latency,20,ms", "inductor,latency,10,ms", "inductor,peak_memory,500,MB"]
    header, *lines = ["name,backend,metric,value,unit", *(f"{model},{one}" for model in "ab" for one in results)]
    write("release.csv", "\n".join([header, *lines]))

    def night(number):
        kept = [line for line in lines if number < 3 or not line.startswith(gone)]
        write(f"{day(number)}.csv", "\n".join([header, *kept]))
        return perfkit.nightly(config, date=day(number), quiet=True)

    first, second = [night(number) for number in range(5)][3:]
    assert [issue.kind for issue in first.news] == ["removed"] and not second.news
    assert first.answer == second.answer == "cannot_tell"
    perfkit.accept(first.news[0].id, "dropped on purpose", ledger=config)
    assert [(later.news, later.answer) for later in map(night, range(5, 8))] == [([], "not_worse")] * 3


def test_an_accepted_removal_of_a_metric_excuses_no_slowdown(write, without_notebooks):
    config = write("nightly.toml", 'import = "{date}.csv"')

    def night(number, text):
        write(f"{day(number)}.csv", text)
        return perfkit.nightly(config, date=day(number), quiet=True)

    [night(number, "name,latency_ms,peak_memory_mb\na,10,500\n") for number in range(2)]
    perfkit.accept(night(2, "name,latency_ms\na,10\n").news[0].id, "not measured any more", ledger=config)
    waiting = night(3, "name,latency_ms\na,11.2\n")
    assert (waiting.news, waiting.answer) == ([], "cannot_tell")


@pytest.mark.parametrize("eager", [1, 1.07])
def test_a_common_shift_within_the_threshold_is_never_all_clear(nights, without_notebooks, eager):
    [nights() for _ in range(3)]
    answers = [nights(eager=eager, **dict.fromkeys(MODELS, 1.07)).answer for _ in range(6)]
    assert answers[0] == "cannot_tell" and "not_worse" not in answers and answers[-1] == "worse"


def test_an_accepted_common_shift_excuses_no_further_one(nights, without_notebooks):
    def slower(factor):
        return nights(eager=factor, **dict.fromkeys(MODELS, factor))

    [nights() for _ in range(3)]
    perfkit.accept(slower(2).news[0].id, "a slower machine")
    assert [slower(factor).answer for factor in (2, 2, 2.4, 2.4)] == ["not_worse", "not_worse", "cannot_tell", "worse"]


def test_a_baseline_that_states_more_of_a_case_has_its_regression_told_once(write, without_notebooks):
    config, news = write("nightly.toml", 'import = "{date}.csv"\nbaseline = "release.csv"'), []
    write("release.csv", "name,dtype,latency_ms\na,float32,10\n")
    for number, latency in enumerate([14, 14, 14, 10]):
        write(f"{day(number)}.csv", f"name,latency_ms\na,{latency}\n")
        news.append(len(perfkit.nightly(config, date=day(number), quiet=True).news))
    assert news == [1, 0, 0, 0] and list(perfkit.ledger(ledger=config).state) == ["fixed"]
