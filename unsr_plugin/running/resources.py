"""Checks, before training, that the machine can give a run what its settings ask for."""

from __future__ import annotations

import os
import shutil
import subprocess
import warnings
from pathlib import Path
from typing import Any, Mapping

import numpy as np
import psutil
import torch
from rich import filesize

from unsr_plugin.errors import UnsrError


def replay_bytes(info: Mapping[str, Any], episodes: int, host: bool) -> int:
    """With every episode at the time limit, which a host's buffer allocates from the start."""
    action_bytes = 12 if host else 1  # a host keeps a mask, a one-hot and probabilities
    agent_bytes = 4 * np.prod(info["obs_shape"]) + action_bytes * info["n_actions"] + 8
    step_bytes = (
        info["n_agents"] * agent_bytes + 4 * np.prod(info["state_shape"]) + (13 if host else 5)
    )
    return episodes * (int(info["episode_limit"]) + 1) * int(step_bytes)


def memory_limit(
    cgroups: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")
) -> int:
    """The machine's memory, or the tightest limit on this process's cgroup and its parents."""
    limits = [psutil.virtual_memory().total]
    for line in own.read_text().splitlines() if own.exists() else []:
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"  # version 1 or 2
        relative = Path(group.lstrip("/"))
        for folder in (relative, *relative.parents):
            file = cgroups / controller / folder / name
            if file.is_file() and file.read_text().strip().isdigit():
                limits.append(int(file.read_text()))
    return min(limits)


def check_replay(size: int, episodes: int) -> str:
    free = memory_limit() - psutil.Process().memory_info().rss
    summary = f"The replay of {episodes} episodes takes up to {filesize.decimal(size)}"
    if size > free:
        raise UnsrError(
            f"{summary}, but this job has {filesize.decimal(free)} left: lower buffer_size to "
            f"under {max(0, int(episodes * 0.8 * free / size))}, or ask for more memory."
        )
    return f"{summary}."


def was_given_gpu() -> bool:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return visible.strip() not in ("", "-1", "NoDevFiles")
    if not shutil.which("nvidia-smi"):
        return False
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.startswith(b"GPU")


def choose_device(use_cuda: bool) -> torch.device:
    """The GPU if there is one. A GPU that torch cannot use is an error, not a slow run."""
    if not use_cuda or not (torch.cuda.is_available() or was_given_gpu()):
        return torch.device("cpu")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            square = torch.ones(2, 2, device="cuda")
            (square @ square).sum().item()
    except (AssertionError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise UnsrError(
            f"This run was given a GPU that torch {torch.__version__} cannot use ({cause}). "
            "Install a torch build for this GPU and driver, or set use_cuda=False."
        ) from None
    return torch.device("cuda")
