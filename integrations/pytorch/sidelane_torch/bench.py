"""Times Sidelane beside Gloo, in one job and in alternating rounds, and fails if their results differ.

    torchrun --nproc-per-node 2 -m sidelane_torch.bench [--rounds N] [CASE...]
"""
import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from . import _settings

Step = Callable[[], torch.Tensor]
SECONDS_A_ROUND = 0.03


def collective(call: Callable[[torch.Tensor, torch.Tensor, Any], object], size: int, group: Any) -> Step:
    count = size // 4 - size // 4 % group.size() or group.size()
    source = (torch.arange(count) % 251 + group.rank()).float()
    result = torch.empty_like(source)

    def step() -> torch.Tensor:
        call(result, source, group)
        return result
    return step


def all_reduce(result: torch.Tensor, source: torch.Tensor, group: Any) -> None:
    dist.all_reduce(result.copy_(source), group=group)


def all_to_all(result: torch.Tensor, source: torch.Tensor, group: Any) -> None:
    dist.all_to_all_single(result, source, group=group)


def training_step(group: Any) -> Step:
    """Eight layers of a million weights, whose gradients are averaged during the backward pass."""
    torch.manual_seed(0)
    network = torch.nn.Sequential()
    for _ in range(8):
        network.extend([torch.nn.Linear(1024, 1024), torch.nn.ReLU()])
    model = torch.nn.parallel.DistributedDataParallel(network, process_group=group, bucket_cap_mb=4)
    batch = torch.randn(32, 1024) + group.rank()

    def step() -> torch.Tensor:
        model.zero_grad()
        model(batch).square().mean().backward()
        return network[-2].bias.grad
    return step


def token(group: Any) -> Step:
    """24 blocks whose weights are split among the ranks, with a small all_reduce after each."""
    torch.manual_seed(group.rank())
    widen, narrow = torch.randn(768, 1536) / 28, torch.randn(1536, 768) / 55

    def step() -> torch.Tensor:
        state = torch.ones(1, 768)
        for _ in range(24):
            dist.all_reduce(state := (state @ widen).tanh() @ narrow, group=group)
        return state
    return step


CASES: dict[str, Callable[[Any], Step]] = {
    "all_reduce/64B": partial(collective, all_reduce, 64),
    "all_reduce/64KiB": partial(collective, all_reduce, 64 << 10),
    "all_reduce/1MiB": partial(collective, all_reduce, 1 << 20),
    "all_reduce/32MiB": partial(collective, all_reduce, 32 << 20),
    "all_to_all/1MiB": partial(collective, all_to_all, 1 << 20),
    "data_parallel_step": training_step,
    "tensor_parallel_token": token,
}


def seconds(step: Step, calls: int, gloo: Any) -> float:
    dist.barrier(gloo)
    began = time.perf_counter()
    for _ in range(calls):
        step()
    return (time.perf_counter() - began) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="\n".join(CASES))
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not set(arguments.cases) <= set(CASES):
        parser.error(f"--rounds must be at least 1, and the cases are {', '.join(CASES)}")
    if _settings.replaces_gloo():
        parser.error("it compares with Gloo, so SIDELANE_TORCH must be off")

    torch.set_num_threads(1)
    dist.init_process_group("sidelane")
    gloo = dist.new_group(backend="gloo")
    if dist.get_rank() == 0:
        print(f"{'case':24}{'Sidelane us':>13}{'Gloo us':>13}{'ratio':>8}")
    for name in arguments.cases or CASES:
        ours, theirs = CASES[name](dist.group.WORLD), CASES[name](gloo)
        torch.testing.assert_close(ours(), theirs(), rtol=1e-3, atol=1e-3)
        dist.broadcast(once := torch.tensor(seconds(ours, 1, gloo)), 0, gloo)
        calls = max(1, min(50, int(SECONDS_A_ROUND / once)))
        rounds = [(seconds(ours, calls, gloo), seconds(theirs, calls, gloo)) for _ in range(arguments.rounds)]
        own, other = (1e6 * statistics.median(times) for times in zip(*rounds))
        ratio = statistics.median(a / b for a, b in rounds)
        if dist.get_rank() == 0:
            print(f"{name:24}{own:13.1f}{other:13.1f}{ratio:8.3f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
