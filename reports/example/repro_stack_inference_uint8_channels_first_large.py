import timeit
import torch

torch.set_num_threads(1)
x, y = torch.rand(2, 256, 512).mul(120).to("cpu", torch.uint8)
torch.set_grad_enabled(False)

def call():
    return torch.stack([x, y], -1)

if __name__ == "__main__":
    print(torch.__version__)
    print(min(timeit.repeat(call, number=50, repeat=25)) / 50)
