"""Six real models with a slowdown of known size planted in them, as real extra work.

A call runs the model on PERFKIT_REPEATS inputs, one after another, and returns every result. The file that
PERFKIT_REPEATS_FILE names may give another number: 11 for 10 is 10% more work. The loop stays outside the compiled graph,
so Inductor cannot remove any of it. A second number there is a share of the call's CPU time to spend in a busy loop
after it, for a slowdown that is too small to be a whole input. The numbers are in a file so that every trial can use the same compile cache.
"""

import os
import time
from pathlib import Path

import torch


class OnManyInputs(torch.nn.Module):
    def __init__(self, model, busy_share):
        super().__init__()
        self.model = model
        self.busy_share = busy_share

    def once(self, x):
        return self.model(x)

    @torch.compiler.disable(recursive=False)
    def forward(self, inputs):
        start, results = time.thread_time(), []
        for x in inputs:
            results.append(self.once(x))
        now = time.thread_time()
        while time.thread_time() < now + self.busy_share * (now - start):
            pass
        return results


def repeated(model, make_input):
    file = os.environ.get("PERFKIT_REPEATS_FILE")
    repeats, busy_share = Path(file).read_text().split() if file else (os.environ.get("PERFKIT_REPEATS", 10), 0)
    return OnManyInputs(model, float(busy_share)), ([make_input() for _ in range(int(repeats))],)


def vision(name, size):
    import torchvision

    return repeated(torchvision.models.get_model(name), lambda: torch.randn(1, 3, size, size))


def resnet18():
    return vision("resnet18", 96)


def shufflenet_v2_x1_0():
    return vision("shufflenet_v2_x1_0", 96)


def mobilenet_v2():
    return vision("mobilenet_v2", 96)


def squeezenet1_1():
    return vision("squeezenet1_1", 128)


def vit_tiny():
    import timm

    return repeated(timm.create_model("vit_tiny_patch16_224", img_size=96), lambda: torch.randn(1, 3, 96, 96))


def bert_mini():
    import transformers

    config = transformers.BertConfig(
        hidden_size=256, num_hidden_layers=4, num_attention_heads=4, intermediate_size=1024
    )
    return repeated(transformers.BertModel(config), lambda: torch.randint(3, config.vocab_size, (1, 128)))


# More for the trials on eager alone.


def resnet34():
    return vision("resnet34", 64)


def regnet_y_400mf():
    return vision("regnet_y_400mf", 96)


def resnet50():
    return vision("resnet50", 64)


def efficientnet_b0():
    return vision("efficientnet_b0", 96)
