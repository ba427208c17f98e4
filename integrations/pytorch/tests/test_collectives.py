"""Every collective, against computed answers and beside Gloo."""
import functools
import itertools
import unittest
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from jobs import (Rank, all_gather_single, check, is_run_by_sidelane, placement, reduce_scatter_single,
                  run_job, same)

Op = dist.ReduceOp
Pairs = list[tuple[torch.Tensor, torch.Tensor]]  # what a rank has, and what it should have
FOLDS = {Op.SUM: torch.add, Op.AVG: torch.add, Op.PRODUCT: torch.mul, Op.MIN: torch.minimum,
         Op.MAX: torch.maximum, Op.BAND: torch.bitwise_and, Op.BOR: torch.bitwise_or,
         Op.BXOR: torch.bitwise_xor}
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn]
INTEGERS = [torch.int8, torch.int16, torch.int32, torch.int64,
            torch.uint8, torch.uint16, torch.uint32, torch.uint64]


@dataclass
class Case:
    """Its methods make one call each."""
    group: Any
    dtype: Any = torch.float32
    rows: int = 3
    strided: bool = False
    asynchronous: bool = False
    op: Any = Op.SUM

    def __post_init__(self) -> None:
        self.rank, self.size = self.group.rank(), self.group.size()
        self.ranks, self.root = range(self.size), self.size // 2

    def laid_out(self, values: torch.Tensor) -> torch.Tensor:
        return torch.empty(values.shape[::-1], dtype=self.dtype).t().copy_(values) if self.strided else values

    def data(self, rank: int, part: int = 0, rows: int | None = None) -> torch.Tensor:
        """Sums of these are exact in float32, but not in a narrower type."""
        count = 2 * (self.rows if rows is None else rows)
        limit = 2 if self.dtype == torch.bool else 4 if self.op == Op.PRODUCT else 61
        values = (torch.arange(count) * (2 * rank + 7) + 5 * part + rank) % limit
        if self.dtype.is_floating_point and self.op != Op.PRODUCT:
            values = values * (1 + 1 / 64) / 2 ** rank
        if self.dtype.is_complex:
            values = values * (1 + 2j)
        return self.laid_out(values.to(self.dtype).view(-1, 2))

    def room(self, rows: int | None = None) -> torch.Tensor:
        return self.laid_out(torch.ones(self.rows if rows is None else rows, 2).to(self.dtype))

    def joined(self, parts: list[torch.Tensor]) -> torch.Tensor:
        return self.laid_out(torch.cat(parts))

    def parts(self) -> list[torch.Tensor]:
        return [self.data(self.rank, to) for to in self.ranks]

    def reduced(self, part: int = 0, rows: int | None = None) -> torch.Tensor:
        is_exact = self.dtype.is_complex or self.dtype in (torch.float64, torch.bool)
        wide = self.dtype if is_exact else torch.float32 if self.dtype.is_floating_point else torch.int64
        terms = [self.data(rank, part, rows).to(wide) for rank in self.ranks]
        total = functools.reduce(FOLDS[self.op], terms)
        if self.op == Op.AVG and wide == torch.int64:
            total = total.to(self.dtype).to(wide).div(self.size, rounding_mode="trunc")
        elif self.op == Op.AVG:
            (torch.view_as_real(total) if total.is_complex() else total).div_(self.size)
        return total.to(self.dtype)

    def call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
        work = function(*arguments, group=self.group, async_op=self.asynchronous, **keywords)
        if self.asynchronous:
            work.wait()

    def broadcast(self) -> Pairs:
        self.call(dist.broadcast, tensor := self.data(self.rank), group_src=self.root)
        return [(tensor, self.data(self.root))]

    def all_gather(self) -> Pairs:
        self.call(dist.all_gather, outputs := [self.room() for _ in self.ranks], self.data(self.rank))
        return [(outputs[rank], self.data(rank)) for rank in self.ranks]

    def all_gather_uneven(self) -> Pairs:
        outputs = [self.room(rank * self.rows) for rank in self.ranks]
        self.call(dist.all_gather, outputs, self.data(self.rank, 0, self.rank * self.rows))
        return [(outputs[rank], self.data(rank, 0, rank * self.rows)) for rank in self.ranks]

    def all_gather_single(self) -> Pairs:
        self.call(all_gather_single, output := self.room(self.size * self.rows), self.data(self.rank))
        return [(output, torch.cat([self.data(rank) for rank in self.ranks]))]

    def all_gather_in_place(self) -> Pairs:
        output = self.room(self.size * self.rows)
        own = output.narrow(0, self.rank * self.rows, self.rows).copy_(self.data(self.rank))
        self.call(all_gather_single, output, own)
        return [(output, torch.cat([self.data(rank) for rank in self.ranks]))]

    def all_gather_coalesced(self) -> Pairs:
        outputs = [[self.room(), self.room(1)] for _ in self.ranks]
        self.call(dist.all_gather_coalesced, outputs, [self.data(self.rank), self.data(self.rank, 1, 1)])
        return [pair for rank in self.ranks
                for pair in zip(outputs[rank], [self.data(rank), self.data(rank, 1, 1)])]

    def gather(self) -> Pairs:
        outputs = [self.room() for _ in self.ranks] if self.rank == self.root else []
        self.call(dist.gather, self.data(self.rank), outputs, group_dst=self.root)
        return [(output, self.data(rank)) for rank, output in enumerate(outputs)]

    def gather_single(self) -> Pairs:
        output = self.room(self.size * self.rows) if self.rank == self.root else None
        self.call(dist.gather_single, self.data(self.rank), output, group_dst=self.root)
        return [] if output is None else [(output, torch.cat([self.data(rank) for rank in self.ranks]))]

    def scatter(self) -> Pairs:
        inputs = [self.data(self.root, rank) for rank in self.ranks] if self.rank == self.root else None
        self.call(dist.scatter, output := self.room(), inputs, group_src=self.root)
        return [(output, self.data(self.root, self.rank))]

    def all_to_all(self) -> Pairs:
        outputs = [self.room() for _ in self.ranks]
        self.call(dist.all_to_all, outputs, [self.data(self.rank, rank) for rank in self.ranks])
        return [(outputs[rank], self.data(rank, self.rank)) for rank in self.ranks]

    def all_to_all_single(self) -> Pairs:
        output = self.room(self.size * self.rows)
        self.call(dist.all_to_all_single, output, self.joined(self.parts()))
        return [(output, torch.cat([self.data(rank, self.rank) for rank in self.ranks]))]

    def all_to_all_uneven(self) -> Pairs:
        def block(source: int, to: int) -> torch.Tensor:
            return self.data(source, to, (source + 2 * to + 1) % 3 * self.rows)
        sent = [block(self.rank, rank) for rank in self.ranks]
        received = [block(rank, self.rank) for rank in self.ranks]
        output = self.room(sum(map(len, received)))
        self.call(dist.all_to_all_single, output, self.joined(sent), [*map(len, received)], [*map(len, sent)])
        return [(output, torch.cat(received))]

    def ring_of_messages(self) -> Pairs:
        before, after = (self.rank - 1) % self.size, (self.rank + 1) % self.size
        output = self.room()
        sending = dist.P2POp(dist.isend, self.data(self.rank), group=self.group, tag=3, group_peer=after)
        receiving = dist.P2POp(dist.irecv, output, group=self.group, tag=3, group_peer=before)
        for work in dist.batch_isend_irecv([sending, receiving]):
            work.wait()
        return [(output, self.data(before))]

    def all_reduce(self) -> Pairs:
        self.call(dist.all_reduce, tensor := self.data(self.rank), self.op)
        return [(tensor, self.reduced())]

    def all_reduce_coalesced(self) -> Pairs:
        tensors = [self.data(self.rank), self.data(self.rank, 1, 1)]
        self.call(dist.all_reduce_coalesced, tensors, self.op)
        return [(tensors[0], self.reduced()), (tensors[1], self.reduced(1, 1))]

    def reduce(self) -> Pairs:
        self.call(dist.reduce, tensor := self.data(self.rank), op=self.op, group_dst=self.root)
        return [(tensor, self.reduced())] if self.rank == self.root else []

    def reduce_scatter(self) -> Pairs:
        self.call(dist.reduce_scatter, output := self.room(), self.parts(), self.op)
        return [(output, self.reduced(self.rank))]

    def reduce_scatter_single(self) -> Pairs:
        terms = self.joined(self.parts())
        self.call(reduce_scatter_single, output := self.room(), terms, self.op)
        return [(output, self.reduced(self.rank))]

    def reduce_scatter_in_place(self) -> Pairs:
        terms = self.joined(self.parts())
        own = terms.narrow(0, self.rank * self.rows, self.rows)
        self.call(reduce_scatter_single, own, terms, self.op)
        return [(own, self.reduced(self.rank))]

    def coalescing_manager(self) -> Pairs:
        shapes = [(0, self.rows), (1, 1)]
        sums = [self.room(rows) for _, rows in shapes]
        gathered = [self.room(self.size * rows) for _, rows in shapes]
        with dist._coalescing_manager(self.group, async_ops=self.asynchronous) as manager:
            for (part, rows), output in zip(shapes, sums):
                terms = self.joined([self.data(self.rank, part + to, rows) for to in self.ranks])
                reduce_scatter_single(output, terms, self.op, self.group)
        manager.wait()
        with dist._coalescing_manager(self.group, async_ops=self.asynchronous) as manager:
            for own, output in zip(sums, gathered):
                all_gather_single(output, own, self.group)
        manager.wait()
        return [(output, torch.cat([self.reduced(part + rank, rows) for rank in self.ranks]))
                for (part, rows), output in zip(shapes, gathered)]


REDUCTIONS = [Case.all_reduce, Case.all_reduce_coalesced, Case.reduce, Case.reduce_scatter,
              Case.reduce_scatter_single, Case.reduce_scatter_in_place, Case.coalescing_manager]
MOVEMENTS = [Case.broadcast, Case.all_gather, Case.all_gather_single, Case.all_gather_coalesced, Case.gather,
             Case.scatter, Case.all_to_all, Case.all_to_all_single, Case.all_to_all_uneven]
BEYOND_GLOO = [Case.all_gather_uneven, Case.all_gather_in_place, Case.ring_of_messages]
BEYOND_GLOO += [Case.gather_single] * hasattr(dist, "gather_single")
OLD_TORCH = torch.__version__ < "2.10"


def verify(calls: Sequence[Callable[[Case], Pairs]], **arguments: Any) -> None:
    case = Case(**{"group": dist.group.WORLD} | arguments)
    for call in calls:
        for actual, expected in call(case):
            same(actual, expected, (call.__name__, case))


def all_forms(rank: Rank) -> None:
    warnings.simplefilter("ignore", FutureWarning)
    rank.init()
    check.assertEqual(dist.group.WORLD._get_backend(torch.device("cpu")).name(), "sidelane")
    for rows, strided, asynchronous in itertools.product([0, 3, 20001], [False, True], [False, True]):
        verify(REDUCTIONS + MOVEMENTS + BEYOND_GLOO, rows=rows, strided=strided, asynchronous=asynchronous)
    # DistributedDataParallel.join() has some ranks wait at once and others later.
    verify(REDUCTIONS + MOVEMENTS, rows=20001, asynchronous=rank.number == 1, op=Op.AVG)
    halves = [torch.float16, torch.bfloat16]
    for dtype, op, asynchronous in itertools.product(halves, [Op.SUM, Op.AVG], [False, True]):
        verify(REDUCTIONS, dtype=dtype, op=op, rows=20001, strided=asynchronous, asynchronous=asynchronous)


def all_types(rank: Rank) -> None:
    arithmetic = [Op.SUM, Op.PRODUCT, Op.MIN, Op.MAX]
    bitwise = [Op.BAND, Op.BOR, Op.BXOR]
    ops = {dtype: [*arithmetic, Op.AVG] for dtype in FLOATS} | {torch.bool: arithmetic + bitwise}
    ops |= {dtype: arithmetic + bitwise + [Op.AVG] * dtype.is_signed for dtype in INTEGERS}
    ops |= {dtype: [Op.SUM, Op.AVG] for dtype in (torch.complex64, torch.complex128)}
    for dtype in ops:
        verify([Case.broadcast, Case.all_gather, Case.gather, Case.all_to_all_uneven], dtype=dtype)
        for op in ops[dtype]:
            verify([Case.all_reduce, Case.reduce, Case.reduce_scatter], dtype=dtype, op=op)

    dist.all_reduce(largest := torch.tensor(65504, dtype=torch.float16), Op.AVG)
    check.assertEqual(largest.item(), 65504)
    quarter = Op.PREMUL_SUM(0.25) if callable(Op.PREMUL_SUM) else dist._make_nccl_premul_sum(0.25)
    dist.all_reduce(scaled := torch.full([3], 4.0), quarter)
    same(scaled, torch.full([3], float(rank.size)))


def beside_gloo(rank: Rank) -> None:
    gloo = dist.new_group(backend="gloo")
    check.assertEqual((is_run_by_sidelane(), is_run_by_sidelane(gloo)), (True, rank.size == 1))
    for call in REDUCTIONS + MOVEMENTS:
        if OLD_TORCH and call == Case.all_to_all:
            continue  # which its Gloo lacks
        for (ours, _), (theirs, _) in zip(call(Case(dist.group.WORLD)), call(Case(gloo)), strict=True):
            same(ours, theirs, call.__name__)


def objects(rank: Rank) -> None:
    everyone = [{"rank": number, "text": "x" * 1000 * number} for number in range(rank.size)]
    found: list[object] = [None] * rank.size
    dist.all_gather_object(found, everyone[rank.number])
    check.assertEqual(found, everyone)
    found = [None] * rank.size
    dist.gather_object(everyone[rank.number], found if rank.number == 0 else None)
    dist.broadcast_object_list(found)
    check.assertEqual(found, everyone)
    dist.scatter_object_list(found, everyone[::-1])
    check.assertEqual(found[0], everyone[-1 - rank.number])
    if rank.number == 1:
        dist.send_object_list(everyone, 0)
    elif rank.number == 0 and rank.size > 1:
        check.assertEqual(dist.recv_object_list(found := [None] * rank.size, 1), 1)
        check.assertEqual(found, everyone)


def any_source(rank: Rank) -> None:
    """Each rank sends rank 0 four numbered messages, of which it takes one from each by name."""
    count = 40000 if rank.size == 3 else 1
    if rank.number > 0:
        for number in range(4):
            dist.send(torch.full([count], 10 * rank.number + number), 0, tag=5)
        return
    taken = dict.fromkeys(range(1, rank.size), 0)
    for turn in range(4 * len(taken)):
        named = next(source for source in taken if taken[source] < 4) if turn % 4 == 1 else None
        source = dist.recv(tensor := torch.zeros(count, dtype=torch.int64), named, tag=5)
        same(tensor, torch.full_like(tensor, 10 * source + taken[source]))
        taken[source] += 1


def subgroups(rank: Rank) -> None:
    for ranks in ([*range(0, rank.size, 2)], [rank.size - 1], [*range(rank.size)][-3:]):
        group = dist.new_group(ranks)
        if rank.number in ranks:
            verify(REDUCTIONS + MOVEMENTS + BEYOND_GLOO, group=group)
            dist.destroy_process_group(group)
    if rank.number < 2 and rank.size > 2:
        verify([Case.all_gather], group=dist.new_group([0, 1], use_local_synchronization=True))
    dist.group.WORLD.monitored_barrier(timedelta(seconds=60))


def everything(rank: Rank) -> None:
    for part in (all_forms, all_types, beside_gloo, objects, any_source, subgroups):
        part(rank)


class Collectives(unittest.TestCase):
    def test_at_several_sizes(self) -> None:
        for size in (1, 2, 3, 5):
            with self.subTest(ranks=size):
                run_job(size, everything)

    def test_in_place_of_gloo(self) -> None:
        def body(rank: Rank) -> None:
            warnings.simplefilter("ignore", FutureWarning)
            rank.init("gloo")
            check.assertTrue(is_run_by_sidelane())
            for rows, asynchronous in itertools.product([3, 20001], [False, True]):
                verify(REDUCTIONS + MOVEMENTS, rows=rows, asynchronous=asynchronous)
            for part in (all_types, objects, any_source):
                part(rank)
        run_job(3, body, {"SIDELANE_TORCH": "on"})

    def test_with_the_engine_elsewhere(self) -> None:
        def body(rank: Rank) -> None:
            all_forms(rank)
            any_source(rank)
        for engine in ("node", "dpu"):
            with self.subTest(engine), placement(engine) as settings:
                run_job(3, body, settings)
