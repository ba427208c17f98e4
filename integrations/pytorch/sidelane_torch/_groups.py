"""Gives each new process group an engine: that of a group which has all its ranks, or a new one."""
import atexit
import importlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ._rendezvous import StoreAllgather


def _load_extension() -> Any:
    built_with = Path(__file__).with_name("torch_version.txt").read_text()
    if built_with.split(".")[:2] != torch.__version__.split(".")[:2]:
        raise ImportError(f"sidelane-torch was built with PyTorch {built_with}, but this is "
                          f"{torch.__version__}; install it again, with pip's --no-build-isolation")
    return importlib.import_module("._C", __package__)


_C = _load_extension()


@dataclass
class _Group:
    backend: Any
    ranks: list[int]
    started_its_engine: bool


_groups: list[_Group] = []


def _settings(options: object) -> list[str]:
    if not isinstance(options, Mapping):
        raise TypeError(f"sidelane: pg_options must be a dict such as {{'engine': 'node'}}, not {options!r}")
    return [f"SIDELANE_{str(name).upper()}={int(value) if isinstance(value, bool) else value}"
            for name, value in options.items()]


def create(group: Any, options: object) -> Any:
    ranks = list(group.global_ranks_in_group or range(group.group_size))
    name = f"group {group.group_id}" if group.global_ranks_in_group else "the default group"
    settings = [] if options is None else _settings(options)
    _groups[:] = [known for known in _groups if known.backend.is_open]
    # All of the new group's ranks know the same groups that have them all, and so choose alike.
    for known in _groups:
        if known.started_its_engine and not settings and set(ranks) <= set(known.ranks):
            place = {rank: index for index, rank in enumerate(known.ranks)}
            backend = known.backend.subgroup([place[rank] for rank in ranks], name, group.timeout)
            _groups.append(_Group(backend, ranks, started_its_engine=False))
            return backend
    allgather = StoreAllgather(group.store, group.group_rank, group.group_size, group.timeout)
    backend = _C.Backend(group.group_rank, group.group_size, allgather, settings, name, group.timeout)
    _groups.append(_Group(backend, ranks, started_its_engine=True))
    return backend


@atexit.register
def _close_all() -> None:
    """No callback may outlive the interpreter. A rank that has failed waits for nobody."""
    has_failed = hasattr(sys, "last_value")
    try:
        for group in [] if has_failed else reversed(_groups):
            group.backend.shutdown()
    finally:
        for group in _groups:
            group.backend.abort()
