"""Sidelane as a back end of torch.distributed, by its own name or in Gloo's place. See docs/pytorch.md.

Every `import torch` loads this file, so it imports nothing until it is called.
"""
from typing import Any


def _create(group: Any, options: Any) -> Any:
    from . import _groups
    return _groups.create_by_name(group, options)


def register() -> None:
    """PyTorch calls this, through the package's entry points."""
    import torch.distributed as dist
    if not dist.is_available() or "sidelane" in dist.Backend.backend_list:
        return
    from . import _hooks, _settings
    dist.Backend.register_backend("sidelane", _create, extended_api=True, devices=["cpu"])
    _hooks.keep_default_backends()
    if _settings.replaces_gloo():
        _hooks.replace_gloo()
