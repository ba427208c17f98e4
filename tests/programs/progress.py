#!/usr/bin/python3
"""A large message that must arrive while the program makes no MPI call."""
import time

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD
peer = 1 - comm.rank
sent = np.full(1 << 20, comm.rank + 1)
received = np.zeros_like(sent)
requests = [comm.Irecv(received, peer), comm.Isend(sent, peer)]
deadline = time.monotonic() + 30
while not (received == peer + 1).all():
    assert time.monotonic() < deadline, "the message has not arrived"
    time.sleep(0.001)
MPI.Request.Waitall(requests)
