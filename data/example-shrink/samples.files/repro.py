import timeit
import torch

torch.set_num_threads(1)
a = torch.empty((256, 512)).normal_(-0.0028, 1)
torch.set_grad_enabled(False)

def call():
    return torch.ops.aten.sinh(a)

if __name__ == "__main__":
    print(torch.__version__)
    print(min(timeit.repeat(call, number=7, repeat=25)) / 7)
