import timeit
import torch

torch.set_num_threads(1)
x = torch.randn(128, 512).to("cpu", torch.float32)
torch.set_grad_enabled(False)

def call():
    return torch.any(x, dim=0)

if __name__ == "__main__":
    print(torch.__version__)
    print(min(timeit.repeat(call, number=100, repeat=25)) / 100)
