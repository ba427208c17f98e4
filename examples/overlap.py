#!/usr/bin/python3
"""An all-to-all that moves while Python computes: mpirun -n 4 sidelane run python3 overlap.py"""
import sys
from array import array

from mpi4py import MPI

COUNT = 100_000


def blocks(values: range) -> "array[int]":
    """COUNT copies of each value."""
    return array("q", [value for value in values for _ in range(COUNT)])


def main() -> int:
    world = MPI.COMM_WORLD
    rank, ranks = world.Get_rank(), world.Get_size()
    send = blocks(range(rank * ranks, (rank + 1) * ranks))
    receive = array("q", [-1]) * len(send)

    request = world.Ialltoall(send, receive)
    expected = blocks(range(rank, ranks * ranks, ranks))  # the work that hides the exchange
    request.Wait()
    return 0 if receive == expected else 1


if __name__ == "__main__":
    sys.exit(main())
