"""Workloads, backends and an optimizer for the tests to measure. Most of them misbehave on purpose.

Each case imports this file in a new process, so nothing at its top level may import Dynamo, which takes seconds.
A `@torch.compiler.disable` there would.
"""

import json
import os
import signal
import time
import traceback
from pathlib import Path

import torch


def record(**facts):
    with Path(os.environ["SPY"]).open("a") as file:
        print(json.dumps(facts), file=file)


def tiny():
    return torch.nn.Tanh(), (torch.ones(4, 256),)


def small(batch_size=6):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.Tanh())
    return model, (torch.randn(batch_size, 3, 18, 18),)


def dropout():
    return torch.nn.Sequential(torch.nn.Linear(8, 64), torch.nn.Dropout(0.5)), torch.randn(4, 8)


def scaled():
    """REPEATS times as much real work."""
    repeats, weight = int(os.environ.get("REPEATS", 1)), torch.randn(128, 128)
    return (lambda x: [x @ weight for _ in range(4 * repeats)][-1]), (torch.randn(128, 128),)


def computes_long():
    """Takes 40 ms of CPU time, REPEATS times."""
    seconds = 0.04 * int(os.environ.get("REPEATS", 1))

    def model(x):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            x.sin()

    return model, (torch.ones(1000),)


def sleeps_long():
    seconds = 0.04 * int(os.environ.get("REPEATS", 1))
    return (lambda x: time.sleep(seconds)), (torch.ones(1),)


def sleeps_now_and_then():
    """As `computes_long`, but with REPEATS every second call also sleeps."""
    compute, inputs = computes_long()
    calls = iter(range(10**9))

    def model(x):
        compute(x)
        if next(calls) % 2 and "REPEATS" in os.environ:
            time.sleep(0.04)

    return model, inputs


def placed():
    """Records what its process looks like, at a call well into the timing."""
    tensor, calls = torch.ones(1 << 20), iter(range(10**9))

    def model(x):
        if next(calls) == 5:
            environment = sum(map(len, os.environ.values()))
            record(environment=environment, offset=tensor.data_ptr() % 4096, cores=sorted(os.sched_getaffinity(0)))

    return model, (torch.ones(1),)


def configured():
    from torch._inductor import config

    record(compile_threads=config.compile_threads, remote=config.fx_graph_remote_cache)
    return tiny()


def raises():
    print("about to fail, knowing", os.environ.get("MY_API_TOKEN"))
    raise ValueError("no such layer")


def segfaults():
    return (lambda x: os.kill(os.getpid(), signal.SIGSEGV)), (torch.ones(1),)


def is_killed():
    return (lambda x: os.kill(os.getpid(), signal.SIGKILL)), (torch.ones(1),)


def hangs():
    def model(x):
        record(hanging=True)
        time.sleep(3600)

    return model, (torch.ones(1),)


def counted():
    record(built="counted")
    return tiny()


def waits():
    """A gate: it says that it has been reached, and is not built while a file `hold` lies beside the SPY file."""
    record(built="waits", pid=os.getpid(), supervisor=os.getppid())
    while Path(os.environ["SPY"]).with_name("hold").exists():
        time.sleep(0.05)
    return tiny()


def waits_too():
    return waits()


def allocates():
    """Holds 64 MB in the middle of a call, and nothing after it."""
    return (lambda x: torch.ones(16_000_000).sum() + x), (torch.ones(1),)


def always_recompiles():
    class Changing(torch.nn.Module):
        """Shows Dynamo a new constant at each call."""

        def __init__(self):
            super().__init__()
            self.word = "a"

        def work(self, x):
            return x * len(self.word)

        @torch.compiler.disable(recursive=False)
        def forward(self, x):
            self.word += "a"
            return self.work(x)

    return Changing(), (torch.ones(8),)


def breaks_graph():
    def model(x):
        x = x.sin()
        torch._dynamo.graph_break()
        return x.cos() + 1

    return model, (torch.ones(8),)


class LateOptimizer(torch.optim.SGD):
    """Recompiles long after warm-up is over."""

    def __init__(self, parameters):
        super().__init__(parameters, lr=0.01)
        self.timed, self.word = 0, "a"
        self.look_at_clock = torch.compiler.disable(self.look_at_clock)

    def look_at_clock(self):
        if self.word == "a" and any(frame.name == "time" for frame in traceback.extract_stack()):
            self.timed += 1
            if self.timed > 20:
                self.word = "aa"

    def update(self):
        parameters = self.param_groups[0]["params"]
        torch._foreach_add_(parameters, [parameter.grad for parameter in parameters], alpha=-0.001 * len(self.word))

    def step(self):
        self.look_at_clock()
        self.update()


def slow_to_compile(graph, inputs):
    time.sleep(0.5)
    return graph.forward


def wrong(graph, inputs):
    return lambda *arguments: [output + 1 for output in graph.forward(*arguments)]


def crashing(graph, inputs):
    os.kill(os.getpid(), signal.SIGSEGV)


def scripted(module, inputs):
    assert isinstance(module, torch.jit.ScriptModule)
    return module


def spy(graph, inputs):
    """Records how the workload looks to a backend, and to the threads that run it."""
    images = [tensor for tensor in inputs if isinstance(tensor, torch.Tensor) and tensor.shape[-2:] == (18, 18)]
    weight = next(tensor for tensor in inputs if isinstance(tensor, torch.nn.Parameter))
    start, calls = weight.detach().clone(), 0

    def run(*arguments):
        nonlocal calls
        outputs, calls = graph.forward(*arguments), calls + 1
        if images and calls == 12:
            record(
                batch_size=len(images[0]),
                dtype=str(outputs[0].dtype),
                channels_last=images[0].is_contiguous(memory_format=torch.channels_last),
                dynamic=len(inputs) > 3,
                stepped=not torch.equal(start, weight),
                threads=torch.get_num_threads(),
                cores=sorted(os.sched_getaffinity(0)),
            )
        return outputs

    return run
