"""What programs may count on with Gloo. Each case runs on Gloo too, which shows that it asks no more."""
import gc
import json
import os
import threading
import time
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import torch
import torch.distributed as dist
from jobs import check, is_run_by_sidelane, run_job, same
from torch.distributed._shard import shard_parameter
from torch.distributed._shard.sharding_spec import ChunkShardingSpec

CPU = torch.device("cpu")


def comes_true(condition):
    deadline = time.monotonic() + 60
    while not condition():
        check.assertLess(time.monotonic(), deadline)
        time.sleep(0.005)


def a_barrier_completes_earlier_calls(rank):
    for asynchronous in (False, True):
        strided, seen = torch.full([300, 200], float(rank.number)).t(), []
        several = [torch.ones(3), torch.ones(3)]
        works = [dist.broadcast(strided, 1, async_op=True), dist.group.WORLD.allreduce(several)]
        works[0].get_future().add_done_callback(lambda _: (time.sleep(0.05), seen.append(1)))
        work = dist.barrier(async_op=asynchronous)
        if asynchronous:
            work.wait()
        same(strided, torch.ones(200, 300))
        same(torch.cat(several), torch.full([6], 4.0))
        check.assertEqual(seen, [1])


def results_come_without_a_wait(rank):
    tensor = torch.ones(30, 20).t()
    work = dist.all_reduce(tensor, async_op=True)
    comes_true(lambda: bool((tensor == 2).all()))
    work.wait()


def a_wait_includes_the_callbacks(rank):
    seen = []
    if rank.number == 1:
        rank.meet()
    work = dist.all_reduce(torch.ones(1), async_op=True)
    work.get_future().add_done_callback(lambda _: (time.sleep(0.05), seen.append(threading.get_ident())))
    if rank.number == 0:
        rank.meet()
    work.wait()
    check.assertEqual(len(seen), 1)
    if rank.number == 0:
        check.assertNotEqual(seen[0], threading.get_ident())


def a_callback_may_wait_for_a_later_future(rank):
    if rank.number == 1:
        rank.meet()
    first, second = (dist.all_reduce(torch.ones(1), async_op=True).get_future() for _ in range(2))
    total = first.then(lambda done: done.value()[0] + second.wait()[0])
    if rank.number == 0:
        rank.meet()
    same(total.wait(), torch.full([1], 4.0))


def a_callback_may_ask_for_a_future(rank):
    """Rank 1 joins the second call only when rank 0's main thread has seen it start."""
    tensor, started, has_started = torch.tensor([rank.number]), [], threading.Event()
    if rank.number == 1:
        rank.meet()
        dist.barrier()
        rank.meet()
        return dist.broadcast(tensor, 1)

    def start(_):
        started.append(dist.broadcast(tensor, 1, async_op=True).get_future())
        has_started.set()
    dist.barrier(async_op=True).get_future().add_done_callback(start)
    rank.meet()
    check.assertTrue(has_started.wait(60))
    rank.meet()
    same(started[0].wait()[0], torch.tensor([1]))


def a_post_returns_while_another_thread_blocks(rank):
    group, first, second = dist.new_group(), torch.ones(1), torch.full([2], 3.0)
    if rank.number == 1:
        rank.meet()
        dist.all_reduce(first, group=group)
        dist.all_reduce(second, group=group)
    else:
        with ThreadPoolExecutor(1) as pool:
            blocked = pool.submit(dist.all_reduce, first, group=group)
            comes_true(lambda: group._get_backend(CPU)._get_sequence_number_for_group() == 1)
            time.sleep(0.2)
            work = dist.all_reduce(second, group=group, async_op=True)
            rank.meet()
            work.wait()
            blocked.result()
    same(torch.cat([first, second]), torch.tensor([2.0, 6, 6]))


def a_message_has_time_from_its_wait(rank):
    """The first is received early, and the second sent early."""
    group = dist.new_group()
    group._get_backend(CPU)._set_default_timeout(timedelta(seconds=1))
    tensors = [torch.full([1 << 18], 7 * rank.number) for _ in range(2)]
    post = dist.isend if rank.number == 1 else dist.irecv
    early = post(tensors[rank.number], 1 - rank.number, group, tag=rank.number)
    time.sleep(1.5)
    rank.meet()
    late = post(tensors[1 - rank.number], 1 - rank.number, group, tag=1 - rank.number)
    rank.meet()
    early.wait()
    late.wait()
    same(torch.stack(tensors), torch.full([2, 1 << 18], 7))


def a_receive_may_have_more_room(rank):
    for count in (0, 3, 100000):
        if rank.number == 1:
            dist.send(torch.arange(count), 0)
            dist.send(torch.arange(count), 0)
            continue
        for source in (1, None):
            check.assertEqual(dist.recv(room := torch.full([count + 5], -1), source), 1)
            same(room, torch.cat([torch.arange(count), torch.full([5], -1)]))


def tags_match_in_any_order(rank):
    tensors = [torch.full([1 + tag % 3 * 20000], tag * rank.number) for tag in range(600)]
    if rank.number == 1:
        works = [dist.isend(tensor, 0, tag=tag % 300) for tag, tensor in enumerate(tensors)]
    else:
        order = [tag for low in reversed(range(300)) for tag in (low, low + 300)]
        works = [dist.irecv(tensors[tag], 1, tag=tag % 300) for tag in order]
    for work in works:
        work.wait()
    for tag, tensor in enumerate(tensors):
        same(tensor, torch.full_like(tensor, tag))


def sparse_and_several_tensors(rank):
    table = torch.nn.Embedding(10, 2, sparse=True)
    model = torch.nn.parallel.DistributedDataParallel(table)
    model(torch.tensor([0, 5 + rank.number])).sum().backward()
    same(table.weight.grad.to_dense()[:, 0], torch.tensor([1, 0, 0, 0, 0, 0.5, 0.5, 0, 0, 0]))
    options = dist.BroadcastOptions()
    options.rootRank = options.rootTensor = 1
    several = [torch.tensor(rank.number), torch.tensor(10 * rank.number)]
    dist.group.WORLD.broadcast(several, options).wait()
    same(torch.stack(several), torch.tensor([10, 10]))


def the_group_is_for_cpu_tensors(rank):
    layer = torch.nn.Linear(4, 2)
    torch.nn.init.constant_(layer.weight, 5)
    shard_parameter(layer, "weight", ChunkShardingSpec(0, ["rank:0/cpu", "rank:1/cpu"]))
    layer.weight.gather(0, whole := torch.zeros(2, 4) if rank.number == 0 else None)
    check.assertTrue(whole is None or whole.sum() == 40)


def options_and_parts(rank):
    group = dist.new_group(timeout=timedelta(seconds=77), pg_options=dist.ProcessGroupGloo._Options())
    backend = group._get_backend(CPU)
    check.assertIsInstance(backend, dist.distributed_c10d.ProcessGroupGloo)
    options = backend.options
    check.assertEqual((options._timeout, options.global_ranks_in_group, options._threads),
                      (timedelta(seconds=77), [0, 1], 2))
    if not is_run_by_sidelane() and torch.__version__ < "2.14":
        return  # Gloo's own split may hang there
    part = group.split_group([0, 1], group_name="part")
    check.assertEqual(is_run_by_sidelane(part), is_run_by_sidelane())


def a_monitored_barrier_with_no_time_raises(rank):
    group = dist.new_group(timeout=timedelta(seconds=30))
    if rank.number == 0:
        with check.assertRaisesRegex(RuntimeError, "Rank 0 timed out in monitoredBarrier"):
            group.monitored_barrier(timedelta())
    rank.meet()


def calls_are_recorded(rank):
    prefix = dist.get_backend() + ":"
    group = dist.new_group(group_desc="recorded")
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(2, 3), group=group)
        dist.broadcast(torch.ones(5), 0, group, async_op=True).wait()
        (dist.send if rank.number else dist.recv)(torch.ones(7), 1 - rank.number, group)
    ours = [(event.name, event.input_shapes) for event in profile.function_events
            if event.name.startswith(prefix)]
    calls = [(prefix + "all_reduce", [[2, 3]]), (prefix + "broadcast", [[5]])]
    check.assertEqual(ours, [*calls, (prefix + ("send" if rank.number else "recv"), [[7]])])

    def entries():
        recorded = json.loads(torch._C._distributed_c10d._dump_fr_trace_json())["entries"]
        return [(entry["profiling_name"], entry["input_sizes"], entry["collective_seq_id"], entry["retired"])
                for entry in recorded if entry["process_group"][1] == "recorded"]
    calls = [(*call, number + 1, True) for number, call in enumerate(calls)]
    comes_true(lambda: entries() == calls)
    # So is one that hangs.
    if rank.number == 0:
        with ThreadPoolExecutor(1) as pool:
            blocked = pool.submit(dist.barrier, group)
            comes_true(lambda: entries() == [*calls, (prefix + "barrier", [], 3, False)])
            rank.meet()
            blocked.result()
    else:
        rank.meet()
        dist.barrier(group)


def a_group_outlives_its_destruction(rank):
    group = dist.group.WORLD
    dist.destroy_process_group()
    group.allreduce([tensor := torch.ones(1)]).wait()
    same(tensor, torch.full([1], 2.0))
    rank.meet()


def gloos_own_errors(rank):
    world, tensor = dist.group.WORLD, torch.ones(4)
    calls = {"ProcessGroupGloo::broadcast: invalid root rank": lambda: dist.broadcast(tensor, group_src=7),
             "invalid tensor size at index 1": lambda: dist.all_gather([+tensor, torch.ones(2, 2)], tensor),
             "all have the same type": lambda: world.allreduce_coalesced([tensor, tensor.double()]),
             "Tag must be nonnegative": lambda: dist.send(tensor, 1 - rank.number, tag=-1)}
    for complaint, call in calls.items():
        with check.assertRaisesRegex(RuntimeError, complaint):
            call()
    check.assertEqual((dist.get_backend(), world.name(), world._get_backend(CPU).name()), ("gloo",) * 3)
    group = dist.new_group()
    if rank.number == 0:
        with check.assertRaisesRegex(RuntimeError, "Rank 1 failed to pass monitoredBarrier in 50 ms"):
            dist.monitored_barrier(group, timedelta(milliseconds=50))
    rank.meet()


CASES = [a_barrier_completes_earlier_calls, results_come_without_a_wait, a_wait_includes_the_callbacks,
         a_callback_may_wait_for_a_later_future, a_callback_may_ask_for_a_future,
         a_post_returns_while_another_thread_blocks, a_message_has_time_from_its_wait,
         a_receive_may_have_more_room, tags_match_in_any_order, sparse_and_several_tensors,
         the_group_is_for_cpu_tensors, options_and_parts,
         a_monitored_barrier_with_no_time_raises, calls_are_recorded]


def run_cases(backend, settings):
    def body(rank):
        warnings.simplefilter("ignore", FutureWarning)
        rank.init(backend)
        check.assertEqual(is_run_by_sidelane(), backend == "sidelane" or bool(settings))
        for case in [*CASES, *[gloos_own_errors] * (backend == "gloo"), a_group_outlives_its_destruction]:
            case(rank)
    run_job(2, body, settings | {"TORCH_FR_BUFFER_SIZE": "100"})


class LikeGloo(unittest.TestCase):
    def test_on_gloo(self):
        run_cases("gloo", {})

    def test_in_its_place(self):
        run_cases("gloo", {"SIDELANE_TORCH": "on"})

    def test_by_name(self):
        run_cases("sidelane", {})

    def test_tags_cost_no_memory(self):
        def body(rank):
            def resident_after(tags):
                for tag in tags:
                    # In turns, or a sender that is ahead would fill buffers in one round and not the other.
                    (dist.send if rank.number == tag % 2 else dist.recv)(tensor, 1 - rank.number, tag=tag)
                dist.barrier()
                gc.collect()
                with open("/proc/self/statm") as sizes:
                    return int(sizes.read().split()[1]) * os.sysconf("SC_PAGESIZE")
            rank.init()
            tensor = torch.ones(1)
            before = resident_after([0, 1] * 2000)
            check.assertLess(resident_after(range(30000)) - before, 1 << 20)
        run_job(2, body)

    def test_callbacks_that_wait_do_not_use_up_the_threads(self):
        """Gloo would hang, as it has two."""
        def body(rank):
            rank.init()
            if rank.number == 1:
                rank.meet()
                dist.all_reduce(torch.ones(1))
                dist.all_reduce(torch.ones(1))
                rank.meet()
                dist.all_reduce(torch.ones(1))
                return dist.all_reduce(torch.ones(1))
            turn, both_wait = threading.Lock(), threading.Barrier(3)

            def nested(_):
                with turn:
                    future = dist.all_reduce(torch.ones(1), async_op=True).get_future()
                both_wait.wait(60)
                return future.wait()[0]
            futures = [dist.all_reduce(torch.ones(1), async_op=True).get_future().then(nested)
                       for _ in range(2)]
            rank.meet()
            both_wait.wait(60)
            rank.meet()
            same(torch.cat(torch.futures.wait_all(futures)), torch.full([2], 2.0))
        run_job(2, body)
