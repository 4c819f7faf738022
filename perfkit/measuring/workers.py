"""Start a worker in the interpreter under test, talk to it, and turn its death into a status."""

from __future__ import annotations

import contextlib
import json
import os
import random
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.measuring import cache, interpreters
from perfkit.measuring import cores as core_choice
from perfkit.measuring.plan import Side
from perfkit.privacy import redact
from perfkit.worker import REMOTE_CACHES

LOG_TAIL = 6000  # characters of output kept with a failure
LONGEST_REASON = 400  # characters
STACK_POLLS = 50  # tenths of a second that a child which timed out gets to write its stack
START_TIMEOUT = 1200.0  # for imports and the toolchain's one-time work, which are no case's fault
STOPPING = 0.0001  # seconds
PAGE = 4096  # bytes
_ALWAYS = {"PYTHONUNBUFFERED": "1", "HF_HUB_OFFLINE": "1", **dict.fromkeys(REMOTE_CACHES, "0")}

# Loads perfkit/worker as a package of its own, so that the interpreter needs no perfkit. The working folder
# goes last on the path: a checkout of PyTorch there must not shadow the installed one.
_BOOT = """
import importlib.util, os, sys
sys.path[:] = [path for path in sys.path if path] + [os.getcwd()]
spec = importlib.util.spec_from_file_location("perfkit_worker", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
importlib.import_module("perfkit_worker.server").main()
"""
_PACKAGE = Path(__file__).parent.parent / "worker" / "__init__.py"


class Failure(Exception):
    """A request failed. `fatal` says that the process is gone, or was of no more use."""

    def __init__(self, status: str, reason: str, log: str, fatal: bool) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.log = log
        self.fatal = fatal


class Worker:
    """A supervisor process, and the child of it that holds the current case."""

    def __init__(self, side: Side, scratch: Path, cores: Sequence[int] = (), gpu: bool = False) -> None:
        self.side = side
        self.scratch = scratch
        self.cores = list(cores or core_choice.physical())
        interpreter = interpreters.find(side.python, side.index_url)
        self.executable = interpreter.executable
        self.env = {**os.environ, **interpreter.env, **_ALWAYS, **side.env}
        self.env["PERFKIT_PADDING"] = "x" * random.SystemRandom().randrange(PAGE)  # so no two stacks start alike
        self.env = {name: value for name, value in self.env.items() if name not in side.unset}
        cache.note_use(side.env.get("PYTHONPATH", "").partition(os.pathsep)[0])  # a checkout
        self.defaults = core_choice.steady_environment(self.cores, self.env)
        self.pins_threads = "OMP_PLACES" in self.defaults
        self.env |= self.defaults
        if gpu:  # a pool that has gone to sleep would start again inside a timed compilation
            self.env.setdefault("TORCHINDUCTOR_QUIESCE_ASYNC_COMPILE_POOL", "0")
        else:
            self.env["CUDA_VISIBLE_DEVICES"] = ""  # a process that has touched CUDA cannot fork
            self.env["TORCH_WARM_POOL"] = "0"  # Triton's compile processes would start up during the timing
        descriptor, name = tempfile.mkstemp(".log", dir=scratch)
        self.own_log = self.log = Path(name)
        self.child = 0  # the pid of the process that holds the case; 0 if there is none
        self.screened = ""  # the name of the cases that share that process, in a screen
        self.timeout = START_TIMEOUT
        self.allowance = START_TIMEOUT  # what is left of the timeout
        self.unread = b""
        read, self.requests = os.pipe()
        self.replies, write = os.pipe()
        watch, self.lifeline = os.pipe()
        command = [self.executable, "-c", _BOOT, str(_PACKAGE), str(scratch), str(read), str(write), str(watch)]
        try:
            self.process = subprocess.Popen(
                command,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=descriptor,
                stderr=descriptor,
                pass_fds=(read, write, watch),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise PerfkitError(f"{self.executable} cannot be started: {error}. Check --python and --env.") from None
        finally:
            for end in (read, write, watch, descriptor):
                os.close(end)

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exception: object) -> None:
        self.signal(signal.SIGKILL)
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        for end in (self.requests, self.replies, self.lifeline):
            os.close(end)

    def begin(self) -> None:
        begin_all([self])

    def end(self) -> None:
        self.signal(signal.SIGKILL)
        self.allowance = self.timeout = START_TIMEOUT
        while self.child:
            with contextlib.suppress(Failure):
                self.receive()
        self.log = self.own_log

    def signal(self, number: int) -> None:
        if self.child:
            with contextlib.suppress(OSError):
                os.killpg(self.child, number)

    def suspend(self) -> None:
        """Stop the child and all its threads: idle OpenMP threads spin, and would slow the other side."""
        self.signal(signal.SIGSTOP)
        time.sleep(STOPPING)  # its main thread may need this very core to take the signal and stop the others

    def resume(self) -> None:
        self.signal(signal.SIGCONT)

    def unpin(self) -> None:
        """OpenMP pins the supervisor to the first core as soon as torch loads it, so two would take turns there."""
        if self.pins_threads:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(self.process.pid, self.cores)

    def call(self, verb: str, **arguments: Any) -> Any:
        self.send(verb, **arguments)
        return self.receive()

    def send(self, verb: str, **arguments: Any) -> None:
        self.resume()
        self.post(verb, **arguments)

    def post(self, verb: str, **arguments: Any) -> None:
        """Leave a request, which a suspended child takes up when it is resumed."""
        with contextlib.suppress(BrokenPipeError):  # receive() reports it
            os.write(self.requests, json.dumps([verb, arguments]).encode() + b"\n")

    def has_replied(self, within: float) -> bool:
        """Whether `receive` would return or fail at once, after waiting `within` seconds at most."""
        return self._readable(within) or self.allowance <= 0 or self.process.poll() is not None

    def _readable(self, within: float) -> bool:
        started = time.monotonic()
        ready = select.select([self.replies], [], [], min(max(self.allowance, 0), within))[0]
        self.allowance -= time.monotonic() - started
        return bool(ready)

    def receive(self) -> Any:
        message = self._next_message()
        if "result" in message:
            return message["result"]
        if "exit" in message:
            self.child = 0
            raise self._failure(*_cause_of_death(message["exit"]), fatal=True)
        failure = self._failure(**message["failure"])
        if failure.fatal:
            self.end()
        raise failure

    def _next_message(self) -> dict[str, Any]:
        while True:
            while b"\n" in self.unread:
                line, _, self.unread = self.unread.partition(b"\n")
                with contextlib.suppress(ValueError):  # an empty line, or one cut short by a crash
                    return dict(json.loads(line))
            ready = self._readable(within=1.0)
            data = os.read(self.replies, 1 << 16) if ready else b""
            self.unread += data
            if not data and (ready or self.process.poll() is not None):
                raise self._lost()
            if not data and self.allowance <= 0:
                raise self._timed_out()

    def _timed_out(self) -> Exception:
        if not self.child:
            return PerfkitError(f"{self.executable} did not start in {START_TIMEOUT:.0f} s. Try `import torch` in it.")
        self._log_stack()
        reason = f"it did not finish in {self.timeout:g} s. If it is only slow, raise --timeout."
        failure = self._failure("timeout", reason, fatal=True)
        self.end()
        return failure

    def _log_stack(self) -> None:
        """Have the child write its stack to its log, and wait until the log has grown and come to rest."""
        sizes = [self.log.stat().st_size]
        self.resume()
        with contextlib.suppress(OSError):
            os.kill(self.child, signal.SIGUSR1)
        for _ in range(STACK_POLLS):
            time.sleep(0.1)
            sizes.append(self.log.stat().st_size)
            if sizes[0] < sizes[-2] == sizes[-1]:
                return

    def _lost(self) -> PerfkitError:
        self.signal(signal.SIGKILL)
        self.child = 0
        last = (self.own_log.read_text(errors="replace").strip().splitlines() or ["no message"])[-1]
        return PerfkitError(
            f"The worker in {self.executable} ended: {redact(last, self.env)}. "
            "It needs Python 3.9 or later, in which `import torch` works."
        )

    def _failure(self, status: str, reason: str, fatal: bool) -> Failure:
        with self.log.open("rb") as log:
            if log.seek(max(0, self.log.stat().st_size - 4 * LOG_TAIL)):
                log.readline(LOG_TAIL)  # what is left of this line could be the end of a secret
            tail = redact(log.read().decode(errors="replace"), self.env)[-LOG_TAIL:]
        return Failure(status, redact(reason, self.env)[:LONGEST_REASON], tail, fatal)


def begin_all(workers: Sequence[Worker], timeout: float = START_TIMEOUT) -> None:
    """Have each fork a fresh child, all at once. It may keep perfkit waiting for `timeout` seconds in all."""
    end_all(workers)
    logs = [worker.own_log.with_suffix(".case") for worker in workers]
    for worker, log in zip(workers, logs, strict=True):
        worker.send("fork", log=str(log))
    for worker, log in zip(workers, logs, strict=True):
        worker.child = worker.receive()
        worker.log = log
        worker.allowance = worker.timeout = timeout


def end_all(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.signal(signal.SIGKILL)
    for worker in workers:
        worker.end()


def _cause_of_death(code: int) -> tuple[str, str]:
    if code == -signal.SIGKILL:
        return "out_of_memory", "the process got SIGKILL, which is how the kernel ends one when memory runs out"
    if code < 0:
        return "crash", f"the process died of {signal.Signals(-code).name} ({signal.strsignal(-code)})"
    return "crash", f"the process exited with status {code}"
