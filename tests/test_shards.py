"""One run over many machines: shards, and a real one-node Slurm."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
from conftest import cli

import perfkit

pytestmark = pytest.mark.measures
QUICK = ["--backends", "eager", "--threads", "single", "--processes", "1", "--quiet"]


def test_shards_merge_and_a_lost_one_shows_until_it_is_resumed(store, tmp_path):
    listed = [cli("run", "micro", *QUICK, "--dry-run", "--shard", f"{n}/3").stdout.count("micro ") for n in (1, 2, 3)]
    assert listed == [2, 1, 1]
    for number in (1, 3):
        arguments = ["--shard", f"{number}/3", "--store", tmp_path / "artifacts" / str(number)]
        assert cli("run", "micro", *QUICK, "--name", "night", *arguments).returncode == 0
    merged = cli("merge", "night", tmp_path / "artifacts")
    assert merged.stdout == "night.with-2-of-3\n" and "1 of 4 cases are missing" in merged.stderr
    assert cli("run", "--resume", "--quiet").returncode == 0
    whole = perfkit.load("latest")
    assert whole.name == "night" and len(whole.cases()) == 4 and set(whole.samples["status"]) == {"ok"}
    assert (
        set(whole.samples["machine"]) == {socket.gethostname()} and whole.samples["hardware"].str.contains("core").all()
    )
    lacking = perfkit.compare("night", "night.with-2-of-3")
    assert {(row.case.model, row.note) for row in lacking.having("removed") if row.metric == "latency"} == {
        ("mlp", "shard 2 of 3 is missing")
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shard", "0/2", "--name", "x"], "from 1 to N"),
        (["--shard", "1/2"], "--name that all the shards share"),
        (["--jobs", "2"], "need --executor slurm"),
        (["--executor", "pbs"], "local, slurm"),
    ],
)
def test_a_wrong_split_is_refused(store, arguments, message):
    done = cli("run", "micro", *arguments)
    assert done.returncode == 2 and message in done.stderr


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    """A cluster of this test's own, on loopback."""
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch"))) or os.geteuid() != 0:
        pytest.skip("needs slurmctld, slurmd and sbatch, and root to start them")
    folder, host, ports = tmp_path_factory.mktemp("slurm"), socket.gethostname().partition(".")[0], []
    for _ in range(2):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            ports.append(probe.getsockname()[1])
    settings = f"""
        ClusterName=test SlurmctldHost={host}(127.0.0.1) SlurmctldPort={ports[0]} SlurmdPort={ports[1]}
        SlurmUser={getpass.getuser()} AuthType=auth/munge AuthInfo=socket={folder}/munge.socket
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny ProctrackType=proctrack/linuxproc TaskPlugin=task/none
        MpiDefault=none StateSaveLocation={folder} SlurmdSpoolDir={folder} SlurmdParameters=config_overrides
        SlurmctldPidFile={folder}/ctld.pid SlurmdPidFile={folder}/d.pid KillWait=2 ReturnToService=2
        SchedulerParameters=batch_sched_delay=0,sched_interval=1
    """.split()
    settings += [f"NodeName={host} NodeAddr=127.0.0.1 CPUs=1", f"PartitionName=all Nodes={host} Default=YES State=UP"]
    (folder / "slurm.conf").write_text("\n".join(settings) + "\n")
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o400)
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    places = [
        f"--{name}={folder}/{file}"
        for name, file in (
            ("socket", "munge.socket"),
            ("key-file", "key"),
            ("pid-file", "m.pid"),
            ("seed-file", "seed"),
        )
    ]
    daemons = []
    try:
        for command in (["munged", "--foreground", "--force", *places], ["slurmctld", "-D"], ["slurmd", "-D"]):
            daemons.append(subprocess.Popen(command))
            time.sleep(0.5)
        deadline = time.monotonic() + 60
        while "idle\n" not in subprocess.run(["sinfo", "-h", "-o", "%T"], capture_output=True, text=True).stdout:
            assert time.monotonic() < deadline, "the node did not come up"
            time.sleep(0.5)
        yield
    finally:
        for daemon in daemons[::-1]:
            daemon.terminate()
            daemon.wait(30)


def test_slurm_keeps_pairs_together_and_resume_fills_a_lost_job(store, slurm):
    command = ["ab", "micro/mlp", "micro/conv", *QUICK, "--name", "far", "--executor", "slurm"]
    with subprocess.Popen([sys.executable, "-m", "perfkit", *command], stdout=subprocess.PIPE, text=True) as first:
        while first.poll() is None and not (
            jobs := subprocess.check_output(["squeue", "-h", "-r", "-o", "%i"], text=True).split()
        ):
            time.sleep(0.1)
        subprocess.run(["scancel", max(jobs)], check=True)
        assert "1 of 2 cases are missing" in first.communicate(timeout=300)[0]
    assert cli(*command, "--resume").returncode == 0
    run = perfkit.load("far")
    for side in (run, run.baseline):
        assert len(side.cases()) == 2 and set(side.samples["machine"]) == {socket.gethostname()}
    assert {row.evidence for row in perfkit.compare("far").results} == {"paired"}
    assert "Check the --slurm options" in cli(*command, "--name", "no", "--slurm", "partition=absent").stderr
