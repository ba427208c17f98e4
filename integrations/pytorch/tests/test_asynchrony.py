"""Work goes on, and ends, without the program."""
import gc
import json
import threading
import unittest
import warnings
from datetime import timedelta

import torch
import torch.distributed as dist
from jobs import Rank, check, reduce_scatter_single, run_job, same


def futures_complete_without_a_call(rank: Rank) -> None:
    tensor = torch.ones(300, 400).t()
    done = threading.Event()
    if rank.number == 0:
        work = dist.all_reduce(tensor, async_op=True)
        doubled = work.get_future().then(lambda future: 2 * future.value()[0])
        doubled.add_done_callback(lambda _: done.set())
        check.assertFalse(work.is_completed())
        del work
        rank.meet()
        check.assertTrue(done.wait(60))
        same(doubled.value(), torch.full([400, 300], 2.0 * rank.size))
    else:
        rank.meet()
        dist.all_reduce(tensor)


def dropped_tensors_stay_alive(rank: Rank) -> None:
    """The large bfloat16 one also needs rank 0 to sum its part in between."""
    for dtype in (torch.float32, torch.bfloat16):
        if rank.number == 0:
            dist.all_reduce(torch.ones(1 << 20, dtype=dtype), async_op=True)
            gc.collect()
            litter = [torch.full([1 << 20], 99, dtype=dtype) for _ in range(4)]
            rank.meet()
            rank.meet()
            same(torch.stack(litter), torch.full([4, 1 << 20], 99, dtype=dtype))
        else:
            rank.meet()
            dist.all_reduce(tensor := torch.ones(1 << 20, dtype=dtype))
            same(tensor, torch.full_like(tensor, rank.size))
            rank.meet()


def waits_leave_the_interpreter_free(rank: Rank) -> None:
    """The others join only once another thread of rank 0 has run."""
    for wait in (dist.barrier, lambda: dist.barrier(async_op=True).wait()):
        if rank.number == 0:
            threading.Timer(0.05, rank.meet).start()
        else:
            rank.meet()
        wait()


def a_wait_may_give_up_and_be_repeated(rank: Rank) -> None:
    if rank.number > 0:
        rank.meet()
    work = dist.all_reduce(tensor := torch.ones(2), async_op=True)
    if rank.number == 0:
        with check.assertRaisesRegex(dist.DistBackendError, "all_reduce has not completed within the 20 ms"):
            work.wait(timedelta(milliseconds=20))
        rank.meet()
    work.wait()
    same(tensor, torch.full([2], float(rank.size)))
    check.assertEqual(work.get_future().value()[0].data_ptr(), tensor.data_ptr())


def autograd_sees_no_copies(rank: Rank) -> None:
    parameter = torch.nn.Parameter(torch.full([2, 3], float(rank.number)).t())
    dist.broadcast(parameter, 1, async_op=True).get_future().wait()
    same(parameter, torch.ones(3, 2))
    check.assertEqual(parameter._version, 0)
    with torch.inference_mode():
        dist.all_reduce(tensor := torch.ones(2, 3).t(), async_op=True).get_future().wait()
    same(tensor, torch.full([3, 2], float(rank.size)))


def many_at_once(rank: Rank) -> None:
    tensors = [torch.full([1 + number % 7 * 3000], float(number)) for number in range(300)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    futures = [work.get_future() for work in works[::2]]
    for work in reversed(works):
        work.wait()
    torch.futures.wait_all(futures)
    for number, tensor in enumerate(tensors):
        same(tensor, torch.full_like(tensor, number * rank.size))


def destroying_completes_what_is_posted(rank: Rank) -> None:
    if rank.number > 0:
        rank.meet()
    dist.all_reduce(tensor := torch.ones(1 << 18), async_op=True)
    if rank.number == 0:
        threading.Timer(0.05, rank.meet).start()
    dist.destroy_process_group()
    same(tensor, torch.full_like(tensor, rank.size))


class Asynchrony(unittest.TestCase):
    def test_work_and_futures(self) -> None:
        def body(rank: Rank) -> None:
            rank.init()
            for part in (futures_complete_without_a_call, dropped_tensors_stay_alive,
                         waits_leave_the_interpreter_free, a_wait_may_give_up_and_be_repeated,
                         autograd_sees_no_copies, many_at_once, destroying_completes_what_is_posted):
                part(rank)
        run_job(3, body)

    def test_calls_that_gloos_threads_finish_together(self) -> None:
        """These three have names that would corrupt the heap if both threads noted them at once."""
        def body(rank: Rank) -> None:
            warnings.simplefilter("ignore", FutureWarning)
            rank.init()
            one, result = torch.ones(1), torch.zeros(1)
            for call in (lambda: reduce_scatter_single(result, one),
                         lambda: dist.all_reduce_coalesced([result]),
                         lambda: dist.all_gather_coalesced([[result]], [one])):
                for _ in range(30000):
                    call()
                same(result, one)
        run_job(1, body)

    def test_report_timeline_and_profiler(self) -> None:
        def body(rank: Rank) -> None:
            report, trace = rank.directory / "report", rank.directory / "trace"
            rank.init(pg_options={"engine": "node", "report": report, "trace": trace})
            with torch.autograd.profiler.profile() as profile:
                dist.all_reduce(torch.ones(4))
                dist.all_reduce(torch.ones(4), group=dist.new_group(), async_op=True).wait()
            names = [event.name for event in profile.function_events]
            check.assertEqual(names.count("sidelane:all_reduce"), 2)
            (dist.send if rank.number else dist.recv)(torch.ones(5), 1 - rank.number)
            dist.destroy_process_group()
            if rank.number == 0:
                found = json.loads(report.read_text())
                check.assertEqual((found["engine"], found["offloaded"]), ("node", 6))
                for call in ("send", "receive"):
                    counted = found["collectives"][call]
                    check.assertEqual((counted["offloaded"], counted["bytes"]), (1, 20))
                check.assertEqual(found["collectives"]["allreduce"]["bytes"], 64)
                events = json.loads(trace.read_text())["traceEvents"]
                check.assertEqual(sorted(event["pid"] for event in events if event["name"] == "allreduce"),
                                  [1, 1, 2, 2])
        run_job(2, body)
