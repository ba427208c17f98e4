"""The allgather with which engines find each other, over PyTorch's store."""
import secrets
import time
from datetime import timedelta
from typing import Any

import torch.distributed as dist


class StoreAllgather:
    """Its keys are new each time. A store outlives destroy_process_group and torchrun's restarts, with
    all that earlier groups of the same name, finished or not, have left in it."""

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        self.store, self.rank, self.size, self.timeout = store, rank, size, timeout
        self.round = 0
        self.session = self._open_session() if rank == 0 else self._join_session()

    def _failure(self, complaint: str) -> Any:
        return dist.DistBackendError(f"sidelane: {complaint} within {self.timeout}")

    def _open_session(self) -> str:
        session = secrets.token_hex(8)
        deadline = time.monotonic() + self.timeout.total_seconds()
        answered = 0
        missing = list(range(1, self.size))
        pause = 0.001
        while missing := [rank for rank in missing if not self.store.check([f"sidelane/{session}/{rank}"])]:
            if time.monotonic() > deadline:
                raise self._failure(f"ranks {missing} did not join the group")
            tickets = self.store.add("sidelane/tickets", 0)
            for ticket in range(answered + 1, tickets + 1):
                self.store.set(f"sidelane/ticket/{ticket}", session)
            pause = 0.001 if tickets > answered else min(2 * pause, 0.05)
            answered = tickets
            time.sleep(pause)
        return session

    def _join_session(self) -> str:
        key = f"sidelane/ticket/{self.store.add('sidelane/tickets', 1)}"
        session = self._get([key], "rank 0 did not join the group")[0].decode()
        self.store.set(f"sidelane/{session}/{self.rank}", "")
        return session

    def _get(self, keys: list[str], complaint: str) -> list[bytes]:
        try:
            self.store.wait(keys, self.timeout)
        except dist.DistStoreError as error:
            raise self._failure(complaint) from error
        return list(self.store.multi_get(keys))

    def __call__(self, mine: bytes) -> bytes:
        self.round += 1
        prefix = f"sidelane/{self.session}/round{self.round}"
        complaint = "not all ranks joined the group"
        if self.rank > 0:
            self.store.set(f"{prefix}/{self.rank}", mine)
            return self._get([prefix], complaint)[0]
        others = [f"{prefix}/{rank}" for rank in range(1, self.size)]
        if not others:
            return mine
        everything = b"".join([mine, *self._get(others, complaint)])
        self.store.set(prefix, everything)
        return everything
