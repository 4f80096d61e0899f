"""A trained policy, for use in one's own script."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from unsr_plugin.errors import UnsrError
from unsr_plugin.learning.checkpoints import Checkpoint, locate
from unsr_plugin.learning.controller import Controller
from unsr_plugin.settings import AgentSettings


class Policy:
    """Chooses greedy actions on the CPU. It remembers the episode: call `reset` before each."""

    def __init__(self, controller: Controller) -> None:
        self.controller, self.layout = controller, controller.layout
        self.reset()

    def reset(self) -> None:
        self.controller.init_hidden(0)
        self._last_actions: Tensor | None = None
        self.q = np.empty(0)  # the Q-values behind the latest actions

    @torch.no_grad()
    def act(self, obs: ArrayLike, avail_actions: ArrayLike) -> np.ndarray:
        """Actions for obs of [agents, obs_size], or of [envs, agents, obs_size]."""
        seen = torch.tensor(np.asarray(obs), dtype=torch.float32)
        available = torch.tensor(np.asarray(avail_actions) != 0)
        shape = (self.layout.n_agents, self.layout.obs_size)
        actions_shape = (*seen.shape[:-1], self.layout.n_actions)
        if seen.dim() > 3 or seen.shape[-2:] != shape or available.shape != actions_shape:
            raise UnsrError(
                f"The policy needs obs of shape {shape} and avail_actions of shape "
                f"{(shape[0], self.layout.n_actions)}, each with or without a leading axis of "
                f"envs, but got {tuple(seen.shape)} and {tuple(available.shape)}."
            )
        if not (available.any(-1).all() and seen.isfinite().all()):
            raise UnsrError("Every agent needs a finite observation and an available action.")
        batch = seen.reshape(-1, *shape)
        if self._last_actions is not None and len(batch) != len(self._last_actions):
            raise UnsrError("The number of envs changed within an episode: call reset() first.")
        q = self.controller.step(batch, self._last_actions).view(actions_shape)
        actions = q.masked_fill(~available, -torch.inf).argmax(-1)
        self._last_actions, self.q = actions.view(batch.shape[:-1]), q.numpy()
        return actions.numpy().copy()


def load_policy(path: Path | str, load_step: int = 0, head: str | None = None) -> Policy:
    """Open a run's newest checkpoint, the one nearest to `load_step`, or one step's folder.

    `head` names the class of a user's own head again, if its file has moved.
    """
    saved = Checkpoint(locate(path, load_step))
    settings = AgentSettings.read({**saved.config, "head": head or saved.config["head"]})
    controller = Controller(saved.layout, settings)
    saved.load_into(controller.agent, "agent")
    return Policy(controller)
