"""Where we enter PyTorch's making of groups. Its table of back ends does not reach Gloo in older releases."""
import functools
import inspect
import threading
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d


def keep_default_backends() -> None:
    """Older releases give a group such as "cpu:gloo" no default back end once any name is registered."""
    if hasattr(c10d, "_get_default_backend_type_for_backend_config"):
        return
    make = c10d._new_process_group_helper

    @functools.wraps(make)
    def with_default(*arguments: Any, **keywords: Any) -> Any:
        group, store = make(*arguments, **keywords)
        if type(group) is dist.ProcessGroup and group._get_backend_name() == "undefined" and \
                torch.device("cpu") in group._device_types:
            name = group._get_backend(torch.device("cpu")).name()
            group._set_default_backend(dist.Backend.backend_type_map.get(name, group.BackendType.CUSTOM))
        return group, store
    c10d._new_process_group_helper = with_default


def replace_gloo() -> None:
    make, gloo = c10d._new_process_group_helper, c10d.ProcessGroupGloo
    making = threading.local()

    @functools.wraps(make)
    def with_sidelane(*arguments: Any, **keywords: Any) -> Any:
        making.request = inspect.signature(make).bind(*arguments, **keywords).arguments
        try:
            return make(*arguments, **keywords)
        finally:
            making.request = None

    class StandIn(type):
        """It is ProcessGroupGloo, except for the first one that is made for a new process group."""

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, gloo)

        def __subclasscheck__(cls, subclass: type) -> bool:
            return issubclass(subclass, gloo)

        def __getattr__(cls, name: str) -> Any:
            return getattr(gloo, name)

        def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
            request, making.request = getattr(making, "request", None), None
            if request is None or keywords.get("enable_reconfigure"):
                return gloo(*arguments, **keywords)
            from . import _groups
            store, rank, size = arguments
            group = _groups.Request(store, rank, size, keywords["timeout"], request["global_ranks_in_group"],
                                    request["group_name"])
            return _groups.create_in_place_of_gloo(group)

    c10d._new_process_group_helper = with_sidelane
    c10d.ProcessGroupGloo = StandIn("ProcessGroupGloo", (), {})
