"""Wrong calls, absent ranks, signals, forks and restarts."""
import contextlib
import gc
import os
import signal
import threading
import time
import unittest
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import torch
import torch.distributed as dist
from jobs import (Rank, all_gather_single, check, engine_threads, placement, reduce_scatter_single, run_job,
                  same)
from torch.utils.data import DataLoader

Call = Callable[[], object]


def still_works(rank: Rank, group: object = None) -> None:
    dist.all_reduce(tensor := torch.ones(3), group=group)
    same(tensor, torch.full([3], float(rank.size)))


def bad_arguments(rank: Rank) -> None:
    tensor = torch.ones(4)
    calls: dict[str, Call] = {
        "BAND is not defined on Float": lambda: dist.all_reduce(tensor, dist.ReduceOp.BAND),
        "MAX is not defined on ComplexFloat": lambda: dist.reduce(tensor * 1j, 0, dist.ReduceOp.MAX),
        "the source is 7, but": lambda: dist.broadcast(tensor, group_src=7),
        "the destination is 7, but": lambda: dist.send(tensor, group_dst=7),
        "a list has 1 tensors, but the group has 3": lambda: dist.all_gather([tensor], tensor),
        r"shape \[4\] does not hold one of shape \[4\]": lambda: all_gather_single(tensor, tensor),
        "one dtype": lambda: reduce_scatter_single(tensor, torch.ones(12).double()),
        "does not divide equally": lambda: dist.all_to_all_single(tensor.clone(), tensor),
        r"split sizes \[1, 1, 1\]": lambda: dist.all_to_all_single(tensor.clone(), tensor, [1] * 3, [1] * 3),
        r"input 0 has shape \[4\], but one of its outputs has \[2, 2\]":
            lambda: dist.all_gather_coalesced([[torch.ones(2, 2)] for _ in range(3)], [tensor]),
    }
    for complaint, call in calls.items():
        with check.assertRaisesRegex(ValueError, complaint):
            call()


def mismatches(rank: Rank) -> None:
    odd = int(rank.number == 1)
    both = r"all_reduce of Float\[[45]\].*(?=.*allreduce of 16 bytes)(?=.*rank 1 calls allreduce of 20 bytes)"
    with check.assertRaisesRegex(dist.DistBackendError, both):
        dist.all_reduce(torch.ones(4 + odd))
    with check.assertRaisesRegex(RuntimeError, both):
        dist.all_reduce(torch.ones(4 + odd), async_op=True).get_future().wait()
    with check.assertRaisesRegex(dist.DistBackendError, "(?=.*int32)(?=.*float32)"):
        dist.all_reduce(torch.ones(4, dtype=torch.int32 if odd else torch.float32))
    # Only the last part differs, so one rank's first stage succeeds.
    with check.assertRaises(dist.DistBackendError):
        dist.all_reduce(torch.ones(60000 + odd, dtype=torch.bfloat16))
    if rank.number == 0:
        # A short message may have left before its receiver finds the mismatch.
        with contextlib.suppress(dist.DistBackendError):
            dist.send(torch.ones(3), 1)
    if rank.number == 1:
        with check.assertRaisesRegex(dist.DistBackendError, "rank 0 sends 12 bytes where rank 1 receives 8"):
            dist.recv(torch.ones(2), 0)


def timeouts(rank: Rank) -> None:
    """Each on a thread and a group of its own, so that they pass together."""
    short = timedelta(milliseconds=300)
    groups = [dist.new_group(timeout=short) for _ in range(4)] + [dist.new_group()]
    tensor = torch.ones(1)
    calls: list[Call] = [lambda: dist.all_reduce(tensor.clone(), group=groups[0]),
                         lambda: dist.barrier(groups[1], async_op=True).wait(),
                         lambda: dist.recv(tensor.clone(), 2, groups[2]),
                         lambda: groups[4].monitored_barrier(short),
                         lambda: dist.recv(tensor.clone(), None, groups[3])]
    if rank.number < 2:
        with ThreadPoolExecutor(len(calls)) as pool:
            errors = [str(future.exception()) for future in [pool.submit(call) for call in calls]]
        for error in errors[:-1]:
            check.assertRegex(error, " Timed out .*never posted by rank 2")
        check.assertIn("Timed out waiting 300ms: no rank has sent it anything", errors[-1])
    rank.meet()
    if rank.number == 2:
        with check.assertRaisesRegex(dist.DistBackendError, "never posted by rank 2"):
            calls[0]()


def ctrl_c(rank: Rank) -> None:
    group = dist.new_group()
    if rank.number == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        waits: list[Call] = [lambda: dist.barrier(group), lambda: dist.barrier(group, async_op=True).wait(),
                             lambda: dist.recv(torch.ones(1), None, group)]
        for wait in waits:
            with check.assertRaises(KeyboardInterrupt):
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                wait()
        dist.destroy_process_group(group)

        # A program's own handler runs after the call, and so may make calls itself.
        signal.signal(signal.SIGINT, lambda *_: still_works(rank))
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        threading.Timer(0.3, rank.meet).start()
        dist.barrier()
    else:
        rank.meet()
        dist.barrier()
        still_works(rank)


def forked_children(rank: Rank) -> None:
    work = dist.all_reduce(torch.ones(1 << 18), async_op=True)
    for batch in DataLoader(range(4), batch_size=2, num_workers=2, multiprocessing_context="fork"):
        dist.all_reduce(total := batch.clone())
        same(total, batch * rank.size)
    if (child := os.fork()) == 0:
        try:
            with check.assertRaisesRegex(dist.DistBackendError, "a forked process cannot use"):
                dist.barrier()
            del work
            dist.destroy_process_group()
            gc.collect()
            os._exit(0)
        finally:
            os._exit(1)
    check.assertEqual(os.waitpid(child, 0)[1], 0)
    work.wait()


class Failures(unittest.TestCase):
    def test_the_group_outlives_them(self) -> None:
        def body(rank: Rank) -> None:
            warnings.filterwarnings("ignore", ".*(multi-threaded|worker processes|deprecated)")
            rank.init()
            for part in (bad_arguments, mismatches, timeouts, ctrl_c, forked_children):
                part(rank)
                still_works(rank)
        run_job(3, body)

    def test_a_dead_rank_raises_on_the_others(self) -> None:
        def body(rank: Rank) -> None:
            rank.init(seconds=1800)
            still_works(rank)
            rank.meet()
            if rank.number == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            began = time.monotonic()
            with check.assertRaisesRegex(RuntimeError, "rank 1"):
                dist.all_reduce(torch.ones(3), async_op=True).get_future().wait()
            with check.assertRaisesRegex(dist.DistBackendError, "rank 1"):
                dist.all_reduce(torch.ones(3))
            check.assertLess(time.monotonic() - began, 20)
            rank.store.set(f"done{rank.number}", "")
            rank.store.wait(["done0", "done2"])
        for engine in ("thread", "node"):
            with self.subTest(engine), placement(engine) as settings:
                run_job(3, body, settings, exit_codes=[0, -signal.SIGKILL, 0])

    def test_groups_come_and_go(self) -> None:
        def body(rank: Rank) -> None:
            with check.assertRaisesRegex(dist.DistBackendError, "did you mean SIDELANE_ENGINE"):
                rank.init(pg_options={"engin": "node"})
            for backend in ("sidelane", "cpu:sidelane", "sidelane"):
                rank.init(backend)
                group = dist.new_group()
                still_works(rank, group)
                dist.destroy_process_group()
                group.barrier().wait()
                group.abort()
                with check.assertRaisesRegex(dist.DistBackendError, "has been aborted"):
                    group.barrier()
                check.assertEqual(engine_threads(), 0)
            rank.init("gloo")
            first, second = dist.new_group(backend="sidelane"), dist.new_group(backend="sidelane")
            dist.destroy_process_group(first)
            del first
            still_works(rank, second)
            check.assertEqual(engine_threads(), 1)
        run_job(2, body)

    def test_a_rank_that_never_joins_is_named(self) -> None:
        def body(rank: Rank) -> None:
            if rank.number == 0:
                with check.assertRaisesRegex(dist.DistBackendError, r"ranks \[1\] did not join"):
                    rank.init(seconds=0.2)
        run_job(2, body)
