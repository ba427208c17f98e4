"""Runs a test's ranks as forked processes, so that PyTorch is imported only once."""
import contextlib
import faulthandler
import multiprocessing
import os
import secrets
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from sidelane_torch import _hooks

TIME_LIMIT = 150
check = unittest.TestCase()
check.maxDiff = None
torch.set_num_threads(1)
# Older releases have other names for these.
all_gather_single = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
reduce_scatter_single = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor


class Rank:
    def __init__(self, number: int, size: int, directory: Path, barrier: Any) -> None:
        self.number, self.size, self.directory, self._barrier = number, size, directory, barrier
        self.store = dist.FileStore(str(directory / "store"), -1)

    def init(self, backend: str = "sidelane", seconds: float = 60, **options: Any) -> None:
        dist.init_process_group(backend, store=self.store, rank=self.number, world_size=self.size,
                                timeout=timedelta(seconds=seconds), **options)

    def meet(self) -> None:
        """Without any back end."""
        self._barrier.wait(TIME_LIMIT)


def _run_rank(body: Callable[[Rank], None], settings: dict[str, str], *place: Any) -> None:
    faulthandler.enable()
    faulthandler.dump_traceback_later(TIME_LIMIT - 5)
    os.environ.update(settings, SIDELANE_STRICT="1", GLOO_SOCKET_IFNAME="lo")
    if settings.get("SIDELANE_TORCH") == "on":
        _hooks.replace_gloo()  # `import torch` came before the setting
    body(Rank(*place))
    if dist.is_initialized():
        dist.destroy_process_group()


def run_job(size: int, body: Callable[[Rank], None], settings: dict[str, str] | None = None,
            exit_codes: list[int] | None = None) -> None:
    forks = multiprocessing.get_context("fork")
    barrier = forks.Barrier(size)
    expected = exit_codes or [0] * size
    with tempfile.TemporaryDirectory() as directory:
        job = (size, Path(directory), barrier)
        ranks = [forks.Process(target=_run_rank, args=(body, settings or {}, number, *job))
                 for number in range(size)]
        for rank in ranks:
            rank.start()
        deadline = time.monotonic() + TIME_LIMIT
        while (codes := [rank.exitcode for rank in ranks]) != expected and time.monotonic() < deadline:
            if any(code not in (None, wanted) for code, wanted in zip(codes, expected)):
                time.sleep(0.5)  # for the others' tracebacks
                break
            time.sleep(0.02)
        for rank in ranks:
            rank.kill()
            rank.join()
    check.assertEqual(codes, expected, "the ranks' exit codes")


@contextlib.contextmanager
def placement(engine: str) -> Iterator[dict[str, str]]:
    """Gives the settings for a placement. The wheel's sidelaned, on loopback, stands in for a DPU."""
    if engine != "dpu":
        yield {"SIDELANE_ENGINE": engine}
        return
    with tempfile.NamedTemporaryFile("w") as key:
        print("sidelane-key 1", secrets.token_hex(32), sep="\n", file=key, flush=True)
        settings = {"SIDELANE_KEY_FILE": key.name}
        command = ["setpriv", "--pdeathsig", "KILL", str(files("sidelane_torch") / "bin" / "sidelaned"),
                   "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True) as daemon:
            try:
                address = next(line for line in daemon.stdout or [] if "listening on" in line).split()[-1]
                yield settings | {"SIDELANE_ENGINE": "dpu", "SIDELANE_DPU": address}
            finally:
                daemon.kill()


def same(actual: torch.Tensor, expected: torch.Tensor, case: object = "") -> None:
    """Bit for bit."""
    def bits(tensor: torch.Tensor) -> torch.Tensor:
        packed = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().flatten())
        return packed.view(torch.uint8)
    is_alike = (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if not is_alike or not bits(actual).equal(bits(expected)):
        check.fail(f"{case}: got {actual}, but expected {expected}")


def engine_threads() -> int:
    return [name.read_text() for name in Path("/proc/self/task").glob("*/comm")].count("sidelane\n")


def is_run_by_sidelane(group: Any = None) -> bool:
    """Makes a call. Within a host, only Gloo writes its data to sockets."""
    def written() -> int:
        return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])
    before = written()
    (group or dist.group.WORLD).allreduce([tensor := torch.ones(1 << 18)]).wait()
    same(tensor, torch.full_like(tensor, (group or dist.group.WORLD).size()))
    return written() - before < tensor.nbytes // 4
