#!/usr/bin/python3
"""Collectives through mpi4py: on buffers, on a strided view, and on pickled objects."""
import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD.Split(0, -MPI.COMM_WORLD.rank)
rank, size = comm.rank, comm.size

send = np.repeat(rank * size + np.arange(size), 50000)
receive = np.empty_like(send)
total = np.full(1000, rank + 0.5)
MPI.Request.Waitall([comm.Ialltoall(send, receive), comm.Iallreduce(MPI.IN_PLACE, total), MPI.REQUEST_NULL])
assert (receive == np.repeat(np.arange(size) * size + rank, 50000)).all()
assert (total == size * size / 2).all()

matrix = np.full((4, 4), rank, dtype=np.intc)
column = MPI.INT.Create_vector(4, 1, 4).Commit()
request = comm.Ibcast([matrix, 1, column], root=1)
column.Free()
while not request.Test():
    pass
assert (matrix[:, 0] == 1).all() and (matrix[:, 1:] == rank).all()

assert comm.allgather("x" * rank) == ["x" * other for other in range(size)]
