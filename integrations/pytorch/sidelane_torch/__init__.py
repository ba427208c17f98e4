"""Sidelane as a back end of torch.distributed: init_process_group("sidelane"). See docs/pytorch.md.

Every `import torch` loads this file, so it imports nothing until it is called.
"""
from typing import Any


def _create(group: Any, options: Any) -> Any:
    from . import _groups
    return _groups.create(group, options)


def register() -> None:
    """Makes the name known. PyTorch calls this, through the package's entry points."""
    import torch.distributed as dist
    if dist.is_available():
        # With cuda, so that a CUDA tensor gets our advice, and not PyTorch's "no backend type".
        dist.Backend.register_backend("sidelane", _create, extended_api=True, devices=["cpu", "cuda"])
