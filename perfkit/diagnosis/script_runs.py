"""Run a script on both builds as its reader will, each time in a fresh interpreter."""

from __future__ import annotations

import hashlib
import math
import os
import statistics
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from perfkit.measuring import interpreters, startup
from perfkit.measuring.cache import cache_folder, note_use
from perfkit.measuring.plan import Side
from perfkit.measuring.scripts import arguments_of
from perfkit.privacy import redact

ENDS = ("baseline", "target")
LEAST_ROUNDS, MOST_ROUNDS = 2, 4
KEPT = 0.5  # of the paired measurement's effect, that the script must show
LEAST_EFFECT = math.log(1.05)  # two runs in turn cannot show less


def outputs_if_reproduced(source: str, sides: Sequence[Side], ratio: float, timeout: float) -> list[str] | None:
    """What each side printed in its quickest run. None unless it bears out `ratio`, of target to baseline."""
    needed = max(KEPT * abs(math.log(ratio)), LEAST_EFFECT)
    with startup.scratch_folder() as folder:
        script = folder / "repro.py"
        script.write_text(source, "utf-8")

        def run(place: int) -> str:
            return _output(script, ENDS[place], sides[place], timeout)

        try:
            if "torch.compile" in source:  # both fill their caches at once
                with ThreadPoolExecutor(2) as pool:
                    list(pool.map(run, (0, 1)))
            rounds: list[list[str]] = []
            while len(rounds) < MOST_ROUNDS:
                order = (1, 0) if len(rounds) % 2 else (0, 1)
                printed = {place: run(place) for place in order}
                rounds.append([printed[0], printed[1]])
                best = [min(outputs, key=seconds_in) for outputs in zip(*rounds, strict=True)]
                usual = statistics.median_low(_effect(outputs, ratio) for outputs in rounds)
                if len(rounds) >= LEAST_ROUNDS and min(usual, _effect(best, ratio)) >= needed:
                    return best
        except subprocess.SubprocessError:
            pass
    return None


def seconds_in(output: str) -> float:
    return float(output.splitlines()[-1])


def _effect(outputs: Sequence[str], ratio: float) -> float:
    """Positive if it goes the way of `ratio`."""
    return math.log(seconds_in(outputs[1]) / seconds_in(outputs[0])) * math.copysign(1, ratio - 1)


def _output(script: Path, end: str, side: Side, timeout: float) -> str:
    interpreter = interpreters.find(side.python, side.index_url)
    identity = repr([end, interpreter.executable, side.env, side.revision])
    kernels = cache_folder() / "kernels" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    note_use(kernels)
    env = {**os.environ, **interpreter.env, **side.env, "TORCHINDUCTOR_CACHE_DIR": str(kernels)}
    command = [interpreter.executable, script.name, *arguments_of(end, script.read_text("utf-8"))]
    done = subprocess.run(
        command,
        cwd=script.parent,
        env={name: value for name, value in env.items() if name not in side.unset},
        capture_output=True,
        text=True,
        timeout=timeout,
        check=True,
    )
    return redact(done.stdout.strip(), side.env, only_long=True)
