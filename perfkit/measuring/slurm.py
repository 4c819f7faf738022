"""Run functions as a Slurm job array through submitit, and wait until Slurm has let go of them."""

from __future__ import annotations

import logging
import os
import shutil
import subprocess
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from perfkit.errors import Interrupted, PerfkitError
from perfkit.privacy import redact

# A shared node would disturb the timing. And since Slurm 22.05, srun may not inherit the job's cores.
DEFAULTS = {"job_name": "perfkit", "time": 24 * 60, "exclusive": True, "use_srun": False}
POLL, LONGEST_POLL = 1.0, 30.0  # seconds
PATIENCE = 10  # times in a row that squeue may fail
PRIVATE = "PERFKIT_JOB_PRIVATE"


def run_all(
    calls: Sequence[Callable[[], Any]],
    private: str,
    folder: Path,
    options: Mapping[str, Any],
    say: Callable[[str], None],
) -> None:
    """Whether a call did its work is for the caller to see: without accounting, Slurm does not say.

    The calls are written to files. The text `private` is not: a job finds it in the variable that `PRIVATE` names.
    """
    try:
        import submitit
    except ImportError:
        raise PerfkitError("--executor slurm needs submitit. Install it with `pip install submitit`.") from None
    if not (shutil.which("sbatch") and shutil.which("squeue")):
        raise PerfkitError("--executor slurm needs sbatch and squeue, and they are not on the PATH. Use a login node.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    logging.getLogger("submitit").setLevel(logging.ERROR)
    executor = submitit.SlurmExecutor(folder, max_num_timeout=0)
    os.environ[PRIVATE] = private  # sbatch hands its environment to the jobs
    try:
        executor.update_parameters(**DEFAULTS | dict(options))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            jobs = executor.submit_array(list(calls))
    except (
        ValueError,
        TypeError,
        submitit.core.utils.FailedJobError,
        submitit.core.utils.FailedSubmissionError,
    ) as error:
        cause = " ".join(redact(str(error)).split())[:400]
        raise PerfkitError(f"Slurm did not take the jobs: {cause} Check the --slurm options.") from None
    finally:
        del os.environ[PRIVATE]
    (folder / "job").write_text(jobs[0].job_id.partition("_")[0])
    wait(folder, say)


def wait(folder: Path, say: Callable[[str], None]) -> None:
    """For the array last sent from `folder`, if there is one. Ctrl-C cancels it."""
    if not (folder / "job").exists():
        return
    array = (folder / "job").read_text()
    pause = POLL
    last_states = None
    failures = 0
    try:
        while True:
            asked = subprocess.run(["squeue", "-h", "-r", "-o", "%T", "-j", array], capture_output=True, text=True)
            if asked.returncode and "Invalid job id" not in asked.stderr:
                failures += 1
            else:
                failures = 0
            states = sorted(asked.stdout.lower().split())
            if failures > PATIENCE:
                raise PerfkitError(
                    f"squeue does not answer: {asked.stderr.strip()}. The jobs go on; use --resume later."
                )
            if not states and not failures:
                break
            if states and states != last_states:
                say(f"Slurm job {array}: " + ", ".join(f"{states.count(s)} {s}" for s in dict.fromkeys(states)))
            time.sleep(pause)
            last_states = states
            pause = min(1.1 * pause, LONGEST_POLL)
    except KeyboardInterrupt:
        subprocess.run(["scancel", array], capture_output=True)
        raise Interrupted("The Slurm jobs were cancelled. What they measured is kept for --resume.") from None
    (folder / "job").unlink()
