"""The worker's two processes, and the JSON lines that they answer.

The supervisor imports torch and warms the toolchain once, then forks one child for each case. So a case starts
from the same state wherever it stands in a run, and a crash takes only the child.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import io
import json
import os
import re
import shutil
import signal
import sys
import threading
import traceback
import warnings
from pathlib import Path
from typing import Any, Callable

from . import Refusal

_OUT_OF_MEMORY = re.compile("OutOfMemory|out of memory|ALLOC_FAILED|can't allocate memory")
_ADVICE = {  # for an error that perfkit's own way of calling a workload brings about
    "does not require grad and does not have a grad_fn": "Inference runs under no_grad; --backends as-is does not.",
    "No CUDA GPUs are available": "A workload sees the GPU only with --device cuda.",
}


class Supervisor:
    def __init__(self, requests: int, replies: int, lifeline: int, scratch: str) -> None:
        for descriptor in (requests, replies, lifeline):
            os.set_inheritable(descriptor, False)
        # Unbuffered: what the supervisor had read ahead would be lost to its child, or read twice.
        self.requests = os.fdopen(requests, "rb", buffering=0)
        self.replies = replies
        self.child = 0
        threading.Thread(target=self.die_with_parent, args=(lifeline, scratch), daemon=True).start()

    def die_with_parent(self, lifeline: int, scratch: str) -> None:
        """The lifeline closes when perfkit ends, even by `kill -9`. The child may be suspended, so it cannot watch."""
        os.read(lifeline, 1)
        self.kill_child()
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)

    def kill_child(self) -> None:
        if self.child:
            with contextlib.suppress(OSError):
                os.killpg(self.child, signal.SIGKILL)

    def reply(self, **message: Any) -> None:
        data = b"\n" + json.dumps(message).encode() + b"\n"  # the first newline ends what a dying child left
        with contextlib.suppress(BrokenPipeError):
            while data:
                data = data[os.write(self.replies, data) :]

    def answer(self, action: Callable[..., Any], arguments: dict[str, Any]) -> None:
        try:
            result = action(**arguments)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            gpu = sys.modules.get(f"{__package__}.gpu")  # only once torch is imported
            self.reply(failure={**classify(error), "fatal": bool(gpu and gpu.is_poisoned(error))})
        else:
            self.reply(result=result)

    def serve(self) -> None:
        for line in self.requests:
            verb, arguments = json.loads(line)
            if verb == "preload":
                self.answer(preload, arguments)
            elif verb == "fork":
                self.fork(**arguments)
            # Anything else was meant for a child that has died.
        threading.Event().wait()  # perfkit is gone; the other thread clears up

    def fork(self, log: str) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # the other thread only sleeps in read()
            pid = os.fork()
        if pid == 0:
            try:
                self.serve_case(log)
            except BaseException:
                traceback.print_exc()
            os._exit(1)
        self.child = pid
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        status = os.waitpid(pid, 0)[1]
        self.kill_child()  # a compiler that it left running
        self.child = 0
        self.reply(exit=os.waitstatus_to_exitcode(status))

    def serve_case(self, log: str) -> None:
        os.setpgid(0, 0)
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        os.dup2(output, 1)
        os.dup2(output, 2)
        faulthandler.enable()
        faulthandler.register(signal.SIGUSR1)  # shows where a hung case stands
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")  # out of memory, the kernel picks this process
        self.reply(result=os.getpid())
        from .bench import Bench

        bench = Bench()
        for line in io.BufferedReader(self.requests):
            verb, arguments = json.loads(line)
            self.answer(getattr(bench, verb), arguments)


def preload(modules: list[str], toolchain_cache: str | None) -> None:
    """Pay for imports, and for Inductor's start-up if `toolchain_cache` is given, once for all children."""
    gc.disable()  # collections take a fifth of the time of these imports
    from . import backends, bench  # noqa: F401

    for name in modules:
        with contextlib.suppress(Exception):  # the case that needs it will say why it is missing
            importlib.import_module(name)
    if toolchain_cache:
        backends.warm_toolchain(toolchain_cache)
    gc.freeze()  # or each collection in a child would walk, and so copy, all of torch's objects
    gc.enable()


def classify(error: BaseException) -> dict[str, str]:
    """The status and one-line reason for an exception."""
    if isinstance(error, Refusal):
        return {"status": error.status, "reason": str(error)}
    error = getattr(error, "inner_exception", error)  # Dynamo wraps what a backend raises
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    reason = ": ".join([type(error).__name__, *lines[:1]])  # perfkit shortens it, once its secrets are hidden
    for sign, advice in _ADVICE.items():
        if sign in reason:
            reason = f"{reason.rstrip('.')}. {advice}"
    full = isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(reason))
    return {"status": "out_of_memory" if full else "error", "reason": reason}


def main() -> None:
    scratch = sys.argv[2]
    requests, replies, lifeline = map(int, sys.argv[3:])
    del sys.argv[1:]  # a workload may parse the command line
    Supervisor(requests, replies, lifeline, scratch).serve()
