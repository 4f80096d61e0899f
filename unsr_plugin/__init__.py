"""UNSR: unit-wise attentive state representation for cooperative multi-agent RL."""

from __future__ import annotations

import pkgutil
from importlib import import_module, util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unsr_plugin.hosts.registry import config_path as config_path
    from unsr_plugin.hosts.registry import register as register
    from unsr_plugin.learning.policy import load_policy as load_policy

__version__ = "0.2.0"

# Python 3.14 dropped this, and sacred 0.8.7 cannot be imported without it.
vars(pkgutil).setdefault("find_loader", util.find_spec)

# Imported on first use, so that the command line starts without torch.
_PUBLIC = {
    "config_path": "unsr_plugin.hosts.registry",
    "load_policy": "unsr_plugin.learning.policy",
    "register": "unsr_plugin.hosts.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
