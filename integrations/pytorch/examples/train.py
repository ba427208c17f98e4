"""Trains a small network on every rank's own batches.

    SIDELANE_TORCH=on torchrun --nproc-per-node 2 train.py [BACKEND]
"""
import sys

import torch
import torch.distributed as dist

dist.init_process_group(sys.argv[1] if len(sys.argv) > 1 else "gloo")
torch.manual_seed(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(
    torch.nn.Sequential(torch.nn.Linear(8, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

for step in range(101):
    inputs = torch.randn(64, 8)
    loss = (model(inputs) - inputs.abs().mean(dim=1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        dist.all_reduce(mean := loss.detach() / dist.get_world_size())
        if dist.get_rank() == 0:
            print(f"step {step}: loss {mean:.4f}")

dist.destroy_process_group()
