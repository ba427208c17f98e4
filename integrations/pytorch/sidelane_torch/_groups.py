"""Gives each new process group an engine: that of a group which has all its ranks, or a new one."""
import atexit
import functools
import importlib
import os
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from . import _settings
from ._rendezvous import RollCall, StoreAllgather

_why_not = ""  # once Sidelane has failed to start, later groups do not try again


class Request:
    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta, global_ranks: list[int],
                 group_id: str) -> None:
        self.store, self.rank, self.size, self.timeout, self.group_id = store, rank, size, timeout, group_id
        self.global_ranks = list(global_ranks)  # none for the default group
        self.name = f"group {group_id}" if global_ranks else "the default group"


@functools.cache
def _extension() -> Any:
    built_with = Path(__file__).with_name("torch_version.txt").read_text()
    if built_with.split(".")[:2] != torch.__version__.split(".")[:2]:
        raise ImportError(f"sidelane-torch was built for PyTorch {built_with}, but this is "
                          f"{torch.__version__}; install it again from its source")
    extension = importlib.import_module("._C", __package__)
    os.register_at_fork(after_in_child=extension.keep_all)
    return extension


class _Exit:
    """atexit drops its handlers when it has run them all, so this comes after any of the program's own."""
    is_exiting = False

    def __call__(self) -> None:
        self.is_exiting = True

    def __del__(self) -> None:
        if self.is_exiting:
            _extension().close_all(hasattr(sys, "last_value"))


def _new_group(request: Request, store: Any, replaces_gloo: bool) -> Any:
    """Under its own name, Sidelane has Gloo connect only when a call is left to it."""
    gloo, lazy = dist.ProcessGroupGloo, None if replaces_gloo else True
    options = gloo._Options()
    devices = [gloo.create_device(interface=name, lazy_init=lazy) for name in _settings.gloo_interfaces()]
    options._devices = devices or [gloo.create_default_device(lazy_init=lazy)]
    options._threads, options._timeout = 2 * len(options._devices), request.timeout
    options.global_ranks_in_group, options.group_name = request.global_ranks, request.group_id
    return _extension().Group(store, request.rank, request.size, options, replaces_gloo)


def _global_ranks(group: Any) -> list[int]:
    return list(group.options.global_ranks_in_group or range(group.size()))


def _engine_for(request: Request) -> tuple[str, Any]:
    ranks = set(request.global_ranks or range(request.size))
    for group in _extension().all_groups():
        if group.engine_name and ranks <= set(_global_ranks(group)):
            return group.engine_name, group
    return "", None


def _share_engine(group: Any, first: Any, name: str) -> None:
    place = {rank: index for index, rank in enumerate(_global_ranks(first))}
    group.share_engine(first, [place[rank] for rank in _global_ranks(group)], name)


def _start_engine(group: Any, allgather: StoreAllgather, settings: list[str], name: str) -> None:
    group.start_engine(allgather, _settings.of_gloo() + settings, name, allgather.session)
    atexit.register(_Exit())


def create_by_name(given: Any, options: object) -> Any:
    """All of a group's ranks know the same groups that have them all, and so choose alike."""
    request = Request(given.store, given.group_rank, given.group_size, given.timeout,
                      given.global_ranks_in_group, given.group_id)
    settings = _settings.of_options(options)
    # The engine's name keeps Gloo from the addresses that earlier groups have left in the store.
    engine, first = _engine_for(request)
    if engine and not settings:
        group = _new_group(request, dist.PrefixStore(engine, request.store), replaces_gloo=False)
        _share_engine(group, first, request.name)
    else:
        allgather = StoreAllgather(request.store, request.rank, request.size, request.timeout)
        group = _new_group(request, dist.PrefixStore(allgather.session, request.store), replaces_gloo=False)
        _start_engine(group, allgather, settings, request.name)
    return group


def create_in_place_of_gloo(request: Request) -> Any:
    """All ranks get Sidelane, or all get Gloo."""
    global _why_not
    _settings.check()
    engine, first, why_not = "", None, _why_not
    try:
        engine, first = _engine_for(request)
    except ImportError as error:
        why_not = str(error)
    roll_call = RollCall(request.store, request.rank, request.size, request.timeout, engine, why_not)
    group = dist.ProcessGroupGloo(request.store, request.rank, request.size, timeout=request.timeout) \
        if why_not else _new_group(request, request.store, replaces_gloo=True)
    is_shared, why_not = roll_call.hear()
    if not why_not:
        try:
            if is_shared:
                _share_engine(group, first, request.name)
            else:
                allgather = StoreAllgather(request.store, request.rank, request.size, request.timeout)
                _start_engine(group, allgather, [], request.name)
            return group
        except dist.DistBackendError as error:  # which all ranks have
            why_not = str(error).splitlines()[0].removeprefix("sidelane: ")
    if _settings.is_strict():
        raise dist.DistBackendError(f"sidelane: cannot take Gloo's place, as {why_not}")
    if request.rank == 0 and not _why_not:
        print(f"sidelane: running on Gloo, as {why_not}", file=sys.stderr, flush=True)
    _why_not = why_not
    return group
