import timeit
import torch

torch.set_num_threads(1)
a = torch.empty((256, 512)).normal_(-0.004, 1)
torch.set_grad_enabled(False)

def call():
    return torch.ops.aten.cosh(a)

if __name__ == "__main__":
    print(torch.__version__)
    print(min(timeit.repeat(call, number=20, repeat=25)) / 20)
