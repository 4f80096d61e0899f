"""Checks what an env gives against its layout, during episodes that are played anyway."""

from __future__ import annotations

from typing import Any

import numpy as np

from unsr_plugin.errors import UnsrError
from unsr_plugin.layout import EntityLayout


def check_output(layout: EntityLayout, method: str, value: Any) -> None:
    """`method` is get_obs, get_state or get_avail_actions, or step for the reward."""
    expected = {
        "get_obs": (layout.n_agents, layout.obs_size),
        "get_state": (layout.state_size,),
        "get_avail_actions": (layout.n_agents, layout.n_actions),
        "step": (),
    }[method]
    what = "The env's reward" if method == "step" else f"The env's {method}()"
    try:
        array = np.asarray(value, float)
    except (TypeError, ValueError):
        raise UnsrError(
            f"{what} is ragged or not numeric: it must have shape {expected}."
        ) from None
    if array.shape != expected:
        source = (
            "UNSR needs one team reward" if method == "step" else f"get_env_info() says {expected}"
        )
        raise UnsrError(f"{what} has shape {array.shape}, but {source}.")
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        raise UnsrError(f"{what} is not finite{f' at {place}' if place else ''}.")
    if method == "get_avail_actions" and not array.any(1).all():
        raise UnsrError(
            f"{what} leaves agent {array.any(1).argmin()} no action: give even a dead agent one."
        )
