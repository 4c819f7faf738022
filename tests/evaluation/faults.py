"""torchvision's ResNet-18 and a small block, with the faults that PERFKIT_FAULT names planted in them."""

import itertools
import os

import torch

FAULTS = os.environ.get("PERFKIT_FAULT", "").split()
CALLS = itertools.count()


class Activation(torch.nn.Module):
    """Stands in for a model's ReLUs."""

    label = ""

    def forward(self, x):
        if "graph_break" in FAULTS:
            torch._dynamo.graph_break()
        if "recompilation" in FAULTS and not self.label.startswith("call"):
            raise ValueError("the label is missing")
        return torch.relu(x)


class Caller(torch.nn.Module):
    """The code around a model, which is not compiled."""

    def __init__(self, model, activation):
        super().__init__()
        self.model, self.activation = model, activation

    @torch.compiler.disable(recursive=False)
    def forward(self, x):
        self.activation.label = f"call {next(CALLS) if 'recompilation' in FAULTS else 0}"
        return self.once(x)

    def once(self, x):
        return self.model(x)


class Keeper(torch.nn.Module):
    """Keeps copies of what passes through it, as a forgotten debugging aid does. One alone can cost under 3%."""

    def __init__(self, shape):
        super().__init__()
        self.register_buffer("last", torch.zeros(6, *shape))

    def forward(self, x):
        if "copy" in FAULTS:
            self.last.copy_(x)
        return x


def fall_back(operator):
    """As when a change to Inductor takes an operator's lowering away."""
    if "fallback" in FAULTS:
        from torch._inductor import lowering

        lowering.make_fallback(operator, warn=False, override_decomp=True)


def resnet18():
    import torchvision

    model, activation = torchvision.models.resnet18().eval(), Activation()
    for block in (model, *model.layer1, *model.layer2):
        block.relu = activation
    model.bn1 = torch.nn.Sequential(model.bn1, Keeper((2, 64, 112, 112)))
    for depth, layer in enumerate((model.layer1, model.layer2, model.layer3, model.layer4)):
        for block in layer:
            block.bn2 = torch.nn.Sequential(block.bn2, Keeper((2, 64 << depth, 56 >> depth, 56 >> depth)))
    fall_back(torch.ops.aten.mul)
    return Caller(model, activation), (torch.randn(2, 3, 224, 224),)


def block():
    activation = Activation()
    model = torch.nn.Sequential(torch.nn.Softsign(), activation, Keeper((512, 1024)), torch.nn.Softsign())
    fall_back(torch.ops.aten.relu)
    return Caller(model, activation), (torch.randn(512, 1024),)
