import timeit
import torch

torch.set_num_threads(1)
x = torch.randn(32, 64).to("cpu", torch.float32)
torch.set_grad_enabled(False)

def call():
    return torch.sinh(x)

if __name__ == "__main__":
    print(torch.__version__)
    print(min(timeit.repeat(call, number=400, repeat=25)) / 400)
