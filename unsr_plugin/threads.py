"""Shares the cores that this process may use."""

from __future__ import annotations

from functools import lru_cache

import joblib
import torch


@lru_cache(maxsize=None)
def _allowed() -> int:
    return min(torch.get_num_threads(), joblib.cpu_count())


def take_from_torch() -> int:
    """Put torch on one thread, and return how many the caller may run instead.

    Torch's threads gain little on matrices as narrow as ours, and spin while they wait, which
    starves env workers and other runs. The count respects `OMP_NUM_THREADS`,
    `torch.set_num_threads`, the CPU affinity and a cgroup's quota.
    """
    count = _allowed()
    if torch.get_num_threads() > 1:  # at each call, since PyMARL3 sets twelve when its run starts
        torch.set_num_threads(1)
    return count
