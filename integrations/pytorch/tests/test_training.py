"""PyTorch's own parallel wrappers, unchanged, reach the loss that they reach with Gloo."""
import unittest
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo  # which optimisers import at their first step, in every rank
import torch.distributed as dist
from jobs import Rank, check, engine_threads, placement, run_job
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel


def new_model() -> Any:
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(24, 600), torch.nn.Tanh(), torch.nn.Linear(600, 60),
                               torch.nn.Tanh(), torch.nn.Linear(60, 1))


def split_model(mesh: Any) -> Any:
    return parallelize_module(new_model(), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})


def losses(model: Any, seed: int, steps: int = 6) -> list[float]:
    batch = torch.randn(16, 24, generator=torch.Generator().manual_seed(seed))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    history = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = (model(batch) - batch[:, :1]).square().mean()
        loss.backward()
        optimizer.step()
        history.append(loss.item())
    return history


def data_parallel(group: Any) -> list[float]:
    return losses(DistributedDataParallel(new_model(), process_group=group, bucket_cap_mb=0.01), group.rank())


def uneven_inputs(group: Any) -> list[float]:
    model = DistributedDataParallel(new_model(), process_group=group, find_unused_parameters=True)
    with model.join():
        return losses(model, group.rank(), 4 + group.rank())


def compressed_gradients(group: Any) -> list[float]:
    model = DistributedDataParallel(new_model(), process_group=group)
    model.register_comm_hook(group, default_hooks.fp16_compress_hook)
    return losses(model, group.rank())


def power_sgd(group: Any) -> list[float]:
    """Its callbacks post further calls, and wait for them."""
    model = DistributedDataParallel(new_model(), process_group=group)
    state = powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return losses(model, group.rank())


def fully_sharded(group: Any) -> list[float]:
    model, mesh = new_model(), DeviceMesh.from_group(group, "cpu")
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    return losses(model, group.rank())


def fully_sharded_wrapper(group: Any) -> list[float]:
    model = FullyShardedDataParallel(new_model(), process_group=group, device_id=torch.device("cpu"))
    return losses(model, group.rank())


def tensor_parallel(group: Any) -> list[float]:
    return losses(split_model(DeviceMesh.from_group(group, "cpu")), 0)


def compare_with_gloo(*trainings: Callable[[Any], list[float]]) -> Callable[[Rank], None]:
    def body(rank: Rank) -> None:
        rank.init()
        gloo = dist.new_group(backend="gloo")
        for train in trainings:
            ours = train(dist.group.WORLD)
            check.assertLess(ours[-1], ours[0], train.__name__)
            tolerance = 1e-2 if train is compressed_gradients else 1e-4
            torch.testing.assert_close(ours, train(gloo), rtol=tolerance, atol=0,
                                       msg=lambda text: f"{train.__name__}: {text}")
    return body


class Training(unittest.TestCase):
    def test_wrappers(self) -> None:
        run_job(3, compare_with_gloo(data_parallel, uneven_inputs, compressed_gradients, power_sgd,
                                     fully_sharded, fully_sharded_wrapper, tensor_parallel))

    def test_with_the_engine_elsewhere(self) -> None:
        for engine in ("node", "dpu"):
            with self.subTest(engine), placement(engine) as settings:
                run_job(2, compare_with_gloo(data_parallel), settings)

    def test_a_mesh_of_two_dimensions_has_one_engine(self) -> None:
        def body(rank: Rank) -> None:
            rank.init()
            mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
            model = split_model(mesh["tensor"])
            fully_shard(model, mesh=mesh["data"])
            torch.testing.assert_close(losses(model, 0), losses(new_model(), 0), rtol=1e-4, atol=0)
            check.assertEqual(engine_threads(), 1)
        run_job(4, body)
