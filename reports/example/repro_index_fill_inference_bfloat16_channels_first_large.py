import timeit
import torch

torch.set_num_threads(1)
x, y = torch.rand(2, 256, 512).mul(120).to("cpu", torch.bfloat16)
index = torch.randint(len(x), x.shape, device="cpu")
rows = index[:, 0].contiguous()
mask = x > y
torch.set_grad_enabled(False)

def call():
    return x.index_fill(0, rows, 1)

if __name__ == "__main__":
    print(torch.__version__)
    print(min(timeit.repeat(call, number=100, repeat=25)) / 100)
