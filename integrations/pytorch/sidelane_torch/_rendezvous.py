"""How the ranks of a new group find each other, over PyTorch's store."""
import json
import secrets
import time
from datetime import timedelta
from typing import Any

import torch.distributed as dist


class RollCall:
    """Finds out whether all ranks want Sidelane in Gloo's place. A rank that does not runs none of our code,
    and is known by having given Gloo its address without having answered first."""

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta, engine: str,
                 why_not: str) -> None:
        """Comes before the Gloo group is made. `engine` names one that this rank could share."""
        self.store, self.timeout = store, timeout
        self.keys = [f"sidelane/answer/{other}" for other in range(size)]
        store.set(self.keys[rank], json.dumps([engine, why_not]))

    def hear(self) -> tuple[bool, str]:
        """Whether all can share one engine, and why one of them cannot have Sidelane."""
        deadline = time.monotonic() + self.timeout.total_seconds()
        while not self.store.check(self.keys):
            without = [rank for rank, key in enumerate(self.keys)
                       if self.store.check([f"0/{rank}"]) and not self.store.check([key])]
            if without:
                raise dist.DistBackendError(
                    f"sidelane: SIDELANE_TORCH is on here, but not on ranks {without} of the group, or "
                    "sidelane-torch is not installed there; set it for all ranks or for none")
            if time.monotonic() > deadline:
                raise dist.DistBackendError(f"sidelane: not all ranks joined the group within {self.timeout}")
            time.sleep(0.01)
        engines, reasons = zip(*map(json.loads, self.store.multi_get(self.keys)))
        return set(engines) == {engines[0]} != {""}, next(filter(None, reasons), "")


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
