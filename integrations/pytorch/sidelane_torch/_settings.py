"""The settings that Python must know before an engine starts, and those that it passes on."""
import os
from collections.abc import Mapping

_ON, _OFF = ("1", "on", "yes", "true"), ("0", "off", "no", "false")


def _value(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def replaces_gloo() -> bool:
    """Also for a value that check() will refuse, since `import torch` is no place to fail."""
    return _value("SIDELANE_TORCH") not in ("", *_OFF) and _value("SIDELANE_OFFLOAD") not in _OFF


def check() -> None:
    if (value := _value("SIDELANE_TORCH")) not in ("", *_ON, *_OFF):
        raise ValueError(f"sidelane: SIDELANE_TORCH is '{value}', but must be on or off")


def is_strict() -> bool:
    return _value("SIDELANE_STRICT") in _ON


def gloo_interfaces() -> list[str]:
    names = os.environ.get("GLOO_SOCKET_IFNAME", "")
    return names.split(",") if len(names) > 1 else []


def of_options(options: object) -> list[str]:
    """Like Gloo, we ignore the options of other back ends."""
    return [f"SIDELANE_{str(name).upper()}={int(value) if isinstance(value, bool) else value}"
            for name, value in (options.items() if isinstance(options, Mapping) else [])]


def of_gloo() -> list[str]:
    """A provider of the user's choice may know its devices by other names."""
    interfaces = gloo_interfaces()[:2]
    is_chosen = {_value("SIDELANE_INTERFACE"), _value("SIDELANE_PROVIDER")} - {"", "auto"}
    return ["SIDELANE_INTERFACE=" + ",".join(interfaces)] if interfaces and not is_chosen else []
