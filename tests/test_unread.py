"""What should have held results and does not keeps `--gate` from passing. What is something else does not."""

import gzip
import io
import json
import os
import tarfile
from pathlib import Path

import pytest
from conftest import cli
from test_tables import zipped

import perfkit
from perfkit.formats.reading import read

GOOD = b"name,latency_ms,memory_mb\nm,12.5,100\n"
OTHER = b"name,latency_ms,memory_mb\nn,12.5,100\n"
LOG = "cpu  eval  m\n1.500x\ncpu  eval  n\n"
NOWHERE = Path("nowhere")  # as a file's content, it makes a link
CANNOT_TELL = 3


def plain_tar(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            if data == NOWHERE:
                member.type, member.linkname, data = tarfile.SYMTYPE, str(NOWHERE), b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def add(write, folder, name, content):
    if content == NOWHERE:
        (folder / name).symlink_to(NOWHERE)
    else:
        write(folder / name, content)


def gate(old, new):
    done = cli("compare", old, new, "--gate", "--format", "json")
    assert done.stdout, done.stderr
    return done.returncode, {warning["code"]: warning["text"] for warning in json.loads(done.stdout)["warnings"]}


FAULTS = {
    "empty.csv": (b"", "is empty"),
    "empty.json": (b"", "is empty"),
    "empty.zip": (b"", "is empty"),
    "header.csv": (b"name,latency_ms\n", "no results"),
    "harness.csv": (b"dev,name,batch_size,speedup\n", "no results"),
    "half-header.csv": (b"name,la", "cut short"),
    "crash.csv": (b"Traceback (most recent call last):\n  File x, line 1\nKeyError\n", "cut short"),
    "list.json": (b"[]", "no records"),
    "object.json": (b"{}", "no records"),
    "binary.csv": (bytes(range(256)), "not text"),
    "zeros.csv": (bytes(512), "is empty"),
    "cut.zip": (zipped({"b.csv": OTHER})[:-25], "cannot be unpacked"),
    "cut.csv.gz": (gzip.compress(OTHER)[:-9], "cannot be unpacked"),
    "cut.tar": (plain_tar({"b.csv": OTHER, "c.csv": OTHER})[:1100], "cut short"),
    "cut.parquet": (b"PAR1 and no more", "cut short"),
    "nothing.zip": (zipped({}), "no files"),
    "member.zip": (zipped({"b.csv": b""}), "b.csv: it is empty"),
    "member.tar": (plain_tar({"b.csv": b""}), "b.csv: it is empty"),
    "link.tar": (plain_tar({"b.csv": NOWHERE}), "b.csv: it is empty"),
    "link.csv": (NOWHERE, "link to nowhere"),
    "linked-folder": (NOWHERE, "link to nowhere"),
    "a.csv": (GOOD + b"n,1", "n | 1"),
}


@pytest.mark.parametrize("sides", ["old", "new", "old new"])
@pytest.mark.parametrize("name", FAULTS)
def test_lost_results_do_not_pass_the_gate(store, write, name, sides):
    content, cause = FAULTS[name]
    folders = {side: write(f"{side}/a.csv", GOOD).parent for side in ("old", "new")}
    for side in sides.split():
        add(write, folders[side], name, content)
    status, warnings = gate(*folders.values())
    assert status == CANNOT_TELL and name in warnings["unread_results"] and cause in warnings["unread_results"]


REFUSED = {
    "only-row.csv": (OTHER[:-7], "none of its rows fits"),
    "no-speedup.csv": (b"dev,name,batch_size,speedup,abs_latency\ncpu,n,8,", "none of its rows fits"),
    "cut.json": (b'{"metrics": {"a": 1', "cut short"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_results_that_do_not_parse_are_an_error(store, write, name):
    content, cause = REFUSED[name]
    old, new = (write(f"{side}/a.csv", GOOD).parent for side in ("old", "new"))
    write(new / name, content)
    done = cli("compare", old, new, "--fail-on-regression")
    assert done.returncode == 2 and name in done.stderr and cause in done.stderr


OTHER_THINGS = {
    "config.json": b'{"lr": 0.1}',
    "config.yaml": b"",
    "job.yaml": b"lr: 0.1\n",
    "models.csv": b"resnet\nvit\n",
    "owners.csv": b"model,owner\nm,the core team\n",
    "smi.csv": b"timestamp, name, utilization.gpu [%]\n2026/01/02 10:00:00, A100, 5 %\n",
    "README.md": b"# Results\nOf the nightly job.\n",
    "done.txt": b"",
    "job.log": b"",
    "model.pt": NOWHERE,
    "plots.zip": zipped({"a.png": b"x", "logs/": b"", "done": b""}),
    "a.csv": b"Week 12\n" + GOOD + b"Total,12.5,100\ngeomean,12.5,\n",
}


def test_what_is_something_else_changes_no_answer(store, write):
    old, new = (write(f"{side}/a.csv", GOOD).parent for side in ("old", "new"))
    for name, content in OTHER_THINGS.items():
        add(write, new, name, content)
    for sides in ((old, new), (new, old), (new, new)):
        status, warnings = gate(*sides)
        assert status == 0 and "unread_file" in warnings, warnings


def test_an_archive_and_a_glob_tell_of_what_they_lack(store, write):
    whole = write("whole.csv", GOOD)
    assert gate(whole, write("a.zip", zipped({"a.csv": GOOD, "b.csv": b""})))[0] == CANNOT_TELL
    shards = write("shards/0/a.csv", GOOD).parents[1]
    assert gate(whole, f"{shards}/*/a.csv")[0] == 0
    (shards / "1").symlink_to(NOWHERE)
    assert gate(whole, f"{shards}/*/a.csv")[0] == gate(f"{shards}/*", whole)[0] == CANNOT_TELL


def test_a_folder_that_cannot_be_listed(store, write, monkeypatch):
    old, new = (write(f"{side}/a.csv", GOOD).parent for side in ("old", "new"))
    locked = write("new/locked/b.csv", OTHER).parent
    locked.chmod(0)
    if os.access(locked, os.R_OK):  # root may list any folder
        scandir, access = os.scandir, os.access

        def refuse(path):
            if path == str(locked):
                raise PermissionError(13, "Permission denied", path)
            return scandir(path)

        monkeypatch.setattr(os, "scandir", refuse)
        monkeypatch.setattr(os, "access", lambda path, mode: path != locked and access(path, mode))
    answers = [gate(*sides) for sides in ((old, new), (new, old), (new, new))]
    locked.chmod(0o700)
    assert all(status == CANNOT_TELL and "locked" in warnings["unread_results"] for status, warnings in answers)


def test_a_linked_folder_is_read_once(write):
    night, shard = write("night/own/a.csv", GOOD).parents[1], write("elsewhere/b.csv", OTHER).parent
    for name, target in {"shard": shard, "again": shard, "latest": night / "own", "up": night.parent}.items():
        (night / name).symlink_to(target)
    run = perfkit.load(night)
    assert (sorted(run.samples.model), run.notices) == (["m", "m", "n", "n"], ())


def test_a_log_that_breaks_off(store, write):
    whole, cut = write("whole.log", LOG + "1.200x\n"), write("cut.log", LOG)
    assert gate(cut, whole)[0] == gate(cut, cut)[0] == CANNOT_TELL
    status, warnings = gate(whole, cut)
    assert status != 0 and "cut.log breaks off at n" in warnings["unread_results"]
    crashed = write("crashed.log", LOG + "RuntimeError: no kernel\n")
    assert gate(crashed, crashed)[0] == 0
    write("logs/b.log", "")
    assert gate(whole, write("logs/a.log", LOG + "1.200x\n").parent)[0] == CANNOT_TELL


@pytest.mark.parametrize(("lost", "in_doubt"), [("01", "02"), ("03", "04"), ("04", "04"), ("09", "06")])
def test_a_lost_file_casts_doubt_only_on_its_own_night(write, lost, in_doubt):
    for day in ("02", "04", "06"):
        write(f"nights/2026-01-{day}/a.csv", GOOD)
    runs = read([str(write(f"nights/2026-01-{lost}/b.csv", "").parents[1])])
    assert [run.date[-2:] for run in runs if "unread_results" in dict(run.notices)] == [in_doubt]


def test_a_folder_that_was_mended_is_imported_anew(store, write):
    folder = write("night/a.csv", GOOD).parent
    empty = write("night/b.csv", b"")
    (broken,) = perfkit.import_runs(folder)
    empty.unlink()
    (mended,) = perfkit.import_runs(folder)
    assert [perfkit.compare(run, run).answer for run in (broken, mended)] == ["cannot_tell", "not_worse"]
