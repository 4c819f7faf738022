"""One run over many machines: shards, and a real one-node Slurm."""

import getpass
import os
import shutil
import socket
import subprocess

import pytest
from conftest import PATIENCE, WORKLOADS, cli, running, wait_until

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
    removed = lacking.frame.query("verdict == 'removed' and metric == 'latency'")
    assert {(row.model, row.note) for row in removed.itertuples()} == {("mlp", "shard 2 of 3 is missing")}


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


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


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
        daemons.append(subprocess.Popen(["munged", "--foreground", "--force", *places]))
        wait_until((folder / "munge.socket").exists, daemons[-1])
        daemons.append(subprocess.Popen(["slurmctld", "-D"]))
        wait_until(lambda: "is UP" in output_of("scontrol", "ping"), daemons[-1])
        daemons.append(subprocess.Popen(["slurmd", "-D"]))
        wait_until(lambda: "idle\n" in output_of("sinfo", "-h", "-o", "%T"), daemons[-1])
        yield
    finally:
        for daemon in daemons[::-1]:
            daemon.terminate()
            daemon.wait(PATIENCE)


@pytest.mark.slow
def test_slurm_keeps_pairs_together_and_resume_fills_a_lost_job(store, slurm, write, monkeypatch):
    """The node runs one job at a time. While the first waits at its gate, the second is cancelled in the queue."""
    hold, spy = write("hold", ""), write("spy", "")
    monkeypatch.setenv("SPY", str(spy))
    command = ["ab", f"{WORKLOADS}:waits", f"{WORKLOADS}:waits_too", *QUICK, "--name", "far", "--executor", "slurm"]
    with running(*command, stdout=subprocess.PIPE, text=True) as first:
        try:
            wait_until(spy.read_text, first)
            (queued,) = output_of("squeue", "-h", "-r", "-t", "pending", "-o", "%i").split()
            subprocess.run(["scancel", queued], check=True)
        finally:
            hold.unlink()
        assert "1 of 2 cases are missing" in first.communicate(timeout=PATIENCE)[0]
    assert cli(*command, "--resume").returncode == 0
    run = perfkit.load("far")
    for side in (run, run.baseline):
        assert len(side.cases()) == 2 and set(side.samples["machine"]) == {socket.gethostname()}
    assert set(perfkit.compare("far").frame.evidence) == {"paired"}
    assert "Check the --slurm options" in cli(*command, "--name", "no", "--slurm", "partition=absent").stderr
